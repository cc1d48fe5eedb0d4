"""A group: traced steps that one kernel can run, because each element needs only its own line."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pmat._core import dtypes, views
from pmat._core.dtypes import DType
from pmat._core.layout import Layout, Shape
from pmat._core.program import CAST, Function, LineFunction, Operand, Positions, Program, Scalar, Step
from pmat._fusion.recipes import ONE_PASS, RECIPES
from pmat._fusion.trace import Node, Outline, Window
from pmat.backends._interface import Fusion, LineWork

# Past these a kernel runs short of registers, and takes too long to compile.
_MOST_ARRAYS, _MOST_VALUES = 16, 160

Source = Window | int | float
"""Where an input comes from: a window, a place among the call's scalars, or a constant."""


@dataclass(frozen=True)
class _Input:
    operand: Operand
    source: Source

    @property
    def dtype(self) -> DType:
        return self.operand.dtype


class _MisfitError(Exception):
    """The node cannot join this group."""


def _is_reduction(value: _Input | Step) -> bool:
    return isinstance(value, Step) and isinstance(value.function, LineFunction)


def count_readers(nodes: Iterable[Node]) -> Counter[int]:
    return Counter(each.buffer for node in nodes for each in node.arguments if isinstance(each, Window))


def can_fuse(node: Node) -> bool:
    work = node.task.work
    if isinstance(work, LineWork):
        return work.function.name in RECIPES and math.prod(work.source.shape[a] for a in work.axes) > 1
    return work is not None and not any(isinstance(each, Positions) for each in node.task.operands)


class Group:
    """Its windows all have the group's shape. One value for each line is a window that is broadcast."""

    def __init__(self, outline: Outline, readers: Counter[int], first: Node) -> None:
        """`readers` counts how often the whole call reads each buffer."""
        self._outline, self._readers = outline, readers
        space = first.task.work.source if isinstance(first.task.work, LineWork) else first.out.layout
        self._backend, self._shape = space.backend, space.shape
        self._axes: Shape | None = None
        self._is_cut = False
        self._values: list[_Input | Step] = []
        self._loaded: dict[Window, int] = {}
        self._written: dict[Window, int] = {}
        self.nodes: list[Node] = []

    def add(self, node: Node) -> bool:
        """Take the node in as the last step, or return False and stay unchanged."""
        before = self._axes, self._is_cut, self._values.copy(), self._loaded.copy(), self._written.copy()
        try:
            self._add(node)
        except _MisfitError:
            self._axes, self._is_cut, self._values, self._loaded, self._written = before
            return False
        self.nodes.append(node)
        return True

    def _add(self, node: Node) -> None:
        work = node.task.work
        if node.out.layout.backend is not self._backend:
            raise _MisfitError
        if isinstance(work, LineWork):
            value, out = self._add_lines(node, work)
        else:
            assert work is not None
            value, out = self._add_program(node, work)
        # Another thread might still need, or also write, what this one would overwrite.
        self._check_apart(out, (*self._loaded, *self._written))
        self._written[out] = self._cast(value, out.layout.dtype)
        if self._count_arrays(node) > _MOST_ARRAYS or len(self._values) > _MOST_VALUES:
            raise _MisfitError

    def _count_arrays(self, node: Node) -> int:
        """Those loaded, and those that would be stored if the group ended with `node`."""
        outline, read_here = self._outline, count_readers([*self.nodes, node])
        stored = {
            window
            for window in self._written
            if outline.promised[window.buffer] is None
            or window.buffer in outline.escaping
            or self._readers[window.buffer] > read_here[window.buffer]
        }
        return len({*self._loaded, *stored})

    def _add_program(self, node: Node, program: Program) -> tuple[int, Window]:
        shape = node.out.layout.shape
        values = [
            self._read(self._embedded(source, shape))
            if isinstance(source, Window)
            else self._input(operand, source)
            for operand, source in zip(node.task.operands, node.arguments, strict=True)
        ]
        out = self._embedded(node.out, shape)
        if (
            self._is_cut
            and out.layout.size == node.out.layout.size
            and any(map(self._follows_reduction, values))
        ):
            raise _MisfitError
        for step in program.steps:
            arguments = (values[index] for index in step.arguments)
            values.append(
                self.step(step.function, step.dtype, *arguments, argument_dtypes=step.argument_dtypes)
            )
        return values[-1], out

    def _add_lines(self, node: Node, work: LineWork) -> tuple[int, Window]:
        if work.source.shape != self._shape or self._axes not in (None, work.axes) or self._is_cut:
            raise _MisfitError
        if self._axes is None:
            # Lines that are cut into segments have their result only once the kernel has ended.
            self._axes, self._is_cut = work.axes, self._backend.cuts_lines(work)
        if self._is_cut and work.function.name not in ONE_PASS:
            raise _MisfitError
        source, *scalars = node.arguments
        assert isinstance(source, Window)
        extras = [self._input(*pair) for pair in zip(node.task.operands[1:], scalars, strict=True)]
        value = RECIPES[work.function.name](self, work, self._read(source), extras)
        return self._cast(value, work.dtype), node.out._replace(
            layout=work.out.viewed(self._shape, work.out.strides)
        )

    def _embedded(self, window: Window, shape: Shape) -> Window:
        """The window, broadcast to a step's `shape`, as the group's kernel would walk it."""
        layout, axes = window.layout, self._axes or ()
        strides = layout.broadcast_strides(shape)
        if shape in (self._shape, tuple(1 if a in axes else n for a, n in enumerate(self._shape))):
            return window._replace(layout=layout.viewed(self._shape, strides))
        if shape == tuple(n for a, n in enumerate(self._shape) if a not in axes):
            kept = iter(strides)
            spread = tuple(0 if axis in axes else next(kept) for axis in range(len(self._shape)))
            return window._replace(layout=layout.viewed(self._shape, spread))
        is_reshape = math.prod(shape) == math.prod(self._shape)
        if is_reshape and (reshaped := views.reshaped(layout.viewed(shape, strides), self._shape, "C")):
            return window._replace(layout=reshaped)
        raise _MisfitError

    def _read(self, window: Window) -> int:
        if window in self._written:
            return self._written[window]
        self._check_apart(window, self._written)
        if window not in self._loaded:
            self._loaded[window] = self._input(window.layout, window)
        return self._loaded[window]

    def _check_apart(self, window: Window, others: Iterable[Window]) -> None:
        if any(other != window and self._outline.overlap(other, window) for other in others):
            raise _MisfitError

    def _follows_reduction(self, value: int) -> bool:
        tainted: set[int] = set()
        for index, each in enumerate(self._values):
            if _is_reduction(each) or (isinstance(each, Step) and tainted & {*each.arguments}):
                tainted.add(index)
        return value in tainted

    def _input(self, operand: Operand, source: Source) -> int:
        self._values.append(_Input(operand, source))
        return len(self._values) - 1

    def _cast(self, value: int, dtype: DType) -> int:
        return value if self._values[value].dtype == dtype else self.step(CAST, dtype, value)

    def step(
        self, function: Function, dtype: DType, *arguments: int, argument_dtypes: tuple[DType, ...] = ()
    ) -> int:
        self._values.append(Step(function, arguments, argument_dtypes or (dtype,) * len(arguments), dtype))
        return len(self._values) - 1

    def constant(self, value: float) -> int:
        return self._input(Scalar(dtypes.FLOAT64), float(value))

    def written(self) -> list[Window]:
        return list(self._written)

    def fusion(self, stored: list[Window]) -> tuple[Fusion, list[Source]]:
        """The kernel that computes only what the `stored` windows need, and the sources of its inputs."""
        needed = {self._written[window] for window in stored}
        # Only a kernel that walks lines writes a line's output just once, and it needs a reduction to walk.
        if self._axes and any(not any(w.layout.strides[axis] for axis in self._axes) for w in stored):
            needed.add(next(i for i, value in enumerate(self._values) if _is_reduction(value)))
        for index in reversed(range(len(self._values))):
            if index in needed and isinstance(value := self._values[index], Step):
                needed.update(value.arguments)
        kept = [(index, self._values[index]) for index in sorted(needed)]
        inputs = {index: value for index, value in kept if isinstance(value, _Input)}
        steps = {index: value for index, value in kept if isinstance(value, Step)}
        number = {old: new for new, old in enumerate((*inputs, *steps))}
        outputs: list[tuple[int, Layout]] = [
            (number[self._written[window]], window.layout) for window in stored
        ]
        fusion = Fusion(
            tuple(each.operand for each in inputs.values()),
            tuple(
                step._replace(arguments=tuple(number[a] for a in step.arguments)) for step in steps.values()
            ),
            tuple(outputs),
            self._axes or (),
            self._is_cut,
        )
        return fusion, [each.source for each in inputs.values()]
