"""The values of names, and of what functions and macros stand for."""

from __future__ import annotations

from cutlint.cxx import expressions, names, slices
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import MAX_DEPTH, Found, Frame
from cutlint.semantics import flow, library
from cutlint.semantics.assignments import after_writes
from cutlint.semantics.lowering import condition_of, either, opaque, value
from cutlint.semantics.objects import THIS, assigned, field_value, free_symbol, initialised
from cutlint.semantics.operators import converted
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.values.terms import UNSET, Const, Symbol, Term, apply, member, select


def final_value(found: Found) -> Term:
    """A local variable or a parameter as its function leaves it."""
    body = found.frame.owner.body if found.frame.owner else None
    return _declared(found._replace(use=body.children[-1]), body, found.frame) if body else UNSET


def member_access(node: Node, frame: Frame) -> Term | None:
    receiver = field(node, "argument")
    if receiver and receiver.type == "this":
        return either(
            [_declared(each._replace(use=node), node, frame) for each in expressions.referred(node, frame)], node, frame
        )
    return member(value(receiver, frame), nodes.last_name(node))


def name_value(node: Node, frame: Frame) -> Term | None:
    if node.type in ("type_descriptor", "parameter_declaration"):  # an argument that was parsed as a type
        return value(field(node, "type"), frame)
    spelled = nodes.compact(node)
    if spelled in library.VARIABLES:
        return library.VARIABLES[spelled]
    if macros := [result(inside) for inside in names.expansions(spelled, node, frame)]:
        return either(macros, node, frame)
    found = [each for each in names.resolve(node, frame) if each.declaration.kind != "function"]
    if found:
        return either([_declared(each, node, frame) for each in found], node, frame)
    scope = names.type_named(field(node, "scope"), frame) if node.type == "qualified_identifier" else None
    if scope and scope.declaration and scope.declaration.kind == "template_type":
        return member(free_symbol(scope.declaration, frame), spelled.partition("::")[2])
    return Symbol("unknown", ("undeclared", spelled), spelled, frame.source.span(node))


def _declared(found: Found, node: Node, user: Frame) -> Term:
    declaration = found.declaration
    if declaration.template and user.depth <= MAX_DEPTH:
        found = found._replace(frame=names.instance(found, nodes.name_parts(node)[-1][1], user))
    frame = found.frame
    is_compile_time = declaration.kind == "enumerator" or (declaration.kind == "variable" and not declaration.is_field)
    if is_compile_time and (constant := slices.constant_of(found)):
        return Const(constant.value)
    if declaration.kind == "enumerator" and declaration.parent:
        return _enumerator(declaration, declaration.parent.parameters, frame)
    if declaration.is_field:
        inside = next((outer for outer in user.outward() if outer.owner and outer.owner is user.function), None)
        use = next((outer.site for outer in user.outward() if outer.parent is inside and outer.site), node)
        return field_value(declaration, use, inside) if inside else member(THIS, declaration.name)
    if declaration.item and not declaration.is_constant:
        return Symbol("unknown", declaration, declaration.name, declaration.span)
    start = _initial(declaration, frame)
    if declaration.is_constant or declaration.kind.startswith("template") or found.use is None:
        return start
    return after_writes(declaration, start, found.use, frame, assigned)


def _enumerator(entry: Declaration, entries: list[Declaration], frame: Frame) -> Term:
    """An enumerator that depends on something that libclang was not given."""
    earlier = entries[: entries.index(entry) + 1]
    if entry.parent and entry.parent.node.has_error:
        return opaque(entry.name_node, frame)
    for distance, other in enumerate(reversed(earlier)):
        if other.initializer:
            return apply("+", value(other.initializer, frame), Const(distance))
    return Const(len(earlier) - 1)


def _initial(declaration: Declaration, frame: Frame) -> Term:
    key = (_initial, declaration)
    if key not in frame.memo:
        frame.memo[key] = opaque(declaration.name_node, frame)
        declared = names.with_indirection(names.type_named(declaration.type, frame), declaration.indirection)
        if argument := frame.arguments.get(declaration):
            frame.memo[key] = initialised(declared, argument.node, argument.frame)
        elif declaration.kind != "variable":
            frame.memo[key] = free_symbol(declaration, frame)
        elif declaration.position is not None:
            frame.memo[key] = member(value(declaration.initializer, frame), str(declaration.position))
        elif declaration.initializer:
            frame.memo[key] = initialised(declared, declaration.initializer, frame)
        elif declaration.node.type != "for_range_loop" and not declaration.item and not declaration.indirection:
            frame.memo[key] = (
                converted(UNSET, declared) if declared.kind == "integer" or declared.name == "dim3" else frame.memo[key]
            )
    term: Term = frame.memo[key]
    return term


def result(inside: Frame) -> Term:
    """What a function returns, or a macro stands for."""
    function = inside.owner
    if function is None or function.body is None:
        return Symbol("unknown", inside, "a call")
    if function.body.type == "parenthesized_expression":
        return value(function.body, inside)
    returned = names.with_indirection(names.type_named(function.type, inside), function.indirection)
    folded: Term = UNSET
    for statement in reversed(flow.returns(function.body)):
        in_branch = any(
            start <= statement.start_byte < end
            for group in inside.source.prepared.conditionals
            for start, end in group
            if function.body.start_byte < start
        )
        if nodes.enclosing(statement, nodes.LOOPS) or not statement.named_children:
            return opaque(function.name_node, inside, *(value(*argument) for argument in inside.arguments.values()))
        taken = condition_of(flow.path_to(inside.source, statement)._replace(exits=()), inside)
        if in_branch:
            taken = apply("&&", taken, Symbol("build", statement, function.name, function.span, 0, 1))
        folded = select(taken, initialised(returned, statement.named_children[0], inside), folded)
    return opaque(function.name_node, inside) if folded == UNSET else folded
