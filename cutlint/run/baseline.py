"""A file of known findings, which later runs leave out."""

from __future__ import annotations

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cutlint import files
from cutlint.errors import UsageError
from cutlint.findings import Finding, Trouble
from cutlint.project import changes, git
from cutlint.project.layout import work_tree
from cutlint.project.paths import is_within, lineage
from cutlint.run import causes

VERSION = 1
_GUESSED = "is covered by the baseline's entries for a file that is gone (--write-baseline records the move)"


class _Entry(NamedTuple):
    path: str  # absolute, and in the file from the baseline's root
    rule: str
    fingerprint: str


class Coverage(NamedTuple):
    """What a run has looked at. It can say nothing about the other entries."""

    rules: Mapping[str, Collection[str]]  # by file, and by each folder that was linted whole
    others: Callable[[], set[str]]  # the project's files that were not linted


class Applied(NamedTuple):
    new: list[Finding]
    stale: int  # entries that match no finding
    notes: list[Trouble]


class Baseline:
    """One baseline file, for a run in some projects. `roots` has the root of the whole run first."""

    def __init__(self, path: str, roots: Sequence[str], may_be_new: bool = False) -> None:
        self._path = path
        self._root = _root_for(os.path.dirname(os.path.realpath(path)), roots)
        has_content = files.descriptor(path) is None and os.path.isfile(path) and os.path.getsize(path)
        stored = _read(path) if has_content or not may_be_new else []
        start = _start_of({each.path for each in stored}, [self._root, *roots])
        paths = {each.path: os.path.normpath(os.path.join(start, each.path)) for each in stored}
        gone = _gone_among(paths.values())
        moves = changes.renamed(self._root, gone) if work_tree(self._root) else {}
        self._gone = sorted(_gone_among(moves.get(each, each) for each in gone))
        self._entries = Counter(each._replace(path=moves.get(paths[each.path], paths[each.path])) for each in stored)
        self._known_files = {each.path for each in self._entries}

    def apply(self, findings: list[Finding], covered: Coverage) -> Applied:
        """Each entry stands for one finding, so a second copy of a known bug is reported."""
        new, left, guessed = self._matched(findings)
        notes = [Trouble(path, _GUESSED) for path in sorted(guessed)]
        return Applied(new, sum(left[each] for each in self._among(left, covered)), notes)

    def write(self, findings: list[Finding], covered: Coverage) -> None:
        """Record a run's findings. Entries for the files and rules that it did not cover stay."""
        places = causes.apart(findings)
        left = self._matched(places)[1]
        replaced = self._among(left, covered)
        entries = [*map(_entry, places), *(each for each in left.elements() if each not in replaced)]
        stored = sorted(each._replace(path=Path(os.path.relpath(each.path, self._root)).as_posix()) for each in entries)
        lines = ",".join(f"\n    {json.dumps(entry._asdict())}" for entry in stored)
        files.write(self._path, f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'.encode())

    def _among(self, entries: Iterable[_Entry], covered: Coverage) -> set[_Entry]:
        """The entries that a run can speak for. A file that is gone may be one of its name that was not linted."""
        elsewhere = {*map(os.path.basename, covered.others() - self._known_files)} if self._gone else set()
        deleted = {path for path in self._gone if os.path.basename(path) not in elsewhere}
        places = {each: lineage(each.path) if each.path in deleted else (each.path,) for each in entries}
        return {each for each in places if any(each.rule in covered.rules.get(place, ()) for place in places[each])}

    def _matched(self, findings: list[Finding]) -> tuple[list[Finding], Counter[_Entry], set[str]]:
        """The findings and the entries that are left over, and the files that took an entry of one that is gone."""
        left = self._entries.copy()
        for candidates in (lambda each: [_entry(each)], _former_entries):
            findings = [each for each in findings if not _take(left, candidates(each))]
        before = Counter(each.location.path for each in findings)
        for is_namesake in (True, False):
            findings = [each for each in findings if not _take(left, self._before_a_move(each, is_namesake))]
        return findings, +left, set(before - Counter(each.location.path for each in findings))

    def _before_a_move(self, finding: Finding, is_namesake: bool) -> list[_Entry]:
        """A move that git does not know of: a file without entries can be one that is gone."""
        path, entries = finding.location.path, _former_entries(finding)
        gone = [] if path in self._known_files else self._gone
        gone = [each for each in gone if (os.path.basename(each) == os.path.basename(path)) == is_namesake]
        return [entry._replace(path=former) for former in gone for entry in entries]


def _gone_among(paths: Iterable[str]) -> set[str]:
    """The files that were deleted or moved. One that is only not checked out is still part of the project."""
    absent = {path for path in paths if not os.path.exists(path)}
    trees = {tree for path in absent if (tree := work_tree(os.path.dirname(path)))}
    elsewhere = {each for tree in trees for each in git.absent_by_design(tree) if work_tree(each) != each}
    return {path for path in absent if elsewhere.isdisjoint(lineage(path))}


def _root_for(folder: str, linted: Sequence[str]) -> str:
    """Where the paths in a baseline start: at the git work tree, or with none, at the baseline's own folder."""
    tree = work_tree(folder)
    return tree if tree and any(is_within(each, tree) for each in linted) else work_tree(linted[0]) or folder


def _start_of(paths: set[str], roots: list[str]) -> str:
    """Where stored paths start. The first release took the current folder, or the project that was named first."""
    if all(os.path.exists(os.path.join(roots[0], path)) for path in paths):
        return roots[0]

    def fits(folder: str) -> int:
        found = [each for path in paths if os.path.exists(each := os.path.normpath(os.path.join(folder, path)))]
        return sum(folder in roots or any(is_within(each, root) for root in roots) for each in found)

    around = [] if work_tree(roots[0]) else [above for root in roots for above in lineage(root)]
    return max(dict.fromkeys([*roots, *around]), key=fits)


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
