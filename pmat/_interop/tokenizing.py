"""Dask's token: a hash of the values, computed where they lie. It names data, and resists no attacker."""

from __future__ import annotations

import hashlib

import numpy as np

from pmat._compile.fuse import composite
from pmat._ir import dtypes
from pmat._ir.layout import strided
from pmat._ops import creation
from pmat._ops.elementwise.records import Elementwise, all_in_common
from pmat._runtime import tracing
from pmat._runtime.matrix import PMAT, view
from pmat.backends._interface import DeviceBackend

_FOLD = Elementwise("tokenize", lambda x: x ^ (x >> np.uint64(32)), "{0} ^ ({0} >> 32)", all_in_common)
_GOLDEN = 0x9E3779B97F4A7C15  # Odd, so that multiplying by it loses nothing.
_PIECE = 1 << 22
"""Elements hashed at a time, which bounds the memory that their positions take."""


def token(x: PMAT) -> str:
    """The same for the same bits in C order, on one backend. A GPU sends back 16 bytes, not the matrix."""
    tracing.refuse_reading("tokenize")
    backend = x._layout.backend
    if not isinstance(backend, DeviceBackend):
        return hashlib.sha256(np.ascontiguousarray(x.mat).data).hexdigest()

    if x.dtype == dtypes.COMPLEX128:  # No integer is as wide.
        return token(x.real) + token(x.imag)
    flat = x.reshape(-1)
    unsigned = dtypes.checked("tokenize", f"u{x.dtype.itemsize}")
    bits = view(flat, strided(backend, unsigned, flat.shape, flat._layout.strides, False))
    sums = creation.zeros(2, dtypes.UINT64, backend.name)
    for start in range(0, x.size, _PIECE):
        piece = bits[start : start + _PIECE]
        positions = creation.arange(start, start + piece.size, 1, dtypes.UINT64, backend.name)
        for lane, total in enumerate(sums):
            total += _hashed(piece, positions, 1 + (lane << 63))
    digest = np.empty(2, np.uint64)
    backend.download(sums._storage, digest)
    return digest.tobytes().hex()


@composite
def _hashed(bits: PMAT, positions: PMAT, seed: int) -> PMAT:
    # A sum does not care in which order threads finish. The positions make the elements' order count.
    return _mixed(_mixed(positions + seed) ^ bits).sum()


def _mixed(words: PMAT) -> PMAT:
    """A one-to-one map in which every bit bears on every other."""
    for _ in range(3):
        words = _FOLD(words) * _GOLDEN
    return _FOLD(words)
