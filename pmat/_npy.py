"""One matrix in NumPy's `.npy` format. Each `name` here begins an error: the op, and the file or member."""

from __future__ import annotations

import io
import math
from typing import IO, TYPE_CHECKING, NamedTuple

from numpy.lib import format as npy_format

from pmat._core import arguments, dtypes, raw, transfer
from pmat._core.dtypes import DType
from pmat._core.layout import Layout, dense
from pmat._core.matrix import allocate
from pmat.backends import _selection
from pmat.backends._interface import Backend

if TYPE_CHECKING:
    from pmat._facade import PMAT

MAGIC = npy_format.MAGIC_PREFIX
PIECE = 1 << 20
"""Bytes in one read or write. An archive makes a copy of each."""

_LONGEST_HEADER = 1 << 14  # More than NumPy accepts. It would itself read as much as a header claims.
# Version 3 differs from 2 only in the encoding of records' field names.
_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    (3, 0): npy_format.read_array_header_2_0,
}


class Contents(NamedTuple):
    start: int
    stored_dtype: DType
    layout: Layout


def write(name: str, file: IO[bytes], matrix: PMAT) -> None:
    data, is_fortran = raw.bytes_of(name, matrix).data, matrix._layout.order == "F"
    header = {"descr": matrix.dtype.str, "fortran_order": is_fortran, "shape": matrix.shape}
    npy_format.write_array_header_1_0(file, header)
    for begin in range(0, len(data), PIECE):
        file.write(data[begin : begin + PIECE])


def survey(name: str, file: IO[bytes], length: int) -> Contents:
    """What the header promises, once it is known that the `length` bytes of `file` keep that promise."""
    head = io.BytesIO(file.read(_LONGEST_HEADER))
    shape, is_fortran, stored = _header(name, head)
    if stored.hasobject:
        raise ValueError(
            f"{name} holds pickled Python objects, which load never unpickles, since that can run any code"
        )
    dtype, extents = dtypes.checked(name, stored), arguments.shape(name, shape)
    needed, present = math.prod(extents) * dtype.itemsize, length - head.tell()
    if present != needed:
        fault = "is truncated" if present < needed else "is damaged, or holds several arrays"
        raise ValueError(
            f"{name} {fault}: {dtype} of shape {extents} takes {needed:,} bytes, but there are {present:,}"
        )
    return Contents(head.tell(), stored, dense(_selection.host(), dtype, extents, "F" if is_fortran else "C"))


def _header(name: str, head: io.BytesIO) -> tuple[tuple[int, ...], bool, DType]:
    if not head.getvalue().startswith(MAGIC):
        raise ValueError(f"{name} is not in the .npy format: it begins with {head.getvalue()[:16]!r}")
    try:
        version = npy_format.read_magic(head)
        if version in _HEADER_READERS:
            return _HEADER_READERS[version](head)
    except Exception as error:  # NumPy lets through whatever Python's parser raises.
        reason = str(error).partition("\n")[0][:200]
        raise ValueError(f"{name} has a truncated or damaged header ({reason})") from None
    raise ValueError(f"{name} is in version {version[0]}.{version[1]} of the .npy format; 1 to 3 are known")


def read(name: str, file: IO[bytes], contents: Contents, backend: Backend) -> PMAT:
    matrix = allocate(name, contents.layout)
    data = raw.bytes_of(name, matrix)
    file.seek(contents.start)
    for begin in range(0, data.size, PIECE):
        piece = data[begin : begin + PIECE]
        if file.readinto(piece) != piece.size:  # type: ignore[attr-defined]
            raise ValueError(f"{name} was truncated while it was being read")
    if not contents.stored_dtype.isnative:
        matrix._storage.byteswap(inplace=True)
    return matrix if backend is contents.layout.backend else transfer.copied(name, matrix, backend=backend)
