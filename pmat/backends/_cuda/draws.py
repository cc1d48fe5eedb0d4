"""The plan for random draws."""

from __future__ import annotations

from collections.abc import Sequence

from pmat._ir.dtypes import DType
from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout
from pmat._ir.program import Function, Operand
from pmat.backends import _render
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._geometry import pieces
from pmat.backends._render import template, type_name
from pmat.backends._runs import WORDS_IN_BLOCK, runs_of

_THREADS, _VISITS_EACH = 128, 2


def draw(
    device: Device, distribution: Function, dtype: DType, operands: Sequence[Operand], out: Layout
) -> Launch:
    runs = runs_of(out)
    axes = [*runs.along, *runs.others]
    # A run may begin at any word of a block.
    blocks_in_run = pieces(runs.length + WORDS_IN_BLOCK - 1, WORDS_IN_BLOCK)
    visits = runs.in_layer * blocks_in_run * runs.layers
    index = kernel.index_type(visits * WORDS_IN_BLOCK, axes)
    words = [visits, runs.length, *kernel.extents([runs.in_layer, blocks_in_run, runs.layers], index)]
    words += [*kernel.extents((axis.extent for axis in axes), index), *(axis.strides[0] for axis in axes)]

    parameters = [
        Parameter(template("pm::DrawWalk", len(axes)), fixed=words),
        Parameter(f"pm::Stored<{type_name(out.dtype)}>*", "Q"),
        *(Parameter("pm::u64", "Q") for _ in operands[:3]),
        *(
            Parameter(f"pm::Word<{type_name(each.dtype)}>", _render.word_format(each))
            for each in operands[3:]
        ),
    ]
    call = template("pm::draw", distribution.code.format(type_name(dtype)), type_name(out.dtype), index)
    entry = Entry(call, parameters, _THREADS, pieces(visits, _THREADS * _VISITS_EACH))
    return kernel.launchers(device, "gpu/draw.cuh", [entry])[0]
