"""Settings that hold for one thread or task."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar, Token
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

_RUNS_LATER = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction


class Choice:
    """Gives a variable what `choose` returns, in a `with` block or in each call of a decorated function."""

    def __init__(self, name: str, variable: ContextVar[Any], choose: Callable[[], object]) -> None:
        self._name, self._variable, self._choose = name, variable, choose
        self._tokens: list[Token[Any]] = []

    def __enter__(self) -> None:
        self._tokens.append(self._variable.set(self._choose()))

    def __exit__(self, *exception: object) -> None:
        self._variable.reset(self._tokens.pop())

    def __call__(self, function: Callable[_P, _T]) -> Callable[_P, _T]:
        if any(test(function) for test in _RUNS_LATER):
            raise TypeError(
                f"{self._name}: a generator or coroutine runs after its call has returned, so a decorator "
                "would have no effect; run it inside a `with` block"
            )

        @functools.wraps(function)
        def decorated(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
            with Choice(self._name, self._variable, self._choose):  # Threads may be in it at once.
                return function(*arguments, **keywords)

        return decorated
