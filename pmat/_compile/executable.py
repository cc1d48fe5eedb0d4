"""A schedule with its launches and its plan for memory, and the running of it."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NoReturn, TypeAlias, cast

from pmat._compile.blocks import blocked
from pmat._compile.expand import expanded
from pmat._compile.runs import Sizes
from pmat._compile.schedule import schedule
from pmat._compile.simplify import simplified
from pmat._compile.stages import Stage
from pmat._ir.commands import Command, Reference, Run, StoppedError
from pmat._ir.failures import FAILURES, named_failure, named_failures
from pmat._ir.graph import Tape, View
from pmat._ir.kernels import LineWork, Map, Work
from pmat._ir.layout import Layout
from pmat._ir.script import Script, Step, play, play_idle
from pmat._ir.task import Task
from pmat._native import extension
from pmat._process.threads import thread_count
from pmat._runtime.matrix import allocator, counts, new_data
from pmat.backends._interface import Backend

_SIZES = Sizes()

Spares: TypeAlias = dict[Layout, list[Any]]
"""Temporaries that one call leaves for the next."""


@lru_cache(maxsize=256)
class Executable:
    """A run is given the data of the views `given`. It returns that of the views `wanted`."""

    def __init__(
        self, tape: Tape, given: tuple[View, ...], wanted: tuple[View, ...], fuses: bool = True
    ) -> None:
        self._given = len(given) + sum(type(each) is int for call in tape.calls for each in call.arguments)
        tape = expanded(tape)
        kernels = schedule(simplified(tape), _cuts_lines, _may_fuse if fuses else None)
        self.stages = [Stage.of(kernel) for kernel in kernels]
        if fuses:
            self.stages, tape = blocked(self.stages, tape, _divisible, thread_count, _SIZES)
        self.tape = tape
        self._tasks = [stage.task for stage in self.stages]
        self._scripts: dict[str, Script] = {}
        self.temporaries: dict[int, tuple[Layout, int]] = {}
        """For each, its layout and its place among those of that layout that are in use at once."""
        self._counts: dict[Layout, int] = {}

        uses = [stage.buffers for stage in self.stages]
        last_use = {buffer: number for number, buffers in enumerate(uses) for buffer in buffers}
        idle: dict[Layout, list[int]] = {}
        for number, buffers in enumerate(uses):
            layouts = {each: layout for each in buffers - tape.escaping if (layout := tape.buffers[each])}
            for buffer in layouts.keys() - self.temporaries.keys():
                if not idle.get(layout := layouts[buffer]):
                    self._counts[layout] = self._counts.get(layout, 0) + 1
                    idle[layout] = [self._counts[layout] - 1]
                self.temporaries[buffer] = layout, idle[layout].pop()
            for buffer, layout in layouts.items():
                if last_use[buffer] == number:
                    idle[layout].append(self.temporaries[buffer][1])

        self._number_values(given, wanted)

    def _number_values(self, given: tuple[View, ...], wanted: tuple[View, ...]) -> None:
        """A run lists what it is given, the scalars, the temporaries, the results, and views of those."""
        tape, results = self.tape, sorted(self.tape.escaping)
        blocks = [(layout, place) for layout, count in self._counts.items() for place in range(count)]
        self._kept = [layout for layout, _ in blocks]
        self._results = [cast(Layout, tape.buffers[buffer]) for buffer in results]
        first = self._given
        places = {view: place for place, view in enumerate(given)}
        for buffer, block in self.temporaries.items():
            places[View(buffer, 0, block[0])] = first + blocks.index(block)
        for place, (buffer, layout) in enumerate(zip(results, self._results, strict=True)):
            places[View(buffer, 0, layout)] = first + len(blocks) + place
        starts = {view.buffer: place for view, place in places.items()}

        def reference(x: View | int) -> Reference:
            if not isinstance(x, View):
                return Reference(len(given) + x)
            return Reference(places[x]) if x in places else Reference(starts[x.buffer], *x[1:])

        self._commands = [Command(task, tuple(map(reference, at))) for task, at, _ in self.stages]
        self._wanted = [reference(view) for view in wanted]
        self.wanted = range(len(wanted))

    def script(self, name: str, constants: Sequence[Any]) -> Script:
        """One that allocates its temporaries. The constants are the last of what a run is given."""
        fixed = dict(enumerate(constants, self._given - len(constants)))
        return self._script(name, fixed, self._given, records=False)

    def run(self, name: str, given: Sequence[Any], spares: Spares) -> Sequence[Any]:
        """`given` has the data of the views, and then the scalars."""
        if (script := self._scripts.get(name)) is None:
            script = self._scripts[name] = self._script(
                name, {}, self._given + len(self._kept), records=False
            )
        values, blocks = [*given], {}
        for layout, count in self._counts.items():
            # Popping makes them this call's, whatever other threads do.
            kept = blocks[layout] = spares.pop(layout, [])[:count]
            while len(kept) < count:
                kept.append(new_data(name, layout))
            values += kept
        wanted = play(script, *values)
        spares.clear()
        spares.update(blocks)
        return wanted

    def replayer(self, name: str, fixed: Mapping[int, Any]) -> Callable[..., Sequence[Any]]:
        """`run`, for a call that will be repeated. It keeps its temporaries, a set for each concurrent call.

        `fixed` has, by their places in `given`, the data and scalars that are the same in every call. The
        function takes the others, in order.
        """

        def make() -> Script:
            temporaries = {place: new_data(name, each) for place, each in enumerate(self._kept, self._given)}
            return self._script(name, {**fixed, **temporaries}, self._given + len(temporaries), records=True)

        return partial(play_idle, [], make)

    def _script(self, name: str, fixed: Mapping[int, Any], first_new: int, *, records: bool) -> Script:
        """All is compiled and allocated before the first write, so that a failure there changes nothing."""
        launches: list[tuple[range, Callable[..., object], Sequence[Reference]]] = []
        with named_failures(name):
            for backend, group in groupby(range(len(self._tasks)), lambda n: _recorder(self._tasks[n])):
                numbers = list(group)
                if backend and records:
                    run, changing = _run([self._commands[number] for number in numbers], fixed)
                    launches.append((range(numbers[0], numbers[-1] + 1), backend.record(run), changing))
                else:
                    launches += [
                        (range(n, n + 1), self._tasks[n].compile(), self._commands[n].arguments)
                        for n in numbers
                    ]
        new = [*self._kept, *self._results][first_new - self._given :]
        slots = [*(slot for slot in range(first_new) if slot not in fixed), *fixed]
        slots += range(first_new, first_new + len(new))
        places = {Reference(slot): place for place, slot in enumerate(slots)}
        steps = [Step(partial(_counted, allocator(name, layout)), ()) for layout in new]
        for each in (*(each for _, _, arguments in launches for each in arguments), *self._wanted):
            if each.view and each not in places:
                viewer = each.view.backend.viewer(each.view, each.byte_offset)
                steps.append(Step(viewer, (places[Reference(each.slot)],)))
                places[each] = len(places)
        spans = [*[range(0)] * len(steps), *(span for span, _, _ in launches), range(len(self._tasks) + 1)]
        steps += [
            Step(launch, tuple(places[each] for each in arguments)) for _, launch, arguments in launches
        ]

        def fail(step: int, error: BaseException) -> NoReturn:
            started = spans[step].stop
            if isinstance(error, StoppedError):
                started, error = spans[step].start + error.number + 1, cast(BaseException, error.__cause__)
            elif len(spans[step]) > 1 and isinstance(error, FAILURES):
                started += 1  # Any of them may be to blame, so the last may have run.
            is_kernel = 0 < started <= len(self._tasks)
            out = new[step] if step < len(new) else self._tasks[started - 1].out if is_kernel else None
            failure = named_failure(name, out, error) if isinstance(error, FAILURES) else error
            self._report_writes(name, failure, started)
            raise failure from (error.__cause__ if failure is error else error)

        return Script(tuple(fixed.values()), tuple(steps), tuple(places[x] for x in self._wanted), fail)

    def _report_writes(self, name: str, error: BaseException, started: int) -> None:
        # The kernel that raised one of these wrote nothing.
        is_refusal = isinstance(error, (IndexError, ValueError, *FAILURES))
        writes = dict.fromkeys(
            f"{call.task.name} ({call.out.layout.dtype} {call.out.layout.shape})"
            for stage in self.stages[: max(started - is_refusal, 0)]
            for kernel in stage.kernels
            for call in kernel.calls
            if self.tape.buffers[call.out.buffer] is None and not call.task.is_check
        )
        text = f"{name} had begun to run, so the targets of these ops may have changed: {', '.join(writes)}"
        if writes and is_refusal:
            error.args = (f"{error}. {text}",)
        elif writes:
            error.add_note(text)


def _count(allocate: Callable[[], Any]) -> Any:
    data = allocate()
    counts.allocations += 1
    return data


_counted = extension.counted if extension else _count


def _recorder(task: Task) -> Backend | None:
    """The backend that can record the task. A check of values, or a transfer, is made by itself."""
    backends = {each.backend for each in (task.out, *task.operands) if isinstance(each, Layout)}
    return task.out.backend if len(backends) == 1 and not task.is_check else None


def _run(commands: Sequence[Command], fixed: Mapping[int, Any]) -> tuple[Run, list[Reference]]:
    """The commands with just the values that they use, and which of those each call has to pass."""
    used = dict.fromkeys(each.slot for command in commands for each in command.arguments)
    changing, kept = [slot for slot in used if slot not in fixed], [slot for slot in used if slot in fixed]
    slots = {slot: place for place, slot in enumerate([*changing, *kept])}
    renumbered = (Command(task, tuple(x._replace(slot=slots[x.slot]) for x in at)) for task, at in commands)
    run = Run(tuple(renumbered), len(changing), tuple(fixed[slot] for slot in kept))
    return run, [Reference(slot) for slot in changing]


def _cuts_lines(work: LineWork) -> bool:
    return work.source.backend.cuts_lines(work)


def _may_fuse(task: Task) -> bool:
    return not (task.work and isinstance(work := task.kernel(), Map) and task.out.backend.runs_alone(work))


def _divisible(task: Task) -> Work | None:
    return (work := task.kernel()) and task.out.backend.divisible(work)
