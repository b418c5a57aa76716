"""What a rule is made of. `docs/writing-a-rule.md` describes it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from cutlint.findings import Finding, Fix, Level, Location, Undecided
from cutlint.flow.effects import Effect
from cutlint.kernel import constants
from cutlint.kernel.instances import Instance as Kernel
from cutlint.kernel.model import model_of
from cutlint.syntax.source import Source, Span

__all__ = [
    "Clean", "Effect", "Finding", "Fix", "Kernel", "Outcome", "Rule", "Source", "Span", "Undecided",
    "constant", "kernels",
]  # fmt: skip


class Clean(NamedTuple):
    """A site that a rule took up and found right."""

    span: Span


Outcome = Finding | Undecided | Clean


def kernels(source: Source, words: Iterable[bytes]) -> list[Kernel]:
    """The kernels that run a file's uses of some words, and then the file's device code that none of them reaches."""
    return model_of(source).instances(frozenset(words))


def constant(span: Span) -> int | None:
    """The value of an integer expression in a function, if it is the same for every caller."""
    return constants.constant(span)


class Rule:
    """A check of one file at a time. Its docstring is its page in the manual, and the first line its summary."""

    id: ClassVar[str]
    level: ClassVar[Level] = "error"  # the highest that it reports
    on_by_default: ClassVar[bool] = True
    yields_to: ClassVar[tuple[str, ...]] = ()  # rules whose finding, on a line of one of its own, stands for that too
    split_from: ClassVar[str] = ""  # a rule that used to give its findings, whose comments and baselines cover them
    is_quick: ClassVar[bool] = False  # it runs no kernel, so an editor is shown its findings before the others'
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
        formerly: Iterable[Span] = (),
        cause: Span | None = None,
        story: Iterable[tuple[Span, str]] = (),
    ) -> Finding:
        """A finding at `span`. Each related span comes with its label.

        `formerly` are the places at which an earlier release may have reported it. Baselines and suppression comments
        for those still cover it. A file's findings with one `cause` and one message are reported as one.
        A `story` has labelled spans in the order in which things happen. They are related spans too.
        """
        steps = [each for each in story if each[0].source.is_on_disk]
        others: dict[tuple[str, int, int], Location] = {}
        for other, text in (*related, *steps):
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
            tuple((each.location(), each.fingerprint) for each in dict.fromkeys(formerly) if each.source.is_on_disk),
            cause and cause.location(),
            tuple(place.location(text) for place, text in steps),
            former_rule=self.split_from,
        )

    def undecided(self, span: Span, reason: str) -> Undecided:
        return Undecided(self.id, span.location(), reason)
