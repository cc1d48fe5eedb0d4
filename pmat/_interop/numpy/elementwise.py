"""NumPy's elementwise functions that are not ufuncs, and its comparisons of whole arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pmat._compile.fuse import composite
from pmat._interop.numpy import composed, shapes
from pmat._interop.numpy.adapters import (
    Unsupported,
    adapts,
    along,
    check_cast,
    checked_out,
    delivered,
    floating,
    matrix,
    operand,
)
from pmat._ir import dtypes
from pmat._ir.layout import broadcast_shape
from pmat._ops import creation
from pmat._ops.elementwise import binary, selection
from pmat._ops.manipulation import joining
from pmat._runtime import arguments, copying
from pmat._runtime.matrix import PMAT


@adapts(np.where)
def where(condition: Any, *choices: Any) -> PMAT:
    if not choices:
        raise Unsupported("with one argument, since the result's shape would depend on the values")
    if len(choices) != 2:
        raise ValueError("where: give both of x and y, or neither")
    return selection.where(*map(operand, (condition, *choices)))


@adapts(np.select)
@composite
def select(condlist: Any, choicelist: Any, default: Any = 0) -> PMAT:
    if len(condlist) != len(choicelist):
        raise ValueError(f"select: there are {len(condlist)} conditions, but {len(choicelist)} choices")
    choices = [operand(each) for each in (*choicelist, default)]
    result = creation.asarray(choices[-1], np.result_type(*choices))
    for condition, choice in reversed(list(zip(condlist, choices, strict=False))):
        result = selection.where(operand(condition), choice, result)
    return result


@adapts(np.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> PMAT:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip: give the bounds as a_min and a_max, or as min and max, not both")
    bounds = (a_min, a_max) if min is None and max is None else (min, max)
    low, high = (None if bound is None else operand(bound) for bound in bounds)
    return matrix(a).clip(low, high, target=checked_out(out))


@adapts(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> PMAT:
    return matrix(x).nan_to_num(nan, posinf, neginf, inplace=not copy)


@adapts(np.round, np.around)
@composite
def round(a: Any, decimals: int = 0, out: Any = None) -> PMAT:
    x, places = matrix(a), arguments.integer("round", "decimals", decimals)
    if x.dtype.kind == "f":
        result = _rounded_floats(x, places)
    elif places >= 0:
        result = x.copy()
    else:  # No integer reaches half of 10**20.
        result = x & False if x.dtype.kind == "b" else _rounded_integers(x, 10 ** min(-places, 20))
    return delivered("round", result, out)


def _rounded_floats(x: PMAT, places: int) -> PMAT:
    limits = np.finfo(x.dtype)
    # The scale may not fit in the dtype, so it has two factors. Any more would change no result.
    most = int(math.log10(limits.max))
    first, second = (10.0 ** min(max(digits, 0), most) for digits in (abs(places), abs(places) - most))
    scale, unscale = (binary.divide, binary.mult) if places < 0 else (binary.mult, binary.divide)
    scaled = scale(scale(x, first), second)
    # Past this size, `x` has no digits at that place.
    has_digits = scaled.abs() < 2.0 ** (limits.nmant + 1)
    return has_digits.where(unscale(unscale(composed.rint(scaled), second), first), x)


def _rounded_integers(x: PMAT, unit: int) -> PMAT:
    """The nearest multiple of `unit`, from a half the even one. It saturates if that does not fit."""
    limits, half = np.iinfo(x.dtype), unit // 2
    if unit > limits.max:
        return (x > half).where(limits.max, (x < -half).where(limits.min, x * 0))
    count, excess = x // unit, x % unit
    count += excess + (count & 1) > half
    rounded = (count > limits.max // unit).where(limits.max, count * unit)
    return (count < -(-limits.min // unit)).where(limits.min, rounded)


@adapts(np.fix)
@composite
def fix(x: Any, out: Any = None) -> PMAT:
    return delivered("fix", composed.trunc(matrix(x)), out)


@adapts(np.isposinf)
def isposinf(x: Any, out: Any = None) -> PMAT:
    return matrix(x).equal(math.inf, target=checked_out(out))


@adapts(np.isneginf)
def isneginf(x: Any, out: Any = None) -> PMAT:
    return matrix(x).equal(-math.inf, target=checked_out(out))


@adapts(np.real)
def real(val: PMAT) -> PMAT:
    return val


@adapts(np.imag)
def imag(val: PMAT) -> PMAT:
    return creation.zeros_like(val)


@adapts(np.isreal)
def isreal(x: PMAT) -> PMAT:
    return creation.ones_like(x, bool)


@adapts(np.iscomplex)
def iscomplex(x: PMAT) -> PMAT:
    return creation.zeros_like(x, bool)


@adapts(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = None) -> None:
    if not isinstance(dst, PMAT):
        np.copyto(dst, np.asarray(src), casting, True if where is None else np.asarray(where))
        return
    source = operand(src)
    is_number = type(source) in (int, float)
    kind = np.result_type(dst.dtype, source) if is_number else np.result_type(source)
    check_cast("copyto", kind, dst.dtype, casting)
    if where is None:
        # Unlike an assignment, this takes a matrix from any backend.
        moved = source.to(dst._layout.backend.name) if isinstance(source, PMAT) else source
        copying.assign("copyto", dst, moved)
    else:
        selection.where(operand(where), creation.asarray(source, dst.dtype), dst, target=dst)


@adapts(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> PMAT:
    x = matrix(a)
    axis = arguments.axis("diff", axis, x.shape)
    if arguments.integer("diff", "n", n) < 0:
        raise ValueError(f"diff: n must not be negative, got {n}")
    if n and (prepend is not None or append is not None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [matrix(part) for part in (prepend, x, append) if part is not None]
        x = joining.concatenate(
            [part if part.ndim else shapes.broadcast_to(part, edge) for part in parts], axis
        )
    subtract = binary.bitwise_xor if x.dtype == dtypes.BOOL else binary.subtract
    for _ in range(n):
        x = subtract(along(x, axis, slice(1, None)), along(x, axis, slice(-1)))
    return x


@adapts(np.isclose)
@composite
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> PMAT:
    # As in NumPy, a Python number takes the dtype of the other side.
    if type(b) in (int, float):
        b = creation.asarray(b, np.result_type(operand(a), 1.0))
    x, y = operand(a), floating(matrix(b))
    close: PMAT = (((y - x).abs() <= y.abs() * operand(rtol) + operand(atol)) & y.isfinite()) | (y == x)
    return close | (y.isnan() & matrix(x).isnan()) if equal_nan else close


@adapts(np.allclose)
@composite
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> PMAT:
    return isclose(a, b, rtol, atol, equal_nan).all()


@adapts(np.array_equal)
@composite
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> PMAT:
    x, y = matrix(a1), matrix(a2)
    if x.shape != y.shape:
        return creation.zeros((), bool)
    return ((x == y) | (x.isnan() & y.isnan()) if equal_nan else x == y).all()


@adapts(np.array_equiv)
@composite
def array_equiv(a1: Any, a2: Any) -> PMAT:
    x, y = matrix(a1), matrix(a2)
    return creation.zeros((), bool) if broadcast_shape([x.shape, y.shape]) is None else (x == y).all()
