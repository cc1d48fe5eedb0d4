"""Uploads that return at once. On its own the GPU reads only pinned memory, so data goes through some."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import TYPE_CHECKING

import numpy as np

from pmat._ir.dtypes import HostArray
from pmat.backends._cuda import driver

if TYPE_CHECKING:
    from pmat.backends._cuda.device import Device
    from pmat.backends._cuda.streams import Stream

_SMALLEST, _LARGEST = 1 << 16, 1 << 24  # Bytes in a buffer. A larger upload goes in pieces.
_MOST_OF_A_SIZE = 8


class Staging:
    """One device's pinned buffers. The device's context must be current."""

    def __init__(self, device: Device) -> None:
        self._cuda = device.cuda
        self._oldest_first: dict[int, deque[tuple[HostArray, driver.Event]]] = defaultdict(deque)

    def upload(self, host: HostArray, address: int, stream: Stream) -> None:
        data = host.ravel("K").view(np.uint8)
        for begin in range(0, data.size, _LARGEST):
            piece = data[begin : begin + _LARGEST]
            buffer, sent = self._idle_buffer(max(1 << (piece.size - 1).bit_length(), _SMALLEST))
            buffer[: piece.size] = piece
            try:
                self._cuda.memcpy_htod_async(address + begin, buffer[: piece.size], stream.native)
            finally:
                sent.record(stream.handle)

    def _idle_buffer(self, size: int) -> tuple[HostArray, driver.Event]:
        ring = self._oldest_first[size]
        if len(ring) < _MOST_OF_A_SIZE and not (ring and ring[0][1].is_complete()):
            ring.append((self._cuda.pagelocked_empty(size, np.uint8), driver.Event()))
        else:
            ring[0][1].synchronize()
            ring.rotate(-1)
        return ring[-1]
