"""NumPy's functions that ask about an array, and not for its values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pmat._interop.numpy.adapters import adapts
from pmat._ir.dtypes import DType
from pmat._ir.layout import Shape
from pmat._runtime import arguments
from pmat._runtime.matrix import PMAT, overlap


def _dtype_if_matrix(value: Any) -> Any:
    return value.dtype if isinstance(value, PMAT) else value


@adapts(np.shape)
def shape(a: PMAT) -> Shape:
    return a.shape


@adapts(np.ndim)
def ndim(a: PMAT) -> int:
    return a.ndim


@adapts(np.size)
def size(a: PMAT, axis: Any = None) -> int:
    return math.prod(a.shape[each] for each in arguments.axes("size", axis, a.shape))


@adapts(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(*map(_dtype_if_matrix, arrays_and_dtypes))


@adapts(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(_dtype_if_matrix(from_), _dtype_if_matrix(to), casting)


@adapts(np.common_type)
def common_type(*arrays: Any) -> Any:
    return np.common_type(*(np.empty(0, each.dtype) for each in arrays))


@adapts(np.iscomplexobj)
def iscomplexobj(x: PMAT) -> bool:
    return False


@adapts(np.isrealobj)
def isrealobj(x: PMAT) -> bool:
    return True


@adapts(np.shares_memory, np.may_share_memory)
def shares_memory(a: Any, b: Any, /, max_work: Any = None) -> bool:
    if isinstance(a, PMAT) and isinstance(b, PMAT):
        return bool(a.size and b.size) and overlap(a._storage, a._layout, b._storage, b._layout)
    x, other = (a, b) if isinstance(a, PMAT) else (b, a)
    return x.device_id is None and np.shares_memory(x.mat, other)
