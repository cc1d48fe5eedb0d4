"""The record of one call, and its outline, which has no addresses or values and so can key a schedule."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from pmat._core import memory
from pmat._core.deferral import Pending, Promise, Task
from pmat._core.layout import Layout
from pmat._core.matrix import Matrix, overlap

_byte_bounds = lru_cache(maxsize=4096)(Layout.byte_bounds)


class Window(NamedTuple):
    """Some elements of a buffer."""

    buffer: int
    byte_offset: int
    layout: Layout


class Node(NamedTuple):
    task: Task
    out: Window
    arguments: tuple[Window | int, ...]
    """A number is a place in the call's list of scalars."""


class Outline(NamedTuple):
    nodes: tuple[Node, ...]
    promised: tuple[Layout | None, ...]
    """Each buffer's layout, if it is yet to be allocated. Real memory is one buffer for each address."""
    escaping: frozenset[int]
    """The promised buffers that outlive the call."""
    clashes: frozenset[tuple[int, int]]
    """The pairs of real buffers that overlap, where either is written."""

    def overlap(self, first: Window, second: Window) -> bool:
        if first.buffer != second.buffer:
            return (first.buffer, second.buffer) in self.clashes
        return memory.regions_overlap(first.byte_offset, first.layout, second.byte_offset, second.layout)


class Trace:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.scalars: list[Any] = []
        self.buffers: list[Any] = []
        """A `Promise`, or real data."""
        self._numbers: dict[object, int] = {}
        self._real: dict[Window, Any] = {}

    def promise(self, layout: Layout) -> Pending:
        promise = Promise(layout)
        self._number(promise, promise)
        return Pending(promise)

    def _number(self, key: object, buffer: Any) -> int:
        number = self._numbers.setdefault(key, len(self.buffers))
        if number == len(self.buffers):
            self.buffers.append(buffer)
        return number

    def _window(self, data: Any, layout: Layout) -> Window:
        if type(data) is Pending:
            return Window(self._numbers[data.promise], data.byte_offset, layout)
        key = layout.backend.own_block(data)[0], layout.backend.address(data)
        window = Window(self._number(key, data), 0, layout)
        self._real[window] = data
        return window

    def record(self, task: Task, out: Any, arguments: Sequence[Any]) -> None:
        if not task.out.size:
            return
        references: list[Window | int] = []
        for operand, argument in zip(task.operands, arguments, strict=True):
            if type(operand) is Layout:
                references.append(self._window(argument, operand))
            else:
                references.append(len(self.scalars))
                self.scalars.append(argument)
        self.nodes.append(Node(task, self._window(out, task.out), tuple(references)))

    def may_change(self, matrix: Matrix) -> bool:
        data, layout = matrix._storage, matrix._layout
        written = (node.out for node in self.nodes if node.out in self._real)
        return type(data) is Pending or any(overlap(data, layout, self._real[w], w.layout) for w in written)

    def data_of(self, window: Window, buffers: Sequence[Any]) -> Any:
        if (data := self._real.get(window)) is not None:
            return data
        return window.layout.backend.view(buffers[window.buffer], window.layout, window.byte_offset)

    def _clashes(self) -> set[tuple[int, int]]:
        """In order of address, a window need be compared only with those that reach up to it."""
        written = {node.out for node in self.nodes}
        spans = []
        for window, data in self._real.items():
            address, (low, high) = window.layout.backend.address(data), _byte_bounds(window.layout)
            spans.append((address + low, address + high, window, data))
        spans.sort(key=itemgetter(0))
        clashes: set[tuple[int, int]] = set()
        for position, (_, end, window, data) in enumerate(spans):
            for start, _, other, other_data in itertools.islice(spans, position + 1, None):
                if start >= end:
                    break
                matters = other.buffer != window.buffer and (window in written or other in written)
                if matters and overlap(data, window.layout, other_data, other.layout):
                    clashes |= {(window.buffer, other.buffer), (other.buffer, window.buffer)}
        return clashes

    def outline(self) -> Outline:
        promised = tuple(each.layout if type(each) is Promise else None for each in self.buffers)
        escaping = (
            number
            for number, each in enumerate(self.buffers)
            if type(each) is Promise and any(holder() is not None for holder in each.holders)
        )
        return Outline(tuple(self.nodes), promised, frozenset(escaping), frozenset(self._clashes()))
