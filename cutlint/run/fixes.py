"""Applies findings' fixes to the bytes of files."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from cutlint.findings import Edit, Finding
from cutlint.project.includes import read
from cutlint.run import causes


class Change(NamedTuple):
    path: str
    before: bytes
    after: bytes
    fixed: int

    def diff(self, name: bytes) -> bytes:
        """A unified diff that `git apply` and `patch -p1` take."""
        sides = [[line + b"\n" for line in side.split(b"\n")] for side in (self.before, self.after)]
        sides = [[*lines[:-1], *filter(None, [lines[-1][:-1]])] for lines in sides]
        lines = difflib.diff_bytes(difflib.unified_diff, sides[0], sides[1], b"a/" + name, b"b/" + name)
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def changes(findings: Iterable[Finding], allow_unsafe: bool) -> Iterator[Change]:
    """What the fixes make of each file. A fix that overlaps an earlier one is left for the next round."""
    for path, in_file in groupby(findings, key=lambda finding: finding.location.path):
        fixes = [
            finding.fix for finding in causes.apart(in_file) if finding.fix and (finding.fix.is_safe or allow_unsafe)
        ]
        before = after = read(path) if fixes else b""
        taken: list[Edit] = []
        count = 0
        for fix in fixes:
            is_current = all(
                each.location.path == path and before[each.start : each.end] == each.old for each in fix.edits
            )
            if is_current and not any(
                new.start <= old.end and old.start <= new.end for new in fix.edits for old in taken
            ):
                taken += fix.edits
                count += 1
        for edit in sorted(taken, key=lambda edit: edit.start, reverse=True):
            after = after[: edit.start] + edit.new.encode() + after[edit.end :]
        if after != before:
            yield Change(path, before, after, count)
