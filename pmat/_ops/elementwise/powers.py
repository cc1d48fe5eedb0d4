"""Powers, roots and logarithms, other than those that are methods."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pmat._ir.derivatives import Derivative
from pmat._ir.program import ALIKE
from pmat._ops.declaration import Data
from pmat._ops.elementwise import complex_forms
from pmat._ops.elementwise.records import RECORDS, UFUNCS, elementwise, like
from pmat._runtime.matrix import PMAT

_in_a_base = partial(elementwise, transcendental=True, cost=4, header="math/bases.h")
_logarithm = partial(_in_a_base, for_complex=complex_forms.LOG)
_LOG_2, _LOG_10 = 0.6931471805599453, 2.302585092994046


@elementwise("{0}", np.positive, derivative=lambda: 1, for_complex=ALIKE)
def positive(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """A copy of numbers. It is not defined for bool.

    Example:
        >>> pmat.positive([-2, 3]).tolist()
        [-2, 3]
    """


@elementwise(
    "pm::multiply({0}, {0})",
    np.square,
    derivative=lambda a: a + a,
    for_complex={"numpy": lambda x: complex_forms.multiply(x, x)},
)
def square(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x * x`.

    Example:
        >>> pmat.square([-2, 3]).tolist()
        [4, 9]
    """


@_in_a_base("pm::cbrt({0})", np.cbrt, cost=8, derivative=lambda y: 1 / (3 * y * y))
def cbrt(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The real cube root, exact where that can be represented.

    Example:
        >>> pmat.cbrt([27.0, -8.0]).tolist()
        [3.0, -2.0]
    """


@_in_a_base("pm::exp2({0})", np.exp2, derivative=lambda y: y * _LOG_2, for_complex=complex_forms.EXP)
def exp2(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`2 ** x`, exact for whole `x`.

    Example:
        >>> pmat.exp2([10.0, -1.0]).tolist()
        [1024.0, 0.5]
    """


@_logarithm("pm::log2({0})", np.log2, derivative=lambda a: 1 / _LOG_2 / a, usual={"fd": "Log2"})
def log2(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The logarithm to base 2, exact at the powers of 2.

    Example:
        >>> pmat.log2([1024.0, 0.0]).tolist()
        [10.0, -inf]
    """


@_logarithm("pm::log10({0})", np.log10, derivative=lambda a: 1 / _LOG_10 / a, usual={"fd": "Log10"})
def log10(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The logarithm to base 10, a whole number at the powers of 10.

    Example:
        >>> pmat.log10([1000.0, 1e-5]).tolist()
        [3.0, -5.0]
    """


# Where the sum is near 1 the terms of its logarithm cancel, so the error is absolute.
_log_of_sum = partial(_in_a_base, least_size=lambda a, b: 1)


def _shares(log_base: float) -> Derivative:
    def of_first(a: PMAT, b: Any) -> PMAT:
        return (a == -math.inf).where(0, (a - b if log_base == 1 else (a - b) * log_base).sigmoid())

    return of_first, lambda a, b: of_first(b, a)


@_log_of_sum("pm::logaddexp({0}, {1})", np.logaddexp, derivative=_shares(1))
def logaddexp(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log(exp(x) + exp(other))`, without overflow.

    Example:
        >>> pmat.logaddexp([1000.0, -np.inf], 0.0).tolist()
        [1000.0, 0.0]
    """


@_log_of_sum("pm::logaddexp2({0}, {1})", np.logaddexp2, derivative=_shares(_LOG_2))
def logaddexp2(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`log2(2**x + 2**other)`, without overflow.

    Example:
        >>> pmat.logaddexp2([2000.0, 0.0], 2000.0).tolist()
        [2001.0, 2000.0]
    """


# Only NumPy's spelling leads to these two, which differ from pmat's own in their dtypes alone.
UFUNCS[np.fabs] = replace(RECORDS["abs"], name="fabs", rule=like(np.fabs))
UFUNCS[np.float_power] = replace(RECORDS["pow"], name="float_power", rule=like(np.float_power))
