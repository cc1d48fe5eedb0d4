"""`Context`: a queue of work on one device."""

from __future__ import annotations

import copy
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from pmat._ir.failures import named_failures
from pmat._runtime import arguments, tracing
from pmat.backends import _contexts, _selection
from pmat.backends._interface import DeviceBackend

_KEY, _VERSION = "pmat.Context", 1

# One context may be open in several threads, and several times in one, so what to undo cannot live on it.
_undo: ContextVar[tuple[ExitStack, ...]] = ContextVar("pmat_open_contexts", default=())


def _refuse_inside_fusion(name: str) -> None:
    if tracing.active_trace():
        raise TypeError(
            f"{name}: a fused function's work runs when it returns; use the context around the call"
        )


class Context:
    """A queue of work: inside `with context:`, ops on its GPU run on its own CUDA stream.

    On the CPU, ops simply run in order. A matrix that is used from two contexts is ordered automatically.
    `copy.copy` shares the stream. A deep copy or an opened pickle gets one of its own.

    Args:
        device_id: The GPU's number. `None` means the default backend's device.

    Raises:
        TypeError: `device_id` is not an integer, or the context is entered inside a fused function.
        ValueError: `device_id` is negative.
        BackendError: The default backend is a GPU, and there is no GPU of that number.

    Example:
        >>> with pmat.Context():
        ...     total = pmat.ones(3).sum()
        >>> total.item()
        3.0
    """

    __module__ = "pmat"

    def __init__(self, device_id: int | None = None) -> None:
        self._slot = _contexts.StreamSlot()
        default = _selection.default("Context")
        self._device_id = default.device_id
        if device_id is not None:
            self._device_id = arguments.integer("Context", "device_id", device_id)
            if self._device_id < 0:
                raise ValueError(f"Context: device_id must be 0 or more, got {device_id}")
        # On the numpy backend CUDA is left alone, so that a program which names a GPU also runs without one.
        if default.device_id is not None:
            self._backend("Context")

    @property
    def device_id(self) -> int | None:
        """The GPU's number, or `None` for the host.

        Example:
            >>> pmat.Context(1).device_id
            1
        """
        return self._device_id

    def _backend(self, name: str) -> DeviceBackend:
        backend = _selection.named(name, f"cuda:{self._device_id}")
        assert isinstance(backend, DeviceBackend)
        return backend

    def __enter__(self) -> Context:
        _refuse_inside_fusion("Context")
        undo = ExitStack()
        if self._device_id is not None:
            if _selection.default("Context").device_id is not None:
                chosen = _selection.chosen_for_context
                undo.callback(chosen.reset, chosen.set(self._backend("Context")))
            slots = {**_contexts.entered.get(), self._device_id: self._slot}
            undo.callback(_contexts.entered.reset, _contexts.entered.set(slots))
        _undo.set((*_undo.get(), undo))
        return self

    def __exit__(self, *exception: object) -> None:
        *outer, undo = _undo.get()
        _undo.set(tuple(outer))
        undo.close()

    def wait(self, other: Context) -> None:
        """Make this context's later work wait for what `other` has queued so far. A GPU does the waiting.

        Args:
            other: A context on any device.

        Raises:
            TypeError: `other` is not a context, or this is called inside a fused function.

        Example:
            >>> producer, consumer = pmat.Context(), pmat.Context()
            >>> with producer:
            ...     x = pmat.ones(2)
            >>> consumer.wait(producer)
            >>> with consumer:
            ...     (x + 1).tolist()
            [2.0, 2.0]
        """
        _refuse_inside_fusion("wait")
        if not isinstance(other, Context):
            raise TypeError(f"wait: expected a Context, got {type(other).__name__}")
        if self._device_id is None:
            other.synchronize()
        elif other._slot.stream is not None:
            with named_failures("wait"):
                self._backend("wait").stream_of(self._slot).wait(other._slot.stream)

    def synchronize(self) -> None:
        """Block until the work queued in this context has finished.

        Raises:
            TypeError: This is called inside a fused function.
            BackendError: The queued work failed.

        Example:
            >>> with pmat.Context() as context:
            ...     x = pmat.ones(2)
            >>> context.synchronize()
        """
        _refuse_inside_fusion("synchronize")
        if self._slot.stream is not None:
            with named_failures("synchronize"):
                self._slot.stream.synchronize()

    def __getstate__(self) -> dict[str, Any]:
        attributes = {key: value for key, value in vars(self).items() if key not in ("_slot", "_device_id")}
        return {_KEY: {"version": _VERSION, "device_id": self._device_id}, **attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from before there was a version holds the attributes alone.
        saved = state.get(_KEY) or {"version": _VERSION, "device_id": state["_device_id"]}
        if (version := saved["version"]) != _VERSION:
            raise ValueError(
                f"pickle: Context: this pmat reads format version {_VERSION}, not {version}; upgrade pmat"
            )
        vars(self).update((key, value) for key, value in state.items() if key not in (_KEY, "_lane"))
        # It follows its matrices to the reader's GPU. Without one, the number does no harm.
        heir = _selection.unpickling_backend("pickle", saved["device_id"]).device_id
        self._slot, self._device_id = _contexts.StreamSlot(), saved["device_id"] if heir is None else heir

    def __copy__(self) -> Context:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Context:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self) | {"_slot": _contexts.StreamSlot()}, memo))
        return twin

    def __repr__(self) -> str:
        return f"Context(device_id={self._device_id})"
