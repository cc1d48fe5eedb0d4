"""From a rehearsal's steps to a script. Whatever has formulas in it gets steps that build it anew."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from pmat._ir.formulas import Formula, Later, Template, Worksheet
from pmat._ir.kernels import Work
from pmat._ir.layout import Layout
from pmat._ir.program import Positions
from pmat._ir.script import Script
from pmat._ir.task import Task
from pmat._native import extension
from pmat._runtime.steps import Value, script_of

_RECORDS = Work, Positions


class Builder:
    def __init__(self, sheet: Worksheet, given: Sequence[Value], constants: dict[Value, Any]) -> None:
        """The last that the script is given is its sheet."""
        self._sheet, self._given, self._noted = sheet, given, constants
        self._rebuilt: dict[object, Value] = {value: value for value in given}
        self._constants: dict[Value, Any] = {}
        self._steps: list[Value] = []

    def add_all(self, steps: Sequence[Value]) -> None:
        for step in steps:
            self.add(step)

    def add(self, step: Value, in_place_of: Value | None = None) -> None:
        if step.call is extension.counted and type(allocate := self._noted[step.arguments[0]]) is Template:
            arguments = [self._constant(allocate.step), *self._leading(allocate)]
        else:
            arguments = [*map(self._value, step.arguments)]
        self._rebuilt[in_place_of or step] = new = self._step(step.call, arguments)
        if step.blame:
            new.blame, new.cost = (step.blame[0], None), step.cost

    def script(self, wanted: Value) -> Script:
        result, steps = self._value(wanted), self._steps
        effects = (number for number, step in enumerate(steps) if step.blame and step.cost is math.inf)
        return script_of(self._given, self._constants, steps, [result], next(effects, len(steps)))

    def _step(self, call: Any, arguments: list[Value]) -> Value:
        if type(call) is Template:
            call, arguments = call.step, [*self._leading(call), *arguments]
        elif type(call) is partial and not call.keywords and _varies(call):
            return self._step(call.func, [*map(self._value, call.args), *arguments])
        elif _varies(call):
            call, arguments = operator.call, [self._value(call), *arguments]
        self._steps.append(step := Value(call, arguments))
        return step

    def _leading(self, template: Template) -> list[Value]:
        places = self._sheet.places(template.numbers)
        return [self._constant(template.model), self._constant(places), self._given[-1]]

    def _constant(self, x: Any) -> Value:
        shared = x.viewed(x.shape, x.strides) if type(x) is Layout else x
        self._constants[value := Value()] = shared
        return value

    def _value(self, x: Any) -> Value:
        if type(x) not in (Value, Layout):
            return self._built(x)
        if x not in self._rebuilt:
            self._rebuilt[x] = self._value(self._noted[x]) if type(x) is Value else self._built(x)
        return self._rebuilt[x]

    def _built(self, x: Any) -> Value:
        if not _varies(x):
            return self._constant(x)
        later = _recipe(x)
        return self._step(later.function, [*map(self._value, later.arguments)])


def _recipe(x: Any) -> Later:
    if type(x) is Later:
        return x
    if type(x) is Formula:
        return Later(Template(extension.numbers_from, int, [x]))
    if type(x) is Layout:
        return Later(Template(extension.layout_from, x.viewed((), ()), (*x.shape, *x.strides)))
    if type(x) is partial and not x.keywords:
        return Later(partial, x.func, *x.args)
    if isinstance(x, _RECORDS):
        return Later(partial(_record, type(x), [*vars(x)]), *vars(x).values())
    if type(x) is tuple and {*map(type, x)} <= {int, Formula}:
        return Later(Template(extension.numbers_from, tuple, x))
    if type(x) in (tuple, list):
        return Later(extension.pack, *x)
    if isinstance(x, tuple) and type(x) is not Template:
        return Later(tuple.__new__, type(x), tuple(x))
    raise TypeError(f"a {type(x).__name__} that has formulas cannot be built anew")


def _varies(x: Any, seen: tuple[int, ...] = ()) -> bool:
    """A formula that hides from this raises when the script comes to use it, and the script declines."""
    if type(x) in (Formula, Later, Template):
        return True
    return id(x) not in seen and any(_varies(each, (*seen, id(x))) for each in _contents(x))


def _contents(x: Any) -> Sequence[Any]:
    kind = type(x)
    if kind is Layout:
        return *x.shape, *x.strides
    if kind is partial:
        return x.func, *x.args, *x.keywords.values()
    if kind is FunctionType:
        return [cell.cell_contents for cell in x.__closure__ or ()]
    if kind is MethodType:
        return [x.__self__]
    if kind is Task:
        return x.out, x.operands
    if kind is extension.Launcher:
        return x.form  # type: ignore[no-any-return]
    if isinstance(x, _RECORDS):
        return [*vars(x).values()]
    return x if isinstance(x, tuple | list) else ()


def _record(kind: Any, names: Sequence[str], *values: Any) -> Any:
    vars(record := object.__new__(kind)).update(zip(names, values, strict=True))
    return record
