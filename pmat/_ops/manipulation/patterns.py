"""Ops that lay a matrix's elements out in a new one: tiled, rolled, padded, on a diagonal or in a grid."""

from typing import Any

import numpy as np

from pmat._ir.dtypes import BOOL, FLOAT64, INT64, DType
from pmat._ir.layout import Shape
from pmat._ops import creation
from pmat._ops.composing import along, common_shape, flat_if_no_axis
from pmat._ops.indexing import lookups
from pmat._ops.manipulation import joining, views
from pmat._ops.spellings import Numbers, Unsupported, implements
from pmat._runtime import arguments
from pmat._runtime.matrix import PMAT


def interleaved(blocks: Shape, block: Shape) -> tuple[Shape, Shape, Shape]:
    """Shapes under which a grid of blocks and one block broadcast together, and the shape of the whole."""
    pairs = list(zip(blocks, block, strict=True))
    # Without the axes of one element, there are never more than a matrix can have.
    axes = [axis for m, n in pairs for axis in ((m, 1), (1, n)) if axis != (1, 1)]
    return tuple(m for m, _ in axes), tuple(n for _, n in axes), tuple(m * n for m, n in pairs)


@implements(np.tile)
def tile(x: PMAT, reps: Numbers) -> PMAT:
    """The whole of `x`, repeated along each axis."""
    if isinstance(reps, PMAT):
        raise Unsupported("as the counts, which decide the shape")
    counts = arguments.shape("tile", reps)
    x = views.with_rank(x, len(counts))
    outer, inner, shape = interleaved((1,) * (x.ndim - len(counts)) + counts, x.shape)
    if 0 in shape:
        return creation.empty(shape, x.dtype)
    return views.broadcast_to(x.reshape(inner), common_shape("tile", outer, inner)).copy("C").reshape(shape)


@implements(np.roll)
def roll(x: PMAT, shift: Numbers, axis: Numbers = None) -> PMAT:
    """`x` shifted along some axes, or as if flat. What leaves one end comes in at the other."""
    if isinstance(shift, PMAT):
        raise Unsupported("as the shift")
    if axis is None:
        return roll(x.reshape(-1), shift, 0).reshape(x.shape)
    result = x
    for step, each in np.broadcast(shift, axis):
        source, at = flat_if_no_axis("roll", result, each)
        cut = -arguments.integer("roll", "shift", step) % (source.shape[at] or 1)
        result = joining.concatenate([along(source, at, slice(cut, None)), along(source, at, slice(cut))], at)
    return x.copy() if result is x else result


@implements(np.pad)
def pad(x: PMAT, pad_width: Numbers, mode: Any = "constant", *, constant_values: Any = 0) -> PMAT:
    """`x` with a border of constants, or of its own elements."""
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise Unsupported(f"with mode={mode!r}")
    if isinstance(pad_width, PMAT | dict):
        raise Unsupported("unless the widths are numbers, or sequences of them")
    widths = [arguments.shape("pad", pair) for pair in np.broadcast_to(pad_width, (x.ndim, 2)).tolist()]
    if mode != "constant":
        for axis, pair in enumerate(widths):
            x = lookups.take(x, np.pad(np.arange(x.shape[axis]), pair, mode), axis)
        return x
    inside = [slice(before, before + extent) for (before, _), extent in zip(widths, x.shape, strict=True)]
    result = creation.empty([sum(pair) + n for pair, n in zip(widths, x.shape, strict=True)], x.dtype)
    result[tuple(inside)] = x
    for axis, (before, after) in enumerate(np.broadcast_to(constant_values, (x.ndim, 2))):
        along(result, axis, slice(inside[axis].start)).fill(before)
        along(result, axis, slice(inside[axis].stop, None)).fill(after)
    return result


@implements(np.diag)
def diag(x: PMAT, k: int = 0) -> PMAT:
    """A matrix with the vector `x` on a diagonal, or that diagonal of the matrix `x`."""
    if x.ndim not in (1, 2):
        raise ValueError(f"diag: needs 1 or 2 dimensions, but the shape is {x.shape}")
    if x.ndim == 2:
        return views.diagonal(x, k)
    result = creation.zeros((len(x) + abs(k),) * 2, x.dtype)
    views.diagonal(result, k)[...] = x
    return result


@implements(np.fill_diagonal)
def fill_diagonal(x: PMAT, value: Any) -> None:
    """Write `value` on the main diagonal of `x`."""
    if x.ndim != 2 or np.shape(value) not in ((), (1,), (min(x.shape),)):
        raise Unsupported("unless it has 2 dimensions, and there is one value, or one for each place")
    views.diagonal(x)[...] = value


@implements(np.tri)
def tri(rows: int, columns: int | None = None, k: int = 0, dtype: DType = FLOAT64) -> PMAT:
    """Ones on and below the diagonal that lies `k` places above the main one, and zeros elsewhere."""
    down, across = (creation.arange(n, dtype=INT64) for n in (rows, rows if columns is None else columns))
    result = creation.empty((len(down), len(across)), dtype)
    return (down + arguments.integer("tri", "k", k))[:, None].greater_equal(across, target=result)


@implements(np.tril)
def tril(x: PMAT, k: int = 0) -> PMAT:
    """`x` with zeros above a diagonal."""
    return tri(*x.shape[-2:], k=k, dtype=BOOL).where(x, x.dtype.type(0))  # type: ignore[misc, arg-type]


@implements(np.triu)
def triu(x: PMAT, k: int = 0) -> PMAT:
    """`x` with zeros below a diagonal."""
    return tri(*x.shape[-2:], k=k - 1, dtype=BOOL).where(x.dtype.type(0), x)  # type: ignore[misc, arg-type]


@implements(np.meshgrid)
def meshgrid(*vectors: PMAT, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    """The coordinates of the points of a grid, as one matrix for each vector."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [x.reshape([-1 if axis == place else 1 for axis in axes]) for place, x in enumerate(vectors)]
    grids = lines if sparse else views.broadcast_arrays(*lines)
    return tuple(grid.copy("C") if copy else grid for grid in grids)
