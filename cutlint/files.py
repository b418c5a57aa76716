"""Writes that never leave half a file."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
from pathlib import Path

from cutlint.errors import UsageError

_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/(\d+)")
_STREAMS = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


def descriptor(path: str) -> int | None:
    """The open file that a name such as /dev/stdout stands for."""
    named = _DESCRIPTOR.fullmatch(_STREAMS.get(os.path.abspath(path), os.path.abspath(path)))
    return int(named[1]) if named else None


def write(path: str, content: bytes) -> None:
    """Write what the user asked for. An open file is written where it stands, so that `>> log` keeps the log."""
    try:
        if (number := descriptor(path)) is not None:
            with open(number, "wb", closefd=False) as stream:
                stream.write(content)
        elif os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(content)
        else:
            replace(path, content)
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from error


def replace(path: str, content: bytes) -> None:
    """Replace a file's content in one step, and keep its mode, its owner and any symbolic link to it."""
    target = os.path.realpath(path)
    before = os.stat(target) if os.path.exists(target) else None
    if before and not (before.st_mode & 0o222 and os.access(target, os.W_OK)):  # a rename would not ask
        raise PermissionError(errno.EACCES, "it is read-only")
    draft = f"{target}.{os.getpid()}.tmp"
    try:
        with open(draft, "xb") as file:
            file.write(content)
        if before:
            _inherit(draft, before)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _inherit(path: str, before: os.stat_result) -> None:
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(path, -1, before.st_gid)
            os.chown(path, before.st_uid, -1)
    os.chmod(path, stat.S_IMODE(before.st_mode))
