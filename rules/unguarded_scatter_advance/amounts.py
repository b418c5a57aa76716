"""What the amount of a step has in it beside the stride."""

from __future__ import annotations

from typing import NamedTuple

from cutlint.flow.traits import is_size_of_a_type
from cutlint.values import guards, terms
from cutlint.values.terms import ZERO, Symbol, Term

from .modes import members_in


class Amount(NamedTuple):
    term: Term
    strides: frozenset[Symbol]

    @property
    def counts(self) -> set[Symbol]:
        """What it has beside the stride and the size of an element."""
        return {each for each in self.term.symbols - self.strides if not is_size_of_a_type(each)}

    @property
    def is_plain(self) -> bool:
        """Whether the source says how many rows it is."""
        return self._has_the_stride(self.term) and not self.counts

    def loses_the_stride(self, condition: Term) -> bool:
        """Whether a condition makes it 0, or a step along a row."""
        own = guards.under(self.term, condition)
        is_along = self._has_the_stride(self.term) and not self._has_the_stride(own)
        return is_along or (own is ZERO and self.term is not ZERO)

    def _has_the_stride(self, term: Term) -> bool:
        return not self.strides.isdisjoint(term.symbols)


def factors_in(amount: Term) -> set[Symbol]:
    """The members that are multiplied by other members."""
    products = (each for each in terms.subterms(amount) if each.op == "*" and all(map(members_in, each.args)))
    return members_in(*products)
