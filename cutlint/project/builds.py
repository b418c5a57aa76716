"""How a file is compiled, and where that makes its includes lead."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

from cutlint.project.layout import Project
from cutlint.project.paths import closest, is_within, lineage

_UTILITIES = os.path.join("tools", "util", "include")  # in a checkout of CUTLASS, beside `include`
# Libraries that are not read, each told by a file. These have include folders of their own.
_UNREAD_FOLDERS = ("driver_types.h", "ATen/Functions.h", "torch/all.h", "cpython/object.h")
_UNREAD = {
    mark.partition("/")[0]: (mark,)
    for mark in (
        *("cub/version.cuh", "thrust/version.h", "cuda/std/version", "Eigen/Core"),
        *("pybind11/pybind11.h", "nanobind/nanobind.h", "numpy/arrayobject.h", "tvm/ffi/error.h"),
        *("boost/version.hpp", "absl/base/config.h", "fmt/format.h", "spdlog/spdlog.h", "glog/logging.h"),
        *("gtest/gtest.h", "gmock/gmock.h"),
    )
}


class Build(NamedTuple):
    """How a file is compiled, as far as cutlint knows."""

    cutlass: str | None
    include_paths: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    assert_macros: frozenset[str] = frozenset()
    is_deep: bool = False
    target: int = 0  # the newest architecture that `-p` gives, such as 90
    forced_includes: tuple[str, ...] = ()

    @property
    def cutlass_paths(self) -> tuple[str, ...]:
        return (self.cutlass, os.path.join(os.path.dirname(self.cutlass), _UTILITIES)) if self.cutlass else ()

    @property
    def search(self) -> Build:
        """What decides where an include leads."""
        return Build(self.cutlass, self.include_paths, forced_includes=self.forced_includes)

    def macros_unlike(self, other: Build) -> set[bytes]:
        return {name.partition("(")[0].encode() for name, _ in set(self.defines) ^ set(other.defines)}


class Search:
    """Finds the file that an include names."""

    def __init__(self, project: Project, build: Build) -> None:
        self._project = project
        self._search_path = (*build.cutlass_paths, *build.include_paths)
        self._first, self._above, self.resolve = cache(self._first_in), cache(self._folders_above), cache(self._resolve)

    def _resolve(self, folder: str, name: str, is_quoted: bool) -> str | None:
        beside = self._first_in(name, ("",) if os.path.isabs(name) else (folder,)) if is_quoted else None
        found = beside or self._first(name, self._search_path) or self._first_in(name, self._above(folder))
        found = found or (self._nearest(folder, name) if is_quoted or "/" in name else None)
        return None if found and self._is_left_unread(found, name, folder) else found

    def _is_left_unread(self, path: str, name: str, user: str) -> bool:
        """What kernels use of these is known by name. Their text would hide it behind overloads and macros."""
        root, head = path.removesuffix(name), name.partition("/")[0]
        if head in ("cutlass", "cute") or is_within(user, root.removesuffix(os.sep)):
            return False
        return any(self._project.exists(root + mark) for mark in _UNREAD.get(head, _UNREAD_FOLDERS))

    def _first_in(self, name: str, folders: tuple[str, ...]) -> str | None:
        head = name.partition("/")[0]  # most folders lack even that, and one look serves all the names under it
        for folder in folders:
            may_exist = self._project.texts or self._project.exists(f"{folder}/{head}")
            if may_exist and self._project.is_file(path := os.path.normpath(f"{folder}/{name}")):
                return self._project.real(path)
        return None

    def _folders_above(self, folder: str) -> tuple[str, ...]:
        inside = [above for above in lineage(folder) if is_within(above, self._project.root)]
        return tuple(each for above in inside for each in (above, os.path.join(above, "include")))

    def _nearest(self, folder: str, name: str) -> str | None:
        """With no include path to go by: the one project file of that name that is closest to the includer."""
        best = closest(self._project.namesakes(name), folder) or []
        if len(best) != 1 or self._first_in(f"{name}.in", self._above(folder)):  # the build is yet to write that one
            return None
        return self._project.real(best[0]) if self._project.is_file(best[0]) else None
