"""The type of an expression, and the function that a call reaches."""

from __future__ import annotations

from functools import partial

from cutlint.cxx import clang, names, slices
from cutlint.cxx.clang import Integer
from cutlint.cxx.declarations import Declaration, declared_in, lambda_function
from cutlint.cxx.frames import MAX_DEPTH, UNKNOWN_TYPE, Expression, Found, Frame, Type
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.source import Source, remembered

LAUNCH_VARIABLES = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_BOOL, _INT = Type("integer", "bool"), Type("integer", "int")
_LOGICAL = frozenset(["<", "<=", ">", ">=", "==", "!=", "&&", "||", "!"])


def type_of(node: Node | None, frame: Frame) -> Type:
    if node is None:
        return UNKNOWN_TYPE
    key = (type_of, node)
    if key not in frame.memo:
        frame.memo[key] = UNKNOWN_TYPE
        frame.memo[key] = _type_of(nodes.unwrapped(node), frame)
    found: Type = frame.memo[key]
    return found


def integer_of(node: Node | None, frame: Frame) -> Integer | None:
    """The width and sign of an integer expression."""
    return slices.integer_type(type_of(node, frame))


def type_of_declared(found: Found) -> Type:
    declaration, frame, _ = found
    if declaration.kind == "enumerator" and declaration.parent:
        return Type("enum", declaration.parent.name, declaration.parent, frame)
    if declaration.type is None or nodes.text(declaration.type) == "auto":
        if argument := frame.arguments.get(declaration):
            return type_of(*argument)
        return type_of(declaration.initializer, frame) if declaration.position is None else UNKNOWN_TYPE
    return names.with_indirection(names.type_named(declaration.type, frame), declaration.indirection)


def _type_of(node: Node, frame: Frame) -> Type:
    kind = node.type
    if cast := nodes.cast_parts(node):
        return names.type_named(cast[0], frame)
    if kind == "number_literal":
        literal = nodes.text(node).lower()
        return _INT if literal.isdecimal() and len(literal) < 10 else _computed(literal)
    if kind in ("true", "false") or nodes.operator(node) in _LOGICAL:
        return _BOOL
    if kind in ("sizeof_expression", "alignof_expression"):
        return Type("integer", "size_t")
    if kind in ("type_descriptor", "parameter_declaration"):  # an argument that was parsed as a type
        return type_of(field(node, "type"), frame)
    if kind in nodes.NAMES:
        return _type_of_name(node, frame)
    if kind == "this" and (inside := frame.enclosing_class) and inside.owner:
        return Type("pointer", "this", element=Type("class", inside.owner.name, inside.owner, inside))
    if kind == "field_expression":
        if nodes.text(field(node, "argument")) in LAUNCH_VARIABLES:
            return Type("integer", "unsigned")
        return _common([type_of_declared(each) for each in referred(node, frame)])
    if kind == "call_expression":
        return _type_of_call(node, frame)
    if kind == "compound_literal_expression":
        return names.type_named(field(node, "type"), frame)
    if kind == "binary_expression":
        return _arithmetic(
            nodes.operator(node), type_of(field(node, "left"), frame), type_of(field(node, "right"), frame)
        )
    if kind == "conditional_expression":
        arms = [type_of(field(node, arm), frame) for arm in ("consequence", "alternative")]
        return arms[0] if arms[0] == arms[1] else _arithmetic("+", *arms)
    operand = type_of(field(node, "argument") or field(node, "left"), frame)
    if kind == "pointer_expression" and nodes.operator(node) == "&":
        return names.with_indirection(operand, "*")
    if kind in ("subscript_expression", "pointer_expression"):
        return operand.element or UNKNOWN_TYPE
    return _arithmetic("+", operand, _INT) if kind == "unary_expression" else operand


def _type_of_name(node: Node, frame: Frame) -> Type:
    macros = list(names.expansions(nodes.text(node), node, frame))
    if macros:
        return _common([type_of(inside.owner.body, inside) for inside in macros if inside.owner])
    return _common([type_of_declared(each) for each in names.resolve(node, frame)])


def _type_of_call(call: Node, frame: Frame) -> Type:
    callee, given = field(call, "function"), nodes.arguments(call)
    if nodes.last_name(callee).startswith("__shfl") and len(given) > 1:
        return _arithmetic("+", type_of(given[1], frame), _INT)
    if callee and callee.type != "field_expression" and (named := names.type_named(callee, frame)).kind != "unknown":
        return named
    results = []
    for inside in (entered := callees(call, frame)):
        function = inside.owner
        if function and function.type and nodes.text(function.type) != "auto":
            results.append(type_of_declared(Found(function, inside)))
        elif len(entered) > 2:
            return UNKNOWN_TYPE
        elif function:
            returned = [
                each.named_children[0]
                for each in nodes.descendants(function.body, ["return_statement"])
                if each.named_children
            ]
            results.append(type_of(function.body if function.kind == "macro" else next(iter(returned), None), inside))
    return _common(results)


def _common(types: list[Type]) -> Type:
    return types[0] if types and all(other == types[0] for other in types) else UNKNOWN_TYPE


def _computed(expression: str) -> Type:
    integer = clang.integer_of(expression)
    return Type("integer", integer.name) if integer else UNKNOWN_TYPE


def _arithmetic(operator: str, left: Type, right: Type) -> Type:
    if (left.kind == "pointer") != (right.kind == "pointer"):
        return left if left.kind == "pointer" else right
    first, second = slices.integer_type(left), slices.integer_type(right)
    if first is None or second is None:
        return UNKNOWN_TYPE
    return _computed(f"({first.name})1 {operator if operator in ('<<', '>>') else '+'} ({second.name})1")


def referred(node: Node, frame: Frame) -> list[Found]:
    """What a name or a member access refers to."""
    if node.type != "field_expression":
        return names.resolve(node, frame) if node.type in nodes.NAMES else []
    receiver = type_of(field(node, "argument"), frame)
    return names.members_of(receiver.element or receiver, nodes.last_name(node))


def uses_of(function: Declaration, source: Source) -> list[Expression]:
    """Where a file names a function, and where it uses that name for something that cannot be resolved."""
    by_home = _uses_by_home(source, function.name)
    return [*by_home.get(_home(function), []), *by_home.get(None, [])]


def _home(declaration: Declaration) -> object:
    """The class or namespace of a function, which its overloads and its prototype share."""
    around = names.frame_of(declaration.source, declaration)
    owner = around.enclosing_class
    return owner.owner if owner else around.block.namespace


@remembered
def _uses_by_home(source: Source, name: str) -> dict[object, list[Expression]]:
    found: dict[object, list[Expression]] = {}
    for use in names.uses(source, name):
        meant = [each.declaration for each in referred(nodes.whole_name(use.node), use.frame)]
        for home in dict.fromkeys(map(_home, meant)) or [None]:
            found.setdefault(home, []).append(use)
    return found


def callees(call: Node, frame: Frame) -> list[Frame]:
    """The frames that a call may enter, with its arguments bound: one, unless the overload cannot be decided."""
    key = (callees, call)
    if key not in frame.memo:
        frame.memo[key] = []
        callee = field(call, "function")
        if callee and frame.depth <= MAX_DEPTH:
            given = nodes.arguments(call)
            macros = (
                list(names.expansions(nodes.text(callee), call, frame, given)) if callee.type == "identifier" else []
            )
            frame.memo[key] = macros or enter(
                referred(nodes.unwrapped(callee), frame), nodes.name_parts(callee)[-1][1], given, frame
            )
    found: list[Frame] = frame.memo[key]
    chosen = frame.instance.callees.get(call.byte_range) if frame.instance else None
    return [each for each in found if each.owner and each.owner.name_node.start_byte == chosen] or found


def constructors(of: Type, given: list[Node], frame: Frame) -> list[Frame]:
    """The constructors that these arguments may select."""
    if of.kind != "class" or of.frame is None or of.declaration is None or frame.depth > MAX_DEPTH:
        return []
    declared = declared_in(of.frame.source, of.frame.block, of.declaration.name)
    return enter([Found(each, of.frame) for each in declared], None, given, frame)


def enter(overloads: list[Found], template: list[Node] | None, given: list[Node], user: Frame) -> list[Frame]:
    """Bind arguments to each overload that may be the one called."""
    frames: list[Frame] = []
    for declaration, around, _ in overloads:
        if declaration.source.is_cutlass and around.block.namespace[:1] == ("cute",):
            continue  # CuTe is template metaprogramming with dozens of overloads; `library` knows its integer helpers
        initializer = declaration.initializer
        if declaration.kind == "variable" and initializer and initializer.type == "lambda_expression":
            function = lambda_function(declaration.source, initializer)
            inside = Frame(function.source, around.block, function, around, initializer)
        elif declaration.kind == "function" and (defined := _definition(declaration, overloads)):
            function = defined
            inside = Frame(function.source, around.block, function, around)
        else:
            continue
        parameters = declaration.parameters if declaration.kind == "function" else function.parameters
        if not _accepts(parameters, len(given)) or len(template or []) > len(function.template):
            continue
        if any(earlier.owner is function for earlier in frames):
            continue
        if function in user.calls:
            continue  # recursion is not followed; libclang evaluates it where it is constant
        inside.depth, inside.calls = user.depth + 1, (*user.calls, function)
        names.bind(inside, function.parameters, [Expression(node, user) for node in given])
        _bind_template(inside, function, [Expression(node, user) for node in template or []])
        frames.append(inside)
    return _best_overloads(frames, [_argument_type(node, user) for node in given]) if len(frames) > 1 else frames


def _definition(function: Declaration, overloads: list[Found]) -> Declaration | None:
    """The function itself, or a method's definition outside its class; None if another overload defines it."""
    if function.body or function.item is None:
        return function
    block = function.item.block
    others = (
        declared_in(function.source, function.source.outline, function.name)
        if block.is_class
        else [each.declaration for each in overloads]
    )
    signature = [nodes.compact(parameter.type) for parameter in function.parameters]
    for other in others:
        owner = [part for part, _ in nodes.name_parts(other.name_node)][-2:-1]
        if other.body and [nodes.compact(parameter.type) for parameter in other.parameters] == signature:
            if not block.is_class:
                has_defaults = any(parameter.initializer for parameter in function.parameters)
                return other if has_defaults else None
            if owner == [block.name]:
                return other
    return function


def _accepts(parameters: list[Declaration], count: int) -> bool:
    packs = [each for each in parameters if "variadic" in each.node.type]
    required = sum(each.initializer is None for each in parameters) - len(packs)
    return required <= count and (bool(packs) or count <= len(parameters))


def _bind_template(inside: Frame, function: Declaration, given: list[Expression]) -> None:
    names.bind(inside, function.template, given)
    for parameter in function.template[len(given) :]:
        for user in function.parameters:
            if parameter.name in nodes.words(user.type):
                inside.arguments.pop(parameter, None)
            if nodes.text(user.type) == parameter.name and (argument := inside.arguments.get(user)):
                inside.deduced.setdefault(parameter, partial(_deduced, argument, user.indirection))


def _deduced(argument: Expression, indirection: str) -> Type:
    passed = type_of(*argument)
    return passed.element or UNKNOWN_TYPE if "*" in indirection else passed


def _argument_type(node: Node, frame: Frame) -> Type:
    """Arithmetic on unknown operands is taken to give an integer: it cannot give an enum."""
    found = type_of(node, frame)
    return _INT if found.kind == "unknown" and nodes.unwrapped(node).type == "binary_expression" else found


def _best_overloads(frames: list[Frame], passed: list[Type]) -> list[Frame]:
    """Let libclang choose among stand-ins for the overloads, by the positions at which they differ."""
    signatures = [
        [type_of_declared(Found(parameter, frame)) for parameter in frame.owner.parameters[: len(passed)]]
        for frame in frames
        if frame.owner
    ]
    if any(len(signature) != len(passed) for signature in signatures):
        return frames
    positions = [at for at in range(len(passed)) if len({signature[at] for signature in signatures}) > 1]
    stand_ins: dict[object, str] = {}

    def spell(of: Type) -> str:
        if of.kind in ("integer", "builtin"):
            return of.name
        if of.kind == "pointer":
            return "void*"
        keyword = (
            "struct"
            if of.kind == "class" or not of.declaration
            else "enum class"
            if of.declaration.specifiers
            else "enum"
        )
        return stand_ins.setdefault(of.declaration, f"{keyword} Type{len(stand_ins)}").split()[-1]

    if not positions or any(types[at].kind == "unknown" for types in (passed, *signatures) for at in positions):
        return frames
    overloads = [
        f"char (&chosen({', '.join(spell(signature[at]) for at in positions)}))[{number + 1}];"
        for number, signature in enumerate(signatures)
    ]
    question = f"sizeof(chosen({', '.join(f'made<{spell(passed[at])}>()' for at in positions)}))"
    types = "".join(f"{stand_in} {{}};" for stand_in in stand_ins.values())
    (answer,) = clang.ask(f"{types} template <class T> T made(); {' '.join(overloads)}", question)
    return [frames[answer.value - 1]] if answer else frames
