"""Composites whose Python runs only once for each set of layouts and options."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from pmat._compile.fuse import composite
from pmat._compile.replay import Replay, traced
from pmat._ir.layout import Layout
from pmat._ops.declaration import Data
from pmat._process import environment, journal, reproducibility
from pmat._runtime import gate, general, watching
from pmat._runtime.arguments import as_number
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import shortcut
from pmat._runtime.tracing import recorder
from pmat.backends._selection import on_backend

if TYPE_CHECKING:
    Given: TypeAlias = Any  # `Data` to the caller, and a matrix to the planned function.
else:
    Given = Data
Factor: TypeAlias = Annotated[Any, "as `Given`, but a Python number stays one, and takes the others' dtype"]

_P = ParamSpec("_P")
_Result = TypeVar("_Result")

_MOST_KEPT = 256  # For each op.
_LARGEST_PASSING = 1 << 16  # Elements. With more, to fuse may repay its trace in one call.
_EXACT = frozenset({type(None), bool, int, str, type})
_UNKNOWN = object()
_OPTIONAL = Data | None
_OPERANDS = Data, _OPTIONAL, Factor


def _key(value: Any) -> Any:
    """Equal for options that act alike, which 1 and 1.0, or 0.0 and -0.0, do not. Else `_UNKNOWN`."""
    if (kind := type(value)) in _EXACT:
        return kind, value
    if kind in (tuple, list):
        return _UNKNOWN if _UNKNOWN in (keys := (kind, *map(_key, value))) else keys
    if isinstance(value, np.dtype):
        return np.dtype, value
    if isinstance(value, float | complex | np.number | np.bool):
        return kind, repr(value)
    return _UNKNOWN


def _form(values: list[Any], keywords: tuple[str, ...]) -> tuple[list[PMAT], tuple[Any, ...] | None]:
    """A call's matrices, and a key for all that a trace of it depends on, or None."""
    key: list[Any] = [reproducibility.chosen.get()]
    for place, each in enumerate(values, len(keywords) - len(values)):
        if place >= 0:
            key.append(keywords[place])
        key.append(each._layout if isinstance(each, PMAT) else _key(each))
    return [each for each in values if isinstance(each, PMAT)], None if _UNKNOWN in key else tuple(key)


def _overlaps_another(target: Any, matrices: list[PMAT]) -> bool:
    """The target is among the matrices, and may be so twice."""
    if not isinstance(target, PMAT):
        return False
    others = [x for x in matrices if x is not target]
    return len(others) + 1 < len(matrices) or any(gate.overlaps(x, target) for x in others)


class _Planner:
    """A call is held as its values, of which the last have the names `keywords`."""

    def __init__(self, function: Callable[..., Any], fuses: bool) -> None:
        self._name = function.__name__.lstrip("_")
        self._function, self._fuses = function, fuses
        self._replays: dict[Hashable, Replay] = {}
        self._kinds = functools.lru_cache(_MOST_KEPT)(self._bind)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._function, eval_str=True)

    def call(self, values: list[Any], keywords: tuple[str, ...], target: Any, is_read: bool = False) -> Any:
        matrices, key = _form(values, keywords)
        is_watched = watching.live and watching.is_on(x._storage for x in matrices)
        if recorder() or is_watched or (target is not None and _overlaps_another(target, matrices)):
            key = None  # This call has to be traced for itself.
        if replay := self._replays.get(key):
            return replay(matrices)
        if not is_read:
            return self.call(self._read(values, keywords, target), keywords, target, True)

        def body(*given: PMAT) -> Any:
            supply = iter(given)
            passed = [next(supply) if isinstance(each, PMAT) else each for each in values]
            count = len(passed) - len(keywords)
            named = dict(zip(keywords, passed[count:], strict=True))
            call = functools.partial(self._function, *passed[:count], **named)
            return on_backend(given[0]._layout.backend, call) if given else call()

        if target is None and journal.rehearsal():
            return body(*matrices)
        body.__name__ = self._name
        # With no matrix, the result's backend is the default, which is no part of the key.
        if key is None or not matrices or not environment.fusion_enabled():
            return composite(body)(*matrices)
        if target is None and self._is_passing(key, matrices):
            return body(*matrices)
        if len(self._replays) >= _MOST_KEPT:
            self._replays.clear()
        replay = self._replays[key] = traced(
            self._name, body, [each._layout for each in matrices], self._fuses
        )
        return replay(matrices)

    def _is_passing(self, key: tuple[Any, ...], matrices: list[PMAT]) -> bool:
        """Whether the sizes are small and keep changing, so that it is quicker to go op by op."""
        if journal.current() or any(x.device_id is not None or x.size > _LARGEST_PASSING for x in matrices):
            return False
        family = tuple([(x.backend, x.dtype, len(x.shape)) if type(x) is Layout else x for x in key])
        return general.is_passing((self, family), (self, key))

    def _bind(self, count: int, keywords: tuple[str, ...]) -> list[tuple[int, Any]]:
        """The place of each value but the target, and which of `_OPERANDS` it is annotated with, if any."""
        try:
            bound = self._signature.bind(*range(count), **{key: count + i for i, key in enumerate(keywords)})
        except TypeError as error:
            raise TypeError(f"{self._name}: {error}") from None
        return [
            (place, next((k for k in _OPERANDS if k == self._signature.parameters[role].annotation), None))
            for role, places in bound.arguments.items()
            for place in (places if isinstance(places, tuple) else [places])
            if role != "target"
        ]

    def _read(self, values: list[Any], keywords: tuple[str, ...], target: Any) -> list[Any]:
        """The operands as matrices on one backend, and the options with numbers for matrices of rank 0."""
        name, read, operands = self._name, list(values), []
        for place, kind in self._kinds(len(values) - len(keywords), keywords):
            if kind is Data or (kind is _OPTIONAL and values[place] is not None):
                operands.append(place)
            elif kind is Factor:
                operands += [place] * (type(values[place]) not in (int, float, complex))
            else:
                read[place] = as_number(name, values[place])
        matrices = gate.as_matrices(name, [values[place] for place in operands], target)
        for place, matrix in zip(operands, matrices, strict=True):
            read[place] = matrix
        return read


def planned(function: Callable[_P, _Result], fuses: bool = True) -> Callable[_P, _Result]:
    """As `composite`, for a function that depends on nothing but its arguments, and is then replayed.

    Parameters that are annotated `Given` or `Factor` arrive as matrices, whose backend is the default. The
    function may write only its own results, and in its last op the keyword-only `target`. Unless it
    `fuses`, a replay runs each op's own kernel.
    """
    call = _Planner(function, fuses).call

    @functools.wraps(function)
    def op(*arguments: _P.args, **keywords: _P.kwargs) -> _Result:
        return call([*arguments, *keywords.values()], tuple(keywords), keywords.get("target"))  # type: ignore[no-any-return]

    return shortcut(op)
