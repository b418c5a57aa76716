"""The parameter objects that host code builds for the device."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.api import Source, Span
from cutlint.flow import tree
from cutlint.flow.effects import Assignment
from cutlint.flow.evaluator import Trace
from cutlint.kernel import search
from cutlint.kernel.model import model_of
from cutlint.syntax.source import remembered
from cutlint.values import terms
from cutlint.values.substitution import Binding
from cutlint.values.terms import Symbol, Term


class HostObject(NamedTuple):
    """An object as a host function leaves it. `given` is what that function has checked."""

    value: Term
    fields: frozenset[str]
    maker: Trace
    span: Span
    given: Term

    def link(self, term: Term) -> Term:
        """A term of the device, with what the host stored in place of the object's members."""
        stored = {
            each: terms.member(self.value, each.step)
            for symbol in term.symbols
            for each in _wholes(symbol)
            if self._is_stored(each)
        }
        return Binding({symbol: value for symbol, value in stored.items() if value is not terms.UNSET})(term)

    def _is_stored(self, symbol: Symbol) -> bool:
        is_member = symbol.base is not None and not symbol.base.inputs and symbol.origin in ("member", "parameter")
        return (
            is_member
            and symbol.step in self.fields
            and not any(self._is_stored(each) for each in list(_wholes(symbol))[1:])
        )

    def origin_of(self, count: Term) -> Span:
        """The statement in the maker, or in what it calls, that computes a count."""
        wanted = count.args[0] if count.op == "sum" else count
        found = (each for each in self.maker.effects if isinstance(each, Assignment))
        return next((each.span for each in found if wanted in (each.term, *terms.addends(each.term))), self.span)


def _wholes(symbol: Symbol) -> Iterator[Symbol]:
    yield symbol
    yield from _wholes(symbol.base) if symbol.base else ()


@remembered
def host_objects(user: Source, owner: tree.Class, member: str, fields: frozenset[str]) -> list[HostObject]:
    """The objects of a class that the file which uses them builds, or else the class's own file."""
    for source in dict.fromkeys([user, owner.span.source]):
        made = [*_returned(user, source, owner)] or [*_filled_in(user, source, owner, member)]
        if made:
            return [HostObject(value, fields, trace, trace.function.span, trace.checked) for value, trace in made]
    return []


def _is(of: Term, owner: tree.Class) -> bool:
    return of.op == "class" and of.key.definition is owner


def _returned(user: Source, source: Source, owner: tree.Class) -> Iterator[tuple[Term, Trace]]:
    model = model_of(user)
    for function in model.functions(search.returning(source, owner.name.encode()), source):
        if function.runs_on_host and not function.returns_reference and _is(model.result_type(function), owner):
            trace = model.trace(function, "whole host")
            yield trace.result.term, trace


def _filled_in(user: Source, source: Source, owner: tree.Class, member: str) -> Iterator[tuple[Term, Trace]]:
    model = model_of(user)
    for function in model.functions(search.assigning(source, member.encode()), source):
        if function.runs_on_host:
            trace = model.trace(function, "whole host")
            is_method = function.item is not None and owner.item is not None and function.item.block is owner.item.inner
            found = [trace.this] if is_method else [each.term for each in trace.final.values() if _is(each.type, owner)]
            yield from ((each, trace) for each in found if each.op in ("with", "select"))
