"""The C extension that takes Python out of an op's common path. Without it pmat is the same, but slower."""

import sys
from importlib import import_module
from typing import Any

from pmat._native.checksum import source_checksum

IS_FREE_THREADED = "t" in getattr(sys, "abiflags", "")


def _load() -> tuple[Any, str | None]:
    if IS_FREE_THREADED:
        return None, "it needs the GIL, and this Python is free-threaded"
    try:
        built = import_module("pmat._native._extension")
        if str(source_checksum()) != built.CHECKSUM:  # An editable install, after a pull.
            return None, "it was built from older source"
    except (ImportError, OSError) as error:
        return None, "it is not built" if isinstance(error, ModuleNotFoundError) else str(error)
    return built, None


extension, why_missing = _load()
