"""NumPy's functions of indices. As with pmat's lookups, checking them on a GPU reads back one number."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pmat._interop.numpy.adapters import Unsupported, adapts, checked_out, flat_if_no_axis, matrix, operand
from pmat._ir import dtypes
from pmat._ir.layout import Shape, dense_strides
from pmat._ops import creation
from pmat._ops.indexing import gathering, getitem
from pmat._ops.indexing.indices import beside, check_range
from pmat._runtime import arguments
from pmat._runtime.matrix import PMAT


def _confined(name: str, chosen: PMAT, extent: int, mode: str) -> PMAT:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{name}: mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if mode == "raise":
        return chosen
    wide = chosen.astype(dtypes.INT64, copy=False)
    return wide % extent if mode == "wrap" else wide.clip(0, extent - 1)


@adapts(np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> PMAT:
    x, axis = flat_if_no_axis("take", a, axis)
    chosen = beside("take", x, operand(indices) if np.size(indices) else indices)
    return gathering.take("take", x, _confined("take", chosen, x.shape[axis], mode), axis, checked_out(out))


@adapts(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> PMAT:
    name = "take_along_axis"
    x, axis = flat_if_no_axis(name, arr, axis)
    chosen = beside(name, x, indices, IndexError)
    if chosen.ndim != x.ndim:
        raise ValueError(f"{name}: indices of shape {chosen.shape} need the rank of shape {x.shape}")
    grid = [
        chosen if each == axis else creation.arange(n, dtype=np.int64)[(..., *[None] * (x.ndim - 1 - each))]
        for each, n in enumerate(x.shape)
    ]
    return getitem.pick(name, x, dict(enumerate(grid)))


def _within(name: str, data: Any, extent: int, shape: Shape, mode: str = "raise") -> PMAT:
    """Indices as int64. Unlike a lookup's, these may not count from the end."""
    x = matrix(data)
    chosen = _confined(name, beside(name, x, x), extent, mode).astype(dtypes.INT64, copy=False)
    try:
        check_range(name, (chosen < 0).where(extent, chosen), (extent,), 0)
    except IndexError:
        raise ValueError(f"{name}: an index is out of range for shape {shape}") from None
    return chosen


@adapts(np.unravel_index)
def unravel_index(indices: PMAT, shape: Any, order: str = "C") -> tuple[PMAT, ...]:
    extents = arguments.shape("unravel_index", shape)
    flat = _within("unravel_index", indices, math.prod(extents), extents)
    strides = dense_strides(extents, arguments.order("unravel_index", order))
    return tuple(flat // stride % extent for extent, stride in zip(extents, strides, strict=True))


@adapts(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> PMAT:
    name = "ravel_multi_index"
    extents = arguments.shape(name, dims)
    if not isinstance(mode, str):
        raise Unsupported("with a mode for each axis")
    if len(multi_index) != len(extents):
        raise ValueError(f"{name}: {len(multi_index)} indices do not match shape {extents}")
    strides = dense_strides(extents, arguments.order(name, order))
    terms = [
        _within(name, index, extent, extents, mode) * stride
        for index, extent, stride in zip(multi_index, extents, strides, strict=True)
    ]
    return sum(terms[1:], terms[0])
