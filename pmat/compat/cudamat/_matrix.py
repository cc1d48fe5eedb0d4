"""`CUDAMatrix`: a float32, column-major PMAT with a mirror on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pmat
from pmat import PMAT
from pmat.compat._placement import backend_of
from pmat.compat.cudamat import _fused
from pmat.compat.cudamat._errors import check_axis, number, reported, span

_LEAST_DRAW = 2.0**-32
"""Callers take the log of uniform draws, so none may be 0."""


@reported
def reformat(array: ArrayLike, copy: bool = True) -> NDArray[np.float32]:
    """`array` as a float32 `ndarray` in Fortran order. With `copy=False`, itself if it is one."""
    if not (type(array) is np.ndarray and array.dtype.kind in "biuf"):
        array = pmat.asarray(array, "float32", "numpy")  # Unlike NumPy, it refuses complex and masked values.
    return np.array(array, np.float32, order="F", copy=True if copy else None)


class CUDAMatrix:
    """A 2-D float32 matrix in column-major order, on pmat's default backend.

    Without a target, elementwise calls work in place and the others make a new matrix. Calls return their
    target. `val` is a matrix of the same shape or a number.
    """

    __module__ = "pmat.compat.cudamat"

    numpy_array: NDArray[np.float32] | None = None
    """The mirror, as of the last copy to the host. `None` if there has been none."""

    _generator: ClassVar[pmat.random.Generator | None] = None

    @reported
    def __init__(self, array: ArrayLike, copy_to_device: bool = True, copy_on_host: bool = True) -> None:
        self.numpy_array = reformat(array, copy_on_host)
        self._start(self.numpy_array.shape, None)
        if copy_to_device:
            self.copy_to_device()

    def _start(self, shape: tuple[int, ...], values: PMAT | None) -> None:
        self._shape, self._stored, self._is_trans = _rank_2(shape), values, False
        self._buffer = object()
        """Views of one another share this token."""

    def __repr__(self) -> str:
        return f"CUDAMatrix(shape={self.shape})" if self._stored is None else f"CUDAMatrix({self._stored!r})"

    @property
    def _values(self) -> PMAT:
        if self._stored is None:
            raise ValueError("the matrix was freed, or never sent to the device; call copy_to_device()")
        return self._stored

    @property
    def _factor(self) -> PMAT:
        """The values as products and reductions see them."""
        return self._values.T if self._is_trans else self._values

    def _view(self, values: PMAT) -> CUDAMatrix:
        view = wrap(values)
        view._buffer = self._buffer
        return view

    # Storage

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    @reported
    def T(self) -> CUDAMatrix:
        """The transpose, over the same memory."""
        return self._view(self._values.T)

    def set_trans(self, is_trans: bool) -> None:
        """Whether products and reductions take this matrix as its transpose. `shape` does not change."""
        self._is_trans = bool(is_trans)

    @reported
    def asarray(self) -> NDArray[np.float32]:
        """Refresh `numpy_array`, and return it."""
        values, mirror = self._values, self.numpy_array
        is_usable = isinstance(mirror, np.ndarray) and mirror.dtype == np.float32 and mirror.flags.writeable
        if mirror is None or not is_usable or mirror.shape != self.shape:
            mirror = np.empty(self.shape, np.float32, order="F")
        pmat.copyto(PMAT(mirror, "numpy", copy=False), values)
        self.numpy_array = mirror
        return mirror

    @reported
    def copy_to_host(self) -> None:
        """Refresh `numpy_array`."""
        self.asarray()

    @reported
    def copy_to_device(self) -> None:
        """Take the values of `numpy_array`."""
        if self.numpy_array is None:
            raise ValueError("the matrix has no numpy_array; call copy_to_host() first")
        values = pmat.empty(self.shape, "float32", order="F") if self._stored is None else self._stored
        self._stored = values.overwrite(self.numpy_array)

    @reported
    def overwrite(self, array: ArrayLike) -> CUDAMatrix:
        """Take the values and the shape of `array`. The memory is kept if the shape is the same."""
        mirror = reformat(array)
        if self._stored is not None and mirror.shape == self.shape:
            self._stored.overwrite(mirror)
        else:
            self._start(mirror.shape, PMAT(mirror))
        self.numpy_array = mirror
        return self

    def free_device_memory(self) -> None:
        """Let go of the values. The memory is freed once no slice holds it either."""
        self._start(self.shape, None)

    @reported
    def copy(self, include_host: bool = False) -> CUDAMatrix:
        twin = wrap(self._values.copy("F"))
        if include_host and self.numpy_array is not None:
            twin.numpy_array = reformat(self.numpy_array)
        return twin

    @reported
    def assign(self, val: CUDAMatrix | float) -> CUDAMatrix:
        self._values[...] = self._operand(val)
        return self

    @reported
    def assign_scalar(self, alpha: float) -> CUDAMatrix:
        self._values.fill(number("alpha", alpha))
        return self

    @reported
    def reshape(self, shape: Sequence[int]) -> CUDAMatrix:
        """Give this matrix a new shape, in Fortran order."""
        values = self._values.reshape(shape, order="F")
        self._shape, self._stored = _rank_2(values.shape), values
        if self.numpy_array is not None:
            self.numpy_array = self.numpy_array.reshape(self.shape, order="F")
        return self

    @reported
    def transpose(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return _copied(self._values.T, target)

    # Random numbers

    @staticmethod
    @reported
    def init_random(seed: int = 0) -> None:
        """Seed the generator that all matrices share. Until then the seed is 0."""
        CUDAMatrix._generator = pmat.random.Generator(seed)

    @staticmethod
    def _draws() -> pmat.random.Generator:
        if CUDAMatrix._generator is None:
            CUDAMatrix._generator = pmat.random.Generator(0)
        return CUDAMatrix._generator

    @reported
    def fill_with_rand(self) -> CUDAMatrix:
        """Uniform draws, strictly between 0 and 1."""
        self._draws().uniform(low=_LEAST_DRAW, target=self._values.T)  # Transposed, draws follow memory.
        return self

    @reported
    def fill_with_randn(self) -> CUDAMatrix:
        """Standard normal draws."""
        self._draws().normal(target=self._values.T)
        return self

    # Slices. Ends are exclusive.

    @reported
    def slice(self, first_col: int, last_col: int, include_host: bool = False) -> CUDAMatrix:
        """A view of some columns, or of some elements of a vector. `include_host` slices the mirror too."""
        rows, columns = self.shape
        key: Any = (
            span(first_col, last_col, rows) if columns == 1 else (..., span(first_col, last_col, columns))
        )
        view = self._view(self._values[key])
        if include_host and self.numpy_array is not None:
            view.numpy_array = self.numpy_array[key]
        return view

    @reported
    def get_col_slice(self, first_col: int, last_col: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """As `slice`, but with a target it copies."""
        view = self.slice(first_col, last_col)
        return view if target is None else _copied(view._values, target)

    @reported
    def set_col_slice(self, first_col: int, last_col: int, mat: CUDAMatrix | float) -> CUDAMatrix:
        self.slice(first_col, last_col).assign(mat)
        return self

    @reported
    def get_row_slice(self, start: int, end: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """A copy of some rows."""
        return _copied(self._values[span(start, end, self.shape[0])], target)

    @reported
    def set_row_slice(self, start: int, end: int, mat: CUDAMatrix | float) -> CUDAMatrix:
        self._view(self._values[span(start, end, self.shape[0])]).assign(mat)
        return self

    @reported
    def select_columns(self, indices: CUDAMatrix, target: CUDAMatrix) -> CUDAMatrix:
        """`target = self[:, indices]`. An index out of range gives a column of NaN."""
        row = _index_row(indices)
        _fused.select_columns(self._values, row, values_of("target", target, (self.shape[0], row.size)))
        return target

    @reported
    def set_selected_columns(self, indices: CUDAMatrix, source: CUDAMatrix) -> CUDAMatrix:
        """`self[:, indices] = source`. An index out of range is skipped, and the last of equal ones wins."""
        row, values, (rows, width) = _index_row(indices), self._values, self.shape
        columns = values_of("source", source, (rows, row.size))
        if source._buffer is self._buffer:
            columns = columns.copy()
        # pmat scatters only by adding, which cannot replace a NaN, so each column is a copy of its own.
        for position, index in enumerate(np.asarray(row)[0].tolist()):
            if -width - 1 < index < width:
                values[:, math.trunc(index)] = columns[:, position]
        return self

    # Elementwise

    def _map(self, op: Callable[..., PMAT], target: CUDAMatrix | None, *operands: PMAT | float) -> CUDAMatrix:
        target = self if target is None else target
        op(self._values, *operands, target=values_of("target", target))
        return target

    def _operand(self, val: CUDAMatrix | float) -> PMAT | float:
        if isinstance(val, CUDAMatrix):
            return values_of("the other matrix", val, self.shape)
        return number("an operand that is not a CUDAMatrix", val)

    @reported
    def add(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.add, target, self._operand(val))

    @reported
    def subtract(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.subtract, target, self._operand(val))

    @reported
    def mult(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.mult, target, self._operand(val))

    @reported
    def divide(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.divide, target, self._operand(val))

    @reported
    def less_than(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.less, target, self._operand(val))

    @reported
    def greater_than(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.greater, target, self._operand(val))

    @reported
    def equals(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.equal, target, self._operand(val))

    @reported
    def minimum(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.minimum, target, self._operand(val))

    @reported
    def maximum(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.maximum, target, self._operand(val))

    @reported
    def add_scalar(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.add, target, number("alpha", alpha))

    @reported
    def mult_by_scalar(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.mult, target, number("alpha", alpha))

    @reported
    def div_by_scalar(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.divide, target, number("alpha", alpha))

    @reported
    def apply_soft_threshold(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`sign(x) * max(0, abs(x) - alpha)`."""
        return self._map(_fused.soft_threshold, target, number("alpha", alpha))

    @reported
    def add_col_vec(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.add_col_vec, target, values_of("vec", vec))

    @reported
    def add_row_vec(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.add_row_vec, target, values_of("vec", vec))

    @reported
    def mult_by_col(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.mult_by_col, target, values_of("vec", vec))

    @reported
    def mult_by_row(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.mult_by_row, target, values_of("vec", vec))

    @reported
    def div_by_col(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.divide_by_col, target, values_of("vec", vec))

    @reported
    def div_by_row(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.divide_by_row, target, values_of("vec", vec))

    @reported
    def add_col_mult(self, vec: CUDAMatrix, mult: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Add `mult * vec` to every column."""
        column = values_of("vec", vec, (self.shape[0], 1))
        return self._map(PMAT.add_mult, target, column, number("mult", mult))

    @reported
    def add_mult(self, mat2: CUDAMatrix, alpha: float = 1.0) -> CUDAMatrix:
        """`self += alpha * mat2`."""
        return self._map(PMAT.add_mult, None, values_of("mat2", mat2, self.shape), number("alpha", alpha))

    @reported
    def subtract_mult(self, mat2: CUDAMatrix, alpha: float = 1.0) -> CUDAMatrix:
        """`self -= alpha * mat2`."""
        return self.add_mult(mat2, -number("alpha", alpha))

    @reported
    def apply_sigmoid(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.sigmoid, target)

    @reported
    def apply_tanh(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.tanh, target)

    @reported
    def reciprocal(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._map(PMAT.reciprocal, target)

    @reported
    def sign(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Unlike the other elementwise calls, this makes a new matrix if it has no target."""
        return self._map(PMAT.sign, destination(target, self.shape, self._values))

    # Reductions, which give a row for axis 0 and a column for axis 1

    def _reduced_shape(self, axis: int) -> tuple[int, int]:
        check_axis(axis)
        rows, columns = self._factor.shape
        return (rows, 1) if axis else (1, columns)

    def _reduce(self, op: Callable[..., PMAT], axis: int, target: CUDAMatrix | None) -> CUDAMatrix:
        target = destination(target, self._reduced_shape(axis), self._values)
        op(self._factor, axis, keepdims=True, target=target._values)
        return target

    @reported
    def sum(self, axis: int, target: CUDAMatrix | None = None, mult: float = 1.0) -> CUDAMatrix:
        scale = number("mult", mult)
        sums = self._reduce(PMAT.sum, axis, target)
        return sums if scale == 1 else sums.mult(scale)

    @reported
    def mean(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._reduce(PMAT.mean, axis, target)

    @reported
    def min(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._reduce(PMAT.min, axis, target)

    @reported
    def max(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._reduce(PMAT.max, axis, target)

    @reported
    def argmin(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._reduce(PMAT.argmin, axis, target)

    @reported
    def argmax(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return self._reduce(PMAT.argmax, axis, target)

    @reported
    def add_sums(self, mat: CUDAMatrix, axis: int, mult: float = 1.0, beta: float = 1.0) -> CUDAMatrix:
        """`self = beta * self + mult * mat.sum(axis)`."""
        total = values_of("the matrix added to", self, checked("mat", mat)._reduced_shape(axis))
        _fused.add_sums(total, mat._factor, axis, number("mult", mult), number("beta", beta), target=total)
        return self

    @reported
    def euclid_norm(self) -> float:
        return float(self._values.norm())

    @reported
    def manhattan_norm(self) -> float:
        return float(_fused.manhattan_norm(self._values))

    @reported
    def allfinite(self) -> bool:
        return bool(_fused.allfinite(self._values))

    # Products

    @reported
    def dot(self, mat2: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        return product(self, mat2, target, 1.0, 0.0)

    @reported
    def add_dot(self, m1: CUDAMatrix, m2: CUDAMatrix, mult: float = 1.0, beta: float = 1.0) -> CUDAMatrix:
        """`self = beta * self + mult * m1 @ m2`."""
        return product(m1, m2, self, number("mult", mult), beta)

    @reported
    def subtract_dot(
        self, m1: CUDAMatrix, m2: CUDAMatrix, mult: float = 1.0, beta: float = 1.0
    ) -> CUDAMatrix:
        """`self = beta * self - mult * m1 @ m2`."""
        return product(m1, m2, self, -number("mult", mult), beta)

    # Images

    @reported
    def generate_translations(
        self,
        source_w: int,
        target_w: int,
        off_x: CUDAMatrix,
        off_y: CUDAMatrix,
        target: CUDAMatrix | None = None,
    ) -> CUDAMatrix:
        """Cut a `target_w` square from the image in each column, at these offsets from its centre."""
        offsets = values_of("off_x", off_x), values_of("off_y", off_y)
        out = None if target is None else values_of("target", target)
        crops = self._values.generate_translations(source_w, target_w, *offsets, out)
        return wrap(pmat.ascontiguousarray(crops.T).T) if target is None else target


def wrap(values: PMAT) -> CUDAMatrix:
    matrix = CUDAMatrix.__new__(CUDAMatrix)
    matrix._start(values.shape, values)
    return matrix


def checked(role: str, mat: object) -> CUDAMatrix:
    if not isinstance(mat, CUDAMatrix):
        raise TypeError(f"{role} must be a CUDAMatrix, not {type(mat).__name__}")
    return mat


def values_of(role: str, mat: object, shape: tuple[int, ...] | None = None) -> PMAT:
    """The PMAT behind an argument. With `shape` it must have just that one, for cudamat never broadcasts."""
    values = checked(role, mat)._values
    if shape is not None and values.shape != shape:
        raise ValueError(f"{role} must have shape {shape}, not {values.shape}")
    return values


def destination(target: CUDAMatrix | None, shape: tuple[int, ...], neighbour: PMAT) -> CUDAMatrix:
    """`target`, or else a new matrix on the device of `neighbour`."""
    if target is None:
        return wrap(pmat.empty(shape, "float32", backend_of(neighbour), order="F"))
    values_of("target", target, shape)
    return target


def product(
    m1: CUDAMatrix, m2: CUDAMatrix, target: CUDAMatrix | None, alpha: float, beta: float
) -> CUDAMatrix:
    left, right = checked("a factor", m1)._factor, checked("a factor", m2)._factor
    alpha, beta = number("alpha", alpha), number("beta", beta)
    out = destination(target, (left.shape[0], right.shape[1]), left)
    left.dot(right, target=out._values, alpha=alpha, beta=0 if target is None else beta)
    return out


def _copied(values: PMAT, target: CUDAMatrix | None) -> CUDAMatrix:
    target = destination(target, values.shape, values)
    target._values[...] = values
    return target


def _index_row(indices: CUDAMatrix) -> PMAT:
    return values_of("indices", indices, (1, math.prod(checked("indices", indices).shape)))


def _rank_2(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(f"a matrix must have 2 dimensions, not shape {shape}")
    return shape[0], shape[1]
