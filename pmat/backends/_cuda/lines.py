"""Plans for reductions and scans: one kernel, or several when the lines are cut into segments."""

from __future__ import annotations

from collections.abc import Callable

from pmat._ir.kernels import Launch, LineWork
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel, teams
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._cuda.teams import Teams
from pmat.backends._geometry import Lines
from pmat.backends._render import template

_MOST_LINES_EACH = 4  # Each line needs its own state in registers.


def pack_width(lines: Lines, itemsizes: dict[int, int]) -> int:
    """The width of packs that the strides allow. `itemsizes` has the sides that are to move in packs."""
    width = kernel.PACK_BYTES // max(itemsizes.values())
    axes = [*lines.reduced, *lines.kept]
    if not lines.run_along_memory:
        width, axes = min(width, _MOST_LINES_EACH), [*lines.kept, *lines.reduced]
    return width if all(kernel.packs_evenly(axes, side, width) for side in itemsizes) else 1


class _Parts:
    """The pieces that the entry points of one op are put together from."""

    def __init__(self, work: LineWork, plan: Teams) -> None:
        self.plan, self.types = plan, _render.line_types(work)
        reducer, source, target = self.types
        self.source = Parameter(f"const pm::Stored<{source}>*", "Q")
        self.target = Parameter(f"pm::Stored<{target}>*", "Q")
        self.partials = Parameter(f"{reducer}::State*", "Q")

    def over_lines(self, call: str, *parameters: Parameter) -> Entry:
        return Entry(call, [self.plan.parameter(), *parameters], self.plan.threads, self.plan.jobs)

    def over_segments(self, call: str, *parameters: Parameter) -> Entry:
        return Entry(call, [self.plan.parameter(), *parameters], self.plan.threads, self.plan.merge_blocks)

    def summarise(self) -> Entry:
        return self.over_lines(
            template("pm::summarise_segments", *self.types[:2]), self.partials, self.source
        )

    def scratch(self, device: Device) -> Callable[[], Pointer]:
        return device.pool.allocator(self.plan.lines.count * self.plan.segments * _render.STATE_BYTES)


def reduce(device: Device, work: LineWork) -> Launch:
    lines, ddof = _geometry.lines(work, is_scan=False), Parameter("pm::f64", "d")

    def build(width: int) -> Launch:
        parts = _Parts(work, teams.form(lines, "reduce", width))
        if parts.plan.segments == 1:
            entry = parts.over_lines(
                template("pm::reduce_whole", *parts.types), parts.target, parts.source, ddof
            )
            return kernel.launchers(device, "gpu/reduce.cuh", [entry])[0]

        call = template("pm::reduce_segments", *parts.types[::2])
        entries = [parts.summarise(), parts.over_segments(call, parts.target, parts.partials, ddof)]
        (summarise, finish), scratch = (
            kernel.launchers(device, "gpu/reduce.cuh", entries),
            parts.scratch(device),
        )

        def launch(target: Pointer, source: Pointer, discount: float) -> None:
            partials = scratch()
            summarise(partials, source)
            finish(target, partials, discount)

        return launch

    itemsize = work.source.dtype.itemsize
    return kernel.by_alignment(build, pack_width(lines, {0: itemsize}), {1: itemsize})


def scan(device: Device, work: LineWork) -> Launch:
    lines = _geometry.lines(work, is_scan=True)
    kind: teams.Kind = "running" if work.function.positional else "softmax"

    def build(width: int) -> Launch:
        parts = _Parts(work, teams.form(lines, kind, width))
        if kind == "softmax" and parts.plan.is_resident:
            entry = parts.over_lines(template("pm::scan_resident", *parts.types), parts.target, parts.source)
            return kernel.launchers(device, "gpu/scan.cuh", [entry])[0]

        is_cut = parts.plan.segments > 1
        call = template("pm::scan_streaming", *parts.types, is_cut)
        entries = [parts.over_lines(call, parts.target, parts.source, parts.partials)]
        if not is_cut:
            (stream,) = kernel.launchers(device, "gpu/scan.cuh", entries)
            return lambda target, source: stream(target, source, 0)

        entries += [
            parts.summarise(),
            parts.over_segments(template("pm::scan_segments", parts.types[0]), parts.partials),
        ]
        (emit, summarise, merge), scratch = (
            kernel.launchers(device, "gpu/scan.cuh", entries),
            parts.scratch(device),
        )

        def launch(target: Pointer, source: Pointer) -> None:
            partials = scratch()
            summarise(partials, source)
            merge(partials)
            emit(target, source, partials)

        return launch

    read, written = work.source.dtype.itemsize, work.out.dtype.itemsize
    return kernel.by_alignment(build, pack_width(lines, {0: read, 1: written}), {0: written, 1: read})
