"""Plans for elementwise kernels: packed, element by element, or tiled."""

import math
from collections.abc import Sequence

from pmat._ir.kernels import Launch, Map
from pmat._ir.layout import Layout
from pmat._ir.program import Operand, Positions, Scalar
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._geometry import Axis, ceil_div, next_power_of_two
from pmat.backends._render import template, type_name

THREADS = 128
PACKS_EACH = 2
ELEMENTS_EACH = 8
"""A thread's share when packs cannot be used."""
LONG_ROW = 1 << 19
TILE_THREADS, TILE_BYTES, TILE_ROWS = 512, 32768, 32
_MOST_TRANSPOSED = 4  # In operands of up to 8 bytes. More tiles might not fit in shared memory.
_SMALLEST_TILED = 4096  # A smaller matrix stays in cache, however it is read.


def map(device: Device, work: Map) -> Launch:
    every, out, axes = work.operands, work.out, _geometry.map_axes(work)
    arrays = {slot: each.dtype.itemsize for slot, each in enumerate(every) if isinstance(each, Layout)}
    crossings = {slot: axis for slot in arrays if (axis := _geometry.crossing_axis(axes, slot))}
    if crossings and out.size >= _SMALLEST_TILED:
        return _tiled(device, work, axes, crossings)

    widest = kernel.PACK_BYTES // max(arrays.values())
    accesses = {slot: _packed_access(axes, slot, widest) for slot in arrays}
    # A broadcast operand is small, and comes from cache. Any other would make a warp's reads straggle.
    unpacked = (slot for slot in arrays if accesses[slot] == "each")
    extras = work.written_slots[1:]
    if out.size == 1 or any(slot in extras or all(a.strides[slot] for a in axes) for slot in unpacked):
        widest = 1
    elif widest == 1:  # A complex128 is a whole pack, and is always aligned.
        return _walked(device, work, axes, accesses, 1)

    def build(width: int) -> Launch:
        if width > 1:
            return _walked(device, work, axes, accesses, width)
        # A second axis of extent 1 lets vectors share the kernel of matrices.
        padded = axes if len(axes) > 1 else [*axes, Axis(1, (0,) * len(every))]
        return _walked(device, work, padded, {}, 1)

    packed = {slot: size for slot, size in arrays.items() if accesses[slot] in ("flat", "row")}
    return kernel.by_alignment(build, widest, packed)


def copier(device: Device, source: Operand, out: Layout) -> Launch:
    return map(device, Map.copying(source, out))


def _packed_access(axes: Sequence[Axis], slot: int, width: int) -> str:
    """The name of the operand's `Access` in gpu/operands.cuh."""
    dense_stride = 1
    for axis in axes:
        if axis.strides[slot] != dense_stride:
            break
        dense_stride *= axis.extent
    else:
        return "flat"
    if kernel.packs_evenly(axes, slot, width):
        return "row"
    whole_rows = len(axes) == 1 or axes[0].extent % width == 0
    return "fixed" if whole_rows and axes[0].strides[slot] == 0 else "each"


def _walked(device: Device, work: Map, axes: list[Axis], accesses: dict[int, str], width: int) -> Launch:
    size, depth = work.out.size, PACKS_EACH if accesses else ELEMENTS_EACH
    # A long row vector would leave the cache before the next row needed it, so the rows are interleaved.
    is_broadcast = len(axes) == 2 and any(
        a and not b for a, b in zip(*(x.strides for x in axes), strict=True)
    )
    sections = axes[1].extent if is_broadcast and axes[0].extent >= LONG_ROW else 1
    chunks = ceil_div(size, sections * THREADS * width * depth)
    index = kernel.index_type(sections * chunks * THREADS * width * depth, axes)
    sizes = [sections, chunks, *(axis.extent for axis in axes)]
    walk = Parameter(
        template("pm::Walk", index, len(axes), THREADS, width, depth),
        fixed=[size, sections, chunks, *kernel.extents(sizes, index)],
    )
    parameters = [walk, *_operand_parameters(work, axes, accesses)]
    return _launcher(device, work, "gpu/map.cuh", parameters, THREADS, sections * chunks)


def _tiled(device: Device, work: Map, axes: list[Axis], crossings: dict[int, int]) -> Launch:
    crossing = next(iter(crossings.values()))
    transposed = [slot for slot, axis in crossings.items() if axis == crossing]
    widest = max(work.operands[slot].dtype.itemsize for slot in transposed)
    del transposed[_MOST_TRANSPOSED // ceil_div(widest, 8) :]
    columns, rows = axes[0], axes[crossing]
    others = [axis for position, axis in enumerate(axes) if position not in (0, crossing)]
    bytes_in_cell = sum(each.dtype.itemsize for each in work.arguments if not isinstance(each, Scalar))
    tile_columns, tile_rows = _tile_shape(columns.extent, rows.extent, bytes_in_cell)

    counts = [ceil_div(columns.extent, tile_columns), ceil_div(rows.extent, tile_rows)]
    counts += [axis.extent for axis in others]
    tiles = math.prod(counts)
    index = kernel.index_type(tiles * tile_columns * tile_rows, axes)
    walk = Parameter(
        template("pm::Tiles", index, len(axes), TILE_THREADS, tile_columns, tile_rows),
        fixed=[tiles, columns.extent, rows.extent, *kernel.extents(counts, index)],
    )
    accesses = dict.fromkeys(transposed, "transposed")
    parameters = [walk, *_operand_parameters(work, [columns, rows, *others], accesses)]
    return _launcher(device, work, "gpu/map_tiled.cuh", parameters, TILE_THREADS, tiles)


def _launcher(device: Device, work: Map, header: str, parameters: list[Parameter], *grid: int) -> Launch:
    entry = Entry("pm::map<Program>", parameters, *grid)
    return kernel.launchers(device, header, [entry], work.functions, _render.program_struct(work.program))[0]


def _tile_shape(columns: int, rows: int, bytes_in_cell: int) -> tuple[int, int]:
    """Near to square, unless the matrix is too narrow. Registers and shared memory bound the size."""
    cells = max(TILE_BYTES // max(next_power_of_two(bytes_in_cell), 4), 1024)
    narrow = next((side for side in (4, 16, 32) if min(columns, rows) <= side), 0)
    if not narrow:
        return cells // TILE_ROWS, TILE_ROWS
    long = min(cells // narrow, TILE_THREADS)
    return (narrow, long) if columns <= rows else (long, narrow)


def _operand_parameters(work: Map, axes: Sequence[Axis], accesses: dict[int, str]) -> list[Parameter]:
    """An array without an entry in `accesses` is read element by element."""
    parameters = []
    for slot, operand in enumerate(work.operands):
        word, strides = _render.word_format(operand), [axis.strides[slot] for axis in axes]
        if isinstance(operand, Scalar):
            parameters.append(Parameter(template("pm::Scalar", type_name(operand.dtype)), word))
        elif isinstance(operand, Positions):
            parameters.append(Parameter(template("pm::Positions", len(axes)), word, strides))
        else:
            is_extra, access = slot > len(work.program.inputs), f"pm::Access::{accesses.get(slot, 'each')}"
            array = template("pm::Array", type_name(operand.dtype), access, len(axes), is_extra)
            parameters.append(Parameter(array, word, strides, is_extra))
    return parameters
