"""Matrix products and convolutions on the host.

BLAS's threads spin for milliseconds after a call, on the cores that pmat's next op wants. So BLAS gets the
products that are too small for it to start them, and those that take longer than they spin.
"""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pmat._ir import headers
from pmat._ir.dtypes import HostArray, quietly
from pmat._ir.kernels import Convolution, Launch, Matmul
from pmat._ir.layout import Layout
from pmat._native import extension
from pmat.backends import _geometry
from pmat.backends._geometry import Axis, ceil_div
from pmat.backends._numpy import ordered_products
from pmat.backends._numpy.internals import HAS_FMA
from pmat.backends._numpy.kernels import flattened
from pmat.backends._numpy.launching import ELEMENTS_FOR_EACH_THREAD, Native, launcher
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

# NumPy cannot add a product to its output, so that goes through a panel of at most this side squared.
_PANEL_SIDE = 512

# Multiplications, from which OpenBLAS starts its threads. For two vectors it is when pmat's start.
_FEWEST_OF_MATRICES, _FEWEST_WITH_VECTOR, _FEWEST_OF_VECTORS = 1 << 18, 400_000, 1 << 16
_MOST_OF_MATRICES, _THIN = 1 << 30, 32  # BLAS is a twentieth faster, unless a side is that thin.
# Without fused multiply-adds the ordered kernel is slow, and Apple's BLAS has hardware of its own.
_MATCHES_BLAS = sys.platform != "darwin" and HAS_FMA

_SHORTEST_MATVEC_ROW = 256
_ENOUGH_TASKS = 128

_PRODUCTS_LIKE_AN_ELEMENT = 8

_TILE_SIDE = 4
_PRODUCTS_IN_TASK = 1 << 14
_FEWEST_TILES_DOWN = 4  # They share a strip of the right factor while it is in cache.


def matmul(work: Matmul) -> Launch:
    if extension and not (work.in_order or work.is_scaled):
        return _by_inner_loop(work)
    as_out, as_left, as_right = map(work.out.backend.viewer, work.layouts)
    multiply: Any = _multiply_in_order if work.in_order else np.matmul
    # Data of these ranks needs no views, since NumPy reads it as we do.
    rank = len(work.out.shape)
    ready = {(rank, rank, rank), *([(2, 1, 1), (1, 2, 1), (1, 1, 0)] if rank == 2 else [])}

    def run(data: HostArray, a: HostArray, b: HostArray, alpha: Any, beta: Any) -> None:
        if beta or (a.ndim, b.ndim, data.ndim) not in ready:
            a, b, data = as_left(a), as_right(b), as_out(data)
        if beta:
            _accumulate(data, a, b, alpha, beta)
            return
        multiply(a, b, data)
        if alpha != 1:
            data *= alpha

    return partial(quietly, run)


def _by_inner_loop(work: Matmul) -> Launch:
    """`np.matmul` without its microsecond of checks. This is `Product` of pmat/_native/kernels.h."""
    dtype, (rows, columns, inner) = work.out.dtype, work.sizes
    loop = extension.inner_loop(np.matmul, np.matmul.types.index(f"{dtype.char}{dtype.char}->{dtype.char}"))

    def steps(axis: Axis) -> list[int]:
        return [axis.strides[each] * dtype.itemsize for each in (1, 2, 0)]

    first, *outer = _geometry.stack_axes(work)
    table = [*loop, first.extent, rows, inner, columns, *steps(first)]
    table += [step for each in (work.left, work.right, work.out) for step in each.byte_strides()[-2:]]
    table += [math.prod(axis.extent for axis in outer), len(outer)]
    table += [word for axis in outer for word in (axis.extent, *steps(axis))]
    size = max(work.out.size * inner // _PRODUCTS_LIKE_AN_ELEMENT, work.left.size, work.right.size)
    return Native(extension.MATMUL, tuple(table), (dtype,) * 5, 0, size).launch()


def _multiply_in_order(left: HostArray, right: HostArray, out: HostArray) -> None:
    out[...] = 0
    for step in range(left.shape[-1]):
        out += left[..., step, None] * right[..., None, step, :]


def _is_for_tiles(work: Matmul) -> bool:
    return work.is_small or work.in_order or work.out.dtype.kind in "iu"


def _is_middling(work: Matmul) -> bool:
    rows, columns, inner = work.sizes
    with_vector = _FEWEST_WITH_VECTOR if work.out.size > 1 else _FEWEST_OF_VECTORS
    fewest = _FEWEST_OF_MATRICES if min(rows, columns) > 1 else with_vector
    is_large = rows * columns * inner > _MOST_OF_MATRICES and min(work.sizes) > _THIN
    return work.out.dtype.kind == "f" and work.out.size * inner > fewest and not is_large


def in_any_part(work: Matmul) -> Matmul | None:
    """The same product, in a form whose parts give the bits of the whole. None if it has no such kernel."""
    if work.by_runs:
        return work
    if _is_for_tiles(work):
        return replace(work, in_order=True)
    if not (_MATCHES_BLAS and _is_middling(work)):
        return None
    if not _is_large_matvec(work):
        return replace(work, is_reproducible=True)
    # Few results may be wanted block by block of their terms, which takes runs.
    is_thin = 1 < work.out.size <= _THIN and work.out.dtype.itemsize == 8
    return replace(work, is_reproducible=True, in_lanes=True) if is_thin else None


def cost(work: Matmul) -> float:
    """Negative unless there is a kernel of our own."""
    if work.by_runs:
        return math.inf
    is_ours = in_any_part(work) or _is_large_matvec(work)
    return work.left.size + work.right.size + work.out.size * (not _is_for_tiles(work)) if is_ours else -1


def compiled(toolchain: Toolchain, work: Matmul) -> Launch:
    if (own := in_any_part(work)) is None:
        return _matvec(toolchain, work)
    return ordered_products.matmul(toolchain, own) if own.by_runs else _by_tiles(toolchain, own)


def _by_tiles(toolchain: Toolchain, work: Matmul) -> Launch:
    (rows, columns, inner), stack = work.sizes, _geometry.stack_axes(work)
    tile = [1 if extent == 1 else _TILE_SIDE for extent in (rows, columns)]
    rows_in_task = _TILE_SIDE * max(_PRODUCTS_IN_TASK // (_TILE_SIDE * columns * inner), _FEWEST_TILES_DOWN)
    matrices_in_task = max(_PRODUCTS_IN_TASK // (rows * columns * inner), 1)
    table = [*_geometry.product_words(work), work.out.size // (rows * columns), matrices_in_task]
    table += [rows_in_task, len(stack), *flattened(stack)]
    kernel = toolchain.kernel("cpu/matmul.h", template("pm::matmul", type_name(work.out.dtype), *tile))
    return launcher(toolchain, kernel, work.out.size * inner, table, work.operands)


class _Matvec(NamedTuple):
    matrix_word: int
    matrix: Layout
    """With one row for each result."""
    vector_stride: int

    @classmethod
    def of(cls, work: Matmul) -> _Matvec:
        left, right = work.left, work.right
        if right.shape[1] == 1:
            return cls(1, left, right.strides[0])
        return cls(2, right.viewed(right.shape[::-1], right.strides[::-1]), left.strides[1])

    @property
    def is_along(self) -> bool:
        return self.matrix.strides[1] == self.vector_stride == 1


def _is_large_matvec(work: Matmul) -> bool:
    if len(work.out.shape) > 2:
        return False
    form = _Matvec.of(work)
    (results, length), dtype = form.matrix.shape, work.out.dtype
    fewest = _FEWEST_OF_VECTORS if results == 1 else _FEWEST_WITH_VECTOR
    is_large = form.matrix.size >= fewest and length >= _SHORTEST_MATVEC_ROW
    return dtype.kind == "f" and min(work.out.shape) == 1 and is_large and form.is_along


def _matvec(toolchain: Toolchain, work: Matmul) -> Launch:
    """Faster than the ordered kernel, which has to transpose such rows."""
    form, out = _Matvec.of(work), work.out
    results, length = form.matrix.shape
    width = headers.integer("cpu/vectors.h", "interleaved_rows")
    blocks = ceil_div(results, width)
    # Two threads would take as long over three segments as over four.
    most = _geometry.next_power_of_two(max(length * width // (4 * ELEMENTS_FOR_EACH_THREAD), 1))
    wanted = min(ceil_div(_ENOUGH_TASKS, blocks), most)
    segment_length = ceil_div(length, wanted)
    segments = ceil_div(length, segment_length)
    table = [form.matrix_word, results, sum(out.strides), blocks, length, segment_length, segments]
    table += [form.matrix.strides[0]]

    kernel = toolchain.kernel("cpu/matvec.h", template("pm::matvec", type_name(out.dtype)))
    scratch = 8 * segments * results if segments > 1 else 0
    return launcher(toolchain, kernel, form.matrix.size, table, work.operands, scratch)


def _accumulate(out: HostArray, left: HostArray, right: HostArray, alpha: Any, beta: Any) -> None:
    rows, columns = out.shape
    height = min(rows, max(_PANEL_SIDE, _PANEL_SIDE**2 // columns))
    width = min(columns, _PANEL_SIDE**2 // height)
    scratch = np.empty_like(out[:height, :width])
    for row in range(0, rows, height):
        for column in range(0, columns, width):
            panel = out[row : row + height, column : column + width]
            product = scratch[: panel.shape[0], : panel.shape[1]]
            np.matmul(left[row : row + height], right[:, column : column + width], product)
            if alpha != 1:
                product *= alpha
            if beta != 1:
                panel *= beta
            panel += product


def convolve(work: Convolution) -> Launch:
    is_valid = work.start == work.weights.size - 1 and work.start + work.out.size == work.source.size

    def run(out: HostArray, source: HostArray, weights: HostArray) -> None:
        whole = np.convolve(source, weights, "valid" if is_valid else "full")
        out[...] = whole if is_valid else whole[work.start :][: len(out)]

    return partial(quietly, run)


def convolution_cost(work: Convolution) -> float:
    """NumPy adds in the order of its BLAS. Real floats have a built-in loop, which is sooner to call."""
    return math.inf if work.out.dtype.kind in ("fc" if work.is_reproducible else "f") else work.products


def compiled_convolve(toolchain: Toolchain, work: Convolution) -> Launch:
    kernel = toolchain.kernel("cpu/convolve.h", template("pm::convolve", type_name(work.out.dtype)))
    return launcher(toolchain, kernel, work.products // 4, work.words, work.operands)
