"""Sums, scans and products, which may add in any order.

Their bounds follow the sizes of the terms and not of the result, so cancellation raises no false alarm.
Adding n terms errs by at most n/2 epsilons of the sum of their sizes, and NumPy may err as much the other
way. A bound is infinite where the sum may overflow in one order and not in another.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pmat._checking.expected import Expected, exactly, spanning
from pmat._core import dtypes
from pmat._core.dtypes import DType, HostArray
from pmat._core.layout import Shape
from pmat._core.program import LineFunction

_FLOAT64 = np.finfo(np.float64)


class _Lines(NamedTuple):
    terms: HostArray
    """In float64, with 0 for what is not finite: that decides a result whatever the order."""
    axes: Shape
    ddof: float
    result: HostArray

    @property
    def length(self) -> int:
        return math.prod(self.terms.shape[axis] for axis in self.axes)

    def adding(self, total_size: Any) -> Any:
        # Doubled first, so that a total near overflow gets an infinite bound.
        return 2 * total_size * ((self.length + 2) * _FLOAT64.eps / 2)

    def total(self, values: HostArray) -> Any:
        return values.sum(self.axes, keepdims=True)


def _sum_error(lines: _Lines) -> Any:
    return lines.adding(lines.total(np.abs(lines.terms)))


def _root_error(square_error: Any, root: HostArray) -> Any:
    return np.where(np.isfinite(square_error), np.fmin(np.sqrt(square_error), square_error / root), np.inf)


def _variance_error(lines: _Lines) -> Any:
    # A kernel takes deviations from a rounded mean, or from any one element.
    reach = np.ptp(lines.terms, lines.axes, keepdims=True) + _sum_error(lines) / lines.length
    error = 4 * (lines.adding(lines.length * reach**2) + lines.length * _FLOAT64.smallest_subnormal)
    return error / max(lines.length - lines.ddof, 0)


def _log_total_error(lines: _Lines) -> Any:
    """Each weight has `exp`'s error, and that of a rounded exponent whose mean size is at most log n."""
    return float(np.finfo(lines.result.dtype).eps) * (16 + 2 * math.log(lines.length)) + lines.adding(1)


def _softmax_error(lines: _Lines) -> Any:
    info = np.finfo(lines.result.dtype)
    share = np.fmax(lines.result, info.smallest_normal, dtype=np.float64)
    return share * (2 * _log_total_error(lines) + info.eps * np.abs(np.log(share)))


_ERRORS: dict[str, Callable[[_Lines], Any]] = {
    "sum": _sum_error,
    "mean": lambda lines: _sum_error(lines) / lines.length,
    "cumsum": lambda lines: lines.adding(np.abs(lines.terms).cumsum(lines.axes[0])),
    "norm": lambda lines: _root_error(lines.adding(lines.total(lines.terms**2)), lines.result),
    "var": _variance_error,
    "std": lambda lines: _root_error(_variance_error(lines), lines.result),
    "logsumexp": _log_total_error,
    "log_softmax": _log_total_error,
    "softmax": _softmax_error,
}
"""Before the result is rounded to its dtype. The ops that are not here are exact, as are sums of integers."""


def eager(function: LineFunction, dtype: DType, x: HostArray, axes: Shape, *ddof: float) -> Expected:
    """`ddof` is given for a reduction, and not for a scan."""
    result = exactly(dtypes.cast(function.numpy(x, axes, *ddof), dtype))
    if dtype.kind != "f" or function.name not in _ERRORS:
        return result
    terms = np.where(np.isfinite(x), x, 0).astype(np.float64)
    error = _ERRORS[function.name](_Lines(terms, axes, ddof[0] if ddof else 0, result.value))
    return result.widened(error + 2 * result.ulp())


def fused(function: LineFunction, dtype: DType, x: Expected, shape: Shape, axes: Shape) -> Expected:
    """A one-pass reduction of ranges. Each rises with its terms, or for `norm` with their sizes."""

    def of(terms: HostArray) -> Expected:
        return eager(function, dtype, np.broadcast_to(terms, shape), axes, 0.0)

    result = of(x.value)
    undecided = result.undecided | np.broadcast_to(x.undecided, shape).any(axes, keepdims=True)
    if x.is_point:
        return Expected(result.value, result.low, result.high, undecided)
    if function.name == "norm":
        least, most = of(np.clip(0, x.low, x.high)), of(np.maximum(-x.low, x.high))
    else:
        least, most = of(x.low), of(x.high)
    return spanning(result.value, [least.low, most.high], undecided | least.undecided | most.undecided)


def product(old: HostArray, left: HostArray, right: HostArray, alpha: Any, beta: Any) -> Expected:
    value = alpha * (left @ right)
    result = exactly(value + beta * old if beta else value)
    if value.dtype.kind != "f":
        return result
    # BLAS adds in the matrices' own dtype, and may scale by alpha before or after it does.
    info, count, scale = np.finfo(value.dtype), left.shape[1] + 3, abs(alpha)
    size = 2 * (np.abs(left) @ np.abs(right)) * scale + (2 * np.abs(beta * old) if beta else 0)
    return result.widened(size * (count * info.eps / 2) + count * max(scale, 1) * info.smallest_subnormal)
