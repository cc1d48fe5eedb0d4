"""A rule for a whole function, in place of those of its ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pmat._autodiff.tape import Step, Tape
from pmat._process.reproducibility import in_this_mode
from pmat._runtime import transfer, trees, watching
from pmat._runtime.matrix import PMAT, allocate, owner


def following(leaves: Sequence[Any]) -> Tape | None:
    """The innermost tape that follows any of them."""
    tapes: tuple[Tape, ...] = watching.current()
    matrices = [x for x in leaves if isinstance(x, PMAT) and x.dtype.kind in "fc"]
    return next((tape for tape in tapes if any(tape.follows(x._storage) for x in matrices)), None)


def detached(name: str, x: PMAT, tapes: Sequence[Any]) -> PMAT:
    """A copy that these tapes do not follow."""
    copy = transfer.copied(name, x)
    for tape in tapes:
        tape.forget(id(owner(copy._storage)))
    return copy


def with_rule(
    name: str,
    tape: Tape,
    inputs: Sequence[Any],
    forward: Callable[[list[Any]], tuple[Sequence[Any], Any]],
    backward: Callable[[Any, list[Any]], Sequence[PMAT | None]],
    needs_zeros: bool = True,
) -> list[Any]:
    """The results of `forward`, as one step of the tape that is `following` the inputs.

    `forward` gives a list of results and a tree of residuals. `backward` takes that tree and a cotangent for
    each result that is a matrix of floats, else None, and gives a cotangent or None for each input. Outer
    tapes differentiate both, so `forward` should call the function that this rule is for.
    """
    regions = [tape.region(x._storage, x._layout) if isinstance(x, PMAT) else None for x in inputs]
    made, residuals = forward(
        [detached(name, x, [tape]) if region else x for x, region in zip(inputs, regions, strict=True)]
    )
    leaves, structure = trees.flatten(residuals)
    keep = tape.residuals.keep
    kept = [keep(x._storage, x._layout) if isinstance(x, PMAT) else keep(x, None) for x in leaves]
    floats = {at: x for at, x in enumerate(made) if isinstance(x, PMAT) and x.dtype.kind in "fc"}
    # A result is followed already if the function also used a differentiated value from outside.
    direct = {at: region for at, x in floats.items() if (region := tape.region(x._storage, x._layout))}
    copies = {at: detached(name, x, [tape]) for at, x in floats.items()}
    layouts, count = {at: x._layout for at, x in copies.items()}, len(made)
    filled = [at for at, layout in layouts.items() if layout.size]

    def pull(*taken: PMAT | None) -> list[PMAT | None]:
        given, cotangents = dict(zip(filled, taken, strict=True)), list[Any]([None] * count)
        for at, layout in layouts.items():
            is_missing = needs_zeros and given.get(at) is None
            cotangents[at] = allocate(name, layout).fill(0) if is_missing else given.get(at)
        pulled = backward(trees.unflatten(structure, [each() for each in kept]), cotangents)
        return [*(x for x, region in zip(pulled, regions, strict=True) if region), *map(given.get, direct)]

    outs = [tape.begin(name, copies[at]._storage, layouts[at]) for at in filled]
    tape.steps.append(Step(outs, [*filter(None, regions), *direct.values()], in_this_mode(pull)))
    return [copies.get(at, x) for at, x in enumerate(made)]


def by_rule(
    name: str,
    function: Callable[..., Sequence[PMAT]],
    inputs: Sequence[PMAT],
    rule: Callable[[Any, Any, Any], Sequence[PMAT | None]],
) -> Sequence[PMAT]:
    """`function(*inputs)`, for an op of several results, whose derivative nests.

    `rule` takes the inputs, the results and their cotangents, or None for zeros. Complex inputs pass it by.
    """
    if not (watching.live and (tape := following(inputs))) or any(x.dtype.kind == "c" for x in inputs):
        return function(*inputs)

    def forward(given: list[PMAT]) -> tuple[Sequence[PMAT], Any]:
        return (results := by_rule(name, function, given, rule)), (given, results)

    return with_rule(name, tape, inputs, forward, lambda kept, g: rule(kept[0], kept[1], g), False)
