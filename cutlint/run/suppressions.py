"""`// cutlint: ignore[rule-id]` comments."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from cutlint.api import Outcome, Rule, Source, Span
from cutlint.findings import Finding, Result, Trouble, Undecided
from cutlint.run import registry
from cutlint.syntax.prepass import comments

_COMMENT = re.compile(rb"(?://|/\*)[/*!\s]*cutlint:\s*(ignore(-file)?\[([\w\s,-]*)\])")
_MISSPELT = 0.7  # how like a rule's id a name must be
_STATEMENT_END = re.compile(rb"[;{}]")


class UnusedSuppression(Rule):
    """A `cutlint: ignore` comment that suppresses nothing.

    The bug that it excused is gone, or has moved. Left in place, the comment would hide the next one. Delete it.

    It is reported whenever the rule that the comment names has run, unless `unused-suppression` is ignored or the
    comment is in an `#if` branch that is left out. So is a comment that misspells a rule. A name that resembles no
    installed rule may belong to a plugin, so it only gets a line on stderr.
    """

    id = registry.UNUSED_SUPPRESSION
    level = "warning"

    def check(self, source: Source) -> list[Outcome]:
        return []  # it needs the other rules' findings: see `apply`


class _Suppression(NamedTuple):
    rule: str
    span: Span
    lines: range | None  # None: the whole file

    def covers(self, outcome: Finding | Undecided) -> bool:
        former = [place for place, _ in outcome.formerly] if isinstance(outcome, Finding) else []
        places = [each for each in (outcome.location, *former) if each.path == self.span.source.path]
        lines = self.lines
        is_near = lines is None or any(each.line < lines.stop and each.end_line >= lines.start for each in places)
        return self.rule in (outcome.rule, getattr(outcome, "former_rule", "")) and is_near


def apply(source: Source, result: Result, finished: Collection[str], heirs: Callable[[str], list[Finding]]) -> None:
    """Drop what a file's comments suppress, and report those that name a finished rule in vain.

    `heirs` gives the findings of the rules that were split from one, whether or not they are selected.
    """
    found = list(_suppressions(source)) if b"cutlint:" in source.raw else []
    outcomes: list[Finding | Undecided] = [*result.findings, *result.undecided]
    unused = [each for each in found if each.rule in finished and not any(map(each.covers, outcomes))]
    for each in unused if UnusedSuppression.id in finished else []:
        is_read = not any(start <= each.span.start < end for start, end in source.prepared.dead)
        if is_read and each.rule != UnusedSuppression.id and not any(map(each.covers, heirs(each.rule))):
            message = f"this comment suppresses no finding of {each.rule}"
            result.findings.append(UnusedSuppression().finding(each.span, message, help="delete it"))
    for each in found if UnusedSuppression.id in finished else []:
        _check_spelling(each, result)
    kept = [finding for finding in result.findings if not any(each.covers(finding) for each in found)]
    result.suppressed += len(result.findings) - len(kept)
    result.findings = kept
    result.undecided = [site for site in result.undecided if not any(each.covers(site) for each in found)]


def _check_spelling(comment: _Suppression, result: Result) -> None:
    if comment.rule in registry.installed():
        return
    message = f"no installed rule is called '{comment.rule}'"
    if hint := registry.suggestion(comment.rule, registry.installed(), _MISSPELT):
        result.findings.append(UnusedSuppression().finding(comment.span, message + hint, help="correct the name"))
    else:
        result.notes.append(Trouble(comment.span.source.path, f"line {comment.span.line}: {message}"))


def apply_at_causes(result: Result, read: Callable[[str], Source]) -> None:
    """A story whose cause is in another file is suppressed by a comment there. That file counts it."""

    def is_covered(finding: Finding) -> bool:
        cause = finding.cause if finding.story else None
        if cause is None or cause.path == finding.location.path:
            return False
        return any(each.covers(replace(finding, location=cause)) for each in _suppressions(read(cause.path)))

    result.findings = [each for each in result.findings if not is_covered(each)]


def _suppressions(source: Source) -> Iterator[_Suppression]:
    for start, end in comments(source.raw):
        for match in _COMMENT.finditer(source.raw, start, end):
            span = Span(source, *match.span(1))
            for rule in re.findall(r"[\w-]+", match[3].decode()):
                yield _Suppression(rule, span, None if match[2] else _lines(span))


def _lines(comment: Span) -> range:
    """The lines of the statement that a comment ends; for a comment that stands alone, of the next statement."""
    source, line = comment.source, comment.line
    before = source.code[source.line_starts[line - 1] : comment.start].rstrip()
    if before:
        anchor = source.line_starts[line - 1] + len(before) - 1
        start = max(source.code.rfind(end, 0, anchor) for end in (b";", b"{", b"}")) + 1
        start += len(source.code[start:anchor]) - len(source.code[start:anchor].lstrip())
        first = min(line, source.position(start)[0])
    else:
        anchor, first = comment.end, line
    end = _STATEMENT_END.search(source.code, anchor)
    return range(first, max(line + (not before), source.position(end.start())[0] if end else line) + 1)
