"""Which `Context` each thread or task is inside, as far as a backend needs to know."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any


class StreamSlot:
    """A context's claim to a stream of its own. The backend fills in `stream` when work first arrives."""

    stream: Any = None


entered: ContextVar[Mapping[int, StreamSlot]] = ContextVar("pmat_slots", default={})  # noqa: B039 (never changed)
"""The innermost slot for each device number."""
