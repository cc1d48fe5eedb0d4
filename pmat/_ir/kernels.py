"""What a backend is asked to run: a description for each kind of kernel that is more than a program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pmat._ir.dtypes import DType
from pmat._ir.layout import Layout, Shape
from pmat._ir.program import LineFunction, Operand, Program, Step

Launch: TypeAlias = Callable[..., object]
"""Takes the target's data, then each operand's data or scalar value."""


class LineWork(NamedTuple):
    function: LineFunction
    source: Layout
    axes: Shape
    dtype: DType
    """The result's dtype. Values are rounded to it before they are cast to the target's."""
    out: Layout
    """Of the same rank as the source: a reduced axis has extent 1."""
    steps: tuple[Step, ...] = ()
    """The same work on the op's operands, in the form that fuses, if it has one."""


class Fusion(NamedTuple):
    """Steps with several outputs, of which some may be one-pass reductions along `axes`.

    All layouts have one shape. An input or output with one value for each line is broadcast along the axes.
    """

    inputs: tuple[Operand, ...]
    steps: tuple[Step, ...]
    outputs: tuple[tuple[int, Layout], ...]
    """A value, which has its layout's dtype, and where it goes."""
    axes: Shape
    is_cut: bool
    """Whether lines may be cut. There is then one reduction, on which only the outputs for lines depend."""

    @property
    def reduces(self) -> bool:
        """Whether it has to be walked by lines."""
        return any(step.reduces for step in self.steps)

    @property
    def operands(self) -> list[Operand]:
        """In the order of the launch's arguments: the first output, the inputs, and the other outputs."""
        first, *others = (layout for _, layout in self.outputs)
        return [first, *self.inputs, *others]

    @property
    def written_slots(self) -> list[int]:
        return [0, *range(len(self.inputs) + 1, len(self.operands))]

    def is_same_along_lines(self, operand: Operand) -> bool:
        return not isinstance(operand, Layout) or not any(operand.strides[axis] for axis in self.axes)

    def as_map(self) -> tuple[Program, list[Operand], Layout]:
        """The arguments for `Backend.map`, if nothing is reduced."""
        (result, out), *others = self.outputs
        extras = tuple((value, layout.dtype) for value, layout in others)
        program = Program(tuple(each.dtype for each in self.inputs), self.steps, out.dtype, result, extras)
        return program, self.operands[1:], out


class Crop(NamedTuple):
    """A batch of square images with interleaved channels, one in each column, and the size to cut."""

    source_width: int
    target_width: int
    channels: int

    @property
    def pad(self) -> int:
        return (self.source_width - self.target_width) // 2


class Correlation(NamedTuple):
    """Rank-2 layouts. The weights have odd extents, and `out` has the source's shape."""

    source: Layout
    weights: Layout
    dtype: DType
    """Each product and each partial sum is rounded to this."""
    out: Layout

    @property
    def products(self) -> int:
        return self.out.size * self.weights.size

    @property
    def fast_axis(self) -> int:
        """The axis along which the source's neighbours lie closest."""
        return int(self.source.order == "C" and self.source.shape[1] > 1)


@dataclass(frozen=True)
class Lookup:
    """Indices into one axis of a table. They are in range, but may be negative."""

    table: Layout
    axis: int
    indices: Layout
    picked: Layout
    """Shaped as the table, with the indices' axes in place of `axis`."""


@dataclass(frozen=True)
class Scatter(Lookup):
    """A lookup in a rank-2 table, by indices of rank 1 or 2. `picked` holds the values to add, broadcast."""

    product_dtype: DType
    sum_dtype: DType
