"""Wraps a backend's `prepare`, so that each launch is compared with plain NumPy.

A launch's operands are copied to the host before it runs, and its outputs afterwards. The copies are not
matrices and take no kernel, so they show in no count and change no result.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, cast

import numpy as np

from pmat._ir import kernels as ir
from pmat._ir.dtypes import HostArray, quietly
from pmat._ir.kernels import Launch, Work
from pmat._ir.layout import Layout, dense
from pmat._ir.program import Operand, Positions
from pmat._ir.task import Task
from pmat._process import reproducibility
from pmat.backends._checking import factorisations, fourier, lines, report, steps, twins
from pmat.backends._checking.expected import Expected, exactly
from pmat.backends._interface import Backend, DeviceBackend
from pmat.backends._numpy.backend import NumpyBackend
from pmat.backends._numpy.plain import equal_segments
from pmat.errors import ParityError

PLAIN = NumpyBackend(jit=False)

_running: ContextVar[Task | None] = ContextVar("pmat_checked_task", default=None)


def _copy_with_strides(layout: Layout, data: Any) -> HostArray:
    backend, (low, high) = layout.backend, layout.byte_bounds()
    span = np.empty(high - low, np.uint8)
    source = backend.view(data, dense(backend, span.dtype, span.shape), low)
    if isinstance(backend, DeviceBackend):
        backend.download(source, span)
    else:
        span[...] = source
    return np.ndarray(layout.shape, layout.dtype, span, -low, layout.byte_strides())


def _host_copy(layout: Layout, data: Any) -> HostArray:
    """An axis that is broadcast is cut to extent 1."""
    is_on_device = isinstance(layout.backend, DeviceBackend)
    array = _copy_with_strides(layout, data) if is_on_device else layout.backend.view(data, layout, 0)
    return np.array(array[(*(slice(None if stride else 1) for stride in layout.strides), ...)])


def _value(operand: Operand, argument: Any) -> Any:
    if isinstance(operand, Layout):
        return np.broadcast_to(_host_copy(operand, argument), operand.shape)
    if isinstance(operand, Positions):
        strides = operand.broadcast_strides(operand.shape)
        return sum(index * stride for index, stride in zip(np.indices(operand.shape), strides, strict=True))
    return np.asarray(argument, operand.dtype)[()]


def _map(work: ir.Map, _: None, *arguments: Any) -> list[Expected]:
    program = work.program
    values = steps.evaluate(program.steps, arguments[: len(program.inputs)], work.out.shape, ())
    stored = [(program.result, program.dtype), *program.extras]
    return [steps.cast(values[index], dtype) for index, dtype in stored]


def _fused_lines(work: ir.Fusion, _: None, *arguments: Any) -> list[Expected]:
    values = steps.evaluate(work.steps, arguments[: len(work.inputs)], work.operands[0].shape, work.axes)
    return [values[index] for index, _ in work.outputs]


def _along_lines(work: ir.LineWork, _: None, source: HostArray, *ddof: Any) -> list[Expected]:
    result = lines.eager(work.function, work.dtype, source, work.axes, *map(float, ddof))
    return [steps.cast(result, work.out.dtype)]


def _segments(work: ir.Segments, _: None, source: HostArray, starts: HostArray) -> list[Expected]:
    whole = [np.empty(work.out.shape, dtype) for dtype in (*[work.dtype] * 3, bool)]
    is_point = True
    for key, values in equal_segments(work, source, starts):
        part = lines.eager(work.function, work.dtype, values, (source.ndim,), 0.0)
        is_point = part.is_point
        for array, found in zip(whole, (part.value, part.low, part.high, part.undecided), strict=True):
            array[key] = found
    return [steps.cast(exactly(whole[0]) if is_point else Expected(*whole), work.out.dtype)]


def _exact(work: Work, *values: Any) -> list[Expected]:
    arguments = list(values)
    for slot in work.written_slots:
        old, out = values[slot], work.operands[slot]
        arguments[slot] = np.empty(out.shape, out.dtype) if old is None else np.array(old)
    PLAIN.prepare(work)(*arguments)
    return [exactly(arguments[slot]) for slot in work.written_slots]


CHECKS: dict[type[Work], Callable[..., list[Expected]]] = {
    **dict.fromkeys(PLAIN.kernels, _exact),
    ir.Map: _map,
    ir.Reduce: _along_lines,
    ir.Scan: _along_lines,
    ir.Segments: _segments,
    ir.Fusion: _fused_lines,
    ir.Fourier: lambda work, _, x: [fourier.bounded(work.transform, x, *_exact(work, None, x))],
    ir.Factorisation: lambda work, *values: factorisations.judged(work, values, _exact(work, *values)),
    ir.Convolution: lambda work, _, *values: [lines.convolution(work.start, work.out.size, *values)],
    ir.Matmul: lambda work, *values: [lines.product(*values)],
}
"""From the work and its operands' values to its outputs'. An output that is not read has the value None."""


def _checked(prepare: Callable[[Work], Launch], work: Work) -> Launch:
    launch, operands = prepare(work), work.operands
    outs = {slot: cast(Layout, operands[slot]) for slot in work.written_slots}
    unread = () if work.reads_target else outs
    twin = twins.Twin(work) if reproducibility.is_on() else None

    def judge(arguments: tuple[Any, ...], expectations: list[Expected], source: str) -> None:
        for (slot, out), expected in zip(outs.items(), expectations, strict=True):
            if disagreement := quietly(report.compare, _value(out, arguments[slot]), expected, source):
                task = _running.get() or Task(type(work).__name__.lower(), out, (), lambda: launch)
                raise _error(task, disagreement, source)

    def checked_launch(*arguments: Any) -> None:
        pairs = list(zip(operands, arguments, strict=True))
        values = [None if slot in unread else _value(*pair) for slot, pair in enumerate(pairs)]
        copies = [_copy_with_strides(x, y) if isinstance(x, Layout) else y for x, y in pairs] if twin else []
        launch(*arguments)
        if isinstance(work, ir.Factorisation):  # Many results are right, so the kernel's own are judged.
            values = list(map(_value, operands, arguments))
        judge(arguments, quietly(CHECKS[type(work)], work, *values), "plain NumPy")
        if twin:
            judge(arguments, twin.outputs(copies), twins.NAME)

    return checked_launch


def _error(task: Task, disagreement: report.Disagreement, source: str) -> ParityError:
    out, is_whole = task.out, np.prod(disagreement.shape) == task.out.size
    operands = [f"{each.dtype} {each.shape}" for each in task.operands if isinstance(each, Layout)]
    # Some ops launch a kernel for each part of their result, or to convert an operand.
    part = "" if is_whole else f", in a part of shape {disagreement.shape}"
    return ParityError(
        f"{task.name}: the {out.backend.name} backend disagrees with {source} beyond the contract\n"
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
    vars(backend).update(prepare=partial(_checked, backend.prepare), on_behalf_of=_on_behalf_of)
    # Each kernel is launched whole, and by itself.
    for method in (Backend.record, Backend.divisible, Backend.general):
        vars(backend)[method.__name__] = partial(method, backend)
