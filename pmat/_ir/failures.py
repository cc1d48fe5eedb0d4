"""Backends do not know which op they serve, so their failures get its name here."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pmat.errors import BackendError

if TYPE_CHECKING:
    from pmat._ir.layout import Layout

FAILURES = (MemoryError, BackendError)


def named_failure(name: str, result: Layout | None, error: Exception) -> Exception:
    """One of the `FAILURES`, reworded to begin with `name`."""
    if not isinstance(error, MemoryError):
        return BackendError(f"{name}: {str(error).removeprefix(f'{name}: ')}")
    if result is None:
        return MemoryError(f"{name}: out of memory")
    size = f"{result.nbytes:,} bytes"
    return MemoryError(f"{name}: out of memory for a {result.dtype} result of shape {result.shape} ({size})")


@contextmanager
def named_failures(name: str) -> Iterator[None]:
    """`named_failure` for code that can spare a microsecond."""
    try:
        yield
    except FAILURES as error:
        raise named_failure(name, None, error) from error.__cause__
