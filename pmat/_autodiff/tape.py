"""The forward pass: each op that a differentiated value reaches leaves a step, with its rules."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, NoReturn

from pmat._autodiff.regions import Region, Version, start_of
from pmat._autodiff.residuals import Residual, Residuals
from pmat._ir.derivatives import Rule
from pmat._ir.kernels import LineWork
from pmat._ir.layout import Layout
from pmat._ir.task import Task
from pmat._process.reproducibility import in_this_mode
from pmat._runtime.matrix import PMAT, owner

_OPERANDS = {"a": 0, "b": 1, "c": 2, "d": 3}


class Step(NamedTuple):
    outs: list[Region]
    inputs: list[Region]
    pull: Callable[..., Sequence[PMAT | None]]
    """From a cotangent or None for each of `outs` to one for each of `inputs`."""
    updates: bool = False
    """Whether `pull` also turns the cotangent that it is given into that of the values before the step."""


def _refuse(reason: str, *_: Any) -> NoReturn:
    raise TypeError(f"{reason}; wrap it in pmat.custom_vjp, or pass it pmat.stop_gradient() of its operands")


def _rules(task: Task) -> list[Rule | None]:
    """One for each operand, and then one for the values that the target had."""
    op, options = task.origin or (None, None)
    count, derivative = len(task.operands), getattr(op, "derivative", None)
    if op and hasattr(op, "derivative_for"):
        derivative = op.derivative_for(options)
    updates = op and hasattr(op, "derivative_of_target") and op.derivative_of_target(options)
    is_complex = any(each.dtype.kind == "c" for each in (task.out, *task.operands))
    if derivative is None or is_complex:
        if op and hasattr(op, "infer") and op.infer(task.operands, options).dtype.kind not in "fc":
            return [None] * (count + 1)  # A comparison or a position, in a target of floats.
        why = "derivatives are of real numbers only" if is_complex else "this op has no derivative"
        refusal = Rule(partial(_refuse, f"{task.name}: {why}"), ())
        return [*[refusal] * count, refusal if updates else None]
    functions = [*derivative, *[None] * count][:count] if type(derivative) is tuple else [derivative] * count
    rule_of = getattr(op, "rule_of", Rule.of)
    return [rule_of(each) if each else None for each in (*functions, updates)]


class _Plan(NamedTuple):
    rules: list[tuple[int, Rule]]
    """Those of the operands that are followed and have an effect, each with its place."""
    names: frozenset[str]
    inputs: list[str]
    """The names that stand for values from before the op."""


@lru_cache(maxsize=4096)
def _plan(task: Task, *are_followed: bool) -> _Plan:
    rules = [(place, rule) for place, rule in enumerate(_rules(task)) if rule and are_followed[place]]
    names = frozenset(name for _, rule in rules for name in rule.names)
    return _Plan(rules, names, sorted(names & {*_OPERANDS, "rest", "old"}))


class Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.residuals = Residuals()
        self.elements = 0
        """In the results of all steps."""
        self.is_opaque = False
        """Whether a user's rule is on it, which may read values, and need not be differentiable."""
        self._versions: dict[int, tuple[Region, weakref.ref[Any]]] = {}
        """By the identity of an allocation's owner, the first region that was written there."""

    def close(self) -> None:
        """From here on, only the steps hold anything."""
        self._versions.clear()
        self.residuals = Residuals()

    def follows(self, data: Any) -> bool:
        return id(owner(data)) in self._versions

    def region(self, data: Any, layout: Any) -> Region | None:
        """Where the values lie, if they are followed."""
        if (entry := self._versions.get(id(block := owner(data)))) is None:
            return None
        if layout is (first := entry[0]).layout and data is block:  # It fills the allocation.
            return first
        if type(layout) is not Layout or not layout.size or layout.dtype.kind not in "fc":
            return None
        return first.version.region(start_of(data, layout), layout)

    def begin(self, name: str, data: Any, layout: Layout) -> Region:
        """Follow values that are about to be written."""
        block, start = owner(data), start_of(data, layout)
        entry = self._versions.get(key := id(block))
        if entry and not entry[0].version.is_covered_by(start, layout):
            return entry[0].version.region(start, layout)
        first = Region(Version(name, start, layout), start, layout)
        self._versions[key] = first, weakref.ref(block, lambda _: self.forget(key))
        return first

    def forget(self, key: int) -> None:
        self._versions.pop(key, None)
        self.residuals.forget(key)

    def watch(self, task: Task, out: Any, arguments: Sequence[Any]) -> None:
        key, residuals = id(owner(out)), self.residuals
        old = self.region(out, task.out) if key in self._versions else None
        if old is None and key in self._versions:
            raise TypeError(
                f"{task.name}: a gradient cannot follow a write through a {task.out.dtype} view of a matrix "
                "that is being differentiated; write into pmat.stop_gradient() of it"
            )
        regions: list[Any] = [*map(self.region, arguments, task.operands), old]
        outs = _float_results(task, out, arguments) if any(regions) else None
        if not (outs and (plan := _plan(task, *map(bool, regions))).rules):
            residuals.protect(key)
            if old and old.version.is_covered_by(old.start, old.layout):
                self.forget(key)
            elif old:
                self.steps.append(Step([old], [], lambda g: ()))
            return

        kept = {name: self._input(name, task, out, arguments) for name in plan.inputs}
        recipe = residuals.recipe(task, out, arguments, regions[:-1])
        residuals.protect(key)
        updates, inputs = "own" in plan.names, [regions[place] for place, _ in plan.rules]
        written = inputs[-1:] if updates else [self.begin(task.name, *each) for each in outs]
        if recipe:
            residuals.remember(key, recipe)
        if "y" in plan.names:
            kept["y"] = residuals.keep(out, task.out)
        self.steps.append(
            Step(written, inputs, in_this_mode(partial(_pull, task, plan.rules, kept)), updates)
        )
        self.elements += max(task.out.size, inputs[0].layout.size)

    def _input(self, name: str, task: Task, out: Any, arguments: Sequence[Any]) -> Residual:
        if name in _OPERANDS:
            return self.residuals.keep(arguments[_OPERANDS[name]], task.operands[_OPERANDS[name]])
        if name == "old":
            return self.residuals.keep(out, task.out)
        rest = list(map(self.residuals.keep, arguments[1:], task.operands[1:]))
        return lambda: [each() for each in rest]


def _float_results(task: Task, out: Any, arguments: Sequence[Any]) -> list[tuple[Any, Any]]:
    if not task.results:
        return [(out, task.out)] if task.out.dtype.kind in "fc" else []
    pairs: Any = zip(
        (out, *arguments[-task.results :]), (task.out, *task.operands[-task.results :]), strict=True
    )
    return [(data, layout) for data, layout in pairs if layout.dtype.kind in "fc" and layout.size]


def _pull(task: Task, rules: list[tuple[int, Rule]], kept: dict[str, Residual], g: Any, *_: Any) -> list[Any]:
    values = {name: residual() for name, residual in kept.items()}
    values.update(g=g, own=g, layouts=task.operands, options=task.origin and task.origin[1])
    if isinstance(work := task.work, LineWork):
        values["axes"] = work.axes
        if g.shape != work.out.shape:
            values.update({name: values[name].reshape(work.out.shape) for name in "gy" if name in values})
    cotangents = []
    for place, rule in rules:
        values["place"] = place
        cotangents.append(rule.function(*[values[name] for name in rule.names]))
    return cotangents
