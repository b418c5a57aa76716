"""Values that never arrive: members that are given their own value, and parameters that nothing reads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cxx import names, reads
from cutlint.cxx.declarations import Declaration, declared_by_item, declared_in
from cutlint.cxx.frames import Frame, Type
from cutlint.cxx.operands import integer
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, Span

_ACCESS = re.compile(rb"(?:\b|_)(?:load|store)(?![a-z])|(?:Load|Store)(?![a-z])")
_SAME_VALUE = frozenset(["move", "forward"])


class Function(NamedTuple):
    """A function, and the names that its text suggests looking at."""

    declaration: Declaration
    frame: Frame
    doubtful: frozenset[str]


def doubtful_constructors(source: Source) -> Iterator[Function]:
    """Constructors in which a parameter seems unread, or a member's initialiser seems to name that member."""
    for item in reads.constructors(source):
        doubtful = reads.seemingly_unread(item) | reads.seemingly_self_initialised(item)
        yield from (found for found in _parsed(source, item, doubtful) if found.declaration.is_constructor)


def doubtful_accesses(source: Source) -> Iterator[Function]:
    """Loads and stores in which an offset parameter seems unread."""
    for item in reads.definitions_with(source, b"ffset"):
        if _ACCESS.search(item.function_name):
            yield from _parsed(source, item, {name for name in reads.seemingly_unread(item) if "ffset" in name})


def _parsed(source: Source, item: Item, doubtful: set[str]) -> Iterator[Function]:
    for declaration in declared_by_item(source, item) if doubtful else []:
        if declaration.kind == "function" and declaration.body:
            yield Function(declaration, names.frame_of(source, declaration), frozenset(doubtful))


def plain_value(node: Node) -> Node:
    """An expression without the casts, `std::move` and `std::forward` around it."""
    node = nodes.uncast(node)
    while nodes.callee_name(node) in _SAME_VALUE:
        if len(passed := nodes.arguments(node)) != 1:
            break
        node = nodes.uncast(passed[0])
    return node


def operands(node: Node, frame: Frame) -> Iterator[Node]:
    """What an expression certainly reads: itself, or the operands of its arithmetic and conversions."""
    node = plain_value(node)
    if node.type == "binary_expression" and nodes.operator(node) in ("+", "-", "*", "/", "%"):
        for child in node.named_children:
            yield from operands(child, frame)
    elif node.type == "call_expression" and len(passed := nodes.arguments(node)) == 1 and _is_conversion(node, frame):
        yield from operands(passed[0], frame)
    else:
        yield node


def _is_conversion(call: Node, frame: Frame) -> bool:
    callee = field(call, "function")
    found = names.in_scopes(nodes.text(callee), callee, frame) if callee and callee.type == "identifier" else []
    return any(each.declaration.kind in ("alias", "template_type") for each in found)


def variable_named(node: Node, frame: Frame) -> Declaration | None:
    """What `x` or `this->x` refers to."""
    if node.type == "identifier":
        found = names.in_scopes(nodes.text(node), node, frame)
        return found[0].declaration if found else None
    return member_named(nodes.last_name(node), frame) if is_through_this(node) else None


def is_through_this(node: Node) -> bool:
    return node.type == "field_expression" and nodes.compact(field(node, "argument")) in ("this", "(*this)")


def member_named(name: str, frame: Frame) -> Declaration | None:
    """The data member with this name, in the class around a frame or in its bases."""
    inside = frame.enclosing_class
    found = names.members_of(Type("class", "", inside.owner, inside), name) if inside else []
    return next((each.declaration for each in found if each.declaration.is_field), None)


def member_for(parameter: Declaration, frame: Frame) -> Declaration | None:
    """The data member that a parameter is named after: `x`, `x_`, `_x` and `m_x` are one name."""
    stem = parameter.name.strip("_")
    spellings = (parameter.name, stem, f"{stem}_", f"_{stem}", f"m_{stem}")
    return next((member for name in spellings if (member := member_named(name, frame))), None)


def is_marked_unused(parameter: Declaration, function: Declaration) -> bool:
    """Whether an attribute or a macro beside the parameter says that it may go unread."""
    before, after = parameter.node.prev_sibling, parameter.node.next_sibling
    start = before.end_byte if before else parameter.node.start_byte
    end = after.start_byte if after else parameter.node.end_byte
    return "unused" in Span(function.source, start, end).text.lower()


def is_stub(function: Declaration) -> bool:
    """Whether a function does nothing: it is empty, only fails, or is a load or store that reads no parameter."""
    statements = nodes.children(function.body)
    if any(map(_gives_up, statements)):
        return True
    if function.is_constructor:
        return not statements and not function.initializers()
    if len(statements) == 1 and _calls_an_empty_method(statements[0], function):
        return True
    return not any(parameter.name and reads.is_read(parameter, function) for parameter in function.parameters)


def _gives_up(statement: Node) -> bool:
    """`throw`, `assert(false)` or `assert(0 && "why")`."""
    call = next(iter(statement.named_children), None)
    condition = next(iter(nodes.arguments(call)), None) if nodes.callee_name(call) == "assert" else None
    while condition and nodes.operator(condition) == "&&":
        condition = field(condition, "left")
    return statement.type == "throw_statement" or bool(
        condition and (condition.type == "false" or integer(condition) == 0)
    )


def _calls_an_empty_method(statement: Node, function: Declaration) -> bool:
    call = next(iter(statement.named_children), None)
    name = nodes.callee_name(call)
    callees = declared_in(function.source, function.item.block, name) if function.item and name else []
    return bool(callees) and all(each.body is not None and not nodes.children(each.body) for each in callees)


def given_to(name: str, function: Declaration) -> list[Node]:
    """The values that a function gives a member, in its initialisers and by assignment."""
    first = nodes.children(function.initializers().get(name))
    stores = nodes.descendants(function.body, ["assignment_expression"])
    own = [each for each in stores if nodes.compact(field(each, "left")) in (name, f"this->{name}")]
    return first + [value for each in own if (value := field(each, "right"))]


def is_set_on_purpose(member: Declaration, constructor: Declaration) -> bool:
    """Whether it gets a value from elsewhere. A constant is only a default, and another parameter a slip."""
    parameters = {each.name for each in constructor.parameters}
    values = [plain_value(each) for each in given_to(member.name, constructor)]
    named = [each for each in values if any(nodes.descendants(each, ["identifier"])) and not _is_a_default(each)]
    return any(nodes.text(each) not in (*parameters, member.name) for each in named)


def _is_a_default(value: Node) -> bool:
    """`T()`, `T(0)`, `Mode::kFirst` or `NULL`."""
    if value.type == "call_expression":
        return all(each.type == "number_literal" for each in nodes.arguments(value)) and _is_a_type(value)
    return value.type == "qualified_identifier"


def _is_a_type(call: Node) -> bool:
    callee = field(call, "function")
    return callee is not None and callee.type != "field_expression" and nodes.last_name(callee)[:1].isupper()


def is_idle(member: Declaration, parameter: Declaration, constructor: Declaration) -> bool:
    """Whether a class takes a parameter only to share an interface, and has no use for its member."""
    home = member.item.block if member.item else member.source.outline
    own = constructor.item.block if constructor.item else home
    if own is not home and own.is_class:
        return not (reads.is_used_in(home, member, member.source) or reads.is_used_in(own, member, constructor.source))
    is_used = reads.is_used_from_outside(member) or reads.is_used_in(home, member, member.source)
    return bool(parameter.initializer) and not is_used
