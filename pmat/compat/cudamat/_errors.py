"""cudamat's one exception, and the checks where it is stricter than pmat."""

import functools
import numbers
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from pmat import PMAT, BackendError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class CUDAMatException(Exception):
    """Any failure of a call. The message begins with the call's name."""

    __module__ = "pmat.compat.cudamat"


_FAILURES = (CUDAMatException, BackendError, IndexError, MemoryError, OverflowError, TypeError, ValueError)


def reported(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turn failures into `CUDAMatException`, under the name that the caller used and not the inner op's."""
    name = "CUDAMatrix" if function.__name__ == "__init__" else function.__name__

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        try:
            return function(*arguments, **keywords)
        except _FAILURES as error:
            cause = re.sub(r"^\w+: ", "", str(error))
            raise CUDAMatException(f"{name}: {cause}") from error

    return call


def number(role: str, value: object) -> float:
    """A Python float, which pmat takes as float32. NumPy's own scalars would widen the arithmetic."""
    value = np.asanyarray(value)[()] if isinstance(value, np.ndarray | PMAT) and not value.ndim else value
    if not isinstance(value, numbers.Real | np.bool):
        raise TypeError(f"{role} must be a real number, not {type(value).__name__}")
    return float(value)


def check_axis(axis: int) -> None:
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, not {axis!r}")


def span(start: int, end: int, extent: int) -> slice:
    """cudamat's slices neither count from the end nor stop short at it."""
    if not 0 <= start < end <= extent:
        raise IndexError(f"the slice {start}:{end} is empty, or does not lie within 0:{extent}")
    return slice(start, end)
