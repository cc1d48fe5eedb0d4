"""Matrix products on the host, mostly through NumPy's BLAS."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pmat._ir.dtypes import HostArray, quietly
from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout
from pmat._ir.program import Operand, Scalar
from pmat.backends._geometry import pieces
from pmat.backends._numpy.launching import ELEMENTS_FOR_EACH_THREAD, launcher
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

# NumPy cannot add a product to its output, so that goes through a panel of at most this side squared.
_PANEL_SIDE = 512

_SMALLEST_MATVEC = 1 << 20  # Elements. Below this the matrix is in cache, where BLAS is faster.
_ABREAST, _WIDEST_BLOCK = 4, 2048  # As in cpu/matvec.h.
_ENOUGH_TASKS = 128


def matmul(left: Layout, right: Layout, out: Layout) -> Launch:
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
    def of(cls, left: Layout, right: Layout) -> _Matvec:
        if right.shape[1] == 1:
            return cls(1, left, right.strides[0])
        return cls(2, right.viewed(right.shape[::-1], right.strides[::-1]), left.strides[1])

    @property
    def is_along(self) -> bool:
        return self.matrix.strides[1] == self.vector_stride == 1


def is_large_matvec(left: Layout, right: Layout, out: Layout) -> bool:
    work = _Matvec.of(left, right)
    is_large = work.matrix.size >= _SMALLEST_MATVEC and left.shape[1] > 1
    is_contiguous = work.is_along or work.matrix.strides[0] == 1
    return out.dtype.kind == "f" and min(out.shape) == 1 and is_large and is_contiguous


def matvec(toolchain: Toolchain, left: Layout, right: Layout, out: Layout) -> Launch:
    """As fast as BLAS, being bound by memory. But BLAS's threads spin on afterwards, and slow the next op."""
    work = _Matvec.of(left, right)
    results, length = work.matrix.shape
    width = _ABREAST if work.is_along else min(results, _WIDEST_BLOCK)
    blocks = pieces(results, width)
    wanted = min(pieces(_ENOUGH_TASKS, blocks), max(length * width // (4 * ELEMENTS_FOR_EACH_THREAD), 1))
    segment_length = pieces(length, wanted)
    segments = pieces(length, segment_length)
    table = [work.matrix_word, results, sum(out.strides), width, blocks, length, segment_length, segments]
    table += [work.matrix.strides[0 if work.is_along else 1], work.vector_stride]

    kernel = toolchain.kernel("cpu/matvec.h", template("pm::matvec", type_name(out.dtype), work.is_along))
    operands: list[Operand] = [out, left, right, Scalar(out.dtype), Scalar(out.dtype)]
    scratch = 8 * segments * results if segments > 1 else 0
    return launcher(toolchain, kernel, work.matrix.size, table, operands, scratch_bytes=scratch)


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
