"""Ops that see the same elements another way, and copy nothing."""

from typing import Any

import numpy as np

from pmat._ir import memory
from pmat._ir.layout import Shape, broadcast_shape, strided
from pmat._ops.composing import common_shape
from pmat._ops.declaration import Data
from pmat._ops.spellings import Numbers, implements
from pmat._runtime import arguments, gate, views
from pmat._runtime.matrix import PMAT, view
from pmat._runtime.shortcuts import shortcut


def _restrided(x: PMAT, shape: Shape, strides: Shape, offset: int = 0) -> PMAT:
    writeable = x._layout.writeable and not memory.may_repeat_elements(shape, strides)
    return view(x, strided(x._layout.backend, x.dtype, shape, strides, writeable), offset)


@implements(np.expand_dims)
def expand_dims(x: Data, axis: Numbers) -> PMAT:
    """Add axes of one element.

    Args:
        x: A matrix or host data.
        axis: Their place or places in the result.

    Returns:
        A view.

    Raises:
        ValueError: An axis is out of range, or is named twice.

    Example:
        >>> pmat.expand_dims([1, 2], (0, -1)).shape
        (1, 2, 1)
    """
    x = gate.as_matrix("expand_dims", x)
    given = arguments.integers("expand_dims", "axis", axis)
    rank = x.ndim + len(given)
    new = arguments.axes("expand_dims", given, x.shape, rank)
    return x[tuple(None if each in new else slice(None) for each in range(rank))]


@implements(np.squeeze)
def squeeze(x: Data, axis: Numbers = None) -> PMAT:
    """Drop axes that have one element.

    Args:
        x: A matrix or host data.
        axis: The axis or axes to drop. `None` means all such.

    Returns:
        A view.

    Raises:
        ValueError: An axis is out of range, or does not have exactly one element.

    Example:
        >>> pmat.squeeze([[1, 2]], 0).shape
        (2,)
    """
    return gate.as_matrix("squeeze", x).squeeze(axis)


@implements(np.transpose)
def permute_dims(x: Data, axes: Numbers = None) -> PMAT:
    """The same elements with the axes in another order.

    Args:
        x: A matrix or host data.
        axes: The new order. `None` reverses them.

    Returns:
        A view.

    Raises:
        ValueError: The axes do not name each one once.

    Example:
        >>> pmat.permute_dims(pmat.ones((2, 3, 4)), (1, 2, 0)).shape
        (3, 4, 2)
    """
    return gate.as_matrix("permute_dims", x).transpose(axes)


@shortcut
def reshape(x: Data, shape: Any, order: str = "C", *, copy: bool | None = None) -> PMAT:
    """The same elements under a new shape.

    Args:
        x: A matrix or host data.
        shape: One extent may be -1, and is then inferred.
        order: `"C"` or `"F"`: the order in which elements are read and placed.
        copy: `True` for always, `False` for never, and `None` for only if the strides demand it.

    Returns:
        A view or a copy.

    Raises:
        ValueError: The number of elements differs, or `copy=False` cannot be honoured.

    Example:
        >>> pmat.reshape([1, 2, 3, 4], (2, -1)).tolist()
        [[1, 2], [3, 4]]
    """
    x, reading = gate.as_matrix("reshape", x), arguments.order("reshape", order)
    extents = views.resolve_shape(x._layout, shape)
    if copy is False and views.reshaped(x._layout, extents, reading) is None:
        raise ValueError(f"reshape: copy=False cannot see this matrix of shape {x.shape} as {extents}")
    return (x.copy(reading) if copy else x).reshape(extents, order=reading)


def with_rank(x: PMAT, rank: int) -> PMAT:
    """`x` with axes of one element in front, if it has fewer than `rank`."""
    return x[(None,) * (rank - x.ndim)] if x.ndim < rank else x


@implements(np.atleast_1d, rank=1)
@implements(np.atleast_2d, rank=2)
@implements(np.atleast_3d, rank=3)
def at_least(*matrices: PMAT, rank: int) -> Any:
    """Each matrix with at least `rank` axes. The first two are added in front, and the third behind."""
    results = [with_rank(x, 2)[..., None] if x.ndim < rank == 3 else with_rank(x, rank) for x in matrices]
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.swapaxes)
def swapaxes(x: Data, axis1: int, axis2: int) -> PMAT:
    """Exchange two axes.

    Args:
        x: A matrix or host data.
        axis1: One axis.
        axis2: The other.

    Returns:
        A view.

    Raises:
        ValueError: An axis is out of range.

    Example:
        >>> pmat.ones((2, 3, 4)).swapaxes(0, 2).shape
        (4, 3, 2)
    """
    x = gate.as_matrix("swapaxes", x)
    first, second = (arguments.axis("swapaxes", each, x.shape) for each in (axis1, axis2))
    return x.transpose([{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Data) -> PMAT:
    """Transpose each matrix of a stack, as `x.mT` does.

    Args:
        x: A matrix or host data.

    Returns:
        A view with the last two axes exchanged.

    Raises:
        ValueError: There are fewer than two axes.

    Example:
        >>> pmat.matrix_transpose(pmat.ones((5, 2, 3))).shape
        (5, 3, 2)
    """
    x = gate.as_matrix("matrix_transpose", x)
    return view(x, views.matrix_transposed(x._layout, "matrix_transpose"))


@implements(np.moveaxis)
def moveaxis(x: Data, source: Numbers, destination: Numbers) -> PMAT:
    """Move some axes, and keep the others in their order.

    Args:
        x: A matrix or host data.
        source: The axis or axes to move.
        destination: The place of each in the result.

    Returns:
        A view.

    Raises:
        ValueError: An axis is out of range, or is named twice.

    Example:
        >>> pmat.moveaxis(pmat.ones((2, 3, 4)), 0, -1).shape
        (3, 4, 2)
    """
    x = gate.as_matrix("moveaxis", x)
    moved, places = (arguments.axes("moveaxis", each, x.shape) for each in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: axes {moved} cannot go to the places {places}")
    others = (axis for axis in range(x.ndim) if axis not in moved)
    return x.transpose([moved[places.index(p)] if p in places else next(others) for p in range(x.ndim)])


@implements(np.rollaxis)
def rollaxis(x: PMAT, axis: int, start: int = 0) -> PMAT:
    """Move an axis to just before the one that is now at `start`."""
    axis = arguments.axis("rollaxis", axis, x.shape)
    start = start if start == x.ndim else arguments.axis("rollaxis", start, x.shape)
    return moveaxis(x, axis, start - (axis < start))


@implements(np.flip)
@implements(np.flipud, axis=0)
@implements(np.fliplr, axis=1)
def flip(x: Data, axis: Numbers = None) -> PMAT:
    """Reverse the elements along some axes.

    Args:
        x: A matrix or host data.
        axis: The axis or axes. `None` means all.

    Returns:
        A view.

    Raises:
        ValueError: An axis is out of range, or is named twice.

    Example:
        >>> pmat.flip([[1, 2], [3, 4]], 1).tolist()
        [[2, 1], [4, 3]]
    """
    x = gate.as_matrix("flip", x)
    flipped = arguments.axes("flip", axis, x.shape)
    return x[tuple(slice(None, None, -1 if each in flipped else 1) for each in range(x.ndim))]


@implements(np.rot90)
def rot90(x: PMAT, k: int = 1, axes: Numbers = (0, 1)) -> PMAT:
    """`x` after `k` quarter turns from the first of two axes towards the second."""
    plane = arguments.axes("rot90", axes, x.shape)
    if len(plane) != 2:
        raise ValueError(f"rot90: needs two axes, got {plane}")
    for _ in range(arguments.integer("rot90", "k", k) % 4):
        x = swapaxes(flip(x, plane[1]), *plane)
    return x


@implements(np.broadcast_to)
def broadcast_to(x: Data, shape: Any) -> PMAT:
    """Repeat a matrix to fill a shape.

    Args:
        x: A matrix or host data.
        shape: That of the result.

    Returns:
        A view, which is read-only if any element repeats.

    Raises:
        ValueError: `x` does not broadcast to the shape.

    Example:
        >>> pmat.broadcast_to([1, 2], (2, 2)).tolist()
        [[1, 2], [1, 2]]
    """
    x = gate.as_matrix("broadcast_to", x)
    extents = arguments.shape("broadcast_to", shape)
    if broadcast_shape([x.shape, extents]) != extents:
        raise ValueError(f"broadcast_to: cannot broadcast shape {x.shape} to {extents}")
    return _restrided(x, extents, x._layout.broadcast_strides(extents))


@implements(np.broadcast_arrays)
def broadcast_arrays(*matrices: Data) -> tuple[PMAT, ...]:
    """Broadcast matrices to the shape that they have together.

    Args:
        *matrices: Matrices or host data.

    Returns:
        A view of each.

    Raises:
        ValueError: The shapes do not broadcast.

    Example:
        >>> [each.shape for each in pmat.broadcast_arrays([[1], [2]], [1, 2, 3])]
        [(2, 3), (2, 3)]
    """
    parts = gate.as_matrices("broadcast_arrays", matrices)
    shape = common_shape("broadcast_arrays", *(x.shape for x in parts))
    return tuple(broadcast_to(x, shape) for x in parts)


@shortcut
def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that matrices of some shapes have together.

    Args:
        *shapes: Each is one extent, or a sequence of them.

    Returns:
        A tuple.

    Raises:
        ValueError: The shapes do not broadcast.

    Example:
        >>> pmat.broadcast_shapes((2, 1), 3)
        (2, 3)
    """
    return common_shape("broadcast_shapes", *(arguments.shape("broadcast_shapes", each) for each in shapes))


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: PMAT, window_shape: Any, axis: Numbers = None) -> PMAT:
    """Every window of a shape, with the windows' own axes last."""
    name = "sliding_window_view"
    window = arguments.shape(name, window_shape)
    axes, shape = arguments.axes(name, axis, x.shape, may_repeat=True), list(x.shape)
    if len(window) != len(axes):
        raise ValueError(f"{name}: a window of shape {window} does not match the axes {axes}")
    for each, extent in zip(axes, window, strict=True):
        if extent > shape[each]:
            raise ValueError(f"{name}: a window of shape {window} does not fit in shape {x.shape}")
        shape[each] -= extent - 1
    strides = x._layout.strides
    return _restrided(x, (*shape, *window), (*strides, *(strides[each] for each in axes)))


@implements(np.diagonal)
def diagonal(x: Data, offset: int = 0, axis1: int = 0, axis2: int = 1) -> PMAT:
    """A diagonal of two axes, as the last axis.

    Args:
        x: A matrix or host data.
        offset: How far it lies above the main one.
        axis1: The axis of the rows.
        axis2: The axis of the columns.

    Returns:
        A view, which can be written.

    Raises:
        ValueError: An axis is out of range, or is named twice.

    Example:
        >>> PMAT([[1, 2], [3, 4]]).diagonal().tolist()
        [1, 4]
    """
    x = gate.as_matrix("diagonal", x)
    plane = arguments.axes("diagonal", (axis1, axis2), x.shape)
    above = arguments.integer("diagonal", "offset", offset)
    moved = views.transposed(x._layout, (*(each for each in range(x.ndim) if each not in plane), *plane))
    corner, start = views.index("diagonal", moved, np.s_[..., max(-above, 0) :, max(above, 0) :])
    shape, strides = corner.shape, corner.strides
    return _restrided(x, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])), start)
