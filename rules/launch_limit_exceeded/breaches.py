"""What a check of one limit comes to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cutlint.api import Span
from cutlint.flow import memory
from cutlint.flow.traits import TypeBinding
from cutlint.kernel import inputs
from cutlint.kernel.effects import Launch, Operand
from cutlint.kernel.hosts import Launched
from cutlint.kernel.instances import Case
from cutlint.kernel.magnitudes import Excess, Setting
from cutlint.kernel.model import Model
from cutlint.values import terms, witness
from cutlint.values.substitution import is_contradiction
from cutlint.values.terms import Const, Term


class Breach(NamedTuple):
    """It is proved if it holds for all inputs. `at` is the setting that is wrong."""

    at: Operand
    message: str
    help: str
    is_proved: bool
    related: Sequence[tuple[Span, str]] = ()
    notes: Sequence[str] = ()

    @property
    def places(self) -> list[tuple[Span, str]]:
        defined = memory.definition(self.at.value)
        return [*([(defined, "it gets its value here")] if defined else []), *self.related]


class Doubt(NamedTuple):
    reason: str
    needs_callers: bool = False  # a template argument would settle it


Judgement = Breach | Doubt | None


@dataclass(eq=False)
class Attempt:
    """A launch, with one set of numbers for its function's template parameters."""

    model: Model
    launched: Launched
    numbers: dict[Term, Term]

    @property
    def launch(self) -> Launch:
        return self.launched.launch

    @cached_property
    def case(self) -> Case:
        return Case(TypeBinding(self.numbers))

    @cached_property
    def setting(self) -> Setting:
        return Setting(self.launch, self.launched.trace, self.case)

    @cached_property
    def is_ruled_out(self) -> bool:
        guard, checked = (self.case.bind(each) for each in (self.launch.guard, self.launch.checked))
        return self.is_borne_out(guard, checked, _may_hold) is False

    def is_borne_out(self, claim: Term, given: Term, search: inputs.Search) -> bool | None:
        return inputs.Evidence(self.model, search).bears_out(self.launched.trace, self.case.bind, claim, given)

    def along(self, extent: Term, axis: str) -> Term:
        return self.setting.bound(terms.member(extent, axis))

    def past(self, amount: Term, limit: int, what: str) -> Excess | Doubt | None:
        """A size that nothing bounds is not known to get there. One that a check or a `min` bounds is provided for.

        So is one that starts at the limit, as where `max` stands for `min`.
        """
        amount = self.setting.bound(amount)
        least, most = self.setting.range(amount, trusted_bits=0)
        if most <= limit:
            return None
        if isinstance(amount, Const):
            return Excess({}, {})
        if constants := [*filter(witness.is_compile_time, amount.symbols)]:
            is_declared = not all(each.root.is_a("undeclared") and not each.inputs for each in constants)
            return Doubt(f"{what} depends on a constant that is not known", needs_callers=is_declared)
        excess = self.setting.excess(amount, limit) if most < 2**24 or least >= limit else self._passed(amount, limit)
        if excess and self.setting.is_asked_about({amount, *excess.values}):
            return Doubt(f"{what} may be limited by a call that is not followed")
        return excess if excess and self.is_reached(excess) else Doubt(f"{what} has no known limit")

    def _passed(self, amount: Term, limit: int) -> Excess | None:
        """Numbers that a caller passes, and that take an amount past a limit."""
        symbols, given = terms.symbols_in(amount), terms.all_of(self.setting.given)
        rows = inputs.passed_numbers(self.model, self.launched.trace, self.case.bind, symbols, given)
        found = (Excess(dict(zip(symbols, row, strict=True)), {}) for row in rows)
        return next((each for each in found if (each.of(amount) or 0) > limit), None)

    def is_reached(self, excess: Excess) -> bool:
        """Whether the tests before the launch which are about these inputs are all known to pass."""
        own = [each for each in self.setting.given if not each.symbols.isdisjoint(excess.values)]
        return not excess.assumed and all(excess.of(each) for each in own)


def _may_hold(claim: Term, given: Term) -> bool:
    return not is_contradiction(terms.all_of([claim, given]))
