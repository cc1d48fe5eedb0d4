"""Matrix products on the host, mostly through NumPy's BLAS."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pmat._ir import headers
from pmat._ir.dtypes import HostArray, quietly
from pmat._ir.kernels import Launch, Matmul
from pmat._ir.layout import Layout
from pmat.backends._geometry import ceil_div
from pmat.backends._numpy.launching import ELEMENTS_FOR_EACH_THREAD, launcher
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

# NumPy cannot add a product to its output, so that goes through a panel of at most this side squared.
_PANEL_SIDE = 512

_SMALLEST_MATVEC = 1 << 20  # Elements. Below this the matrix is in cache, where BLAS is faster.
_ENOUGH_TASKS = 128


def matmul(work: Matmul) -> Launch:
    left, right, out = work.left, work.right, work.out

    def run(data: HostArray, a: HostArray, b: HostArray, alpha: Any, beta: Any) -> None:
        if beta or a.ndim + b.ndim != data.ndim + 2:  # Otherwise NumPy reads the vectors as we do.
            a, b, data = a.reshape(left.shape), b.reshape(right.shape), data.reshape(out.shape)
        if beta:
            _accumulate(data, a, b, alpha, beta)
            return
        np.matmul(a, b, data)
        if alpha != 1:
            data *= alpha

    return partial(quietly, run)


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


def matvec_cost(work: Matmul) -> int:
    """Negative unless this is a large matrix times a vector, the only product with a kernel of our own."""
    form = _Matvec.of(work)
    is_large = form.matrix.size >= _SMALLEST_MATVEC and work.left.shape[1] > 1
    is_contiguous = form.is_along or form.matrix.strides[0] == 1
    has_kernel = work.out.dtype.kind == "f" and min(work.out.shape) == 1 and is_large and is_contiguous
    return work.left.size + work.right.size if has_kernel else -1


def matvec(toolchain: Toolchain, work: Matmul) -> Launch:
    """As fast as BLAS, being bound by memory. But BLAS's threads spin on afterwards, and slow the next op."""
    form, out = _Matvec.of(work), work.out
    results, length = form.matrix.shape
    if form.is_along:
        width = headers.integer("cpu/vectors.h", "interleaved_rows")
    else:
        width = min(results, headers.integer("cpu/matvec.h", "widest_block"))
    blocks = ceil_div(results, width)
    wanted = min(ceil_div(_ENOUGH_TASKS, blocks), max(length * width // (4 * ELEMENTS_FOR_EACH_THREAD), 1))
    segment_length = ceil_div(length, wanted)
    segments = ceil_div(length, segment_length)
    table = [form.matrix_word, results, sum(out.strides), width, blocks, length, segment_length, segments]
    table += [form.matrix.strides[0 if form.is_along else 1], form.vector_stride]

    kernel = toolchain.kernel("cpu/matvec.h", template("pm::matvec", type_name(out.dtype), form.is_along))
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
