"""Runs of kernels that go block by block, so that what one leaves for the next is still in cache.

The kernels of a run are cut into the same number of units, such as a model's people, and no unit touches
what another writes. A block is some units. Any thread can take it through the whole run, and a temporary that
only the run uses needs room for just one block in each thread. No kernel's bits depend on how it is cut.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from pmat._compile.partial_products import TOTALS, PartialProduct
from pmat._compile.pieces import Piece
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


class _Sum(NamedTuple):
    """A product that sums over the units."""

    product: PartialProduct
    arguments: list[View | int]

    def placed(
        self, kernels: Iterable[BlockKernel], slot_of: Callable[[View | int], int]
    ) -> list[BlockKernel]:
        """Its kernels, with the slots of a stage in place of its own."""

        def moved(place: Place) -> Place:
            return place if place.slot == ROOM else place._replace(slot=slot_of(self.arguments[place.slot]))

        return [BlockKernel(work, tuple(map(moved, places))) for work, places in kernels]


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
        members = [each for each in (first, *following) if each in best.run.members]
        rooms, sums, ends = _rooms(best, members, tape, users), {}, {}
        for entry in best.run.sums:
            sums[entry], tape = _taken_apart(entry, best, rooms, tape)
            product, arguments = sums[entry]
            end = Stage(product.finish(entry.stage.task.name), arguments, [])
            ends[entry] = Entry(end, None, aliased, counting)
        stage = _stage(best, members, sums, rooms)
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
    run = choice.run
    rooms: dict[int, range] = {}
    # A product that sums over the units writes its target after the run.
    late = {entry: cast(View, entry.stage.arguments[0]).buffer for entry in run.sums}
    uses = [entry.stage.buffers - {late.get(entry)} for entry in members]
    within = Counter(buffer for buffers in uses for buffer in buffers)
    left = within.copy()
    for buffers in uses:
        for buffer in sorted(buffers - rooms.keys()):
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
        left.subtract(buffers)
    return rooms


def _in_room(piece: Piece, rooms: dict[int, range], units: int) -> Piece:
    piece = piece.shrunk(units)
    start = rooms[piece.view.buffer].start + piece.view.byte_offset
    return piece._replace(view=piece.view._replace(byte_offset=start))


def _taken_apart(entry: Entry, choice: _Choice, rooms: dict[int, range], tape: Tape) -> tuple[_Sum, Tape]:
    run, found = choice.run, choice.run.members[entry]
    in_room = {at: _in_room(x, rooms, choice.in_block) for at, x in found.items() if x.view.buffer in rooms}
    terms = run.sums[entry]
    product = PartialProduct(cast(Matmul, entry.work), terms * run.units, terms * choice.in_block, in_room)
    arguments = dict(enumerate(entry.stage.arguments))
    for slot, layout in product.temporaries.items():
        arguments[slot] = View(len(tape.buffers), 0, layout)
        tape = tape._replace(buffers=(*tape.buffers, layout))
    return _Sum(product, [*arguments.values()]), tape


def _stage(
    choice: _Choice, members: Sequence[Entry], sums: dict[Entry, _Sum], rooms: dict[int, range]
) -> Stage:
    run, count = choice.run, choice.in_block
    written = [x for entry in members if entry not in sums for x in entry.stage.kernels[0].writes]
    written += [cast(View, each.arguments[TOTALS]) for each in sums.values()]
    # A task's first argument is a matrix that it writes.
    slots: dict[View | int, int] = {next(x for x in written if x.buffer not in rooms): 0}

    def slot_of(argument: View | int) -> int:
        return slots.setdefault(argument, len(slots))

    def kernel(entry: Entry, units: int) -> BlockKernel:
        operands, places = [*entry.operands], []
        for slot, argument in enumerate(entry.stage.arguments):
            if (piece := run.members[entry].get(slot)) and piece.view.buffer in rooms:
                piece = _in_room(piece, rooms, count)
                places.append(Place(ROOM, piece.view.byte_offset))
            else:
                places.append(Place(slot_of(argument), 0, piece.step * count if piece else 0))
            operands[slot] = piece.layout(units) if piece else operands[slot]
        assert entry.work
        return BlockKernel(cuts.part(entry.work, operands), tuple(places))

    whole, rest = divmod(run.units, count)
    each_block, last, seams = [], [], []
    for entry in members:
        if entry in sums:  # No later member overwrites what its seams read.
            product = sums[entry].product
            each_block += sums[entry].placed(product.in_block(), slot_of)
            last += sums[entry].placed(product.in_last(), slot_of)
            seams += sums[entry].placed(product.in_seam(), slot_of)
        else:
            each_block.append(kernel(entry, count))
            last += [kernel(entry, rest)] if rest else []
    scalars = {
        x: form for each in members for x, form in zip(each.stage.arguments, each.operands, strict=True)
    }
    out, *operands = (each.layout if isinstance(each, View) else scalars[each] for each in slots)
    assert isinstance(out, Layout)
    room = max((each.stop for each in rooms.values()), default=0)
    blocks = Blocks(out.backend, whole + bool(rest), tuple(each_block), tuple(last), tuple(seams), room)
    task = Task(", ".join(entry.stage.task.name for entry in members), out, operands, lambda: blocks)
    return Stage(task, [*slots], [kernel for entry in members for kernel in entry.stage.kernels])
