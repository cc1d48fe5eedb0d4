"""`save` and `load`, on NumPy's `.npy` and `.npz` files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from pmat import _atomic, _npy
from pmat._core import deferral, foreign
from pmat.backends import _selection

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def save(path: FilePath, x: Any) -> None:
    """Write a matrix as `.npy`, or a dict of them as `.npz`, to exactly `path`.

    After a failure, whatever was at `path` is unchanged.
    """
    from pmat import _npz  # `zipfile` would slow `import pmat`.

    deferral.refuse_reading("save")
    where = _text_of("save", path)
    kind, right, wrong = ("dict", ".npz", ".npy") if isinstance(x, Mapping) else ("matrix", ".npy", ".npz")
    if where.lower().endswith(wrong):
        raise ValueError(f"save: a {kind} is saved as {right}, but the path is {where!r}")
    if isinstance(x, Mapping):
        if others := [key for key in x if not isinstance(key, str)]:
            raise TypeError(f"save: the keys must be strings, got {others[0]!r}")
        matrices = {key: foreign.wrapped(f"save: key {key!r}", value) for key, value in x.items()}
        with _naming("save", where), _atomic.replacing(where) as file:
            _npz.write("save", file, matrices)
    else:
        matrix = foreign.wrapped("save", x)
        with _naming("save", where), _atomic.replacing(where) as file:
            _npy.write("save", file, matrix)


def load(path: FilePath, typ: str | None = None) -> Any:
    """The matrix in a `.npy` file, or the dict of them in an `.npz`, on `typ` or the default backend.

    It never unpickles, and checks the whole file before it allocates.
    """
    from pmat import _npz

    where, backend = _text_of("load", path), _selection.resolve("load", typ)
    name = f"load: {where!r}"
    with _naming("load", where), deferral.suspended():
        _atomic.check_is_file(os.stat(where))  # Opening a pipe would block.
        with open(where, "rb") as file:
            start = file.read(16)
            file.seek(0)
            if start.startswith(_npz.MAGIC):
                return _npz.read(name, file, backend)
            if start.startswith(_npy.MAGIC):
                return _npy.read(
                    name, file, _npy.survey(name, file, os.fstat(file.fileno()).st_size), backend
                )
    if not start:
        raise ValueError(f"{name} is empty")
    if start.startswith(b"\x80"):
        raise ValueError(f"{name} is not a .npy or .npz file: it looks like a pickle, which load never opens")
    raise ValueError(f"{name} is not a .npy or .npz file: it begins with {start!r}")


def _text_of(name: str, path: FilePath) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{name}: the path must be a string or a Path, got {type(path).__name__}")
    text = os.fsdecode(path)
    if "\0" in text:
        raise ValueError(f"{name}: the path {text!r} contains a null character")
    return text


@contextmanager
def _naming(name: str, path: str) -> Iterator[None]:
    """The system's errors keep their type and number, but name the op and the user's path, not a draft's."""
    try:
        yield
    except OSError as error:
        reworded = type(error)(f"{name}: {path!r}: {error.strerror or error}")
        reworded.errno = error.errno
        raise reworded from None
