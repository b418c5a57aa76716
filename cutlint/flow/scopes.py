"""Scopes, and the declarations that a name finds in a class or a namespace."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from cutlint.cxx import inclusions, namespaces
from cutlint.cxx.deep.oracle import Instantiation
from cutlint.cxx.inclusions import Path
from cutlint.flow import tree
from cutlint.flow.lowering import lowered
from cutlint.flow.store import Value
from cutlint.syntax import generated
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values.terms import Term

FUNCTION, FIELD, NAMESPACE, TEMPLATE, LIST, PACK = (
    Term("kind", key=name) for name in ("a function", "a member", "a namespace", "a template", "a list", "a pack")
)
_EXPLICIT = re.compile(rb"template\s*<\s*>")


class Scope:
    """A block, a function's parameters, or a template's."""

    __slots__ = ("directives", "names", "namespace", "parent")

    def __init__(self, parent: Scope | None) -> None:
        self.parent = parent
        self.names: dict[str, Value] = {}
        self.directives: tuple[Path, ...] = parent.directives if parent else ()  # `using namespace`, in functions
        if parent:
            self.namespace: NamespaceScope = parent.namespace

    def outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    @property
    def class_arguments(self) -> dict[Term, Term]:
        """The template arguments of the classes that it is in."""
        classes = [each for each in self.outward() if isinstance(each, ClassScope)]
        return {symbol: term for each in classes for symbol, term in each.bindings.items()}

    def declare(self, variable: tree.Variable, value: Value) -> None:
        self.names[variable.name] = Value(value.term, value.type, value.place, value.origin, value.items, variable)

    def local(self, name: str) -> Value | None:
        """A name of the function around this scope."""
        scope: Scope | None = self
        while scope and type(scope) is Scope:
            if name in scope.names:
                return scope.names[name]
            scope = scope.parent
        return None


class ClassScope(Scope):
    """One instance of a class. `names` has its template arguments; its members are evaluated on demand."""

    __slots__ = ("bases", "bindings", "definition", "members", "memo", "type")

    def __init__(self, parent: Scope, of: Term, definition: tree.Class) -> None:
        super().__init__(parent)
        self.type, self.definition = of, definition
        self.bindings: dict[Term, Term] = {}
        self.members: dict[str, Value | None] = {}
        self.bases: list[Term] | None = None
        self.memo: dict[Hashable, Any] = {}


class NamespaceScope(Scope):
    """A namespace as one file sees it."""

    __slots__ = ("found", "path", "source")

    def __init__(self, source: Source, path: Path) -> None:
        super().__init__(None)
        self.source, self.path, self.namespace = source, path, self
        self.found: dict[tuple[Path, str], Value | None] = {}


class Declared(NamedTuple):
    """The key of a class's or an enum's type. `outer` is the class around it, or the function's scope, or None."""

    definition: tree.Declaration
    outer: Term | Scope | None

    @property
    def name(self) -> str:
        return self.definition.name


class Candidate(NamedTuple):
    """An overload. `prototype` has the default arguments."""

    function: tree.Function
    scope: Scope
    prototype: tree.Function


class Overloads(NamedTuple):
    name: str
    candidates: tuple[Candidate, ...]


@dataclass(eq=False)
class Closure:
    function: tree.Function
    scope: Scope
    oracle: Instantiation | None = None  # libclang's, which a call from code that it does not follow cannot give
    name: str = "a lambda"
    is_called: bool = False


class Unit:
    """A translation unit: the names that one file and its includes declare, with what is known of them so far."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.memo: dict[Hashable, Any] = {}
        self.spellings: dict[Term, dict[Span, None]] = {}  # of each class: its template-ids and their arguments
        self.probing: set[tree.Function] = set()  # the overloads whose SFINAE is being evaluated

    @remembered
    def namespace(self, source: Source, path: Path) -> NamespaceScope:
        return NamespaceScope(source, path)

    def around(self, declaration: tree.Declaration) -> NamespaceScope:
        source, item = declaration.span.source, declaration.item
        return self.namespace(source, inclusions.path_of(self.source, source, item.block) if item else ())

    def in_namespaces(
        self, qualifier: Path, name: str, user: NamespaceScope, with_cutlass: bool
    ) -> list[tree.Declaration]:
        ranks = namespaces.searched(self.source, qualifier, user.path, user.source)
        with_cutlass = (
            with_cutlass and name.isidentifier() and any(path[:1] == ("cutlass",) for paths in ranks for path in paths)
        )
        items = namespaces.candidates(self.source, name, with_cutlass)
        if written := generated.visible(self.source).get(name):
            items = list(dict.fromkeys([*items, *written]))
        for paths in ranks if items else []:
            found = [
                declaration
                for header, item in items
                if not header.is_cute and inclusions.is_in_a_namespace(self.source, header, item, paths)
                for declaration in lowered(header, item, self.source)
                if declaration.name == name and not _belongs_elsewhere(declaration)
            ]
            if found:
                outside = self._specialised_outside(found[0], items) if found[0].template else []
                return self._nearest([*dict.fromkeys([*found, *outside])], user.source)
        return []

    def _specialised_outside(
        self, primary: tree.Declaration, items: list[tuple[Source, Item]]
    ) -> Iterator[tree.Declaration]:
        """As in `template <> struct traits::Width<half>`."""
        home = self.around(primary).path
        qualified = "::".join([*home[-1:], primary.name]).encode()
        for header, item in items if home else ():
            if not header.is_cute and header.code.find(qualified, item.start, item.brace) >= 0:
                found = (each for each in lowered(header, item, self.source) if each.pattern is not None)
                for each in found:
                    path = tuple(part.name for part in each.owner)
                    if each.name == primary.name and home in (path, self.around(each).path + path):
                        yield each

    def _nearest(self, found: list[tree.Declaration], user: Source) -> list[tree.Declaration]:
        """A project's own copy of a CUTLASS type stands in for CUTLASS's; overloads and specialisations add up."""
        real = [each for each in found if not each.span.source.is_model] or found
        if any(isinstance(each, tree.Function) or each.pattern is not None for each in real):
            return real
        own = [each for each in real if not each.span.source.is_cutlass] or real
        return [each for each in own if user.surroundings.sees(user, each.span.source)] or own

    def is_in_cute(self, name: str) -> bool:
        return name in ("Tensor", "Layout") or self.source.surroundings.cute_has(name.encode(), self.source)

    def in_class(self, definition: tree.Class, name: str) -> list[tree.Declaration]:
        block = definition.item.inner if definition.item else None
        if block is None:
            return [each for each in definition.with_anonymous_members() if each.name == name]
        parts = inclusions.parts_of(self.source, definition.span.source, block)
        return [each for part in parts for each in self._in_block(*part, name)]

    def items_of(self, definition: tree.Class) -> Iterable[tuple[Source, Item]]:
        """A class's declarations, each with its file. A local class has none: its members are lowered with it."""
        block = definition.item.inner if definition.item else None
        return inclusions.members_of(self.source, definition.span.source, block) if block else ()

    def _in_block(self, source: Source, block: Block, name: str) -> Iterator[tree.Declaration]:
        written = [each for each in generated.by_name(source).get(name, []) if each.block is block]
        for item in dict.fromkeys([*block.by_name.get(name, []), *written]):
            yield from (each for each in lowered(source, item, self.source) if each.name == name)
        for item in block.by_name.get("", []):  # the members of an anonymous struct or union
            if item.inner and len(item.names()) == 1:
                yield from self._in_block(source, item.inner, name)

    def destructor(self, definition: tree.Class) -> tree.Function | None:
        """One that has a body in its class. The outline files it with the constructors."""
        found, block = list(definition.members), definition.item.inner if definition.item else None
        for source, part in inclusions.parts_of(self.source, definition.span.source, block) if block else []:
            for item in part.by_name.get(definition.name, []):
                if item.is_function and source.code.find(b"~", item.start, item.brace) >= 0:
                    found += lowered(source, item, self.source)
        functions = (each for each in found if isinstance(each, tree.Function))
        return next((each for each in functions if each.name.startswith("~") and each.extent), None)

    @remembered
    def conversions(self, definition: tree.Class) -> list[tree.Function]:
        """A class's conversion operators. They have no name to be looked up by."""
        items = [
            (source, each)
            for source, each in self.items_of(definition)
            if source.find("operator", each.start, each.brace)
        ]
        found = (each for item in items for each in lowered(*item, self.source))
        return [each for each in found if isinstance(each, tree.Function) and each.name == tree.CONVERSION]

    @remembered
    def has_guides(self, name: str) -> bool:
        """Whether a class template may have deduction guides, which are not read."""
        guide = re.compile(rb"\)\s*->\s*%b\s*<[^;{]*;" % re.escape(name.encode()))
        return any(guide.search(each.raw) for each in self.source.surroundings.having(name.encode(), self.source))

    def defined_outside(self, definition: tree.Class, name: str) -> list[tree.Function]:
        """The methods of this name that are defined after their class."""
        word = name if name.isidentifier() else "operator"
        return [
            function
            for header in self.source.surroundings.having(word.encode(), self.source)
            if header.is_cutlass <= definition.span.source.is_cutlass and definition.name.encode() in header.words
            for item in header.outline.by_name.get(name, [])
            if item.is_function and header.find(definition.name, item.start, item.brace)
            for function in lowered(header, item, self.source)
            if isinstance(function, tree.Function) and function.name == name
            if function.owner and _is_method_of(function, definition)
            if definition.item is None or _is_beside(self.around(function).path, self.around(definition).path)
        ]

    @remembered
    def specialised_methods(self, name: str) -> list[tree.Function]:
        """The project's explicit specialisations of methods of this name, as in `template <> void Tile<64>::load()`."""
        return [
            function
            for header in self.source.surroundings.having(name.encode(), self.source)
            if not header.is_cutlass and _has_explicit_specialisations(header)
            for item in header.outline.by_name.get(name, [])
            if _EXPLICIT.match(header.code, item.start)
            for function in lowered(header, item, self.source)
            if isinstance(function, tree.Function) and function.name == name and function.owner
        ]


@remembered
def _has_explicit_specialisations(source: Source) -> bool:
    return _EXPLICIT.search(source.raw) is not None


def _belongs_elsewhere(declaration: tree.Declaration) -> bool:
    return bool(declaration.owner) and (isinstance(declaration, tree.Function) or declaration.pattern is not None)


def _is_method_of(function: tree.Function, definition: tree.Class) -> bool:
    """Each specialisation of a class has methods of its own. They are told apart by how their arguments are spelled."""
    name, arguments = function.owner[-1]
    if name != definition.name or arguments is None:
        return name == definition.name
    written = numbered(arguments, function.owner_template)
    if definition.pattern is None:
        return [each.rstrip(".") for each in written] == [f"#{at}" for at in range(len(written))]
    return written == numbered(definition.pattern, definition.template)


def numbered(arguments: list[tree.Node], parameters: list[tree.Parameter]) -> list[str]:
    """How some types or expressions are spelled, whatever their template's parameters are called."""
    numbers = {each.name: f"#{at}" for at, each in enumerate(parameters)}
    return ["".join(numbers.get(word, word) for word in re.findall(r"\w+|\S", each.span.text)) for each in arguments]


def _is_beside(inner: Path, home: Path) -> bool:
    return home[: len(inner)] == inner


@remembered
def unit_of(source: Source) -> Unit:
    return Unit(source)
