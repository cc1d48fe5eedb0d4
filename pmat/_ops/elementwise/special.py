"""The special functions of statistics, under SciPy's names. `gamma` and `lgamma` load with `unary`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pmat._ops.declaration import Data
from pmat._ops.elementwise import numpy_special
from pmat._ops.elementwise import special_slopes as slopes
from pmat._ops.elementwise.records import chained, elementwise, like
from pmat._runtime.matrix import PMAT

_special = partial(elementwise, rule=like(np.exp), transcendental=True, cost=8)
_normal = partial(_special, header="math/erf.h")
_likelihood = partial(_special, header="math/likelihood.h", cost=4)


@_normal("pm::erf({0})", numpy=numpy_special.erf, derivative=slopes.of_erf)
def erf(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The error function.

    Example:
        >>> pmat.erf([0.0, 0.5, -np.inf]).round(4).tolist()
        [0.0, 0.5205, -1.0]
    """


@_normal("pm::erfc({0})", numpy=numpy_special.erfc, derivative=slopes.of_erfc)
def erfc(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`1 - erf(x)`, accurate where that is tiny.

    Example:
        >>> f"{pmat.erfc(10.0):.3g}"
        '2.09e-45'
    """


@_normal("pm::erfinv({0})", numpy=numpy_special.erfinv, derivative=slopes.of_erfinv)
def erfinv(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The inverse of `erf`. It is NaN outside [-1, 1].

    Example:
        >>> pmat.erfinv([0.0, 0.5205, -1.0]).round(4).tolist()
        [0.0, 0.5, -inf]
    """


@_normal("pm::ndtr({0})", numpy=numpy_special.ndtr, derivative=slopes.density)
def ndtr(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The probability that a standard normal variable is below `x`.

    Example:
        >>> pmat.ndtr([0.0, 1.96]).round(3).tolist()
        [0.5, 0.975]
    """


@_normal("pm::log_ndtr({0})", numpy=numpy_special.log_ndtr, derivative=lambda a, y: slopes.of_log_ndtr(a, y))
def log_ndtr(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(ndtr(x))`, accurate where `ndtr` rounds to 0 or to 1.

    Example:
        >>> pmat.log_ndtr(-100.0).round(2).item()
        -5005.52
    """


@_normal("pm::ndtri({0})", numpy=numpy_special.ndtri, derivative=slopes.of_ndtri)
def ndtri(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The quantile of the standard normal distribution: the inverse of `ndtr`. It is NaN outside [0, 1].

    Example:
        >>> pmat.ndtri([0.0, 0.5, 0.975]).round(2).tolist()
        [-inf, 0.0, 1.96]
    """


@_special(
    "pm::digamma({0})",
    numpy=numpy_special.digamma,
    header="math/digamma.h",
    jumps=lambda x: np.ceil(x.low) <= np.minimum(x.high, 0),
    # Around its negative zeros, its error is absolute.
    least_size=lambda x: np.where(x.low < 0, 2 * np.log(2 - x.low), 0),
    derivative=lambda a: slopes.trigamma(a),
)
def digamma(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The derivative of `lgamma`. It is NaN at the negative integers.

    Example:
        >>> pmat.digamma([1.0, 0.0]).round(4).tolist()
        [-0.5772, -inf]
    """


@_likelihood("pm::logit({0})", numpy=numpy_special.logit, derivative=lambda a: 1 / (a * (1 - a)))
def logit(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(x / (1 - x))`, the inverse of `sigmoid`. It is NaN outside [0, 1].

    Example:
        >>> pmat.logit([0.0, 0.5, 1.0]).tolist()
        [-inf, 0.0, inf]
    """


@_likelihood("-pm::softplus(-{0})", numpy=lambda x: -np.logaddexp(-x, 0), derivative=lambda a: (-a).sigmoid())
def log_sigmoid(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(sigmoid(x))`, accurate where `sigmoid` rounds to 0 or to 1.

    Example:
        >>> pmat.log_sigmoid(-1000.0).item()
        -1000.0
    """


def _weighted(logarithm: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * logarithm(y))


# An infinite factor gives NaN where the logarithm is 0, which may be at an end of a range or inside it.
_term = partial(_likelihood, rule=like(np.hypot), jumps=lambda x, y: np.isinf(x.low) | np.isinf(x.high))


@_term(
    "pm::xlogy({0}, {1})",
    numpy=_weighted(np.log),
    derivative=(slopes.of_xlogy, lambda a, b: chained(1 / b, a)),
)
def xlogy(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x * log(other)`, but 0 where `x` is 0 and `other` is not NaN.

    Example:
        >>> pmat.xlogy([0.0, 1.0], 0.0).tolist()
        [0.0, -inf]
    """


@_term(
    "pm::xlog1py({0}, {1})",
    numpy=_weighted(np.log1p),
    derivative=(slopes.of_xlog1py, lambda a, b: chained(1 / (1 + b), a)),
)
def xlog1py(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x * log1p(other)`, but 0 where `x` is 0 and `other` is not NaN.

    Example:
        >>> pmat.xlog1py([0.0, 1.0], -1.0).tolist()
        [0.0, -inf]
    """
