"""The table of adapters, and what they share.

An adapter has the parameters of NumPy's function, by name and position, but leaves out the last ones if it
cannot honour them. While it runs, the default backend is that of the matrix which NumPy dispatched on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.layout import Order, Shape, broadcast_shape
from pmat._ops.manipulation import joining
from pmat._runtime import arguments, copying, gate, transfer
from pmat._runtime.matrix import PMAT

_Adapter = TypeVar("_Adapter", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


class Unsupported(Exception):
    """Its text is what cannot be done, as in "with mode='wrap'". The caller adds the name and the cure."""


def adapts(*functions: Callable[..., Any]) -> Callable[[_Adapter], _Adapter]:
    def register(adapter: _Adapter) -> _Adapter:
        FUNCTIONS.update(dict.fromkeys(functions, adapter))
        return adapter

    return register


def checked_dtype(dtype: DTypeLike) -> DType:
    try:
        return dtypes.checked("dtype", dtype)
    except TypeError:
        raise Unsupported(f"with dtype {np.dtype(dtype)}") from None


def checked_out(out: Any) -> PMAT | None:
    if out is None or isinstance(out, PMAT):
        return out
    raise Unsupported(f"when the result is to be written into a host {type(out).__name__}")


def operand(data: Any) -> Any:
    """Something with a dtype that pmat has, or else a Python number, which takes its neighbours' dtype."""
    if isinstance(data, PMAT | int | float):
        return data
    if hasattr(data, "__cuda_array_interface__"):
        return gate.as_matrix("asarray", data)
    if isinstance(data, list | tuple) and _holds_a_matrix(data):
        return joining.stack(map(matrix, data))  # NumPy would download each.
    array = np.asanyarray(data)
    checked_dtype(array.dtype)
    return array


def _holds_a_matrix(items: list[Any] | tuple[Any, ...]) -> bool:
    return any(
        isinstance(item, PMAT) or (isinstance(item, list | tuple) and _holds_a_matrix(item)) for item in items
    )


def matrix(data: Any) -> PMAT:
    return data if isinstance(data, PMAT) else gate.as_matrix("asarray", operand(data))


def floating(x: PMAT) -> PMAT:
    """`x` in the dtype in which NumPy takes means and norms."""
    return x if x.dtype.kind == "f" else x.astype(dtypes.FLOAT64)


def flat_if_no_axis(name: str, data: Any, axis: Any) -> tuple[PMAT, int]:
    x = matrix(data)
    return (x.reshape(-1), 0) if axis is None else (x, arguments.axis(name, axis, x.shape))


def along(x: PMAT, axis: int, index: Any) -> PMAT:
    return x[(*[slice(None)] * axis, index)]


def common_shape(name: str, *shapes: Shape) -> Shape:
    if (shape := broadcast_shape(list(shapes))) is None:
        raise ValueError(f"{name}: shapes {' and '.join(map(str, shapes))} do not broadcast together")
    return shape


def order_for(name: str, order: str | None, x: PMAT) -> Order:
    """What NumPy's "C", "F", "A" or "K" means for a result that is made from `x`."""
    letter = order.upper() if isinstance(order, str) else order
    if letter in (None, "K"):
        return x._layout.order
    if letter == "A":
        return x._layout.order if x._layout.is_dense() else "C"
    return arguments.order(name, order)


def in_order(name: str, x: PMAT, order: Order) -> PMAT:
    return x if x._layout.is_dense(order) else transfer.copied(name, x, order=order)


def check_cast(name: str, source: DType, destination: DType, casting: Any) -> None:
    if not np.can_cast(source, destination, casting):
        raise TypeError(f"{name}: cannot cast {source} to {destination} by the rule {casting!r}")


def delivered(name: str, result: PMAT, out: Any) -> PMAT:
    """`result`, or `out` with its values."""
    if (target := checked_out(out)) is None:
        return result
    gate.check_destination(name, result._layout, target)
    return copying.assign(name, target, result)
