"""Plans for the compiled CPU kernels: which template to instantiate, and how to cut the work into tasks."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from pmat._ir.kernels import Crop, Launch, Scatter
from pmat._ir.layout import Layout
from pmat._ir.program import Operand, Positions, Program, Scalar
from pmat._process import threads
from pmat.backends import _geometry, _render
from pmat.backends._geometry import Axis, pieces
from pmat.backends._numpy.launching import launcher
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_TILE = 1 << 13  # Elements in one task of an elementwise kernel.
_CROSSED_TILE_SIDE = 64
SMALLEST_STREAMED = 24 << 20  # Bytes. A smaller result may still be in cache when the next op wants it.
SHORT = 16  # An axis shorter than this is not worth vectorising.


def flattened(axes: Iterable[Axis]) -> list[int]:
    return [word for axis in axes for word in (axis.extent, *axis.strides)]


def step_kind(stride: int) -> str:
    return "pm::Step::" + {0: "none", 1: "unit"}.get(stride, "any")


def map(toolchain: Toolchain, program: Program, operands: Sequence[Operand], out: Layout) -> Launch:
    axes, tile_columns, tile_rows = _tiling(_geometry.map_axes(operands, out))
    columns, rows, *others = axes
    tasks = pieces(columns.extent, tile_columns) * pieces(rows.extent, tile_rows)
    tasks *= math.prod(axis.extent for axis in others)

    def kind(slot: int, operand: Operand) -> str:
        if isinstance(operand, Scalar):
            return template("pm::Scalar", slot, type_name(operand.dtype))
        stride = columns.strides[slot] if out.size > 1 else 1
        if isinstance(operand, Positions):
            return template("pm::Positions", slot, step_kind(stride))
        return template("pm::Array", slot, type_name(operand.dtype), step_kind(stride))

    every = [out, *operands]
    # Streaming costs a few instructions, which only a program that waits for memory has to spare.
    is_light = not any(step.function.transcendental for step in program.steps)
    has_long_rows = min(columns.extent, tile_columns) * out.dtype.itemsize >= 2048
    streams = is_light and has_long_rows and out.nbytes >= SMALLEST_STREAMED
    call = template("pm::map", "Program", *(kind(slot, operand) for slot, operand in enumerate(every)))
    kernel = toolchain.kernel("cpu/map.h", call, _render.program_struct(program))
    return launcher(
        toolchain,
        kernel,
        out.size,
        [tile_columns, tile_rows, tasks, len(axes), streams, *flattened(axes)],
        every,
    )


def _tiling(axes: list[Axis]) -> tuple[list[Axis], int, int]:
    """The axes with the two to be tiled first, and the tile's extents along those."""
    operands = range(len(axes[0].strides))
    if len(axes) == 1:
        axes = [*axes, Axis(1, (0,) * len(operands))]
    crossing = next(filter(None, (_geometry.crossing_axis(axes, operand) for operand in operands)), None)
    if crossing:
        axes.insert(1, axes.pop(crossing))
    if axes[0].extent < SHORT // 2 and axes[1].extent >= 4 * SHORT:
        axes[:2] = axes[1], axes[0]
        crossing = 1
    if crossing:
        tile_rows = min(axes[1].extent, _CROSSED_TILE_SIDE)
        return axes, _CROSSED_TILE_SIDE**2 // tile_rows, tile_rows
    return axes, _TILE, max(_TILE // axes[0].extent, 1)


def scatter(toolchain: Toolchain, work: Scatter) -> Launch:
    slices = _geometry.slices(work)
    step = step_kind(1 if set(slices.within.strides) == {1} else 2)
    call = template(
        "pm::scatter", _render.scaled_add(work), type_name(work.indices.dtype), slices.lie_together, step
    )
    table = [ctypes.addressof(threads.limit), slices.count, slices.stride]
    table += flattened([slices.within, *slices.indices])
    operands: list[Operand] = [work.table, work.indices, work.picked, Scalar(work.product_dtype)]
    return launcher(toolchain, toolchain.kernel("cpu/scatter.h", call), work.picked.size, table, operands)


def translate(
    toolchain: Toolchain, crop: Crop, source: Layout, offsets: tuple[Layout, Layout], out: Layout
) -> Launch:
    arrays = [out, source, *offsets]
    call = template(
        "pm::translate",
        *(type_name(each.dtype) for each in (source, out, *offsets)),
        out.order == "C",
        step_kind(1 if out.strides[0] == source.strides[0] == 1 else 2),
    )
    table = [crop.source_width, crop.target_width, crop.channels, crop.pad, out.shape[1]]
    table += [
        *(each.strides[-1] for each in arrays),
        out.strides[0],
        source.strides[0],
        out.nbytes >= SMALLEST_STREAMED,
    ]
    kernel = toolchain.kernel("cpu/translate.h", call)
    return launcher(toolchain, kernel, out.size, table, [*arrays, Scalar(source.dtype)])
