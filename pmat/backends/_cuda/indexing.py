"""Plans for the GPU kernels that go where values say: scatters, compaction, expansion and segments."""

from typing import Any

from pmat._ir import headers
from pmat._ir.kernels import Compact, Expand, Launch, Scatter, Segments
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._geometry import Axis, Slices, ceil_div, next_power_of_two
from pmat.backends._render import template, type_name

_THREADS = 256
_INDEX = "pm::i64"
_MERGE_WAYS = 8  # Runs merged in one pass. More save launches, and cost searches.
_RESIDENT_BLOCKS = 2048  # About twice as many as the largest GPUs hold at once.
_SCATTER = "gpu/scatter.cuh"


def scatter(device: Device, work: Scatter) -> Launch:
    slices = _geometry.slices(work)
    meeting = _meeting(work, slices)
    return _at_once(device, work, slices, meeting) if meeting else _sorted(device, work, slices)


def _meeting(work: Scatter, slices: Slices) -> str | None:
    """The `Meeting` in gpu/scatter.cuh that gives the result of updating in order, if there is one."""
    dtype, outcome = work.table.dtype, work.update.outcome
    if outcome == "last":
        return "store" if work.is_distinct or not any(axis.strides[1] for axis in slices.updates) else None
    if work.scaling or dtype.itemsize not in (4, 8):
        return None
    if outcome == "sum":
        return outcome if dtype.kind in "iu" and work.dtype.kind in "iu" else None
    return outcome if dtype.kind in "iuf" and work.dtype == dtype else None


def _words(axes: list[Axis], *operands: int) -> list[int]:
    """An `Extents`, and then `Strides` for each of the operands."""
    strides = [axis.strides[operand] for operand in operands for axis in axes]
    return [*kernel.extents((axis.extent for axis in axes), _INDEX), *strides]


def _parameters(work: Scatter, slices: Slices) -> tuple[Parameter, Parameter, list[Parameter]]:
    """`Slices`, `Updates`, and each `IndexArray`."""
    count, size, rank = slices.count, work.picked.size, len(slices.updates)
    cells = kernel.extents([size // count, count] if slices.lie_together else [count, size // count], _INDEX)
    kind = template("pm::Slices", len(slices.within), slices.lie_together)
    indices = []
    for place, each in enumerate(work.indices):
        words = [axis.strides[2 + place] for axis in slices.updates]
        words += [slices.extents[place], slices.strides[place]]
        indices.append(Parameter(template("pm::IndexArray", type_name(each.dtype), rank), "Q", words))
    return (
        Parameter(kind, fixed=[count, size, *cells, *_words(slices.within, 0, 1)]),
        Parameter(template("pm::Updates", rank), fixed=[count, *_words(slices.updates, 1)]),
        indices,
    )


def _launchers(device: Device, work: Scatter, entries: list[Entry]) -> list[Launch]:
    return kernel.launchers(device, _SCATTER, entries, work.functions, _render.program_struct(work.program))


def _at_once(device: Device, work: Scatter, slices: Slices, meeting: str) -> Launch:
    cells, updates, indices = _parameters(work, slices)
    parameters = [cells, updates, *map(kernel.parameter, work.operands[:2]), *indices]
    size, totals = work.picked.size, headers.integer(_SCATTER, "most_shared_totals")
    if meeting == "sum" and work.table.is_dense() and work.table.size <= totals <= size:
        call, blocks = template("pm::scatter_by_blocks", "Program"), min(size // totals, _RESIDENT_BLOCKS)
    else:
        call = template("pm::scatter_at_once", "Program", f"pm::Meeting::{meeting}")
        blocks = ceil_div(size, _THREADS)
    return _launchers(device, work, [Entry(call, parameters, _THREADS, blocks)])[0]


def _sorted(device: Device, work: Scatter, slices: Slices) -> Launch:
    cells, updates, indices = _parameters(work, slices)
    count, records, length = slices.count, Parameter("pm::Update*", "Q"), Parameter(_INDEX, "q")
    table, values, *scalars = map(kernel.parameter, [*work.operands[:2], *work.scalars])
    call = template(
        "pm::scatter_last" if work.update.outcome == "last" else "pm::scatter_in_order", "Program"
    )
    blocks = ceil_div(count, _THREADS)
    entries = [
        Entry(template("pm::sort_runs", _THREADS), [updates, records, *indices], _THREADS, blocks),
        Entry(template("pm::merge_runs", _MERGE_WAYS), [records, records, length, length], _THREADS, blocks),
        Entry(
            call, [cells, table, values, records, *scalars], _THREADS, ceil_div(work.picked.size, _THREADS)
        ),
    ]
    sort, merge, update = _launchers(device, work, entries)
    scratch = device.scratch(count * headers.integer(_SCATTER, "update_bytes"))

    def launch(target: Pointer, source: Pointer, *others: Any) -> None:
        runs, run_length = scratch(), _THREADS
        spare = scratch() if run_length < count else runs
        sort(runs, *others[: len(indices)])
        while run_length < count:
            merge(spare, runs, count, run_length)
            runs, spare, run_length = spare, runs, run_length * _MERGE_WAYS
        update(target, source, runs, *others[len(indices) :])

    return launch


def compact(device: Device, work: Compact) -> Launch:
    size, tile = work.mask.size, _THREADS * headers.integer("gpu/compact.cuh", "flags_each")
    share = ceil_div(size, tile * _RESIDENT_BLOCKS) * tile
    blocks = ceil_div(size, share)
    job = Parameter("pm::Compaction", fixed=[size, share, work.packed.size, work.stride])
    counts, (out, mask, *source) = Parameter("pm::i64*", "Q"), map(kernel.parameter, work.operands)
    writing = template("pm::write_kept", _THREADS, work.unpacks)
    entries = [
        Entry(template("pm::count_kept", _THREADS), [job, counts, mask], _THREADS, blocks),
        Entry(writing, [job, out, counts, mask, *source], _THREADS, blocks),
    ]
    count, write = kernel.launchers(device, "gpu/compact.cuh", entries)
    scratch = device.scratch(8 * blocks)

    def launch(target: Pointer, flags: Pointer, *elements: Pointer) -> None:
        count(kept := scratch(), flags)
        write(target, kept, flags, *elements)

    return launch


def expand(device: Device, work: Expand) -> Launch:
    call = template("pm::expand", type_name(work.source.dtype), type_name(work.out.dtype))
    parameters = [Parameter("pm::Expansion", fixed=work.words), *map(kernel.parameter, work.operands)]
    entry = Entry(call, parameters, _THREADS, ceil_div(work.out.size, _THREADS))
    return kernel.launchers(device, "gpu/expand.cuh", [entry])[0]


def segments(device: Device, work: Segments) -> Launch:
    (count, length, stride), axes = _geometry.segments(work)
    size, (_, step, numbers) = work.out.size, axes[0].strides
    # Neighbouring threads should read neighbouring elements, unless that leaves too many idle.
    is_across = not numbers and abs(step) < abs(stride) and size >= _RESIDENT_BLOCKS * 32
    members = 1 if is_across else min(next_power_of_two(ceil_div(length, 4 * count)), _THREADS)
    words = [count, length, stride, size, members, *_words(axes, 0, 1, 2)]
    parameters = [
        Parameter(template("pm::SegmentJob", len(axes)), fixed=words),
        *map(kernel.parameter, work.operands),
    ]
    call = template("pm::reduce_by_teams", _THREADS, *_render.line_types(work))
    entry = Entry(call, parameters, _THREADS, ceil_div(size * members, _THREADS))
    return kernel.launchers(device, "gpu/segments.cuh", [entry], work.functions)[0]
