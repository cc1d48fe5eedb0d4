"""NumPy's functions that put a new array together from pieces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pmat._interop.numpy import lookups, shapes
from pmat._interop.numpy.adapters import (
    Unsupported,
    adapts,
    along,
    check_cast,
    checked_dtype,
    checked_out,
    common_shape,
    flat_if_no_axis,
    matrix,
    operand,
)
from pmat._interop.numpy.creation import array as new_array
from pmat._interop.numpy.creation import tri
from pmat._ops import creation
from pmat._ops.manipulation import joining
from pmat._runtime import arguments, copying
from pmat._runtime.matrix import PMAT


def _joined(join: Callable[..., PMAT], arrays: Any, axis: int, out: Any, dtype: Any, casting: Any) -> PMAT:
    name, parts, target = join.__name__, [matrix(each) for each in arrays], checked_out(out)
    if target is not None and dtype is not None:
        raise TypeError(f"{name}: give out or dtype, not both")
    if dtype is not None or casting != "same_kind":
        wanted = dtype if target is None else target.dtype
        kind = checked_dtype(np.result_type(*parts) if wanted is None else wanted)
        for part in parts:
            check_cast(name, part.dtype, kind, casting)
        parts = [part.astype(kind, copy=False) for part in parts]
    return join(parts, axis, target=target)


def _flat_beside(part: Any, dtype: Any) -> PMAT:
    if type(part) in (int, float):
        part = copying.converted("concatenate", part, None, checked_dtype(np.result_type(dtype, part)), None)
    return matrix(part).reshape(-1)


@adapts(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> PMAT:
    if axis is None:
        # Only here does NumPy let a Python number take the dtype of the result.
        parts, wanted = [operand(each) for each in arrays], dtype if out is None else out
        kind = np.result_type(*parts if wanted is None else [wanted])
        arrays, axis = [_flat_beside(each, kind) for each in parts], 0
    return _joined(joining.concatenate, arrays, axis, out, dtype, casting)


@adapts(np.stack)
def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> PMAT:
    return _joined(joining.stack, arrays, axis, out, dtype, casting)


@adapts(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> PMAT:
    return concatenate([shapes.at_least(2, each) for each in tup], 0, dtype=dtype, casting=casting)


@adapts(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> PMAT:
    parts = [shapes.at_least(1, each) for each in tup]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@adapts(np.dstack)
def dstack(tup: Any) -> PMAT:
    return concatenate([shapes.at_least(3, each) for each in tup], 2)


@adapts(np.column_stack)
def column_stack(tup: Any) -> PMAT:
    return concatenate([x if x.ndim > 1 else shapes.at_least(2, x).T for x in map(matrix, tup)], 1)


@adapts(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> PMAT:
    return concatenate((matrix(arr), matrix(values)), axis)


@adapts(np.block)
def block(arrays: Any) -> PMAT:
    def depth(item: Any) -> int:
        if isinstance(item, tuple):
            raise TypeError("block: arrange the blocks in lists, not tuples")
        if not isinstance(item, list):
            return 0
        if len(depths := set(map(depth, item))) != 1:
            raise ValueError("block: the lists must not be empty, and all blocks must lie equally deep")
        return 1 + depths.pop()

    def rank(item: Any) -> int:
        return max(map(rank, item)) if isinstance(item, list) else np.ndim(item)

    def joined(item: Any, levels: int) -> PMAT:
        if levels:
            return concatenate([joined(each, levels - 1) for each in item], -levels)
        return new_array(item, copy=None, ndmin=result_rank)

    levels = depth(arrays)
    result_rank = max(levels, rank(arrays))
    return joined(arrays, levels) if levels else matrix(arrays).copy()


@adapts(np.repeat)
def repeat(a: PMAT, repeats: Any, axis: Any = None) -> PMAT:
    if isinstance(repeats, PMAT):
        raise Unsupported("as the counts, which decide the shape")
    return a.repeat(repeats, axis)


@adapts(np.tile)
def tile(A: Any, reps: Any) -> PMAT:
    if isinstance(reps, PMAT):
        raise Unsupported("as the counts, which decide the shape")
    counts = arguments.shape("tile", reps)
    x = new_array(A, copy=None, ndmin=len(counts))
    outer, inner, shape = shapes.interleaved((1,) * (x.ndim - len(counts)) + counts, x.shape)
    if 0 in shape:
        return creation.empty(shape, x.dtype)
    spread = shapes.broadcast_to(x.reshape(inner), common_shape("tile", outer, inner))
    return spread.copy("C").reshape(shape)


@adapts(np.roll)
def roll(a: PMAT, shift: Any, axis: Any = None) -> PMAT:
    if isinstance(shift, PMAT):
        raise Unsupported("as the shift")
    if axis is None:
        return roll(a.reshape(-1), shift, 0).reshape(a.shape)
    result = a
    for step, each in np.broadcast(shift, axis):
        x, index = flat_if_no_axis("roll", result, each)
        cut = -arguments.integer("roll", "shift", step) % (x.shape[index] or 1)
        result = concatenate([along(x, index, slice(cut, None)), along(x, index, slice(cut))], index)
    return a.copy() if result is a else result


@adapts(np.pad)
def pad(array: PMAT, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> PMAT:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise Unsupported(f"with mode={mode!r}")
    if isinstance(pad_width, PMAT | dict):
        raise Unsupported("unless the widths are numbers, or sequences of them")
    widths = [arguments.shape("pad", pair) for pair in np.broadcast_to(pad_width, (array.ndim, 2)).tolist()]
    if mode != "constant":
        for axis, (extent, pair) in enumerate(zip(array.shape, widths, strict=True)):
            array = lookups.take(array, np.pad(np.arange(extent), pair, mode), axis)
        return array
    ends = [(before, before + extent) for (before, _), extent in zip(widths, array.shape, strict=True)]
    result = creation.empty([sum(pair) + n for pair, n in zip(widths, array.shape, strict=True)], array.dtype)
    result[tuple(slice(*pair) for pair in ends)] = array
    values = np.broadcast_to(constant_values, (array.ndim, 2))
    for axis, ((start, stop), (before, after)) in enumerate(zip(ends, values, strict=True)):
        along(result, axis, slice(start)).fill(before)
        along(result, axis, slice(stop, None)).fill(after)
    return result


@adapts(np.diag)
def diag(v: PMAT, k: int = 0) -> PMAT:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: needs 1 or 2 dimensions, but the shape is {v.shape}")
    if v.ndim == 2:
        return shapes.diagonal(v, k)
    result = creation.zeros((len(v) + abs(k),) * 2, v.dtype)
    shapes.diagonal(result, k)[...] = v
    return result


@adapts(np.fill_diagonal)
def fill_diagonal(a: PMAT, val: Any) -> None:
    if a.ndim != 2 or np.shape(val) not in ((), (1,), (min(a.shape),)):
        raise Unsupported("unless it has 2 dimensions, and there is one value, or one for each place")
    shapes.diagonal(a)[...] = val


@adapts(np.tril)
def tril(m: PMAT, k: int = 0) -> PMAT:
    return tri(*m.shape[-2:], k=k, dtype=bool).where(m, m.dtype.type(0))  # type: ignore[misc]


@adapts(np.triu)
def triu(m: PMAT, k: int = 0) -> PMAT:
    return tri(*m.shape[-2:], k=k - 1, dtype=bool).where(m.dtype.type(0), m)  # type: ignore[misc]
