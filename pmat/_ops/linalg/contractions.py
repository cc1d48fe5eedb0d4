"""Products of any rank, in terms of the matrix product and of sums."""

import math
from typing import Any

import numpy as np

from pmat._compile.fuse import composite
from pmat._ir.dtypes import DType
from pmat._ops import creation
from pmat._ops.composing import check_cast, common_shape, delivered
from pmat._ops.manipulation import patterns, views
from pmat._ops.spellings import Numbers, Target, implements
from pmat._ops.statistical import general
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import PMAT


@implements(np.matmul, np.linalg.matmul)
def matmul(x: PMAT, y: PMAT, *, dtype: DType | None = None, target: Target = None) -> PMAT:
    """The matrix product of the last two axes. The others broadcast."""
    if dtype is not None:
        for each in (x, y):
            check_cast("matmul", each.dtype, dtype, "same_kind")
        x, y = x.astype(dtype, copy=False), y.astype(dtype, copy=False)
    if max(x.ndim, y.ndim) <= 2 or not min(x.ndim, y.ndim):
        return x.dot(y, target=target)
    if y.ndim <= 2:
        return delivered("matmul", tensordot(x, y, 1), target)

    # A stack on the right takes one product for each of its matrices.
    if x.shape[-1] != y.shape[-2]:
        raise ValueError(f"matmul: shapes {x.shape} and {y.shape} do not align")
    stack = common_shape("matmul", x.shape[:-2], y.shape[:-2])
    result = creation.empty((*stack, *x.shape[-2:-1], y.shape[-1]), np.result_type(x.dtype, y.dtype))
    gate.check_one_backend("matmul", [x._layout, y._layout])
    lefts, rights = (views.broadcast_to(each, stack + each.shape[-2:]) for each in (x, y))
    for index in np.ndindex(stack):
        lefts[index].dot(rights[index], target=result[index])
    return delivered("matmul", result, target)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(x: PMAT, y: PMAT, axes: Numbers = 2) -> PMAT:
    """The sum of products over the pairs of axes given, or over so many that end `x` and begin `y`."""
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    summed_x, summed_y = (arguments.axes("tensordot", p, m.shape) for p, m in zip(pair, (x, y), strict=True))
    extents = [x.shape[axis] for axis in summed_x]
    if extents != [y.shape[axis] for axis in summed_y]:
        raise ValueError(f"tensordot: axes {summed_x} of {x.shape} do not match axes {summed_y} of {y.shape}")
    count, size = len(extents), math.prod(extents)
    left, right = views.moveaxis(x, summed_x, range(-count, 0)), views.moveaxis(y, summed_y, range(count))
    rows, columns = left.shape[: x.ndim - count], right.shape[count:]
    product = left.reshape(math.prod(rows), size).dot(right.reshape(size, math.prod(columns)))
    return product.reshape(rows + columns)


@implements(np.dot)
def dot(a: PMAT, b: PMAT, target: Target = None) -> PMAT:
    """The sum of products over the last axis of `a` and the last but one of `b`. A scalar multiplies."""
    if not (a.ndim and b.ndim):
        return a.mult(b, target=target)
    return matmul(a, b, target=target) if b.ndim <= 2 else delivered("dot", tensordot(a, b, (-1, -2)), target)


@implements(np.vdot)
def vdot(x: PMAT, y: PMAT) -> PMAT:
    """The sum of the products of all elements."""
    return x.reshape(-1).dot(y.reshape(-1))


@implements(np.inner)
def inner(x: PMAT, y: PMAT) -> PMAT:
    """The sum of products over the last axis of each. A scalar multiplies."""
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@implements(np.outer)
def outer(x: PMAT, y: PMAT, *, target: Target = None) -> PMAT:
    """The product of each element of `x` with each of `y`, as a matrix."""
    return x.reshape(-1)[:, None].mult(y.reshape(-1), target=target)


@implements(np.vecdot, np.linalg.vecdot)
@composite
def vecdot(x: PMAT, y: PMAT, *, axis: int = -1) -> PMAT:
    """The sum of products along one axis. The others broadcast."""
    left, right = views.moveaxis(x, axis, -1), views.moveaxis(y, axis, -1)
    if left.shape[-1] != right.shape[-1]:
        raise ValueError(f"vecdot: shapes {x.shape} and {y.shape} differ along axis {axis}")
    return general.sum(left * right, -1, dtype=np.result_type(x.dtype, y.dtype))


@implements(np.kron)
def kron(x: PMAT, y: PMAT) -> PMAT:
    """The Kronecker product: a copy of `y` for each element of `x`, scaled by it."""
    x, y = views.with_rank(x, y.ndim), views.with_rank(y, x.ndim)
    blocks, block, shape = patterns.interleaved(x.shape, y.shape)
    if 0 in shape:
        return creation.empty(shape, np.result_type(x.dtype, y.dtype))
    return (x.reshape(blocks) * y.reshape(block)).reshape(shape)


@implements(np.trace)
def trace(x: PMAT, offset: int = 0, axis1: int = 0, axis2: int = 1, **options: Any) -> PMAT:
    """The `sum` of a `diagonal`."""
    return general.sum(views.diagonal(x, offset, axis1, axis2), -1, **options)
