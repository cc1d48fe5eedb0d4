"""A fused call as a graph of values. It holds no address or number, so it serves every call of its form.

Each node writes a view of a buffer, which makes a new version of those elements. A new result, an in-place
op, a `target=` and an assignment differ only in the buffer. A value is a view together with the nodes whose
writes it sees. Overlap is settled here, exactly and once, so later passes follow edges and compare no memory.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pmat._ir import memory
from pmat._ir.layout import Layout
from pmat._ir.task import Task


class View(NamedTuple):
    """Some elements of a buffer."""

    buffer: int
    byte_offset: int
    layout: Layout


class Call(NamedTuple):
    """One op, as it was traced."""

    task: Task
    out: View
    arguments: tuple[View | int, ...]
    """A number is a place in the trace's list of scalars."""

    @property
    def views(self) -> list[View]:
        return [self.out, *(each for each in self.arguments if isinstance(each, View))]

    @property
    def results(self) -> list[View]:
        """The arguments that it writes, besides `out`."""
        return self.views[-self.task.results :] if self.task.results else []


class Tape(NamedTuple):
    """The ops in the order in which they were called: what a trace records, and a graph is made from."""

    calls: tuple[Call, ...]
    buffers: tuple[Layout | None, ...]
    """The layout of each buffer that the call makes. Memory that existed has None for each address."""
    escaping: frozenset[int]
    """The buffers that the call makes and that outlive it."""
    aliases: frozenset[tuple[View, View]]
    """The views of different existing buffers that share elements."""
    equal_scalars: tuple[int, ...] = ()
    """For each scalar, the first that equals it in every call. Only a replay knows that."""

    def is_temporary(self, buffer: int) -> bool:
        return self.buffers[buffer] is not None and buffer not in self.escaping

    def aliased_buffers(self) -> defaultdict[int, set[int]]:
        """For each buffer, the others that share elements with it."""
        aliased: defaultdict[int, set[int]] = defaultdict(set)
        for first, second in self.aliases:
            aliased[first.buffer].add(second.buffer)
            aliased[second.buffer].add(first.buffer)
        return aliased


class Value(NamedTuple):
    view: View
    producers: frozenset[int]
    """The nodes that wrote its elements. Any other element is as it was before the call."""


class Node(NamedTuple):
    call: Call
    inputs: tuple[Value | int, ...]
    prior: Value | None
    """The version of the output that the task updates, if it does not simply replace it."""
    follows: frozenset[int]
    """The nodes that read or wrote the version that this one replaces."""

    @property
    def producers(self) -> set[int]:
        values = (each for each in (*self.inputs, self.prior) if isinstance(each, Value))
        return {node for value in values for node in value.producers}


class Graph:
    """Nodes are numbered in an order in which they can run."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.nodes: list[Node] = []
        self._overlapping: dict[View, set[View]] = defaultdict(set)
        for first, second in (*tape.aliases, *_overlaps_within_buffers(tape.calls)):
            self._overlapping[first].add(second)
            self._overlapping[second].add(first)

        self._writer: dict[View, int] = {}
        self._readers: dict[View, list[int]] = defaultdict(list)
        for call in tape.calls:
            self._add(call)

        self.results = {node for view, node in self._writer.items() if not tape.is_temporary(view.buffer)}
        """The nodes whose writes can be seen once the call has returned."""
        self.consumers: list[set[int]] = [set() for _ in self.nodes]
        for number, node in enumerate(self.nodes):
            for producer in node.producers:
                self.consumers[producer].add(number)

    def overlap(self, first: View, second: View) -> bool:
        return first == second or second in self._overlapping[first]

    def _add(self, call: Call) -> None:
        number, out = len(self.nodes), call.out
        inputs = tuple(self._value(each) if isinstance(each, View) else each for each in call.arguments)
        replaced, since = self._value(out), self._writer.get(out, -1)
        readers = (node for view in (out, *self._overlapping[out]) for node in self._readers[view])
        follows = replaced.producers | {node for node in readers if node > since}
        self.nodes.append(Node(call, inputs, None if call.task.work else replaced, follows))

        for view in call.views[1:]:
            self._readers[view].append(number)
        self._writer.update(dict.fromkeys([out, *call.results], number))
        self._readers[out].clear()

    def _value(self, view: View) -> Value:
        since = self._writer.get(view, 0)  # A write of this very view hides all earlier ones.
        writers = (self._writer.get(each, -1) for each in (view, *self._overlapping[view]))
        return Value(view, frozenset(node for node in writers if node >= since))


def _overlaps_within_buffers(calls: Iterable[Call]) -> Iterator[tuple[View, View]]:
    by_buffer: dict[int, dict[View, tuple[int, Layout]]] = defaultdict(dict)
    for call in calls:
        for view in call.views:
            by_buffer[view.buffer][view] = view.byte_offset, view.layout
    for regions in by_buffer.values():
        yield from memory.overlapping_pairs(regions)
