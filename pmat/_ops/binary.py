"""Arithmetic on two operands, which broadcast as in NumPy."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pmat._core.dispatch import apply, as_matrix
from pmat._ops.declaration import Data
from pmat._ops.elementwise import all_in_common, define, like

if TYPE_CHECKING:
    from pmat._facade import PMAT


ADD = define("add", np.add, "pm::add({0}, {1})")


def add(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x + other`."""
    return apply(ADD, (x, other), target, inplace)


SUBTRACT = define("subtract", np.subtract, "pm::subtract({0}, {1})")


def subtract(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x - other`."""
    return apply(SUBTRACT, (x, other), target, inplace)


MULT = define("mult", np.multiply, "pm::multiply({0}, {1})")


def mult(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x * other`, element by element."""
    return apply(MULT, (x, other), target, inplace)


DIVIDE = define("divide", np.divide, "{0} / {1}")


def divide(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x / other`."""
    return apply(DIVIDE, (x, other), target, inplace)


FLOOR_DIVIDE = define("floor_divide", np.floor_divide, "pm::floor_divide({0}, {1})")


def floor_divide(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x // other`. An integer divided by 0 gives 0."""
    return apply(FLOOR_DIVIDE, (x, other), target, inplace)


REMAINDER = define("remainder", np.remainder, "pm::remainder({0}, {1})")


def remainder(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x % other`, with the sign of `other`. An integer modulo 0 gives 0."""
    return apply(REMAINDER, (x, other), target, inplace)


def _numpy_power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind == "f":
        # With one exponent for all, NumPy turns 0.5 into sqrt, which differs at -0.0 and -inf.
        base, exponent = np.broadcast_arrays(base, exponent)
        return np.power(base.ravel(), exponent.flatten()).reshape(base.shape)
    negative = exponent < 0
    return np.power(base, np.where(negative, exponent & 1, exponent)) * (~negative | (np.abs(base) == 1))


POW = define("pow", _numpy_power, "pm::power({0}, {1})", like(np.power), transcendental=True)
# The commonest power, with the same bits at a fraction of the work.
_SQUARE = replace(POW, numpy=lambda x, _: x * x, code="pm::multiply({0}, {0})", transcendental=False)
_INTEGERS, _NUMBERS = (int, np.integer), (int, float, np.number)


def pow(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x ** other`. An integer to a negative power in a matrix is truncated toward 0."""
    if isinstance(other, _INTEGERS) and other < 0:
        base = as_matrix("pow", x, target).dtype
        if np.result_type(base, other).kind != "f":
            raise ValueError(f"pow: {base} values cannot be raised to {other}; use a float exponent")
    is_square = isinstance(other, _NUMBERS) and other == 2
    return apply(_SQUARE if is_square else POW, (x, other), target, inplace)


def numpy_maximum(a: Any, b: Any) -> Any:
    # Which of two zeros NumPy returns depends on their order and on the processor.
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


MAXIMUM = define("maximum", numpy_maximum, "pm::maximum({0}, {1})", all_in_common)


def maximum(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The larger of each pair. NaN wins, and 0.0 counts as larger than -0.0."""
    return apply(MAXIMUM, (x, other), target, inplace)


def numpy_minimum(a: Any, b: Any) -> Any:
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


MINIMUM = define("minimum", numpy_minimum, "pm::minimum({0}, {1})", all_in_common)


def minimum(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The smaller of each pair. NaN wins, and -0.0 counts as smaller than 0.0."""
    return apply(MINIMUM, (x, other), target, inplace)


ADD_MULT = define(
    "add_mult",
    lambda x, other, alpha: x + alpha * other,
    "pm::add({0}, pm::multiply({2}, {1}))",
    all_in_common,
)


def add_mult(x: Data, other: Data, alpha: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x + alpha * other` in one pass. The product is rounded before it is added."""
    return apply(ADD_MULT, (x, other, alpha), target, inplace)


BITWISE_AND = define("bitwise_and", np.bitwise_and, "{0} & {1}")


def bitwise_and(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x & other`: logical for bool, bitwise for integers."""
    return apply(BITWISE_AND, (x, other), target, inplace)


BITWISE_OR = define("bitwise_or", np.bitwise_or, "{0} | {1}")


def bitwise_or(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x | other`: logical for bool, bitwise for integers."""
    return apply(BITWISE_OR, (x, other), target, inplace)


BITWISE_XOR = define("bitwise_xor", np.bitwise_xor, "{0} ^ {1}")


def bitwise_xor(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x ^ other`: logical for bool, bitwise for integers."""
    return apply(BITWISE_XOR, (x, other), target, inplace)
