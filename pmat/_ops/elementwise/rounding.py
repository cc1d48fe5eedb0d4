"""Rounding, other than `floor` and `ceil`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.derivatives import CONSTANT
from pmat._ir.dtypes import DType, Promotable
from pmat._ir.program import ALIKE
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary
from pmat._ops.elementwise.records import RECORDS, Elementwise, elementwise
from pmat._ops.spellings import implements, left_to_numpy
from pmat._runtime import arguments
from pmat._runtime.gate import as_matrix, in_place_of
from pmat._runtime.matrix import PMAT

_exact = partial(elementwise, header="math/exact.h")


@implements(np.fix)
@_exact("pm::round_inward({0})", np.trunc, derivative=CONSTANT)
def trunc(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The nearest whole number towards 0.

    Example:
        >>> pmat.trunc([-1.5, 1.5]).tolist()
        [-1.0, 1.0]
    """


@_exact("pm::rint({0})", np.rint, derivative=CONSTANT, for_complex=ALIKE)
def rint(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The nearest whole number as a float, and from a half the even one.

    Example:
        >>> pmat.rint([0.5, 1.5, 1.6]).tolist()
        [0.0, 2.0, 2.0]
    """


@_exact(
    "pm::truncated_remainder({0}, {1})",
    np.fmod,
    jumps=binary.may_wrap,
    derivative=(lambda: 1, lambda a, b, y: rint((y - a) / b)),
)
def fmod(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """The remainder with the sign of `x`, as in C. An integer modulo 0 gives 0.

    Example:
        >>> pmat.fmod([7, -7], 3).tolist()
        [1, -1]
    """


def _with_real_factors(types: Sequence[Promotable]) -> tuple[DType, ...]:
    dtype = dtypes.common(types[:1])
    return dtype, dtypes.real_form(dtype), dtypes.real_form(dtype), dtype


def _to_unit(scale: np.ufunc, unscale: np.ufunc) -> Elementwise:
    def numpy(x: Any, first: Any, second: Any) -> Any:
        if x.dtype.kind == "c":
            return dtypes.from_parts(numpy(x.real, first, second), numpy(x.imag, first, second))
        units = scale(scale(x, first), second)
        has_digits = np.abs(units) < 2.0 ** (np.finfo(x.dtype).nmant + 1)
        return np.where(has_digits, unscale(unscale(np.rint(units), second), first), x)

    code = f"pm::round_to_unit<{str(scale is np.multiply).lower()}>({{0}}, {{1}}, {{2}})"
    return Elementwise(
        "round",
        numpy,
        code,
        _with_real_factors,
        header="math/exact.h",
        derivative=CONSTANT,
        for_complex=ALIKE,
    )


_UNCHANGED: Elementwise = RECORDS["trunc"].renamed("round")
_SCALED: Elementwise = RECORDS["mult"].renamed("round")
_TO_WHOLE: Elementwise = RECORDS["rint"].renamed("round")
_TO_MULTIPLE_IN_FLOAT64 = Elementwise(
    "round",
    lambda x, unit: np.rint(x / unit) * unit,
    "pm::round_integer({0}, {1})",
    lambda types: (dtypes.common(types[:1]), dtypes.FLOAT64, dtypes.common(types[:1])),
    header="math/exact.h",
)


def _numpy_nearest_multiple(x: Any, unit: Any) -> Any:
    is_negative, limits = x < 0, np.iinfo(x.dtype)
    size = np.abs(x).astype(np.uint64)
    count, rest = np.divmod(size, unit)
    down, step = size - rest, np.where(rest + (count & 1) > unit // 2, unit, 0)
    limit = is_negative + np.uint64(limits.max)
    rounded = np.where(step > limit - down, limit, down + step)
    return np.where(is_negative, -rounded, rounded).astype(x.dtype)


_TO_MULTIPLE_OF_INTEGER = Elementwise(
    "round",
    _numpy_nearest_multiple,
    "pm::nearest_multiple({0}, {1})",
    lambda types: (dtypes.common(types[:1]), dtypes.UINT64, dtypes.common(types[:1])),
    header="math/by_number.h",
    usual={"lLqQ": "NearestMultiple"},
)
_TO_FRACTION, _TO_MULTIPLE = _to_unit(np.multiply, np.divide), _to_unit(np.divide, np.multiply)


@implements(np.round, np.around)
def round(
    x: Data, decimals: int = 0, *, target: PMAT | None = None, inplace: bool = False, **others: Any
) -> PMAT:
    """The nearest number with so many decimals, and from a half the even one.

    Integers are rounded exactly, and saturate. A float that has no digits at that place is unchanged.

    Args:
        x: A matrix, host data or a number. Each part of a complex number is rounded on its own.
        decimals: The places to keep. If it is negative, the result is a multiple of `10 ** -decimals`.
        target: A matrix of the result's shape to write into. It may overlap `x`.
        inplace: Whether to write into `x`.
        **others: NumPy's `out`.

    Returns:
        The target, or else a new matrix of the dtype of `x`.

    Raises:
        ValueError: The target has another shape or backend, or is read-only.
        TypeError: `decimals` is not an integer. The result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([0.125, 2.5]).round(2).tolist(), pmat.round([15, 25], -1).tolist()
        ([0.12, 2.5], [20, 20])
    """
    if others:
        return left_to_numpy("round", others, x, decimals, out=x if inplace else target)
    places = arguments.integer("round", "decimals", decimals)
    target = in_place_of("round", x, target) if inplace else target
    matrix = as_matrix("round", x, target)
    if matrix.dtype.kind in "biu":
        return _round_integers(matrix, places, target)
    if places == 0:
        return _TO_WHOLE(matrix, target=target)
    # Any more than these two factors would change no result.
    most = int(math.log10(np.finfo(matrix.dtype).max))
    factors = (10.0 ** min(max(digits, 0), most) for digits in (abs(places), abs(places) - most))
    return (_TO_FRACTION if places > 0 else _TO_MULTIPLE)(matrix, *factors, target=target)


def _round_integers(x: PMAT, places: int, target: PMAT | None) -> PMAT:
    if places >= 0:
        return _UNCHANGED(x, target=target)
    unit = 10 ** min(-places, 20)  # No integer reaches half of 10**20.
    if x.itemsize < 8:
        return _TO_MULTIPLE_IN_FLOAT64(x, float(unit), target=target)
    if unit >= 2**64:
        return _SCALED(x, 0, target=target)
    return _TO_MULTIPLE_OF_INTEGER(x, unit, target=target)
