"""`save` and `load`. NumPy reads and writes the arrays; the checks that it lacks are here.

Each `name` begins an error: the op, and the file or member.
"""

from __future__ import annotations

import io
import math
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import IO, Any, TypeAlias
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib import format as npy

from pmat._interop import atomic
from pmat._ir import dtypes
from pmat._ir.failures import named_failures
from pmat._runtime import arguments, copying, foreign, tracing
from pmat._runtime.matrix import Matrix
from pmat.backends import _selection

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_PATHS = (str, bytes, os.PathLike)
_TEXT = "SU"  # Kinds of dtype.
_LONGEST_HEADER = 1 << 14  # More than NumPy accepts. It would itself read as much as a header claims.
# What would make a path of a member's name, what zip cannot store, and what would read as an escape.
_UNSAFE = re.compile(r"[/\\:\x00-\x1f\ud800-\udfff]|%(?=[0-9A-Fa-f]{2})")
_ESCAPED = b"percent-encoded"  # A member's comment. Without it, the name is the key as NumPy wrote it.


def save(path: FilePath | IO[bytes], x: Any) -> None:
    """Write a matrix as `.npy`, or a dict of them as `.npz`.

    Args:
        path: The file's exact name, or a binary file that is open for writing. After a failure, a file that
            was given by name is unchanged.
        x: A matrix or other array, or a dict of them with strings as keys. A dict may also hold text, as a
            `str` or an `ndarray`.

    Raises:
        TypeError: A key is no string, a dtype is not supported, or the call is inside a fused function.
        ValueError: The name ends in `.npz` for a matrix, or in `.npy` for a dict.
        OSError: The file cannot be written.

    Example:
        >>> pmat.save("model.npz", {"weights": PMAT([1.0, 2.0]), "step": 7})
        >>> pmat.load("model.npz")["step"].item()
        7
    """
    tracing.refuse_reading("save")
    with _naming("save", path, "write"):
        if isinstance(x, Mapping):
            data: Any = {_member_for(key): _member_data(key, value) for key, value in x.items()}
            kind, right, wrong = "dict", ".npz", ".npy"
        else:
            data = foreign.wrapped("save", x)
            kind, right, wrong = "matrix", ".npy", ".npz"
        if not isinstance(path, _PATHS):
            # `zipfile` must not seek, which fails in a gzip file and is ignored in append mode.
            _write(SimpleNamespace(write=path.write, flush=path.flush), data)
            path.flush()
        elif (where := os.fsdecode(path)).lower().endswith(wrong):
            raise ValueError(f"save: a {kind} is saved as {right}, but the path is {where!r}")
        else:
            with atomic.replacing(where) as file:
                _write(file, data)


def _member_for(key: object) -> zipfile.ZipInfo:
    if not isinstance(key, str):
        raise TypeError(f"save: the keys must be strings, got {key!r}")
    escaped, count = _UNSAFE.subn(lambda match: quote(match[0], safe="", errors="surrogatepass"), key)
    member = zipfile.ZipInfo(escaped + ".npy")
    if len(member.filename.encode()) > 0xFFFF:
        raise ValueError(f"save: the key that begins {key[:20]!r} is too long for an .npz file")
    member.comment = _ESCAPED if count else b""
    return member


def _member_data(key: str, value: Any) -> Any:
    is_text = isinstance(value, str) or (type(value) is np.ndarray and value.dtype.kind in _TEXT)
    return value if is_text else foreign.wrapped(f"save: key {key!r}", value)


def _write(file: Any, data: Any) -> None:
    if isinstance(data, dict):
        with zipfile.ZipFile(file, "w") as archive:
            for member, values in data.items():
                with archive.open(member, "w", force_zip64=True) as stream:
                    _write(stream, values)
    else:
        array = np.asarray(data, order=data._layout.order) if isinstance(data, Matrix) else data
        # Given a real file, NumPy writes through C's buffers, and drops the system's errors.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)


def load(path: FilePath | IO[bytes], typ: str | None = None) -> Any:
    """Read a `.npy` or `.npz` file. It never unpickles, and checks the whole file before it allocates.

    Args:
        path: The file's name, or a binary file that is open for reading, which is read from its position.
        typ: The backend for the matrices, or `None` for the default one.

    Returns:
        A matrix, or for an archive a dict of them, with an `ndarray` for each member that holds text.
        float16 comes back as float32.

    Raises:
        ValueError: The file is damaged, is of another format, or holds pickled objects.
        TypeError: It holds a dtype that pmat lacks.
        OSError: It cannot be read. The error's `filename` is the path.

    Example:
        >>> np.save("x.npy", np.array([0.5, 2], "float16"))
        >>> x = pmat.load("x.npy")
        >>> x.tolist(), x.dtype.name
        ([0.5, 2.0], 'float32')
    """
    home = _selection.resolve("load", typ).name
    with _naming("load", path, "read") as name:
        if not isinstance(path, _PATHS):
            is_seekable = getattr(path, "seekable", bool)()
            return _read(name, path if is_seekable else io.BytesIO(path.read()), home, may_go_on=True)
        atomic.check_is_file(os.stat(path))  # Opening a pipe would block.
        with open(path, "rb") as file:
            return _read(name, file, home, may_go_on=False)


def _read(name: str, file: IO[bytes], typ: str, *, may_go_on: bool) -> Any:
    start, magic = file.tell(), file.read(16)
    if magic.startswith(b"PK"):
        return _read_archive(name, file, typ)
    if not magic:
        raise ValueError(f"{name} is empty, or was read to its end")
    if not magic.startswith(npy.MAGIC_PREFIX):
        clue = "looks like a pickle, which load never opens" if magic[0] == 0x80 else f"begins with {magic!r}"
        raise ValueError(f"{name} is not a .npy or .npz file: it {clue}")
    file.seek(0, os.SEEK_END)
    _check_array(name, file, start, file.tell(), may_go_on=may_go_on)
    file.seek(start)
    return _read_array(name, file, typ)


def _read_archive(name: str, file: IO[bytes], typ: str) -> dict[str, Any]:
    with _damage(f"{name} is a truncated or damaged zip archive"):
        archive = zipfile.ZipFile(file)
        # The directory has no checksum, and after a wrong length `zipfile` takes later entries for a comment.
        if any(b"PK\1\2" in member.comment for member in archive.infolist()):
            raise zipfile.BadZipFile("its directory's entries overlap")
        members = [each for each in archive.infolist() if each.file_size or not each.is_dir()]
        keys = [_key_of(member) for member in members]
    checked = {}
    for key, member in zip(keys, members, strict=True):
        label = f"{name}, member {member.filename!r}"
        if key in checked:
            raise ValueError(f"{name} has two members for the key {key!r}")
        # Reading it through tests its checksum. The archive's own figure for its length may be false.
        with _damage(f"{label} is damaged or unreadable"), archive.open(member.filename) as stream:
            length = sum(map(len, iter(partial(stream.read, 1 << 20), b"")))
        _check_array(label, archive.open(member), 0, length, takes_text=True)
        checked[key] = label, member
    return {key: _read_array(label, archive.open(member), typ) for key, (label, member) in checked.items()}


def _key_of(member: zipfile.ZipInfo) -> str:
    key = member.filename.removesuffix(".npy")
    return unquote(key, errors="surrogatepass") if member.comment == _ESCAPED else key


def _check_array(
    name: str, file: IO[bytes], start: int, end: int, *, takes_text: bool = False, may_go_on: bool = False
) -> None:
    """That the bytes up to `end` keep their header's promise. With `may_go_on`, arrays can follow."""
    file.seek(start)
    head = io.BytesIO(file.read(_LONGEST_HEADER))
    if not head.getvalue().startswith(npy.MAGIC_PREFIX):
        raise ValueError(f"{name} is not in the .npy format: it begins with {head.getvalue()[:16]!r}")
    with _damage(f"{name} has a truncated or damaged header"):
        major, minor = npy.read_magic(head)
        if major not in (1, 2, 3) or minor:
            raise ValueError(f"it is in version {major}.{minor} of the .npy format; 1 to 3 are known")
        # Version 3 differs from 2 only in the encoding of records' field names.
        shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(head)
    if dtype.hasobject:
        raise ValueError(f"{name} holds pickled Python objects, which could run any code if load opened them")
    if dtype.type is not np.float16 and not (takes_text and dtype.kind in _TEXT):
        dtypes.checked(name, dtype)
    needed, present = math.prod(arguments.shape(name, shape)) * dtype.itemsize, end - start - head.tell()
    if may_go_on and present > needed:
        file.seek(start + head.tell() + needed)
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            return
    if present != needed:
        fault = "is truncated" if present < needed else "is damaged, or holds several arrays"
        raise ValueError(
            f"{name} {fault}: {dtype} of shape {shape} takes {needed:,} bytes, but there are {present:,}"
        )


def _read_array(name: str, file: IO[bytes], typ: str) -> Any:
    with named_failures(name), _damage(f"{name} is damaged", (ValueError, OverflowError, zipfile.BadZipFile)):
        array: dtypes.HostArray = npy.read_array(file, allow_pickle=False)
        if array.dtype.type is np.float16:
            array = array.astype(np.float32)
    return array if array.dtype.kind in _TEXT else copying.converted(name, array, typ, None, copy=None)


@contextmanager
def _damage(verdict: str, kinds: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Python's parser, `zipfile` and each decompressor have errors of their own."""
    try:
        yield
    except kinds as error:
        reason = str(error).partition("\n")[0][:200] or "it ends early"
        raise ValueError(f"{verdict} ({reason})") from None


@contextmanager
def _naming(op: str, path: Any, method: str) -> Iterator[str]:
    """Checks `path`, and gives the start of its errors. The system's then name it too, and never a draft."""
    filename = os.fspath(path) if isinstance(path, _PATHS) else None
    if filename is not None:
        if "\0" in (text := os.fsdecode(filename)):
            raise ValueError(f"{op}: the path {text!r} contains a null character")
    elif not hasattr(path, method):
        raise TypeError(f"{op}: the path must be a string or a Path, got {type(path).__name__}")
    elif hasattr(path, "encoding") or getattr(path, "closed", False):
        raise ValueError(f"{op}: the file must be open, and in binary mode")
    name = f"{op}: the {type(path).__name__}" if filename is None else f"{op}: {text!r}"
    try:
        yield name
    except OSError as error:
        raise _os_error(name, type(error), error.errno, error.strerror or str(error), filename) from None


def _os_error(name: str, kind: type[OSError], number: int | None, reason: str, filename: Any) -> OSError:
    """An error that has a `filename` begins with "[Errno 2]", unless a subclass says otherwise."""
    recipe = _os_error, (name, kind, number, reason, filename)
    members = {"__str__": lambda _: f"{name}: {reason}", "__reduce__": lambda _: recipe}
    error: OSError = type(kind.__name__, (kind,), members)(number, reason, filename)
    return error
