"""Ufuncs: their calls, and the methods `reduce`, `accumulate`, `outer` and `at`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from pmat._compile.fuse import composite
from pmat._interop.numpy import composed, products, reductions, shapes
from pmat._interop.numpy.adapters import (
    Unsupported,
    check_cast,
    checked_dtype,
    checked_out,
    common_shape,
    in_order,
    matrix,
    operand,
)
from pmat._ir import dtypes
from pmat._ir.dtypes import DType, Promotable
from pmat._ops.elementwise import binary, selection, unary
from pmat._ops.elementwise.records import UFUNCS
from pmat._ops.indexing import indices
from pmat._ops.statistical import exponentials
from pmat._runtime import arguments, copying
from pmat._runtime.matrix import PMAT

_Op = Callable[..., PMAT]

OPS = UFUNCS

# Their operands arrive in the dtypes that NumPy's ufunc would compute in.
_FORMULAS: dict[np.ufunc, _Op] = {
    np.positive: lambda x: x.copy(),
    np.conjugate: lambda x: x.copy(),
    np.fabs: unary.abs,
    np.square: lambda x: x * x,
    np.float_power: binary.pow,
    np.exp2: lambda x: 2**x,
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda a, b: (a != 0) & (b != 0),
    np.logical_or: lambda a, b: (a != 0) | (b != 0),
    np.logical_xor: lambda a, b: (a != 0) ^ (b != 0),
    np.fmax: partial(composed.ignoring_nan, binary.maximum),
    np.fmin: partial(composed.ignoring_nan, binary.minimum),
    np.trunc: composed.trunc,
    np.rint: composed.rint,
    np.signbit: composed.signbit,
    np.copysign: composed.copysign,
    np.heaviside: composed.heaviside,
    np.logaddexp: composed.logaddexp,
}

_REDUCTIONS: dict[np.ufunc, _Op] = {
    np.add: reductions.sum,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.fmax: reductions.nanmax,
    np.fmin: reductions.nanmin,
    np.logical_and: reductions.all,
    np.logical_or: reductions.any,
    np.logaddexp: lambda x, axis, out, keepdims=False: exponentials.logsumexp(
        x, axis, keepdims=keepdims, target=out
    ),
}


@cache
def adapter(ufunc: np.ufunc, method: str) -> Callable[..., Any] | None:
    if ufunc in OPS or ufunc in _FORMULAS:
        if method == "__call__":
            return partial(_call, ufunc)
        if method == "outer":
            return partial(_outer, ufunc)
    if method == "reduce" and ufunc in _REDUCTIONS:
        return partial(_reduce, ufunc)
    return _OTHERS.get((ufunc, method))


def _call(
    ufunc: np.ufunc,
    /,
    *inputs: Any,
    out: tuple[Any] = (None,),
    where: Any = None,
    casting: Any = "same_kind",
    order: str | None = "K",
    dtype: Any = None,
    subok: bool = True,
) -> PMAT:
    operands, target = [operand(each) for each in inputs], checked_out(out[0])
    is_plain = ufunc in OPS and dtype is None and where is None and casting == "same_kind"
    if is_plain and (target is None or any(np.shape(each) == target.shape for each in operands)):
        result = OPS[ufunc](*operands, target=target)
    else:
        result = _general_call(ufunc, operands, target, where, casting, dtype)
    if target is not None or order is None or order.upper() in ("K", "A"):
        return result
    return in_order(ufunc.__name__, result, arguments.order(ufunc.__name__, order))


@composite
def _general_call(
    ufunc: np.ufunc, operands: list[Any], out: PMAT | None, where: Any, casting: Any, dtype: Any
) -> PMAT:
    name = ufunc.__name__
    if ufunc in _FORMULAS or dtype is not None or casting != "same_kind":
        loop = _loop(ufunc, operands, casting, dtype)
        # A comparison takes a Python integer of any size.
        compares = ufunc in OPS and loop[-1] == dtypes.BOOL
        operands = [
            x if compares and type(x) is int else copying.converted(name, x, None, kind, None)
            for x, kind in zip(operands, loop, strict=False)
        ]
    result = (OPS.get(ufunc) or _FORMULAS[ufunc])(*operands)
    if out is not None:
        check_cast(name, result.dtype, out.dtype, casting)
    if where is not None:
        # Without `out`, NumPy leaves the other elements undefined.
        kept = result if out is None else out
        result = selection.where(operand(where), result.astype(kept.dtype, copy=False), kept)
    if out is None:
        return result
    if common_shape(name, result.shape, out.shape) != out.shape:
        raise ValueError(f"{name}: the result has shape {result.shape}, but the target has {out.shape}")
    return copying.assign(name, out, result)


def _loop(ufunc: np.ufunc, operands: list[Any], casting: Any, dtype: Any) -> list[DType]:
    signature = (*[None] * ufunc.nin, None if dtype is None else checked_dtype(dtype))
    types: list[Promotable] = [
        type(each) if type(each) in (int, float) else np.result_type(getattr(each, "dtype", each))
        for each in operands
    ]
    try:
        loop = ufunc.resolve_dtypes((*types, None), signature=signature, casting=casting)
    except TypeError as error:
        raise TypeError(f"{ufunc.__name__}: not defined for {dtypes.describe(types)}: {error}") from None
    return [dtypes.native_form(each) or dtypes.FLOAT32 for each in loop]


def _outer(ufunc: np.ufunc, a: Any, b: Any, /, out: Any = (None,), dtype: Any = None) -> PMAT:
    left, right = matrix(a), matrix(b)
    return _call(ufunc, left[(..., *[None] * right.ndim)], right, out=out, dtype=dtype)


def _reduce(
    ufunc: np.ufunc, array: Any, /, axis: Any = 0, dtype: Any = None, out: Any = (None,), **options: Any
) -> PMAT:
    x = matrix(array)
    if dtype is not None:
        options["dtype"] = dtype
    honoured = {"keepdims"} | ({"where", "initial"} if ufunc in (np.add, np.maximum, np.minimum) else set())
    for option in options.keys() - honoured - ({"dtype"} if ufunc is np.add else set()):
        raise Unsupported(f"with {option}=")
    return _REDUCTIONS[ufunc](x, axis if x.ndim else None, out=checked_out(out[0]), **options)


def _accumulate(array: Any, /, axis: int = 0, dtype: Any = None, out: Any = (None,)) -> PMAT:
    return reductions.cumsum(array, axis, dtype, out[0])


def _add_at(alpha: int, a: Any, index: Any, b: Any, /) -> None:
    table = checked_out(a)
    assert table is not None
    if isinstance(index, tuple | slice) or table.ndim not in (1, 2):
        raise Unsupported("except with one array of indices into a vector or into the rows of a matrix")
    chosen = _integers(table, index)
    # A Python number takes the table's dtype.
    values = copying.converted("at", operand(b), None, np.result_type(table.dtype, operand(b)), None)
    rows = table if table.ndim == 2 else table[:, None]
    spread = shapes.broadcast_to(values, chosen.shape + table.shape[1:])
    rows.add_rows_slice(chosen.reshape(-1), spread.reshape(chosen.size, rows.shape[1]), alpha)


def _integers(table: PMAT, index: Any) -> PMAT:
    try:
        return indices.beside("at", table, index)
    except TypeError:
        raise Unsupported("with indices that are not integers") from None


def _divmod(a: Any, b: Any, /) -> tuple[PMAT, PMAT]:
    return _call(np.floor_divide, a, b), _call(np.remainder, a, b)


_OTHERS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {
    (np.add, "accumulate"): _accumulate,
    (np.add, "at"): partial(_add_at, 1),
    (np.subtract, "at"): partial(_add_at, -1),
    (np.divmod, "__call__"): _divmod,
    (np.matmul, "__call__"): lambda a, b, /, out=(None,), dtype=None: products.matmul(a, b, out[0], dtype),
    (np.vecdot, "__call__"): products.vecdot,
}
