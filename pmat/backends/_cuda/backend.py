"""Storage on one GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Self

from pmat._ir import memory
from pmat._ir.dtypes import DType, HostArray
from pmat._ir.kernels import Correlation, Crop, Fusion, Launch, LineWork, Lookup, Scatter
from pmat._ir.layout import Layout
from pmat._ir.program import Function, Operand, Program
from pmat.backends import _lookup
from pmat.backends._contexts import StreamSlot
from pmat.backends._cuda import draws, driver, elementwise, fused, images, lines, products, scatter
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.pool import Import, Pointer
from pmat.backends._cuda.streams import Stream
from pmat.backends._interface import DEFAULT_STREAM, NO_STREAM, DeviceBackend


@cache
def _array_type(device: Device) -> Any:
    """A `GPUArray` whose transfers work whichever GPU is current."""
    from pycuda.gpuarray import GPUArray

    class DeviceArray(GPUArray):  # type: ignore[misc]
        def get(self, *arguments: Any, **keywords: Any) -> Any:
            return device.call(partial(super().get, *arguments, **keywords))

        def set(self, *arguments: Any, **keywords: Any) -> Any:
            return device.call(partial(super().set, *arguments, **keywords))

    return DeviceArray


class CudaBackend(DeviceBackend):
    typ = "cuda"

    def __init__(self, index: int) -> None:
        self.device_id = index
        self.device = Device(index)
        self._cublas: products.Cublas | None = None

    @property
    def cublas(self) -> products.Cublas:
        # No `cached_property`, whose lock could stay held in a forked child.
        self._cublas = self._cublas or products.Cublas(self.device)
        return self._cublas

    def allocator(self, layout: Layout) -> Callable[[], Pointer]:
        return self.device.pool.allocator(layout.nbytes)

    def adopt(self, owner: Any, address: int, layout: Layout) -> Pointer:
        origin = getattr(owner, "base", None)  # A matrix's own `mat` may come back.
        block = origin.block if isinstance(origin, Pointer) else self.device.pool.borrowed
        return Pointer(address, block, Import(owner, self.device))

    def view(self, data: Pointer, layout: Layout, byte_offset: int) -> Pointer:
        return Pointer(data.address + byte_offset, data.block, data.base or data)

    def native(self, data: Pointer, layout: Layout) -> Any:
        self.synchronize()  # A GPUArray tells other libraries that there is nothing to wait for.
        data.block.was_exported = True
        if self.device_id == 0:  # To other libraries, a thread without a context is on that GPU already.
            driver.offer_context(self.device.context.handle)
        array = partial(
            _array_type(self.device), gpudata=data.address, base=data, strides=layout.byte_strides()
        )
        return self.device.call(array, layout.shape, layout.dtype)

    def own_block(self, data: Pointer) -> tuple[int, int]:
        return id(data.block), data.block.nbytes

    def address(self, data: Pointer) -> int:
        return data.address

    def overlaps(self, first: Pointer, first_layout: Layout, second: Pointer, second_layout: Layout) -> bool:
        return memory.regions_overlap(first.address, first_layout, second.address, second_layout)

    def export(self, data: Pointer, consumer: int) -> None:
        data.block.was_exported = True
        if consumer == DEFAULT_STREAM:
            self.join_default_stream(data)
        elif consumer != NO_STREAM:
            self.device.submit(lambda stream: stream.hold_back(consumer), data)

    def join_default_stream(self, data: Pointer) -> None:
        self.device.call(self.device.streams.note_default_write, data)

    def stream_of(self, slot: StreamSlot) -> Stream:
        return self.device.call(self.device.streams.of_slot, slot)

    def upload(self, host: HostArray, data: Pointer) -> None:
        def copy(stream: Stream) -> None:
            if stream.native is None:
                self.device.cuda.memcpy_htod(data.address, host)
            else:
                self.device.staging.upload(host, data.address, stream)

        self.device.submit(copy, data)

    def download(self, data: Pointer, host: HostArray) -> None:
        def copy(stream: Stream) -> None:
            if stream.native is None:
                self.device.cuda.memcpy_dtoh(host, data.address)
            else:
                self.device.cuda.memcpy_dtoh_async(host, data.address, stream.native)
                stream.native.synchronize()

        self.device.submit(copy, host, data)

    def fetch(self, peer: Self, source: Pointer, data: Pointer, nbytes: int) -> None:
        # The driver orders this copy with both devices' default streams, and with no others.
        to_drain = [each for each in (peer.device, self.device) if each.streams.are_several]
        for device in to_drain:
            device.synchronize()
        ends = data.address, self.device.context.handle, source.address, peer.device.context.handle
        self.device.call(driver.copy_between_contexts, *ends, nbytes)
        if to_drain:
            self.device.synchronize()

    def synchronize(self) -> None:
        self.device.synchronize()

    def map(self, program: Program, operands: Sequence[Operand], out: Layout) -> Launch:
        return elementwise.map(self.device, program, operands, out)

    def reduce(self, work: LineWork) -> Launch:
        return lines.reduce(self.device, work)

    def scan(self, work: LineWork) -> Launch:
        return lines.scan(self.device, work)

    def fused_lines(self, fusion: Fusion) -> Launch:
        return fused.fused_lines(self.device, fusion)

    def cuts_lines(self, work: LineWork) -> bool:
        return fused.cuts_lines(work)

    def gather(self, lookup: Lookup) -> Launch:
        return _lookup.gather_by(partial(elementwise.map, self.device), lookup)

    def scatter(self, work: Scatter) -> Launch:
        return scatter.scatter(self.device, work)

    def matmul(self, left: Layout, right: Layout, out: Layout) -> Launch:
        if out.dtype.kind == "f":
            return self.cublas.matmul(left, right, out)
        return products.integer_matmul(self.device, left, right, out)

    def translate(self, crop: Crop, source: Layout, offsets: tuple[Layout, Layout], out: Layout) -> Launch:
        return images.translate(self.device, crop, source, offsets, out)

    def correlate(self, work: Correlation) -> Launch:
        return images.correlate(self.device, work)

    def draw(self, distribution: Function, dtype: DType, operands: Sequence[Operand], out: Layout) -> Launch:
        return draws.draw(self.device, distribution, dtype, operands, out)
