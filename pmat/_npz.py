"""Named matrices in NumPy's `.npz` format, which is a zip archive of `.npy` files."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Mapping
from functools import partial
from typing import IO, TYPE_CHECKING
from urllib.parse import quote, unquote

from pmat import _npy
from pmat.backends._interface import Backend

if TYPE_CHECKING:
    from pmat._facade import PMAT

MAGIC = b"PK"

# What would make a path of a member's name, what zip cannot store, and what would read as an escape.
_UNSAFE = re.compile(r"[/\\:\x00-\x1f\ud800-\udfff]|%(?=[0-9A-Fa-f]{2})")
_ESCAPED = b"percent-encoded"  # A member's comment. Without it, the name is the key as NumPy wrote it.
_LONGEST_NAME = 0xFFFF
_DIRECTORY_ENTRY = b"PK\1\2"


def write(name: str, file: IO[bytes], matrices: Mapping[str, PMAT]) -> None:
    members = [_member_for(name, key) for key in matrices]
    with zipfile.ZipFile(file, "w") as archive:
        for member, matrix in zip(members, matrices.values(), strict=True):
            with archive.open(member, "w", force_zip64=True) as stream:
                _npy.write(name, stream, matrix)


def _member_for(name: str, key: str) -> zipfile.ZipInfo:
    escaped, count = _UNSAFE.subn(lambda match: quote(match[0], safe="", errors="surrogatepass"), key)
    member = zipfile.ZipInfo(escaped + ".npy")
    if len(member.filename.encode()) > _LONGEST_NAME:
        raise ValueError(f"{name}: the key that begins {key[:20]!r} is too long for an .npz file")
    member.comment = _ESCAPED if count else b""
    return member


def _key_of(member: zipfile.ZipInfo) -> str:
    key = member.filename.removesuffix(".npy")
    return unquote(key, errors="surrogatepass") if member.comment == _ESCAPED else key


def read(name: str, file: IO[bytes], backend: Backend) -> dict[str, PMAT]:
    try:
        archive = zipfile.ZipFile(file)
        members = [(_key_of(member), member) for member in _members_of(archive)]
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise ValueError(f"{name} is a truncated or damaged zip archive ({error})") from None
    with archive:
        surveyed = {}
        for key, member in members:
            label = f"{name}, member {member.filename!r}"
            if key in surveyed:
                raise ValueError(f"{name} has two members for the key {key!r}")
            length = _true_length(label, archive, member)
            with archive.open(member) as stream:
                surveyed[key] = label, member, _npy.survey(label, stream, length)
        matrices = {}
        for key, (label, member, contents) in surveyed.items():
            with archive.open(member) as stream:
                matrices[key] = _npy.read(label, stream, contents, backend)
        return matrices


def _members_of(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    # The directory has no checksum, and after one wrong length `zipfile` takes later entries for a comment.
    if any(_DIRECTORY_ENTRY in member.comment for member in archive.infolist()):
        raise zipfile.BadZipFile("its directory's entries overlap")
    return [member for member in archive.infolist() if member.file_size or not member.is_dir()]


def _true_length(label: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """Reads the member through, which tests its checksum. The archive's own figure may be false."""
    try:
        with archive.open(member.filename) as stream:
            return sum(map(len, iter(partial(stream.read, _npy.PIECE), b"")))
    except Exception as error:  # Each decompressor has errors of its own.
        raise ValueError(f"{label} is damaged or unreadable ({str(error) or 'it ends early'})") from None
