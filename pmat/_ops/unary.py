"""Elementwise functions of one matrix."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pmat._core.dispatch import apply
from pmat._ops import numpy_gamma
from pmat._ops.declaration import Data
from pmat._ops.elementwise import Elementwise, all_in_common, define, like

if TYPE_CHECKING:
    from pmat._facade import PMAT


_EXP = define("exp", np.exp, "pm::exp({0})", transcendental=True)


def exp(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """e to the power of each element."""
    return apply(_EXP, (x,), target, inplace)


_LOG = define("log", np.log, "pm::log({0})", transcendental=True)


def log(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The natural logarithm."""
    return apply(_LOG, (x,), target, inplace)


_LOG1P = define("log1p", np.log1p, "pm::log1p({0})", transcendental=True)


def log1p(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(1 + x)`, accurate near 0."""
    return apply(_LOG1P, (x,), target, inplace)


_EXPM1 = define("expm1", np.expm1, "pm::expm1({0})", transcendental=True)


def expm1(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`exp(x) - 1`, accurate near 0."""
    return apply(_EXPM1, (x,), target, inplace)


_TANH = define("tanh", np.tanh, "pm::tanh({0})", transcendental=True)


def tanh(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The hyperbolic tangent."""
    return apply(_TANH, (x,), target, inplace)


def _numpy_sigmoid(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return np.where(x < 0, decay, 1) / (1 + decay)


_SIGMOID = define("sigmoid", _numpy_sigmoid, "pm::sigmoid({0})", like(np.exp), transcendental=True)


def sigmoid(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`1 / (1 + exp(-x))`, without overflow."""
    return apply(_SIGMOID, (x,), target, inplace)


_SOFTPLUS = define(
    "softplus", lambda x: np.logaddexp(x, 0), "pm::softplus({0})", like(np.exp), transcendental=True
)


def softplus(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(1 + exp(x))`, without overflow."""
    return apply(_SOFTPLUS, (x,), target, inplace)


_GAMMA = define("gamma", numpy_gamma.gamma, "pm::gamma({0})", like(np.exp), transcendental=True)


def gamma(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The gamma function, which is `(x - 1)!` for whole `x`. It is NaN at the negative integers."""
    return apply(_GAMMA, (x,), target, inplace)


_LGAMMA = define("lgamma", numpy_gamma.lgamma, "pm::lgamma({0})", like(np.exp), transcendental=True)


def lgamma(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(abs(gamma(x)))`, finite far beyond where `gamma` overflows. It is `inf` at the poles."""
    return apply(_LGAMMA, (x,), target, inplace)


_SQRT = define("sqrt", np.sqrt, "pm::sqrt({0})")


def sqrt(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The square root."""
    return apply(_SQRT, (x,), target, inplace)


def _numpy_reciprocal(x: Any) -> Any:
    # For an integer 0, NumPy's result depends on the processor.
    return np.reciprocal(x) if x.dtype.kind == "f" else x * (np.abs(x) == 1)


_RECIPROCAL = define("reciprocal", _numpy_reciprocal, "pm::reciprocal({0})", like(np.reciprocal))


def reciprocal(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`1 / x` in the dtype of `x`. For integers that is 0 unless `x` is 1 or -1."""
    return apply(_RECIPROCAL, (x,), target, inplace)


_ABS = define("abs", np.absolute, "pm::abs({0})")


def abs(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The absolute value."""
    return apply(_ABS, (x,), target, inplace)


_NEGATIVE = define("negative", np.negative, "pm::negative({0})")


def negative(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`-x`."""
    return apply(_NEGATIVE, (x,), target, inplace)


_SIGN = define("sign", np.sign, "pm::sign({0})")


def sign(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """-1, 0 or 1, and NaN for NaN."""
    return apply(_SIGN, (x,), target, inplace)


_RELU = define("relu", lambda x: np.where(x <= 0, x.dtype.type(0), x), "pm::relu({0})", all_in_common)


def relu(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`maximum(x, 0)` in the dtype of `x`."""
    return apply(_RELU, (x,), target, inplace)


_FLOOR = define("floor", np.floor, "pm::round_down({0})")


def floor(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The largest whole number that is not above `x`."""
    return apply(_FLOOR, (x,), target, inplace)


_CEIL = define("ceil", np.ceil, "pm::round_up({0})")


def ceil(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The smallest whole number that is not below `x`."""
    return apply(_CEIL, (x,), target, inplace)


_ISNAN = define("isnan", np.isnan, "pm::isnan({0})")


def isnan(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether each element is NaN."""
    return apply(_ISNAN, (x,), target, inplace)


_ISINF = define("isinf", np.isinf, "pm::isinf({0})")


def isinf(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether each element is infinite."""
    return apply(_ISINF, (x,), target, inplace)


_ISFINITE = define("isfinite", np.isfinite, "pm::isfinite({0})")


def isfinite(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether each element is neither NaN nor infinite."""
    return apply(_ISFINITE, (x,), target, inplace)


_INVERT = define("invert", np.invert, "pm::invert({0})")


def invert(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`~x`: logical for bool, bitwise for integers."""
    return apply(_INVERT, (x,), target, inplace)


def _numpy_binade(x: Any) -> Any:
    power = np.maximum(np.ldexp(x.dtype.type(0.5), np.frexp(x)[1]), np.finfo(x.dtype).smallest_normal)
    return np.where(np.isfinite(x) & (x != 0), power, 1)


_BINADE = Elementwise("binade", _numpy_binade, "pm::binade({0})", like(np.exp))


def binade(x: Data) -> PMAT:
    """The power of two that brings the size of `x` into [1, 2), as far as a normal float can, or else 1."""
    return apply(_BINADE, (x,), None, False)
