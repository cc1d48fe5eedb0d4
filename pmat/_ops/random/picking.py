"""The draws that pick indices, or slices of a matrix."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir import headers
from pmat._ir.dtypes import FLOAT64, INT64, DType
from pmat._ir.layout import Shape
from pmat._ops.elementwise.records import Elementwise
from pmat._ops.indexing.gathering import gather
from pmat._ops.manipulation.views import moveaxis, with_rank
from pmat._ops.random import draws, numpy_picking, numpy_variates, parameters
from pmat._ops.random.parameters import Bounds
from pmat._ops.random.source import Distribution, Source
from pmat._ops.random.stream import Derived
from pmat._ops.sorting.sorts import ordered
from pmat._process import journal
from pmat._runtime import arguments, foreign, gate, transfer
from pmat._runtime.matrix import PMAT

_HEADER = "ops/picking.h"
_LEAST_SIDE_BITS = 5  # A Feistel network on a smaller grid is visibly uneven.
_START = np.uint64(0)

_picking = partial(Distribution, header=_HEADER, matrix_dtype=FLOAT64)
_CATEGORICAL = _picking("categorical", numpy_picking.categorical, "pm::Categorical")
_RACE = _picking("choice", numpy_picking.race, "pm::Race")
_PERMUTATION = _picking(
    "permutation", numpy_picking.permutation, "pm::Permutation", is_long=True, cpu_header="cpu/permutation.h"
)


def _whole(form: Callable[..., Any]) -> Elementwise:
    code = f"pm::{form.__name__}({{0}}, {{1}}, {{2}})"
    return Elementwise("categorical", form, code, lambda _: (FLOAT64,) * 3 + (INT64,), header=_HEADER)


_WHOLE = {"p": _whole(numpy_picking.whole_weight), "logits": _whole(numpy_picking.whole_weight_of_logit)}


def _lines(source: Source, role: str, given: Any, axis: Any) -> PMAT:
    """The weights or logits, with the categories along the last axis."""
    name, x = source.name, parameters.real_matrix(source.name, role, given)
    lines = moveaxis(x, arguments.axis(name, axis, x.shape), -1)
    if not lines.shape[-1]:
        raise ValueError(f"{name}: {role} of shape {x.shape} has no category to pick")
    if role == "p":
        parameters.check(Bounds.verify, (Bounds(role, FLOAT64, least=0), name), lines)
    return parameters.placed(name, source.backend, lines, given)


def _verify_tops(name: str, role: str, tops: PMAT) -> None:
    if not tops.size:
        return
    if role == "p" and not tops.all().item():
        raise ValueError(f"{name}: p needs a weight above 0 for each draw, but a line of it is all 0")
    if role == "logits" and not tops.isfinite().all().item():
        raise ValueError(f"{name}: logits must not be NaN or inf, and a line of them must not be all -inf")


def _weighted(source: Source, out: PMAT, dtype: DType, role: str, lines: PMAT) -> PMAT:
    count = lines.shape[-1]
    tops = parameters.early(lambda x: x.max(-1, keepdims=True), lines)
    parameters.check(_verify_tops, (source.name, role), tops)
    unit, totals = 2.0 ** (63 - count.bit_length()), source.empty(lines.shape, INT64)
    gate.apply(_WHOLE[role].renamed(source.name), (lines, tops, unit), totals).cumsum(-1, inplace=True)
    source.take(out.size)
    return source.fill(out, dtype, _CATEGORICAL, with_rank(totals, out.ndim + 1), np.int64(count))


def _for_indices(
    source: Source, shape: Shape, count: int, dtype: DTypeLike | None = None
) -> tuple[PMAT, DType]:
    """The destination of indices below `count`, and their dtype."""
    drawn, stored = source.dtypes(dtype, "biu", INT64)
    draws.check_fits(source.name, 0, count, drawn, stored)
    return source.destination(shape, drawn), drawn


def categorical(source: Source, dtype: DTypeLike | None, axis: Any, p: Any, logits: Any) -> PMAT:
    if (p is None) == (logits is None):
        raise TypeError("categorical: give either p= or logits=")
    role, given = ("logits", logits) if p is None else ("p", p)
    lines = _lines(source, role, given, axis)
    out, drawn = _for_indices(source, source.shape_for(lines.shape[:-1]), lines.shape[-1], dtype)
    return _weighted(source, out, drawn, role, lines)


def _permuted(source: Source, out: PMAT, dtype: DType, count: int) -> PMAT:
    """The first elements of a permutation of `count`, whose keys belong to the call's first position."""
    column_bits = max((count.bit_length() + 1) // 2, _LEAST_SIDE_BITS)
    rows = max(-(-count >> column_bits), 2**_LEAST_SIDE_BITS)
    sizes = np.uint64(count), np.uint32(rows), np.uint32(column_bits)
    source.take(out.size)
    return source.fill(out, dtype, _PERMUTATION, *sizes, derive=_permutation_keys)


def _permutation_keys(key: numpy_variates.Key, position: int) -> Derived:
    count = headers.integer(_HEADER, "permutation_keys")
    return _START, numpy_variates.first_words(key, "permutation_stream", count, position)


def _verify_enough(name: str, count: int, weights: PMAT) -> None:
    if (possible := (weights > 0).sum().item()) < count:
        raise ValueError(f"{name}: cannot pick {count} without replacement, since p has {possible} above 0")


def _raced(source: Source, out: PMAT, dtype: DType, weights: PMAT) -> PMAT:
    name, count = source.name, out.size
    parameters.check(_verify_enough, (name, count), weights)
    if not count:
        return out
    times = source.empty(weights.shape, FLOAT64)
    journal.spoil()  # The sorts may yet run out of memory.
    source.take(count)
    source.fill(times, FLOAT64, _RACE, weights, derive=lambda _, at: (_START, (np.uint64(at),)))
    winners = ordered(name, times, gives_indices=True, kth=count - 1)[:count]
    order = ordered(name, gather(name, times, 0, [winners]), gives_indices=True).reshape(out.shape)
    return gather(name, winners.astype(dtype, copy=False), 0, [order], out)


def _population(source: Source, role: str, given: Any, axis: Any) -> tuple[PMAT | None, int, int]:
    """The matrix to pick from, unless that is a range; the axis; and how many there are to pick from."""
    name = source.name
    if parameters.has_axes(given):
        x = foreign.wrapped(name, given)
        axis = arguments.axis(name, axis, x.shape)
        return parameters.placed(name, source.backend, x, given), axis, x.shape[axis]
    if (count := arguments.integer(name, f"{role}, if it is no matrix,", given)) < 0:
        raise ValueError(f"{name}: {role} must not be negative, got {count}")
    draws.check_fits(name, 0, count, INT64, INT64)
    return None, arguments.axis(name, axis, (count,)), count


def _picked(
    source: Source, x: PMAT | None, axis: int, count: int, shape: Shape, pick: Callable[[PMAT, DType], PMAT]
) -> PMAT:
    """The indices that `pick` writes, or the slices of `x` at those."""
    if x is None:
        return pick(*_for_indices(source, shape, count))
    out = source.destination((*x.shape[:axis], *shape, *x.shape[axis + 1 :]), x.dtype)
    x = transfer.copied(source.name, x) if x is out else x
    return gather(source.name, x, axis, [pick(source.empty(shape, INT64), INT64)], out)


def permutation(source: Source, axis: Any, given: Any) -> PMAT:
    x, axis, count = _population(source, "x", given, axis)
    return _picked(source, x, axis, count, (count,), partial(_permuted, source, count=count))


def choice(source: Source, axis: Any, replace: bool, a: Any, p: Any) -> PMAT:
    name, (x, axis, count) = source.name, _population(source, "a", a, axis)
    shape = source.shape_for(before=axis, after=0 if x is None else x.ndim - axis - 1)
    if (size := math.prod(shape)) > count and not (replace and count):
        raise ValueError(f"{name}: cannot pick {size} of {count}{'' if replace else ' without replacement'}")
    if p is not None and (given := parameters.real_matrix(name, "p", p).shape) != (count,):
        raise ValueError(
            f"{name}: p must have shape {(count,)}, with a weight for each of a, but has {given}"
        )

    def pick(out: PMAT, dtype: DType) -> PMAT:
        if p is not None and count:
            weights = _lines(source, "p", p, 0)
            return (
                _weighted(source, out, dtype, "p", weights)
                if replace
                else _raced(source, out, dtype, weights)
            )
        if not replace:
            return _permuted(source, out, dtype, count)
        source.take(size)
        return source.fill(out, dtype, draws.INTEGERS, np.uint64(0), np.uint64(count))

    return _picked(source, x, axis, count, shape, pick)
