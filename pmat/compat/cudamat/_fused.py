"""The calls that take several of pmat's ops, fused so that they need no temporaries."""

import math

import pmat
from pmat import PMAT


@pmat.fuse
def soft_threshold(x: PMAT, alpha: float) -> PMAT:
    return x.sign() * (x.abs() - alpha).maximum(0.0)


@pmat.fuse
def mult_by_sigmoid_deriv(x: PMAT, acts: PMAT) -> None:
    x *= acts * (1.0 - acts)


@pmat.fuse
def add_sums(total: PMAT, x: PMAT, axis: int, mult: float, beta: float) -> PMAT:
    sums = x.sum(axis, keepdims=True) * mult
    return sums.add_mult(total, beta) if beta else sums  # As in BLAS, a term times 0 is not read.


@pmat.fuse
def select_columns(x: PMAT, indices: PMAT, out: PMAT) -> None:
    positions, width = indices.astype("int64"), x.shape[1]
    in_range = (positions >= -width) & (positions < width) & ~indices.isnan()
    x.slice_columns(in_range.where(positions, 0), out)
    in_range.where(out, math.nan, target=out)


@pmat.fuse
def vdot(x: PMAT, y: PMAT) -> PMAT:
    return (x * y).sum()


@pmat.fuse
def manhattan_norm(x: PMAT) -> PMAT:
    return x.abs().sum()


@pmat.fuse
def allfinite(x: PMAT) -> PMAT:
    return x.isfinite().all()
