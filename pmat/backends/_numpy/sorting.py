"""Sorts and searches on the host.

The plain forms are the definitions. NumPy's unstable sort is vectorised, and ten times as fast as its stable
one, so the other sorts are built on that, and put the ties right.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pmat._ir import dtypes, headers
from pmat._ir.dtypes import HostArray, quietly
from pmat._ir.kernels import Launch, Search, Sort
from pmat._native import extension
from pmat.backends import _geometry
from pmat.backends._geometry import ceil_div
from pmat.backends._numpy import plain
from pmat.backends._numpy.kernels import SHORT, flattened
from pmat.backends._numpy.launching import launcher, threads_for
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_BLOCK = 1 << 16  # Elements.
_AS_BITS = {dtypes.FLOAT32: (np.dtype(np.int32), -(2**31)), dtypes.FLOAT64: (dtypes.INT64, -(2**63))}
_WORTH_OF_A_SEARCH, _WORTH_OF_A_SELECTION, _WORTH_OF_A_SORT = 8, 8, 16  # As elements of a simple op.
_WORTH_OF_A_CROSSED_SORT = 2  # Threads that write columns side by side hold each other up.


def _by_blocks(
    work: Sort, sort_block: Callable[[Sort, HostArray, HostArray], None], size: int = _BLOCK
) -> Launch:
    """`sort_block` takes a target and a source, whose lines run along their last axis."""

    def run(out: HostArray, source: HostArray) -> None:
        out, source = out.swapaxes(work.axis, -1), source.swapaxes(work.axis, -1)
        for block in plain.block_keys(source, range(source.ndim - 1), size):
            sort_block(work, out[block], source[block])

    is_one_block = work.source.size <= size and work.axis == len(work.source.shape) - 1
    return partial(quietly, sort_block, work) if is_one_block else partial(quietly, run)


def _reversed(values: HostArray, out: HostArray | None = None) -> Any:
    """Values that compare the other way round, but for NaN. Doing it twice gives them back."""
    if values.dtype.kind not in "fc":
        return np.invert(values, out)
    return np.subtract(-values.dtype.type(0), values, out)  # `np.negative` misreads some strides.


def _keys(work: Sort, source: HostArray) -> HostArray:
    if source.dtype.kind == "b":
        source = source.view(np.uint8) != 0  # NumPy would sort by the bytes, of which all but 0 are true.
    return _reversed(source) if work.descending else source


def plain_sort(work: Sort) -> Launch:
    return _by_blocks(work, _sort_stably)


def _sort_stably(work: Sort, out: HostArray, source: HostArray) -> None:
    keys = _keys(work, source)
    if work.kth is not None:
        pivots = np.partition(keys, work.kth)[..., work.kth, None]
        is_above, is_below = ~(keys <= pivots) & (pivots == pivots), ~(keys >= pivots) & (keys == keys)
        order = np.subtract(is_above, is_below, dtype=np.int8).argsort(stable=True)
        out[...] = order if work.gives_indices else np.take_along_axis(source, order, -1)
    elif work.gives_indices:
        out[...] = keys.argsort(stable=True)
    elif work.is_whole and not work.descending:
        out[...] = keys
        out.sort(stable=True)
    else:
        keys = np.sort(keys, stable=True)[..., work.first : work.first + out.shape[-1]]
        out[...] = _reversed(keys) if work.descending else keys


def has_kernel(work: Sort) -> bool:
    """A selection has, and a sort of lines so short that it pays to compare each value with every other."""
    if work.source.dtype.kind == "c" or work.descending:
        return False
    longest = headers.integer("cpu/partition.h", "longest_counted" if work.gives_indices else "short_line")
    return work.kth is not None or not work.is_whole or work.source.shape[work.axis] <= longest


def _numpys_function(work: Sort) -> int:
    """For work that has no kernel, the address of a sort that the extension can call, or 0."""
    dtype = work.source.dtype
    is_usual = dtype.itemsize > 2 if work.gives_indices else dtype.itemsize > 1 and not work.descending
    if not (extension and is_usual) or dtype.kind == "c":
        return 0
    return extension.sort_function(dtypes.UINT64 if work.gives_indices else dtype)  # type: ignore[no-any-return]


def runs_without_python(work: Sort) -> bool:
    return has_kernel(work) or bool(_numpys_function(work))


def sort_cost(work: Sort) -> float:
    """Where NumPy's stable sort is the faster, as it is where it goes by digits, the plain form stays."""
    itemsize, length = work.source.dtype.itemsize, work.source.shape[work.axis]
    if work.source.dtype.kind == "c":
        return work.source.size if work.kth is None and work.is_whole and length > 4 * SHORT else -1
    if has_kernel(work):
        return work.source.size
    if work.gives_indices and (itemsize <= 2 or length <= SHORT):
        return -1
    return -1 if itemsize == 1 else 8 * work.source.size


def sort(toolchain: Toolchain, work: Sort) -> Launch:
    lines, size = _geometry.sorted_lines(work), work.source.size
    if not has_kernel(work):
        if work.source.dtype.kind == "c":
            return _by_blocks(work, _sort_complex)
        if function := _numpys_function(work):
            return _on_the_pool(toolchain, work, lines, function)
        if work.gives_indices:
            return _by_blocks(work, _sort_indices)
        return _by_blocks(work, _sort_values, _BLOCK if lines.run_along_memory else size)
    cost = _WORTH_OF_A_SELECTION * size
    tasks = min(threads_for(toolchain, cost), lines.count)
    bundle = min(ceil_div(lines.count, tasks), headers.integer("cpu/partition.h", "most_bundled_lines"))
    if lines.run_along_memory and lines.length >= SHORT:
        bundle = 1
    pitch = lines.length + 8  # A cache line apart, so that neither threads nor a bundle's lines collide.
    wanted = [work.first, work.out.shape[work.axis]] if work.kth is None else [work.kth, 0]
    table = [
        lines.count,
        tasks,
        bundle,
        pitch,
        *wanted,
        len(lines.kept),
        *flattened(lines.reduced + lines.kept),
    ]
    call = template("pm::partition", type_name(work.source.dtype), work.gives_indices)
    kernel = toolchain.kernel("cpu/partition.h", call)
    return launcher(toolchain, kernel, cost, table, work.operands, 16 * tasks * bundle * pitch)


def _on_the_pool(toolchain: Toolchain, work: Sort, lines: _geometry.Lines, function: int) -> Launch:
    """`_sort_values` or `_sort_indices` with no Python, by pmat/_native/sorting.h."""
    dtype, is_dense = work.source.dtype, work.out.strides[work.axis] == 1
    cost = (_WORTH_OF_A_SORT if is_dense else _WORTH_OF_A_CROSSED_SORT) * work.source.size
    spare_lines = work.gives_indices + (not is_dense)
    tasks = min(threads_for(toolchain, cost), lines.count) if spare_lines else lines.count
    scratch = spare_lines * lines.length * work.out.dtype.itemsize
    table = [function, dtype.itemsize, ord(dtype.kind), work.gives_indices, work.descending]
    table += [lines.count, tasks, scratch, len(lines.kept), *flattened(lines.reduced + lines.kept)]
    return launcher(toolchain, extension.SORT, cost, table, work.operands, tasks * scratch)


def _sort_values(work: Sort, out: HostArray, source: HostArray) -> None:
    # The only ties that can be told apart are zeros. As an integer, -0.0 is the least of all.
    bits, least = _AS_BITS.get(source.dtype, (None, 0))
    has_both_zeros = bits is not None and np.minimum.reduce(source.view(bits), None) == least
    zeros = source[source == 0] if has_both_zeros else None
    if work.descending:
        _reversed(source, out).sort()
        _reversed(out, out)
    else:
        out[...] = source
        out.sort()
    if zeros is not None:
        out[out == 0] = zeros


def _as_integers(values: HostArray) -> HostArray:
    """New dense integers that are in the order of `values`, and tie where those do."""
    if values.dtype.kind != "f":
        return values.copy()
    floats = np.add(values, 0, order="C")  # Which leaves no -0.0.
    floats[np.isnan(floats)] = np.nan
    bits = floats.view(f"i{floats.itemsize}")
    bits ^= (bits >> 8 * bits.itemsize - 1) & np.iinfo(bits.dtype).max
    return bits


def _sort_indices(work: Sort, out: HostArray, source: HostArray) -> None:
    """Sorts words with the leading bits of a key above its index."""
    length = source.shape[-1]
    values = _keys(work, source).reshape(-1, length)
    if (values[:, :-1] <= values[:, 1:]).all():
        for first in range(0, length, _BLOCK):
            out[..., first : first + _BLOCK] = np.arange(first, min(first + _BLOCK, length))
        return
    keys, index_bits = _as_integers(values), (length - 1).bit_length()
    least = keys.min()
    lost_bits = max((int(keys.max()) - int(least)).bit_length() + index_bits - 64, 0)
    words = np.subtract(keys, least, dtype=np.uint64, casting="unsafe")
    words >>= lost_bits
    words <<= index_bits
    words |= np.arange(length, dtype=np.uint64)
    words.sort()
    words &= (1 << index_bits) - 1
    order = words.view(np.int64)
    if lost_bits:
        # Keys that differ only in those bits may be out of order. The stable sort is quick on so few.
        found = keys.take(order + np.arange(0, keys.size, length)[:, None] if len(keys) > 1 else order)
        for line in np.flatnonzero((found[:, :-1] > found[:, 1:]).any(1)):
            order[line] = order[line][found[line].argsort(stable=True)]
    out[...] = order.reshape(out.shape)


def _sort_complex(work: Sort, out: HostArray, source: HostArray) -> None:
    """In the order of their real parts, the values leave the stable sort little to do."""
    _sort_indices(work, order := np.empty(source.shape, np.int64), source.real)
    _sort_stably(work, out, np.take_along_axis(source, order, -1))
    if work.gives_indices:
        out[...] = np.take_along_axis(order, out, -1)


def plain_search(work: Search) -> Launch:
    def run(out: HostArray, values: HostArray, *vectors: HostArray) -> None:
        table, levels = (dtypes.cast(each, work.dtype) for each in vectors)
        for block in plain.block_keys(out, range(out.ndim), max(_BLOCK, table.size)):
            out[block] = work.function.numpy(dtypes.cast(values[block], work.dtype), table, levels)

    return partial(quietly, run)


def search(toolchain: Toolchain, work: Search) -> Launch:
    out, values, table, levels = work.operands
    axes = _geometry.coalesce(out.shape, [out.strides, values.strides])
    if axes[0].extent < SHORT:
        axes.sort(key=lambda axis: -axis.extent)
    batches = ceil_div(axes[0].extent, headers.integer("cpu/search.h", "search_batch"))
    batches *= math.prod(axis.extent for axis in axes[1:])
    types = (type_name(dtype) for dtype in (work.dtype, *(each.dtype for each in work.operands)))
    kernel = toolchain.kernel("cpu/search.h", template("pm::search", work.function.code, *types))
    words = [table.size, *table.strides, *levels.strides, batches, len(axes), *flattened(axes)]
    return launcher(toolchain, kernel, _WORTH_OF_A_SEARCH * out.size, words, work.operands)
