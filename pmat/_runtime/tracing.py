"""Tracing. Inside a fused function the gate checks each op as usual, then records it and launches nothing."""

import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

from pmat._ir import memory
from pmat._ir.graph import Call, Tape, View
from pmat._ir.layout import Layout
from pmat._ir.task import Task
from pmat._native import extension
from pmat._process import journal
from pmat._runtime import watching

_T = TypeVar("_T")
_new = tuple.__new__  # A named tuple's own constructor is Python, and every traced op makes several.


class Future:
    """A buffer that a traced call makes. If anything holds it once the call has run, it gets its data."""

    __slots__ = ("__weakref__", "buffer", "data", "maker")

    def __init__(self, maker: object, buffer: int) -> None:
        self.maker, self.buffer = maker, buffer
        self.data: Any = None


class Pending(NamedTuple):
    """What a matrix holds in place of data: a place in a `Future`."""

    future: Future
    byte_offset: int = 0


class Trace:
    """pmat/_native/trace.h is the twin of `new_buffer`, `record` and `placement`, and shares the slots."""

    __slots__ = (
        "_spans",
        "_views",
        "buffers",
        "existing",
        "futures",
        "log",
        "mark",
        "scalars",
        "uses",
        "written",
    )

    is_recording = False
    """Whether it is to be replayed. Such a trace is told of host data and of generators too."""

    def __init__(self) -> None:
        journal.spoil()
        self.mark: object = object()
        """Tells this trace's futures from others', without their keeping it alive. None once it has ended."""
        self.log: list[Any] = []
        """Each task, then for its output and each matrix a buffer and an offset, or None for the next use."""
        self.uses: list[Any] = []
        """For each use of memory that the call did not make, the data and then the layout."""
        self.written: list[int] = []
        """The places of the uses that write, until `writes` has seen them."""
        self.scalars: list[Any] = []
        self.buffers: list[Layout | None] = []
        self.futures: list[weakref.ref[Future]] = []
        self._spans: dict[tuple[int, Layout], tuple[int, int]] = {}

    def run(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Trace the function. Either `finally` ends the trace, so not even Ctrl-C in one can leave it on."""
        outer = active_trace()
        try:
            try:
                current_trace.set(self)
                return function(*arguments)
            finally:
                self.mark = None
        finally:
            current_trace.set(outer)

    def new_buffer(self, layout: Layout) -> Pending:
        future = Future(self.mark, len(self.buffers))
        self.futures.append(weakref.ref(future))
        self.buffers.append(layout)
        return _new(Pending, (future, 0))

    def record(self, task: Task, out: Any, arguments: Sequence[Any]) -> None:
        if not task.out.size:
            return
        entry: list[Any] = [task]
        uses: list[Any] = []
        scalars = []
        for operand, argument in zip((task.out, *task.operands), (out, *arguments), strict=True):
            if type(operand) is not Layout:
                scalars.append(argument)
            elif type(argument) is Pending:
                entry += argument.future.buffer, argument.byte_offset
            else:
                entry.append(None)
                uses += argument, operand
        # All at once, so that no op of a finalizer's or another thread's lands among them.
        if type(out) is not Pending:
            self.written.append(len(self.uses))
        self.log += entry
        self.uses += uses
        self.scalars += scalars

    def may_change(self, data: Any, layout: Layout) -> bool:
        return type(data) is Pending or self.writes(data, layout)

    def writes(self, data: Any, layout: Layout) -> bool:
        """Whether an op so far writes any of this existing memory."""
        while self.written:
            place = self.written.pop()
            region = self.uses[place + 1].backend.address(self.uses[place]), self.uses[place + 1]
            self._spans[region] = memory.span(*region)
        low, high = memory.span(address := layout.backend.address(data), layout)
        near = (region for region, (start, end) in self._spans.items() if start < high and low < end)
        return any(memory.regions_overlap(address, layout, *region) for region in near)

    def held_futures(self) -> list[Future]:
        return [future for reference in self.futures if (future := reference())]

    def placement(self) -> Hashable:
        """How the uses lie to each other. With the log, buffers and held futures, it fixes the tape."""
        if extension and (known := extension.placement(self.uses)) is not None:
            return known  # type: ignore[no-any-return]
        spans = []
        for place, (data, layout) in enumerate(zip(self.uses[::2], self.uses[1::2], strict=True)):
            if layout.size:
                address = layout.backend.address(data)
                spans.append((*memory.span(address, layout), place, address))
        found, reach, first, origin = {}, 0, 0, 0
        for low, high, place, address in sorted(spans):
            if low >= reach:
                first, origin = place, address
            found[place], reach = (first, address - origin), max(reach, high)
        return tuple(map(found.get, range(len(self.uses) // 2)))

    def tape(self) -> Tape:
        return self.tape_of(self.calls())

    def calls(self) -> tuple[Call, ...]:
        """Read the log, once it is complete."""
        self.existing: dict[View, Any] = {}
        """The data of each view of memory that the call did not make."""
        self._views: dict[object, int] = {}
        log, uses, scalars = iter(self.log), iter(self.uses), itertools.count()

        def view(layout: Layout, is_written: bool = False) -> View:
            if (buffer := next(log)) is None:
                return self.view_of_existing(next(uses), next(uses), is_written)
            return View(buffer, next(log), layout)

        return tuple(
            Call(
                task,
                view(task.out, not task.is_check),
                tuple([view(each) if type(each) is Layout else next(scalars) for each in task.operands]),
            )
            for task in log
        )

    def view_of_existing(self, data: Any, layout: Layout, is_written: bool) -> View:
        start = (layout.backend, layout.backend.address(data)) if layout.size else layout
        if (buffer := self._views.setdefault(start, len(self.buffers))) == len(self.buffers):
            self.buffers.append(None)
        self.existing.setdefault(view := View(buffer, 0, layout), data)
        return view

    def regions(self) -> dict[View, tuple[int, Layout]]:
        """The address and layout of each view of existing memory."""
        return {
            view: (view.layout.backend.address(data), view.layout) for view, data in self.existing.items()
        }

    def tape_of(self, calls: tuple[Call, ...]) -> Tape:
        pairs = memory.overlapping_pairs(self.regions())
        aliases = frozenset(pair for pair in pairs if pair[0].buffer != pair[1].buffer)
        escaping = frozenset(future.buffer for future in self.held_futures())
        return Tape(calls, tuple(self.buffers), escaping, aliases)


current_trace: ContextVar[Trace | None] = ContextVar("pmat_trace", default=None)


def active_trace() -> Trace | None:
    """A task or thread that a fused function starts inherits its trace, and may outlive it."""
    trace = current_trace.get()
    return trace if trace is not None and trace.mark else None


def recorder() -> Any:
    """What takes allocations and launches in the backend's place: a trace, a rehearsal or None."""
    return active_trace() or journal.rehearsal()


def recording() -> Any:
    """The trace, if it is to be replayed: a `Recording` of pmat/_compile/replaying/recording.py."""
    trace = current_trace.get()
    return trace if trace is not None and trace.mark and trace.is_recording else None


def submit(task: Task, out: Any, *arguments: Any) -> None:
    if watching.live:
        watching.notify(task, out, arguments)
    if (trace := recorder()) is None:
        task.launch(out, *arguments)
    else:
        trace.record(task, out, arguments)


def untraced(function: Callable[..., _T], *arguments: Any) -> _T:
    """Run the function at once, even inside a fused one."""
    if journal.rehearsal():
        journal.spoil()
    context = copy_context()
    context.run(current_trace.set, None)
    return context.run(function, *arguments)


def is_awaited(data: Any, layout: Layout) -> bool:
    """Whether these values depend on work that is only recorded so far, or on what is differentiated."""
    return ((trace := active_trace()) is not None and trace.may_change(data, layout)) or watching.is_followed(
        data
    )


def refuse_reading(name: str, *matrices: Any) -> None:
    """The values of the matrices are about to leave pmat."""
    if active_trace():
        raise TypeError(
            f"{name}: a matrix has no values yet inside a fused function, so they cannot be read or branched "
            "on; choose with where(), or read them outside the function"
        )
    if watching.live:
        for matrix in matrices:
            watching.refuse_escape(name, matrix._storage)


if extension:
    extension.connect_trace(Trace, Future)
