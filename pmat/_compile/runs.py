"""A run: kernels that are cut into the same units, of which none touches what another writes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pmat._compile.partial_products import inner_cut
from pmat._compile.pieces import Piece, are_apart, pieces
from pmat._compile.stages import Stage
from pmat._ir import cuts
from pmat._ir.graph import View
from pmat._ir.kernels import Matmul, Work
from pmat._ir.layout import Layout
from pmat._ir.program import Operand
from pmat.backends._geometry import ceil_div, product_spans


class Sizes(NamedTuple):
    """In bytes."""

    least_saved: int = 2 << 20
    """With less to pass between them, kernels find it in cache anyway."""
    block: int = 256 << 10
    """Half of a core's second cache."""
    largest_block: int = 4 << 20
    stretch: int = 8 << 10
    """Of a large matrix. The prefetcher takes a while to follow each, so an eighth of this is the least."""


class Entry:
    """A stage, with what the search asks of it many times."""

    def __init__(self, stage: Stage, work: Work | None, aliased: set[int], counting: set[int]) -> None:
        self.stage, self.work = stage, work
        writes = {view.buffer for kernel in stage.kernels for view in kernel.writes}
        writes |= {each.buffer for each in stage.arguments[:1] if isinstance(each, View)}
        # Buffers that overlap count as one, and no unit can be shown to have a part of them to itself.
        self.writes = {-1 if each in aliased else each for each in writes}
        self.touches = {-1 if each in aliased else each for each in stage.buffers}
        starts = (
            (slot, x) for slot, x in enumerate(stage.arguments) if isinstance(x, View) and not x.byte_offset
        )
        slots = {slot for slot, view in starts if view.buffer in counting}
        self.cuts = cuts.cuts(work, slots) if work and -1 not in self.writes else []
        self.operands: Sequence[Operand] = cuts.aligned(work) if work else ()

    def meets(self, others: Iterable[Entry]) -> bool:
        """Whether its order with any of them matters."""
        return any(self.writes & each.touches or self.touches & each.writes for each in others)

    def cut(self, cut: cuts.Cut, units: int, length: int) -> dict[int, Piece] | None:
        assert self.work
        found = pieces(self.operands, self.stage.arguments, self.work.written_slots, cut, units, length)
        # The target of a product that sums over the units is written after the run.
        return found and {slot: piece for slot, piece in found.items() if slot or piece.axis is not None}


def _least_bytes(entry: Entry, found: dict[int, Piece]) -> int:
    """Of a block. Each packs the shared factor of a product anew, and has to make up for that."""
    return 8 * sum(x.nbytes for x in found.values() if not x.step) if isinstance(entry.work, Matmul) else 0


class Run:
    def __init__(self, first: Entry, found: dict[int, Piece], sizes: Sizes) -> None:
        self.units, self._sizes = found[0].units, sizes
        self.members: dict[Entry, dict[int, Piece]] = {}
        self.by_buffer: dict[int, list[Piece]] = {}
        self.sums: dict[Entry, int] = {}
        """The members that sum over the units, with the terms that each has in a unit's stretch."""
        self._add(first, found)

    def _add(self, entry: Entry, found: dict[int, Piece]) -> bool:
        if 2 * _least_bytes(entry, found) > self._sizes.largest_block:
            return False
        touched: dict[int, list[Piece]] = {}
        for piece in found.values():
            buffer = piece.view.buffer
            touched.setdefault(buffer, [*self.by_buffer.get(buffer, ())]).append(piece)
        if fits := all(map(are_apart, touched.values())):
            self.members[entry] = found
            self.by_buffer |= touched
        return fits

    def _take(self, entry: Entry, options: Iterable[cuts.Cut]) -> bool:
        """A kernel can join if it can step through some buffer as the run does."""
        for cut in options:
            for layout, view, axis in zip(entry.operands, entry.stage.arguments, cut.axes, strict=True):
                if axis is None or not isinstance(layout, Layout) or not isinstance(view, View):
                    continue
                stride = layout.strides[axis] * layout.dtype.itemsize
                for step in {piece.step for piece in self.by_buffer.get(view.buffer, ())}:
                    is_multiple = step * stride > 0 and step % stride == 0
                    found = is_multiple and entry.cut(cut, self.units, step // stride)
                    if found and self._add(entry, found):
                        return True
        return False

    def gather(self, following: Sequence[Entry], *, sums: bool) -> tuple[list[Entry], list[Entry]]:
        """Take in what can join. The others must run before it, or after it, as must the rest of `sums`."""
        before: list[Entry] = []
        after: list[Entry] = []
        for number, entry in enumerate(following):
            is_free = not entry.meets(after)
            if is_free and self._take(entry, entry.cuts):
                continue
            if is_free and sums and (cut := inner_cut(entry.work)) and self._take(entry, [cut]):
                self.sums[entry] = self.members[entry][1].shape[-1]
                after.append(entry)
            elif not entry.meets([*self.members, *after]):
                before.append(entry)
            elif entry.stage.task.is_check:  # Nothing that followed it may be written before it has passed.
                after += following[number:]
                break
            else:
                after.append(entry)
        kept: list[Entry] = []
        for entry in reversed(before):  # Only now is it known how those that feed the run could be cut.
            if entry.meets(kept) or not self._take(entry, entry.cuts):
                kept.append(entry)
        return kept[::-1], after

    @property
    def saved(self) -> int:
        """The bytes that a kernel finds where an earlier one left them."""
        sizes = defaultdict(list)
        for found in self.members.values():
            for buffer, nbytes in {x.view.buffer: x.nbytes for x in found.values() if x.step}.items():
                sizes[buffer].append(nbytes)
        return self.units * sum(sum(each) - max(each) for each in sizes.values())

    def block_units(self, threads: int) -> int | None:
        """None if there is no good size. Threads end more evenly with four blocks each, but two will do."""
        return self._block_units(4 * threads) or self._block_units(2 * threads)

    def _block_units(self, fewest_blocks: int) -> int | None:
        sizes = self._sizes
        moving = [[piece for piece in each if piece.step] for each in self.by_buffer.values()]
        largest = [max(each, key=lambda piece: piece.nbytes) for each in moving if each]
        unit = sum(piece.nbytes for piece in largest)
        step = min(abs(piece.step) for piece in largest if piece.nbytes * 4 * len(largest) >= unit)
        least = ceil_div(sizes.stretch, 8 * step)
        for entry, found in self.members.items():
            least = max(least, _least_bytes(entry, found) // sum(x.nbytes for x in found.values() if x.step))
        most = min(sizes.largest_block // unit, self.units // fewest_blocks)
        count = min(max(sizes.block // unit, ceil_div(sizes.stretch, step), least), most)
        # Whole runs of products, or whole vectors. With an odd number, rows do not compete for the cache.
        run = product_spans()[0]
        granule = max(
            [16 if count >= 16 else 1, *(run // math.gcd(run, terms) for terms in self.sums.values())]
        )
        odd = granule * (count // granule | 1) if granule > 1 else count
        return next((each for each in (odd, odd - granule) if least <= each <= most), None)
