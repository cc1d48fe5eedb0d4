"""Replacing a file all at once, or not at all."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


def check_is_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "It is a folder, not a file")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is a pipe or a device, not a file")


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A draft, which takes the place of `path` if the block ends well. A link keeps pointing at it."""
    old = _status_if_replaceable(path)
    final = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(final), f".pmat-draft-{os.urandom(8).hex()}")
    # `tempfile` would ignore the umask. The draft of an existing file is private until it has its access.
    mode = 0o666 if old is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None:
                _copy_access(old, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could leave the new name without its data.
        os.replace(draft, final)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _status_if_replaceable(path: str) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):  # It names a folder, which `realpath` would turn into a file.
            raise
        return None
    check_is_file(status)
    if not os.access(path, os.W_OK):  # Renaming over it would need only the folder's permission.
        raise PermissionError(errno.EACCES, "The file is read-only")
    return status


def _copy_access(old: os.stat_result, draft: str) -> None:
    """As far as this user may, and the file system can."""
    if hasattr(os, "chown"):
        for owner in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError):
                os.chown(draft, *owner)
    with suppress(OSError):
        os.chmod(draft, stat.S_IMODE(old.st_mode))
