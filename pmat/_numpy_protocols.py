"""How NumPy's functions treat a matrix."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from pmat._core import deferral, transfer
from pmat._core.dtypes import HostArray
from pmat._core.matrix import Matrix


class NumpyProtocols(Matrix):
    __slots__ = ()

    # Makes `ndarray + PMAT` defer to the PMAT, and `np.exp(PMAT)` an error, not a silent download.
    __array_ufunc__ = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> HostArray:
        deferral.refuse_reading("asarray")
        backend = self._layout.backend
        if backend.device_id is None:
            return np.array(backend.native(self._data, self._layout), dtype, copy=copy)
        if copy is False:
            raise ValueError(f"asarray: copy=False cannot share a matrix on {backend.name}")
        return np.asarray(transfer.snapshot("to_numpy", self), dtype)
