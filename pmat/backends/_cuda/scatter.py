"""The plan for scatter-add: sort the updates, then add them."""

from __future__ import annotations

from typing import Any

from pmat._ir.kernels import Launch, Scatter
from pmat._ir.program import Scalar
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._geometry import pieces
from pmat.backends._render import template, type_name

_THREADS = 256
_WAYS = 8  # Runs merged in one pass. More save launches, and cost searches.
_UPDATE_BYTES = 16
_INDEX = "pm::i64"


def scatter(device: Device, work: Scatter) -> Launch:
    slices, count = _geometry.slices(work), work.indices.size
    updates, length = Parameter("pm::Update*", "Q"), Parameter(_INDEX, "q")

    words = [count, slices.count, *kernel.extents((axis.extent for axis in slices.indices), _INDEX)]
    words += [axis.strides[side] for side in (0, 1) for axis in slices.indices]
    indices = Parameter(f"const {type_name(work.indices.dtype)}*", "Q")
    blocks = pieces(count, _THREADS)
    entries = [
        Entry(
            template("pm::sort_runs", _THREADS),
            [Parameter("pm::Indices", fixed=words), updates, indices],
            _THREADS,
            blocks,
        ),
        Entry(template("pm::merge_runs", _WAYS), [updates, updates, length, length], _THREADS, blocks),
    ]

    width = slices.within.extent
    words = [count, count * width, slices.stride, *slices.within.strides]
    words += kernel.extents([width, count] if slices.lie_together else [count, width], _INDEX)
    table, values = (
        Parameter(f"pm::Stored<{type_name(each.dtype)}>*", "Q") for each in (work.table, work.picked)
    )
    alpha = Parameter(
        f"pm::Word<{type_name(work.product_dtype)}>", _render.word_format(Scalar(work.product_dtype))
    )
    call = template("pm::add_sorted", _render.scaled_add(work), slices.lie_together)
    parameters = [Parameter("pm::Slices", fixed=words), table, updates, values, alpha]
    entries.append(Entry(call, parameters, _THREADS, pieces(count * width, _THREADS)))

    sort, merge, add = kernel.launchers(device, "gpu/scatter.cuh", entries)
    scratch = device.pool.allocator(count * _UPDATE_BYTES)

    def launch(target: Pointer, chosen: Pointer, source: Pointer, scale: Any) -> None:
        runs, run_length = scratch(), _THREADS
        sort(runs, chosen)
        while run_length < count:
            merged = scratch()
            merge(merged, runs, count, run_length)
            runs, run_length = merged, run_length * _WAYS
        add(target, runs, source, scale)

    return launch
