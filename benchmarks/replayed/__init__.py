"""The programs of `benchmarks.programs`, with their repeated steps in a form that a compiler takes.

A step cannot branch on values, and JAX cannot assign through an index. So each module here restates the
lines of its program that do either, and imports the rest. Its `run(library, **inputs)` gives the program's
results, and is the same for every library.
"""

import importlib
import time
from collections.abc import Callable
from functools import cache, partial
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from benchmarks import programs
from benchmarks.programs import Array, Results

Function: TypeAlias = Callable[..., Any]


class Library:
    """Runs steps. This one compiles nothing, and a subclass overrides what it does otherwise."""

    def __init__(self) -> None:
        self.seconds = 0.0
        """Spent in steps."""
        self._compiled = cache(self.compile)

    def compile(self, step: Function) -> Function:
        return step

    def asarray(self, array: Array) -> Any:
        """An input, as the code between the steps takes it."""
        return array

    def native(self, arrays: Any) -> Any:
        """Arrays, in any tuples and lists, as the steps take them."""
        return arrays

    def plain(self, arrays: Any) -> Any:
        """The inverse of `native`."""
        return arrays

    def wait(self, arrays: Any) -> None:
        """Until they have been computed."""

    def call(self, step: Function, *arguments: Any) -> Any:
        return self._timed(self._compiled(step), *self.native(arguments))

    def scan(self, step: Function, state: Any, rows: int | Results, *fixed: Any) -> tuple[Any, Any]:
        """Repeat `state, output = step(state, *row, *fixed)`, so many times or for each row of some arrays.

        Returns the last state, and a stack of the outputs unless those are None.
        """
        return self._timed(partial(self._scan, step, rows), *self.native((state, *fixed)))  # type: ignore[no-any-return]

    def converge(self, step: Function, state: Any, most: int, *fixed: Any) -> Any:
        """Repeat `state, is_done = step(state, *fixed)`, and return the last state."""
        return self._timed(partial(self._converge, step, most), *self.native((state, *fixed)))

    def _scan(self, step: Function, rows: int | Results, state: Any, *fixed: Any) -> tuple[Any, Any]:
        step, outputs = self._compiled(step), []
        for row in repeat((), rows) if isinstance(rows, int) else zip(*rows, strict=True):
            state, output = step(state, *row, *fixed)
            outputs.append(output)
        return state, None if output is None else np.stack(self.plain(outputs))

    def _converge(self, step: Function, most: int, state: Any, *fixed: Any) -> Any:
        step = self._compiled(step)
        for _ in range(most):
            state, is_done = step(state, *fixed)
            if is_done:
                break
        return state

    def _timed(self, function: Function, *arguments: Any) -> Any:
        self.wait(arguments)
        began = time.perf_counter()
        self.wait(result := function(*arguments))
        self.seconds += time.perf_counter() - began
        return result


def update_at(ufunc: str, x: Any, indices: Array, values: Array) -> Array:
    """`np.add.at` or `np.minimum.at`, in the spelling of the array's library."""
    if hasattr(x, "at"):
        return getattr(x.at[indices], {"minimum": "min"}.get(ufunc, ufunc))(values)  # type: ignore[no-any-return]
    getattr(np, ufunc).at(x, indices, values)
    return x  # type: ignore[no-any-return]


def prepared(name: str, size: int, library: Library) -> Callable[[], Results]:
    run = importlib.import_module(f"{__name__}.{name}").run
    return partial(run, library, **programs.inputs(name, size, library.asarray))
