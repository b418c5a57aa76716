"""Checks a rule against C++ files that carry their expected findings in comments.

A line that ends in `// expect: error`, `// expect: warning` or `// expect: undecided` must get that outcome. Text in
double quotes after it must appear in the message. Any other finding fails the check; other undecided sites do not.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from cutlint.run import engine, registry
from cutlint.run.settings import Settings

__all__ = ["check_fixture"]

_MARKER = re.compile(r'expect: (error|warning|undecided)(?: "([^"]*)")?')


def check_fixture(path: str | os.PathLike[str], rule_id: str) -> None:
    """Raise AssertionError unless the rule's findings in a file are exactly the marked ones."""
    result = engine.run(engine.plan([os.fspath(path)], Settings()), [registry.load(rule_id)])
    found: list[tuple[int, str, str]] = [(each.location.line, each.level, each.message) for each in result.findings]
    found += [(each.location.line, "undecided", each.reason) for each in result.undecided]
    problems = [f"{path}: {trouble.message}" for trouble in result.trouble]
    for number, line in enumerate(Path(path).read_bytes().splitlines(), 1):
        for kind, text in _MARKER.findall(line.decode(errors="replace")):
            match = next((each for each in found if each[:2] == (number, kind) and text in each[2]), None)
            if match:
                found.remove(match)
            else:
                problems.append(f"{path}:{number}: missing {kind} {text}".rstrip())
    problems += [f"{path}:{line}: unexpected {kind}: {text}" for line, kind, text in found if kind != "undecided"]
    if problems:
        raise AssertionError("\n".join(problems))
