"""How NumPy's functions, and the libraries that are written for its arrays, treat a matrix."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from pmat._interop import libraries
from pmat._ir import dtypes
from pmat._ir.dtypes import HostArray
from pmat._ops.statistical import sums
from pmat._ops.statistical.records import Axes
from pmat._process.forking import no_fork
from pmat._runtime import tracing, transfer, views
from pmat._runtime.matrix import PMAT, Matrix, view


@cache
def _mapping() -> Any:
    """It loads when NumPy first meets a matrix."""
    with no_fork:
        import pmat._interop.numpy as mapping
    return mapping


def calling_module() -> str:
    """The module that called our caller. NumPy dispatches in C, so it has no frame in between."""
    frame = sys._getframe(1).f_back
    return "" if frame is None else str(frame.f_globals.get("__name__"))


class NumpyProtocols(Matrix):
    __slots__ = ()

    # Above an ndarray's. Dask compares these to choose whose `tensordot` to call.
    __array_priority__ = 1.0

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        tracing.refuse_reading("asarray")
        backend = self._layout.backend
        if backend.device_id is None:
            return np.array(backend.native(self._storage, self._layout), dtype, copy=copy)
        if copy is False:
            raise ValueError(f"asarray: copy=False cannot share a matrix on {backend.name}")
        return np.asarray(transfer.snapshot("to_numpy", self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return _mapping().call_ufunc(cast("PMAT", self), calling_module(), ufunc, method, inputs, keywords)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Collection[type],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        return _mapping().call_function(
            cast("PMAT", self), calling_module(), function, types, arguments, keywords
        )

    def __dask_tokenize__(self) -> tuple[object, ...]:
        from pmat._interop.fingerprint import fingerprint

        layout = self._layout
        return (
            "pmat.PMAT",
            layout.backend.name,
            layout.dtype.name,
            layout.shape,
            fingerprint(cast("PMAT", self)),
        )

    def __sizeof__(self) -> int:
        # Dask weighs a chunk by this, so the elements count on any backend.
        return object.__sizeof__(self) + self.nbytes

    def __index__(self) -> int:
        shape, dtype = self._layout.shape, self._layout.dtype
        if shape or dtype.kind not in "iu":
            raise TypeError(f"index: needs an integer matrix of shape (), not {dtype} of shape {shape}")
        return int(cast("PMAT", self)._only_element("index"))

    # The members of an ndarray that Dask calls on a chunk.

    @property
    def nbytes(self) -> int:
        """`size` times the bytes of one element."""
        return self._layout.nbytes

    @property
    def base(self) -> object:
        """`None` if the matrix is a whole block of its own, else an opaque object that holds its memory."""
        tracing.refuse_reading("base")
        libraries.admit_to_dask_shuffles()  # Reading this is the first that a shuffle does with a shard.
        return self._storage.base

    def tolist(self) -> Any:
        """The values as nested lists of Python numbers."""
        return transfer.snapshot("tolist", self).tolist()

    def ravel(self, order: str = "C") -> PMAT:
        """The elements, read in `order`, as a vector: a view if strides allow, else a copy."""
        return cast("PMAT", self).reshape(-1, order=order)

    def squeeze(self, axis: Axes = None) -> PMAT:
        """A view without the given axes, which have one element each, or without all such axes."""
        return view(self, views.squeezed(self._layout, axis))

    def sum(
        self,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """The sum. float32 accumulates in float64. `dtype` is that of the terms and of the result."""
        if dtype is None:
            return sums.sum(self, axis, keepdims=keepdims, target=target)
        from pmat._interop.numpy.reductions import sum_in

        return sum_in(dtypes.checked("sum", dtype), cast("PMAT", self), axis, keepdims, target)
