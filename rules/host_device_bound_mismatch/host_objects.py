"""The parameter objects that host code builds for a kernel, with the value of each member."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cuda import launches
from cutlint.cuda.asserts import preconditions
from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration, declared_by_item, members
from cutlint.cxx.frames import Found, Frame
from cutlint.semantics import values
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values import terms
from cutlint.values.terms import Symbol, Term


class HostObject(NamedTuple):
    """An object as one host function leaves it."""

    value: Term
    fields: frozenset[str]
    maker: Frame
    span: Span
    use: Node | None = None  # where the maker hands it on; None is the maker's end

    @property
    def given(self) -> Term:
        """What the maker has checked by then."""
        body = self.maker.owner.body if self.maker.owner else None
        return preconditions(self.use or body.children[-1], self.maker) if body else terms.TRUE

    def link(self, term: Term) -> Term:
        """A term of device code, with what the host stored in place of the object's members."""
        return terms.substitute(term, {symbol: self._linked(symbol) for symbol in term.symbols})

    def _linked(self, symbol: Symbol) -> Term:
        if symbol.base is None:
            return symbol
        base = self._linked(symbol.base)
        if base == symbol.base:
            is_stored = (
                symbol.step in self.fields and not symbol.base.inputs and symbol.origin in ("member", "parameter")
            )
            return terms.member(self.value, symbol.step) if is_stored else symbol
        if isinstance(base, Symbol) and (symbol.inputs or symbol.label.endswith(")")):
            return base.part(symbol.step, f"{base.label}.{symbol.step}(…)", symbol.inputs)
        return terms.member(base, symbol.step)

    def origin_of(self, count: Term) -> Span:
        """The statement in the maker, or in what it calls, that computes a count."""
        wanted = count.args[0] if count.op == "sum" else count
        return next(_computing(self.maker, wanted, 3), self.span)


def _computing(frame: Frame, wanted: Term, depth: int) -> Iterator[Span]:
    body = frame.owner.body if frame.owner else None
    for node in nodes.descendants(body, ("assignment_expression", "init_declarator")):
        if values.value(nodes.field(node, "right") or nodes.field(node, "value"), frame) == wanted:
            yield frame.source.span(node)
    for call in nodes.descendants(body if depth else None, ["call_expression"]):
        for inside in expressions.callees(call, frame)[:1]:
            yield from _computing(values.with_this(inside, values.this_of(frame)), wanted, depth - 1)


def host_objects(member: Found, user: Source) -> list[HostObject]:
    """The objects of a member's class that the file which uses it builds, or else the class's own file."""
    return _host_objects(user, member._replace(use=None))


@remembered
def _host_objects(user: Source, member: Found) -> list[HostObject]:
    owner = member.frame.owner
    if owner is None:
        return []
    declared = members(member.frame.source, member.frame.block)
    fields = frozenset(each.name for each in declared if each.is_field)
    for source in dict.fromkeys([user, owner.source]):
        made = [*_returned(source, owner)] or [*_filled_in(source, member.declaration)]
        if source is owner.source and not made:
            methods = [
                names.frame_of(source, each)
                for each in declared
                if _is_host_function(each) and member.declaration.name in nodes.words(each.node)
            ]
            made = [(values.object_after(method, terms.UNSET), method) for method in methods]
        if made:
            return [HostObject(value, fields, maker, (maker.owner or owner).span) for value, maker in made]
    return []


def _is_host_function(declaration: Declaration) -> bool:
    return declaration.kind == "function" and declaration.body is not None and launches.runs_on_host(declaration)


def _returned(source: Source, owner: Declaration) -> Iterator[tuple[Term, Frame]]:
    aliases = re.findall(rb"using\s+(\w+)\s*=[^;]*\b%b\b" % owner.name.encode(), source.code)
    offsets = sorted(at for name in {owner.name, *map(bytes.decode, aliases)} for at in source.find(name))
    items = [
        item
        for at in offsets
        if (item := source.outline.item_at(at)) and at < source.code.find(b"(", item.start, item.brace)
    ]
    for item in dict.fromkeys(items):
        for function in filter(_is_host_function, declared_by_item(source, item)):
            frame = names.frame_of(source, function)
            if names.type_named(function.type, frame).declaration is owner and not function.indirection:
                yield values.result(frame), frame


def _filled_in(source: Source, member: Declaration) -> Iterator[tuple[Term, Frame]]:
    for match in re.finditer(rb"\b(\w+)(?:\.|->)%b\s*\+?=(?!=)" % member.name.encode(), source.code):
        found = names.expression_at(source, *match.span(1))
        if found and found.frame.function and _is_host_function(found.frame.function) and found.node.parent:
            is_same = any(each.declaration is member for each in expressions.referred(found.node.parent, found.frame))
            for variable in names.resolve(found.node, found.frame) if is_same else []:
                yield values.final_value(variable), found.frame
