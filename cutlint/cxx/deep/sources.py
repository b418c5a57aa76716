"""The files of a parsed unit."""

from __future__ import annotations

import ctypes
import os
from dataclasses import dataclass
from functools import cached_property

from cutlint.cxx.deep import libclang
from cutlint.cxx.deep.libclang import Cursor, api


@dataclass
class File:
    unit: int
    handle: int

    @cached_property
    def name(self) -> str:
        """The path by which the compiler found it."""
        return libclang.text(api.getFileName(self.handle))

    @cached_property
    def path(self) -> str:
        return os.path.realpath(self.name)

    @cached_property
    def text(self) -> bytes:
        size = ctypes.c_size_t()
        start = api.getFileContents(self.unit, self.handle, ctypes.byref(size)) if self.handle else None
        return ctypes.string_at(start, size.value) if start else b""

    @cached_property
    def is_followed(self) -> bool:
        """Whether its functions are walked. CuTe's are most of a unit, and the system's are known by name."""
        if not self.handle or f"{os.sep}cute{os.sep}" in self.path:
            return False
        # The end, as a pragma can make a system header of the rest of a file.
        return not api.Location_isInSystemHeader(api.getLocationForOffset(self.unit, self.handle, len(self.text)))


class Files(dict[int, File]):
    """The files by libclang's handle, which is 0 for what is in no file."""

    def __init__(self, unit: int) -> None:
        self.unit = unit

    def __missing__(self, handle: int) -> File:
        return self.setdefault(handle, File(self.unit, handle))

    def of(self, cursor: Cursor) -> File:
        return self[libclang.place(api.getCursorLocation(cursor))[0]]
