"""Storage on the host, and the choice between plain NumPy and a compiled kernel."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pmat._ir import memory
from pmat._ir.dtypes import DType, HostArray
from pmat._ir.kernels import Correlation, Crop, Fusion, Launch, LineWork, Lookup, Scatter
from pmat._ir.layout import Layout
from pmat._ir.program import Function, Operand, Program
from pmat._native import extension
from pmat._process.forking import no_fork
from pmat.backends import _lookup
from pmat.backends._interface import Backend
from pmat.backends._numpy import correlation, draws, kernels, lines, plain, products
from pmat.errors import BackendError

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

SMALLEST_COMPILED = 1 << 12
"""Below this many elements a compiled kernel saves too little to be worth the wait for the compiler."""
# One call of a ufunc is cheaper than a launch from Python, so it holds out this many times as long.
_UFUNC_ADVANTAGE = 1 if extension else 8


def _block(data: HostArray) -> HostArray:
    return data.base if isinstance(data.base, np.ndarray) else data


def _toolchain_or_warning() -> Toolchain | None:
    with no_fork:
        from pmat.backends._numpy.toolchain import find_toolchain  # Its imports would slow `import pmat`.

    try:
        return find_toolchain()
    except BackendError as error:
        message = f"pmat: running on plain NumPy, which is slower and rounds differently, because {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None


class NumpyBackend(Backend):
    """Its data is an `ndarray` with the layout's shape, whose base is one contiguous block."""

    typ = "numpy"
    device_id = None

    def __init__(self, *, jit: bool, smallest_compiled: int = SMALLEST_COMPILED) -> None:
        self._jit = jit
        self._smallest_compiled = smallest_compiled
        self._toolchains: list[Toolchain | None] = []

    @property
    def _toolchain(self) -> Toolchain | None:
        """Threads that race each find one, and the first wins. A lock would stay held in a forked child."""
        if not self._toolchains:
            self._toolchains.append(_toolchain_or_warning())
        return self._toolchains[0]

    def _toolchain_for(self, size: int, functions: Sequence[Function]) -> Toolchain | None:
        """None if NumPy is to do the work, as it does a small, single op whose bits it matches."""
        needed = (
            size >= self._smallest_compiled
            or len(functions) > 1
            or any(function.transcendental for function in functions)
        )
        return self._toolchain if self._jit and needed else None

    def allocator(self, layout: Layout) -> Callable[[], HostArray]:
        return partial(extension.empty if extension else np.empty, layout.shape, layout.dtype, layout.order)

    def adopt(self, owner: Any, address: int, layout: Layout) -> HostArray:
        low, high = layout.byte_bounds()
        block = np.asarray(memory.Region(address + low, "|u1", (high - low,), (1,), owner))
        if not layout.writeable:
            block.flags.writeable = False
        return np.ndarray(layout.shape, layout.dtype, block, -low, layout.byte_strides())

    def view(self, data: HostArray, layout: Layout, byte_offset: int) -> HostArray:
        if extension and layout.size:
            return extension.view(data, layout.shape, layout.dtype, layout.byte_strides(), byte_offset)  # type: ignore[no-any-return]
        block = _block(data)
        offset = memory.host_address(data) + byte_offset - memory.host_address(block) if layout.size else 0
        return np.ndarray(layout.shape, layout.dtype, block, offset, layout.byte_strides())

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

    def map(self, program: Program, operands: Sequence[Operand], out: Layout) -> Launch:
        single_call = plain.as_one_call(program, operands)
        size = out.size // _UFUNC_ADVANTAGE if single_call else out.size
        if toolchain := self._toolchain_for(size, [step.function for step in program.steps]):
            return kernels.map(toolchain, program, operands, out)
        return single_call or plain.map(program, operands)

    def reduce(self, work: LineWork) -> Launch:
        toolchain = self._toolchain_for(work.source.size, [work.function])
        return lines.reduce(toolchain, work) if toolchain else plain.along_lines(work)

    def scan(self, work: LineWork) -> Launch:
        toolchain = self._toolchain_for(work.source.size, [work.function])
        return lines.scan(toolchain, work) if toolchain else plain.along_lines(work)

    def fused_lines(self, fusion: Fusion) -> Launch:
        toolchain = self._toolchain if self._jit else None
        return lines.fused_lines(toolchain, fusion) if toolchain else plain.fused_lines(fusion)

    def cuts_lines(self, work: LineWork) -> bool:
        return lines.cuts_lines(work)

    def gather(self, lookup: Lookup) -> Launch:
        toolchain = self._toolchain_for(lookup.picked.size, [])
        return (
            _lookup.gather_by(partial(kernels.map, toolchain), lookup) if toolchain else plain.gather(lookup)
        )

    def scatter(self, work: Scatter) -> Launch:
        # `np.add.at` is so slow that a kernel pays for itself much sooner.
        toolchain = self._toolchain_for(4 * work.picked.size, [])
        return kernels.scatter(toolchain, work) if toolchain else plain.scatter(work)

    def matmul(self, left: Layout, right: Layout, out: Layout) -> Launch:
        if products.is_large_matvec(left, right, out) and (
            toolchain := self._toolchain_for(left.size + right.size, [])
        ):
            return products.matvec(toolchain, left, right, out)
        return products.matmul(left, right, out)

    def translate(self, crop: Crop, source: Layout, offsets: tuple[Layout, Layout], out: Layout) -> Launch:
        toolchain = self._toolchain_for(out.size, [])
        return (
            kernels.translate(toolchain, crop, source, offsets, out) if toolchain else plain.translate(crop)
        )

    def correlate(self, work: Correlation) -> Launch:
        return correlation.correlate(self._toolchain_for(work.products, []), work)

    def draw(self, distribution: Function, dtype: DType, operands: Sequence[Operand], out: Layout) -> Launch:
        return draws.draw(self._toolchain_for(out.size, [distribution]), distribution, dtype, operands, out)
