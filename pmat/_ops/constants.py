"""Turning plain values into matrices, by three rules for the dtype. Host data is always copied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._ops import creation
from pmat._runtime import arguments, copying
from pmat._runtime.matrix import PMAT, view


def constant(
    x: Any, name: str | None = None, shape: int | Sequence[int] | None = None, dtype: DTypeLike | None = None
) -> PMAT:
    """A new matrix of given values.

    Args:
        x: A number or an array.
        name: A label for the `repr`.
        shape: What to broadcast `x` to, if anything.
        dtype: `None` is `pmat.config.floatX`.

    Returns:
        A matrix that shares nothing with `x`.

    Raises:
        ValueError: `x` does not broadcast to the shape.
        TypeError: The value is `None`, or its dtype is not supported.

    Example:
        >>> pmat.constant(2, shape=(1, 2)).tolist()
        [[2.0, 2.0]]
    """
    arguments.label("constant", name)
    _check_not_none("constant", x)
    wanted = creation.dtype_or_default("constant", dtype)
    result = copying.converted("constant", x, None, wanted, copy=True)
    if shape is not None:
        whole = creation._new("constant", shape, result.dtype, result._layout.backend.name)
        result = copying.assign("constant", whole, result)
    result.name = name
    return result


def convert_to_tensor(value: Any, dtype: DTypeLike | None = None, name: str | None = None) -> PMAT:
    """A value as a matrix. Host data is copied, and a PMAT only to change its dtype.

    Args:
        value: A number or an array.
        dtype: `None` is what NumPy infers.
        name: A label for the `repr`. A PMAT that is passed in keeps its own.

    Returns:
        A matrix.

    Raises:
        TypeError: The value is `None`, or its dtype is not supported.

    Example:
        >>> pmat.convert_to_tensor([1, 2]).dtype.name
        'int64'
    """
    arguments.label("convert_to_tensor", name)
    _check_not_none("convert_to_tensor", value)
    copy = None if isinstance(value, PMAT) else True
    result = copying.converted("convert_to_tensor", value, None, dtype, copy)
    if name is not None:
        result = view(result, result._layout)  # The caller's matrix keeps its own name.
        result.name = name
    return result


def wrap_constants(value: Any, dtype: DTypeLike = "float32") -> PMAT:
    """A value as a matrix, in which plain numbers take one dtype.

    Args:
        value: A number or an array.
        dtype: For anything but a PMAT or an `ndarray`, which keep their own.

    Returns:
        A PMAT itself, or else a copy.

    Raises:
        TypeError: The value is `None`, or its dtype is not supported.

    Example:
        >>> pmat.wrap_constants([1, 2]).dtype.name
        'float32'
    """
    if isinstance(value, PMAT):
        return value
    _check_not_none("wrap_constants", value)
    wanted = None if isinstance(value, np.ndarray) else dtype
    return copying.converted("wrap_constants", value, None, wanted, copy=True)


def _check_not_none(function: str, value: object) -> None:
    if value is None:  # NumPy would read it as NaN.
        raise TypeError(f"{function}: the value must be a number or an array, not None")
