"""`requires { ... }`. What it asks is decided where that is a member of a class, and is a symbol otherwise."""

from __future__ import annotations

import re

from cutlint.cxx import types
from cutlint.flow import lookup, templates, tree
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import FUNCTION, TEMPLATE, Scope
from cutlint.flow.store import Value
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered
from cutlint.values import terms
from cutlint.values.terms import FALSE, TRUE, Symbol, Term

_HIDES = re.compile(rb"\b(?:private|protected)\b|(?:\A|(?<![<,])(?<![<,] ))\bclass\b")
_FIRST_WORD = re.compile(rb"\s*(?:([A-Z][A-Z0-9_]+\s*[(;\n])|(\w+))")


def evaluate(run: Machine, node: tree.Requirements, scope: Scope) -> Value:
    tests = [_has(run, name, is_type, scope) for name, is_type in node.members]
    if any(_has(run, each, True, scope) is _has(run, each, False, scope) is FALSE for each in node.mentioned):
        return Value(FALSE, types.BOOL)
    if None in tests or node.asks_more:
        tests.append(Symbol("template", ("opaque", (node, scope)), "a `requires` expression", 0, 1))
    return Value(terms.all_of([each for each in tests if each]), types.BOOL)


def _has(run: Machine, name: tree.Name, is_type: bool, scope: Scope) -> Term | None:
    owner = lookup.resolve(run, name, scope, stops_early=True)
    of = owner.term if owner else types.UNKNOWN
    if of.op in ("integer", "pointer", "array") or of in (types.FLOAT, types.DOUBLE, types.VOID):
        return FALSE
    if not _is_open_to_view(run, of):
        return None
    found = lookup.member(run, of, name.parts[-1].name)
    if found is None:
        return None if name.parts[-1].name == of.key.name else FALSE
    if found.type in (FUNCTION, TEMPLATE):
        return None
    return TRUE if is_type == (found.type is types.TYPE) else FALSE


def _is_open_to_view(run: Machine, of: Term) -> bool:
    """Whether it is a class of which lookup finds every member, and all of them are public."""
    item = of.key.definition.item if of.op == "class" else None
    if item is None or not _is_plain_struct(of.key.definition.span.source, item):
        return False
    bases = lookup.bases(run, templates.class_scope(run, of))
    return len(bases) < 2 and all(_is_open_to_view(run, each) for each in bases)  # two could make a name ambiguous


@remembered
def _is_plain_struct(source: Source, item: Item) -> bool:
    """A macro or an `#include` may declare anything."""
    code, body = source.code, item.inner
    if body is None or _HIDES.search(code, item.start, item.end):
        return False
    if source.prepared.includes_in(body.start, body.end):
        return False
    starts = (_FIRST_WORD.match(code, each.lead) for each in body.items)
    return not any(each and (each[1] or each[2] in source.macro_words) for each in starts)
