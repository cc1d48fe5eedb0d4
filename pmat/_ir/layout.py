"""Where a matrix's elements lie: everything that a plan depends on, and nothing else."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, TypeAlias
from weakref import WeakValueDictionary

from pmat._ir.dtypes import DType
from pmat._ir.formulas import settled, unless_formulas
from pmat._native import extension

if TYPE_CHECKING:
    from pmat.backends._interface import Backend

Shape: TypeAlias = tuple[int, ...]
Order: TypeAlias = Literal["C", "F"]

MAX_RANK = 64  # NumPy's limit.

_remembered = lru_cache(maxsize=8192)
_in_use: WeakValueDictionary[object, Layout] = WeakValueDictionary()  # A matrix outlives any cache.


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Layout:
    """Made by `strided` and `dense`, which reuse instances so that plans can be looked up by identity.

    pmat/_native/layouts.h makes them too, so it must know every field.
    """

    backend: Backend
    dtype: DType
    shape: Shape
    strides: Shape
    """In elements. An axis that is never stepped along has stride 0, so that equal layouts look equal."""
    writeable: bool
    size: int

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    @_remembered
    def order(self) -> Order:
        """The order that this layout has, or is nearer to."""
        steps = [abs(stride) for stride in self.strides if stride]
        return "F" if steps and steps[0] < steps[-1] else "C"

    @_remembered
    def is_dense(self, order: Order | None = None) -> bool:
        """Whether the elements fill one block of memory in `order`, or in either order."""
        return self.strides == _canonical(self.shape, dense_strides(self.shape, order or self.order))

    @_remembered
    def byte_strides(self) -> Shape:
        """Strides as NumPy and PyCUDA would give them. Both misjudge an array that has a needless 0."""
        if 0 not in self.strides:
            strides = self.strides
        elif self.is_dense():
            strides = dense_strides(self.shape, self.order)
        else:
            strides = tuple(s if n > 1 else 1 for n, s in zip(self.shape, self.strides, strict=True))
        return tuple([stride * self.dtype.itemsize for stride in strides])

    @_remembered
    def byte_bounds(self) -> tuple[int, int]:
        """The half-open range of bytes that the elements span, counted from the first element."""
        if not self.size:
            return 0, 0
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return low * self.dtype.itemsize, (high + 1) * self.dtype.itemsize

    def viewed(self, shape: Shape, strides: Shape) -> Layout:
        return strided(self.backend, self.dtype, shape, strides, self.writeable)

    def broadcast_strides(self, shape: Shape) -> Shape:
        return (0,) * (len(shape) - len(self.shape)) + self.strides

    def blas_form(self) -> tuple[Order, int] | None:
        """The order and leading dimension with which BLAS reads the last two axes in place, if it can."""
        (rows, columns), (row_step, column_step) = self.shape[-2:], self.strides[-2:]
        if (columns == 1 or column_step == 1) and (rows == 1 or row_step >= columns):
            return "C", max(row_step, columns)
        if (rows == 1 or row_step == 1) and column_step >= rows:
            return "F", column_step
        return None


def dense_strides(shape: Shape, order: Order) -> Shape:
    strides, step = [], 1
    for extent in shape if order == "F" else reversed(shape):
        strides.append(step)
        step *= extent or 1
    return tuple(strides if order == "F" else reversed(strides))


def _canonical(shape: Shape, strides: Shape) -> Shape:
    if 0 in shape:
        return (0,) * len(shape)
    if 1 not in shape:
        return strides
    return tuple(stride if extent > 1 else 0 for extent, stride in zip(shape, strides, strict=True))


def _unshared(backend: Backend, dtype: DType, shape: Shape, strides: Shape, writeable: bool) -> Layout:
    shape, strides = tuple(map(settled, shape)), tuple(map(settled, strides))
    return Layout(backend, dtype, shape, _canonical(shape, strides), writeable, math.prod(shape))


@_remembered
def strided(backend: Backend, dtype: DType, shape: Shape, strides: Shape, writeable: bool, /) -> Layout:
    made = _unshared(backend, dtype, shape, strides, writeable)
    return _in_use.setdefault((backend, dtype, shape, made.strides, writeable), made)


if extension is not None and not TYPE_CHECKING:
    extension.connect_layouts(Layout, _unshared)
    strided = extension.strided


@unless_formulas
@_remembered
def dense(backend: Backend, dtype: DType, shape: Shape, order: Order = "C") -> Layout:
    return strided(backend, dtype, shape, dense_strides(shape, order), True)


def broadcast_shape(shapes: list[Shape]) -> Shape | None:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                return None
    return tuple(result)
