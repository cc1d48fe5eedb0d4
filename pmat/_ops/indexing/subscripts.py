"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

from typing import Any

from pmat._ir.dtypes import BOOL
from pmat._ir.layout import Layout, broadcast_shape
from pmat._ops.declaration import Data
from pmat._ops.indexing import gathering, keys, masks, scattering
from pmat._runtime import copying, views
from pmat._runtime.matrix import PMAT, view


def getitem(x: PMAT, key: Any) -> PMAT:
    """A view, or a new matrix if the key holds arrays of integers or masks."""
    if type(key) is type(x) and _is_mask_of_rows(key._layout, x._layout):
        # In a gradient, or for a new count on a GPU, this Python is most of the call.
        if len(x._layout.shape) == 1:
            return masks.kept("getitem", key, x)
        return gathering.gather("getitem", x, 0, (masks.kept("getitem", key),))
    if not keys.has_arrays(key):
        return keys.viewed("getitem", x, key)
    return read("getitem", x, key)


def _is_mask_of_rows(key: Layout, x: Layout) -> bool:
    return key.dtype == BOOL and key.shape == x.shape[:1] != () and key.backend is x.backend


def read(name: str, x: PMAT, key: Any) -> PMAT:
    """For a key that has arrays."""
    selection = keys.select(name, x, key)
    if mask := selection.only_mask:
        if (rank := mask.array.ndim) == selection.table.ndim:
            return masks.kept(name, mask.array, selection.table, mask.kept)
        if rank == 1:
            positions = masks.kept(name, mask.array, None, mask.kept)
            return gathering.gather(name, selection.table, selection.axis, (positions,))
    table, chosen = selection.indices(name)
    return gathering.gather(name, table, selection.axis, chosen)


def setitem(x: PMAT, key: Any, value: Data) -> None:
    """Where indices repeat, the last one's value stays."""
    write("setitem", x, key, value)


def write(name: str, x: PMAT, key: Any, value: Data) -> None:
    if not keys.has_arrays(key):
        copying.assign(name, keys.viewed(name, x, key), value)
        return
    selection, values = keys.select(name, x, key), scattering.assignable(name, x, value)
    mask = selection.only_mask
    if mask and (
        _overlaid(name, selection.table, selection.axis, mask.array, values)
        or _unpacked(name, selection.table, mask, values)
    ):
        return
    table, chosen = selection.indices(name)
    scattering.scatter(name, table, selection.axis, chosen, values, is_distinct=mask is not None)


def _unpacked(name: str, table: PMAT, mask: keys.Part, values: PMAT) -> bool:
    """Assign without listing positions, if each element has a flag and each true flag has a value."""
    flat = views.reshaped(table._layout, (table.size,), "C")
    if (
        not flat
        or mask.array.ndim != table.ndim
        or values.shape != (masks.count(name, mask.array, mask.kept),)
    ):
        return False
    masks.unpack(name, view(table, flat), mask.array, values)
    return True


def _overlaid(name: str, table: PMAT, axis: int, mask: PMAT, values: Any) -> bool:
    """Assign in one pass if all that the mask picks get the same values, which needs no count."""
    trailing = table.ndim - axis - mask.ndim
    if isinstance(values, PMAT) and values.ndim:
        one = (*table.shape[:axis], 1, *table.shape[axis + mask.ndim :])
        values = copying.without_leading_ones(values, len(one))
        if broadcast_shape([values.shape, one]) != one:
            return False
        if values.ndim > trailing:
            values = values[..., *[None] * (mask.ndim - 1), *[slice(None)] * trailing]
    masks.overlay(
        name,
        table,
        view(mask, views.with_axes(mask._layout, mask.ndim, trailing)) if trailing else mask,
        values,
    )
    return True
