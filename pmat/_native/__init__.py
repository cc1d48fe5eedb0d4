"""The C extension that takes Python out of an op's common path. Without it pmat is the same, but slower."""

from importlib import import_module
from typing import Any

from pmat._native.checksum import source_checksum

extension: Any = None
why_missing: str | None = None

try:
    _built = import_module("pmat._native._extension")
    if str(source_checksum()) == _built.CHECKSUM:
        extension = _built
    else:  # An editable install, after a pull.
        why_missing = "it was built from older source"
except (ImportError, OSError) as error:
    why_missing = "it is not built" if isinstance(error, ModuleNotFoundError) else str(error)
