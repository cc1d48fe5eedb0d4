"""Shape inference without data. `None` stands for an unknown dimension, or for a shape of unknown rank."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

from pmat._runtime import arguments

__all__ = ["fans", "flatten", "numel", "repeat", "reshape"]

_Shape = tuple[int | None, ...]
_ShapeLike = int | Sequence[int | None] | None


def numel(shape: _ShapeLike) -> int | None:
    """The number of elements.

    Args:
        shape: The dimensions, with `None` for an unknown one, or `None` if the rank is unknown.

    Returns:
        The product, or `None` if it is unknown. One dimension of 0 makes it 0, whatever else is unknown.

    Raises:
        TypeError: A dimension is not an integer.
        ValueError: A dimension is negative.

    Example:
        >>> [pmat.shapes.numel(shape) for shape in [(2, 3), (2, None), (0, None)]]
        [6, None, 0]
    """
    return None if shape is None else _product(_checked("numel", shape))


@overload
def fans(shape: Sequence[int]) -> tuple[int, int]: ...
@overload
def fans(shape: _ShapeLike) -> tuple[int | None, int | None]: ...
def fans(shape: _ShapeLike) -> tuple[int | None, int | None]:
    """The fan-in and fan-out of weights shaped (outputs, inputs, *receptive field).

    Args:
        shape: The dimensions, with `None` for an unknown one, or `None` if the rank is unknown.

    Returns:
        The inputs and the outputs, each times the receptive field's size, or `None` where that is unknown.

    Raises:
        TypeError: A dimension is not an integer.
        ValueError: There are fewer than 2 dimensions, or one is negative.

    Example:
        >>> pmat.shapes.fans((8, 3, 5, 5))
        (75, 200)
    """
    if shape is None:
        return None, None
    extents = _checked("fans", shape)
    if len(extents) < 2:
        raise ValueError(f"fans: weights need at least 2 dimensions, but the shape is {extents}")
    outputs, inputs, *field = extents
    return _product([inputs, *field]), _product([outputs, *field])


def reshape(shape: _ShapeLike, dims: int | Sequence[int | None]) -> _Shape:
    """The shape after reshaping.

    Args:
        shape: The dimensions, with `None` for an unknown one, or `None` if the rank is unknown.
        dims: The new dimensions, where 0 copies the one at its position, and one -1 is inferred.

    Returns:
        The new shape, with `None` for what cannot be inferred.

    Raises:
        TypeError: A dimension is not an integer.
        ValueError: No choice of the unknown dimensions gives both shapes one size, or `dims` is malformed.

    Example:
        >>> pmat.shapes.reshape((None, 3, 4), (0, -1))
        (None, 12)
    """
    old = None if shape is None else _checked("reshape", shape)
    if dims is None:
        raise TypeError("reshape: dims must be an integer or a sequence of them, got None")
    wanted = _dimensions("reshape", dims)
    if any(extent is not None and extent < -1 for extent in wanted) or wanted.count(-1) > 1:
        raise ValueError(f"reshape: dims {wanted} may hold one -1 and no other negative number")
    if old is None:
        return tuple(None if extent in (0, -1) else extent for extent in wanted)
    if 0 in wanted[len(old) :]:
        raise ValueError(f"reshape: a 0 in dims {wanted} copies a dimension that shape {old} does not have")

    # Copied dimensions cancel, so they need not be known for the others to be inferred and checked.
    copied = {axis: old[axis] for axis, extent in enumerate(wanted) if extent == 0}
    source = [extent for axis, extent in enumerate(old) if axis not in copied]
    given = [extent for extent in wanted if extent not in (0, -1)]
    is_empty_anyway = 0 in copied.values() and -1 not in wanted
    if not is_empty_anyway and not _can_hold(source, given, has_free_dimension=-1 in wanted):
        raise ValueError(f"reshape: cannot reshape {old} into {wanted}")
    total, part = _product(source), _product(given)
    inferred = 0 if total == 0 else None if total is None or part is None else total // part
    return tuple(inferred if extent == -1 else copied.get(axis, extent) for axis, extent in enumerate(wanted))


def _can_hold(source: Sequence[int | None], given: Sequence[int | None], has_free_dimension: bool) -> bool:
    """Whether some choice of the unknown and free dimensions gives both sides one size."""
    have, need = (math.prod(extent for extent in side if extent is not None) for side in (source, given))
    if has_free_dimension or None in given:
        return None in source or have % need == 0
    return have > 0 and need % have == 0 if None in source else have == need


def flatten(
    shape: _ShapeLike,
    axis: int = 0,
    end_axis: int = -1,
    *,
    num_axes: int | None = None,
    keep_axes: int | None = None,
) -> _Shape | None:
    """The shape after merging a run of axes into one.

    Args:
        shape: The dimensions, with `None` for an unknown one, or `None` if the rank is unknown.
        axis: The first axis to merge.
        end_axis: The last axis to merge, which is included.
        num_axes: How many axes to merge, in place of `end_axis`. -1 means all the rest.
        keep_axes: The result's rank, reached by merging the last axes or adding axes of 1. Give it alone.

    Returns:
        The new shape, or `None` if its rank is unknown.

    Raises:
        TypeError: A dimension, an axis or a count is not an integer.
        ValueError: The axes are out of range or out of order, or arguments that exclude each other are given.

    Example:
        >>> pmat.shapes.flatten((None, 3, 4), axis=1)
        (None, 12)
    """
    old = None if shape is None else _checked("flatten", shape)
    first = arguments.integer("flatten", "axis", axis)
    last = arguments.integer("flatten", "end_axis", end_axis)
    if keep_axes is not None:
        if (first, last, num_axes) != (0, -1, None):
            raise ValueError("flatten: keep_axes cannot be combined with axis, end_axis or num_axes")
        return _with_rank(old, arguments.integer("flatten", "keep_axes", keep_axes))
    if num_axes is not None:
        if last != -1:
            raise ValueError("flatten: pass end_axis or num_axes, not both")
        last = _last_of(old, first, arguments.integer("flatten", "num_axes", num_axes))

    if old is not None:
        old = old or (1,)  # A scalar flattens to one element, as in NumPy.
        first, last = _axis("flatten", first, old), _axis("flatten", last, old)
    if first > last and (first < 0) == (last < 0):
        raise ValueError(f"flatten: axis {axis} comes after end_axis {end_axis} in shape {old}")
    if old is None:
        return (None,) * (first + 1) if first >= 0 and last == -1 else None
    return (*old[:first], _product(old[first : last + 1]), *old[last + 1 :])


def _with_rank(shape: _Shape | None, rank: int) -> _Shape:
    if rank < 1:
        raise ValueError(f"flatten: keep_axes must be at least 1, got {rank}")
    if shape is None:
        return (None,) * rank
    padded = shape + (1,) * (rank - len(shape))
    return (*padded[: rank - 1], _product(padded[rank - 1 :]))


def _last_of(shape: _Shape | None, first: int, count: int) -> int:
    if count == -1:
        return -1
    if count < 1:
        raise ValueError(f"flatten: num_axes must be positive, or -1 for all the rest, got {count}")
    last = first + count - 1
    if first < 0 <= last or (shape is not None and last >= max(len(shape), 1)):
        raise ValueError(f"flatten: shape {shape} does not have {count} axes from axis {first} on")
    return last


def repeat(shape: _ShapeLike, repeats: int | Sequence[int], axis: int | None = None) -> _Shape | None:
    """The shape after `np.repeat`.

    Args:
        shape: The dimensions, with `None` for an unknown one, or `None` if the rank is unknown.
        repeats: One count, or a count for each position along `axis`.
        axis: The axis to repeat along. With `None`, the shape is flattened first.

    Returns:
        The new shape, or `None` if its rank is unknown.

    Raises:
        TypeError: A dimension, the axis or a count is not an integer.
        ValueError: A count is negative, the counts do not match the dimension, or the axis is out of range.

    Example:
        >>> pmat.shapes.repeat((None, 2), [1, 4], axis=1)
        (None, 5)
    """
    counts = arguments.integers("repeat", "repeats", repeats)
    if any(count < 0 for count in counts):
        raise ValueError(f"repeat: repeats must not be negative, got {min(counts)}")
    position = 0 if axis is None else arguments.integer("repeat", "axis", axis)
    if shape is None and axis is not None:
        return None
    old = (None,) if shape is None else _checked("repeat", shape)
    if axis is None or not old:
        old = (_product(old),)
    position = _axis("repeat", position, old)
    if len(counts) != 1 and old[position] not in (None, len(counts)):
        raise ValueError(f"repeat: got {len(counts)} counts for a dimension of {old[position]}")
    extent = _product([old[position], *counts]) if len(counts) == 1 else sum(counts)
    return (*old[:position], extent, *old[position + 1 :])


def _product(extents: Sequence[int | None]) -> int | None:
    known = math.prod(extent for extent in extents if extent is not None)
    return None if known and None in extents else known


def _dimensions(name: str, values: Any) -> _Shape:
    if not isinstance(values, Iterable) or isinstance(values, str) or getattr(values, "shape", None) == ():
        values = [values]
    return tuple(None if value is None else arguments.integer(name, "a dimension", value) for value in values)


def _checked(name: str, shape: Any) -> _Shape:
    extents = _dimensions(name, shape)
    if any(extent is not None and extent < 0 for extent in extents):
        raise ValueError(f"{name}: shape {extents} has a negative dimension; write an unknown one as None")
    return extents


# The check only counts and prints the dimensions, so unknown ones do no harm.
_axis: Callable[[str, int, Any], int] = arguments.axis
