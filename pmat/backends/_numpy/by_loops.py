"""Work that has no built-in loop, until its kernel is compiled, or on a machine with no compiler.

It goes one block at a time, and one step at a time, through the loops that there are. Operands that those
cannot walk are copied first. No result depends on layout or on fusion, so the bits are a compiled kernel's.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pmat._ir.dtypes import DType
from pmat._ir.kernels import (
    Convolution,
    Factorisation,
    Fusion,
    Launch,
    LineWork,
    Map,
    Matmul,
    Reduce,
    Scan,
    Work,
)
from pmat._ir.layout import Layout, Shape, broadcast_shape, dense, dense_strides, strided
from pmat._ir.program import LineFunction, Program, Scalar, Step
from pmat.backends._numpy import plain
from pmat.backends._numpy.launching import ELEMENTS_FOR_EACH_THREAD

_Value: TypeAlias = Layout | Scalar

_MOST_THREADS = 16  # With more, a block's values would not stay in cache.


class NotBuiltError(Exception):
    """A planner asked for this kernel, which is not built in and cannot be compiled, or not yet."""


class Means(NamedTuple):
    loop: Callable[[Work], Launch | None]
    """A launch, if the work has a loop."""
    numpy: Callable[[Work], Launch]
    lacks: Callable[[str], None]
    """It is told of work that will have NumPy's bits, where those differ."""
    threads: int


class _Steps(NamedTuple):
    """Any work that walks elements or lines. Its inputs follow the first target among its operands."""

    inputs: int
    steps: Sequence[Step]
    results: Sequence[int]
    axes: Shape = ()
    kind: type[LineWork] = Reduce


def prepare(work: Work, means: Means) -> Launch:
    if isinstance(work, Fusion):
        steps = _Steps(len(work.inputs), work.steps, [value for value, _ in work.outputs], work.axes)
    elif isinstance(work, Map) and _is_worth_blocks(work):
        program = work.program
        steps = _Steps(
            len(program.inputs), program.steps, [program.result, *(value for value, _ in program.extras)]
        )
    elif isinstance(work, (Reduce, Scan)) and work.function.rounds(work.dtype):
        types = [each.dtype for each in work.operands[1:]]
        step = Step(work.function, (*range(len(types)),), (*types,), work.dtype)
        steps = _Steps(len(types), [step], [-1], work.axes, type(work))
    else:
        if what := _inexact_algebra(work):
            means.lacks(f"{what} of {work.operands[1].dtype}")
        return means.numpy(work)
    return _in_blocks(work, steps, means)


def _differs(step: Step) -> bool:
    """Whether NumPy's bits are other than a kernel's."""
    return step.function.transcendental and step.dtype.kind in "fc"


def _is_worth_blocks(work: Map) -> bool:
    is_chain = len(work.functions) > 1 and all(isinstance(each, _Value) for each in work.arguments)
    return is_chain or any(map(_differs, work.program.steps))


def _inexact_algebra(work: Work) -> str | None:
    if isinstance(work, Factorisation) and work.method != "root":
        return "a factorisation"
    if isinstance(work, Matmul) and work.by_runs:
        return "a product"
    if isinstance(work, Convolution) and work.is_reproducible and work.out.dtype.kind in "fc":
        return "a convolution"
    return None


def _common(shapes: list[Shape]) -> Shape:
    return broadcast_shape(shapes) or ()


def _in_blocks(work: Work, steps: _Steps, means: Means) -> Launch:
    operands: Sequence[Any] = work.operands
    matrices = {slot: each for slot, each in enumerate(operands) if isinstance(each, Layout)}
    shape = _common([each.shape for each in matrices.values()])
    strides = {slot: each.broadcast_strides(shape) for slot, each in matrices.items()}
    leading = max([*strides.values()][::-1], key=lambda each: sum(map(bool, each)))
    slowest_first = sorted(range(len(shape)), key=lambda axis: -abs(leading[axis]))

    @cache
    def block(extents: Shape) -> _Block:
        def part(slot: int) -> Layout:  # What is broadcast is not repeated.
            own = tuple(n if stride else 1 for n, stride in zip(extents, strides[slot], strict=True))
            return matrices[slot].viewed(own, strides[slot])

        values = [part(slot) if slot in matrices else each for slot, each in enumerate(operands)]
        return _Block(steps, values, work.written_slots, extents, slowest_first, means)

    size = 2 * ELEMENTS_FOR_EACH_THREAD * min(means.threads, _MOST_THREADS)
    kept = [axis for axis in slowest_first if axis not in steps.axes]
    blocks = []
    for key in plain.block_keys(np.broadcast_to(False, shape), kept, size):
        ranges = [range(extent)[part] for extent, part in zip(shape, key, strict=False)]
        offsets = {
            slot: each.dtype.itemsize * sum(r.start * s for r, s in zip(ranges, strides[slot], strict=True))
            for slot, each in matrices.items()
        }
        blocks.append(partial(block(tuple(map(len, ranges))).run, offsets))

    def launch(*arguments: Any) -> None:
        for run in blocks:
            run(arguments)

    return launch


class _Block:
    """The launches for a block of one shape. Its values are the work's operands, and then temporaries."""

    def __init__(
        self,
        steps: _Steps,
        operands: Sequence[_Value],
        targets: Sequence[int],
        shape: Shape,
        order: Sequence[int],
        means: Means,
    ) -> None:
        self._steps, self._shape, self._order, self._means = steps, shape, order, means
        self._values: list[Any] = list(operands)
        self._backend = self._values[0].backend
        self._launches: list[tuple[Launch, Sequence[int]]] = []

        places = list(range(1, steps.inputs + 1))
        count = steps.inputs + len(steps.steps)
        results = [each % count for each in steps.results]
        for step in steps.steps:
            # A target may be an input, so none is written until all have been read.
            is_last = results == [len(places)] == [count - 1]
            places.append(self._step(step, [places[each] for each in step.arguments], may_store=is_last))
        sources = [places[each] for each in results]
        for number, source in enumerate(sources):
            if 0 < source <= steps.inputs:
                kept = self._dense(self._values[source].dtype, self._values[targets[number]].shape, order)
                sources[number] = self._copy(source, self._add(kept))
        for source, target in zip(sources, targets, strict=True):
            if source != target:
                self._copy(source, target)

        last_use = {value: number for number, (_, values) in enumerate(self._launches) for value in values}
        self._spent = [
            {each for each in values if last_use[each] == number}
            for number, (_, values) in enumerate(self._launches)
        ]
        self._allocators = {
            place: self._backend.allocator(dense(self._backend, each.dtype, (each.size,)))
            for place, each in enumerate(self._values)
            if place >= len(operands)
        }

    def run(self, offsets: dict[int, int], arguments: Sequence[Any]) -> None:
        view, layouts = self._backend.view, self._values
        data = dict(enumerate(arguments))
        for slot, offset in offsets.items():
            data[slot] = view(data[slot], layouts[slot], offset)
        for (launch, values), spent in zip(self._launches, self._spent, strict=True):
            if values[0] not in data:
                data[values[0]] = view(self._allocators[values[0]](), layouts[values[0]], 0)
            launch(*[data[each] for each in values])
            for each in spent:  # The next temporary takes its memory, which is still in cache.
                del data[each]

    def _step(self, step: Step, arguments: Sequence[int], *, may_store: bool) -> int:
        """Returns the value that it makes."""
        # A kernel too reads integers as the floats that it gives.
        if step.reduces and step.dtype.kind == "f" and step.argument_dtypes[0].kind in "biu":
            step = step._replace(argument_dtypes=(step.dtype, *step.argument_dtypes[1:]))
        forms = list(self._forms(step, [self._values[each] for each in arguments]))
        if may_store and self._values[0].dtype == step.dtype and self._values[0].shape == forms[0][0].shape:
            forms.insert(0, [self._values[0], *forms[0][1:]])
        is_quick = isinstance(step.function.numpy, np.ufunc) and not _differs(step)  # Without a copy, too.
        for form in forms[:1] if is_quick else forms:
            if launch := self._means.loop(self._work(step, *form)):
                break
        else:
            if _differs(step):
                self._means.lacks(f"{step.function.name} of {step.argument_dtypes[0]}")
            launch = self._means.numpy(self._work(step, *(form := forms[0])))
        values = [0 if may_store and form[0] is self._values[0] else self._add(form[0])]
        for place, wanted in zip(arguments, form[1:], strict=True):
            values.append(place if wanted == self._values[place] else self._copy(place, self._add(wanted)))
        needs_ddof = step.reduces and self._steps.kind is Reduce and len(arguments) == 1
        self._launches.append(((lambda *data: launch(*data, 0.0)) if needs_ddof else launch, values))
        return values[0]

    def _forms(self, step: Step, given: Sequence[_Value]) -> Iterator[list[Any]]:
        """Layouts for the step's result and arguments, from the fewest copies to the likeliest loop."""
        dtypes, axes, order = step.argument_dtypes, self._steps.axes, self._order
        shapes = [each.shape or (1,) * len(order) for each in given]
        cast = [
            each if each.dtype == dtype else self._dense(dtype, shape, order)
            for each, dtype, shape in zip(given, dtypes, shapes, strict=True)
        ]
        if not step.reduces:
            out = self._dense(step.dtype, _common(shapes), order)
            yield [out, *cast]
            spread = [self._dense(dtype, out.shape, order) for dtype in dtypes]
            yield [
                out,
                *(
                    each if isinstance(each, Scalar) else full
                    for each, full in zip(cast, spread, strict=True)
                ),
            ]
            yield [out, *spread]
            return
        shape = self._shape
        reduced = (
            shape if self._steps.kind is Scan else tuple(1 if a in axes else n for a, n in enumerate(shape))
        )
        if shapes[0] == shape:
            yield [self._dense(step.dtype, reduced, order), *cast]
        kept = [axis for axis in order if axis not in axes]
        for each in ([*kept, *axes], [*axes, *kept]):  # The lines are contiguous, or else interleaved.
            yield [self._dense(step.dtype, reduced, each), self._dense(dtypes[0], shape, each), *cast[1:]]

    def _work(self, step: Step, out: Layout, *arguments: Any) -> Work:
        if isinstance(step.function, LineFunction):
            return self._steps.kind(step.function, arguments[0], self._steps.axes, step.dtype, out)
        alone = step._replace(arguments=tuple(range(len(arguments))))
        return Map(Program(step.argument_dtypes, (alone,), step.dtype), arguments, out)

    def _copy(self, source: int, target: int) -> int:
        given, out = self._values[source], self._values[target]
        work = Map.copying(given, out)
        self._launches.append((self._means.loop(work) or self._means.numpy(work), [target, source]))
        return target

    def _add(self, layout: Layout) -> int:
        self._values.append(layout)
        return len(self._values) - 1

    def _dense(self, dtype: DType, shape: Shape, slowest_first: Sequence[int]) -> Layout:
        steps = dense_strides(tuple(shape[axis] for axis in slowest_first), "C")
        strides = tuple(steps[slowest_first.index(axis)] for axis in range(len(shape)))
        return strided(self._backend, dtype, shape, strides, True)
