"""Which file includes which, under one build. It needs nothing of a file but its entry in the index."""

from __future__ import annotations

import hashlib
import operator
import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from itertools import compress, count, starmap
from pathlib import Path

from cutlint.errors import RefusedError
from cutlint.project.builds import Build, Search
from cutlint.project.index import Inclusion, Index
from cutlint.project.layout import Project
from cutlint.project.paths import is_within

MODEL = str(Path(__file__).with_name("cutlass_model.h"))
# Headers often rely on their includer for these.
_ALWAYS_VISIBLE = ("cutlass/cutlass.h", "cutlass/arch/barrier.h")

Files = int  # a bit set, which is far cheaper to keep for every file than a list
Edges = Callable[[str], list[str]]


class Graphs:
    """A project's graphs, which share one index. Builds that search alike have the same graph."""

    def __init__(self, project: Project, uses_cache: bool, build_of: Callable[[str], Build]) -> None:
        self.project, self.index, self._build_of = project, Index(project, uses_cache), build_of
        self.anew = partial(Graphs, project, uses_cache, build_of)  # for another look, once files have been written
        self._graph, self.search = cache(partial(Includes, self)), cache(partial(Search, project))
        self.inclusions, self._search_of = cache(self._inclusions), cache(lambda build: self.search(build.search))

    def of(self, build: Build) -> Includes:
        return self._graph(build.search)

    def _inclusions(self, file_name: str) -> dict[str | None, list[Inclusion]]:
        """Those that can mean a file of this name, by where they lead under their own file's build."""
        found: dict[str | None, list[Inclusion]] = {}
        for each in self.index.inclusions(file_name):
            found.setdefault(self._search_of(self._build_of(each.path)).resolve(*each[1:]), []).append(each)
        return found

    def direct_includers(self, path: str) -> list[str]:
        """The files that include one under their own builds."""
        return sorted(each.path for each in self.inclusions(os.path.basename(path)).get(path, ()))


class Includes:
    """The graph of one project's includes, whatever `#if` they stand in.

    A question about a file that cannot be read raises `RefusedError`.
    """

    def __init__(self, graphs: Graphs, build: Build) -> None:
        self.project, self.index, self._cutlass = graphs.project, graphs.index, build.cutlass
        self._resolve, self._inclusions = graphs.search(build).resolve, graphs.inclusions
        self.direct_includers, self._strays = cache(self._direct_includers), cache(self._strays_by_header)
        self.direct, self.bit, self._is_readable = cache(self._direct), cache(self._bit), cache(self._can_be_read)
        self._paths: list[str] = []
        self._digests: list[int] = []
        self._reach: dict[str, Files] = {}
        self._sum, self._sum_of_run = cache(self._sum_of_digests), cache(self._sum_from)
        given = [os.path.join(build.cutlass, name) for name in _ALWAYS_VISIBLE] if build.cutlass else [MODEL]
        forced = [self._resolve(self.project.root, name, os.path.isabs(name)) for name in build.forced_includes]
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

    def includers(self, *paths: str, direct: Edges | None = None) -> list[str]:
        """The project's other files that include some files, directly or not, nearest first."""
        found, seen = [*paths], {*paths}
        for current in found:
            fresh = [each for each in (direct or self.direct_includers)(current) if each not in seen]
            seen.update(fresh)
            found += fresh
        return found[len(paths) :]

    def home(self, path: str, direct: Edges | None = None) -> str:
        """The unit that a file's first includers lead up to. One of CUTLASS's own headers is its own."""
        chain, direct = [path], direct or self.direct_includers
        while not self.is_in_cutlass(path) and (path := (direct(path) or [path])[0]) not in chain:
            chain.append(path)
        return chain[-1]

    def _direct_includers(self, path: str) -> list[str]:
        """Not the files of other targets, for which the same name leads to another header."""
        file_name = os.path.basename(path)
        own = [each.path for each in self._inclusions(file_name).get(path, ()) if self._resolve(*each[1:]) == path]
        return sorted({*own, *self._strays(file_name).get(path, ())})

    def _strays_by_header(self, file_name: str) -> dict[str | None, list[str]]:
        """The files whose own builds find no header of this name, by what this build finds for them."""
        found: dict[str | None, list[str]] = {}
        for each in self._inclusions(file_name).get(None, ()):
            found.setdefault(self._resolve(*each[1:]), []).append(each.path)
        return found

    def _bit(self, path: str) -> Files:
        self._paths.append(path)
        return 1 << len(self._paths) - 1

    def among(self, files: Files) -> Iterator[str]:
        return compress(self._paths, _flags(files))

    def reach(self, path: str) -> Files:
        """A file, and all that it sees."""
        return self._below(path) | self._always

    def leads_to(self, path: str, header: str) -> bool:
        return bool(self._below(path) & self.bit(header))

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
