"""Picking slices out of a table by their indices. Negative indices count from the end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from pmat._ir.derivatives import Adder
from pmat._ir.kernels import Gather
from pmat._ir.layout import Layout, Order
from pmat._ops import creation
from pmat._ops.declaration import Data
from pmat._ops.indexing import indices, scattering
from pmat._runtime import gate
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import shortcut


class _Gather(NamedOp):
    """Its operands are the table and the arrays of indices. Its options are the first axis indexed."""

    def derivative(self, g: PMAT, rest: list[PMAT], options: int) -> Adder:
        return lambda table: scattering.scatter(self.name, table, options, rest, g, scattering.ADD)

    def infer(self, operands: Sequence[Any], options: int) -> Result:
        table, *chosen = operands
        shape = indices.picked_shape(self.name, table, options, chosen)
        order: Order = table.order if len(shape) == len(table.shape) and len(chosen) == 1 else "C"
        return Result(shape, table.dtype, order, tuple(each.dtype for each in operands))

    def prepare(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> Gather:
        return Gather(operands[0], options, operands[1:], out)


def places(x: PMAT, given: dict[int, PMAT]) -> list[PMAT]:
    """An index for each axis: the given one, or else each element's own place."""
    backend = x._layout.backend
    return [
        given[axis]
        if axis in given
        else creation.positions(backend, extent)[:, *[None] * (x.ndim - 1 - axis)]
        for axis, extent in enumerate(x.shape)
    ]


def gather(name: str, table: PMAT, axis: int, chosen: Sequence[PMAT], target: PMAT | None = None) -> PMAT:
    """Index the axes from `axis` on, each by an array that is known to be in range."""
    return apply(_Gather(name), (table, *chosen), target, False, axis)


def take(name: str, table: PMAT, chosen: PMAT, axis: int, target: PMAT | None) -> PMAT:
    indices.check_range(name, chosen, table._layout.shape, axis)
    return apply(_Gather(name), (table, chosen), target, False, axis)


@shortcut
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


@shortcut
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
@shortcut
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
