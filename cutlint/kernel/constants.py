"""The value and the type of an expression in a function that is run by itself."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import evaluator, places, tree
from cutlint.flow.evaluator import Assumed, Trace
from cutlint.flow.lowering import lowered
from cutlint.flow.scopes import unit_of
from cutlint.flow.store import Value
from cutlint.kernel import hosts
from cutlint.kernel.primitives import CUDA
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values.terms import Const, Symbol, Term


def trace_around(source: Source, offset: int, assumed: Assumed | None = None) -> Trace | None:
    """A run of the function around an offset, or of the declaration that is there."""
    item = source.outline.item_at(offset)
    function = _runnable(source, item) if item and not item.inner else None
    if function and assumed:
        return evaluator.trace(unit_of(source), CUDA, function, "record", assumed=assumed)
    return hosts.traced(source, function, "record") if function else None


@remembered
def _runnable(source: Source, item: Item) -> tree.Function | None:
    declared = lowered(source, item, source)
    functions = [each for each in declared if isinstance(each, tree.Function)]
    return functions[0] if functions else places.declaring(declared) if declared else None


def _seen(source: Source, node: Node) -> Value | None:
    trace = trace_around(source, node.start_byte)
    return trace.seen.get(nodes.unwrapped(node).byte_range) if trace else None


def value(source: Source, node: Node | None) -> Term:
    """What cannot be followed is a symbol."""
    seen = _seen(source, node) if node else None
    return seen.term if seen else Symbol("unknown", ("opaque", node), " ".join(nodes.text(node).split())[:60])


def type_of(source: Source, node: Node) -> Term:
    seen = _seen(source, node)
    return seen.type if seen else types.UNKNOWN


def constant(span: Span) -> int | None:
    trace = trace_around(span.source, span.start)
    written = span.source.code[span.start : span.end]
    start = span.start + len(written) - len(written.lstrip())
    seen = trace.seen.get((start, start + len(written.strip()))) if trace else None
    return seen.term.value if seen and isinstance(seen.term, Const) else None
