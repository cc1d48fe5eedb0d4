"""General scripts: where a function keeps meeting new sizes, it is rehearsed with formulas for sizes.

Calls are of one *family* if they differ only in their numbers, and in extents and strides other than 0 and 1.
For a call that has no script of its own, pmat/_native/general.h works out the formulas of each of the
family's general scripts, and plays the first whose conditions hold.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from enum import Enum, auto
from types import FunctionType
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.formulas import Formula, Worksheet, fixed
from pmat._ir.layout import Layout, strided
from pmat._native import extension
from pmat._process import journal
from pmat._runtime.matrix import Matrix, wrap
from pmat._runtime.rehearsal import General, Rehearsal
from pmat.backends import _selection

_EFFORT_OF_A_FAILURE = 3  # That of a new script is 1. So much doubles the wait for the next rehearsal.
_MOST_IN_FAMILY = 32
_LARGEST_OPTION = 8  # An integer up to this may be an axis, an order or the like, which code can look up.
_MOST_COUNTED = 8192
_RECURRENCES = 32  # So many calls of a composite, op by op, cost as much as one trace.


class Role(Enum):
    """What the numbers in an argument are."""

    OPERANDS = auto()
    """Of a blind function, so that a script can take any."""
    SIZES = auto()
    """Its integers become formulas."""
    OPTIONS = auto()
    """The same, but for small ones."""


class _Family(list[General]):
    """The one that served last comes first."""

    effort = 0
    has_numbers_as_sizes = False
    """Whether a script serves many values of a number that the function looks at."""


_calls: Counter[Hashable] = Counter()


def forget() -> None:
    if extension:
        extension.forget_families()
    _calls.clear()


def is_passing(family: Hashable, key: Hashable) -> bool:
    """Count a call that has no plan. True if its family has had many such, and its own key few."""
    if len(_calls) >= _MOST_COUNTED:
        _calls.clear()
    _calls[family] += 1
    _calls[key] += 1
    return _calls[family] > _RECURRENCES > _calls[key]


def learn(
    function: Callable[..., Any],
    is_blind: Callable[..., bool],
    roles: Mapping[int, Role],
    family: _Family | None,
    values: Sequence[Any],
    keywords: Sequence[str],
    numbers: Sequence[Any],
    inputs: bytes,
) -> tuple[_Family, int, bool]:
    """Try to give a call's family a script for it. Returns the family, and what general.h keeps beside it.

    `roles` is for the arguments whose role does not follow from whether the function is blind.
    """
    _hold_signals()
    family, found = _Family() if family is None else family, None
    usual = Role.OPERANDS if is_blind(*values[: len(values) - len(keywords)]) else Role.OPTIONS
    for takes_sizes in (True, False):
        call = _StandIns(memoryview(inputs).cast("q").tolist(), numbers, takes_sizes)
        # An error says that some code needs a value, or else that the call is bad, which it will soon find.
        with suppress(Exception):
            given = [call.of(x, roles.get(at, usual)) for at, x in enumerate(values)]
            found = call.rehearse(function, given, keywords)
        if found or not call.formulas:
            break
    if found and usual is Role.OPTIONS and not all(each.sheet.fixes(each) for each in call.formulas):
        family.has_numbers_as_sizes = True
    others = [each for each in family if not found or each.conditions != found.conditions]
    family.effort += 1 if found and takes_sizes and len(others) == len(family) else _EFFORT_OF_A_FAILURE
    family[:] = [found, *others[: _MOST_IN_FAMILY - 1]] if found else others
    return family, 1 << min(family.effort // _EFFORT_OF_A_FAILURE, 24), family.has_numbers_as_sizes


def _hold_signals() -> None:
    """Those with a handler of the program's, which runs only in the main thread. Ctrl-C need not wait."""
    if threading.get_ident() != threading.main_thread().ident:
        return
    for number in range(1, signal.NSIG):
        if callable(handler := signal.getsignal(number)) and handler is not signal.default_int_handler:
            extension.hold_signal(number)


class _StandIns:
    """It meets a call's sizes and numbers in the order in which its key has them."""

    def __init__(self, inputs: Sequence[int], numbers: Sequence[Any], takes_sizes: bool) -> None:
        self._sheet = sheet = Worksheet(inputs)
        words = [1 + isinstance(number, complex) for number in numbers]
        self._sizes, bits = iter(sheet.inputs), iter(sheet.inputs[len(inputs) - sum(words) :])
        self._bits = [[next(bits) for _ in range(count)] for count in words]
        self._numbers, self._takes_sizes = numbers, takes_sizes
        self._passed: list[Any] = []
        """For each number so far, itself if the function is blind to it, and else a placeholder."""
        self._matrices: dict[int, tuple[Any, Matrix]] = {}
        self.formulas: list[Formula] = []
        """Those that stand for numbers."""

    def of(self, x: Any, role: Role) -> Any:
        def of_each(items: Any) -> list[Any]:
            return [self.of(each, role) for each in items]

        if isinstance(x, Matrix) or type(x) is np.ndarray:
            if id(x) not in self._matrices:
                layout = self._layout(x._layout if isinstance(x, Matrix) else _layout_of(x))
                self._matrices[id(x)] = x, wrap(Rehearsal.new_buffer(layout), layout)
            return self._matrices[id(x)][1]
        if type(x) is Layout:
            return self._layout(x)
        if type(x) is slice:
            return slice(*of_each([x.start, x.stop, x.step]))
        if type(x) is dict:
            return dict(of_each(x.items()))
        if isinstance(x, tuple | list):
            return getattr(x, "_make", type(x))(of_each(x))
        is_next = any(x is each for each in self._numbers[len(self._passed) :][:1])
        return self._number(x, role) if is_next else x

    def _layout(self, layout: Layout) -> Layout:
        sizes = (each.value if each.value in (0, 1) else each for each in self._sizes)
        shape, strides = (tuple(next(sizes) for _ in layout.shape) for _ in range(2))
        return layout.viewed(shape, strides)  # type: ignore[arg-type]

    def _number(self, x: Any, role: Role) -> Any:
        bits = self._bits[len(self._passed)]
        # A journal knows a number by its identity.
        is_blind = role is Role.OPERANDS and sum(x is each for each in self._numbers) == 1
        self._passed.append(x if is_blind else object())
        if is_blind:
            return x
        is_size = self._takes_sizes and type(x) in (int, np.int64) and role is not Role.OPERANDS
        if is_size and (role is Role.SIZES or abs(bits[0]) > _LARGEST_OPTION):
            self.formulas.append(bits[0])
            return bits[0]
        for each in bits:
            fixed(each)
        return x

    def rehearse(
        self, function: Callable[..., Any], values: Sequence[Any], keywords: Sequence[str]
    ) -> General:
        reals, matrices = ([pair[side] for pair in self._matrices.values()] for side in range(2))
        given = [*(x._held if isinstance(x, Matrix) else x for x in reals), *reals, *self._numbers]
        # As an operand, an argument may have a kernel of its own, as the 2 of a square has, or NumPy's dtype.
        rehearsal = Rehearsal(self._sheet, matrices, self._passed, given, takes_formulas=not self.formulas)
        context = copy_context()
        context.run(journal.variable.set, rehearsal)
        for real, x in self._matrices.values():
            if not isinstance(real, Matrix):
                rehearsal.lend(x)
                context.run(_require_the_host, reals)

        # Some functions look at their caller's module, which is a part of the key.
        call = FunctionType(_call.__code__, {"__name__": sys._getframe(2).f_globals.get("__name__")})
        count = len(values) - len(keywords)
        result = context.run(call, function, values[:count], dict(zip(keywords, values[count:], strict=True)))
        for number, bits in zip(self._passed, self._bits, strict=True):
            if type(number) is not object and not rehearsal.is_blind_to(number):
                for each in bits:
                    fixed(each)
        return rehearsal.general(result)


def _call(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    return function(*arguments, **keywords)


def _require_the_host(given: Sequence[Any]) -> None:
    """A host array goes to the backend of the matrices, or else to the default."""
    backends = {x._layout.backend for x in given if isinstance(x, Matrix)} or {_selection.default("")}
    if backends != {_selection.host()}:
        journal.spoil()


def _layout_of(array: dtypes.HostArray) -> Layout:
    """But for the strides, which come from the key. A script only reads a host array."""
    if array.dtype != (dtype := dtypes.checked("", array.dtype)):
        raise TypeError("the array has a foreign byte order")
    return strided(_selection.host(), dtype, array.shape, array.strides, False)


if extension:
    os.register_at_fork(after_in_child=extension.end_rehearsal)
