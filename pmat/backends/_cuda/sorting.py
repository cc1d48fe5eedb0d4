"""Plans for the GPU's sorts and searches."""

from collections.abc import Sequence
from typing import Any

from pmat._ir import headers
from pmat._ir.dtypes import INT64, DType
from pmat._ir.kernels import Launch, Search, Sort
from pmat._ir.layout import dense_strides
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._geometry import Axis, Lines, ceil_div, next_power_of_two
from pmat.backends._render import template, type_name

_SEARCH_THREADS = 256
_INDEX = "pm::i64"


def merge_sort(
    device: Device,
    header: str,
    job: str,
    parts: Sequence[Parameter],
    *,
    lines: int,
    length: int,
    item_bytes: int,
    are_columns: bool = False,
) -> Launch:
    """Sorts a `Job` of gpu/merge_sort.cuh. The launch takes the varying words of its `parts`.

    `item_bytes` is no less than the size of the job's `Item`.
    """
    threads = headers.integer("gpu/merge_sort.cuh", "sort_threads")
    each = 7 if item_bytes <= 16 else 5  # A tile must fit in 48 KB.
    team = min(next_power_of_two(ceil_div(length, each)), threads)
    groups, pieces = ceil_div(lines, threads // team), ceil_div(length, team * each)
    tiles = groups * pieces
    words = [lines, length, tiles, team.bit_length() - 1, are_columns]
    tiling = Parameter("pm::Tiling", fixed=[*words, *kernel.extents([groups, pieces], _INDEX)])
    items, places = Parameter(f"{job}::Item*", "Q"), Parameter("pm::i64*", "Q")
    number = Parameter(_INDEX, "q")

    def entry(name: str, parameters: list[Parameter], blocks: int) -> Entry:
        return Entry(template(name, job, each), [tiling, *parameters, *parts], threads, blocks)

    entries = [entry("pm::sort_tiles", [items], tiles)]
    if pieces == 1:
        (sort_whole,) = kernel.launchers(device, header, entries)
        return lambda *values: sort_whole(0, *values)

    entries.append(entry("pm::split_runs", [places, items, number], ceil_div(tiles, threads)))
    entries.append(entry("pm::merge_tiles", [items, places, items, number], tiles))
    sort_pieces, split, merge = kernel.launchers(device, header, entries)
    new_runs, new_splits = (device.scratch(size) for size in (lines * length * item_bytes, 8 * tiles))
    passes = (pieces - 1).bit_length()

    def launch(*values: Any) -> None:
        runs, splits = new_runs(), new_splits()
        spare = new_runs() if passes > 1 else runs  # The last pass stores the lines, and needs none.
        sort_pieces(runs, *values)
        for done in range(passes):
            split(splits, runs, 1 << done, *values)
            merge(spare if done + 1 < passes else 0, splits, runs, 1 << done, *values)
            runs, spare = spare, runs

    return launch


def sort(device: Device, work: Sort) -> Launch:
    lines, dtype = _geometry.sorted_lines(work), work.source.dtype
    by_value = Parameter("pm::ByValue", fixed=[work.descending])
    window = work.first, work.out.shape[work.axis]
    if work.kth is None:
        return _sort_lines(device, lines, dtype, work.gives_indices, by_value, window)

    # A partition is a second sort, by the side of the pivot that the first has found.
    steps = dense_strides(tuple(axis.extent for axis in lines.kept), "F")
    kept = [Axis(axis.extent, (axis.strides[0], step)) for axis, step in zip(lines.kept, steps, strict=True)]
    find_pivots = _sort_lines(device, Lines(kept, lines.reduced), dtype, False, by_value, (work.kth, 1))
    by_side = Parameter(template("pm::BySide", type_name(dtype)), "Q")
    split = _sort_lines(device, lines, dtype, work.gives_indices, by_side, window)
    scratch = device.scratch(lines.count * dtype.itemsize)

    def launch(target: Pointer, source: Pointer) -> None:
        find_pivots(pivots := scratch(), source)
        split(target, source, pivots)

    return launch


def _sort_lines(
    device: Device, lines: Lines, dtype: DType, gives_indices: bool, order: Parameter, window: tuple[int, int]
) -> Launch:
    (along,), rank, value = lines.reduced, len(lines.kept), type_name(dtype)
    item, item_bytes, out = template("pm::Bare", value), dtype.itemsize, dtype
    if gives_indices:
        index = _render.index_type(lines.length)
        item, out = template("pm::Placed", value, index), INT64
        item_bytes = 2 * max(item_bytes, 8 if index == _INDEX else 4)

    def side(slot: int, dtype: DType) -> Parameter:
        strides = [axis.strides[slot] for axis in (along, *lines.kept)]
        return Parameter(
            template("pm::SortedLines", type_name(dtype), rank), "Q", strides, is_written=slot == 1
        )

    job = template("pm::SortJob", item, value, type_name(out), rank, order.type)
    extents = kernel.extents((axis.extent for axis in lines.kept), _INDEX)
    parts = [Parameter(template("pm::Extents", rank), fixed=extents), Parameter("pm::Window", fixed=window)]
    parts += [side(1, out), side(0, dtype), order]
    sizes = {"lines": lines.count, "length": lines.length, "item_bytes": item_bytes}
    return merge_sort(device, "gpu/sort.cuh", job, parts, are_columns=not lines.run_along_memory, **sizes)


def search(device: Device, work: Search) -> Launch:
    out, values, *vectors = work.operands
    axes = _geometry.coalesce(out.shape, [out.strides, values.strides])
    extents = kernel.extents((axis.extent for axis in axes), _INDEX)
    parameters = [Parameter(template("pm::SearchWalk", len(axes)), fixed=[out.size, *extents])]
    for slot, each in enumerate((out, values)):
        array = template("pm::Array", type_name(each.dtype), "pm::Access::each", len(axes))
        parameters.append(Parameter(array, "Q", [axis.strides[slot] for axis in axes]))
    for each in vectors:
        entries = template("pm::Entries", type_name(each.dtype), type_name(work.dtype))
        parameters.append(Parameter(entries, "Q", [each.size, *each.strides]))
    call = template("pm::search", work.function.code)
    entry = Entry(call, parameters, _SEARCH_THREADS, ceil_div(out.size, _SEARCH_THREADS))
    return kernel.launchers(device, "gpu/search.cuh", [entry])[0]
