"""A rehearsal: a function runs on stand-ins that have formulas for sizes and no data, and leaves a script."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from pmat._ir.commands import Parts
from pmat._ir.formulas import Formula, Template, Worksheet, fixed, settled
from pmat._ir.layout import Layout
from pmat._ir.script import Script, play
from pmat._ir.task import Task
from pmat._native import extension
from pmat._runtime.matrix import Finder, Matrix
from pmat._runtime.noting import MOST_REPEATED_BYTES, Journal
from pmat._runtime.rebuilding import Builder
from pmat._runtime.steps import Value
from pmat._runtime.tracing import Future, Pending


class General(NamedTuple):
    """general.h reads its fields by position."""

    sheet: bytes
    lines: bytes
    """Those that need only the inputs."""
    script: Script
    conditions: object
    """Equal for two that serve the same calls."""


class _SpoiledError(Exception):
    pass


class Rehearsal(Journal):
    """It also takes the place of a trace. No value may sway it but an integer that it has read."""

    is_rehearsal = True

    def __init__(
        self,
        sheet: Worksheet,
        matrices: Sequence[Matrix],
        numbers: Sequence[Any],
        given: Sequence[Any],
        *,
        takes_formulas: bool,
    ) -> None:
        """It is blind to the `numbers`. `given` is what a script gets for this very call, but the sheet.

        Unless it `takes_formulas`, none may be an op's operand.
        """
        super().__init__(True, len(matrices), *matrices, *matrices, *numbers, None)
        self._sheet, self._real, self._takes_formulas = sheet, given, takes_formulas
        self._earlier: list[tuple[list[Value], Formula]] = []
        """For each reading, the steps up to it since the last, and the number."""

    def spoil(self) -> NoReturn:
        self._is_spoiled = True
        raise _SpoiledError

    def __bool__(self) -> bool:
        return super().__bool__() or self.spoil()  # Some code may have caught the error.

    def lend(self, x: Matrix) -> None:
        """It stands for a host array."""
        self._borrowed.add(self._data_of(x))
        del self._objects[id(x)]

    @staticmethod
    def new_buffer(layout: Layout) -> Pending:
        return Pending(Future(None, 0))

    def record(self, *launch: Any) -> None:
        pass

    def _scalar(self, operand: Any, converted: Any) -> Value:
        if type(operand) is Formula and not self._takes_formulas:
            self.spoil()
        return self._constant(converted)

    def _launch(self, task: Task, values: list[Value], blame: tuple[str, Layout | None]) -> None:
        if not task.out.size:
            return
        cost = self._cost(task, values, sum)  # The largest of some formulas would be one more condition.
        if task.work or not isinstance(parts := task.prepared(), Parts):
            self._step(self._general(task), *values, blame=blame, cost=cost)
            return
        for call, places in parts.steps(self._general):
            values.append(self._step(call, *[values[place] for place in places], blame=blame, cost=cost))

    def _general(self, task: Task) -> Any:
        return task.out.backend.general(task) or self.spoil()

    def answer(self, x: Matrix, find: Finder) -> Any:
        """The steps so far have no effect, so they are played to find the number."""
        value = self._step(find, self._data_of(x), cost=x._layout.nbytes)
        if any(step.cost is math.inf for step in self._steps):
            self.spoil()
        if sum(step.cost for step in self._steps) > MOST_REPEATED_BYTES:
            self.spoil()
        script = self._script(value, None)
        if not isinstance(number := play(script, *self._real, self._sheet.sheet())[0], int):
            self.spoil()
        self._earlier.append((self._since_a_reading(), formula := self._sheet.read(number)))
        return fixed(formula) if type(number) is bool else settled(formula)

    def _since_a_reading(self) -> list[Value]:
        earlier = {step for steps, _ in self._earlier for step in steps}
        return [step for step in (*self._harmless, *self._steps) if step not in earlier]

    def is_blind_to(self, number: Any) -> bool:
        """Whether the script takes it from each call."""
        return self._is_blind and self._numbers.get(id(number), (0, 0))[1] in self._read_numbers

    def general(self, result: Any) -> General:
        # A protocol may have declined a formula, where it would take the integer.
        wanted = self._rebuilt(result) if self and result is not NotImplemented else self.spoil()
        script = self._script(wanted, None)  # The worksheet then knows what is wanted of it.
        first, *later = self._sheet.close()
        script = self._script(wanted, later) if later else script
        return General(self._sheet.sheet(), first, script, (first, later, self._sheet.constants()))

    def _script(self, wanted: Value, stages: Sequence[bytes] | None) -> Script:
        """Without the lines of the `stages` that follow the readings, it serves only this call."""
        builder = Builder(self._sheet, self._given, self._constants)
        for value, step in self._converted.items():
            builder.add(step, value)
        for turn, (steps, read) in enumerate(self._earlier):
            builder.add_all(steps)
            if stages:
                builder.add(Value(Template(extension.fit_reading, stages[turn], [read]), steps[-1:]))
        builder.add_all(self._since_a_reading())
        return builder.script(wanted)
