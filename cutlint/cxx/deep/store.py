"""Keeps each unit's oracle on disk for as long as nothing that the parse read has changed."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence

from cutlint import store
from cutlint.cxx.deep.oracle import Oracle

Stamps = dict[str, tuple[int, int] | None]


class Entry:
    """The place of one command's oracle. An edit replaces what is there, so that old oracles do not pile up."""

    def __init__(self, unit: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> None:
        contents = sorted((path, hashlib.sha256(text).hexdigest()) for path, text in files.items())
        self._slot = store.Slot(["oracle", unit, arguments], [contents, store.code_stamp(["cutlint", "clang"])])

    def load(self) -> Oracle | None:
        stored: tuple[Stamps, Oracle] | None = self._slot.load()
        return stored[1] if stored and _stamps(stored[0]) == stored[0] else None

    def save(self, oracle: Oracle, headers: Iterable[str]) -> None:
        """Store an oracle, with the size and time of the other headers that were read."""
        self._slot.save((_stamps(headers), oracle))


def _stamps(paths: Iterable[str]) -> Stamps:
    return {path: _stamp(path) for path in paths}


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
