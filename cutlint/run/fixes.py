"""Applies findings' fixes to the bytes of files."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from cutlint import files
from cutlint.findings import Edit, Finding, Result, Trouble
from cutlint.run import causes
from cutlint.run.engine import Progress
from cutlint.run.pipeline import Run

_MOST_ROUNDS = 10
_NEEDS_QUOTES = re.compile(rb'[\0-\x1f"\\\x7f]|#(?=#\[)| \Z')


class Change(NamedTuple):
    path: str
    before: bytes
    after: bytes
    fixed: int

    def diff(self, name: bytes) -> bytes:
        """A unified diff that `git apply` and `patch -p1` take."""
        sides = [[line + b"\n" for line in side.split(b"\n")] for side in (self.before, self.after)]
        sides = [[*lines[:-1], *filter(None, [lines[-1][:-1]])] for lines in sides]
        lines = difflib.diff_bytes(
            difflib.unified_diff, sides[0], sides[1], _header(b"a/" + name), _header(b"b/" + name)
        )
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _header(name: bytes) -> bytes:
    """A name as git writes it: quoted as in C if it must be, and with a tab to end one that has spaces."""
    if _NEEDS_QUOTES.search(name):
        return b'"%s"' % _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], name)
    return name + b"\t" * (b" " in name)


def fix(run: Run, allow_unsafe: bool, progress: Progress | None = None) -> Result:
    """Lint and fix until nothing changes. The result holds what is left."""
    result, fixed = run.lint(progress), 0
    refused: dict[str, Trouble] = {}
    for _ in range(_MOST_ROUNDS):
        before = fixed
        for change in changes(run, result, allow_unsafe, refused):
            try:
                _store(change, run.selection.texts)
                fixed += change.fixed
            except OSError as error:
                refused[change.path] = Trouble(change.path, f"is not fixed: {error.strerror}")
        if fixed == before:
            break
        run.look_again()
        result = run.lint(progress)
    result.fixed = fixed
    result.trouble += refused.values()
    return result


def _store(change: Change, texts: dict[str, bytes]) -> None:
    if change.path in texts:
        texts[change.path] = change.after
    else:
        files.replace(change.path, change.after)


def changes(run: Run, result: Result, allow_unsafe: bool, refused: dict[str, Trouble]) -> Iterator[Change]:
    """What one round of fixes makes of each file. A file that must not be changed goes into `refused`."""
    jobs = {job.path: job for job in run.jobs}
    for path, findings in groupby(result.findings, key=lambda finding: finding.location.path):
        fixable = [each for each in causes.apart(findings) if each.fix and (each.fix.is_safe or allow_unsafe)]
        if not fixable or path in refused or path not in jobs:
            continue
        if path not in run.selection.texts and (link := jobs[path].way_out):
            refused[path] = Trouble(link, "is not fixed: it is a symbolic link that leads out of the project")
        elif (change := _applied(path, jobs[path].project.read(path), fixable)).after != change.before:
            yield change


def _applied(path: str, before: bytes, findings: Iterable[Finding]) -> Change:
    """A fix that overlaps an earlier one is left for the next round."""
    taken: list[Edit] = []
    count = 0
    for edits in (each.fix.edits for each in findings if each.fix):
        is_current = all(each.location.path == path and before[each.start : each.end] == each.old for each in edits)
        if is_current and not any(new.start <= old.end and old.start <= new.end for new in edits for old in taken):
            taken += edits
            count += 1
    after = before
    for edit in sorted(taken, key=lambda edit: edit.start, reverse=True):
        after = after[: edit.start] + edit.new.encode() + after[edit.end :]
    return Change(path, before, after, count)
