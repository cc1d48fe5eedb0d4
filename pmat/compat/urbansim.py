"""The `pmat` module of UrbanSim and choicemodels, on the host and on a GPU. `install()` puts it in place."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pmat
from pmat.compat import _aliases, _docstrings

__all__ = ["PMAT", "initialize_gpu", "install", "random"]

_LEAST_PROBABILITY = 1e-300
"""The floor that `mnl_probs` puts under probabilities, but only on the host."""


def install() -> None:
    """Make `urbansim` and `choicemodels` use this module, whether or not they have been imported.

    Example:
        >>> from pmat.compat import urbansim
        >>> urbansim.install()
        >>> from urbansim.urbanchoice import mnl
        >>> mnl.PMAT is urbansim.PMAT
        True
    """
    for name in ("urbansim.urbanchoice.pmat", "choicemodels.tools.pmat"):
        _aliases.replace_module(name, sys.modules[__name__])


def initialize_gpu() -> None:
    """Start CUDA now. Without this call it starts when first used.

    Raises:
        BackendError: CUDA cannot start. The message gives the cause and the cure.

    Example:
        >>> from pmat.compat import urbansim
        >>> try:
        ...     urbansim.initialize_gpu()
        ...     typ = "cuda"
        ... except pmat.BackendError:
        ...     typ = "numpy"
        >>> urbansim.PMAT([[1, 2]], typ).sum(axis=1).get_mat().tolist()
        [[3.0]]
    """
    pmat.empty(0, typ="cuda")


def random(size: int, typ: str = "numpy") -> PMAT:
    """Draw uniform numbers from NumPy's global state, so that `np.random.seed` governs them.

    Args:
        size: How many.
        typ: `"numpy"` or `"cuda"`.

    Returns:
        A matrix of one row.

    Raises:
        ValueError: `size` is negative.
        BackendError: `typ` is unknown or unusable.

    Example:
        >>> from pmat.compat import urbansim
        >>> np.random.seed(0)
        >>> urbansim.random(2).get_mat().round(2).tolist()
        [[0.55, 0.72]]
    """
    return PMAT(np.random.uniform(size=(1, size)), typ)  # noqa: NPY002


class PMAT:
    """A matrix with UrbanSim's methods.

    Operands broadcast as in NumPy, and one on the host joins the other on its GPU. `inplace=True` reuses
    the matrix's memory only if the result fits there, so use what the call returns.

    Args:
        mat: An array or a matrix. On the host its memory is shared. float16 becomes float32.
        typ: `"numpy"` or `"cuda"`, whatever the default backend is.

    Raises:
        TypeError: `mat` does not hold real numbers.
        BackendError: `typ` is unknown or unusable.

    Example:
        >>> from pmat.compat import urbansim
        >>> weights = urbansim.PMAT([[1.0], [3.0]])
        >>> weights.divide_by_row(weights.sum(axis=0)).get_mat().tolist()
        [[0.25], [0.75]]
    """

    def __init__(self, mat: Any, typ: str = "numpy") -> None:
        if isinstance(mat, np.ndarray) and mat.dtype == np.float16:
            mat = mat.astype(np.float32)
        self._values: pmat.PMAT = pmat.asarray(mat._values if isinstance(mat, PMAT) else mat, typ=typ)

    def __str__(self) -> str:
        return str(self.get_mat())

    @property
    def typ(self) -> str:
        """`"numpy"` or `"cuda"`.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1]]).typ
            'numpy'
        """
        return self._values.typ

    @property
    def mat(self) -> Any:
        """An `ndarray` or a PyCUDA `GPUArray` over the same memory. What is assigned moves to this backend.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 2]])
            >>> x.mat[0, 0] = 5
            >>> x.get_mat().tolist()
            [[5, 2]]
        """
        return self._values.mat

    @mat.setter
    def mat(self, mat: Any) -> None:
        self._values = PMAT(mat, self._values.device)._values

    def get_mat(self) -> NDArray[Any]:
        """The values, on the host.

        Returns:
            An `ndarray`: the same memory on the host, and a download from a GPU.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 2]]).get_mat().tolist()
            [[1, 2]]
        """
        return np.asarray(self._values)

    def shape(self) -> tuple[int, ...]:
        """The dimensions.

        Returns:
            A tuple, as in NumPy.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 2]]).shape()
            (1, 2)
        """
        return self._values.shape

    def size(self) -> int:
        """The number of elements.

        Returns:
            The product of the dimensions.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 4], [3, 2]]).size()
            4
        """
        return self._values.size

    def reshape(self, rowlen: int, collen: int) -> PMAT:
        """Give this matrix a new shape, in Fortran order.

        Args:
            rowlen: The number of rows, or -1 to infer it.
            collen: The number of columns, or -1 to infer it.

        Returns:
            This matrix.

        Raises:
            ValueError: The shape has another number of elements.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 2, 3, 4]]).reshape(2, -1).get_mat().tolist()
            [[1, 3], [2, 4]]
        """
        self._values = self._values.reshape(rowlen, collen, order="F")
        return self

    def transpose(self) -> PMAT:
        """Copy the transpose.

        Returns:
            A new matrix.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 2]]).transpose().get_mat().tolist()
            [[1], [2]]
        """
        return _wrap(self._values.T.copy())

    def multiply(self, mat: PMAT) -> PMAT:
        """The matrix product.

        Args:
            mat: The right factor.

        Returns:
            A new matrix.

        Raises:
            ValueError: The shapes do not align.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1.0, 2.0]]).multiply(urbansim.PMAT([[3.0], [4.0]])).get_mat().tolist()
            [[11.0]]
        """
        left, right = self._on_one_device(mat)
        return _wrap(left.dot(right))

    # Along an axis

    def sum(self, axis: int, shorten: int = 0) -> PMAT:
        """The sums along an axis.

        Args:
            axis: 0 to go down each column, or 1 to go along each row.
            shorten: It has no effect.

        Returns:
            A float64 row or column. A single number comes back on the host.

        Raises:
            ValueError: There is no such axis.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 4], [3, 2]]).sum(axis=0).get_mat().tolist()
            [[4.0, 6.0]]
        """
        values = self._values.astype("float64", copy=False)
        sums = (values[:, None] if values.ndim == 1 else values).sum(axis, keepdims=True)
        # `mnl_estimate` fails on a log-likelihood that is anywhere else.
        return _wrap(sums.to("numpy") if sums.size == 1 else sums)

    def max(self, axis: int) -> PMAT:
        """The greatest values along an axis.

        Args:
            axis: 0 to go down each column, or 1 to go along each row.

        Returns:
            A new matrix, without that axis.

        Raises:
            ValueError: There is no such axis.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 4], [3, 2]]).max(axis=0).get_mat().tolist()
            [3, 4]
        """
        return _wrap(self._values.max(axis))

    def argmax(self, axis: int) -> PMAT:
        """The positions of the greatest values along an axis.

        Args:
            axis: 0 to go down each column, or 1 to go along each row.

        Returns:
            A new matrix of integers, without that axis.

        Raises:
            ValueError: There is no such axis.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 4], [3, 2]]).argmax(axis=0).get_mat().tolist()
            [1, 0]
        """
        return _wrap(self._values.argmax(axis))

    def cumsum(self, axis: int) -> PMAT:
        """The running sums along an axis.

        Args:
            axis: 0 to go down each column, or 1 to go along each row.

        Returns:
            A new matrix of the same shape.

        Raises:
            ValueError: There is no such axis.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1, 4], [3, 2]]).cumsum(axis=0).get_mat().tolist()
            [[1, 4], [4, 6]]
        """
        return _wrap(self._values.cumsum(axis))

    def firstpositive(self, axis: int) -> PMAT:
        """Along an axis, the position of the first entry that is 0 or more, or 0 if there is none.

        Args:
            axis: 0 to go down each column, or 1 to go along each row.

        Returns:
            A new matrix of integers, without that axis.

        Raises:
            ValueError: There is no such axis.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[-1, -1], [0, -2]]).firstpositive(axis=0).get_mat().tolist()
            [1, 0]
        """
        return _wrap((self._values >= 0).argmax(axis))

    # Elementwise

    def exp(self, inplace: bool = False) -> PMAT:
        """e to the power of each element.

        Args:
            inplace: Whether to reuse this matrix's memory, if it holds floats and can be written.

        Returns:
            This matrix or a new one.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[0.0, -np.inf]]).exp().get_mat().tolist()
            [[1.0, 0.0]]
        """
        return self._apply(pmat.PMAT.exp, [self._values], inplace)

    def log(self, inplace: bool = False) -> PMAT:
        """The natural logarithm.

        On a GPU, 0 counts as 1e-300, or a probability that underflows would make the likelihood NaN.

        Args:
            inplace: Whether to reuse this matrix's memory, if it holds floats and can be written.

        Returns:
            This matrix or a new one.

        Example:
            >>> from pmat.compat import urbansim
            >>> urbansim.PMAT([[1.0, 0.0]]).log().get_mat().tolist()
            [[0.0, -inf]]
        """
        log = pmat.PMAT.log if self.typ == "numpy" else _floored_log
        return self._apply(log, [self._values], inplace)

    def subtract(self, mat: PMAT, inplace: bool = False) -> PMAT:
        """`self - mat`.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.subtract(urbansim.PMAT([[1, 1], [2, 2]])).get_mat().tolist()
            [[0, 3], [1, 0]]
        """
        return self._apply(pmat.PMAT.subtract, self._on_one_device(mat), inplace)

    def element_add(self, mat: PMAT, inplace: bool = False) -> PMAT:
        """`self + mat`.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.element_add(urbansim.PMAT([[1, 1], [2, 2]])).get_mat().tolist()
            [[2, 5], [5, 4]]
        """
        return self._apply(pmat.PMAT.add, self._on_one_device(mat), inplace)

    def element_multiply(self, mat: PMAT, inplace: bool = False) -> PMAT:
        """`self * mat`, element by element.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.element_multiply(urbansim.PMAT([[1, 1], [2, 2]])).get_mat().tolist()
            [[1, 4], [6, 4]]
        """
        return self._apply(pmat.PMAT.mult, self._on_one_device(mat), inplace)

    def add_row_vec(self, rowvec: PMAT, inplace: bool = False) -> PMAT:
        """Add a row to every row.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.add_row_vec(urbansim.PMAT([[1, 2]])).get_mat().tolist()
            [[2, 6], [4, 4]]
        """
        return self.element_add(rowvec, inplace)

    def add_col_vec(self, colvec: PMAT, inplace: bool = False) -> PMAT:
        """Add a column to every column.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.add_col_vec(urbansim.PMAT([[1], [2]])).get_mat().tolist()
            [[2, 5], [5, 4]]
        """
        return self.element_add(colvec, inplace)

    def multiply_by_row(self, rowvec: PMAT, inplace: bool = False) -> PMAT:
        """Multiply every row by a row.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.multiply_by_row(urbansim.PMAT([[1, 2]])).get_mat().tolist()
            [[1, 8], [3, 4]]
        """
        return self.element_multiply(rowvec, inplace)

    def multiply_by_col(self, colvec: PMAT, inplace: bool = False) -> PMAT:
        """Multiply every column by a column.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.multiply_by_col(urbansim.PMAT([[1], [2]])).get_mat().tolist()
            [[1, 4], [6, 4]]
        """
        return self.element_multiply(colvec, inplace)

    def divide_by_row(self, rowvec: PMAT, inplace: bool = False) -> PMAT:
        """Divide every row by a row.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[1, 4], [3, 2]])
            >>> x.divide_by_row(urbansim.PMAT([[1, 2]])).get_mat().tolist()
            [[1.0, 2.0], [3.0, 1.0]]
        """
        return self._apply(pmat.PMAT.divide, self._on_one_device(rowvec), inplace)

    # Replacing values in this matrix

    def inftoval(self, val: float) -> None:
        """Replace both infinities in this matrix.

        Args:
            val: The number to put in their place.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[-np.inf, 2.0]])
            >>> x.inftoval(1)
            >>> x.get_mat().tolist()
            [[1.0, 2.0]]
        """
        if self._holds_floats():
            self._writeable_values().nan_to_num(math.nan, val, val, inplace=True)

    def nantoval(self, val: float) -> None:
        """Replace NaN in this matrix.

        Args:
            val: The number to put in its place.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[np.nan, 2.0]])
            >>> x.nantoval(1)
            >>> x.get_mat().tolist()
            [[1.0, 2.0]]
        """
        if self._holds_floats():
            self._writeable_values().nan_to_num(val, math.inf, -math.inf, inplace=True)

    def clamptomin(self, val: float) -> None:
        """Raise the elements of this matrix that are below a bound.

        Args:
            val: The bound, which is converted to the matrix's dtype.

        Example:
            >>> from pmat.compat import urbansim
            >>> x = urbansim.PMAT([[-5.0, 2.0]])
            >>> x.clamptomin(1)
            >>> x.get_mat().tolist()
            [[1.0, 2.0]]
        """
        values = self._writeable_values()
        values.maximum(values.dtype.type(val), inplace=True)

    def _holds_floats(self) -> bool:
        return self._values.dtype.kind == "f"

    def _writeable_values(self) -> pmat.PMAT:
        """The values, copied first if they are read-only, as those of a pandas frame may be."""
        if not self._values.flags.writeable:
            self._values = self._values.copy()
        return self._values

    def _on_one_device(self, other: Any) -> list[pmat.PMAT]:
        """The values of both matrices on one backend, which is a GPU if either is on one."""
        if not isinstance(other, PMAT):
            other = PMAT(getattr(other, "mat", other))  # UrbanSim's own class may predate `install()`.
        typ = (other if self.typ == "numpy" else self)._values.device
        return [self._values.to(typ), other._values.to(typ)]

    def _apply(self, op: Callable[..., pmat.PMAT], operands: list[pmat.PMAT], inplace: bool) -> PMAT:
        keeps_kind = self._holds_floats() or op in (pmat.PMAT.add, pmat.PMAT.subtract, pmat.PMAT.mult)
        if inplace and keeps_kind and self._has_room_for(operands):
            op(*operands, target=self._values)
            return self
        return _wrap(op(*operands))

    def _has_room_for(self, operands: list[pmat.PMAT]) -> bool:
        values, other = self._values, operands[-1]
        extents = zip(reversed(values.shape), reversed(other.shape), strict=False)
        return (
            operands[0] is values
            and other.ndim <= values.ndim
            and all(theirs in (1, ours) for ours, theirs in extents)
            and np.can_cast(other.dtype, values.dtype)
            and values.flags.writeable
        )


_MEANINGS = dict.fromkeys(("mat", "rowvec", "colvec"), "A matrix that broadcasts against this one.")
_MEANINGS["inplace"] = "Whether to reuse this matrix's memory, if the result fits there."
for _method in vars(PMAT).values():
    if len(_MEANINGS.keys() & getattr(_method, "__annotations__", ())) == 2:  # An operand, and `inplace`.
        _docstrings.complete(_method, _MEANINGS, "The result.", "ValueError: The shapes do not broadcast.")


def _wrap(values: pmat.PMAT) -> PMAT:
    return PMAT(values, values.device)


@pmat.fuse
def _floored_log(x: pmat.PMAT) -> pmat.PMAT:
    return (x < 0).where(x, x.maximum(_LEAST_PROBABILITY)).log()
