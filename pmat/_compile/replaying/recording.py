"""A trace that is to be replayed. It assumes nothing of values, and notes what it assumes of addresses."""

import gc
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from pmat._compile.replaying.plan import CAPTURED, Drawing, Separation
from pmat._ir import memory
from pmat._ir.dtypes import HostArray
from pmat._ir.graph import Call, Tape, View
from pmat._ir.layout import Layout, dense
from pmat._ir.task import Task
from pmat._runtime import transfer
from pmat._runtime.matrix import PMAT, owner
from pmat._runtime.tracing import Pending, Trace


@dataclass(eq=False)
class _Region:
    """Memory that existed: an argument, a captured view, or host data that the trace copied."""

    address: int
    layout: Layout
    allocation: int
    """The identity of its `owner`."""
    data: Any = None
    """None for an argument."""
    buffer: int | None = None
    is_written: bool = False
    is_returned: bool = False
    widest: int = 0
    """The largest size of element that it is viewed with."""
    ties: set["_Region"] = field(default_factory=set)
    """Those with which the tape takes it to share a view."""


def _root(data: Any) -> Any:
    return data if data.base is None else data.base


class Recording(Trace):
    is_recording = True

    def __init__(self) -> None:
        super().__init__()
        self._maker = self.mark
        self.obstacle: str | None = None
        """Why it cannot be replayed."""
        self.arguments: list[_Region] = []
        self.drawings: list[Drawing] = []
        self.spent: list[tuple[Any, int, int]] = []
        self.host_arrays: list[weakref.ref[HostArray] | HostArray] = []
        self.shared: set[int] = set()
        """The identities of the bases of data that lies in a host array's memory."""
        self._copies: list[_Region] = []
        self._captured: dict[tuple[int, Layout], _Region] = {}
        self._owners: dict[int, _Region] = {}
        self._first_seen: dict[tuple[int, Layout], tuple[View, _Region]] = {}
        self._own: dict[int, Any] = {}
        """By identity, what nothing should hold once the function has returned."""
        self._watched: list[weakref.ref[Any]] = []
        self._bases: list[Any] = []

    # What the function does

    def note_argument(self, stand_in: PMAT) -> PMAT:
        data, layout = stand_in._held, stand_in._layout
        self.arguments.append(
            _Region(layout.backend.address(data), layout, id(owner(data)), buffer=len(self.buffers))
        )
        self.buffers.append(None)
        self._adopt(data.base, self.arguments[-1])
        return stand_in

    def note_host_data(self, source: HostArray, array: HostArray, data: Any, layout: Layout) -> None:
        if array is source:
            self._bases.append(data.base)
            self.shared.add(id(data.base))
            return
        while isinstance(source.base, np.ndarray):
            source = source.base
        if id(source) not in self._own:  # An op may copy its own copy.
            self.host_arrays.append(weakref.ref(source) if source.flags.owndata else source)
        address = layout.backend.address(data)
        self._copies.append(
            _Region(address, layout, id(owner(data)), layout.backend.adopt(array, address, layout))
        )
        self._adopt(data.base, self._copies[-1])

    def _adopt(self, base: Any, region: _Region) -> None:
        self._own[id(base)], self._owners[id(base)] = base, region

    def note_generator(self, generator: Any) -> None:
        self._own[id(generator)] = generator

    def note_draws(self, name: str, generator: Any, first: int, positions: int, fills: Sequence[Any]) -> None:
        if id(generator) not in self._own:
            self.drawings.append(Drawing(name, generator, positions, fills))
            self.spent.append((generator, first, positions))

    def cannot_repeat(self, cause: str, generator: Any = None) -> None:
        if id(generator) not in self._own:
            self.obstacle = self.obstacle or cause

    def may_change(self, data: Any, layout: Layout) -> bool:
        is_constant = type(data) is not Pending and self._owners.get(id(_root(data))) in self._copies
        return not is_constant or super().may_change(data, layout)

    def is_updated(self, matrix: PMAT) -> bool:
        """Whether a matrix that one op made has been written by another."""
        outputs = (out for task, out in pairwise(self.log) if type(task) is Task and not task.is_check)
        return list(outputs).count(matrix._held.future.buffer) > 1

    # The tape

    def _region(self, data: Any, layout: Layout) -> _Region:
        if region := self._owners.get(id(_root(data))):
            return region
        key = layout.backend.address(data), layout
        return self._captured.setdefault(key, _Region(*key, id(owner(data)), data))

    def view_of_existing(self, data: Any, layout: Layout, is_written: bool) -> View:
        region, address = self._region(data, layout), layout.backend.address(data)
        region.is_written |= is_written
        region.widest = max(region.widest, layout.dtype.itemsize)
        if is_written and id(_root(data)) in self.shared:
            self.cannot_repeat("it writes to a host array that it shares itself; share that outside")
        if (address, layout) not in self._first_seen:
            if region.buffer is None:
                region.buffer = len(self.buffers)
                self.buffers.append(None)
                self.existing[View(region.buffer, 0, region.layout)] = region.data
            view = View(region.buffer, address - region.address if layout.size else 0, layout)
            self._first_seen[address, layout] = view, region
        view, first = self._first_seen[address, layout]
        region.ties.add(first)
        first.ties.add(region)
        return view

    def view_of_result(self, matrix: PMAT) -> View:
        data, layout = matrix._held, matrix._layout
        if type(data) is Pending and data.future.maker is self._maker:
            return View(data.future.buffer, data.byte_offset, layout)
        data = matrix._storage
        self._region(data, layout).is_returned = True
        if id(_root(data)) in self.shared:
            self.cannot_repeat("it returns a host array that it shares itself")
        return self.view_of_existing(data, layout, False)

    def regions(self) -> dict[View, tuple[int, Layout]]:
        return {view: key for key, (view, _) in self._first_seen.items()}

    def release(self) -> None:
        """Once the tape is made, let go of all that the function should have let go of too."""
        self._watched = [*map(weakref.ref, self._own.values()), *self.futures]
        for held in (self._own, self.uses, self.written):
            held.clear()

    def has_escapes(self, collects: bool) -> bool:
        """Whether the function stored a matrix or a generator that belongs to this call alone."""
        for generation in (1, 2) if collects else ():
            if any(each() is not None for each in self._watched):
                gc.collect(generation)
        return any(each() is not None for each in self._watched)

    def renewing(self, tape: Tape) -> Tape:
        """Host data that was written or returned is copied afresh in each call."""
        calls, buffers = list(tape.calls), list(tape.buffers)
        for region in self._copies:
            if region.buffer is not None and (region.is_written or region.is_returned):
                old, backend = region.layout, region.layout.backend
                layout = old if old.is_dense() and old.writeable else dense(backend, old.dtype, (old.size,))
                source = View(len(buffers), 0, layout)
                del self.existing[View(region.buffer, 0, old)]
                self.existing[source] = backend.view(region.data, layout, 0)
                buffers[region.buffer] = layout
                buffers.append(None)
                if layout.size:
                    out = View(region.buffer, 0, layout)
                    calls.insert(0, Call(transfer.copy_task(layout, layout), out, (source,)))
        return tape._replace(calls=tuple(calls), buffers=tuple(buffers))

    def drawn_scalars(self) -> list[int]:
        """The places of those that each call finds anew."""
        return [place for drawing in self.drawings for places, _ in drawing.fills for place in places]

    def equal_scalars(self) -> tuple[int, ...]:
        drawn = set(self.drawn_scalars())
        firsts: dict[tuple[type, bytes], int] = {}
        return tuple(
            place if place in drawn else firsts.setdefault((type(each), np.array(each).tobytes()), place)
            for place, each in enumerate(self.scalars)
        )

    def identity_of(self, data: Any, layout: Layout) -> Any:
        """Equal in two traces for the same captured memory, or for host data of the same values."""
        address = layout.backend.address(data)
        is_copy = layout.backend.device_id is None and any(x.address == address for x in self._copies)
        return data.tobytes() if is_copy or id(_root(data)) in self.shared else address

    def coincidences(self) -> list[list[int]]:
        """For each argument, the distances that shape the tape, though a plan is right at others too.

        They are to what shares a view with it, and to what a gradient would follow along with it.
        """
        return [
            [
                y.address - x.address
                for y in (*self.arguments, *self._captured.values())
                if y in x.ties or (y.allocation == x.allocation and (x.is_written or y.is_written))
            ]
            for x in self.arguments
        ]

    def separations(self) -> Iterator[Separation]:
        """Where memory is written or a view is shared, arguments must overlap as they did, or stay apart."""
        numbered = [*enumerate(self.arguments)]
        pairs = [(i, x, j, y) for (i, x), (j, y) in combinations(numbered, 2)]
        pairs += [(i, x, CAPTURED, y) for i, x in numbered for y in self._captured.values()]
        for i, x, j, y in pairs:
            matters = x.is_written or y.is_written or y in x.ties
            if matters and x.layout.size and y.layout.size and x.layout.backend.name == y.layout.backend.name:
                origin = y.address if j == CAPTURED else 0
                (x_low, x_high), (y_low, y_high) = memory.span(0, x.layout), memory.span(origin, y.layout)
                low, high, distance = y_low - x_high, y_high - x_low, x.address - y.address + origin
                if low < distance < high:
                    yield Separation(i, j, distance - 1, distance + 1, True)
                else:
                    yield Separation(i, j, low, high, False)


def with_checks_first(tape: Tape) -> Tape:
    """A check of values that the call does not compute comes before any write, as when tracing makes it."""
    changed = {buffer for buffer, layout in enumerate(tape.buffers) if layout}
    aliased = tape.aliased_buffers()
    early: list[Call] = []
    late: list[Call] = []
    for call in tape.calls:
        is_early = call.task.is_check and changed.isdisjoint(view.buffer for view in call.views)
        (early if is_early else late).append(call)
        if not call.task.is_check:
            changed |= {call.out.buffer, *aliased[call.out.buffer]}
    return tape._replace(calls=(*early, *late))
