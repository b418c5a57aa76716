"""Checks a rule against C++ files that carry their expected outcomes in comments.

A line that ends in `// expect: error`, `// expect: warning` or `// expect: undecided` must get that outcome. Text in
double quotes after it must appear in the message. On a line that ends in `// expect: clean` the rule must find a site
right, and say nothing else.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cutlint.api import Clean, Outcome, Rule, Source
from cutlint.run import engine, registry
from cutlint.run.selection import plan
from cutlint.run.settings import Settings

__all__ = ["check_fixture"]

_MARKER = re.compile(r'expect: (error|warning|undecided|clean\b)(?: "([^"]*)")?')


def check_fixture(path: str | os.PathLike[str], rule_id: str, *, strict: bool = False) -> None:
    """Raise AssertionError unless the rule's findings in a file are exactly the marked ones.

    With `strict`, so must its undecided sites be.
    """
    clean: set[int] = set()
    result = engine.run(
        plan([os.fspath(path)], Settings(isolated=True)), [_noting_clean(registry.load(rule_id), clean)]
    )
    found: list[tuple[int, str, str]] = [(each.location.line, each.level, each.message) for each in result.findings]
    found += [(each.location.line, "undecided", each.reason) for each in result.undecided]
    reported = {line for line, _, _ in found}
    problems = [f"{path}: {trouble.message}" for trouble in result.trouble]
    for number, line in enumerate(Path(path).read_bytes().splitlines(), 1):
        for kind, text in _MARKER.findall(line.decode(errors="replace")):
            if match := next((each for each in found if each[:2] == (number, kind) and text in each[2]), None):
                found.remove(match)
            elif kind != "clean" or number not in clean:
                problems.append(f"{path}:{number}: missing {kind} {text}".rstrip())
            elif number in reported:
                problems.append(f"{path}:{number}: not every site is clean")
    unexpected = [each for each in found if strict or each[1] != "undecided"]
    problems += [f"{path}:{line}: unexpected {kind}: {text}" for line, kind, text in unexpected]
    if problems:
        raise AssertionError("\n".join(problems))


def _noting_clean(rule: Rule, lines: set[int]) -> Rule:
    """The same rule, which also adds the line of each clean site to a set. A run's result only counts them."""

    class Noting(Rule):
        id = rule.id
        triggers = rule.triggers

        def check(self, source: Source) -> Iterator[Outcome]:
            for outcome in rule.check(source):
                if isinstance(outcome, Clean) and outcome.span.source.path == source.path:
                    lines.add(outcome.span.line)
                yield outcome

    return Noting()
