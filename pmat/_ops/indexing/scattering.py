"""Updating slices of a table by their indices.

Duplicates take effect in the order of the indices, so the bits are those of `np.add.at` on every backend.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmat._ir import dtypes
from pmat._ir.derivatives import Derivative
from pmat._ir.dtypes import INT64, DType
from pmat._ir.kernels import Launch, Scatter, Update
from pmat._ir.layout import Layout, broadcast_shape, dense
from pmat._ir.program import Step
from pmat._ops import creation
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary  # noqa: F401 (it declares the records)
from pmat._ops.elementwise.records import RECORDS, chained
from pmat._ops.indexing import indices
from pmat._runtime import arguments, copying, foreign, gate
from pmat._runtime.gate import NamedOp, Result, apply, as_matrices, promotable
from pmat._runtime.matrix import PMAT, Matrix, allocate
from pmat._runtime.shortcuts import shortcut

REPLACE = Update("replace", operator.setitem, "{1}", "last")
ADD = Update("add", np.add.at, RECORDS["add"].code, "sum")


class _Options(NamedTuple):
    table: Layout
    axis: int
    update: Update
    is_distinct: bool = False


class _Scatter(NamedOp):
    """Its operands are the values, the arrays of indices, and perhaps a scalar factor for the values."""

    def derivative_for(self, options: _Options) -> Derivative:
        return RULES[options.update][:1]

    def derivative_of_target(self, options: _Options) -> Callable[..., Any]:
        return RULES[options.update][1]

    def infer(self, operands: Sequence[Any], options: _Options) -> Result:
        values, *chosen = (each for each in operands if isinstance(each, Layout))
        table, used = options.table, [each.dtype for each in operands]
        shape = indices.picked_shape(self.name, table, options.axis, chosen)
        given = values.shape
        if (
            options.update is REPLACE
            and (extra := len(given) - len(shape)) > 0
            and given[:extra] == (1,) * extra
        ):
            given = given[extra:]  # An assignment drops leading axes of one element.
        if broadcast_shape([given, shape]) != shape:
            raise ValueError(
                f"{self.name}: the values have shape {values.shape}, but the indices pick {shape}"
            )
        term = values.dtype
        if not isinstance(operands[-1], Layout):
            term = used[-1] = dtypes.common([term, promotable(operands[-1])])
        dtype = table.dtype if options.update is REPLACE else dtypes.common([table.dtype, term])
        return Result(table.shape, dtype, table.order, tuple(used))

    def prepare(
        self, operands: Sequence[Any], options: _Options, result: Result, out: Layout
    ) -> Scatter | Launch:
        values, *chosen = (each for each in operands if isinstance(each, Layout))
        shape = indices.picked_shape(self.name, out, options.axis, chosen)
        if 0 in shape:
            return gate.do_nothing
        scaling = None
        if not isinstance(alpha := operands[-1], Layout):
            scaling = Step(RECORDS["mult"].form_for(alpha.dtype), (2, 1), (alpha.dtype,) * 2, alpha.dtype)
        picked = values.viewed(
            shape, values.broadcast_strides(shape)[max(len(values.shape) - len(shape), 0) :]
        )
        return Scatter(
            out, options.axis, chosen, picked, options.update, result.dtype, scaling, options.is_distinct
        )


def assignable(name: str, x: PMAT, value: Any) -> Any:
    """What is to be assigned to elements of `x`: a number, or a matrix on its backend."""
    if type(value) in dtypes.ASSIGNED_AS_GIVEN:
        return value
    if isinstance(value, Matrix) and value._layout.dtype is x._layout.dtype:
        gate.check_one_backend(name, [x._layout, value._layout])
        return value
    source = foreign.wrapped(name, value, x.dtype)
    dtypes.check_unsafe_cast(name, source.dtype, x.dtype, is_python_data=foreign.is_python_data(value))
    if isinstance(value, Matrix) or source.device_id is not None:
        gate.check_one_backend(name, [x._layout, source._layout])
        return source
    return (
        as_matrices(name, (x, source._storage))[1] if source.ndim else source.dtype.type(source._storage[()])
    )


def constant(name: str, table: PMAT, value: Any, dtype: DType) -> PMAT:
    """A number as a matrix beside the table. It travels with a launch, so nothing is uploaded."""
    return copying.assign(name, allocate(name, dense(table._layout.backend, dtype, ())), value)


def scatter(
    name: str,
    table: PMAT,
    axis: int,
    chosen: Sequence[PMAT],
    values: Any,
    update: Update = REPLACE,
    *,
    is_distinct: bool = False,
) -> PMAT:
    """Update what `gather` would pick. The values are a matrix, or a number that takes the table's dtype."""
    if not isinstance(values, Matrix):
        values = constant(name, table, values, table.dtype)
    return apply(
        _Scatter(name), (values, *chosen), table, False, _Options(table._layout, axis, update, is_distinct)
    )


def picked(table: PMAT, chosen: Sequence[PMAT], axis: int) -> PMAT:
    return table[(*[slice(None)] * axis, *chosen)]


def _of_assigned(g: PMAT, rest: list[PMAT], options: _Options) -> PMAT:
    """Of duplicates, only the last had an effect."""
    share, axis = picked(g, rest, options.axis), options.axis
    listed = indices.common_shape("grad", [each.shape for each in rest])
    if options.is_distinct or math.prod(listed) < 2:
        return share
    turns = creation.arange(math.prod(listed), dtype=INT64, typ=g.typ).reshape(listed)
    last = allocate("grad", dense(g._layout.backend, INT64, g.shape[axis : axis + len(rest)]))
    is_last = picked(scatter("grad", last, 0, rest, turns), rest, 0) == turns
    return is_last[..., *[None] * (g.ndim - axis - len(rest))].where(share, 0)


def _of_replaced(own: PMAT, rest: list[PMAT], options: _Options) -> None:
    scatter("grad", own, options.axis, rest, 0, is_distinct=options.is_distinct)


def _of_added(g: PMAT, rest: list[Any], options: _Options) -> PMAT:
    if isinstance(rest[-1], Matrix):
        return picked(g, rest, options.axis)
    return chained(picked(g, rest[:-1], options.axis), rest[-1])


RULES: dict[Update, tuple[Callable[..., Any], Callable[..., Any]]] = {
    REPLACE: (_of_assigned, _of_replaced),
    ADD: (_of_added, lambda own: None),
}
"""For each kind of update, the derivative by the values and by the table."""


def _scale(name: str, alpha: Any) -> tuple[Any, ...]:
    """The operand for a factor, unless it changes nothing."""
    if isinstance(alpha, np.generic) and dtypes.native_form(alpha.dtype) is not None:
        return (dtypes.checked(name, alpha.dtype).type(alpha),)  # As in NumPy, its dtype counts.
    factor = arguments.factor(name, "alpha", alpha)
    return () if factor is True else (factor,)


def _add(name: str, x: PMAT, chosen: PMAT, axis: int, values: Data, alpha: complex) -> PMAT:
    operands = as_matrices(name, (x, values))[1], chosen, *_scale(name, alpha)
    indices.check_range(name, chosen, x.shape, axis)
    return apply(_Scatter(name), operands, x, False, _Options(x._layout, axis, ADD))


@shortcut
def add_rows_slice(x: PMAT, idx: Data, values: Data, alpha: complex = 1) -> PMAT:
    """Add `alpha * values[i]` to row `idx[i]`, for each i in turn.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (k,), (k, 1) or (1, k). Negative ones count from the end.
        values: Broadcast to shape (k, cols).
        alpha: The values' factor.

    Returns:
        `x`.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> pmat.zeros((2, 1)).add_rows_slice([1, 1], [[2], [3]]).tolist()
        [[0.0], [5.0]]
    """
    return _add("add_rows_slice", x, indices.vector("add_rows_slice", x, idx), 0, values, alpha)


@shortcut
def add_columns_slice(x: PMAT, idx: Data, values: Data, alpha: complex = 1) -> PMAT:
    """Add `alpha * values[:, i]` to column `idx[i]`, for each i in turn.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (k,), (k, 1) or (1, k). Negative ones count from the end.
        values: Broadcast to shape (rows, k).
        alpha: The values' factor.

    Returns:
        `x`.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> pmat.zeros((1, 2)).add_columns_slice([1, 1], [[2, 3]]).tolist()
        [[0.0, 5.0]]
    """
    return _add("add_columns_slice", x, indices.vector("add_columns_slice", x, idx), 1, values, alpha)


@shortcut
def add_rows_batch_slice(x: PMAT, idx: Data, values: Data | Sequence[PMAT], alpha: float = 1) -> PMAT:
    """`add_rows_slice(idx[:, t], values[t], alpha)` for each step t in turn.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (batch, T). Negative ones count from the end.
        values: Broadcast to shape (T, batch, cols), or a list of T.
        alpha: The values' factor.

    Returns:
        `x`.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> pmat.zeros((2, 1)).add_rows_batch_slice([[1, 1]], 3.0).tolist()
        [[0.0], [6.0]]
    """
    name = "add_rows_batch_slice"
    steps = indices.steps(name, x, idx)
    if not isinstance(values, list | tuple):
        return _add(name, x, steps, 0, values, alpha)
    if len(values) != len(steps):
        raise ValueError(f"{name}: the indices have {len(steps)} steps, but there are {len(values)} values")
    parts, scale = as_matrices(name, (x, *values))[1:], _scale(name, alpha)
    indices.check_range(name, steps, x.shape, 0)
    steps, *parts = (gate.apart_from(name, each, [x]) for each in (steps, *parts))
    calls = [((part, step, *scale), x) for step, part in zip(steps, parts, strict=True)]
    gate.apply_each(_Scatter(name), calls, _Options(x._layout, 0, ADD))
    return x
