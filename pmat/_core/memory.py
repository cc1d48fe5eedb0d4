"""Addresses, and whether two sets of them overlap."""

import ctypes
from typing import Any

import numpy as np

from pmat._core.dtypes import HostArray
from pmat._core.layout import Layout, Shape

# NumPy's C ABI puts an array's data pointer first after the object header. Reading it there takes a
# fifth of the time of `array.ctypes.data`.
_DATA_POINTER_OFFSET = object.__basicsize__
_pointer_at = ctypes.c_size_t.from_address

# Deciding overlap is NP-hard. Slices of one matrix need a few steps; past this many, assume the worst.
_OVERLAP_EFFORT = 10_000
_PAGE = 4096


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
    """`arrays_overlap` for memory that the host cannot read. NumPy looks only at the addresses."""
    # NumPy takes address 0 for no memory at all, and offsets within a block start there.
    first_address, second_address = first_address + _PAGE, second_address + _PAGE
    return arrays_overlap(
        Region(first_address, first.dtype.str, first.shape, first.byte_strides()),
        Region(second_address, second.dtype.str, second.shape, second.byte_strides()),
    )


def may_repeat_elements(shape: Shape, strides: Shape) -> bool:
    """Whether two indices may name one element, as in a broadcast or a sliding window."""
    span = 1
    for stride, extent in sorted((abs(s), n) for n, s in zip(shape, strides, strict=True) if n > 1):
        if stride < span:
            return 0 not in shape
        span += stride * (extent - 1)
    return False
