"""`CUDAMatrix`: a float32, column-major PMAT with a copy on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import pmat
from pmat import PMAT
from pmat.compat.cudamat import _fused
from pmat.compat.cudamat._calls import number, public_call, span, wrap_public_functions

_LEAST_DRAW = 2.0**-32
"""Callers take the log of uniform draws, so none may be 0."""


@public_call
def reformat(array: ArrayLike, copy: bool = True) -> NDArray[np.float32]:
    """Convert an array to the form that a matrix keeps on the host.

    Args:
        array: Real numbers.
        copy: Whether to copy an array that already has that form.

    Returns:
        A float32 `ndarray` in Fortran order.

    Raises:
        CUDAMatException: The values are complex, masked or not numbers.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> array = cm.reformat([[1, 2], [3, 4]])
        >>> array.dtype.name, array.ravel("K").tolist()
        ('float32', [1.0, 3.0, 2.0, 4.0])
    """
    if not (type(array) is np.ndarray and array.dtype.kind in "biuf"):
        if np.iscomplexobj(array):
            raise TypeError("reformat: cudamat's matrices cannot hold complex numbers")
        array = pmat.asarray(array, "float32", "numpy")  # Unlike NumPy, it refuses masked values.
    return np.array(array, np.float32, order="F", copy=True if copy else None)


class CUDAMatrix:
    """A 2-D float32 matrix in column-major order, on pmat's default backend.

    Without a target, elementwise calls work in place and the others make a new matrix. Nothing broadcasts.

    Args:
        array: Real numbers with 2 dimensions.
        copy_to_device: Whether to send the values now. If not, call `copy_to_device` before any other use.
        copy_on_host: Whether `numpy_array` is a copy even if `array` is float32 and in Fortran order.

    Raises:
        CUDAMatException: `array` does not have 2 dimensions, or does not hold real numbers.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.CUDAMatrix([[1, 2]]).add(1).mult(2).asarray().tolist()
        [[4.0, 6.0]]
    """

    __module__ = "pmat.compat.cudamat"

    numpy_array: NDArray[np.float32] | None = None
    """The host's copy, as of the last transfer to the host. `None` if there has been none."""

    _generator: ClassVar[pmat.random.Generator | None] = None

    @public_call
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
        """The rows and the columns.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.empty((2, 3)).shape
            (2, 3)
        """
        return self._shape

    @property
    @public_call
    def T(self) -> CUDAMatrix:
        """The transpose.

        Returns:
            A view of the same memory.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2]]).T.asarray().tolist()
            [[1.0], [2.0]]
        """
        return self._view(self._values.T)

    def set_trans(self, is_trans: bool) -> None:
        """Have products and reductions take this matrix as its transpose. `shape` does not change.

        Args:
            is_trans: Whether they do.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2]])
            >>> x.set_trans(True)
            >>> x.sum(0).asarray().tolist()
            [[3.0]]
        """
        self._is_trans = bool(is_trans)

    def asarray(self) -> NDArray[np.float32]:
        """Copy the values to the host.

        Returns:
            `numpy_array`, which the next copy overwrites.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2]]).asarray().tolist()
            [[1.0, 2.0]]
        """
        values, host = self._values, self.numpy_array
        is_usable = isinstance(host, np.ndarray) and host.dtype == np.float32 and host.flags.writeable
        if host is None or not is_usable or host.shape != self.shape:
            host = np.empty(self.shape, np.float32, order="F")
        pmat.copyto(PMAT(host, "numpy", copy=False), values)
        self.numpy_array = host
        return host

    def copy_to_host(self) -> None:
        """Bring `numpy_array` up to date.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2]]).add(1)
            >>> x.copy_to_host()
            >>> x.numpy_array.tolist()
            [[2.0, 3.0]]
        """
        self.asarray()

    def copy_to_device(self) -> None:
        """Take the values of `numpy_array`.

        Raises:
            CUDAMatException: There is no `numpy_array`, or it has another shape.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2]])
            >>> x.numpy_array[0, 0] = 5
            >>> x.copy_to_device()
            >>> x.manhattan_norm()
            7.0
        """
        if self.numpy_array is None:
            raise ValueError("the matrix has no numpy_array; call copy_to_host() first")
        values = pmat.empty(self.shape, "float32", order="F") if self._stored is None else self._stored
        self._stored = values.overwrite(self.numpy_array)

    def overwrite(self, array: ArrayLike) -> CUDAMatrix:
        """Take the values and the shape of an array. The memory is kept if the shape is the same.

        Args:
            array: Real numbers with 2 dimensions.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.empty((3, 3)).overwrite([[1, 2]]).asarray().tolist()
            [[1.0, 2.0]]
        """
        host = reformat(array)
        if self._stored is not None and host.shape == self.shape:
            self._stored.overwrite(host)
        else:
            self._start(host.shape, PMAT(host))
        self.numpy_array = host
        return self

    def free_device_memory(self) -> None:
        """Let go of the values. The memory is freed once no slice holds it either.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2]])
            >>> x.free_device_memory()
            >>> x
            CUDAMatrix(shape=(1, 2))
        """
        self._start(self.shape, None)

    def copy(self, include_host: bool = False) -> CUDAMatrix:
        """Copy the matrix.

        Args:
            include_host: Whether to copy `numpy_array` too.

        Returns:
            A new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2]])
            >>> x.copy().add(1).asarray().tolist(), x.asarray().tolist()
            ([[2.0, 3.0]], [[1.0, 2.0]])
        """
        twin = wrap(self._values.copy("F"))
        if include_host and self.numpy_array is not None:
            twin.numpy_array = reformat(self.numpy_array)
        return twin

    def assign(self, val: CUDAMatrix | float) -> CUDAMatrix:
        """Copy `val` into this matrix.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2]]).assign(cm.CUDAMatrix([[5, 6]])).asarray().tolist()
            [[5.0, 6.0]]
        """
        self._values[...] = self._operand(val)
        return self

    def assign_scalar(self, alpha: float) -> CUDAMatrix:
        """Set every element to `alpha`.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2]]).assign_scalar(5).asarray().tolist()
            [[5.0, 5.0]]
        """
        self._values.fill(number("alpha", alpha))
        return self

    def reshape(self, shape: Sequence[int]) -> CUDAMatrix:
        """Give this matrix a new shape, in Fortran order.

        Args:
            shape: The rows and the columns, for as many elements as before.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).reshape((1, 4)).asarray().tolist()
            [[1.0, 3.0, 2.0, 4.0]]
        """
        values = self._values.reshape(shape, order="F")
        self._shape, self._stored = _rank_2(values.shape), values
        if self.numpy_array is not None:
            self.numpy_array = self.numpy_array.reshape(self.shape, order="F")
        return self

    def transpose(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Copy the transpose.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2]]).transpose().asarray().tolist()
            [[1.0], [2.0]]
        """
        return _copied(self._values.T, target)

    # Random numbers

    @staticmethod
    @public_call
    def init_random(seed: int = 0) -> None:
        """Seed the generator that all matrices share. Until then the seed is 0.

        Args:
            seed: An integer that is not negative.

        Raises:
            CUDAMatException: The seed is not such an integer.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix.init_random(7)
            >>> first = cm.empty((1, 3)).fill_with_rand().asarray().tolist()
            >>> cm.CUDAMatrix.init_random(7)
            >>> cm.empty((1, 3)).fill_with_rand().asarray().tolist() == first
            True
        """
        # In place, since a replayed function goes on drawing from the generator that it was traced with.
        CUDAMatrix._shared_generator().state = pmat.random.Generator(seed).state

    @staticmethod
    def _shared_generator() -> pmat.random.Generator:
        if CUDAMatrix._generator is None:
            CUDAMatrix._generator = pmat.random.Generator(0)
        return CUDAMatrix._generator

    def fill_with_rand(self) -> CUDAMatrix:
        """Fill with uniform draws, strictly between 0 and 1.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> draws = cm.empty((100, 100)).fill_with_rand().asarray()
            >>> round(draws.mean().item(), 1)
            0.5
        """
        # Transposed, draws follow memory.
        self._shared_generator().uniform(low=_LEAST_DRAW, target=self._values.T)
        return self

    def fill_with_randn(self) -> CUDAMatrix:
        """Fill with standard normal draws.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> draws = cm.empty((100, 100)).fill_with_randn().asarray()
            >>> round(draws.std().item(), 1)
            1.0
        """
        self._shared_generator().normal(target=self._values.T)
        return self

    # Slices

    def slice(self, first_col: int, last_col: int, include_host: bool = False) -> CUDAMatrix:
        """Some columns, or some elements of a vector.

        Args:
            first_col: The first column, or for a column vector the first element.
            last_col: The one after the last. Neither counts from the end.
            include_host: Whether the view also gets that part of `numpy_array`.

        Returns:
            A view of the same memory.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2, 3]])
            >>> x.slice(1, 3).mult(10).asarray().tolist(), x.asarray().tolist()
            ([[20.0, 30.0]], [[1.0, 20.0, 30.0]])
        """
        rows, columns = self.shape
        key = span(first_col, last_col, rows) if columns == 1 else (..., span(first_col, last_col, columns))
        view = self._view(self._values[key])
        if include_host and self.numpy_array is not None:
            view.numpy_array = self.numpy_array[key]
        return view

    def get_col_slice(self, first_col: int, last_col: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """As `slice`, but with a target it copies.

        Args:
            first_col: The first column, or for a column vector the first element.
            last_col: The one after the last. Neither counts from the end.
            target: A `CUDAMatrix` of the result's shape to write into.

        Returns:
            The target, or else a view of the same memory.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).get_col_slice(1, 2).asarray().tolist()
            [[2.0], [4.0]]
        """
        view = self.slice(first_col, last_col)
        return view if target is None else _copied(view._values, target)

    def set_col_slice(self, first_col: int, last_col: int, mat: CUDAMatrix | float) -> CUDAMatrix:
        """Write into some columns, or some elements of a vector.

        Args:
            first_col: The first column, or for a column vector the first element.
            last_col: The one after the last. Neither counts from the end.
            mat: A `CUDAMatrix` of the slice's shape, or a number.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).set_col_slice(1, 2, 0).asarray().tolist()
            [[1.0, 0.0], [3.0, 0.0]]
        """
        self.slice(first_col, last_col).assign(mat)
        return self

    def get_row_slice(self, start: int, end: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Copy some rows.

        Args:
            start: The first row.
            end: The one after the last. Neither counts from the end.
            target: A `CUDAMatrix` of the result's shape to write into.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).get_row_slice(1, 2).asarray().tolist()
            [[3.0, 4.0]]
        """
        return _copied(self._values[span(start, end, self.shape[0])], target)

    def set_row_slice(self, start: int, end: int, mat: CUDAMatrix | float) -> CUDAMatrix:
        """Write into some rows.

        Args:
            start: The first row.
            end: The one after the last. Neither counts from the end.
            mat: A `CUDAMatrix` of the slice's shape, or a number.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).set_row_slice(1, 2, 0).asarray().tolist()
            [[1.0, 2.0], [0.0, 0.0]]
        """
        self._view(self._values[span(start, end, self.shape[0])]).assign(mat)
        return self

    def select_columns(self, indices: CUDAMatrix, target: CUDAMatrix) -> CUDAMatrix:
        """`target = self[:, indices]`. An index out of range gives a column of NaN.

        Args:
            indices: A `CUDAMatrix` of one row. Negative indices count from the end.
            target: A `CUDAMatrix` with a column for each index.

        Returns:
            The target.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x, indices = cm.CUDAMatrix([[5, 6, 7]]), cm.CUDAMatrix([[-1, 9]])
            >>> x.select_columns(indices, cm.empty((1, 2))).asarray().tolist()
            [[7.0, nan]]
        """
        row = _index_row(indices)
        _fused.select_columns(self._values, row, values_of("target", target, (self.shape[0], row.size)))
        return target

    def set_selected_columns(self, indices: CUDAMatrix, source: CUDAMatrix) -> CUDAMatrix:
        """`self[:, indices] = source`. An index out of range is skipped, and the last of equal ones wins.

        Args:
            indices: A `CUDAMatrix` of one row. Negative indices count from the end.
            source: A `CUDAMatrix` with a column for each index.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x, indices = cm.CUDAMatrix([[5, 6, 7]]), cm.CUDAMatrix([[-1, 9]])
            >>> x.set_selected_columns(indices, cm.CUDAMatrix([[1, 2]])).asarray().tolist()
            [[5.0, 6.0, 1.0]]
        """
        row, values, (rows, width) = _index_row(indices), self._values, self.shape
        columns = values_of("source", source, (rows, row.size))
        if source._buffer is self._buffer:
            columns = columns.copy()
        # Skipping some columns in one assignment would allocate, so each is a copy of its own.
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

    def add(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`self + val`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).add(2).asarray().tolist()
            [[3.0, 4.0, 5.0]]
        """
        return self._map(PMAT.add, target, self._operand(val))

    def subtract(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`self - val`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).subtract(2).asarray().tolist()
            [[-1.0, 0.0, 1.0]]
        """
        return self._map(PMAT.subtract, target, self._operand(val))

    def mult(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`self * val`, element by element.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).mult(2).asarray().tolist()
            [[2.0, 4.0, 6.0]]
        """
        return self._map(PMAT.mult, target, self._operand(val))

    def divide(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`self / val`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).divide(2).asarray().tolist()
            [[0.5, 1.0, 1.5]]
        """
        return self._map(PMAT.divide, target, self._operand(val))

    def less_than(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """1 where `self < val`, and 0 elsewhere.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).less_than(2).asarray().tolist()
            [[1.0, 0.0, 0.0]]
        """
        return self._map(PMAT.less, target, self._operand(val))

    def greater_than(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """1 where `self > val`, and 0 elsewhere.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).greater_than(2).asarray().tolist()
            [[0.0, 0.0, 1.0]]
        """
        return self._map(PMAT.greater, target, self._operand(val))

    def equals(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """1 where `self == val`, and 0 elsewhere.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).equals(2).asarray().tolist()
            [[0.0, 1.0, 0.0]]
        """
        return self._map(PMAT.equal, target, self._operand(val))

    def minimum(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The lesser of each element and `val`. NaN propagates.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).minimum(2).asarray().tolist()
            [[1.0, 2.0, 2.0]]
        """
        return self._map(PMAT.minimum, target, self._operand(val))

    def maximum(self, val: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The greater of each element and `val`. NaN propagates.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).maximum(2).asarray().tolist()
            [[2.0, 2.0, 3.0]]
        """
        return self._map(PMAT.maximum, target, self._operand(val))

    def add_scalar(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`self + alpha`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).add_scalar(2).asarray().tolist()
            [[3.0, 4.0, 5.0]]
        """
        return self._map(PMAT.add, target, number("alpha", alpha))

    def mult_by_scalar(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`self * alpha`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).mult_by_scalar(2).asarray().tolist()
            [[2.0, 4.0, 6.0]]
        """
        return self._map(PMAT.mult, target, number("alpha", alpha))

    def div_by_scalar(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`self / alpha`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).div_by_scalar(2).asarray().tolist()
            [[0.5, 1.0, 1.5]]
        """
        return self._map(PMAT.divide, target, number("alpha", alpha))

    def apply_soft_threshold(self, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`sign(self) * max(0, abs(self) - alpha)`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2, 3]]).apply_soft_threshold(2).asarray().tolist()
            [[0.0, 0.0, 1.0]]
        """
        return self._map(_fused.soft_threshold, target, number("alpha", alpha))

    def add_col_vec(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Add `vec` to every column.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.add_col_vec(cm.CUDAMatrix([[1], [2]])).asarray().tolist()
            [[2.0, 3.0], [5.0, 6.0]]
        """
        return self._map(PMAT.add_col_vec, target, values_of("vec", vec))

    def add_row_vec(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Add `vec` to every row.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.add_row_vec(cm.CUDAMatrix([[1, 2]])).asarray().tolist()
            [[2.0, 4.0], [4.0, 6.0]]
        """
        return self._map(PMAT.add_row_vec, target, values_of("vec", vec))

    def mult_by_col(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Multiply every column by `vec`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.mult_by_col(cm.CUDAMatrix([[1], [2]])).asarray().tolist()
            [[1.0, 2.0], [6.0, 8.0]]
        """
        return self._map(PMAT.mult_by_col, target, values_of("vec", vec))

    def mult_by_row(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Multiply every row by `vec`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.mult_by_row(cm.CUDAMatrix([[1, 2]])).asarray().tolist()
            [[1.0, 4.0], [3.0, 8.0]]
        """
        return self._map(PMAT.mult_by_row, target, values_of("vec", vec))

    def div_by_col(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Divide every column by `vec`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.div_by_col(cm.CUDAMatrix([[1], [2]])).asarray().tolist()
            [[1.0, 2.0], [1.5, 2.0]]
        """
        return self._map(PMAT.divide_by_col, target, values_of("vec", vec))

    def div_by_row(self, vec: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Divide every row by `vec`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.div_by_row(cm.CUDAMatrix([[1, 2]])).asarray().tolist()
            [[1.0, 1.0], [3.0, 2.0]]
        """
        return self._map(PMAT.divide_by_row, target, values_of("vec", vec))

    def add_col_mult(self, vec: CUDAMatrix, mult: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """Add `mult * vec` to every column.

        Args:
            vec: A `CUDAMatrix` of one column.
            mult: A factor for `vec`.
            target: A `CUDAMatrix` of the result's shape to write into.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.add_col_mult(cm.CUDAMatrix([[1], [2]]), 10).asarray().tolist()
            [[11.0, 12.0], [23.0, 24.0]]
        """
        column = values_of("vec", vec, (self.shape[0], 1))
        return self._map(PMAT.add_mult, target, column, number("mult", mult))

    def add_mult(self, mat2: CUDAMatrix, alpha: float = 1.0) -> CUDAMatrix:
        """`self += alpha * mat2`.

        Args:
            mat2: A `CUDAMatrix` of the same shape.
            alpha: A factor for `mat2`.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2]]).add_mult(cm.CUDAMatrix([[3, 4]]), 2).asarray().tolist()
            [[7.0, 10.0]]
        """
        return self._map(PMAT.add_mult, None, values_of("mat2", mat2, self.shape), number("alpha", alpha))

    def subtract_mult(self, mat2: CUDAMatrix, alpha: float = 1.0) -> CUDAMatrix:
        """`self -= alpha * mat2`.

        Args:
            mat2: A `CUDAMatrix` of the same shape.
            alpha: A factor for `mat2`.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2]]).subtract_mult(cm.CUDAMatrix([[3, 4]]), 2).asarray().tolist()
            [[-5.0, -6.0]]
        """
        return self.add_mult(mat2, -number("alpha", alpha))

    def apply_sigmoid(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`1 / (1 + exp(-self))`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[0, 100]]).apply_sigmoid().asarray().tolist()
            [[0.5, 1.0]]
        """
        return self._map(PMAT.sigmoid, target)

    def apply_tanh(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The hyperbolic tangent.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[0, -100]]).apply_tanh().asarray().tolist()
            [[0.0, -1.0]]
        """
        return self._map(PMAT.tanh, target)

    def reciprocal(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """`1 / self`.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[2, 4]]).reciprocal().asarray().tolist()
            [[0.5, 0.25]]
        """
        return self._map(PMAT.reciprocal, target)

    def sign(self, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """-1, 0 or 1. Unlike the other elementwise calls, it does not work in place.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[-3, 0, 2]]).sign().asarray().tolist()
            [[-1.0, 0.0, 1.0]]
        """
        return self._map(PMAT.sign, destination(target, self.shape, self._values))

    # Reductions

    def _reduced_shape(self, axis: int) -> tuple[int, int]:
        if axis not in (0, 1):
            raise ValueError(f"axis must be 0 or 1, not {axis!r}")
        rows, columns = self._factor.shape
        return (rows, 1) if axis else (1, columns)

    def _reduce(self, op: Callable[..., PMAT], axis: int, target: CUDAMatrix | None) -> CUDAMatrix:
        target = destination(target, self._reduced_shape(axis), self._values)
        op(self._factor, axis, keepdims=True, target=target._values)
        return target

    def sum(self, axis: int, target: CUDAMatrix | None = None, mult: float = 1.0) -> CUDAMatrix:
        """The sums along an axis.

        Args:
            axis: 0 to sum each column, which gives a row, or 1 to sum each row, which gives a column.
            target: A `CUDAMatrix` of the result's shape to write into.
            mult: A factor for the sums.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).sum(0).asarray().tolist()
            [[4.0, 6.0]]
        """
        scale = number("mult", mult)
        sums = self._reduce(PMAT.sum, axis, target)
        return sums if scale == 1 else sums.mult(scale)

    def mean(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The means along an axis.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).mean(1).asarray().tolist()
            [[1.5], [3.5]]
        """
        return self._reduce(PMAT.mean, axis, target)

    def min(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The least values along an axis.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).min(1).asarray().tolist()
            [[1.0], [3.0]]
        """
        return self._reduce(PMAT.min, axis, target)

    def max(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The greatest values along an axis.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, 2], [3, 4]]).max(1).asarray().tolist()
            [[2.0], [4.0]]
        """
        return self._reduce(PMAT.max, axis, target)

    def argmin(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The positions of the least values along an axis, as floats.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[5, 9, 2]]).argmin(1).asarray().tolist()
            [[2.0]]
        """
        return self._reduce(PMAT.argmin, axis, target)

    def argmax(self, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The positions of the greatest values along an axis, as floats.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[5, 9, 2]]).argmax(1).asarray().tolist()
            [[1.0]]
        """
        return self._reduce(PMAT.argmax, axis, target)

    def add_sums(self, mat: CUDAMatrix, axis: int, mult: float = 1.0, beta: float = 1.0) -> CUDAMatrix:
        """`self = beta * self + mult * mat.sum(axis)`.

        Args:
            mat: The `CUDAMatrix` to sum.
            axis: 0 if this matrix is a row, or 1 if it is a column.
            mult: A factor for the sums.
            beta: A factor for the present values. With 0 they are not read.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> total = cm.CUDAMatrix([[10, 20]])
            >>> total.add_sums(cm.CUDAMatrix([[1, 2], [3, 4]]), axis=0).asarray().tolist()
            [[14.0, 26.0]]
        """
        total = values_of("the matrix added to", self, checked("mat", mat)._reduced_shape(axis))
        _fused.add_sums(total, mat._factor, axis, number("mult", mult), number("beta", beta), target=total)
        return self

    def euclid_norm(self) -> float:
        """The square root of the sum of squares.

        Returns:
            A Python float.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[3, -4]]).euclid_norm()
            5.0
        """
        return float(self._values.norm())

    def manhattan_norm(self) -> float:
        """The sum of absolute values.

        Returns:
            A Python float.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[3, -4]]).manhattan_norm()
            7.0
        """
        return float(_fused.manhattan_norm(self._values))

    def allfinite(self) -> bool:
        """Whether no element is infinite or NaN.

        Returns:
            A Python bool.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> cm.CUDAMatrix([[1, np.inf]]).allfinite()
            False
        """
        return bool(_fused.allfinite(self._values))

    # Products

    def dot(self, mat2: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
        """The matrix product `self @ mat2`.

        Args:
            mat2: A `CUDAMatrix` with a row for each column of this one.
            target: A `CUDAMatrix` of the result's shape to write into.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2], [3, 4]])
            >>> x.dot(cm.CUDAMatrix([[1], [2]])).asarray().tolist()
            [[5.0], [11.0]]
        """
        return product(self, mat2, target, 1.0, 0.0)

    def add_dot(self, m1: CUDAMatrix, m2: CUDAMatrix, mult: float = 1.0, beta: float = 1.0) -> CUDAMatrix:
        """`self = beta * self + mult * m1 @ m2`.

        Args:
            m1: The left factor, a `CUDAMatrix`.
            m2: The right factor.
            mult: A factor for the product.
            beta: A factor for the present values. With 0 they are not read.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2]])
            >>> cm.CUDAMatrix([[100]]).add_dot(x, x.T).asarray().tolist()
            [[105.0]]
        """
        return product(m1, m2, self, number("mult", mult), beta)

    def subtract_dot(
        self, m1: CUDAMatrix, m2: CUDAMatrix, mult: float = 1.0, beta: float = 1.0
    ) -> CUDAMatrix:
        """`self = beta * self - mult * m1 @ m2`.

        Args:
            m1: The left factor, a `CUDAMatrix`.
            m2: The right factor.
            mult: A factor for the product.
            beta: A factor for the present values. With 0 they are not read.

        Returns:
            This matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> x = cm.CUDAMatrix([[1, 2]])
            >>> cm.CUDAMatrix([[100]]).subtract_dot(x, x.T).asarray().tolist()
            [[95.0]]
        """
        return product(m1, m2, self, -number("mult", mult), beta)

    # Images

    def generate_translations(
        self,
        source_w: int,
        target_w: int,
        off_x: CUDAMatrix,
        off_y: CUDAMatrix,
        target: CUDAMatrix | None = None,
    ) -> CUDAMatrix:
        """Cut a square from the image in each column, at an offset from its centre.

        Args:
            source_w: The side of an image, whose channels are interleaved.
            target_w: The side of a crop.
            off_x: A `CUDAMatrix` with each image's offset in x, which moves along its rows.
            off_y: The same in y.
            target: A `CUDAMatrix` of the result's shape to write into.

        Returns:
            The target, or else a new matrix.

        Example:
            >>> from pmat.compat import cudamat as cm
            >>> image = cm.CUDAMatrix(np.arange(9).reshape(9, 1))
            >>> zero = cm.CUDAMatrix([[0]])
            >>> image.generate_translations(3, 1, zero, zero).asarray().tolist()
            [[4.0]]
        """
        offsets = values_of("off_x", off_x), values_of("off_y", off_y)
        out = None if target is None else values_of("target", target)
        crops = self._values.generate_translations(source_w, target_w, *offsets, out)
        return wrap(pmat.ascontiguousarray(crops.T).T) if target is None else target


wrap_public_functions(CUDAMatrix)
reformat.__module__ = CUDAMatrix.__module__  # So that pickles name no private module.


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


def destination(target: CUDAMatrix | None, shape: tuple[int, ...], like: PMAT) -> CUDAMatrix:
    """`target`, or else a new matrix on the device of `like`."""
    if target is None:
        return wrap(pmat.empty(shape, "float32", like.device, order="F"))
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
