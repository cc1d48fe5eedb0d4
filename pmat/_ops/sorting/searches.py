"""Searches of a sorted vector."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, ClassVar

import numpy as np

from pmat._ir import dtypes
from pmat._ir.derivatives import Adder
from pmat._ir.dtypes import BOOL, FLOAT64, INT64, DType, HostArray
from pmat._ir.kernels import Search
from pmat._ir.layout import Layout
from pmat._ir.program import ALIKE, Function
from pmat._ops import creation
from pmat._ops.composing import delivered, destination
from pmat._ops.declaration import Data
from pmat._ops.elementwise.records import Elementwise, all_in_common, as_divisor, chained
from pmat._ops.indexing import gathering, indices, scattering
from pmat._ops.manipulation import joining
from pmat._ops.readback import is_at_hand
from pmat._ops.sorting.sorts import ordered
from pmat._ops.spellings import Target, implements
from pmat._runtime import arguments, copying, gate
from pmat._runtime.gate import Result, apply
from pmat._runtime.matrix import PMAT

_FEW_MEMBERS = 16


@dataclass(frozen=True, eq=False, repr=False)
class SearchOp(Function):
    """Its operands are the values, the table and the levels."""

    result_dtype: DType
    least_dtype: DType = BOOL
    """The operands are read in the dtype that they and this have in common."""
    works_in_place: ClassVar[bool] = False

    def infer(self, operands: Sequence[Any], options: None) -> Result:
        values = operands[0]
        return Result(values.shape, self.result_dtype, values.order, tuple(each.dtype for each in operands))

    def prepare(self, operands: Sequence[Any], options: None, result: Result, out: Layout) -> Search:
        values, table, levels = operands
        dtype = dtypes.common([*result.operand_dtypes, self.least_dtype])
        return Search(self, values, table, levels, dtype, out)


def _position(side: str) -> SearchOp:
    code = f"pm::Position<{str(side == 'right').lower()}>"
    return SearchOp("searchsorted", lambda values, table, _: table.searchsorted(values, side), code, INT64)


_POSITIONS = {side: _position(side) for side in ("left", "right")}


@implements(np.searchsorted)
def searchsorted(
    x: Data, v: Data, side: str = "left", sorter: Data | None = None, *, target: Target = None
) -> PMAT:
    """For each of `v`, the int64 index at which it could be put into `x` and leave that sorted.

    Args:
        x: A vector in rising order, with NaN last. That is not checked.
        v: A matrix, host data or a number.
        side: Whether a value goes to the `"left"` or the `"right"` of the entries that it ties with.
        sorter: The indices that sort `x`, if it is not in order itself.
        target: A matrix of `v`'s shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: `x` is no vector, `side` is unknown, or the sorter or the target does not fit.
        IndexError: An index of the sorter is out of range.
        TypeError: The sorter is not of integers, or the result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([1, 2, 2, 3]).searchsorted([2, 9], side="right").tolist()
        [3, 4]
    """
    name = "searchsorted"
    position = _POSITIONS[arguments.choice(name, "side", side, _POSITIONS)]
    table, values = gate.as_matrices(name, (x, v), target)
    if table.ndim != 1:
        raise ValueError(f"{name}: the sorted matrix must be a vector, but has shape {table.shape}")
    if sorter is not None:
        order = indices.beside(name, table, sorter)
        if order.shape != table.shape:
            raise ValueError(f"{name}: the sorter has shape {order.shape}, but the vector has {table.shape}")
        table = gathering.take(name, table, order, 0, None)
    return apply(position, (values, table, table), target, False)


def _numpy_membership(wanted: bool, values: HostArray, table: HostArray, _: HostArray) -> Any:
    return (table.take(table.searchsorted(values), mode="clip") == values) == wanted


@cache
def _membership(name: str, wanted: bool) -> SearchOp:
    return SearchOp(name, partial(_numpy_membership, wanted), f"pm::Membership<{str(wanted).lower()}>", BOOL)


_IS_ONE_OF = Elementwise(
    "isin",
    lambda x, a, b, c, d: (x == a) | (x == b) | (x == c) | (x == d),
    "(({0} == {1}) | ({0} == {2}) | ({0} == {3}) | ({0} == {4}))",
    lambda types: (*all_in_common(types)[1:], BOOL),
    for_complex=ALIKE,
)


def among(name: str, x: PMAT, members: PMAT, invert: bool = False, target: Target = None) -> PMAT:
    """`isin`, for an op whose errors begin with `name`."""
    members, dtype = members.reshape(-1), dtypes.common([x.dtype, members.dtype])
    # A few comparisons beat a search, and so does a flag for each integer in a narrow range.
    if not members.size:
        return delivered(name, creation.full_like(x, invert, BOOL), target)
    if members.size <= _FEW_MEMBERS and is_at_hand(members):
        padded = [*members.astype(dtype, copy=False)] * 4
        fours = (_IS_ONE_OF(x, *padded[i : i + 4]) for i in range(0, members.size, 4))
        found = reduce(operator.ior, fours)
        return delivered(name, found.invert(inplace=True) if invert else found, target)
    if is_at_hand(members) and np.can_cast(dtype, INT64):
        below, above = members.min().item() - 1, members.max().item() + 1
        if above - below <= 8 * (x.size + members.size) and -(2**63) <= below < above < 2**63:
            flags = creation.full(above - below + 1, invert, BOOL, x._layout.backend.name)
            scattering.scatter(name, flags, 0, [_offsets(members, below, above)], not invert)
            return gathering.gather(name, flags, 0, [_offsets(x, below, above)], target)
    table = ordered(name, members)
    return apply(_membership(name, not invert), (x, table, table), target, False)


def _offsets(x: PMAT, low: int, high: int) -> PMAT:
    return x.clip(np.int64(low), np.int64(high)).subtract(low, inplace=True)


@implements(np.isin)
def isin(
    x: Data,
    members: Data,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
    target: Target = None,
) -> PMAT:
    """Whether each element of `x` equals one of `members`, in the dtype that both have in common.

    Args:
        x: A matrix, host data or a number.
        members: The same, of any shape.
        assume_unique: It changes nothing.
        invert: Whether to ask instead that it equals none.
        kind: NumPy's `"sort"` or `"table"`. It changes nothing.
        target: A matrix of `x`'s shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix of bools.

    Raises:
        ValueError: `kind` is unknown, the backends differ, or the target does not fit.

    Example:
        >>> pmat.isin([1, 2, np.nan], [np.nan, 2]).tolist()
        [False, True, False]
    """
    if kind is not None:
        arguments.choice("isin", "kind", kind, ("sort", "table"))
    x, members = gate.as_matrices("isin", (x, members), target)
    return among("isin", x, members, bool(invert), target)


def _numpy_interpolation(x: HostArray, table: HostArray, levels: HostArray) -> Any:
    """Not `np.interp`, which some builds compile with fused multiply-adds."""
    passed = table.searchsorted(x, "right")
    x0, x1 = table.take(passed - 1, mode="clip"), table.take(passed, mode="clip")
    y0, y1 = levels[passed], levels[passed + 1]
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    y = np.where(np.isnan(y) & (y0 == y1), y0, y)
    return np.select([np.isnan(x), (passed == 0) | (x == x0), passed == table.size], [x, y0, y1], y)


def _interpolation_cotangent(g: PMAT, a: PMAT, b: PMAT, c: PMAT, place: int) -> PMAT | Adder:
    """A value at a knot belongs to the line on its right."""
    x, table = (each.astype(FLOAT64, copy=False) for each in (a, b))
    passed = searchsorted(table, x, "right")
    knots = (passed - 1).maximum(0), passed.minimum(table.shape[0] - 1)
    x0, x1 = (gathering.gather("interp", table, 0, [each]) for each in knots)
    steepness = 1 / as_divisor(x1 - x0)
    if place == 2:
        knots = passed, passed + 1
    else:
        y0, y1 = (gathering.gather("interp", c, 0, [each]) for each in (passed, passed + 1))
        g = chained(g, chained(y1 - y0, steepness))
        if place == 0:
            return g
        g = -g
    share = (x > x1).where(1, chained(x - x0, steepness))
    return lambda into: [
        scattering.scatter("interp", into, 0, [knot], chained(g, weight), scattering.ADD)
        for knot, weight in zip(knots, (1 - share, share), strict=True)
    ]


_INTERPOLATION = SearchOp(
    "interp", _numpy_interpolation, "pm::Interpolation", FLOAT64, FLOAT64, derivative=_interpolation_cotangent
)


@implements(np.interp)
def interp(
    x: Data,
    xp: Data,
    fp: Data,
    left: Data | None = None,
    right: Data | None = None,
    period: float | None = None,
    *,
    target: Target = None,
) -> PMAT:
    """At each of `x`, the height of the straight lines that join the points (`xp`, `fp`).

    Args:
        x: A matrix, host data or a number.
        xp: A vector in rising order, unless there is a period. That is not checked.
        fp: A vector of as many heights, which may be complex.
        left: The result below `xp[0]`, if not `fp[0]`.
        right: The result above `xp[-1]`, if not `fp[-1]`.
        period: That of `x` and `xp`, if they are angles or the like. `left` and `right` then play no part.
        target: A matrix of `x`'s shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix of float64 or complex128.

    Raises:
        ValueError: `xp` and `fp` are not vectors of one length above 0, the period is 0, or the target does
            not fit.
        TypeError: `x` or `xp` is complex, or the result cannot be cast to the target's dtype.

    Example:
        >>> pmat.interp([0, 1.5, 9], [1, 2], [10, 20], left=-1).tolist()
        [-1.0, 15.0, 20.0]
    """
    name = "interp"
    x, xp, fp = gate.as_matrices(name, (x, xp, fp), target)
    dtypes.refuse_complex(name, x.dtype, xp.dtype)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"{name}: xp and fp must be vectors of one length above 0, not {xp.shape} and {fp.shape}"
        )
    if period is not None:
        if not (period := abs(float(arguments.coefficient(name, "period", period)))):
            raise ValueError(f"{name}: period must not be 0")
        x, xp = (each.astype(FLOAT64, copy=False) % period for each in (x, xp))
        order = ordered(name, xp, gives_indices=True)
        around = joining.concatenate([order[-1:], order, order[:1]])
        xp, fp = (gathering.gather(name, each, 0, [around]) for each in (xp, fp))
        xp[0].subtract(period, inplace=True)
        xp[-1].add(period, inplace=True)
        left = right = None

    levels = destination(name, fp, (fp.size + 2,), None, dtype=dtypes.common([fp.dtype, FLOAT64]))
    for part, heights, default in (
        (levels[0], left, fp[0]),
        (levels[1:-1], fp, fp),
        (levels[-1], right, fp[-1]),
    ):
        copying.assign(name, part, default if heights is None else heights)
    if levels.dtype == FLOAT64:
        return apply(_INTERPOLATION, (x, xp, levels), target, False)
    result = destination(name, levels, x.shape, None)
    apply(_INTERPOLATION, (x, xp, levels.real), result.real, False)
    apply(_INTERPOLATION, (x, xp, levels.imag), result.imag, False)
    return delivered(name, result, target)
