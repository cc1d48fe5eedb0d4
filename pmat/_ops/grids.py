"""Evenly spaced values, and grids of them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir import dtypes
from pmat._ops import creation
from pmat._ops.composing import common_shape
from pmat._ops.declaration import Data
from pmat._ops.elementwise.powers import log10
from pmat._ops.manipulation import views
from pmat._ops.planning import Given, planned
from pmat._ops.readback import require
from pmat._ops.spellings import implements
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import PMAT

_NUMBERS = (*dtypes.PYTHON_NUMBERS, np.number, np.bool)


@implements(np.linspace)
def linspace(
    start: Data,
    stop: Data,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    typ: str | None = None,
) -> Any:
    """A number of evenly spaced values, as NumPy spaces them.

    Args:
        start: The first value: a number, or a matrix of them.
        stop: The bound. The two broadcast.
        num: How many values there are.
        endpoint: Whether the bound is the last of them.
        retstep: Whether to return the spacing too.
        dtype: `None` is that of the ends, or `pmat.config.floatX` for real numbers. Integers round down.
        axis: The result's axis along which the values lie.
        typ: The backend, if neither end is a matrix. `None` is the default one.

    Returns:
        A new matrix, and the spacing if that is asked for.

    Raises:
        ValueError: `num` is negative, or the ends do not broadcast.
        TypeError: The dtype is not supported.

    Example:
        >>> pmat.linspace(0, 1, 5).tolist()
        [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    (count,) = arguments.shape("linspace", num)
    (first, last), work, typ = _ends("linspace", (start, stop), typ)
    intervals = count - bool(endpoint)
    with np.errstate(all="ignore"):
        step = (last - first) / intervals if intervals > 0 else last - first
    follows_the_ends = dtype is None and (isinstance(step, PMAT) or work.kind == "c")
    wanted = work if follows_the_ends else creation.dtype_or_default("linspace", dtype)
    values = creation.fill_evenly(
        "linspace", creation.empty((count, *step.shape), work, typ), work, first, step
    )
    if endpoint and count > 1:
        values[-1:] = last
    if wanted.kind in "iu":
        values.floor(inplace=True)
    values = values.astype(wanted, copy=False)
    if place := arguments.axis("linspace", axis, values.shape):
        values = views.moveaxis(values, 0, place)
    return (values, step if intervals > 0 else step * np.nan) if retstep else values


def _ends(name: str, ends: tuple[Any, Any], typ: str | None) -> tuple[list[Any], dtypes.DType, str | None]:
    """Each end as a NumPy scalar or as a matrix, the dtype that they then have, and their backend."""
    numbers = [end for end in ends if isinstance(end, _NUMBERS)]
    matrices = gate.as_matrices(name, [end for end in ends if not isinstance(end, _NUMBERS)])
    if matrices:
        common_shape(name, *(each.shape for each in matrices))
        typ = matrices[0].device
    work = dtypes.checked(
        name, np.result_type(*[x.dtype for x in matrices] or [dtypes.FLOAT64], *numbers, 1.0)
    )
    supply = (each.astype(work, copy=False) for each in matrices)
    return (
        [dtypes.quietly(work.type, end) if isinstance(end, _NUMBERS) else next(supply) for end in ends],
        work,
        typ,
    )


@implements(np.logspace)
def logspace(
    start: Data, stop: Data, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: Any = None
) -> PMAT:
    """`base` to the power of evenly spaced values."""
    powers: PMAT = base ** linspace(start, stop, num, endpoint)
    return powers if dtype is None else powers.astype(dtype, copy=False)


@implements(np.geomspace)
def geomspace(
    start: PMAT, stop: PMAT, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> PMAT:
    """Values with a constant ratio."""
    common_shape("geomspace", start.shape, stop.shape)
    require("geomspace", start.all() & stop.all(), "a geometric sequence cannot include 0")
    work = np.result_type(start.dtype, stop.dtype, dtypes.FLOAT64)
    first, last = start.astype(work), stop.astype(work)
    sign = first.sign()
    values = logspace(log10(first / sign), log10(last / sign), num, endpoint) * sign
    values[:1] = first
    if endpoint and num > 1:
        values[-1] = last
    return views.moveaxis(values.astype(work if dtype is None else dtype, copy=False), 0, axis)


@implements(np.vander)
def vander(x: PMAT, columns: int | None = None, increasing: bool = False) -> PMAT:
    """The powers of a vector, as columns."""
    if x.ndim != 1:
        raise ValueError(f"vander: needs a vector, but the shape is {x.shape}")
    shape = len(x), len(x) if columns is None else columns
    result = creation.empty(shape, np.promote_types(x.dtype, int), x.device, order="F")
    powers = result.T if increasing else result.T[::-1]
    powers[:1], powers[1:] = 1, x
    powers[1:].cumprod(0, inplace=True)
    return result


@implements(np.meshgrid)
def meshgrid(
    *vectors: Data, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[PMAT, ...]:
    """The coordinates of the points of a grid.

    Args:
        *vectors: The coordinates along each axis.
        copy: `False` gives views.
        sparse: Whether each result keeps one element along the axes of the others.
        indexing: `"ij"` puts the axes in the order given, and `"xy"` exchanges the first two.

    Returns:
        A matrix for each vector.

    Raises:
        ValueError: `indexing` is neither.

    Example:
        >>> pmat.meshgrid([1, 2], [3, 4, 5], indexing="ij")[0].tolist()
        [[1, 1, 1], [2, 2, 2]]
    """
    is_swapped = arguments.choice("meshgrid", "indexing", indexing, ("xy", "ij")) == "xy"
    parts = gate.as_matrices("meshgrid", vectors)
    return (_meshgrid if copy and parts else _grids)(is_swapped, bool(sparse), *parts)


def _grids(is_swapped: bool, sparse: bool, *parts: PMAT) -> tuple[PMAT, ...]:
    axes = list(range(len(parts)))
    if is_swapped:
        axes[:2] = reversed(axes[:2])
    lines = [x.reshape([-1 if axis == place else 1 for axis in axes]) for place, x in enumerate(parts)]
    return tuple(lines if sparse else views.broadcast_arrays(*lines))


@planned
def _meshgrid(is_swapped: bool, sparse: bool, *parts: Given) -> tuple[PMAT, ...]:
    return tuple(grid.copy("C") for grid in _grids(is_swapped, sparse, *parts))
