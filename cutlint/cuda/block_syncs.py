"""Block-wide barriers, and the branches that keep some of the block's threads away from them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cuda import launches, participants
from cutlint.cxx import expressions, names
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import flow
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered
from cutlint.values import terms
from cutlint.values.terms import Term

_INTRINSICS = ("__syncthreads", "__syncthreads_and", "__syncthreads_or", "__syncthreads_count")
_BLOCK_WIDE = re.compile(rb"syncthreads|bar(?:rier)?(?:\.cta)?\.(?:sync|arrive)(?:\.aligned)?\s{1,8}0\b")
# A function with none of these cannot tell its threads apart, so it is not parsed.
_READS_INDEX = re.compile(rb"threadIdx|elect_|%laneid|%tid|(?:[wW]arp|[lL]ane|[tT]hread)\w{0,20}(?:[iI]dx?|_sync)\s?\(")
_STRUCTURE = re.compile(rb"[{}();]|\b(?:if(?!\s{0,8}constexpr)|else|switch|return)\b|=\s{0,8}\[")
_BRANCHES = ("if_statement", "switch_statement")
_CALL_DEPTH = 2


class Split(NamedTuple):
    """A branch on the thread index that decides whether a barrier is reached."""

    branch: Node
    test: flow.Test
    condition: Term
    is_exit: bool  # the barrier comes after the branch, and the other threads return inside it


def barriers_in(source: Source) -> Iterator[Expression]:
    """Calls of `__syncthreads`, and of this file's functions that always call it, where threads can be told apart."""
    if not _READS_INDEX.search(source.raw):
        return
    wrappers: dict[str, None] = {}
    for name in _INTRINSICS:
        for offset in source.find(name):
            if (item := source.outline.item_at(offset)) and item.function_name:
                wrappers[item.function_name.decode(errors="replace")] = None
        for call in _calls(source, name):
            yield call
            around = nodes.enclosing(call.node, ["lambda_expression"])
            if around and (variable := field(around.parent, "declarator")):
                wrappers[nodes.text(variable)] = None
    for name in wrappers:
        if name.isidentifier() and name not in _INTRINSICS and len(source.find(name)) > 1:
            yield from filter(_always_syncs, _calls(source, name))


def _calls(source: Source, name: str) -> Iterator[Expression]:
    for offset in source.find(name):
        item = source.outline.item_at(offset)
        if item and item.brace < offset and _may_be_skipped(source, item, offset):
            found = names.expression_at(source, offset, offset + len(name))
            callee = nodes.whole_name(found.node) if found else None
            if found and callee and callee.parent and field(callee.parent, "function") == callee:
                yield Expression(callee.parent, found.frame)


def _may_be_skipped(source: Source, item: Item, offset: int) -> bool:
    """Whether a function reads the index, and an offset may be in a branch or a lambda, or after a `return`."""
    offsets, is_conditional = _conditional_stretches(source, item)
    return bool(offsets) and is_conditional[bisect_right(offsets, offset) - 1]


@remembered
def _conditional_stretches(source: Source, item: Item) -> tuple[list[int], list[bool]]:
    """Found by braces alone, since most barriers are in no branch and parsing is most of the cost."""
    offsets: list[int] = []
    is_conditional: list[bool] = []
    if _READS_INDEX.search(source.raw, item.start, item.end):
        blocks, parentheses, in_head, has_returned = [False], 0, False, False
        for token in _STRUCTURE.finditer(source.code, item.brace, item.end):
            if token[0] == b"{":
                blocks.append(blocks[-1] or in_head)
                in_head = in_head and parentheses > 0
            elif token[0] == b"}":
                del blocks[max(1, len(blocks) - 1) :]
            elif token[0] in b"()":
                parentheses += 1 if token[0] == b"(" else -1
            elif token[0] == b";":
                in_head = in_head and parentheses > 0
            elif token[0] == b"return":
                has_returned = True
            else:
                in_head = True
            offsets.append(token.start())
            is_conditional.append(blocks[-1] or in_head or has_returned)
    return offsets, is_conditional


def _always_syncs(call: Expression) -> bool:
    bodies = [inside.owner.body for inside in expressions.callees(*call) if inside.owner]
    return bool(bodies) and all(
        any(nodes.compact(statement) == "__syncthreads();" for statement in nodes.children(body)) for body in bodies
    )


def splits(barrier: Expression) -> Iterator[Split]:
    """The branches around a barrier, innermost first, then the earlier ones in which a role works and returns."""
    path = flow.path_to(barrier.frame.source, barrier.node)
    working = [way[0] for way in path.exits if len(way) == 1 and _works_and_returns(way[0])]
    leading = [*reversed(path.tests), *(test._replace(outcome=not test.outcome) for test in working)]
    for test in leading:
        branch = test.node.parent
        if branch and branch.type in _BRANCHES and not _is_compile_time(branch):
            condition = participants.condition(test, barrier.frame)
            if participants.tests_thread(condition):
                yield Split(branch, test, condition, test not in path.tests)


def _is_compile_time(branch: Node) -> bool:
    return any(child.type == "constexpr" for child in branch.children)


def _works_and_returns(test: flow.Test) -> bool:
    arm = field(test.node.parent, "consequence") if test.outcome else None
    last = nodes.children(arm)[-1:]
    return bool(last) and last[0].type == "return_statement" and any(nodes.descendants(arm, nodes.LOOPS))


def other_roles(barrier: Expression, split: Split, block: int | None) -> list[Node]:
    """The code that the threads which miss a barrier run in its place: other arms, and branches of their own."""
    node, frame = barrier
    found: list[Node] = []
    outermost = split.branch
    while (parent := outermost.parent) and parent.type == "else_clause" and parent.parent:
        outermost = parent.parent
        if arm := _arm_by_thread(outermost, frame):
            found.append(arm)
    if split.branch.type == "switch_statement":
        arms: list[Node | None] = [*nodes.children(field(split.branch, "body"))]
    else:
        arms = [field(split.branch, "consequence"), field(split.branch, "alternative")]
    found += [arm for arm in arms if arm and not nodes.contains(arm, node)]
    own = participants.passing(split.condition, block).threads
    for sibling in nodes.children(outermost.parent):
        if sibling != outermost and (arm := _arm_by_thread(sibling, frame)) and not nodes.contains(sibling, node):
            theirs = participants.condition(flow.Test(field(sibling, "condition") or sibling, True), frame)
            if own.isdisjoint(participants.passing(theirs, block).threads) or _exclude(theirs, split.condition):
                found.append(sibling)
    return [arm for arm in found if _does_work(arm)]


def _exclude(first: Term, second: Term) -> bool:
    """Whether two tests are opposites, or compare one value with two others."""
    is_choice = first.op == second.op == "==" and first != second and first.args[0] == second.args[0]
    return is_choice or first == terms.negate(second)


def _arm_by_thread(statement: Node, frame: Frame) -> Node | None:
    test = field(statement, "condition") if statement.type == "if_statement" else None
    if test and participants.tests_thread(participants.condition(flow.Test(test, True), frame)):
        return field(statement, "consequence")
    return None


def _does_work(arm: Node) -> bool:
    return any(nodes.descendants(arm, ["expression_statement", *nodes.LOOPS]))


def goes_on_after(split: Split, frame: Frame) -> bool:
    """Whether the threads that skip a branch have more to do than to leave the kernel."""
    if frame.function is None or not launches.is_kernel(frame.function):
        return True
    for node in (split.branch, *nodes.ancestors(split.branch)):
        in_block = node.parent is not None and node.parent.type == "compound_statement"
        following = node.next_named_sibling if in_block else None
        if node.type in nodes.LOOPS or (following and following.type != "return_statement"):
            return True
    return False


def may_sync(code: Node, frame: Frame, depth: int = _CALL_DEPTH) -> bool:
    """Whether some code, or a visible function that it calls, has a block-wide barrier."""
    if _BLOCK_WIDE.search(frame.source.raw, *code.byte_range) and (
        "syncthreads" in nodes.text(code) or "asm" in nodes.text(code)
    ):
        return True
    for call in nodes.descendants(code if depth else None, ["call_expression"]):
        callee = field(call, "function")
        if nodes.last_name(callee) == "sync" and _is_block_group(call, frame):
            return True
        for inside in expressions.callees(call, frame) if call.parent and "statement" in call.parent.type else []:
            if inside.owner and inside.owner.body and may_sync(inside.owner.body, inside, depth - 1):
                return True
    return False


def _is_block_group(call: Node, frame: Frame) -> bool:
    """Whether this is `block.sync()` or `sync(block)` of cooperative groups."""
    group = field(field(call, "function"), "argument") or next(iter(nodes.arguments(call)), None)
    declared = [each.declaration.node for each in expressions.referred(group, frame)] if group else []
    return any("thread_block" in nodes.text(node) for node in (group, *declared))
