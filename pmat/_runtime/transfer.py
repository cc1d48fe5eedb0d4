"""Copies that need no checks: into fresh memory, and between backends."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from operator import methodcaller
from typing import Any

import numpy as np

from pmat._ir.dtypes import DType, HostArray
from pmat._ir.failures import named_failure
from pmat._ir.kernels import Launch, Map
from pmat._ir.layout import Layout, Order, dense
from pmat._ir.program import Operand, Program
from pmat._ir.task import Task
from pmat._runtime import matrix, tracing
from pmat._runtime.matrix import PMAT, Matrix, allocate, allocator, counts, submit, wrap
from pmat.backends import _selection
from pmat.backends._interface import Backend, DeviceBackend

_FEW_BYTES = 256 << 10  # With fewer, NumPy has made a copy before a kernel gains on it.


class _Copy:
    derivative = (lambda g: g,)


_COPY = _Copy(), None


def copy_program(source: Operand, out: Layout) -> Program:
    return Program((source.dtype,), (), out.dtype)


@lru_cache(maxsize=1024)
def copier(source: Operand, out: Layout) -> Launch:
    """The kernel that broadcasts and casts `source` into `out`, which is not empty."""
    return out.backend.prepare(Map.copying(source, out))


def copying(name: str, source: Layout, out: Layout) -> Task:
    """`copier`, as a task."""
    return Task(name, out, [source], partial(copier, source, out), copy_program(source, out), origin=_COPY)


def copied(
    name: str,
    source: Matrix,
    *,
    backend: Backend | None = None,
    dtype: DType | None = None,
    order: Order | None = None,
) -> PMAT:
    """A dense copy, which is like `source` in whatever is not given."""
    old = source._layout
    layout = dense(
        backend or old.backend, old.dtype if dtype is None else dtype, old.shape, order or old.order
    )
    result = allocate(name, layout)
    copy_between(name, source, result)
    return result


def snapshot(name: str, source: Matrix) -> HostArray:
    """The values as a new `ndarray`, which is the caller's and no matrix's."""
    tracing.refuse_reading(name, source)
    old = source._layout
    layout = dense(_selection.host(), old.dtype, old.shape, old.order)
    try:
        array: HostArray = allocator(name, layout)()
    except MemoryError as error:
        raise named_failure(name, layout, error) from error
    copy_between(name, source, wrap(array, layout))
    return array


def read(name: str, source: Matrix, find: Callable[[HostArray], Any]) -> Any:
    """What `find` makes of the values, as an `ndarray` that it does not keep."""
    layout = source._layout
    if layout.backend.device_id is not None or not (layout.nbytes < _FEW_BYTES or layout.is_dense()):
        return find(snapshot(name, source))
    tracing.refuse_reading(name, source)
    return matrix.read(name, source, lambda _: find, layout)


def to_numpy(source: Matrix) -> HostArray:
    """`snapshot`, by a step that a shortcut can take if there is little to copy."""
    layout = source._layout
    if layout.backend.device_id is None and layout.nbytes < _FEW_BYTES:
        copy = np.ndarray.copy if layout.order == "C" else methodcaller("copy", "F")  # The second is slower.
        return read("to_numpy", source, copy)  # type: ignore[no-any-return]
    return snapshot("to_numpy", source)


def copy_between(name: str, source: Matrix, destination: Matrix) -> None:
    """Copy into a dense matrix of the same shape that shares no memory with `source`."""
    old, new = source._layout, destination._layout
    if new.backend is not old.backend and (old.strides != new.strides or old.dtype != new.dtype):
        source = copied(name, source, dtype=new.dtype, order=new.order)
    if new.size:
        submit(name, copy_task(source._layout, new), destination, source, result=new)


@lru_cache(maxsize=1024)
def copy_task(old: Layout, new: Layout) -> Task:
    if old.backend is new.backend:
        return copying("copy", old, new)
    return Task("transfer", new, [old], lambda: partial(_send, old.backend, new), origin=_COPY)


def _send(sender: Backend, layout: Layout, destination: Any, source: Any) -> None:
    receiver = layout.backend
    if isinstance(sender, DeviceBackend) and isinstance(receiver, DeviceBackend):
        receiver.fetch(sender, source, destination, layout.nbytes)
    elif isinstance(receiver, DeviceBackend):
        receiver.upload(source, destination)
        counts.uploads += 1
    elif isinstance(sender, DeviceBackend):
        sender.download(source, destination)
        counts.downloads += 1
    else:  # `assert_parity` runs a second backend on the host.
        destination[...] = source
