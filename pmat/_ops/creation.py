"""Functions that make matrices. `dtype=None` is `pmat.config.floatX`, and `typ=None` the default backend."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat import config
from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.formulas import as_int
from pmat._ir.kernels import Map
from pmat._ir.layout import Layout, dense
from pmat._ir.program import Positions, Program, Step
from pmat._ir.task import Task
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary
from pmat._process import journal
from pmat._runtime import arguments, copying, foreign, transfer
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT, Matrix, allocate, submit
from pmat._runtime.shortcuts import shortcut
from pmat.backends import _selection
from pmat.backends._interface import Backend

ShapeLike = int | Sequence[int]


def dtype_or_default(name: str, dtype: DTypeLike | None) -> DType:
    if dtype is not None:
        return dtypes.checked(name, dtype)
    journal.depends_on(vars(config), "floatX")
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


@shortcut
def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix whose values are undefined.

    Args:
        shape: One extent, or a sequence of them.
        dtype: `None` is `pmat.config.floatX`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.
        order: `"C"` or `"F"`.

    Returns:
        A new matrix.

    Raises:
        ValueError: An extent is negative.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.empty((2, 3)).shape
        (2, 3)
    """
    return _new("empty", shape, dtype, typ, order)


@shortcut
def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix of zeros.

    Args:
        shape: One extent, or a sequence of them.
        dtype: `None` is `pmat.config.floatX`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.
        order: `"C"` or `"F"`.

    Returns:
        A new matrix.

    Raises:
        ValueError: An extent is negative.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.zeros(2, "int32").tolist()
        [0, 0]
    """
    return copying.assign("zeros", _new("zeros", shape, dtype, typ, order), 0)


@shortcut
def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix of ones.

    Args:
        shape: One extent, or a sequence of them.
        dtype: `None` is `pmat.config.floatX`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.
        order: `"C"` or `"F"`.

    Returns:
        A new matrix.

    Raises:
        ValueError: An extent is negative.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.ones((1, 2)).tolist()
        [[1.0, 1.0]]
    """
    return copying.assign("ones", _new("ones", shape, dtype, typ, order), 1)


@shortcut
def full(
    shape: ShapeLike, value: Data, dtype: DTypeLike | None = None, typ: str | None = None, *, order: str = "C"
) -> PMAT:
    """A matrix filled with a value.

    Args:
        shape: One extent, or a sequence of them.
        value: A number, or an array that is broadcast.
        dtype: `None` is `pmat.config.floatX`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.
        order: `"C"` or `"F"`.

    Returns:
        A new matrix.

    Raises:
        ValueError: An extent is negative, or the value does not fit.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.full((2, 2), [1, 2]).tolist()
        [[1.0, 2.0], [1.0, 2.0]]
    """
    return copying.assign("full", _new("full", shape, dtype, typ, order), value)


@shortcut
def empty_like(x: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """A matrix like `x` whose values are undefined.

    Args:
        x: The array whose shape and order to take.
        dtype: `None` is that of `x`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is where `x` is, or for host data the default backend.

    Returns:
        A new matrix.

    Raises:
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.empty_like([[1, 2]]).shape
        (1, 2)
    """
    return _new_like("empty_like", x, dtype, typ)


@shortcut
def zeros_like(x: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """A matrix like `x` of zeros.

    Args:
        x: The array whose shape and order to take.
        dtype: `None` is that of `x`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is where `x` is, or for host data the default backend.

    Returns:
        A new matrix.

    Raises:
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.zeros_like([1, 2]).tolist()
        [0, 0]
    """
    return copying.assign("zeros_like", _new_like("zeros_like", x, dtype, typ), 0)


@shortcut
def ones_like(x: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """A matrix like `x` of ones.

    Args:
        x: The array whose shape and order to take.
        dtype: `None` is that of `x`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is where `x` is, or for host data the default backend.

    Returns:
        A new matrix.

    Raises:
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.ones_like([1, 2], "bool").tolist()
        [True, True]
    """
    return copying.assign("ones_like", _new_like("ones_like", x, dtype, typ), 1)


@shortcut
def full_like(x: Data, value: Data, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """A matrix like `x`, filled with a value.

    Args:
        x: The array whose shape and order to take.
        value: A number, or an array that is broadcast.
        dtype: `None` is that of `x`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is where `x` is, or for host data the default backend.

    Returns:
        A new matrix.

    Raises:
        ValueError: The value does not fit.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.full_like([1, 2], 7).tolist()
        [7, 7]
    """
    return copying.assign("full_like", _new_like("full_like", x, dtype, typ), value)


@shortcut
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    typ: str | None = None,
) -> PMAT:
    """Evenly spaced values.

    Args:
        start: The first value. Alone, it is the stop, and the first is 0.
        stop: The bound, which is left out.
        step: The spacing.
        dtype: `None` is `pmat.config.floatX`, even for whole numbers.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.

    Returns:
        A new vector.

    Raises:
        ValueError: A bound is not finite, the step is 0, or a value does not fit.
        TypeError: A bound is no number, or the dtype is not supported.

    Example:
        >>> pmat.arange(1, 2, 0.25).tolist()
        [1.0, 1.25, 1.5, 1.75]
    """
    if stop is None:
        start, stop = 0, start
    bounds = arguments.as_number("arange", (start, stop, step))
    if not all(isinstance(bound, numbers.Real) for bound in bounds):
        raise TypeError(f"arange: start, stop and step must be numbers, got {bounds}")
    if bounds[-1] == 0 or not all(isinstance(bound, int) or math.isfinite(bound) for bound in bounds):
        raise ValueError(f"arange: start, stop and step must be finite and the step not 0, got {bounds}")

    if all(isinstance(bound, numbers.Integral) for bound in bounds):
        start, stop, step = map(as_int, bounds)
        count = -((start - stop) // step)
        work = dtypes.INT64 if max(start, stop - 1) < 2**63 else dtypes.FLOAT64
    else:
        start, stop, step = map(float, bounds)
        count, work = math.ceil((stop - start) / step), dtypes.FLOAT64
        step = (start + step) - start  # As NumPy does, so that the values are its own.
    result = _new("arange", max(count, 0), dtype, typ)
    if result.dtype == dtypes.INT64 and isinstance(start, int) and (start, step) == (0, 1):
        return _count_into(result)
    if result.size:
        if result.dtype.kind in "iu" and isinstance(start, int):
            check = dtypes.scalar_converter("arange", int, result.dtype)
            limits = np.iinfo(result.dtype)
            for end in (start, start + (count - 1) * step):
                if not limits.min <= end <= limits.max:  # A formula can be compared, but not converted.
                    check(end)
            # Arithmetic modulo 2**64 is exact for values that fit, whatever their signs.
            work, start, step = dtypes.UINT64, start % 2**64, step % 2**64
        fill_evenly("arange", result, work, start, step)
    return result


def positions(backend: Backend, count: int) -> PMAT:
    """`arange(count)` in int64, by a kernel from which the scheduler can tell the values."""
    return _count_into(allocate("arange", dense(backend, dtypes.INT64, (count,))))


def _count_into(result: PMAT) -> PMAT:
    if result.size:
        submit("arange", _counting(result._layout), result, 0)
    return result


@lru_cache(maxsize=256)
def _counting(out: Layout) -> Task:
    operands = [Positions(out.shape)]
    return Task("arange", out, operands, lambda: Map(Program((out.dtype,), (), out.dtype), operands, out))


def fill_evenly(name: str, result: PMAT, dtype: DType, start: Any, step: Any) -> PMAT:
    """Set `result[i]` to `start + i * step`, computed in `dtype`. Each is a number or a matrix."""
    return apply(_EvenSteps(name), (start, step, 0), result, False, (result._layout, dtype))


class _EvenSteps(NamedOp):
    """Its third operand only fills the place of the positions."""

    def derivative(self, g: PMAT, place: int) -> PMAT:
        return g * arange(len(g), dtype=g.dtype, typ=g.typ)[:, *[None] * (g.ndim - 1)] if place else g

    def infer(self, operands: Sequence[Any], options: tuple[Layout, DType]) -> Result:
        out, dtype = options
        return Result(out.shape, out.dtype, out.order, (dtype, dtype, dtypes.INT64))

    def prepare(self, operands: Sequence[Any], options: object, result: Result, out: Layout) -> Map:
        inputs = [*operands[:2], Positions(out.shape, (1, *[0] * len(out.shape[1:])))]
        dtype = result.operand_dtypes[0]
        step = Step(binary.ADD_MULT.form_for(dtype), (0, 2, 1), (dtype,) * 3, dtype)
        program = Program(tuple(each.dtype for each in inputs), (step,), out.dtype)
        return Map(program, inputs, out)


@shortcut
def eye(
    rows: int, columns: int | None = None, k: int = 0, dtype: DTypeLike | None = None, typ: str | None = None
) -> PMAT:
    """Ones on a diagonal, and zeros elsewhere.

    Args:
        rows: The number of rows.
        columns: `None` is as many as rows.
        k: How far the diagonal lies above the main one.
        dtype: `None` is `pmat.config.floatX`.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.

    Returns:
        A new matrix.

    Raises:
        ValueError: An extent is negative.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.eye(2, k=1).tolist()
        [[0.0, 1.0], [0.0, 0.0]]
    """
    offset = arguments.integer("eye", "k", k)
    result = copying.assign("eye", _new("eye", (rows, rows if columns is None else columns), dtype, typ), 0)
    height, width = result.shape
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(height - row, width - column), 0)
    copying.assign("eye", result.reshape(-1)[row * width + column :: width + 1][:length], 1)
    return result


@shortcut
def asarray(data: Any, dtype: DTypeLike | None = None, typ: str | None = None) -> PMAT:
    """Data as a matrix, copied only if it must be.

    Args:
        data: A PMAT, another library's array, or anything that `np.asarray` takes.
        dtype: `None` keeps the data's.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. Without it, host data goes to the default backend and other
            data stays where it is.

    Returns:
        A PMAT that fits itself, else a matrix over the same memory, else a copy.

    Raises:
        ValueError: The data is ragged or masked.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> array = np.zeros(2)
        >>> pmat.asarray(array).fill(1).tolist(), array.tolist()
        ([1.0, 1.0], [1.0, 1.0])
    """
    return copying.converted("asarray", data, typ, dtype, copy=None)


@shortcut
def ascontiguousarray(a: Any) -> PMAT:
    """Data as a matrix that is dense in C order.

    Args:
        a: A PMAT, another library's array, or anything that `np.asarray` takes.

    Returns:
        `a` itself if it is such a matrix, else a copy if need be.

    Raises:
        ValueError: The data is ragged or masked.
        TypeError: The dtype is not supported.

    Example:
        >>> pmat.ascontiguousarray(pmat.ones((2, 3)).T).mat.flags.c_contiguous
        True
    """
    matrix = copying.converted("ascontiguousarray", a, None, None, copy=None)
    return matrix if matrix._layout.is_dense("C") else transfer.copied("ascontiguousarray", matrix, order="C")


@shortcut
def copyto(dst: PMAT, src: Data) -> PMAT:
    """Copy into a matrix's buffer.

    Args:
        dst: The matrix to write.
        src: An array on the host or on any device, which is broadcast.

    Returns:
        `dst`.

    Raises:
        ValueError: The shapes do not broadcast, or `dst` is read-only.
        TypeError: `dst` is no PMAT, or `src` cannot be cast by NumPy's `same_kind` rule.

    Example:
        >>> pmat.copyto(pmat.empty((2, 2)), [1, 2]).tolist()
        [[1.0, 2.0], [1.0, 2.0]]
    """
    return copying.copy_into("copyto", dst, src, broadcast=True)


@shortcut
def from_dlpack(x: Any, typ: str | None = None, *, copy: bool | None = None) -> PMAT:
    """A matrix over another library's memory.

    Args:
        x: An object with `__dlpack__`, or a capsule.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. `None` leaves it where it is.
        copy: `True` for always, `False` for never, and `None` for only if need be.

    Returns:
        A matrix that keeps the memory alive.

    Raises:
        BufferError: The other library refuses, or the device is neither the host nor a CUDA GPU.
        ValueError: `copy=False` cannot be honoured.
        TypeError: `x` does not support DLPack, or the dtype is not supported.

    Example:
        >>> array = np.zeros(2)
        >>> pmat.from_dlpack(array)[0] = 5
        >>> array.tolist()
        [5.0, 0.0]
    """
    if not isinstance(x, PMAT):
        with foreign.refusals("from_dlpack", x, BufferError):
            x = foreign.from_dlpack("from_dlpack", x, must_share=copy is not None and not copy)
    return copying.converted("from_dlpack", x, typ, None, copy)
