"""The cache folder. What is damaged, outdated or cannot be written there is only computed again."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cutlint.files import replace

MOST_BYTES = 100 * 2**20
Stamps = dict[str, tuple[int, int] | None]


class Slot:
    """The file for one `identity`. What it holds counts while `key` is the same, and is then replaced."""

    def __init__(self, identity: object, key: object) -> None:
        self._file, self._key = _folder() / _digest(identity).hex()[:32], _digest(key)

    def load(self) -> Any:
        """None if there is nothing."""
        try:
            stored = self._file.read_bytes()
        except OSError:
            return None
        # The key comes first, since other code may have pickled classes that are gone.
        checksum, key, content = stored[:32], stored[32:64], stored[64:]
        if key != self._key or hashlib.sha256(content).digest() != checksum:
            return None
        with contextlib.suppress(OSError):
            os.utime(self._file)
        return pickle.loads(content)

    def save(self, value: object) -> None:
        self.write(value)
        prune()

    def write(self, value: object) -> None:
        """For one of many, after which the folder is pruned once."""
        content = pickle.dumps(value)
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace(str(self._file), hashlib.sha256(content).digest() + self._key + content)


def prune() -> None:
    """Delete the least recently used files past the bound."""
    total = 0
    with contextlib.suppress(OSError):
        for file in sorted(_folder().iterdir(), key=os.path.getmtime, reverse=True):
            total += file.stat().st_size
            if total > MOST_BYTES:
                file.unlink()


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cutlint")


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()


def stamps(paths: Iterable[str]) -> Stamps:
    """Of installed files. Their size and time stay the same in each container of an image, as an inode does not."""
    return {path: _stamp(path) for path in paths}


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def code_stamp(packages: Iterable[str]) -> list[object]:
    """Python's version, and the size and time of every file of some packages. None of them is imported."""
    specs = filter(None, map(find_spec, set(packages)))
    tops = [top for each in specs for top in each.submodule_search_locations or [each.origin or ""]]
    files = sorted(path for top in tops for path in _files_in(top) if os.path.isfile(path))
    return [sys.version, *stamps(files).items()]


def _files_in(top: str) -> Iterator[str]:
    yield top
    for parent, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from (f"{parent}{os.sep}{name}" for name in names)
