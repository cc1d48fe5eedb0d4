"""Argument checks, and errors that begin with the name of what the user called."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import pmat


@contextmanager
def named_errors(name: str) -> Iterator[None]:
    """Begins errors with `name`, in place of the name of any op, which the user never called."""
    try:
        yield
    except (ValueError, TypeError, IndexError, MemoryError, pmat.BackendError) as error:
        op, colon, cause = str(error).partition(": ")
        error.args = (f"{name}: {cause if colon and op.isidentifier() else error}",)
        raise


def scalar(name: str, value: Any) -> Any:
    """The number in a matrix or array of rank 0. Anything else is left as it is."""
    if isinstance(value, pmat.PMAT | np.ndarray) and not value.ndim:
        with named_errors(name):
            return value.item()
    return value


def integer(name: str, role: str, value: object, least: int | None = None, most: int | None = None) -> int:
    value = scalar(name, value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name}: {role} must be an integer, got {value!r}")
    if least is not None and value < least:
        raise ValueError(f"{name}: {role} must be at least {least}, got {value}")
    if most is not None and value > most:
        raise ValueError(f"{name}: {role} must be at most {most}, got {value}")
    return int(value)


def number(name: str, role: str, value: object) -> float:
    value = scalar(name, value)
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name}: {role} must be a real number, got {type(value).__name__}")
    return float(value)


def shape(name: str, role: str, value: object) -> tuple[int, ...]:
    value = scalar(name, value)
    extents = value if isinstance(value, Iterable) else [value]
    return tuple(integer(name, f"a dimension of {role}", extent, least=0) for extent in extents)


def seed(name: str, value: object) -> int:
    """The seed, or a fresh one for `None`."""
    return int.from_bytes(os.urandom(16)) if value is None else integer(name, "seed", value, least=0)


def version(name: str, value: object, known: int) -> None:
    if (found := integer(name, "version", value)) != known:
        cure = "; upgrade pmat" if found > known else ""
        raise ValueError(f"{name}: this pmat reads format version {known}, not {found}{cure}")


def dtype(name: str, value: DTypeLike | None) -> np.dtype[Any]:
    with named_errors(name):
        return pmat.empty(0, value, "numpy").dtype


def float_dtype(name: str, value: DTypeLike | None) -> np.dtype[Any]:
    check_float(name, result := dtype(name, value))
    return result


def check_float(name: str, value: np.dtype[Any]) -> None:
    if value.kind != "f":
        raise TypeError(f"{name}: the dtype must be float32 or float64, not {value}")
