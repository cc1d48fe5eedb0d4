"""From a call's outline to the kernels that carry it out, in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial

from pmat._core.deferral import Task
from pmat._core.layout import Layout
from pmat._core.program import Program
from pmat._fusion.group import Group, Source, can_fuse, count_readers
from pmat._fusion.trace import Node, Outline, Window
from pmat.backends._interface import Fusion


@dataclass
class Kernel:
    names: list[str]
    task: Task
    arguments: Sequence[Source]
    """What the task's launch takes, beginning with the target."""
    writes: Sequence[Window]
    reads: Sequence[Window]
    fusion: Fusion | None = None
    first_uses: list[int] = field(default_factory=list)
    last_uses: list[int] = field(default_factory=list)
    """With `first_uses`, the lifetimes of the promised buffers."""


def _windows(sources: Sequence[Source]) -> list[Window]:
    return [source for source in sources if isinstance(source, Window)]


@lru_cache(maxsize=256)
def schedule(outline: Outline) -> list[Kernel]:
    kernels = list(_kernels(outline, _stages(outline, _forwarded(outline))))[::-1]
    users: dict[int, list[Kernel]] = {}
    for kernel in kernels:
        for buffer in {window.buffer for window in _windows(kernel.arguments)}:
            users.setdefault(buffer, []).append(kernel)
    for buffer, using in users.items():
        if outline.promised[buffer] is not None and buffer not in outline.escaping:
            using[0].first_uses.append(buffer)
            using[-1].last_uses.append(buffer)
    return kernels


def _forwarded(outline: Outline) -> list[Node]:
    """The nodes, with a temporary replaced by the memory that it is copied to, if nothing else uses that."""
    nodes = list(outline.nodes)
    for position in reversed(range(len(nodes))):
        task, out, (source, *_) = nodes[position].task, nodes[position].out, (*nodes[position].arguments, 0)
        if not (isinstance(task.work, Program) and not task.work.steps and isinstance(source, Window)):
            continue
        if not (
            outline.promised[source.buffer] is source.layout is out.layout
            and outline.promised[out.buffer] is None
        ):
            continue
        earlier, later = (_touched(part) for part in (nodes[:position], nodes[position + 1 :]))
        is_shared = out.buffer in earlier or any(out.buffer in pair for pair in outline.clashes)
        if not (is_shared or source.buffer in later or source.buffer in outline.escaping):
            nodes[: position + 1] = [_moved(node, source.buffer, out.buffer) for node in nodes[:position]]
    return nodes


def _touched(nodes: Sequence[Node]) -> set[int]:
    return {window.buffer for node in nodes for window in _windows((node.out, *node.arguments))}


def _moved(node: Node, old: int, new: int) -> Node:
    def move(window: Window) -> Window:
        return window._replace(buffer=new) if window.buffer == old else window

    arguments = tuple(move(each) if isinstance(each, Window) else each for each in node.arguments)
    return Node(node.task, move(node.out), arguments)


def _members(stage: Group | Node) -> list[Node]:
    return stage.nodes if isinstance(stage, Group) else [stage]


def _stages(outline: Outline, nodes: Sequence[Node]) -> list[Group | Node]:
    """Each node goes as early as it may, so that small side computations do not split a large group."""

    def conflict(first: Node, second: Node) -> bool:
        return any(
            outline.overlap(first.out, each) for each in _windows((second.out, *second.arguments))
        ) or any(outline.overlap(second.out, each) for each in _windows(first.arguments))

    stages: list[Group | Node] = []
    readers = count_readers(nodes)
    for node in nodes:
        last = len(stages) - 1
        while last >= 0 and not any(conflict(member, node) for member in reversed(_members(stages[last]))):
            last -= 1
        if not can_fuse(node):
            stages.insert(last + 1, node)
        elif not any(isinstance(stage, Group) and stage.add(node) for stage in stages[max(last, 0) :]):
            group = Group(outline, readers, node)
            stages.insert(last + 1, group if group.add(node) else node)
    return stages


def _kernels(outline: Outline, stages: Sequence[Group | Node]) -> Iterator[Kernel]:
    """Last first, since what must be stored depends on what is read later."""
    wanted = {buffer for buffer, layout in enumerate(outline.promised) if layout is None} | outline.escaping
    for stage in reversed(stages):
        if isinstance(stage, Node):
            kernel = _alone(stage)
        elif not (stored := [window for window in stage.written() if window.buffer in wanted]):
            continue
        else:
            kernel = _alone(stage.nodes[0]) if len(stage.nodes) == 1 else _fused(stage, stored)
        wanted |= {window.buffer for window in kernel.reads}
        yield kernel


def _alone(node: Node) -> Kernel:
    reads = _windows(node.arguments) + ([] if node.task.work else [node.out])
    return Kernel([node.task.name], node.task, (node.out, *node.arguments), [node.out], reads)


def _fused(group: Group, stored: list[Window]) -> Kernel:
    fusion, sources = group.fusion(stored)
    out: Layout = stored[0].layout
    names = [node.task.name for node in group.nodes]
    task = Task(f"fuse({', '.join(names)})", out, fusion.inputs, partial(out.backend.fused, fusion))
    arguments = (stored[0], *sources, *stored[1:])
    return Kernel(names, task, arguments, stored, _windows(sources), fusion)
