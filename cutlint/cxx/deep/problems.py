"""clang's errors in a unit, and whether they leave anything to trust."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from cutlint.cxx.deep import libclang
from cutlint.cxx.deep.libclang import api
from cutlint.cxx.deep.sources import File, Files
from cutlint.syntax.prepass import mask

_ERROR = 3
# These come of prelude.h, and leave the tree whole.
_HARMLESS = re.compile(
    r"reference to __global__ function .* in __host__ __device__ function"
    r"|reference to __host__ variable "
    r"|cannot use '(?:throw|try)' in "
    r"|'(?:global|host|device)' and '(?:global|host|device)' attributes are not compatible"
    r"|'internal_linkage' attribute does not appear on the first declaration"
    r"|unterminated '#pragma clang attribute push'"
)
_NOT_FOUND = re.compile(r"'(.*)' file not found.*")
_ENUMERATORS = re.compile(rb"\benum\b[^;{}()]*\{([^;]*)")


class Problem(NamedTuple):
    file: File
    offset: int
    message: str
    askers: list[tuple[File, int]]  # the places that asked for the instantiation in which it arose

    def __str__(self) -> str:
        line = self.file.text.count(b"\n", 0, self.offset) + 1
        where = f"{os.path.basename(self.file.path)}:{line}" if self.file.handle else "the command line"
        return f"libclang stops at {where}: {self.message}"


def problems_in(files: Files) -> list[Problem]:
    """The errors that may have changed the tree."""
    found = []
    for diagnostic in _each(api.getDiagnosticSetFromTU(files.unit)):
        message = _message(diagnostic)
        if api.getDiagnosticSeverity(diagnostic) >= _ERROR and not _HARMLESS.match(message):
            notes = _each(api.getChildDiagnostics(diagnostic))
            askers = [_place(note, files) for note in notes if _message(note).startswith("in instantiation of")]
            found.append(Problem(*_place(diagnostic, files), message, askers))
    return found


def missing_headers(problems: Sequence[Problem]) -> list[str]:
    return sorted({found[1] for problem in problems if (found := _NOT_FOUND.fullmatch(problem.message))})


def makes_up_values(problem: Problem) -> bool:
    """Whether clang goes on with a number of its own: it counts on in a broken enum, and a broken class has size 1."""
    places = [(problem.file, problem.offset), *problem.askers]
    return any(_is_in_enum(*place) or _is_in_broken_field(*place) for place in places if place[0].is_followed)


def _is_in_enum(file: File, offset: int) -> bool:
    return any(start <= offset < end for start, end in _enums(file.text))


@lru_cache(maxsize=16)
def _enums(text: bytes) -> list[tuple[int, int]]:
    """From the text, as the tree has lost the part that failed."""
    return [enum.span(1) for enum in _ENUMERATORS.finditer(mask(text))]


def _is_in_broken_field(file: File, offset: int) -> bool:
    cursor = api.getCursor(file.unit, api.getLocationForOffset(file.unit, file.handle, offset))
    return cursor.kind == libclang.FIELD and bool(api.isInvalidDeclaration(cursor))


def _each(diagnostics: int | None) -> Iterator[int]:
    for number in range(api.getNumDiagnosticsInSet(diagnostics)):
        yield api.getDiagnosticInSet(diagnostics, number)


def _message(diagnostic: int) -> str:
    return libclang.text(api.getDiagnosticSpelling(diagnostic))


def _place(diagnostic: int, files: Files) -> tuple[File, int]:
    handle, offset = libclang.place(api.getDiagnosticLocation(diagnostic))
    return files[handle], offset
