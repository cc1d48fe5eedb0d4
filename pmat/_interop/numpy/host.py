"""The calls that ask for a matrix's values on the host. No other call of NumPy's downloads."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pmat._runtime.matrix import PMAT

_EXPORTS = {np.save, np.savez, np.savez_compressed, np.savetxt, np.array2string, np.array_str}
_NEED_NO_VALUES = {np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj}
_WRITE_THEIR_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}


def is_from_scipy(ufunc: np.ufunc) -> bool:
    return getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc


def is_asked_for(
    on_host: bool, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> bool:
    if function in _EXPORTS:
        return True
    if not on_host or function in _NEED_NO_VALUES:
        return False
    # A write into a downloaded copy would be lost.
    writes_first = function in _WRITE_THEIR_FIRST or (function is np.nan_to_num and "copy" in keywords)
    return not isinstance(arguments[0] if writes_first and arguments else keywords.get("out"), PMAT)


def call(function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return function(*_arrays(arguments), **{key: _arrays(value) for key, value in keywords.items()})


def _arrays(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_arrays, value))
    return np.asarray(value) if isinstance(value, PMAT) else value
