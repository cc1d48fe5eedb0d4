"""Reading through arrays of integers at any place in an index, by NumPy's rules."""

from __future__ import annotations

import math
from typing import Any

from pmat._ir import dtypes
from pmat._ir.layout import broadcast_shape
from pmat._ops.indexing import gathering, indices
from pmat._runtime import views
from pmat._runtime.matrix import PMAT, view


def item(x: PMAT, key: Any) -> PMAT:
    """`x[key]`: a view, or a new matrix if the index holds arrays of integers."""
    if not isinstance(key, tuple) or not any(map(_is_array, key[1:])):
        return gathering.item(x, key)

    # Beside an array, an integer counts as an array of rank 0.
    places = [place for place, each in enumerate(key) if not _selects_a_range(each)]
    whole = tuple(each if _selects_a_range(each) else slice(None) for each in key)
    table = view(x, *views.index("getitem", x._layout, whole))
    skipped = table.ndim - len(key)  # The axes that a '...' stands for, less the place that it takes.
    chosen = {
        place + (skipped if any(each is Ellipsis for each in key[:place]) else 0): indices.beside(
            "getitem", x, key[place], IndexError
        )
        for place in places
    }
    return pick("getitem", table, chosen, in_front=places[-1] - places[0] >= len(places))


def _selects_a_range(index: object) -> bool:
    return index is None or index is Ellipsis or isinstance(index, slice)


def _is_array(index: object) -> bool:
    return not (isinstance(index, int) or _selects_a_range(index)) and gathering.is_index_array(index)


def pick(name: str, table: PMAT, chosen: dict[int, PMAT], *, in_front: bool = False) -> PMAT:
    """Index some axes, given in rising order, by arrays that broadcast together.

    The arrays' shape takes the place of the first of those axes, or else comes `in_front`.
    """
    if broadcast_shape([each.shape for each in chosen.values()]) is None:
        shapes = " and ".join(str(each.shape) for each in chosen.values())
        raise IndexError(f"{name}: indices of shapes {shapes} do not broadcast together")
    axes = list(chosen)
    if len(axes) == 1:
        return gathering.take(name, table, chosen[axes[0]], axes[0], None)

    flat: Any = 0
    for axis, index in chosen.items():
        indices.check_range(name, index, table.shape, axis)
        flat = index.astype(dtypes.INT64, copy=False) % table.shape[axis] + flat * table.shape[axis]
    others = [axis for axis in range(table.ndim) if axis not in chosen]
    place = 0 if in_front else axes[0]
    arranged = table.transpose(*others[:place], *axes, *others[place:])
    merged = math.prod(table.shape[axis] for axis in axes)
    rows = arranged.reshape(*arranged.shape[:place], merged, *arranged.shape[place + len(axes) :])
    return gathering.take(name, rows, flat, place, None)
