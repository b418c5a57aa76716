"""Values that never arrive: members that are given their own value, and parameters that nothing reads.

Each question is first put to the text of a declaration, so that only the few doubtful functions are parsed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cutlint.cxx import names
from cutlint.cxx.declarations import Declaration, declared_by_item, declared_in
from cutlint.cxx.frames import Expression, Frame, Type
from cutlint.syntax import nodes, prepass
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source, Span

_WORD = re.compile(rb"\w+")
_PARAMETER_NAME = re.compile(rb"\b(\w++)\s*+(?=[,)=\[])")
_INITIALISED = re.compile(rb"[:,](?<!::)\s*+(\w++)\s*+(?=[({])")
_NOT_A_READ = re.compile(rb"(?:\.(?<!\.\.)|->)\s*+\w++")
# Matched on reversed text, where it starts with a literal and so is found fast: `x = ... x;`
_REPEATING = re.compile(rb";[\s)]*+(\w++)(?!\.(?!\)))([^=;{}]{0,200}+)=\s*+\1\b")
_ACCESS = re.compile(rb"(?:\b|_)(?:load|store)(?![a-z])|(?:Load|Store)(?![a-z])")
_UNUSED_MARK = re.compile(r"unused", re.IGNORECASE)
_GIVES_UP = re.compile(rb"\bassert\s*\(\s*(?:0|false)\b")
_SAME_VALUE = frozenset(["move", "forward"])


class Function(NamedTuple):
    """A function, and the names that its text suggests looking at."""

    declaration: Declaration
    frame: Frame
    doubtful: frozenset[str]


def doubtful_constructors(source: Source) -> Iterator[Function]:
    """Constructors in which a parameter seems unread, or a member's initialiser seems to name that member."""
    for item in _definitions(source.outline, _may_hold_constructor):
        if item.block.is_class:
            name = item.block.name.encode()
            if source.code.find(name, item.start, item.brace) < 0 or item.function_name != name:
                continue
        elif not _is_qualified_by_own_name(item):
            continue
        parameters, rest = _split(source, item)
        doubtful = _unread(parameters, rest) | (_repeated(rest) - parameters)
        yield from (found for found in _parsed(source, item, doubtful) if found.declaration.is_constructor)


def doubtful_accesses(source: Source) -> Iterator[Function]:
    """Loads and stores in which an offset parameter seems unread."""
    code = source.code
    for item in _definitions(source.outline, _may_hold_access):
        if code.find(b"ffset", item.start, item.brace) >= 0 and _ACCESS.search(item.function_name):
            parameters, rest = _split(source, item)
            yield from _parsed(source, item, _unread({word for word in parameters if b"ffset" in word}, rest))


def _definitions(block: Block, is_worth_entering: Callable[[Block], bool]) -> Iterator[Item]:
    for item in block.items if is_worth_entering(block) else []:
        if item.inner:
            yield from _definitions(item.inner, is_worth_entering)
        elif block.code[item.brace : item.brace + 1] == b"{":
            yield item


def _has(block: Block, *texts: bytes) -> bool:
    return any(block.code.find(text, block.start, block.end) >= 0 for text in texts)


def _may_hold_constructor(block: Block) -> bool:
    return not block.is_class or _has(block, block.name.encode(), b"struct", b"class", b"union")


def _may_hold_access(block: Block) -> bool:
    return _has(block, b"ffset") and _has(block, b"oad", b"tore")


def _is_qualified_by_own_name(item: Item) -> bool:
    """Whether a function outside any class may be a constructor, as `A<T>::A(` is."""
    head = item.block.code[item.start : item.brace]
    name = item.function_name if b"::" in head else b""
    return bool(name) and b"::" + name in head and head.count(name) > 1


def _split(source: Source, item: Item) -> tuple[set[bytes], bytes]:
    """The words that may name a function's parameters, and the text after them."""
    code = source.code
    for start in prepass.find_word(code, item.function_name or b"(", item.start, item.brace)[:1]:
        opening = code.find(b"(", start, item.brace)
        if opening >= 0 and (closing := prepass.closing_paren(code, opening)):
            return set(_PARAMETER_NAME.findall(code, opening, closing + 1)), code[closing + 1 : item.end]
    return set(), b""


def _unread(parameters: set[bytes], rest: bytes) -> set[bytes]:
    """The parameters that the text does not read: `x` in `: x(0)` and in `other.x` is a member."""
    if not parameters:
        return set()
    return parameters - set(_WORD.findall(_NOT_A_READ.sub(b" ", _INITIALISED.sub(b" ", rest))))


def _repeated(rest: bytes) -> set[bytes]:
    """The names that stand again between their own initialiser's opening and the end of the next one."""
    entries = list(_INITIALISED.finditer(rest))
    ends = [*(entry.end() for entry in entries[1:]), len(rest)]
    found = set()
    for entry, end in zip(entries, ends, strict=False):
        value = rest[entry.end() : end].partition(b";")[0]
        if entry[1] in value and entry[1] in _WORD.findall(_NOT_A_READ.sub(b" ", value.replace(b"this->", b""))):
            found.add(entry[1])
    return found


def _parsed(source: Source, item: Item, doubtful: set[bytes]) -> Iterator[Function]:
    words = frozenset(word.decode() for word in doubtful if not word[:1].isdigit())
    for declaration in declared_by_item(source, item) if words else []:
        if declaration.kind == "function" and declaration.body:
            yield Function(declaration, names.frame_of(source, declaration), words)


def repeating_assignments(source: Source) -> Iterator[Expression]:
    """The statements `a = b;` whose two sides end in the same word, which is a plain name or a member of `this`."""
    code = source.code
    for match in _REPEATING.finditer(code[::-1]):
        name, before_right = match[1][::-1], match[2][::-1]
        start, at = len(code) - match.end(), len(code) - match.end(2) - 1
        before_left = code[max(0, start - 100) : start]
        if _is_on_another_object(before_left) or _is_on_another_object(before_right):
            continue
        item = source.outline.item_at(at)
        is_setter = before_left.endswith(b"this->") and b"this" not in before_right
        if item is None or (is_setter and name in _split(source, item)[0]):
            continue
        found = names.expression_at(source, at, at + 1)
        assignment = found.node.parent if found else None
        if found and assignment and assignment.type == "assignment_expression":
            yield Expression(assignment, found.frame)


def _is_on_another_object(before: bytes) -> bool:
    """Whether this text ends in a member access on something other than `this`."""
    stem = before.rstrip()
    return stem.endswith((b".", b"->", b"::")) and not stem.rstrip(b".->) \n").endswith(b"this")


def plain_value(node: Node) -> Node:
    """An expression without the casts, `std::move` and `std::forward` around it."""
    node = nodes.uncast(node)
    while node.type == "call_expression" and nodes.last_name(field(node, "function")) in _SAME_VALUE:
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


def is_read(parameter: Declaration, function: Declaration) -> bool:
    """Whether the function names a parameter anywhere, even in a macro or in a branch that this parse left out."""
    source, name = function.source, parameter.name
    start, end = parameter.node.end_byte, function.node.end_byte
    if any(nodes.text(node) == name for node in _names_after(function, start)):
        return True
    written = prepass.mask(source.raw[start:end])
    if len(prepass.find_word(written, name.encode())) > len(source.find(name, start, end)):
        return True
    return _is_in_a_macro(name.encode(), written, source)


def _names_after(function: Declaration, start: int) -> Iterator[Node]:
    # `T x(a);` parses as a function whose parameter has the type `a`
    found = nodes.descendants(function.node, ("identifier", "type_identifier"))
    return (node for node in found if node.start_byte >= start)


def _is_in_a_macro(name: bytes, text: bytes, source: Source) -> bool:
    seen = set(_WORD.findall(text)) & source.macro_words
    pending = list(seen)
    while pending:
        for macro in source.macros(pending.pop().decode()):
            words = set(_WORD.findall(macro.raw_body)) - {word.encode() for word in macro.parameters or ()}
            if name in words:
                return True
            pending += words - seen
            seen |= words
    return False


def is_marked_unused(parameter: Declaration, function: Declaration) -> bool:
    """Whether an attribute or a macro beside the parameter says that it may go unread."""
    before, after = parameter.node.prev_sibling, parameter.node.next_sibling
    start = before.end_byte if before else parameter.node.start_byte
    end = after.start_byte if after else parameter.node.end_byte
    return bool(_UNUSED_MARK.search(Span(function.source, start, end).text))


def is_stub(function: Declaration) -> bool:
    """Whether a function does nothing: it is empty, only fails, or is a load or store that reads no parameter."""
    statements = nodes.children(function.body)
    if any(_GIVES_UP.match(statement.text or b"") or statement.type == "throw_statement" for statement in statements):
        return True
    if function.is_constructor:
        return not statements and not function.initializers()
    if len(statements) == 1 and _calls_an_empty_method(statements[0], function):
        return True
    return not any(parameter.name and is_read(parameter, function) for parameter in function.parameters)


def _calls_an_empty_method(statement: Node, function: Declaration) -> bool:
    call = next(iter(statement.named_children), None)
    name = nodes.last_name(field(call, "function")) if call and call.type == "call_expression" else ""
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
        return not _is_used_in(home, member, member.source) and not _is_used_in(own, member, constructor.source)
    is_accessed = any(
        _is_on_another_object(member.source.code[max(0, at - 100) : at]) for at in member.source.find(member.name)
    )
    return bool(parameter.initializer) and not is_accessed and not _is_used_in(home, member, member.source)


def _is_used_in(block: Block, member: Declaration, source: Source) -> bool:
    """Whether a class names a member outside its constructors."""
    items = (source.outline.item_at(at) for at in source.find(member.name, block.start, block.end))
    return any(item and item is not member.item and item.function_name != block.name.encode() for item in items)
