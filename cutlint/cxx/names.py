"""Name lookup, by scope and through the include graph."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cutlint.cxx.declarations import (
    Declaration,
    declared_by_item,
    declared_by_statement,
    declared_in,
    lambda_function,
)
from cutlint.cxx.frames import MAX_DEPTH, UNKNOWN_TYPE, Expression, Found, Frame, Type, frame_of_block
from cutlint.cxx.namespaces import is_namespace, namespace_members
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.source import Source, remembered

Parts = list[tuple[str, list[Node] | None]]

_INTEGER = re.compile(
    r"(?:(?:unsigned|signed|long|short|int|char|bool)\s*)+|u?int(?:8|16|32|64|ptr)_t|s?size_t|ptrdiff_t|uint"
)
_BUILTIN = re.compile(r"float[24]?|double2?|void|(?:__)?half2?|(?:__)?nv_bfloat162?|u?int[24]")
_BLOCKS = ("compound_statement", "case_statement")
_HEADED = ("if_statement", "switch_statement", "while_statement")
_SCOPES = frozenset([*_BLOCKS, *_HEADED, "for_statement", "for_range_loop", "lambda_expression"])


def resolve(node: Node, frame: Frame) -> list[Found]:
    """The declarations that a name may refer to: several for overloads, or for one in each branch of an `#if`."""
    key = (resolve, node)
    if key not in frame.memo:
        frame.memo[key] = []  # what a name that is defined through itself gets
        frame.memo[key] = _resolve(nodes.name_parts(node), node, frame)
    found: list[Found] = frame.memo[key]
    return found


def _resolve(parts: Parts, at: Node, frame: Frame) -> list[Found]:
    if not parts:
        return []
    name = parts[-1][0]
    if len(parts) == 1:
        found = in_scopes(name, at, frame) or namespace_members((), name, frame)
    elif not in_scopes(parts[0][0], at, frame) and is_namespace(frame.source, parts[-2][0]):
        found = namespace_members(tuple(part for part, _ in parts[:-1]), name, frame)
    else:
        found = members_of(_type_of_name(parts[:-1], at, frame), name)
    return [target for each in found for target in _through_using(each)]


def _through_using(found: Found) -> list[Found]:
    declaration = found.declaration
    return resolve(declaration.type, found.frame) if declaration.kind == "using" and declaration.type else [found]


def in_scopes(name: str, at: Node, frame: Frame) -> list[Found]:
    """Look a name up in the functions and classes around its use."""
    for current in frame.outward():
        owner = current.owner
        found: list[Declaration] = []
        if owner and owner.kind == "function":
            found = _locals(name, at, current.source, owner)
        if owner and not found:
            found = [parameter for parameter in (*owner.parameters, *owner.template) if parameter.name == name]
        if found:
            return [Found(declaration, current, at) for declaration in found]
        if owner and owner.kind == "class":
            if owner.name == name and current.parent:
                return [Found(owner, current.parent)]
            if inside := _class_members(current, name):
                return [each._replace(use=at) for each in inside]
    return []


def _locals(name: str, at: Node, source: Source, function: Declaration) -> list[Declaration]:
    for scope, declared in _scopes_around(source, at):
        if not nodes.contains(function.node, scope) or scope == function.node:
            break
        if name not in declared:
            continue
        visible = [
            declaration
            for declaration in declared[name]
            if declaration.name_node.start_byte <= at.start_byte
            and not source.exclusive(declaration.name_node.start_byte, at.start_byte)
        ]
        if visible:
            return visible
    return []


@remembered
def _scopes_around(source: Source, node: Node) -> tuple[tuple[Node, dict[str, list[Declaration]]], ...]:
    """The scopes above a node that declare something, innermost first."""
    parent = node.parent
    if parent is None:
        return ()
    outer = _scopes_around(source, parent)
    return ((parent, _declared_in_scope(source, parent)), *outer) if parent.type in _SCOPES else outer


@remembered
def _declared_in_scope(source: Source, scope: Node) -> dict[str, list[Declaration]]:
    found: list[Declaration] = []
    statements: list[Node | None] = []
    if scope.type in _BLOCKS:
        statements += scope.named_children
    elif scope.type in _HEADED:
        statements += children(field(scope, "condition"))
    elif scope.type in ("for_statement", "for_range_loop"):
        statements += [field(scope, "initializer"), scope]
    elif scope.type == "lambda_expression":
        function = lambda_function(source, scope)
        found += function.parameters + function.template
    found += [each for statement in statements if statement for each in declared_by_statement(source, statement)]
    by_name: dict[str, list[Declaration]] = {}
    for declaration in found:
        by_name.setdefault(declaration.name, []).append(declaration)
    return by_name


def members_of(owner: Type, name: str) -> list[Found]:
    """The members of a class, or the enumerators of an enum, with this name."""
    if owner.kind == "enum" and owner.declaration and owner.frame:
        return [Found(entry, owner.frame) for entry in owner.declaration.parameters if entry.name == name]
    found = _class_members(owner.frame, name) if owner.kind == "class" and owner.frame else []
    return [target for each in found for target in _through_using(each)]


def _class_members(frame: Frame, name: str) -> list[Found]:
    own = [each for each in declared_in(frame.source, frame.block, name) if not each.is_constructor]
    if own:
        return [Found(declaration, frame) for declaration in own]
    return next((found for base in bases(frame) if base.frame and (found := _class_members(base.frame, name))), [])


def bases(frame: Frame) -> list[Type]:
    """The base classes of a class. One that cannot be resolved has the kind "unknown"."""
    if bases not in frame.memo and frame.owner:
        frame.memo[bases] = []
        clauses = [child for child in frame.owner.node.named_children if child.type == "base_class_clause"]
        named = [node for clause in clauses for node in clause.named_children if node.type in nodes.NAMES]
        types = [type_named(node, frame) for node in named]
        frame.memo[bases] = [base for base in types if not _derives_from(base, frame)]
    found: list[Type] = frame.memo.get(bases, [])
    return found


def _derives_from(derived: Type, frame: Frame) -> bool:
    inside = derived.frame if derived.kind == "class" else None
    return inside is not None and (inside is frame or any(_derives_from(base, frame) for base in bases(inside)))


def type_named(node: Node | None, frame: Frame) -> Type:
    """The type that a piece of syntax names."""
    if node is None:
        return UNKNOWN_TYPE
    key = (type_named, node)
    if key not in frame.memo:
        frame.memo[key] = UNKNOWN_TYPE
        frame.memo[key] = _type_named(node, frame)
    found: Type = frame.memo[key]
    return found


def _type_named(node: Node, frame: Frame) -> Type:
    if node.type == "type_descriptor":
        return with_indirection(type_named(field(node, "type"), frame), nodes.text(field(node, "declarator")))
    if node.type.endswith("_specifier") and (name := field(node, "name")):
        return type_named(name, frame)
    spelled = " ".join(nodes.text(node).split())
    plain = re.sub(r"^(?:::)?(?:(?:cuda::)?std|cute)::", "", spelled)
    if _INTEGER.fullmatch(plain):
        return Type("integer", plain)
    if _BUILTIN.fullmatch(plain):
        return Type("builtin", plain)
    if node.type not in (*nodes.NAMES, "dependent_type", "namespace_identifier"):
        return Type("unknown", spelled)
    return _type_of_name(nodes.name_parts(node), node, frame)


def with_indirection(base: Type, declarator: str) -> Type:
    for _ in range(declarator.count("*") + declarator.count("[")):
        base = Type("pointer", f"{base.name}*", element=base)
    return base


def _type_of_name(parts: Parts, at: Node, frame: Frame) -> Type:
    name, given = parts[-1] if parts else ("", None)
    unknown = Type("unknown", "::".join(part for part, _ in parts))
    found = [each for each in _resolve(parts, at, frame) if each.declaration.kind != "function"]
    if len(found) > 1:
        found = _choose_specialisation(found, given)
    if not found and len(parts) > 1 and in_scopes(parts[0][0], at, frame):
        scope = _type_of_name(parts[:-1], at, frame)  # so that two spellings of one dependent type are equal
        return Type("unknown", f"{scope.name}::{name}") if scope.name else unknown
    if len(found) != 1 or frame.depth > MAX_DEPTH:
        return unknown
    declaration, around, _ = found[0]
    if declaration.kind == "enum":
        return Type("enum", name, declaration, around)
    if declaration.kind == "alias":
        target = type_named(declaration.type, instance(found[0], given, frame))
        return with_indirection(target, declaration.indirection)
    if declaration.kind == "class" and declaration.item and declaration.item.inner:
        own = next((outer for outer in frame.outward() if outer.owner is declaration), None)
        return Type("class", name, declaration, own if own and given is None else instance(found[0], given, frame))
    if argument := around.arguments.get(declaration):
        return type_named(*argument)
    return unknown._replace(declaration=declaration if declaration.kind == "template_type" else None)


def _choose_specialisation(found: list[Found], given: list[Node] | None) -> list[Found]:
    """Of a class template's definitions, the one that literal arguments select; all of them if that is unclear."""
    if given is None or any(node.type not in ("number_literal", "true", "false") for node in given):
        return found
    patterns = [nodes.name_parts(each.declaration.name_node)[-1][1] for each in found]
    if any(pattern and each.declaration.template for each, pattern in zip(found, patterns, strict=True)):
        return found
    spelled = [nodes.compact(node) for node in given]
    exact = [
        each for each, pattern in zip(found, patterns, strict=True) if [*map(nodes.compact, pattern or [])] == spelled
    ]
    return exact or [each for each, pattern in zip(found, patterns, strict=True) if not pattern]


def instance(found: Found, given: list[Node] | None, user: Frame) -> Frame:
    """The frame inside a class, alias or variable, with the template arguments that `user` gives it."""
    declaration, around, _ = found
    inner = declaration.item.inner if declaration.item and declaration.kind == "class" else None
    if not declaration.template and inner is None:
        return around
    if not declaration.template and inner and not any(outer.arguments for outer in around.outward()):
        return frame_of_block(declaration.source, inner)
    frame = Frame(declaration.source, inner or around.block, declaration, around, depth=user.depth + 1)
    if given is not None and nodes.name_parts(declaration.name_node)[-1][1] is None:
        bind(frame, declaration.template, [Expression(node, user) for node in given])
    return frame


def bind(frame: Frame, parameters: list[Declaration], given: list[Expression]) -> None:
    """Give a frame its arguments, and the defaults of the parameters that are left."""
    for position, parameter in enumerate(parameters):
        if "variadic" in parameter.node.type or any(
            "pack_expansion" in each.node.type for each in given[: position + 1]
        ):
            return
        if position < len(given):
            frame.arguments[parameter] = given[position]
        elif parameter.initializer:
            frame.arguments[parameter] = Expression(parameter.initializer, frame)


@remembered
def frame_of(source: Source, declaration: Declaration) -> Frame:
    """The frame inside a declaration at namespace or class scope, with nothing known about its arguments."""
    block = declaration.item.block if declaration.item else source.outline
    around = frame_of_block(source, block)
    parts = nodes.name_parts(declaration.name_node)
    if declaration.kind == "function" and len(parts) > 1:  # a method that is defined outside its class
        owner = _type_of_name([(part, None) for part, _ in parts[:-1]], declaration.name_node, around)
        if owner.declaration and owner.declaration.item and owner.declaration.item.inner:
            around = frame_of_block(owner.declaration.source, owner.declaration.item.inner)
    return (
        Frame(source, block, declaration, around) if declaration.kind == "function" or declaration.template else around
    )


def expression_at(source: Source, start: int, end: int) -> Expression | None:
    """The smallest node around these bytes, with its frame. This parses the declaration that they are in."""
    item = source.outline.item_at(start)
    node = source.tree(item).descendant_for_byte_range(start, end) if item and item.start <= start else None
    if item is None or node is None:
        return None
    holders = [each for each in declared_by_item(source, item) if nodes.contains(each.node, node)]
    return Expression(node, frame_of(source, holders[0]) if holders else frame_of_block(source, item.block))


def uses(source: Source, word: str, start: int = 0, end: int | None = None) -> Iterator[Expression]:
    """Each place where a word stands in code."""
    for offset in source.find(word, start, end):
        if found := expression_at(source, offset, offset + len(word)):
            yield found
