"""Arithmetic between a rank-2 matrix and a vector. Unlike broadcasting, it is strict about which way."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from pmat._ir.layout import Layout
from pmat._ops.declaration import INPLACE, TARGET, Data, Declaration, declared
from pmat._ops.elementwise import binary
from pmat._ops.elementwise.records import RECORDS
from pmat._runtime.gate import apply, as_matrices
from pmat._runtime.matrix import PMAT, view

_ROW, _COLUMN = 1, 0
"""The axis of the matrix that a vector runs along."""


@lru_cache(maxsize=1024)
def _broadcasting(name: str, axis: int, x: Layout, vector: Layout) -> Layout:
    """The layout in which the vector broadcasts the right way."""
    if len(x.shape) != 2:
        raise ValueError(f"{name}: the matrix must have 2 dimensions, but has shape {x.shape}")
    length = x.shape[axis]
    kind, shape = ("row", (1, length)) if axis == _ROW else ("column", (length, 1))
    if vector.shape not in (shape, (length,)):
        raise ValueError(
            f"{name}: a {kind} vector for shape {x.shape} has shape {shape} or {(length,)}, "
            f"not {vector.shape}"
        )
    return vector.viewed(shape, (*vector.strides, 0)) if axis == _COLUMN and vector.shape != shape else vector


def _with_vector(op: Callable[..., PMAT], axis: int) -> Callable[[Declaration], Declaration]:
    def declare(declaration: Declaration) -> Declaration:
        record = RECORDS[op.__name__].renamed(name := declaration.__name__)

        def body(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
            if not isinstance(vector, PMAT):
                vector = as_matrices(name, (x, vector))[1]
            layout = _broadcasting(name, axis, x._layout, vector._layout)
            return apply(
                record, (x, vector if layout is vector._layout else view(vector, layout)), target, inplace
            )

        shapes = "(1, n) or (n,)" if axis == _ROW else "(m, 1) or (m,)"
        described = ["x: A matrix of shape (m, n).", f"vector: A matrix or host data of shape {shapes}."]
        return declared(declaration, body, [*described, TARGET, INPLACE], "An operand has another shape. ")

    return declare


@_with_vector(binary.add, _ROW)
def add_row_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Add the vector to every row.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).add_row_vec([1, 2]).tolist()
        [[5, 10], [13, 18]]
    """


@_with_vector(binary.add, _COLUMN)
def add_col_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Add the vector to every column.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).add_col_vec([1, 2]).tolist()
        [[5, 9], [14, 18]]
    """


@_with_vector(binary.subtract, _ROW)
def subtract_row_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Subtract the vector from every row.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).subtract_row_vec([1, 2]).tolist()
        [[3, 6], [11, 14]]
    """


@_with_vector(binary.subtract, _COLUMN)
def subtract_col_vec(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Subtract the vector from every column.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).subtract_col_vec([1, 2]).tolist()
        [[3, 7], [10, 14]]
    """


@_with_vector(binary.mult, _ROW)
def mult_by_row(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Multiply every row by the vector.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).mult_by_row([1, 2]).tolist()
        [[4, 16], [12, 32]]
    """


@_with_vector(binary.mult, _COLUMN)
def mult_by_col(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Multiply every column by the vector.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).mult_by_col([1, 2]).tolist()
        [[4, 8], [24, 32]]
    """


@_with_vector(binary.divide, _ROW)
def divide_by_row(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Divide every row by the vector.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).divide_by_row([1, 2]).tolist()
        [[4.0, 4.0], [12.0, 8.0]]
    """


@_with_vector(binary.divide, _COLUMN)
def divide_by_col(x: PMAT, vector: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Divide every column by the vector.

    Example:
        >>> PMAT([[4, 8], [12, 16]]).divide_by_col([1, 2]).tolist()
        [[4.0, 8.0], [6.0, 8.0]]
    """
