"""The geometry of views, worked out once for both backends."""

import math
from functools import lru_cache
from types import EllipsisType, NoneType
from typing import Any

from pmat._ir import dtypes, formulas
from pmat._ir.formulas import unless_formulas
from pmat._ir.layout import Layout, Order, Shape, dense_strides, strided
from pmat._process import journal
from pmat._runtime import arguments


def index(name: str, layout: Layout, key: Any) -> tuple[Layout, int]:
    """The layout of `x[key]`, and the offset of its first element."""
    if type(key) is slice and layout.shape:  # The commonest key, in a third of the time.
        (first, count, step), stride = _sliced(name, key, layout.shape[0]), layout.strides[0]
        part = layout.viewed((count, *layout.shape[1:]), (step * stride, *layout.strides[1:]))
        return part, first * stride if count else 0
    items = key if isinstance(key, tuple) else (key,)
    kinds = [*map(type, items)]
    ellipses = kinds.count(EllipsisType)
    indexed = len(items) - kinds.count(NoneType) - ellipses
    if ellipses > 1:
        raise IndexError(f"{name}: an index can hold only one '...'")
    if indexed > len(layout.shape):
        raise IndexError(f"{name}: {indexed} indices are too many for shape {layout.shape}")

    shape: list[int] = []
    strides: list[int] = []
    offset = axis = 0
    for item in items if ellipses else (*items, Ellipsis):
        if item is None:
            shape.append(1)
            strides.append(0)
        elif item is Ellipsis:
            untouched = slice(axis, axis + len(layout.shape) - indexed)
            shape += layout.shape[untouched]
            strides += layout.strides[untouched]
            axis = untouched.stop
        elif isinstance(item, slice):
            first, count, step = _sliced(name, item, layout.shape[axis])
            shape.append(count)
            strides.append(step * layout.strides[axis])
            offset += first * layout.strides[axis]
            axis += 1
        else:
            offset += _position(name, item, layout.shape, axis) * layout.strides[axis]
            axis += 1
    arguments.check_rank(name, len(shape))
    return layout.viewed(tuple(shape), tuple(strides)), 0 if 0 in shape else offset


def _sliced(name: str, item: slice, extent: int) -> tuple[int, int, int]:
    """The first position, how many there are, and the step."""
    if journal.rehearsal():
        bounds = item.start, item.stop, item.step
        return formulas.sliced(extent, *[x if x is None else arguments.integer(name, "", x) for x in bounds])
    try:
        kept = range(extent)[item]
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: cannot use {item}: {error}") from None
    return kept.start, len(kept), kept.step


def _position(name: str, item: Any, shape: Shape, axis: int) -> int:
    item = item if type(item) is int else arguments.as_number(name, item)
    try:
        position = arguments.integer(name, "an index", item)
    except TypeError:
        kind = type(item).__name__
        raise IndexError(
            f"{name}: an index is an integer, a slice, None, '...', or an array, not {kind}"
        ) from None
    if not -shape[axis] <= position < shape[axis]:
        raise IndexError(f"{name}: index {position} is out of range for axis {axis} of shape {shape}")
    return position % shape[axis]


@lru_cache(maxsize=1024)
def _reversed_axes(layout: Layout) -> Layout:
    return layout.viewed(layout.shape[::-1], layout.strides[::-1])


def transposed(layout: Layout, axes: Any = None) -> Layout:
    if axes is None:
        return _reversed_axes(layout)
    order = arguments.axes("transpose", axes, layout.shape)
    if len(order) != len(layout.shape):
        raise ValueError(f"transpose: axes {order} do not name every axis of shape {layout.shape}")
    return layout.viewed(tuple(layout.shape[a] for a in order), tuple(layout.strides[a] for a in order))


@lru_cache(maxsize=1024)
def parts(layout: Layout) -> Layout:
    """The layout of a complex matrix's real parts, and one element later of its imaginary parts."""
    strides = tuple(2 * stride for stride in layout.strides)
    return strided(layout.backend, dtypes.real_form(layout.dtype), layout.shape, strides, layout.writeable)


def reinterpreted(layout: Layout, dtype: Any) -> Layout:
    """The layout of the same bytes as `dtype`."""
    new, shape, strides = dtypes.checked("view", dtype), layout.shape, layout.strides
    if new == dtypes.BOOL != layout.dtype:
        raise TypeError(f"view: {layout.dtype} may hold other bytes than bool can; convert with astype()")
    had, size = layout.dtype.itemsize, new.itemsize
    if had != size:
        is_run = shape and (not layout.size or shape[-1] == 1 or strides[-1] == 1)
        if not is_run or any(count * had % size for count in (shape[-1], *strides[:-1])):
            raise ValueError(
                f"view: the last axis of {layout.dtype} of shape {shape} is no contiguous run of whole {new}"
            )
        shape = (*shape[:-1], shape[-1] * had // size)
        strides = (*(stride * had // size for stride in strides[:-1]), 1)
    return strided(layout.backend, new, shape, strides, layout.writeable)


def order_for(name: str, order: str | None, layout: Layout) -> Order:
    """What NumPy's "C", "F", "A" or "K" means for a result that is made from `layout`."""
    letter = order.upper() if isinstance(order, str) else order
    if letter in (None, "K"):
        return layout.order
    if letter == "A":
        return layout.order if layout.is_dense() else "C"
    return arguments.order(name, order)


def matrix_transposed(layout: Layout, name: str = "mT") -> Layout:
    shape, strides = layout.shape, layout.strides
    if len(shape) < 2:
        raise ValueError(f"{name}: needs at least 2 dimensions, but the shape is {shape}")
    return layout.viewed(shape[:-2] + shape[:-3:-1], strides[:-2] + strides[:-3:-1])


@lru_cache(maxsize=1024)
def with_axes(layout: Layout, axis: int, count: int = 1) -> Layout:
    """With `count` axes of one element before `axis`."""
    shape, strides = layout.shape, layout.strides
    return layout.viewed(
        shape[:axis] + (1,) * count + shape[axis:], strides[:axis] + (0,) * count + strides[axis:]
    )


def squeezed(layout: Layout, axis: Any) -> Layout:
    shape = layout.shape
    single = [each for each, extent in enumerate(shape) if extent == 1]
    dropped = single if axis is None else arguments.axes("squeeze", axis, shape)
    for each in dropped:
        if each not in single:
            raise ValueError(f"squeeze: axis {each} of shape {shape} does not have exactly one element")
    kept = [each for each in range(len(shape)) if each not in dropped]
    return layout.viewed(tuple(shape[each] for each in kept), tuple(layout.strides[each] for each in kept))


def resolve_shape(layout: Layout, requested: Any) -> Shape:
    """The shape that `reshape` was asked for, with its -1 filled in."""
    return _filled_in(layout, arguments.integers("reshape", "a dimension", requested))


@unless_formulas
@lru_cache(maxsize=1024)
def _filled_in(layout: Layout, given: Shape) -> Shape:
    arguments.check_rank("reshape", len(given))
    known = math.prod(extent for extent in given if extent != -1)
    shape = given
    if given.count(-1) == 1 and known:
        shape = tuple(layout.size // known if extent == -1 else extent for extent in given)
    if min(shape, default=0) < 0 or math.prod(shape) != layout.size:
        raise ValueError(f"reshape: cannot turn shape {layout.shape} into {given}")
    return shape


@unless_formulas
@lru_cache(maxsize=1024)
def reshaped(layout: Layout, shape: Shape, order: Order) -> Layout | None:
    """The layout of the same memory under `shape`, or None if no strides describe it."""
    if layout.size <= 1:
        return layout.viewed(shape, dense_strides(shape, order))
    fastest_first = slice(None, None, -1 if order == "C" else 1)
    old = iter([a for a in zip(layout.shape, layout.strides, strict=True) if a[0] > 1][fastest_first])
    strides = []
    # The evenly spaced run of elements that the new axes are being cut from.
    run, step = 1, 0
    for extent in shape[fastest_first]:
        while run % extent:
            old_extent, old_stride = next(old)
            if run == 1:
                step = old_stride
            elif old_stride != run * step:
                return None
            run *= old_extent
        strides.append(step)
        run, step = run // extent, step * extent
    return layout.viewed(shape, tuple(strides[fastest_first]))
