"""A matrix's elements as plain bytes, for pickles and files."""

from __future__ import annotations

from pmat._core import deferral, transfer
from pmat._core.dtypes import HostArray
from pmat._core.matrix import Matrix


def bytes_of(name: str, matrix: Matrix) -> HostArray:
    """The elements in the matrix's order. For a dense matrix on the host, this is its own memory."""
    deferral.refuse_reading(name)
    layout = matrix._layout
    is_ready = layout.backend.device_id is None and layout.is_dense()
    values: HostArray = matrix._storage if is_ready else transfer.snapshot(name, matrix)
    return values.ravel(layout.order).view("u1")
