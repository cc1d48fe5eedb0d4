"""Matrix products on the host, mostly through NumPy's BLAS."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pmat._core.dtypes import FLOAT64, HostArray, quiet_context
from pmat._core.layout import Layout
from pmat._core.program import Function, LineFunction, Scalar, Step
from pmat.backends._interface import Fusion, Launch
from pmat.backends._numpy import lines

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

# NumPy cannot add a product to its output, so that goes through a panel of at most this side squared.
_PANEL_SIDE = 512

_TIMES = Function("times", np.multiply, "{0} * {1}", transcendental=False)
_SUM = LineFunction("sum", np.sum, "pm::Sum<{result}>", transcendental=False, positional=False)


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

    return lambda data, a, b, alpha, beta: quiet_context().run(run, data, a, b, alpha, beta)


def is_large_matvec(left: Layout, right: Layout, out: Layout) -> bool:
    return (
        out.dtype.kind == "f"
        and min(out.shape) == 1
        and left.shape[1] > 1
        and out.size * left.shape[1] >= 1 << 20
    )


def matvec(toolchain: Toolchain, left: Layout, right: Layout, out: Layout) -> Launch:
    """As fast as BLAS, being bound by memory. But BLAS's threads spin on afterwards, and slow the next op."""
    dtype, shape = out.dtype, (out.shape[0], left.shape[1], out.shape[1])
    factors = left.viewed(shape, (*left.strides, 0)), right.viewed(shape, (0, *right.strides))
    steps = (
        Step(_TIMES, (0, 1), (FLOAT64,) * 2, FLOAT64),
        Step(_SUM, (3,), (FLOAT64,), FLOAT64),
        Step(_TIMES, (2, 4), (dtype,) * 2, dtype),
    )
    outputs = ((5, out.viewed(shape, (out.strides[0], 0, out.strides[1]))),)
    ours = lines.fused_lines(
        toolchain, Fusion((*factors, Scalar(dtype)), steps, outputs, (1,), out.size < lines.ENOUGH_TASKS)
    )
    blas = matmul(left, right, out)
    return lambda data, a, b, alpha, beta: blas(data, a, b, alpha, beta) if beta else ours(data, a, b, alpha)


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
