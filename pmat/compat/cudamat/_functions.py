"""cudamat's functions. As with the methods, an elementwise one without a target works in place."""

from collections.abc import Callable, Sequence

import pmat
from pmat import PMAT
from pmat.compat.cudamat import _fused
from pmat.compat.cudamat._errors import reported
from pmat.compat.cudamat._matrix import CUDAMatrix, checked, destination, product, values_of, wrap


@reported
def empty(shape: Sequence[int]) -> CUDAMatrix:
    """A matrix whose values are undefined."""
    return wrap(pmat.empty(shape, "float32", order="F"))


@reported
def sum(mat: CUDAMatrix, axis: int, target: CUDAMatrix | None = None, mult: float = 1.0) -> CUDAMatrix:
    return checked("mat", mat).sum(axis, target, mult)


@reported
def mean(mat: CUDAMatrix, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return checked("mat", mat).mean(axis, target)


@reported
def dot(
    m1: CUDAMatrix, m2: CUDAMatrix, target: CUDAMatrix | None = None, beta: float = 0.0, alpha: float = 1.0
) -> CUDAMatrix:
    """`alpha * m1 @ m2 + beta * target`."""
    return product(m1, m2, target, alpha, beta)


@reported
def vdot(m1: CUDAMatrix, m2: CUDAMatrix) -> float:
    """The sum of the elementwise product."""
    first = values_of("m1", m1)
    return float(_fused.vdot(first, values_of("m2", m2, first.shape)))


def _map(op: Callable[..., PMAT], mat: CUDAMatrix, target: CUDAMatrix | None) -> CUDAMatrix:
    return checked("mat", mat)._map(op, target)


@reported
def sigmoid(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.sigmoid, mat, target)


@reported
def tanh(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.tanh, mat, target)


@reported
def abs(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.abs, mat, target)


@reported
def log(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.log, mat, target)


@reported
def exp(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.exp, mat, target)


@reported
def sqrt(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.sqrt, mat, target)


@reported
def gamma(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.gamma, mat, target)


@reported
def lgamma(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.lgamma, mat, target)


@reported
def log_1_plus_exp(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return _map(PMAT.softplus, mat, target)


@reported
def soft_threshold(mat: CUDAMatrix, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return checked("mat", mat).apply_soft_threshold(alpha, target)


@reported
def pow(mat: CUDAMatrix, p: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
    return checked("mat", mat)._map(PMAT.pow, target, mat._operand(p))


@reported
def where(
    condition_mat: CUDAMatrix, if_mat: CUDAMatrix, else_mat: CUDAMatrix, target: CUDAMatrix | None = None
) -> CUDAMatrix:
    """`if_mat` where the condition is not 0, else `else_mat`. With no target it overwrites the condition."""
    shape = checked("condition_mat", condition_mat).shape
    choices = values_of("if_mat", if_mat, shape), values_of("else_mat", else_mat, shape)
    return condition_mat._map(PMAT.where, target, *choices)


@reported
def correlate(mat: CUDAMatrix, kernel: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The cross-correlation with an odd-sized, centred kernel, taking 0 beyond the edges."""
    values = values_of("mat", mat)
    target = destination(target, values.shape, values)
    values.correlate(values_of("kernel", kernel), target=target._values)
    return target
