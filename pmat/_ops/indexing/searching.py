"""Where the elements that are not 0 lie. NaN is not 0."""

from typing import Any, overload

import numpy as np

from pmat._ops.declaration import Data
from pmat._ops.elementwise import selection
from pmat._ops.indexing import masks
from pmat._ops.manipulation import joining
from pmat._ops.spellings import Target, implements
from pmat._ops.statistical.records import Axes
from pmat._runtime.gate import apply, as_matrix
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import blind, shortcut


@implements(np.count_nonzero)
def count_nonzero(x: Data, axis: Axes = None, *, keepdims: bool = False, target: Target = None) -> PMAT:
    """How many elements are not 0.

    Args:
        x: A matrix, or host data.
        axis: The axis or axes to count along. `None` means all.
        keepdims: Whether those axes stay, with one element each.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new int64 matrix.

    Raises:
        ValueError: An axis is out of range. The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.count_nonzero([[0, 3], [5, 7]], axis=1).tolist()
        [1, 2]
    """
    return masks.COUNT.run(x, axis, keepdims, target)


@implements(np.flatnonzero)
def flatnonzero(x: Data) -> PMAT:
    """The positions, in C order, of the elements that are not 0. It reads back their count.

    Args:
        x: A matrix, or host data.

    Returns:
        A new int64 vector.

    Raises:
        TypeError: The call is inside a fused function, where the count is not known.

    Example:
        >>> pmat.flatnonzero([[0, 3], [5, 0]]).tolist()
        [1, 2]
    """
    return masks.kept("flatnonzero", as_matrix("flatnonzero", x))


@implements(np.nonzero)
def nonzero(x: Data) -> tuple[PMAT, ...]:
    """The indices of the elements that are not 0, in C order. It reads back their count.

    Args:
        x: A matrix, or host data.

    Returns:
        An int64 vector for each axis.

    Raises:
        ValueError: The matrix has rank 0.
        TypeError: The call is inside a fused function, where the count is not known.

    Example:
        >>> [each.tolist() for each in PMAT([[0, 3], [5, 0]]).nonzero()]
        [[0, 1], [1, 0]]
    """
    return masks.indices("nonzero", as_matrix("nonzero", x))


@implements(np.argwhere)
def argwhere(x: Data) -> PMAT:
    """A row of indices for each element that is not 0, in C order. It reads back their count.

    Args:
        x: A matrix, or host data.

    Returns:
        A new int64 matrix with a column for each axis.

    Raises:
        TypeError: The call is inside a fused function, where the count is not known.

    Example:
        >>> pmat.argwhere([[0, 3], [5, 0]]).tolist()
        [[0, 1], [1, 0]]
    """
    x = as_matrix("argwhere", x)
    flat = masks.kept("argwhere", x)
    if x.ndim < 2:
        return flat[:, None][:, : x.ndim]
    return joining.stack(masks.unravelled(flat, x.shape)).T


@overload
def where(condition: Data) -> tuple[PMAT, ...]: ...
@overload
def where(
    condition: Data, if_true: Data, if_false: Data, *, target: Target = None, inplace: bool = False
) -> PMAT: ...
@shortcut
@blind
def where(
    condition: Data,
    if_true: Any = None,
    if_false: Any = None,
    *,
    target: Target = None,
    inplace: bool = False,
) -> PMAT | tuple[PMAT, ...]:
    """`if_true` where `condition` is not 0, else `if_false`. Without those two it is `nonzero`.

    Args:
        condition: A matrix, host data or a number. For the method it is `self`.
        if_true: The same.
        if_false: The same. All three broadcast.
        target: A matrix of the result's shape to write into. It may overlap the operands.
        inplace: Whether to write into `condition`.

    Returns:
        The target, or else a new matrix. For a condition alone, an int64 vector for each axis.

    Raises:
        ValueError: One of the two is missing, the shapes do not broadcast, or the target does not fit.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.where([True, False], [1, 2], 0).tolist()
        [1, 0]
    """
    if if_true is not None and if_false is not None:
        return apply(selection.where, (condition, if_true, if_false), target, inplace)
    if if_true is not if_false or target is not None or inplace:
        raise ValueError("where: give both values to choose between, or the condition alone")
    return masks.indices("where", as_matrix("where", condition))
