"""Arithmetic between a rank-2 matrix and a vector. Unlike broadcasting, it is strict about which way."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import TYPE_CHECKING

from pmat._core.dispatch import apply, as_matrices
from pmat._core.layout import Layout
from pmat._core.matrix import Matrix, view
from pmat._ops import binary
from pmat._ops.declaration import Data
from pmat._ops.elementwise import Elementwise

if TYPE_CHECKING:
    from pmat._facade import PMAT

_ROW, _COLUMN = 1, 0
"""The axis of the matrix that a vector runs along."""

_renamed = cache(Elementwise.renamed)


@lru_cache(maxsize=1024)
def _checked(name: str, op: Elementwise, axis: int, x: Layout, vector: Layout) -> tuple[Elementwise, Layout]:
    """The op under `name`, and the layout in which the vector broadcasts the right way."""
    if len(x.shape) != 2:
        raise ValueError(f"{name}: the matrix must have 2 dimensions, but has shape {x.shape}")
    length = x.shape[axis]
    kind, shape = ("row", (1, length)) if axis == _ROW else ("column", (length, 1))
    if vector.shape not in (shape, (length,)):
        raise ValueError(
            f"{name}: a {kind} vector for shape {x.shape} has shape {shape} or {(length,)}, "
            f"not {vector.shape}"
        )
    lies_flat = axis == _COLUMN and vector.shape != shape
    return _renamed(op, name), vector.viewed(shape, (*vector.strides, 0)) if lies_flat else vector


def _with_vector(
    name: str, op: Elementwise, axis: int, x: PMAT, vector: Data, target: PMAT | None, inplace: bool
) -> PMAT:
    if not isinstance(vector, Matrix):
        vector = as_matrices(name, (x, vector))[1]
    op, layout = _checked(name, op, axis, x._layout, vector._layout)
    return apply(op, (x, vector if layout is vector._layout else view(vector, layout)), target, inplace)


def add_row_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Add the vector to every row."""
    return _with_vector("add_row_vec", binary.ADD, _ROW, x, vector, target, inplace)


def add_col_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Add the vector to every column."""
    return _with_vector("add_col_vec", binary.ADD, _COLUMN, x, vector, target, inplace)


def subtract_row_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Subtract the vector from every row."""
    return _with_vector("subtract_row_vec", binary.SUBTRACT, _ROW, x, vector, target, inplace)


def subtract_col_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Subtract the vector from every column."""
    return _with_vector("subtract_col_vec", binary.SUBTRACT, _COLUMN, x, vector, target, inplace)


def mult_by_row(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Multiply every row by the vector."""
    return _with_vector("mult_by_row", binary.MULT, _ROW, x, vector, target, inplace)


def mult_by_col(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Multiply every column by the vector."""
    return _with_vector("mult_by_col", binary.MULT, _COLUMN, x, vector, target, inplace)


def divide_by_row(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Divide every row by the vector."""
    return _with_vector("divide_by_row", binary.DIVIDE, _ROW, x, vector, target, inplace)


def divide_by_col(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Divide every column by the vector."""
    return _with_vector("divide_by_col", binary.DIVIDE, _COLUMN, x, vector, target, inplace)
