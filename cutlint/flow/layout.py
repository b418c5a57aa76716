"""The data members of a class, and the size of a type."""

from __future__ import annotations

import re
from typing import NamedTuple

from cutlint.cxx import types
from cutlint.flow import lookup, templates, tree
from cutlint.flow.lowering import lowered
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import ClassScope
from cutlint.values.terms import Const, Symbol, Term, apply, select

_NO_FIELD = re.compile(rb"(?:using|typedef|static|template|friend|enum|constexpr)\b")
# The pre-pass hides some of these, and the others have layout rules of their own.
_IRREGULAR = re.compile(rb"align|ALIGN|#|union|virtual|\[\[|__attr|PACKED|\w\s*:\s*\w+\s*[;,]")
_PACKS = re.compile(rb"#\s*pragma\s+pack")


class Field(NamedTuple):
    variable: tree.Variable
    scope: ClassScope


def own_fields(run: Machine, scope: ClassScope) -> list[Field]:
    if own_fields not in scope.memo:
        members = list(scope.definition.members)
        for source, item in run.unit.items_of(scope.definition):
            if not item.is_function and not _NO_FIELD.match(source.code, item.start):
                members += lowered(source, item, run.unit.source)
        variables = [each for each in members if isinstance(each, tree.Variable) and not each.is_static]
        scope.memo[own_fields] = [Field(each, scope) for each in variables]
    found: list[Field] = scope.memo[own_fields]
    return found


def field_type(run: Machine, field: Field) -> Term:
    variable, scope = field
    if variable not in scope.memo:
        scope.memo[variable] = types.UNKNOWN
        with run.apart():
            of = run.type_of(variable.type, scope)
            width = run.evaluate(variable.bits, scope).term if variable.bits else None
        integer = types.integer_of(of)
        if width and integer and integer.name != "bool":
            is_known = isinstance(width, Const) and 0 < width.value <= 64
            of = Term("integer", key=integer._replace(bits=width.key)) if is_known else types.UNKNOWN
        scope.memo[variable] = of
    found: Term = scope.memo[variable]
    return found


def size_of(run: Machine, of: Term) -> Term:
    """`sizeof`. That of a template parameter or of an irregular class is a symbol."""
    if of.op == "select":
        return select(of.args[0], size_of(run, of.args[1]), size_of(run, of.args[2]))
    if of.op == "array" and len(of.args) > 1:
        return apply("*", size_of(run, of.args[0]), of.args[1])
    found = _layout(run, of, 8)
    return Const(found[0]) if found else size_symbol(of)


def size_symbol(of: Term) -> Symbol:
    is_parameter = isinstance(of, Symbol) and of.origin == "template"
    return Symbol("template" if is_parameter else "unknown", ("sizeof", of), "sizeof()", low=1, inputs=(of,))


def _layout(run: Machine, of: Term, depth: int) -> tuple[int, int] | None:
    """A type's size and alignment."""
    if of.op in ("integer", "enum", "builtin", "pointer"):
        integer = types.integer_of(of)
        size = integer.bits // 8 if integer else types.BUILTIN_SIZES[of.key] if of.op == "builtin" else 8
        return size, size
    if of.op == "array" and len(of.args) > 1 and isinstance(extent := of.args[1], Const):
        element = _layout(run, of.args[0], depth)
        return (element[0] * extent.value, element[1]) if element else None
    if of.op != "class" or not depth:
        return None
    scope = templates.class_scope(run, of)
    if (_layout, depth) not in scope.memo:
        scope.memo[_layout, depth] = _struct_layout(run, scope, depth - 1)
    found: tuple[int, int] | None = scope.memo[_layout, depth]
    return found


def _struct_layout(run: Machine, scope: ClassScope, depth: int) -> tuple[int, int] | None:
    item, raw = scope.definition.item, scope.definition.span.source.raw
    if item is None or item.inner is None or _IRREGULAR.search(raw, item.lead, item.end) or _PACKS.search(raw):
        return None
    if lookup.bases(run, scope) or "" in item.inner.by_name:
        return None
    size, alignment = 0, 1
    for field in own_fields(run, scope):
        is_plain = not field.variable.bits and not field.variable.is_reference
        part = _layout(run, field_type(run, field), depth) if is_plain else None
        if part is None:
            return None
        size, alignment = -(-size // part[1]) * part[1] + part[0], max(alignment, part[1])
    return (-(-size // alignment) * alignment, alignment) if size else None  # an empty struct uses none of its size
