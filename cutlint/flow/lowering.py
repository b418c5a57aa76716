"""Lowers each declaration of a file once: its macros are expanded, the text is parsed, and the tree is built."""

from __future__ import annotations

import re
from functools import cache, partial

from cutlint.cxx.namespaces import opened_namespaces
from cutlint.flow import lower_declarations, lower_expressions, lower_statements, tree
from cutlint.flow.reading import Reader
from cutlint.syntax import generated, nodes, prepass
from cutlint.syntax.annotations import expanded
from cutlint.syntax.checks import is_check
from cutlint.syntax.definitions import is_overridden
from cutlint.syntax.macros import Expander, Text
from cutlint.syntax.nodes import Node
from cutlint.syntax.outline import Item
from cutlint.syntax.repairs import edited, misleads, misreadings, repaired
from cutlint.syntax.source import Source, Span, remembered

UNBALANCED = "the braces of this declaration do not balance"
_BRACKETED = re.compile(rb"\[\[.*?\]\]", re.DOTALL)
_NORETURN = re.compile(rb"\b_*noreturn_*\b")
_ATTRIBUTES = ("__launch_bounds__", "__cluster_dims__", "__maxnreg__")


class _Lowering(Reader):
    def __init__(self, expander: Expander, text: Text | None, whole: Span, bodies: dict[int, tree.Node]) -> None:
        super().__init__(expander, text, whole)
        self._bodies = bodies  # of the switch macros in the declaration

    expression = lower_expressions.lower
    statement = lower_statements.lower
    declarations = lower_declarations.lower
    function = lower_declarations.lambda_function

    def repeated(self, number: int) -> tree.Node:
        if number not in self._bodies:
            self._bodies[number] = self._body(number)
        return self._bodies[number]

    def _body(self, number: int) -> tree.Node:
        if number >= len(self.expander.shared):
            return tree.Opaque(self.whole)
        text = self.expander.shared[number]
        inner, body = _as_statements(self.expander, text, self.whole, self._bodies)
        found = inner.statement(body)
        return found.statements[0] if text.code.startswith(b"[") and isinstance(found, tree.Block) else found


def _as_statements(
    expander: Expander, text: Text, whole: Span, bodies: dict[int, tree.Node]
) -> tuple[Reader, Node | None]:
    lead, tail = b"void f(){", b";}"
    origins = text.origins[:1] * len(lead) + text.origins + text.origins[-1:] * len(tail)
    reader = _Lowering(expander, Text(lead + text.code + tail, lead + text.raw + tail, origins), whole, bodies)
    root = _parsed(reader)
    return reader, next(nodes.descendants(root, ["compound_statement"]), root)


def _parsed(reader: Reader) -> Node:
    root = nodes.parse(reader.code, (0, len(reader.code)))
    if (root.has_error or misleads(reader.code)) and (code := repaired(reader.code)) != reader.code:
        reader.code = code
        root = nodes.parse(code, (0, len(code)))
    while edits := misreadings(root, reader.code):
        reader.code = edited(reader.code, edits)
        root = nodes.parse(reader.code, (0, len(reader.code)))
    return root


def lowered(source: Source, item: Item, unit: Source) -> list[tree.Declaration]:
    """What an item declares, with the macros that a unit gives it."""
    return _lowered(source, item, unit if _adds_macros(source, unit) else source)


def _adds_macros(source: Source, unit: Source) -> bool:
    return (
        unit is not source and not source.is_cutlass and (_has_more_macros(source, unit) or is_overridden(source, unit))
    )


@remembered
def _has_more_macros(source: Source, unit: Source) -> bool:
    """A check is read alike whoever defines it, and so are CUTLASS's annotations."""
    among = source.surroundings.macros_among
    added = among(unit, source.words) - among(source, source.words)
    return any(
        each not in source.macro_words or (is_check(unit, each.decode()) is None and not each.startswith(b"CUT"))
        for each in added
    )


@remembered
def _lowered(source: Source, item: Item, unit: Source) -> list[tree.Declaration]:
    expander, whole = Expander(source, unit, opened_namespaces(unit)), Span(source, item.start, item.end)
    marked = None if item.inner or item.is_enum else _with_includes_marked(source, item)
    plain = None if marked else _as_written(source, item, expander)
    text = None if plain else expander.expanded(item.start, item.end, marked or _without_members(source, item))
    reader = _Lowering(expander, text, whole, {})
    found = [each for node in (plain or _parsed(reader)).named_children for each in reader.declarations(node)]
    if item.block.is_in_union:
        lower_declarations.put_in_union(found)
    for declaration in found:
        declaration.item = item
        if marked and isinstance(declaration, tree.Variable):
            declaration.initializer = tree.Opaque(declaration.span)
        if isinstance(declaration, tree.Function):
            _annotate(declaration, item, reader)
            if item.brace in source.outline.unbalanced:  # which test a statement is under is anyone's guess
                declaration.extent = whole
                declaration.lower = lambda: ([], tree.Opaque(whole, UNBALANCED))
    return found


def _with_includes_marked(source: Source, item: Item) -> bytes | None:
    """An item's code, if it has an `#include`, with a statement for each. Anywhere else the mark does not parse."""
    inside = source.prepared.includes_in(item.start, item.end)
    if not inside:
        return None
    code = bytearray(source.prepared.with_macros[item.start : item.end])
    for start, end in inside:
        code[start - item.start : end - item.start] = lower_statements.INCLUDED.ljust(end - start)
    return bytes(code)


def _without_members(source: Source, item: Item) -> bytes:
    """An item's code. The members of a class are items of their own."""
    code, inner = source.prepared.with_macros, item.inner
    if inner is None:
        return code[item.start : item.end]
    return code[item.start : inner.start] + prepass.blank(code[inner.start : inner.end]) + code[inner.end : item.end]


def _as_written(source: Source, item: Item, expander: Expander) -> Node | None:
    """An item's tree, unless it has macros or needs repair."""
    end = item.inner.start if item.inner else item.end
    if expander.finds_macros(item.start, end) or misleads(source.code[item.start : end]):
        return None
    root = source.parsed(item)
    return None if root.has_error or misreadings(root, source.code) else root


@remembered
def annotations_of(source: Source, item: Item) -> str:
    """The removed words in front of a function, such as `__device__`, with their macros expanded."""
    words = [span.text for span in source.annotations(item.lead, item.brace)]
    return _expanded(source, " ".join([*words, head[1].decode()] if (head := item.macro_head) else words))


@remembered
def _expanded(source: Source, written: str) -> str:
    return expanded(written, source.macros)


def _annotate(function: tree.Function, item: Item, reader: Reader) -> None:
    source = reader.source
    is_written = reader.text and any(each.item is item for each in generated.uses_in(source))
    spans = source.annotations(item.lead, function.span.start if is_written else item.brace)  # the rest are another's
    function.annotations = annotations_of(source, item)
    if reader.text and not spans:  # a macro wrote the whole function
        function.annotations = prepass.mask(reader.raw[: reader.code.find(b"{")]).decode(errors="replace")
    function.is_noreturn = not is_written and _is_noreturn(source, item)
    function.attributes = {
        name: cache(partial(_arguments, reader.expander, span))
        for span in spans
        for name in _ATTRIBUTES
        if source.raw.startswith(name.encode(), span.start)
    }


def _is_noreturn(source: Source, item: Item) -> bool:
    """The pre-pass keeps no note of an attribute in square brackets."""
    head = source.raw[item.lead : item.brace]
    written = _BRACKETED.findall(prepass.mask(head)) if b"noreturn" in head else []
    return bool(_NORETURN.search(annotations_of(source, item).encode() + b"".join(written)))


def _arguments(expander: Expander, annotation: Span) -> list[tree.Node]:
    source, start, end = annotation
    reader, body = _as_statements(
        expander, expander.expanded(start, end, prepass.mask(source.raw[start:end])), annotation, {}
    )
    listing = next(nodes.descendants(body, ["argument_list"]), None)
    return [reader.expression(each) for each in listing.named_children] if listing else []
