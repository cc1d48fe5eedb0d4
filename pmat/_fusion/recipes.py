"""Reductions and scans as elementwise steps around one-pass reductions, which is the form that fuses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from pmat._core.dtypes import FLOAT64, DType
from pmat._core.program import Function
from pmat._ops.elementwise import RECORDS
from pmat._ops.lines import REDUCTIONS
from pmat.backends._interface import LineWork


class Builder(Protocol):
    """Values are numbers. `step` casts its arguments to `argument_dtypes`, or else to `dtype`."""

    def step(
        self, function: Function, dtype: DType, *arguments: int, argument_dtypes: tuple[DType, ...] = ()
    ) -> int: ...

    def constant(self, value: float) -> int: ...


Recipe = Callable[[Builder, LineWork, int, list[int]], int]
"""From the source's value, and those of the op's scalars, to the result's."""

ONE_PASS = ("sum", "mean", "norm", "min", "max", "any", "all")


def _numpy_shifted(x: Any, peak: Any) -> Any:
    return np.where(x == peak, 0, x - peak)


def _numpy_divisor(peak: Any, total: Any) -> Any:
    return np.where(np.isfinite(peak), total, np.where(peak < 0, total * np.inf, np.nan))


_PEAK = replace(REDUCTIONS["max"], code="pm::Peak<{source}>")
_SHIFTED = Function("shifted", _numpy_shifted, "pm::shifted({0}, {1})", False)
_DECAY = Function("decay", np.exp, "pm::detail::exp_of_nonpositive({0})", True)
_DIVISOR = Function("divisor", _numpy_divisor, "pm::softmax_divisor({0}, {1})", False)


def _reduce(build: Builder, name: str, value: int, source: DType, dtype: DType) -> int:
    return build.step(REDUCTIONS[name], dtype, value, argument_dtypes=(source,))


def _one_pass(build: Builder, work: LineWork, x: int, scalars: list[int]) -> int:
    return _reduce(build, work.function.name, x, work.source.dtype, work.dtype)


def _variance(build: Builder, work: LineWork, x: int, scalars: list[int]) -> int:
    def step(name: str, *arguments: int) -> int:
        return build.step(RECORDS[name], FLOAT64, *arguments)

    deviation = step("subtract", x, _reduce(build, "mean", x, FLOAT64, FLOAT64))
    squares = _reduce(build, "sum", step("mult", deviation, deviation), FLOAT64, FLOAT64)
    freedom = step("relu", step("subtract", build.constant(work.source.size // work.out.size), *scalars))
    variance = step("divide", squares, freedom)
    return step("sqrt", variance) if work.function.name == "std" else variance


def _exponentials(build: Builder, work: LineWork, x: int, scalars: list[int]) -> int:
    name, dtype = work.function.name, work.dtype
    peak = build.step(_PEAK, dtype, x)
    shifted = build.step(_SHIFTED, dtype, x, peak)
    weight = build.step(_DECAY, dtype, shifted)
    total = _reduce(build, "sum", weight, FLOAT64, FLOAT64)
    if name == "logsumexp":
        return build.step(RECORDS["add"], FLOAT64, peak, build.step(RECORDS["log"], FLOAT64, total))
    divisor = build.step(_DIVISOR, FLOAT64, peak, total)
    if name == "softmax":
        return build.step(RECORDS["mult"], dtype, weight, build.step(RECORDS["reciprocal"], FLOAT64, divisor))
    return build.step(RECORDS["subtract"], dtype, shifted, build.step(RECORDS["log"], FLOAT64, divisor))


RECIPES: dict[str, Recipe] = {
    **dict.fromkeys(ONE_PASS, _one_pass),
    **dict.fromkeys(("var", "std"), _variance),
    **dict.fromkeys(("logsumexp", "softmax", "log_softmax"), _exponentials),
}
"""The others, which depend on positions, run as kernels of their own."""
