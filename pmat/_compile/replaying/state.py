"""Guards on the state that a function can be seen to reach, without running any of its code.

That is the variables that it names, the user's functions among those and what they name in turn, the items of
containers, and of every object on the way the attributes that any of that code names.
"""

import gc
import inspect
import numbers
import operator
import sys
import threading
import weakref
from array import array
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache, partial, partialmethod
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from pmat._compile.replaying.guards import MISSING, Fetch, Place, Survey, Test, contents, is_atom
from pmat._compile.replaying.hosts import HostState
from pmat._compile.replaying.naming import ANY_ATTRIBUTE, Item, Use, Uses, named_by
from pmat._runtime.matrix import Matrix

# Of a container. A longer one of anything but atoms is guarded by its identity and length.
_MOST_ITEMS = 1024
_MOST_GUARDS = 20_000

_WHOLE: Uses = frozenset({Use.WHOLE})
_TALLY: Uses = frozenset({Use.TALLY})
_UNREAD = {Use.TALLY, Use.APPEND}
_PARTS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    cached_property: ("func",),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
}
"""What is often made anew, and is nothing but these."""
_DICT_VIEWS: tuple[type[Iterable[Any]], ...] = (type({}.keys()), type({}.values()), type({}.items()))
_OPERATORS = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "matmul", "pow"),
    *("and", "or", "xor", "lshift", "rshift"),
)
_IMPLICIT = (
    *("wrapped", "call", "getitem", "getattr", "iter", "len", "bool", "enter", "neg", "array"),
    *("setitem", "contains", "missing", "next", "float", "int", "index", "lt", "le", "gt", "ge", "exit"),
    *("get", "set", "getattribute", "abs", "pos", "invert", "reversed", "round", "complex"),
    *(prefix + name for name in _OPERATORS for prefix in ("", "r", "i")),
)


def _value_of(variable: ContextVar[Any]) -> Any:
    with suppress(LookupError):
        return variable.get()
    return MISSING


_REFERENCES: dict[type, Callable[[Any], Any]] = {
    weakref.ref: operator.call,
    ContextVar: _value_of,
    MappingProxyType: lambda proxy: gc.get_referents(proxy)[0],
    array: bytes,
    bytearray: bytes,
    np.void: np.void.tobytes,
}
"""What only stands for another object or for its bytes, and how to find that."""


class State:
    def __init__(self, function: Callable[..., Any], hosts: HostState) -> None:
        self._home = _package(getattr(inspect.unwrap(function), "__module__", None) or "")
        self._hosts = hosts
        self.attributes: dict[str, Uses] = {f"__{name}__": _WHOLE for name in _IMPLICIT}
        """Those that any code names. Which object it takes each from is not known."""
        self._inner: set[str] = set()
        """Those that the helpers of pmat's own methods name, and take only from pmat's own objects."""
        self.calls_next = False

    def survey(self, start: Survey, roots: Iterable[Place]) -> Survey:
        """`start`, and then guards on all that is reached from the roots, the nearest first."""
        known = None
        # Code that is met late may name attributes of what was met early.
        while known != (self.attributes, self._inner):
            known, self._survey = (dict(self.attributes), set(self._inner)), start.copy()
            self._queue = deque((place, _WHOLE) for place in roots)
            self._seen: dict[tuple[int, Uses], int] = {}
            self._followed: set[object] = set()
            while self._queue and len(self._survey.guards) < len(start.guards) + _MOST_GUARDS:
                self._visit(*self._queue.popleft())
        self._seen, survey = {}, self._survey
        del self._survey
        return survey

    def _visit(self, place: Place, uses: Uses) -> None:
        survey, value = self._survey, place.read(self._survey.registers)
        if not (uses := uses - {Use.STORE}) and type(value) is not property:
            return  # Only a setter runs any code.
        is_container = isinstance(value, tuple | list | dict | deque | set)
        is_unread = isinstance(value, numbers.Number) or (is_container and Use.TALLY not in uses)
        if is_unread and uses <= (_UNREAD if is_container else _TALLY):
            return  # A count or a log, which can sway no op.
        if value is MISSING or is_atom(value):
            survey.add(place, value, Test.SAME, value)
        elif (
            key := (id(value), uses if is_container or isinstance(value, Mapping) else _WHOLE)
        ) in self._seen:
            survey.add(place, value, Test.AGAIN, self._seen[key])
        else:
            self._seen[key] = register = len(survey.registers)
            if is_container:
                self._container(place, value, uses)
            elif type(value) in _PARTS:
                survey.add_form(place, value)
                at = (Place(register, Fetch.ATTRIBUTE, name, place.label) for name in _PARTS[type(value)])
                self._queue += ((each, _WHOLE) for each in at)
            elif type(value) in _REFERENCES:
                self._queue.append(
                    (place.outcome(survey.add_form(place, value), _REFERENCES[type(value)]), uses)
                )
            else:
                self._identify(place, value)
                self._object(place, register, value)
                if isinstance(value, Mapping) and not self._is_followed(type(value).__module__):
                    # A library's mapping may make its items anew at each look.
                    items = (place.item(register, use.key) for use in uses if isinstance(use, Item))
                    self._queue += ((each, _WHOLE) for each in items if is_atom(each.read(survey.registers)))

    def _identify(self, place: Place, value: Any) -> None:
        if type(value).__weakrefoffset__:
            self._survey.add(place, value, Test.REFERENT, weakref.ref(value))
        elif hasattr(value, "__dict__") or hasattr(value, "__slots__"):
            # Holding it would keep its matrices alive. Another at its address must have its attributes.
            self._survey.add_same(place.outcome(self._survey.add_form(place, value), id))
        else:
            self._survey.add(place, value, Test.SAME, value)

    def _container(self, place: Place, value: Any, uses: Uses) -> None:
        survey, is_whole, is_long = self._survey, Use.WHOLE in uses, len(value) > _MOST_ITEMS
        counts_from_end = Use.TALLY in uses and not isinstance(value, dict)  # As in `totals[-1] += x`.
        register = survey.add_form(place, value, is_whole=(is_whole or counts_from_end) and not is_long)
        if is_whole and isinstance(value, OrderedDict):  # It has an order of its own.
            self._queue.append((place.outcome(register, tuple), _WHOLE))
        wanted = {use.key: _WHOLE for use in uses if isinstance(use, Item)}
        if is_long and is_whole and is_atom(_everything(value)):
            survey.add_same(place.outcome(register, _everything))
        elif is_long:
            survey.add_same(place.outcome(register, id))
            if is_whole:
                survey.add_same(place.outcome(register, len))
        elif isinstance(value, set):
            if all(map(is_atom, value)):
                survey.add_same(place.outcome(register, frozenset))
            else:
                self._queue.append((place.outcome(register, tuple), _WHOLE))
        elif is_whole or Use.TALLY in uses:
            if is_whole and isinstance(value, dict) and not is_atom(contents(value)):
                self._queue.append((place.outcome(register, contents), _WHOLE))
            keys = dict.keys(value) if isinstance(value, dict) else range(len(value))
            wanted = dict.fromkeys(keys, _WHOLE if is_whole else _TALLY) | wanted
        self._queue += ((place.item(register, key), each) for key, each in wanted.items())
        if type(value).__module__ != "builtins":
            self._members(place, register, value)

    def _object(self, place: Place, register: int, value: Any) -> None:
        if isinstance(value, Matrix) and "name" in self.attributes:
            self._survey.add_same(place.attribute(register, "_name"))
        if type(value) is Matrix._facade or is_generator(value):
            return
        self._hosts.meet(value, place.label)
        if isinstance(value, np.ndarray):
            self._hosts.guard(self._survey, place, register, value)
            if hasattr(value, "_mask"):
                self._queue.append((place.attribute(register, "_mask"), _WHOLE))
            if value.dtype.hasobject and value.size <= _MOST_ITEMS:  # Its bytes are only addresses.
                self._queue.append((place.outcome(register, np.ndarray.tolist), _WHOLE))
        elif isinstance(value, _DICT_VIEWS):
            items = tuple(value)
            whole = len(items) <= _MOST_ITEMS or is_atom(items)
            self._queue.append((place.outcome(register, tuple if whole else len), _WHOLE))
        elif isinstance(value, FunctionType):
            self._function(place, register, value)
        elif isinstance(value, BuiltinMethodType | MethodWrapperType):
            if not isinstance(value.__self__, ModuleType | type | None):
                self._queue.append((Place(register, Fetch.ATTRIBUTE, "__self__", place.label), _WHOLE))
        elif isinstance(value, ModuleType):
            if self._is_users(value.__name__):
                self._named(place.label, vars(value), {**vars(value), **self._probed()})
        elif isinstance(value, type):
            self._class(place.label, value, "__init__", "__post_init__")
        else:
            self._members(place, register, value)

    def _function(self, place: Place, register: int, function: FunctionType) -> None:
        for name in vars(function).keys() & self.attributes.keys():
            self._queue.append((Place(register, Fetch.ATTRIBUTE, name, place.label), self.attributes[name]))
        module = str(function.__globals__.get("__name__"))
        if module == "functools" and "registry" in vars(function):  # It dispatches by type.
            self._queue.append((place.attribute(register, "registry"), _WHOLE))
        if not self._is_followed(module):
            return
        names = named_by(function.__code__)
        for name, uses in names.attributes.items():
            self.attributes[name] = self.attributes.get(name, uses) | uses
        if not self._is_users(module):
            for helper in map(function.__globals__.get, names.globals):
                if isinstance(helper, FunctionType):
                    self._inner.update(named_by(helper.__code__).attributes)
            return
        self.calls_next |= "next" in names.globals
        self._hosts.meet_code(names, function.__globals__)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._queue.append((place.attribute(register, name), _WHOLE))
        for name, uses in names.globals.items():
            if self._is_new((id(function.__globals__), name, uses)):
                self._queue.append((Place(function.__globals__, Fetch.ITEM, name, name), uses))
        self._queue += ((Place(sys.modules, Fetch.ITEM, name, name), _WHOLE) for name in names.modules)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name in names.cells:
                self._queue.append((Place(cell, Fetch.ATTRIBUTE, "cell_contents", name), names.cells[name]))

    def _members(self, place: Place, register: int, value: Any) -> None:
        kind = type(value)
        members = {name: member for base in kind.__mro__[::-1] for name, member in vars(base).items()}
        is_open = ANY_ATTRIBUTE in self.attributes and (
            kind.__name__.endswith("Namespace") or self._is_users(kind.__module__)
        )
        for name in members.keys() if is_open else members.keys() & self.attributes.keys():
            if isinstance(members[name], MemberDescriptorType) and name != "__dict__":
                self._queue.append(
                    (place.attribute(register, name), _WHOLE if is_open else self.attributes[name])
                )
        has_dict = kind.__dictoffset__ or isinstance(value, threading.local)
        if is_open and has_dict:
            self._queue.append((place.attribute(register, "__dict__"), _WHOLE))
        if has_dict and type(own := vars(value)) is dict:
            self._queue += ((place.attribute(register, name), _WHOLE) for name in self._unnamed(kind, own))
            # What is absent now may come to hide a member of the class.
            names = {*own, *self._probed(), *(members if self._is_users(kind.__module__) else ())}
            names = {name for name in names if name in own or not name.startswith("__")}
            if not names.isdisjoint(self.attributes):
                holder = self._survey.add_form(Place(register, Fetch.ATTRIBUTE, "__dict__", place.label), own)
                self._named(place.label, holder, sorted(names, key=str))
        self._class(place.label, kind)

    def _unnamed(self, kind: type, own: dict[str, Any]) -> list[str]:
        """The attributes of one of pmat's own objects that are read by code that is not followed."""
        modules = [base.__module__ for base in kind.__mro__]
        if any(module.startswith("pmat.compat") for module in modules):
            return [name for name in own if name.startswith("_")]  # Not cudamat's large mirror on the host.
        is_ours = any(module.startswith("pmat.training") for module in modules)
        return sorted((own.keys() & self._inner) - self.attributes.keys()) if is_ours else []

    def _class(self, label: str, kind: type, *more: str) -> None:
        inherited: set[str] = set()  # A subclass may come to hide these.
        for base in reversed(kind.__mro__):
            members = vars(base)
            # pmat's public classes hide their modules.
            is_public = base.__module__ == "pmat" and "__call__" in members
            module = members["__call__"].__module__ if is_public else base.__module__
            if not self._is_followed(module):
                continue
            inherited |= {name for name in members if not name.startswith("__")}
            if self._is_new((base, more)):
                self._named(label, members, sorted({*members, *inherited}))
                at = (Place(members, Fetch.ITEM, name, label) for name in more if name in members)
                self._queue += ((each, _WHOLE) for each in at)

    def _named(self, label: str, holder: Any, names: Iterable[str]) -> None:
        for name in [*names]:
            if uses := self.attributes.get(name):
                shown = label if name.startswith("__") else f"{label}.{name}"
                self._queue.append((Place(holder, Fetch.ITEM, name, shown), uses))

    def _probed(self) -> dict[str, Uses]:
        return {name: uses for name, uses in self.attributes.items() if Use.PROBE in uses}

    def _is_new(self, key: object) -> bool:
        count = len(self._followed)
        self._followed.add(key)
        return len(self._followed) > count

    def _is_users(self, module: str) -> bool:
        package = _package(module)
        if package in ("pmat", "numpy") or package in sys.stdlib_module_names:
            return False
        return package == self._home or not _is_installed(package)

    def _is_followed(self, module: str) -> bool:
        """An optimiser's settings and a `custom_vjp`'s rule are attributes that only their methods name.

        So are the items of a `UserDict` or a `ChainMap`.
        """
        return (
            module == "collections"
            or module.startswith(("pmat.training", "pmat._autodiff.overrides"))
            or self._is_users(module)
        )


def _everything(container: Any) -> tuple[Any, ...]:
    return (*dict.keys(container), *dict.values(container)) if isinstance(container, dict) else (*container,)


def is_generator(value: object) -> bool:
    """Whether it is a `pmat.random.Generator`, whose draws a plan repeats for itself."""
    return hasattr(type(value), "_reserve") and hasattr(type(value), "spawn")


def _package(module: str) -> str:
    return module.partition(".")[0]


@lru_cache(maxsize=256)
def _is_installed(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != "__main__" and ("site-packages" in file or "dist-packages" in file)
