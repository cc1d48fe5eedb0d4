"""Ops that lay a matrix's elements out in a new one: tiled, rolled or padded."""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np

from pmat._ir.dtypes import PYTHON_NUMBERS
from pmat._ir.formulas import unless_formulas
from pmat._ir.layout import Layout, Shape
from pmat._ops import creation
from pmat._ops.composing import along, common_shape, destination
from pmat._ops.declaration import Data
from pmat._ops.manipulation import views
from pmat._ops.spellings import Numbers, Target, Unsupported, implements
from pmat._runtime import arguments, copying, gate
from pmat._runtime.matrix import PMAT, view
from pmat._runtime.views import index


def interleaved(blocks: Shape, block: Shape) -> tuple[Shape, Shape, Shape]:
    """Shapes under which a grid of blocks and one block broadcast together, and the shape of the whole."""
    pairs = list(zip(blocks, block, strict=True))
    # Without the axes of one element, there are never more than a matrix can have.
    axes = [axis for m, n in pairs for axis in ((m, 1), (1, n)) if axis != (1, 1)]
    return tuple(m for m, _ in axes), tuple(n for _, n in axes), tuple(m * n for m, n in pairs)


@implements(np.tile)
def tile(x: Data, reps: Numbers, *, target: Target = None) -> PMAT:
    """The whole of a matrix, repeated along each axis.

    Args:
        x: A matrix or host data.
        reps: A count for each of the last axes. More counts than axes add axes in front.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: A count is negative. The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.tile([1, 2], (2, 2)).tolist()
        [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    counts = arguments.shape("tile", reps)
    x = views.with_rank(gate.as_matrix("tile", x, target), len(counts))
    outer, inner, shape = interleaved((1,) * (x.ndim - len(counts)) + counts, x.shape)
    result = destination("tile", x, shape, target)
    if result.size:  # Splitting axes always gives a view.
        copying.assign("tile", result.reshape(common_shape("tile", outer, inner)), x.reshape(inner))
    return result


@implements(np.roll)
def roll(x: Data, shift: Numbers, axis: Numbers = None, *, target: Target = None) -> PMAT:
    """Shift elements along some axes. What leaves one end comes in at the other.

    Args:
        x: A matrix or host data.
        shift: How far, for all the axes or for each.
        axis: The axis or axes. `None` shifts the elements in C order.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: An axis is out of range. The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.roll([1, 2, 3], 1).tolist()
        [3, 1, 2]
    """
    x = gate.as_matrix("roll", x, target)
    result = destination("roll", x, x.shape, target, "C" if axis is None else x._layout.order)
    if axis is None:
        is_view = result._layout.is_dense("C")
        rolled = roll(x.reshape(-1), shift, 0, target=result.reshape(-1) if is_view else None)
        return result if is_view else copying.assign("roll", result, rolled.reshape(x.shape))
    shifts, axes = arguments.integers("roll", "shift", shift), arguments.integers("roll", "axis", axis)
    common_shape("roll", (len(shifts),), (len(axes),))
    steps = [0] * x.ndim
    for step, each in np.broadcast(np.array(shifts, object), axes):
        steps[arguments.axis("roll", each, x.shape)] += step
    return roll_into("roll", result, x, tuple(steps))


def roll_into(name: str, result: PMAT, x: PMAT, steps: Shape) -> PMAT:
    """`steps` has a shift for every axis."""
    source = gate.apart_from(name, x, [result])
    for at, to in _rolled_blocks(source._layout, result._layout, steps):
        copying.copy_into(name, view(result, *to), view(source, *at), broadcast=False)
    return result


@unless_formulas
@lru_cache(maxsize=256)
def _rolled_blocks(source: Layout, result: Layout, steps: Shape) -> list[tuple[Any, Any]]:
    """The layout and offset of each block, in the source and in the result."""
    return [
        (
            index("roll", source, tuple(at for at, _ in block)),
            index("roll", result, tuple(to for _, to in block)),
        )
        for block in itertools.product(*map(_moves, steps, source.shape))
    ]


def _moves(step: int, extent: int) -> list[tuple[slice, slice]]:
    """Where each part of an axis lies, and where it goes."""
    if not extent or not (step := step % extent):
        return [(slice(None), slice(None))]
    return [(slice(-step), slice(step, None)), (slice(-step, None), slice(step))]


@implements(np.pad)
def pad(x: PMAT, pad_width: Numbers, mode: Any = "constant", *, constant_values: Any = 0) -> PMAT:
    """`x` with a border of constants, or of its own elements."""
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise Unsupported(f"with mode={mode!r}")
    if isinstance(pad_width, PMAT | dict):
        raise Unsupported("unless the widths are numbers, or sequences of them")
    widths = [arguments.shape("pad", pair) for pair in np.broadcast_to(pad_width, (x.ndim, 2)).tolist()]
    inside = [slice(before, before + extent) for (before, _), extent in zip(widths, x.shape, strict=True)]
    shape = [sum(pair) + n for pair, n in zip(widths, x.shape, strict=True)]
    is_fortran = x._layout.is_dense("F") and not x._layout.is_dense("C")
    result = creation.empty(shape[::-1], x.dtype).T if is_fortran else creation.empty(shape, x.dtype)
    result[tuple(inside)] = x
    if mode == "constant":
        is_number = type(constant_values) in PYTHON_NUMBERS
        values = (
            [(constant_values,) * 2] * x.ndim if is_number else np.broadcast_to(constant_values, (x.ndim, 2))
        )
        for axis, (before, after) in enumerate(values):
            along(result, axis, slice(inside[axis].start)).fill(before)
            along(result, axis, slice(inside[axis].stop, None)).fill(after)
        return result
    for axis, (before, after) in enumerate(widths):
        if not x.shape[axis] and before + after:
            raise ValueError(
                f"pad: axis {axis} of shape {x.shape} has no elements to extend by mode {mode!r}"
            )
        lines = views.moveaxis(result[(..., *inside[axis + 1 :])], axis, 0)
        _extend(lines[before:], x.shape[axis], mode)
        _extend(lines[: len(lines) - after][::-1], x.shape[axis], mode)
    return result


def _extend(lines: PMAT, filled: int, mode: str) -> None:
    """Continue the first axis from the slices that are filled. Each copy doubles those."""
    if mode == "edge" or filled == 1:
        lines[filled:] = lines[filled - 1 : filled]
        return
    while filled < len(lines):
        source = lines[:filled] if mode == "wrap" else lines[: filled - (mode == "reflect")][::-1]
        source = source[: len(lines) - filled]
        lines[filled : filled + len(source)] = source
        filled += len(source)


@implements(np.resize)
def resize(x: PMAT, new_shape: Any) -> PMAT:
    """The elements in C order, over and over, until they fill a shape."""
    shape = arguments.shape("resize", new_shape)
    if not x.size:
        return creation.zeros(shape, x.dtype)
    return tile(x.reshape(-1), -(-math.prod(shape) // x.size))[: math.prod(shape)].reshape(shape)
