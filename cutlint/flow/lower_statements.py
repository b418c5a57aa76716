"""Lowers statements. An `#if` among them becomes a branch on its condition."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable

from cutlint.flow import tree
from cutlint.flow.lower_declarations import misread_declaration
from cutlint.flow.lower_expressions import UNPARSED
from cutlint.flow.reading import Reader
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.source import Span, words_in

INCLUDED = b"_incl_;"  # stands for an `#include` among statements, and is shorter than any
_RANGE = "<range>"  # the variable in which a range-based `for` keeps its range


def lower(reader: Reader, node: Node | None) -> tree.Node:
    if node is None:
        return tree.Block(reader.whole, [])
    return _HANDLERS.get(node.type, _declaration)(reader, node)


def _sequence(reader: Reader, around: Node, listed: list[Node]) -> list[tree.Node]:
    statements = [lower(reader, each) for each in listed]
    if not reader.branches or not statements:
        return statements
    inside = reader.span(around)
    return _under_branches(reader, statements, inside.start, inside.end)


def _under_branches(reader: Reader, statements: list[tree.Node], start: int, end: int) -> list[tree.Node]:
    starts = [each.span.start for each in statements]
    if starts != sorted(starts):
        return statements
    found: list[tree.Node] = []
    done, branches = 0, reader.branches
    for branch in branches[bisect_right(branches, (start, end + 1)) : bisect_left(branches, (end,))]:
        first, last = bisect_left(starts, branch.start), bisect_left(starts, branch.end)
        if done <= first < last and branch.end <= end:
            span = Span(reader.source, branch.start, branch.end)
            inner = _under_branches(reader, statements[first:last], branch.start, branch.end)
            guarded: tree.Node = tree.Block(span, inner, is_scope=False)
            for condition, outcome in reversed(branch.tests):
                test: tree.Node = tree.Build(span, condition)
                guarded = tree.If(span, test if outcome else tree.Unary(span, "!", test), guarded)
            found += [*statements[done:first], guarded]
            done = last
    return found + statements[done:]


def _block(reader: Reader, node: Node) -> tree.Node:
    return tree.Block(reader.span(node), _sequence(reader, node, node.named_children))


def _expression(reader: Reader, node: Node) -> tree.Node:
    if _is_broken(node):
        return reader.opaque(node, UNPARSED)
    if reader.code.startswith(INCLUDED, node.start_byte):
        return _included(reader, node.start_byte)
    if not node.named_child_count:
        return tree.Block(reader.span(node), [])
    found = reader.expression(node.named_children[0])
    if isinstance(found, tree.Call):
        found.is_statement = True
    return misread_declaration(found) or found


def _included(reader: Reader, mark: int) -> tree.Node:
    """Text that is not read may change any variable, declare others, and return."""
    span = reader.between(mark, mark + len(INCLUDED))
    span = span._replace(end=dict(reader.source.prepared.includes).get(span.start, span.end))
    names = tuple(sorted(each.decode() for each in words_in(reader.code[:mark])))
    found: list[tree.Node] = [tree.Opaque(span, "an `#include` inside a function is not followed", names)]
    header = reader.source.surroundings.included_at(reader.source, span.start)
    for name, items in header.outline.by_name.items() if header else ():
        if not any(each.is_function for each in items):
            found.append(tree.Variable(span, name, initializer=tree.Opaque(span)))
    if header is None or header.prepared.includes or header.find("return"):
        found.append(tree.If(span, tree.Opaque(span), tree.Exit(span, "return", tree.Opaque(span))))
    return tree.Block(span, found, is_scope=False)


def _is_broken(statement: Node) -> bool:
    """Whether a statement has a parse error of its own. One in a lambda's body costs a statement there."""
    around = nodes.enclosing(statement, ["compound_statement"]) if statement.has_error else None
    return any(nodes.enclosing(each, ["compound_statement"]) == around for each in _errors(statement))


def _errors(node: Node) -> list[Node]:
    """The parse errors in a statement. A missing `;`, as after a macro, does no harm."""
    if not node.has_error or (node.is_missing and node.type == ";"):
        return []
    return [node] if node.is_error or node.is_missing else [error for each in node.children for error in _errors(each)]


def _declaration(reader: Reader, node: Node) -> tree.Node:
    span, declared = reader.span(node), reader.declarations(node)
    if _is_broken(node):
        # The names stay, so that they hide those of outer scopes.
        unknown = [tree.Variable(each.span, each.name, initializer=tree.Opaque(each.span)) for each in declared]
        is_constant = reader.code.startswith(b"constexpr", node.start_byte)  # whatever it says, it has no effects
        return tree.Block(span, [reader.opaque(node, "" if is_constant else UNPARSED), *unknown], is_scope=False)
    return tree.Block(span, [*declared], is_scope=False)


def _with_condition(reader: Reader, node: Node, make: Callable[[tree.Node], tree.Node]) -> tree.Node:
    """A statement whose condition may declare something."""
    clause = field(node, "condition")
    before = [lower(reader, each) for each in children(field(clause, "initializer"))]
    value = field(clause, "value") or clause
    if clause and clause.has_error:
        condition: tree.Node = reader.opaque(clause, UNPARSED)
    elif value and value.type == "declaration" and (declared := reader.declarations(value)):
        before += declared
        condition = tree.Name(declared[0].span, [tree.Part(declared[0].name)])
    else:
        condition = reader.expression(value)
    statement = make(condition)
    return tree.Block(statement.span, [*before, statement]) if before else statement


def _if(reader: Reader, node: Node) -> tree.Node:
    otherwise = next(iter(children(field(node, "alternative"))), None)
    yes, no = lower(reader, field(node, "consequence")), lower(reader, otherwise) if otherwise else None
    return _with_condition(reader, node, lambda condition: tree.If(reader.span(node), condition, yes, no))


def _switch(reader: Reader, node: Node) -> tree.Node:
    cases: list[tuple[tree.Node | None, list[tree.Node]]] = []
    for case in children(field(node, "body")):
        if case.type == "case_statement":
            label = field(case, "value")
            body = _sequence(reader, case, case.named_children[1 if label else 0 :])
            is_range = any(each.is_error for each in case.children)  # `case 1 ... 3:`
            cases.append(
                (tree.Opaque(reader.span(case)) if is_range else reader.expression(label) if label else None, body)
            )
        elif cases:
            cases[-1][1].append(lower(reader, case))
    switch = _with_condition(reader, node, lambda subject: tree.Switch(reader.span(node), subject, cases))
    if (mark := reader.code.find(INCLUDED, node.start_byte, node.end_byte)) >= 0:  # it may have cases of its own
        included = tree.Block(switch.span, [_included(reader, mark)])
        return tree.Block(switch.span, [included, switch, included])
    return switch


def _loop(reader: Reader, node: Node) -> tree.Node:
    span, start = reader.span(node), field(node, "initializer")
    before = [lower(reader, start) if start.type == "declaration" else reader.expression(start)] if start else []
    assigned, calls, exits = len(reader.assigned), reader.calls, reader.exits
    test, update = field(node, "condition"), field(node, "update")
    condition = reader.expression(test) if test else None
    body = lower(reader, field(node, "body"))
    if node.type == "for_range_loop":
        whole = reader.expression(field(node, "right"))
        if isinstance(whole, tree.Name | tree.Member):
            condition = tree.Ends(span, whole)
        else:  # it is made once, and its length may be the thread's own
            before.append(tree.Variable(whole.span, _RANGE, initializer=whole, is_reference=True))
            whole = tree.Name(whole.span, [tree.Part(_RANGE)])
            condition = tree.Ends(span, whole, is_temporary=True)
        body = tree.Block(span, [*_ranged(reader, node, whole), body])
    updates = tree.comma_separated(reader.expression(update)) if update else []
    names = list(dict.fromkeys(reader.assigned[assigned:]))
    tests_first = node.type != "do_statement"
    loop = tree.Loop(span, condition, body, updates, tests_first, names, reader.exits > exits, reader.calls == calls)
    return tree.Block(span, [*before, loop])


def _ranged(reader: Reader, loop: Node, whole: tree.Node) -> list[tree.Variable]:
    """The variables of a range's element. A reference that can be written through is bound to some element."""
    declarator, span = field(loop, "declarator"), reader.span(loop)
    words = nodes.descendants(declarator, ["identifier"])
    found = [
        tree.Variable(reader.span(word), reader.word(word), initializer=tree.Opaque(reader.span(word), operand=whole))
        for word in words
    ]
    is_const = any(each.type == "type_qualifier" for each in loop.children)
    if len(found) == 1 and reader.word(declarator).startswith("&"):
        found[0].is_reference, found[0].is_const = True, is_const
        found[0].initializer = found[0].initializer if is_const else tree.Index(span, whole, tree.Opaque(span))
    if len(found) == 1 and found[0].initializer and "[" not in reader.word(declarator):
        found[0].initializer = tree.Element(whole.span, whole, found[0].initializer)
    return found


def _exit(reader: Reader, node: Node) -> tree.Node:
    kind = node.type.removesuffix("_statement")
    reader.exits += kind != "continue"
    value = None
    if kind == "return" and node.named_child_count:
        value = reader.opaque(node, UNPARSED) if _is_broken(node) else reader.expression(node.named_children[0])
    return tree.Exit(reader.span(node), kind, value)


def _static_assert(reader: Reader, node: Node) -> tree.Node:
    condition = tree.Opaque(reader.span(node)) if node.has_error else reader.expression(field(node, "condition"))
    return tree.Check(reader.span(node), condition, is_static=True)


def _last_part(reader: Reader, node: Node) -> tree.Node:
    return lower(reader, field(node, "body") or node.named_children[-1])


def _labelled(reader: Reader, node: Node) -> tree.Node:
    """The code that a later `goto` repeats may have changed the variables that it names."""
    span, label = reader.span(node), reader.word(field(node, "label"))
    jumps = nodes.descendants(nodes.enclosing(node, ["function_definition"]), ["goto_statement"])
    end = max((each.start_byte for each in jumps if label in nodes.words(each)), default=0)
    repeated = tree.Opaque(span, "", tuple(sorted(map(bytes.decode, words_in(reader.code[node.start_byte : end])))))
    return tree.Block(span, [tree.Label(span, label), repeated, _last_part(reader, node)], is_scope=False)


def _goto(reader: Reader, node: Node) -> tree.Node:
    return tree.Goto(reader.span(node), reader.word(field(node, "label")))


def _unparsed(reader: Reader, node: Node) -> tree.Node:
    return reader.opaque(node, UNPARSED)


_HANDLERS: dict[str, Callable[[Reader, Node], tree.Node]] = {
    **dict.fromkeys(nodes.LOOPS, _loop),
    **dict.fromkeys(["return_statement", "break_statement", "continue_statement", "throw_statement"], _exit),
    **dict.fromkeys(["try_statement", "attributed_statement", "init_statement"], _last_part),
    **dict.fromkeys(["ERROR", "function_definition", "case_statement"], _unparsed),
    "compound_statement": _block,
    "expression_statement": _expression,
    "labeled_statement": _labelled,
    "if_statement": _if,
    "switch_statement": _switch,
    "static_assert_declaration": _static_assert,
    "goto_statement": _goto,
}
