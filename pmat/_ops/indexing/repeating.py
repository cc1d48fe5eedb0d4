"""Repeating the elements of a matrix."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pmat._ir.derivatives import Adder
from pmat._ir.dtypes import FLOAT64, INT64, HostArray
from pmat._ir.kernels import Expand, Launch
from pmat._ir.layout import Layout, Shape, dense_strides
from pmat._ir.program import LineFunction
from pmat._ops import creation
from pmat._ops.composing import flat_if_no_axis
from pmat._ops.declaration import Data
from pmat._ops.indexing import gathering, indices, masks, scattering
from pmat._ops.readback import finder, read_count
from pmat._ops.spellings import Indices, implements
from pmat._runtime import arguments, transfer, views
from pmat._runtime.gate import NamedOp, Result, apply, as_matrices, as_matrix
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import shortcut


class _Repeat(NamedOp):
    """A broadcast copy along a new axis. Its options are the count, and the axis or None."""

    def derivative(self, g: PMAT, layouts: Sequence[Layout], options: tuple[int, int | None]) -> PMAT:
        shape, (count, axis) = layouts[0].shape, options
        new = len(shape) if axis is None else axis + 1
        return g.reshape((*shape[:new], count, *shape[new:])).sum(new)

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


class _Expand(NamedOp):
    """Its operands are the running total of the counts, and a vector. Its options are the total."""

    def derivative(self, g: PMAT, a: PMAT, options: int) -> Adder:
        origins = expanded(creation.arange(len(a), dtype=INT64, typ=a.typ), a, options)
        return lambda x: scattering.scatter(self.name, x, 0, [origins], g, scattering.ADD)

    def infer(self, operands: Sequence[Any], options: int) -> Result:
        return Result((options,), operands[1].dtype, "C", (INT64, operands[1].dtype))

    def prepare(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> Expand:
        return Expand(out, *operands)


_REPEAT, _EXPAND = _Repeat("repeat"), _Expand("repeat")


@implements(np.repeat)
def repeat(x: Data, repeats: Indices, axis: int | None = None, *, target: PMAT | None = None) -> PMAT:
    """Each element, or each slice along an axis, several times over.

    Args:
        x: A matrix, or host data.
        repeats: One count, or a count for each. Of a matrix, the total is read back.
        axis: `None` repeats the elements in C order, and gives a vector.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: A count is negative, or there are too many or too few. The target has another shape or
            backend, or is read-only.
        TypeError: The counts are not integers, or are a matrix inside a fused function. The result cannot be
            cast to the target's dtype.

    Example:
        >>> PMAT([1, 2]).repeat([2, 1]).tolist()
        [1, 1, 2]
    """
    x = as_matrix("repeat", x, repeats if isinstance(repeats, PMAT) else target)
    along = None if axis is None else arguments.axis("repeat", axis, x.shape)
    counts = arguments.as_number("repeat", repeats)
    if not hasattr(counts, "__len__"):
        return apply(
            _REPEAT, (x,), target, False, (_count(arguments.integer("repeat", "repeats", counts)), along)
        )
    counts = counts if isinstance(counts, PMAT) else np.asarray(indices.host_form(counts))
    if counts.ndim != 1 or counts.dtype.kind not in "biu":
        raise TypeError(f"repeat: repeats must be a vector of integers, got {counts.dtype} {counts.shape}")
    extent = x.size if along is None else x.shape[along]
    if counts.size not in (1, extent):
        raise ValueError(f"repeat: {counts.size} counts do not match the {extent} slices of shape {x.shape}")
    total = _total(counts)
    if counts.size == 1:
        return apply(_REPEAT, (x,), target, False, (total, along))
    ends = _ends(x, counts)
    if along is None or x.ndim == 1:
        return expanded(flat_if_no_axis("repeat", x, None)[0], ends, total, target)
    numbers = creation.arange(extent, dtype=INT64, typ=x._layout.backend.name)
    return gathering.gather("repeat", x, along, [expanded(numbers, ends, total)], target)


@shortcut
def _ends(x: PMAT, counts: Any) -> PMAT:
    return masks.vector("repeat", as_matrices("repeat", (x, counts))[1], INT64).cumsum(0)


def expanded(x: PMAT, ends: PMAT, total: int, target: PMAT | None = None) -> PMAT:
    """Each element of a vector, repeated up to its place in `ends`, of which `total` is the last."""
    return apply(_EXPAND, (ends, x), target, False, total)


def _count(count: int) -> int:
    if count < 0:
        raise ValueError(f"repeat: repeats must not be negative, got {count}")
    return count


def _numpy_total(counts: HostArray, axes: Shape, ddof: float) -> Any:
    total = np.add.reduce(counts, axes, FLOAT64, keepdims=True)
    return total if np.minimum.reduce(counts, None, initial=0) == 0 else total - np.inf


_TOTAL = LineFunction(
    "repeat",
    _numpy_total,
    "pm::TotalOfCounts",
    header="ops/counts.h",
    error=lambda lines: lines.adding(lines.total(lines.terms)),
)


def _total(counts: Any) -> int:
    if isinstance(counts, PMAT):
        total = read_count("repeat", counts, partial(finder, _TOTAL, INT64))
    else:
        total = _numpy_total(counts, (0,), 0).item()
    return _count(int(counts.min() if total < 0 else total))
