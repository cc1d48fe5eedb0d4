"""Elementwise functions of one matrix."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from pmat._ir.derivatives import CONSTANT
from pmat._ir.program import ALIKE
from pmat._ops.declaration import Data
from pmat._ops.elementwise import complex_forms, numpy_gamma
from pmat._ops.elementwise.records import Elementwise, all_in_common, elementwise, like
from pmat._process.forking import no_fork
from pmat._runtime.matrix import PMAT

_transcendental = partial(
    elementwise, rule=like(np.exp), transcendental=True, cost=4, header="math/transcendental.h"
)


@_transcendental("pm::exp({0})", np.exp, derivative=lambda y: y, for_complex=complex_forms.EXP)
def exp(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """e to the power of each element.

    Example:
        >>> pmat.exp([0.0, -np.inf]).tolist()
        [1.0, 0.0]
    """


@_transcendental(
    "pm::log({0})", np.log, derivative=lambda a: 1 / a, usual={"fd": "Log"}, for_complex=complex_forms.LOG
)
def log(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The natural logarithm.

    Example:
        >>> pmat.log([1.0, 0.0]).tolist()
        [0.0, -inf]
    """


@_transcendental(
    "pm::log1p({0})", np.log1p, derivative=lambda a: 1 / (1 + a), for_complex=complex_forms.LOG1P
)
def log1p(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(1 + x)`, accurate near 0.

    Example:
        >>> pmat.log1p(1e-20).item()
        1e-20
    """


@_transcendental("pm::expm1({0})", np.expm1, derivative=lambda a: a.exp(), for_complex=complex_forms.EXPM1)
def expm1(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`exp(x) - 1`, accurate near 0.

    Example:
        >>> pmat.expm1(1e-20).item()
        1e-20
    """


@_transcendental("pm::tanh({0})", np.tanh, derivative=lambda y: 1 - y * y, for_complex=complex_forms.EXP)
def tanh(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The hyperbolic tangent.

    Example:
        >>> pmat.tanh([0.0, 50.0]).tolist()
        [0.0, 1.0]
    """


def _numpy_sigmoid(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return np.where(x < 0, decay, 1) / (1 + decay)


@_transcendental("pm::sigmoid({0})", numpy=_numpy_sigmoid, derivative=lambda y: y * (1 - y))
def sigmoid(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`1 / (1 + exp(-x))`, without overflow.

    Example:
        >>> pmat.sigmoid([-1000.0, 0.0, 1000.0]).tolist()
        [0.0, 0.5, 1.0]
    """


@_transcendental("pm::softplus({0})", numpy=lambda x: np.logaddexp(x, 0), derivative=lambda a: a.sigmoid())
def softplus(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(1 + exp(x))`, without overflow.

    Example:
        >>> pmat.softplus([-1000.0, 1000.0]).tolist()
        [0.0, 1000.0]
    """


def _digamma(a: PMAT) -> PMAT:
    with no_fork:  # It loads on first use.
        from pmat._ops.elementwise.special import digamma

    return digamma(a)


def _may_turn(x: Any) -> Any:
    # Across a range this narrow, a turning point rises above the ends by less than the function's own error.
    is_wide = x.high - x.low > np.sqrt(np.finfo(x.low.dtype).eps) / 2
    return (is_wide & (x.low < 2)) | (np.ceil(x.low) <= np.minimum(x.high, 0))


@_transcendental(
    "pm::gamma({0})",
    numpy=numpy_gamma.gamma,
    cost=32,
    usual={"fd": "Gamma"},
    jumps=_may_turn,
    derivative=lambda a, y: y * _digamma(a),
)
def gamma(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The gamma function, which is `(x - 1)!` for whole `x`. It is NaN at the negative integers.

    Example:
        >>> pmat.gamma([1.0, 5.0]).tolist()
        [1.0, 24.0]
    """


# Around its negative zeros, its error is absolute.
@_transcendental(
    "pm::lgamma({0})",
    numpy=numpy_gamma.lgamma,
    cost=32,
    usual={"fd": "LogGamma"},
    jumps=_may_turn,
    least_size=lambda x: x.low < -2,
    derivative=_digamma,
)
def lgamma(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(abs(gamma(x)))`, finite far beyond where `gamma` overflows. It is `inf` at the poles.

    Example:
        >>> round(pmat.lgamma(1000.0).item(), 2)
        5905.22
    """


@elementwise("pm::sqrt({0})", np.sqrt, derivative=lambda y: 0.5 / y, for_complex=complex_forms.POLAR)
def sqrt(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The square root.

    Example:
        >>> pmat.sqrt([4.0, 9.0]).tolist()
        [2.0, 3.0]
    """


def _numpy_reciprocal(x: Any) -> Any:
    if x.dtype.kind == "c":
        return complex_forms.divide(x.dtype.type(1), x)
    # For an integer 0, NumPy's result depends on the processor.
    return np.reciprocal(x) if x.dtype.kind == "f" else x * (np.abs(x) == 1)


@elementwise(
    "pm::reciprocal({0})",
    np.reciprocal,
    numpy=_numpy_reciprocal,
    derivative=lambda y: -(y * y),
    for_complex=ALIKE,
)
def reciprocal(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`1 / x` in the dtype of `x`. For integers that is 0 unless `x` is 1 or -1.

    Example:
        >>> pmat.reciprocal([2.0, 0.0]).tolist()
        [0.5, inf]
    """


@elementwise("pm::abs({0})", np.absolute, derivative=lambda a: a.sign(), for_complex=complex_forms.POLAR)
def abs(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The absolute value.

    Example:
        >>> pmat.abs([-2, 3]).tolist()
        [2, 3]
    """


@elementwise("pm::negative({0})", np.negative, derivative=lambda: -1, for_complex=ALIKE)
def negative(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`-x`.

    Example:
        >>> pmat.negative([-2, 3]).tolist()
        [2, -3]
    """


@elementwise("pm::conjugate({0})", np.conjugate, derivative=lambda: 1, for_complex=ALIKE)
def conj(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The complex conjugate. Real numbers are copied.

    Example:
        >>> pmat.conj([1 + 2j]).tolist()
        [(1-2j)]
    """


conjugate = conj


@elementwise("pm::sign({0})", np.sign, derivative=CONSTANT, for_complex=complex_forms.SIGN)
def sign(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """-1, 0 or 1, and NaN for NaN. For a complex number other than 0, `x / abs(x)`.

    Example:
        >>> pmat.sign([-2, 0, 3]).tolist()
        [-1, 0, 1]
    """


@elementwise(
    "pm::relu({0})",
    numpy=lambda x: np.where(x <= 0, x.dtype.type(0), x),
    rule=all_in_common,
    derivative=lambda y: y > 0,
)
def relu(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`maximum(x, 0)` in the dtype of `x`.

    Example:
        >>> pmat.relu([-2, 3]).tolist()
        [0, 3]
    """


@elementwise("pm::round_down({0})", np.floor, derivative=CONSTANT)
def floor(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The largest whole number that is not above `x`.

    Example:
        >>> pmat.floor([-1.5, 1.5]).tolist()
        [-2.0, 1.0]
    """


@elementwise("pm::round_up({0})", np.ceil, derivative=CONSTANT)
def ceil(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The smallest whole number that is not below `x`.

    Example:
        >>> pmat.ceil([-1.5, 1.5]).tolist()
        [-1.0, 2.0]
    """


@elementwise("pm::isnan({0})", np.isnan, for_complex=ALIKE)
def isnan(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether each element is NaN.

    Example:
        >>> pmat.isnan([1, np.inf, np.nan]).tolist()
        [False, False, True]
    """


@elementwise("pm::isinf({0})", np.isinf, for_complex=ALIKE)
def isinf(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether each element is infinite.

    Example:
        >>> pmat.isinf([1, np.inf, np.nan]).tolist()
        [False, True, False]
    """


@elementwise("pm::isfinite({0})", np.isfinite, for_complex=ALIKE)
def isfinite(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether each element is neither NaN nor infinite.

    Example:
        >>> pmat.isfinite([1, np.inf, np.nan]).tolist()
        [True, False, False]
    """


@elementwise("pm::invert({0})", np.invert)
def invert(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`~x`: logical for bool, bitwise for integers.

    Example:
        >>> PMAT([True, False]).invert().tolist()
        [False, True]
    """


bitwise_invert = invert


def _numpy_binade(x: Any) -> Any:
    power = np.maximum(np.ldexp(x.dtype.type(0.5), np.frexp(x)[1]), np.finfo(x.dtype).smallest_normal)
    return np.where(np.isfinite(x) & (x != 0), power, 1)


binade = Elementwise("binade", _numpy_binade, "pm::binade({0})", like(np.exp), derivative=CONSTANT)
"""The power of two that brings a number's size into [1, 2), as far as a normal float can, or else 1."""
