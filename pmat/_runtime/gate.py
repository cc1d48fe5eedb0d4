"""The gate. Every op passes here, and the rules on backends, targets and overlap live nowhere else."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import DType, Promotable
from pmat._ir.failures import FAILURES, named_failure, named_failures
from pmat._ir.formulas import Formula, Later, unless_formulas
from pmat._ir.layout import Layout, Order, Shape, dense
from pmat._ir.program import Operand, Scalar
from pmat._ir.task import Prepared, Task
from pmat._native import extension
from pmat._process import journal, reproducibility
from pmat._runtime import foreign, transfer, watching
from pmat._runtime.matrix import PMAT, Matrix, allocator, counts, overlap, start_together, wrap
from pmat._runtime.shortcuts import Manner, blind, shortcut
from pmat._runtime.tracing import Pending, current_trace, recorder
from pmat.backends import _selection
from pmat.backends._interface import Backend


class Result(NamedTuple):
    shape: Shape
    dtype: DType
    order: Order
    operand_dtypes: tuple[DType, ...]
    """The dtype in which the op uses each operand."""


class Op(Hashable, Protocol):
    """An op that can be fused also has `work`, which is called as `prepare` is, for its `Task`.

    One that can be differentiated has a `derivative`, and if it reads its target a `derivative_of_target`.
    That takes the options, and so does `derivative_for`, which replaces a `derivative` that depends on them.
    """

    @property
    def name(self) -> str: ...

    @property
    def works_in_place(self) -> bool:
        """Whether the kernel is right when the target is, element for element, one of its inputs."""

    def infer(self, operands: Sequence[Operand], options: Any) -> Result:
        """Check the operands against the op's own rules, and describe the result."""

    def prepare(self, operands: Sequence[Operand], options: Any, result: Result, out: Layout) -> Prepared:
        """Describe the kernel. `out` is not empty, and its dtype may differ from the result's."""


class _Interned(type):
    __call__ = cache(type.__call__)


class NamedOp(metaclass=_Interned):
    """The base of an op whose record is its class and its name. Plans are found by its identity."""

    works_in_place = False

    def __init__(self, name: str) -> None:
        self.name = name


class _Plan(NamedTuple):
    """pmat/_native/gate.h reads its fields by position."""

    out: Layout
    allocate: Callable[[], Any]
    task: Task
    conversions: tuple[tuple[int, Callable[[Any], Any]], ...]
    """For each scalar operand, its position and its converter."""
    reads: tuple[tuple[int, Layout, bool], ...]
    """For each matrix operand, its position, its layout, and whether it may share the target's address."""


_mode = reproducibility.chosen
_SCALARS: dict[type, Scalar] = {
    int: Scalar(dtypes.INT64, weak=int),
    Formula: Scalar(dtypes.INT64, weak=int),
    float: Scalar(dtypes.FLOAT64, weak=float),
    complex: Scalar(dtypes.COMPLEX128, weak=complex),
    bool: Scalar(dtypes.BOOL),
    **{dtype.type: Scalar(dtype) for dtype in dtypes.SUPPORTED},
}


def promotable(operand: Operand) -> Promotable:
    return operand.weak if isinstance(operand, Scalar) and operand.weak else operand.dtype


def apply(
    op: Op, operands: Sequence[Any], target: Any = None, inplace: bool = False, options: Hashable = None
) -> PMAT:
    """Run `op`. In place means into the first operand."""
    if inplace:
        target = in_place_of(op.name, operands[0], target)
    if target is not None and not isinstance(target, PMAT):
        raise not_a_target(op.name, target)

    kinds: list[Any] = []
    arguments: list[Any] = []
    backend = None if target is None else target._layout.backend
    for operand in operands:
        if isinstance(operand, Matrix):
            kinds.append(operand._layout)
            arguments.append(operand._handle)
            backend = operand._layout.backend
        elif type(operand) in _SCALARS:
            kinds.append(type(operand))
            arguments.append(operand)
        else:
            return apply(op, tuple(_adopted(op.name, operands, target)), target, False, options)

    target_layout = None if target is None else target._layout
    plan = _any_plan(op, options, _mode.get(), backend or _selection.default(op.name), target_layout, *kinds)
    for position, convert in plan.conversions:
        arguments[position] = convert(arguments[position])

    trace, noted = recorder(), journal.current()
    try:
        if target is None:
            if trace is None:
                out = plan.allocate()
                counts.allocations += 1
            else:
                out = trace.new_buffer(plan.out)
            target = wrap(out, plan.out)
            if noted:
                noted.allocated(op.name, target)
        else:
            out = target._handle
            for position, source, may_coincide in plan.reads:
                data = arguments[position]
                if may_coincide and data is out:
                    continue
                if overlap(data, source, out, plan.out) and not (
                    may_coincide and start_together(data, out, source.backend)
                ):
                    journal.spoil()
                    detached = list(operands)
                    detached[position] = transfer.copied(op.name, operands[position])
                    return apply(op, detached, target, False, options)
        if watching.live:
            watching.notify(plan.task, out, arguments)
        if trace is None:
            plan.task.launch(out, *arguments)
        else:
            trace.record(plan.task, out, arguments)
    except FAILURES as error:
        _fail(plan, error)
    if noted:
        noted.applied(plan, target, operands, arguments)
    return target  # type: ignore[no-any-return]


def _fail(plan: _Plan, error: BaseException) -> NoReturn:
    if isinstance(error, FAILURES):
        raise named_failure(plan.task.name, plan.out, error) from error
    raise error


def in_place_of(name: str, x: Any, target: object) -> Any:
    """The target of a call with `inplace=True`."""
    if target is not None:
        raise ValueError(f"{name}: pass inplace=True or target=, not both")
    return x


def not_a_target(name: str, target: object) -> TypeError:
    return TypeError(f"{name}: can write only into a PMAT, not {type(target).__name__}")


def apply_each(op: Op, calls: Sequence[tuple[Sequence[Any], Any]], options: Hashable) -> None:
    """Run `op` on several pairs of operands and target as one op: nothing is written unless all are sound.

    Operands are matrices or scalars. The caller passes them through `apart_from` the targets first.
    """
    for operands, target in calls:
        kinds: list[Any] = [each._layout if isinstance(each, Matrix) else type(each) for each in operands]
        plan = _any_plan(op, options, _mode.get(), target._layout.backend, target._layout, *kinds)
        with named_failures(op.name):
            plan.task.compile()
    for operands, target in calls:
        apply(op, operands, target, False, options)


def can_hold_result(x: Matrix, op: Op, operands: Sequence[Any]) -> bool:
    """Whether a new result would have the very layout of `x`. Operands are matrices or scalars."""
    kinds: list[Any] = [each._layout if isinstance(each, Matrix) else type(each) for each in operands]
    own, new = x._layout, _plan(op, None, _mode.get(), x._layout.backend, None, *kinds).out
    return (own.dtype, own.shape, own.strides, own.writeable) == (new.dtype, new.shape, new.strides, True)


def apart_from(name: str, source: PMAT, targets: Sequence[Any]) -> PMAT:
    """`source`, or a copy of it if it overlaps any of the targets."""
    layout = source._layout
    for target in targets:
        if not isinstance(target, Matrix):
            raise not_a_target(name, target)
        check_one_backend(name, [layout, target._layout])
    return transfer.copied(name, source) if any(overlaps(source, each) for each in targets) else source


def overlaps(source: Matrix, target: Matrix) -> bool:
    """A shortcut serves only while they do not."""
    if overlap(source._handle, source._layout, target._handle, target._layout):
        journal.spoil()
        return True
    if noted := journal.current():
        noted.found_apart(source, target)
    return False


def _adopted(name: str, operands: Sequence[Any], target: Matrix | None) -> list[Any]:
    """The operands, with other libraries' arrays turned into scalars or matrices."""
    adopted = list(operands)
    arrays: dict[int, Any] = {}
    for position, operand in enumerate(operands):
        if isinstance(operand, Matrix | list | tuple) or (type(operand) is np.ndarray and operand.ndim):
            arrays[position] = operand
        elif type(operand) not in _SCALARS:
            matrix = foreign.wrapped(name, operand)
            if matrix.device_id is None and not matrix.ndim:
                adopted[position] = matrix.dtype.type(matrix._storage[()])
            else:
                arrays[position] = matrix._storage if matrix.device_id is None else matrix
    for position, matrix in zip(arrays, as_matrices(name, list(arrays.values()), target), strict=True):
        adopted[position] = matrix
    return adopted


def as_matrices(name: str, items: Sequence[Any], target: object = None) -> list[PMAT]:
    """The items as matrices on one backend. Host data goes to that of the others, or else to the default."""
    for item in items:
        if not isinstance(item, Matrix) or item._layout.backend is not items[0]._layout.backend:
            break
    else:
        return list(items)
    matrices = [foreign.wrapped(name, item) for item in items]
    is_host_data = [m is not item and m.device_id is None for m, item in zip(matrices, items, strict=True)]
    settled = [m for m, is_free in zip(matrices, is_host_data, strict=True) if not is_free]
    check_one_backend(name, [m._layout for m in settled])
    neighbour = settled[0] if settled else target
    backend = neighbour._layout.backend if isinstance(neighbour, Matrix) else _selection.default(name)
    return [
        transfer.copied(name, m, backend=backend) if is_free and m._layout.backend is not backend else m
        for m, is_free in zip(matrices, is_host_data, strict=True)
    ]


def as_matrix(name: str, item: Any, target: object = None) -> PMAT:
    return item if isinstance(item, PMAT) else as_matrices(name, [item], target)[0]


@lru_cache(maxsize=4096)
def _plan(
    op: Op, options: Hashable, mode: object, backend: Backend, target: Layout | None, *kinds: Any
) -> _Plan:
    """`mode` only keys the caches, so that a record may ask whether reproducible mode is on."""
    operands: list[Operand] = [_SCALARS.get(kind, kind) for kind in kinds]
    check_one_backend(op.name, [layout for layout in (*operands, target) if isinstance(layout, Layout)])
    result = op.infer(operands, options)
    if target is not None:
        _check_target(op.name, result, target)
    out = target or dense(backend, result.dtype, result.shape, result.order)
    allocate = allocator(op.name, out)

    conversions, reads = [], []
    for position, (operand, dtype) in enumerate(zip(operands, result.operand_dtypes, strict=True)):
        if isinstance(operand, Scalar):
            convert = dtypes.scalar_converter(op.name, promotable(operand), dtype)
            conversions.append((position, partial(Later, convert) if kinds[position] is Formula else convert))
            operands[position] = Scalar(dtype)
        elif isinstance(operand, Layout) and operand.size and out.size:
            reads.append((position, operand, op.works_in_place and _steps_alike(operand, out)))
    prepare = partial(op.prepare, operands, options, result, out) if out.size else lambda: do_nothing
    work = op.work(operands, options, result, out) if hasattr(op, "work") else None
    task = Task(
        op.name, out, operands, prepare, work, origin=(op, options), is_reproducible=reproducibility.is_on()
    )
    return _Plan(out, allocate, task, tuple(conversions), tuple(reads))


_any_plan = unless_formulas(_plan)


def forget_plans() -> None:
    _plan.cache_clear()


def do_nothing(*arguments: Any) -> None:
    pass


def _steps_alike(source: Layout, out: Layout) -> bool:
    return source.dtype == out.dtype and source.broadcast_strides(out.shape) == out.strides


def check_one_backend(name: str, layouts: Sequence[Layout]) -> None:
    for layout in layouts:
        if layout.backend is not layouts[0].backend:
            raise ValueError(
                f"{name}: the matrices are on different backends, {layouts[0].backend.name} and "
                f"{layout.backend.name}; move one with .to()"
            )


def check_destination(name: str, result: Layout, target: object) -> None:
    """The rules for a target, applied to a result that exists already."""
    if not isinstance(target, Matrix):
        raise not_a_target(name, target)
    check_one_backend(name, [result, target._layout])
    _check_target(name, result, target._layout)


def _check_target(name: str, result: Result | Layout, target: Layout) -> None:
    if target.shape != result.shape:
        raise ValueError(f"{name}: the result has shape {result.shape}, but the target has {target.shape}")
    check_writable(name, result.dtype, target)


def check_writable(name: str, dtype: DType, target: Layout) -> None:
    if not np.can_cast(dtype, target.dtype, "same_kind"):
        raise TypeError(
            f"{name}: cannot write {dtype} values into a {target.dtype} target; "
            "use a target of a wider kind, or convert with astype()"
        )
    if not target.writeable:
        raise ValueError(f"{name}: the target is read-only, or repeats its elements; write into a copy()")


if extension is not None and not TYPE_CHECKING:
    _variables = _mode, _selection.chosen_for_context, current_trace, journal.variable
    extension.connect(
        (apply, _plan, _fail, _SCALARS), (Matrix, Pending, counts, overlap), (*_variables, watching.live)
    )
    for _variable in _variables:  # Every call reads these, and Python remembers only where it has set one.
        _variable.set(_variable.get())
    apply = shortcut(blind(extension.apply), Manner.GATE)
