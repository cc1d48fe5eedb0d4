"""NumPy's products and norms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pmat._compile.fuse import composite
from pmat._interop.numpy import reductions, shapes
from pmat._interop.numpy.adapters import (
    Unsupported,
    adapts,
    check_cast,
    checked_dtype,
    checked_out,
    common_shape,
    delivered,
    floating,
    matrix,
)
from pmat._ops import creation
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import PMAT


@adapts(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, dtype: Any = None) -> PMAT:
    a, b, target = matrix(x1), matrix(x2), checked_out(out)
    if dtype is not None:
        for each in (a, b):
            check_cast("matmul", each.dtype, checked_dtype(dtype), "same_kind")
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if max(a.ndim, b.ndim) <= 2 or not min(a.ndim, b.ndim):
        return a.dot(b, target=target)
    if b.ndim <= 2:
        return delivered("matmul", tensordot(a, b, 1), target)

    # A stack on the right takes one product for each of its matrices.
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not align")
    stack = common_shape("matmul", a.shape[:-2], b.shape[:-2])
    result = creation.empty((*stack, *a.shape[-2:-1], b.shape[-1]), np.result_type(a.dtype, b.dtype))
    gate.check_one_backend("matmul", [a._layout, b._layout])
    lefts, rights = (shapes.broadcast_to(each, stack + each.shape[-2:]) for each in (a, b))
    for index in np.ndindex(stack):
        lefts[index].dot(rights[index], target=result[index])
    return delivered("matmul", result, target)


@adapts(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> PMAT:
    x, y = matrix(a), matrix(b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    summed_x, summed_y = (arguments.axes("tensordot", p, m.shape) for p, m in zip(pair, (x, y), strict=True))
    extents = [x.shape[axis] for axis in summed_x]
    if extents != [y.shape[axis] for axis in summed_y]:
        raise ValueError(f"tensordot: axes {summed_x} of {x.shape} do not match axes {summed_y} of {y.shape}")
    left = shapes.moveaxis(x, summed_x, range(-len(extents), 0))
    right = shapes.moveaxis(y, summed_y, range(len(extents)))
    rows, columns, inner = (
        left.shape[: x.ndim - len(extents)],
        right.shape[len(extents) :],
        math.prod(extents),
    )
    product = left.reshape(math.prod(rows), inner).dot(right.reshape(inner, math.prod(columns)))
    return product.reshape(rows + columns)


@adapts(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> PMAT:
    x, y = matrix(a), matrix(b)
    if not (x.ndim and y.ndim):
        return x.mult(y, target=checked_out(out))
    return matmul(x, y, out) if y.ndim <= 2 else delivered("dot", tensordot(x, y, (-1, -2)), out)


@adapts(np.vdot)
def vdot(a: Any, b: Any, /) -> PMAT:
    return matrix(a).reshape(-1).dot(matrix(b).reshape(-1))


@adapts(np.inner)
def inner(a: Any, b: Any, /) -> PMAT:
    x, y = matrix(a), matrix(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@adapts(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> PMAT:
    return matrix(a).reshape(-1)[:, None].mult(matrix(b).reshape(-1), target=checked_out(out))


@adapts(np.linalg.vecdot)
@composite
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> PMAT:
    x, y = (shapes.moveaxis(matrix(each), axis, -1) for each in (x1, x2))
    if x.shape[-1] != y.shape[-1]:
        raise ValueError(f"vecdot: shapes {np.shape(x1)} and {np.shape(x2)} differ along axis {axis}")
    return reductions.sum(x * y, -1, np.result_type(x.dtype, y.dtype))


@adapts(np.kron)
def kron(a: Any, b: Any) -> PMAT:
    rank = max(np.ndim(a), np.ndim(b))
    x, y = (each[(None,) * (rank - each.ndim)] for each in (matrix(a), matrix(b)))
    outer, inner, shape = shapes.interleaved(x.shape, y.shape)
    if 0 in shape:
        return creation.empty(shape, np.result_type(x.dtype, y.dtype))
    return (x.reshape(outer) * y.reshape(inner)).reshape(shape)


@adapts(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> PMAT:
    return reductions.sum(shapes.diagonal(matrix(a), offset, axis1, axis2), -1, dtype, out)


@adapts(np.linalg.norm)
def norm(x: PMAT, ord: Any = None, axis: Any = None, keepdims: bool = False) -> PMAT:
    axes = arguments.axes("norm", axis, x.shape)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(f"norm: needs one axis or two, got {axes} of shape {x.shape}")
    if ord is None or (ord in ("fro", "f") and len(axes) == 2):
        return x.norm(axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if ord in (2, -2, "nuc"):
        raise Unsupported(f"with ord={ord!r}, which needs singular values")
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"norm: there is no matrix norm of order {ord!r}")
    sums = vector_norm(x, axis=axes[0] if abs(ord) == 1 else axes[1], keepdims=True, ord=1)
    return vector_norm(sums, axis=axes, keepdims=keepdims, ord=math.copysign(math.inf, ord))


@adapts(np.linalg.matrix_norm)
def matrix_norm(x: PMAT, /, *, keepdims: bool = False, ord: Any = "fro") -> PMAT:
    return norm(x, ord, (-2, -1), keepdims)


@adapts(np.linalg.vector_norm)
@composite
def vector_norm(x: PMAT, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> PMAT:
    if isinstance(ord, str):
        raise ValueError(f"norm: there is no vector norm of order {ord!r}")
    if ord == 2:
        return x.norm(axis, keepdims=keepdims)
    sizes = floating(x).abs()
    if ord == math.inf:
        return reductions.max(sizes, axis, None, keepdims, 0)
    if ord == -math.inf:
        return sizes.min(axis, keepdims=keepdims)
    if ord in (0, 1):
        return (sizes if ord else (sizes != 0).astype(sizes.dtype)).sum(axis, keepdims=keepdims)
    # Relative to the size that counts most, no power overflows, and those that underflow do not matter.
    leading = (
        reductions.max(sizes, axis, None, True, 0)
        if ord > 0
        else reductions.min(sizes, axis, None, True, math.inf)
    )
    unit = (leading.isfinite() & (leading != 0)).where(leading, 1)
    result = ((floating(x).abs() / unit) ** float(ord)).sum(axis, keepdims=True) ** (1 / float(ord)) * unit
    return result if keepdims else result.squeeze(axis)
