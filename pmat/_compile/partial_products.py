"""A product that sums over the units of a run, taken apart without changing its order.

The ordered kernel adds runs of 256 terms apart, then the runs of a section, then the sections. A block can
leave the totals of the runs that lie within it, and a seam those of the runs that cross into the next block.
A later stage takes the few others, and adds all up.
"""

from collections.abc import Iterator
from typing import NamedTuple

from pmat._ir.commands import BlockKernel, Command, Parts, Place, Reference
from pmat._ir.cuts import Cut
from pmat._ir.kernels import Map, Matmul, Work
from pmat._ir.layout import Layout, Shape, dense
from pmat._ir.program import Program, Scalar
from pmat._ir.task import Task
from pmat.backends._geometry import ceil_div, product_spans

_MOST_STRETCHES = 64  # Each needs its own launches, since its runs start at other places in a block.
_OUT, _LEFT, _RIGHT, _ALPHA, _BETA, _TOTALS = range(6)


def inner_cut(work: Work | None) -> Cut | None:
    """If the totals of its runs are few beside its factors."""
    if not (isinstance(work, Matmul) and work.by_runs and len(work.out.shape) == 2) or work.is_scaled:
        return None
    rows, columns, inner = work.sizes
    is_thin = 8 * rows * columns <= (rows + columns) * product_spans()[0]
    return Cut(inner, (None, 1, 0, None, None), _MOST_STRETCHES) if is_thin else None


def _task(name: str, work: Work) -> Task:
    out, *operands = work.operands
    assert isinstance(out, Layout)
    return Task(name, out, operands, lambda: work)


class PartialProduct(NamedTuple):
    """Its arguments are the product's, and then a matrix of the layout `totals`."""

    work: Matmul
    stretch: int
    """The terms in each stretch of the axis that is cut."""
    block: int
    """The terms that a block has in each: a whole number of runs."""

    @property
    def _counts(self) -> tuple[int, int]:
        """Of runs, and of sections."""
        run, section = product_spans()
        return ceil_div(self.work.sizes[2], run), ceil_div(self.work.sizes[2], section)

    @property
    def totals(self) -> Layout:
        """A result for each run, then for each section, and then room for the number 1."""
        out = self.work.out
        return dense(out.backend, out.dtype, (sum(self._counts) + 1, *out.shape))

    def _runs(self, first: int, count: int) -> tuple[Matmul, list[int]]:
        """A stack of runs, and the bytes from one run to the next in each operand."""
        work, run, totals = self.work, product_spans()[0], self.totals
        (rows, columns, inner), left, right = work.sizes, work.left, work.right
        steps, length = (
            [work.out.size, run * left.strides[1], run * right.strides[0]],
            min(run, inner - first * run),
        )
        stack = Matmul(
            left.viewed((count, rows, length), (steps[1], *left.strides)),
            right.viewed((count, length, columns), (steps[2], *right.strides)),
            totals.viewed((count, rows, columns), (steps[0], *totals.strides[1:])),
            is_reproducible=True,
        )
        return stack, [step * totals.dtype.itemsize for step in steps]

    def _within_blocks(self) -> Iterator[tuple[int, int]]:
        """For each stretch, the first run that starts in it, and how many lie within each whole block."""
        run = product_spans()[0]
        for start in range(0, self.work.sizes[2], self.stretch):
            yield ceil_div(start, run), self.block // run - bool(start % run)

    def _moving(self, first: int, count: int, slots: list[int]) -> BlockKernel:
        """Some runs that move from block to block. `slots` are those of the arguments, but for the target."""
        (left, right, alpha, beta, totals), (stack, steps) = slots, self._runs(first, count)
        in_block, moving = self.block // product_spans()[0], zip((totals, left, right), steps, strict=True)
        places = (Place(slot, first * step, in_block * step) for slot, step in moving)
        return BlockKernel(stack, (*places, Place(alpha), Place(beta)))

    def in_block(self, slots: list[int]) -> list[BlockKernel]:
        """For whole blocks only."""
        return [self._moving(first, count, slots) for first, count in self._within_blocks() if count]

    def in_seam(self, slots: list[int]) -> list[BlockKernel]:
        in_block, starts = self.block // product_spans()[0], self._within_blocks()
        return [self._moving(first + count, 1, slots) for first, count in starts if count < in_block]

    def _left_over(self) -> Iterator[tuple[int, int]]:
        """The first and the number of runs that neither blocks nor seams take."""
        run = product_spans()[0]
        in_block, blocks, whole = self.block // run, self.stretch // self.block, self.work.sizes[2] // run
        starts = [*self._within_blocks()]
        for (first, count), end in zip(starts, [*(first for first, _ in starts[1:]), whole], strict=True):
            rest = first + (blocks - 1) * in_block + count
            yield rest, end - rest
        yield whole, self._counts[0] - whole

    def finish(self, name: str) -> Task:
        commands, totals, out = [], self.totals, self.work.out
        (runs, sections), (run, section) = self._counts, product_spans()
        scalars, one_at = (Reference(_ALPHA), Reference(_BETA)), (runs + sections) * out.nbytes
        for first, count in self._left_over():
            if count:
                stack, steps = self._runs(first, count)
                views = zip((_TOTALS, _LEFT, _RIGHT), steps, stack.layouts, strict=True)
                references = (Reference(slot, first * step, layout) for slot, step, layout in views)
                commands.append(Command(_task(name, stack), (*references, *scalars)))

        # Adding one by one is multiplying by ones, and alpha is 1.
        one = totals.viewed((), ())
        fill = Map(Program((out.dtype,), (), out.dtype), [Scalar(out.dtype)], one)
        commands.append(Command(_task(name, fill), (Reference(_TOTALS, one_at, one), scalars[0])))

        def add(first: int, count: int, length: int, slot: int, byte_offset: int, strides: Shape) -> None:
            (rows, columns), (between, row, column) = out.shape, totals.strides
            ones = totals.viewed((count, rows, 1, length), (0,) * 4)
            terms = totals.viewed((count, rows, length, columns), (length * between, row, between, column))
            sums = totals.viewed((count, rows, 1, columns), (*strides[:2], 0, strides[2]))
            views = (slot, byte_offset, sums), (_TOTALS, one_at, ones), (_TOTALS, first * out.nbytes, terms)
            work = Matmul(ones, terms, sums, in_order=length > run, is_reproducible=True)
            commands.append(Command(_task(name, work), (*(Reference(*each) for each in views), *scalars)))

        whole, rest = divmod(runs, length := section // run)
        if whole:
            add(0, whole, length, _TOTALS, runs * out.nbytes, totals.strides)
        if rest:
            add(whole * length, 1, rest, _TOTALS, (runs + whole) * out.nbytes, totals.strides)
        add(runs, 1, sections, _OUT, 0, (0, *out.strides))
        parts = Parts(tuple(commands), _TOTALS + 1)
        return Task(name, out, [*self.work.operands[1:], totals], lambda: parts)
