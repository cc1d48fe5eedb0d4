"""DLPack's capsules: making one for some memory, and taking one over."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.layout import Layout, Shape, dense_strides
from pmat._ir.memory import Region
from pmat._runtime import arguments
from pmat.backends._interface import DEFAULT_STREAM

VERSION = (1, 0)
CPU, CUDA, PINNED, MANAGED = 1, 2, 3, 13

_READ_ONLY, _IS_COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_LEGACY, _VERSIONED = b"dltensor", b"dltensor_versioned"
_USED = {name: b"used_" + name for name in (_LEGACY, _VERSIONED)}
# A capsule only points at its name, and may outlive this module at exit.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(tuple(_USED.values())))

# Prototypes of our own, since those of `ctypes.pythonapi` are shared with every other library.
_is_valid, _pointer_in, _rename = (
    ctypes.PYFUNCTYPE(result, ctypes.py_object, c_char_p)((f"PyCapsule_{function}", ctypes.pythonapi))
    for result, function in [(c_int, "IsValid"), (c_void_p, "GetPointer"), (c_int, "SetName")]
)
_Deleter = ctypes.PYFUNCTYPE(None, c_void_p)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Legacy(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("manager", c_void_p), ("deleter", c_void_p))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def _contents(capsule: object) -> tuple[bytes, _Legacy | _Versioned]:
    name, form = (_VERSIONED, _Versioned) if _is_valid(capsule, _VERSIONED) else (_LEGACY, _Legacy)
    return name, form.from_address(_pointer_in(capsule, name))


def device_of(layout: Layout) -> tuple[int, int]:
    return (CPU, 0) if layout.backend.device_id is None else (CUDA, layout.backend.device_id)


def capsule_for(data: object, layout: Layout, *, versioned: bool, copied: bool) -> Any:
    """A capsule that keeps `data` alive.

    NumPy makes it, without reading the memory, because its deleter is C. One in Python could not be called
    with an exception set, or once the interpreter has begun to exit.
    """
    address, strides = layout.backend.address(data), layout.byte_strides()
    region = Region(address, layout.dtype.str, layout.shape, strides, data, read_only=not layout.writeable)
    capsule = region.as_array().__dlpack__(max_version=VERSION if versioned else None)
    _, managed = _contents(capsule)
    managed.tensor.device_type, managed.tensor.device_id = device_of(layout)
    if not layout.size:
        managed.tensor.data = None
    if versioned:
        managed.flags = _READ_ONLY * (not layout.writeable) | _IS_COPIED * copied
    return capsule


class _Claim:
    """Calls the producer's deleter once nothing holds the memory any more."""

    def __init__(self, managed: _Legacy | _Versioned) -> None:
        self._address = ctypes.addressof(managed)
        self._deleter = _Deleter(managed.deleter) if managed.deleter else None

    def __del__(self) -> None:
        if self._deleter:
            self._deleter(self._address)


class Received(NamedTuple):
    region: Region
    gpu: int | None


def is_capsule(candidate: object) -> bool:
    return type(candidate).__name__ == "PyCapsule"


def _is_on_gpu(name: str, device_type: int) -> bool:
    if device_type not in (CPU, PINNED, CUDA, MANAGED):
        raise BufferError(
            f"{name}: the array is on a device of DLPack type {int(device_type)}, which is neither the host "
            "nor a CUDA GPU; move it to one of those first"
        )
    return device_type in (CUDA, MANAGED)


def request(name: str, producer: Any, must_share: bool) -> object:
    """A capsule whose memory, if it is on a GPU, is ready for the default stream."""
    if not (hasattr(producer, "__dlpack__") and hasattr(producer, "__dlpack_device__")):
        raise TypeError(f"{name}: {type(producer).__name__} does not support DLPack; use pmat.asarray()")
    stream = {"stream": DEFAULT_STREAM} if _is_on_gpu(name, producer.__dlpack_device__()[0]) else {}
    try:
        return producer.__dlpack__(**stream, max_version=VERSION, copy=False if must_share else None)
    except TypeError:  # It is older than DLPack 1.0, and so never copies.
        return producer.__dlpack__(**stream)


def consume(name: str, capsule: object) -> Received:
    """Take over the capsule's memory. After an error the capsule is unused, and still frees it."""
    if any(_is_valid(capsule, used) for used in _USED.values()):
        raise ValueError(f"{name}: the capsule has been consumed already, and can be only once")
    if not any(_is_valid(capsule, fresh) for fresh in _USED):
        raise TypeError(f"{name}: expected a DLPack capsule, got {capsule!r}")
    capsule_name, managed = _contents(capsule)
    if isinstance(managed, _Versioned) and managed.major != VERSION[0]:
        raise BufferError(f"{name}: the capsule is of DLPack {managed.major}, but pmat reads only DLPack 1")
    tensor = managed.tensor
    gpu = tensor.device_id if _is_on_gpu(name, tensor.device_type) else None
    dtype, shape = _dtype_of(name, tensor), arguments.shape(name, tensor.shape[: tensor.ndim])
    steps: Shape = tensor.strides[: tensor.ndim] if tensor.strides else dense_strides(shape, "C")
    read_only = isinstance(managed, _Versioned) and bool(managed.flags & _READ_ONLY)
    address, strides = (tensor.data or 0) + tensor.byte_offset, tuple(s * dtype.itemsize for s in steps)
    _rename(capsule, _USED[capsule_name])
    return Received(Region(address, dtype.str, shape, strides, _Claim(managed), read_only=read_only), gpu)


def _dtype_of(name: str, tensor: _Tensor) -> DType:
    kind = _KINDS.get(tensor.code)
    text = f"{kind}{tensor.bits}" if kind else f"number {tensor.code} of DLPack"
    text = text.replace("bool8", "bool") + (f"x{tensor.lanes}" if tensor.lanes != 1 else "")
    for dtype in dtypes.SUPPORTED:
        if dtype.name == text:
            return dtype
    raise TypeError(f"{name}: dtype {text} is not supported; convert the array first, such as to float32")
