"""Finds what is worth running, by words alone: parsing is most of the cost, and most code has no primitive in it."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from cutlint.flow.lowering import annotations_of
from cutlint.kernel import launches
from cutlint.syntax import generated, prepass
from cutlint.syntax.directives import macros_in
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, Span, remembered, words_in

Words = frozenset[bytes]
_NO_WORDS: Words = frozenset()
_MEMBER = rb"(?:\w+(?:\.|->))*+(\w++)(?![(\[<.]|\s*::)"
_CAST = rb"(?:(?:static_cast<[\w: ]+>|\w+_t|int|unsigned)?\(\s*(?:[\w ]+\)\s*)?)?"
_BOUND_AFTER = rb"\s*" + _CAST + _MEMBER + rb"\s*[;)&|?]"
_BOUND_BEFORE = rb"(\w++)\s*(?:<=|>(?![>=]))\s*\w"
_MEMBER_AS_BOUND = re.compile(rb"(?:>=|<(?![<=]))" + _BOUND_AFTER + rb"|[.>]" + _BOUND_BEFORE)
_MEMBER_OF_AN_OBJECT = rb"\s*+(?:/\*[^\n]{0,80}?\*/\s*+)?" + _CAST + rb"\w++(?:\.|->)" + _MEMBER
_MAY_HAVE_BOUND = [  # each starts with a literal, which makes it quick
    *(re.compile(lead + _MEMBER_OF_AN_OBJECT) for lead in (b">=", b"<")),
    *(re.compile(lead + _BOUND_BEFORE) for lead in (rb"\.", b">")),
]
_GUARDS = re.compile(rb"\b(?:if|bool)\b[^;{]{1,200}?(?:[<>]|== ?-1)|[<>][^;?]{1,80}\?")
_TAKES_STORAGE = re.compile(rb"(?:(?:char|int8_t|void)\s*\*|Storage\s*&)[\w\s]*\)")
_ENTRY = re.compile(rb"\bvoid\s+operator\s*\(|\bstatic\s+(?:inline\s+)?void\b")
_TYPEDEF = re.compile(rb"typedef\s+(?:\w*::)*(\w+)\s+(\w+)\s*;")
_USING = re.compile(rb"using\s+(\w+)\s*=\s*(?:\w*::)*(\w+)\s*;")
_GETS_A_VALUE = re.compile(rb"\s*(?:\+?=(?!=)|[({])")


class Place(NamedTuple):
    source: Source
    item: Item


@cache
def _pattern(topic: Words) -> re.Pattern[bytes]:
    """A topic's words, which may be parts of names or of PTX."""
    listed = [rb"<< ?<" if word == b"<<<" else re.escape(word) for word in sorted(topic)]
    return re.compile(b"|".join(rb"(?<![\w.])" + each if b"." in each else each for each in listed))


@remembered
def _may_mention(source: Source, topic: Words) -> list[bytes]:
    """Those of a topic's words that a file has anywhere."""
    return [word for word in (*topic, *[b"<< <"] * (b"<<<" in topic)) if source.has(word)]


@remembered
def mentions(source: Source, topic: Words) -> list[int]:
    """Where a file has one of a topic's words, outside comments and the `#if` branches that no build takes."""
    found: list[int] = []
    end = 0
    for start in sorted(at for word in _may_mention(source, topic) for at in _places(source.raw, word)):
        if start >= end and (match := _pattern(topic).match(source.raw, start)):
            end = match.end()
            found += [start] if _is_code(source, start, end) else []
    return found


def _places(text: bytes, word: bytes) -> Iterator[int]:
    """Many times quicker than a search with a pattern of alternatives."""
    at = -1
    while (at := text.find(word, at + 1)) >= 0:
        yield at


def may_index_with(source: Source, words: Iterable[str], start: int, end: int) -> bool:
    """Whether a stretch of code subscripts or copies something, and has some words again."""
    code = source.code[start:end]
    has_access = any(each in code for each in (b"[", b".at(", b"cpy", b"mem", b"copy_n"))
    return has_access and all(source.find(each, start, end) for each in words if not each.isdecimal())


def has_words(source: Source, item: Item, topic: Words) -> bool:
    found = mentions(source, topic)
    return bisect_left(found, item.start) < bisect_left(found, item.end)


def length_at(source: Source, topic: Words, offset: int) -> int:
    match = _pattern(topic).match(source.raw, offset)
    return len(match[0]) if match else 1


def _is_code(source: Source, start: int, end: int) -> bool:
    code = source.prepared.with_macros
    if code[start:end].strip() or any(
        each.contains(Span(source, start, end)) for each in source.annotations(start - 16, end)
    ):
        return True
    statement = code.rfind(b";", 0, start)
    is_in_string = code.count(b'"', statement + 1, start) % 2 == 1
    return is_in_string and b"asm" in code[statement + 1 : start]


def items_at(source: Source, offsets: Iterable[int]) -> list[Item]:
    return list(dict.fromkeys(item for at in offsets if (item := source.outline.item_at(at))))


def items_naming(source: Source, names: Iterable[bytes]) -> list[Item]:
    present = sorted(source.words.intersection(names))
    return items_at(source, sorted(at for name in present for at in _offsets(source, name)))


def _offsets(source: Source, name: bytes) -> list[int]:
    return _concordance(source)[name]


@remembered
def _concordance(source: Source) -> prepass.Concordance:
    return prepass.Concordance(source.prepared.with_macros)


def own_name(item: Item) -> bytes:
    """What other code calls a function by. Constructors and operators go by their class."""
    name = item.function_name
    return item.block.name.encode() if name in (b"operator", b"") and item.block.is_class else name


@remembered
def _macro_words(source: Source) -> list[tuple[bytes, bytes, Words]]:
    return [(each.name.encode(), each.raw_body, words_in(each.raw_body)) for each in macros_in(source.raw)]


@remembered
def declared_by(source: Source, item: Item) -> Iterable[bytes]:
    if item.is_concept:  # it runs nothing
        return ()
    if item.is_function:
        return () if is_kernel(source, item) else (own_name(item),)
    return item.names() if item.inner or source.code.find(b"(", item.start, item.brace) < 0 else ()


@remembered
def _defined_through(source: Source, name: bytes, on_host: bool) -> frozenset[bytes]:
    """The functions, macros and aliases of a file that have a name in them."""
    items = [each for each in items_naming(source, [name]) if on_host or _is_for_the_device(source, each)]
    macros = (macro for macro, _, words in _macro_words(source) if name in words)
    uses = {use.item for use in generated.uses_in(source) if use.macro == name}
    written = (each.encode() for item in uses for each in generated.names_of(source, item))
    return frozenset([*macros, *written, *(each for item in items for each in declared_by(source, item))])


def _is_for_the_device(source: Source, item: Item) -> bool:
    """Host code names kernels and their classes, but runs none of their primitives."""
    return not item.is_function or is_device_code(source, item)


@cache
def _is_on_host(topic: Words) -> bool:
    return not topic.isdisjoint(launches.WORDS)


@remembered
def _first_names(source: Source, topic: Words) -> frozenset[bytes]:
    """The functions, macros and aliases of a file that have a topic's word in them."""
    if not _may_mention(source, topic):
        return frozenset()
    macros = (name for name, body, _ in _macro_words(source) if _pattern(topic).search(body))
    items = items_at(source, mentions(source, topic))
    return frozenset([*macros, *(name for item in items for name in declared_by(source, item))])


@remembered
def own_headers(source: Source) -> list[Source]:
    return [each for each in source.surroundings.visible(source) if each is source or not each.is_cutlass]


@remembered
def aliases(source: Source, names: Words) -> Words:
    """Some names of types, and those that the project's aliases and macros give them where a file can see it."""

    def renaming(fresh: Words) -> Words:
        files = {file for name in fresh for file in source.surroundings.having(name, source) if not file.is_cutlass}
        return frozenset(new for file in files for new, old in _renamings(file) if old in fresh)

    return _closed(renaming, _NO_WORDS, names)


@remembered
def _renamings(source: Source) -> list[tuple[bytes, bytes]]:
    typedefs = [(new, old) for old, new in _TYPEDEF.findall(source.raw)]
    macros = [(name, body.strip()) for name, body, _ in _macro_words(source)]
    return [*typedefs, *_USING.findall(source.raw), *macros]


def is_near(source: Source, topic: Words) -> bool:
    """Whether a file with a kernel in it, one of the project's headers that it includes, or an includer has a word."""
    if not kernels_in(source) or source.is_cutlass:
        return False
    files = (*own_headers(source), *source.surroundings.includers(source))
    return any(_may_mention(each, topic) for each in files)


class _Headers:
    """The project's own headers that a file sees. Many files see the same, and topics share much of the way."""

    def __init__(self, files: list[Source]) -> None:
        self.files = files
        self.memo: dict[Hashable, Any] = {}

    @remembered
    def first_names(self, topic: Words) -> Words:
        return _NO_WORDS.union(*(_first_names(each, topic) for each in self.files))

    def defined_through(self, names: Words, on_host: bool) -> Words:
        return _NO_WORDS.union(*[self._defined_through(name, on_host) for name in names])

    @remembered
    def _defined_through(self, name: bytes, on_host: bool) -> Words:
        return _NO_WORDS.union(*[_defined_through(each, name, on_host) for each in self.files if name in each.words])

    @remembered
    def names_reaching(self, topic: Words) -> Words:
        return _closed(partial(self.defined_through, on_host=_is_on_host(topic)), _NO_WORDS, self.first_names(topic))


@remembered
def _headers_of(source: Source) -> _Headers:
    _, *files = own_headers(source)
    found: _Headers = source.surroundings.memo.setdefault((_Headers, frozenset(files)), _Headers(files))
    return found


@remembered
def names_reaching(source: Source, topic: Words) -> Words:
    """The names through which a file can reach a topic's primitives."""
    headers, on_host = _headers_of(source), _is_on_host(topic)

    def in_the_file(names: Words) -> Words:
        return _NO_WORDS.union(*(_defined_through(source, name, on_host) for name in source.words & names))

    known = headers.names_reaching(topic)
    fresh = _first_names(source, topic) | in_the_file(known)
    return _closed(lambda names: in_the_file(names) | headers.defined_through(names, on_host), known, fresh)


def _closed(defined_through: Callable[[Words], Words], names: Words, fresh: Words) -> Words:
    while fresh := fresh - names - {b""}:
        names, fresh = names | fresh, defined_through(fresh)
    return names


@remembered
def reaching(source: Source, topic: Words) -> list[Item]:
    """The declarations of a file that use a topic's primitives, themselves or through what the project defines."""
    functors = _functors_with_storage(source) if b"__shared__" in topic else []
    if not _may_mention(source, topic) and source.words.isdisjoint(names_reaching(source, topic)):
        return functors
    callers = _callers(source, names_reaching(source, topic))
    callers = [each for each in callers if _is_on_host(topic) or _is_for_the_device(source, each)]
    found = {*items_at(source, mentions(source, topic)), *callers, *functors, *_unmarked_callers(source, topic)}
    return sorted(found, key=lambda item: item.start)


def reaches_apart_from(source: Source, item: Item, topic: Words, names: set[bytes]) -> bool:
    """Whether a declaration reaches a topic's primitives in another way than through some names."""
    if item not in reaching(source, topic):
        return False
    rest = names_reaching(source, topic) - names - {own_name(item)}
    return has_words(source, item, topic) or item in _callers(source, rest)


def _unmarked_callers(source: Source, topic: Words) -> list[Item]:
    """A function that calls a primitive's wrapper is device code, or has some.

    Host code may name a kernel's class, or an enumerator of its barriers.
    """
    wrappers = _first_names(source, topic) | _headers_of(source).first_names(topic)
    if source.words.isdisjoint(wrappers):
        return []
    users = [item for header in own_headers(source) for item in items_at(header, mentions(header, topic))]
    wrappers -= {name for item in users if item.is_enum for name in item.names()}
    classes = {own_name(item) for item in users if item.function_name == b"operator"}
    with_lambdas = [each for each in _callers(source, wrappers & classes) if source.annotations(each.brace, each.end)]
    return [*_callers(source, wrappers - classes), *with_lambdas]


def macros_reaching(headers: list[Source], topic: Words, names: set[bytes]) -> Words:
    """The macros that expand to one of a topic's words or to one of some names."""
    macros = (each for header in headers for each in _macro_words(header))
    first = {name for name, body, words in macros if words & names or _pattern(topic).search(body)}
    return with_macros(headers, frozenset(first))


def with_macros(files: list[Source], names: Words) -> Words:
    """Some names, and the macros of some files that expand to one."""

    def using(fresh: Words) -> Words:
        macros = (each for file in files if any(map(file.has_word, fresh)) for each in _macro_words(file))
        return frozenset(name for name, _, words in macros if not fresh.isdisjoint(words))

    return _closed(using, _NO_WORDS, names)


@remembered
def kernels_in(source: Source) -> list[Item]:
    if b"__global__" not in source.raw and b"_GLOBAL" not in source.raw:
        return []
    return [item for item in source.outline.everything() if is_kernel(source, item)]


@remembered
def is_defined(source: Source, name: bytes) -> bool:
    """Whether a file sees a function of the project's by this name."""
    headers = [each for each in source.surroundings.having(name, source) if not each.is_cutlass]
    return any(
        item.is_function and item.function_name == name for each in headers for item in items_naming(each, [name])
    )


def _callers(source: Source, names: Words) -> list[Item]:
    """A function's own head does not count as a use of its name."""
    uses = [(at, source.outline.item_at(at)) for name in source.words & names for at in _offsets(source, name)]
    return [item for at, item in uses if item and (at > item.brace or not source.code.startswith(own_name(item), at))]


def is_kernel(source: Source, item: Item) -> bool:
    annotations = annotations_of(source, item)
    return "__global__" in annotations or "_GLOBAL" in annotations


def is_device_code(source: Source, item: Item) -> bool:
    annotations = annotations_of(source, item)
    return is_kernel(source, item) or "__device__" in annotations or "_DEVICE" in annotations


def is_host_code(source: Source, item: Item) -> bool:
    annotations = annotations_of(source, item)
    return not is_device_code(source, item) or "__host__" in annotations or "_HOST" in annotations


def returning(source: Source, name: bytes) -> list[Item]:
    """The functions whose head starts with a type's name, or with an alias of it."""
    aliases = [
        each
        for item in items_naming(source, [name])
        if source.code.startswith(b"using", item.start)
        for each in item.names()
    ]
    uses = sorted(at for word in source.words & {name, *aliases} for at in _offsets(source, word))
    found = ((at, source.outline.item_at(at)) for at in uses)
    return list(
        dict.fromkeys(
            item for at, item in found if item and item.is_function and at < source.code.find(b"(", item.start)
        )
    )


def assigning(source: Source, name: bytes) -> list[Item]:
    """The functions in which a name is followed by what can give it a value."""
    uses = [
        at
        for at in (_offsets(source, name) if name in source.words else [])
        if _GETS_A_VALUE.match(source.code, at + len(name))
    ]
    return [item for item in items_at(source, uses) if item.is_function]


def _functors_with_storage(source: Source) -> list[Item]:
    """A generic kernel, like CUTLASS's, declares the shared memory itself and hands it to a class's method."""
    heads = () if source.is_cutlass else _TAKES_STORAGE.finditer(source.raw)
    found = ((each.start(), source.outline.item_at(each.start())) for each in heads)
    methods = (item for at, item in found if item and item.is_function and item.block.is_class and at < item.brace)
    return [
        each for each in methods if is_device_code(source, each) and _ENTRY.search(source.code, each.start, each.brace)
    ]


def guarding_indices(source: Source) -> list[Item]:
    """The device functions that read a thread's or a block's index, and may compare it with something."""
    items = [each for each in items_naming(source, [b"threadIdx", b"blockIdx"]) if each.is_function]
    return [each for each in items if _GUARDS.search(source.code, each.brace, each.end)]


def comparing_members(source: Source) -> list[Item]:
    """The device functions that may compare something with a data member."""
    if b"blockIdx" not in source.raw and not any(each.search(source.raw) for each in _MAY_HAVE_BOUND):
        return []
    found = []
    for match in _MEMBER_AS_BOUND.finditer(source.code):
        group = 1 if match[1] else 2
        name, start = match[group], match.start(group)
        item = source.outline.item_at(start)
        if item and item.is_function and item.brace < start and not name[:1].isdigit() and name not in b"x y z":
            is_own = item.block.is_class and b"blockIdx" in source.words and name.decode() in item.block.by_name
            if is_own or (source.code[start - 1] in b".>" and start > match.start() + (group == 1)):
                found.append(item)
    return [item for item in dict.fromkeys(found) if is_device_code(source, item)]
