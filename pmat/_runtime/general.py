"""General plans: where an op keeps meeting new sizes, it is planned once more, with formulas for sizes.

Calls are of one *family* if they differ only in extents and strides other than 0 and 1. For a new call,
pmat/_native/general.h works out the formulas of each of the family's general plans. The first whose
conditions hold gives the plan, by a script, with no Python frame.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

from pmat._ir.formulas import Formula, Later, Worksheet
from pmat._ir.kernels import Work
from pmat._ir.layout import Layout, strided
from pmat._ir.program import Positions
from pmat._ir.script import Script, Step
from pmat._native import extension

FEWEST_PLANS = 8  # Before each general one, which costs about as much as half of them.
_LONGEST_WAIT = 256
_MOST_IN_FAMILY = 32
_MOST_FAMILIES, _MOST_COUNTED = 1024, 8192
_RECURRENCES = 32  # So many calls of a composite, op by op, cost as much as one trace.


class _General(NamedTuple):
    """general.h reads its fields by position."""

    lines: bytes
    wanted: bytes
    """The places on the worksheet whose numbers the script is given, after the call's arguments."""
    script: Script


class _Family(list[_General]):
    plans, due = 0, FEWEST_PLANS


families: dict[Hashable, _Family] = {}
_calls: Counter[Hashable] = Counter()


def forget() -> None:
    families.clear()
    _calls.clear()


def is_passing(family: Hashable, key: Hashable) -> bool:
    """Count a call that has no plan. True if its family has had many such, and its own key few."""
    if len(_calls) >= _MOST_COUNTED:
        _calls.clear()
    _calls[family] += 1
    _calls[key] += 1
    return _calls[family] > _RECURRENCES > _calls[key]


def learn(exact: Callable[..., Any], general: Callable[..., Any], key: Hashable, *call: Any) -> Any:
    """The `exact` plan, for a call that no general one fits. `general` takes the call with formulas."""
    plan = exact(*call)
    if len(families) >= _MOST_FAMILIES:
        families.clear()
    family = families.setdefault(key, _Family())
    family.plans += 1
    if family.plans >= family.due and len(family) < _MOST_IN_FAMILY:
        family.due += min(family.plans, _LONGEST_WAIT)  # It may fail only until a kernel is compiled.
        # The call is sound, so an error only says that some planner needs a size's value.
        with suppress(Exception):
            if found := _generalised(general, call):
                family.append(found)
                family.due = family.plans + FEWEST_PLANS
    return plan


def _generalised(general: Callable[..., Any], call: Sequence[Any]) -> _General | None:
    sheet = Worksheet([n for each in call if type(each) is Layout for n in (*each.shape, *each.strides)])
    sizes = (each.value if each.value in (0, 1) else each for each in sheet.inputs)

    def with_formulas(layout: Layout) -> Layout:
        shape, strides = (tuple(next(sizes) for _ in layout.shape) for _ in range(2))
        return layout.viewed(shape, strides)  # type: ignore[arg-type]

    given = [with_formulas(each) if type(each) is Layout else each for each in call]
    if (plan := general(*given)) is None:
        return None
    builder = _Builder(given)
    script = builder.script_for(plan)
    return _General(sheet.lines(), array("q", builder.numbers).tobytes(), script)


_GIVEN, _NUMBER, _CONSTANT, _STEP = range(4)
_RECORDS = Work, Positions
_Value = tuple[int, int]
"""Its kind, and its place among those."""


class _Builder:
    """Makes the script that builds something anew, with the values of the formulas in it."""

    def __init__(self, given: Sequence[Any]) -> None:
        self._given = given
        self.numbers: dict[int, int] = {}
        self._constants: list[Any] = []
        self._steps: list[tuple[Callable[..., Any], list[_Value]]] = []

    def script_for(self, wanted: Any) -> Script:
        kind, place = self._value(wanted)
        first_constant = len(self._given) + len(self.numbers)
        starts = 0, len(self._given), first_constant, first_constant + len(self._constants)
        steps = (Step(call, tuple(starts[kind] + at for kind, at in values)) for call, values in self._steps)
        return Script(tuple(self._constants), tuple(steps), (starts[kind] + place,), _raise)

    def _value(self, x: Any) -> _Value:
        if not _varies(x):
            self._constants.append(x)
            return _CONSTANT, len(self._constants) - 1
        if type(x) is Formula:
            return _NUMBER, self.numbers.setdefault(x.place, len(self.numbers))
        if type(x) is Layout:
            if x in self._given:
                return _GIVEN, self._given.index(x)
            x = Later(strided, x.backend, x.dtype, x.shape, x.strides, x.writeable)
        elif isinstance(x, _RECORDS):
            x = Later(partial(_record, type(x), [*vars(x)]), *vars(x).values())
        elif isinstance(x, tuple | list):
            is_named = type(x) not in (tuple, list)
            x = Later(tuple.__new__, type(x), tuple(x)) if is_named else Later(extension.pack, *x)
        self._steps.append((x.function, [*map(self._value, x.arguments)]))
        return _STEP, len(self._steps) - 1


def _varies(x: Any) -> bool:
    if type(x) is Layout:
        x = *x.shape, *x.strides
    elif isinstance(x, _RECORDS):
        x = [*vars(x).values()]
    return any(map(_varies, x)) if isinstance(x, tuple | list) else isinstance(x, Formula | Later)


def _record(kind: type, names: Sequence[str], *values: Any) -> Any:
    return kind(**dict(zip(names, values, strict=True)))


def _raise(step: int, error: BaseException) -> NoReturn:
    raise error
