"""Ops that choose between values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import DType, Promotable
from pmat._ir.program import ALIKE
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary
from pmat._ops.elementwise.records import RECORDS, Elementwise, all_in_common, define, lead, lifted
from pmat._ops.spellings import left_to_numpy
from pmat._runtime import foreign
from pmat._runtime.gate import apply
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import blind, shortcut

where: Elementwise = define(
    "where",
    "{0} ? {1} : {2}",
    np.where,
    lambda types: (dtypes.BOOL, *all_in_common(types[1:])),
    derivative=(None, lambda g, a: where(a, g, 0), lambda g, a: where(a, 0, g)),
    # A choice between whole structs would keep its loop from being vectorised.
    for_complex={"code": "pm::Complex({0} ? {1}.re : {2}.re, {0} ? {1}.im : {2}.im)"},
)


def _numpy_clip(x: Any, low: Any, high: Any) -> Any:
    return binary.numpy_minimum(binary.numpy_maximum(x, low), high)


def _below(high: Any, x: PMAT, other: Any) -> PMAT:
    """The derivative of `minimum(maximum(x, other), high)` by `x`."""
    return lead(x, other) * lead(high, x)


_CLIP = define(
    "clip",
    "pm::minimum(pm::maximum({0}, {1}), {2})",
    _numpy_clip,
    all_in_common,
    derivative=(
        lambda a, b, c: _below(c, a, b),
        lambda a, b, c: _below(c, b, a),
        lambda a, b, c: lead(binary.maximum(lifted(a, c), b), c),
    ),
)
_CLIP_BELOW, _CLIP_ABOVE = RECORDS["maximum"].renamed("clip"), RECORDS["minimum"].renamed("clip")


@shortcut
@blind
def clip(
    x: Data,
    min: Data | None = None,
    max: Data | None = None,
    *,
    target: PMAT | None = None,
    inplace: bool = False,
    **others: Any,
) -> PMAT:
    """`minimum(maximum(x, min), max)`.

    Args:
        x: A matrix, host data or a number.
        min: The lower bounds, which are broadcast, or `None` for none.
        max: The upper bounds, likewise.
        target: A matrix of the result's shape to write into. It may overlap the operands.
        inplace: Whether to write into `x`.
        **others: NumPy's `out`.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The shapes do not broadcast. The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([1, 5, 9]).clip(2, 6).tolist()
        [2, 5, 6]
    """
    if others:
        return left_to_numpy("clip", others, x, min=min, max=max, out=x if inplace else target)
    dtype = x.dtype if isinstance(x, PMAT) else foreign.wrapped("clip", x).dtype
    if dtype.kind in "iu":
        # A bound beyond the dtype's range cannot bind, so it need not fit.
        limits = np.iinfo(dtype)
        min = None if type(min) is int and min < limits.min else min
        max = None if type(max) is int and max > limits.max else max
    if max is None:
        return apply(_CLIP_BELOW, (x, x if min is None else min), target, inplace)
    if min is None:
        return apply(_CLIP_ABOVE, (x, max), target, inplace)
    return apply(_CLIP, (x, min, max), target, inplace)


def _numpy_nan_to_num(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    if x.dtype.kind == "c":
        return dtypes.from_parts(*(_numpy_nan_to_num(part, nan, posinf, neginf) for part in (x.real, x.imag)))
    return np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, np.where(x > 0, posinf, neginf)))


def _all_like_first(types: Sequence[Promotable]) -> tuple[DType, ...]:
    dtypes.refuse_complex("nan_to_num", *types[1:])
    dtype = dtypes.common(types[:1])
    return dtype, *[dtypes.real_form(dtype)] * (len(types) - 1), dtype


_NAN_TO_NUM = define(
    "nan_to_num",
    "pm::nan_to_num({0}, {1}, {2}, {3})",
    _numpy_nan_to_num,
    _all_like_first,
    derivative=(lambda a: a.isfinite(), lambda a: a != a, lambda a: a == np.inf, lambda a: a == -np.inf),
    jumps=lambda x, *_: np.isinf(x.low) | np.isinf(x.high),
    for_complex=ALIKE,
)


@cache
def _largest(dtype: DType) -> float:
    return float(np.finfo(dtypes.floating(dtype)).max)


@shortcut
def nan_to_num(
    x: PMAT,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    target: PMAT | None = None,
    inplace: bool = False,
) -> PMAT:
    """Replace NaN and the infinities, in each part of a complex number.

    Args:
        x: A matrix.
        nan: What NaN becomes.
        posinf: What `inf` becomes. `None` is the dtype's largest finite number.
        neginf: What `-inf` becomes. `None` is the dtype's lowest finite number.
        target: A matrix of the result's shape to write into. It may overlap the operands.
        inplace: Whether to write into `x`.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The shapes do not broadcast. The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([np.nan, np.inf, 1]).nan_to_num(posinf=9).tolist()
        [0.0, 9.0, 1.0]
    """
    largest = _largest(x._layout.dtype)
    operands = (x, nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    return apply(_NAN_TO_NUM, operands, target, inplace)
