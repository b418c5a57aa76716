"""Which hardware barriers a kernel takes, and under which names."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from cutlint.flow import tree
from cutlint.flow.store import Named
from cutlint.kernel import barriers
from cutlint.kernel.barriers import Use
from cutlint.kernel.generalise import covering
from cutlint.kernel.instances import Case, Instance
from cutlint.syntax.source import Source, Span
from cutlint.values import terms, witness
from cutlint.values.terms import Const, Term

_MOST_CASES = 16


@dataclass(eq=False)
class Claim:
    """The barriers that one use takes under one name. `ids` is empty if they are not known."""

    use: Use
    named: Named | None
    ids: tuple[int, ...]
    is_assumed: bool  # the source does not bound the index
    is_indexed: bool
    count: Term | None

    @property
    def span(self) -> Span:
        return self.use.argument

    @property
    def declaration(self) -> tree.Declaration | None:
        return self.named.declaration if self.named else None

    @property
    def name(self) -> str:
        return self.named.declaration.name if self.named else self._as_written

    @property
    def _as_written(self) -> str:
        use = self.use
        return use.argument.text if use.argument != use.site else repr(use.written or use.barrier)

    @property
    def label(self) -> str:
        """The name, with what is added to it."""
        if self.named and self.is_indexed:
            return f"{self.name} + index"
        step = self.ids[0] - self.use.offset - self.named.value if self.named and self.ids and self.use.written else 0
        return f"{self.name} {step:+}" if step else self.name

    @property
    def operation(self) -> str:
        return self.use.effect.operation


def by_case(instance: Instance, viewer: Source) -> Iterator[tuple[Case, list[Claim]]]:
    """The claims under each set of template arguments that makes a difference to them."""
    uses = [each for each in barriers.uses(instance, viewer) if each.effect.operation != "declare"]
    uses = [each for each in uses if instance.is_kernel or not each.is_forwarded]
    switches = dict.fromkeys(
        each for use in uses for step in use.effect.path.steps() for each in terms.conjuncts(step.condition)
    )
    relevant = [
        *(each for each in switches if witness.is_fixed(each)),
        *(t for use in uses for t in (use.barrier, use.count) if t),
    ]
    distinct = {(case.block, *map(case.bind, relevant)): case for case in reversed(instance.cases)} if uses else {}
    chosen = covering(list(distinct.items())[::-1], lambda each: enumerate(each[0]), _MOST_CASES)
    for _, case in chosen:
        yield case, [claim for use in uses if case.reaches(use.effect) for claim in _claims(use, case)]


def _claims(use: Use, case: Case) -> Iterator[Claim]:
    ids, is_assumed = barriers.ids_of(use, case)
    count = case.bind(use.count) if use.count else None
    barrier = case.bind(use.barrier)
    if len(use.names) < 2 or not ids:
        named = use.names[0] if len(use.names) == 1 else None
        yield Claim(use, named, ids, is_assumed, not isinstance(barrier, Const), count)
        return
    by_name: dict[Named, list[int]] = {}
    for hardware in ids:  # after `?:`, each id goes by the nearest name at or below it
        own = hardware - use.offset
        by_name.setdefault(max(use.names, key=lambda each: (each.value <= own, each.value)), []).append(hardware)
    for named, taken in by_name.items():
        yield Claim(use, named, tuple(taken), is_assumed, len(taken) > 1, count)
