"""Turns expressions into terms, through variables, assignments and calls."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable

from cutlint.semantics import expressions, flow, library, names, slices, terms
from cutlint.semantics.declarations import Declaration, members
from cutlint.semantics.frames import MAX_DEPTH, Found, Frame, Type
from cutlint.semantics.namespaces import namespace_members
from cutlint.semantics.terms import FALSE, ONE, TRUE, UNSET, ZERO, Const, Symbol, Term, apply, member, negate, select
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.source import remembered

THIS = Symbol("member", "this", "this")
_LARGEST_INLINED = 6000  # bytes of a function's body
_INTEGER_LITERAL = re.compile(r"(-?)(0x[0-9a-f]+|0b[01]+|[1-9]\d*|0[0-7]*)[ulz]*")
_SIGN_MATTERS = frozenset(["<", "<=", ">", ">=", "/", "%", ">>"])
_LISTS = ("argument_list", "initializer_list", "parameter_list")
_READS_ONLY = re.compile(r"[A-Z0-9_]+|__\w+|cuda[A-Z]\w+|(?:static_)?assert|\w*printf|u?int\d*_t|size_t|dim3|make_\w+")


def value(node: Node | None, frame: Frame) -> Term:
    """An expression's value. What cannot be followed becomes a symbol."""
    if node is None:
        return UNSET
    key = (value, node)
    if key not in frame.memo:
        frame.memo[key] = unknown = _opaque(node, frame)
        inner = nodes.unwrapped(node)
        lower = _LOWER.get(inner.type)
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


def final_value(found: Found) -> Term:
    """A local variable or a parameter as its function leaves it."""
    body = found.frame.owner.body if found.frame.owner else None
    return _declared(found._replace(use=body.children[-1]), body, found.frame) if body else UNSET


def _opaque(node: Node, frame: Frame, *inputs: Term) -> Symbol:
    label = " ".join(nodes.text(node).split()) if node.end_byte - node.start_byte < 200 else "(…)"
    return Symbol("unknown", (node, frame), label, frame.source.span(node), inputs=inputs)


def _either(options: list[Term], node: Node, frame: Frame) -> Term | None:
    """The value of a name that has a definition in each branch of an `#if`."""
    options = list(dict.fromkeys(options))
    chosen = options[0] if options else None
    for number, option in enumerate(options[1:]):
        name = nodes.compact(node)
        chosen = select(Symbol("build", (name, number), name, frame.source.span(node), 0, 1), chosen or UNSET, option)
    return chosen


# Operators


def _literal(node: Node, frame: Frame) -> Term | None:
    match = _INTEGER_LITERAL.fullmatch(nodes.text(node).lower().replace("'", ""))
    if match is None or len(match[2]) > 66:
        return None
    return Const(int(match[1] + match[2], 8 if match[2][0] == "0" and match[2].isdigit() else 0))


def _binary(node: Node, frame: Frame) -> Term | None:
    op = nodes.operator(node, frame.source.raw)
    sides = [field(node, "left"), field(node, "right")]
    operands = [value(side, frame) for side in sides]
    if op in _SIGN_MATTERS:
        operands = [_wrapped(operand, side, frame) for operand, side in zip(operands, sides, strict=True)]
    return apply(op, *operands) if op in terms.BINARY else None


def _wrapped(term: Term, node: Node | None, frame: Frame) -> Term:
    """Terms are mathematical integers, but an unsigned difference that goes below zero is huge."""
    may_be_negative = term.op == "-" or (isinstance(term, Const) and term.value < 0)
    integer = expressions.integer_of(node, frame) if may_be_negative else None
    return apply("unsigned", term, Const(integer.bits)) if integer and not integer.signed else term


def _unary(node: Node, frame: Frame) -> Term:
    operand, op = value(field(node, "argument"), frame), nodes.operator(node)
    if op == "!":
        return negate(operand)
    return operand if op == "+" else apply("-", ZERO if op == "-" else Const(-1), operand)


def _conditional(node: Node, frame: Frame) -> Term:
    return select(*(value(field(node, part), frame) for part in ("condition", "consequence", "alternative")))


def _cast(node: Node, frame: Frame) -> Term | None:
    cast = nodes.cast_parts(node)
    return converted(value(cast[1], frame), names.type_named(cast[0], frame)) if cast else None


def converted(term: Term, target: Type) -> Term:
    """A value as it is after conversion. Conversions to 32 bits and more are taken to keep run-time values."""
    if target.name == "dim3":
        return library.dim3(term)
    if target.kind == "builtin":
        return Symbol("unknown", (term, target.name), f"{target.name}({term})", inputs=(term,))
    if term.op == "with" and target.kind == "integer" and term.args[0] == UNSET:
        term = term.args[1]  # `{5}`
    if target.kind != "integer" or (isinstance(term, Const) and term.value in (0, 1)):
        return term
    integer = slices.integer_type(target)
    if integer is None:
        return term
    if isinstance(term, Const):
        return Const(integer.wrap(term.value)) if integer.bits < 32 or term.value > 0 else term
    if integer.name == "bool":
        return terms.truth(term)
    if not integer.signed and (integer.bits < 32 or isinstance(term, Symbol)) and term != UNSET:
        is_in_range = isinstance(term, Symbol) and term.low >= 0 and integer.bits >= 32
        return term if is_in_range else apply("unsigned", term, Const(integer.bits))
    return term


def _size(node: Node, frame: Frame) -> Term | None:
    operand = field(node, "type") or field(node, "value")
    if operand is None:
        return None
    operand = nodes.unwrapped(operand)
    if any(each.declaration.extent for each in expressions.referred(operand, frame)):
        return None
    of = names.type_named(operand, frame)
    is_expression = of.kind == "unknown" and (typed := expressions.type_of(operand, frame)).kind != "unknown"
    return size_of(typed if is_expression else of)


def size_of(of: Type) -> Term:
    """`sizeof` a type. That of a template parameter or a class is a symbol."""
    size = slices.size_of(of)
    if size is not None:
        return Const(size)
    origin: terms.Origin = "template" if of.declaration and of.kind == "unknown" else "unknown"
    return Symbol(origin, ("sizeof", of.declaration or of.name), f"sizeof({of.name})", low=1)


def _field(node: Node, frame: Frame) -> Term | None:
    receiver = field(node, "argument")
    if receiver and receiver.type == "this":
        return _either(
            [_declared(each._replace(use=node), node, frame) for each in expressions.referred(node, frame)], node, frame
        )
    return member(value(receiver, frame), nodes.last_name(node))


def _subscript(node: Node, frame: Frame) -> Term | None:
    array = value(field(node, "argument"), frame)
    indices = tuple(value(index, frame) for index in children(field(node, "indices")))
    if array.op == "with" and len(indices) == 1 and isinstance(indices[0], Const):
        return member(array, str(indices[0].value))
    return _element(array, "[]", indices, node, frame)


def _element(whole: Term, step: str, indices: tuple[Term, ...], node: Node, frame: Frame) -> Symbol:
    if not isinstance(whole, Symbol) or whole == UNSET:
        return _opaque(node, frame, whole, *indices)
    listed = ", ".join(map(repr, indices))[:60]
    label = f"{whole.label}[{listed}]" if step == "[]" else f"{whole.label}.{step}({listed})".removeprefix("this.")
    return whole.part(step, label, indices)


def _braces(node: Node, frame: Frame) -> Term:
    parts = {}
    for position, entry in enumerate(node.named_children):
        designated = entry.type == "initializer_pair"
        name = nodes.compact(field(entry, "designator")).lstrip(".") if designated else str(position)
        parts[name] = value(field(entry, "value") if designated else entry, frame)
    return terms.record(parts)


# Names


def _name(node: Node, frame: Frame) -> Term | None:
    if node.type in ("type_descriptor", "parameter_declaration"):  # an argument that was parsed as a type
        return value(field(node, "type"), frame)
    spelled = nodes.compact(node)
    if spelled in library.VARIABLES:
        return library.VARIABLES[spelled]
    if macros := [result(inside) for inside in names.expansions(spelled, node, frame)]:
        return _either(macros, node, frame)
    found = [each for each in names.resolve(node, frame) if each.declaration.kind != "function"]
    if found:
        return _either([_declared(each, node, frame) for each in found], node, frame)
    scope = names.type_named(field(node, "scope"), frame) if node.type == "qualified_identifier" else None
    if scope and scope.declaration and scope.declaration.kind == "template_type":
        return member(_free(scope.declaration, frame), spelled.partition("::")[2])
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
        return _field_value(declaration, use, inside) if inside else member(THIS, declaration.name)
    if declaration.item and not declaration.is_constant:
        return Symbol("unknown", declaration, declaration.name, declaration.span)
    start = _initial(declaration, frame)
    if declaration.is_constant or declaration.kind.startswith("template") or found.use is None:
        return start
    return _after_writes(declaration, start, found.use, frame)


def _enumerator(entry: Declaration, entries: list[Declaration], frame: Frame) -> Term:
    """An enumerator that depends on something that libclang was not given."""
    earlier = entries[: entries.index(entry) + 1]
    if entry.parent and entry.parent.node.has_error:
        return _opaque(entry.name_node, frame)
    for distance, other in enumerate(reversed(earlier)):
        if other.initializer:
            return apply("+", value(other.initializer, frame), Const(distance))
    return Const(len(earlier) - 1)


def _free(declaration: Declaration, frame: Frame) -> Symbol:
    """The symbol for a parameter that has no argument."""
    origin: terms.Origin = "parameter" if declaration.kind == "parameter" else "template"
    integer = (
        None if declaration.indirection.strip("&") else slices.integer_type(names.type_named(declaration.type, frame))
    )
    low = 0 if integer and not integer.signed else -math.inf
    high = 1 if integer and integer.name == "bool" else math.inf
    return Symbol(origin, declaration, declaration.name, declaration.span, low, high)


def _initial(declaration: Declaration, frame: Frame) -> Term:
    key = (_initial, declaration)
    if key not in frame.memo:
        frame.memo[key] = _opaque(declaration.name_node, frame)
        declared = names.with_indirection(names.type_named(declaration.type, frame), declaration.indirection)
        if argument := frame.arguments.get(declaration):
            frame.memo[key] = _as(declared, argument.node, argument.frame)
        elif declaration.kind != "variable":
            frame.memo[key] = _free(declaration, frame)
        elif declaration.position is not None:
            frame.memo[key] = member(value(declaration.initializer, frame), str(declaration.position))
        elif declaration.initializer:
            frame.memo[key] = _as(declared, declaration.initializer, frame)
        elif declaration.node.type != "for_range_loop" and not declaration.item and not declaration.indirection:
            frame.memo[key] = (
                converted(UNSET, declared) if declared.kind == "integer" or declared.name == "dim3" else frame.memo[key]
            )
    term: Term = frame.memo[key]
    return term


def _as(target: Type, node: Node, frame: Frame) -> Term:
    """An initialiser, an argument or a returned expression, as an object of the type that it makes."""
    if node.type not in _LISTS:
        return converted(value(node, frame), target)
    return constructed(target, node.named_children, frame) or _braces(node, frame)


def construction(node: Node, frame: Frame) -> tuple[Type, list[Node]] | None:
    """The class and the arguments, if a node makes an object: `T(a)`, `T{a}`, `x(a)` in `T x(a);`, or a member's."""
    named, listed = field(node, "function") or field(node, "type"), field(node, "arguments") or field(node, "value")
    if node.type == "field_initializer":
        owner = frame.enclosing_class
        found = names.members_of(Type("class", "", None, owner), nodes.last_name(node.named_children[0]))
        of = expressions.type_of_declared(found[0]) if found else names.type_named(node.named_children[0], frame)
        listed = node.named_children[-1]
    elif node.type in ("init_declarator", "function_declarator"):
        of = names.type_named(field(node.parent, "type"), frame)
        listed = listed or (
            field(node, "parameters") if frame.function and nodes.contains(frame.function.body, node) else None
        )
    else:
        of = names.type_named(named, frame)
    return (of, listed.named_children) if of.kind == "class" and listed and listed.type in _LISTS else None


def constructed(target: Type, given: list[Node], frame: Frame) -> Term | None:
    """The object that a constructor call or a braced list makes."""
    name = target.name.rpartition("::")[2]
    if any(node.type == "initializer_pair" for node in given):
        return None
    if name == "dim3":
        return library.dim3(*(value(node, frame) for node in given))
    if name in library.FUNCTION_NAMES:
        return library.function(name, [], [value(node, frame) for node in given])
    if target.kind != "class" or target.frame is None or target.declaration is None:
        return (
            converted(value(given[0], frame), target)
            if len(given) == 1
            else ZERO
            if not given and target.kind == "integer"
            else None
        )
    if len(given) == 1 and expressions.type_of(given[0], frame).declaration is target.declaration:
        return value(given[0], frame)
    entered = expressions.constructors(target, given, frame)
    if len(entered) == 1:
        return object_after(entered[0], Symbol("unknown", (entered[0], "new"), name))
    if entered or target.frame.block.by_name.get(target.declaration.name):
        return Symbol("unknown", (target.frame, frame, *given), name)
    fields = [each for each in members(target.frame.source, target.frame.block) if each.is_field]
    return terms.record({each.name: value(node, frame) for each, node in zip(fields, given, strict=False)})


def object_after(method: Frame, this: Term) -> Term:
    """An object as a method or constructor leaves it."""
    function, owner = method.owner, method.enclosing_class
    if function is None or function.body is None or owner is None:
        return Symbol("unknown", (method, this), "an object", inputs=(this,))
    inside = with_this(method, this)
    mentioned = set(nodes.words(function.node))
    for name in sorted(mentioned & owner.block.by_name.keys()):
        for declaration, _, _ in names.members_of(Type("class", "", owner.owner, owner), name):
            if declaration.is_field and (
                after := _field_value(declaration, function.body.children[-1], inside)
            ) != member(this, name):
                this = terms.with_member(this, name, after)
    return this


@remembered
def with_this(method: Frame, this: Term) -> Frame:
    return method if this == this_of(method) else dataclasses.replace(method, this=this, memo={})


def this_of(frame: Frame) -> Term:
    return next((outer.this for outer in frame.outward() if outer.this), THIS)


def _field_value(declaration: Declaration, use: Node, method: Frame) -> Term:
    start = member(this_of(method), declaration.name)
    initializer = method.owner.initializers().get(declaration.name) if method.owner else None
    if initializer and initializer.end_byte <= use.start_byte and method.parent:
        start = _as(
            expressions.type_of_declared(Found(declaration, method.enclosing_class or method)), initializer, method
        )
    return _after_writes(declaration, start, use, method)


# Assignments


def _after_writes(variable: Declaration, current: Term, use: Node, frame: Frame) -> Term:
    """A variable's value at a use, given the value that it starts with."""
    source = frame.source
    scope = frame.owner.node if frame.owner else None
    if scope is None or (frame.owner and frame.owner.kind == "macro"):
        return current
    writes = [write for write in flow.writes_in(source, scope, variable.name) if _changes(write, variable, frame)]
    if not writes:
        return current
    repeating = (*nodes.LOOPS, "lambda_expression")
    around = [node for node in nodes.ancestors(use) if node.type in repeating and not _declares(node, variable)]
    events: list[tuple[int, flow.Write, Node | None]] = []
    for write in writes:
        if source.exclusive(write.node.start_byte, use.start_byte):
            continue
        for region in around:  # a write that is repeated around the use reaches it from the round before
            later_in_lambda = region.type == "lambda_expression" and write.node.start_byte > region.start_byte
            if later_in_lambda or (
                nodes.contains(region, write.node) and not nodes.contains(field(region, "initializer"), write.node)
            ):
                events.append((_loop_start(region), write, region))
        is_update = any(nodes.contains(field(region, "update"), write.node) for region in around)
        if write.node.end_byte <= use.start_byte and not is_update:
            events.append((write.node.end_byte, write, None))
    here = flow.path_to(source, use)
    for position, write, region in sorted(events, key=lambda event: event[0]):
        if region and position <= use.start_byte:
            alone = (
                sum(
                    nodes.contains(field(region, "update"), other.node)
                    or nodes.contains(field(region, "body"), other.node)
                    for other in writes
                )
                == 1
            )
            changed = _counter(region, write, current, frame) if alone else None
            current = changed or _replaced(current, write.members, lambda old: _forgotten(variable, region, old, frame))  # noqa: B023
        elif not region:
            current = _written(variable, current, write, here, use, frame)
    return current


def _loop_start(region: Node) -> int:
    initializer = field(region, "initializer")
    return initializer.end_byte if initializer else region.start_byte


def _declares(region: Node, variable: Declaration) -> bool:
    """Whether each round of a loop, or each call of a lambda, has a variable of its own."""
    inside = region if region.type == "lambda_expression" else field(region, "body")
    return variable.item is None and nodes.contains(inside, variable.name_node)


def _changes(write: flow.Write, variable: Declaration, frame: Frame) -> bool:
    use = write.use
    while (
        use.type in ("field_expression", "subscript_expression", "parenthesized_expression")
        and nodes.text(field(use, "argument")) != "this"
    ):
        use = field(use, "argument") or use.named_children[0]
    if all(each.declaration is not variable for each in expressions.referred(use, frame)):
        return False
    if "*" in variable.indirection and write.members:
        return write.kind == "assignment" and write.members[0] != "[]"
    if write.kind not in ("argument", "method"):
        return True
    name = nodes.last_name(field(write.node, "function"))
    if name in library.FUNCTION_NAMES or name in nodes.NAMED_CASTS or _READS_ONLY.fullmatch(name):
        return False
    callee = field(write.node, "function")
    if callee is None or callee.type in ("call_expression", "primitive_type"):
        return False
    functions = [inside.owner for inside in expressions.callees(write.node, frame) if inside.owner]
    if write.kind == "method":
        return any(
            not each.source.is_cutlass or nodes.text(each.type) == "void"
            for each in functions
            if not each.specifiers & {"const method", "static"}
        )
    position = nodes.arguments(write.node).index(write.use)
    receivers = [each.parameters[position] for each in functions if position < len(each.parameters)]
    if receivers:
        return any("&" in each.indirection and "const" not in each.specifiers for each in receivers)
    is_local_scalar = variable.kind == "variable" and not variable.item
    return is_local_scalar and names.type_named(callee, frame).kind == "unknown"


def _forgotten(variable: Declaration, cause: Node, old: Term, frame: Frame) -> Term:
    unknown = Symbol("unknown", (variable, cause, frame, old), variable.name, variable.span, inputs=(old,))
    if (
        isinstance(old, Symbol)
        and old.origin == "unknown"
        and old.inputs
        and isinstance(old.key, tuple)
        and old.key[:2] == (variable, cause)
    ):
        return old
    declared = expressions.type_of_declared(Found(variable, frame)) if not variable.item else None
    return converted(unknown, declared) if declared and declared.kind == "integer" else unknown


def _replaced(whole: Term, path: tuple[str, ...], change: Callable[[Term], Term]) -> Term:
    if not path or path[0] == "[]":
        return change(whole)
    return terms.with_member(whole, path[0], _replaced(member(whole, path[0]), path[1:], change))


def _step(write: flow.Write, frame: Frame) -> Term | None:
    """How much `++`, `--`, `+=` or `-=` adds."""
    op = nodes.operator(write.node) if write.kind == "assignment" else ""
    amount = ONE if op in ("++", "--") else value(field(write.node, "right"), frame) if op in ("+=", "-=") else None
    return amount if amount is None or op[0] == "+" else apply("-", ZERO, amount)


def _counter(loop: Node, write: flow.Write, first: Term, frame: Frame) -> Term | None:
    """The value of a `for` loop's counter: its first value, plus a step for each iteration."""
    step = _step(write, frame) if nodes.contains(field(loop, "update"), write.node) and not write.members else None
    if step is None:
        return None
    name = nodes.text(write.use)
    key = (_counter, loop)
    if key not in frame.memo:
        frame.memo[key] = Symbol("iteration", (loop, frame), name, frame.source.span(loop), low=0)
    iteration: Symbol = frame.memo[key]
    iteration.reaches_last = not re.search(r"\b(?:break|return|goto)\b", nodes.text(loop))
    test = nodes.unwrapped(field(loop, "condition") or loop)
    op, sides = nodes.operator(test, frame.source.raw), [field(test, "left"), field(test, "right")]
    if nodes.text(sides[1]) == name and op in terms.MIRRORED:
        op, sides = terms.MIRRORED[op], sides[::-1]
    if (
        iteration.last is None
        and nodes.text(sides[0]) == name
        and name not in nodes.words(sides[1])
        and op in terms.NEGATED
    ):
        limit = value(sides[1], frame)
        falls = isinstance(step, Const) and step.value < 0
        if op in ((">", ">=") if falls else ("<", "<=")) or (op == "!=" and step in (ONE, Const(-1))):
            distance = apply("-", first, limit) if falls else apply("-", limit, first)
            iteration.last = apply(
                "/", apply("-", distance, Const("=" not in op or op == "!=")), apply("-", ZERO, step) if falls else step
            )
    return apply("+", first, apply("*", step, iteration))


def _written(variable: Declaration, current: Term, write: flow.Write, here: flow.Path, use: Node, frame: Frame) -> Term:
    regions = [node for node in nodes.ancestors(write.node) if node.type in (*nodes.LOOPS, "lambda_expression")]
    regions = [
        node
        for node in regions
        if not nodes.contains(node, use) and not nodes.contains(field(node, "initializer"), write.node)
    ]
    there = flow.path_to(frame.source, regions[-1] if regions else write.node).beyond(here)
    if any(test._replace(outcome=not test.outcome) in here.tests for test in there.tests):
        return current

    def change(old: Term) -> Term:
        if "[]" in write.members:
            return _forgotten(variable, write.node, old, frame)
        new = None
        if regions and regions[0].type == "for_statement" and len(regions) == 1 and (step := _step(write, frame)):
            taken = condition_of(
                flow.path_to(frame.source, write.node).beyond(
                    flow.path_to(frame.source, field(regions[0], "body") or write.node)
                ),
                frame,
            )
            new = apply("+", old, Term("sum", (select(taken, step, ZERO),)))
        elif not regions:
            new = _assigned(variable, old, write, frame)
        is_conditional = any(
            start <= write.node.start_byte < end and not start <= use.start_byte < end
            for group in frame.source.prepared.conditionals
            for start, end in group
        )
        taken = (
            Symbol("build", write.node, variable.name, frame.source.span(write.node), 0, 1) if is_conditional else TRUE
        )
        return select(
            apply("&&", taken, condition_of(there, frame)), new or _forgotten(variable, write.node, old, frame), old
        )

    return _replaced(current, write.members, change)


def _assigned(variable: Declaration, old: Term, write: flow.Write, frame: Frame) -> Term | None:
    node = write.node
    if write.kind == "asm":
        return library.special_register(frame.source.string(field(node, "assembly_code") or node))
    if write.kind == "method":
        entered = expressions.callees(node, frame)
        return object_after(entered[0], old) if len(entered) == 1 else None
    if write.kind != "assignment":
        return None
    if step := _step(write, frame):
        return apply("+", old, step)
    op, right = nodes.operator(node)[:-1], field(node, "right")
    if right is None or (op and op not in terms.BINARY):
        return None
    return (
        apply(op, old, value(right, frame))
        if op
        else _as(expressions.type_of(field(node, "left"), frame), right, frame)
    )


# Calls


def _call(node: Node, frame: Frame) -> Term | None:
    if cast := _cast(node, frame):
        return cast
    callee, given = field(node, "function"), nodes.arguments(node)
    if callee is None:
        return None
    callee = nodes.unwrapped(callee)
    name, template = nodes.name_parts(callee)[-1]
    if name == "__shfl_sync" and len(given) > 2:  # a broadcast; its value is that of some thread of the same warp
        return value(given[1], frame)
    receiver = value(field(callee, "argument"), frame) if callee.type == "field_expression" else None
    if known := _library_call(callee, receiver, template, given, frame):
        return known
    if receiver is None and ((named := names.type_named(callee, frame)).kind != "unknown" or name == "dim3"):
        return constructed(named, given, frame)
    entered = expressions.callees(node, frame)
    bodies = [inside.owner.body for inside in entered if inside.owner]
    is_accessor = isinstance(receiver, Symbol) and bool(given)
    if 0 < len(bodies) <= 2 and all(body and body.end_byte - body.start_byte < _LARGEST_INLINED for body in bodies):
        results = [result(with_this(inside, receiver or this_of(frame))) for inside in entered]
        is_followed = not is_accessor or all(symbol.origin != "unknown" for each in results for symbol in each.symbols)
        if is_followed and (len(set(results)) == 1 or entered[0].site):
            return _either(results, callee, frame)
    passed = tuple(value(each, frame) for each in given)
    return _element(receiver, name, passed, node, frame) if receiver else _opaque(node, frame, *passed)


def _library_call(
    callee: Node, receiver: Term | None, template: list[Node] | None, given: list[Node], frame: Frame
) -> Term | None:
    *qualifier, name = (part for part, _ in nodes.name_parts(callee))
    if receiver:
        is_own = (
            any(not each.declaration.source.is_cutlass for each in expressions.referred(callee, frame))
            if name in ("m", "n", "k", "div", "divide")
            else True
        )
        return None if is_own else library.method(receiver, name, [value(each, frame) for each in given])
    if name not in library.FUNCTION_NAMES or frame.source.macros(name):
        return None
    is_library = qualifier[:1] in (["cute"], ["std"], ["cutlass"], ["cuda"])
    if not is_library and (
        names.in_scopes(name, callee, frame) or namespace_members(tuple(qualifier), name, frame, with_cutlass=False)
    ):
        return None
    positions = [value(each, frame) for each in template or [] if name in ("get", "shape", "size")]
    return library.function(name, positions, [value(each, frame) for each in given])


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
            return _opaque(function.name_node, inside, *(value(*argument) for argument in inside.arguments.values()))
        taken = condition_of(flow.path_to(inside.source, statement)._replace(exits=()), inside)
        if in_branch:
            taken = apply("&&", taken, Symbol("build", statement, function.name, function.span, 0, 1))
        folded = select(taken, _as(returned, statement.named_children[0], inside), folded)
    return _opaque(function.name_node, inside) if folded == UNSET else folded


def _temporary(node: Node, frame: Frame) -> Term | None:
    named, listed = field(node, "type"), field(node, "value")
    name, given = nodes.name_parts(named)[-1] if named else ("", None)
    if re.fullmatch(r"_\d+", name):  # CuTe's compile-time integers
        return Const(int(name[1:]))
    if name in ("Int", "C") and given:
        return value(given[0], frame)
    target = names.type_named(named, frame)
    if target.kind == "unknown" and target.declaration and not children(listed):
        return _free(target.declaration, frame)
    return _as(target, listed, frame) if listed and (children(listed) or target.kind != "unknown") else None


_LOWER: dict[str, Callable[[Node, Frame], Term | None]] = {
    **dict.fromkeys([*nodes.NAMES, "type_descriptor", "parameter_declaration"], _name),
    "number_literal": _literal,
    **dict.fromkeys(nodes.STRINGS, lambda node, frame: TRUE),  # as in `assert(x && "text")`
    "true": lambda node, frame: TRUE,
    "false": lambda node, frame: FALSE,
    "binary_expression": _binary,
    "unary_expression": _unary,
    "conditional_expression": _conditional,
    "cast_expression": _cast,
    "sizeof_expression": _size,
    "field_expression": _field,
    "subscript_expression": _subscript,
    "initializer_list": _braces,
    "call_expression": _call,
    "compound_literal_expression": _temporary,
    "this": lambda node, frame: this_of(frame),
}
