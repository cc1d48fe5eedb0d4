"""Repeating the elements of a matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmat._ir.derivatives import Adder
from pmat._ir.dtypes import FLOAT64, INT64, HostArray
from pmat._ir.kernels import Expand
from pmat._ir.layout import Layout, Shape, dense_strides
from pmat._ir.program import LineFunction
from pmat._native import extension
from pmat._ops import creation
from pmat._ops.composing import destination, flat_if_no_axis
from pmat._ops.declaration import Data
from pmat._ops.indexing import gathering, indices, masks, scattering
from pmat._ops.readback import Finder, finder, read_count
from pmat._ops.spellings import Indices, implements
from pmat._runtime import arguments, copying, views
from pmat._runtime.gate import NamedOp, Result, apply, as_matrices, as_matrix
from pmat._runtime.matrix import PMAT, view
from pmat._runtime.shortcuts import shortcut


class _Expand(NamedOp):
    """Its operands are the running total of the counts, and a vector. Its options are the total."""

    def derivative(self, g: PMAT, a: PMAT, options: int) -> Adder:
        origins = expanded(creation.arange(len(a), dtype=INT64, typ=a.typ), a, options)
        return lambda x: scattering.scatter(self.name, x, 0, [origins], g, scattering.ADD)

    def infer(self, operands: Sequence[Any], options: int) -> Result:
        return Result((options,), operands[1].dtype, "C", (INT64, operands[1].dtype))

    def prepare(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> Expand:
        return Expand(out, *operands)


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
        return _evenly(x, arguments.count("repeat", "repeats", counts), along, target)
    counts = counts if isinstance(counts, PMAT) else np.asarray(indices.host_form(counts))
    if counts.ndim != 1 or counts.dtype.kind not in "biu":
        raise TypeError(f"repeat: repeats must be a vector of integers, got {counts.dtype} {counts.shape}")
    extent = x.size if along is None else x.shape[along]
    if counts.size not in (1, extent):
        raise ValueError(f"repeat: {counts.size} counts do not match the {extent} slices of shape {x.shape}")
    total = _total(counts)
    if counts.size == 1:
        return _evenly(x, total, along, target)
    ends = _ends(x, counts)
    if along is None or x.ndim == 1:
        return expanded(flat_if_no_axis("repeat", x, None)[0], ends, total, target)
    numbers = creation.arange(extent, dtype=INT64, typ=x._layout.backend.name)
    return gathering.gather("repeat", x, along, [expanded(numbers, ends, total)], target)


def _evenly(x: PMAT, count: int, axis: int | None, target: PMAT | None) -> PMAT:
    """A copy that broadcasts along a new axis."""
    source = x._layout
    shape = tuple(extent * count if each == axis else extent for each, extent in enumerate(source.shape))
    result = destination("repeat", x, (source.size * count,) if axis is None else shape, target, source.order)
    if not (out := result._layout).size:
        return result
    step = out.strides[axis or 0]
    if axis is None:
        steps = [step * count * each for each in dense_strides(source.shape, "C")]
    else:
        steps = [*out.strides[:axis], step * count, *out.strides[axis + 1 :]]
    # Axes of one element make way for it, since NumPy limits the rank.
    source = views.squeezed(source, None)
    steps = [each for each, extent in zip(steps, x.shape, strict=True) if extent > 1]
    copies = view(result, out.viewed((count, *source.shape), (step, *steps)))
    copying.assign("repeat", copies, view(x, source))
    return result


@shortcut
def _ends(x: PMAT, counts: Any) -> PMAT:
    return masks.vector("repeat", as_matrices("repeat", (x, counts))[1], INT64).cumsum(0)


def expanded(x: PMAT, ends: PMAT, total: int, target: PMAT | None = None) -> PMAT:
    """Each element of a vector, repeated up to its place in `ends`, of which `total` is the last."""
    return apply(_Expand("repeat"), (ends, x), target, False, total)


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


def _finder_of_total(counts: Layout) -> Finder:
    is_short = indices.suit_the_extension(counts)
    return extension.total_of_counts if is_short else finder(_TOTAL, FLOAT64, counts)


def _total(counts: Any) -> int:
    if isinstance(counts, PMAT):
        total = read_count("repeat", counts, _finder_of_total)
    else:
        total = _numpy_total(counts, (0,), 0).item()
    return arguments.count("repeat", "repeats", int(counts.min() if total < 0 else total))
