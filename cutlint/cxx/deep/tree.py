"""Reads a body into a tree of what is written in it, with each constant's value and each call's target.

libclang folds an expression by skipping what it cannot evaluate: `(sync(), 3)` is 3, and a constexpr function that
adds an unknown to its result gives the result without it. So it is asked only where all the parts are constant.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cutlint.cxx.deep import libclang as c
from cutlint.cxx.deep.libclang import Cursor, Type, api
from cutlint.cxx.deep.oracle import Extent
from cutlint.cxx.deep.sources import File

_MOST_DEPTH = 200  # within Python's limit, at three frames for each
_COMMA = 33
_RUN_TIME = frozenset((c.THIS, c.LAMBDA, 121, 133, 134, 135))  # also `({ })`, `throw`, `new` and `delete`
_CODE = frozenset((*c.EXPRESSIONS, *c.STATEMENTS, c.VARIABLE, c.UNEXPOSED_DECLARATION))
_IF_CONSTEXPR = re.compile(rb"if\s+constexpr\b")
_INTEGRAL_CONSTANT = re.compile(r"(?:const )?(?:cute::C|[\w:]*\bintegral_constant)<")


@dataclass(slots=True)
class Node:
    cursor: Cursor
    kind: int
    extent: Extent | None  # None if the compiler made it up, or it lies in another file
    parts: list[Node] = field(default_factory=list)
    target: Cursor | None = None  # the function that it calls or names
    value: int | None = None
    is_constant: bool = False  # which an object, a float or a function can be too
    is_broken: bool = False


class Reader:
    """Reads the bodies of one unit."""

    def __init__(self) -> None:
        self._type_values: dict[int, int | None] = {}
        self._constant_variables: dict[int, bool] = {}

    def read(self, function: Cursor, file: File) -> list[Node]:
        """A function's body, after any initialisers of its members."""
        return self._parts(function, file, 0)

    def _parts(self, cursor: Cursor, file: File, depth: int) -> list[Node]:
        return [self._node(child, file, depth + 1) for child in c.children(cursor) if child.kind in _CODE]

    def _node(self, cursor: Cursor, file: File, depth: int) -> Node:
        kind = cursor.kind
        if depth > _MOST_DEPTH:
            return Node(cursor, kind, _extent(cursor, file), is_broken=True)
        is_leaf = kind == c.LAMBDA or kind in c.SIZEOF
        parts = [] if is_leaf else self._parts(cursor, file, depth)
        if kind not in c.EXPRESSIONS:
            return _statement(Node(cursor, kind, _extent(cursor, file), parts), file)
        result = api.getCanonicalType(api.getCursorType(cursor))
        is_broken = result.kind in c.UNRESOLVED_TYPES  # in an instantiation, only what clang has recovered from
        if kind == c.UNEXPOSED and len(parts) == 1 and not is_broken:
            return parts[0]  # an implicit cast, or a temporary
        node = Node(cursor, kind, _extent(cursor, file), parts, is_broken=is_broken)
        if kind in (c.NAME, c.MEMBER):
            self._name(node, file, depth)
        else:
            node.is_constant = all(part.is_constant for part in parts) and _can_be_constant(node, result)
        if kind == c.CALL:
            node.target = _callee(node)
        self._evaluate(node, result)
        return _as_written(node)

    def _name(self, node: Node, file: File, depth: int) -> None:
        named = api.getCursorReferenced(node.cursor)
        if named.kind in (c.VARIABLE, c.UNEXPOSED_DECLARATION):  # the second is an instance of a variable template
            is_plain = not any(map(_has_call, node.parts))  # which `next().kSize` is not
            node.is_constant = is_plain and self._is_constant_variable(named, file, depth)
        elif named.kind in c.FUNCTIONS or named.kind in (c.ENUMERATOR, c.FIELD):
            node.target = named if named.kind in c.FUNCTIONS else None
            node.is_constant = all(part.is_constant for part in node.parts)
        else:  # a template's parameter has its argument as a part, and a function's has none
            node.is_constant = bool(node.parts) and node.parts[-1].is_constant

    def _is_constant_variable(self, variable: Cursor, file: File, depth: int) -> bool:
        if variable.declaration not in self._constant_variables:
            self._constant_variables[variable.declaration] = False  # its initialiser may name it
            self._constant_variables[variable.declaration] = self._is_set_to_a_constant(variable, file, depth)
        return self._constant_variables[variable.declaration]

    def _is_set_to_a_constant(self, variable: Cursor, file: File, depth: int) -> bool:
        declared = api.getCanonicalType(api.getCursorType(variable))
        if not api.isConstQualifiedType(declared):
            return False
        if declared.kind in c.INTEGER_TYPES:
            return True  # clang is strict when it reads a variable, so folding the name will tell
        initialiser = api.Cursor_getVarDeclInitializer(variable)
        if initialiser.kind not in c.EXPRESSIONS:
            return False
        return api.Cursor_hasVarDeclGlobalStorage(variable) == 1 or self._node(initialiser, file, depth + 1).is_constant

    def _evaluate(self, node: Node, result: Type) -> None:
        if result.kind in c.INTEGER_TYPES and node.is_constant:
            node.value = c.folded(node.cursor)
            node.is_constant = node.value is not None
        elif result.kind == c.RECORD_TYPE:
            if result.address not in self._type_values:
                self._type_values[result.address] = _value_in(result)
            node.value = self._type_values[result.address]
            node.is_constant |= node.value is not None


def _extent(cursor: Cursor, file: File) -> Extent | None:
    handle, start, end = c.span(cursor)
    return (start, end) if handle == file.handle and start < end else None


def _statement(node: Node, file: File) -> Node:
    if node.kind == c.VARIABLE:
        node.is_broken = bool(api.isInvalidDeclaration(node.cursor))
    elif node.kind == c.IF and node.extent and _IF_CONSTEXPR.match(file.text, node.extent[0]):
        # The compiler has checked this one, so it is constant even if it names a variable, as `array.size()` does.
        condition = node.parts[0]
        if condition.value is None and condition.kind in c.EXPRESSIONS and _is_condition(condition, file):
            condition.value = c.folded(condition.cursor)
    return node


def _is_condition(first: Node, file: File) -> bool:
    """Whether the first part of an `if` is its condition. It could be an expression with a `;` before that."""
    return first.extent is not None and file.text[first.extent[1] : first.extent[1] + 80].lstrip()[:1] != b";"


def _can_be_constant(node: Node, result: Type) -> bool:
    if node.is_broken or node.kind in _RUN_TIME or result.kind == c.VOID_TYPE:
        return False
    return node.kind != c.BINARY or api.getCursorBinaryOperatorKind(node.cursor) != _COMMA


def _has_call(node: Node) -> bool:
    return node.kind == c.CALL or any(map(_has_call, node.parts))


def _callee(call: Node) -> Cursor | None:
    callee: Cursor = api.getCursorReferenced(call.cursor)
    if callee.kind == c.CONSTRUCTOR:
        return callee
    if callee.kind not in c.FUNCTIONS or (callee.kind == c.METHOD and api.Cursor_isDynamicCall(call.cursor)):
        return None
    # For `f()(x)`, where `f` returns a pointer, libclang answers `f`.
    return callee if any(is_name_of(part, callee) for part in call.parts) else None


def is_name_of(node: Node, function: Cursor) -> bool:
    return node.kind != c.CALL and node.target is not None and node.target.declaration == function.declaration


def _as_written(node: Node) -> Node:
    """The operand of an implicit conversion or copy, which has the same extent. Any other node is itself."""
    if node.kind != c.CALL or node.target is None or not node.parts or node.parts[0].extent != node.extent:
        return node
    operand = node.parts[0]
    if node.target.kind == c.CONSTRUCTOR and not any(part.extent for part in node.parts[1:]):
        return operand
    if node.target.kind == c.CONVERSION and operand.parts:
        converted = operand.parts[0]
        converted.value = node.value if converted.value is None else converted.value
        return converted
    return node


def _value_in(record: Type) -> int | None:
    """N, if a type is `cute::Int<N>` or another `integral_constant`."""
    declaration = api.getTypeDeclaration(record)
    if c.spelling(declaration) not in ("C", "integral_constant"):  # the whole spelling of a layout is long
        return None
    spelled = c.text(api.getTypeSpelling(record))
    last = api.Cursor_getNumTemplateArguments(declaration) - 1
    if not _INTEGRAL_CONSTANT.match(spelled) or last < 0:
        return None
    if api.Cursor_getTemplateArgumentKind(declaration, last) != c.INTEGRAL_ARGUMENT:
        return None
    # The signed reading of `true` is -1.
    read = api.Cursor_getTemplateArgumentValue if "-" in spelled else api.Cursor_getTemplateArgumentUnsignedValue
    return int(read(declaration, last))
