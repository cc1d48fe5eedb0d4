"""Memory on the host, and views of it."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pmat._ir import memory
from pmat._ir.dtypes import HostArray
from pmat._ir.formulas import Formula, Template
from pmat._ir.layout import Layout
from pmat._native import extension
from pmat.backends._interface import Backend


def _block(data: HostArray) -> HostArray:
    return data.base if isinstance(data.base, np.ndarray) else data


@lru_cache(maxsize=1024)
def _maker(layout: Layout, byte_offset: int | None = None) -> Callable[..., HostArray]:
    """It gives new data, or with an offset a view of some. That may be passed after another offset."""
    return extension.maker(layout.shape, layout.byte_strides(), layout.dtype, byte_offset)  # type: ignore[no-any-return]


def _template(layout: Layout, *byte_offset: int) -> Any:
    """In place of a maker, if there are formulas among the numbers. Else None."""
    numbers = *layout.shape, *layout.byte_strides(), *byte_offset
    return Template(extension.array_from, layout.dtype, numbers) if Formula in map(type, numbers) else None


class HostStorage(Backend):
    """Its data is an `ndarray` with the layout's shape, whose base is one contiguous block."""

    typ = "numpy"
    device_id = None

    def allocator(self, layout: Layout) -> Callable[[], HostArray]:
        if not extension:
            return partial(np.empty, layout.shape, layout.dtype, layout.order)
        return _template(layout) or _maker(layout)

    def adopt(self, owner: Any, address: int, layout: Layout) -> HostArray:
        low, high = layout.byte_bounds()
        block = np.asarray(memory.Region(address + low, "|u1", (high - low,), (1,), owner))
        if not layout.writeable:
            block.flags.writeable = False
        return np.ndarray(layout.shape, layout.dtype, block, -low, layout.byte_strides())

    def view(self, data: HostArray, layout: Layout, byte_offset: int) -> HostArray:
        if extension and layout.size:
            return _maker(layout, 0)(byte_offset, data)
        block = _block(data)
        offset = memory.host_address(data) + byte_offset - memory.host_address(block) if layout.size else 0
        return np.ndarray(layout.shape, layout.dtype, block, offset, layout.byte_strides())

    def viewer(self, layout: Layout, byte_offset: int = 0) -> Callable[[HostArray], HostArray]:
        if not extension:
            return super().viewer(layout, byte_offset)
        return _template(layout, byte_offset) or _maker(layout, byte_offset)

    def sliding_viewer(self, layout: Layout) -> Callable[[int, HostArray], HostArray]:
        return _maker(layout, 0) if extension and layout.size else super().sliding_viewer(layout)

    def native(self, data: HostArray, layout: Layout) -> HostArray:
        return data.view()  # Its shape can be reassigned without harm to the matrix.

    def own_block(self, data: HostArray) -> tuple[int, int]:
        block = _block(data)
        return id(block), block.nbytes if block.flags.owndata else 0

    def address(self, data: HostArray) -> int:
        return memory.host_address(data)

    def overlaps(
        self, first: HostArray, first_layout: Layout, second: HostArray, second_layout: Layout
    ) -> bool:
        return memory.arrays_overlap(first, second)

    def synchronize(self) -> None:
        pass
