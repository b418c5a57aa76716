"""What a rule is made of. `docs/writing-a-rule.md` describes it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from cutlint.findings import Finding, Fix, Level, Location, Undecided
from cutlint.syntax.source import Source, Span

__all__ = ["Clean", "Finding", "Fix", "Outcome", "Rule", "Source", "Span", "Undecided"]


class Clean(NamedTuple):
    """A site that a rule took up and found right."""

    span: Span


Outcome = Finding | Undecided | Clean


class Rule:
    """A check of one file at a time. Its docstring is its page in the manual, and the first line its summary."""

    id: ClassVar[str]
    level: ClassVar[Level] = "error"  # the highest that it reports
    on_by_default: ClassVar[bool] = True
    triggers: ClassVar[tuple[bytes, ...]] = ()  # a file with none of these is not checked; empty means every file

    def check(self, source: Source) -> Iterable[Outcome]:
        """One outcome for each site in the file."""
        raise NotImplementedError

    @property
    def documentation(self) -> str:
        return inspect.cleandoc(type(self).__doc__ or self.id)

    @property
    def summary(self) -> str:
        return self.documentation.partition("\n")[0]

    def finding(
        self,
        span: Span,
        message: str,
        *,
        label: str = "",
        level: Level | None = None,
        related: Iterable[tuple[Span, str]] = (),
        notes: Iterable[str] = (),
        help: str = "",
        fix: Fix | None = None,
    ) -> Finding:
        """A finding at `span`. Each related span comes with its label."""
        others: dict[tuple[str, int, int], Location] = {}
        for other, text in related:
            if other != span and other.source.is_on_disk:
                others.setdefault((other.source.path, other.start, other.end), other.location(text))
        return Finding(
            self.id,
            level or self.level,
            message,
            span.location(label),
            tuple(others.values()),
            tuple(notes),
            help,
            fix,
            span.fingerprint,
        )

    def undecided(self, span: Span, reason: str) -> Undecided:
        return Undecided(self.id, span.location(), reason)
