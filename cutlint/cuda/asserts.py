"""Finds checks that must hold: `assert`, its well-known relatives, and a project's own."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cxx import expressions, names
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import flow, values
from cutlint.syntax import nodes
from cutlint.syntax.directives import Macro
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.prepass import closing_paren
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values import terms
from cutlint.values.terms import Term

_WELL_KNOWN = re.compile(
    r"(?:static_|_Static_)?assert|CUTLASS_ASSERT|CUTE_STATIC_ASSERT(?:_V)?|D?I?CHECK|TVM_FFI_I?CHECK|NVTE_CHECK"
    r"|(?:STD_)?TORCH_CHECK(?:_VALUE|_INDEX)?|TORCH_INTERNAL_ASSERT|AT_ASSERTM?|CUDA_KERNEL_ASSERT(?:_MSG)?"
    r"|FLASHINFER_CHECK|TLLM_CHECK(?:_WITH_INFO|_DEBUG)?|DG_(?:HOST|DEVICE|STATIC)_ASSERT|ORT_ENFORCE|CAFFE_ENFORCE"
)
_LIKELY = re.compile(r"\w*(?:ASSERT|CHECK|ENFORCE|REQUIRE)(?:_MSG)?")
_RELATIONS = {"_GE": ">=", "_GT": ">", "_LE": "<=", "_LT": "<", "_EQ": "==", "_NE": "!="}
_FAILS = re.compile(r"(?i)throw|abort|exit|trap|assert|error|fail|fatal|terminate|panic|brkpt|return")
_OPENS = re.compile(rb"\s*\(")
_STREAMED = re.compile(rb"\s*<<[^;]*")
_QUOTED = re.compile(rb'"[^"]*"')


class Assertion(NamedTuple):
    """One check. `relation` is set where the macro's name holds the comparison, as in `CHECK_GE(a, b)`."""

    name: str
    span: Span
    inside: Span  # between the parentheses
    relation: str
    is_certain: bool  # False when only its name says that the macro is a check

    @property
    def arguments(self) -> list[Node]:
        """The arguments, parsed apart from the code around them. Empty if they do not parse."""
        source, start, end = self.inside
        return _arguments(source, start, end)

    @property
    def message(self) -> str:
        """The string literals in and after the check. A value between two of them appears as it is spelled."""
        source, start, end = self.inside
        streamed = _STREAMED.match(source.code, self.span.end)
        pieces, previous = [], None
        for literal in _QUOTED.finditer(source.code, start, streamed.end() if streamed else end):
            between = (
                source.code[previous : literal.start()].decode(errors="replace").strip(" \n,<+)") if previous else ""
            )
            pieces += [f" {between} " if between else "", source.literal(*literal.span())]
            previous = literal.end()
        return "".join(pieces)

    def in_place(self, node: Node) -> Expression | None:
        """A node of the arguments as part of its function, where its names can be resolved."""
        return names.expression_at(self.span.source, node.start_byte, node.end_byte)


class Comparison(NamedTuple):
    """`larger >= smaller`, or `>`, that a check requires. `operator` is the token that says so."""

    larger: Node
    smaller: Node
    is_strict: bool
    span: Span
    operator: Span
    is_alternative: bool = False  # it is one side of `||`


@remembered
def _arguments(source: Source, start: int, end: int) -> list[Node]:
    return nodes.fragment(source.code[start:end], start)


@remembered
def assertions(source: Source) -> list[Assertion]:
    found = []
    named = {b"assert", b"static_assert", b"_Static_assert", *map(str.encode, source.surroundings.assert_macros)}
    for word in source.macro_words | (named & source.words):
        if (is_certain := _is_check(source, word.decode(), 4)) is None:
            continue
        name = word.decode()
        for start in source.find(name):
            opened = _OPENS.match(source.code, start + len(word))
            if opened and (closing := closing_paren(source.code, opened.end() - 1)):
                extents = Span(source, start, closing + 1), Span(source, opened.end(), closing)
                found.append(Assertion(name, *extents, _RELATIONS.get(name[-3:], ""), is_certain))
    return sorted(found, key=lambda assertion: assertion.span.start)


def _is_check(source: Source, name: str, depth: int) -> bool | None:
    """True for a check, False for what is only named like one, None for anything else."""
    stem = name[:-3] if name[-3:] in _RELATIONS else name
    if _WELL_KNOWN.fullmatch(stem) or name in source.surroundings.assert_macros:
        return True
    defined = source.macros(name)
    if stem == name and depth and any(_checks_first_argument(source, macro, depth) for macro in defined):
        return True
    return False if _LIKELY.fullmatch(stem) and (not defined or stem != name) else None


def _checks_first_argument(source: Source, macro: Macro, depth: int) -> bool:
    if not macro.parameters:
        return False
    first = "__VA_ARGS__" if macro.parameters[0] == "..." else macro.parameters[0]
    body = re.sub(r"\s+", " ", macro.body)
    wrapped = rf"(?:\w*(?:likely|LIKELY|__builtin_expect|static_cast<bool>|bool) ?)?[( ]*{first}\b ?"
    tests = (
        rf"if ?\( ?(?:\w+ ?\( ?)?\(?(?:!|not )[ (]*{wrapped}\)"  # if (!(x))
        rf"|^[( ]*(?:void\) ?\(*)?{wrapped}\)[) ]*(?:\?|\|\|)"  # (x) ? ... and (x) || ...
        rf"|if ?\({wrapped}\)+ ?(?:\{{ ?\}}|;) ?else"  # if (x) {} else
    )
    if re.search(tests, body) and _FAILS.search(body):
        return True
    forwarded = re.findall(rf"(\w+) ?\([( ]*{first}\b[) ]*(?:[,)]|&& ?[\w\"(#])", body)
    return any(
        name[-3:] not in _RELATIONS and _is_check(source, name, depth - 1) for name in forwarded if name != macro.name
    )


def comparisons(assertion: Assertion) -> list[Comparison]:
    """The orderings that a check requires, with negations pushed inward."""
    source, given = assertion.span.source, assertion.arguments
    if not assertion.relation:
        return list(_required(source, given[0], True)) if given else []
    name = Span(source, assertion.span.start + len(assertion.name) - 2, assertion.span.start + len(assertion.name))
    if len(given) < 2 or assertion.relation[0] not in "<>":
        return []
    return [
        _ordered(assertion.relation, given[0], given[1], Span(source, given[0].start_byte, given[1].end_byte), name)
    ]


def _ordered(op: str, left: Node, right: Node, span: Span, token: Span) -> Comparison:
    larger, smaller = (left, right) if op[0] == ">" else (right, left)
    return Comparison(nodes.uncast(larger), nodes.uncast(smaller), len(op) == 1, span, token)


def _required(source: Source, node: Node, holds: bool) -> Iterator[Comparison]:
    node = nodes.unwrapped(node)
    op, left, right, token = (
        nodes.operator(node, source.raw),
        field(node, "left"),
        field(node, "right"),
        field(node, "operator"),
    )
    if op == "!" and (operand := field(node, "argument")):
        yield from _required(source, operand, not holds)
    elif op in ("&&", "||") and left and right:
        inner = [*_required(source, left, holds), *_required(source, right, holds)]
        if (op == "&&") == holds:
            yield from inner
        elif len(inner) == 1:
            yield inner[0]._replace(is_alternative=True)
    elif op in ("<", "<=", ">", ">=") and left and right and token:
        written = Span(source, token.start_byte, token.start_byte + len(op))
        yield _ordered(op if holds else terms.NEGATED[op], left, right, source.span(node), written)


def asserted_before(node: Node, frame: Frame, with_static: bool = True) -> Term:
    """What the checks that control has passed on its way to a node guarantee."""
    function = frame.function
    facts = []
    every = assertions(frame.source) if function else []
    first = bisect_left(every, function.node.start_byte if function else 0, key=lambda each: each.span.start)
    for assertion in every[first : bisect_left(every, node.start_byte, key=lambda each: each.span.start)]:
        if not with_static and "static" in assertion.name.lower():
            continue
        if function and function.node.start_byte < assertion.span.start and assertion.span.end <= node.start_byte:
            operands = [
                _in_function(each, function.node, frame)
                for each in assertion.arguments[: 2 if assertion.relation else 1]
            ]
            check = function.node.descendant_for_byte_range(assertion.span.start, assertion.span.end)
            if operands and check:
                fact = terms.apply(assertion.relation, *operands) if len(operands) == 2 else operands[0]
                facts.append(terms.apply("||", terms.negate(_only_when(check, node, frame)), fact))
    return terms.all_of(facts)


def preconditions(node: Node, frame: Frame, depth: int = 2) -> Term:
    """All that a function has established on its way to a node: by tests, by checks, and by calls that check."""
    facts = [values.guard(node, frame), asserted_before(node, frame, with_static=False)]
    blocks = [block for block in nodes.ancestors(node) if block.type == "compound_statement"] if depth else []
    earlier = [each for block in blocks for each in block.named_children if each.end_byte <= node.start_byte]
    for call in [call for each in earlier if each.type == "expression_statement" for call in each.named_children]:
        name = nodes.last_name(field(call, "function"))
        if not name or name.isupper() or name.startswith("cuda"):
            continue
        entered = [inside for inside in expressions.callees(call, frame) if inside.owner and inside.owner.body]
        if len(entered) == 1 and entered[0].owner and (body := entered[0].owner.body):
            has_returns = bool(flow.returns(body))  # what a `return` skips, the caller still gets past
            end = body.children[-1]
            facts.append(asserted_before(end, entered[0]) if has_returns else preconditions(end, entered[0], depth - 1))
        elif re.search(r"(?i)check|valid|verify|require|ensure", name):
            checked = tuple(values.value(each, frame) for each in nodes.arguments(call))
            facts.append(terms.Symbol("unknown", call, f"{name}(…)", inputs=checked))
    return terms.all_of(facts)


def _in_function(argument: Node, function: Node, frame: Frame) -> Term:
    return values.value(function.descendant_for_byte_range(argument.start_byte, argument.end_byte), frame)


def _only_when(check: Node, node: Node, frame: Frame) -> Term:
    return values.condition_of(flow.path_to(frame.source, check).beyond(flow.path_to(frame.source, node)), frame)
