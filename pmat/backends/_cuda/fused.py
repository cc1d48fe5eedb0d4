"""The plan for a fused program that has reductions."""

from __future__ import annotations

from typing import Any

from pmat._ir.kernels import Fusion, Launch, LineWork
from pmat._ir.layout import Layout
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel, lines, teams
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._render import template, type_name

_SMALLEST_CUT = 1 << 20  # With fewer elements, launches cost more than idle multiprocessors do.


def cuts_lines(work: LineWork) -> bool:
    geometry = _geometry.lines(work, is_scan=False)
    width = lines.pack_width(geometry, {0: work.source.dtype.itemsize})
    return work.source.size >= _SMALLEST_CUT and teams.form(geometry, "fused", width).segments > 1


def fused_lines(device: Device, fusion: Fusion) -> Launch:
    geometry, every = _geometry.fused_lines(fusion), fusion.operands
    fastest = (geometry.reduced if geometry.run_along_memory else geometry.kept)[0]

    def access(slot: int, operand: Layout) -> str:
        if fusion.is_same_along_lines(operand):
            return "each"
        return "row" if fastest.strides[slot + 1] or slot in fusion.written_slots else "fixed"

    accesses = {slot: access(slot, each) for slot, each in enumerate(every) if isinstance(each, Layout)}
    packed = {slot: every[slot].dtype.itemsize for slot, kind in accesses.items() if kind == "row"}
    widest = lines.pack_width(geometry, {slot + 1: size for slot, size in packed.items()}) if packed else 1

    held_bytes = sum(size for slot, size in packed.items() if slot not in fusion.written_slots)

    def parameter(slot: int) -> Parameter:
        element, word = type_name(every[slot].dtype), _render.word_format(every[slot])
        if slot not in accesses:
            return Parameter(template("pm::LineScalar", element), word)
        is_written, ranks = slot in fusion.written_slots, (len(geometry.kept), len(geometry.reduced))
        kind = template("pm::LineArray", element, f"pm::Access::{accesses[slot]}", is_written, *ranks)
        return Parameter(
            kind, word, [a.strides[slot + 1] for a in (*geometry.kept, *geometry.reduced)], is_written
        )

    def build(width: int) -> Launch:
        plan = teams.form(
            geometry,
            "reduce" if fusion.is_cut else "fused",
            width,
            may_cut=fusion.is_cut,
            held_bytes=held_bytes,
        )
        walking = "cut" if fusion.is_cut else "resident" if plan.is_resident else "streaming"
        parameters = [plan.parameter(), Parameter("void*", "Q"), *map(parameter, range(len(every)))]
        entries = [
            Entry(
                template("pm::fused_lines", "Fused", f"pm::Walking::{walking}"),
                parameters,
                plan.threads,
                plan.jobs,
            )
        ]
        if fusion.is_cut:
            entries.append(Entry("pm::fused_segments<Fused>", parameters, plan.threads, plan.merge_blocks))
        kernels = kernel.launchers(device, "gpu/fused.cuh", entries, _render.fusion_struct(fusion))
        scratch = device.pool.allocator(geometry.count * plan.segments * _render.STATE_BYTES * fusion.is_cut)

        def launch(*arguments: Any) -> None:
            partials = scratch()
            for each in kernels:
                each(partials, *arguments)

        return launch

    return kernel.by_alignment(build, widest, packed)
