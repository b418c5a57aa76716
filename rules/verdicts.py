"""One outcome for each site of a file, however many instances and calls reach it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Undecided
from cutlint.kernel import deep
from cutlint.kernel.model import model_of
from cutlint.kernel.search import Words
from cutlint.syntax.source import Source, Span

Verdict = Finding | Undecided | None  # None is clean


def _severity(verdict: Verdict) -> int:
    return 0 if verdict is None else 1 if isinstance(verdict, Undecided) else 2 + (verdict.level == "error")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_severity, default=None)


def by_site(rule: Rule, source: Source, topic: Words, verdicts: Iterable[tuple[Span, Verdict]]) -> Iterator[Outcome]:
    """The worst verdict on each site. A use of the topic's primitives that no run could read is undecided."""
    found: dict[Span, Verdict] = {}
    for site, verdict in verdicts:
        found[site] = worst([found.get(site), verdict])
    found |= {span: rule.undecided(span, reason) for span, reason in model_of(source).gaps(topic)}
    for site, verdict in found.items():
        if isinstance(verdict, Undecided) and source.surroundings.is_deep and (obstacle := deep.obstacle(source)):
            verdict = dataclasses.replace(verdict, reason=f"{verdict.reason}; with --deep, {obstacle}")
        yield verdict or Clean(site)
