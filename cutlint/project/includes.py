"""Which file includes which, under one build. It needs nothing of a file but its entry in the index."""

from __future__ import annotations

import hashlib
import operator
import os
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from itertools import compress, count, starmap
from pathlib import Path
from typing import NamedTuple

from cutlint.errors import RefusedError
from cutlint.project.index import Index
from cutlint.project.layout import Project
from cutlint.project.paths import is_within, lineage

MODEL = str(Path(__file__).with_name("cutlass_model.h"))
_UTILITIES = os.path.join("tools", "util", "include")  # in a checkout of CUTLASS, beside `include`
# Headers often rely on their includer for these.
_ALWAYS_VISIBLE = ("cutlass/cutlass.h", "cutlass/arch/barrier.h")

Files = int  # a bit set, which is far cheaper to keep for every file than a list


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


class Graphs:
    """A project's graphs, which share one index. Builds that search alike have the same graph."""

    def __init__(self, project: Project, uses_cache: bool = False) -> None:
        self.index = Index(project, uses_cache)
        self._of_search = cache(partial(Includes, project, self.index))

    def of(self, build: Build) -> Includes:
        return self._of_search(build.search)


class Includes:
    """The graph of one project's includes. A question about a file that cannot be read raises `RefusedError`."""

    def __init__(self, project: Project, index: Index, build: Build) -> None:
        self.project, self.index, self._cutlass = project, index, build.cutlass
        self._resolve, self._includers_by_header = _Search(project, build).resolve, cache(self._includers_of_namesakes)
        self.direct, self.bit, self._is_readable = cache(self._direct), cache(self._bit), cache(self._can_be_read)
        self._paths: list[str] = []
        self._digests: list[int] = []
        self._reach: dict[str, Files] = {}
        self._sum, self._sum_of_run = cache(self._sum_of_digests), cache(self._sum_from)
        given = [os.path.join(build.cutlass, name) for name in _ALWAYS_VISIBLE] if build.cutlass else [MODEL]
        forced = [self._resolve(project.root, name, os.path.isabs(name)) for name in build.forced_includes]
        self.implicit = [path for path in (*forced, *given) if path and self._is_readable(path)]

    @cached_property
    def cutlass_version(self) -> str:
        path = os.path.join(self._cutlass or "", "cutlass", "version.h")
        raw = self.index.read(path) if self._cutlass and self._is_readable(path) else b""
        return b".".join(re.findall(rb"define CUTLASS_(?:MAJOR|MINOR) (\d+)", raw)).decode()

    def is_in_cutlass(self, path: str, folders: Sequence[str] = ("cutlass", "cute")) -> bool:
        return any(is_within(path, f"{self._cutlass}{os.sep}{name}") for name in folders if self._cutlass)

    def resolved(self, path: str) -> list[tuple[str, str]]:
        """Each include that leads to a file: as it is written, and that file's path."""
        folder = os.path.dirname(path)
        written = self.index.includes(path)
        return [(name, found) for name, is_quoted in written if (found := self._resolve(folder, name, is_quoted))]

    def _direct(self, path: str) -> list[str]:
        """The names in a header that cannot be read stay unknown, which leaves their sites undecided."""
        found = starmap(partial(self._resolve, os.path.dirname(path)), self.index.includes(path))
        return [*filter(self._is_readable, filter(None, dict.fromkeys(found)))]

    def _can_be_read(self, path: str) -> bool:
        try:
            self.index.includes(path)
        except RefusedError:
            return False
        return True

    def includers(self, *paths: str) -> list[str]:
        """The project's other files that include some files, directly or not, nearest first."""
        found, seen = [*paths], {*paths}
        for current in found:
            fresh = [each for each in self.direct_includers(current) if each not in seen]
            seen.update(fresh)
            found += fresh
        return found[len(paths) :]

    def home(self, path: str) -> str:
        """The unit that a file's first includers lead up to. One of CUTLASS's own headers is its own."""
        chain = [path]
        while not self.is_in_cutlass(path) and (path := (self.direct_includers(path) or [path])[0]) not in chain:
            chain.append(path)
        return chain[-1]

    def direct_includers(self, path: str) -> Sequence[str]:
        return self._includers_by_header(os.path.basename(path)).get(path, ())

    def _includers_of_namesakes(self, file_name: str) -> dict[str | None, list[str]]:
        """A project can have a build for each target, so only the includes that are asked about are looked up."""
        found: dict[str | None, list[str]] = {}
        for path, folder, name, is_quoted in self.index.by_included_name.get(file_name, ()):
            includers = found.setdefault(self._resolve(folder, name, is_quoted), [])
            if not includers or includers[-1] != path:
                includers.append(path)
        return found

    def _bit(self, path: str) -> Files:
        self._paths.append(path)
        return 1 << len(self._paths) - 1

    def among(self, files: Files) -> Iterator[str]:
        return compress(self._paths, _flags(files))

    def reach(self, path: str) -> Files:
        """A file, and all that it sees."""
        return self._below(path) | self._always

    @cached_property
    def _always(self) -> Files:
        return reduce(operator.or_, map(self._below, self.implicit), 0)

    def _below(self, path: str) -> Files:
        """A file, and all that it includes. Its headers are done first, so only a cycle is walked more than once."""
        way = [] if path in self._reach else [(path, iter(self.direct(path)))]
        entered = {path}
        while way:
            current, headers = way[-1]
            header = next((each for each in headers if each not in self._reach and each not in entered), None)
            if header:
                entered.add(header)
                way.append((header, iter(self.direct(header))))
            else:
                self._reach[way.pop()[0]] = self._walked(current)
        return self._reach[path]

    def _walked(self, path: str) -> Files:
        reach, pending = 0, [path]
        for current in pending:
            if current in self._reach:
                reach |= self._reach[current]
            elif not reach & self.bit(current):
                reach |= self.bit(current)
                pending += self.direct(current)
        return reach

    def read_for(self, path: str, with_includers: bool = False) -> Files:
        """The files that a result can depend on. With a file's includers come all that they include."""
        return self._with(path, self.includers(path) if with_includers else ())

    def _with(self, path: str, includers: Sequence[str]) -> Files:
        return reduce(operator.or_, map(self._below, includers), self.reach(path))

    def paths_read_for(self, path: str) -> Iterator[str]:
        return self.among(self.reach(path)) if self._is_readable(path) else iter([path])

    def digest(self, path: str, with_includers: bool) -> int:
        """Of the files that a result can depend on: paths, bytes, where includes lead, and which are includers."""
        includers = self.includers(path) if with_includers else []
        files, own = self._with(path, includers), self.bit(path)
        for each in self._paths[len(self._digests) :]:
            paths = os.fsencode("\0".join((each, *self.direct(each))))
            self._digests.append(int.from_bytes(hashlib.sha256(paths + self.index.digest(each)).digest()[:16]))
        # The file's own digest is added apart, since many files have the same includes.
        return self._digests[own.bit_length() - 1] + self._sum(files ^ own) + self._sum(sum(map(self.bit, includers)))

    def _sum_of_digests(self, files: Files) -> int:
        """Most files include the same runs of headers, so each run of 64 is added up once."""
        length = (files.bit_length() + 63) // 64
        runs = struct.unpack(f"<{length}Q", files.to_bytes(8 * length, "little"))
        return sum(map(self._sum_of_run, count(0, 64), runs))

    def _sum_from(self, first: int, files: Files) -> int:
        return sum(compress(self._digests[first : first + 64], _flags(files)))


def _flags(files: Files) -> bytes:
    return f"{files:b}".encode()[::-1].replace(b"0", b"\0")


class _Search:
    """Finds the file that an include names."""

    def __init__(self, project: Project, build: Build) -> None:
        self._project = project
        self._search_path = (*build.cutlass_paths, *build.include_paths)
        self._first, self._above, self.resolve = cache(self._first_in), cache(self._folders_above), cache(self._resolve)
        self._namesakes = cache(self._namesakes_by_folder)

    def _resolve(self, folder: str, name: str, is_quoted: bool) -> str | None:
        beside = self._first_in(name, ("",) if os.path.isabs(name) else (folder,)) if is_quoted else None
        found = beside or self._first(name, self._search_path) or self._first_in(name, self._above(folder))
        return found or (self._nearest(folder, name) if is_quoted or "/" in name else None)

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
        below = self._namesakes(name)
        best = next((below[each] for each in lineage(folder) if each in below), [])
        return self._project.real(best[0]) if len(best) == 1 and self._project.is_file(best[0]) else None

    def _namesakes_by_folder(self, name: str) -> dict[str, list[str]]:
        """The files that a name can mean, under each folder above them. A large tree has hundreds of `utils.h`."""
        project, ending = self._project, os.sep + os.path.normpath(name)
        found: dict[str, list[str]] = {}
        for path in project.by_file_name.get(os.path.basename(name), []):
            folders = lineage(os.path.dirname(path))
            if path.endswith(ending) and self._other_cutlasses.isdisjoint(folders):
                for folder in folders:
                    found.setdefault(folder, []).append(path)
        return found

    @cached_property
    def _other_cutlasses(self) -> set[str]:
        return {os.path.join(copy, name) for copy in self._project.cutlass_copies for name in ("cutlass", "cute")}
