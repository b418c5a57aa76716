"""Which files a change can affect."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from cutlint.errors import RefusedError, UsageError
from cutlint.project.includes import Workspace
from cutlint.project.layout import git
from cutlint.syntax.source import Source

_LOST_INCLUDE = re.compile(r'^-\s*#\s*include\s*[<"](?:[^>"]*/)?([^>"/]+)[>"]', re.MULTILINE)


class Changes(NamedTuple):
    """Changed paths, deleted and untracked ones included. A changed folder is a submodule that has moved on."""

    paths: frozenset[str]
    lost_includes: frozenset[str] = frozenset()  # the file names in `#include` lines that are gone


def changed_since(roots: Iterable[str], reference: str) -> Changes:
    """What differs between a commit and the working trees."""
    paths: set[str] = set()
    lost: set[str] = set()
    for root in roots:
        commit = git(root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
        if commit is None:
            raise UsageError(f"--since {reference}: no such commit in {root}")
        compare = ("diff", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")
        named = git(root, *compare, "-z", "--name-only", commit.strip(), "--")
        untracked = git(root, "ls-files", "-zo", "--exclude-standard")
        patch = git(root, *compare, "-U0", "-G#[ \t]*include", commit.strip(), "--")
        if named is None or untracked is None or patch is None:
            raise UsageError(f"--since {reference}: git cannot compare it with {root}")
        paths.update(os.path.realpath(os.path.join(root, name)) for name in (named + untracked).split("\0") if name)
        lost.update(_LOST_INCLUDE.findall(patch))
    return Changes(frozenset(paths), frozenset(lost))


class Affected:
    """Tells which files of a workspace a change can give another result."""

    def __init__(self, workspace: Workspace, changes: Changes, through_includers: bool) -> None:
        self._workspace, self._changes, self._through_includers = workspace, changes, through_includers
        self._folders = tuple(os.path.join(each, "") for each in changes.paths if os.path.isdir(each))
        self._deleted = [os.fsencode(os.path.basename(each)) for each in changes.paths if not os.path.exists(each)]
        self._is_changed = cache(self._differs)

    def __contains__(self, path: str) -> bool:
        if path in self._changes.paths:
            return True
        try:
            source = self._workspace.source(path)
            return self._reads_a_change(source, False) or (self._through_includers and self._is_used_by_one(source))
        except RefusedError:
            return False

    def _differs(self, source: Source) -> bool:
        is_changed = source.path in self._changes.paths or source.path.startswith(self._folders)
        return is_changed or any(name in source.raw for name in self._deleted)

    def _reads_a_change(self, source: Source, with_includers: bool) -> bool:
        return any(map(self._is_changed, self._workspace.read_for(source, with_includers)))

    def _is_used_by_one(self, source: Source) -> bool:
        """A header gets its names, template arguments and launches from its includers, past and present."""
        users = [] if source.is_cutlass else [source, *self._workspace.includers(source)]
        was_included = any(os.path.basename(each.path) in self._changes.lost_includes for each in users)
        is_touched = was_included or (len(users) > 1 and self._reads_a_change(source, True))
        return is_touched and any(item.is_function for item in source.outline.everything())
