"""Ordering pmat's work on some memory with another library's. None of this makes the host wait."""

from __future__ import annotations

from pmat._core.dlpack import DEFAULT_STREAM, NO_STREAM
from pmat.backends._cuda.backend import CudaBackend
from pmat.backends._cuda.pool import Pointer
from pmat.backends._interface import Backend


def lend(backend: Backend, data: Pointer, consumer: int) -> None:
    """Make the consumer's stream wait for pmat's queued reads and writes of `data`, since it may write."""
    assert isinstance(backend, CudaBackend)
    data.block.was_lent = True
    if consumer == DEFAULT_STREAM:
        join_default_stream(backend, data)
    elif consumer != NO_STREAM:
        backend.device.submit(lambda stream: stream.hold_back(consumer), data)


def join_default_stream(backend: Backend, data: Pointer) -> None:
    """Count the default stream as writing `data` now, as another library's work there may."""
    assert isinstance(backend, CudaBackend)
    backend.device.call(backend.device.streams.note_default_write, data)
