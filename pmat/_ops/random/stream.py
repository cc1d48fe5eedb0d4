"""A generator's state: an array of its key's two words and its position. Only the position ever changes.

A call reserves its positions before it draws, so threads that share a generator draw at the same time.
"""

from typing import TYPE_CHECKING

import numpy as np

from pmat._ir.dtypes import HostArray
from pmat._native import extension
from pmat._process.forking import no_fork
from pmat._process.interrupts import bracketed

LAST_POSITION = 2**64 - 1


def _advance(state: HostArray, count: int) -> tuple[np.uint64, ...] | None:
    """The state before, unless too few positions are left."""

    def locked() -> tuple[np.uint64, ...] | None:
        before = tuple(state)
        if int(before[2]) + count > LAST_POSITION:
            return None
        state[2] += count
        return before

    return bracketed(no_fork.acquire, locked, no_fork.release)


def refund(state: HostArray, first: int, count: int) -> None:
    """Undo `reserve`, unless another thread has drawn since."""

    def locked() -> None:
        if int(state[2]) == first + count:
            state[2] = first

    bracketed(no_fork.acquire, locked, no_fork.release)


if extension and not TYPE_CHECKING:
    _advance, refund = extension.advance, extension.refund


def reserve(name: str, state: HostArray, count: int) -> tuple[np.uint64, ...]:
    """Spend so many positions. Returns the key's two words and the first position."""
    if (before := _advance(state, count)) is None:
        raise ValueError(f"{name}: the generator has too few of its 2**64 - 1 draws left; seed another")
    return before
