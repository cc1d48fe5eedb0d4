"""Settings that hold for one thread or task."""

import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, Token
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")

_RUNS_LATER = inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction


class Choice:
    """Gives a variable what `choose` returns, in a `with` block or in each call of a decorated function."""

    def __init__(
        self, again: "partial[Choice]", variable: ContextVar[Any], choose: Callable[[], object]
    ) -> None:
        """`again` is the public call that gave this one."""
        self._again, self._variable, self._choose = again, variable, choose
        self._tokens: list[Token[Any]] = []

    def __enter__(self) -> None:
        self._tokens.append(self._variable.set(self._choose()))

    def __exit__(self, *exception: object) -> None:
        for token in self._tokens[::-1]:
            with suppress(ValueError, RuntimeError):  # The token of another thread or task is refused.
                self._variable.reset(token)
                self._tokens.remove(token)
                break

    def __call__(self, function: Callable[_P, _T]) -> Callable[_P, _T]:
        again = self._again  # Unlike the variable, it can be pickled with the function.
        if any(test(function) for test in _RUNS_LATER):
            message = (
                f"{again.func.__name__}: a generator or coroutine runs after its call has returned, so this "
                "decorator has no effect; run it inside a `with` block"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)

        @wraps(function)
        def decorated(*arguments: _P.args, **keywords: _P.kwargs) -> _T:
            with again():
                return function(*arguments, **keywords)

        return decorated
