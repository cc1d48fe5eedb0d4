"""Starting CUDA, and explaining why it does not start."""

import ctypes
import os
import sys
from functools import cache
from typing import Any

from pmat.errors import BackendError

UNUSABLE = "CUDA is unusable, because "
INSTALL = "Install pmat with its cuda extra, or cuda12 for CUDA 12, as docs/cuda.md describes"
QUEUED_FAULT = "It may stem from earlier queued work; if it persists, restart the process"
FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started. "
    "Start workers with multiprocessing's 'spawn' or 'forkserver' method"
)

_NOT_INITIALIZED, _STUB_LIBRARY, _NO_DEVICE = 3, 34, 100
_POINTER_CONTEXT, _POINTER_DEVICE_ORDINAL = 1, 9
_EVENT_WITHOUT_TIMING = 2
_CURES = {
    _NOT_INITIALIZED: FORKED,
    _STUB_LIBRARY: "That library is the toolkit's stub: take its folder off LD_LIBRARY_PATH",
    _NO_DEVICE: "No GPU is visible: check nvidia-smi and CUDA_VISIBLE_DEVICES",
}

_started_in: int | None = None


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise BackendError(
            f"{UNUSABLE}the NVIDIA driver's library did not load ({error}). "
            "Install the driver, or use the numpy backend"
        ) from None


def start() -> Any:
    """`pycuda.driver`, ready for use."""
    global _started_in
    if _started_in not in (None, os.getpid()):
        raise BackendError(FORKED)
    # PyCUDA's own init() crashes the process on a stub driver, so ask the driver first.
    if status := _library().cuInit(0):
        cure = _CURES.get(status, "Check that nvidia-smi works, and restart after a driver update")
        raise BackendError(f"{UNUSABLE}its driver failed to start (error {status}). {cure}")
    _started_in = os.getpid()
    try:
        import pycuda.driver
    except ImportError as error:
        raise BackendError(f"{UNUSABLE}PyCUDA did not import ({error}). {INSTALL}") from None
    pycuda.driver.init()
    return pycuda.driver


def home_of(address: int) -> tuple[int, int]:
    """The device that holds `address`, and the handle of the context that owns it, or 0 if none does."""
    start()
    index, context, pointer = ctypes.c_int(-1), ctypes.c_uint64(), ctypes.c_uint64(address)
    status = _library().cuPointerGetAttribute(ctypes.byref(index), _POINTER_DEVICE_ORDINAL, pointer)
    if status or index.value < 0:
        raise BackendError(f"the array's address {address:#x} is not on a GPU; pass a live device array")
    _library().cuPointerGetAttribute(ctypes.byref(context), _POINTER_CONTEXT, pointer)
    return index.value, context.value


def offer_context(handle: int) -> None:
    """Make a context current, as the CUDA runtime does on first use, unless the thread has one."""
    current = ctypes.c_void_p()
    _library().cuCtxGetCurrent(ctypes.byref(current))
    if current.value is None:
        _library().cuCtxSetCurrent(ctypes.c_void_p(handle))


def _checked(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), function)(*arguments):
        raise BackendError(f"the CUDA driver's {function} failed with error {status}. {QUEUED_FAULT}")


def copy_between_contexts(
    destination: int, its_context: int, source: int, source_context: int, nbytes: int
) -> None:
    """PyCUDA's `memcpy_peer` ignores the contexts given, so nothing would order the copy."""
    _checked(
        "cuMemcpyPeer", *map(ctypes.c_uint64, (destination, its_context, source, source_context, nbytes))
    )


class Event:
    """A point in a stream's work. PyCUDA's own cannot hold back the default stream. It is never destroyed."""

    def __init__(self) -> None:
        self._handle = ctypes.c_void_p()
        _checked("cuEventCreate", ctypes.byref(self._handle), _EVENT_WITHOUT_TIMING)

    def record(self, stream: int) -> None:
        _checked("cuEventRecord", self._handle, ctypes.c_void_p(stream))

    def enqueue_wait(self, stream: int) -> None:
        """Make the stream's later work wait for the point that is recorded now."""
        _checked("cuStreamWaitEvent", ctypes.c_void_p(stream), self._handle, 0)

    def is_complete(self) -> bool:
        return bool(_library().cuEventQuery(self._handle) == 0)

    def synchronize(self) -> None:
        _checked("cuEventSynchronize", self._handle)
