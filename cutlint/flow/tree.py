"""A lowered declaration: a small structured tree, with macros expanded and names not yet resolved.

A type is an expression too, because the syntax often cannot tell `T(x)` from `f(x)`. The evaluator can.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

from cutlint.syntax.outline import Item
from cutlint.syntax.source import Span
from cutlint.values.terms import Symbol, Term

CONVERSION = "operator cast"  # the name of every conversion operator
QUALIFIED = " with qualifiers"  # ends the name of an `is_same` that is given a `const` type or a reference


@dataclass(eq=False, slots=True, repr=False)
class Node:
    span: Span


@dataclass(eq=False, slots=True, repr=False)
class Literal(Node):
    """A constant, or with `types.TYPE` for its type, a built-in type."""

    term: Term
    type: Term


class Part(NamedTuple):
    name: str
    arguments: list[Node] | None = None


@dataclass(eq=False, slots=True, repr=False)
class Name(Node):
    parts: list[Part]
    scope: Node | None = None  # `decltype(x)` in `decltype(x)::value`
    plain: str = field(init=False)  # the name, if it is one word with no scope and no arguments

    def __post_init__(self) -> None:
        is_plain = len(self.parts) == 1 and self.parts[0].arguments is None and not self.scope
        self.plain = self.parts[0].name if is_plain else ""


@dataclass(eq=False, slots=True, repr=False)
class Derived(Node):
    """A pointer to a type, or an array of it."""

    element: Node
    is_array: bool = False
    extent: Node | None = None


@dataclass(eq=False, slots=True, repr=False)
class Member(Node):
    receiver: Node
    part: Part
    is_arrow: bool
    owner: Node | None = None  # `Base` in `x.Base::f`


@dataclass(eq=False, slots=True, repr=False)
class Index(Node):
    base: Node
    index: Node


@dataclass(eq=False, slots=True, repr=False)
class Unary(Node):
    """Also `sizeof`, `sizeof...`, `decltype`, and `...` after a pattern."""

    op: str
    operand: Node


@dataclass(eq=False, slots=True, repr=False)
class Binary(Node):
    op: str
    left: Node
    right: Node


@dataclass(eq=False, slots=True, repr=False)
class Assign(Node):
    """`op` is "+" for `+=` and `++`, and empty for `=`."""

    op: str
    target: Node
    value: Node
    is_postfix: bool = False


@dataclass(eq=False, slots=True, repr=False)
class Conditional(Node):
    condition: Node
    yes: Node
    no: Node


@dataclass(eq=False, slots=True, repr=False)
class Cast(Node):
    type: Node
    operand: Node
    is_reference: bool = False


@dataclass(eq=False, slots=True, repr=False)
class Call(Node):
    callee: Node
    arguments: list[Node]
    is_statement: bool = False


@dataclass(eq=False, slots=True, repr=False)
class Chevrons(Node):
    """`kernel<<<configuration>>>(arguments)`. `head` ends after the configuration."""

    kernel: Node
    configuration: list[Node]
    arguments: list[Node]
    head: Span


@dataclass(eq=False, slots=True, repr=False)
class Braces(Node):
    type: Node | None
    items: list[Node]
    designators: list[str]


@dataclass(eq=False, slots=True, repr=False)
class Lambda(Node):
    function: Function
    copied: list[str]
    initialised: list[tuple[str, Node]]


@dataclass(eq=False, slots=True, repr=False)
class Fold(Node):
    op: str
    operands: list[Node]


@dataclass(eq=False, slots=True, repr=False)
class Asm(Node):
    template: str
    operands: list[tuple[str, Node]]  # each with its name, if it has one; the outputs come first
    outputs: int
    updated: list[int]  # the outputs that are read too


@dataclass(eq=False, slots=True, repr=False)
class Check(Node):
    """An assert, or one of its relatives."""

    condition: Node
    is_static: bool


@dataclass(eq=False, slots=True, repr=False)
class Build(Node):
    """The condition of an `#if`."""

    condition: str


@dataclass(eq=False, slots=True, repr=False)
class Repeated(Node):
    """One of the places where a switch macro repeats its argument."""

    code: Node


@dataclass(eq=False, slots=True, repr=False)
class Opaque(Node):
    """What cannot be lowered. With a reason it is an `Unknown`; the variables that it names may have changed."""

    reason: str = ""
    names: tuple[str, ...] = ()
    operand: Node | None = None  # what its value is made from


@dataclass(eq=False, slots=True, repr=False)
class Requirements(Node):
    """`requires { ... }`."""

    members: list[tuple[Name, bool]]  # each with whether it has to be a type
    asks_more: bool
    mentioned: list[Name]  # the qualified names anywhere in it


@dataclass(eq=False, slots=True, repr=False)
class Ends(Node):
    """The condition of a range-based `for`."""

    range: Node
    is_temporary: bool = False


@dataclass(eq=False, slots=True, repr=False)
class Element(Node):
    """That of one trip over a range. `some` stands for it where the range's length is not known."""

    range: Node
    some: Node


@dataclass(eq=False, slots=True, repr=False)
class Block(Node):
    statements: list[Node]
    is_scope: bool = True


@dataclass(eq=False, slots=True, repr=False)
class If(Node):
    condition: Node
    yes: Node
    no: Node | None = None


@dataclass(eq=False, slots=True, repr=False)
class Loop(Node):
    condition: Node | None
    body: Node
    update: list[Node]
    tests_first: bool
    assigned: list[str]  # the names that it plainly assigns to
    has_exit: bool
    is_arithmetic: bool  # it calls nothing and touches no array


@dataclass(eq=False, slots=True, repr=False)
class Switch(Node):
    subject: Node
    cases: list[tuple[Node | None, list[Node]]]


@dataclass(eq=False, slots=True, repr=False)
class Exit(Node):
    kind: str  # "return", "break", "continue" or "throw"
    value: Node | None = None


@dataclass(eq=False, slots=True, repr=False)
class Goto(Node):
    label: str


@dataclass(eq=False, slots=True, repr=False)
class Label(Node):
    name: str


@dataclass(eq=False, repr=False)
class Declaration(Node):
    """Its span is that of its name. `pattern` has the arguments of a specialisation."""

    name: str
    item: Item | None = field(default=None, kw_only=True)
    template: list[Parameter] = field(default_factory=list, kw_only=True)
    pattern: list[Node] | None = field(default=None, kw_only=True)
    owner: list[Part] = field(default_factory=list, kw_only=True)  # `A<T>` in `A<T>::f`, or a namespace
    requires: tuple[Node, ...] = field(default=(), kw_only=True)  # its clauses
    is_constrained: bool = field(default=False, kw_only=True)  # in another way, which is not evaluated


@dataclass(eq=False, repr=False)
class Variable(Declaration):
    type: Node | None = None  # None is `auto`
    initializer: Node | None = None
    arguments: list[Node] | None = None  # `x(a, b)`
    is_reference: bool = False
    is_const: bool = False
    is_constexpr: bool = False
    is_static: bool = False
    is_extern: bool = False
    is_shared: bool = False
    is_pack: bool = False
    is_in_union: bool = False
    alternative: tuple[Class, Declaration] | None = None  # in a local class: its union, and which member of that has it
    bits: Node | None = None
    extent: Span | None = None  # the name and what follows it
    bindings: list[str] = field(default_factory=list)  # `auto [a, b]`


@dataclass(eq=False, slots=True, repr=False)
class Ambiguous(Node):
    """`T (&x)[n] = y;` declares `x` if `T` is a type, and else assigns to an element of a call's result."""

    head: Node
    variables: list[Variable]
    expression: Node


@dataclass(eq=False, repr=False)
class Parameter(Variable):
    """Of a template."""

    is_type: bool = False

    @cached_property
    def symbol(self) -> Symbol:
        """What stands for it where nothing binds it."""
        integer = self.type.term.key if isinstance(self.type, Literal) and self.type.term.op == "integer" else None
        if integer and not integer.signed:
            return Symbol("template", self, self.name, 0, 1 if integer.name == "bool" else float("inf"))
        return Symbol("template", self, self.name)


@dataclass(eq=False, repr=False)
class Concept(Variable):
    """It is used as a constant `bool` template is."""


@dataclass(eq=False, repr=False)
class Alias(Declaration):
    target: Node | None = None
    is_using: bool = False  # `using a::b;`
    is_reference: bool = False  # to what is not `const`


@dataclass(eq=False, repr=False)
class UsingNamespace(Declaration):
    path: tuple[str, ...] = ()


@dataclass(eq=False, repr=False)
class StaticAssert(Declaration):
    """One that stands in a class."""

    condition: Node | None = None


@dataclass(eq=False, repr=False)
class Enumerator(Declaration):
    value: Node | None = None
    enum: Enum | None = None


@dataclass(eq=False, repr=False)
class Enum(Declaration):
    base: Node | None = None
    is_scoped: bool = False
    entries: list[Enumerator] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Class(Declaration):
    """Its members are lowered as they are looked up; only a local class has them in `members`."""

    bases: list[Node] = field(default_factory=list)
    members: list[Declaration] = field(default_factory=list)
    is_defined: bool = True
    is_anonymous: bool = False  # it has no name, and nothing is declared with it
    is_union: bool = False
    is_regular: bool = False  # `members` show all that decides its layout

    def with_anonymous_members(self) -> Iterator[Declaration]:
        """Its `members`, and after an anonymous struct or union, the members of that."""
        for member in self.members:
            yield member
            if isinstance(member, Class) and member.is_anonymous:
                yield from member.with_anonymous_members()


@dataclass(eq=False, repr=False)
class Function(Declaration):
    result: Node | None = None  # None is `auto`, or a constructor
    returns_reference: bool = False
    parameters: list[Variable] = field(default_factory=list)
    owner_template: list[Parameter] = field(default_factory=list)
    is_constexpr: bool = False
    is_static: bool = False
    is_const: bool = False
    is_constructor: bool = False
    is_virtual: bool = False
    is_variadic: bool = False
    is_noreturn: bool = False
    annotations: str = ""
    extent: Span | None = None  # of the body
    lower: Callable[[], tuple[list[tuple[Name, list[Node]]], Node]] | None = None
    attributes: dict[str, Callable[[], list[Node]]] = field(default_factory=dict)  # as `__launch_bounds__`: arguments

    @cached_property
    def code(self) -> tuple[list[tuple[Name, list[Node]]], Node]:
        """The member initialisers and the body, which are lowered when they are first run."""
        found = self.lower() if self.lower else ([], Block(self.span, []))
        self.lower = None  # it holds the syntax tree, which is far larger
        return found

    @cached_property
    def has_pack(self) -> bool:
        return any(each.is_pack for each in self.parameters)

    @cached_property
    def probes(self) -> list[Node]:
        """What SFINAE may disable it by: `enable_if`s, a computed result, and template parameters with no name."""
        if not self.template:
            return []
        found = [node for each in self.template if not each.name for node in (each.type, each.initializer)]
        others = [self.result, *(each.type for each in self.parameters)]
        others += [node for each in self.template if each.name for node in (each.type, each.initializer)]
        found += [node for node in others if any("enable_if" in name for name in names_in(node))]
        if isinstance(self.result, Unary) and self.result.op == "decltype":
            found += comma_separated(self.result.operand)
        return [node for node in found if node and any(names_in(node))]

    @cached_property
    def names_in_signature(self) -> set[str]:
        """Those through which a template parameter can be deduced."""
        return set(names_in([each.type for each in (*self.parameters, *self.template)]))

    @cached_property
    def required(self) -> int:
        """How many arguments a call has to give."""
        return sum(each.initializer is None and not each.is_pack for each in self.parameters)

    @property
    def size(self) -> int:
        return self.extent.end - self.extent.start if self.extent else 0

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.annotations or "_GLOBAL" in self.annotations

    @property
    def runs_on_device(self) -> bool:
        return self.is_kernel or "__device__" in self.annotations or "_DEVICE" in self.annotations

    @property
    def runs_on_host(self) -> bool:
        return not self.runs_on_device or "__host__" in self.annotations or "_HOST" in self.annotations


def names_in(node: object) -> Iterator[str]:
    """The names in an expression or a type."""
    if isinstance(node, Part):
        yield node.name
        yield from names_in(node.arguments)
    elif isinstance(node, list):
        for each in node:
            yield from names_in(each)
    elif isinstance(node, Node) and not isinstance(node, Declaration):
        for each in fields(node):
            yield from names_in(getattr(node, each.name))


def comma_separated(node: Node) -> list[Node]:
    if isinstance(node, Binary) and node.op == ",":
        return [*comma_separated(node.left), *comma_separated(node.right)]
    return [node]
