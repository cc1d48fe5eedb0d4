"""Plans for the compiled CPU kernels: which template to instantiate, and how to cut the work into tasks."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pmat._ir import headers
from pmat._ir.formulas import larger, smaller
from pmat._ir.kernels import Compact, Correlation, Draw, Expand, Gather, Launch, Map, Scatter, Translation
from pmat._ir.program import Operand, Positions, Program, Scalar, Step
from pmat._process import threads
from pmat.backends import _geometry, _lookup, _render
from pmat.backends._geometry import Axis, ceil_div
from pmat.backends._numpy.launching import launcher
from pmat.backends._numpy.sequences import with_constants
from pmat.backends._render import template, type_name

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_TILE = 1 << 13  # Elements in one task of an elementwise kernel.
_CROSSED_TILE_SIDE = 64
_STEPS_LIKE_ONE = 4
SMALLEST_STREAMED = 24 << 20  # Bytes. A smaller result may still be in cache when the next op wants it.
_IN_OWN_CACHE = 1 << 20  # Bytes.
_SHORTEST_LONG_ROW = 2048  # Bytes.
_FEWEST_ABREAST = 1 << 18  # Elements, which make up for compiling a second loop.
_WORTH_OF_A_DRAW = 8  # As elements of a simple op.
_FEWEST_CHUNKS = 2  # In one task of a draw.
SHORT = 16  # An axis shorter than this is not worth vectorising.


def flattened(axes: Iterable[Axis]) -> list[int]:
    return [word for axis in axes for word in (axis.extent, *axis.strides)]


def step_kind(stride: int) -> str:
    return "pm::Step::" + ("unit" if stride == 1 else "any" if stride else "none")


def cost_of(steps: Sequence[Step]) -> int:
    """A power of two, as each step's is. In a chain they count for less, since they store nothing."""
    costs = [1, *(step.function.cost for step in steps)]
    return max(*costs, _geometry.next_power_of_two(1 + sum(costs) // _STEPS_LIKE_ONE) // 2)


def _effort(program: Program) -> int:
    """The time for one element, in eighths of that of a sum of floats. Tasks and threads go by it."""
    dtypes = *program.inputs, *(step.dtype for step in program.steps), program.dtype
    widest = max(dtype.itemsize for dtype in dtypes)
    cost = cost_of(program.steps)
    if len(program.steps) > 1:
        return max(cost * widest, 8)
    return cost * widest if cost > 1 or widest < 4 else 8


def _usual_form(program: Program) -> str | None:
    """Only a lone step has one, since a second loop would double the time to compile a chain."""
    if len(program.steps) != 1 or program.extras or program.result not in (-1, len(program.inputs)):
        return None
    function, arguments, dtypes, dtype = program.steps[0]
    if (arguments, dtypes, dtype) != (tuple(range(len(program.inputs))), program.inputs, program.dtype):
        return None
    return next((form for kinds, form in (function.usual or {}).items() if dtype.char in kinds), None)


def runs_alone(work: Map) -> bool:
    """Whether it is `%` or `//` of floats. Their general forms call `fmod`, which keeps a chain scalar."""
    is_exact = work.out.dtype.kind == "f" and not any(each.transcendental for each in work.functions)
    return is_exact and work.out.size >= _TILE and _usual_form(work.program) is not None


def map(toolchain: Toolchain, work: Map) -> Launch:
    program, out, effort = work.program, work.out, _effort(work.program)
    axes, tile_columns, tile_rows, tile_layers = _tiling(_geometry.map_axes(work), 8 * _TILE // effort)
    columns, rows, *others = axes
    layers = math.prod(axis.extent for axis in others)
    tasks = ceil_div(columns.extent, tile_columns) * ceil_div(rows.extent, tile_rows)
    tasks *= ceil_div(layers, tile_layers)

    def kind(slot: int, operand: Operand) -> str:
        if isinstance(operand, Scalar):
            return template("pm::Scalar", slot, type_name(operand.dtype))
        stride = columns.strides[slot] if out.size > 1 else 1
        if isinstance(operand, Positions):
            return template("pm::Positions", slot, step_kind(stride))
        return template("pm::Array", slot, type_name(operand.dtype), step_kind(stride))

    # Streaming costs a few instructions, which only a program that waits for memory has to spare.
    is_memory_bound = not any(each.transcendental for each in work.functions)
    row_bytes = smaller(columns.extent, tile_columns) * out.dtype.itemsize
    streams = is_memory_bound and out.nbytes >= SMALLEST_STREAMED and row_bytes >= _SHORTEST_LONG_ROW
    # A lone op keeps to its built-in loop.
    is_costly_chain = not is_memory_bound and len(program.steps) > 1 and out.dtype.kind == "f"
    name, functions = "Program", [*work.functions]
    if form := _usual_form(program):
        name = template("pm::WithUsual", name, f"pm::usual::{form}")
        functions.append(replace(functions[0], header="cpu/usual.h"))
    elif is_costly_chain and out.size >= _FEWEST_ABREAST and row_bytes >= _SHORTEST_LONG_ROW:
        name = template("pm::Abreast", name)
    call = template("pm::map", name, *(kind(*pair) for pair in enumerate(work.operands)))
    kernel = toolchain.kernel("cpu/map.h", call, _render.program_struct(program), functions)
    table = [tile_columns, tile_rows, tile_layers, layers, tasks, len(axes), streams, *flattened(axes)]
    return launcher(toolchain, kernel, ceil_div(out.size * effort, 8), table, work.operands)


def _tiling(axes: list[Axis], tile: int) -> tuple[list[Axis], int, int, int]:
    """The axes with the two to be tiled first, and a tile's columns, rows, and layers of the other axes."""
    operands = range(len(axes[0].strides))
    if len(axes) == 1:
        axes = [*axes, Axis(1, (0,) * len(operands))]
    crossing = next(filter(None, (_geometry.crossing_axis(axes, operand) for operand in operands)), None)
    if crossing:
        axes.insert(1, axes.pop(crossing))
    if axes[1].extent >= 4 * SHORT and axes[0].extent < SHORT // 2:
        axes[:2] = axes[1], axes[0]
        crossing = 1
    elif axes[2:] and axes[2].extent >= 4 * SHORT and axes[0].extent < SHORT // 2:
        first, second, long, *others = axes
        if (inner := first.extent * second.extent) <= _CROSSED_TILE_SIDE:
            return [long, first, second, *others], _CROSSED_TILE_SIDE**2 // inner, first.extent, second.extent
    if crossing:
        tile_rows = min(axes[1].extent, _CROSSED_TILE_SIDE)
        return axes, _CROSSED_TILE_SIDE**2 // tile_rows, tile_rows, 1
    tile_rows = larger(tile // axes[0].extent, 1)
    return axes, tile, tile_rows, larger(tile_rows // axes[1].extent, 1) if axes[2:] else 1


def gather(toolchain: Toolchain, work: Gather) -> Launch:
    elementwise, constants = _lookup.as_map(work)
    # Another core would draw a small table out of this one's cache, and the next write would draw it back.
    is_scattered = work.picked.size == math.prod(work.picked.shape[work.index_axes])
    if is_scattered and work.table.nbytes <= _IN_OWN_CACHE and work.picked.size < 2 * work.table.size:
        toolchain = toolchain.on_one_thread()
    return with_constants(map(toolchain, elementwise), constants)


def scatter(toolchain: Toolchain, work: Scatter) -> Launch:
    slices = _geometry.slices(work)
    first, *others = slices.within
    # With few updates, a loop over them would be over too soon.
    has_runs = slices.lie_together or slices.count < min(SHORT, first.extent)
    between = others if has_runs else slices.within
    are_dense = all(stride == 1 for stride in (*slices.strides, *slices.updates[0].strides[2:]))
    steps = [step_kind(each) for each in (first.strides[:2] if has_runs else (1 if are_dense else 2, 1))]
    values = [type_name(each.dtype) for each in (work.table, work.picked)]
    alpha = type_name(work.scaling.dtype) if work.scaling else "void"
    indices = (type_name(each.dtype) for each in work.indices)
    walker = template("pm::Scatter", "Program", *values, alpha, *steps, *indices)
    call = f"{walker}::{'runs' if has_runs else 'elements'}"
    kernel = toolchain.kernel("cpu/scatter.h", call, _render.program_struct(work.program), work.functions)

    # Threads would share cache lines if they shared out slices that are interleaved.
    table = [ctypes.addressof(threads.limit), slices.count if slices.lie_together else 1]
    table += [math.prod(axis.extent for axis in axes) for axes in (between, slices.updates[1:])]
    table += [len(slices.updates), len(between), *slices.extents, *slices.strides]
    table += flattened([first, *slices.updates, *between])
    return launcher(toolchain, kernel, work.picked.size, table, work.operands)


def compact(toolchain: Toolchain, work: Compact) -> Launch:
    how = "unpack" if work.unpacks else "pack" if work.whole else "positions"
    call = template(
        "pm::compact", type_name(work.packed.dtype), f"pm::Packing::{how}", step_kind(work.stride)
    )
    table = [work.mask.size, work.packed.size, work.stride]
    cost = work.packed.size + work.mask.size // 16  # What a mask drops costs little.
    return launcher(toolchain, toolchain.kernel("cpu/compact.h", call), cost, table, work.operands)


def expand(toolchain: Toolchain, work: Expand) -> Launch:
    types = type_name(work.source.dtype), type_name(work.out.dtype)
    kernel = toolchain.kernel("cpu/expand.h", template("pm::expand", *types, step_kind(*work.out.strides)))
    return launcher(toolchain, kernel, work.out.size, work.words, work.operands)


def translate(toolchain: Toolchain, work: Translation) -> Launch:
    crop, source, out = work.crop, work.source, work.out
    types = (type_name(each.dtype) for each in (source, out, *work.offsets))
    step = step_kind(1 if out.strides[0] == source.strides[0] == 1 else 2)
    kernel = toolchain.kernel("cpu/translate.h", template("pm::translate", *types, out.order == "C", step))
    table = [crop.source_width, crop.target_width, crop.channels, crop.pad, out.shape[1]]
    table += [each.strides[-1] for each in (out, source, *work.offsets)]
    # Images that lie side by side are read better in wide groups, if each thread still gets several.
    most = headers.integer("cpu/translate.h", "images_in_group")
    in_task = most if out.order == "C" and out.shape[1] >= 2 * most * toolchain.threads else most // 2
    table += [out.strides[0], source.strides[0], out.nbytes >= SMALLEST_STREAMED, in_task]
    return launcher(toolchain, kernel, out.size, table, work.operands)


def correlate(toolchain: Toolchain, work: Correlation) -> Launch:
    shape, fast_axis = work.out.shape, work.fast_axis
    if shape[fast_axis] < min(SHORT, shape[1 - fast_axis]):
        fast_axis = 1 - fast_axis
    kernel = toolchain.kernel("cpu/correlate.h", template("pm::correlate", *_render.correlation_types(work)))
    table = _render.correlation_words(work, fast_axis)
    return launcher(toolchain, kernel, work.products, table, work.operands)


def draw(toolchain: Toolchain, work: Draw) -> Launch:
    runs, most_runs = _geometry.runs_of(work), headers.integer("cpu/draw.h", "most_tile_runs")
    tile_runs = min(runs.in_layer, most_runs)
    chunks = ceil_div(_FEWEST_CHUNKS, tile_runs)
    tile_length = chunks * headers.integer("cpu/draw.h", "longest_chunk")
    tasks = ceil_div(runs.length, tile_length) * ceil_div(runs.in_layer, tile_runs) * runs.layers
    axes = [*runs.along, *(runs.others or [Axis(1, (0,) * len(runs.along[0].strides))])]
    table = [tasks, runs.length, tile_runs, chunks, len(runs.along), len(axes), *flattened(axes)]
    call = template("pm::draw", *_render.draw_types(work), *_render.draw_parameters(work))
    kernel = toolchain.kernel(work.cpu_header, call, "", work.functions)
    return launcher(toolchain, kernel, _WORTH_OF_A_DRAW * work.out.size, table, work.operands)
