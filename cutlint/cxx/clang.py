"""The one module that touches libclang."""

from __future__ import annotations

import atexit
import ctypes
import os
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

ARGUMENTS = ["-xc++", "-std=c++17", "-nostdinc", "-fno-spell-checking", "-w", "--target=x86_64-linux-gnu"]
_SLICE = "slice.cpp"
_ERROR = 3
_EVALUATED_INTEGER = 1
_KEEP_GOING = 0x200  # but not Incomplete, which leaves templates uninstantiated
# Kinds by number, from clang-c/Index.h: libclang 18's `Cursor.kind` raises on those that its bindings lack.
_METHODS = (21, 24, 25, 26)
_FUNCTIONS = (8, *_METHODS)
_SCOPES = (1, 2, 4, 22, 23)
_CALL = 103
_REFERENCES = (101, 102, _CALL)
_EXPRESSIONS = range(100, 200)
_INTEGER_TYPES = (*range(3, 21), 106)
_real_path = cache(os.path.realpath)
_ALIASES = {
    "int8_t": "signed char", "uint8_t": "unsigned char", "int16_t": "short", "uint16_t": "unsigned short",
    "int32_t": "int", "uint32_t": "unsigned", "uint": "unsigned", "int64_t": "long", "uint64_t": "unsigned long",
    "size_t": "unsigned long", "ssize_t": "long", "ptrdiff_t": "long", "intptr_t": "long", "uintptr_t": "unsigned long",
}  # fmt: skip
_SIZES = {
    2: "half __half nv_bfloat16 __nv_bfloat16",
    4: "half2 __half2 nv_bfloat162 __nv_bfloat162",
    8: "float2 int2 uint2",
    16: "float4 int4 uint4 double2",
}
_PRELUDE = "".join(f"using {name} = {meaning};" for name, meaning in _ALIASES.items()) + "".join(
    f"struct alignas({size}) {name} {{}};" for size, names in _SIZES.items() for name in names.split()
)


class Integer(NamedTuple):
    """An integer type."""

    name: str
    bits: int
    signed: bool

    def wrap(self, value: int) -> int:
        if self.name == "bool":
            return int(value != 0)
        value %= 1 << self.bits
        return value - (1 << self.bits) if self.signed and value >> (self.bits - 1) else value


class Constant(NamedTuple):
    value: int
    type: Integer

    @property
    def spelled(self) -> str:
        return f"(({self.type.name}){self.value % 2**64}ull)"


@cache
def _library() -> Any:
    from clang import cindex

    library = cindex.conf.lib
    library.clang_Cursor_Evaluate.argtypes = [cindex.Cursor]
    library.clang_Cursor_Evaluate.restype = ctypes.c_void_p
    for name, result in (("getKind", ctypes.c_int), ("getAsLongLong", ctypes.c_longlong), ("dispose", None)):
        function = getattr(library, f"clang_EvalResult_{name}")
        function.argtypes, function.restype = [ctypes.c_void_p], result
    return library


@cache
def index() -> Any:
    from clang import cindex

    atexit.register(index.cache_clear)  # its finaliser needs the bindings, which go first otherwise
    return cindex.Index.create()


def evaluated(cursor: Any) -> Constant | None:
    """The value of an integer constant expression, or of a variable's initialiser."""
    library = _library()
    result = library.clang_Cursor_Evaluate(cursor)
    if not result:
        return None
    is_integer = library.clang_EvalResult_getKind(result) == _EVALUATED_INTEGER
    value = library.clang_EvalResult_getAsLongLong(result) if is_integer else None
    library.clang_EvalResult_dispose(result)
    if value is None:
        return None
    canonical = cursor.type.get_canonical()
    if canonical.kind.name == "ENUM":
        canonical = canonical.get_declaration().enum_type.get_canonical()
    name = canonical.spelling.removeprefix("const ")
    integer = Integer(name, 8 * canonical.get_size(), not name.startswith(("unsigned", "bool")))
    return Constant(integer.wrap(value), integer)


@lru_cache(maxsize=8192)
def ask(declarations: str, *questions: str) -> tuple[Constant | None, ...]:
    """Evaluate constant expressions after some declarations, all in one unit.

    Error recovery invents values, so an error in the declarations voids every answer, and one in a question its own.
    """
    head = f"{_PRELUDE}\n{declarations}\n"
    first_line = head.count("\n") + 1
    lines = [f"constexpr auto answer{number} = ({' '.join(asked.split())});" for number, asked in enumerate(questions)]
    unit = index().parse(_SLICE, [*ARGUMENTS, "-ferror-limit=0"], [(_SLICE, head + "\n".join(lines))])
    failed = {diagnostic.location.line for diagnostic in unit.diagnostics if diagnostic.severity >= _ERROR}
    answers: list[Constant | None] = [None] * len(questions)
    if all(line >= first_line for line in failed):
        for cursor in list(unit.cursor.get_children())[-len(questions) :]:
            line = cursor.location.line
            if line not in failed and cursor.spelling == f"answer{line - first_line}":
                answers[line - first_line] = evaluated(cursor)
    return tuple(answers)


def integer_of(expression: str) -> Integer | None:
    """The type of a constant expression, if that is an integer type."""
    (answer,) = ask("", expression)
    return answer.type if answer else None


class Problem(NamedTuple):
    path: str
    offset: int
    message: str


class Instance(NamedTuple):
    """One function, or the methods of one class, as instantiated. Places are byte offsets in one file."""

    path: str
    functions: set[int]
    values: dict[tuple[int, int], int | None]  # None where the instances of a member template disagree
    callees: dict[tuple[int, int], int | None]  # where the called function is named


def parse_unit(path: str, arguments: list[str], unsaved: list[tuple[str, bytes]]) -> Any:
    _library()
    return index().parse(path, arguments, unsaved, _KEEP_GOING)


def errors(unit: Any) -> list[Problem]:
    found = [each for each in unit.diagnostics if each.severity >= _ERROR]
    return [Problem(_path(each), each.location.offset, each.spelling) for each in found]


def _path(located: Any) -> str:
    file = located.location.file
    return str(_real_path(file.name)) if file else ""


def instances(unit: Any, path: str, followed: set[str]) -> list[Instance]:
    """The instances of one file's functions. A walk shows only templates, so they are reached through their uses."""
    groups: dict[str, Instance] = {}
    pending = list(_plain_functions(unit.cursor, followed))
    seen = {function.hash for function in pending}
    while pending:
        function = pending.pop()
        group = None
        if _path(function) == path:
            owner = function.semantic_parent if function._kind_id in _METHODS else function
            group = groups.setdefault(owner.get_usr(), Instance(path, set(), {}, {}))
            group.functions.add(function.location.offset)
        for cursor in function.walk_preorder():
            target = cursor.referenced if cursor._kind_id in _REFERENCES else None
            if group and cursor._kind_id in _EXPRESSIONS:
                _record(group, cursor, target)
            definition = target.get_definition() if target is not None and target._kind_id in _FUNCTIONS else None
            if definition is not None and definition.hash not in seen and _is_followed(_path(definition), followed):
                seen.add(definition.hash)
                pending.append(definition)
    return list(groups.values())


def _is_followed(path: str, followed: set[str]) -> bool:
    return path in followed and f"{os.sep}cute{os.sep}" not in path


def _plain_functions(scope: Any, followed: set[str]) -> Iterator[Any]:
    for cursor in scope.get_children():
        if cursor._kind_id in _SCOPES and _is_followed(_path(cursor), followed):
            yield from _plain_functions(cursor, followed)
        elif cursor._kind_id in _FUNCTIONS and cursor.is_definition() and _is_followed(_path(cursor), followed):
            yield cursor


def _record(group: Instance, cursor: Any, target: Any) -> None:
    place = cursor.extent.start.offset, cursor.extent.end.offset
    is_integer = cursor.type.get_canonical()._kind_id in _INTEGER_TYPES
    if is_integer and (constant := evaluated(cursor)):
        group.values[place] = constant.value if group.values.get(place, constant.value) == constant.value else None
    if cursor._kind_id == _CALL and target is not None:
        named = target.location.offset
        group.callees[place] = named if group.callees.get(place, named) == named else None
