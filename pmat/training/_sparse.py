"""A gradient that touches few rows or columns of a large matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import pmat
from pmat.training import _checks
from pmat.training._devices import backend_named, backend_of, has_backend, without_transfer
from pmat.training._stored import Stored

_NAME = "SparseGradient"


class _Log:
    """Updates to lines along one axis, a line to a row, in buffers that grow and are then reused."""

    def __init__(self, width: int, dtype: np.dtype[Any], backend: str) -> None:
        self.length = 0
        self._indices = pmat.empty(0, "int64", backend)
        self._values = pmat.empty((0, width), dtype, backend)

    def entries(self) -> tuple[pmat.PMAT, pmat.PMAT]:
        return self._indices[: self.length], self._values[: self.length]

    def append(self, indices: pmat.PMAT, *parts: pmat.PMAT, alpha: float = 1) -> None:
        """`parts` are equally long, and together have a row for each index."""
        start, end = self.length, self.length + indices.size
        if end > len(self._indices):
            capacity = max(end, 2 * len(self._indices))
            self._indices, self._values = [_grown(old, capacity) for old in self.entries()]
        self._indices[start:end].reshape(indices.shape).overwrite(indices)
        for step, part in enumerate(parts):
            self._values[start + step * len(part) :][: len(part)].overwrite(part)
        if alpha != 1:
            self._values[start:end].mult(alpha, inplace=True)
        self.length = end  # Last, so that a failure records nothing.


def _grown(old: pmat.PMAT, rows: int) -> pmat.PMAT:
    new = pmat.empty((rows, *old.shape[1:]), old.dtype, backend_of(old))
    new[: len(old)] = old
    return new


class SparseGradient(Stored):
    """Recorded updates to the rows and columns of a matrix.

    The recording methods take what PMAT's methods of the same names take, so code can add to either kind of
    gradient. They copy their arguments, which may be reused at once.

    Args:
        shape: The matrix's rows and columns.
        dtype: float32 or float64. By default `floatX`.
        typ: The backend.

    Raises:
        TypeError: `dtype` is not a float's.
        ValueError: The shape does not have 2 dimensions.

    Example:
        >>> grad = pmat.training.SparseGradient((2, 1)).add_rows_slice([1], [[4.0]])
        >>> grad.apply(pmat.ones((2, 1)), scale=-0.5).tolist()
        [[1.0], [-1.0]]
    """

    _private = "_shape _dtype _backend _logs _extremes _extremes_on_host"

    def __init__(self, shape: Sequence[int], dtype: DTypeLike | None = None, typ: str | None = None) -> None:
        self._shape = _checks.shape(_NAME, "the shape", shape)
        if len(self._shape) != 2:
            raise ValueError(f"{_NAME}: the shape must have 2 dimensions, got {self._shape}")
        self._dtype, self._backend = _checks.float_dtype(_NAME, dtype), backend_named(_NAME, typ)
        self._logs = [_Log(width, self._dtype, self._backend) for width in reversed(self._shape)]
        self._extremes = pmat.empty(2, "float64", self._backend)
        self._extremes_on_host = self._extremes.to("numpy")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the matrix that this is the gradient of.

        Example:
            >>> pmat.training.SparseGradient((5, 2)).shape
            (5, 2)
        """
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype in which values are recorded.

        Example:
            >>> pmat.training.SparseGradient((5, 2), "float32").dtype
            dtype('float32')
        """
        return self._dtype

    def add_rows_slice(self, idx: Any, values: Any, alpha: float = 1) -> SparseGradient:
        """Record that row `idx[i]` gains `alpha * values[i]`.

        Args:
            idx: Integers shaped (k,), (k, 1) or (1, k). They may repeat, or count from the end.
            values: A row for each index.
            alpha: A factor for the values.

        Returns:
            This gradient.

        Raises:
            IndexError: An index is out of range.
            TypeError: The indices are not integers, or `alpha` is not a number.
            ValueError: A shape is wrong, or a matrix is on another backend.

        Example:
            >>> grad = pmat.training.SparseGradient((2, 2))
            >>> grad.add_rows_slice([1], [[3, 4]]).to_dense().tolist()
            [[0.0, 0.0], [3.0, 4.0]]
        """
        with _checks.named_errors(_NAME):
            indices = self._vector(idx, axis=0)
            return self._record(0, indices, [self._shaped(values, (len(indices), self._shape[1]))], alpha)

    def add_columns_slice(self, idx: Any, values: Any, alpha: float = 1) -> SparseGradient:
        """Record that column `idx[i]` gains `alpha * values[:, i]`.

        Args:
            idx: Integers shaped (k,), (k, 1) or (1, k). They may repeat, or count from the end.
            values: A column for each index.
            alpha: A factor for the values.

        Returns:
            This gradient.

        Raises:
            IndexError: An index is out of range.
            TypeError: The indices are not integers, or `alpha` is not a number.
            ValueError: A shape is wrong, or a matrix is on another backend.

        Example:
            >>> grad = pmat.training.SparseGradient((2, 2))
            >>> grad.add_columns_slice([1], [[3], [4]]).to_dense().tolist()
            [[0.0, 3.0], [0.0, 4.0]]
        """
        with _checks.named_errors(_NAME):
            indices = self._vector(idx, axis=1)
            return self._record(1, indices, [self._shaped(values, (self._shape[0], len(indices))).T], alpha)

    def add_rows_batch_slice(self, idx: Any, values: Any, alpha: float = 1) -> SparseGradient:
        """Record that row `idx[i, t]` gains `alpha * values[t][i]`.

        Args:
            idx: Integers shaped (batch, T). They may repeat, or count from the end.
            values: An array shaped (T, batch, columns), or a list of T matrices.
            alpha: A factor for the values.

        Returns:
            This gradient.

        Raises:
            IndexError: An index is out of range.
            TypeError: The indices are not integers, or `alpha` is not a number.
            ValueError: A shape is wrong, or a matrix is on another backend.

        Example:
            >>> grad = pmat.training.SparseGradient((2, 2))
            >>> grad.add_rows_batch_slice([[1, 0]], [[[1, 2]], [[3, 4]]]).to_dense().tolist()
            [[3.0, 4.0], [1.0, 2.0]]
        """
        with _checks.named_errors(_NAME):
            indices = self._indices(idx, axis=0)
            if indices.ndim != 2:
                raise ValueError(f"the indices must have shape (batch, T), not {indices.shape}")
            batch, steps = indices.shape
            if not isinstance(values, list | tuple):
                parts = list(self._shaped(values, (steps, batch, self._shape[1])))
            elif len(values) == steps:
                parts = [self._shaped(step, (batch, self._shape[1])) for step in values]
            else:
                raise ValueError(f"the indices have {steps} steps, but the values {len(values)}")
            return self._record(0, indices.T, parts, alpha)

    def add(self, other: SparseGradient) -> SparseGradient:
        """Record all that another gradient has recorded.

        Args:
            other: A gradient of the same shape, on any backend.

        Returns:
            This gradient.

        Raises:
            TypeError: `other` is not a `SparseGradient`.
            ValueError: It has another shape.

        Example:
            >>> part = pmat.training.SparseGradient((2, 1)).add_rows_slice([0], [[3]])
            >>> pmat.training.SparseGradient((2, 1)).add(part).add(part).to_dense().tolist()
            [[6.0], [0.0]]
        """
        if not isinstance(other, SparseGradient):
            raise TypeError(f"{_NAME}: can add only another {_NAME}, not {type(other).__name__}")
        if other.shape != self._shape:
            raise ValueError(f"{_NAME}: cannot add a gradient of shape {other.shape} to {self._shape}")
        for mine, theirs in zip(self._logs, other._logs, strict=True):
            if theirs.length:
                mine.append(*theirs.entries())
        return self

    def apply(self, matrix: pmat.PMAT, scale: float = 1) -> pmat.PMAT:
        """Add the gradient to a matrix, rows before columns. The records stay.

        Args:
            matrix: The matrix to change, of this shape and on this backend.
            scale: A factor for the gradient.

        Returns:
            `matrix`.

        Raises:
            TypeError: `matrix` is not a PMAT, or `scale` is not a number.
            ValueError: `matrix` has another shape or backend.

        Example:
            >>> grad = pmat.training.SparseGradient((2, 1)).add_rows_slice([0], [[3]])
            >>> grad.apply(pmat.ones((2, 1)), scale=2).tolist()
            [[7.0], [1.0]]
        """
        scale = _checks.number(_NAME, "scale", scale)
        if not isinstance(matrix, pmat.PMAT):
            raise TypeError(f"{_NAME}: can be applied only to a PMAT, not {type(matrix).__name__}")
        if (matrix.shape, backend_of(matrix)) != (self._shape, self._backend):
            raise ValueError(
                f"{_NAME}: the gradient has shape {self._shape} on {self._backend}, "
                f"but the matrix has {matrix.shape} on {backend_of(matrix)}"
            )
        with _checks.named_errors(_NAME):
            for log, lines in zip(self._logs, (matrix, matrix.T), strict=True):
                if log.length:
                    lines.add_rows_slice(*log.entries(), scale)
        return matrix

    def to_dense(self) -> pmat.PMAT:
        """The gradient written out in full.

        Returns:
            A new matrix.

        Example:
            >>> pmat.training.SparseGradient((2, 1)).add_rows_slice([0, 0], [[1], [2]]).to_dense().tolist()
            [[3.0], [0.0]]
        """
        return self.apply(pmat.zeros(self._shape, self._dtype, self._backend))

    def clear(self) -> None:
        """Forget the records, and keep their memory for the next ones.

        Example:
            >>> grad = pmat.training.SparseGradient((1, 1)).add_rows_slice([0], [[3]])
            >>> grad.clear()
            >>> grad.to_dense().tolist()
            [[0.0]]
        """
        for log in self._logs:
            if log.length:  # A replay would not repeat the assignment, so it must be seen to depend on this.
                log.length = 0

    def _saved(self) -> dict[str, Any]:
        return {"shape": self._shape, "records": [log.entries() for log in self._logs]}

    def _restore(self, saved: dict[str, Any]) -> None:
        _, values = saved["records"][0]
        SparseGradient.__init__(self, saved["shape"], values.dtype, backend_of(values))
        for log, entries in zip(self._logs, saved["records"], strict=True):
            log.append(*entries)

    def _vector(self, idx: Any, axis: int) -> pmat.PMAT:
        indices = self._indices(idx, axis)
        if indices.ndim != 1 and (indices.ndim != 2 or 1 not in indices.shape):
            raise ValueError(f"the indices must have shape (k,), (k, 1) or (1, k), not {indices.shape}")
        return indices.reshape(indices.size)

    def _indices(self, idx: Any, axis: int) -> pmat.PMAT:
        """Checked now, so that the error points at the culprit and `apply` cannot stop halfway."""
        indices = self._operand(idx)
        if not indices.size:
            return indices if indices.dtype.kind in "iu" else indices.astype("int64")  # NumPy's [] is float.
        if indices.dtype.kind not in "iu":
            raise TypeError(f"the indices must be integers, not {indices.dtype}")
        if indices.device_id is None:
            extremes = [indices.mat.min(), indices.mat.max()]
        else:
            indices.min(target=self._extremes[0])
            indices.max(target=self._extremes[1])
            extremes = self._extremes_on_host.overwrite(self._extremes).mat
        for index in map(int, extremes):
            if not -self._shape[axis] <= index < self._shape[axis]:
                lines = f"{self._shape[axis]} {('rows', 'columns')[axis]}"
                raise IndexError(f"index {index} is out of range for {lines}")
        return indices

    def _operand(self, data: Any) -> pmat.PMAT:
        """Host data stays on the host, since it can be copied from there with no temporary."""
        matrix = without_transfer(data)
        if has_backend(data) and backend_of(matrix) != self._backend:
            both = f"{self._backend} and {backend_of(matrix)}"
            raise ValueError(f"the matrices are on different backends, {both}; move one with .to()")
        return matrix

    def _shaped(self, values: Any, shape: tuple[int, ...]) -> pmat.PMAT:
        matrix = self._operand(values)
        if matrix.shape != shape:
            raise ValueError(f"the values must have shape {shape}, not {matrix.shape}")
        return matrix

    def _record(self, axis: int, indices: pmat.PMAT, parts: list[pmat.PMAT], alpha: float) -> SparseGradient:
        self._logs[axis].append(indices, *parts, alpha=_checks.number(_NAME, "alpha", alpha))
        return self
