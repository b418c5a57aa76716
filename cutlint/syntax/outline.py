"""Cuts a file into namespaces, classes and declarations by its braces, and by the macros that stand for some.

tree-sitter then parses one declaration at a time, and only those that a rule or a name points at. That is faster than
parsing the file, and a syntax error stays inside its declaration.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from cutlint.syntax import heads
from cutlint.syntax.namespace_macros import Namespace

_OPENING = re.compile(rb"\{")
_BRACE_OR_LINE = re.compile(rb"[{}]|(?<=[;}])\s*\n(?!else\b|while\b|catch\b|\w+:(?!:))")
_STOP = re.compile(rb"[;{}]")
_LEAD = re.compile(
    rb"(?:\s++|(?:public|private|protected)\s*:(?!:)"
    rb"|[A-Z][A-Z0-9]*_[A-Z0-9_]+(?:\([^(){};]*\))?(?=[ \t]*\n\s*(?:template|namespace|class|struct|enum|using)\b))*+"
)
_MACRO_LINES = re.compile(rb"(?:_*[A-Z][A-Z0-9]*_[A-Z0-9_]+\([^(){};]*\)[ \t]*\r?\n\s*(?=\w))+")
_MACRO_HEAD = re.compile(rb"([A-Z][A-Z0-9]*_[A-Z0-9_]+)\(\s*(\w+)\s*(?:,[^(){};]*)?\)\s*\{")
_NAMESPACE = re.compile(rb'(?:\b(inline\s+)?namespace\b([\w:\s]*)|\bextern\s*"[^"]*"\s*)\Z')
_CLASS = re.compile(
    rb"\s*(?:typedef\s+|static\s+)?(?:class|struct|union)\b\s*(?:[A-Z][A-Z0-9_]+\s+(?!final\b)(?=\w))?"
    rb"(?:\w+::)*(\w*)\s*(?:final\b\s*)?(?:<|:|\Z)"
)
_ENUM = re.compile(rb"\s*(?:(?:typedef|static|const|constexpr)\s+)*enum\b")
_CONCEPT = re.compile(rb"\s*concept\s+\w+\s*=")
_CONTINUES = re.compile(rb"\s*(?:[,;{>).&|=<*+?-]|:(?!:))")
_BODY_OPENS = re.compile(rb"\)[^;{})]*+\{")
_ACCESS = re.compile(rb"\b(public|private|protected)\b")
_UNION = re.compile(rb"\bunion\b")


class Item:
    """One declaration in a namespace or class. `lead` is where the one before it ended."""

    __slots__ = ("_name", "block", "brace", "end", "inner", "lead", "start")

    def __init__(self, block: Block, lead: int, start: int, end: int, brace: int, inner: Block | None = None) -> None:
        self.block, self.lead, self.start, self.end, self.brace, self.inner = block, lead, start, end, brace, inner
        self._name: bytes | None = None

    @property
    def function_name(self) -> bytes:
        """Empty if the item's head has no word with parentheses after it."""
        if self._name is None:
            head, macros = self.macro_head, _MACRO_LINES.match(self.block.code, self.start, self.brace)
            start = heads.past_templates(self.block.code, macros.end() if macros else self.start, self.brace)
            self._name = head[2] if head else heads.function_name(self.block.code[start : self.brace])
        return self._name

    @property
    def macro_head(self) -> re.Match[bytes] | None:
        """The macro and its first argument, if the item is `MACRO(name, ...) { ... }`."""
        return _MACRO_HEAD.fullmatch(self.block.code, self.start, self.brace + 1)

    @property
    def first_name(self) -> bytes:
        """The first word with parentheses after it. It is part of a fingerprint, and so cannot be refined."""
        code = self.block.code
        return heads.first_called(code[heads.past_templates(code, self.start, self.brace) : self.brace])

    @property
    def is_function(self) -> bool:
        """Whether it has a head with parentheses, and a body."""
        code = self.block.code
        return not self.inner and code.startswith(b"{", self.brace) and code.find(b"(", self.start, self.brace) >= 0

    @property
    def outermost_class(self) -> Block | None:
        block, found = self.block, None
        while block.is_class and block.parent:
            block, found = block.parent, block
        return found

    @property
    def is_private(self) -> bool:
        """Whether only its class can name it."""
        block, code = self.block, self.block.code
        if not block.is_class or block.item is None or code.find(b"friend", block.start, block.end) >= 0:
            return False
        earlier = (each for each in block.items if each.start <= self.start)
        labels = [label for each in earlier for label in _ACCESS.findall(code, each.lead, each.start)]
        head = heads.past_templates(code, block.item.start, block.item.brace)
        return labels[-1] == b"private" if labels else code[head : block.start].lstrip().startswith(b"class")

    @property
    def is_enum(self) -> bool:
        return _ENUM.match(self.block.code, self.start) is not None

    @property
    def is_concept(self) -> bool:
        code = self.block.code
        return _CONCEPT.match(code, heads.past_templates(code, self.start, self.brace)) is not None

    def names(self) -> set[bytes]:
        """The names that the item may declare: a superset, which the parse narrows."""
        code = self.block.code
        start = heads.past_templates(code, self.start, self.brace)
        if self.inner:
            return {self.inner.name.encode(), *heads.variables(code[self.inner.end : self.end])}
        if self.is_enum:
            return set(heads.variables(code[start : self.end]))
        if macro := self.macro_head:
            return {macro[2]}
        after_braces = code[self.block.closers.get(self.brace, self.end) : self.end]  # as in `int a{}, b{};`
        found = heads.names(code[start : self.brace + 1], is_template=start > self.start)
        return found.union(heads.variables(after_braces)) if after_braces.endswith(b";") else found


class Block:
    """A file, a namespace or a class. An unnamed or inline namespace has the name ""."""

    def __init__(self, code: bytes, closers: dict[int, int], parent: Block | None, name: str, start: int, end: int):
        self.code, self.closers, self.parent, self.name, self.start, self.end = code, closers, parent, name, start, end
        self.is_class = self.is_linkage = False  # the last for `extern "C" { }`
        self.item: Item | None = None
        self.unbalanced: list[int] = []  # of a file: the braces that have no partner
        self.opened_by_macros: Sequence[Namespace] = parent.opened_by_macros if parent else ()  # in all the file

    @cached_property
    def namespace(self) -> tuple[str, ...]:
        outer = self.parent.namespace if self.parent else ()
        return outer if self.is_class or not self.name else (*outer, *self.name.split("::"))

    @cached_property
    def is_in_union(self) -> bool:
        """Whether it is a union, or an anonymous struct in one."""
        if self.item is None or not self.is_class:
            return False
        return self.is_union or (self.item.block.is_in_union and self.item.names() == {b""})

    @property
    def is_union(self) -> bool:
        return self.item is not None and _UNION.search(self.code, self.item.start, self.start) is not None

    @cached_property
    def items(self) -> list[Item]:
        items = []
        at = self.start
        while item := self._item_from(at):
            items.append(item)
            at = item.end
        return items

    @cached_property
    def _leads(self) -> list[int]:
        return [item.lead for item in self.items]

    @cached_property
    def by_name(self) -> dict[str, list[Item]]:
        """The items under the names that they may declare. A namespace includes the namespaces inside it."""
        index: dict[str, list[Item]] = {}
        for item in self.leaves():
            for name in item.names():
                index.setdefault(name.decode(errors="replace"), []).append(item)
        return index

    def leaves(self) -> Iterator[Item]:
        for item in self.items:
            if item.inner and not item.inner.is_class:
                yield from item.inner.leaves()
            else:
                yield item

    def everything(self) -> Iterator[Item]:
        """The declarations, with the members of classes in place of the classes."""
        for item in self.items:
            yield from item.inner.everything() if item.inner else (item,)

    def item_at(self, offset: int) -> Item | None:
        """The innermost declaration around an offset."""
        index = bisect_right(self._leads, offset) - 1
        if index < 0 or offset >= self.items[index].end:
            return None
        item = self.items[index]
        return item.inner.item_at(offset) if item.inner and item.inner.start <= offset < item.inner.end else item

    def block_at(self, offset: int) -> Block:
        """The innermost class or namespace around an offset."""
        inner = (each.inner for each in self.items if each.inner and each.inner.start <= offset < each.inner.end)
        return next((each.block_at(offset) for each in inner), self)

    def _item_from(self, lead: int) -> Item | None:
        if self.opened_by_macros and not self.is_class and (opened := self._opened_by_macro(lead)):
            return opened
        code = self.code
        skipped = _LEAD.match(code, lead, self.end)
        at = start = skipped.end() if skipped else lead
        first_brace = parens = 0
        while stop := _STOP.search(code, at, self.end):
            brace = stop.start()
            if stop[0] != b"{":
                return Item(self, lead, start, stop.end(), first_brace or brace)
            closer = min(self.closers.get(brace, self.end), self.end)
            parens += code.count(b"(", at, brace) - code.count(b")", at, brace)
            at = closer + 1
            if parens > 0:
                continue
            if not first_brace and (inner := self._block_opened(start, brace, closer)):
                end = max(code.find(b";", closer, self.end), closer) + 1 if inner.is_class else at
                inner.item = Item(self, lead, start, end, brace, inner)
                return inner.item
            first_brace = first_brace or brace
            if not _CONTINUES.match(code, at, self.end) and not _ENUM.match(code, start):
                return Item(self, lead, start, at, first_brace)
        return Item(self, lead, start, self.end, first_brace or self.end) if start < self.end else None

    def _opened_by_macro(self, lead: int) -> Item | None:
        index = bisect_left(self.opened_by_macros, lead, key=lambda each: each.opening[0])
        for (start, inside), (closer, end), name, is_linkage in self.opened_by_macros[index : index + 1]:
            if end <= self.end and not _STOP.search(self.code, lead, start):
                inner = Block(self.code, self.closers, self, name, inside, closer)
                inner.item, inner.is_linkage = Item(self, lead, start, end, inside - 1, inner), is_linkage
                return inner.item
        return None

    def _block_opened(self, start: int, brace: int, closer: int) -> Block | None:
        code = self.code
        if not self.is_class and (namespace := _NAMESPACE.search(code, max(start, brace - 200), brace)):
            name = b"" if namespace[1] else b"".join((namespace[2] or b"").split())
            block = Block(code, self.closers, self, name.decode(), brace + 1, closer)
            block.is_linkage = namespace[0].startswith(b"extern")
            return block
        if head := _CLASS.match(code, heads.past_templates(code, start, brace), brace):
            block = Block(code, self.closers, self, head[1].decode(), brace + 1, closer)
            block.is_class = True
            return block
        return None


def outline(code: bytes, raw: bytes, opened_by_macros: Sequence[Namespace] = ()) -> Block:
    if written := [at for each in opened_by_macros for at in each.written_in(code)]:
        code = b" ".join(code[start + 1 : end] for start, end in pairwise([-1, *sorted(written), len(code)]))
    file = by_braces(code)
    file.opened_by_macros = opened_by_macros
    if not len(file.closers) == code.count(b"{") == code.count(b"}"):
        _pair_by_layout(file, raw)
    return file


def may_have_a_function(masked: bytes) -> bool:
    """A test for text that has not been through the pre-pass, and so cannot be outlined."""
    return bool(_BODY_OPENS.search(masked))


def by_braces(code: bytes) -> Block:
    """An outline that takes each brace at its word."""
    closers = {}
    opened = []
    for at in map(re.Match.start, _OPENING.finditer(code.replace(b"}", b"{"))):  # far quicker than `[{}]`
        if code[at] == ord("{"):
            opened.append(at)
        elif opened:
            closers[opened.pop()] = at
    return Block(code, closers, None, "", 0, len(code))


def _pair_by_layout(file: Block, raw: bytes) -> None:
    """Where braces do not balance, a declaration in the first column ends the function that is still open."""
    code, closers = file.code, file.closers
    closers.clear()
    scopes: list[int] = []
    bodies: list[int] = []
    for token in _BRACE_OR_LINE.finditer(code):
        at = token.start()
        if token[0] == b"{":
            (scopes if not bodies and _opens_scope(code, at) else bodies).append(at)
        elif token[0] != b"}":
            if bodies and _starts_declaration(code, raw, at):
                file.unbalanced.append(bodies[0])
                closers.update(dict.fromkeys(bodies, at - 1))
                bodies.clear()
        elif bodies or (scopes and _indentation(code, at) <= _indentation(code, scopes[-1])):
            closers[(bodies or scopes).pop()] = at
        else:
            file.unbalanced.append(at)
    file.unbalanced += bodies[:1]


def _opens_scope(code: bytes, brace: int) -> bool:
    start = max(code.rfind(end, 0, brace) for end in (b";", b"{", b"}")) + 1
    is_namespace = _NAMESPACE.search(code, max(start, brace - 200), brace)
    return bool(is_namespace or _CLASS.match(code, heads.past_templates(code, start, brace), brace))


def _starts_declaration(code: bytes, raw: bytes, after: int) -> bool:
    following = _LEAD.match(code, after)
    line = code.rfind(b"\n", 0, following.end() if following else after) + 1
    return raw[line : line + 1].replace(b"_", b"a").isalpha()


def _indentation(code: bytes, offset: int) -> int:
    line = code[code.rfind(b"\n", 0, offset) + 1 : offset + 1]
    return len(line) - len(line.lstrip())
