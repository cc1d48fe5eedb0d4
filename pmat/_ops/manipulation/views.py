"""Ops that see the same elements another way, and copy nothing."""

import itertools
from typing import Any

import numpy as np

from pmat._ir import memory
from pmat._ir.layout import Shape, broadcast_shape, strided
from pmat._ops.composing import along, common_shape
from pmat._ops.spellings import Numbers, Unsupported, implements
from pmat._runtime import arguments
from pmat._runtime.matrix import PMAT, view


def _restrided(x: PMAT, shape: Shape, strides: Shape) -> PMAT:
    writeable = x._layout.writeable and not memory.may_repeat_elements(shape, strides)
    return view(x, strided(x._layout.backend, x.dtype, shape, strides, writeable))


@implements(np.expand_dims)
def expand_dims(x: PMAT, axis: Numbers) -> PMAT:
    """`x` with new axes of one element, at these places of the result."""
    given = arguments.integers("expand_dims", "axis", axis)
    rank = x.ndim + len(given)
    new = {arguments.axis("expand_dims", each, x.shape, rank) for each in given}
    if len(new) < len(given):
        raise ValueError(f"expand_dims: axes {given} name one axis twice")
    return x[tuple(None if each in new else slice(None) for each in range(rank))]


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
@implements(np.matrix_transpose, np.linalg.matrix_transpose, axis1=-1, axis2=-2)
def swapaxes(x: PMAT, axis1: int, axis2: int) -> PMAT:
    """`x` with two axes exchanged."""
    first, second = (arguments.axis("swapaxes", each, x.shape) for each in (axis1, axis2))
    return x.transpose([{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@implements(np.moveaxis)
def moveaxis(x: PMAT, source: Any, destination: Any) -> PMAT:
    """`x` with some axes in new places, and the others in their old order."""
    moved, places = (arguments.axes("moveaxis", each, x.shape) for each in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: axes {moved} cannot go to the places {places}")
    others = (axis for axis in range(x.ndim) if axis not in moved)
    return x.transpose([moved[places.index(p)] if p in places else next(others) for p in range(x.ndim)])


@implements(np.flip)
@implements(np.flipud, axis=0)
@implements(np.fliplr, axis=1)
def flip(x: PMAT, axis: Numbers = None) -> PMAT:
    """`x` reversed along some axes, or all."""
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
def broadcast_to(x: PMAT, shape: Any) -> PMAT:
    """`x` repeated to fill `shape`. It is read-only if any element repeats."""
    extents = arguments.shape("broadcast_to", shape)
    if broadcast_shape([x.shape, extents]) != extents:
        raise ValueError(f"broadcast_to: cannot broadcast shape {x.shape} to {extents}")
    return _restrided(x, extents, x._layout.broadcast_strides(extents))


@implements(np.broadcast_arrays)
def broadcast_arrays(*matrices: PMAT) -> tuple[PMAT, ...]:
    """Each matrix broadcast to the shape that they have together."""
    shape = common_shape("broadcast_arrays", *(x.shape for x in matrices))
    return tuple(broadcast_to(x, shape) for x in matrices)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: PMAT, window_shape: Any, axis: Numbers = None) -> PMAT:
    """Every window of a shape, with the windows' own axes last."""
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
    return _restrided(x, (*shape, *window), (*strides, *(strides[each] for each in axes)))


@implements(np.diagonal)
def diagonal(x: PMAT, offset: int = 0, axis1: int = 0, axis2: int = 1) -> PMAT:
    """The diagonal of two axes that lies `offset` places above the main one, as the last axis."""
    arguments.axes("diagonal", (axis1, axis2), x.shape)
    above = arguments.integer("diagonal", "offset", offset)
    corner = moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-above, 0) :, max(above, 0) :]
    shape, strides = corner.shape, corner._layout.strides
    return _restrided(corner, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))


@implements(np.array_split)
def array_split(x: Any, sections: Numbers, axis: int = 0) -> list[PMAT]:
    """`x` cut at some indices, or into a number of parts that are as equal as can be."""
    if isinstance(sections, PMAT):
        raise Unsupported("as the places to split at, which decide the shapes")
    axis = arguments.axis("split", axis, x.shape)
    if np.ndim(sections):
        cuts = list(arguments.integers("split", "an index", sections))
    else:
        if (count := arguments.integer("split", "the number of sections", sections)) <= 0:
            raise ValueError(f"split: the number of sections must be above 0, got {count}")
        length, longer = divmod(x.shape[axis], count)
        cuts = [part * length + min(part, longer) for part in range(1, count)]
    return [along(x, axis, slice(*ends)) for ends in itertools.pairwise([0, *cuts, None])]


@implements(np.split, np.vsplit)
@implements(np.dsplit, axis=2)
def split(x: Any, sections: Numbers, axis: int = 0) -> list[PMAT]:
    """As `array_split`, but a number of parts must divide the axis."""
    parts = array_split(x, sections, axis)
    if not np.ndim(sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(f"split: axis {axis} of shape {x.shape} has no {len(parts)} equal sections")
    return parts


@implements(np.hsplit)
def hsplit(x: Any, sections: Numbers) -> list[PMAT]:
    """`split` between columns, or between the elements of a vector."""
    return split(x, sections, int(np.ndim(x) > 1))


@implements(np.unstack)
def unstack(x: PMAT, *, axis: int = 0) -> tuple[PMAT, ...]:
    """The slices along `axis`."""
    return tuple(moveaxis(x, axis, 0))
