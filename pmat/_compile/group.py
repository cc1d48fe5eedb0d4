"""A group: nodes that one kernel can run, because each element needs only its own line."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

from pmat._ir.dtypes import DType
from pmat._ir.graph import Graph, Node, Value, View
from pmat._ir.kernels import Fusion, LineWork
from pmat._ir.layout import Layout, Shape
from pmat._ir.program import CAST, IMAG, REAL, Operand, Positions, Step
from pmat._runtime import views

# Past these a kernel runs short of registers, and takes too long to compile.
_MOST_ARRAYS, _MOST_VALUES = 16, 160
# A reduction is slow to compile, and one that shares no value with the others saves only a launch.
_MOST_UNRELATED = 3


class _Input(NamedTuple):
    operand: Operand
    source: View | int

    @property
    def dtype(self) -> DType:
        return self.operand.dtype


class _Member(NamedTuple):
    value: int
    out: View
    """As the kernel walks it."""
    walks: list[tuple[View, View]]
    """Each view that the node touches, and the same as the kernel walks it."""


class _MisfitError(Exception):
    """The node cannot join this group."""


def space_of(node: Node) -> Layout | None:
    """The elements that the node's kernel walks, if it can be fused."""
    task = node.call.task
    if isinstance(work := task.work, LineWork):
        return work.source if work.steps and math.prod(work.source.shape[a] for a in work.axes) > 1 else None
    return None if work is None or any(isinstance(each, Positions) for each in task.operands) else task.out


class Group:
    """The kernel walks every view in the group's shape. One value for each line is a broadcast view."""

    def __init__(self, graph: Graph, space: Layout, cuts_lines: Callable[[LineWork], bool]) -> None:
        self._graph, self._cuts_lines = graph, cuts_lines
        self._backend, self._shape = space.backend, space.shape
        self._axes: Shape | None = None
        self._is_cut = False
        self._values: list[_Input | Step] = []
        self._loaded: dict[View, int] = {}
        self.members: dict[int, _Member] = {}

    def with_node(self, number: int) -> Group | None:
        """This group with the node as its last, if one kernel can run that."""
        group = copy.copy(self)
        group._values, group._loaded, group.members = [*self._values], {**self._loaded}, {**self.members}
        try:
            group._add(number, self._graph.nodes[number])
        except _MisfitError:
            return None
        fits = len(group._values) <= _MOST_VALUES and len({*group._loaded, *group.stored()}) <= _MOST_ARRAYS
        return group if fits else None

    def _add(self, number: int, node: Node) -> None:
        task, out, work = node.call.task, node.call.out, node.call.task.work
        assert work is not None
        if out.layout.backend is not self._backend:
            raise _MisfitError
        if isinstance(work, LineWork):
            self._take_lines(work)
            shape, written = self._shape, out._replace(layout=work.out.viewed(self._shape, work.out.strides))
        else:
            shape, written = out.layout.shape, self._walk(out, out.layout.shape)
            # Lines that are cut into segments have their result only once the kernel has ended.
            if self._is_cut and out.layout.size == written.layout.size:
                raise _MisfitError
        self._check_overwrite(node, written)

        values, walks, known = [], [(out, written)], len(self._values)
        for operand, source in zip(task.operands, node.inputs, strict=True):
            if isinstance(source, Value):
                walks.append((source.view, self._walk(source.view, shape)))
                values.append(self._read(source, walks[-1][1]))
            else:
                values.append(self._append(_Input(operand, source)))
        is_unrelated = isinstance(work, LineWork) and values[0] >= known
        if is_unrelated and sum(isinstance(x, Step) and x.reduces for x in self._values) >= _MOST_UNRELATED:
            raise _MisfitError
        for step in work.steps:
            values.append(self._append(step._replace(arguments=tuple(values[a] for a in step.arguments))))
        if self._values[values[-1]].dtype != (dtype := out.layout.dtype):
            values.append(self._append(Step(CAST, (values[-1],), (dtype,), dtype)))
        self.members[number] = _Member(values[-1], written, walks)

    def _take_lines(self, work: LineWork) -> None:
        if work.source.shape != self._shape or self._axes not in (None, work.axes) or self._is_cut:
            raise _MisfitError
        if self._axes is None:
            self._axes, self._is_cut = work.axes, self._cuts_lines(work)
        if self._is_cut and work.out.shape == self._shape:
            raise _MisfitError

    def _walk(self, view: View, shape: Shape) -> View:
        """The view, broadcast to a node's `shape`, as the group's kernel would walk it."""
        layout, axes = view.layout, self._axes or ()
        strides = layout.broadcast_strides(shape)
        if shape in (self._shape, tuple(1 if a in axes else n for a, n in enumerate(self._shape))):
            return view._replace(layout=layout.viewed(self._shape, strides))
        if shape == tuple(n for a, n in enumerate(self._shape) if a not in axes):
            kept = iter(strides)
            spread = tuple(0 if axis in axes else next(kept) for axis in range(len(self._shape)))
            return view._replace(layout=layout.viewed(self._shape, spread))
        is_reshape = math.prod(shape) == math.prod(self._shape)
        if is_reshape and (reshaped := views.reshaped(layout.viewed(shape, strides), self._shape, "C")):
            return view._replace(layout=reshaped)
        raise _MisfitError

    def _check_overwrite(self, node: Node, written: View) -> None:
        """Another thread might still need, or also write, what this one would overwrite."""
        for earlier in node.follows & self.members.keys():
            for view, walk in self.members[earlier].walks:
                if walk != written and self._graph.overlap(view, node.call.out):
                    raise _MisfitError

    def _read(self, value: Value, walk: View) -> int:
        """What the group has computed can be passed on only within a thread."""
        if producers := [self.members[number] for number in sorted(value.producers & self.members.keys())]:
            whole, latest = producers[-1].out, producers[-1].value
            if any(producer.out != whole for producer in producers):
                raise _MisfitError
            return latest if walk == whole else self._part(latest, whole, walk)
        if walk not in self._loaded:
            self._loaded[walk] = self._append(_Input(walk.layout, walk))
        return self._loaded[walk]

    def _part(self, value: int, whole: View, walk: View) -> int:
        """The real or the imaginary part of a complex value, if `walk` is either view of it."""
        dtype, offset = walk.layout.dtype, walk.byte_offset - whole.byte_offset
        is_part = whole.layout.dtype.kind == "c" and walk.layout is views.parts(whole.layout)
        if not is_part or walk.buffer != whole.buffer or offset not in (0, dtype.itemsize):
            raise _MisfitError
        return self._append(Step(IMAG if offset else REAL, (value,), (whole.layout.dtype,), dtype))

    def _append(self, value: _Input | Step) -> int:
        self._values.append(value)
        return len(self._values) - 1

    def stored(self) -> dict[View, int]:
        """The views that something outside the group reads, each with its last value."""
        graph, members = self._graph, self.members
        wanted = {
            member.out
            for number, member in members.items()
            if number in graph.results or not graph.consumers[number] <= members.keys()
        }
        return {member.out: member.value for member in members.values() if member.out in wanted}

    def fusion(self) -> tuple[Fusion, list[View | int]]:
        """The kernel, without the values that it need not compute, and the sources of its operands."""
        stored = self.stored()
        needed = set(stored.values())
        # Only a kernel that walks lines writes a line's output just once, and it needs a reduction to walk.
        if self._axes and any(not any(view.layout.strides[axis] for axis in self._axes) for view in stored):
            needed.add(
                next(i for i, each in enumerate(self._values) if isinstance(each, Step) and each.reduces)
            )
        for index in reversed(range(len(self._values))):
            if index in needed and isinstance(value := self._values[index], Step):
                needed.update(value.arguments)
        kept = [(index, self._values[index]) for index in sorted(needed)]
        inputs = {index: value for index, value in kept if isinstance(value, _Input)}
        steps = {index: value for index, value in kept if isinstance(value, Step)}
        number = {old: new for new, old in enumerate((*inputs, *steps))}
        fusion = Fusion(
            tuple(each.operand for each in inputs.values()),
            tuple(
                step._replace(arguments=tuple(map(number.__getitem__, step.arguments)))
                for step in steps.values()
            ),
            tuple((number[value], view.layout) for view, value in stored.items()),
            self._axes or (),
            self._is_cut,
        )
        first, *others = stored
        return fusion, [first, *(each.source for each in inputs.values()), *others]
