"""What the bytes that an mbarrier expects, and those that its copies bring, are computed from."""

from __future__ import annotations

from collections.abc import Collection

from cutlint.kernel.execution.events import Event
from cutlint.kernel.execution.program import Program
from cutlint.kernel.inputs import ORDERINGS, is_size, may_round
from cutlint.values import terms, witness
from cutlint.values.terms import Symbol, Term


class Transactions:
    def __init__(self, program: Program, events: Collection[Event]) -> None:
        signals, copies = ({each.action for each in events if each.operation == e} for e in ("signal", "complete"))
        self._program = program
        self._sides = [[program.variables(count) for e in side for count in e.counts] for side in (signals, copies)]
        self._expected, self._copied = map(program.sources, self._sides)
        self._tested = program.sources([test for each in copies for test in program.conditions(each)])

    @property
    def are_comparable(self) -> bool:
        """Whether both sides are numbers, or come from the same variables but for a tile's end."""
        return self._one_sided <= self.tile_ends.keys()

    @property
    def tile_ends(self) -> dict[Symbol, Term]:
        """The inputs at which one side alone cuts a tile short, each with the size of a whole tile."""
        program = self._program
        inputs = {each for each in self._one_sided if self._may_be_any_size(each)}
        parts = terms.subterms(*self._sides[0], *self._sides[1]) if inputs else ()
        cuts = ((part, tile) for part in parts for tile in _limits(part) if witness.is_fixed(tile))
        return {each: tile for part, tile in cuts for each in program.sources([part]) & inputs}

    def _may_be_any_size(self, variable: Symbol) -> bool:
        kind = self._program.variables.kinds[variable]
        return kind == "input" or (kind == "guess" and is_size(variable) and not may_round(variable))

    @property
    def _one_sided(self) -> frozenset[Symbol]:
        return (self._copied - self._expected) | (self._expected - self._copied - self._tested)


def _limits(term: Term) -> tuple[Term, ...]:
    """The operands of `min(tile, rest)`, or of `rest < tile ? rest : tile`."""
    if term.op == "select" and term.args[0].op in ORDERINGS and set(term.args[0].args) == set(term.args[1:]):
        return term.args[1:]
    return term.args if term.op == "min" else ()
