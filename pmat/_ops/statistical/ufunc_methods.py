"""The `reduce` and `accumulate` of those ufuncs that have no function of their own for it."""

from functools import cache
from typing import Any

import numpy as np

from pmat._ir.dtypes import DType, ufunc_loop
from pmat._ops.composing import delivered
from pmat._ops.elementwise.records import UFUNCS
from pmat._ops.manipulation import views
from pmat._ops.spellings import Op, Target, implements
from pmat._ops.statistical import running
from pmat._ops.statistical.records import Axes, Reduction, Scan
from pmat._runtime import arguments
from pmat._runtime.matrix import PMAT


@implements(np.logical_or.accumulate, record=running.HIGHEST)
@implements(np.logical_and.accumulate, record=running.LOWEST)
def _running_truth(x: PMAT, axis: int, target: Target = None, *, record: Scan) -> PMAT:
    return record.accumulate(x.astype(bool, copy=False), axis, target=target)


def _folding(ufunc: np.ufunc, join: str, identity: int) -> Op:
    """The reduction by an exact ufunc that takes its terms in any order. `join` is its name in C++."""
    name, total = f"{ufunc.__name__}.reduce", "pm::Stored<{result}>"

    def numpy(x: Any, axes: Any, ddof: float) -> Any:
        for axis in axes:  # NumPy takes only one at a time for `lcm`, which has no identity.
            x = ufunc.reduce(x, axis, keepdims=True, initial=np.array(identity).astype(x.dtype))
        return x

    code = f"pm::Fold<{{result}}, {total}, {identity}, pm::{join}<{total}>>"
    record = Reduction(name, numpy, code, np.dtype, identity, header="ops/folds.h")

    def fold(x: PMAT, axis: Axes, *, keepdims: bool = False, target: Target = None) -> PMAT:
        return record.run(x.astype(_own_dtype(name, ufunc, x.dtype), copy=False), axis, keepdims, target)

    return fold


@cache
def _own_dtype(name: str, ufunc: np.ufunc, dtype: DType) -> DType:
    try:
        return ufunc_loop(ufunc, [dtype, dtype])[-1]
    except TypeError:
        raise TypeError(f"{name}: not defined for {dtype}; convert with astype()") from None


def _running_xor(ufunc: np.ufunc) -> Op:
    name, total = f"{ufunc.__name__}.accumulate", "pm::Stored<{result}>"
    code = f"pm::Running<pm::Fold<{{result}}, {total}, 0, pm::bitwise_xor<{total}>>>"
    record = Scan(
        name,
        lambda x, axes: ufunc.accumulate(x, *axes),
        code,
        np.dtype,
        positional=True,
        header="ops/folds.h",
    )

    def accumulate(x: PMAT, axis: int, *, target: Target = None) -> PMAT:
        terms = x.astype(_own_dtype(name, ufunc, x.dtype), copy=False)
        return record.accumulate(terms, arguments.axis(name, axis, x.shape), target=target)

    return accumulate


@implements(np.fmax.accumulate, record=running.HIGHEST_NUMBER, usual=running.HIGHEST)
@implements(np.fmin.accumulate, record=running.LOWEST_NUMBER, usual=running.LOWEST)
def _skipping_nan(x: PMAT, axis: int, *, target: Target = None, record: Scan, usual: Scan) -> PMAT:
    chosen = record if x.dtype.kind == "f" else usual.renamed(record.name)
    return chosen.accumulate(x, arguments.axis(record.name, axis, x.shape), target=target)


@implements(np.logaddexp.accumulate)
def _by_pairs(x: PMAT, axis: int, *, target: Target = None) -> PMAT:
    """It has no scan, so it takes twice the work of a serial one."""
    name, op = "logaddexp.accumulate", UFUNCS[np.logaddexp]
    result = x.astype(_own_dtype(name, np.logaddexp, x.dtype))

    def accumulate(line: PMAT) -> None:
        if len(line) > 1:
            odd = line[1::2]
            accumulate(op(line[:-1:2], odd, target=odd))
        if len(line) > 2:
            even = line[2::2]
            op(line[1:-1:2], even, target=even)

    accumulate(views.moveaxis(result, arguments.axis(name, axis, x.shape), 0))
    return delivered(name, result, target)


for _ufunc in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.gcd):
    implements(_ufunc.reduce)(_folding(_ufunc, _ufunc.__name__, _ufunc.identity))
implements(np.lcm.reduce)(_folding(np.lcm, "lcm", 1))
implements(np.logical_xor.reduce)(_folding(np.logical_xor, "bitwise_xor", 0))
for _other in (np.logical_xor, np.bitwise_xor):
    implements(_other.accumulate)(_running_xor(_other))
