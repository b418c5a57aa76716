"""The declared type of an expression, for the rules that judge syntax. It follows no call."""

from __future__ import annotations

from cutlint.cxx import names, types
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import UNKNOWN_TYPE, Found, Frame, Type
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field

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


def integer_type(of: Type) -> types.Integer | None:
    """The width and sign of an integer type, or of the one under an enum."""
    if of.kind == "enum" and of.declaration and of.frame:
        return integer_type(names.type_named(of.declaration.type, of.frame)) or types.integer_of(types.INT)
    known = types.builtin(of.name) if of.kind == "integer" else None
    return types.integer_of(known) if known else None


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
        literal = types.literal(nodes.text(node).lstrip("+-"))
        return Type("integer", literal[1].key.name) if literal else UNKNOWN_TYPE
    if kind in ("true", "false") or nodes.operator(node) in _LOGICAL:
        return _BOOL
    if kind in ("sizeof_expression", "alignof_expression"):
        return Type("integer", "size_t")
    if kind in ("type_descriptor", "parameter_declaration"):  # an argument that was parsed as a type
        return type_of(field(node, "type"), frame)
    if kind in nodes.NAMES:
        return _common([type_of_declared(each) for each in names.resolve(node, frame)])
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


def _type_of_call(call: Node, frame: Frame) -> Type:
    callee, given = field(call, "function"), nodes.arguments(call)
    if nodes.last_name(callee).startswith("__shfl") and len(given) > 1:
        return _arithmetic("+", type_of(given[1], frame), _INT)
    if callee and callee.type != "field_expression" and (named := names.type_named(callee, frame)).kind != "unknown":
        return named
    overloads = [each for each in (referred(callee, frame) if callee else []) if each.declaration.kind == "function"]
    fitting = [each for each in overloads if len(each.declaration.parameters) >= len(given)]
    return _common([type_of_declared(Found(each, names.frame_of(each.source, each))) for each, _, _ in fitting])


def _common(found: list[Type]) -> Type:
    return found[0] if found and all(other == found[0] for other in found) else UNKNOWN_TYPE


def _arithmetic(operator: str, left: Type, right: Type) -> Type:
    if (left.kind == "pointer") != (right.kind == "pointer"):
        return left if left.kind == "pointer" else right
    first, second = integer_type(left), integer_type(right)
    if first is None or second is None:
        return UNKNOWN_TYPE
    return Type(
        "integer", (types.promoted(first) if operator in ("<<", ">>") else types.common(first, second)).key.name
    )


def referred(node: Node, frame: Frame) -> list[Found]:
    """What a name or a member access refers to."""
    if node.type != "field_expression":
        return names.resolve(node, frame) if node.type in nodes.NAMES else []
    receiver = type_of(field(node, "argument"), frame)
    return names.members_of(receiver.element or receiver, nodes.last_name(node))


def assignments_to(name: str, function: Declaration) -> list[Node]:
    """The assignments, increments and decrements in a function that have this name as their target."""
    found = nodes.descendants(function.body, ("assignment_expression", "update_expression"))
    return [each for each in found if nodes.text(field(each, "left") or field(each, "argument")) == name]
