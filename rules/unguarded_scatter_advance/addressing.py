"""Classes that address memory through an index array under a compile-time flag, and by stepping a pointer without."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration, lambda_function, members
from cutlint.cxx.frames import Frame
from cutlint.cxx.pointers import index_arrays, moving_classes, words_stored_in
from cutlint.flow.evaluator import THIS
from cutlint.kernel import constants
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source, Span
from cutlint.values import guards, terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import assuming
from cutlint.values.terms import Symbol, Term

from . import branches

_STRIDE_NAME = re.compile(r"(?i)stride(?!d)|pitch|^ld")
_ACROSS_A_ROW = re.compile(r"(?i)col|contig")


class Mode(NamedTuple):
    """The compile-time condition under which a class addresses by index."""

    condition: Term
    opposite: str  # its negation, spelled as in the source
    names: frozenset[str]  # in that spelling
    read: Span
    guard: Term  # all that holds at the read, run-time tests too


class Step(NamedTuple):
    """A statement that moves a member pointer, or a local copy of it."""

    pointer: Declaration
    node: Node
    method: Frame
    amount: Term
    guard: Term
    is_on_copy: bool = False
    is_through_helper: bool = False

    @property
    def span(self) -> Span:
        return self.method.source.span(self.node)

    def avoids(self, mode: Mode) -> bool:
        is_excluded = any(guards.implies(self.guard, terms.negate(each)) for each in (mode.condition, mode.guard))
        return is_excluded or assuming(self.amount, mode.condition) == terms.ZERO or self._is_constrained(mode)

    def _is_constrained(self, mode: Mode) -> bool:
        """Whether the method's `requires` or `enable_if` is about the flag."""
        item = self.method.owner.item if self.method.owner else None
        head = self.method.source.words_of_head(item) if item else set()
        return bool(head & {"requires", "enable_if", "enable_if_t"} and head & mode.names)


class RowStep(NamedTuple):
    """A step from row to row, the modes in which it must not be taken, and the class's other steps of that pointer."""

    step: Step
    modes: list[Mode]
    siblings: list[Step]


@dataclass
class _Class:
    methods: list[Frame]
    modes: dict[Frame, list[Mode]] = field(default_factory=dict)  # by the method that reads in that mode
    indexed: dict[Declaration, list[Mode]] = field(default_factory=dict)  # by the pointer that the index is added to
    row_members: set[Symbol] = field(default_factory=set)


def row_steps(source: Source) -> Iterator[RowStep]:
    arrays = index_arrays(source)
    for block in moving_classes(source, arrays):
        yield from _row_steps(source, block, arrays)


def _worth_running(source: Source, block: Block, arrays: set[str]) -> list[Frame]:
    """The methods of a class that moves a pointer, and reads an index in some mode. The costly test comes last."""
    uses = (found for name in sorted(arrays) for found in names.uses(source, name, block.start, block.end))
    lookups = [
        (word, frame) for word, frame in uses if frame.function and _is_read(nodes.whole_name(word).parent, arrays)
    ]
    functions = [each for each in members(source, block) if each.body and each.kind == "function"] if lookups else []
    methods = [names.frame_of(source, each) for each in functions if not each.is_constructor]
    moves = any(True for method in methods for _ in _moves(method))
    return methods if moves and any(_mode(*each) for each in lookups) else []


def _row_steps(source: Source, block: Block, arrays: set[str]) -> Iterator[RowStep]:
    found = _Class(_worth_running(source, block, arrays))
    _learn_modes(found, arrays)
    steps = [step for method in found.methods for step in _steps(method)]
    steps += [step for method in found.methods for step in _helper_steps(method, steps)]
    steps = [step._replace(guard=terms.all_of([step.guard, _at_its_calls(step, found)])) for step in steps]
    every_mode = _distinct([mode for modes in found.modes.values() for mode in modes])
    for step in steps:
        avoided = [mode for mode in every_mode if step.avoids(mode)] if not step.is_through_helper else []
        if avoided and len(moved_by := _members_in(step.amount)) == 1:
            found.row_members |= moved_by
            found.indexed.setdefault(step.pointer, []).extend(avoided if step.pointer not in found.indexed else [])
    for step in steps:
        siblings = [other for other in steps if other.pointer is step.pointer and other is not step]
        modes = _distinct(found.indexed.get(step.pointer, []))
        if step.is_on_copy:  # a copy matters only to the modes that its own method knows of
            local = [other for other in (step, *siblings) if other.method is step.method]
            known = [mode.condition for mode in found.modes.get(step.method, [])]
            modes = [mode for mode in modes if mode.condition in known or any(other.avoids(mode) for other in local)]
        if modes and _moves_by_rows(step, found, arrays):
            yield RowStep(step, modes, siblings)


def _distinct(modes: list[Mode]) -> list[Mode]:
    kept: list[Mode] = []
    for mode in modes:
        if not any(
            guards.implies(mode.condition, other.condition) and guards.implies(other.condition, mode.condition)
            for other in kept
        ):
            kept.append(mode)
    return kept


def _reads(method: Frame, arrays: set[str]) -> Iterator[Node]:
    """Where a method looks up an index: in an index array, or by calling a member such as a permutation."""
    for node in nodes.descendants(
        method.owner.body if method.owner else None, ("subscript_expression", "binary_expression", "call_expression")
    ):
        callee = nodes.field(node, "function")
        if _is_read(node, arrays) or (callee and callee.type == "identifier" and _field(callee, method)):
            yield node


def _is_read(node: Node | None, arrays: set[str]) -> bool:
    if node is None or node.type not in ("subscript_expression", "binary_expression"):
        return False
    return nodes.last_name(node.named_children[0]) in arrays and nodes.operator(node) in ("", "+")


def _field(node: Node, method: Frame) -> Declaration | None:
    if node.type == "identifier":
        found = names.in_scopes(nodes.text(node), node, method)
    else:
        found = expressions.referred(node, method) if nodes.text(nodes.field(node, "argument")) == "this" else []
    return found[0].declaration if found and found[0].declaration.is_field else None


def _mode(read: Node, method: Frame) -> Mode | None:
    path = branches.path_to(method.source, read)
    tests = [*path.tests, *(way[0]._replace(outcome=not way[0].outcome) for way in path.exits if len(way) == 1)]
    flags = {
        _outcome(part, method): part
        for test in tests
        for part in branches.parts_of(test)
        if _is_compile_time(part.node, method)
    }
    for condition in list(flags):
        if len(flags) > 1 and guards.implies(terms.all_of([other for other in flags if other != condition]), condition):
            del flags[condition]
    condition = terms.all_of(list(flags))
    if not condition.has_symbols:
        return None
    spelled = [_spell(method.source.span(test.node).text, not test.outcome) for test in flags.values()]
    return Mode(
        condition,
        spelled[0] if len(spelled) == 1 else f"({' || '.join(spelled)})",
        frozenset(word for test in flags.values() for word in nodes.words(test.node)),
        method.source.span(read),
        constants.guard(method.source, read),
    )


def _spell(condition: str, holds: bool) -> str:
    plain = condition if condition.replace("::", "_").isidentifier() else f"({condition})"
    return plain if holds else f"!{plain}"


def _is_compile_time(condition: Node, method: Frame) -> bool:
    named = [names.resolve(word, method) for word in nodes.descendants(condition, ["identifier"])]
    if any(
        each.declaration.kind == "parameter"
        or each.declaration.is_field
        or (each.declaration.kind == "variable" and not each.declaration.is_constant)
        for found in named
        for each in found
    ):
        return False
    return witness.is_fixed(constants.value(method.source, condition))


def _outcome(test: branches.Test, method: Frame) -> Term:
    tested = constants.value(method.source, test.node)
    misses = [terms.apply("!=", tested, constants.value(method.source, case)) for case in test.cases]
    holds = terms.negate(terms.all_of(misses)) if misses else terms.truth(tested)
    return holds if test.outcome else terms.negate(holds)


def _learn_modes(found: _Class, arrays: set[str]) -> None:
    """Follow each index through the locals of its method, and through helpers, to the pointer that it is added to."""
    helpers: dict[str, list[Mode]] = {}
    for method in found.methods * 2:
        if method.owner is None:
            continue
        reads = [(read, mode) for read in _reads(method, arrays) if (mode := _mode(read, method))]
        calls = nodes.descendants(method.owner.body, ["call_expression"]) if helpers else []
        reads += [(call, mode) for call in calls for mode in helpers.get(nodes.text(nodes.field(call, "function")), [])]
        found.modes[method] = [mode for _, mode in reads]
        statements = list(
            nodes.descendants(method.owner.body, ("expression_statement", "declaration", "return_statement"))
        )
        for read, mode in reads:
            carriers: set[str] = set()
            for statement in statements:
                if not nodes.contains(statement, read) and (
                    statement.start_byte < read.start_byte or carriers.isdisjoint(nodes.words(statement))
                ):
                    continue
                pointers = _follow(found, statement, read, carriers, method)
                for pointer in pointers:
                    if pointer.name not in arrays:
                        found.indexed.setdefault(pointer, []).append(mode)
                if statement.type == "return_statement" and all(pointer.name in arrays for pointer in pointers):
                    helpers[method.owner.name] = _distinct([*helpers.get(method.owner.name, []), mode])


def _follow(found: _Class, statement: Node, read: Node, carriers: set[str], method: Frame) -> list[Declaration]:
    """Note the stride and the new carriers in a statement that uses an index. Returns the pointers that it offsets."""
    pointers = []
    for node in nodes.descendants(
        statement, ("binary_expression", "subscript_expression", "assignment_expression", "init_declarator")
    ):
        sides = [side for side in node.named_children if side.type != "type_descriptor"]
        carrying = [side for side in sides if nodes.contains(side, read) or not carriers.isdisjoint(nodes.words(side))]
        others = [side for side in sides if side not in carrying]
        if not carrying or not others:
            continue
        if nodes.operator(node) == "*":
            found.row_members |= _members_in(constants.value(method.source, others[0]))
        elif node.type in ("assignment_expression", "init_declarator") and others[0] == sides[0]:
            if "*" not in nodes.text(others[0]) and expressions.type_of(others[0], method).kind != "pointer":
                carriers.add(nodes.words(others[0])[0])
        elif nodes.operator(node) in ("+", ""):
            pointers += _pointers_in(others[0], method)
    return pointers


def _pointers_in(node: Node, method: Frame) -> list[Declaration]:
    node = nodes.uncast(node)
    if nodes.operator(node) == "+":
        return [pointer for side in node.named_children for pointer in _pointers_in(side, method)]
    origin = _pointer_behind(node, method)
    return [origin[0]] if origin else []


def _pointer_behind(node: Node, method: Frame, depth: int = 4) -> tuple[Declaration, bool] | None:
    """The member pointer that an expression is or that it was copied from, and whether it is a copy."""
    node = nodes.uncast(node)
    if member := _field(node, method):
        return (member, False) if expressions.type_of(node, method).kind in ("pointer", "unknown") else None
    found = names.resolve(node, method) if node.type == "identifier" and depth else []
    local = (
        found[0].declaration
        if found and found[0].declaration.kind == "variable" and not found[0].declaration.item
        else None
    )
    origin = _pointer_behind(local.initializer, method, depth - 1) if local and local.initializer else None
    return (origin[0], origin[1] or "&" not in local.indirection) if origin and local else None


def _steps(method: Frame) -> Iterator[Step]:
    for node, (pointer, is_on_copy), amounts in _moves(method):
        amount = reduce(partial(terms.apply, "+"), [constants.value(method.source, part) for part in amounts])
        yield Step(pointer, node, method, amount, constants.guard(method.source, node, with_checks=True), is_on_copy)


def _moves(method: Frame) -> Iterator[tuple[Node, tuple[Declaration, bool], list[Node]]]:
    """Each statement that moves a pointer, with the member behind it and what is added."""
    for node in nodes.descendants(
        method.owner.body if method.owner else None, ("assignment_expression", "call_expression")
    ):
        target, right = nodes.field(node, "left"), nodes.field(node, "right")
        if nodes.compact(nodes.field(node, "function")).endswith("std::advance") and len(nodes.arguments(node)) == 2:
            target, right = nodes.arguments(node)
        origin = _pointer_behind(target, method) if target else None
        if origin and right and (amounts := _added_to(target, right) if nodes.operator(node) == "=" else [right]):
            yield node, origin, amounts


def _at_its_calls(step: Step, found: _Class) -> Term:
    """What holds at every call that the class makes of the lambda or the named method around a step."""
    around = nodes.enclosing(step.node, ["lambda_expression"])
    holder = lambda_function(step.method.source, around) if around else step.method.owner
    calls = [
        constants.guard(method.source, word.parent or word)
        for method in ([step.method] if around else found.methods)
        if holder and holder.name.isidentifier() and method.owner and method.owner.body
        for word, _ in names.uses(method.source, holder.name, *method.owner.body.byte_range)
        if word != holder.name_node
    ]
    return reduce(partial(terms.apply, "||"), calls) if calls else terms.TRUE


def _added_to(target: Node | None, node: Node) -> list[Node] | None:
    """What `p = p + a + b`, `p = &p[a]` or `p = (T*)((char*)p + a)` adds to `p`; None if it is no such thing."""
    node = nodes.uncast(node)
    if nodes.compact(node).removeprefix("this->") == nodes.compact(target).removeprefix("this->"):
        return []
    sides = node.named_children if node.type == "binary_expression" and nodes.operator(node) in ("+", "-") else []
    if (
        nodes.operator(node) == "&"
        and (element := nodes.field(node, "argument"))
        and element.type == "subscript_expression"
    ):
        sides = [element.named_children[0], *nodes.children(nodes.field(element, "indices"))]
    for base, other in (sides, sides[::-1]) if len(sides) == 2 else ():
        if (added := _added_to(target, base)) is not None:
            return [*added, other]
    return None


def _helper_steps(method: Frame, direct: list[Step]) -> list[Step]:
    """Calls of methods that move a pointer by their argument alone."""
    helpers = [
        step
        for step in direct
        if step.guard == terms.TRUE and not step.is_on_copy and step.amount.has_symbols and not _members_in(step.amount)
    ]
    return [
        Step(
            helper.pointer,
            call,
            method,
            constants.value(method.source, given[0]),
            constants.guard(method.source, call),
            False,
            True,
        )
        for call in nodes.descendants(method.owner.body if method.owner and helpers else None, ["call_expression"])
        for helper in helpers
        if helper.method.owner
        and nodes.compact(nodes.field(call, "function")).removeprefix("this->") == helper.method.owner.name
        if len(given := nodes.arguments(call)) == 1
    ]


def _members_in(amount: Term) -> set[Symbol]:
    return {symbol for symbol in amount.symbols if symbol.root == THIS}


def _moves_by_rows(step: Step, found: _Class, arrays: set[str]) -> bool:
    if any(symbol.step in arrays for symbol in dependencies(step.amount)):
        return False
    strides = {symbol.step.strip("_") for symbol in found.row_members}
    for symbol in _members_in(step.amount):
        if symbol in found.row_members:
            return True
        if step.is_through_helper or _ACROSS_A_ROW.search(symbol.step) or not symbol.step.isidentifier():
            continue
        made_from = words_stored_in(step.method.source, symbol.step)
        if any(word.strip("_") in strides or _STRIDE_NAME.search(word) for word in made_from):
            return True
        if (
            made_from <= {symbol.step}
            and symbol.base != THIS
            and any(symbol.base == other.base for other in found.row_members)
        ):
            return True
    return False
