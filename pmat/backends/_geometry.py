"""Shapes and strides, boiled down to the fewest axes that a kernel has to walk."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pmat._ir.kernels import Fusion, LineWork, Scatter
from pmat._ir.layout import Layout, Shape, dense_strides
from pmat._ir.program import Operand, Scalar


class Axis(NamedTuple):
    extent: int
    strides: Shape
    """One for each operand, in elements."""

    def pace(self, operand: int = 0) -> float:
        """How far apart the operand's neighbours lie. An axis that does not move it counts as slowest."""
        return abs(self.strides[operand]) or math.inf


def pieces(total: int, piece: int) -> int:
    return -(-total // piece)


def coalesce(shape: Shape, strides: Sequence[Shape]) -> list[Axis]:
    """At least one axis, fastest first for the first operand, with neighbours merged where all allow it."""
    axes = [
        Axis(extent, tuple(each[axis] for each in strides)) for axis, extent in enumerate(shape) if extent > 1
    ]
    merged: list[Axis] = []
    for axis in sorted(axes, key=Axis.pace):
        if merged and axis.strides == tuple(stride * merged[-1].extent for stride in merged[-1].strides):
            merged[-1] = Axis(merged[-1].extent * axis.extent, merged[-1].strides)
        else:
            merged.append(axis)
    return merged or [Axis(1, (0,) * len(strides))]


def map_axes(operands: Sequence[Operand], out: Layout) -> list[Axis]:
    """The axes of an elementwise kernel. The target is operand 0."""
    still = (0,) * len(out.shape)
    inputs = [still if isinstance(each, Scalar) else each.broadcast_strides(out.shape) for each in operands]
    return coalesce(out.shape, [out.strides, *inputs])


def crossing_axis(axes: Sequence[Axis], operand: int) -> int | None:
    """The operand's fastest axis, if walking the target's fastest would jump about in its memory."""
    fastest = min(range(len(axes)), key=lambda axis: axes[axis].pace(operand))
    return fastest if fastest and axes[0].strides[operand] else None


@dataclass(frozen=True)
class Lines:
    """Axes have the source's stride, then the target's. Along reduced axes the second counts positions."""

    kept: list[Axis]
    reduced: list[Axis]

    @property
    def count(self) -> int:
        return math.prod(axis.extent for axis in self.kept)

    @property
    def length(self) -> int:
        return math.prod(axis.extent for axis in self.reduced)

    @property
    def run_along_memory(self) -> bool:
        return self.reduced[0].pace() <= self.kept[0].pace()


def _lines(shape: Shape, axes: Shape, sides: Sequence[Shape]) -> Lines:
    def along(chosen: Sequence[int]) -> list[Axis]:
        extents, *strides = (tuple(values[axis] for axis in chosen) for values in (shape, *sides))
        return coalesce(extents, strides)

    return Lines(kept=along([axis for axis in range(len(shape)) if axis not in axes]), reduced=along(axes))


def lines(work: LineWork, *, is_scan: bool) -> Lines:
    shape, second = work.source.shape, list(work.out.strides)
    if work.function.positional and not is_scan:
        for axis, stride in zip(
            work.axes, dense_strides(tuple(shape[a] for a in work.axes), "C"), strict=True
        ):
            second[axis] = stride
    return _lines(shape, work.axes, [work.source.strides, tuple(second)])


def fused_lines(fusion: Fusion) -> Lines:
    """The first strides are those of the largest operand, which sets the order. Each operand's follow."""
    shape = fusion.outputs[0][1].shape
    strides = [each.strides if isinstance(each, Layout) else (0,) * len(shape) for each in fusion.operands]
    largest = max([*strides[1:], strides[0]], key=lambda each: sum(map(bool, each)))
    return _lines(shape, fusion.axes, [largest, *strides])


@dataclass(frozen=True)
class Slices:
    """A scatter's table as `count` slices, `stride` apart."""

    count: int
    stride: int
    within: Axis
    """With the strides of the table and the values."""
    indices: tuple[Axis, Axis]
    """With the strides of the indices and the values. They are walked in order, the first axis fastest."""

    @property
    def lie_together(self) -> bool:
        """Whether a slice's elements are nearer to each other than to the next slice's."""
        return self.within.extent == 1 or not self.stride or self.within.pace() < abs(self.stride)


def slices(work: Scatter) -> Slices:
    table, indices, axis = work.table, work.indices, work.axis
    within, *along_indices = (
        work.picked.strides if axis else work.picked.strides[-1:] + work.picked.strides[:-1]
    )
    axes = [
        Axis(n, pair)
        for n, pair in zip(indices.shape, zip(indices.strides, along_indices, strict=True), strict=True)
    ]
    return Slices(
        table.shape[axis],
        table.strides[axis],
        Axis(table.shape[1 - axis], (table.strides[1 - axis], within)),
        (axes[-1], axes[0] if len(axes) == 2 else Axis(1, (0, 0))),
    )
