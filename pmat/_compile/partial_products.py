"""A product that sums over the units of a run, taken apart without changing its order.

The ordered kernel adds runs of 256 terms apart, then the runs of a section, then the sections. A block can
leave the totals of the runs that lie within it, and a seam those of the runs that cross into the next block.
A later stage takes the few others, and adds all up.

A factor may lie in a thread's room. Its blocks then copy out just the terms that seams and that stage need.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

from pmat._compile.pieces import Piece
from pmat._ir.commands import ROOM, BlockKernel, Command, Parts, Place, Reference
from pmat._ir.cuts import Cut
from pmat._ir.kernels import Map, Matmul, Work
from pmat._ir.layout import Layout, dense
from pmat._ir.program import Scalar
from pmat._ir.task import Task
from pmat.backends._geometry import ceil_div, product_spans

_MOST_STRETCHES = 64  # Each needs its own launches, since its runs start at other places in a block.
_OUT, _LEFT, _RIGHT, _ALPHA, _BETA, TOTALS = range(6)


def inner_cut(work: Work | None) -> Cut | None:
    """If the totals of its runs are few beside its factors."""
    if not (isinstance(work, Matmul) and work.by_runs and len(work.out.shape) == 2) or work.is_scaled:
        return None
    rows, columns, inner = work.sizes
    is_thin = 8 * rows * columns <= (rows + columns) * product_spans()[0]
    return Cut(inner, (None, 1, 0, None, None), _MOST_STRETCHES) if is_thin else None


class _Terms(NamedTuple):
    """Those of one factor from some term on, in a line for each row or column of the result."""

    lines: Layout
    place: Place

    def moved(self, count: int, in_each_block: int = 0) -> "_Terms":
        size, (slot, byte_offset, _) = self.lines.byte_strides()[1], self.place
        return self._replace(place=Place(slot, byte_offset + count * size, in_each_block * size))

    def first(self, count: int) -> Layout:
        return self.lines.viewed((self.lines.shape[0], count), self.lines.strides)


class _Stretch(NamedTuple):
    """Of the axis that is cut. All counts are of terms."""

    number: int
    start: int
    head: int
    """In each block, before a run starts."""
    within: int
    """In the runs that lie within each whole block."""
    skipped: int
    """In such runs of the earlier stretches."""


def _lines(factor: Layout, slot: int) -> Layout:
    return factor if slot == _LEFT else factor.viewed(factor.shape[::-1], factor.strides[::-1])


def _command(name: str, work: Work, *references: Reference) -> Command:
    out, *operands = work.operands
    assert isinstance(out, Layout)
    return Command(Task(name, out, operands, lambda: work), references)


class PartialProduct:
    """Each stretch of its terms has that `length`, of which a `block` has a whole number of runs.

    `in_room` has, by slot, the factors that lie in the room, at their places there. The slots of its kernels
    are the product's, but for `temporaries`.
    """

    def __init__(self, work: Matmul, length: int, block: int, in_room: Mapping[int, Piece]) -> None:
        self._work, self._block, self._in_room = work, block, in_room
        (self._run, self._section), inner, out = product_spans(), work.sizes[2], work.out
        self._blocks, self._rest = divmod(length, block)
        self._stretches, skipped = [], 0
        for number, start in enumerate(range(0, inner, length)):
            within = block - self._run * bool(head := -start % self._run)
            self._stretches.append(_Stretch(number, start, head, within, skipped))
            skipped += self._blocks * within

        # A result for each run, then for each section, and then room for the number 1.
        self._counts = ceil_div(inner, self._run), ceil_div(inner, self._section)
        results = sum(self._counts) + 1
        self.temporaries = {TOTALS: dense(out.backend, out.dtype, (results, *out.shape))}
        """By slot. That of a factor in the room has its terms without the runs that lie within blocks."""
        self._factors = {slot: _lines(work.layouts[slot], slot) for slot in (_LEFT, _RIGHT)}
        for slot in in_room:
            (count, _), (between, along) = self._factors[slot].shape, self._factors[slot].strides
            is_across = 0 < abs(between) < abs(along)
            kept = dense(out.backend, out.dtype, (count, inner - skipped), "F" if is_across else "C")
            self._factors[slot] = self.temporaries[slot] = kept

    def _lasting(self, slot: int, stretch: _Stretch, first: int, blocks_before: int) -> _Terms:
        """Outside the room, from term `first` of a stretch, which follows the runs within so many blocks."""
        terms, first = _Terms(self._factors[slot], Place(slot)), stretch.start + first
        if slot not in self._in_room:
            return terms.moved(first, self._block)
        skipped = stretch.skipped + blocks_before * stretch.within
        return terms.moved(first - skipped, self._block - stretch.within)

    def _of_block(self, slot: int, stretch: _Stretch, first: int) -> _Terms:
        if (piece := self._in_room.get(slot)) is None:
            return self._lasting(slot, stretch, first, 0)
        lines = _lines(self._work.out.viewed(self._work.layouts[slot].shape, piece.strides[1:]), slot)
        start = piece.view.byte_offset + stretch.number * piece.strides[0] * lines.dtype.itemsize
        return _Terms(lines, Place(ROOM, start)).moved(first)

    def _runs(self, first: int, count: int, left: _Terms, right: _Terms) -> BlockKernel:
        """The totals of `count` terms from term `first` on, which are whole runs or else part of one."""
        run, totals, (rows, columns) = self._run, self.temporaries[TOTALS], self._work.out.shape
        (down, left_step), (across, right_step) = left.lines.strides, right.lines.strides
        runs, length, size = ceil_div(count, run), min(count, run), self._work.out.nbytes
        stack = Matmul(
            left.lines.viewed((runs, rows, length), (run * left_step, down, left_step)),
            right.lines.viewed((runs, length, columns), (run * right_step, right_step, across)),
            totals.viewed((runs, rows, columns), totals.strides),
            is_reproducible=True,
            in_lanes=self._work.in_lanes,
        )
        target = Place(TOTALS, first // run * size, self._block // run * size)
        return BlockKernel(stack, (target, left.place, right.place, Place(_ALPHA), Place(_BETA)))

    def _copies(self, stretch: _Stretch, first: int, count: int) -> Iterator[BlockKernel]:
        """Out of the room, from a block's first term, or else from the first after its runs."""
        for slot in self._in_room if count else ():
            source = self._of_block(slot, stretch, first)
            target = self._lasting(slot, stretch, first, bool(first))
            copy = Map.copying(source.first(count), target.first(count))
            yield BlockKernel(copy, (target.place, source.place))

    def in_block(self) -> Iterator[BlockKernel]:
        """For whole blocks only."""
        for each in self._stretches:
            if each.within:
                factors = (self._of_block(slot, each, each.head) for slot in self._factors)
                yield self._runs(each.start + each.head, each.within, *factors)
            yield from self._copies(each, 0, each.head)
            yield from self._copies(each, tail := each.head + each.within, self._block - tail)

    def in_last(self) -> Iterator[BlockKernel]:
        for each in self._stretches:
            yield from self._copies(each, 0, self._rest)

    def in_seam(self) -> Iterator[BlockKernel]:
        for each in self._stretches:
            if each.head:
                factors = (self._lasting(slot, each, each.head + each.within, 1) for slot in self._factors)
                yield self._runs(each.start + each.head + each.within, self._run, *factors)

    def _left_over(self) -> Iterator[BlockKernel]:
        """The runs that neither blocks nor seams take."""
        ends = [*(each.start + each.head for each in self._stretches[1:]), self._work.sizes[2]]
        for each, end in zip(self._stretches, ends, strict=True):
            first = each.head + (self._blocks - 1) * self._block + each.within
            whole = (end - each.start - first) // self._run * self._run
            for start, count in (first, whole), (first + whole, end - each.start - first - whole):
                if count:
                    factors = (self._lasting(slot, each, start, self._blocks) for slot in self._factors)
                    yield self._runs(each.start + start, count, *factors)

    def finish(self, name: str) -> Task:
        totals, out, (runs, sections) = self.temporaries[TOTALS], self._work.out, self._counts
        scalars, one_at = (Reference(_ALPHA), Reference(_BETA)), (runs + sections) * out.nbytes
        commands = []
        for stack, places in self._left_over():
            views = zip(places, cast(Matmul, stack).layouts, strict=False)
            commands.append(_command(name, stack, *(Reference(*at[:2], x) for at, x in views), *scalars))

        # Adding one by one is multiplying by ones, and alpha is 1.
        one = totals.viewed((), ())
        fill = Map.copying(Scalar(out.dtype), one)
        commands.append(_command(name, fill, Reference(TOTALS, one_at, one), scalars[0]))

        def add(first: int, count: int, length: int, slot: int, byte_offset: int) -> None:
            between, row, column = totals.strides
            if slot == TOTALS:  # One long row is quicker.
                (rows, columns), column, strides = (1, out.size), 1, (between, 0, 0, 1)
            else:
                (rows, columns), strides = out.shape, (0, out.strides[0], 0, out.strides[1])
            ones = totals.viewed((count, rows, 1, length), (0,) * 4)
            terms = totals.viewed((count, rows, length, columns), (length * between, row, between, column))
            sums = totals.viewed((count, rows, 1, columns), strides)
            views = (slot, byte_offset, sums), (TOTALS, one_at, ones), (TOTALS, first * out.nbytes, terms)
            work = Matmul(ones, terms, sums, in_order=length > self._run, is_reproducible=True)
            commands.append(_command(name, work, *(Reference(*each) for each in views), *scalars))

        whole, rest = divmod(runs, length := self._section // self._run)
        if whole:
            add(0, whole, length, TOTALS, runs * out.nbytes)
        if rest:
            add(whole * length, 1, rest, TOTALS, (runs + whole) * out.nbytes)
        add(runs, 1, sections, _OUT, 0)
        parts = Parts(tuple(commands), TOTALS + 1)
        operands = {**dict(enumerate(self._work.operands)), **self.temporaries}
        return Task(name, out, [*operands.values()][1:], lambda: parts)
