"""A call that is traced once, on stand-ins for its matrices, and then runs on any of the same layouts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pmat._compile.executable import Executable
from pmat._ir.graph import View
from pmat._ir.layout import Layout
from pmat._ir.script import play
from pmat._process import journal
from pmat._runtime.matrix import PMAT, wrap
from pmat._runtime.tracing import Trace


class Replay(NamedTuple):
    run: Callable[..., Sequence[Any]]
    """From the data of the matrices to that of the results."""
    results: tuple[tuple[int, Layout], ...]
    """Each one's place among the matrices if it is one of them, or else -1."""
    is_tuple: bool

    def __call__(self, matrices: Sequence[PMAT]) -> Any:
        pairs = zip(self.run(*[x._handle for x in matrices]), self.results, strict=True)
        results = [wrap(data, layout) if at < 0 else matrices[at] for data, (at, layout) in pairs]
        if noted := journal.current():
            noted.replayed(self.run, matrices, results)
        return tuple(results) if self.is_tuple else results[0]


def _view(x: PMAT) -> View:
    return View(x._held.future.buffer, x._held.byte_offset, x._layout)


def traced(name: str, function: Callable[..., Any], layouts: Sequence[Layout], fuses: bool) -> Replay:
    """`function` returns a matrix or a tuple of them. A matrix that it writes must overlap no other."""
    trace = Trace()
    given = [wrap(trace.new_buffer(layout), layout) for layout in layouts]
    outcome = trace.run(lambda: function(*given))
    is_tuple, tape, count = isinstance(outcome, tuple), trace.tape(), len(given)
    wanted = tuple(map(_view, outcome if is_tuple else [outcome]))
    made = frozenset(each.buffer for each in wanted if each.buffer >= count)
    tape = tape._replace(buffers=(None,) * count + tape.buffers[count:], escaping=made)
    views = tuple(map(_view, given))
    executable = Executable(tape, (*views, *trace.existing), wanted, fuses)
    script = executable.script(name, (*trace.existing.values(), *trace.scalars))
    results = tuple((views.index(each) if each in views else -1, each.layout) for each in wanted)
    return Replay(partial(play, script), results, is_tuple)
