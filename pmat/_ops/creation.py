"""Functions that make matrices. `dtype=None` is `pmat.config.floatX`, and `typ=None` the default backend."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from numpy.typing import DTypeLike

from pmat import config
from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.failures import named_failures
from pmat._ir.layout import Layout, dense
from pmat._ir.program import Positions, Program, Scalar, Step
from pmat._ir.task import Task
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary
from pmat._runtime import arguments, copying, foreign, tracing, transfer
from pmat._runtime.matrix import PMAT, Matrix, allocate
from pmat.backends import _selection

ShapeLike = int | Sequence[int]


def dtype_or_default(name: str, dtype: DTypeLike | None) -> DType:
    if dtype is not None:
        return dtypes.checked(name, dtype)
    default = dtypes.checked(f"{name}: pmat.config.floatX", config.floatX)
    if default.kind != "f":
        raise TypeError(f"{name}: pmat.config.floatX must be float32 or float64, not {default}")
    return default


def _new(name: str, shape: ShapeLike, dtype: DTypeLike | None, typ: str | None, order: str = "C") -> PMAT:
    extents, memory_order = arguments.shape(name, shape), arguments.order(name, order)
    return allocate(
        name, dense(_selection.resolve(name, typ), dtype_or_default(name, dtype), extents, memory_order)
    )


def _new_like(name: str, model: Data, dtype: DTypeLike | None, typ: str | None) -> PMAT:
    layout = foreign.wrapped(name, model)._layout
    if typ is None and (isinstance(model, Matrix) or layout.backend.device_id is not None):
        typ = layout.backend.name
    return _new(name, layout.shape, layout.dtype if dtype is None else dtype, typ, layout.order)


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix whose values are undefined."""
    return _new("empty", shape, dtype, typ, order)


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix of zeros."""
    return copying.assign("zeros", _new("zeros", shape, dtype, typ, order), 0)


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix of ones."""
    return copying.assign("ones", _new("ones", shape, dtype, typ, order), 1)


def full(
    shape: ShapeLike, value: Data, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix filled with `value`, which is broadcast."""
    return copying.assign("full", _new("full", shape, dtype, typ, order), value)


def empty_like(x: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """As `empty`, with the shape and order of `x`, and by default its dtype and backend."""
    return _new_like("empty_like", x, dtype, typ)


def zeros_like(x: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """As `empty_like`, filled with 0."""
    return copying.assign("zeros_like", _new_like("zeros_like", x, dtype, typ), 0)


def ones_like(x: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """As `empty_like`, filled with 1."""
    return copying.assign("ones_like", _new_like("ones_like", x, dtype, typ), 1)


def full_like(x: Data, value: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """As `empty_like`, filled with `value`."""
    return copying.assign("full_like", _new_like("full_like", x, dtype, typ), value)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    typ: str | None = None,
) -> PMAT:
    """Evenly spaced values from `start` up to, and without, `stop`. One argument is the stop."""
    if stop is None:
        start, stop = 0, start
    bounds = arguments.as_number("arange", (start, stop, step))
    if not all(isinstance(bound, numbers.Real) for bound in bounds):
        raise TypeError(f"arange: start, stop and step must be numbers, got {bounds}")
    if bounds[-1] == 0 or not all(map(math.isfinite, bounds)):
        raise ValueError(f"arange: start, stop and step must be finite and the step not 0, got {bounds}")

    if all(isinstance(bound, numbers.Integral) for bound in bounds):
        start, stop, step = map(int, bounds)
        count = -((start - stop) // step)
        work = dtypes.INT64 if max(start, stop - 1) < 2**63 else dtypes.FLOAT64
    else:
        start, stop, step = map(float, bounds)
        count, work = math.ceil((stop - start) / step), dtypes.FLOAT64
        step = (start + step) - start  # As NumPy does, so that the values are its own.
    result = _new("arange", max(count, 0), dtype, typ)
    if result.size:
        if result.dtype.kind in "iu" and isinstance(start, int):
            check = dtypes.scalar_converter("arange", int, result.dtype)
            check(start), check(start + (count - 1) * step)
            # Arithmetic modulo 2**64 is exact for values that fit, whatever their signs.
            work, start, step = dtypes.UINT64, start % 2**64, step % 2**64
        _fill_evenly(result, work, start, step)
    return result


def _fill_evenly(result: PMAT, dtype: DType, start: float, step: float) -> None:
    convert = dtypes.scalar_converter("arange", type(start), dtype)
    with named_failures("arange"):
        tracing.submit(_even_steps(result._layout, dtype), result._storage, convert(start), 0, convert(step))


@lru_cache(maxsize=256)
def _even_steps(layout: Layout, dtype: DType) -> Task:
    operands = (Scalar(dtype), Positions(layout.shape), Scalar(dtype))
    steps = (Step(binary.ADD_MULT, (0, 1, 2), (dtype,) * 3, dtype),)
    program = Program(tuple(operand.dtype for operand in operands), steps, layout.dtype)
    return Task("arange", layout, operands, partial(layout.backend.map, program, operands, layout))


def eye(
    rows: int, columns: int | None = None, k: int = 0, dtype: DTypeLike | None = None, typ: str | None = None
) -> PMAT:
    """Ones on the diagonal that lies `k` places above the main one, and zeros elsewhere."""
    offset = arguments.integer("eye", "k", k)
    result = copying.assign("eye", _new("eye", (rows, rows if columns is None else columns), dtype, typ), 0)
    height, width = result.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(height - row, width - column), 0)
    copying.assign("eye", result.reshape(-1)[row * width + column :: width + 1][:length], 1)
    return result


def asarray(data: Any, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """`data` as a matrix, copied only if it must be. A PMAT that fits is returned itself."""
    return copying.converted("asarray", data, typ, dtype, copy=None)


def ascontiguousarray(a: Any) -> PMAT:
    """`a` itself if it is dense in C order, else such a copy."""
    matrix = copying.converted("ascontiguousarray", a, None, None, copy=None)
    return matrix if matrix._layout.is_dense("C") else transfer.copied("ascontiguousarray", matrix, order="C")


def copyto(dst: PMAT, src: Data) -> PMAT:
    """Broadcast `src`, from the host or any device, into the buffer of `dst`, and return `dst`."""
    return copying.copy_into("copyto", dst, src, broadcast=True)
