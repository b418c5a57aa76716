"""One outcome for each site of a file, however many instances and calls reach it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator

from cutlint.api import Clean, Finding, Kernel, Outcome, Rule, Undecided, kernels
from cutlint.kernel import deep, gaps
from cutlint.kernel.search import Words
from cutlint.syntax.source import Source, Span

Verdict = Finding | Undecided | None  # None is clean
Judge = Callable[[Kernel, Source], Iterable[tuple[Span, Verdict]]]


def _severity(verdict: Verdict) -> int:
    return 0 if verdict is None else 1 if isinstance(verdict, Undecided) else 2 + (verdict.level == "error")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_severity, default=None)


def by_kernel(rule: Rule, source: Source, topic: Words, judge: Judge) -> Iterator[Outcome]:
    """The verdicts on a file's kernels. What libclang's instances decide, a doubt on other instances does not undo."""
    verdicts: list[tuple[Span, Verdict]] = []
    decided: set[int] = set()
    found = kernels(source, topic)
    for kernel in found:
        own = list(judge(kernel, source))
        decided.update(site.start for site, _ in own if kernel.is_compiled)
        verdicts += [each for each in own if kernel.is_compiled or not _is_settled(*each, decided)]
    return _by_site(rule, source, verdicts, gaps.in_kernels(source, topic, found))


def by_launch(rule: Rule, source: Source, verdicts: Iterable[tuple[Span, Verdict]]) -> Iterator[Outcome]:
    return _by_site(rule, source, verdicts, gaps.in_launches(source))


def _is_settled(site: Span, verdict: Verdict, decided: set[int]) -> bool:
    return isinstance(verdict, Undecided) and site.start in decided


def _worst_by_site(verdicts: Iterable[tuple[Span, Verdict]]) -> dict[Span, Verdict]:
    found: dict[Span, Verdict] = {}
    for site, verdict in verdicts:
        found[site] = worst([found.get(site), verdict])
    return found


def each_site(verdicts: Iterable[tuple[Span, Verdict]]) -> Iterator[Outcome]:
    return (verdict or Clean(site) for site, verdict in _worst_by_site(verdicts).items())


def _by_site(
    rule: Rule, source: Source, verdicts: Iterable[tuple[Span, Verdict]], unread: Iterable[gaps.Gap]
) -> Iterator[Outcome]:
    """The worst verdict on each site. A use of a primitive that no run could read is undecided."""
    found = _worst_by_site(verdicts)
    found |= {span: worst([rule.undecided(span, reason), found.get(span)]) for span, reason in unread}
    for site, verdict in found.items():
        if isinstance(verdict, Undecided) and source.surroundings.is_deep and (obstacle := deep.obstacle(source)):
            verdict = dataclasses.replace(verdict, reason=f"{verdict.reason}; with --deep, {obstacle}")
        yield verdict or Clean(site)
