"""Reads files and follows their includes. The rest of the analysis sees the disk through it."""

from __future__ import annotations

import hashlib
import operator
import os
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, reduce
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from cutlint import limits
from cutlint.errors import RefusedError
from cutlint.project.compile_commands import NO_COMMAND, Command
from cutlint.project.layout import Project, is_within, lineage
from cutlint.syntax.directives import Macro, macros_in
from cutlint.syntax.source import Source

MODEL = str(Path(__file__).with_name("cutlass_model.h"))
_COMMAND_LINE = "<command line>"
_UTILITIES = "tools/util/include"  # in a checkout of CUTLASS, beside `include`
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*([<"])([^>"\r\n]+)[>"]')
# Headers often rely on their includer for these.
_ALWAYS_VISIBLE = ("cutlass/cutlass.h", "cutlass/arch/barrier.h")


class Build(NamedTuple):
    """How a file is compiled, as far as cutlint knows."""

    cutlass: str | None
    include_paths: tuple[str, ...] = ()
    defines: tuple[tuple[str, str], ...] = ()
    assert_macros: frozenset[str] = frozenset()
    is_deep: bool = False
    target: int = 0  # the newest architecture that `-p` gives, such as 90
    forced_includes: tuple[str, ...] = ()


class Workspace:
    """The files of one project under one build. It loads each once."""

    def __init__(self, project: Project, build: Build, uses_cache: bool = False) -> None:
        self.project, self.build, self.uses_cache = project, build, uses_cache
        self.defines: Mapping[str, str] = dict(build.defines)
        self.assert_macros, self.is_deep, self.target = build.assert_macros, build.is_deep, build.target
        self.memo: dict[Hashable, Any] = {}
        self._sources: dict[str, Source] = {}
        self._includes: dict[str, list[Source]] = {}
        self._bits: dict[str, int] = {}
        self._reach: dict[str, int] = {}
        self._macros: dict[str, list[tuple[Source, Macro]]] = {}
        self._macro_names: set[bytes] = set()
        self.asked_for_includers: set[str] = set()
        self._with_word: dict[bytes, tuple[int, int]] = {}  # the files that were looked at, and those that have it
        self._in_order: list[Source] = []
        self._digests: list[int] = []
        self._exists, self._first, self._above = (
            cache(os.path.exists),
            cache(self._first_in),
            cache(self._folders_above),
        )
        utilities = os.path.join(os.path.dirname(build.cutlass or ""), "tools", "util", "include")
        self._search_path = (*((build.cutlass, utilities) if build.cutlass else ()), *build.include_paths)
        self._resolve = cache(self._search)
        self._real: Callable[[str], str] = cache(os.path.realpath)
        lines = "".join(f"#define {name} {value}\n" for name, value in build.defines)
        self._command_line = self._add(_COMMAND_LINE, lines.encode())
        given = [os.path.join(build.cutlass, name) for name in _ALWAYS_VISIBLE] if build.cutlass else [MODEL]
        forced = [self._resolve(project.root, name, os.path.isabs(name)) for name in build.forced_includes]
        self.implicit = [source for path in (*forced, *given) if path and (source := self._header(path))]
        version = self._header(os.path.join(build.cutlass, "cutlass", "version.h")) if build.cutlass else None
        numbers = re.findall(rb"define CUTLASS_(?:MAJOR|MINOR) (\d+)", version.raw if version else b"")
        self.cutlass_version = b".".join(numbers).decode()

    def source(self, path: str) -> Source:
        return self._sources.get(path) or self._add(path, self.project.read(path))

    def includes(self, source: Source) -> list[Source]:
        if source.path not in self._includes:
            paths = [path for _, path in self._resolved(source)]
            headers = [header for path in dict.fromkeys(paths) if (header := self._header(path))]
            self._includes[source.path] = headers
        return self._includes[source.path]

    def _resolved(self, source: Source) -> Iterator[tuple[str, str]]:
        """Each include that leads to a file: as it is written, and that file's path."""
        folder = os.path.dirname(source.path)
        for match in _INCLUDE.finditer(source.raw):
            name = os.fsdecode(match[2])
            path = None if _is_commented(source.raw, match.start()) else self._resolve(folder, name, match[1] == b'"')
            if path:
                yield name, path

    def _folders_of(self, unit: Source) -> list[str]:
        """The include paths that would lead a compiler to the project's headers which a unit sees."""
        own = [each for each in self.visible(unit) if each.is_on_disk and not each.is_cutlass]
        found = [(each, name, path) for each in own for name, path in self._resolved(each)]
        apart = [(name, path) for each, name, path in found if path != os.path.join(os.path.dirname(each.path), name)]
        return [path.removesuffix(os.sep + name) for name, path in apart if path.endswith(os.sep + name)]

    def visible(self, source: Source) -> list[Source]:
        if "visible" not in source.memo:
            order: list[Source] = []
            seen = set()
            for root in (source, *self.implicit):
                queue = [] if root.path in seen else [root]
                seen.add(root.path)
                depths = {root.path: 0}
                for current in queue:
                    if depths[current.path] > limits.INCLUDE_DEPTH:
                        raise RefusedError(f"nests includes more than {limits.INCLUDE_DEPTH} deep")
                    fresh = [header for header in self.includes(current) if header.path not in seen]
                    seen.update(header.path for header in fresh)
                    depths.update((header.path, depths[current.path] + 1) for header in fresh)
                    queue += fresh
                order += queue
            source.memo["visible"] = order
        found: list[Source] = source.memo["visible"]
        return found

    def macros(self, source: Source, name: str) -> list[tuple[Source, Macro]]:
        reach = self._reachable(source)
        if name not in self._macros:
            return []
        if name in self.defines:
            return [entry for entry in self._macros[name] if entry[0] is self._command_line]
        defined = [entry for entry in self._macros[name] if self._bits[entry[0].path] & reach]
        return sorted(defined, key=lambda entry: (entry[0].path, entry[1].start))

    def macros_among(self, source: Source, words: frozenset[bytes]) -> set[bytes]:
        self._reachable(source)
        return {word for word in words & self._macro_names if self.macros(source, word.decode())}

    def includers(self, source: Source) -> list[Source]:
        self.asked_for_includers.add(source.path)
        found, seen = [source], {source.path}
        for current in found:
            fresh = [each for each in self._direct_includers.get(current.path, []) if each.path not in seen]
            seen.update(each.path for each in fresh)
            found += fresh
        return found[1:]

    @cached_property
    def _direct_includers(self) -> dict[str, list[Source]]:
        index: dict[str, list[Source]] = {}
        for path in self.project.own_files:
            includer = self._header(self._real(path))
            for header in self.includes(includer) if includer else []:
                index.setdefault(header.path, []).append(includer or header)
        return index

    def having(self, word: bytes, source: Source) -> list[Source]:
        reach = self._reachable(source)
        tested, found = self._with_word.get(word, (0, 0))
        if reach & ~tested:
            found |= sum(self._bits[each.path] for each in self._among(reach & ~tested) if word in each.words)
            self._with_word[word] = tested | reach, found
        headers = [source if each.path == source.path else each for each in self._among(found & reach)]
        return sorted(headers, key=lambda each: (each is not source, each.path))

    def _among(self, files: int) -> Iterator[Source]:
        return compress(self._in_order, _flags(files))

    def units_with(self, source: Source) -> list[tuple[Source, Command]]:
        """The translation units that a file is part of: by the database, or else the `.cu` files that include it."""
        build = self.build
        cutlass = (build.cutlass, os.path.join(os.path.dirname(build.cutlass), _UTILITIES)) if build.cutlass else ()
        units = [(unit, command) for command in self.project.commands if (unit := self._header(command.file))]
        units = [(unit, command) for unit, command in units if self.sees(unit, source)]
        compiled = [each for each in (source, *self.includers(source)) if each.path.lower().endswith(".cu")] or [source]
        found = []
        for unit, command in units or [(each, NO_COMMAND._replace(file=each.path)) for each in compiled]:
            guessed = [] if units else self._folders_of(unit)
            folders = tuple(dict.fromkeys((*cutlass, *command.include_paths, *build.include_paths, *guessed)))
            defines = tuple(dict((*build.defines, *command.defines)).items())
            found.append((unit, command._replace(include_paths=folders, defines=defines)))
        return found

    def sees(self, source: Source, header: Source) -> bool:
        return bool(self._reachable(source) & self._bits[header.path])

    def preload(self, path: str) -> None:
        with suppress(RefusedError):
            self._reachable(self.source(path))

    def digest(self, source: Source, with_includers: bool) -> int:
        """A digest of the files that a result can depend on: their paths, their bytes, and where each include leads."""
        reach = self._family(source, with_includers)
        while len(self._digests) < len(self._in_order):
            each = self._in_order[len(self._digests)]
            paths = "\0".join(header.path for header in (each, *self.includes(each)))
            self._digests.append(int.from_bytes(hashlib.sha256(os.fsencode(paths) + b"\0" + each.raw).digest()))
        return sum(compress(self._digests, _flags(reach)))

    def read_for(self, source: Source, with_includers: bool) -> Iterator[Source]:
        """A file and all that it includes; with its includers, all that they include too."""
        return self._among(self._family(source, with_includers))

    def paths_read_for(self, path: str) -> list[str]:
        try:
            return [each.path for each in self.read_for(self.source(path), False)]
        except RefusedError:
            return [path]

    def _family(self, source: Source, with_includers: bool) -> int:
        roots = [source, *(self.includers(source) if with_includers else ())]
        return reduce(operator.or_, map(self._reachable, roots))

    def _reachable(self, source: Source) -> int:
        """The visible files as a bit set, which is far cheaper to keep for every file than a list."""
        if source.path not in self._reach:
            reach = 0
            pending = [source, *self.implicit]
            while pending:
                current = pending.pop()
                if current.path in self._reach:
                    reach |= self._reach[current.path]
                elif not reach & self._bits[current.path]:
                    reach |= self._bits[current.path]
                    pending += self.includes(current)
            self._reach[source.path] = reach
        return self._reach[source.path]

    def _add(self, path: str, raw: bytes) -> Source:
        source = self._sources[path] = Source(path, raw, self)
        cutlass = self.build.cutlass
        source.is_model = path == MODEL
        source.is_cutlass = source.is_model or any(
            is_within(path, os.path.join(cutlass, name)) for name in ("cutlass", "cute") if cutlass
        )
        source.is_cute = bool(cutlass) and is_within(path, f"{cutlass}{os.sep}cute")
        self._bits[path] = 1 << len(self._bits)
        self._in_order.append(source)
        for macro in macros_in(raw):
            if not _is_commented(raw, macro.directive):
                self._macros.setdefault(macro.name, []).append((source, macro))
                self._macro_names.add(macro.name.encode())
        return source

    def _header(self, path: str) -> Source | None:
        try:
            return self.source(path)
        except RefusedError:
            return None  # the names that it declares stay unknown, which leaves their sites undecided

    def _search(self, folder: str, name: str, quoted: bool) -> str | None:
        beside = self._first(name, ("",) if os.path.isabs(name) else (folder,)) if quoted else None
        found = beside or self._first(name, self._search_path) or self._first(name, self._above(folder))
        return found or (self._nearest(folder, name) if quoted or "/" in name else None)

    def _first_in(self, name: str, folders: tuple[str, ...]) -> str | None:
        head = name.partition("/")[0]  # most folders lack even that, and one look serves all the names under it
        for folder in folders:
            may_exist = self.project.texts or self._exists(f"{folder}/{head}")
            if may_exist and self.project.is_file(path := os.path.normpath(f"{folder}/{name}")):
                return self._real(path)
        return None

    def _folders_above(self, folder: str) -> tuple[str, ...]:
        inside = [above for above in lineage(folder) if is_within(above, self.project.root)]
        return tuple(each for above in inside for each in (above, os.path.join(above, "include")))

    def _nearest(self, folder: str, name: str) -> str | None:
        """With no include path to go by: the one project file of that name that is closest to the includer."""
        ending = os.sep + os.path.normpath(name)
        paths = [path for path in self.project.by_file_name.get(os.path.basename(name), []) if path.endswith(ending)]
        paths = [path for path in paths if not any(is_within(path, copy) for copy in self._other_cutlasses())]
        closeness = [len(os.path.commonpath([path, folder])) for path in paths]
        best = [path for path, close in zip(paths, closeness, strict=True) if close == max(closeness)]
        return self._real(best[0]) if len(best) == 1 and self.project.is_file(best[0]) else None

    def _other_cutlasses(self) -> list[str]:
        return [os.path.join(copy, name) for copy in self.project.cutlass_copies for name in ("cutlass", "cute")]


def _flags(files: int) -> bytes:
    return f"{files:b}".encode()[::-1].replace(b"0", b"\0")


def _is_commented(raw: bytes, directive: int) -> bool:
    before = raw[max(0, directive - 200) : directive]
    return b"//" in before[max(before.rfind(b"\n"), before.rfind(b"\r")) + 1 :]
