"""Reading chosen rows of one array into a batch, through buffers that are made once."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any, NoReturn, SupportsIndex, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

import pmat
from pmat.training._devices import backend_of, has_backend

Source: TypeAlias = "NDArray[Any] | pmat.PMAT"


def as_source(label: str, data: Any) -> Source:
    """`data` where it lies. Arrays are neither read nor converted, since they may not fit in memory."""
    source: Source
    if has_backend(data):
        source = pmat.asarray(data)
    elif isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{label} has masked cells; give them a value with .filled()")
    else:
        try:
            source = np.asarray(data)
        except ValueError:
            raise ValueError(
                f"{label} is not a rectangular array; pass several arrays as a tuple or a dict"
            ) from None
    if source.dtype.kind not in "biuf":
        raise TypeError(f"{label} must hold real numbers, not {source.dtype}; convert with astype()")
    if not source.ndim or not len(source):
        raise ValueError(f"{label} has no rows: its shape is {source.shape}")
    return source


class _LargerThanMemory(np.ndarray[Any, Any]):
    """No copy of it could be held, so deep copies share it."""

    def __deepcopy__(self, memo: object) -> _LargerThanMemory:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise ValueError(
            f"Feed: cannot pickle {self.nbytes:,} bytes of data, which is more than this machine's memory; "
            "save feed.state, and assign it to a new feed over the same data"
        )


def storable(source: Source) -> Source:
    if isinstance(source, np.ndarray) and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return source.view(_LargerThanMemory) if source.nbytes > memory else source
    return source


def _to_overwrite(target: Source) -> NDArray[Any]:
    """`grad` does not see NumPy's writes. A small one of pmat's makes it save the values that it needs."""
    target[:1] = 0
    return np.asarray(target)


class Reader:
    """Fills `batch`, or any matrix like it."""

    def __init__(self, source: Source, batch: pmat.PMAT) -> None:
        if not isinstance(source, pmat.PMAT):
            source = np.asarray(source)
        self._source = source
        home = backend_of(source) if isinstance(source, pmat.PMAT) else "numpy"
        travels, converts = home != backend_of(batch), source.dtype != batch.dtype
        # A conversion on the way to another backend would make a temporary, so it is done at home.
        self._outgoing = pmat.empty_like(batch, typ=home) if travels else None
        self._unconverted: Source | None = None
        if isinstance(source, pmat.PMAT):
            self._rows = pmat.empty(len(batch), "int64", home)
            self._unconverted = pmat.empty_like(batch, source.dtype, home) if converts else None
        elif converts:
            self._unconverted = np.empty(batch.shape, source.dtype)

    @cached_property
    def _table(self) -> pmat.PMAT | None:
        """A view of rank 2 with the same rows, unless that could take a copy of all the data."""
        source = cast(pmat.PMAT, self._source)
        row = source[0]
        return source.reshape(len(source), row.size) if row.ndim < 2 or row.flags.c_contiguous else None

    def read(self, rows: NDArray[np.int64], batch: pmat.PMAT) -> None:
        local = batch if self._outgoing is None else self._outgoing
        if self._unconverted is None:
            self._gather(rows, local)
        else:
            self._gather(rows, self._unconverted)
            local[...] = self._unconverted
        if local is not batch:
            pmat.copyto(batch, local)

    def _gather(self, rows: NDArray[np.int64], target: Any) -> None:
        source = self._source
        if isinstance(source, pmat.PMAT) and self._table is not None:
            flat_target = target.reshape(len(rows), self._table.shape[1])
            self._table.slice_rows(self._rows.overwrite(rows), flat_target)
        elif isinstance(source, pmat.PMAT):
            for position, row in enumerate(rows.tolist()):
                target[position] = source[row]
        elif source.flags.c_contiguous and source.flags.aligned:
            source.take(rows, 0, _to_overwrite(target), "clip")  # The default mode copies `out`.
        else:
            _to_overwrite(target)[...] = source[rows]  # `take` would first copy the whole array.
