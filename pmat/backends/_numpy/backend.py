"""The choice between plain NumPy and a compiled kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pmat._ir import kernels as ir
from pmat._ir.commands import Blocks, Run
from pmat._ir.kernels import Launch, LineWork, Map, Work
from pmat._ir.program import Function
from pmat._ir.task import Task
from pmat._native import extension
from pmat._process import environment, journal, reproducibility
from pmat._process.forking import no_fork
from pmat.backends._numpy import (
    blocks,
    by_loops,
    factorising,
    fourier,
    fused,
    kernels,
    lines,
    plain,
    products,
    sequences,
    sorting,
)
from pmat.backends._numpy.launching import native_form
from pmat.backends._numpy.storage import HostStorage
from pmat.backends._numpy.warming import warming

if TYPE_CHECKING:
    from pmat.backends._numpy.background import Background
    from pmat.backends._numpy.toolchain import Toolchain

SMALLEST_COMPILED = 1 << 12
"""Below this many elements a compiled kernel saves too little to be worth the wait for the compiler."""
_SECONDS_BEFORE_WAITING = 0.003  # Smaller work that recurs must take this long to be worth that wait.
# One call of a ufunc is cheaper than a launch from Python, so it holds out this many times as long.
_UFUNC_ADVANTAGE = 1 if extension else 8


# Their plain forms have a kernel's bits, and cost a replay many times its time.
_ALWAYS_ALIKE = (ir.Map, ir.Reduce, ir.Scan, ir.Segments, ir.Search, ir.Lookup, ir.Expand, ir.Draw)


def _start_toolchain() -> Toolchain | None:
    with no_fork:
        from pmat.backends._numpy.toolchain import start  # Its imports would slow `import pmat`.

    return start()


def _refuse(what: str) -> None:
    raise reproducibility.refusal(f"{what} has no built-in loop, and there is no C++ compiler")


def _cost(size: int, *functions: Function) -> float:
    """NumPy takes only a small, single op whose bits it matches."""
    return math.inf if len(functions) > 1 or any(each.transcendental for each in functions) else size


def _map_cost(work: Map) -> float:
    size = work.out.size // _UFUNC_ADVANTAGE if plain.as_one_call(work) else work.out.size
    return _cost(size, *work.functions)


def _gains_by_a_kernel(small: Work) -> bool:
    """Whether one has the bits of the plain form, and is sooner to call."""
    if isinstance(small, Map):
        return small.out.size < SMALLEST_COMPILED
    if isinstance(small, ir.Sort):
        return sorting.runs_without_python(small)
    return isinstance(small, (*_ALWAYS_ALIKE, ir.Compact, ir.Correlation))


def _line_cost(work: LineWork) -> float:
    """NumPy takes dozens of calls to add in pmat's order."""
    return math.inf if work.function.rounds(work.dtype) else work.source.size


class _Forms(NamedTuple):
    plain: Callable[[Any], Launch]
    compiled: Callable[[Toolchain, Any], Launch]
    cost: Callable[[Any], float]
    """In elements. From `SMALLEST_COMPILED` on, the compiled form is chosen."""


class NumpyBackend(HostStorage):
    kernels: ClassVar[dict[type[Work], _Forms]] = {
        ir.Map: _Forms(plain.map, kernels.map, _map_cost),
        ir.Reduce: _Forms(plain.along_lines, lines.reduce, _line_cost),
        ir.Scan: _Forms(plain.along_lines, lines.scan, _line_cost),
        ir.Segments: _Forms(plain.segments, lines.segments, _line_cost),
        ir.Fusion: _Forms(plain.fused_lines, fused.fused_lines, lambda w: math.inf),
        ir.Sort: _Forms(sorting.plain_sort, sorting.sort, sorting.sort_cost),
        ir.Search: _Forms(sorting.plain_search, sorting.search, lambda w: w.out.size),
        ir.Gather: _Forms(plain.gather, kernels.gather, lambda w: w.picked.size),
        # `np.add.at` is so slow that a kernel pays for itself much sooner.
        ir.Scatter: _Forms(plain.scatter, kernels.scatter, lambda w: 4 * w.picked.size),
        ir.Matmul: _Forms(products.matmul, products.compiled, products.cost),
        ir.Compact: _Forms(plain.compact, kernels.compact, lambda w: w.mask.size),
        ir.Fourier: _Forms(fourier.fourier, fourier.on_the_pool, fourier.cost),
        ir.Factorisation: _Forms(factorising.by_lapack, factorising.compiled, factorising.cost),
        ir.Convolution: _Forms(products.convolve, products.compiled_convolve, products.convolution_cost),
        ir.Expand: _Forms(plain.expand, kernels.expand, lambda w: w.out.size),
        ir.Translation: _Forms(plain.translate, kernels.translate, lambda w: w.out.size),
        ir.Correlation: _Forms(plain.correlate, kernels.correlate, lambda w: w.products),
        ir.Draw: _Forms(plain.draw, kernels.draw, lambda w: math.inf if w.is_long else w.out.size),
    }

    def __init__(self, *, jit: bool, smallest_compiled: int = SMALLEST_COMPILED, waits: bool = True) -> None:
        """Unless it `waits` for kernels, they are compiled in the background, and only if they are hot."""
        self._jit, self._waits = jit, waits
        self._background: Background | None = None
        self._smallest_compiled = smallest_compiled
        self._hot: dict[object, Launch] = {}
        """The kernels that small work of new sizes has earned a wait for, and what it used until then."""
        self._toolchains: list[Toolchain | None] = []

    @property
    def _toolchain(self) -> Toolchain | None:
        """Threads that race each find one, and the first wins. A lock would stay held in a forked child."""
        if not self._toolchains:
            self._toolchains.append(_start_toolchain())
        return self._toolchains[0]

    def why_irreproducible(self) -> str | None:
        """What keeps this process from running pmat's own kernels, if anything does."""
        if not environment.jit_enabled():
            return "PMAT_JIT=0 chooses plain NumPy, which rounds differently; unset it"
        return (
            None
            if self._toolchain
            else "there are neither built-in loops nor a C++ compiler; see python -m pmat"
        )

    def prepare(self, work: Work) -> Launch:
        if self._jit and self._is_large(work):
            return self._by_kernel(work)
        launch = self._plain(work)
        if not (self._jit and extension and _gains_by_a_kernel(work)):
            return launch
        return warming(launch, partial(self._recurring, work, launch))

    def _recurring(self, small: Work, on_numpy: Launch) -> Launch:
        if not (self._waits and (toolchain := self._toolchain)):
            return self._by_kernel(small)
        built_in = self._compiled(toolchain.loops_alone, small)
        return built_in or warming(on_numpy, partial(self._by_kernel, small), _SECONDS_BEFORE_WAITING)

    def _by_kernel(self, work: Work) -> Launch:
        if (toolchain := self._toolchain) is None:
            return self._plain(work)
        if not self._waits and (launch := self._never_waiting(toolchain).prepare(work)):
            return launch
        loop = partial(self._compiled, toolchain)
        lacks = _refuse if reproducibility.is_on() else toolchain.lacks
        return loop(work) or by_loops.prepare(
            work, by_loops.Means(loop, self._plain, lacks, toolchain.threads)
        )

    def record(self, run: Run) -> Callable[..., object]:
        """A replay is known to be hot, so it waits for its kernels."""
        tasks = [task for task, _ in run.commands]
        works = [work for task in tasks if (work := self._compiled_in_replay(task))]
        if works and (toolchain := self._toolchain):
            toolchain.compile_together([partial(self._plan, work=work) for work in works])
        return sequences.record(run, [self._for_replay(task) for task in tasks])

    def _compiled_in_replay(self, task: Task) -> Work | None:
        work = task.kernel() if self._jit else None
        if work is None or isinstance(work, ir.Factorisation):  # It never goes ahead, and has parts to plan.
            return None
        return work if self._is_large(work) or (extension and isinstance(work, _ALWAYS_ALIKE)) else None

    def _for_replay(self, task: Task) -> Launch:
        if not task.work and isinstance(plan := task.prepared(), Blocks):
            return self._in_blocks(plan, waits=True)
        toolchain = (work := self._compiled_in_replay(task)) and self._toolchain
        return (work and toolchain and self._compiled(toolchain, work)) or task.compile()

    def general(self, task: Task) -> Any:
        if not (self._jit and (toolchain := self._toolchain)):
            return None
        launch = self._for_new_sizes(toolchain, work) if (work := task.kernel()) else task.prepared()
        if not callable(launch):
            return None
        return native.template() if (native := native_form(launch)) else launch

    def _for_new_sizes(self, toolchain: Toolchain, work: Work) -> Launch | None:
        """The kernel that `prepare` would end up with. Small work runs on NumPy until it has earned that."""
        if not (isinstance(work, _ALWAYS_ALIKE) or _gains_by_a_kernel(work) or self._is_large(work)):
            takes_formulas = isinstance(work, ir.Matmul | ir.Factorisation)
            return self._plain(work) if takes_formulas else partial(self._run_plain, work)
        try:
            return self._plan(toolchain.loops_alone if self._waits else self._never_waiting(toolchain), work)
        except by_loops.NotBuiltError as missing:
            (kernel,) = missing.args
        if self._waits and (kernel in self._hot or self._is_large(work)):
            return self._compiled(toolchain, work)
        on_numpy: Any = (isinstance(work, Map) and plain.as_one_call(work)) or partial(self._run_plain, work)
        if self._waits:
            journal.depends_on(self._hot, kernel)
            note_as_hot = partial(self._hot.setdefault, kernel, on_numpy.func)
            timed = warming(on_numpy.func, note_as_hot, _SECONDS_BEFORE_WAITING)
        else:
            timed = self._never_waiting(toolchain).until_compiled(kernel, on_numpy.func)
        return None if self._is_large(work) else partial(timed, *on_numpy.args)

    def _run_plain(self, work: Work, *arguments: Any) -> None:
        self._plain(work)(*arguments)

    def _is_large(self, work: Work) -> bool:
        return self.kernels[type(work)].cost(work) >= self._smallest_compiled

    def _never_waiting(self, toolchain: Toolchain) -> Background:
        if self._background is None:
            with no_fork:
                from pmat.backends._numpy.background import Background

            self._background = Background(toolchain, self._plan, self._plain)
        return self._background

    def _plan(self, toolchain: Toolchain, work: Work) -> Launch:
        return self.kernels[type(work)].compiled(toolchain, work)

    def divisible(self, work: Work) -> Work | None:
        if not (extension and self._jit and self._toolchain and self._toolchain.may_compile):
            return None
        if isinstance(work, ir.Matmul):
            return products.in_any_part(work) if products.cost(work) >= self._smallest_compiled else None
        return work

    def prepare_blocks(self, plan: Blocks) -> Launch:
        return self._in_blocks(plan, self._waits or blocks.is_worth_a_wait(plan))

    def _in_blocks(self, plan: Blocks, waits: bool) -> Launch:
        toolchain, works = self._toolchain, [work for work, _ in plan.every_kernel]
        assert toolchain
        if waits:
            toolchain.compile_together([partial(self._plan, work=work) for work in works])

        def launch_for(work: Work) -> Launch:
            meanwhile = None if waits else self._never_waiting(toolchain).prepare(work)
            source = self._background if meanwhile and self._background else toolchain
            return self._compiled(source.on_one_thread(), work) or meanwhile or self.prepare(work)

        return blocks.prepare(
            plan, (toolchain.services[0], toolchain.threads), lambda: [*map(launch_for, works)]
        )

    def _plain(self, work: Work) -> Launch:
        return self.kernels[type(work)].plain(work)

    def _compiled(self, toolchain: Toolchain, work: Work) -> Launch | None:
        try:
            return self._plan(toolchain, work)
        except by_loops.NotBuiltError:
            return None

    def runs_alone(self, work: Map) -> bool:
        return self._jit and kernels.runs_alone(work)

    def cuts_lines(self, work: LineWork) -> bool:
        return lines.cuts_lines(work)
