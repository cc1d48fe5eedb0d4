"""Other libraries' data, seen as a matrix without copying where that is possible."""

from __future__ import annotations

import sys
from array import array as PythonArray
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from pmat._ir import dtypes, memory
from pmat._ir.dtypes import DType, HostArray
from pmat._ir.failures import named_failures
from pmat._ir.layout import Layout, Shape, dense, dense_strides, strided
from pmat._native import extension
from pmat._process import journal
from pmat._runtime import dlpack, tracing, watching
from pmat._runtime.matrix import PMAT, Matrix, wrap
from pmat.backends import _selection
from pmat.backends._interface import Backend, DeviceBackend

_PYTHON_DATA = (list, tuple, deque, range, int, float, complex)
_NUMPY_DATA = (np.ndarray, np.generic)
_KNOWN_DATA = (Matrix, *_PYTHON_DATA, PythonArray, memoryview)
_WRITEABLE = 0x400  # NumPy's flag. Asking for it by name warns for the views of `np.broadcast_arrays`.


def is_array_like(data: object) -> bool:
    return (
        isinstance(data, _KNOWN_DATA)
        or hasattr(data, "__array__")
        or hasattr(data, "__dlpack__")
        or hasattr(data, "__cuda_array_interface__")
    )


def is_python_data(data: object) -> bool:
    """Whether `data` has no buffer to share, so that `wrapped` returns memory of its own."""
    return isinstance(data, _PYTHON_DATA) and not isinstance(data, np.complex128)


def wrapped(name: str, data: Any, dtype: DType | None = None, *, must_share: bool = False) -> PMAT:
    """`data` where it lies. `dtype` is used only for data whose own dtype is unsupported or unsettled."""
    if isinstance(data, PMAT):
        return data
    if type(data) is np.ndarray:
        return _host_matrix(name, data, dtype, must_share)
    if dtype is None and not must_share and type(data) in dtypes.PYTHON_NUMBERS and not tracing.recording():
        number = np.array(data)
        if (native := dtypes.native_form(number.dtype)) is not None:
            matrix = wrap(number, dense(_selection.host(), native, ()))  # It is ours, so needs no owner.
            if noted := journal.current():
                noted.adopted(number, matrix)
            return matrix
    if isinstance(data, _NUMPY_DATA) or not hasattr(data, "__dlpack__"):
        return _array_matrix(name, data, dtype, must_share)
    with refusals(name, data, ValueError):
        # DLPack comes last, since the others take more: float16, and a tensor on a GPU that is not current.
        # But PyTorch's `__array__` cannot promise to share.
        if hasattr(data, "__cuda_array_interface__") or (hasattr(data, "__array__") and not must_share):
            return _array_matrix(name, data, dtype, must_share)
        return from_dlpack(name, data, must_share=must_share)


@contextmanager
def refusals(name: str, data: object, kind: type[Exception]) -> Iterator[None]:
    """Another library's reason for keeping its array, such as that it requires a gradient, gets our name."""
    try:
        yield
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if str(error).startswith(f"{name}: "):
            raise
        kind = TypeError if isinstance(error, TypeError) else kind
        raise kind(f"{name}: the {type(data).__name__} refused to give its data: {error}") from error


def _array_matrix(name: str, data: Any, dtype: DType | None, must_share: bool) -> PMAT:
    if (interface := getattr(data, "__cuda_array_interface__", None)) is not None:
        _refuse_negative_bit(name, data)
        return _awaited(name, _device_matrix(name, data, interface))
    return _host_matrix(name, _host_array(name, data, dtype, must_share), dtype, must_share)


def from_dlpack(name: str, source: Any, *, must_share: bool) -> PMAT:
    """A matrix over the memory of a capsule, or of an array that gives one."""
    # A capsule can carry neither a mask nor PyTorch's pending negation, and their owners drop them silently.
    _refuse_masked_cells(name, source)
    _refuse_negative_bit(name, source)
    is_bare = dlpack.is_capsule(source)
    region, gpu = dlpack.consume(name, source if is_bare else dlpack.request(name, source, must_share))
    if gpu is None:
        return _host_matrix(name, region.as_array(), None, must_share)
    matrix = _device_matrix(name, region, region.__array_interface__, gpu)
    if is_bare:  # Its producer was told of no stream.
        return _awaited(name, matrix)
    with named_failures(name):
        cast(DeviceBackend, matrix._layout.backend).join_default_stream(matrix._storage)
    return matrix


def _host_matrix(name: str, array: HostArray, dtype: DType | None, must_share: bool) -> PMAT:
    backend = _selection.host()
    if extension and (shared := extension.share(backend, array, SimpleNamespace(owner=array))) is not None:
        return cast(PMAT, shared)
    source = array
    if dtype is not None and dtypes.native_form(array.dtype) is None and array.dtype.kind in "fcO":
        native = {"f": dtypes.FLOAT64, "c": dtypes.COMPLEX128}.get(array.dtype.kind, dtype)
    else:
        native = dtypes.checked(name, array.dtype)
    # NumPy calls a complex number aligned if its parts are, but the kernels need whole elements to be.
    offsets = (memory.host_address(array), *array.strides) if array.size else ()
    if array.dtype != native or any(offset % native.itemsize for offset in offsets):
        if must_share:
            raise ValueError(
                f"{name}: copy=False cannot share this {array.dtype} array, which must first be aligned "
                f"and converted to native {native}"
            )
        array = _converted(name, array, native)
    elif not must_share and _needs_snapshot(backend, array):
        array = array.copy("K")  # It will be read later, when the user's function may have changed it.

    layout = _shared_layout(backend, native, array.shape, array.strides, bool(array.flags.num & _WRITEABLE))
    matrix = wrap(backend.adopt(array, memory.host_address(array), layout), layout)
    if noted := journal.current():
        noted.adopted(array, matrix)
    if recording := tracing.recording():
        recording.note_host_data(source, array, matrix._held, layout)
    return matrix


def _needs_snapshot(backend: Backend, array: HostArray) -> bool:
    """Not if the function has written there through a matrix: a copy would lack that, or its gradient."""
    if (trace := tracing.active_trace()) is None and not watching.current():
        return False
    layout = _shared_layout(backend, array.dtype, array.shape, array.strides, False)
    return not ((trace and trace.writes(array, layout)) or watching.is_followed(array))


def _host_array(name: str, data: Any, dtype: DType | None, must_share: bool) -> HostArray:
    _refuse_masked_cells(name, data)
    try:
        array = np.asarray(data, copy=False if must_share else None)
    except ValueError as error:
        if must_share:
            raise ValueError(
                f"{name}: copy=False cannot share the memory of a {type(data).__name__}"
            ) from None
        raise ValueError(f"{name}: the data is not a rectangular array: {error}") from None
    if array.dtype.hasobject and not array.ndim and array[()] is data and isinstance(data, Iterable):
        cure = "its toarray()" if hasattr(data, "toarray") else "a list of them"
        raise TypeError(f"{name}: a {type(data).__name__} is not an array of numbers; pass {cure}")
    if dtype is not None and dtype.kind in "iu" and is_python_data(data):
        # Python's integers have no dtype to wrap around in, and NumPy reads a mix of large ones as floats.
        exact = np.asarray(data, dtype=object)
        if all(isinstance(value, int) for value in exact.flat):
            return _converted(name, exact, dtype)
    return array


def _converted(name: str, array: HostArray, dtype: DType) -> HostArray:
    try:
        return dtypes.quietly(array.astype, dtype)
    except OverflowError as error:
        raise dtypes.OutOfRangeError(f"{name}: a value does not fit in {dtype}: {error}") from None
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name}: cannot convert the data to {dtype}: {error}") from None


def _refuse_negative_bit(name: str, data: Any) -> None:
    if getattr(data, "is_neg", bool)():
        raise BufferError(f"{name}: the tensor has its negative bit set; pass its resolve_neg()")
    if getattr(data, "is_conj", bool)():
        raise BufferError(f"{name}: the tensor has its conjugate bit set; pass its resolve_conj()")


def _refuse_masked_cells(name: str, data: Any) -> None:
    masked_arrays = sys.modules.get("numpy.ma")  # If it was never imported, nothing is masked.
    if masked_arrays is None:
        return
    if isinstance(data, masked_arrays.MaskedArray) and masked_arrays.is_masked(data):
        raise ValueError(
            f"{name}: the masked array has {masked_arrays.count_masked(data)} masked cells, and a matrix "
            "has no mask; give them a value with .filled()"
        )
    if isinstance(data, list | tuple | deque) and not set(map(type, data)) <= {int, float, complex}:
        for item in data:
            _refuse_masked_cells(name, item)


def _device_matrix(name: str, owner: object, interface: dict[str, Any], gpu: int | None = None) -> PMAT:
    if interface.get("mask") is not None:
        raise ValueError(f"{name}: the device array is masked, and a matrix has no mask")
    given = np.dtype(interface["typestr"])
    dtype, shape = dtypes.checked(name, given), tuple(map(int, interface["shape"]))
    address, read_only = interface["data"]
    address = 0 if 0 in shape else address  # An empty slice may point past the end of its allocation.
    strides = interface.get("strides") or [s * dtype.itemsize for s in dense_strides(shape, "C")]
    if not given.isnative or any(offset % dtype.itemsize for offset in (address, *strides)):
        raise ValueError(f"{name}: the device array is unaligned or in a foreign byte order; copy it first")

    backend = _selection.owner_of(name, address, gpu)
    layout = _shared_layout(backend, dtype, shape, tuple(map(int, strides)), not read_only)
    return wrap(backend.adopt(owner, address, layout), layout)


def _awaited(name: str, matrix: PMAT) -> PMAT:
    """Waits for the whole GPU. That covers a stream which the producer names, and many name none."""
    with named_failures(name):
        matrix._layout.backend.synchronize()
    return matrix


@lru_cache(maxsize=1024)
def _shared_layout(
    backend: Backend, dtype: DType, shape: Shape, byte_strides: Shape, writeable: bool
) -> Layout:
    strides = tuple(stride // dtype.itemsize for stride in byte_strides)
    # Threads writing one element through two indices would race.
    return strided(
        backend, dtype, shape, strides, writeable and not memory.may_repeat_elements(shape, strides)
    )
