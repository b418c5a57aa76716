"""Keeps each unit's oracle on disk for as long as nothing that the parse read has changed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from cutlint import store
from cutlint.cxx.deep.oracle import Oracle


class Entry:
    """The place of one command's oracle. An edit replaces what is there, so that old oracles do not pile up."""

    def __init__(self, unit: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> None:
        contents = sorted((path, hashlib.sha256(text).hexdigest()) for path, text in files.items())
        self._slot = store.Slot(["oracle", unit, arguments], [contents, store.code_stamp(["cutlint", "clang"])])

    def load(self) -> Oracle | None:
        stored: tuple[store.Stamps, Oracle] | None = self._slot.load()
        return stored[1] if stored and store.stamps(stored[0]) == stored[0] else None

    def save(self, oracle: Oracle, headers: Iterable[str]) -> None:
        """Store an oracle, with the size and time of the other headers that were read."""
        self._slot.save((store.stamps(headers), oracle))
