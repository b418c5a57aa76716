"""What a piece of syntax declares."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Literal

from cutlint.syntax import nodes
from cutlint.syntax.annotations import expanded
from cutlint.syntax.nodes import Node, children, field
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source, Span, remembered

Kind = Literal[
    "variable", "parameter", "template_value", "template_type", "function",
    "class", "enum", "enumerator", "alias", "using",
]  # fmt: skip

_CLASSES = ("class_specifier", "struct_specifier", "union_specifier")
_INDIRECTIONS = {"pointer_declarator": "*", "reference_declarator": "&", "array_declarator": "["}
_WRAPPERS = ("init_declarator", "parenthesized_declarator", "attributed_declarator", "variadic_declarator")


@dataclass(eq=False)
class Declaration:
    """One declared name. `item` is None for a local."""

    kind: Kind
    name: str
    source: Source
    node: Node
    name_node: Node
    item: Item | None = None
    type: Node | None = None  # of a function: its return type; of an alias or `using`: what it stands for
    indirection: str = ""  # "*", "&" and "[" as the declarator has them
    extent: Node | None = None
    initializer: Node | None = None
    specifiers: frozenset[str] = frozenset()
    template: list[Declaration] = dataclasses.field(default_factory=list)
    parameters: list[Declaration] = dataclasses.field(default_factory=list)  # of an enum: its enumerators
    body: Node | None = None
    parent: Declaration | None = None  # the function, template or enum that this belongs to
    position: int | None = None  # in a structured binding

    @property
    def span(self) -> Span:
        return self.source.span(self.name_node)

    @property
    def is_field(self) -> bool:
        """Whether this is a non-static data member."""
        in_class = self.item is not None and self.item.block.is_class
        return self.kind == "variable" and in_class and "static" not in self.specifiers

    @property
    def is_constructor(self) -> bool:
        return self.kind == "function" and self.item is not None and self.type is None and self.name.isidentifier()

    @property
    def annotations(self) -> str:
        """The removed words in front of a function, such as `__device__`, with their macros expanded."""
        if self.item is None:
            return ""
        written = " ".join(span.text for span in self.source.annotations(self.item.lead, self.item.brace))
        return expanded(written, self.source.macros)

    def initializers(self) -> dict[str, Node]:
        """A constructor's member initialisers: the argument list of each, by name."""
        lists = [child for child in self.node.named_children if child.type == "field_initializer_list"]
        entries = [entry for group in lists for entry in group.named_children if entry.named_child_count > 1]
        return {nodes.last_name(entry.named_children[0]): entry.named_children[-1] for entry in entries}


@remembered
def declared_by_item(source: Source, item: Item) -> list[Declaration]:
    return [found for node in source.tree(item).named_children for found in _declared(source, node, item)]


@remembered
def declared_by_statement(source: Source, statement: Node) -> list[Declaration]:
    return _declared(source, statement, None)


def declared_in(source: Source, block: Block, name: str) -> list[Declaration]:
    items = block.by_name.get(name, [])
    return [found for item in items for found in declared_by_item(source, item) if found.name == name]


def class_of(source: Source, block: Block) -> Declaration | None:
    found = declared_by_item(source, block.item) if block.is_class and block.item else []
    return next((declaration for declaration in found if declaration.kind == "class"), None)


@remembered
def lambda_function(source: Source, node: Node) -> Declaration:
    """A lambda as a function, named after the variable that holds it."""
    holder = node.parent if node.parent and node.parent.type == "init_declarator" else None
    name = field(holder, "declarator")
    function = Declaration("function", nodes.text(name), source, node, name or node, body=field(node, "body"))
    function.parameters = _parameters(source, field(field(node, "declarator"), "parameters"), function)
    function.template = _template_parameters(source, field(node, "template_parameters"), function)
    return function


def _declared(source: Source, node: Node, item: Item | None) -> list[Declaration]:
    kind = node.type
    if kind == "template_declaration":
        found = [each for child in node.named_children[1:] for each in _declared(source, child, item)]
        for declaration in found:
            declaration.template[:0] = _template_parameters(source, field(node, "parameters"), declaration)
        return found
    if kind in _CLASSES or kind == "enum_specifier":
        return _type_definition(source, node, item)
    if kind == "alias_declaration" and (name := field(node, "name")):
        return [Declaration("alias", nodes.text(name), source, node, name, item, type=field(node, "type"))]
    if kind == "using_declaration" and node.named_children and node.children[1].type != "namespace":
        name = node.named_children[-1]
        return [Declaration("using", nodes.last_name(name), source, node, name, item, type=name)]
    if kind in ("declaration", "function_definition", "type_definition", "for_range_loop", "field_declaration"):
        type_node = field(node, "type")
        found = _type_definition(source, type_node, item) if type_node and field(type_node, "body") else []
        for declarator in node.children_by_field_name("declarator"):
            found += _declarator(source, node, declarator, item)
        return found
    if kind in ("init_statement", "ERROR", "linkage_specification", "friend_declaration", "labeled_statement"):
        return [each for child in node.named_children for each in _declared(source, child, item)]
    return []


def _type_definition(source: Source, node: Node, item: Item | None) -> list[Declaration]:
    name, body = field(node, "name"), field(node, "body")
    if body is None:
        return []
    if node.type != "enum_specifier":
        return [Declaration("class", nodes.last_name(name), source, node, name or node, item, body=body)]
    scoped = frozenset(child.type for child in node.children if child.type in ("class", "struct"))
    enum = Declaration("enum", nodes.last_name(name), source, node, name or node, item, field(node, "base"))
    enum.specifiers = scoped
    for entry in body.named_children:
        if entry.type == "enumerator" and (word := field(entry, "name")):
            enumerator = Declaration("enumerator", nodes.text(word), source, entry, word, item, parent=enum)
            enumerator.initializer = field(entry, "value")
            enum.parameters.append(enumerator)
    return [enum] if scoped else [enum, *enum.parameters]


def _declarator(source: Source, node: Node, declarator: Node | None, item: Item | None) -> list[Declaration]:
    specifiers = frozenset(
        nodes.text(child) for child in node.children if child.type in ("type_qualifier", "storage_class_specifier")
    )
    found = Declaration("variable", "", source, node, node, item, field(node, "type"), specifiers=specifiers)
    found.initializer = field(node, "default_value") or field(node, "value")
    while declarator:
        kind = declarator.type.removeprefix("abstract_")
        if kind == "init_declarator":
            found.initializer = field(declarator, "value")
        elif kind == "function_declarator":
            _read_function(found, declarator)
        elif kind in _INDIRECTIONS:
            found.indirection += _INDIRECTIONS[kind]
            found.extent = field(declarator, "size") or found.extent
        elif kind == "structured_binding_declarator":
            return [
                dataclasses.replace(found, name=nodes.text(name), name_node=name, position=position)
                for position, name in enumerate(declarator.named_children)
            ]
        elif kind not in _WRAPPERS:
            found.name, found.name_node = nodes.last_name(declarator), declarator
            break
        declarator = field(declarator, "declarator") or next(iter(declarator.named_children[-1:]), None)
    if node.type == "type_definition":
        found.kind = "alias"
    return [found]


def _read_function(found: Declaration, declarator: Node) -> None:
    parameters = field(declarator, "parameters")
    if found.item is None and found.node.type == "declaration":
        found.initializer = parameters  # in a function, `T x(a, b);` makes an object
        return
    found.kind, found.body = "function", field(found.node, "body")
    found.parameters = _parameters(found.source, parameters, found)
    if any(child.type == "type_qualifier" for child in declarator.named_children):
        found.specifiers |= {"const method"}


def _parameters(source: Source, listing: Node | None, owner: Declaration) -> list[Declaration]:
    found = [
        parameter
        for node in children(listing)
        if nodes.text(node) != "void"
        for parameter in _declarator(source, node, field(node, "declarator"), None)[:1]
    ]
    for parameter in found:
        parameter.kind, parameter.parent = "parameter", owner
    return found


def _template_parameters(source: Source, listing: Node | None, owner: Declaration) -> list[Declaration]:
    found = _parameters(source, listing, owner)
    for parameter in found:
        parameter.kind = "template_value"
        node = parameter.node
        if node.type == "template_template_parameter_declaration":
            node = node.named_children[-1]
        if "type_parameter" in node.type:
            parameter.kind, parameter.initializer = "template_type", field(node, "default_type")
            if not parameter.initializer or field(node, "name"):
                parameter.name_node = next(iter(node.named_children), node)
                parameter.name = nodes.text(parameter.name_node)
    return found
