"""Ops that choose between values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from pmat._core import dtypes
from pmat._core.dispatch import apply
from pmat._core.dtypes import DType, Promotable
from pmat._ops import binary
from pmat._ops.declaration import Data
from pmat._ops.elementwise import all_in_common, define

if TYPE_CHECKING:
    from pmat._facade import PMAT

_WHERE = define("where", np.where, "{0} ? {1} : {2}", lambda types: (dtypes.BOOL, *all_in_common(types[1:])))


def where(
    condition: Data, if_true: Data, if_false: Data, *, target: PMAT | None = None, inplace: bool = False
) -> PMAT:
    """`if_true` where `condition` is not 0, else `if_false`. As a method, `self` is the condition."""
    return apply(_WHERE, (condition, if_true, if_false), target, inplace)


_CLIP = define(
    "clip",
    lambda x, low, high: binary.numpy_minimum(binary.numpy_maximum(x, low), high),
    "pm::minimum(pm::maximum({0}, {1}), {2})",
    all_in_common,
)
_CLIP_BELOW, _CLIP_ABOVE = binary.MAXIMUM.renamed("clip"), binary.MINIMUM.renamed("clip")


def clip(
    x: PMAT,
    min: Data | None = None,
    max: Data | None = None,
    *,
    target: PMAT | None = None,
    inplace: bool = False,
) -> PMAT:
    """`minimum(maximum(x, min), max)`. A bound of `None` is no bound."""
    if x.dtype.kind in "iu":
        # A bound beyond the dtype's range cannot bind, so it need not fit.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min < limits.min else min
        max = None if type(max) is int and max > limits.max else max
    if max is None:
        return apply(_CLIP_BELOW, (x, x if min is None else min), target, inplace)
    if min is None:
        return apply(_CLIP_ABOVE, (x, max), target, inplace)
    return apply(_CLIP, (x, min, max), target, inplace)


def _numpy_nan_to_num(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    return np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, np.where(x > 0, posinf, neginf)))


def _all_like_first(types: Sequence[Promotable]) -> tuple[DType, ...]:
    return (dtypes.common(types[:1]),) * (len(types) + 1)


_NAN_TO_NUM = define("nan_to_num", _numpy_nan_to_num, "pm::nan_to_num({0}, {1}, {2}, {3})", _all_like_first)


@cache
def _largest(dtype: DType) -> float:
    return float(np.finfo(dtypes.floating(dtype)).max)


def nan_to_num(
    x: PMAT,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    target: PMAT | None = None,
    inplace: bool = False,
) -> PMAT:
    """Replace NaN and the infinities, by default with 0 and the dtype's finite extremes."""
    largest = _largest(x._layout.dtype)
    operands = (x, nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    return apply(_NAN_TO_NUM, operands, target, inplace)
