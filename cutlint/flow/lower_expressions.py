"""Lowers expressions and types."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, reduce

from cutlint.cxx import types
from cutlint.flow import tree
from cutlint.flow.reading import Reader
from cutlint.flow.tree import Part
from cutlint.syntax import nodes, prepass
from cutlint.syntax.checks import RELATIONS
from cutlint.syntax.macros import EITHER, SHARED
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.repairs import CALL_OPERATOR, INDEX_MARK
from cutlint.values.terms import FALSE, ONE, TRUE, Const, Symbol, Term

UNPARSED = "this code does not parse"
_WHOLE = re.compile(r"(\d{1,9})\.0*[fF]?")
_CHARACTER = re.compile(rb"'([^\\])'")
_REFERENCE = re.compile(r"&\s*(?:\)\s*\[.*\]\s*)?\Z", re.DOTALL)  # `T&`, or `T (&)[n]`
_CASTS = (*nodes.NAMED_CASTS, "dynamic_cast")


def lower(reader: Reader, node: Node | None) -> tree.Node:
    if node is None:
        return tree.Opaque(reader.whole)
    handler = _HANDLERS.get(node.type)
    return handler(reader, node) if handler else tree.Opaque(reader.span(node))


def listed(reader: Reader, listing: Node | None) -> list[tree.Node]:
    return [lower(reader, each) for each in children(listing)]


def parts_of(reader: Reader, node: Node) -> list[Part]:
    kind = node.type
    if kind == "qualified_identifier":
        return [part for each in node.named_children if each.type != "decltype" for part in parts_of(reader, each)]
    if kind in ("template_function", "template_type", "template_method"):
        name, given = nodes.compact(field(node, "name")), field(node, "arguments")
        is_qualified = name in ("is_same", "is_same_v") and has_qualifiers(given)
        return [Part(name + tree.QUALIFIED * is_qualified, listed(reader, given))]
    if kind in ("dependent_name", "dependent_type") and node.named_child_count:
        return parts_of(reader, node.named_children[0])
    word = "".join(reader.word(node).split())
    if word[-3::2] == 2 * INDEX_MARK and word[-2].isdecimal():
        return [Part(word[:-3], [tree.Literal(reader.span(node), Const(int(word[-2])), types.INT)])]
    return [Part(word.replace(CALL_OPERATOR, "operator()"))]


def has_qualifiers(written: Node | None) -> bool:
    """Whether it spells `const` or a reference, which the evaluator's types do not have."""
    return any(nodes.descendants(written, ("type_qualifier", "abstract_reference_declarator")))


def _name(reader: Reader, node: Node) -> tree.Node:
    parts = parts_of(reader, node)
    if len(parts) == 1 and parts[0].name.startswith(SHARED):
        return tree.Repeated(reader.span(node), reader.repeated(int(parts[0].name.removeprefix(SHARED))))
    scope = field(node.named_children[0] if node.type == "dependent_type" and node.named_children else node, "scope")
    is_decltype = scope is not None and scope.type == "decltype"
    return tree.Name(reader.span(node), parts, lower(reader, scope) if is_decltype else None)


def _number(reader: Reader, node: Node) -> tree.Node:
    span, spelled = reader.span(node), reader.word(node)
    found = types.literal(spelled.lstrip("+-"))
    if found is None:
        whole = tuple(Const(int(each[1])) for each in [_WHOLE.fullmatch(spelled)] if each)
        number = Symbol("unknown", ("float", spelled), spelled, inputs=whole)
        return tree.Literal(span, number, types.FLOAT if spelled[-1] in "fF" else types.DOUBLE)
    literal = tree.Literal(span, Const(found[0]), found[1])
    return tree.Unary(span, "-", literal) if spelled.startswith("-") else literal


def _character(reader: Reader, node: Node) -> tree.Node:
    plain = _CHARACTER.match(reader.raw, node.start_byte)
    return tree.Literal(reader.span(node), Const(plain[1][0]), types.CHAR) if plain else tree.Opaque(reader.span(node))


def _constant(term: Term, of: Term) -> Callable[[Reader, Node], tree.Node]:
    return lambda reader, node: tree.Literal(reader.span(node), term, of)


def _builtin(reader: Reader, node: Node) -> tree.Node:
    return tree.Literal(reader.span(node), types.builtin(reader.word(node)) or types.UNKNOWN, types.TYPE)


def _binary(reader: Reader, node: Node) -> tree.Node:
    op = nodes.operator(node, reader.raw) or ","
    return tree.Binary(reader.span(node), op, lower(reader, field(node, "left")), lower(reader, field(node, "right")))


def _unary(reader: Reader, node: Node) -> tree.Node:
    return tree.Unary(reader.span(node), nodes.operator(node), lower(reader, field(node, "argument")))


def _wrapping(op: str) -> Callable[[Reader, Node], tree.Node]:
    def lowered(reader: Reader, node: Node) -> tree.Node:
        counts_pack = op == "sizeof" and node.children[1].type == "..."
        operand = lower(reader, next(iter(node.named_children), None))
        return tree.Unary(reader.span(node), "sizeof..." if counts_pack else op, operand)

    return lowered


def _decltype(reader: Reader, node: Node) -> tree.Node:
    """The grammar has no comma here. It keeps one of the operands, and puts the others into an error."""
    span = reader.span(node)
    pieces = [each for child in node.children for each in (child.children if child.is_error else [child])]
    has_comma = any(each.type == "," for each in pieces)
    written = [each for each in pieces if each.is_named] if has_comma else node.named_children[:1]
    operands = [lower(reader, each) for each in written] or [lower(reader, None)]
    return tree.Unary(span, "decltype", reduce(partial(tree.Binary, span, ","), operands))


def _assignment(reader: Reader, node: Node) -> tree.Node:
    span, op = reader.span(node), nodes.operator(node)
    target = lower(reader, field(node, "left") or field(node, "argument"))
    if isinstance(target, tree.Name):
        reader.assigned.append(target.parts[-1].name)
    if node.type == "update_expression":
        return tree.Assign(span, op[0], target, tree.Literal(span, ONE, types.INT), node.children[0].is_named)
    return tree.Assign(span, op[:-1], target, lower(reader, field(node, "right")))


def _conditional(reader: Reader, node: Node) -> tree.Node:
    parts = [lower(reader, field(node, name)) for name in ("condition", "consequence", "alternative")]
    return tree.Conditional(reader.span(node), *parts)


def _member(reader: Reader, node: Node) -> tree.Node:
    name = field(node, "field")
    span, (*scopes, part) = reader.span(node), parts_of(reader, name) if name else [Part("")]
    receiver, owner = lower(reader, field(node, "argument")), tree.Name(span, scopes) if scopes else None
    if nodes.operator(node) == ".*":
        return tree.Opaque(span)
    return tree.Member(span, receiver, part, nodes.operator(node) == "->", owner)


def _subscript(reader: Reader, node: Node) -> tree.Node:
    reader.calls += 1
    index = next(iter(children(field(node, "indices"))), None)
    return tree.Index(reader.span(node), lower(reader, field(node, "argument")), lower(reader, index))


def _cast(reader: Reader, node: Node, target: Node | None = None, operand: Node | None = None) -> tree.Node:
    target = target or field(node, "type")
    is_reference = bool(_REFERENCE.search(reader.word(target)))
    return tree.Cast(
        reader.span(node), lower(reader, target), lower(reader, operand or field(node, "value")), is_reference
    )


def _call(reader: Reader, node: Node) -> tree.Node:
    callee, given = field(node, "function"), nodes.arguments(node)
    span, kind = reader.span(node), callee.type if callee else ""
    if kind == "template_function" and len(given) == 1 and reader.word(field(callee, "name")) in _CASTS:
        return _cast(reader, node, next(iter(nodes.arguments(callee)), None), given[0])
    if kind == "identifier" and given and (special := _special_call(reader, node, reader.word(callee), given)):
        return special
    reader.calls += 1
    arguments = [lower(reader, each) for each in given]
    configuration = field(callee, "arguments") if kind == "call_expression" else None
    if callee and configuration and reader.raw.startswith(b"<<", configuration.start_byte):
        kernel = lower(reader, field(callee, "function"))
        return tree.Chevrons(span, kernel, listed(reader, configuration), arguments, reader.span(callee))
    return tree.Call(span, lower(reader, callee), arguments)


def _special_call(reader: Reader, node: Node, name: str, given: list[Node]) -> tree.Node | None:
    span = reader.span(node)
    if name.startswith(EITHER):
        *others, chosen = (lower(reader, each) for each in given)
        for number, other in reversed(list(enumerate(others))):
            chosen = tree.Conditional(span, tree.Build(span, name.removeprefix(EITHER) + "'" * number), other, chosen)
        return chosen
    if name == "decltype":
        return tree.Unary(span, name, lower(reader, given[0]))
    if not (name.isupper() or "ssert" in name or name in reader.source.surroundings.assert_macros):
        return None
    if not reader.expander.is_check(name):
        return None
    condition = lower(reader, given[0])
    if name[-3:] in RELATIONS and len(given) > 1:
        condition = tree.Binary(span, RELATIONS[name[-3:]], condition, lower(reader, given[1]))
    return tree.Check(span, condition, "static" in name.lower())


def _braces(reader: Reader, node: Node) -> tree.Node:
    named = field(node, "type")
    entries = children(field(node, "value") if named else node)
    is_designated = bool(entries) and all(each.type == "initializer_pair" for each in entries)
    return tree.Braces(
        reader.span(node),
        lower(reader, named) if named else None,
        [lower(reader, field(each, "value") if is_designated else each) for each in entries],
        [nodes.compact(field(each, "designator")).lstrip(".") for each in entries if is_designated],
    )


def _lambda(reader: Reader, node: Node) -> tree.Node:
    captures = field(node, "captures")
    listing = nodes.compact(captures)[1:-1].split(",")
    named = nodes.words(field(node, "body")) if listing[0] == "=" else filter(str.isidentifier, listing)
    initialised = [
        (reader.word(field(each, "left")), lower(reader, field(each, "right")))
        for each in children(captures)
        if each.type == "lambda_capture_initializer"
    ]
    by_value = [name for name, _ in initialised if not any(each.startswith(f"&{name}=") for each in listing)]
    copied = [name for name in dict.fromkeys([*named, *by_value]) if f"&{name}" not in listing]
    function, span = reader.function(node), reader.span(node)
    if function.extent:
        function.annotations = " ".join(
            each.text for each in span.source.annotations(span.start, function.extent.start)
        )
    return tree.Lambda(span, function, copied, initialised)


def _fold(reader: Reader, node: Node) -> tree.Node:
    return tree.Fold(reader.span(node), nodes.operator(node), listed(reader, node))


def _requirements(reader: Reader, node: Node) -> tree.Node:
    written = [each for each in children(field(node, "requirements")) if each.named_child_count]
    members = []
    for each in (requirement.named_children[0] for requirement in written if not node.has_error):
        name = lower(reader, each)
        if isinstance(name, tree.Name) and len(name.parts) > 1 and name.parts[-1].arguments is None:
            before = prepass.mask(reader.raw[node.start_byte : each.start_byte])
            members.append((name, before.rstrip().endswith(b"typename")))
    asks_more = len(members) < len(written) or any(each.type == "compound_requirement" for each in written)
    is_simple = reader.word(node).count("requires") == 1  # a nested one may ask that a member be missing
    inner = [lower(reader, each) for each in nodes.descendants(node, ["qualified_identifier"]) if not node.has_error]
    mentioned = [each for each in inner if isinstance(each, tree.Name) and len(each.parts) == 2]
    return tree.Requirements(reader.span(node), members, asks_more or node.has_error, mentioned if is_simple else [])


def _joined_constraints(op: str) -> Callable[[Reader, Node], tree.Node]:
    """The grammar counts parentheses as part of an operand's field."""
    return lambda reader, node: reduce(partial(tree.Binary, reader.span(node), op), listed(reader, node))


def _asm(reader: Reader, node: Node) -> tree.Node:
    reader.calls += 1
    outputs, inputs = children(field(node, "output_operands")), children(field(node, "input_operands"))
    operands = [(reader.word(field(each, "symbol")), lower(reader, field(each, "value"))) for each in outputs + inputs]
    updated = [at for at, each in enumerate(outputs) if "+" in reader.string(field(each, "constraint"))]
    return tree.Asm(reader.span(node), reader.string(field(node, "assembly_code")), operands, len(outputs), updated)


def _inner(reader: Reader, node: Node) -> tree.Node:
    inner = next(reversed(node.named_children), None)
    return reader.statement(inner) if inner and inner.type == "compound_statement" else lower(reader, inner)


def _described(reader: Reader, node: Node) -> tree.Node:
    """A type, or an expression that the parser took for one: `f(x)` and `a[1]` as arguments."""
    span = reader.span(node)
    found = lower(reader, field(node, "type"))
    declarator = field(node, "declarator")
    while declarator:
        kind = declarator.type.removeprefix("abstract_")
        if kind == "pointer_declarator":
            if field(declarator, "declarator") and not declarator.type.startswith("abstract"):
                return tree.Binary(span, "*", found, lower(reader, field(declarator, "declarator")))
            found = tree.Derived(span, found)
        elif kind == "array_declarator":
            size = field(declarator, "size")
            found = tree.Derived(span, found, True, lower(reader, size) if size else None)
        elif kind == "function_declarator":
            found = tree.Call(span, found, listed(reader, field(declarator, "parameters")))
        elif kind == "variadic_declarator":
            found = tree.Unary(span, "...", found)
        elif declarator.type == "abstract_parenthesized_declarator":
            declarator = declarator.named_children[0]
            continue
        elif kind != "reference_declarator" or declarator.named_child_count:
            return tree.Opaque(span)
        declarator = field(declarator, "declarator")
    return found


def _specifier(reader: Reader, node: Node) -> tree.Node:
    name = field(node, "name")
    return lower(reader, name) if name else reader.classes.get(node.start_byte) or tree.Opaque(reader.span(node))


_NAMES = (*nodes.NAMES, "namespace_identifier", "dependent_name", "dependent_type", "template_method", "this")
_HANDLERS: dict[str, Callable[[Reader, Node], tree.Node]] = {
    **dict.fromkeys(_NAMES, _name),
    **dict.fromkeys(nodes.STRINGS, _constant(TRUE, types.pointer(types.UNKNOWN))),  # as in `assert(x && "text")`
    **dict.fromkeys(["primitive_type", "sized_type_specifier"], _builtin),
    **dict.fromkeys(["binary_expression", "comma_expression"], _binary),
    **dict.fromkeys(["unary_expression", "pointer_expression"], _unary),
    **dict.fromkeys(["assignment_expression", "update_expression"], _assignment),
    **dict.fromkeys(["initializer_list", "compound_literal_expression"], _braces),
    **dict.fromkeys(["parenthesized_expression", "condition_clause"], _inner),
    **dict.fromkeys(["type_descriptor", "parameter_declaration", "variadic_parameter_declaration"], _described),
    **dict.fromkeys(["struct_specifier", "class_specifier", "enum_specifier", "union_specifier"], _specifier),
    "number_literal": _number,
    "char_literal": _character,
    "true": _constant(TRUE, types.BOOL),
    "false": _constant(FALSE, types.BOOL),
    "null": _constant(FALSE, types.pointer(types.VOID)),
    "sizeof_expression": _wrapping("sizeof"),
    "decltype": _decltype,
    "parameter_pack_expansion": _wrapping("..."),
    "conditional_expression": _conditional,
    "field_expression": _member,
    "subscript_expression": _subscript,
    "cast_expression": _cast,
    "call_expression": _call,
    "lambda_expression": _lambda,
    "fold_expression": _fold,
    "requires_expression": _requirements,
    "constraint_conjunction": _joined_constraints("&&"),
    "constraint_disjunction": _joined_constraints("||"),
    "gnu_asm_expression": _asm,
    "compound_statement": lambda reader, node: reader.statement(node),  # the argument of a macro that is not defined
    "ERROR": lambda reader, node: reader.opaque(node, UNPARSED),
}
