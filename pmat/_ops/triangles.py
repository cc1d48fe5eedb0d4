"""Diagonals and triangles of matrices, and their indices."""

from typing import Any

import numpy as np

from pmat._ir.dtypes import BOOL, FLOAT64, INT64, DType
from pmat._ops import creation
from pmat._ops.composing import delivered
from pmat._ops.indexing.repeating import expanded
from pmat._ops.manipulation import views
from pmat._ops.planning import Given, planned
from pmat._ops.spellings import Target, Unsupported, implements
from pmat._runtime import arguments, copying
from pmat._runtime.matrix import PMAT, view


@implements(np.diag)
def diag(x: PMAT, k: int = 0) -> PMAT:
    """A matrix with the vector `x` on a diagonal, or that diagonal of the matrix `x`."""
    if x.ndim not in (1, 2):
        raise ValueError(f"diag: needs 1 or 2 dimensions, but the shape is {x.shape}")
    if x.ndim == 2:
        return views.diagonal(x, k)
    result = creation.zeros((x.size + abs(k),) * 2, x.dtype)
    views.diagonal(result, k)[...] = x
    return result


implements(np.diagflat)(lambda x, k=0: diag(x.reshape(-1), k))


def _check_sides(name: str, x: PMAT) -> None:
    if x.ndim < 2 or any(side != x.shape[0] for side in x.shape):
        raise ValueError(f"{name}: needs 2 or more axes of one length, but the shape is {x.shape}")


@implements(np.fill_diagonal)
def fill_diagonal(x: PMAT, value: Any) -> None:
    """Write `value` on the main diagonal of `x`."""
    if x.ndim != 2:
        _check_sides("fill_diagonal", x)
    if np.shape(value) not in ((), (1,), (min(x.shape),)):
        raise Unsupported("unless there is one value, or one for each place")
    while x.ndim > 1:
        x = views.diagonal(x)
    x[...] = value


def _offset(name: str, rows: int, columns: int, k: int) -> int:
    """`k`, or a nearer one that cuts off the same triangle."""
    return min(max(arguments.integer(name, "k", k), -rows), columns)


def _is_below(name: str, rows: int, columns: int, k: int) -> PMAT:
    """Whether each place is on or below the diagonal that lies `k` places above the main one."""
    diagonals = creation.zeros(rows + columns, BOOL)  # One flag for each, and the main one's at `rows`.
    diagonals[: rows + _offset(name, rows, columns, k) + 1] = True
    return view(diagonals, diagonals._layout.viewed((rows, columns), (-1, 1)), rows if columns else 0)


@implements(np.tri)
def tri(rows: int, columns: int | None = None, k: int = 0, dtype: DType = FLOAT64) -> PMAT:
    """Ones on and below a diagonal, and zeros elsewhere."""
    result = creation.empty((rows, rows if columns is None else columns), dtype)
    return copying.assign("tri", result, _is_below("tri", result.shape[0], result.shape[1], k))


def _triangle(name: str, x: PMAT, k: int, target: Target) -> PMAT:
    if not x.ndim:
        raise ValueError(f"{name}: needs 1 or more dimensions, but the shape is ()")
    rows, columns = (x.shape * 2)[-2:]  # As in NumPy, a vector stands for each row of a square.
    is_below, zero = _is_below(name, rows, columns, k), x.dtype.type(0)
    if x.ndim > 2:  # With a dense mask, a kernel walks each matrix as one run.
        is_below = is_below.copy("C")
    return delivered(name, is_below.where(x, zero) if name == "tril" else is_below.where(zero, x), target)


@implements(np.tril)
@planned
def tril(x: Given, k: int = 0, *, target: Target = None) -> PMAT:
    """Each matrix of a stack, with zeros above a diagonal.

    Args:
        x: A matrix or host data.
        k: How far the diagonal lies above the main one.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: `x` has no axes. The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.tril([[1, 2], [3, 4]]).tolist()
        [[1, 0], [3, 4]]
    """
    return _triangle("tril", x, k, target)


@implements(np.triu)
@planned
def triu(x: Given, k: int = 0, *, target: Target = None) -> PMAT:
    """Each matrix of a stack, with zeros below a diagonal.

    Args:
        x: A matrix or host data.
        k: How far the diagonal lies above the main one.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: `x` has no axes. The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.triu([[1, 2], [3, 4]]).tolist()
        [[1, 2], [0, 4]]
    """
    return _triangle("triu", x, arguments.integer("triu", "k", k) - 1, target)


@implements(np.diag_indices_from)
@planned
def diag_indices_from(x: Given) -> tuple[PMAT, ...]:
    """The indices of the main diagonal.

    Args:
        x: A matrix or host data, with axes of one length.

    Returns:
        A vector of int64 for each axis, on the backend of `x`.

    Raises:
        ValueError: There are fewer than 2 axes, or their lengths differ.

    Example:
        >>> [each.tolist() for each in pmat.diag_indices_from(pmat.eye(2))]
        [[0, 1], [0, 1]]
    """
    _check_sides("diag_indices_from", x)
    return (creation.arange(len(x), dtype=INT64),) * len(x.shape)


def _indices(name: str, x: PMAT, k: int, *, is_lower: bool) -> tuple[PMAT, ...]:
    if x.ndim != 2:
        raise ValueError(f"{name}: needs 2 dimensions, but the shape is {x.shape}")
    (rows, columns), k = x.shape, arguments.integer(name, "k", k) - (not is_lower)
    first = _offset(name, rows, columns, k) + 1
    # The count follows from the shape alone, so no value is read, and a fused function can ask for them.
    total = int(np.arange(first, first + rows).clip(0, columns).sum())
    numbers = creation.arange(rows, dtype=INT64)
    below = (numbers + first).clip(0, columns)
    ends, total = (below.cumsum(0), total) if is_lower else ((columns - below).cumsum(0), x.size - total)
    # In each row, the columns count up to where its part of the triangle stops.
    shifts = expanded(ends - (below if is_lower else columns), ends, total)
    across = creation.arange(total, dtype=INT64).subtract(shifts, inplace=True)
    return expanded(numbers, ends, total), across


@implements(np.tril_indices_from)
@planned
def tril_indices_from(x: Given, k: int = 0) -> tuple[PMAT, ...]:
    """The indices on and below a diagonal, in C order.

    Args:
        x: A matrix or host data.
        k: How far the diagonal lies above the main one.

    Returns:
        The rows and the columns, as vectors of int64 on the backend of `x`.

    Raises:
        ValueError: `x` does not have 2 axes.

    Example:
        >>> [each.tolist() for each in pmat.tril_indices_from(pmat.eye(2))]
        [[0, 1, 1], [0, 0, 1]]
    """
    return _indices("tril_indices_from", x, k, is_lower=True)


@implements(np.triu_indices_from)
@planned
def triu_indices_from(x: Given, k: int = 0) -> tuple[PMAT, ...]:
    """The indices on and above a diagonal, in C order.

    Args:
        x: A matrix or host data.
        k: How far the diagonal lies above the main one.

    Returns:
        The rows and the columns, as vectors of int64 on the backend of `x`.

    Raises:
        ValueError: `x` does not have 2 axes.

    Example:
        >>> [each.tolist() for each in pmat.triu_indices_from(pmat.eye(2))]
        [[0, 0, 1], [0, 1, 1]]
    """
    return _indices("triu_indices_from", x, k, is_lower=False)
