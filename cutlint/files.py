"""Writes that never leave half a file."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from cutlint.errors import UsageError


def write_atomically(path: str, content: bytes) -> None:
    """Replace a file's content, and keep its mode and any symbolic link to it."""
    target = os.path.realpath(path)
    draft = f"{target}.{os.getpid()}.tmp"
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout
            Path(path).write_bytes(content)
            return
        with open(draft, "xb") as file:
            file.write(content)
        if os.path.exists(target):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
