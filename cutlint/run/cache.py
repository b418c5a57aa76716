"""Keeps each file's result for as long as nothing that it depended on has changed."""

from __future__ import annotations

import os
from collections.abc import Sequence

from cutlint import store
from cutlint.errors import RefusedError
from cutlint.findings import Result
from cutlint.project.includes import Build, Includes


class Cache:
    """The results of one project, under one build and one set of rules. They are stored in one file."""

    def __init__(self, includes: Includes, build: Build, rule_ids: Sequence[str], code_stamp: object) -> None:
        self._includes = includes
        settings = build._replace(assert_macros=frozenset()), sorted(build.assert_macros)
        self._slot = store.Slot([includes.project.root, settings, includes.cutlass_version, rule_ids], code_stamp)
        self._entries: dict[str, tuple[int, Result]] = self._slot.load() or {}
        self._fresh: dict[str, tuple[int, Result]] = {}

    def get(self, path: str) -> Result | None:
        """A file's stored result. Asking looks at the file and its includes, before any check reads them."""
        key, result = self._entries.get(path, (None, None))
        return result if self._key(path, result is not None and result.read_includers) == key else None

    def put(self, path: str, result: Result) -> None:
        if not result.trouble and (key := self._key(path, result.read_includers)):
            self._fresh[path] = key, result

    def save(self, edited: Sequence[str]) -> None:
        """A result is not kept if it depends on a file that was edited during the run."""
        if not self._fresh:
            return
        changed = sum(map(self._includes.bit, edited))
        for path, (key, result) in self._fresh.items():
            if not (changed and changed & self._includes.read_for(path, result.read_includers)):
                self._entries[path] = key, result
        self._slot.save({path: entry for path, entry in self._entries.items() if os.path.exists(path)})

    def _key(self, path: str, with_includers: bool) -> int | None:
        try:
            return self._includes.digest(path, with_includers)
        except RefusedError:
            return None
