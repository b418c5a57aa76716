"""A file of known findings, which later runs leave out."""

from __future__ import annotations

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cutlint import files
from cutlint.errors import UsageError
from cutlint.findings import Finding
from cutlint.project import git
from cutlint.project.layout import is_within, lineage, work_tree
from cutlint.run import causes

VERSION = 1


class _Entry(NamedTuple):
    path: str  # absolute, and in the file from the baseline's root
    rule: str
    fingerprint: str


class Coverage(NamedTuple):
    """What a run has looked at. It can say nothing about the other entries."""

    rules: Mapping[str, Collection[str]]  # by file, and by each folder that was linted whole

    def has(self, entry: _Entry, is_gone: bool) -> bool:
        places = lineage(entry.path) if is_gone else [entry.path]
        return any(entry.rule in self.rules.get(place, ()) for place in places)


class Baseline:
    """One baseline file, for a run in some projects. `roots` has the root of the whole run first."""

    def __init__(self, path: str, roots: Sequence[str], may_be_new: bool = False) -> None:
        self._path = path
        self._root = _root_for(os.path.dirname(os.path.realpath(path)), roots[0])
        has_content = files.descriptor(path) is None and os.path.isfile(path) and os.path.getsize(path)
        stored = _read(path) if has_content or not may_be_new else []
        start = _start_of({each.path for each in stored}, [self._root, *roots])
        self._entries = Counter(each._replace(path=os.path.normpath(os.path.join(start, each.path))) for each in stored)
        self._known_files = {each.path for each in self._entries}

    def apply(self, findings: list[Finding], covered: Coverage) -> tuple[list[Finding], int]:
        """The findings that are new, and how many entries match none.

        Each entry stands for one finding, so a second copy of a known bug is reported.
        """
        new, left = self._matched(findings)
        return new, sum(count for entry, count in left.items() if covered.has(entry, entry.path in self._gone))

    def write(self, findings: list[Finding], covered: Coverage) -> None:
        """Record a run's findings. Entries for the files and rules that it did not cover stay."""
        places = causes.apart(findings)
        left = self._matched(places)[1]
        kept = [each for each in left.elements() if not covered.has(each, each.path in self._gone)]
        entries = [*map(_entry, places), *kept]
        stored = sorted(each._replace(path=Path(os.path.relpath(each.path, self._root)).as_posix()) for each in entries)
        lines = ",".join(f"\n    {json.dumps(entry._asdict())}" for entry in stored)
        files.write(self._path, f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'.encode())

    def _matched(self, findings: list[Finding]) -> tuple[list[Finding], Counter[_Entry]]:
        left = self._entries.copy()
        for candidates in (lambda each: [_entry(each)], _former_entries, self._before_a_move):
            findings = [each for each in findings if not _take(left, candidates(each))]
        return findings, +left

    def _before_a_move(self, finding: Finding) -> list[_Entry]:
        """A file that the baseline does not know can be one that is gone, above all one of the same name."""
        path = finding.location.path
        gone = [] if path in self._known_files else sorted(self._gone)
        gone.sort(key=lambda each: os.path.basename(each) != os.path.basename(path))
        entries = _former_entries(finding)
        return [entry._replace(path=former) for former in gone for entry in entries]

    @cached_property
    def _gone(self) -> set[str]:
        """The files that were deleted or moved. One that is only not checked out is still part of the project."""
        absent = {path for path in self._known_files if not os.path.exists(path)}
        trees = {tree for path in absent if (tree := work_tree(os.path.dirname(path)))}
        elsewhere = {each for tree in trees for each in git.absent_by_design(tree) if work_tree(each) != each}
        return {path for path in absent if elsewhere.isdisjoint(lineage(path))}


def _root_for(folder: str, linted: str) -> str:
    """Where the paths in a baseline start: at the git work tree, or with none, at the baseline's own folder."""
    tree = work_tree(folder)
    return tree if tree and is_within(linted, tree) else work_tree(linted) or folder


def _start_of(paths: set[str], roots: list[str]) -> str:
    """Where stored paths start. The first release took the current folder, or the project that was named first."""
    if all(os.path.exists(os.path.join(roots[0], path)) for path in paths):
        return roots[0]
    around = [] if work_tree(roots[0]) else [above for root in roots for above in lineage(root)]
    folders = dict.fromkeys([*roots, *around])
    return max(folders, key=lambda folder: sum(os.path.exists(os.path.join(folder, path)) for path in paths))


def _entry(finding: Finding) -> _Entry:
    return _Entry(finding.location.path, finding.rule, finding.fingerprint)


def _former_entries(finding: Finding) -> list[_Entry]:
    moved = (dataclasses.replace(finding, location=place, fingerprint=digest) for place, digest in finding.formerly)
    entries = [_entry(each) for each in (finding, *moved)]
    return entries + [each._replace(rule=finding.former_rule) for each in entries if finding.former_rule]


def _take(left: Counter[_Entry], entries: list[_Entry]) -> bool:
    """Use up one of some entries, if the baseline has any left."""
    entry = next((each for each in entries if left[each] > 0), None)
    left.subtract([entry] if entry else [])
    return entry is not None


def _read(path: str) -> list[_Entry]:
    try:
        stored = json.loads(Path(path).read_bytes())
        if stored["version"] != VERSION:
            raise UsageError(f"{path}: baseline format {stored['version']} needs a newer cutlint")
        entries = [_Entry(each["path"], each["rule"], each["fingerprint"]) for each in stored["findings"]]
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror} (--write-baseline makes one)") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UsageError(f"{path}: not a cutlint baseline: {error!r}") from error
    for entry in entries:
        if not all(isinstance(each, str) and each and "\0" not in each for each in entry):
            raise UsageError(f"{path}: not a cutlint baseline: a wrong entry {json.dumps(entry._asdict())}")
    return entries
