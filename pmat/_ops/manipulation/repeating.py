"""Repeating the elements of a matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout, dense_strides
from pmat._ops.indexing import gathering, indices
from pmat._runtime import arguments, transfer, views
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT


class _Repeat(NamedOp):
    """A broadcast copy along a new axis. Its options are the count, and the axis or None."""

    def infer(self, operands: Sequence[Any], options: tuple[int, int | None]) -> Result:
        (source,), (count, axis) = operands, options
        shape = tuple(extent * count if each == axis else extent for each, extent in enumerate(source.shape))
        return Result(
            (source.size * count,) if axis is None else shape, source.dtype, source.order, (source.dtype,)
        )

    def prepare(
        self, operands: Sequence[Any], options: tuple[int, int | None], result: Result, out: Layout
    ) -> Launch:
        (source,), (count, axis) = operands, options
        step = out.strides[axis or 0]
        if axis is None:
            new, strides = (
                len(source.shape),
                [step * count * each for each in dense_strides(source.shape, "C")],
            )
        else:
            new, strides = axis + 1, [*out.strides[:axis], step * count, *out.strides[axis + 1 :]]
        shape = (*source.shape[:new], count, *source.shape[new:])
        spread = source.viewed(shape, (*source.strides[:new], 0, *source.strides[new:]))
        split = out.viewed(shape, (*strides[:new], step, *strides[new:]))
        # The new axis could be one more than NumPy allows.
        spread, split = views.squeezed(spread, None), views.squeezed(split, None)
        copy, view = transfer.copier(spread, split), out.backend.view
        return lambda target, data: copy(view(target, split, 0), view(data, spread, 0))


_REPEAT = _Repeat("repeat")


def repeat(
    x: PMAT, repeats: int | Sequence[int], axis: int | None = None, *, target: PMAT | None = None
) -> PMAT:
    """Each element, or each slice along an axis, several times over.

    Args:
        x: The matrix.
        repeats: One count, or a count for each.
        axis: `None` repeats the elements in C order, and gives a vector.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: A count is negative, or there are too many or too few. The target has another shape or
            backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([1, 2]).repeat([2, 1]).tolist()
        [1, 1, 2]
    """
    along = None if axis is None else arguments.axis("repeat", axis, x.shape)
    # The counts decide the shape, so they are needed on the host.
    given = np.asarray(repeats) if getattr(repeats, "shape", ()) else repeats
    counts = arguments.integers("repeat", "repeats", given)
    if min(counts, default=0) < 0:
        raise ValueError(f"repeat: repeats must not be negative, got {min(counts)}")
    if len(counts) == 1:
        return apply(_REPEAT, (x,), target, False, (counts[0], along))
    extent = math.prod(x.shape) if along is None else x.shape[along]
    if len(counts) != extent:
        raise ValueError(f"repeat: {len(counts)} counts do not match the {extent} slices of shape {x.shape}")
    chosen = indices.beside("repeat", x, np.repeat(np.arange(extent), np.array(counts, np.int64)))
    return gathering.take("repeat", x.reshape(-1) if along is None else x, chosen, along or 0, target)
