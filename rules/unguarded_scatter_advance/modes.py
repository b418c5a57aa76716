"""The compile-time conditions under which a class adds an index to a pointer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cutlint.flow.addresses import Address, Flag, earlier_values
from cutlint.flow.evaluator import THIS, Trace
from cutlint.kernel import buffers
from cutlint.syntax.source import words_in
from cutlint.values import guards, terms
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import assuming
from cutlint.values.terms import FALSE, TRUE, Symbol, Term, any_of, apply, negate
from cutlint.values.witness import is_fixed


@dataclass(eq=False)
class Mode:
    """An address with an index in it, or with no `pointer`, the read of one.

    `lookup` is the index array, or what a permutation returns.
    """

    condition: Term
    guard: Term  # with the run-time tests that are the same on every trip of a loop
    pointer: Symbol | None
    lookup: Symbol
    address: Address
    trace: Trace

    @cached_property
    def read(self) -> Address:
        """Where the index is read, or else where it is used."""
        earlier = reversed(self.trace.effects[: self.address.order + 1])
        reads = (each for each in earlier if isinstance(each, Address) and each.pointer is self.lookup)
        return next(reads, self.address)

    @cached_property
    def subscript(self) -> set[Symbol]:
        """The run-time values that say which index is read."""
        return {each for each in self.read.offset.symbols if not is_fixed(each)}

    @cached_property
    def subtracted(self) -> set[Symbol]:
        """What the address takes off again, as `k` in `p + (list[k] - k) * ld`."""
        differences = (each for each in terms.subterms(self.address.term) if each.op == "-")
        # In `p - (k - list[k]) * ld` the row stands on the left.
        parts = (each.args[0 if self._is_in(each.args[1]) else 1] for each in differences)
        return {symbol for part in parts if not self._is_in(part) for symbol in part.symbols} - {self.pointer}

    @cached_property
    def replaces_a_row(self) -> bool:
        """Whether the other mode adds the index's subscript, as in `p[(Listed ? list[k] : k) * ld]`."""
        subscript, addresses = self.subscript, self.trace.of(Address)
        own = [each.offset for each in addresses if self.pointer and member_behind(each.pointer) is self.pointer]
        plain = (assuming(each, negate(self.condition)) for each in own)
        return bool(subscript) and any(subscript <= each.symbols and not self._is_in(each) for each in plain)

    @cached_property
    def strides(self) -> set[Symbol]:
        """The members that the index is multiplied by."""
        products = [each.args for each in terms.subterms(self.address.offset) if each.op == "*"]
        pairs = (pair for left, right in products for pair in ((left, right), (right, left)))
        return {each for index, by in pairs if self._is_in(index) and not self._is_in(by) for each in members_in(by)}

    def is_known_in(self, trace: Trace) -> bool:
        """A flag that is a method's own template parameter says nothing about the other methods."""
        own = {each.symbol for each in self.trace.function.template}
        return trace is self.trace or own.isdisjoint(dependencies(self.condition))

    def _is_in(self, term: Term) -> bool:
        return self.lookup in dependencies(term)

    @cached_property
    def opposite(self) -> str | None:
        """The negation of the condition in the class's own words, if it has them."""
        flags = [each for each in self.trace.effects[: self.address.order] if isinstance(each, Flag)]
        return _spelled(negate(self.condition), {each.holds: each.span.text for each in flags})

    @cached_property
    def names(self) -> set[str]:
        return {word.decode() for word in words_in((self.opposite or "").encode())}


def modes_in(trace: Trace, arrays: set[str]) -> Iterator[Mode]:
    for address in trace.of(Address):
        pointer = member_behind(address.pointer)
        for lookup, is_used in lookups_in(address.offset, arrays).items():
            guard = apply("&&", address.guard, is_used)
            if condition := _mode_of(guard):
                yield Mode(condition, _lasting(guard), pointer, lookup, address, trace)
        if pointer and pointer.step in arrays and (condition := _mode_of(address.guard)):
            yield Mode(condition, _lasting(address.guard), None, pointer, address, trace)


def widest(modes: Iterable[Mode]) -> list[Mode]:
    """Without those that are only a case of another."""
    kept: list[Mode] = []
    for mode in modes:
        if not any(guards.implies(mode.condition, other.condition) for other in kept):
            kept = [*(other for other in kept if not guards.implies(other.condition, mode.condition)), mode]
    return kept


def members_in(*values: Term) -> set[Symbol]:
    return {each for value in values for each in value.symbols if each.root is THIS}


def member_behind(pointer: Term) -> Symbol | None:
    """The member that a pointer was stepped from, if that is the same on every path."""
    starts = [each for each in earlier_values(pointer) if isinstance(each, Symbol) and each.root is THIS]
    return starts[0] if len(starts) == 1 and starts[0].step.isidentifier() else None


def lookups_in(term: Term, arrays: set[str]) -> dict[Symbol, Term]:
    """The lookups that a value is made from, each with the condition for that."""
    found = [each for each in dependencies(term) if each.root is THIS and (each.step in arrays or each.step == "()")]
    conditions = {each: _reliance(term, each, {}) for each in sorted(found, key=lambda each: each.label)}
    return {lookup: condition for lookup, condition in conditions.items() if condition is not FALSE}


def _reliance(term: Term, lookup: Symbol, done: dict[Term, Term]) -> Term:
    """When a value is made from a lookup. To be tested is not enough."""
    if term is lookup or lookup not in dependencies(term):
        return TRUE if term is lookup else FALSE
    if term not in done:
        parts = (*term.inputs, *filter(None, [term.base])) if isinstance(term, Symbol) else term.args
        if term.op == "select":
            yes, no = (_reliance(each, lookup, done) for each in parts[1:])
            done[term] = yes if yes is no else any_of([apply("&&", parts[0], yes), apply("&&", negate(parts[0]), no)])
        else:
            done[term] = any_of([_reliance(each, lookup, done) for each in parts])
    return done[term]


def _lasting(guard: Term) -> Term:
    return terms.all_of([part for part in terms.conjuncts(guard) if not buffers.moves(part)])


@lru_cache(maxsize=256)  # the arms of a guard share their parts
def _compile_time_part(condition: Term) -> Term:
    """What a condition asks of the template arguments, whatever happens at run time."""
    if is_fixed(condition) and not any(_is_a_directive(each) for each in condition.symbols):
        return condition
    return apply(condition.op, *map(_compile_time_part, condition.args)) if condition.op in ("&&", "||") else TRUE


def _is_a_directive(symbol: Symbol) -> bool:
    """An `#if` around code is no flag. A constant that has a value in each of its branches is one."""
    return symbol.origin == "build" and not isinstance(symbol.key, tuple)


def _mode_of(guard: Term) -> Term | None:
    """The compile-time part of a guard, without the tests that follow from the others."""
    kept = [*dict.fromkeys(terms.conjuncts(_compile_time_part(guard)))]
    for part in list(kept):
        if guards.implies(terms.all_of([other for other in kept if other is not part]), part):
            kept.remove(part)
    condition = terms.all_of(kept)
    return condition if condition.has_symbols else None


def _spelled(condition: Term, flags: dict[Term, str]) -> str | None:
    written = [(flags[each], each is condition) for each in (negate(condition), condition) if each in flags]
    if written:
        text, holds = min(written, key=lambda each: len(each[0]))
        plain = text if text.removeprefix("!" * holds).replace("::", "_").isidentifier() else f"({text})"
        return plain if holds else f"!{plain}"
    parts = [_spelled(each, flags) for each in condition.args] if condition.op in ("&&", "||") else [None]
    return None if None in parts else f"({f' {condition.op} '.join(filter(None, parts))})"
