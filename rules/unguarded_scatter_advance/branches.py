"""The tests that lead to a node, as they are written. The rule quotes them in its advice and its fix."""

from __future__ import annotations

from typing import NamedTuple

from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.source import Source, remembered

_JUMPS = ("return_statement", "continue_statement", "break_statement", "throw_statement", "goto_statement")
_NEVER_RETURN = frozenset(["__trap", "abort", "exit", "__builtin_unreachable", "__builtin_trap"])


class Test(NamedTuple):
    """A condition and its outcome. With `cases`, the condition is that `node` equals one of them."""

    node: Node
    outcome: bool
    cases: tuple[Node, ...] = ()


class Path(NamedTuple):
    """How control gets to a node: the tests that it passed, and the ways out of the function or loop that it missed."""

    tests: tuple[Test, ...]
    exits: tuple[tuple[Test, ...], ...]


@remembered
def path_to(source: Source, node: Node) -> Path:
    parent = node.parent
    if parent is None:
        return Path((), ())
    tests, exits = path_to(source, parent)
    if parent.type in ("compound_statement", "case_statement"):
        exits += tuple(
            way
            for statement, way in _exits_of_block(source, parent)
            if statement.end_byte <= node.start_byte and not source.exclusive(statement.start_byte, node.start_byte)
        )
    return Path(tests + _tests_between(parent, node), exits)


def _tests_between(parent: Node, child: Node) -> tuple[Test, ...]:
    kind = parent.type
    condition = field(parent, "condition")
    if kind in ("if_statement", "conditional_expression") and condition and child != condition:
        return (Test(condition, child == field(parent, "consequence")),)
    if kind in ("for_statement", "while_statement") and condition and child == field(parent, "body"):
        return (Test(condition, True),)
    if kind == "binary_expression" and child == field(parent, "right") and (left := field(parent, "left")):
        return (Test(left, nodes.operator(parent) == "&&"),) if nodes.operator(parent) in ("&&", "||") else ()
    if child.type == "case_statement" and (subject := field(parent.parent, "condition")):
        entered = [child]
        while (earlier := entered[-1].prev_named_sibling) and not leaves(earlier):
            entered.append(earlier)
        if all(field(case, "value") for case in entered):
            return (Test(subject, True, tuple(value for case in entered if (value := field(case, "value")))),)
        others = tuple(value for case in children(parent) if case not in entered and (value := field(case, "value")))
        return (Test(subject, False, others),) if others else ()
    return ()


def parts_of(test: Test) -> list[Test]:
    """The simplest tests that all have to come out a certain way for this one to."""
    node = nodes.unwrapped(test.node)
    op = nodes.operator(node) if not test.cases else ""
    if op == "!":
        return parts_of(Test(node.named_children[0], not test.outcome))
    if op == ("&&" if test.outcome else "||"):
        return [part for side in node.named_children for part in parts_of(Test(side, test.outcome))]
    return [test._replace(node=node)]


def leaves(statement: Node | None) -> bool:
    """Whether control never reaches the end of a statement."""
    if statement is None:
        return False
    if statement.type in ("compound_statement", "else_clause", "case_statement"):
        return any(map(leaves, statement.named_children[-1:]))
    if statement.type == "if_statement":
        return leaves(field(statement, "consequence")) and leaves(field(statement, "alternative"))
    if statement.type == "expression_statement" and statement.named_children:
        return nodes.callee_name(statement.named_children[0]) in _NEVER_RETURN
    return statement.type in _JUMPS


@remembered
def _exits_of_block(source: Source, block: Node) -> list[tuple[Node, tuple[Test, ...]]]:
    return [(statement, way) for statement in block.named_children for way in _exits(statement) if way]


def _exits(statement: Node | None) -> list[tuple[Test, ...]]:
    if statement is None:
        return []
    if statement.type == "if_statement" and (condition := field(statement, "condition")):
        arms = ((True, field(statement, "consequence")), (False, field(statement, "alternative")))
        return [(Test(condition, outcome), *way) for outcome, arm in arms for way in _exits(arm)]
    if leaves(statement):
        return [()]
    is_block = statement.type in ("compound_statement", "else_clause")
    return [way for inner in statement.named_children for way in _exits(inner)] if is_block else []
