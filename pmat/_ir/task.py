"""A task: what the gate makes of an op and the layouts that it is given."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, TypeAlias

from pmat._ir.kernels import Launch, LineWork, Map, Work
from pmat._ir.layout import Layout
from pmat._ir.program import Operand, Program
from pmat._process.reproducibility import run_as


class Compound(Protocol):
    def compile(self) -> Launch: ...


Prepared: TypeAlias = Work | Compound | Launch
"""One kernel or several, as data that later passes can read, or else a function that does the job."""


@dataclass(eq=False, slots=True)
class Task:
    """One kernel's worth of work. It is compiled only if it ever runs by itself."""

    name: str
    out: Layout
    operands: Sequence[Operand]
    prepare: Callable[[], Prepared]
    work: Program | LineWork | None = None
    """Describes it to the scheduler. Without one, it is taken to read `out` as well as write it."""
    _: KW_ONLY
    origin: tuple[Any, Hashable] | None = None
    """The op's record and options, if it has one."""
    is_check: bool = False
    """Whether it only looks at `out`, and raises if the values there are bad."""
    results: int = 0
    """How many of the last operands are new matrices that it fills. A check may yet reject them."""
    is_reproducible: bool = False
    """The mode in which it is prepared. In a fused function that happens after the op has returned."""
    launch: Launch = field(init=False)
    _prepared: Prepared | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.launch = self._first_launch

    def _first_launch(self, *arguments: Any) -> object:
        return self.compile()(*arguments)

    @property
    def is_cheap(self) -> bool:
        """Whether it takes about as long as loading its result would."""
        work = self.work
        return isinstance(work, Program) and not any(step.function.transcendental for step in work.steps)

    def prepared(self) -> Prepared:
        if self._prepared is None:
            self._prepared = run_as(self.is_reproducible, self.prepare)
        return self._prepared

    def kernel(self) -> Work | None:
        """The kernel that takes the task's arguments and does all of it, if that is known."""
        if isinstance(self.work, Program):
            return Map(self.work, self.operands, self.out)
        if self.work:
            return self.work if self.work.source.size else None
        return work if isinstance(work := self.prepared(), Work) else None

    def compile(self) -> Launch:
        if self.launch == self._first_launch:
            self.launch = self.out.backend.on_behalf_of(self, self.compile_alone())
        return self.launch

    def compile_alone(self) -> Launch:
        """A launch that does not know which task it serves, as a part of another's."""
        if isinstance(prepared := self.prepared(), Work):
            return run_as(self.is_reproducible, lambda: self.out.backend.prepare(prepared))
        return prepared if callable(prepared) else prepared.compile()
