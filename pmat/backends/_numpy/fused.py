"""Plans for the compiled CPU kernels of fused programs with reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pmat._ir import ordering
from pmat._ir.kernels import Fusion, Launch
from pmat._ir.layout import Layout
from pmat._ir.program import Operand
from pmat.backends import _geometry, _render
from pmat.backends._numpy.kernels import SHORT, cost_of, step_kind
from pmat.backends._numpy.launching import launcher
from pmat.backends._numpy.lines import cut_tables, limit, walk_of, whole_table, widest_for
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_FIELDS_ON_STACK = 32 << 10  # Bytes, of what a fused program keeps for the lines of a bundle.


def _widest_cached(fusion: Fusion, length: int) -> int:
    """The most lines whose costly values fit in the cache, unless they are too few to read well."""
    itemsize = max((step.dtype.itemsize for step in fusion.steps if step.function.transcendental), default=4)
    fitting = limit("cache_bytes") // (itemsize * length) // SHORT * SHORT
    return fitting if fitting >= limit("narrow_bundle") // 4 else limit("widest_bundle")


def fused_lines(toolchain: Toolchain, fusion: Fusion) -> Launch:
    rows = _geometry.fused_rows(fusion)
    walk = walk_of(rows.walked())
    lines, along, vectorised = walk.lines, walk.along, walk.vectorised
    widest = 1 if along else limit("widest_bundle")
    if widest * _render.shared_bytes(fusion) > _FIELDS_ON_STACK:
        widest = min(widest, limit("narrow_bundle"))
    if fusion.is_cut:
        fitting = widest_for(min(lines.length, ordering.stretch_length()))
        table, scratch = cut_tables(toolchain, rows, walk, min(widest, fitting), fused=True)
    else:
        table, scratch = whole_table(toolchain, walk, min(widest, _widest_cached(fusion, lines.length))), 0

    def kind(slot: int, operand: Operand) -> str:
        if not isinstance(operand, Layout):
            return template("pm::LineScalar", slot, type_name(operand.dtype))
        step = step_kind(vectorised.strides[slot + 1])
        return template("pm::LineArray", slot, type_name(operand.dtype), along, step)

    kinds = (kind(*pair) for pair in enumerate(fusion.operands))
    runner = template("pm::FusedLines", "Fused", along, widest, len(lines.reduced) == 1, *kinds)
    call = f"{runner}::{'cut' if fusion.is_cut else 'whole'}"
    kernel = toolchain.kernel(
        "cpu/fused.h", call, _render.fusion_struct(fusion, caches=True), fusion.functions
    )
    size = lines.count * lines.length * cost_of(fusion.steps)
    return launcher(toolchain, kernel, size, table, fusion.operands, scratch)
