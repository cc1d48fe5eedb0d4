"""The order in which a feed visits its rows."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROUNDS = 12
_SMALLEST_SIDE = 4  # A Feistel network on a smaller square is visibly uneven.
_LOOK_AHEAD = 4096
"""Rows are worked out this many at a time, to spread NumPy's cost per call."""


def key_from(seed: int) -> str:
    """The round keys as text, because many readers of JSON round large numbers."""
    return _as_text(np.random.SeedSequence(seed).generate_state(_ROUNDS, np.uint64))


def is_key(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{16}" * _ROUNDS, value))


def _as_text(keys: NDArray[Any]) -> str:
    return keys.astype(">u8").tobytes().hex()


class RowOrder:
    """An endless stream of passes over `count` rows: each in order or, given a key, shuffled afresh.

    A row is a function of its position in the stream. So reading ahead disturbs nothing, and no permutation
    is stored, which for a file of narrow rows would be larger than the file.
    """

    def __init__(self, count: int, key: str | None) -> None:
        self._count = count
        self._side = max(math.isqrt(count - 1) + 1, _SMALLEST_SIDE)
        self._keys = None if key is None else np.frombuffer(bytes.fromhex(key), ">u8").astype(np.uint64)
        self._start = 0
        self._known: NDArray[np.int64] = np.empty(0, np.int64)

    @property
    def key(self) -> str | None:
        return None if self._keys is None else _as_text(self._keys)

    def rows(self, position: int, length: int) -> NDArray[np.int64]:
        if not self._start <= position <= self._start + len(self._known) - length:
            positions = np.arange(position, position + max(length, _LOOK_AHEAD), dtype=np.uint64)
            self._start, self._known = position, self._rows_at(positions).astype(np.int64)
        return self._known[position - self._start :][:length]

    def _rows_at(self, positions: NDArray[np.uint64]) -> NDArray[np.uint64]:
        passes, rows = np.divmod(positions, np.uint64(self._count))
        if self._keys is None:
            return rows
        # The network permutes a square that covers the rows. Applying it again to whatever lands beyond
        # them leaves a permutation of the rows alone.
        tweaks, pending = _mixed(passes), np.arange(len(rows))
        side = np.uint64(self._side)
        while len(pending):
            (high, low), tweak = np.divmod(rows[pending], side), tweaks[pending]
            for key in self._keys:
                high, low = low, (high + _mixed((tweak ^ key) + low) % side) % side
            rows[pending] = high * side + low
            pending = pending[rows[pending] >= self._count]
        return rows


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser: every bit of the result depends on every bit of the value."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
