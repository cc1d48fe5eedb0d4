"""The `pmat` module of UrbanSim and choicemodels, on the host and on a GPU. `install()` puts it in place."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pmat
from pmat.compat._aliases import replace_module
from pmat.compat._placement import backend_of

__all__ = ["PMAT", "initialize_gpu", "install", "random"]

_LEAST_PROBABILITY = 1e-300
"""The floor that `mnl_probs` puts under probabilities, but only on the host."""


def install() -> None:
    """Make `urbansim` and `choicemodels` use this module, whether or not they have been imported."""
    for name in ("urbansim.urbanchoice.pmat", "choicemodels.tools.pmat"):
        replace_module(name, sys.modules[__name__])


def initialize_gpu() -> None:
    """Start CUDA now, or raise `pmat.BackendError`. Without this call it starts when first used."""
    pmat.empty(0, typ="cuda")


def random(size: int, typ: str = "numpy") -> PMAT:
    """A row of `size` uniform draws from NumPy's global state, so that `np.random.seed` governs them."""
    return PMAT(np.random.uniform(size=(1, size)), typ)  # noqa: NPY002


class PMAT:
    """A matrix with UrbanSim's methods. On the host it shares the memory of `mat`.

    Operands broadcast as in NumPy, and one on the host joins the other on its GPU. `inplace=True` reuses
    the matrix's memory if the result fits there, so use what the call returns.
    """

    def __init__(self, mat: Any, typ: str = "numpy") -> None:
        if isinstance(mat, np.ndarray) and mat.dtype == np.float16:
            mat = mat.astype(np.float32)
        self._values: pmat.PMAT = pmat.asarray(mat._values if isinstance(mat, PMAT) else mat, typ=typ)

    def __str__(self) -> str:
        return str(self.get_mat())

    @property
    def typ(self) -> str:
        """`"numpy"` or `"cuda"`."""
        return self._values.typ

    @property
    def mat(self) -> Any:
        """An `ndarray` or a PyCUDA `GPUArray` over the same memory."""
        return self._values.mat

    @mat.setter
    def mat(self, mat: Any) -> None:
        self._values = PMAT(mat, backend_of(self._values))._values

    def get_mat(self) -> NDArray[Any]:
        """The values: the same memory on the host, and a download from a GPU."""
        return np.asarray(self._values)

    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    def size(self) -> int:
        return self._values.size

    def reshape(self, rowlen: int, collen: int) -> PMAT:
        """Give this matrix a new shape, in Fortran order, and return it."""
        self._values = self._values.reshape(rowlen, collen, order="F")
        return self

    def transpose(self) -> PMAT:
        return _wrap(self._values.T.copy())

    def multiply(self, mat: PMAT) -> PMAT:
        """The matrix product."""
        left, right = self._beside(mat)
        return _wrap(left.dot(right) if left.ndim and right.ndim else left * right)

    # Along an axis

    def sum(self, axis: int, shorten: int = 0) -> PMAT:
        """A float64 row or column. A single number comes back on the host. `shorten` has no effect."""
        values = self._values.astype("float64", copy=False)
        sums = (values[:, None] if values.ndim == 1 else values).sum(axis, keepdims=True)
        # `mnl_estimate` fails on a log-likelihood that is anywhere else.
        return _wrap(sums.to("numpy") if sums.size == 1 else sums)

    def max(self, axis: int) -> PMAT:
        return _wrap(self._values.max(axis))

    def argmax(self, axis: int) -> PMAT:
        return _wrap(self._values.argmax(axis))

    def cumsum(self, axis: int) -> PMAT:
        return _wrap(self._values.cumsum(axis))

    def firstpositive(self, axis: int) -> PMAT:
        """In each line, the position of the first entry that is 0 or more, or 0 if there is none."""
        return _wrap((self._values >= 0).argmax(axis))

    # Elementwise

    def exp(self, inplace: bool = False) -> PMAT:
        return self._apply(pmat.PMAT.exp, [self._values], inplace, gives_floats=True)

    def log(self, inplace: bool = False) -> PMAT:
        """On a GPU, 0 counts as 1e-300, or a probability that underflows would make the likelihood NaN."""
        log = pmat.PMAT.log if self.typ == "numpy" else _floored_log
        return self._apply(log, [self._values], inplace, gives_floats=True)

    def subtract(self, mat: PMAT, inplace: bool = False) -> PMAT:
        return self._apply(pmat.PMAT.subtract, self._beside(mat), inplace)

    def element_add(self, mat: PMAT, inplace: bool = False) -> PMAT:
        return self._apply(pmat.PMAT.add, self._beside(mat), inplace)

    def element_multiply(self, mat: PMAT, inplace: bool = False) -> PMAT:
        return self._apply(pmat.PMAT.mult, self._beside(mat), inplace)

    def add_row_vec(self, rowvec: PMAT, inplace: bool = False) -> PMAT:
        return self.element_add(rowvec, inplace)

    def add_col_vec(self, colvec: PMAT, inplace: bool = False) -> PMAT:
        return self.element_add(colvec, inplace)

    def multiply_by_row(self, rowvec: PMAT, inplace: bool = False) -> PMAT:
        return self.element_multiply(rowvec, inplace)

    def multiply_by_col(self, colvec: PMAT, inplace: bool = False) -> PMAT:
        return self.element_multiply(colvec, inplace)

    def divide_by_row(self, rowvec: PMAT, inplace: bool = False) -> PMAT:
        return self._apply(pmat.PMAT.divide, self._beside(rowvec), inplace, gives_floats=True)

    # Replacing values in this matrix

    def inftoval(self, val: float) -> None:
        """Replace both infinities."""
        if self._holds_floats():
            self._own().nan_to_num(math.nan, val, val, inplace=True)

    def nantoval(self, val: float) -> None:
        """Replace NaN."""
        if self._holds_floats():
            self._own().nan_to_num(val, math.inf, -math.inf, inplace=True)

    def clamptomin(self, val: float) -> None:
        """Raise what is below `val` to it."""
        values = self._own()
        values.maximum(values.dtype.type(val), inplace=True)

    def _holds_floats(self) -> bool:
        return self._values.dtype.kind == "f"

    def _is_writeable(self) -> bool:
        return self.typ != "numpy" or bool(self.mat.flags.writeable)

    def _own(self) -> pmat.PMAT:
        """The values, copied first if they are read-only, as those of a pandas frame may be."""
        if not self._is_writeable():
            self._values = self._values.copy()
        return self._values

    def _beside(self, other: Any) -> list[pmat.PMAT]:
        """The values of both matrices on one backend, which is a GPU if either is on one."""
        if not isinstance(other, PMAT):
            other = PMAT(getattr(other, "mat", other))  # UrbanSim's own class may predate `install()`.
        typ = backend_of(other._values if self.typ == "numpy" else self._values)
        return [self._values.to(typ), other._values.to(typ)]

    def _apply(
        self,
        op: Callable[..., pmat.PMAT],
        operands: list[pmat.PMAT],
        inplace: bool,
        gives_floats: bool = False,
    ) -> PMAT:
        if inplace and self._has_room_for(operands) and (self._holds_floats() or not gives_floats):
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
            and self._is_writeable()
        )


def _wrap(values: pmat.PMAT) -> PMAT:
    return PMAT(values, backend_of(values))


@pmat.fuse
def _floored_log(x: pmat.PMAT) -> pmat.PMAT:
    return (x < 0).where(x, x.maximum(_LEAST_PROBABILITY)).log()
