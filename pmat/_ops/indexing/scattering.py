"""Adding slices into a table by their indices.

Duplicates accumulate in the order of the indices, so the bits are those of `np.add.at` on every backend.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.kernels import Launch, Scatter
from pmat._ir.layout import Layout, Shape, broadcast_shape
from pmat._ops.declaration import Data
from pmat._ops.indexing import indices
from pmat._runtime import arguments, gate
from pmat._runtime.gate import NamedOp, Result, apply, as_matrices, promotable
from pmat._runtime.matrix import PMAT


def _picked_shape(table: Layout, axis: int, chosen: Layout) -> Shape:
    return (*table.shape[:axis], *chosen.shape, *table.shape[axis + 1 :])


@cache  # One for each name, so that plans are found by identity.
class _Scatter(NamedOp):
    """Its operands are the indices, the values and alpha. Its options are the table's layout and the axis."""

    def infer(self, operands: Sequence[Any], options: tuple[Layout, int]) -> Result:
        (chosen, values, alpha), table = operands, options[0]
        shape = _picked_shape(*options, chosen)
        if broadcast_shape([values.shape, shape]) != shape:
            raise ValueError(
                f"{self.name}: the values have shape {values.shape}, but the indices pick {shape}"
            )
        product = dtypes.common([values.dtype, promotable(alpha)])
        dtype = dtypes.common([table.dtype, product])
        return Result(table.shape, dtype, table.order, (chosen.dtype, values.dtype, product))

    def prepare(
        self, operands: Sequence[Any], options: tuple[Layout, int], result: Result, out: Layout
    ) -> Launch:
        chosen, values, alpha = operands
        if not chosen.size:
            return gate.do_nothing
        shape = _picked_shape(*options, chosen)
        picked = values.viewed(shape, values.broadcast_strides(shape))
        return out.backend.prepare(Scatter(out, options[1], chosen, picked, alpha.dtype, result.dtype))


def _scale(name: str, alpha: Any) -> Any:
    if isinstance(alpha, np.generic) and dtypes.native_form(alpha.dtype) is not None:
        return dtypes.checked(name, alpha.dtype).type(alpha)  # As in NumPy, its dtype counts.
    return arguments.coefficient(name, "alpha", alpha)


def _add(name: str, x: PMAT, chosen: PMAT, axis: int, values: Data, alpha: float) -> PMAT:
    operands = chosen, as_matrices(name, (x, values))[1], _scale(name, alpha)
    indices.check_range(name, chosen, x.shape, axis)
    return apply(_Scatter(name), operands, x, False, (x._layout, axis))


def add_rows_slice(x: PMAT, idx: Data, values: Data, alpha: float = 1) -> PMAT:
    """Add `alpha * values[i]` to row `idx[i]`, for each i in turn.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (k,), (k, 1) or (1, k). Negative ones count from the end.
        values: Broadcast to shape (k, cols).
        alpha: The values' factor.

    Returns:
        `x`.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> pmat.zeros((2, 1)).add_rows_slice([1, 1], [[2], [3]]).tolist()
        [[0.0], [5.0]]
    """
    return _add("add_rows_slice", x, indices.vector("add_rows_slice", x, idx), 0, values, alpha)


def add_columns_slice(x: PMAT, idx: Data, values: Data, alpha: float = 1) -> PMAT:
    """Add `alpha * values[:, i]` to column `idx[i]`, for each i in turn.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (k,), (k, 1) or (1, k). Negative ones count from the end.
        values: Broadcast to shape (rows, k).
        alpha: The values' factor.

    Returns:
        `x`.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> pmat.zeros((1, 2)).add_columns_slice([1, 1], [[2, 3]]).tolist()
        [[0.0, 5.0]]
    """
    return _add("add_columns_slice", x, indices.vector("add_columns_slice", x, idx), 1, values, alpha)


def add_rows_batch_slice(x: PMAT, idx: Data, values: Data | Sequence[PMAT], alpha: float = 1) -> PMAT:
    """`add_rows_slice(idx[:, t], values[t], alpha)` for each step t in turn.

    Args:
        x: A matrix of rank 2.
        idx: Integers of shape (batch, T). Negative ones count from the end.
        values: Broadcast to shape (T, batch, cols), or a list of T.
        alpha: The values' factor.

    Returns:
        `x`.

    Raises:
        IndexError: An index is out of range. Nothing is written.
        ValueError: A shape or a backend does not fit, or the destination is read-only.
        TypeError: The indices are not integers, or the values cannot be cast.

    Example:
        >>> pmat.zeros((2, 1)).add_rows_batch_slice([[1, 1]], 3.0).tolist()
        [[0.0], [6.0]]
    """
    name = "add_rows_batch_slice"
    steps = indices.steps(name, x, idx)
    if not isinstance(values, list | tuple):
        return _add(name, x, steps, 0, values, alpha)
    if len(values) != len(steps):
        raise ValueError(f"{name}: the indices have {len(steps)} steps, but there are {len(values)} values")
    parts, scale = as_matrices(name, (x, *values))[1:], _scale(name, alpha)
    indices.check_range(name, steps, x.shape, 0)
    steps, *parts = (gate.apart_from(name, each, [x]) for each in (steps, *parts))
    calls = [((step, part, scale), x) for step, part in zip(steps, parts, strict=True)]
    gate.apply_each(_Scatter(name), calls, (x._layout, 0))
    return x
