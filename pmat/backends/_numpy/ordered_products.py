"""Plans for products in a fixed order on the host. Nothing that is chosen here changes a result."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from pmat._ir import headers
from pmat._ir.kernels import Launch, Matmul
from pmat.backends import _geometry
from pmat.backends._geometry import Axis, ceil_div
from pmat.backends._numpy.kernels import flattened
from pmat.backends._numpy.launching import launcher, threads_for
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_HEADER = "cpu/ordered_task.h"
_ROW_STEP, _COLUMN_STEP_BYTES = 6, 256  # Whole tiles, at any vector width.
_MOST_ROWS = 1026
_FEWEST_IN_LINE = 8
_MOST_DOTS, _SHORTEST_DOT = 9, 1024
_TERMS_IN_LINE_TASK = 1 << 15
_TASKS_FOR_EACH_THREAD = 2
_BYTES_LIKE_AN_ELEMENT = 16  # Of terms, which take about as long as one element of an elementwise op.
_SINGLE = Axis(1, (0, 0, 0))


def _exchanged(axis: Axis) -> Axis:
    return Axis(axis.extent, (axis.strides[0], axis.strides[2], axis.strides[1]))


def _even_piece(extent: int, most: int, step: int) -> int:
    return ceil_div(extent, ceil_div(extent, max(most, step)) * step) * step


def matmul(toolchain: Toolchain, work: Matmul) -> Launch:
    (rows, columns), stack = _geometry.matrix_axes(work), _geometry.stack_axes(work)
    inner, itemsize = work.sizes[2], work.out.dtype.itemsize
    by_tiles = min(rows.extent, columns.extent) > 1 and not (work.is_small and stack[0].extent > 1)
    if rows.extent * columns.extent <= _MOST_DOTS and inner >= _SHORTEST_DOT:  # A tile would be mostly empty.
        by_tiles &= (work.left.strides[-1], work.right.strides[-2]) != (1, 1)
    if by_tiles:
        is_swapped = rows.distance() < columns.distance()
        rows, columns = (columns, rows) if is_swapped else (rows, columns)
    else:
        axes = [columns, rows, *stack]
        is_long = work.in_lanes or (max(rows.extent, columns.extent) >= _FEWEST_IN_LINE and not work.is_small)
        axes.remove(columns := max(axes[:2] if is_long else axes, key=lambda axis: axis.extent))
        rows, stack, is_swapped = _SINGLE, [axis for axis in axes if axis.extent > 1], not columns.strides[2]
    steps, words = [work.left.strides[-1], work.right.strides[-2]], [1, 2]
    if is_swapped:
        rows, columns, *stack = map(_exchanged, (rows, columns, *stack))
        steps, words = steps[::-1], words[::-1]

    streams = 2 if columns.strides[1] or work.out.size == 1 else 1
    size = work.out.size * inner * itemsize * streams // _BYTES_LIKE_AN_ELEMENT
    if by_tiles:
        size //= 4
    elif columns.strides[2] != 1 or columns.extent == 1:  # The terms are transposed on the way.
        size *= 2
    threads, matrices = threads_for(toolchain, size), math.prod(axis.extent for axis in stack)
    wanted = ceil_div(_TASKS_FOR_EACH_THREAD * threads, matrices) if threads > 1 else 1
    (run, span), column_step = _geometry.product_spans(), _COLUMN_STEP_BYTES // itemsize
    widest = headers.integer(_HEADER, "widest_tile_bytes" if by_tiles else "widest_line_bytes") // itemsize
    if not by_tiles and columns.strides[2] != 1:
        widest, column_step = min(widest, _TERMS_IN_LINE_TASK // inner), column_step // 4
    width = _even_piece(columns.extent, widest, column_step)
    wanted = ceil_div(wanted, ceil_div(columns.extent, width) * ceil_div(inner, span))
    if wanted > 1 and inner >= 4 * run and rows.extent <= run // 2 and columns.extent > 1:
        span, wanted = run, 1  # Few results and many terms.
    if not by_tiles:
        width = _even_piece(columns.extent, width // wanted, column_step)
    height = _even_piece(rows.extent, min(ceil_div(rows.extent, wanted), _MOST_ROWS), _ROW_STEP)

    room, parts = 0, ceil_div(inner, span)
    if by_tiles:
        lines = min(inner, run) + (height if min(inner, span) > run else _ROW_STEP)
        room = headers.integer(_HEADER, "left_panel_bytes") + lines * width * itemsize
    table = [by_tiles, work.in_lanes, *words, inner, *steps, *flattened([rows, columns])]
    table += [height, width, span, room, matrices, len(stack), *flattened(stack)]
    scratch = 64 + threads * room + (parts > 1) * parts * work.out.nbytes
    kernel = toolchain.kernel(
        "cpu/ordered_matmul.h", template("pm::ordered_matmul", type_name(work.out.dtype))
    )
    return launcher(toolchain, kernel, size, table, work.operands, scratch)
