"""What a backend provides: storage, and one method for each kind of kernel.

The kernel methods take layouts and return a `Launch`, which the gate caches. They check nothing. The gate
has applied every rule, and hands over nothing empty, and nothing that overlaps in a way that matters.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

from pmat._ir.dtypes import DType, HostArray
from pmat._ir.kernels import Correlation, Crop, Fusion, Launch, LineWork, Lookup, Scatter
from pmat._ir.layout import Layout
from pmat._ir.program import Function, Operand, Program
from pmat._ir.task import Task
from pmat.backends._contexts import StreamSlot

NO_STREAM, DEFAULT_STREAM = -1, 1
"""How DLPack and the CUDA array interface name no ordering, and the default stream."""


class Backend(ABC):
    typ: str
    device_id: int | None

    @property
    def name(self) -> str:
        return f"{self.typ}:{self.device_id}" if self.device_id else self.typ

    def on_behalf_of(self, task: Task, launch: Launch) -> Launch:
        """The launch that `task` keeps. A check needs to know which op it serves."""
        return launch

    @abstractmethod
    def allocator(self, layout: Layout) -> Callable[[], Any]:
        """A function that returns new data of a dense layout, or raises `MemoryError`."""

    @abstractmethod
    def adopt(self, owner: Any, address: int, layout: Layout) -> Any:
        """Data over memory that `owner` keeps alive."""

    @abstractmethod
    def view(self, data: Any, layout: Layout, byte_offset: int) -> Any: ...

    @abstractmethod
    def native(self, data: Any, layout: Layout) -> Any:
        """The array library's own object over the same memory."""

    @abstractmethod
    def own_block(self, data: Any) -> tuple[int, int]:
        """The identity and byte size of the memory that `data` lies in. The size is 0 if it is borrowed."""

    @abstractmethod
    def address(self, data: Any) -> int: ...

    @abstractmethod
    def overlaps(self, first: Any, first_layout: Layout, second: Any, second_layout: Layout) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def map(self, program: Program, operands: Sequence[Operand], out: Layout) -> Launch: ...

    @abstractmethod
    def reduce(self, work: LineWork) -> Launch:
        """One value for each line. The launch takes the source, and a count to discount as `ddof` does."""

    @abstractmethod
    def scan(self, work: LineWork) -> Launch:
        """One value for each element, from the line that it lies in. The target may be the source."""

    def fused(self, fusion: Fusion) -> Launch:
        """The launch takes the data or value of each of `fusion.operands`."""
        return self.fused_lines(fusion) if fusion.reduces else self.map(*fusion.as_map())

    @abstractmethod
    def fused_lines(self, fusion: Fusion) -> Launch: ...

    @abstractmethod
    def cuts_lines(self, work: LineWork) -> bool:
        """Whether these lines are so few and long that a fused kernel should not take each one whole."""

    @abstractmethod
    def gather(self, lookup: Lookup) -> Launch:
        """Writes `picked`. The launch takes the table and the indices."""

    @abstractmethod
    def scatter(self, work: Scatter) -> Launch:
        """Adds to the table, in the C order of the indices. The launch takes those, the values and alpha."""

    @abstractmethod
    def matmul(self, left: Layout, right: Layout, out: Layout) -> Launch:
        """`out = alpha * left @ right + beta * out`, for layouts of one dtype that have a `blas_form`.

        The launch takes `left`, `right`, `alpha` and `beta`. It does not read `out` if `beta` is 0.
        """

    @abstractmethod
    def translate(self, crop: Crop, source: Layout, offsets: tuple[Layout, Layout], out: Layout) -> Launch:
        """The launch takes the source, both rank-1 offsets, and the fill value in the source's dtype."""

    @abstractmethod
    def correlate(self, work: Correlation) -> Launch:
        """Adds up the products in the C order of the weights. The launch takes the source and the weights."""

    @abstractmethod
    def draw(self, distribution: Function, dtype: DType, operands: Sequence[Operand], out: Layout) -> Launch:
        """Random draws of `dtype`, in C order whatever the layout of `out`.

        The operands are scalars: the key's two words, the first draw's position, and the parameters.
        """


class DeviceBackend(Backend):
    """A backend whose memory the host cannot touch. Each copy is between dense blocks of one layout."""

    @abstractmethod
    def stream_of(self, slot: StreamSlot) -> Any:
        """The slot's stream, which has `wait(stream)` and `synchronize()`."""

    @abstractmethod
    def export(self, data: Any, consumer: int) -> None:
        """Make another library's stream wait for pmat's queued reads and writes, since it may write."""

    @abstractmethod
    def join_default_stream(self, data: Any) -> None:
        """Count the default stream as writing `data` now, as another library's work there may."""

    @abstractmethod
    def upload(self, host: HostArray, data: Any) -> None: ...

    @abstractmethod
    def download(self, data: Any, host: HostArray) -> None: ...

    @abstractmethod
    def fetch(self, peer: Self, source: Any, data: Any, nbytes: int) -> None:
        """Copy from another device of the same kind."""
