"""NumPy's reductions and running sums."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pmat._compile.fuse import composite
from pmat._interop.numpy import shapes
from pmat._interop.numpy.adapters import (
    Unsupported,
    adapts,
    checked_dtype,
    checked_out,
    delivered,
    flat_if_no_axis,
    floating,
    matrix,
)
from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ops import creation
from pmat._ops.elementwise import binary, selection, unary
from pmat._ops.manipulation import joining
from pmat._ops.statistical import extremes, sums, variance
from pmat._ops.statistical.records import Reduction
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import PMAT

_Op = Callable[..., PMAT]


def _dtype_for(x: PMAT, dtype: Any, out: Any) -> Any:
    """Without a `dtype`, NumPy computes in that of an `out` that is a wider float."""
    is_wider = isinstance(out, PMAT) and (x.dtype, out.dtype) == (dtypes.FLOAT32, dtypes.FLOAT64)
    return dtypes.FLOAT64 if dtype is None and is_wider else dtype


def _in_dtype(op: _Op, x: PMAT, axis: Any, dtype: Any, out: Any, **options: Any) -> PMAT:
    """NumPy's `dtype=` is that of both the terms and the result."""
    dtype = _dtype_for(x, dtype, out)
    if dtype is None or (checked_dtype(dtype) == x.dtype and x.dtype.kind == "f"):
        return op(x, axis, target=checked_out(out), **options)
    return _with_casts(op, x, axis, checked_dtype(dtype), out, options)


@composite
def _with_casts(op: _Op, x: PMAT, axis: Any, dtype: Any, out: Any, options: dict[str, Any]) -> PMAT:
    result = op(x.astype(dtype, copy=False), axis, **options).astype(dtype, copy=False)
    return delivered(op.__name__, result, out)


def sum_in(dtype: DType, x: PMAT, axis: Any, keepdims: bool, target: PMAT | None) -> PMAT:
    """The method `sum` with a `dtype`."""
    if target is not None and not isinstance(target, PMAT):
        raise gate.not_a_target("sum", target)
    return _in_dtype(sums.sum, x, axis, dtype, target, keepdims=keepdims)


def _masked(x: PMAT, where: Any, neutral: Any) -> PMAT:
    if where is None:
        return x
    return selection.where(shapes.broadcast_to(matrix(where), x.shape), x, x.dtype.type(neutral))


@adapts(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> PMAT:
    total = _in_dtype(sums.sum, _masked(matrix(a), where, 0), axis, dtype, out, keepdims=keepdims)
    return total if initial is None else total.add(total.dtype.type(initial), inplace=True)


@adapts(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> PMAT:
    return _in_dtype(sums.mean, matrix(a), axis, dtype, out, keepdims=keepdims)


def _spread(
    op: _Op,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> PMAT:
    if ddof and correction is not None:
        raise ValueError(f"{op.__name__}: give ddof or correction, not both")
    if dtype is not None and checked_dtype(dtype).kind != "f":
        raise Unsupported(f"with dtype {np.dtype(dtype)}")
    return _in_dtype(op, matrix(a), axis, dtype, out, keepdims=keepdims, ddof=correction or ddof)


def _extreme(
    op: _Op,
    choose: _Op,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> PMAT:
    x, name = matrix(a), op.__name__
    axes = arguments.axes(name, axis, x.shape)
    is_of_nothing = 0 in [x.shape[each] for each in axes]
    if initial is None:
        if where is not None:
            raise ValueError(f"{name}: where= needs initial=, for the lines that it leaves empty")
        if is_of_nothing:
            # Dask knows this case by NumPy's words for it.
            raise ValueError(f"{name}: zero-size array to reduction operation, along {axes} of {x.shape}")
        return op(x, axes, keepdims=keepdims, target=checked_out(out))
    start = x.dtype.type(initial)
    if is_of_nothing:
        return delivered(name, creation.full_like(x.any(axes, keepdims=keepdims), start, x.dtype), out)
    return choose(op(_masked(x, where, start), axes, keepdims=keepdims), start, target=checked_out(out))


def _position(op: _Op, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> PMAT:
    return op(matrix(a), axis, keepdims=keepdims, target=checked_out(out))


def _truth(
    op: _Op, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = None
) -> PMAT:
    x = _masked(matrix(a), where, op is extremes.all)
    return op(x, axis, keepdims=keepdims, target=checked_out(out))


adapts(np.var)(partial(_spread, variance.var))
adapts(np.std)(partial(_spread, variance.std))
max = adapts(np.max, np.amax)(partial(_extreme, extremes.max, binary.maximum))
min = adapts(np.min, np.amin)(partial(_extreme, extremes.min, binary.minimum))
adapts(np.argmax)(partial(_position, extremes.argmax))
adapts(np.argmin)(partial(_position, extremes.argmin))
any = adapts(np.any)(partial(_truth, extremes.any))
all = adapts(np.all)(partial(_truth, extremes.all))


@adapts(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> PMAT:
    return max(a, axis, None, keepdims).subtract(min(a, axis, None, keepdims), target=checked_out(out))


@adapts(np.count_nonzero)
@composite
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> PMAT:
    return (matrix(a) != 0).sum(axis, keepdims=keepdims)


@adapts(np.average)
@composite
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> PMAT | tuple[PMAT, ...]:
    x = floating(matrix(a))
    axes = arguments.axes("average", axis, x.shape)
    if weights is None:
        result = x.mean(axes, keepdims=keepdims)
        count = math.prod(x.shape[each] for each in axes)
        return (result, creation.full_like(result, count)) if returned else result
    shares = matrix(weights)
    if shares.shape != x.shape:
        if axis is None or shares.shape != tuple(x.shape[each] for each in axes):
            raise ValueError(f"average: weights of shape {shares.shape} do not fit {x.shape} along {axis}")
        extents = [extent if each in axes else 1 for each, extent in enumerate(x.shape)]
        shares = shares.transpose(np.argsort(axes).tolist()).reshape(extents)
    shares = shares.astype(np.result_type(x.dtype, shares.dtype), copy=False)
    # Powers of two change no digit, and keep the products and their sums in range.
    x_unit = unary.binade(x.abs().max(axes, keepdims=True)) if x.size else 1
    unit = unary.binade(shares.abs().max(axes, keepdims=True)) if x.size else 1
    total = (shares / unit).sum(axes, keepdims=True)
    result = (x / x_unit * (shares / unit)).sum(axes, keepdims=True) / total * x_unit
    results = [result, creation.full_like(result, total * unit)] if returned else [result]
    first, *others = (each if keepdims else each.squeeze(axes) for each in results)
    return (first, *others) if returned else first


@adapts(np.cumsum)
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> PMAT:
    x = matrix(a)
    return _in_dtype(sums.cumsum, *flat_if_no_axis("cumsum", x if x.ndim else x[None], axis), dtype, out)


@adapts(np.cumulative_sum)
def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> PMAT:
    if axis is None and np.ndim(x) > 1:
        raise ValueError(f"cumulative_sum: shape {np.shape(x)} needs an axis")
    if not include_initial:
        return cumsum(x, axis, dtype, out)
    totals = cumsum(x, axis, dtype)
    shape = list(totals.shape)
    shape[axis or 0] = 1
    return joining.concatenate(
        [creation.zeros(shape, totals.dtype), totals], axis or 0, target=checked_out(out)
    )


# The forms that pass over NaN. Where a line has nothing else, they give NaN without NumPy's warning.


def _without_nan(a: Any, value: float) -> PMAT:
    x = matrix(a)
    return x.isnan().where(value, x) if x.dtype.kind == "f" else x


@adapts(np.nansum)
@composite
def nansum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> PMAT:
    return sum(_without_nan(a, 0), axis, dtype, out, keepdims)


@adapts(np.nancumsum)
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> PMAT:
    return cumsum(_without_nan(a, 0), axis, dtype, out)


def _terms(a: Any, dtype: Any, out: Any) -> PMAT:
    if dtype is not None and checked_dtype(dtype).kind != "f":
        raise Unsupported(f"with dtype {np.dtype(dtype)}")
    return floating(creation.asarray(x := matrix(a), _dtype_for(x, dtype, out)))


@adapts(np.nanmean)
@composite
def nanmean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> PMAT:
    x = _terms(a, dtype, out)
    length = math.prod(x.shape[each] for each in arguments.axes("nanmean", axis, x.shape))
    count = (~x.isnan()).astype(x.dtype).sum(axis, keepdims=keepdims)
    total = _without_nan(x, 0).sum(axis, keepdims=keepdims)
    # A sum may overflow where a mean does not.
    by_mean = _without_nan(x, 0).mean(axis, keepdims=keepdims) * (length / count)
    return total.isfinite().where(total / count, by_mean, target=checked_out(out))


@composite
def _nan_spread(
    record: Reduction,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> PMAT:
    return record.run(_terms(a, dtype, out), axis, keepdims, checked_out(out), ddof)


adapts(np.nanvar)(partial(_nan_spread, variance.NANVAR))
adapts(np.nanstd)(partial(_nan_spread, variance.NANSTD))


@composite
def _nan_extreme(
    extreme: _Op, neutral: float, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False
) -> PMAT:
    x = matrix(a)
    if x.dtype.kind != "f":
        return extreme(x, axis, out, keepdims)
    found = extreme(_without_nan(x, neutral), axis, None, keepdims)
    return x.isnan().all(axis, keepdims=keepdims).where(math.nan, found, target=checked_out(out))


nanmax = adapts(np.nanmax)(partial(_nan_extreme, max, -math.inf))
nanmin = adapts(np.nanmin)(partial(_nan_extreme, min, math.inf))
