"""What stands between the brackets, by NumPy's rules: a view, and the arrays that index some of its axes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pmat._ir.dtypes import BOOL
from pmat._ir.layout import Shape
from pmat._ops.indexing import indices, masks
from pmat._runtime import foreign, gate, tracing, views
from pmat._runtime.matrix import PMAT, Matrix, view

_BASIC = frozenset({int, slice, type(None), type(Ellipsis)})


class Part(NamedTuple):
    """An array of integers or a mask, in a key."""

    array: PMAT
    axis: int
    """The first axis that it indexes, counted in the matrix that the key is for."""
    kept: int | None = None
    """How many elements a mask keeps, if the host knows."""

    @property
    def is_mask(self) -> bool:
        return self.array._layout.dtype == BOOL


class Selection(NamedTuple):
    """The parts index the table's axes from `axis` on, and their common shape takes the place of those."""

    table: PMAT
    axis: int
    parts: list[Part]
    shape: Shape
    """Of the matrix that the key is for."""

    @property
    def only_mask(self) -> Part | None:
        return self.parts[0] if len(self.parts) == 1 and self.parts[0].is_mask else None

    def indices(self, name: str) -> tuple[PMAT, tuple[PMAT, ...]]:
        """The table, and integers that are in range for each of its axes that is indexed."""
        table, axis, chosen = self.table, self.axis, []
        for part in self.parts:
            if not part.is_mask:
                chosen.append(part.array)
                continue
            flat, rank = masks.kept(name, part.array, known=part.kept), part.array.ndim
            first = axis + len(chosen)
            merged = (*table.shape[:first], part.array.size, *table.shape[first + rank :])
            if rank == 1:
                chosen.append(flat)
            elif layout := views.reshaped(table._layout, merged, "C"):
                table = view(table, layout)
                chosen.append(flat)
            else:
                chosen += masks.unravelled(flat, part.array.shape)
        if 0 not in indices.common_shape(name, [each.shape for each in chosen]):
            for part in self.parts:
                if not part.is_mask:
                    indices.check_range(name, part.array, self.shape, part.axis)
        return table, tuple(chosen)


def has_arrays(key: Any) -> bool:
    if isinstance(key, tuple):
        return not _BASIC.issuperset(map(type, key)) and any(map(_is_array, key))
    return _is_array(key)


def _is_array(item: Any) -> bool:
    if type(item) in _BASIC:
        return False
    if isinstance(item, (Matrix, list, tuple, range, bool)) or hasattr(item, "__cuda_array_interface__"):
        return True
    return hasattr(item, "__array__") and (np.ndim(item) > 0 or np.asarray(item).dtype == BOOL)


def viewed(name: str, x: PMAT, key: Any) -> PMAT:
    """For a key without arrays."""
    return view(x, *views.index(name, x._layout, key))


def _part(name: str, x: PMAT, item: Any) -> Part:
    if isinstance(item, Matrix):
        array, kept = gate.as_matrix(name, item), None
    else:
        given = foreign.wrapped(name, indices.host_form(item))
        is_on_host = given.device_id is None
        # To count a mask later would wait for a GPU, or fail in a trace. Elsewhere a shortcut branches on it.
        counts_now = is_on_host and (x.device_id is not None or tracing.active_trace())
        kept = int(np.count_nonzero(given._storage)) if counts_now and given.dtype == BOOL else None
        is_in_place = given._layout.backend is x._layout.backend or not is_on_host
        array = given if is_in_place else gate.as_matrices(name, (x, given._storage))[1]
    gate.check_one_backend(name, [x._layout, array._layout])
    if array.dtype.kind not in "biu":
        raise IndexError(
            f"{name}: an array of indices holds integers or bools, not {array.dtype}; "
            "convert with astype('int64')"
        )
    return Part(array, 0, kept)


def select(name: str, x: PMAT, key: Any) -> Selection:
    """For a key that `has_arrays`."""
    shape = x._layout.shape
    if type(key) is type(x) and shape:  # The commonest keys need no view.
        kind, extents = key._layout.dtype.kind, key._layout.shape
        if kind in "iu" or (kind == "b" and extents and extents == shape[: len(extents)]):
            gate.check_one_backend(name, [x._layout, key._layout])
            return Selection(x, 0, [Part(key, 0)], shape)

    items = [
        _part(name, x, each) if _is_array(each) else each
        for each in (key if isinstance(key, tuple) else (key,))
    ]
    basic: list[Any] = []
    for item in items:
        if not isinstance(item, Part):
            basic.append(item)
        elif item.is_mask:  # One of rank 0 indexes a new axis, and an empty axis fits any.
            basic += [slice(None if extent else 0) for extent in item.array.shape] or [None]
        else:
            basic.append(slice(None))
    table = viewed(name, x, tuple(basic))

    unnamed = len(shape) - sum(each is not None and each is not Ellipsis for each in basic)
    parts, indexed, places = [], list[int](), []
    old = new = 0  # The next axis of the matrix, and of the table.
    for place, item in enumerate(items):
        if item is Ellipsis:
            used = made = unnamed
        elif item is None or isinstance(item, slice):
            used, made = item is not None, 1
        else:
            places.append(place)  # Beside an array, an integer counts as one.
            used, made = 1, 0
            if isinstance(item, Part):
                used = item.array.ndim if item.is_mask else 1
                made = max(used, 1)
                pairs = zip(item.array.shape, shape[old:], strict=False)
                if item.is_mask and any(extent not in (0, wanted) for extent, wanted in pairs):
                    raise IndexError(
                        f"{name}: a mask of shape {item.array.shape} does not match "
                        f"shape {shape} from axis {old}"
                    )
                parts.append(Part(item.array if used else item.array[None], old, item.kept))
                indexed += range(new, new + made)
        old, new = old + used, new + made
    if places[-1] - places[0] < len(places):
        return Selection(table, indexed[0], parts, shape)
    # Arrays that stand apart put their shape in front.
    return Selection(
        table.transpose(*indexed, *(a for a in range(table.ndim) if a not in indexed)), 0, parts, shape
    )
