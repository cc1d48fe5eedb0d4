"""Arrays of indices: their shapes and dtypes, and the check that every one is in range."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NoReturn, cast

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import HostArray
from pmat._ir.formulas import unless_formulas
from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout, Shape, broadcast_shape
from pmat._ir.program import LineFunction
from pmat._ir.task import Task
from pmat._native import extension
from pmat._ops.declaration import Data
from pmat._ops.readback import Finder, finder, run_check
from pmat._runtime import arguments, tracing
from pmat._runtime.gate import as_matrices, check_one_backend
from pmat._runtime.matrix import PMAT, wrap

_SHORT = 1 << 17  # For fewer integers, one pass is over before threads would gain on it.
_FEWEST_FOR_VECTORS = 1 << 12  # From so many indices, a kernel finds the largest sooner.


def host_form(idx: Any) -> Any:
    """`idx`, with integers for a list of nothing, of which NumPy would make floats."""
    if isinstance(idx, list | tuple | range) and _is_empty(idx):
        return np.empty(np.shape(idx), np.int64)
    return idx


def _is_empty(items: Any) -> bool:
    return isinstance(items, list | tuple | range) and (not items or _is_empty(items[0]))


def beside(name: str, table: PMAT, idx: Data, error: type[Exception] = TypeError) -> PMAT:
    """`idx` as an integer matrix on the table's backend."""
    indices = as_matrices(name, (table, host_form(idx)))[1]
    _check_indices(name, table._layout, indices._layout, error)
    return indices


def _check_indices(name: str, table: Layout, indices: Layout, error: type[Exception] = TypeError) -> None:
    check_one_backend(name, [table, indices])
    if indices.dtype.kind not in "iu":
        # As integers, a mask's values would pick rows 0 and 1.
        is_mask = indices.dtype.kind == "b"
        cure = "for a mask, pass np.flatnonzero(mask)" if is_mask else "convert with astype('int64')"
        raise error(f"{name}: indices must be integers, not {indices.dtype}; {cure}")


def common_shape(name: str, shapes: list[Shape]) -> Shape:
    if (shape := shapes[0] if len(shapes) == 1 else broadcast_shape(shapes)) is None:
        raise IndexError(
            f"{name}: indices of shapes {' and '.join(map(str, shapes))} do not broadcast together"
        )
    return shape


def picked_shape(name: str, table: Layout, axis: int, chosen: Sequence[Layout]) -> Shape:
    """Of what the arrays pick when they index the table's axes from `axis` on."""
    listed = common_shape(name, [each.shape for each in chosen])
    shape = (*table.shape[:axis], *listed, *table.shape[axis + len(chosen) :])
    arguments.check_rank(name, len(shape))
    return shape


def vector(name: str, table: PMAT, idx: Data) -> PMAT:
    indices = idx if isinstance(idx, PMAT) else beside(name, table, idx)
    return indices if _is_flat(name, table._layout, indices._layout) else indices.reshape(indices.size)


@lru_cache(maxsize=256)
def _is_flat(name: str, table: Layout, indices: Layout) -> bool:
    """Whether a vector of indices has rank 1. Raises if it is no such vector."""
    _check_table(name, table)
    _check_indices(name, table, indices)
    if len(indices.shape) != 1 and (len(indices.shape) != 2 or 1 not in indices.shape):
        raise ValueError(f"{name}: indices must have shape (k,), (k, 1) or (1, k), not {indices.shape}")
    return len(indices.shape) == 1


def steps(name: str, table: PMAT, idx: Data) -> PMAT:
    """Indices given as (batch, T), with one row for each time step."""
    _check_table(name, table._layout)
    indices = beside(name, table, idx)
    if indices.ndim != 2:
        raise ValueError(f"{name}: indices must have shape (batch, T), not {indices.shape}")
    return indices.T


def _check_table(name: str, table: Layout) -> None:
    if len(table.shape) != 2:
        raise ValueError(f"{name}: the matrix must have 2 dimensions, but has shape {table.shape}")


def check_range(
    name: str,
    indices: PMAT,
    shape: Shape,
    axis: int,
    *,
    from_end: bool = True,
    error: type = IndexError,
) -> None:
    """On a GPU this waits for the indices, and reads back one number: an error must come before any write."""
    if indices._layout.size:
        run_check(name, _checking(name, indices._layout, shape, axis, from_end, error), indices)


@unless_formulas
@lru_cache(maxsize=256)
def _checking(name: str, layout: Layout, shape: Shape, axis: int, from_end: bool, error: type) -> Task:
    """Its target is the indices, so that a fused call runs it between their writer and their readers."""
    extent = shape[axis]
    lowest = -extent * from_end
    complain = partial(_complain, name, layout, shape, axis, lowest, error)

    def prepare() -> Launch:
        if suit_the_extension(layout) and extent < 2**63:
            return partial(extension.check_range, lowest, extent - 1, complain)
        find_reach = finder(_REACH if from_end else _LARGEST, dtypes.UINT64, layout)
        return lambda data: find_reach(data) < extent or complain(data)

    return Task("check indices", layout, (), prepare, is_check=True)


def _complain(
    name: str, layout: Layout, shape: Shape, axis: int, lowest: int, error: type, data: Any
) -> NoReturn:
    values = tracing.untraced(wrap(data, layout).to_numpy).ravel().tolist()
    stray = next(index for index in values if not lowest <= index < shape[axis])
    raise error(f"{name}: index {stray} is out of range for axis {axis} of shape {shape}")


def suit_the_extension(integers: Layout) -> bool:
    """Whether pmat/_native/indices.h can read them."""
    is_short = integers.backend.device_id is None and integers.size < _SHORT
    is_plain = integers.dtype == dtypes.INT64 and (len(integers.shape) == 1 or integers.is_dense())
    return bool(extension) and is_short and is_plain


def finder_of_largest(indices: Layout) -> Finder:
    """A negative index counts as larger than any other."""
    if suit_the_extension(indices) and indices.size < _FEWEST_FOR_VECTORS:
        return cast(Finder, extension.largest_index)
    return finder(_LARGEST, dtypes.UINT64, indices)


def _numpy_reach(indices: HostArray, axes: Shape, ddof: float) -> Any:
    return np.uint64(max(int(np.maximum.reduce(indices, None)), -1 - int(np.minimum.reduce(indices, None))))


_REACH = LineFunction("reach", _numpy_reach, "pm::Reach<{source}>")
"""The most places that an index lies from its end of the axis: i for i, and also for -1 - i."""

_LARGEST = LineFunction(
    "largest index",
    lambda indices, axes, _: np.maximum.reduce(indices, axes, np.uint64, keepdims=True),
    "pm::Extreme<pm::Highest<pm::u64>>",
)
