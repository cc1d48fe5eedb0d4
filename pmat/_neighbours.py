"""Other libraries' array types, and which of them decide what a mixed expression gives."""

from __future__ import annotations

import sys

import numpy as np

from pmat._core.matrix import Matrix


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
