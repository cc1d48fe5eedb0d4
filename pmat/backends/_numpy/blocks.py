"""Kernels that run block by block, as one native launch in which each thread takes whole blocks."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from pmat._ir.commands import ROOM, Blocks, Place
from pmat._ir.dtypes import DType
from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout
from pmat.backends._numpy import sequences
from pmat.backends._numpy.launching import Native, native_form
from pmat.backends._numpy.sequences import Word

_FEWEST_IN_WAVE = 16  # Blocks for each thread, since all wait for the last.
_MOST_WITHOUT_KERNELS = 1 << 25  # Elements.
_SECONDS_BETWEEN_PLANS = 0.25  # While kernels are compiled in the background.

_Item = TypeVar("_Item")


def is_worth_a_wait(blocks: Blocks) -> bool:
    """Whether one call without its kernels, on one thread, would take about as long as compiling them."""
    sizes = (max(each.size for each in x.work.operands if isinstance(each, Layout)) for x in blocks.kernels)
    return blocks.number * sum(sizes) > _MOST_WITHOUT_KERNELS


def prepare(blocks: Blocks, pool: tuple[int, int], plan: Callable[[], Sequence[Launch]]) -> Launch:
    """`plan` gives the launches of `blocks.every_kernel`, as they can be had by then."""
    if native := _native(blocks, pool, launches := plan()):
        return native
    planned_at = perf_counter()

    def launch(*arguments: Any) -> None:
        nonlocal native, planned_at
        if not native and perf_counter() - planned_at > _SECONDS_BETWEEN_PLANS:
            native, planned_at = _native(blocks, pool, plan()), perf_counter()
        (native or partial(_one_by_one, blocks, launches))(*arguments)

    return launch


def _by_list(blocks: Blocks, items: Sequence[_Item]) -> list[Sequence[_Item]]:
    """One item for every kernel, parted into those of a block, of the last, and of a seam."""
    count, end = len(blocks.kernels), len(blocks.kernels) + len(blocks.last)
    return [items[:count], items[count:end], items[end:]]


def _native(blocks: Blocks, pool: tuple[int, int], launches: Sequence[Launch]) -> Launch | None:
    natives = [native for native in map(native_form, launches) if native]
    if len(natives) < len(launches):
        return None
    dtypes: dict[int, DType] = {}

    def word(place: Place, dtype: DType) -> Word:
        if place.slot == ROOM:
            return Word(sequences.ROOM, place.byte_offset)
        dtypes[place.slot] = dtype
        return Word(sequences.FIRST_ARGUMENT + place.slot, place.byte_offset, place.step)

    calls: list[tuple[Native, list[Word]]] = [
        (native, list(map(word, places, native.dtypes)))
        for native, (_, places) in zip(natives, blocks.every_kernel, strict=True)
    ]
    room = blocks.room_bytes + max(native.scratch_bytes for native in natives)
    lists = [sequences.listed(each, blocks.room_bytes) for each in _by_list(blocks, calls)]
    size = sum(native.size for native in natives[: len(blocks.kernels)])
    length = max(8 * sequences.MOST_AT_ONCE // max(size, 1), _FEWEST_IN_WAVE * pool[1])
    waves = [
        sequences.sequence(
            tuple(dtypes[slot] for slot in range(len(dtypes))),
            lists,
            room,
            size * len(wave),
            blocks=wave,
            last=blocks.number - 1 if blocks.last else -1,
            pool=pool,
            keeps=natives,
        )
        for wave in (range(blocks.number)[first:][:length] for first in range(0, blocks.number, length))
    ]
    return partial(_in_waves, waves) if waves[1:] else waves[0]


def _in_waves(waves: Sequence[Launch], *arguments: Any) -> None:
    """Ctrl-C is heard between two."""
    for wave in waves:
        wave(*arguments)


def _one_by_one(blocks: Blocks, launches: Sequence[Launch], *arguments: Any) -> None:
    """The twin of the native launch."""
    room, whole = np.empty(blocks.room_bytes, np.uint8), blocks.number - bool(blocks.last)
    lists = _by_list(blocks, [*zip(launches, blocks.every_kernel, strict=True)])
    ranges = range(whole), range(whole, blocks.number), range(whole - 1)
    for numbers, listed in zip(ranges, lists, strict=True):
        for block, (launch, (work, places)) in itertools.product(numbers, listed):
            values = []
            for operand, (slot, byte_offset, step) in zip(work.operands, places, strict=True):
                value = room if slot == ROOM else arguments[slot]
                if isinstance(operand, Layout):
                    value = blocks.backend.view(value, operand, byte_offset + block * step)
                values.append(value)
            launch(*values)
