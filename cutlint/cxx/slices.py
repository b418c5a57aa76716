"""Constant values. libclang gets a slice: one declaration, with what it names replaced by values already known."""

from __future__ import annotations

import re

from cutlint.cxx import clang, names
from cutlint.cxx.clang import Constant, Integer
from cutlint.cxx.declarations import Declaration, members
from cutlint.cxx.frames import MAX_DEPTH, Found, Frame, Type
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field

_LIBRARY = {
    "min": "template <class A, class B> constexpr auto min(A a, B b) { return b < a ? b : a; }",
    "max": "template <class A, class B> constexpr auto max(A a, B b) { return a < b ? b : a; }",
}


class _NotConstantError(Exception):
    """The slice needs something that is not known at compile time, or not known at all."""


def constant_of(found: Found) -> Constant | None:
    """The value of an enumerator or of a const variable."""
    declaration, frame, _ = found
    if declaration.kind == "enumerator" and declaration.parent:
        return _enumerators(declaration.parent, frame).get(declaration.name)
    key = (constant_of, declaration)
    if key not in frame.memo:
        frame.memo[key] = None  # what a constant that is defined through itself gets
        frame.memo[key] = _variable(declaration, frame)
    constant: Constant | None = frame.memo[key]
    return constant


def constant_value(node: Node, frame: Frame) -> Constant | None:
    """The value of a constant expression."""
    piece = _Slice()
    try:
        asked = piece.spell(node, frame)
    except _NotConstantError:
        return None
    return clang.ask(piece.declarations, asked)[0]


def integer_type(of: Type) -> Integer | None:
    """The width and sign of an integer type, or of the one under an enum."""
    if of.kind == "enum" and of.declaration and of.frame:
        return next((constant.type for constant in _enumerators(of.declaration, of.frame).values()), None)
    return clang.integer_of(f"({of.name})0") if of.kind == "integer" else None


def size_of(of: Type) -> int | None:
    """The size in bytes of a built-in type, an enum, a pointer, or a plain struct of those."""
    if of.kind == "class":
        piece = _Slice()
        try:
            asked = f"sizeof({piece.spell_type(of)})"
        except _NotConstantError:
            return None
        (answer,) = clang.ask(piece.declarations, asked)
        return answer.value if answer else None
    if of.kind in ("builtin", "pointer"):
        (answer,) = clang.ask("", f"sizeof({of.name if of.kind == 'builtin' else 'void*'})")
        return answer.value if answer else None
    integer = integer_type(of)
    return integer.bits // 8 if integer else None


def _variable(declaration: Declaration, frame: Frame) -> Constant | None:
    if not declaration.is_constant or declaration.is_field or declaration.position is not None:
        return None
    initializer = declaration.initializer
    if initializer and initializer.type in ("initializer_list", "argument_list", "parameter_list"):
        initializer = initializer.named_children[0] if initializer.named_child_count == 1 else None
    constant = constant_value(initializer, frame) if initializer else None
    if constant is None or nodes.text(declaration.type) == "auto":
        return constant
    declared = integer_type(names.type_named(declaration.type, frame))
    return Constant(declared.wrap(constant.value), declared) if declared else None


def _enumerators(enum: Declaration, frame: Frame) -> dict[str, Constant]:
    """The values of an enum's enumerators, up to the first that is not known."""
    key = (_enumerators, enum)
    if key not in frame.memo:
        frame.memo[key] = {}
        piece = _Slice()
        entries: dict[str, str] = {}
        for entry in enum.parameters if not enum.node.has_error else []:
            piece.own_words = set(entries)
            try:
                entries[entry.name] = f"= {piece.spell(entry.initializer, frame)}" if entry.initializer else ""
            except _NotConstantError:
                break
        base = names.type_named(enum.type, frame)
        head = (
            f"enum Asked : {base.name}" if base.kind == "integer" else "enum Asked : int" if enum.specifiers else "enum"
        )
        listed = ", ".join(f"{name} {value}" for name, value in entries.items())
        questions = [f"+asked::{name}" for name in entries]
        answers = (
            clang.ask(f"{piece.declarations}\nnamespace asked {{ {head} {{ {listed} }}; }}", *questions)
            if entries
            else ()
        )
        frame.memo[key] = {name: answer for name, answer in zip(entries, answers, strict=True) if answer}
    values: dict[str, Constant] = frame.memo[key]
    return values


class _Slice:
    """Spells code so that it compiles alone, and collects the functions that it calls."""

    def __init__(self) -> None:
        self.own_words: set[str] = set()
        self._functions: dict[object, str] = {}
        self._definitions: list[str] = []
        self._open: list[Frame] = []

    @property
    def declarations(self) -> str:
        return "\n".join(self._definitions)

    def spell(self, node: Node, frame: Frame) -> str:
        kind = node.type
        if (
            node.is_error
            or node.is_missing
            or kind in ("string_literal", "lambda_expression", "field_expression", "this")
        ):
            raise _NotConstantError
        if kind == "char_literal":
            return frame.source.span(node).text
        if kind in nodes.NAMES:
            return self._name(node, frame)
        if kind == "call_expression" and (
            expanded := self._macro(field(node, "function"), frame, nodes.arguments(node))
        ):
            return expanded
        if kind == "<=":
            return frame.source.span(node).text
        if not node.child_count:
            return nodes.text(node)
        return " ".join(self.spell(child, frame) for child in node.children)

    def _macro(self, name: Node | None, frame: Frame, given: list[Node] | None) -> str | None:
        if name is None or name.type not in ("identifier", "type_identifier"):
            return None
        spellings = set()
        for inside in names.expansions(nodes.text(name), name, frame, given):
            body = inside.owner.body if inside.owner else None
            if body is None or body.type != "parenthesized_expression":
                raise _NotConstantError
            spellings.add(self.spell(body.named_children[0], inside))
        if len(spellings) > 1:
            raise _NotConstantError
        return next(iter(spellings), None)

    def _name(self, node: Node, frame: Frame) -> str:
        name, given = nodes.name_parts(node)[-1]
        if name in self.own_words and node.type == "identifier":
            return name
        if name in nodes.NAMED_CASTS and given:
            return f"{name}<{self.spell(given[0], frame)}>"
        if expanded := self._macro(node, frame, None):
            return expanded
        if name in _LIBRARY and node.parent and field(node.parent, "function") == node:
            return self._define(name, _LIBRARY[name], name)
        found = names.resolve(node, frame)
        kinds = {each.declaration.kind for each in found}
        if found and found[0].frame in self._open:
            return name
        if kinds == {"function"}:
            arguments = f"<{', '.join(self.spell(each, frame) for each in given)}>" if given else ""
            return self._function(found) + arguments
        if kinds <= {"enum", "alias", "template_type"} or (
            kinds == {"class"} and nodes.enclosing(node, ["sizeof_expression"])
        ):
            return self.spell_type(names.type_named(node, frame))
        spellings = {self._value(each, given, frame) for each in found}
        if len(spellings) != 1:
            raise _NotConstantError
        return spellings.pop()

    def _value(self, found: Found, given: list[Node] | None, user: Frame) -> str:
        declaration = found.declaration
        if argument := found.frame.arguments.get(declaration):
            if found.frame.owner and found.frame.owner.kind == "macro":
                return self.spell(*argument)
            if declaration.kind != "template_value":
                raise _NotConstantError
            constant = constant_value(*argument)
        elif declaration.kind in ("variable", "enumerator") and user.depth <= MAX_DEPTH:
            constant = constant_of(found._replace(frame=names.instance(found, given, user)))
        else:
            constant = None
        if constant is None:
            raise _NotConstantError
        return constant.spelled

    def _struct(self, frame: Frame) -> str:
        """Define a struct's data members. Anything that the pre-pass hid, such as `alignas`, may change its size."""
        item, source = frame.block.item, frame.source
        written = source.raw[item.start : item.end] if item else b"#"
        if (
            names.bases(frame)
            or frame in self._open
            or re.search(rb"align|ALIGN|#|union|virtual|\[\[|\w\s*:\s*\d|__attr", written)
        ):
            raise _NotConstantError
        if frame not in self._functions:
            self._open.append(frame)
            fields = []
            for number, member in enumerate(each for each in members(source, frame.block) if each.is_field):
                declarator = nodes.enclosing(member.name_node, ["init_declarator", "declaration"])
                sizes = [
                    field(each, "size") for each in nodes.ancestors(member.name_node) if each.type == "array_declarator"
                ]
                if declarator is None or declarator.has_error:
                    raise _NotConstantError
                base = (
                    "void*" if member.indirection.strip("[") else self.spell_type(names.type_named(member.type, frame))
                )
                extents = [constant_value(size, frame) if size else None for size in sizes]
                fields.append(f"{base} member{number}{''.join(f'[{each.value if each else -1}]' for each in extents)};")
            self._open.pop()
            if not fields:
                raise _NotConstantError  # an empty struct has a size, but uses none of it
            name = f"Struct{len(self._functions)}"
            self._define(frame, f"struct {name} {{ {' '.join(fields)} }};", name)
        return self._functions[frame]

    def spell_type(self, of: Type) -> str:
        if of.kind == "class" and of.frame:
            return self._struct(of.frame)
        if of.kind in ("builtin", "integer") and " " not in of.name:
            return of.name
        integer = integer_type(of)
        if integer is None:
            raise _NotConstantError
        return f"decltype(({integer.name})0)"

    def _function(self, overloads: list[Found]) -> str:
        """Define a constexpr function under a name of its own. Of several overloads, libclang's slice takes none."""
        defined = [each for each in overloads if each.declaration.body]
        if len(defined) != 1 or "constexpr" not in defined[0].declaration.specifiers:
            raise _NotConstantError
        function, around, _ = defined[0]
        key = (function, around)
        if key in self._functions:
            return self._functions[key]
        name = self._functions[key] = f"function{len(self._functions)}"
        inside = Frame(function.source, around.block, function, around)
        self._open.append(inside)
        template = [
            f"class {each.name}" if each.kind == "template_type" else self.spell(each.node, inside)
            for each in function.template
        ]
        parameters = ", ".join(self.spell(each.node, inside) for each in function.parameters)
        result, body = (self.spell(part, inside) if part else "" for part in (function.type, function.body))
        self._open.pop()
        head = f"template <{', '.join(template)}>" if template else ""
        self._definitions.append(f"{head} constexpr {result} {name}({parameters}) {body}")
        return name

    def _define(self, key: object, definition: str, name: str) -> str:
        if key not in self._functions:
            self._functions[key] = name
            self._definitions.append(definition)
        return name
