"""Lowers declarations. A function's body waits until it is run."""

from __future__ import annotations

import re
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from cutlint.cxx import types
from cutlint.flow import tree
from cutlint.flow.lower_expressions import has_qualifiers, listed, parts_of
from cutlint.flow.reading import Reader
from cutlint.syntax import nodes, prepass
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.source import Span

_CLASSES = ("class_specifier", "struct_specifier", "union_specifier")
_WITH_DECLARATORS = ("declaration", "function_definition", "type_definition", "field_declaration")
_TRANSPARENT = ("ERROR", "linkage_specification", "friend_declaration", "labeled_statement")
_WRAPPERS = ("parenthesized_declarator", "attributed_declarator")
_LAYOUT = re.compile(rb"(?i)align|attribute|declspec|packed|pragma|virtual|#|\[\[|\(\s*\*")
_SHARED = re.compile(rb"\b__shared__\b")


def lower(reader: Reader, node: Node) -> list[tree.Declaration]:
    kind = node.type
    if kind == "template_declaration":
        return _template(reader, node)
    if kind in _CLASSES or kind == "enum_specifier":
        return _type_definition(reader, node)
    if kind == "static_assert_declaration" and not node.has_error:
        return [tree.StaticAssert(reader.span(node), "", reader.expression(field(node, "condition")))]
    if kind == "expression_statement" and node.named_child_count:  # outside a function, where it cannot be one
        misread = misread_declaration(reader.expression(node.named_children[0]))
        return [*misread.variables] if misread else []
    if kind == "concept_definition":
        return [_concept(reader, node)]
    if kind == "alias_declaration" and (name := field(node, "name")):
        target = field(node, "type")
        if (specifier := field(target, "type")) and specifier.type in _CLASSES:
            _type_definition(reader, specifier)  # the reader keeps it for the target
        is_reference = reader.word(target).endswith("&") and "const" not in nodes.words(target)
        return [tree.Alias(reader.span(name), reader.word(name), reader.expression(target), is_reference=is_reference)]
    if kind == "using_declaration" and node.named_children:
        name = node.named_children[-1]
        parts = parts_of(reader, name)
        if node.children[1].type == "namespace":
            return [tree.UsingNamespace(reader.span(name), "", tuple(part.name for part in parts))]
        return [tree.Alias(reader.span(name), parts[-1].name, reader.expression(name), is_using=True)]
    if kind == "namespace_alias_definition" and (name := field(node, "name")):
        path = [tree.Part(word) for word in nodes.words(node.named_children[-1])]
        return [tree.Alias(reader.span(name), reader.word(name), tree.Name(reader.span(name), path), is_using=True)]
    if kind in _WITH_DECLARATORS or kind == "template_instantiation":
        specifier = field(node, "type")
        found = _type_definition(reader, specifier) if specifier and field(specifier, "body") else []
        return found + [_declarator(reader, node, each) for each in node.children_by_field_name("declarator")]
    return [each for child in node.named_children for each in lower(reader, child)] if kind in _TRANSPARENT else []


def misread_declaration(node: tree.Node) -> tree.Ambiguous | None:
    """The parser takes `T (&x)[n] = y` and `T (*p)[n]` for expressions."""
    first, *others = (_split(each) for each in tree.comma_separated(node))
    call = first.core
    if not (isinstance(call, tree.Call) and len(call.arguments) == 1 and isinstance(call.arguments[0], tree.Unary)):
        return None
    if not isinstance(call.callee, tree.Name | tree.Literal) or not (first.value or first.extents):
        return None
    found = [_declared(call.callee, each, node.span) for each in (first._replace(core=call.arguments[0]), *others)]
    return None if None in found else tree.Ambiguous(node.span, call.callee, [each for each in found if each], node)


class _Declarator(NamedTuple):
    """An expression as `core[extents] = value`."""

    core: tree.Node
    extents: list[tree.Node]
    value: tree.Node | None


def _split(node: tree.Node) -> _Declarator:
    core, value = (node.target, node.value) if isinstance(node, tree.Assign) and not node.op else (node, None)
    extents: list[tree.Node] = []
    while isinstance(core, tree.Index):
        extents.append(core.index)
        core = core.base
    return _Declarator(core, extents, value)


def _declared(of: tree.Node, declarator: _Declarator, whole: Span) -> tree.Variable | None:
    core, extents, value = declarator
    op, name = (core.op, core.operand) if isinstance(core, tree.Unary) else ("", core)
    if op not in ("", "&", "*") or not (isinstance(name, tree.Name) and name.plain):
        return None
    for extent in extents:
        of = tree.Derived(whole, of, True, extent)
    of = tree.Derived(whole, of) if op == "*" else of
    return tree.Variable(name.span, name.plain, of, value, is_reference=op == "&", extent=whole)


def _template(reader: Reader, node: Node) -> list[tree.Declaration]:
    found = [each for child in node.named_children[1:] for each in lower(reader, child)]
    is_second = node.parent is not None and node.parent.type == node.type  # as in `template <class T> template <int N>`
    for declaration in found:
        parameters = _template_parameters(reader, field(node, "parameters"))
        has_own = node.named_children[-1].type == "template_declaration"
        owner = declaration.owner[-1] if isinstance(declaration, tree.Function) and declaration.owner else None
        is_of_owner = owner and (has_own or (owner.arguments is not None and not is_second))
        if isinstance(declaration, tree.Function) and is_of_owner:
            declaration.owner_template = parameters
        else:
            declaration.template = parameters
        declaration.requires += _clauses(reader, node)
    return found


def _concept(reader: Reader, node: Node) -> tree.Concept:
    name, span = field(node, "name"), reader.span(node)
    value = tree.Opaque(span) if node.has_error else reader.expression(node.named_children[-1])
    of = tree.Literal(span, types.BOOL, types.TYPE)
    return tree.Concept(reader.span(name or node), reader.word(name), of, value, is_const=True, is_constexpr=True)


def _clauses(reader: Reader, node: Node) -> tuple[tree.Node, ...]:
    found = [each for each in node.named_children if each.type == "requires_clause"]
    return tuple(reader.expression(None if each.has_error else each.named_children[0]) for each in found)


def _has_constrained_auto(signature: Node) -> bool:
    declared = (field(each, "type") for each in children(field(signature, "parameters")))
    return any(field(each, "constraint") for each in declared)


def _template_parameters(reader: Reader, listing: Node | None) -> list[tree.Parameter]:
    found = []
    for node in children(listing):
        if node.type == "template_template_parameter_declaration":
            node = node.named_children[-1]
        parameter = tree.Parameter(reader.span(node), "", is_pack="variadic" in node.type)
        if "type_parameter" in node.type:
            default = field(node, "default_type")
            name = field(node, "name") if default else next(iter(node.named_children), None)
            parameter.name, parameter.is_type = reader.word(name), True
            parameter.initializer = reader.expression(default) if default else None
        else:
            _read_variable(reader, parameter, node, field(node, "declarator"))
        found.append(parameter)
    return found


def _type_definition(reader: Reader, node: Node) -> list[tree.Declaration]:
    name, body = field(node, "name"), field(node, "body")
    if body is None and name and node.parent and node.parent.type == "template_declaration":
        pattern = parts_of(reader, name)[-1].arguments
        return [tree.Class(reader.span(name), nodes.last_name(name), is_defined=False, pattern=pattern)]
    if body is None:
        return []
    span, (*owner, part) = reader.span(name or node), parts_of(reader, name) if name else [tree.Part("")]
    if node.type == "enum_specifier":
        enum = _enum(reader, node, body, tree.Enum(span, part.name))
        return [enum] if enum.is_scoped else [enum, *enum.entries]
    clauses = [each for each in node.named_children if each.type == "base_class_clause"]
    bases = [
        reader.expression(each) for clause in clauses for each in clause.named_children if each.type in nodes.NAMES
    ]
    members = [each for child in body.named_children for each in lower(reader, child)]
    made = tree.Class(span, part.name, bases, members, pattern=part.arguments, is_constrained=has_qualifiers(name))
    made.owner, made.is_anonymous = owner, not name and not field(node.parent, "declarator")
    made.is_union, made.is_regular = node.type == "union_specifier", bool(members) and _is_regular(reader, node)
    if made.is_union:
        _make_alternatives(made)
    reader.classes[node.start_byte] = made
    return [made]


def _is_regular(reader: Reader, node: Node) -> bool:
    """An attribute may follow the closing brace, and a macro that is none of CUDA's may stand for one."""
    start, end = node.start_byte, max(reader.code.find(b";", node.end_byte), node.end_byte)
    written = prepass.mask(reader.raw[start:end])
    annotations = reader.source.annotations(*reader.between(start, end)[1:])
    return not (node.has_error or _LAYOUT.search(written) or any(each.text[:2] != "__" for each in annotations))


def _make_alternatives(union: tree.Class) -> None:
    for member in union.members:
        inner = member.with_anonymous_members() if isinstance(member, tree.Class) and member.is_anonymous else [member]
        for each in inner:
            if isinstance(each, tree.Variable):
                each.is_in_union, each.alternative = True, each.alternative or (union, member)


def put_in_union(members: list[tree.Declaration]) -> None:
    for member in members:
        if isinstance(member, tree.Variable):
            member.is_in_union = True


def _enum(reader: Reader, node: Node, body: Node, enum: tree.Enum) -> tree.Enum:
    base = field(node, "base")
    enum.base = reader.expression(base) if base else None
    enum.is_scoped = any(child.type in ("class", "struct") for child in node.children)
    previous = body.start_byte
    for entry in body.named_children:
        name, written = field(entry, "name"), field(entry, "value")
        value = reader.expression(written) if written else None
        # An `#include` or `#if` before an enumerator, or text that does not parse, may hold any number of others.
        if entry.has_error or (not written and b"#" in prepass.mask(reader.raw[previous : entry.start_byte])):
            value = tree.Opaque(reader.span(entry))
        enum.entries.append(tree.Enumerator(reader.span(name or entry), reader.word(name), value, enum))
        previous = entry.end_byte
    return enum


def _declarator(reader: Reader, node: Node, declarator: Node) -> tree.Declaration:
    variable = tree.Variable(reader.span(declarator), "", extent=reader.span(declarator))
    parts, signature = _read_variable(reader, variable, node, declarator)
    if node.type == "field_declaration":
        _read_field(reader, variable, node, declarator)
    if node.type == "type_definition":
        is_reference = variable.is_reference and not variable.is_const
        return tree.Alias(variable.span, variable.name, variable.type, is_reference=is_reference)
    if signature and node.type == "declaration" and nodes.enclosing(node, ["compound_statement"]):
        variable.arguments = listed(reader, field(signature, "parameters"))  # `T x(a, b);` makes an object here
    elif signature:
        return _function(reader, node, signature, variable, parts)
    return variable


def _read_field(reader: Reader, found: tree.Variable, node: Node, declarator: Node) -> None:
    """The grammar lists the widths and the values of a declaration's members side by side with their names."""
    own = [*takewhile(lambda each: each.type != ",", node.children[node.children.index(declarator) + 1 :])]
    widths = [each.named_children[0] for each in own if each.type == "bitfield_clause"]
    values = [each for each in node.children_by_field_name("default_value") if each in own]
    found.bits = reader.expression(widths[0]) if widths else None
    found.initializer = reader.expression(values[0]) if values else None


def _read_variable(
    reader: Reader, found: tree.Variable, node: Node, declarator: Node | None
) -> tuple[list[tree.Part], Node | None]:
    """Fill a variable in. Returns its qualified name, and its function declarator if it has one."""
    _read_specifiers(reader, found, node)
    signature = None
    parts: list[tree.Part] = []
    while declarator:
        kind = declarator.type.removeprefix("abstract_")
        if kind == "function_declarator":
            signature = declarator
        elif kind == "structured_binding_declarator":
            found.bindings = [reader.word(each) for each in declarator.named_children]
            break
        elif kind == "operator_cast":
            found.name, (found.type, signature) = tree.CONVERSION, _conversion(reader, declarator)
            break
        elif not _read_layer(reader, found, kind, declarator):
            parts = parts_of(reader, declarator)
            (found.name, found.pattern), found.owner = parts[-1] if parts else ("", None), parts[:-1]
            found.span = reader.span(declarator)
            found.is_constrained = found.pattern is not None and has_qualifiers(declarator)
            break
        elif kind == "pointer_declarator":
            signature = None  # a pointer to a function is a variable
        inner = [each for each in declarator.named_children if "declarator" in each.type or each.type in nodes.NAMES]
        is_unnamed = kind in ("reference_declarator", "variadic_declarator", *_WRAPPERS)
        declarator = field(declarator, "declarator") or (inner[-1] if inner and is_unnamed else None)
    return parts, signature


def _conversion(reader: Reader, node: Node) -> tuple[tree.Node, Node | None]:
    """The type that an operator converts to, and its function declarator."""
    of, signature = reader.expression(field(node, "type")), field(node, "declarator")
    while signature and signature.type == "abstract_pointer_declarator":
        of, signature = tree.Derived(of.span, of), field(signature, "declarator")
    return of, signature


def _read_layer(reader: Reader, found: tree.Variable, kind: str, declarator: Node) -> bool:
    if kind == "init_declarator":
        value = field(declarator, "value")
        if value and value.type == "argument_list":
            found.arguments = listed(reader, value)
        elif reader.raw.startswith(b":", declarator.children[1].start_byte):  # see `repairs`
            width = reader.expression(value)
            found.bits, found.initializer = (
                (width.target, width.value) if isinstance(width, tree.Assign) else (width, None)
            )
        else:
            found.initializer = reader.expression(value)
    elif kind == "pointer_declarator":
        found.type = tree.Derived(found.span, found.type) if found.type else None
        found.is_const = found.is_constexpr or any(reader.word(each) == "const" for each in declarator.named_children)
    elif kind == "array_declarator" and found.type:
        size = field(declarator, "size")
        found.type = tree.Derived(found.span, found.type, True, reader.expression(size) if size else None)
    elif kind == "reference_declarator":
        found.is_reference = True
    elif kind == "variadic_declarator":
        found.is_pack = True
    else:
        return kind in _WRAPPERS
    return True


def _read_specifiers(reader: Reader, found: tree.Variable, node: Node) -> None:
    words = {reader.word(each) for each in node.children if each.type in ("type_qualifier", "storage_class_specifier")}
    found.is_constexpr, found.is_static, found.is_extern = ("constexpr" in words, "static" in words, "extern" in words)
    found.is_const = found.is_constexpr or "const" in words
    specifier, default = field(node, "type"), field(node, "default_value") or field(node, "value")
    if specifier and specifier.type != "placeholder_type_specifier":
        found.type = reader.expression(specifier)
    elif specifier:  # `decltype(auto)` is there to hand a reference on
        found.is_reference = reader.word(specifier).startswith("decltype") and node.type == "function_definition"
    found.initializer = reader.expression(default) if default else None
    if node.type == "declaration" and specifier:
        start = max(0, node.start_byte - 200)
        end = (field(node, "declarator") or node).start_byte
        if reader.raw.find(b"__shared__", start, end) >= 0:
            lead = max(reader.code.rfind(mark, start, node.start_byte) for mark in (b";", b"{", b"}"))
            found.is_shared = bool(_SHARED.search(prepass.mask(reader.raw[max(lead, start) : end])))


def _function(
    reader: Reader, node: Node, signature: Node, head: tree.Variable, parts: list[tree.Part]
) -> tree.Function:
    function = tree.Function(head.span, head.name, head.type, head.is_reference, owner=parts[:-1], pattern=head.pattern)
    function.is_constexpr, function.is_static = head.is_constexpr, head.is_static
    function.is_constrained = head.is_constrained or _has_constrained_auto(signature)
    function.requires = _clauses(reader, signature)
    function.is_constructor = field(node, "type") is None and head.name.isidentifier()
    function.is_const = any(each.type == "type_qualifier" for each in signature.named_children)
    function.is_virtual = any(each.type.startswith("virtual") for each in (*node.children, *signature.children))
    _read_signature(reader, function, node, signature)
    if node.type == "template_instantiation":  # it counts as a function that calls the instance
        given: list[tree.Node] = [tree.Opaque(each.span) for each in function.parameters]
        call = tree.Call(head.span, tree.Name(head.span, parts), given)
        return tree.Function(head.span, "", extent=head.span, lower=lambda: ([], call))
    return function


def lambda_function(reader: Reader, node: Node) -> tree.Function:
    span = reader.span(field(node, "captures") or node)
    function = tree.Function(span, "", template=_template_parameters(reader, field(node, "template_parameters")))
    _read_signature(reader, function, node, field(node, "declarator"))
    return function


def _read_signature(reader: Reader, function: tree.Function, node: Node, signature: Node | None) -> None:
    listing = field(signature, "parameters")
    for each in children(listing):
        if reader.word(each) != "void":
            parameter = tree.Variable(reader.span(each), "")
            _read_variable(reader, parameter, each, field(each, "declarator"))
            function.parameters.append(parameter)
    for parameter in takewhile(partial(_is_in_some_builds, reader, function), reversed(function.parameters)):
        parameter.initializer = parameter.initializer or tree.Opaque(parameter.span)  # the others' calls leave it out
    function.is_variadic = listing is not None and any(each.type == "..." for each in listing.children)
    for each in children(signature):
        if each.type == "trailing_return_type":
            function.result = reader.expression(each.named_children[0])
            function.returns_reference = reader.word(each).endswith("&")
    if body := field(node, "body"):
        function.extent, function.lower = reader.span(body), partial(_code, reader, node, body)


def _is_in_some_builds(reader: Reader, function: tree.Function, parameter: tree.Variable) -> bool:
    return any(function.span.start < each.start <= parameter.span.start < each.end for each in reader.branches)


def _code(reader: Reader, node: Node, body: Node) -> tuple[list[tuple[tree.Name, list[tree.Node]]], tree.Node]:
    lists = [each for each in node.named_children if each.type == "field_initializer_list"]
    entries = [entry.named_children for each in lists for entry in each.named_children if entry.named_child_count > 1]
    initializers = [
        (
            tree.Name(reader.between(name.start_byte, rest[-1].end_byte), parts_of(reader, name)),
            listed(reader, rest[-1]),
        )
        for name, *rest in entries
    ]
    return initializers, reader.statement(body)
