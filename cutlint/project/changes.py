"""Which files a change can affect."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cache, partial, reduce
from pathlib import Path
from typing import NamedTuple

from cutlint.errors import RefusedError, UsageError
from cutlint.project import git
from cutlint.project.includes import Includes
from cutlint.project.layout import CONFIGURATIONS

_LOST_INCLUDE = re.compile(r'^-\s*#\s*include\s*[<"](?:[^>"]*/)?([^>"/]+)[>"]', re.MULTILINE)
# Unlike `git diff`, this never writes the index. Left to itself, git would look into submodules with their filters on.
_COMPARE = ("diff-index", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=dirty")


class Changes(NamedTuple):
    """Changed paths, deleted ones included. A changed folder is a submodule that has moved on."""

    paths: frozenset[str] = frozenset()
    lost_includes: frozenset[str] = frozenset()  # the file names in `#include` lines that are gone
    reconfigured: frozenset[str] = frozenset()  # the folders in which a configuration has changed, come or gone

    def joined(self, other: Changes) -> Changes:
        return Changes(*map(frozenset.union, self, other))


def changed_since(roots: Iterable[str], reference: str) -> Changes:
    """What differs between a commit and the work trees, with untracked files and edits in submodules."""
    try:
        return reduce(Changes.joined, (_in_work_tree(root, _commit(root, reference)) for root in roots))
    except git.GitError as error:
        raise UsageError(f"--since {reference}: {error}") from error


def being_committed(root: str) -> Changes:
    """What a run of pre-commit is about: a commit, or with `--from-ref` a range. Before the first commit, nothing."""
    try:
        return _tracked(root, base) if (base := _base(root)) else Changes()
    except git.GitError as error:
        raise UsageError(f"git cannot tell what is being committed: {error}") from error


def before_the_commit(root: str, paths: Iterable[str]) -> dict[str, bytes]:
    """The texts that some files had. A new one had none."""
    base = _base(root)
    return {path: os.fsencode(_text_at(root, base, path)) for path in paths}


def _text_at(root: str, commit: str, path: str) -> str:
    return git.answer(root, "cat-file", "blob", f"{commit}:{_name(root, path)}") or ""


def _base(root: str) -> str:
    start = os.environ.get("PRE_COMMIT_FROM_REF", "HEAD")
    return (git.answer(root, "merge-base", "--end-of-options", start, "HEAD") or "").strip()


def _commit(root: str, reference: str) -> str:
    git.ask(root, "rev-parse", "--git-dir")  # if it is the repository that git refuses, its own words say so
    commit = git.answer(root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    if commit is None:
        raise git.GitError(f"no such commit in {root}")
    return commit.strip()


def _in_work_tree(root: str, commit: str) -> Changes:
    untracked = _paths(root, git.names(git.ask(root, "ls-files", "-zo", "--exclude-standard")))
    found = [_tracked(root, commit), Changes(untracked, reconfigured=_reconfigured(root, commit, untracked))]
    for folder in git.absent_by_design(root):
        if not os.path.islink(folder) and (git.answer(folder, "rev-parse", "--show-toplevel") or "").strip() == folder:
            found.append(_in_work_tree(folder, "HEAD"))
    return reduce(Changes.joined, found)


def _tracked(root: str, commit: str) -> Changes:
    compare = partial(git.ask, root, *_COMPARE, settings=git.without_filters(root))
    counts = git.names(compare("-z", "--numstat", commit, "--"))  # `--name-only` has the files that were only touched
    paths = _paths(root, (each.split("\t", 2)[2] for each in counts))
    lost = _LOST_INCLUDE.findall(compare("-U0", "-G#[ \t]*include", commit, "--")) if paths else []
    return Changes(paths, frozenset(lost), _reconfigured(root, commit, paths))


def _paths(root: str, names: Iterable[str]) -> frozenset[str]:
    paths = [os.path.normpath(os.path.join(root, name)) for name in names]
    return frozenset([*paths, *map(os.path.realpath, paths)])


def _reconfigured(root: str, commit: str, paths: Iterable[str]) -> frozenset[str]:
    def is_cutlints(path: str) -> bool:
        before = _text_at(root, commit, path)
        after = Path(path).read_bytes() if os.path.isfile(path) else b""
        return "cutlint" in os.path.basename(path) + before or b"cutlint" in after

    named = [path for path in paths if os.path.basename(path) in CONFIGURATIONS]
    return frozenset(os.path.dirname(path) for path in named if is_cutlints(path))


class Affected:
    """Tells which files a change can give another result."""

    def __init__(self, graph: Includes, changes: Changes, through_includers: bool) -> None:
        self._graph, self._changes, self._through_includers = graph, changes, through_includers
        self._folders = tuple(os.path.join(each, "") for each in changes.paths if os.path.isdir(each))
        self._deleted = {os.path.basename(each) for each in changes.paths if not os.path.exists(each)}
        self._tested = self._changed = 0

    def __contains__(self, path: str) -> bool:
        if path in self._changes.paths:
            return True
        try:
            return self._reads_a_change(path, False) or (self._through_includers and self._is_used_by_one(path))
        except RefusedError:
            return False

    def _differs(self, path: str) -> bool:
        names = (os.path.basename(name) for name, _ in self._graph.index.includes(path) if self._deleted)
        return path in self._changes.paths or path.startswith(self._folders) or not self._deleted.isdisjoint(names)

    def _reads_a_change(self, path: str, with_includers: bool) -> bool:
        files = self._graph.read_for(path, with_includers)
        self._changed |= sum(map(self._graph.bit, filter(self._differs, self._graph.among(files & ~self._tested))))
        self._tested |= files
        return bool(files & self._changed)

    def _is_used_by_one(self, path: str) -> bool:
        """A header gets its names, template arguments and launches from its includers, past and present."""
        users = [] if self._graph.is_in_cutlass(path) else [path, *self._graph.includers(path)]
        was_included = any(os.path.basename(each) in self._changes.lost_includes for each in users)
        is_touched = was_included or (len(users) > 1 and self._reads_a_change(path, True))
        return is_touched and takes_from_includers(self._graph, path)


def takes_from_includers(graph: Includes, path: str) -> bool:
    """Whether a file of the project's own may define a function."""
    from cutlint.syntax import outline, prepass  # imported late: only --since and the hook come here

    try:
        return not graph.is_in_cutlass(path) and outline.may_have_a_function(prepass.mask(graph.index.read(path)))
    except RefusedError:
        return False


def renamed(root: str, paths: Iterable[str]) -> dict[str, str]:
    """Where some files that are gone have been moved to, as far as git's history and index tell."""

    @cache
    def moves(*command: str) -> dict[str, str]:
        rows = git.names(git.answer(root, command[0], "-M", "--diff-filter=R", "--name-status", "-z", *command[1:]))
        return dict(zip(rows[1::3], rows[2::3], strict=True))

    def followed(name: str, seen: frozenset[str]) -> str:
        if name in seen or os.path.lexists(os.path.join(root, name)):
            return name
        last = (git.answer(root, "rev-list", "-1", "HEAD", "--", f":(literal){name}") or "").strip()
        new = last and (moves("diff-index", "--cached", "HEAD") | moves("diff-tree", "-r", f"{last}^", last)).get(name)
        return followed(new, seen | {name}) if new else name

    return {path: os.path.normpath(os.path.join(root, followed(_name(root, path), frozenset()))) for path in paths}


def _name(root: str, path: str) -> str:
    return Path(os.path.relpath(path, root)).as_posix()
