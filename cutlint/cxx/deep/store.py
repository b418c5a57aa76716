"""Keeps each unit's oracle on disk for as long as nothing that the parse read has changed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from cutlint.cxx.deep.oracle import Oracle
from cutlint.files import replace
from cutlint.syntax import prepass

Stamps = dict[str, tuple[int, int] | None]


class Entry:
    """The place of one command's oracle. An edit replaces what is there, so that old oracles do not pile up."""

    def __init__(self, unit: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cutlint")
        self._file = home / _digest(["oracle", unit, arguments]).hex()[:32]
        contents = sorted((path, hashlib.sha256(text).hexdigest()) for path, text in files.items())
        self._key = _digest([contents, sys.version, _stamps(_code())])

    def load(self) -> Oracle | None:
        try:
            stored = self._file.read_bytes()
        except OSError:
            return None
        # The key comes first, since other code may have pickled classes that are gone.
        checksum, key, content = stored[:32], stored[32:64], stored[64:]
        if key != self._key or hashlib.sha256(content).digest() != checksum:
            return None
        headers, oracle = cast(tuple[Stamps, Oracle], pickle.loads(content))
        if _stamps(headers) != headers:
            return None
        with contextlib.suppress(OSError):
            os.utime(self._file)  # the folder is pruned by last use
        return oracle

    def save(self, oracle: Oracle, headers: Iterable[str]) -> None:
        """Store an oracle, with the size and time of the other headers that were read. Failing to is harmless."""
        content = pickle.dumps((_stamps(headers), oracle))
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace(str(self._file), hashlib.sha256(content).digest() + self._key + content)


def _digest(identity: object) -> bytes:
    return hashlib.sha256(ascii(identity).encode()).digest()


def _code() -> list[str]:
    """The files of this package and of libclang."""
    clang = find_spec("clang")
    origins = [__file__, *([clang.origin] if clang and clang.origin else [])]
    files = [file for origin in origins for file in Path(origin).parent.rglob("*")]
    return sorted([prepass.__file__, *(str(file) for file in files if file.suffix != ".pyc" and file.is_file())])


def _stamps(paths: Iterable[str]) -> Stamps:
    return {path: _stamp(path) for path in paths}


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
