"""Wraps a backend's kernel methods, so that each launch is compared with plain NumPy.

A launch's operands are copied to the host before it runs, and its outputs afterwards. The copies are not
matrices and take no kernel, so they show in no count and change no result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from pmat._ir.dtypes import DType, HostArray, quietly
from pmat._ir.kernels import Correlation, Crop, Fusion, Launch, LineWork, Lookup, Scatter
from pmat._ir.layout import Layout, dense
from pmat._ir.program import Function, Operand, Positions, Program, Scalar
from pmat._ir.task import Task
from pmat.backends._checking import lines, report, steps
from pmat.backends._checking.expected import Expected, exactly
from pmat.backends._interface import Backend, DeviceBackend
from pmat.backends._numpy.backend import NumpyBackend
from pmat.errors import ParityError

PLAIN = NumpyBackend(jit=False)

_running: ContextVar[Task | None] = ContextVar("pmat_checked_task", default=None)


class _Check(NamedTuple):
    layouts: Sequence[Operand | None]
    """One for each argument of the launch. None is for a number, or for a target that is not read."""
    expect: Callable[..., Sequence[Expected]]
    """From the arguments' values to those of the outputs."""
    outputs: Sequence[tuple[int, Layout]]
    """Where each output stands among the arguments."""


def _host_copy(layout: Layout, data: Any) -> HostArray:
    """An axis that is broadcast is cut to extent 1."""
    backend = layout.backend
    if isinstance(backend, DeviceBackend):
        low, high = layout.byte_bounds()
        span = np.empty(high - low, np.uint8)
        backend.download(backend.view(data, dense(backend, span.dtype, span.shape), low), span)
        array: HostArray = np.ndarray(layout.shape, layout.dtype, span, -low, layout.byte_strides())
    else:
        array = backend.view(data, layout, 0)
    return np.array(array[(*(slice(None if stride else 1) for stride in layout.strides), ...)])


def _value(operand: Operand | None, argument: Any) -> Any:
    if isinstance(operand, Layout):
        return np.broadcast_to(_host_copy(operand, argument), operand.shape)
    if isinstance(operand, Positions):
        strides = operand.broadcast_strides(operand.shape)
        return sum(index * stride for index, stride in zip(np.indices(operand.shape), strides, strict=True))
    return np.asarray(argument, operand.dtype) if isinstance(operand, Scalar) else argument


def _map(program: Program, operands: Sequence[Operand], out: Layout) -> _Check:
    count = len(program.inputs)
    stored = [(program.result, program.dtype), *program.extras]
    extras = [
        (slot, each) for slot, each in enumerate(operands[count:], count + 1) if isinstance(each, Layout)
    ]

    def expect(_: Any, *arguments: Any) -> list[Expected]:
        values = steps.evaluate(program.steps, arguments[:count], out.shape, ())
        return [steps.cast(values[index], dtype) for index, dtype in stored]

    return _Check([None, *operands[:count], *[None] * len(extras)], expect, [(0, out), *extras])


def _fused_lines(fusion: Fusion) -> _Check:
    indices, outs = zip(*fusion.outputs, strict=True)

    def expect(_: Any, *arguments: Any) -> list[Expected]:
        values = steps.evaluate(fusion.steps, arguments[: len(fusion.inputs)], outs[0].shape, fusion.axes)
        return [values[index] for index in indices]

    layouts = [None, *fusion.inputs, *[None] * (len(outs) - 1)]
    return _Check(layouts, expect, list(zip(fusion.written_slots, outs, strict=True)))


def _along_lines(work: LineWork) -> _Check:
    def expect(_: Any, source: HostArray, *ddof: float) -> list[Expected]:
        return [steps.cast(lines.eager(work.function, work.dtype, source, work.axes, *ddof), work.out.dtype)]

    return _Check([None, work.source], expect, [(0, work.out)])


def _matmul(left: Layout, right: Layout, out: Layout) -> _Check:
    return _Check([out, left, right], lambda *values: [lines.product(*values)], [(0, out)])


def _exact(plain: Launch, out: Layout, *inputs: Layout, reads_target: bool = False) -> _Check:
    def expect(old: Any, *arguments: Any) -> list[Expected]:
        result = np.array(old) if reads_target else np.empty(out.shape, out.dtype)
        plain(result, *arguments)
        return [exactly(result)]

    return _Check([out if reads_target else None, *inputs], expect, [(0, out)])


def _gather(lookup: Lookup) -> _Check:
    return _exact(PLAIN.gather(lookup), lookup.picked, lookup.table, lookup.indices)


def _scatter(work: Scatter) -> _Check:
    return _exact(PLAIN.scatter(work), work.table, work.indices, work.picked, reads_target=True)


def _translate(crop: Crop, source: Layout, offsets: tuple[Layout, Layout], out: Layout) -> _Check:
    return _exact(PLAIN.translate(crop, source, offsets, out), out, source, *offsets)


def _correlate(work: Correlation) -> _Check:
    return _exact(PLAIN.correlate(work), work.out, work.source, work.weights)


def _draw(distribution: Function, dtype: DType, operands: Sequence[Operand], out: Layout) -> _Check:
    return _exact(PLAIN.draw(distribution, dtype, operands, out), out)


CHECKS: dict[str, Callable[..., _Check]] = {
    "map": _map,
    "reduce": _along_lines,
    "scan": _along_lines,
    "fused_lines": _fused_lines,
    "gather": _gather,
    "scatter": _scatter,
    "matmul": _matmul,
    "translate": _translate,
    "correlate": _correlate,
    "draw": _draw,
}
"""For each kernel method of a backend, a function of the same arguments."""


def _checked(kind: str, method: Callable[..., Launch]) -> Callable[..., Launch]:
    def prepare(*description: Any) -> Launch:
        launch, check = method(*description), CHECKS[kind](*description)

        def checked_launch(*arguments: Any) -> None:
            values = [*map(_value, check.layouts, arguments), *arguments[len(check.layouts) :]]
            launch(*arguments)
            expectations = quietly(lambda: list(check.expect(*values)))
            for (slot, out), expected in zip(check.outputs, expectations, strict=True):
                actual = np.broadcast_to(_host_copy(out, arguments[slot]), out.shape)
                if disagreement := quietly(report.compare, actual, expected):
                    raise _error(_running.get() or Task(kind, out, (), lambda: launch), disagreement)

        return checked_launch

    return prepare


def _error(task: Task, disagreement: report.Disagreement) -> ParityError:
    out, is_whole = task.out, np.prod(disagreement.shape) == task.out.size
    operands = [f"{each.dtype} {each.shape}" for each in task.operands if isinstance(each, Layout)]
    # Some ops launch a kernel for each part of their result, or to convert an operand.
    part = "" if is_whole else f", in a part of shape {disagreement.shape}"
    return ParityError(
        f"{task.name}: the {out.backend.name} backend disagrees with plain NumPy beyond the contract\n"
        f"  operands: {', '.join(operands) or 'no matrices'}; result: {out.dtype} {out.shape}\n"
        f"  wrong{part}: {disagreement.words(out.shape if is_whole else disagreement.shape)}\n"
        f"  called from {report.users_line()}"
    )


def _on_behalf_of(task: Task, launch: Launch) -> Launch:
    def named_launch(*arguments: Any) -> object:
        token = _running.set(task)
        try:
            return launch(*arguments)
        finally:
            _running.reset(token)

    return named_launch


def install(backend: Backend) -> None:
    """Call before the backend has prepared any kernel."""
    vars(backend).update({kind: _checked(kind, getattr(backend, kind)) for kind in CHECKS})
    vars(backend).update(on_behalf_of=_on_behalf_of)
