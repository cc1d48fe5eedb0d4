"""Ops that read and write by indices. Checking indices on a GPU reads back one number."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pmat._ir.dtypes import BOOL, INT64
from pmat._ir.layout import Shape, dense_strides
from pmat._ops import creation
from pmat._ops.composing import flat_if_no_axis
from pmat._ops.declaration import Data
from pmat._ops.elementwise import selection
from pmat._ops.indexing import gathering, masks, scattering
from pmat._ops.indexing.indices import beside, check_range, host_form
from pmat._ops.manipulation import joining
from pmat._ops.manipulation.views import broadcast_arrays
from pmat._ops.planning import Factor, Given, planned
from pmat._ops.spellings import Indices, Target, implements
from pmat._runtime import arguments, gate, views
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import shortcut


@implements(np.select)
def select(conditions: Sequence[Data], choices: Sequence[Data], default: Data = 0) -> PMAT:
    """The choice of the first condition that holds, or else `default`."""
    if len(conditions) != len(choices):
        raise ValueError(f"select: there are {len(conditions)} conditions, but {len(choices)} choices")
    return _select(default, *conditions, *choices)


@planned
def _select(default: Factor, *operands: Factor) -> PMAT:
    conditions, choices = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    result = creation.asarray(default, np.result_type(*choices, default))
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = selection.where(condition, choice, result)
    return result


def confined(name: str, x: PMAT, indices: Data, extent: int, mode: str) -> PMAT:
    """Integers beside `x`, which the modes "wrap" and "clip" bring within `extent`."""
    chosen, choice = beside(name, x, indices), arguments.choice(name, "mode", mode, ("raise", "wrap", "clip"))
    if choice == "raise":
        return chosen
    wide = chosen.astype(INT64, copy=False)
    return wide % extent if choice == "wrap" else wide.clip(0, extent - 1)


def _table(name: str, x: Data, indices: Data, axis: int | None, target: Target) -> tuple[PMAT, int]:
    table = gate.as_matrices(name, (x, indices) if isinstance(indices, PMAT) else (x,), target)[0]
    return flat_if_no_axis(name, table, axis)


@implements(np.take)
def take(
    x: Data, indices: Indices, axis: int | None = None, *, mode: str = "raise", target: Target = None
) -> PMAT:
    """The slices at some indices along an axis.

    Args:
        x: A matrix, or host data.
        indices: Integers, whose axes take the place of `axis`. Negative ones count from the end.
        axis: `None` takes the elements in C order.
        mode: What an index out of range does: `"raise"`, `"wrap"` around, or `"clip"` to the ends.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: The axis is out of range, the mode is unknown, or the target does not fit.
        TypeError: The indices are not integers, or the result cannot be cast to the target's dtype.

    Example:
        >>> pmat.take([[1, 2], [3, 4]], [1, 1, 0], axis=1).tolist()
        [[2, 2, 1], [4, 4, 3]]
    """
    x, axis = _table("take", x, indices, axis, target)
    return gathering.take("take", x, confined("take", x, indices, x.shape[axis], mode), axis, target)


def _grid(name: str, x: PMAT, indices: Data, axis: int) -> list[PMAT]:
    chosen = beside(name, x, indices, IndexError)
    if chosen.ndim != x.ndim:
        raise ValueError(f"{name}: indices of shape {chosen.shape} need the rank of shape {x.shape}")
    check_range(name, chosen, x.shape, axis)
    return gathering.places(x, {axis: chosen})


@implements(np.take_along_axis)
def take_along_axis(x: Data, indices: Indices, axis: int | None = -1, *, target: Target = None) -> PMAT:
    """From each line along an axis, the elements at that line's own indices.

    Args:
        x: A matrix, or host data.
        indices: Integers of the same rank, which broadcast with `x` along the other axes.
        axis: `None` takes the elements in C order.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        IndexError: An index is out of range or no integer, or the shapes do not broadcast.
        ValueError: The ranks differ, the axis is out of range, or the target does not fit.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.take_along_axis([[1, 2], [3, 4]], [[1], [0]]).tolist()
        [[2], [3]]
    """
    name = "take_along_axis"
    x, axis = _table(name, x, indices, axis, target)
    return gathering.gather(name, x, 0, _grid(name, x, indices, axis), target)


def put_flat(name: str, x: PMAT, chosen: PMAT, values: Any) -> None:
    """Assign at positions that count in C order."""
    check_range(name, chosen, (x.size,), 0)
    if views.reshaped(x._layout, (x.size,), "C"):
        scattering.scatter(name, x.reshape(-1), 0, [chosen], values)
    else:  # Division rounds down, so a negative position gives a negative first index.
        scattering.scatter(name, x, 0, masks.unravelled(chosen.astype(INT64, copy=False), x.shape), values)


@shortcut
def put_along_axis(x: PMAT, indices: Indices, values: Data, axis: int | None = -1) -> None:
    """Write into each line along an axis, at that line's own indices. Of duplicates, the last one stays.

    Args:
        x: The matrix to write into.
        indices: Integers of the same rank, which broadcast with `x` along the other axes.
        values: They broadcast to what `take_along_axis` would give.
        axis: `None` takes the elements in C order.

    Raises:
        IndexError: An index is out of range or no integer. Nothing is written.
        ValueError: A rank or a shape does not fit, the axis is out of range, or `x` is read-only.
        TypeError: `x` is no matrix.

    Example:
        >>> x = PMAT([[0, 0], [0, 0]])
        >>> pmat.put_along_axis(x, [[1], [0]], 7)
        >>> x.tolist()
        [[0, 7], [7, 0]]
    """
    name = "put_along_axis"
    if not isinstance(x, PMAT):
        raise gate.not_a_target(name, x)
    new = scattering.assignable(name, x, values)
    if axis is None:
        put_flat(name, x, beside(name, x, indices, IndexError), new)
    else:
        scattering.scatter(name, x, 0, _grid(name, x, indices, arguments.axis(name, axis, x.shape)), new)


@implements(np.put_along_axis)
def _put_along_axis(target: PMAT, indices: Indices, values: Any, axis: int | None) -> None:
    put_along_axis(target, indices, values, axis)


@implements(np.ix_)
def ix_(*vectors: Indices) -> tuple[PMAT, ...]:
    """Indices that pick the block where some rows, some columns and so on cross.

    Args:
        *vectors: For each axis, integers or a mask. The count of a mask is read back.

    Returns:
        For each axis, indices that lie along that axis alone.

    Raises:
        ValueError: An argument is no vector.

    Example:
        >>> PMAT([[1, 2], [3, 4]])[pmat.ix_([1, 0], [False, True])].tolist()
        [[4], [2]]
    """
    grid = []
    for axis, vector in enumerate(gate.as_matrices("ix_", [*map(host_form, vectors)])):
        if vector.ndim != 1:
            raise ValueError(f"ix_: each argument must be a vector, but one has shape {vector.shape}")
        chosen = masks.kept("ix_", vector) if vector.dtype == BOOL else vector
        grid.append(chosen[*[None] * axis, :, *[None] * (len(vectors) - 1 - axis)])
    return tuple(grid)


def _within(name: str, indices: PMAT, extent: int, mode: str = "raise") -> PMAT:
    """Indices as int64. Unlike a lookup's, these may not count from the end."""
    chosen = confined(name, indices, indices, extent, mode).astype(INT64, copy=False)
    check_range(name, chosen, (extent,), 0, from_end=False, error=ValueError)
    return chosen


@implements(np.choose)
def choose(which: PMAT, choices: Sequence[Data], target: Target = None, mode: str = "raise") -> PMAT:
    """Each element from the choice that its index names."""
    chosen = _within("choose", which.astype(INT64) if which.dtype == BOOL else which, len(choices), mode)
    dtype = np.result_type(*choices)  # type: ignore[arg-type]
    table = joining.stack(broadcast_arrays(*(creation.asarray(each, dtype) for each in choices), chosen)[:-1])
    return gathering.gather("choose", table, 0, gathering.places(table, {0: chosen}), target)


@implements(np.unravel_index)
def unravel_index(indices: PMAT, shape: Any, order: str = "C") -> tuple[PMAT, ...]:
    """Flat indices into `shape`, as an index for each axis."""
    name = "unravel_index"
    extents, step = arguments.shape(name, shape), 1 if arguments.order(name, order) == "C" else -1
    flat = _within(name, indices, math.prod(extents))
    coordinates = (
        masks.unravelled(flat, extents[::step]) if len(extents) > 1 else [flat.copy()] * len(extents)
    )
    return tuple(coordinates[::step])


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Sequence[PMAT], dims: Any, mode: Any = "raise", order: str = "C") -> PMAT:
    """An index for each axis of the shape `dims`, as flat indices."""
    name = "ravel_multi_index"
    extents = arguments.shape(name, dims)
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(extents):
        raise ValueError(f"{name}: shape {extents} needs an index and a mode for each axis")
    strides = dense_strides(extents, arguments.order(name, order))
    return _ravel_multi_index(extents, tuple(modes), strides, *multi_index)


@planned
def _ravel_multi_index(extents: Shape, modes: Sequence[str], strides: Shape, *indices: Given) -> PMAT:
    axes = zip(indices, extents, modes, strides, strict=True)
    terms = [
        _within("ravel_multi_index", index, extent, mode) * stride for index, extent, mode, stride in axes
    ]
    return sum(terms[1:], terms[0])
