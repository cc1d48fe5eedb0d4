"""Picking slices out of a table by their indices. Negative indices count from the end."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, overload

import numpy as np

from pmat._ir.kernels import Gather, Launch
from pmat._ir.layout import Layout, Order
from pmat._ops.declaration import Data
from pmat._ops.indexing import indices
from pmat._runtime import arguments, gate, views
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT, Matrix, view


@cache  # One for each name, so that plans are found by identity.
class _Gather(NamedOp):
    """Its operands are the table and the indices, and its options the axis."""

    def infer(self, operands: Sequence[Any], options: int) -> Result:
        table, chosen = operands
        shape = (*table.shape[:options], *chosen.shape, *table.shape[options + 1 :])
        arguments.check_rank(self.name, len(shape))
        order: Order = table.order if len(chosen.shape) == 1 else "C"
        return Result(shape, table.dtype, order, (table.dtype, chosen.dtype))

    def prepare(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> Launch:
        return out.backend.prepare(Gather(operands[0], options, operands[1], out))


def take(name: str, table: PMAT, chosen: PMAT, axis: int, target: PMAT | None) -> PMAT:
    indices.check_range(name, chosen, table._layout.shape, axis)
    return apply(_Gather(name), (table, chosen), target, False, axis)


def slice_rows(x: PMAT, idx: Data, target: PMAT | None = None) -> PMAT:
    """The rows `x[idx, :]`.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (k,), (k, 1) or (1, k). Negative ones count from the end.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> PMAT([[1, 2], [3, 4]]).slice_rows([-1, -1]).tolist()
        [[3, 4], [3, 4]]
    """
    return take("slice_rows", x, indices.vector("slice_rows", x, idx), 0, target)


def slice_columns(x: PMAT, idx: Data, target: PMAT | None = None) -> PMAT:
    """The columns `x[:, idx]`.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (k,), (k, 1) or (1, k). Negative ones count from the end.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> PMAT([[1, 2], [3, 4]]).slice_columns([1]).tolist()
        [[2], [4]]
    """
    return take("slice_columns", x, indices.vector("slice_columns", x, idx), 1, target)


@overload
def slice_rows_batch(x: PMAT, idx: Data, target: PMAT | None = None) -> PMAT: ...
@overload
def slice_rows_batch(x: PMAT, idx: Data, target: Sequence[PMAT]) -> Sequence[PMAT]: ...
def slice_rows_batch(
    x: PMAT, idx: Data, target: PMAT | Sequence[PMAT] | None = None
) -> PMAT | Sequence[PMAT]:
    """The (T, batch, cols) matrix whose step t is `x[idx[:, t]]`.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (batch, T). Negative ones count from the end.
        target: A matrix of that shape, or a list of T matrices.

    Returns:
        The target, or else a new matrix.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> PMAT([[1], [2], [3]]).slice_rows_batch([[0, 2]]).tolist()
        [[[1]], [[3]]]
    """
    name = "slice_rows_batch"
    steps = indices.steps(name, x, idx)
    if not isinstance(target, Sequence):
        return take(name, x, steps, 0, target)
    if len(target) != len(steps):
        raise ValueError(f"{name}: the indices have {len(steps)} steps, but there are {len(target)} targets")
    indices.check_range(name, steps, x.shape, 0)
    x, steps = (gate.apart_from(name, each, target) for each in (x, steps))
    calls = [((x, step), part) for step, part in zip(steps, target, strict=True)]
    gate.apply_each(_Gather(name), calls, 0)
    return target


def is_index_array(item: object) -> bool:
    if isinstance(item, list | range | Matrix):
        return True
    return hasattr(item, "__cuda_array_interface__") or (hasattr(item, "__array__") and np.ndim(item) > 0)


def item(x: PMAT, key: Any) -> PMAT:
    """`x[key]`: a view, or a new matrix if the first index is an array of integers."""
    first, *others = key if isinstance(key, tuple) and key else (key,)
    if isinstance(first, int | slice) or not is_index_array(first):
        return view(x, *views.index("getitem", x._layout, key))
    table = view(x, *views.index("getitem", x._layout, (slice(None), *others)))
    chosen = indices.beside("getitem", x, first, IndexError)
    indices.check_range("getitem", chosen, x.shape, 0)
    return apply(_Gather("getitem"), (table, chosen), None, False, 0)
