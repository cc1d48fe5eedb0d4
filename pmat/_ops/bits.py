"""NumPy's functions that count, pack and unpack bits.

Eight flags, of a byte each, are taken as one little-endian 64-bit word, which one product packs or unpacks.
"""

from typing import Any, cast

import numpy as np

from pmat._ir.dtypes import BOOL, UINT64, HostArray
from pmat._ops import creation
from pmat._ops.composing import flat_if_no_axis
from pmat._ops.elementwise.records import UFUNCS, Elementwise, like
from pmat._ops.manipulation.views import moveaxis
from pmat._ops.planning import Given, planned
from pmat._ops.spellings import implements
from pmat._runtime import arguments, views
from pmat._runtime.matrix import PMAT, view
from pmat.backends._render import template

_ONES = 0x0101010101010101
_PLACES = {"big": 0x0102040810204080, "little": 0x8040201008040201}
"""In each byte, the bit that its flag has when it is packed."""

UFUNCS[np.bitwise_count] = Elementwise(
    "bitwise_count", np.bitwise_count, "pm::bitwise_count({0})", like(np.bitwise_count), header="math/bits.h"
)


def _packing(bitorder: str) -> Elementwise:
    def plain(words: HostArray) -> HostArray:
        flags = np.ravel(words).view(np.uint8)
        return np.packbits(flags, bitorder=cast(Any, bitorder)).reshape(np.shape(words))

    is_big, types = bitorder == "big", (UINT64, np.dtype(np.uint8))
    code, usual = template("pm::packed_flags_of", is_big) + "({0})", {"B": template("PackedFlags", is_big)}
    return Elementwise("packbits", plain, code, lambda _: types, header="math/bits.h", usual=usual)


_PACKING = {bitorder: _packing(bitorder) for bitorder in _PLACES}


@implements(np.packbits)
@planned
def packbits(a: Given, axis: int | None = None, bitorder: str = "big") -> PMAT:
    """A bit for each element, which is set unless that is 0. Each line is filled up to whole bytes."""
    if a.dtype.kind not in "biu":
        raise TypeError(f"packbits: needs bools or integers, not {a.dtype}; pass a comparison such as x != 0")
    packing = _PACKING[arguments.choice("packbits", "bitorder", bitorder, _PACKING)]
    a, axis = flat_if_no_axis("packbits", a, axis)
    *others, count = (lines := moveaxis(a, axis, -1)).shape
    flags = creation.empty((*others, count + -count % 8), BOOL)
    flags[..., :count], flags[..., count:] = lines, False
    words = view(flags, views.reinterpreted(flags._layout, UINT64))
    return moveaxis(packing(words), -1, axis)


@implements(np.unpackbits)
@planned
def unpackbits(a: Given, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> PMAT:
    """The bits of each line: the first `count`, filled up with zeros, or all but the last `-count`."""
    if a.dtype != np.uint8:
        raise TypeError(f"unpackbits: needs uint8, not {a.dtype}; convert with astype('uint8')")
    places = _PLACES[arguments.choice("unpackbits", "bitorder", bitorder, _PLACES)]
    a, axis = flat_if_no_axis("unpackbits", a, axis)
    *others, length = (lines := moveaxis(a, axis, -1)).shape
    wanted = 8 * length if count is None else arguments.integer("unpackbits", "count", count)
    if wanted < -8 * length:
        raise ValueError(f"unpackbits: cannot leave off {-wanted} of {8 * length} bits")
    words = creation.empty((*others, max(length, -(-wanted // 8))), UINT64)
    picked = lines.astype(UINT64) * _ONES & places
    words[..., :length], words[..., length:] = (picked + 0x7F * _ONES) >> 7 & _ONES, 0
    return moveaxis(words.view(np.uint8)[..., :wanted], -1, axis)
