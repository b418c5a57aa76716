"""Each file's digest and `#include` lines. Between runs they are kept, so that an unchanged file is not read."""

from __future__ import annotations

import hashlib
import os
import time
from collections import defaultdict
from functools import cache, cached_property
from typing import NamedTuple

from cutlint import store
from cutlint.errors import RefusedError
from cutlint.project.layout import Project
from cutlint.syntax.directives import INCLUDE, is_commented

# A second write within one tick of a file system's clock would leave the times as they were. FAT's is the slowest.
_TICK_NANOSECONDS = 2 * 10**9

Include = tuple[str, bool]  # the name, and whether it is in quotes


class Inclusion(NamedTuple):
    """An include, after the file that has it."""

    path: str
    folder: str
    name: str
    is_quoted: bool


class _Stamp(NamedTuple):
    """What git takes to show that a file is unchanged."""

    size: int
    inode: int
    modified: int
    changed: int


class Index:
    """One look at a project's files. Most are read only for their includes, and their bytes are not held."""

    def __init__(self, project: Project, uses_cache: bool) -> None:
        self._project = project
        self._slot = store.Slot(["index", project.root], store.code_stamp(["cutlint"])) if uses_cache else None
        self._kept: dict[str, tuple[tuple[int, ...], bytes, list[Include]]] = (self._slot and self._slot.load()) or {}
        self._settled_at = time.time_ns() - _TICK_NANOSECONDS
        self._stamps: dict[str, _Stamp | None] = {}
        self._trusted: set[str] = set()
        self._has_news = False
        self._held: dict[str, bytes] = {}
        self._entry, self.digest = cache(self._new_entry), cache(self._digest)

    def read(self, path: str) -> bytes:
        if path not in self._held:
            self._held[path] = self._read(path)
        return self._held[path]

    def includes(self, path: str) -> list[Include]:
        return self._entry(path)[1]

    def glance(self, path: str) -> bytes:
        """A file's bytes, which are not held for this."""
        return self._held.get(path) or self._read(path)

    def _digest(self, path: str) -> bytes:
        return self._entry(path)[0] or hashlib.sha256(self.glance(path)).digest()

    def inclusions(self, file_name: str) -> list[Inclusion]:
        """The includes in the project's own files that may mean a file of this name."""
        written = self._by_file_name.get(file_name, ())
        return [Inclusion(*user, *each) for each in written for user in self._users[each]]

    @cached_property
    def _users(self) -> dict[Include, list[tuple[str, str]]]:
        """The files that have each include, with their folders."""
        found = defaultdict(list)
        for path in dict.fromkeys(map(self._project.real, self._project.own_files)):
            user = path, os.path.dirname(path)
            try:
                for include in self.includes(path):
                    found[include].append(user)
            except RefusedError:
                continue
        return found

    @cached_property
    def _by_file_name(self) -> dict[str, list[Include]]:
        found = defaultdict(list)
        for include in self._users:
            for file_name in self._project.names_behind(include[0].rpartition("/")[2]):
                found[file_name].append(include)
        return found

    def has_changed(self, path: str) -> bool:
        """Whether a file that is not held is no longer as it was found. A worker may have read it since."""
        return path in self._trusted and _stamp(path) != self._stamps[path]

    def save(self) -> None:
        if self._slot and self._has_news:
            self._slot.save({path: entry for path, entry in self._kept.items() if os.path.exists(path)})
            self._has_news = False

    def _stamp_of(self, path: str) -> _Stamp | None:
        if path not in self._stamps:
            self._stamps[path] = _stamp(path) if self._slot and path not in self._project.texts else None
        return self._stamps[path]

    def _read(self, path: str) -> bytes:
        self._stamp_of(path)  # first, so that it cannot vouch for a later write
        return self._project.read(path)

    def _new_entry(self, path: str) -> tuple[bytes | None, list[Include]]:
        stamp, kept = self._stamp_of(path), self._kept.get(path)
        if kept and kept[0] == stamp:
            self._trusted.add(path)
            return kept[1:]
        raw = self.glance(path)
        matches = (each for each in INCLUDE.finditer(raw) if not is_commented(raw, each.start()))
        includes = [(os.fsdecode(each[2]), each[1] == b'"') for each in matches]
        if stamp is None:
            return None, includes
        if max(stamp.modified, stamp.changed) > self._settled_at:
            self._held[path] = raw  # its stamp would not show another write
            return None, includes
        self._trusted.add(path)
        self._kept[path], self._has_news = (tuple(stamp), hashlib.sha256(raw).digest(), includes), True
        return self._kept[path][1:]


def _stamp(path: str) -> _Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _Stamp(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
