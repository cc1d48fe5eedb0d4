"""Norms of any order."""

import math
from typing import Any

import numpy as np

from pmat._compile.fuse import composite
from pmat._ops.composing import floating
from pmat._ops.spellings import Numbers, Unsupported, implements
from pmat._ops.statistical import general
from pmat._runtime import arguments
from pmat._runtime.matrix import PMAT


@implements(np.linalg.norm)
@implements(np.linalg.matrix_norm, axis=(-2, -1))
def norm(x: PMAT, ord: Numbers = None, axis: Numbers = None, *, keepdims: bool = False) -> Any:
    """A vector norm along one axis, or a matrix norm along two."""
    axes = arguments.axes("norm", axis, x.shape)
    if len(axes) not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(f"norm: needs one axis or two, got {axes} of shape {x.shape}")
    if ord is None or (ord in ("fro", "f") and len(axes) == 2):
        return x.norm(axes, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axes, keepdims=keepdims, ord=ord)
    if ord in (2, -2, "nuc"):
        raise Unsupported(f"with ord={ord!r}, which needs singular values")
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"norm: there is no matrix norm of order {ord!r}")
    sums = vector_norm(x, axes[0] if abs(ord) == 1 else axes[1], keepdims=True, ord=1)
    return vector_norm(sums, axes, keepdims=keepdims, ord=math.copysign(math.inf, ord))


@implements(np.linalg.vector_norm)
@composite
def vector_norm(x: PMAT, axis: Numbers = None, *, keepdims: bool = False, ord: Numbers = 2) -> Any:
    """The norm of order `ord` of the elements along some axes, or all."""
    if isinstance(ord, str):
        raise ValueError(f"norm: there is no vector norm of order {ord!r}")
    if ord == 2:
        return x.norm(axis, keepdims=keepdims)
    sizes = floating(x).abs()
    if ord == math.inf:
        return general.max(sizes, axis, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return sizes.min(axis, keepdims=keepdims)
    if ord in (0, 1):
        return (sizes if ord else (sizes != 0).astype(sizes.dtype)).sum(axis, keepdims=keepdims)
    # Relative to the size that counts most, no power overflows, and those that underflow do not matter.
    extreme, initial = (general.max, 0) if ord > 0 else (general.min, math.inf)
    leading = extreme(sizes, axis, keepdims=True, initial=initial)
    unit = (leading.isfinite() & (leading != 0)).where(leading, 1)
    result = ((floating(x).abs() / unit) ** float(ord)).sum(axis, keepdims=True) ** (1 / float(ord)) * unit
    return result if keepdims else result.squeeze(axis)
