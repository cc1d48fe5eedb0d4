"""How work is put off inside a fused function. The gate checks each op, then hands it to a recorder."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from pmat._core.layout import Layout
from pmat._core.program import Operand, Program

if TYPE_CHECKING:
    from pmat._core.matrix import Matrix
    from pmat.backends._interface import Launch, LineWork


class Task:
    """One kernel's worth of work on certain layouts. It is compiled only if it ever runs by itself."""

    __slots__ = ("launch", "name", "operands", "out", "work")
    launch: Launch

    def __init__(
        self,
        name: str,
        out: Layout,
        operands: Sequence[Operand],
        prepare: Callable[[], Launch],
        work: Program | LineWork | None = None,
    ) -> None:
        """`work` describes it to the fuser. Without one, it is taken to read `out` as well as write it."""
        self.name, self.out, self.operands, self.work = name, out, operands, work

        def first_launch(*arguments: Any) -> object:
            self.launch = out.backend.on_behalf_of(self, prepare())
            return self.launch(*arguments)

        self.launch = first_launch


class Promise:
    """Memory for a dense layout, which is allocated later if it proves to be needed."""

    __slots__ = ("holders", "layout")

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.holders: list[weakref.ref[Matrix]] = []


class Pending:
    """The data of a matrix that lies in a `Promise`."""

    __slots__ = ("byte_offset", "promise")

    def __init__(self, promise: Promise, byte_offset: int = 0) -> None:
        self.promise, self.byte_offset = promise, byte_offset

    def held_by(self, matrix: Matrix) -> None:
        self.promise.holders.append(weakref.ref(matrix))


class Recorder(Protocol):
    def promise(self, layout: Layout) -> Pending: ...

    def record(self, task: Task, out: Any, arguments: Sequence[Any]) -> None: ...

    def may_change(self, matrix: Matrix) -> bool:
        """Whether work that is put off will write the matrix."""


recorder: ContextVar[Recorder | None] = ContextVar("pmat_recorder", default=None)


def submit(task: Task, out: Any, *arguments: Any) -> None:
    if (trace := recorder.get()) is None:
        task.launch(out, *arguments)
    else:
        trace.record(task, out, arguments)


@contextmanager
def suspended() -> Iterator[None]:
    token = recorder.set(None)
    try:
        yield
    finally:
        recorder.reset(token)


def is_awaited(matrix: Matrix) -> bool:
    """Whether the matrix's values depend on work that has been put off."""
    return (trace := recorder.get()) is not None and trace.may_change(matrix)


def refuse_reading(name: str) -> None:
    if recorder.get() is not None:
        raise TypeError(
            f"{name}: a matrix has no values yet inside a fused function, so they cannot be read or branched "
            "on; choose with where(), or read them outside the function"
        )
