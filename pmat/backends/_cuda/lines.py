"""Plans for reductions, scans and fused programs: one kernel, or several if lines are cut into segments."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pmat._ir import ordering
from pmat._ir.dtypes import DType
from pmat._ir.kernels import Fusion, Launch, LineWork
from pmat._ir.layout import Layout
from pmat._ir.program import LineFunction
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel, teams
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._cuda.teams import Teams
from pmat.backends._geometry import Lines, ceil_div
from pmat.backends._render import template, type_name

_MOST_LINES_EACH = 4  # Each line needs its own state in registers.
_SMALLEST_CUT = 1 << 20  # With fewer elements, launches cost more than idle multiprocessors do.


def _pack_width(lines: Lines, itemsizes: dict[int, int]) -> int:
    """The width of packs that the strides allow. `itemsizes` has the sides that are to move in packs."""
    width = kernel.PACK_BYTES // max(itemsizes.values())
    axes = [*lines.reduced, *lines.kept]
    if not lines.run_along_memory:
        width, axes = min(width, _MOST_LINES_EACH), [*lines.kept, *lines.reduced]
    return width if all(kernel.packs_evenly(axes, side, width) for side in itemsizes) else 1


_STATES = Parameter("void*", "Q", is_written=True)


def _parameters(work: LineWork) -> tuple[Parameter, Parameter]:
    """The target and the source."""
    return kernel.parameter(work.out), Parameter(f"const pm::Stored<{type_name(work.source.dtype)}>*", "Q")


def _scratch(device: Device, plan: Teams, states_each: int = 0) -> Callable[[], Pointer]:
    return device.scratch(plan.lines.count * (states_each or plan.segments) * _render.state_bytes())


def _reducing(reductions: list[tuple[LineFunction, DType]]) -> teams.Kind:
    return "pivoted" if any(each.has_pivot for each, _ in reductions) else "reduce"


def reduce(device: Device, work: LineWork) -> Launch:
    rows, types = _geometry.rows(work), _render.line_types(work)
    (target, source), ddof = _parameters(work), Parameter("pm::f64", "d")

    def build(width: int) -> Launch:
        plan = teams.form(rows, _reducing([(work.function, work.dtype)]), width)
        if plan.states == 1:
            entry = plan.over_lines(template("pm::reduce_whole", *types), target, source, ddof)
            return kernel.launchers(device, "gpu/reduce.cuh", [entry], work.functions)[0]

        entries = [plan.over_lines(template("pm::summarise_segments", *types[:2]), _STATES, source)]
        entries.append(plan.over_states(template("pm::reduce_segments", *types[::2]), target, _STATES, ddof))
        summarise, finish = kernel.launchers(device, "gpu/reduce.cuh", entries, work.functions)
        scratch = _scratch(device, plan)

        def launch(target: Pointer, source: Pointer, discount: float) -> None:
            partials = scratch()
            summarise(partials, source)
            finish(target, partials, discount)

        return launch

    itemsize = work.source.dtype.itemsize
    return kernel.by_alignment(build, _pack_width(rows.walked(), {0: itemsize}), {1: itemsize})


def scan(device: Device, work: LineWork) -> Launch:
    rows, (reducer, *types) = _geometry.rows(work), _render.line_types(work)
    kind: teams.Kind = "running" if work.function.positional else "softmax"
    walker = "pm::scan_running" if kind == "running" else "pm::scan_scaled"

    def build(width: int) -> Launch:
        plan = teams.form(rows, kind, width)

        def stage(name: str) -> Entry:
            call = template(walker, reducer, *types, f"pm::Stage::{name}")
            return plan.over_lines(call, *_parameters(work), _STATES, _STATES)

        if plan.segments == 1:
            (whole,) = kernel.launchers(device, "gpu/scan.cuh", [stage("whole")], work.functions)
            return lambda target, source: whole(target, source, 0, 0)

        return (_cut_running if kind == "running" else _cut_softmax)(device, work, plan, stage)

    read, written = work.source.dtype.itemsize, work.out.dtype.itemsize
    widest = _pack_width(rows.walked(), {0: read, 1: written})
    return kernel.by_alignment(build, widest, {0: written, 1: read})


def _cut_running(device: Device, work: LineWork, plan: Teams, stage: Callable[[str], Entry]) -> Launch:
    """Finds each block's total, chains those within each stretch, and then the stretches'."""
    count, in_stretch = plan.lines.count, ordering.stretch_length() // ordering.block_length()
    blocks = ceil_div(plan.lines.length, ordering.block_length())
    stretches = ceil_div(blocks, in_stretch)

    def chaining(length: int, in_chain: int) -> Entry:
        chains = Parameter("pm::Chains", fixed=[count, length, in_chain])
        call = template("pm::chain_totals", _render.line_types(work)[0])
        grid = ceil_div(count * ceil_div(length, in_chain), teams.THREADS)
        return Entry(call, [chains, _STATES, _STATES], teams.THREADS, grid)

    entries = [stage("totals"), chaining(blocks, in_stretch), chaining(stretches, stretches), stage("emit")]
    total, chain_blocks, chain_stretches, emit = kernel.launchers(
        device, "gpu/scan.cuh", entries, work.functions
    )
    scratches = _scratch(device, plan, blocks), _scratch(device, plan, stretches)

    def launch(target: Pointer, source: Pointer) -> None:
        of_blocks, of_stretches = (scratch() for scratch in scratches)
        total(target, source, of_blocks, of_stretches)
        chain_blocks(of_blocks, of_stretches)
        chain_stretches(of_stretches, 0)
        emit(target, source, of_blocks, of_stretches)

    return launch


def _cut_softmax(device: Device, work: LineWork, plan: Teams, stage: Callable[[str], Entry]) -> Launch:
    reducer = _render.line_types(work)[0]
    merges = (
        plan.over_states(template("pm::merge_only", f"{reducer}::{each}"), _STATES)
        for each in ("Peaks", "Totals")
    )
    entries = [*merges, stage("peaks"), stage("totals"), stage("emit")]
    merge_peaks, merge_totals, peak, total, emit = kernel.launchers(
        device, "gpu/scan.cuh", entries, work.functions
    )
    scratch = _scratch(device, plan)

    def launch(target: Pointer, source: Pointer) -> None:
        peaks, totals = scratch(), scratch()
        peak(target, source, peaks, totals)
        merge_peaks(peaks)
        total(target, source, peaks, totals)
        merge_totals(totals)
        emit(target, source, peaks, totals)

    return launch


def cuts_lines(work: LineWork) -> bool:
    rows = replace(_geometry.rows(work), in_order=True)  # A sum may join any reduction's fused kernel.
    lines = rows.walked()
    if rows.in_line > 1 or lines.length > teams.longest_uncut():
        return True
    width = _pack_width(lines, {0: work.source.dtype.itemsize})
    return work.source.size >= _SMALLEST_CUT and teams.form(rows, "fused", width).segments > 1


def fused_lines(device: Device, fusion: Fusion) -> Launch:
    rows, every = _geometry.fused_rows(fusion), fusion.operands
    geometry = rows.walked()
    fastest = (geometry.reduced if geometry.run_along_memory else geometry.kept)[0]

    def access(slot: int, operand: Layout) -> str:
        if fusion.is_same_along_lines(operand):
            return "each"
        return "row" if fastest.strides[slot + 1] or slot in fusion.written_slots else "fixed"

    accesses = {slot: access(slot, each) for slot, each in enumerate(every) if isinstance(each, Layout)}
    packed = {slot: every[slot].dtype.itemsize for slot, kind in accesses.items() if kind == "row"}
    widest = _pack_width(geometry, {slot + 1: size for slot, size in packed.items()}) if packed else 1

    held_bytes = sum(size for slot, size in packed.items() if slot not in fusion.written_slots)

    def parameter(slot: int, lines: Lines) -> Parameter:
        element, word = type_name(every[slot].dtype), _render.word_format(every[slot])
        if slot not in accesses:
            return Parameter(template("pm::LineScalar", element), word)
        is_written, ranks = slot in fusion.written_slots, (len(lines.kept), len(lines.reduced))
        kind = template("pm::LineArray", element, f"pm::Access::{accesses[slot]}", is_written, *ranks)
        strides = [axis.strides[slot + 1] for axis in (*lines.kept, *lines.reduced)]
        return Parameter(kind, word, strides, is_written)

    def parameters(lines: Lines) -> list[Parameter]:
        return [_STATES, *(parameter(slot, lines) for slot in range(len(every)))]

    def build(width: int) -> Launch:
        kind = _reducing(fusion.reductions) if fusion.is_cut else "fused"
        plan = teams.form(rows, kind, width, may_cut=fusion.is_cut, held_bytes=held_bytes)
        call = template("pm::fused_lines", "Fused", fusion.is_cut)
        entries = [plan.over_lines(call, *parameters(plan.lines))]
        if fusion.is_cut:
            entries.append(plan.over_states("pm::fused_segments<Fused>", *parameters(rows.whole())))
        kernels = kernel.launchers(
            device, "gpu/fused.cuh", entries, fusion.functions, _render.fusion_struct(fusion)
        )
        if not fusion.is_cut:
            return partial(kernels[0], 0)
        scratch = _scratch(device, plan)

        def launch(*arguments: Any) -> None:
            partials = scratch()
            for each in kernels:
                each(partials, *arguments)

        return launch

    return kernel.by_alignment(build, widest, packed)
