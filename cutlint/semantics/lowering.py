"""The entry point from syntax to terms. `values` says which function handles each kind of node."""

from __future__ import annotations

from collections.abc import Callable

from cutlint.cxx.frames import Frame
from cutlint.semantics import flow
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node
from cutlint.values import terms
from cutlint.values.terms import UNSET, Const, Symbol, Term, apply, negate, select

HANDLERS: dict[str, Callable[[Node, Frame], Term | None]] = {}


def value(node: Node | None, frame: Frame) -> Term:
    """An expression's value. What cannot be followed becomes a symbol."""
    if node is None:
        return UNSET
    key = (value, node)
    if key not in frame.memo and frame.instance and (known := frame.instance.values.get(node.byte_range)) is not None:
        frame.memo[key] = Const(known)
    if key not in frame.memo:
        frame.memo[key] = unknown = opaque(node, frame)
        inner = nodes.unwrapped(node)
        lower = HANDLERS.get(inner.type)
        frame.memo[key] = (lower(inner, frame) if lower and not inner.has_error else None) or unknown
    term: Term = frame.memo[key]
    return term


def guard(node: Node, frame: Frame) -> Term:
    """What holds whenever control reaches a node in its function."""
    return condition_of(flow.path_to(frame.source, node), frame)


def condition_of(path: flow.Path, frame: Frame) -> Term:
    missed = [negate(terms.all_of([outcome(test, frame) for test in way])) for way in path.exits]
    return terms.all_of([*(outcome(test, frame) for test in path.tests), *missed])


def outcome(test: flow.Test, frame: Frame) -> Term:
    tested = value(test.node, frame)
    if test.cases:
        tested = negate(terms.all_of([apply("!=", tested, value(case, frame)) for case in test.cases]))
    return terms.truth(tested) if test.outcome else negate(tested)


def opaque(node: Node, frame: Frame, *inputs: Term) -> Symbol:
    label = " ".join(nodes.text(node).split()) if node.end_byte - node.start_byte < 200 else "(…)"
    return Symbol("unknown", (node, frame), label, frame.source.span(node), inputs=inputs)


def either(options: list[Term], node: Node, frame: Frame) -> Term | None:
    """The value of a name that has a definition in each branch of an `#if`."""
    options = list(dict.fromkeys(options))
    chosen = options[0] if options else None
    for number, option in enumerate(options[1:]):
        name = nodes.compact(node)
        chosen = select(Symbol("build", (name, number), name, frame.source.span(node), 0, 1), chosen or UNSET, option)
    return chosen
