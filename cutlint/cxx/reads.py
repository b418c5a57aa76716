"""Which of its parameters and members a function reads.

Each question is first put to the text of a declaration, so that only the few doubtful functions are parsed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from cutlint.cxx import names
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression
from cutlint.syntax import nodes, prepass
from cutlint.syntax.nodes import Node
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source, words_in

_PARAMETER_NAME = re.compile(rb"\b(\w++)\s*+(?=[,)=\[])")
_INITIALISED = re.compile(rb"[:,](?<!::)\s*+(\w++)\s*+(?=[({])")
_NOT_A_READ = re.compile(rb"(?:\.(?<!\.\.)|->)\s*+\w++")
# Matched on reversed text, where it starts with a literal and so is found fast: `x = ... x;`
_REPEATING = re.compile(rb";[\s)]*+(\w++)(?!\.(?!\)))([^=;{}]{0,200}+)=\s*+\1\b")


def constructors(source: Source) -> Iterator[Item]:
    """The definitions that look like constructors."""
    return filter(_is_named_as_its_class, _definitions(source.outline, _may_hold_constructor))


def definitions_with(source: Source, text: bytes) -> Iterator[Item]:
    """Those whose head has some bytes in it."""
    found = _definitions(source.outline, lambda block: _has(block, text))
    return (item for item in found if source.code.find(text, item.start, item.brace) >= 0)


def _definitions(block: Block, is_worth_entering: Callable[[Block], bool]) -> Iterator[Item]:
    for item in block.items if is_worth_entering(block) else []:
        if item.inner:
            yield from _definitions(item.inner, is_worth_entering)
        elif block.code.startswith(b"{", item.brace):
            yield item


def _has(block: Block, *texts: bytes) -> bool:
    return any(block.code.find(text, block.start, block.end) >= 0 for text in texts)


def _may_hold_constructor(block: Block) -> bool:
    return not block.is_class or _has(block, block.name.encode(), b"struct", b"class", b"union")


def _is_named_as_its_class(item: Item) -> bool:
    """Outside a class, that is `A<T>::A(`."""
    head, owner = item.block.code[item.start : item.brace], item.block.name.encode()
    if item.block.is_class:
        return owner in head and item.function_name == owner
    name = item.function_name if b"::" in head else b""
    return bool(name) and b"::" + name in head and head.count(name) > 1


def _split(item: Item) -> tuple[set[bytes], bytes]:
    """The words that may name a function's parameters, and the text after them."""
    code = item.block.code
    for start in prepass.find_word(code, item.function_name or b"(", item.start, item.brace)[:1]:
        opening = code.find(b"(", start, item.brace)
        if opening >= 0 and (closing := prepass.closing_paren(code, opening)):
            return set(_PARAMETER_NAME.findall(code, opening, closing + 1)), code[closing + 1 : item.end]
    return set(), b""


def seemingly_unread(item: Item) -> set[str]:
    """The parameters that a function's text does not read: `x` in `: x(0)` and in `other.x` is a member."""
    parameters, rest = _split(item)
    return _names(parameters and parameters - _read_in(_INITIALISED.sub(b" ", rest)))


def seemingly_self_initialised(item: Item) -> set[str]:
    """The members that stand again between their own initialiser's opening and that of the next one."""
    parameters, rest = _split(item)
    entries = list(_INITIALISED.finditer(rest))
    ends = [*(entry.end() for entry in entries[1:]), len(rest)]
    values = [(entry[1], rest[entry.end() : end].partition(b";")[0]) for entry, end in zip(entries, ends, strict=False)]
    found = {name for name, value in values if name in value and name in _read_in(value.replace(b"this->", b""))}
    return _names(found - parameters)


def _read_in(code: bytes) -> frozenset[bytes]:
    return words_in(_NOT_A_READ.sub(b" ", code))


def _names(words: set[bytes]) -> set[str]:
    return {word.decode() for word in words if not word[:1].isdigit()}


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
        if item is None or (is_setter and name in _split(item)[0]):
            continue
        found = names.expression_at(source, at, at + 1)
        assignment = found.node.parent if found else None
        if found and assignment and assignment.type == "assignment_expression":
            yield Expression(assignment, found.frame)


def _is_on_another_object(before: bytes) -> bool:
    """Whether this text ends in a member access on something other than `this`."""
    stem = before.rstrip()
    return stem.endswith((b".", b"->", b"::")) and not stem.rstrip(b".->) \n").endswith(b"this")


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
    seen = words_in(text) & source.macro_words
    pending = list(seen)
    while pending:
        for macro in source.macros(pending.pop().decode()):
            words = words_in(macro.raw_body) - {word.encode() for word in macro.parameters or ()}
            if name in words:
                return True
            pending += words - seen
            seen |= words
    return False


def is_used_in(block: Block, member: Declaration, source: Source) -> bool:
    """Whether a class names a member outside its constructors."""
    items = (source.outline.item_at(at) for at in source.find(member.name, block.start, block.end))
    return any(item and item is not member.item and item.function_name != block.name.encode() for item in items)


def is_used_from_outside(member: Declaration) -> bool:
    """Whether its file has the member's name after an object other than `this`."""
    source = member.source
    return any(_is_on_another_object(source.code[max(0, at - 100) : at]) for at in source.find(member.name))
