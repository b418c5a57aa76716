"""The one module that touches libclang."""

from __future__ import annotations

import ctypes
from functools import cache, lru_cache
from typing import Any, NamedTuple

ARGUMENTS = ["-xc++", "-std=c++17", "-nostdinc", "-fno-spell-checking", "-w", "--target=x86_64-linux-gnu"]
_SLICE = "slice.cpp"
_ERROR = 3
_EVALUATED_INTEGER = 1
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
