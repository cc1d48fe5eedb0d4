"""The decorator. The function's Python runs on every call, so nothing that it captures can go stale."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, NoReturn, Self, SupportsIndex, TypeVar

import numpy as np

from pmat import _environment
from pmat._core import deferral, dispatch
from pmat._core.deferral import Promise
from pmat._core.failures import FAILURES, blamed
from pmat._core.layout import Layout
from pmat._core.matrix import Matrix, allocate
from pmat._facade import PMAT
from pmat._fusion.explain import explanation
from pmat._fusion.group import Source
from pmat._fusion.schedule import schedule
from pmat._fusion.trace import Trace, Window
from pmat._ops import copying

_Result = TypeVar("_Result")


class _Abandoned(PMAT):
    """What a matrix becomes if it outlives a call that never computed it."""

    __slots__ = ()

    def __getattr__(self, attribute: str) -> NoReturn:
        if attribute in ("_storage", "_layout"):
            raise ValueError("fuse: this matrix comes from a fused call that failed or was only explained")
        raise AttributeError(attribute)

    def __repr__(self) -> str:
        return "PMAT(<never computed>)"


class Fused(Generic[_Result]):
    def __init__(self, function: Callable[..., _Result]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = function, getattr(function, "__name__", type(function).__name__)
        self._spare: dict[Layout, list[PMAT]] = {}
        """The temporaries of the last call."""

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None:
            return self
        bound = type(self)(self._function.__get__(instance, owner))
        bound._spare = self._spare
        return bound

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Callable[..., Any], tuple[Any]]:
        name = getattr(self, "__qualname__", "")
        if _found_at(self.__module__, name) is not self:
            return fuse, (self._function,)
        # Older protocols would reach the twin by pickling this object again.
        has_twin = isinstance(self._function, FunctionType) and int(protocol) >= 4
        return (_from_twin, (self._twin,)) if has_twin else name

    @functools.cached_property
    def _twin(self) -> FunctionType:
        """A copy of the function, which has lost its own name to the decorator, under a name that finds it.

        Each pickler then treats it as it treats any function: by reference, or by value if it is a script's.
        """
        plain: Any = self._function
        twin = FunctionType(plain.__code__, plain.__globals__, None, plain.__defaults__, plain.__closure__)
        twin.__kwdefaults__, twin.__doc__ = plain.__kwdefaults__, plain.__doc__
        twin.__name__, twin.__module__ = plain.__name__, plain.__module__
        twin.__qualname__ = f"{plain.__qualname__}._twin"
        return twin

    def __call__(self, *arguments: Any, target: Any = None, **keywords: Any) -> _Result:
        if deferral.recorder.get() is not None or not _environment.fusion_enabled():
            return self._call(arguments, keywords, target)
        trace = Trace()
        try:
            result = self._traced(trace, arguments, keywords, target)
            self._run(trace)
        except BaseException:
            _abandon(trace)
            raise
        return result

    def explain(self, *arguments: Any, target: Any = None, **keywords: Any) -> str:
        """The kernels that this call would run, the bytes that they would move, and their source."""
        trace = Trace()
        try:
            result = self._traced(trace, arguments, keywords, target)  # noqa: F841 (held, as a caller would)
            outline = trace.outline()
        finally:
            _abandon(trace)
        return explanation(self._name, outline, schedule(outline))

    def _traced(
        self, trace: Trace, arguments: tuple[Any, ...], keywords: dict[str, Any], target: Any
    ) -> _Result:
        token = deferral.recorder.set(trace)
        try:
            return self._call(arguments, keywords, target)
        finally:
            deferral.recorder.reset(token)

    def _call(self, arguments: tuple[Any, ...], keywords: dict[str, Any], target: Any) -> _Result:
        result = self._function(*arguments, **keywords)
        if target is not None:
            _deliver(self._name, result, target)
        return result if target is None else target

    def _run(self, trace: Trace) -> None:
        outline, buffers = trace.outline(), trace.buffers.copy()
        kernels = schedule(outline)
        # Everything is allocated before the first write, so that running out of memory changes nothing.
        for buffer in outline.escaping:
            buffers[buffer] = allocate(self._name, buffers[buffer].layout)._storage
        idle: dict[Layout, list[PMAT]] = {}
        in_use: dict[int, PMAT] = {}
        for kernel in kernels:
            for buffer in kernel.first_uses:
                layout = buffers[buffer].layout
                # Popping the whole list makes it this call's own, whatever other threads do.
                ready = idle.setdefault(layout, self._spare.pop(layout, []))
                in_use[buffer] = ready.pop() if ready else allocate(self._name, layout)
                buffers[buffer] = in_use[buffer]._storage
            for buffer in kernel.last_uses:
                idle[in_use[buffer]._layout].append(in_use[buffer])

        def value(source: Source) -> Any:
            if isinstance(source, Window):
                return trace.data_of(source, buffers)
            return trace.scalars[source] if isinstance(source, int) else np.float64(source)

        for kernel in kernels:
            try:
                kernel.task.launch(*map(value, kernel.arguments))
            except FAILURES as error:
                raise blamed(self._name, kernel.task.out, error) from error
        self._spare.clear()
        self._spare.update(idle)
        for buffer in outline.escaping:
            for matrix in _holders(trace.buffers[buffer]):
                matrix._storage = matrix._layout.backend.view(
                    buffers[buffer], matrix._layout, matrix._storage.byte_offset
                )


def _found_at(module: str, qualified_name: str) -> Any:
    found = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


def _from_twin(twin: FunctionType) -> Any:
    name = twin.__qualname__.removesuffix("._twin")
    if _found_at(twin.__module__, twin.__qualname__) is twin:
        return _found_at(twin.__module__, name)
    twin.__qualname__ = name
    return Fused(twin)


def _holders(promise: Promise) -> list[Matrix]:
    return [matrix for holder in promise.holders if (matrix := holder()) is not None]


def _abandon(trace: Trace) -> None:
    for promise in trace.buffers:
        for matrix in _holders(promise) if type(promise) is Promise else ():
            del matrix._storage, matrix._layout
            matrix.__class__ = _Abandoned


def _deliver(name: str, result: Any, target: Any) -> None:
    several = isinstance(result, tuple | list)
    results, targets = (result, target) if several else ([result], [target])
    if not isinstance(targets, tuple | list) or len(targets) != len(results):
        raise ValueError(f"{name}: there are {len(results)} results, so target must be a tuple of as many")
    for each, into in zip(results, targets, strict=True):
        if not isinstance(each, Matrix):
            raise TypeError(f"{name}: a result for a target must be a PMAT, not {type(each).__name__}")
        dispatch.check_destination(name, each._layout, into)
    # A result may be an argument, which an earlier target may overwrite.
    results = [dispatch.apart_from(name, each, targets[:index]) for index, each in enumerate(results)]
    for each, into in zip(results, targets, strict=True):
        copying.assign(name, into, each)


def fuse(function: Callable[..., _Result]) -> Fused[_Result]:
    """Make a function of PMAT ops run as few kernels as it can, without temporaries between them.

    The result takes `target=`, a tuple if there are several results, and has `explain(*arguments)`.
    """
    if not callable(function):
        raise TypeError(f"fuse: expected a function, got {type(function).__name__}")
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise TypeError(
            "fuse: a generator or coroutine runs after its call has returned, so it cannot be fused"
        )
    return Fused(function)
