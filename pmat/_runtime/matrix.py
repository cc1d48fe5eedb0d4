"""The state of a matrix. `PMAT` adds the public methods."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from pmat._ir import memory
from pmat._ir.failures import FAILURES, named_failure
from pmat._ir.layout import Layout
from pmat._ir.task import Task
from pmat._process import journal
from pmat._runtime import tracing
from pmat._runtime.tracing import Pending, active_trace
from pmat.backends._interface import Backend

Finder: TypeAlias = Callable[[Any], Any]
"""From data to a value on the host, with no matrix between."""


class _Counts(ctypes.Structure):
    """The C extension adds to the first in place."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("allocations", "uploads", "downloads"))


counts = _Counts()


class Matrix:
    """pmat/_native/matrices.h makes and frees these too, so it must know every slot."""

    __slots__ = ("__weakref__", "_held", "_layout", "_name")

    _facade: ClassVar[type[PMAT]]
    _held: Any
    """The `_storage`, unless the matrix was made in a fused call and has not been used since."""
    _layout: Layout
    _name: str | None

    @property
    def _storage(self) -> Any:
        """The backend's handle on the first element, or a `Pending` while the call that made it is traced.

        A handle keeps the memory alive, and has a `base` unless it is a whole block of its own.
        """
        if noted := journal.current():
            noted.spoil()
        return self._handle if type(self._held) is Pending else self._held

    @property
    def _handle(self) -> Any:
        """`_storage`, for code that tells the journal what it does with that."""
        data = self._held
        if type(data) is not Pending or ((trace := active_trace()) and trace.mark is data.future.maker):
            return data
        if journal.rehearsal():
            return data
        if data.future.data is None:
            raise ValueError(
                "fuse: this matrix comes from a fused call that failed or was only explained, "
                "or that another thread has yet to finish"
            )
        self._held = self._layout.backend.view(data.future.data, self._layout, data.byte_offset)
        return self._held


# Every matrix is a `PMAT`, which is defined above the ops that are its methods. They know it by this name.
if TYPE_CHECKING:
    from pmat._facade import PMAT as PMAT
else:
    PMAT = Matrix


def wrap(data: Any, layout: Layout) -> PMAT:
    matrix = object.__new__(Matrix._facade)
    matrix._held = data
    matrix._layout = layout
    matrix._name = None
    return matrix


def check_size(name: str, layout: Layout) -> None:
    # Past this, sizes overflow inside NumPy and the driver, which then report something else.
    if math.prod(filter(None, layout.shape)) * layout.dtype.itemsize > 2**62:
        raise named_failure(name, layout, MemoryError())


@lru_cache(maxsize=1024)
def allocator(name: str, layout: Layout) -> Callable[[], Any]:
    """A function that returns fresh memory for the dense `layout`."""
    if layout.backend.device_id is not None and journal.rehearsal():  # Its pool keeps blocks by their sizes.
        journal.spoil()
    check_size(name, layout)
    return layout.backend.allocator(layout)


def new_data(name: str, layout: Layout) -> Any:
    """The memory for a matrix, at once."""
    try:
        data = allocator(name, layout)()
    except FAILURES as error:
        raise named_failure(name, layout, error) from error
    counts.allocations += 1
    return data


def allocate(name: str, layout: Layout) -> PMAT:
    """A matrix with undefined values."""
    if (trace := tracing.recorder()) is None:
        matrix = wrap(new_data(name, layout), layout)
    else:
        allocator(name, layout)  # Only for its check, which it remembers.
        matrix = wrap(trace.new_buffer(layout), layout)
    if noted := journal.current():
        noted.allocated(name, matrix)
    return matrix


def view(matrix: Matrix, layout: Layout, offset: int = 0) -> PMAT:
    """Another layout of the same memory, starting `offset` elements from the first of `matrix`."""
    data, byte_offset = matrix._handle, offset * layout.dtype.itemsize
    if type(data) is Pending:
        result = wrap(Pending(data.future, data.byte_offset + byte_offset), layout)
    else:
        result = wrap(layout.backend.view(data, layout, byte_offset), layout)
    if noted := journal.current():
        noted.viewed(matrix, result, byte_offset)
    return result


def submit(name: str, task: Task, *operands: Matrix | float, result: Layout | None = None) -> None:
    """Run or trace a task whose matrices overlap nothing that it writes. Its numbers are constants."""
    try:
        tracing.submit(task, *[x._handle if isinstance(x, Matrix) else x for x in operands])
    except FAILURES as error:
        raise named_failure(name, result, error) from error
    if noted := journal.current():
        noted.launched(name, result, task, operands)


def read(
    name: str, matrix: Matrix, finder_for: Callable[[Layout], Finder], result: Layout | None = None
) -> Any:
    """What the finder for its layout makes of a matrix's values, at once."""
    if rehearsal := journal.rehearsal():
        return rehearsal.answer(matrix, finder_for(matrix._layout))
    try:
        found = (find := finder_for(matrix._layout))(matrix._handle)
    except FAILURES as error:
        raise named_failure(name, result, error) from error
    if noted := journal.current():
        noted.read(name, matrix, found, find)
    return found


def is_aligned(matrix: Matrix, size: int) -> bool:
    data = matrix._storage
    return not (data.byte_offset if type(data) is Pending else matrix._layout.backend.address(data)) % size


def owner(data: Any) -> object:
    """The object that stands for the whole allocation, and lives as long as any view of it."""
    if type(data) is Pending:
        return data.future
    if (base := getattr(data, "base", None)) is None:
        return data
    # Matrices that adopted one array are views of it, as are a replay's stand-ins of their arguments.
    if isinstance(lender := getattr(base, "owner", base), type(data)):
        return owner(lender)
    return data if isinstance(data, np.ndarray) else base


def start_together(first: Any, second: Any, backend: Backend) -> bool:
    """Whether two data begin at one address."""
    if type(first) is Pending or type(second) is Pending:
        return type(first) is type(second) and first == second
    return backend.address(first) == backend.address(second)


def overlap(first: Any, first_layout: Layout, second: Any, second_layout: Layout) -> bool:
    if type(first) is Pending or type(second) is Pending:
        if type(first) is not type(second) or first.future is not second.future:
            return False
        return memory.regions_overlap(first.byte_offset, first_layout, second.byte_offset, second_layout)
    if first.base is second.base is None:
        return first is second
    backend = first_layout.backend
    return backend is second_layout.backend and backend.overlaps(first, first_layout, second, second_layout)
