"""A kernel's entry point. Its C++ parameters and their packing come from one list, so they always agree."""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from pmat._ir.dtypes import DType
from pmat._ir.kernels import Launch
from pmat._ir.program import Function, Operand, Scalar
from pmat.backends import _render
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.launching import Given, Kernel, Launcher, Node, addresses_match, demanding
from pmat.backends._geometry import Axis

MOST_BLOCKS = 2**31 - 1
"""CUDA's limit on a grid. Every kernel strides over its grid, so any number of blocks is right."""

PACK_BYTES = 16
"""The widest load."""


class Parameter(NamedTuple):
    type: str
    varying: str = ""
    """The `struct` format of the word that changes from launch to launch, if there is one. It comes first."""
    fixed: Sequence[int] = ()
    is_written: bool = False
    """Whether the kernel writes through it. The first varying word is always taken to be written."""


def parameter(operand: Operand) -> Parameter:
    """A bare pointer to an array, or a scalar."""
    form = "pm::Word<{}>" if isinstance(operand, Scalar) else "pm::Stored<{}>*"
    return Parameter(form.format(_render.type_name(operand.dtype)), _render.word_format(operand))


class Entry(NamedTuple):
    call: str
    """The device function that gets the parameters."""
    parameters: Sequence[Parameter]
    threads: int
    blocks: int


def launchers(
    device: Device,
    header: str,
    entries: Sequence[Entry],
    functions: Iterable[Function] = (),
    definitions: str = "",
) -> list[Launch]:
    """Compile the entries as one module. Each launch takes its varying words, as pointers and numbers."""
    entry_points = "".join(_entry_point(f"pm_kernel_{number}", each) for number, each in enumerate(entries))
    source = f"{_render.includes(header, functions)}\n{definitions}{entry_points}"
    # With names of their own, a profiler tells kernels apart, and one image can hold several modules.
    stem = f"pm_kernel_{zlib.crc32(source.encode()):08x}_"
    source = source.replace("pm_kernel_", stem)
    return [_launcher(device, device.function(source, f"{stem}{n}"), each) for n, each in enumerate(entries)]


def _entry_point(name: str, entry: Entry) -> str:
    names = [f"p{index}" for index in range(len(entry.parameters))]
    declared = ", ".join(f"{each.type} {name}" for each, name in zip(entry.parameters, names, strict=True))
    return (
        f'\nextern "C" __global__ void __launch_bounds__({entry.threads}) {name}({declared}) {{\n'
        f"    {entry.call}({', '.join(names)});\n}}\n"
    )


def _launcher(device: Device, function: int, entry: Entry) -> Launch:
    arguments, gaps, written = b"", list[tuple[int, DType]](), {0}
    for each in entry.parameters:
        if each.varying:
            if each.is_written:
                written.add(len(gaps))
            gaps.append((len(arguments), dtype := np.dtype(np.dtype(each.varying[0]).name)))
            arguments += bytes(max(dtype.itemsize, 8))
        arguments += _render.words(each.fixed)
    blocks = min(entry.blocks, MOST_BLOCKS)
    kernel = Kernel(function, blocks, entry.threads, arguments, tuple(gaps))

    def in_order(launcher: Launcher, values: Sequence[Any]) -> None:
        device.send(partial(launcher.send, values), values, written, kernel)

    return Launcher(device.port, (Node(kernel, [*map(Given, range(len(gaps)))]),), 0, in_order)


def index_type(size: int, axes: Iterable[Axis]) -> str:
    """The narrowest integer for a flat index below `size`, and for every operand's offsets along `axes`."""
    reaches = ([(axis.extent - 1) * abs(stride) for stride in axis.strides] for axis in axes)
    return _render.index_type(max(size, *map(sum, zip(*reaches, strict=True))))


def extents(sizes: Iterable[int], index: str) -> list[int]:
    """The words of an `Extents`: for each size, the multiplier and shift that divide an `index` by it."""
    bits = 32 if index == "pm::i32" else 64
    words = []
    for size in sizes:
        shift = (size - 1).bit_length()
        words += [size, ((2**shift - size) << bits) // size + 1, shift]
    return words


def product_walk(axes: Sequence[Axis], index: str = "pm::i64", scale: int = 1) -> Parameter:
    """The `Walk` of a product's target and factors."""
    words = [math.prod(axis.extent for axis in axes), *extents((axis.extent for axis in axes), index)]
    words += [scale * axis.strides[operand] for operand in range(3) for axis in axes]
    return Parameter(_render.template("pm::Walk", len(axes)), fixed=words)


def packs_evenly(axes: Sequence[Axis], operand: int, width: int) -> bool:
    """Whether the operand's elements lie side by side along the first axis, in rows of whole packs."""
    first, *others = axes
    return (
        first.strides[operand] == 1
        and first.extent % width == 0
        and all(axis.strides[operand] % width == 0 for axis in others)
    )


def by_alignment(build: Callable[[int], Launch], width: int, packed: Mapping[int, int]) -> Launch:
    """A launch that uses packs of `width` when the addresses are aligned for them, else single elements.

    `build` makes the launch for a width. `packed` maps the position of each operand that moves
    in packs to its element size. A plan knows strides but not addresses, so this is decided at each launch.
    """
    if width == 1:
        return build(1)
    aligned = build(width)  # The usual case is compiled now, so that a fused call can fail before it writes.
    unaligned = cache(lambda: build(1))
    demands = demanding((position, width * itemsize - 1, 0) for position, itemsize in packed.items())
    return lambda *values: (aligned if addresses_match(demands, *values) else unaligned())(*values)
