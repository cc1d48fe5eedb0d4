"""Addresses, and whether two sets of them overlap."""

import bisect
import ctypes
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from pmat._ir.dtypes import HostArray
from pmat._ir.layout import Layout, Shape

# NumPy's C ABI puts an array's data pointer first after the object header. Reading it there takes a
# fifth of the time of `array.ctypes.data`.
_DATA_POINTER_OFFSET = object.__basicsize__
_pointer_at = ctypes.c_size_t.from_address

# Deciding overlap is NP-hard. Slices of one matrix need a few steps; past this many, assume the worst.
_OVERLAP_EFFORT = 10_000

CACHE_LINE = 64

_Key = TypeVar("_Key")
_Span: TypeAlias = tuple[int, int]


def whole_lines(nbytes: int) -> int:
    return -(-nbytes // CACHE_LINE) * CACHE_LINE


def host_address(array: HostArray) -> int:
    return _pointer_at(id(array) + _DATA_POINTER_OFFSET).value


class Region:
    """Presents memory to NumPy as an array, and keeps its owner alive."""

    def __init__(
        self,
        address: int,
        dtype: str,
        shape: Shape,
        strides: Shape,
        owner: object = None,
        *,
        read_only: bool = False,
    ):
        self.owner = owner
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "data": (address, read_only),
            "typestr": dtype,
            "shape": shape,
            "strides": strides,
        }

    def as_array(self) -> HostArray:
        interface = self.__array_interface__
        if 0 not in interface["shape"]:
            return np.asarray(self)
        return np.empty(interface["shape"], interface["typestr"])  # NumPy misreads the address 0.


def arrays_overlap(first: HostArray | Region, second: HostArray | Region) -> bool:
    try:
        return np.shares_memory(first, second, _OVERLAP_EFFORT)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def regions_overlap(first_address: int, first: Layout, second_address: int, second: Layout) -> bool:
    """`arrays_overlap` for memory that the host cannot read, or for offsets that have no memory yet."""
    return _overlap_at(second_address - first_address, first, second)


@lru_cache(maxsize=4096)
def _overlap_at(distance: int, first: Layout, second: Layout) -> bool:
    # NumPy looks only at the addresses, but all of them must be above 0, even a reversed view's last.
    address = 1 - min(first.byte_bounds()[0], distance + second.byte_bounds()[0])
    return arrays_overlap(
        Region(address, first.dtype.str, first.shape, first.byte_strides()),
        Region(address + distance, second.dtype.str, second.shape, second.byte_strides()),
    )


def overlapping_pairs(regions: Mapping[_Key, tuple[int, Layout]]) -> Iterator[tuple[_Key, _Key]]:
    """The regions, each an address and a layout, that share an element. Few other pairs are compared."""
    spans = {key: span(*region) for key, region in regions.items() if region[1].size}
    for cluster in _clusters(spans):
        sweeps = [_sweep({key: spans[key] for key in cluster})]
        # A matrix's columns all span the same addresses, but not the same places within a row.
        rows = Counter(max(map(abs, regions[key][1].byte_strides()), default=1) for key in cluster)
        row = rows.most_common(1)[0][0] or 1
        sweeps.append(_sweep({key: _span_within(row, *regions[key]) for key in cluster}))
        keys, ends = min(sweeps, key=lambda sweep: sum(sweep[1]))
        for position, (key, end) in enumerate(zip(keys, ends, strict=True)):
            others = keys[position + 1 : end]
            yield from ((key, other) for other in others if regions_overlap(*regions[key], *regions[other]))


def span(address: int, layout: Layout) -> _Span:
    low, high = layout.byte_bounds()
    return address + low, address + high


def _span_within(period: int, address: int, layout: Layout) -> _Span:
    """Covers the region's addresses modulo `period`."""
    strides = tuple(stride if stride * layout.dtype.itemsize % period else 0 for stride in layout.strides)
    low, high = span(address, layout.viewed(layout.shape, strides))
    low, high = low % period, low % period + high - low
    return (low, high) if high <= period else (0, period)


def _sweep(spans: Mapping[_Key, _Span]) -> tuple[list[_Key], list[int]]:
    """The keys in order of their starts, and for each the position of the first that lies beyond it."""
    keys = sorted(spans, key=spans.__getitem__)
    starts = [spans[key][0] for key in keys]
    return keys, [bisect.bisect_left(starts, spans[key][1]) for key in keys]


def _clusters(spans: Mapping[_Key, _Span]) -> Iterator[list[_Key]]:
    """Each run of several spans that a chain of overlaps joins."""
    keys, ends = _sweep(spans)
    first = 0
    for count, reach in enumerate(itertools.accumulate(ends, max), 1):
        if reach == count:
            if count - first > 1:
                yield keys[first:count]
            first = count


def may_repeat_elements(shape: Shape, strides: Shape) -> bool:
    """Whether two indices may name one element, as in a broadcast or a sliding window."""
    span = 1
    for stride, extent in sorted((abs(s), n) for n, s in zip(shape, strides, strict=True) if n > 1):
        if stride < span:
            return 0 not in shape
        span += stride * (extent - 1)
    return False
