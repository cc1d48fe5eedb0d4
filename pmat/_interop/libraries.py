"""Other libraries' array types, and which of them decide what a mixed expression gives."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from pmat._runtime.matrix import Matrix

_HOST_LIBRARIES = (
    "matplotlib.",
    "mpl_toolkits.",
    "pandas.",
    "scipy.",
    "sklearn.",
    "numpy.ma.",
    "numpy.testing.",
)
"""Whoever hands these a matrix asks for its download. They convert array-likes with `np.ravel`, `np.unique`
and the like as well as with `np.asarray`, and go on as if they had an `ndarray`."""


def computes_on_the_host(module: str) -> bool:
    return module.startswith(_HOST_LIBRARIES)


def is_pandas(value: object) -> bool:
    return hasattr(type(value), "__pandas_priority__")


def is_dask_type(kind: type) -> bool:
    return hasattr(kind, "__dask_graph__") and hasattr(kind, "__array_ufunc__")


def is_dask(value: object) -> bool:
    return is_dask_type(type(value))


def _overrides(kind: type, protocol: str) -> bool:
    """A device array has its own forms of NumPy's functions too, but pmat's ops take it as an operand."""
    usual = getattr(np.ndarray, protocol)
    is_operand = issubclass(kind, Matrix) or hasattr(kind, "__cuda_array_interface__")
    return not is_operand and getattr(kind, protocol, usual) is not usual


def takes_over(value: object) -> bool:
    """Whether `value` handles ufuncs and operators in its own way, which reading it as data would lose."""
    return _overrides(type(value), "__array_ufunc__")


def has_its_own_functions(kind: type) -> bool:
    return _overrides(kind, "__array_function__")


def introduce_to_dask() -> bool:
    """Make PMAT a chunk type, if Dask's arrays are in use. Returns whether it was none until now.

    Dask has no entry point for this. But it needs to know the type only where one of its arrays meets a bare
    matrix, and until it does, it leaves such an expression to the matrix, which calls this.
    """
    chunk_types = sys.modules.get("dask.array.chunk_types")
    if chunk_types is None or chunk_types.is_valid_chunk_type(Matrix._facade):
        return False
    chunk_types.register_chunk_type(Matrix._facade)
    return True


def admit_to_dask_shuffles() -> None:
    """Let `distributed` send matrices in a peer-to-peer rechunk, if this process is running one.

    It sizes its shards by `memoryview`, which a matrix on a GPU cannot give, only to choose between two ways
    to send them. Size 0 chooses the way that pickles.
    """
    shuffles: Any = sys.modules.get("distributed.shuffle._core")
    measure = getattr(shuffles, "_mean_shard_size", None)
    if measure is None or measure.__module__ == __name__:
        return

    def mean_shard_size(shards: object) -> Any:
        try:
            return measure(shards)
        except TypeError:
            return 0

    shuffles._mean_shard_size = mean_shard_size
