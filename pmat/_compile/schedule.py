"""From a graph to the kernels that carry it out, in order. Each node tries only a few groups."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pmat._compile.group import Group, space_of
from pmat._ir.graph import Call, Graph, Value, View
from pmat._ir.kernels import Fusion, LineWork
from pmat._ir.task import Task

_MOST_TRIED = 4
"""Of the groups that a node depends on, and again of those of its size."""


class Kernel(NamedTuple):
    calls: list[Call]
    fusion: Fusion | None
    """None for a single call, which runs as it does eagerly."""
    arguments: list[View | int]
    """What the launch takes, beginning with the target."""

    @property
    def writes(self) -> list[View]:
        call = self.calls[0]
        return self._views(self.fusion.written_slots) if self.fusion else [call.out, *call.results]

    @property
    def reads(self) -> list[View]:
        end = len(self.fusion.inputs) + 1 if self.fusion else len(self.arguments) - self.calls[0].task.results
        return self._views(range(1, end))

    def _views(self, slots: range | list[int]) -> list[View]:
        return [each for slot in slots if isinstance(each := self.arguments[slot], View)]


@dataclass(eq=False)
class _Stage:
    """A kernel in the making. It is deeper than every stage that it depends on."""

    group: Group | None
    nodes: list[int] = field(default_factory=list)
    needs: set[_Stage] = field(default_factory=set)
    depth: int = 0
    has_dependents: bool = False

    def take(self, number: int, needs: set[_Stage]) -> bool:
        # With dependents its depth is fixed, and a stage that is no shallower might be among them.
        if self.has_dependents and any(each.depth >= self.depth for each in needs - {self}):
            return False
        group = self.group and self.group.with_node(number)
        self.group = group or self.group
        return group is not None


def schedule(
    graph: Graph,
    cuts_lines: Callable[[LineWork], bool],
    fuses: Callable[[Task], bool] | None = lambda _: True,
) -> list[Kernel]:
    """`cuts_lines` says whether some lines are so few and long that a kernel should not take each whole.

    `fuses` says whether a task may share a kernel. Without it none does.
    """
    stage_of: list[_Stage] = []
    latest: dict[int, deque[_Stage]] = defaultdict(lambda: deque(maxlen=_MOST_TRIED))
    companions, constants = (_companions(graph), _constants(graph)) if fuses else ({}, set())
    first = _Stage(None)
    for number, node in enumerate(graph.nodes):
        before = node.follows | node.producers
        if number in companions and _reads_what_is_stored(graph, number, stage_of):
            before |= companions[number]
        needs = dict.fromkeys(stage_of[each] for each in sorted(before, reverse=True))
        if not (fuses and fuses(node.call.task)) or (space := space_of(node)) is None:
            stage = _Stage(None)
        elif number in constants:  # In a later kernel, it would make its readers wait for that one.
            if not first.take(number, set(needs)):
                first = _Stage(Group(graph, space, cuts_lines).with_node(number), depth=-1)
            stage = first
        else:
            deepest = sorted(needs, key=lambda each: -each.depth)[:_MOST_TRIED]
            tried = dict.fromkeys([*deepest, *reversed(latest[space.size]), *stage_of[-1:]])
            if (joined := next((each for each in tried if each.take(number, set(needs))), None)) is None:
                joined = _Stage(Group(graph, space, cuts_lines).with_node(number))
                latest[space.size].append(joined)
            stage = joined
        for earlier in needs.keys() - {stage}:
            stage.needs.add(earlier)
            earlier.has_dependents = True
            stage.depth = max(stage.depth, earlier.depth + 1)
        stage.nodes.append(number)
        stage_of.append(stage)
    return [_kernel(graph, stage) for stage in _in_order(graph, dict.fromkeys(stage_of))]


def _companions(graph: Graph) -> dict[int, set[int]]:
    """For a cheap node with one reader that it can join: the latest earlier nodes which that waits for too.

    If it waits for them as well, it is computed in its reader's kernel, and not early and stored.
    """
    found: dict[int, set[int]] = {}
    for number in reversed(range(len(graph.nodes))):
        node, readers = graph.nodes[number], graph.consumers[number]
        if len(readers) == 1 and number not in graph.results and node.call.task.is_cheap:
            (reader,) = readers
            if (space := space_of(graph.nodes[reader])) and space.size == node.call.out.layout.size:
                awaited = graph.nodes[reader].producers | found.get(reader, set())
                found[number] = set(sorted(each for each in awaited if each < number)[-_MOST_TRIED:])
    return found


def _reads_what_is_stored(graph: Graph, number: int, stage_of: list[_Stage]) -> bool:
    """Whether the node's operands of its own size are in memory in any case, and are at most two."""
    node = graph.nodes[number]
    large = {
        x for x in node.inputs if isinstance(x, Value) and x.view.layout.size == node.call.out.layout.size
    }

    def is_stored(producer: int) -> bool:
        stage, readers = stage_of[producer], sorted(graph.consumers[producer])[:_MOST_TRIED]
        is_read_elsewhere = any(stage_of[each] is not stage for each in readers if each < number)
        return not stage.group or producer in graph.results or is_read_elsewhere

    return len(large) <= 2 and all(is_stored(producer) for x in large for producer in x.producers)


def _constants(graph: Graph) -> set[int]:
    """The nodes that make one temporary number from numbers alone, as the seed of a gradient is."""
    found: set[int] = set()
    for number, node in enumerate(graph.nodes):
        out, values = node.call.out, [each for each in node.inputs if isinstance(each, Value)]
        is_number = out.layout.size == 1 and graph.tape.is_temporary(out.buffer) and not node.follows
        if is_number and all(each.producers and each.producers <= found for each in values):
            found.add(number)
    return found


def _in_order(graph: Graph, stages: Iterable[_Stage]) -> list[_Stage]:
    """Checks of values come first, with what they need, so that as little is written before one fails."""
    by_depth = sorted(stages, key=lambda stage: stage.depth)
    urgent: set[_Stage] = set()
    for stage in reversed(by_depth):
        if stage in urgent or graph.nodes[stage.nodes[0]].call.task.is_check:
            urgent |= {stage, *stage.needs}
    return sorted(by_depth, key=lambda stage: stage not in urgent)


def _kernel(graph: Graph, stage: _Stage) -> Kernel:
    calls = [graph.nodes[number].call for number in stage.nodes]
    if stage.group and len(calls) > 1:
        return Kernel(calls, *stage.group.fusion())
    return Kernel(calls, None, [calls[0].out, *calls[0].arguments])
