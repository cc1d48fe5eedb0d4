"""Every kind of kernel on NumPy alone. Large work goes block by block, so temporaries stay small."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import QUIET, DType, HostArray, quietly
from pmat._ir.kernels import (
    Compact,
    Correlation,
    Draw,
    Expand,
    Fusion,
    Gather,
    Launch,
    LineWork,
    Map,
    Scatter,
    Segments,
    Translation,
)
from pmat._ir.layout import Layout, Shape
from pmat._ir.program import Operand, Positions, Program, evaluate
from pmat._native import extension

_BLOCK = 1 << 14  # Elements. The temporaries of a few steps then stay in cache.
_BLOCK_OF_LINES = 1 << 16
_TILE_SIDE = 128  # A square of `_BLOCK` elements.


def as_one_call(work: Map) -> Launch | None:
    """A launch that needs no temporary, if NumPy has one function for the whole program."""
    program, operands = work.program, work.arguments
    if any(isinstance(each, Positions) for each in operands):
        return None
    is_simple = not program.extras and program.result in (-1, len(operands) + len(program.steps) - 1)
    is_copy = is_simple and not program.steps and len(operands) == 1
    if is_copy and dtypes.casts_as_numpy(program.inputs[0], program.dtype):
        return partial(quietly, partial(np.copyto, casting="unsafe"))
    if is_simple and len(program.steps) == 1 and (len(operands) > 1 or _is_written_in_sequence(work)):
        step = program.steps[0]
        ufunc = step.function.numpy
        if isinstance(ufunc, np.ufunc) and step.arguments == tuple(range(len(operands))):
            if step.dtype.kind == "f" and program.inputs != step.argument_dtypes:
                ufunc = partial(ufunc, dtype=step.dtype)  # Left to itself, NumPy might choose float16.
            if extension:
                return partial(extension.call_ufunc, QUIET, ufunc)
            return lambda out, *inputs: quietly(ufunc, *inputs, out)
    return None


def _is_written_in_sequence(work: Map) -> bool:
    """Unless the `out` of a unary ufunc is, NumPy 2.4 gets `negative`, `isnan` and others wrong."""
    source = work.arguments[0]
    return work.out.is_dense("C") or (
        work.out.is_dense("F") and isinstance(source, Layout) and source.is_dense("F")
    )


def map(work: Map) -> Launch:
    return as_one_call(work) or partial(quietly, _map_in_blocks, work.program, work.arguments)


def _store(results: list[Any], places: list[HostArray]) -> None:
    if len(results) > 1:  # A result may be a view of an input that another result overwrites.
        results = [np.array(result) for result in results]
    for result, place in zip(results, places, strict=True):
        place[...] = dtypes.cast(result, place.dtype)


def _spread(value: Any, shape: Shape) -> HostArray:
    """`np.broadcast_to`, which takes longer than a small op, but sooner in the usual cases."""
    if (array := np.asarray(value)).shape == shape:
        return array
    return (
        np.broadcast_to(array, shape)
        if array.ndim
        else np.ndarray(shape, array.dtype, array, 0, (0,) * len(shape))
    )


def _map_in_blocks(program: Program, operands: Sequence[Operand], out: HostArray, *arguments: Any) -> None:
    arrays = [
        operand if isinstance(operand, Positions) else _spread(argument, out.shape)
        for operand, argument in zip(operands[: len(program.inputs)], arguments, strict=False)
    ]
    outs, stored = (out, *arguments[len(arrays) :]), (program.result, *(value for value, _ in program.extras))
    for block in block_keys(out, range(out.ndim), _BLOCK):
        values = [_positions(each, block) if isinstance(each, Positions) else each[block] for each in arrays]
        values = evaluate(program.steps, values)
        _store([values[index] for index in stored], [each[block] for each in outs])


def fused_lines(fusion: Fusion) -> Launch:
    rank = len(fusion.outputs[0][1].shape)
    kept = [axis for axis in range(rank) if axis not in fusion.axes]
    first_of_line = tuple(slice(1) if axis in fusion.axes else slice(None) for axis in range(rank))

    def part(operand: Operand, argument: Any, block: tuple[Any, ...]) -> Any:
        if not isinstance(operand, Layout):
            return argument
        return argument[block][first_of_line] if fusion.is_same_along_lines(operand) else argument[block]

    def run(*arguments: Any) -> None:
        arrays = (each for each in arguments if isinstance(each, np.ndarray))
        largest = max(arrays, key=lambda array: sum(bool(stride) for stride in array.strides))
        for block in block_keys(largest, kept, _BLOCK):
            parts = [part(*pair, block) for pair in zip(fusion.operands, arguments, strict=True)]
            inputs = parts[1 : len(fusion.inputs) + 1]
            values = evaluate(fusion.steps, inputs, largest[block].shape, fusion.axes)
            places = [parts[slot] for slot in fusion.written_slots]
            _store([values[index] for index, _ in fusion.outputs], places)

    return partial(quietly, run)


def _positions(operand: Positions, block: tuple[Any, ...]) -> Any:
    axes = zip(operand.shape, operand.broadcast_strides(operand.shape), block, strict=False)
    return reduce(np.add.outer, [np.arange(*part.indices(extent)) * stride for extent, stride, part in axes])


def blocks_of_lines(array: HostArray, kept: Sequence[int]) -> Iterable[tuple[Any, ...]]:
    return block_keys(array, kept, _BLOCK_OF_LINES)


def block_keys(array: HostArray, axes: Sequence[int], size: int) -> Iterable[tuple[Any, ...]]:
    """Indices that cut `array` along `axes`, slowest first, into blocks of about `size` elements."""
    if array.size <= size:
        return [(*[slice(None)] * array.ndim, ...)]
    shape = array.shape  # `cut` refers to itself, so it must not keep the array until garbage is collected.

    def cut(block: list[slice], elements: int, remaining: list[int]) -> Iterator[tuple[Any, ...]]:
        if elements <= size or not remaining:
            yield (*block, ...)
            return
        axis, *others = remaining
        in_layer = elements // shape[axis]
        layers = max(size // in_layer, 1)
        for start in range(0, shape[axis], layers):
            block[axis] = slice(start, start + layers)
            yield from cut(block, layers * in_layer, others)

    slowest_first = sorted(axes, key=lambda axis: -abs(array.strides[axis]))
    return cut([slice(None)] * array.ndim, array.size, slowest_first)


def along_lines(work: LineWork) -> Launch:
    kept = [axis for axis in range(len(work.source.shape)) if axis not in work.axes]

    def run(out: HostArray, source: HostArray, *parameters: float) -> None:
        out = out.reshape(work.out.shape)
        for block in blocks_of_lines(source, kept):
            result = work.function.numpy(source[block], work.axes, *parameters)
            out[block] = dtypes.cast(result, work.dtype)

    def run_at_once(out: HostArray, source: HostArray, *parameters: float) -> None:
        result = work.function.numpy(source, work.axes, *parameters)
        out[...] = dtypes.cast(result, work.dtype).reshape(out.shape)

    return partial(quietly, run if work.source.size > _BLOCK_OF_LINES else run_at_once)


def equal_segments(work: Segments, source: HostArray, starts: HostArray) -> Iterator[tuple[Any, HostArray]]:
    """Segments of one length at a time: their key in the target, and their elements along a new axis."""
    (axis,), extent = work.axes, source.shape[work.axes[0]]
    before: Any = (slice(None),) * axis
    lengths = np.maximum(np.diff(starts, append=extent), 1)
    for length in np.unique(lengths):
        windows = np.lib.stride_tricks.sliding_window_view(source, length, axis)
        numbers = np.flatnonzero(lengths == length)
        step = max(_BLOCK_OF_LINES * extent // (source.size * length), 1)
        for first in range(0, len(numbers), step):
            part = numbers[first : first + step]
            yield (*before, part, ..., None), windows[(*before, starts[part])]


def segments(work: Segments) -> Launch:
    def run(out: HostArray, source: HostArray, starts: HostArray) -> None:
        for key, lines in equal_segments(work, source, starts):
            out[key] = dtypes.cast(work.function.numpy(lines, (source.ndim,), 0.0), work.dtype)

    return partial(quietly, run)


def gather(work: Gather) -> Launch:
    before: Any = (slice(None),) * work.axis
    listed = work.index_axes

    def run_at_once(out: HostArray, table: HostArray, *indices: HostArray) -> None:
        # Not `np.take`, which first copies the whole of a table that is not in C order.
        out[...] = table[(*before, *indices)]

    def run(out: HostArray, table: HostArray, *indices: HostArray) -> None:
        spread = np.broadcast_arrays(*indices)
        for block in block_keys(out, range(listed.start, listed.stop), _BLOCK_OF_LINES):
            run_at_once(out[block], table, *(each[block[listed]] for each in spread))

    return partial(quietly, run if work.picked.size > _BLOCK_OF_LINES else run_at_once)


def scatter(work: Scatter) -> Launch:
    def in_front(axes: slice, layout: Layout) -> list[int]:
        every = list(range(len(layout.shape)))
        return every[axes] + every[: axes.start] + every[axes.stop :]

    table_axes, value_axes = in_front(work.indexed_axes, work.table), in_front(work.index_axes, work.picked)
    shape, arrays = work.picked.shape[work.index_axes], len(work.indices)
    in_c_order = np.broadcast_to(False, shape)  # With strides all alike, `block_keys` keeps the order.
    chunk = max(_BLOCK * in_c_order.size // work.picked.size, 1)

    def run(table: HostArray, values: HostArray, *others: Any) -> None:
        table = table.transpose(table_axes)
        values = _spread(values, work.picked.shape).transpose(value_axes)
        indices = [_spread(each, shape) for each in others[:arrays]]
        for block in block_keys(in_c_order, range(len(shape)), chunk):
            # Dense vectors, since NumPy walks other indices in the order of their memory.
            key = tuple(each[block].astype(np.intp, "C").reshape(-1) for each in indices)
            part = values[block]
            if work.scaling:
                part = work.scaling.function.numpy(others[-1], dtypes.cast(part, work.scaling.dtype))
            part = np.ascontiguousarray(dtypes.cast(part, work.dtype))
            work.update.numpy(table, key, part.reshape(len(key[0]), *table.shape[arrays:]))

    before: Any = (slice(None),) * work.axis

    def assign(table: HostArray, values: HostArray, indices: HostArray) -> None:
        table[(*before, indices)] = values

    # NumPy takes a dense vector of indices in order.
    is_simple = work.update.outcome == "last" and [each.strides for each in work.indices] == [(1,)]
    is_small = work.picked.size <= _BLOCK and work.picked.dtype == work.table.dtype
    return assign if is_simple and is_small else partial(quietly, run)


def compact(work: Compact) -> Launch:
    def run(out: HostArray, mask: HostArray, source: Any = None) -> None:
        done = 0
        for first in range(0, len(mask), _BLOCK_OF_LINES):
            positions = mask[first : first + _BLOCK_OF_LINES].nonzero()[0][: work.packed.size - done] + first
            part = slice(done, done := done + len(positions))
            if work.unpacks:
                out[positions] = source[part]
            else:
                out[part] = source[positions] if work.whole else positions

    def list_at_once(out: HostArray, mask: HostArray) -> None:
        out[...] = mask.nonzero()[0]

    return run if work.whole or work.mask.size > _BLOCK_OF_LINES else list_at_once


def expand(work: Expand) -> Launch:
    def run(out: HostArray, ends: HostArray, source: HostArray) -> None:
        for first in range(0, len(out), _BLOCK_OF_LINES):
            places = np.arange(first, min(first + _BLOCK_OF_LINES, len(out)))
            out[first : first + len(places)] = source[ends[:-1].searchsorted(places, "right")]

    return partial(quietly, run)


def translate(work: Translation) -> Launch:
    crop = work.crop
    width, far = crop.source_width, crop.source_width + crop.target_width

    def coordinates(offsets: HostArray) -> HostArray:
        """For each target row or column, and each image, the source row or column."""
        shifts = dtypes.cast(np.clip(offsets.astype(np.float64), -far, far), dtypes.INT64)
        return np.add.outer(np.arange(crop.target_width) + crop.pad, shifts)

    def run(out: HostArray, source: HostArray, off_x: HostArray, off_y: HostArray, fill: Any) -> None:
        channels = np.arange(crop.channels)[:, None]
        for block in block_keys(out, [1], _BLOCK_OF_LINES):
            rows = coordinates(off_x.reshape(-1)[block[1]])[:, None, None]
            columns = coordinates(off_y.reshape(-1)[block[1]])[None, :, None]
            inside = (rows >= 0) & (rows < width) & (columns >= 0) & (columns < width)
            pixels = np.where(inside, rows * width + columns, 0) * crop.channels + channels
            values = source[block][pixels, np.arange(pixels.shape[-1])]
            out[block] = np.where(inside, values, fill).reshape(len(out), -1)

    return partial(quietly, run)


def correlate(work: Correlation) -> Launch:
    return partial(quietly, _correlate_in_tiles, work.dtype)


def _correlate_in_tiles(dtype: DType, out: HostArray, source: HostArray, weights: HostArray) -> None:
    (rows, columns), (reach_down, reach_across) = out.shape, (extent // 2 for extent in weights.shape)
    width = min(columns, max(_TILE_SIDE, _BLOCK // rows))
    height = _BLOCK // width
    for top, left in itertools.product(range(0, rows, height), range(0, columns, width)):
        tile = out[top : top + height, left : left + width]
        patch = np.zeros((tile.shape[0] + 2 * reach_down, tile.shape[1] + 2 * reach_across), dtype)
        inside = source[max(top - reach_down, 0) :, max(left - reach_across, 0) :]
        unpadded = patch[max(reach_down - top, 0) :, max(reach_across - left, 0) :]
        common = tuple(slice(min(pair)) for pair in zip(inside.shape, unpadded.shape, strict=True))
        unpadded[common] = inside[common]
        total = np.zeros(tile.shape, dtype)
        for (row, column), weight in np.ndenumerate(weights):
            total += dtype.type(weight) * patch[row : row + tile.shape[0], column : column + tile.shape[1]]
        tile[...] = total


def draw(work: Draw) -> Launch:
    rank, form = len(work.out.shape), work.distribution.numpy
    slots = [slot for slot, each in enumerate(work.parameters) if isinstance(each, Layout)]

    def changed(parameters: Sequence[Any], change: Callable[[HostArray], Any]) -> Sequence[Any]:
        return (
            [change(x) if slot in slots else x for slot, x in enumerate(parameters)] if slots else parameters
        )

    def fill(out: HostArray, key: Any, position: int, parameters: Sequence[Any]) -> None:
        if out.size <= _BLOCK:
            flat = changed(
                parameters, lambda x: x if x.ndim > out.ndim else x.astype(work.matrix_dtype).ravel()
            )
            out[...] = form(key, position, out.size, work.dtype, *flat).reshape(out.shape)
            return
        in_layer = out.size // len(out)
        layers = max(_BLOCK // in_layer, 1)
        for start in range(0, len(out), layers):
            part = slice(start, start + layers) if layers > 1 else start
            fill(out[part], key, position + start * in_layer, changed(parameters, itemgetter(part)))

    def run(out: HostArray, first: Any, second: Any, position: Any, *given: Any) -> None:
        spread = changed(given, lambda x: np.broadcast_to(x, out.shape + x.shape[rank:]))
        fill(out, (first, second), int(position), spread)

    return partial(quietly, run)
