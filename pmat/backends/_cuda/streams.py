"""Streams, and the waits that keep memory which several of them use in order.

Each stream numbers its work. Each block of memory remembers its last write and the reads since, and keeps
that record when the pool hands it out again. Work waits for another stream only if it conflicts with work
there that it has not yet waited for. A program without contexts has one stream, and skips all this.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Container, Sequence
from typing import TYPE_CHECKING, Any

from pmat.backends import _contexts
from pmat.backends._cuda import driver
from pmat.backends._cuda.pool import Pointer

if TYPE_CHECKING:
    from pmat.backends._cuda.device import Device

_NON_BLOCKING = 1  # Without this flag a stream would take turns with the default one.


class Stream:
    def __init__(self, device: Device, native: Any) -> None:
        """`native` is PyCUDA's stream, or None for the default one."""
        self.native, self.handle = native, native.handle if native else 0
        self.queued = 0
        self._device = device
        self._event: driver.Event | None = None
        self._waited_for: dict[Stream, int] = {}

    def _mark(self) -> tuple[driver.Event, int]:
        self._event = self._event or driver.Event()
        self._event.record(self.handle)
        return self._event, self.queued

    def follow(self, other: Stream, work: int) -> None:
        """Wait for `other`, of the same device, unless its work number `work` is known to come first."""
        if other is not self and self._waited_for.get(other, 0) < work:
            event, marked = other._mark()
            event.enqueue_wait(self.handle)
            self._waited_for[other] = marked

    def enqueue_wait(self, handle: int) -> None:
        """Make another library's stream wait for all that is queued here."""
        self._mark()[0].enqueue_wait(handle)

    def wait(self, other: Stream) -> None:
        """Wait for all that is queued on a stream of any device."""
        event, _ = other._device.call(other._mark)
        self._device.call(event.enqueue_wait, self.handle)

    def synchronize(self) -> None:
        self._device.call(self.native.synchronize)


class Streams:
    """One device's streams. The device's context must be current for every method."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._default = Stream(device, None)
        # None is ever destroyed, which would need the context. Those of dead slots are used again.
        self._all: list[Stream] = []
        self._idle: list[Stream] = []

    @property
    def are_several(self) -> bool:
        return bool(self._all)

    def of_slot(self, slot: _contexts.StreamSlot) -> Stream:
        if slot.stream is None:
            if not self._all:
                self._device.cuda.Context.synchronize()  # The work so far has left no record.
            if not self._idle:
                self._all.append(Stream(self._device, self._device.cuda.Stream(_NON_BLOCKING)))
                self._idle.append(self._all[-1])
            slot.stream = self._idle.pop()
            weakref.finalize(slot, self._idle.append, slot.stream)
        stream: Stream = slot.stream
        return stream

    def submit(
        self, work: Callable[[Stream], object], operands: Sequence[Any], written: Container[int]
    ) -> None:
        slot = _contexts.entered.get().get(self._device.index)
        stream = self._default if slot is None else self.of_slot(slot)
        if self._all:
            stream.queued += 1
            for position, operand in enumerate(operands):
                if isinstance(operand, Pointer):
                    _order(stream, operand, writes=position in written)
        work(stream)

    def note_default_write(self, pointer: Pointer) -> None:
        if self._all:
            self._default.queued += 1
            _order(self._default, pointer, writes=True)


def _order(stream: Stream, pointer: Pointer, *, writes: bool) -> None:
    block = pointer.block
    if block.last_write:
        stream.follow(*block.last_write)
    if writes:
        for reader, work in block.reads.items():
            stream.follow(reader, work)
        block.last_write, block.reads = (stream, stream.queued), {}
    else:
        block.reads[stream] = stream.queued
