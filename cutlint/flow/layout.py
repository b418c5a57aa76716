"""The data members of a class, and the size of a type."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from cutlint.cxx import arrays, types
from cutlint.flow import library, lookup, templates, tree
from cutlint.flow.lowering import annotations_of, lowered
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import ClassScope
from cutlint.syntax import generated
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered, words_in
from cutlint.values.terms import Const, Symbol, Term, apply, select

# An enum's definition or declaration, with no variable after it.
_ONLY_AN_ENUM = rb"enum\b(?:[^;{]*\{[^;]*\}|\s+(?:class|struct)\s+\w+|[\w\s]+:(?!:)\s*[A-Za-z_][^;{]*)\s*;"
_NO_FIELD = re.compile(rb"(?:using|typedef|static|static_assert|template|friend|constexpr)\b|" + _ONLY_AN_ENUM)
# These have layout rules of their own.
_IRREGULAR = re.compile(rb"\[\[|\w\s*:\s*\w+\s*[;,]|PACKED|ALIGN|\(\s*\*")
_AT_MOST_A_NAME = re.compile(rb"\}?\s*(\w*)\s*;")  # after the body of a struct or a union
_ATTRIBUTE = re.compile(r"__attr|__declspec|(?i:pack)")
_LARGEST_RECORD = 16  # bytes
_PACKS = re.compile(rb"#\s*pragma\s+pack")


class Field(NamedTuple):
    variable: tree.Variable
    scope: ClassScope


class _Layout(NamedTuple):
    size: int
    alignments: set[int]  # a macro can give each build its own
    offsets: Mapping[str, int] = {}  # of its members, with those of its anonymous members


def own_fields(run: Machine, scope: ClassScope) -> list[Field]:
    return _data_members(scope, run)[0]


def has_anonymous_members(run: Machine, scope: ClassScope) -> bool:
    """Whether it has a struct or a union with no name and no variable. Their members are not among its fields."""
    return _data_members(scope, run)[1]


def _data_members(scope: ClassScope, run: Machine) -> tuple[list[Field], bool]:
    if _data_members not in scope.memo:
        members = list(scope.definition.members)
        for source, item in run.unit.items_of(scope.definition):
            if not item.is_function and not _NO_FIELD.match(source.code, item.start):
                members += lowered(source, item, run.unit.source)
        variables = [each for each in members if isinstance(each, tree.Variable) and not each.is_static]
        is_any_anonymous = any(isinstance(each, tree.Class) and each.is_anonymous for each in members)
        scope.memo[_data_members] = [Field(each, scope) for each in variables], is_any_anonymous
    found: tuple[list[Field], bool] = scope.memo[_data_members]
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
    if found is None and (array := arrays.of_class(of)):
        return library.round_up(size_of(run, array.plain), array.alignment)
    return Const(found.size) if found else size_symbol(of)


class Sizes(NamedTuple):
    """In bytes. `element` is that of an array's innermost elements."""

    whole: Term
    element: Term | None


def sizes_of(run: Machine, of: Term) -> Sizes:
    inner = of
    while inner.op == "array":
        inner = inner.args[0]
    return Sizes(size_of(run, of), None if inner is of else size_of(run, inner))


def offset_of(run: Machine, of: Term, member: str) -> int | None:
    found = _layout(run, of, 8)
    return found.offsets.get(member) if found else None


def offsets_in_a_record(run: Machine, of: Term) -> Mapping[str, int]:
    """Where the members lie in a vector, or in a struct of a few numbers. Those are stored whole and read by member."""
    if component := types.component_of(of):
        return {name: at * size_of(run, component).key for at, name in enumerate("xyzw")}
    return _offsets(templates.class_scope(run, of), run) if of.op == "class" else {}


def _offsets(scope: ClassScope, run: Machine) -> Mapping[str, int]:
    """Numbers of one size need no padding. One of 64 bits may be a barrier, which is known by its name."""
    if _offsets not in scope.memo:
        whole = _layout(run, scope.type, 1)
        fields = own_fields(run, scope) if whole and whole.size <= _LARGEST_RECORD else []
        kinds = [field_type(run, each) for each in fields]
        sizes = {size_of(run, each).key if each.op in ("integer", "builtin") else 0 for each in kinds}
        step = sizes.pop() if sizes in ({2}, {4}) and _is_flat(scope.definition.item) else 0
        scope.memo[_offsets] = {each.variable.name: at * step for at, each in enumerate(fields) if step}
    found: Mapping[str, int] = scope.memo[_offsets]
    return found


def _is_flat(item: Item | None) -> bool:
    """Whether a class's own members are all that it has, and lie one after the other."""
    return bool(item and item.inner and not item.inner.is_union and "" not in item.inner.by_name)


def size_symbol(of: Term) -> Symbol:
    is_parameter = isinstance(of, Symbol) and of.origin == "template"
    return Symbol("template" if is_parameter else "unknown", ("sizeof", of), "sizeof()", low=1, inputs=(of,))


def _layout(run: Machine, of: Term, depth: int) -> _Layout | None:
    if of.op in ("integer", "enum", "builtin", "pointer"):
        integer = types.integer_of(of)
        size = -(-integer.bits // 8) if integer else types.BUILTIN_SIZES[of.key] if of.op == "builtin" else 8
        return _Layout(size, {types.alignment_of(of.key) if of.op == "builtin" else size})
    if of.op == "array" and len(of.args) > 1 and isinstance(extent := of.args[1], Const):
        element = _layout(run, of.args[0], depth)
        return _Layout(element.size * extent.value, element.alignments) if element else None
    if array := arrays.of_class(of):
        plain, asked = _layout(run, array.plain, depth), array.alignment
        is_known = isinstance(asked, Const) and asked.value > 0
        return _followed_by(plain, _Layout(0, {asked.key})) if plain and is_known else None
    if of.op != "class" or not depth:
        return None
    scope = templates.class_scope(run, of)
    if (_layout, depth) not in scope.memo:
        scope.memo[_layout, depth] = _struct_layout(run, scope, depth - 1)
    found: _Layout | None = scope.memo[_layout, depth]
    return found


def _struct_layout(run: Machine, scope: ClassScope, depth: int) -> _Layout | None:
    item = scope.definition.item
    if lookup.bases(run, scope):
        return None
    if item and item.inner:
        return _body_layout(run, scope, item, depth)
    return _local_layout(run, scope, scope.definition, depth)


def _local_layout(run: Machine, scope: ClassScope, body: tree.Class, depth: int) -> _Layout | None:
    """Of a class that is lowered with its members, as one inside a function or an alias is."""
    if not body.is_regular or _PACKS.search(body.span.source.raw):
        return None
    parts = []
    for member in body.members:
        if isinstance(member, tree.Class) and member.is_anonymous:
            parts.append(_local_layout(run, scope, member, depth))
        elif isinstance(member, tree.Variable) and not member.is_static:
            parts.append(_field_layout(run, Field(member, scope), depth, {1}))
    return _joined(parts, {1}, body.is_union)


def _body_layout(run: Machine, scope: ClassScope, item: Item, depth: int) -> _Layout | None:
    """Of a struct or a union, or of one inside it that has no name."""
    source, body = scope.definition.span.source, item.inner
    if body is None or not _is_regular(source, item):
        return None
    members = (each for each in body.items if _may_be_a_field(source.code, each))
    parts = (part for each in members for part in _member_layouts(run, scope, each, depth))
    return _joined(parts, _alignments(source, item), body.is_union)


def _joined(parts: Iterable[_Layout | None], alignments: set[int], is_union: bool) -> _Layout | None:
    whole: _Layout | None = _Layout(0, alignments)
    for part in parts:
        if whole is None or part is None:
            return None
        whole = _overlaid(whole, part) if is_union else _followed_by(whole, part)
    if whole is None or not whole.size:  # an empty struct uses none of its size
        return None
    return _followed_by(whole, _Layout(0, whole.alignments))


def _member_layouts(run: Machine, scope: ClassScope, member: Item, depth: int) -> Iterator[_Layout | None]:
    source, inner = scope.definition.span.source, member.inner
    if inner and not inner.name and (end := _AT_MOST_A_NAME.fullmatch(source.code, inner.end, member.end)):
        body = _body_layout(run, scope, member, depth)
        yield body._replace(offsets={end[1].decode(): 0}) if body and end[1] else body
        return
    for variable in lowered(source, member, run.unit.source):
        if isinstance(variable, tree.Variable) and not variable.is_static:
            yield _field_layout(run, Field(variable, scope), depth, _alignments(source, member))


def _field_layout(run: Machine, field: Field, depth: int, asked: set[int]) -> _Layout | None:
    is_plain = not field.variable.bits and not field.variable.is_reference
    part = _layout(run, field_type(run, field), depth) if is_plain else None
    return part and _Layout(part.size, _strictest(part.alignments, asked), {field.variable.name: 0})


def _overlaid(whole: _Layout, part: _Layout) -> _Layout:
    alignments = _strictest(whole.alignments, part.alignments)
    return _Layout(max(whole.size, part.size), alignments, {**whole.offsets, **part.offsets})


def _followed_by(whole: _Layout, part: _Layout) -> _Layout | None:
    """None if where the next part starts depends on the build."""
    starts = {-(-whole.size // each) * each for each in part.alignments}
    if len(starts) != 1:
        return None
    start = starts.pop()
    offsets = {**whole.offsets, **{name: start + at for name, at in part.offsets.items()}}
    return _Layout(start + part.size, _strictest(whole.alignments, part.alignments), offsets)


def _strictest(first: set[int], second: set[int]) -> set[int]:
    return {max(each) for each in product(first, second)}


@remembered
def _is_regular(source: Source, item: Item) -> bool:
    """Whether a struct has the same plain data members in every build."""
    body, code = item.inner, source.code
    if body is None or _PACKS.search(source.raw) or source.find("virtual", item.start, item.end):
        return False
    fields = [each for each in body.items if _may_be_a_field(code, each)]
    stretches = [(item.lead, item.brace), (body.end, item.end), *((each.lead, each.end) for each in fields)]
    if any(_IRREGULAR.search(code, *each) or source.raw.find(b"[[", *each) >= 0 for each in stretches):
        return False
    if source.annotations(body.end, item.end) or source.prepared.includes_in(body.start, body.end):
        return False
    is_written = any(each.item.block is body for each in generated.uses_in(source))
    return not is_written and all(source.is_built_with(each.start, item.start) for each in fields)


def _may_be_a_field(code: bytes, item: Item) -> bool:
    is_only_a_type = item.inner and item.inner.name and not words_in(code[item.inner.end : item.end])
    return not (item.is_function or is_only_a_type or _NO_FIELD.match(code, item.start))


def _alignments(source: Source, item: Item) -> set[int]:
    """Those that a declaration asks for in some build. None of them, if one is not a plain number."""
    written = annotations_of(source, item)
    if "align" not in written.lower() and not _ATTRIBUTE.search(written):
        return {1}
    macros = [macro for word in re.findall(r"\w+", written) for macro in source.macros(word)]
    passed_on = {name for macro in macros for name in macro.parameters or ()}
    asked = {each.strip() for each in re.findall(r"\((.*?)\)", written)} - passed_on
    is_plain = all(each.isdecimal() and int(each) for each in asked) and not _ATTRIBUTE.search(written)
    is_one = len(source.annotations(item.lead, item.brace)) == 1
    if not is_plain or not is_one or (not item.inner and b"," in source.code[item.start : item.brace]):
        return set()
    return {*map(int, asked), *([1] if any(not macro.body for macro in macros) else [])}
