"""State on the host that changes with no rebinding: arrays, iterators, threads and others' generators."""

import pickle
import sys
import weakref
from collections.abc import Callable, Container, Iterator
from functools import partial
from io import IOBase
from types import FunctionType
from typing import Any

import numpy as np

from pmat._compile.replaying.guards import Fetch, Place, Survey, Test
from pmat._compile.replaying.naming import Names
from pmat._ir.dtypes import HostArray

_MOST_COMPARED_BYTES = 64 << 20
_POOLS = ("ThreadPoolExecutor", "ThreadPool")
_USES_THREADS = "it may run ops in other threads, which no trace sees; call it in those threads instead"


class HostState:
    """What one traced call meets of it."""

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self.iterator: str | None = None
        self._comparisons: dict[int, tuple[HostArray, Callable[[Any], bool]]] = {}
        self._generators: dict[int, tuple[str, Any, Any]] = {}
        for module, name in (("numpy.random.mtrand", "_rand"), ("random", "_inst")):
            self.meet(getattr(sys.modules.get(module), name, None), module.removesuffix(".mtrand"))

    def meet_code(self, names: Names, namespace: Container[str]) -> None:
        named = {*names.globals, *names.attributes}
        if not named.isdisjoint(("default_rng", "RandomState")):
            self.obstacle = "it may make a generator of NumPy's; use a pmat.random.Generator"
        elif not named.isdisjoint(_POOLS):
            self.obstacle = _USES_THREADS
        elif any(name in names.globals and name not in namespace for name in ("globals", "eval")):
            self.obstacle = "it may reach any variable, through globals() or eval(); look that up outside"

    def meet(self, value: Any, label: str) -> None:
        if type(value).__name__ in _POOLS:
            self.obstacle = _USES_THREADS
        elif isinstance(value, Iterator):
            self.iterator = label
            # A file is mostly written, and an object of a class has other uses. This has no other.
            if not isinstance(value, IOBase) and not isinstance(type(value).__next__, FunctionType):
                self.obstacle = f"it may advance {label}; pass each item as an argument"
        elif id(value) not in self._generators and (state := _random_state(value)) is not None:
            self._generators[id(value)] = label, value, state

    def drawn_from(self) -> str | None:
        """A generator that has moved on since it was met."""
        met = self._generators.values()
        return next((label for label, value, state in met if _random_state(value) != state), None)

    def guard(self, survey: Survey, place: Place, register: int, array: HostArray) -> None:
        """The function may compute anything from an array before an op sees it, so its values are guarded."""
        if comparison := self._comparison(array, place.label):
            place = Place(register, Fetch.CALL, comparison, f"a value in {place.label}")
            survey.add(place, True, Test.SAME, True)

    def guard_unnamed(self, survey: Survey, array: HostArray) -> None:
        """For one that an op was given. Only one over memory of another's is kept alive."""
        if any(each is array or each.base is array for each, _ in self._comparisons.values()):
            return
        label = f"an array of shape {array.shape}"
        if comparison := self._comparison(array, label):
            find = weakref.ref(array) if array.flags.owndata else lambda: array
            place = Place(find, Fetch.CALL, lambda find: comparison(find()), f"a value in {label}")
            survey.add(place, True, Test.SAME, True)

    def _comparison(self, array: HostArray, label: str) -> Callable[[Any], bool] | None:
        if array.nbytes > _MOST_COMPARED_BYTES:
            self.obstacle = f"it reads {label}, which is too large to compare at each call; make it a PMAT"
            return None
        if id(array) not in self._comparisons:
            self._comparisons[id(array)] = array, partial(_holds, _form(array), bytes(_memory(array)))
        return self._comparisons[id(array)][1]


def _form(array: HostArray) -> tuple[Any, ...]:
    return array.shape, array.strides, array.dtype


def _memory(array: HostArray) -> Any:
    plain = np.asarray(array).ravel("K")
    return plain.data if plain.dtype.kind in "biufc" else plain.tobytes()


def _holds(form: tuple[Any, ...], kept: bytes, array: HostArray | None) -> bool:
    return array is not None and _form(array) == form and kept.startswith(_memory(array))  # With no copy.


def _random_state(value: Any) -> Any:
    """None unless it is one of NumPy's or Python's generators."""
    if (module := sys.modules.get("numpy.random")) and isinstance(
        value, module.Generator | module.RandomState | module.BitGenerator | module.SeedSequence
    ):
        return pickle.dumps(value)
    if (module := sys.modules.get("random")) and type(value) is module.Random:
        return value.getstate()
    return None
