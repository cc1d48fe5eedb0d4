"""Who serves a call that NumPy hands over: an adapter, another library, or nobody."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

import numpy as np

from pmat._interop import libraries, workarounds
from pmat._interop.numpy import host, ufuncs
from pmat._interop.numpy.adapters import FUNCTIONS, Unsupported
from pmat._runtime.arguments import as_number
from pmat._runtime.matrix import PMAT
from pmat.backends._selection import on_backend

_OWN = frozenset({PMAT._facade, int, float, np.float32, np.float64})
_NOT_GIVEN = np._NoValue
# Parameters whose values the host needs. They are read here, since an adapter that is fused could not.
_NUMBERS = frozenset(
    {"axis", "axes", "k", "n", "N", "M", "start", "stop", "step", "decimals", "ord", "ddof", "correction"}
    | {"initial", "repeats", "reps", "shift", "pad_width", "indices_or_sections"}
)


def call_ufunc(
    x: PMAT, on_host: bool, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    is_usual = method == "__call__" and not (keywords or on_host) and _OWN.issuperset(map(type, inputs))
    if is_usual and (op := ufuncs.OPS.get(ufunc)):
        return op(*inputs)

    written = inputs[:1] if method == "at" else keywords.get("out", ())
    writes_a_matrix = any(isinstance(each, PMAT) for each in written)
    on_host = on_host or host.is_from_scipy(ufunc)
    for other in (*inputs, *written):
        if libraries.is_pandas(other):
            on_host = True
        elif libraries.is_dask(other) and not writes_a_matrix:
            # Dask may have declined already, when it did not know the type yet.
            workarounds.introduce_to_dask()
            return other.__array_ufunc__(ufunc, method, *inputs, **keywords)
        elif libraries.takes_over(other):
            return NotImplemented
    if on_host and not writes_a_matrix:
        return host.call(getattr(ufunc, method), inputs, keywords)

    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    adapter = ufuncs.adapter(ufunc, method)
    return _adapted(f"numpy.{name}" if hasattr(np, ufunc.__name__) else name, adapter, x, inputs, keywords)


def call_function(
    x: PMAT,
    on_host: bool,
    function: Callable[..., Any],
    types: Collection[type],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    if any(libraries.is_dask_type(kind) for kind in types) and workarounds.introduce_to_dask():
        return function(*arguments, **keywords)
    if any(map(libraries.has_its_own_functions, types)):
        return NotImplemented
    if host.is_asked_for(on_host, function, arguments, keywords):
        return host.call(function, arguments, keywords)
    name = f"{function.__module__}.{function.__name__}"
    return _adapted(name, FUNCTIONS.get(function), x, arguments, keywords)


def _adapted(
    name: str, adapter: Callable[..., Any] | None, x: PMAT, arguments: tuple[Any, ...], given: dict[str, Any]
) -> Any:
    if adapter is None:
        raise _refusal(name, "")
    keywords = {
        key: as_number(name, value) if key in _NUMBERS else value
        for key, value in given.items()
        if value is not _NOT_GIVEN and not (key == "where" and value is True)
    }
    places = _places_of_numbers(adapter)
    arguments = tuple(as_number(name, each) if at in places else each for at, each in enumerate(arguments))
    try:
        return on_backend(x._layout.backend, partial(adapter, *arguments, **keywords))
    except Unsupported as what:
        raise _refusal(name, f" {what}") from None
    except TypeError:
        if (excess := _excess(adapter, arguments, keywords)) is not None:
            raise _refusal(name, f" with {excess}") from None
        raise


@cache
def _places_of_numbers(adapter: Callable[..., Any]) -> set[int]:
    parameters = inspect.signature(adapter).parameters
    return {place for place, parameter in enumerate(parameters) if parameter in _NUMBERS}


def _excess(adapter: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str | None:
    """What the call has that the adapter does not take."""
    bind = inspect.signature(adapter).bind_partial
    trials = {f"{key}=": partial(bind, **{key: None}) for key in keywords}
    trials[f"{len(arguments)} positional arguments"] = partial(bind, *arguments)
    for what, trial in trials.items():
        try:
            trial()
        except TypeError:
            return what
    return None


def _refusal(name: str, what: str) -> TypeError:
    return TypeError(f"{name}: not supported for a PMAT{what}; to compute on the host, pass its to_numpy()")
