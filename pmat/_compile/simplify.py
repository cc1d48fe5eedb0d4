"""Passes that take needless work out of a call before it is scheduled."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable

from pmat._ir.graph import Call, Graph, Tape, View
from pmat._ir.program import Program


def simplified(tape: Tape) -> Graph:
    return _without_dead_nodes(Graph(_without_final_copies(_without_repeats(_without_idle_copies(tape)))))


def _without_idle_copies(tape: Tape) -> Tape:
    """A temporary copy is read from its source instead, if neither is written while it is in use."""
    writes: dict[int, list[int]] = defaultdict(list)
    views: dict[int, set[View]] = defaultdict(set)
    aliased = tape.aliased_buffers()
    last_use: dict[int, int] = {}
    for number, call in enumerate(tape.calls):
        for view in (call.out, *call.results):
            writes[view.buffer].append(number)
        for view in call.views:
            views[view.buffer].add(view)
            last_use[view.buffer] = number

    sources: dict[int, View] = {}

    def moved(view: View) -> View:
        return _rehomed(sources, view)

    for number, call in enumerate(tape.calls):
        source, (buffer, _, layout) = _source_of_copy(call), call.out
        if source is None or not tape.is_temporary(buffer) or writes[buffer] != [number]:
            continue
        is_alike = (source.layout.shape, source.layout.strides) == (layout.shape, layout.strides)
        # A view in a wider dtype may rely on the copy's alignment.
        dtypes = {each.layout.dtype for each in (source, *views[buffer])}
        if not is_alike or len(dtypes) > 1 or tape.buffers[buffer] is not layout:
            continue
        source = moved(source)
        rivals = (writes[each] for each in (source.buffer, *aliased[source.buffer]))
        if all(bisect_right(each, number) == bisect_right(each, last_use[buffer]) for each in rivals):
            sources[buffer] = source
    if not sources:
        return tape

    # What stands for a part of a view is taken to overlap whatever that does.
    parts = {view: {view} for pair in tape.aliases for view in pair}
    for buffer, source in sources.items():
        for view in parts:
            if view.buffer == source.buffer:
                parts[view].update(map(moved, views[buffer]))
    aliases = frozenset((a, b) for first, second in tape.aliases for a in parts[first] for b in parts[second])
    kept = (call for call in tape.calls if call.out.buffer not in sources)
    return tape._replace(calls=_moved(kept, moved), aliases=aliases)


def _without_repeats(tape: Tape) -> Tape:
    """Common subexpressions, by value numbering. A cheap one is computed again, which saves storing it."""
    aliased = tape.aliased_buffers()
    writes = Counter(
        x.buffer for call in tape.calls if not call.task.is_check for x in (call.out, *call.results)
    )
    versions: Counter[int] = Counter()
    firsts: dict[Hashable, int] = {}
    equals: dict[int, int] = {}
    """For a buffer that is written once, the first with the same values."""
    homes: dict[int, View] = {}

    def number(x: View | int) -> Hashable:
        if isinstance(x, View):
            return x._replace(buffer=equals.get(x.buffer, x.buffer)), versions[x.buffer]
        return tape.equal_scalars[x] if tape.equal_scalars else x

    kept, checked = [], set()
    for call in tape.calls:
        task, out, arguments = call
        if task.is_check:
            # Its readers are ordered after it by its very buffer, so an equal one is not enough.
            key = task, _rehomed(homes, out), versions[out.buffer], *map(number, arguments)
            if key not in checked:
                kept.append(call)
            checked.add(key)
            continue
        if (layout := tape.buffers[out.buffer]) and writes[out.buffer] == 1 and not task.results:
            key = task, layout, out[1:], *map(number, arguments)
            first = equals[out.buffer] = firsts.setdefault(key, out.buffer)
            if first != out.buffer and tape.is_temporary(out.buffer) and not task.is_cheap:
                homes[out.buffer] = View(first, 0, layout)
        if out.buffer not in homes:
            kept.append(call)
        for view in (out, *call.results):
            versions.update((view.buffer, *aliased[view.buffer]))
    return tape._replace(calls=_moved(kept, lambda view: _rehomed(homes, view)))


def _moved(calls: Iterable[Call], move: Callable[[View], View]) -> tuple[Call, ...]:
    return tuple(
        Call(task, move(out), tuple(move(each) if isinstance(each, View) else each for each in arguments))
        for task, out, arguments in calls
    )


def _without_final_copies(tape: Tape) -> Tape:
    """A temporary that ends up copied whole to memory that is unused until then is computed there instead."""
    last_use = {view.buffer: number for number, call in enumerate(tape.calls) for view in call.views}
    used = {view.buffer for pair in tape.aliases for view in pair}
    unchecked = {view.buffer for call in tape.calls for view in call.results}
    homes: dict[int, View] = {}
    kept = []
    for number, call in enumerate(tape.calls):
        source, out = _source_of_copy(call), call.out
        if (
            source is not None
            and tape.is_temporary(source.buffer)
            and source.buffer not in unchecked
            and tape.buffers[source.buffer] is source.layout is out.layout
            and last_use[source.buffer] == number
            and tape.buffers[out.buffer] is None
            and out.buffer not in used
        ):
            homes[source.buffer] = out
        else:
            kept.append(call)
        used.update(view.buffer for view in call.views)
    return tape._replace(calls=_moved(kept, lambda view: _rehomed(homes, view)))


def _rehomed(homes: dict[int, View], view: View) -> View:
    if (home := homes.get(view.buffer)) is None:
        return view
    return View(home.buffer, home.byte_offset + view.byte_offset, view.layout)


def _source_of_copy(call: Call) -> View | None:
    is_copy = isinstance(call.task.work, Program) and not call.task.work.steps
    return call.arguments[0] if is_copy and isinstance(call.arguments[0], View) else None


def _without_dead_nodes(graph: Graph) -> Graph:
    live = set(graph.results)
    for number, node in reversed(list(enumerate(graph.nodes))):
        if number in live or node.call.task.is_check:
            live |= {number, *node.producers}
    if len(live) == len(graph.nodes):
        return graph
    # Made anew, since a dead node may have been all that ordered two live ones.
    return Graph(graph.tape._replace(calls=tuple(graph.nodes[number].call for number in sorted(live))))
