"""A gather, written as an elementwise program, so that it needs no kernel of its own on either backend."""

from collections.abc import Callable
from typing import TypeVar

from pmat._ir.dtypes import INT64, UINT64
from pmat._ir.kernels import Gather, Launch, Map
from pmat._ir.program import Function, Positions, Program, Scalar, Step
from pmat.backends import _render

_Target = TypeVar("_Target")


def gather(map: Callable[[_Target, Map], Launch], target: _Target, work: Gather) -> Launch:
    """`map` is a backend's plan for elementwise work, and `target` its toolchain or device."""
    table, axis, indices, out = work.table, work.axis, work.indices, work.picked
    before, after = table.strides[:axis], table.strides[axis + 1 :]
    spread_indices = indices.viewed(out.shape, (*[0] * len(before), *indices.strides, *[0] * len(after)))
    other_offsets = Positions(out.shape, (*before, *[0] * len(indices.shape), *after))
    # The table travels as a bare address, since the kernel does not walk it.
    operands = (Scalar(UINT64), spread_indices, other_offsets, Scalar(INT64), Scalar(INT64))

    element = _render.type_name(table.dtype)
    code = f"((const pm::Stored<{element}>*){{0}})[pm::wrap_index({{1}}, {{3}}) * {{4}} + {{2}}]"
    step = Step(Function("gather", _never, code), (0, 1, 2, 3, 4), (UINT64, *[INT64] * 4), table.dtype)
    launch = map(
        target, Map(Program(tuple(each.dtype for each in operands), (step,), out.dtype), operands, out)
    )
    extent, stride = table.shape[axis], table.strides[axis]
    return lambda data, source, chosen: launch(data, source, chosen, 0, extent, stride)


def _never() -> None:
    raise NotImplementedError("plain NumPy has a gather of its own")
