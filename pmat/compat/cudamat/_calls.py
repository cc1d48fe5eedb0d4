"""What cudamat's calls share: one exception, stricter checks than pmat's, and parts of their docstrings."""

import functools
import inspect
import numbers
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np

from pmat import PMAT, BackendError
from pmat.compat import _docstrings

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class CUDAMatException(Exception):
    """Any failure of a call. The message begins with the call's name.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.empty((2, 2)).sum(axis=2)
        Traceback (most recent call last):
        pmat.compat.cudamat.CUDAMatException: sum: axis must be 0 or 1, not 2
    """

    __module__ = "pmat.compat.cudamat"


_FAILURES = (CUDAMatException, BackendError, IndexError, MemoryError, OverflowError, TypeError, ValueError)

_MEANINGS = {
    "mat": "A `CUDAMatrix`.",
    "val": "A `CUDAMatrix` of the same shape, or a number.",
    "vec": "A `CUDAMatrix` that is one column or one row, as long as this matrix's.",
    "alpha": "A number.",
    "axis": "0 to reduce each column, which gives a row, or 1 to reduce each row, which gives a column.",
    "target": "A `CUDAMatrix` of the result's shape to write into. It may overlap the operands.",
}
_RETURNS = "The target, or without one the matrix itself, changed in place."
_RAISES = "CUDAMatException: An argument is unsuitable, a matrix is not on the device, or the backend fails."


def public_call(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turn failures into `CUDAMatException`, under the name that the caller used and not the inner op's.

    The docstring gains the sections that it lacks.
    """
    _docstrings.complete(function, _MEANINGS, _RETURNS, _RAISES)
    name = "CUDAMatrix" if function.__name__ == "__init__" else function.__name__

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        try:
            return function(*arguments, **keywords)
        except _FAILURES as error:
            cause = re.sub(r"^\w+: ", "", str(error))
            raise CUDAMatException(f"{name}: {cause}") from error

    return call


def wrap_public_functions(owner: object) -> None:
    """Make a `public_call` of each public function of a module or a class that is none yet."""
    for name, member in list(vars(owner).items()):
        if inspect.isfunction(member) and not name.startswith("_") and not hasattr(member, "__wrapped__"):
            setattr(owner, name, public_call(member))


def number(role: str, value: object) -> float:
    """A Python float, which pmat takes as float32. NumPy's own scalars would widen the arithmetic."""
    value = np.asanyarray(value)[()] if isinstance(value, np.ndarray | PMAT) and not value.ndim else value
    if not isinstance(value, numbers.Real | np.bool):
        raise TypeError(f"{role} must be a real number, not {type(value).__name__}")
    return float(value)


def span(start: int, end: int, extent: int) -> slice:
    """cudamat's slices neither count from the end nor stop short at it."""
    if not 0 <= start < end <= extent:
        raise IndexError(f"the slice {start}:{end} is empty, or does not lie within 0:{extent}")
    return slice(start, end)
