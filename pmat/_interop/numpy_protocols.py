"""How NumPy's functions, and the libraries that are written for its arrays, treat a matrix."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cache, lru_cache, partial, update_wrapper
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._interop.workarounds import is_called_by_a_host_library, is_of_a_host_library
from pmat._ir.dtypes import HostArray
from pmat._native import extension
from pmat._ops.elementwise.records import UFUNCS
from pmat._ops.spellings import FUNCTIONS
from pmat._process.forking import no_fork
from pmat._runtime import tracing, transfer
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import Manner, shortcut


@cache
def _mapping() -> Any:
    """It loads when NumPy first meets a matrix."""
    with no_fork:
        import pmat._interop.numpy as mapping
    return mapping


def array(x: PMAT, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
    tracing.refuse_reading("asarray", x)
    backend = x._layout.backend
    if backend.device_id is None:
        return np.array(backend.native(x._storage, x._layout), dtype, copy=copy)
    if copy is False:
        raise ValueError(f"asarray: copy=False cannot share a matrix on {backend.name}")
    return np.asarray(transfer.snapshot("to_numpy", x), dtype)


def array_ufunc(x: PMAT, /, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
    return _mapping().call_ufunc(x, is_called_by_a_host_library(), ufunc, method, inputs, keywords)


def array_function(
    x: PMAT, function: Callable[..., Any], types: Collection[type], arguments: Any, keywords: Any
) -> Any:
    return _mapping().call_function(x, is_called_by_a_host_library(), function, types, arguments, keywords)


def _op_of(x: PMAT, function: Any, manner: object = None, *others: object) -> object:
    """The op that gets a call's numbers as they are."""
    if manner == "__call__" and function in UFUNCS:
        return UFUNCS[function]
    op = FUNCTIONS.get(function.at if manner == "at" else function)
    return op.func if isinstance(op, partial) else op


def _with_routes(protocol: Callable[..., Any], finder: str) -> Any:
    """The method, with the C extension in front of it for the calls that have a route."""

    @lru_cache(maxsize=4096)
    def find(caller: object, function: Any, manner: Any, keywords: tuple[str, ...], *kinds: type) -> Any:
        return getattr(_mapping(), finder)(is_of_a_host_library(caller), function, manner, keywords, kinds)

    routed = partial(getattr(extension, protocol.__name__), protocol, find)
    return shortcut(update_wrapper(routed, protocol), Manner.PROTOCOL, op_of=_op_of)


if extension and not TYPE_CHECKING:
    array_ufunc = _with_routes(array_ufunc, "ufunc_route")
    array_function = _with_routes(array_function, "function_route")


def dask_token(x: PMAT) -> tuple[object, ...]:
    with no_fork:
        from pmat._interop.tokenizing import token

    return "pmat.PMAT", x._layout.backend.name, x.dtype.name, x.shape, token(x)
