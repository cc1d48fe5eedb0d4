"""One GPU: its context, its cuBLAS, and the kernels loaded on it."""

import atexit
import ctypes
import gc
import os
import threading
from collections.abc import Callable, Container
from functools import partial
from typing import Any, TypeVar

from pmat._ir.dtypes import quietly
from pmat._process.interrupts import bracketed
from pmat.backends._cuda import bindings, driver
from pmat.backends._cuda.compiler import Compiler
from pmat.backends._cuda.pool import Pool
from pmat.backends._cuda.staging import Staging
from pmat.backends._cuda.streams import Stream, Streams
from pmat.errors import BackendError

_T = TypeVar("_T")


class Device:
    def __init__(self, index: int) -> None:
        self.cuda = cuda = driver.start()
        self.index = index
        if index >= (count := cuda.Device.count()):
            raise BackendError(f"there is no device cuda:{index}; this process sees {count}, numbered from 0")
        try:
            self.handle = cuda.Device(index)
            self.compiler = Compiler(self.handle.compute_capability(), cuda.get_driver_version())
            # The primary context is the one that cuBLAS, CuPy and PyTorch use too.
            self.context = self.handle.retain_primary_context()
        except cuda.Error as error:
            raise BackendError(
                f"cuda:{index} did not start ({error}). Check with nvidia-smi that it is free"
            ) from None
        self.pool, self.streams, self.staging = Pool(self), Streams(self), Staging(self)
        self._modules: dict[str, Any] = {}
        self._cublas: bindings.Binding | None = None
        self._lock = threading.RLock()
        self._forked = False
        self._exiting_thread: int | None = None
        atexit.register(self._close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_forked", True))
        # Never collected: PyCUDA's destructors complain or abort when they run without the context, as they
        # would at exit. The driver frees everything when the process ends.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    @property
    def cublas(self) -> bindings.Binding:
        # No `cached_property`, whose lock could stay held in a forked child.
        self._cublas = self._cublas or self.call(bindings.chosen)
        return self._cublas

    def cublas_version(self) -> int:
        return self.call(self.cublas.version)

    def _close(self) -> None:
        """Keep daemon threads out of PyCUDA from now on. One that Python stops there aborts the process."""
        self._exiting_thread = threading.get_ident()
        if not self._forked:
            with self._lock:
                pass

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call the driver. If it is out of memory, collect garbage, empty the pool and try once more."""
        try:
            return self._in_context(function, arguments)
        except MemoryError:
            pass
        gc.collect()
        self._in_context(self.pool.release_unused, ())
        return self._in_context(function, arguments)

    def _in_context(self, function: Callable[..., _T], arguments: tuple[Any, ...]) -> _T:
        if self._forked:
            raise BackendError(driver.FORKED)

        def locked() -> _T:
            if self._exiting_thread and self._exiting_thread != threading.get_ident():
                raise SystemExit  # Ends a thread without a word.
            # A thread that ends with a context pushed aborts the process.
            return bracketed(self.context.push, partial(function, *arguments), self.context.pop)

        try:
            return bracketed(self._lock.acquire, locked, self._lock.release)
        except self.cuda.MemoryError as error:
            raise MemoryError(f"cuda:{self.index} is out of memory") from error
        except self.cuda.Error as error:
            raise BackendError(
                f"the driver of cuda:{self.index} reported: {error}. {driver.QUEUED_FAULT}"
            ) from error

    def submit(
        self, work: Callable[[Stream], object], *operands: Any, written: Container[int] = (0,)
    ) -> None:
        """Queue `work` in order on the current stream. It writes the operands at `written`."""
        # It packs scalars on the host, where subnormals must not be flushed.
        self.call(self.streams.submit, partial(quietly, work), operands, written)

    def synchronize(self) -> None:
        self.call(self.cuda.Context.synchronize)

    def function(self, source: str, name: str) -> Any:
        if source not in self._modules:
            self.call(self._load, source, self.compiler.compile(source))
        return self.call(self._modules[source].get_function, name)

    def _load(self, source: str, image: bytes) -> None:
        if source not in self._modules:  # Another thread may have been quicker.
            self._modules[source] = self.cuda.module_from_buffer(image)
