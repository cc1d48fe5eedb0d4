"""Sorts and partitions. All are stable and put NaN last, so each result has one right value."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pmat._ir.dtypes import COMPLEX64, COMPLEX128, INT64
from pmat._ir.kernels import Sort
from pmat._ir.layout import Layout, Shape
from pmat._ops import creation
from pmat._ops.composing import along, delivered, flat_if_no_axis
from pmat._ops.declaration import Data
from pmat._ops.indexing import gathering, scattering
from pmat._ops.manipulation import views
from pmat._ops.spellings import Numbers, Target, implements
from pmat._runtime import arguments, gate
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import shortcut


class _Options(NamedTuple):
    axis: int
    gives_indices: bool = False
    descending: bool = False
    kth: int | None = None
    first: int = 0
    width: int | None = None


class _Sort(NamedOp):
    works_in_place = True

    def derivative(self, g: PMAT, a: PMAT, options: _Options) -> PMAT:
        """Each cotangent goes back to where its element came from."""
        axis, whole = options.axis, options._replace(gives_indices=True, first=0, width=None)
        part = slice(options.first, options.first + g.shape[axis])
        origins = gathering.places(a, {axis: along(apply(self, (a,), None, False, whole), axis, part)})
        return scattering.scatter(self.name, creation.zeros_like(a), 0, origins, g, is_distinct=True)

    def infer(self, operands: Sequence[Any], options: _Options) -> Result:
        (source,) = operands
        dtype = INT64 if options.gives_indices else source.dtype
        shape = list(source.shape)
        shape[options.axis] = options.width or shape[options.axis]
        return Result(tuple(shape), dtype, source.order, (source.dtype,))

    def prepare(self, operands: Sequence[Any], options: _Options, result: Result, out: Layout) -> Sort:
        return Sort(operands[0], options.axis, out, *options[1:-1])


@shortcut
def ordered(
    name: str,
    x: Data,
    axis: int | None = -1,
    *,
    gives_indices: bool = False,
    descending: bool = False,
    kth: Numbers = None,
    target: Target = None,
) -> PMAT:
    """Any sort or partition, for an op whose errors begin with `name`."""
    x = gate.as_matrix(name, x, target)
    x, axis = flat_if_no_axis(name, x.reshape(1) if gives_indices and not x.ndim else x, axis)
    place = None if kth is None else _pivot(name, kth, x, axis)
    options = _Options(axis, gives_indices, bool(descending), place)
    if isinstance(target, PMAT) and target.dtype != (INT64 if gives_indices else x.dtype):
        return delivered(name, apply(_Sort(name), (x,), None, False, options), target)
    return apply(_Sort(name), (x,), target, False, options)


def sorted_part(name: str, x: PMAT, first: int, width: int) -> PMAT:
    """A few neighbours from each sorted line along the last axis. The host finds them without a sort."""
    return apply(_Sort(name), (x,), None, False, _Options(x.ndim - 1, first=first, width=width))


def as_lines(x: PMAT, axes: Shape) -> PMAT:
    """`x` with each line along `axes` as one row."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    extents = [math.prod(x.shape[axis] for axis in each) for each in (kept, axes)]
    return x.transpose([*kept, *axes]).reshape(extents)


def picked(name: str, lines: PMAT, places: PMAT) -> PMAT:
    """From each row, the elements at that row's `places`, which are known to be in range."""
    if lines.shape[0] == 1:
        return gathering.gather(name, lines[0], 0, [places])
    rows = creation.arange(lines.shape[0], dtype=INT64, typ=lines._layout.backend.name)
    return gathering.gather(name, lines, 0, [rows[:, None], places])


def _pivot(name: str, kth: Numbers, x: PMAT, axis: int) -> int | None:
    """The one place to partition at, or None if the lines are to be sorted whole."""
    places, length = arguments.integers(name, "kth", kth), x.shape[axis]
    for place in places:
        if x.size and not -length <= place < length:
            raise ValueError(f"{name}: kth {place} is out of range for axis {axis} of shape {x.shape}")
    wrapped = [place % max(length, 1) for place in places]
    is_one = wrapped and all(place == wrapped[0] for place in wrapped)
    return wrapped[0] if is_one and x.dtype.kind != "c" else None


def _check_algorithm(name: str, kind: object, order: object, kinds: Sequence[str]) -> None:
    if order is not None:
        raise ValueError(f"{name}: order must be None, since a matrix has no fields")
    # As in NumPy, a word is known by how it begins.
    if kind is not None and not (isinstance(kind, str) and kind[:1].lower() in [each[0] for each in kinds]):
        raise ValueError(f"{name}: kind must be {' or '.join(map(repr, kinds))}, got {kind!r}")


_SORTS, _SELECTIONS = ("stable", "quicksort", "mergesort", "heapsort"), ("introselect",)


@implements(np.sort)
def sort(
    x: Data,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    target: Target = None,
) -> PMAT:
    """Each line along `axis` in order. NaN comes last, and ties, such as 0.0 and -0.0, keep their order.

    Args:
        x: A matrix, or host data.
        axis: The axis that the lines run along. `None` sorts all elements into a vector.
        kind: Any of NumPy's. It changes nothing.
        order: `None`. NumPy takes names of fields here.
        descending: Whether the greatest comes first. NaN is still last.
        stable: It changes nothing: every sort is stable.
        target: A matrix of the result's shape to write into. It may overlap `x`.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The axis is out of range, `kind` is unknown, or the target does not fit.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.sort([2, np.nan, 1, 3], descending=True).tolist()
        [3.0, 2.0, 1.0, nan]
    """
    _check_algorithm("sort", kind, order, _SORTS)
    return ordered("sort", x, axis, descending=descending, target=target)


@shortcut
def _sort_in_place(
    x: PMAT,
    axis: int = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> None:
    """Sort each line along `axis` in place, as `pmat.sort` does.

    Args:
        x: A matrix.
        axis: The axis that the lines run along.
        kind: Any of NumPy's. It changes nothing.
        order: `None`. NumPy takes names of fields here.
        descending: Whether the greatest comes first. NaN is still last.
        stable: It changes nothing: every sort is stable.

    Raises:
        ValueError: The axis is out of range, `kind` is unknown, or the matrix is read-only.

    Example:
        >>> x = PMAT([3, 1, 2])
        >>> x.sort()
        >>> x.tolist()
        [1, 2, 3]
    """
    sort(x, arguments.axis("sort", axis, x.shape), kind, order, descending=descending, target=x)


@implements(np.argsort)
def argsort(
    x: Data,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    target: Target = None,
) -> PMAT:
    """The int64 indices that sort each line along `axis`. NaN comes last, and ties keep their order.

    Args:
        x: A matrix, or host data.
        axis: The axis that the lines run along. `None` takes `x` as flat.
        kind: Any of NumPy's. It changes nothing.
        order: `None`. NumPy takes names of fields here.
        descending: Whether the greatest comes first. NaN is still last, and the first of a tie still first.
        stable: It changes nothing: every sort is stable.
        target: A matrix of the result's shape to write into. It may overlap `x`.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The axis is out of range, `kind` is unknown, or the target does not fit.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([2, 1, 2, 0]).argsort().tolist()
        [3, 1, 0, 2]
    """
    _check_algorithm("argsort", kind, order, _SORTS)
    return ordered("argsort", x, axis, gives_indices=True, descending=descending, target=target)


def _kth(name: str, kth: Numbers, kind: object, order: object) -> tuple[int, ...]:
    _check_algorithm(name, kind, order, _SELECTIONS)
    return arguments.integers(name, "kth", kth)


@implements(np.partition)
def partition(
    x: Data,
    kth: Numbers,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    *,
    target: Target = None,
) -> PMAT:
    """Each line along `axis`, with the value at `kth` that a sort would put there.

    The lesser values come first, then those that tie with it, then the greater ones, each group in its old
    order. With several places in `kth`, or complex values, the lines are sorted whole.

    Args:
        x: A matrix, or host data.
        kth: A place in the line, or a sequence of them. Negative ones count from the end.
        axis: The axis that the lines run along. `None` takes `x` as flat.
        kind: NumPy's only one.
        order: `None`. NumPy takes names of fields here.
        target: A matrix of the result's shape to write into. It may overlap `x`.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The axis or `kth` is out of range, or the target does not fit.
        TypeError: `kth` is not of integers, or the result cannot be cast to the target's dtype.

    Example:
        >>> pmat.partition([5, 2, 4, 3, 1], 2).tolist()
        [2, 1, 3, 5, 4]
    """
    return ordered("partition", x, axis, kth=_kth("partition", kth, kind, order), target=target)


@shortcut
def _partition_in_place(
    x: PMAT, kth: Numbers, axis: int = -1, kind: str = "introselect", order: None = None
) -> None:
    """Partition each line along `axis` in place, as `pmat.partition` does.

    Args:
        x: A matrix.
        kth: A place in the line, or a sequence of them. Negative ones count from the end.
        axis: The axis that the lines run along.
        kind: NumPy's only one.
        order: `None`. NumPy takes names of fields here.

    Raises:
        ValueError: The axis or `kth` is out of range, or the matrix is read-only.
        TypeError: `kth` is not of integers.

    Example:
        >>> x = PMAT([5, 2, 4, 3, 1])
        >>> x.partition(2)
        >>> x.tolist()
        [2, 1, 3, 5, 4]
    """
    partition(x, kth, arguments.axis("partition", axis, x.shape), kind, order, target=x)


@implements(np.argpartition)
def argpartition(
    x: Data,
    kth: Numbers,
    axis: int | None = -1,
    kind: str = "introselect",
    order: None = None,
    *,
    target: Target = None,
) -> PMAT:
    """The int64 indices of the values that `partition` gives. Those up to `kth` are the first of `argsort`'s.

    Args:
        x: A matrix, or host data.
        kth: A place in the line, or a sequence of them. Negative ones count from the end.
        axis: The axis that the lines run along. `None` takes `x` as flat.
        kind: NumPy's only one.
        order: `None`. NumPy takes names of fields here.
        target: A matrix of the result's shape to write into. It may overlap `x`.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The axis or `kth` is out of range, or the target does not fit.
        TypeError: `kth` is not of integers, or the result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([5, 2, 4, 3, 1]).argpartition(2).tolist()
        [1, 4, 3, 0, 2]
    """
    places = _kth("argpartition", kth, kind, order)
    return ordered("argpartition", x, axis, gives_indices=True, kth=places, target=target)


@implements(np.lexsort)
def lexsort(keys: Data | Sequence[Data], axis: int = -1, *, target: Target = None) -> PMAT:
    """The int64 indices that sort by the last key, and its ties by the key before, and so on.

    Args:
        keys: A sequence of matrices of one shape, or a matrix with one key in each row.
        axis: The axis of a key that the lines run along.
        target: A matrix of a key's shape to write into. It may overlap the keys.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The keys differ in shape, the axis is out of range, or the target does not fit.
        TypeError: There are no keys, or the result cannot be cast to the target's dtype.

    Example:
        >>> pmat.lexsort(([9, 4, 0], [1, 5, 1])).tolist()
        [2, 0, 1]
    """
    name = "lexsort"
    rows: Any = keys if isinstance(keys, list | tuple) else gate.as_matrix(name, keys, target)
    if getattr(rows, "shape", None) == () or not len(rows):
        raise TypeError(f"{name}: needs a sequence of at least one key")
    first, *others = gate.as_matrices(name, list(rows), target)
    for key in others:
        if key.shape != first.shape:
            raise ValueError(f"{name}: the keys must have one shape, but have {first.shape} and {key.shape}")
    if not first.ndim or not others:
        return delivered(name, ordered(name, first, axis, gives_indices=True).reshape(first.shape), target)
    axis = arguments.axis(name, axis, first.shape)
    order = ordered(name, as_lines(first, (axis,)), gives_indices=True)
    for key in others:
        by_key = ordered(name, picked(name, as_lines(key, (axis,)), order), gives_indices=True)
        order = picked(name, order, by_key)
    order = order.reshape(views.moveaxis(first, axis, -1).shape)
    return delivered(name, views.moveaxis(order, -1, axis), target)


@implements(np.sort_complex)
def _sort_complex(x: PMAT) -> PMAT:
    is_narrow = x.dtype == COMPLEX64 or (x.dtype.kind in "iu" and x.itemsize <= 2)
    return ordered("sort_complex", x).astype(COMPLEX64 if is_narrow else COMPLEX128, copy=False)
