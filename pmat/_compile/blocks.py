"""Runs of kernels that go block by block, so that what one leaves for the next is still in cache.

The kernels of a run are cut into the same number of units, such as a model's people, and no unit touches
what another writes. A block is some units. Any thread can take it through the whole run, and a temporary that
only the run uses needs room for just one block in each thread. No kernel's bits depend on how it is cut.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

from pmat._compile.partial_products import PartialProduct
from pmat._compile.runs import Entry, Run, Sizes
from pmat._compile.stages import Stage
from pmat._ir import cuts
from pmat._ir.commands import ROOM, BlockKernel, Blocks, Place
from pmat._ir.graph import Tape, View
from pmat._ir.kernels import Matmul, Work
from pmat._ir.layout import Layout
from pmat._ir.memory import whole_lines
from pmat._ir.task import Task

_FARTHEST = 96  # Kernels from a run's first to its last, which bounds the search.


class _Choice(NamedTuple):
    run: Run
    in_block: int
    before: list[Entry]
    after: list[Entry]

    @property
    def merit(self) -> tuple[int, float]:
        return self.run.saved, self.run.units / self.in_block


def blocked(
    stages: Sequence[Stage],
    tape: Tape,
    divisible: Callable[[Task], Work | None],
    threads: Callable[[], int],
    sizes: Sizes,
) -> tuple[list[Stage], Tape]:
    """`divisible` gives a task's work in a form that has the same bits in parts, if its backend has one.

    The tape comes back with any new temporaries.
    """
    is_large = [any(_is_large(each, sizes) for each in stage.arguments) for stage in stages]
    if sum(is_large) < 2:
        return [*stages], tape
    aliased = {view.buffer for pair in tape.aliases for view in pair}
    users = Counter(buffer for stage in stages for buffer in stage.buffers)
    works = [None if stage.task.is_check else divisible(stage.task) for stage in stages]
    counting = _counting(stages, works, tape)
    pending = [Entry(stage, work, aliased, counting) for stage, work in zip(stages, works, strict=True)]
    seeds = {entry for entry, large in zip(pending, is_large, strict=True) if large and entry.cuts}
    done, count = [], threads()
    while pending:
        first, following = pending[0], pending[1:_FARTHEST]
        choices = _choices(first, following, seeds, sizes, count) if first in seeds else ()
        if (best := max(choices, key=lambda each: each.merit, default=None)) is None:
            done.append(pending.pop(0).stage)
            continue
        run, sums, ends = best.run, {}, {}
        for entry, terms in run.sums.items():
            product = PartialProduct(cast(Matmul, entry.work), terms * run.units, terms * best.in_block)
            arguments = [*entry.stage.arguments, View(len(tape.buffers), 0, product.totals)]
            tape = tape._replace(buffers=(*tape.buffers, product.totals))
            sums[entry] = product, arguments[1:]
            ends[entry] = Entry(
                Stage(product.finish(entry.stage.task.name), arguments, []), None, aliased, counting
            )
        members = [each for each in (first, *following) if each in run.members]
        stage = _stage(best, members, sums, _rooms(best, members, tape, users))
        after = (ends.get(entry, entry) for entry in best.after)
        pending[:_FARTHEST] = *best.before, Entry(stage, None, aliased, counting), *after
    return done, tape


def _is_large(argument: View | int, sizes: Sizes) -> bool:
    return isinstance(argument, View) and argument.layout.nbytes * 4 >= sizes.least_saved


def _counting(stages: Sequence[Stage], works: Sequence[Work | None], tape: Tape) -> set[int]:
    """The buffers that only ever hold 0, 1, 2 and so on."""
    writes = [[view for kernel in stage.kernels for view in kernel.writes] for stage in stages]
    pairs = zip(stages, writes, strict=True)
    writers = Counter(view.buffer for stage, views in pairs if not stage.task.is_check for view in views)
    counted = (views[0] for views, work in zip(writes, works, strict=True) if cuts.counts(work))
    return {x.buffer for x in counted if writers[x.buffer] == 1 and x.layout is tape.buffers[x.buffer]}


def _choices(
    first: Entry, following: Sequence[Entry], large: set[Entry], sizes: Sizes, threads: int
) -> Iterator[_Choice]:
    """The units may be those of a later kernel, for which the first has merged two axes."""
    extents = sorted({cut.extent for entry in (first, *following) if entry in large for cut in entry.cuts})
    for cut in first.cuts:
        for units in (each for each in extents if cut.extent % each == 0 and each >= 4 * threads):
            for length in sorted({cut.extent // units, 1}):
                found = first.cut(cut, units, length)
                for sums in (True, False):  # They may need larger blocks than there can be.
                    if not found or not (run := Run(first, found, sizes)).members:
                        break
                    before, after = run.gather(following, sums=sums)
                    if run.saved >= sizes.least_saved and (count := run.block_units(threads)):
                        yield _Choice(run, count, before, after)
                    if not run.sums:
                        break


def _rooms(choice: _Choice, members: Sequence[Entry], tape: Tape, users: Counter[int]) -> dict[int, range]:
    """The bytes of a thread's room that each of the run's own temporaries has, while it is in use."""
    run, members = choice.run, [entry for entry in members if entry not in choice.run.sums]
    rooms: dict[int, range] = {}
    within = Counter(buffer for entry in members for buffer in entry.stage.buffers)
    left = within.copy()
    for entry in members:
        for buffer in sorted(entry.stage.buffers - rooms.keys()):
            layout, found = tape.buffers[buffer], run.by_buffer[buffer]
            is_own = tape.is_temporary(buffer) and within[buffer] == users[buffer]
            if not (layout and is_own and any(piece.is_written for piece in found)):
                continue
            if layout.nbytes % (found[0].step * run.units) or not all(x.stays_in_unit(0) for x in found):
                continue
            start, nbytes = 0, whole_lines(layout.nbytes // run.units * choice.in_block)
            for taken in sorted((rooms[each] for each in rooms if left[each]), key=lambda each: each.start):
                start = start if start + nbytes <= taken.start else max(start, taken.stop)
            rooms[buffer] = range(start, start + nbytes)
        left.subtract(entry.stage.buffers)
    return rooms


def _stage(
    choice: _Choice,
    members: Sequence[Entry],
    sums: dict[Entry, tuple[PartialProduct, list[View | int]]],
    rooms: dict[int, range],
) -> Stage:
    run, count = choice.run, choice.in_block
    # A task's first argument is a matrix that it writes.
    written = [
        x
        for entry in members
        for x in (sums[entry][1][-1:] if entry in sums else entry.stage.kernels[0].writes)
    ]
    passed = (x for entry in members for x in (sums[entry][1] if entry in sums else entry.stage.arguments))
    arguments = [
        x for x in dict.fromkeys([*written, *passed]) if not (isinstance(x, View) and x.buffer in rooms)
    ]

    def kernel(entry: Entry, units: int) -> BlockKernel:
        operands, places = [*entry.operands], []
        for slot, argument in enumerate(entry.stage.arguments):
            if (piece := run.members[entry].get(slot)) and piece.view.buffer in rooms:
                piece = piece.shrunk(count)
                places.append(Place(ROOM, rooms[piece.view.buffer].start + piece.view.byte_offset))
            else:
                places.append(Place(arguments.index(argument), 0, piece.step * count if piece else 0))
            operands[slot] = piece.layout(units) if piece else operands[slot]
        assert entry.work
        return BlockKernel(cuts.part(entry.work, operands), tuple(places))

    whole, rest = divmod(run.units, count)
    each_block, last = (
        [kernel(x, units) for x in members if units and x not in sums] for units in (count, rest)
    )
    seams: list[BlockKernel] = []
    for product, taken in sums.values():  # No later member overwrites what they read.
        each_block += product.in_block(slots := [*map(arguments.index, taken)])
        seams += product.in_seam(slots)
    scalars = {
        x: form for each in members for x, form in zip(each.stage.arguments, each.operands, strict=True)
    }
    out, *operands = (each.layout if isinstance(each, View) else scalars[each] for each in arguments)
    assert isinstance(out, Layout)
    room = max((each.stop for each in rooms.values()), default=0)
    blocks = Blocks(out.backend, whole + bool(rest), tuple(each_block), tuple(last), tuple(seams), room)
    task = Task(", ".join(entry.stage.task.name for entry in members), out, operands, lambda: blocks)
    return Stage(task, arguments, [kernel for entry in members for kernel in entry.stage.kernels])
