"""Comparisons, which are exact between any two integers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pmat._core import dtypes
from pmat._core.dispatch import apply, as_matrix
from pmat._core.dtypes import DType, Promotable
from pmat._ops.declaration import Data
from pmat._ops.elementwise import Elementwise, define

if TYPE_CHECKING:
    from pmat._facade import PMAT


def _rule(types: Sequence[Promotable]) -> tuple[DType, ...]:
    settled = [kind if isinstance(kind, np.dtype) else dtypes.common(types) for kind in types]
    return dtypes.ufunc_loop(np.less, settled)


def _compare(op: Elementwise, x: Any, other: Any, target: PMAT | None, inplace: bool) -> PMAT:
    try:
        return apply(op, (x, other), target, inplace)
    except dtypes.OutOfRangeError:
        if not isinstance(x, int) and not isinstance(other, int):
            raise
    number, array = (other, x) if isinstance(other, int) else (x, other)
    if as_matrix(op.name, array, target).dtype.kind == "f":
        raise dtypes.OutOfRangeError(f"{op.name}: {number} does not fit in a float")
    # Every element compares with an integer beyond its dtype's range as it does with infinity.
    infinity = math.inf if number > 0 else -math.inf
    return apply(op, (x, infinity) if number is other else (infinity, other), target, inplace)


_EQUAL = define("equal", np.equal, "pm::equal({0}, {1})", _rule)


def equal(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x == other`."""
    return _compare(_EQUAL, x, other, target, inplace)


_NOT_EQUAL = define("not_equal", np.not_equal, "!pm::equal({0}, {1})", _rule)


def not_equal(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x != other`."""
    return _compare(_NOT_EQUAL, x, other, target, inplace)


_LESS = define("less", np.less, "pm::less({0}, {1})", _rule)


def less(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x < other`."""
    return _compare(_LESS, x, other, target, inplace)


_LESS_EQUAL = define("less_equal", np.less_equal, "pm::less_equal({0}, {1})", _rule)


def less_equal(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x <= other`."""
    return _compare(_LESS_EQUAL, x, other, target, inplace)


_GREATER = define("greater", np.greater, "pm::less({1}, {0})", _rule)


def greater(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x > other`."""
    return _compare(_GREATER, x, other, target, inplace)


_GREATER_EQUAL = define("greater_equal", np.greater_equal, "pm::less_equal({1}, {0})", _rule)


def greater_equal(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """`x >= other`."""
    return _compare(_GREATER_EQUAL, x, other, target, inplace)
