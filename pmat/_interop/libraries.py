"""Other libraries' array types, and which of them decide what a mixed expression gives."""

import numpy as np

from pmat._runtime.matrix import Matrix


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
