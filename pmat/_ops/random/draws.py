"""The distributions: their records, and the checks that turn a caller's parameters into a kernel's."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.kernels import Draw, Launch
from pmat._ir.layout import Layout, Shape
from pmat._ir.program import Function, Operand
from pmat._ops.random import numpy_draws
from pmat._runtime import arguments
from pmat._runtime.gate import Result

Parameters: TypeAlias = tuple[Any, ...]
"""NumPy scalars, in the order of the distribution's fields in ops/distributions.h."""


@dataclass(frozen=True, eq=False)
class Distribution(Function):
    """Its operands are the key's two words, the position, and its parameters. Its code takes the dtype."""

    works_in_place: ClassVar[bool] = False

    def infer(self, operands: Sequence[Operand], options: tuple[Shape, DType]) -> Result:
        return Result(*options, "C", tuple(operand.dtype for operand in operands))

    def prepare(self, operands: Sequence[Operand], options: Any, result: Result, out: Layout) -> Launch:
        return out.backend.prepare(Draw(self, result.dtype, operands, out))


UNIFORM = Distribution("uniform", numpy_draws.uniform, "pm::Uniform<{0}>")
NORMAL = Distribution("normal", numpy_draws.normal, "pm::Normal<{0}>")
INTEGERS = Distribution("integers", numpy_draws.integers, "pm::Integers<{0}>")
BERNOULLI = Distribution("bernoulli", numpy_draws.bernoulli, "pm::Bernoulli")


def _finite(name: str, role: str, value: Any, dtype: DType) -> Any:
    """`value`, rounded to the float `dtype`."""
    if not isinstance(value, float | int | numbers.Real):
        shape = getattr(value, "shape", ())
        given = f"an array of shape {shape}" if shape else repr(value)
        raise TypeError(f"{name}: {role} must be a number, got {given}")
    try:
        rounded = dtypes.quietly(dtype.type, value)
    except OverflowError:
        rounded = math.inf
    if not math.isfinite(rounded):
        raise ValueError(f"{name}: {role} must be finite in {dtype}, got {value}")
    return rounded


def _narrower_float(name: str, dtype: DType, stored: DType) -> DType:
    if dtype.kind != "f":
        raise TypeError(f"{name}: dtype must be float32 or float64, not {dtype}")
    return stored if stored == dtypes.FLOAT32 else dtype


def uniform_parameters(dtype: DType, stored: DType, low: Any, high: Any) -> Parameters:
    low, high = arguments.as_number("uniform", (low, high))
    # Rounding can carry a draw up to `high`, also on its way into a narrower target, so draws are capped.
    narrow = _narrower_float("uniform", dtype, stored)
    least, limit = _finite("uniform", "low", low, narrow), _finite("uniform", "high", high, narrow)
    if not least < limit:
        raise ValueError(f"uniform: low must be below high in {narrow}, got {low} and {high}")
    largest = dtypes.quietly(np.nextafter, limit, least)
    width = dtypes.quietly(dtype.type, float(dtype.type(high)) - float(dtype.type(low)))
    if not math.isfinite(width):
        raise ValueError(f"uniform: the range from {low} to {high} is too wide for {dtype}")
    return dtype.type(low), width, dtype.type(largest)


def normal_parameters(dtype: DType, stored: DType, mean: Any, std: Any) -> Parameters:
    _narrower_float("normal", dtype, stored)
    mean, std = arguments.as_number("normal", (mean, std))
    parameters = _finite("normal", "mean", mean, dtype), _finite("normal", "std", std, dtype)
    if std < 0:
        raise ValueError(f"normal: std must not be negative, got {std}")
    return parameters


def integers_parameters(dtype: DType, stored: DType, low: Any, high: Any) -> Parameters:
    if dtype.kind == "f":
        raise TypeError(f"integers: dtype must be an integer or bool, not {dtype}")
    if high is None:
        low, high = 0, low
    low, high = arguments.integer("integers", "low", low), arguments.integer("integers", "high", high)
    if low >= high:
        raise ValueError(f"integers: low must be below high, got {low} and {high}")
    # The gate lets integers wrap around in a narrower target, which would take them out of their range.
    for holder in (dtype, stored) if stored.kind == dtype.kind or stored.kind == "i" else (dtype,):
        count = 2 if holder.kind == "b" else 256**holder.itemsize
        least = -count // 2 if holder.kind == "i" else 0
        if low < least or high > least + count:
            raise dtypes.OutOfRangeError(f"integers: the range [{low}, {high}) does not fit in {holder}")
    return np.uint64(low % 2**64), np.uint64((high - low) % 2**64)


def bernoulli_parameters(p: Any) -> Parameters:
    p = arguments.as_number("bernoulli", p)
    probability = float(_finite("bernoulli", "p", p, dtypes.FLOAT64))
    if not 0 <= probability <= 1:
        raise ValueError(f"bernoulli: p must be from 0 to 1, got {p}")
    return (np.int64(math.ceil(probability * 2**53)),)
