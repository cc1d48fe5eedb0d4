"""Every kind of kernel on NumPy alone. Large work goes block by block, so temporaries stay small."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import QUIET, HostArray, quietly
from pmat._ir.kernels import Crop, Fusion, Launch, LineWork, Lookup, Scatter
from pmat._ir.layout import Layout, Shape
from pmat._ir.program import Operand, Positions, Program, evaluate
from pmat._native import extension

_BLOCK = 1 << 14  # Elements. The temporaries of a few steps then stay in cache.
_BLOCK_OF_LINES = 1 << 16


def as_one_call(program: Program, operands: Sequence[Operand]) -> Launch | None:
    """A launch that needs no temporary, if NumPy has one function for the whole program."""
    is_simple = not program.extras and program.result in (-1, len(operands) + len(program.steps) - 1)
    if (
        is_simple
        and not program.steps
        and len(operands) == 1
        and not dtypes.saturates(program.inputs[0], program.dtype)
    ):
        return lambda data, source: quietly(np.copyto, data, source, "unsafe")
    if is_simple and len(program.steps) == 1 and not any(isinstance(each, Positions) for each in operands):
        step = program.steps[0]
        ufunc = step.function.numpy
        if isinstance(ufunc, np.ufunc) and step.arguments == tuple(range(len(operands))):
            if step.dtype.kind == "f" and program.inputs != step.argument_dtypes:
                ufunc = partial(ufunc, dtype=step.dtype)  # Left to itself, NumPy might choose float16.
            if extension:
                return partial(extension.call_ufunc, QUIET, ufunc)
            if len(operands) == 1:
                return lambda data, x: quietly(ufunc, x, data)
            return lambda data, x, other: quietly(ufunc, x, other, data)
    return None


def map(program: Program, operands: Sequence[Operand]) -> Launch:
    return partial(quietly, _map_in_blocks, program, operands)


def _store(results: list[Any], places: list[HostArray]) -> None:
    if len(results) > 1:  # A result may be a view of an input that another result overwrites.
        results = [np.array(result) for result in results]
    for result, place in zip(results, places, strict=True):
        place[...] = dtypes.cast(result, place.dtype)


def _map_in_blocks(program: Program, operands: Sequence[Operand], out: HostArray, *arguments: Any) -> None:
    arrays = [
        None if isinstance(operand, Positions) else np.broadcast_to(argument, out.shape)
        for operand, argument in zip(operands[: len(program.inputs)], arguments, strict=False)
    ]
    outs, stored = (out, *arguments[len(arrays) :]), (program.result, *(value for value, _ in program.extras))
    for block in _blocks(out, range(out.ndim), _BLOCK):
        values = [_positions(out.shape, block) if array is None else array[block] for array in arrays]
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
        for block in _blocks(largest, kept, _BLOCK):
            parts = [
                part(operand, each, block) for operand, each in zip(fusion.operands, arguments, strict=True)
            ]
            inputs = parts[1 : len(fusion.inputs) + 1]
            values = evaluate(fusion.steps, inputs, largest[block].shape, fusion.axes)
            _store(
                [values[index] for index, _ in fusion.outputs], [parts[slot] for slot in fusion.written_slots]
            )

    return partial(quietly, run)


def _positions(shape: Shape, block: tuple[Any, ...]) -> Any:
    ranges = (range(extent)[part] for extent, part in zip(shape, block, strict=False))
    return np.ravel_multi_index(np.ix_(*(np.arange(each.start, each.stop) for each in ranges)), shape)


def _blocks(array: HostArray, axes: Sequence[int], size: int) -> Iterable[tuple[Any, ...]]:
    """Indices that cut `array` along `axes`, slowest first, into blocks of about `size` elements."""
    if array.size <= size:
        return [(*[slice(None)] * array.ndim, ...)]

    def cut(block: list[slice], elements: int, remaining: list[int]) -> Iterator[tuple[Any, ...]]:
        if elements <= size or not remaining:
            yield (*block, ...)
            return
        axis, *others = remaining
        in_layer = elements // array.shape[axis]
        layers = max(size // in_layer, 1)
        for start in range(0, array.shape[axis], layers):
            block[axis] = slice(start, start + layers)
            yield from cut(block, layers * in_layer, others)

    return cut(
        [slice(None)] * array.ndim, array.size, sorted(axes, key=lambda axis: -abs(array.strides[axis]))
    )


def along_lines(work: LineWork) -> Launch:
    kept = [axis for axis in range(len(work.source.shape)) if axis not in work.axes]

    def run(out: HostArray, source: HostArray, *parameters: float) -> None:
        out = out.reshape(work.out.shape)
        for block in _blocks(source, kept, _BLOCK_OF_LINES):
            result = work.function.numpy(source[block], work.axes, *parameters)
            out[block] = dtypes.cast(result, work.dtype)

    def run_at_once(out: HostArray, source: HostArray, *parameters: float) -> None:
        out[...] = dtypes.cast(work.function.numpy(source, work.axes, *parameters), work.dtype).reshape(
            out.shape
        )

    return partial(quietly, run if work.source.size > _BLOCK_OF_LINES else run_at_once)


def gather(lookup: Lookup) -> Launch:
    before, rank = (slice(None),) * lookup.axis, len(lookup.indices.shape)

    def run(out: HostArray, table: HostArray, indices: HostArray) -> None:
        # Not `np.take`, which first copies the whole of a table that is not in C order.
        for block in _blocks(out, range(lookup.axis, lookup.axis + rank), _BLOCK_OF_LINES):
            out[block] = table[(*before, indices[block[lookup.axis : lookup.axis + rank]])]

    return partial(quietly, run)


def scatter(work: Scatter) -> Launch:
    count = work.indices.shape[-1]
    chunk = max(_BLOCK * work.indices.size // work.picked.size, 1)

    def run(table: HostArray, indices: HostArray, values: HostArray, alpha: Any) -> None:
        values = np.broadcast_to(values, work.picked.shape)
        if work.axis:
            table, values = table.T, values.T
        for step in np.ndindex(indices.shape[:-1]):
            for begin in range(0, count, chunk):
                part = (*step, slice(begin, begin + chunk))
                products = np.multiply(alpha, values[part], dtype=work.product_dtype)
                np.add.at(table, indices[part].astype(np.intp), products)

    return partial(quietly, run)


def translate(crop: Crop) -> Launch:
    width, far = crop.source_width, crop.source_width + crop.target_width

    def coordinates(offsets: HostArray) -> HostArray:
        """For each target row or column, and each image, the source row or column."""
        shifts = dtypes.cast(np.clip(offsets.astype(np.float64), -far, far), dtypes.INT64)
        return np.add.outer(np.arange(crop.target_width) + crop.pad, shifts)

    def run(out: HostArray, source: HostArray, off_x: HostArray, off_y: HostArray, fill: Any) -> None:
        channels = np.arange(crop.channels)[:, None]
        for block in _blocks(out, [1], _BLOCK_OF_LINES):
            rows = coordinates(off_x.reshape(-1)[block[1]])[:, None, None]
            columns = coordinates(off_y.reshape(-1)[block[1]])[None, :, None]
            inside = (rows >= 0) & (rows < width) & (columns >= 0) & (columns < width)
            pixels = np.where(inside, rows * width + columns, 0) * crop.channels + channels
            values = source[block][pixels, np.arange(pixels.shape[-1])]
            out[block] = np.where(inside, values, fill).reshape(len(out), -1)

    return partial(quietly, run)
