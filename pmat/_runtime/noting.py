"""The journal of one call: what it allocates, views and launches, as steps that could do the same again."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.layout import Layout
from pmat._ir.task import Task
from pmat._native import extension
from pmat._process import journal
from pmat._runtime.matrix import Matrix, allocator
from pmat._runtime.steps import Value

_MOST_STEPS = 128
_MOST_HELD_BYTES = 256 << 10  # A script frees its temporaries only when it ends.
MOST_REPEATED_BYTES = 256 << 10  # To pass over so many takes as long as the Python that a branch saves.
_MOST_COPIED_BYTES = 512  # Of an array that a script keeps.
_PASSES_OF_A_SORT = 16  # Or of anything else that is no map and no reduction.
_IMMUTABLE = (type(None), type(NotImplemented), int, np.dtype)


class Journal:
    is_rehearsal = False

    def __init__(self, is_blind: bool, count: int, *given: Any) -> None:
        """`given` is the data of `count` matrices or arrays, those, the numbers, and an offset or None."""
        matrices, numbers = given[count : 2 * count], given[2 * count : -1]
        self._given = [Value() for _ in given]
        self._count = count
        self._data = {id(x): (x, value) for x, value in zip(matrices, self._given, strict=False)}
        self._objects = {id(x): value for x, value in zip(matrices, self._given[count:], strict=False)}
        self._numbers = {
            id(n): (n, value) for n, value in zip(numbers, self._given[2 * count :], strict=False)
        }
        self._is_blind = len(self._numbers) == len(numbers) and is_blind
        self._arrays = {self._data[id(x)][1] for x in matrices if not isinstance(x, Matrix)}
        self._offset: int | None = given[-1]
        self._constants: dict[Value, Any] = {}
        self._converted: dict[Value, Value] = {}
        """For a constant that comes from one of the numbers, the step that would make it of that."""
        self._computed: dict[int, tuple[Any, Value]] = {}
        """By identity, the scalars that come from `journal.computed`."""
        self._read_numbers: set[Value] = set()
        """The numbers that a step takes."""
        self._harmless: list[Value] = []
        """The steps that have no effect and need only what is given. They come first, and may decline."""
        self._steps: list[Value] = []
        self._borrowed: set[Value] = set()
        """The caller's own arrays, and views of them. They may be read, but no result may be made of them."""
        self._own: set[Value] = set()
        """What the script allocates, and views of that."""
        self._settings: list[object] = []
        self._held_bytes = 0
        self._has_replayed = False
        self._is_spoiled = bool(self._arrays) and not is_blind

    def spoil(self) -> None:
        self._is_spoiled = True
        self._data.clear()
        if journal.current() is self:  # The rest of the function may take shortcuts of its own.
            journal.variable.set(None)

    def depends_on(self, table: dict[Any, Any], key: object) -> None:
        if not isinstance(value := table.get(key), Hashable):
            self.spoil()
        elif (setting := (id(table), key, value)) not in self._settings:
            self._check(extension.require_same, [table, key, value])
            self._settings.append(setting)

    def allocated(self, name: str, x: Matrix) -> None:
        allocate = self._constant(allocator(name, x._layout))
        self._own.add(data := self._step(extension.counted, allocate, blame=(name, x._layout), cost=0))
        self._made(x, data, is_new=True)

    def adopted(self, array: dtypes.HostArray, x: Matrix) -> None:
        layout = x._layout
        is_small = layout.nbytes <= _MOST_COPIED_BYTES and layout.is_dense("C") and layout.writeable
        if is_small and not self._arrays:  # Then the function made it from what the key holds.
            self._own.add(data := self._step(array.copy().copy, cost=0))
            self._is_blind = False
        else:
            self._borrowed.add(data := self._data_of(array))
        self._made(x, data)

    def viewed(self, source: Matrix, x: Matrix, byte_offset: int) -> None:
        data, layout = self._data_of(source), x._layout
        if self._offset is None:
            value = Value(layout.backend.viewer(layout, byte_offset), [data])
        else:
            if data is not self._given[0] or byte_offset != self._offset or not layout.size:
                self.spoil()
            value, self._offset = Value(layout.backend.sliding_viewer(layout), [self._given[-1], data]), None
        value.cost = 0
        (self._harmless if self._is_given(data) else self._steps).append(value)
        for kind in (self._borrowed, self._own):
            if data in kind:
                kind.add(value)
        self._made(x, value)

    def applied(self, plan: Any, target: Matrix, operands: Sequence[Any], arguments: Sequence[Any]) -> None:
        values = [
            self._data_of(each) if isinstance(each, Matrix) else self._scalar(each, argument)
            for each, argument in zip(operands, arguments, strict=True)
        ]
        for position, convert in plan.conversions:
            if values[position] in self._constants and (number := self._numbers.get(id(operands[position]))):
                # Unwrapped, it overflows with no words of its own, and the script declines.
                self._converted[values[position]] = Value(inspect.unwrap(convert), [number[1]])
                self._read_numbers.add(number[1])
        out = self._data_of(target)
        for position, layout, may_coincide in plan.reads:
            self._require_apart(values[position], layout, out, plan.out, may_coincide)
        self._launch(plan.task, [out, *values], (plan.task.name, plan.out))

    def computed(self, function: Callable[..., Any], arguments: Sequence[Any], result: Any) -> None:
        values = [self._varying(each) for each in arguments]
        if any(values):
            pairs = zip(values, arguments, strict=True)
            self._harmless.append(value := Value(function, [v or self._constant(x) for v, x in pairs]))
            if isinstance(result, np.number):
                self._computed[id(result)] = result, value

    def _varying(self, x: Any) -> Value | None:
        if isinstance(x, Matrix):
            if (value := self._objects.get(id(x))) is None:
                self.spoil()
            return value
        if id(x) in self._numbers:
            self._read_numbers.add(self._numbers[id(x)][1])
        return (self._computed.get(id(x)) or self._numbers.get(id(x)) or (x, None))[1]

    def _scalar(self, operand: Any, converted: Any) -> Value:
        return self._computed[id(operand)][1] if id(operand) in self._computed else self._constant(converted)

    def drew(self, state: dtypes.HostArray, draw: Callable[..., Any]) -> None:
        """The last launch began with a key and a position. `draw(launch, state, ...)` finds them anew."""
        if (data := self._data_of(state)) in self._borrowed:
            self.spoil()
        self._borrowed.add(data)
        step = self._steps[-1]
        out, _, _, _, *parameters = step.arguments
        step.call, step.arguments = partial(draw, step.call), [data, out, *parameters]
        step.cost = math.inf

    def found_apart(self, source: Matrix, target: Matrix) -> None:
        data, out = self._data_of(source), self._data_of(target)
        self._require_apart(data, source._layout, out, target._layout, False)

    def _require_apart(
        self, data: Value, layout: Layout, out: Value, of_out: Layout, may_coincide: bool
    ) -> None:
        """What a script allocates lies as it did in this call, so only what it is given can overlap anew."""
        if self._has_replayed and self._is_given(out):  # A replay's result may be a view of that.
            self.spoil()
        elif self._is_given(data) and self._is_given(out) and not (may_coincide and data is out):
            self._check(extension.require_apart, [layout, of_out, may_coincide], data, out)

    def _check(self, call: Any, constants: Sequence[Any], *others: Value) -> None:
        self._harmless.append(Value(call, [*map(self._constant, constants), *others]))

    def launched(self, name: str, result: Layout | None, task: Task, operands: Sequence[Any]) -> None:
        values = [self._data_of(x) if isinstance(x, Matrix) else self._constant(x) for x in operands]
        self._launch(task, values, (name, result))

    def _launch(self, task: Task, values: list[Value], blame: tuple[str, Layout | None]) -> None:
        self._step(task.launch, *values, blame=blame, cost=self._cost(task, values, max))

    def _cost(self, task: Task, values: list[Value], of_all: Callable[[Iterable[int]], int]) -> float:
        if not (task.is_check or self._own.issuperset([values[0], *values[len(values) - task.results :]])):
            return math.inf
        cost = of_all(each.nbytes for each in (task.out, *task.operands) if isinstance(each, Layout))
        return cost * (1 if task.work or task.is_check else _PASSES_OF_A_SORT)

    def replayed(
        self, run: Callable[..., Any], matrices: Sequence[Matrix], results: Sequence[Matrix]
    ) -> None:
        """`run` takes the data of the matrices, and gives that of the results. It writes only those."""
        cost = _PASSES_OF_A_SORT * max(x._layout.nbytes for x in (*matrices, *results))
        has_target = any(x is result for x in matrices for result in results)
        data = self._step(run, *map(self._data_of, matrices), cost=math.inf if has_target else cost)
        if self._borrowed:
            self.spoil()
        for place, x in enumerate(results):
            if id(x) not in self._data:
                self._made(x, self._step(itemgetter(place), data, cost=0), is_new=True)
        self._has_replayed = True

    def _rebuilt(self, result: Any) -> Value:
        if isinstance(result, Matrix):
            if id(result) not in self._objects:
                if self._data_of(result) in self._borrowed:
                    self.spoil()
                layout = self._constant(result._layout)
                self._objects[id(result)] = self._step(extension.wrap, self._data_of(result), layout)
            return self._objects[id(result)]
        if isinstance(result, _IMMUTABLE) or (type(result) is tuple and {*map(type, result)} <= {int}):
            return self._constant(result)
        if not isinstance(result, tuple | list):
            self.spoil()
            return Value()
        items = self._step(extension.pack, *map(self._rebuilt, result))
        return items if type(result) is tuple else self._step(getattr(result, "_make", type(result)), items)

    def _is_given(self, data: Value) -> bool:
        return data in self._given or data in self._harmless

    def _data_of(self, x: object) -> Value:
        if id(x) not in self._data:
            self.spoil()
            return Value()
        return self._data[id(x)][1]

    def _made(self, x: Matrix, data: Value, *, is_new: bool = False) -> None:
        if is_new and self._held_bytes > _MOST_HELD_BYTES:
            self.spoil()
        self._held_bytes += is_new * x._layout.nbytes
        if not self._is_spoiled:
            self._data[id(x)] = x, data

    def _constant(self, constant: Any) -> Value:
        self._constants[value := Value()] = constant
        return value

    def _step(self, call: Any, *arguments: Value, **details: Any) -> Value:
        self._steps.append(value := Value(call, arguments, **details))
        return value

    def __bool__(self) -> bool:
        """Whether there is any point in noting more."""
        if len(self._harmless) + len(self._steps) > _MOST_STEPS:
            self.spoil()
        return not self._is_spoiled
