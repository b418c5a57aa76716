"""A file of known findings, which later runs leave out."""

from __future__ import annotations

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from cutlint.errors import UsageError
from cutlint.files import write_atomically
from cutlint.findings import Finding, Result
from cutlint.run import causes

VERSION = 1


class _Entry(NamedTuple):
    path: str  # from the root of the project
    rule: str
    fingerprint: str


def _entry(finding: Finding, root: str) -> _Entry:
    return _Entry(Path(os.path.relpath(finding.location.path, root)).as_posix(), finding.rule, finding.fingerprint)


def _former_entries(finding: Finding, root: str) -> list[_Entry]:
    moved = (dataclasses.replace(finding, location=place, fingerprint=digest) for place, digest in finding.formerly)
    entries = [_entry(each, root) for each in (finding, *moved)]
    return entries + [each._replace(rule=finding.former_rule) for each in entries if finding.former_rule]


def _take(left: Counter[_Entry], entries: list[_Entry]) -> bool:
    """Use up one of some entries, if the baseline has any left."""
    entry = next((each for each in entries if left[each] > 0), None)
    left.subtract([entry] if entry else [])
    return entry is not None


def read(path: str) -> Counter[_Entry]:
    try:
        stored = json.loads(Path(path).read_bytes())
        if stored["version"] != VERSION:
            raise UsageError(f"{path}: baseline format {stored['version']} needs a newer cutlint")
        return Counter(_Entry(each["path"], each["rule"], each["fingerprint"]) for each in stored["findings"])
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror} (--write-baseline makes one)") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path}: not a cutlint baseline: {error!r}") from error


def apply(known: Counter[_Entry], result: Result, root: str) -> None:
    """Leave out the known findings. Each entry stands for one, so a second copy of a known bug is reported."""
    left = known.copy()
    kept = [each for each in result.findings if not _take(left, [_entry(each, root)])]
    kept = [each for each in kept if not _take(left, _former_entries(each, root))]
    result.known += len(result.findings) - len(kept)
    result.findings = kept


def write(path: str, result: Result, root: str, rules: Collection[str]) -> None:
    """Record a run's findings. Entries for the files and rules that it did not cover stay."""
    covered = set(result.paths) - {trouble.path for trouble in result.trouble}
    entries = Counter(_entry(finding, root) for finding in causes.apart(result.findings))
    for entry, count in read(path).items() if os.path.isfile(path) and os.path.getsize(path) else ():
        file = os.path.normpath(os.path.join(root, entry.path))
        if os.path.exists(file) and (file not in covered or entry.rule not in rules):
            entries[entry] = max(entries[entry], count)
    lines = ",".join(f"\n    {json.dumps(entry._asdict())}" for entry in sorted(entries.elements()))
    write_atomically(path, f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'.encode())
