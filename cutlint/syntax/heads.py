"""What the head of a declaration shows without a parse. The head is all that comes before its first brace."""

from __future__ import annotations

import re

_TEMPLATE = re.compile(rb"\s*template\s*<")
_REQUIRES = re.compile(rb"\s*requires\b[^{;]*?(?=\b(?:class|struct|union)\b)")
_BRACKET = re.compile(rb"<[<=]|>=|->|[<>()]")
_WORD_OR_BRACKET = re.compile(rb"(\w++)|" + _BRACKET.pattern)
_ONE_NAME = re.compile(rb"\s*(?:using|concept)\s+(\w+)\s*=")
_OPERATOR = re.compile(rb"\boperator\s*(\(\s*\)|[^\s\w(]+)")
_CONVERSION = re.compile(rb"::\s*operator\s+\w")
_ASSIGNS = re.compile(rb"=(?<![=!<>]=)(?!=)")
_VARIABLE = re.compile(rb"\b([A-Za-z_]\w*+)\s*+(?=[=;,{}\[]|:(?!:))")
_NEXT_VARIABLE = re.compile(rb",[\s*&]*+(?:\w++[\s*&]++)*?" + _VARIABLE.pattern)
_ARRAY = re.compile(rb"\b(\w++)\s*+\[")
_IN_PARENTHESES = re.compile(rb"\(\s*[&*]\s*(\w+)\s*\)(?=\s*[\[=])")  # as in `int (&row)[4]`
_SPECIALISED = re.compile(rb"\b(\w++)\s*+<")
_CALLED = re.compile(rb"\b(\w++)(?=\s*+(?:<[^()]*>\s*+)?\()")


def past_templates(code: bytes, start: int, end: int) -> int:
    """Where a declaration goes on after its `template <...>`s, and a class after its `requires` clause."""
    while head := _TEMPLATE.match(code, start, end):
        angles, parens = 1, 0
        for token in _BRACKET.finditer(code, head.end(), end):
            parens += (token[0] == b"(") - (token[0] == b")")
            angles += 0 if parens else (token[0] == b"<") - (token[0] == b">")
            if not angles:
                start = token.end()
                break
        else:
            break
    constraint = _REQUIRES.match(code, start, end)
    return constraint.end() if constraint else start


def variables(code: bytes) -> list[bytes]:
    """The words that stand as the name of a variable or an enumerator does."""
    return _VARIABLE.findall(code)


def names(head: bytes, is_template: bool) -> set[bytes]:
    """All that a head may declare. It starts after the `template <...>`s, and ends with a brace or a semicolon."""
    if only := _ONE_NAME.match(head):
        return {only[1]}
    if operator := _OPERATOR.search(head):
        return {b"operator" + b"".join(operator[1].split())}
    if _CONVERSION.search(head):  # it only names its type
        return {b"operator"}
    assigns = _ASSIGNS.search(head)
    if assigns and head.lstrip().startswith((b"requires", b"template")):  # a clause, or brackets that do not balance
        return {*_SPECIALISED.findall(head), *variables(head), *_CALLED.findall(head)}
    declarator, value = (head[: assigns.end()], head[assigns.end() :]) if assigns else (head, b"")
    lead, parenthesis, _ = declarator.partition(b"(")
    may_be_variable = not parenthesis or (assigns and not head.endswith(b"{"))
    is_cut = lead.count(b"<") > lead.count(b">")  # as in `f<(1 << 3)>()`
    specialised = _SPECIALISED.findall(lead) if is_template and (may_be_variable or is_cut) else []
    if not parenthesis:
        return {*variables(declarator), *_NEXT_VARIABLE.findall(value), *specialised}
    others = *_ARRAY.findall(lead), *_IN_PARENTHESES.findall(head), *variables(head.rpartition(b")")[2])
    return {*_CALLED.findall(head), *others, *specialised}


def first_called(head: bytes) -> bytes:
    return found[1] if (found := _CALLED.search(head)) else b""


def function_name(head: bytes) -> bytes:
    """The word before the parameters. A result such as `Vec<float, size(n)>` has parentheses of its own."""
    name, angles, parens = b"", 0, 0
    for token in _WORD_OR_BRACKET.finditer(head):
        if name == b"operator":
            break
        if token[0] == b"(" and not angles and not parens and name != b"decltype":
            return name
        name = token[1] if token[1] and not angles and not parens else name
        parens += (token[0] == b"(") - (token[0] == b")")
        angles += 0 if parens else (token[0] == b"<") - (token[0] == b">")
    return first_called(head)
