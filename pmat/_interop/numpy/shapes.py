"""NumPy's functions that see the same elements another way. They give views wherever NumPy does."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pmat._interop.numpy.adapters import Unsupported, adapts, along, common_shape, matrix, order_for
from pmat._ir import memory
from pmat._ir.layout import Shape, broadcast_shape, strided
from pmat._runtime import arguments, views
from pmat._runtime.matrix import PMAT, view


def restrided(x: PMAT, shape: Shape, strides: Shape, offset: int = 0) -> PMAT:
    old = x._layout
    writeable = old.writeable and not memory.may_repeat_elements(shape, strides)
    return view(x, strided(old.backend, old.dtype, shape, strides, writeable), 0 if 0 in shape else offset)


def interleaved(blocks: Shape, block: Shape) -> tuple[Shape, Shape, Shape]:
    """Shapes under which a grid of blocks and one block broadcast together, and the shape of the whole."""
    pairs = list(zip(blocks, block, strict=True))
    # Without the axes of one element, there are never more than a matrix can have.
    axes = [axis for m, n in pairs for axis in ((m, 1), (1, n)) if axis != (1, 1)]
    return tuple(m for m, _ in axes), tuple(n for _, n in axes), tuple(m * n for m, n in pairs)


@adapts(np.reshape)
def reshape(a: PMAT, /, shape: Any, order: str | None = "C", *, copy: bool | None = None) -> PMAT:
    reading = order_for("reshape", order or "C", a)
    extents = views.resolve_shape(a._layout, shape)
    if copy is False and views.reshaped(a._layout, extents, reading) is None:
        raise ValueError(f"reshape: copy=False cannot see this matrix of shape {a.shape} as {extents}")
    return (a.copy(reading) if copy else a).reshape(extents, order=reading)


@adapts(np.ravel)
def ravel(a: PMAT, order: str | None = "C") -> PMAT:
    if order in ("K", "k"):
        steps = [abs(stride) for stride in a._layout.strides]
        return a.transpose(sorted(range(a.ndim), key=lambda axis: -steps[axis])).reshape(-1)
    return reshape(a, -1, order)


@adapts(np.squeeze)
def squeeze(a: PMAT, axis: Any = None) -> PMAT:
    return a.squeeze(axis)


@adapts(np.expand_dims)
def expand_dims(a: PMAT, axis: Any) -> PMAT:
    given = arguments.integers("expand_dims", "axis", axis)
    rank = a.ndim + len(given)
    new = {arguments.axis("expand_dims", each, a.shape, rank) for each in given}
    if len(new) < len(given):
        raise ValueError(f"expand_dims: axes {given} name one axis twice")
    return a[tuple(None if each in new else slice(None) for each in range(rank))]


def at_least(rank: int, data: Any) -> PMAT:
    x = matrix(data)
    if rank == 3 and x.ndim < 3:
        return at_least(2, x)[..., None]
    return x[(None,) * (rank - x.ndim)] if x.ndim < rank else x


def _each_at_least(rank: int, *arys: Any) -> PMAT | tuple[PMAT, ...]:
    results = tuple(at_least(rank, each) for each in arys)
    return results[0] if len(results) == 1 else results


adapts(np.atleast_1d)(partial(_each_at_least, 1))
adapts(np.atleast_2d)(partial(_each_at_least, 2))
adapts(np.atleast_3d)(partial(_each_at_least, 3))


@adapts(np.transpose)
def transpose(a: PMAT, axes: Any = None) -> PMAT:
    return a.transpose(axes)


@adapts(np.swapaxes)
def swapaxes(a: PMAT, axis1: int, axis2: int) -> PMAT:
    first, second = (arguments.axis("swapaxes", each, a.shape) for each in (axis1, axis2))
    return a.transpose([{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@adapts(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: PMAT, /) -> PMAT:
    return swapaxes(x, -1, -2)


@adapts(np.moveaxis)
def moveaxis(a: PMAT, source: Any, destination: Any) -> PMAT:
    moved, places = (arguments.axes("moveaxis", each, a.shape) for each in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: axes {moved} cannot go to the places {places}")
    others = (axis for axis in range(a.ndim) if axis not in moved)
    return a.transpose([moved[places.index(p)] if p in places else next(others) for p in range(a.ndim)])


@adapts(np.flip)
def flip(m: PMAT, axis: Any = None) -> PMAT:
    flipped = arguments.axes("flip", axis, m.shape)
    return m[tuple(slice(None, None, -1 if each in flipped else 1) for each in range(m.ndim))]


adapts(np.flipud)(partial(flip, axis=0))
adapts(np.fliplr)(partial(flip, axis=1))


@adapts(np.rot90)
def rot90(m: PMAT, k: int = 1, axes: Any = (0, 1)) -> PMAT:
    plane = arguments.axes("rot90", axes, m.shape)
    if len(plane) != 2:
        raise ValueError(f"rot90: needs two axes, got {plane}")
    for _ in range(arguments.integer("rot90", "k", k) % 4):
        m = swapaxes(flip(m, plane[1]), *plane)
    return m


@adapts(np.broadcast_to)
def broadcast_to(array: PMAT, shape: Any, subok: bool = False) -> PMAT:
    extents = arguments.shape("broadcast_to", shape)
    if broadcast_shape([array.shape, extents]) != extents:
        raise ValueError(f"broadcast_to: cannot broadcast shape {array.shape} to {extents}")
    return restrided(array, extents, array._layout.broadcast_strides(extents))


@adapts(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[PMAT, ...]:
    matrices = [matrix(each) for each in args]
    shape = common_shape("broadcast_arrays", *(each.shape for each in matrices))
    return tuple(broadcast_to(each, shape) for each in matrices)


@adapts(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: PMAT, window_shape: Any, axis: Any = None, *, subok: bool = False) -> PMAT:
    name = "sliding_window_view"
    window = arguments.shape(name, window_shape)
    given = range(x.ndim) if axis is None else arguments.integers(name, "axis", axis)
    axes, shape = [arguments.axis(name, each, x.shape) for each in given], list(x.shape)
    if len(window) != len(axes):
        raise ValueError(f"{name}: a window of shape {window} does not match the axes {tuple(axes)}")
    for each, extent in zip(axes, window, strict=True):
        if extent > shape[each]:
            raise ValueError(f"{name}: a window of shape {window} does not fit in shape {x.shape}")
        shape[each] -= extent - 1
    strides = x._layout.strides
    return restrided(x, (*shape, *window), (*strides, *(strides[each] for each in axes)))


@adapts(np.diagonal)
def diagonal(a: PMAT, offset: int = 0, axis1: int = 0, axis2: int = 1) -> PMAT:
    arguments.axes("diagonal", (axis1, axis2), a.shape)
    above = arguments.integer("diagonal", "offset", offset)
    corner = moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-above, 0) :, max(above, 0) :]
    shape, strides = corner.shape, corner._layout.strides
    return restrided(corner, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))


@adapts(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[PMAT]:
    if isinstance(indices_or_sections, PMAT):
        raise Unsupported("as the places to split at, which decide the shapes")
    axis = arguments.axis("split", axis, ary.shape)
    if np.ndim(indices_or_sections):
        cuts = list(arguments.integers("split", "an index", indices_or_sections))
    else:
        if (count := arguments.integer("split", "the number of sections", indices_or_sections)) <= 0:
            raise ValueError(f"split: the number of sections must be above 0, got {count}")
        length, longer = divmod(ary.shape[axis], count)
        cuts = [part * length + min(part, longer) for part in range(1, count)]
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts, None])]


@adapts(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[PMAT]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(f"split: axis {axis} of shape {ary.shape} has no {len(parts)} equal sections")
    return parts


def _splitter(axis: Callable[[int], int]) -> Callable[..., list[PMAT]]:
    return lambda ary, indices_or_sections: split(ary, indices_or_sections, axis(np.ndim(ary)))


adapts(np.vsplit)(_splitter(lambda rank: 0))
adapts(np.hsplit)(_splitter(lambda rank: int(rank > 1)))
adapts(np.dsplit)(_splitter(lambda rank: 2))


@adapts(np.unstack)
def unstack(x: PMAT, /, *, axis: int = 0) -> tuple[PMAT, ...]:
    return tuple(moveaxis(x, axis, 0))
