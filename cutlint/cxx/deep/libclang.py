"""The part of libclang's C API (clang-c/Index.h) that the walk needs.

The official bindings check and wrap every result, which costs more than the call, and lack several of these functions.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_longlong, c_size_t, c_uint, c_ulong, c_ulonglong, c_void_p
from functools import cached_property
from typing import Any

# CXCursorKind
UNEXPOSED_DECLARATION, FIELD, ENUMERATOR, VARIABLE, METHOD, CONSTRUCTOR, CONVERSION = 1, 6, 7, 9, 21, 24, 26
FUNCTIONS = frozenset((8, METHOD, CONSTRUCTOR, 25, CONVERSION))
CLASSES = frozenset((2, 3, 4))
SCOPES = frozenset((UNEXPOSED_DECLARATION, *CLASSES, 22, 23, 603))  # also namespaces, `extern "C"` and `friend`
TEMPLATES = frozenset((30, 31, 32))
EXPRESSIONS, STATEMENTS = range(100, 200), range(200, 300)
UNEXPOSED, NAME, MEMBER, CALL, BINARY, THIS, LAMBDA = 100, 101, 102, 103, 114, 132, 144
SIZEOF = frozenset((136, 143))
IF = 205
GLOBAL_ATTRIBUTE = 414
# CXTypeKind
INTEGER_TYPES = frozenset((*range(3, 12), *range(13, 19), 106))  # up to 64 bits, with bool and enums
UNRESOLVED_TYPES = frozenset((26, 118))  # dependent, and an `auto` that was not deduced
VOID_TYPE, RECORD_TYPE = 2, 105
INTEGRAL_ARGUMENT = 4  # CXTemplateArgumentKind
# CXChildVisitResult
BREAK, CONTINUE, RECURSE = range(3)

_KEEP_GOING = 0x200  # but not Incomplete, which leaves templates uninstantiated
_EVALUATED_INTEGER = 1
_TERSE_OUTPUT = 17


class Cursor(ctypes.Structure):
    """A node of the tree. For a declaration, `declaration` is its address, which identifies it."""

    _fields_ = (("kind", c_int), ("_x", c_int), ("declaration", c_size_t), ("_node", c_size_t), ("_unit", c_size_t))


class Type(ctypes.Structure):
    _fields_ = (("kind", c_int), ("address", c_size_t), ("_unit", c_size_t))


class Location(ctypes.Structure):
    _fields_ = (("_sources", c_size_t), ("_options", c_size_t), ("_place", c_uint))


class _Range(ctypes.Structure):
    _fields_ = (("_sources", c_size_t), ("_options", c_size_t), ("_start", c_uint), ("_end", c_uint))


class _String(ctypes.Structure):
    _fields_ = (("_text", c_void_p), ("_flags", c_uint))


class _Unsaved(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("text", c_char_p), ("length", c_ulong))


_Visitor = ctypes.CFUNCTYPE(c_int, Cursor, Cursor, c_void_p)
_InclusionVisitor = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_uint, c_void_p)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the parameters
    "createIndex": (c_void_p, c_int, c_int),
    "disposeIndex": (None, c_void_p),
    "parseTranslationUnit": (c_void_p, c_void_p, c_char_p, c_void_p, c_int, c_void_p, c_uint, c_uint),
    "disposeTranslationUnit": (None, c_void_p),
    "getTranslationUnitCursor": (Cursor, c_void_p),
    "getInclusions": (None, c_void_p, _InclusionVisitor, c_void_p),
    "getCString": (c_char_p, _String),
    "disposeString": (None, _String),
    "getFileName": (_String, c_void_p),
    "getFileContents": (c_void_p, c_void_p, c_void_p, POINTER(c_size_t)),
    "getFileLocation": (None, Location, c_void_p, c_void_p, c_void_p, c_void_p),
    "getLocationForOffset": (Location, c_void_p, c_void_p, c_uint),
    "Location_isInSystemHeader": (c_int, Location),
    "getRangeStart": (Location, _Range),
    "getRangeEnd": (Location, _Range),
    "getDiagnosticSetFromTU": (c_void_p, c_void_p),
    "getChildDiagnostics": (c_void_p, c_void_p),
    "getNumDiagnosticsInSet": (c_uint, c_void_p),
    "getDiagnosticInSet": (c_void_p, c_void_p, c_uint),
    "getDiagnosticSeverity": (c_int, c_void_p),
    "getDiagnosticLocation": (Location, c_void_p),
    "getDiagnosticSpelling": (_String, c_void_p),
    "visitChildren": (c_uint, Cursor, _Visitor, c_void_p),
    "getCursor": (Cursor, c_void_p, Location),
    "getCursorSpelling": (_String, Cursor),
    "getCursorLocation": (Location, Cursor),
    "getCursorExtent": (_Range, Cursor),
    "getCursorReferenced": (Cursor, Cursor),
    "getCursorDefinition": (Cursor, Cursor),
    "getCursorSemanticParent": (Cursor, Cursor),
    "getSpecializedCursorTemplate": (Cursor, Cursor),
    "getCursorBinaryOperatorKind": (c_int, Cursor),
    "isInvalidDeclaration": (c_uint, Cursor),
    "Cursor_isDynamicCall": (c_int, Cursor),
    "Cursor_getVarDeclInitializer": (Cursor, Cursor),
    "Cursor_hasVarDeclGlobalStorage": (c_int, Cursor),
    "Cursor_getNumTemplateArguments": (c_int, Cursor),
    "Cursor_getTemplateArgumentKind": (c_int, Cursor, c_uint),
    "Cursor_getTemplateArgumentValue": (c_longlong, Cursor, c_uint),
    "Cursor_getTemplateArgumentUnsignedValue": (c_ulonglong, Cursor, c_uint),
    "Type_getNumTemplateArguments": (c_int, Type),
    "Type_getTemplateArgumentAsType": (Type, Type, c_uint),
    "getCursorType": (Type, Cursor),
    "getCanonicalType": (Type, Type),
    "getTypeDeclaration": (Cursor, Type),
    "getTypeSpelling": (_String, Type),
    "isConstQualifiedType": (c_uint, Type),
    "Cursor_Evaluate": (c_void_p, Cursor),
    "EvalResult_getKind": (c_int, c_void_p),
    "EvalResult_isUnsignedInt": (c_uint, c_void_p),
    "EvalResult_getAsUnsigned": (c_ulonglong, c_void_p),
    "EvalResult_getAsLongLong": (c_longlong, c_void_p),
    "EvalResult_dispose": (None, c_void_p),
    "getCursorPrintingPolicy": (c_void_p, Cursor),
    "PrintingPolicy_setProperty": (None, c_void_p, c_int, c_uint),
    "PrintingPolicy_dispose": (None, c_void_p),
    "getCursorPrettyPrinted": (_String, Cursor, c_void_p),
}


class _Api:
    """libclang's functions, without their `clang_`. The library is loaded on the first call."""

    @cached_property
    def _library(self) -> ctypes.CDLL:
        from clang import cindex

        return ctypes.CDLL(cindex.conf.get_filename())

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        function = self._library[f"clang_{name}"]
        function.restype, *function.argtypes = _SIGNATURES[name]
        setattr(self, name, function)
        return function


api = _Api()


@contextmanager
def parsed(path: str, arguments: Sequence[str], files: Mapping[str, bytes]) -> Iterator[int | None]:
    """A translation unit, or None if libclang gives up. Its cursors are valid only inside the `with`."""
    words = (c_char_p * len(arguments))(*map(os.fsencode, arguments))
    unsaved = (_Unsaved * len(files))(*(_Unsaved(os.fsencode(name), text, len(text)) for name, text in files.items()))
    # With "only local declarations", the unit's children are all that the compiler would hand to its code generator.
    # That includes every instantiated function, which no other walk shows, even those instantiated explicitly.
    index = api.createIndex(1, 0)
    unit = api.parseTranslationUnit(index, os.fsencode(path), words, len(words), unsaved, len(unsaved), _KEEP_GOING)
    try:
        yield unit
    finally:
        api.disposeTranslationUnit(unit)
        api.disposeIndex(index)


def text(string: _String) -> str:
    """The content of a string that libclang returned, which this frees."""
    content = api.getCString(string) or b""
    api.disposeString(string)
    return os.fsdecode(content)


def spelling(cursor: Cursor) -> str:
    return text(api.getCursorSpelling(cursor))


def visit(cursor: Cursor, visitor: Callable[[Cursor], int]) -> None:
    """Call a visitor on a cursor's children. It answers with BREAK, CONTINUE or RECURSE."""
    api.visitChildren(cursor, _Visitor(lambda child, _parent, _data: visitor(child)), None)


def children(cursor: Cursor) -> list[Cursor]:
    found: list[Cursor] = []
    api.visitChildren(cursor, _COLLECT, byref(ctypes.py_object(found)))
    return found


def _append(child: Cursor, _parent: Cursor, address: int) -> int:
    found: Any = ctypes.py_object.from_address(address)
    found.value.append(child)
    return CONTINUE


_COLLECT = _Visitor(_append)  # made once, as that costs more than most visits


def included_files(unit: int) -> list[int]:
    found: list[int] = []
    api.getInclusions(unit, _InclusionVisitor(lambda file, _stack, _depth, _data: found.append(file)), None)
    return found


def place(location: Location) -> tuple[int, int]:
    """A file, or 0, and an offset. A macro's argument is where it is written, and its body where the macro is used."""
    file, offset = c_size_t(), c_uint()
    api.getFileLocation(location, byref(file), None, None, byref(offset))
    return file.value, offset.value


def span(cursor: Cursor) -> tuple[int, int, int]:
    """A cursor's file, and the offsets of its start and its end."""
    extent = api.getCursorExtent(cursor)
    file, start = place(api.getRangeStart(extent))
    return file, start, place(api.getRangeEnd(extent))[1]


def folded(expression: Cursor) -> int | None:
    """The integer that clang folds an expression to. It silently skips the parts that it cannot evaluate."""
    result = api.Cursor_Evaluate(expression)
    if not result:
        return None
    value: int | None = None
    if api.EvalResult_getKind(result) == _EVALUATED_INTEGER:
        is_unsigned = api.EvalResult_isUnsignedInt(result)
        value = api.EvalResult_getAsUnsigned(result) if is_unsigned else api.EvalResult_getAsLongLong(result)
    api.EvalResult_dispose(result)
    return value


def heading(function: Cursor) -> str:
    """A function's declaration as clang prints it, with its attributes and without its body."""
    policy = api.getCursorPrintingPolicy(function)
    api.PrintingPolicy_setProperty(policy, _TERSE_OUTPUT, 1)
    printed = text(api.getCursorPrettyPrinted(function, policy))
    api.PrintingPolicy_dispose(policy)
    return printed
