"""NumPy's functions that make arrays: the `_like` forms, copies, and those that are given `like=`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pmat._interop.numpy import shapes
from pmat._interop.numpy.adapters import (
    Unsupported,
    adapts,
    checked_dtype,
    in_order,
    matrix,
    operand,
    order_for,
)
from pmat._ops import creation
from pmat._runtime import arguments, copying
from pmat._runtime.matrix import PMAT


def _check_device(device: object) -> None:
    if device is not None:
        raise Unsupported("with device=")


def _new(
    make: Callable[..., PMAT], shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> PMAT:
    _check_device(device)
    return make(shape, checked_dtype(float if dtype is None else dtype), order=order)


def _like(
    make: Callable[..., PMAT],
    a: PMAT,
    dtype: Any = None,
    order: str | None = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> PMAT:
    order = order_for(f"{make.__name__}_like", order, a)
    return _new(
        make, a.shape if shape is None else shape, a.dtype if dtype is None else dtype, order, device=device
    )


adapts(np.empty)(partial(_new, creation.empty))
adapts(np.zeros)(partial(_new, creation.zeros))
adapts(np.ones)(partial(_new, creation.ones))
adapts(np.empty_like)(partial(_like, creation.empty))
adapts(np.zeros_like)(partial(_like, creation.zeros))
adapts(np.ones_like)(partial(_like, creation.ones))


@adapts(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> PMAT:
    value = operand(fill_value)
    kind = np.result_type(value) if dtype is None else dtype
    return copying.assign("full", _new(creation.empty, shape, kind, order, device=device), value)


@adapts(np.full_like)
def full_like(
    a: PMAT,
    fill_value: Any,
    dtype: Any = None,
    order: str | None = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> PMAT:
    result = _like(creation.empty, a, dtype, order, subok, shape, device=device)
    return copying.assign("full_like", result, operand(fill_value))


@adapts(np.arange)
def arange(
    start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> PMAT:
    _check_device(device)
    given = [bound for bound in (start, stop, step) if bound is not None]
    kind = np.result_type(np.int64, *given) if dtype is None else dtype
    return creation.arange(start, stop, 1 if step is None else step, checked_dtype(kind))


@adapts(np.eye)
def eye(
    N: int, M: int | None = None, k: int = 0, dtype: Any = float, order: str = "C", *, device: Any = None
) -> PMAT:
    _check_device(device)
    return in_order("eye", creation.eye(N, M, k, checked_dtype(dtype)), arguments.order("eye", order))


@adapts(np.identity)
def identity(n: int, dtype: Any = None) -> PMAT:
    return eye(n, dtype=dtype)


@adapts(np.tri)
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> PMAT:
    rows, columns = arange(N), arange(N if M is None else M)
    result = creation.empty((len(rows), len(columns)), checked_dtype(dtype))
    return (rows + arguments.integer("tri", "k", k))[:, None].greater_equal(columns, target=result)


@adapts(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> PMAT:
    kind = None if dtype is None else checked_dtype(dtype)
    x = copying.converted("array", operand(object), None, kind, copy)
    if order is not None and order.upper() not in ("K", "A"):
        ordered = in_order("array", x, arguments.order("array", order))
        if copy is False and ordered is not x:
            raise ValueError(f"array: copy=False cannot put this matrix in order {order!r}")
        x = ordered
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@adapts(np.asarray, np.asanyarray)
def asarray(
    a: Any, dtype: Any = None, order: str | None = None, *, device: Any = None, copy: bool | None = None
) -> PMAT:
    _check_device(device)
    return array(a, dtype, copy=copy, order=order)


@adapts(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> PMAT:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@adapts(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> PMAT:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@adapts(np.copy)
def copy(a: PMAT, order: str | None = "K", subok: bool = False) -> PMAT:
    return a.copy(order_for("copy", order, a))


@adapts(np.astype)
def astype(x: PMAT, dtype: Any, /, *, copy: bool = True, device: Any = None) -> PMAT:
    _check_device(device)
    return x.astype(checked_dtype(dtype), copy=copy)


@adapts(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[PMAT, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids = [
        matrix(x).reshape([-1 if each == axis else 1 for each in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(
        grid.copy("C") if copy else grid for grid in (grids if sparse else shapes.broadcast_arrays(*grids))
    )
