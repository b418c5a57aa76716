"""Keeps each file's result for as long as nothing that it depended on has changed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

from cutlint.api import Rule
from cutlint.errors import RefusedError
from cutlint.files import replace
from cutlint.findings import Result
from cutlint.project.includes import Workspace
from cutlint.run import registry

MOST_BYTES = 100 * 2**20
_PARSERS = ("clang", "tree_sitter", "tree_sitter_cpp")


class Cache:
    """The results of one project, under one build and one set of rules. They are stored in one file."""

    def __init__(self, workspace: Workspace, rules: Sequence[Rule]) -> None:
        self._workspace = workspace
        build = workspace.build._replace(assert_macros=frozenset())
        identity: list[object] = [
            workspace.project.root,
            build,
            sorted(workspace.build.assert_macros),
            workspace.cutlass_version,
        ]
        identity += [[rule.id for rule in rules], list(registry.installed()), _code_stamp(rules)]
        home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cutlint")
        self._file = home / hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
        self._entries = self._load()
        self._is_changed = False

    def get(self, path: str) -> Result | None:
        """A file's stored result. Asking reads the file and its includes, so the check sees the bytes of the key."""
        key, result = self._entries.get(path, (None, None))
        return result if self._key(path, result is not None and result.read_includers) == key else None

    def put(self, path: str, result: Result) -> None:
        if not result.trouble and (key := self._key(path, result.read_includers)):
            self._entries[path] = key, result
            self._is_changed = True

    def save(self) -> None:
        """Write what is new, and delete the least recently used files past the bound. Failing to is harmless."""
        with contextlib.suppress(OSError):
            if self._is_changed:
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                content = pickle.dumps({path: entry for path, entry in self._entries.items() if os.path.exists(path)})
                replace(str(self._file), hashlib.sha256(content).digest() + content)
                total = 0
                for file in sorted(self._file.parent.iterdir(), key=os.path.getmtime, reverse=True):
                    total += file.stat().st_size
                    if total > MOST_BYTES:
                        file.unlink()
            os.utime(self._file)

    def _load(self) -> dict[str, tuple[int, Result]]:
        try:
            stored = self._file.read_bytes()
        except OSError:
            return {}
        return pickle.loads(stored[32:]) if hashlib.sha256(stored[32:]).digest() == stored[:32] else {}

    def _key(self, path: str, with_includers: bool) -> int | None:
        try:
            return self._workspace.digest(self._workspace.source(path), with_includers)
        except RefusedError:
            return None


def _code_stamp(rules: Sequence[Rule]) -> list[object]:
    """The size and time of every file of cutlint, its parsers and the rules' packages."""
    from importlib.util import find_spec

    stamps: list[object] = [sys.version]
    for package in sorted({"cutlint", *_PARSERS, *(type(rule).__module__.partition(".")[0] for rule in rules)}):
        spec = find_spec(package)
        origin = Path(spec.origin if spec and spec.origin else package)
        files = origin.parent.rglob("*") if origin.stem == "__init__" else [origin]
        stamps += sorted(
            (str(file), (status := file.stat()).st_size, status.st_mtime_ns)
            for file in files
            if file.suffix != ".pyc" and file.is_file()
        )
    return stamps
