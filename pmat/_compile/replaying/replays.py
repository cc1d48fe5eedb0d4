"""A replayed function's plans, and the tracing of a call that none of them serves."""

import numbers
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias, cast

import numpy as np

from pmat import config
from pmat._compile.executable import Executable, Spares
from pmat._compile.replaying.arguments import Arguments, alias, is_array
from pmat._compile.replaying.guards import Fetch, Guard, Place, Survey, Test, first_failure
from pmat._compile.replaying.hosts import HostState
from pmat._compile.replaying.plan import Plan, packed, refund, run_drawing
from pmat._compile.replaying.recording import Recording, with_checks_first
from pmat._compile.replaying.results import Results
from pmat._compile.replaying.state import State
from pmat._ir.graph import View
from pmat._ir.layout import Layout
from pmat._native import extension
from pmat._process import environment, reproducibility
from pmat._runtime import trees, watching
from pmat._runtime.matrix import PMAT, Matrix
from pmat._runtime.tracing import active_trace
from pmat.backends import _selection
from pmat.backends._interface import Backend
from pmat.errors import ParityError

MOST_PLANS = 64
MOST_IDLE_BYTES = 256 << 20  # Of the temporaries of all plans but the two that were used last.
MISSES_BEFORE_WARNING = 16

Body: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], Any]
Call: TypeAlias = tuple[Any, tuple[Any, ...], dict[str, Any]]
"""The function, the arguments and the keywords."""


def _settings() -> Iterator[Place]:
    """A `Context` chooses the default backend. Its stream is looked up at each launch."""
    yield Place(_selection.chosen_for_context, Fetch.CALL, ContextVar.get, "the backend")
    yield Place(vars(_selection), Fetch.ITEM, "_chosen_for_process", "the backend")
    yield Place(reproducibility.chosen, Fetch.CALL, ContextVar.get, "reproducible mode")
    yield Place(vars(config), Fetch.ITEM, "floatX", "floatX")
    for variable in ("PMAT_BACKEND", "PMAT_FLOATX", "PMAT_FUSE", "PMAT_CHECK"):
        table, key = environment.entry(variable)
        yield Place(table, Fetch.ITEM, key, variable)


def _backend_for_arrays(name: str, values: Sequence[Any]) -> Backend:
    """That of the first matrix, as for an op's host data."""
    return next((x._layout.backend for x in values if isinstance(x, Matrix)), None) or _selection.default(
        name
    )


class Replays:
    """Each change to a list of plans is one step, so threads need no lock. At worst, one traces again."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.plans: list[Plan] = []
        self.misses: list[str] = []
        """Why each call since the last that found a plan did not."""
        self._checked: list[Plan] = []
        self._spares: Spares = {}
        self._last_death = "an object"
        self._has_warned = False

    def call(self, body: Body, call: Call) -> Any:
        if active_trace() or not environment.fusion_enabled() or _is_differentiated(call[1:]):
            return self.call_directly(body, call)
        plans = self._checked if environment.check_enabled() else self.plans
        for plan in [*plans]:
            if (registers := plan.match(call)) is not None:
                if watching.live and _is_differentiated([x for x in registers if isinstance(x, Matrix)]):
                    return self.call_directly(body, call)  # Another thread follows a captured matrix.
                self.misses.clear()
                return plan.play(registers) if plans is self.plans else self._trace(body, call, plans, plan)
        return self._trace(body, call, plans, None)

    def call_directly(self, body: Body, call: Call) -> Any:
        """Op by op, or as part of another trace, but with matrices for arrays as in a replay."""
        leaves = trees.flatten(call[1:])[0]
        if not any(map(is_array, leaves)):
            return body(call[1], dict(call[2]))
        arguments = Arguments(self._name, call, ["grads"])
        result = arguments.call(body, lambda x: x, _backend_for_arrays(self._name, leaves))
        arguments.return_uploads()
        arguments.pass_changes_on()
        return result

    def _trace(self, body: Body, call: Call, plans: list[Plan], checked: Plan | None) -> Any:
        recording, difference = Recording(), self._difference(call, plans)
        try:
            traced = _TracedCall(self._name, recording, body, call, len(self.misses) < MISSES_BEFORE_WARNING)
            if checked and (change := traced.difference_from(checked.summary)):
                _forget(plans, checked.mark)
                raise ParityError(
                    f"{self._name}: a replay would be stale, because {change} has changed through state "
                    "that the function does not name; pass that state as an argument"
                )
            if checked or traced.obstacle:
                result = traced.run_once(self._spares)
            else:
                result = traced.run_and_keep(partial(self._keep, plans))
        except BaseException:
            refund(recording.spent)
            raise
        if not checked:
            self._note_miss(traced.obstacle or difference)
        return result

    def _difference(self, call: Call, plans: list[Plan]) -> str:
        if not (newest := plans[:1]):
            return f"{self._last_death} is a new object in each call; pass its matrices instead"
        if (guard := first_failure(newest[0].guards, call)) is None:
            return "the overlap of its matrices differs from call to call"
        label = guard.place.label
        if guard.test is Test.MATRIX:
            return f"the shape, dtype or strides of {label} differ from call to call"
        if guard.place.fetch is not Fetch.CALL and isinstance(guard.expected, numbers.Number):
            return f"{label} differs from call to call; pass a number that varies as a matrix of rank 0"
        return f"{label} differs from call to call; pass what varies as matrices"

    def _note_miss(self, cause: str) -> None:
        self.misses[:] = [*self.misses[1 - MISSES_BEFORE_WARNING :], cause]
        if len(self.misses) == MISSES_BEFORE_WARNING and not self._has_warned:
            self._has_warned = True
            message = f"{self._name}: every call is traced again, and none replayed, because {cause}"
            warnings.warn(message, RuntimeWarning, stacklevel=5 if extension else 6)

    def _keep(self, plans: list[Plan], plan: Plan) -> None:
        """A plan holds captured memory, so it goes as soon as an object that it is guarded by does."""
        owner, mark = weakref.ref(self), plan.mark

        def bury(label: str, _: object) -> None:
            if (replays := owner()) is not None:
                replays._last_death = label
                _forget(replays.plans, mark)
                _forget(replays._checked, mark)

        def mortal(guard: Guard) -> Guard:
            if guard.test is not Test.REFERENT or (referent := guard.expected()) is None:
                return guard
            return guard._replace(expected=weakref.ref(referent, partial(bury, guard.place.label)))

        plans.insert(0, plan._replace(guards=tuple(map(mortal, plan.guards))))
        idle_bytes = accumulate(each.temporary_bytes for each in plans[2:MOST_PLANS])
        del plans[2 + sum(total <= MOST_IDLE_BYTES for total in idle_bytes) :]


def _forget(plans: list[Plan], mark: object) -> None:
    plans[:] = [plan for plan in [*plans] if plan.mark is not mark]


def _is_differentiated(tree: Any) -> bool:
    return bool(watching.live) and watching.is_on(
        x._storage for x in trees.flatten(tree)[0] if isinstance(x, Matrix)
    )


class _TracedCall:
    """One call whose Python has run, and whose kernels have yet to."""

    def __init__(self, name: str, recording: Recording, body: Body, call: Call, collects: bool) -> None:
        self._name, self._recording = name, recording
        hosts = HostState()
        state = State(call[0], hosts)
        state.survey(Survey(call), [Place(0, Fetch.ITEM, 0, "self")])
        arguments = Arguments(name, call, state.attributes)
        for place in _settings():
            arguments.survey.add_same(place)
        survey = state.survey(arguments.survey, arguments.others)

        result = recording.run(self._call, body, arguments, survey)
        if arguments.pass_changes_on():
            recording.cannot_repeat("it changes a list or dict that it is passed; update matrices in place")
        elif guard := first_failure(survey.guards, call):
            cure = "keep such state in a matrix, and update that in place"
            recording.cannot_repeat(f"it changes {guard.place.label}; {cure}")
        elif label := hosts.drawn_from():
            recording.cannot_repeat(f"it draws from {label}; use a pmat.random.Generator")
        elif hosts.iterator and state.calls_next:
            recording.cannot_repeat(f"it may advance {hosts.iterator}; pass each item as an argument")
        else:  # The function may have added attributes, which need guards too.
            survey = state.survey(arguments.survey, arguments.others)
        for each in recording.host_arrays:
            if (array := each if isinstance(each, np.ndarray) else each()) is not None:
                hosts.guard_unnamed(survey, array)
        self._survey = survey

        calls = recording.calls()
        self._guard_alignment(arguments)
        # What is reached as state is returned as that, even if it is an argument too.
        first = len(arguments.survey.registers)
        known = {id(x): r for r, x in enumerate(survey.registers[first:], first)} | arguments.registers
        results = Results(recording, known, len(survey.registers))
        self._template, self._results = results.template(result), results.views
        passed = {key: arguments.generators.index(r) for key, r in known.items() if r in arguments.generators}
        self._drawings = [
            x._replace(generator=passed.get(id(x.generator), x.generator)) for x in recording.drawings
        ]
        self._inputs, self._count = (*arguments.matrices, *arguments.generators), len(arguments.matrices)

        del result
        arguments.release()
        recording.release()
        self.obstacle = recording.obstacle or hosts.obstacle
        if escapes := recording.has_escapes(collects and not self.obstacle):
            self.obstacle = self.obstacle or "it stores a matrix outside; return that, or write it in place"
        self._futures = recording.held_futures()
        tape = recording.tape_of(calls)
        stored = (View(each.buffer, 0, cast(Layout, tape.buffers[each.buffer])) for each in self._futures)
        self._wanted = (*self._results, *stored)
        tape = tape if escapes else recording.renewing(tape)
        escaping = frozenset(view.buffer for view in self._wanted if tape.buffers[view.buffer])
        self._tape = with_checks_first(tape._replace(escaping=escaping))

    def _call(self, body: Body, arguments: Arguments, survey: Survey) -> Any:
        recording, registers = self._recording, survey.registers
        made = {id(registers[r]): recording.note_argument(alias(registers[r])) for r in arguments.matrices}
        # An array's matrix comes from a call, and says nothing of the backend.
        settled = [
            x
            for guard, x in zip(survey.guards, registers[1:], strict=True)
            if guard.place.fetch != Fetch.CALL
        ]
        result = arguments.call(body, lambda x: made[id(x)], _backend_for_arrays(self._name, settled))
        arguments.return_uploads(recording.is_updated)
        return result

    def _guard_alignment(self, arguments: Arguments) -> None:
        for register, region in zip(arguments.matrices, self._recording.arguments, strict=True):
            if region.widest > region.layout.dtype.itemsize:
                residue = partial(_residue, region.widest)
                self._survey.add_same(Place(register, Fetch.CALL, residue, "the alignment of an argument"))

    def _executable(self, equal_scalars: tuple[int, ...] = ()) -> tuple[Executable, list[Any]]:
        """With what it is given in this call."""
        recording, registers = self._recording, self._survey.registers
        views = [View(cast(int, each.buffer), 0, each.layout) for each in recording.arguments]
        data = [registers[register]._storage for register in self._inputs[: self._count]]
        tape = self._tape._replace(equal_scalars=equal_scalars)
        executable = Executable(tape, (*views, *recording.existing), self._wanted)
        return executable, [*data, *recording.existing.values(), *recording.scalars]

    def _plan(self, run: Any, separations: bytes = b"", size: int = 0, summary: Any = None) -> Plan:
        guards, layouts = tuple(self._survey.guards), tuple(view.layout for view in self._results)
        return Plan(guards, self._inputs, separations, run, layouts, self._template, object(), size, summary)

    def run_once(self, spares: Spares) -> Any:
        executable, given = self._executable()
        data = executable.run(self._name, given, spares)
        for future, each in zip(self._futures, data[len(self._results) :], strict=True):
            future.data = each
        return self._plan(None).result(self._survey.registers, data)

    def run_and_keep(self, keep: Callable[[Plan], None]) -> Any:
        executable, given = self._executable(self._recording.equal_scalars())
        first_scalar = len(given) - len(self._recording.scalars)
        changing = [*range(self._count), *(first_scalar + place for place in self._recording.drawn_scalars())]
        fixed = dict(enumerate(given))
        values = [fixed.pop(place) for place in changing]
        run = replayer = executable.replayer(self._name, fixed)
        if len(self._inputs) > self._count or self._drawings:
            run = partial(run_drawing, replayer, self._count, self._drawings)
        summary = self._summary() if environment.check_enabled() else None
        size = sum(layout.nbytes for layout, _ in set(executable.temporaries.values()))
        keep(plan := self._plan(run, packed(self._recording.separations()), size, summary))
        return plan.result(self._survey.registers, replayer(*values))

    def _summary(self) -> dict[str, Any]:
        recording, drawn = self._recording, set(self._recording.drawn_scalars())
        scalars = [each for place, each in enumerate(recording.scalars) if place not in drawn]
        return {
            "coincidences": recording.coincidences(),
            "the sequence of ops": [
                (task.name, (task.origin or [None])[-1], *x) for task, *x in self._tape.calls
            ],
            "a number": [np.array(each).tobytes() for each in scalars],
            "a captured matrix or array": [
                recording.identity_of(x, v.layout) for v, x in recording.existing.items()
            ],
            "a generator": [
                x.generator if type(x.generator) is int else id(x.generator) for x in self._drawings
            ],
            "the result": (self._results, _constants(self._template)),
        }

    def difference_from(self, summary: dict[str, Any]) -> str | None:
        first = next((label for label, each in self._summary().items() if each != summary[label]), None)
        return None if first == "coincidences" else first  # Such tapes cannot be compared.


def _residue(size: int, matrix: PMAT) -> int:
    return matrix._layout.backend.address(matrix._storage) % size


def _constants(template: Any) -> Any:
    if isinstance(template, int):
        return None
    return repr(template[1]) if template[0] is None else [*map(_constants, template[1])]
