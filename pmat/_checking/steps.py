"""Elementwise steps on ranges, so that a fused kernel is allowed the errors that its earlier steps pass on.

Rounding keeps order, and nearly every op is monotonic in each argument on either side of 0. Its extremes then
lie where each argument is at an end of its range or at 0. `_JUMPS` has the other ops.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from pmat._checking import lines
from pmat._checking.expected import Expected, exactly, spanning
from pmat._core import dtypes
from pmat._core.dtypes import DType, HostArray
from pmat._core.layout import Shape
from pmat._core.program import Function, LineFunction, Step

FUNCTION_ULPS = 12
"""The contract allows pmat's `exp` and the rest 4, and the tests allow their NumPy forms 8."""


def _corners(x: Expected) -> list[HostArray]:
    if x.is_point:
        return [x.value]
    has_zero = (x.low <= 0) & (x.high >= 0)
    zeros = [np.where(has_zero, zero, x.low) for zero in (0.0, -0.0)] if has_zero.any() else []
    return [x.low, x.high, *zeros]


def _through(function: Callable[..., HostArray], arguments: Sequence[Expected]) -> Expected:
    value = function(*(each.value for each in arguments))
    undecided = reduce(np.logical_or, (each.undecided for each in arguments))
    if all(each.is_point for each in arguments):
        return exactly(value, undecided)
    corners = itertools.product(*map(_corners, arguments))
    return spanning(value, [function(*corner) for corner in corners], undecided)


def cast(x: Expected, dtype: DType) -> Expected:
    return x if x.value.dtype == dtype else _through(partial(dtypes.cast, dtype=dtype), [x])


def _may_meet(a: Expected, b: Expected) -> Any:
    return (a.low <= b.high) & (b.low <= a.high)


def _may_wrap(a: Expected, b: Expected) -> Any:
    quotient = _through(np.divide, [a, b])
    return np.floor(np.nextafter(quotient.low, -np.inf)) != np.floor(np.nextafter(quotient.high, np.inf))


def _may_turn(x: Expected) -> Any:
    # Across a range this narrow, a turning point rises above the ends by less than the function's own error.
    is_wide = x.high - x.low > np.sqrt(np.finfo(x.value.dtype).eps) / 2
    return (is_wide & (x.low < 2)) | (np.ceil(x.low) <= np.minimum(x.high, 0))


_JUMPS: dict[str, Callable[..., Any]] = {
    "equal": _may_meet,
    "not_equal": _may_meet,
    "remainder": _may_wrap,
    "gamma": _may_turn,
    "lgamma": _may_turn,
    "pow": lambda base, exponent: (base.low <= 0) & ((exponent.low < exponent.high) | np.isinf(base.low)),
    "nan_to_num": lambda x, *_: np.isinf(x.low) | np.isinf(x.high),
}
"""Where the values inside the arguments' ranges may lie beyond those at the corners."""


def elementwise(function: Function, dtype: DType, arguments: Sequence[Expected]) -> Expected:
    result = _through(lambda *values: dtypes.cast(function.numpy(*values), dtype), arguments)
    if function.name in _JUMPS and not all(each.is_point for each in arguments):
        is_range = reduce(np.logical_or, (each.low < each.high for each in arguments))
        undecided = result.undecided | (is_range & _JUMPS[function.name](*arguments))
        result = Expected(result.value, result.low, result.high, undecided)
    if not function.transcendental or dtype.kind != "f":
        return result
    if function.name == "lgamma":  # Around its negative zeros, its error is absolute.
        return result.widened(FUNCTION_ULPS * result.ulp(least=arguments[0].low < -2))
    wide = result.widened(FUNCTION_ULPS * result.ulp())
    # These errors are relative, so they change no sign. A later `log` or `sqrt` depends on that.
    low = np.where(np.signbit(result.low), wide.low, np.maximum(wide.low, 0))
    high = np.where(np.signbit(result.high), np.minimum(wide.high, 0), wide.high)
    return Expected(wide.value, low, high, wide.undecided)


def evaluate(steps: Sequence[Step], inputs: Sequence[HostArray], shape: Shape, axes: Shape) -> list[Expected]:
    """The inputs, then the result of each step. `shape` and `axes` are for reductions."""
    values = [exactly(each) for each in inputs]
    for step in steps:
        pairs = zip(step.arguments, step.argument_dtypes, strict=True)
        arguments = [cast(values[index], dtype) for index, dtype in pairs]
        if isinstance(step.function, LineFunction):
            ddof = float(arguments[1].value) if arguments[1:] else 0.0
            values.append(lines.fused(step.function, step.dtype, shape, axes, arguments[0], ddof))
        else:
            values.append(elementwise(step.function, step.dtype, arguments))
    return values
