"""The files of a project as sources. The rest of the analysis sees the disk through it."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from cutlint import limits
from cutlint.errors import RefusedError
from cutlint.project.builds import Build
from cutlint.project.compile_commands import NO_COMMAND, Command
from cutlint.project.includes import MODEL, Files, Includes
from cutlint.syntax.directives import INCLUDE, Macro, is_commented, macros_in
from cutlint.syntax.source import Source, reading

_COMMAND_LINE = "<command line>"


class Workspace:
    """The files of one project under one build. It loads each once."""

    def __init__(self, graph: Includes, build: Build, uses_cache: bool = False) -> None:
        self.graph, self.project, self.build, self.uses_cache = graph, graph.project, build, uses_cache
        self.defines: Mapping[str, str] = dict(build.defines)
        self.assert_macros, self.is_deep, self.target = build.assert_macros, build.is_deep, build.target
        self.cutlass_version = graph.cutlass_version
        self.memo: dict[Hashable, Any] = {}
        self.pasted: set[bytes] = set()
        self.asked_for_includers: set[str] = set()
        self._sources: dict[str, Source] = {}
        self._includes: dict[str, list[Source]] = {_COMMAND_LINE: []}
        self._targets, self._dead_includes = cache(self._targets_in), cache(self._dead_includes_of)
        self._macros: dict[str, list[tuple[Source, Macro]]] = {}
        self._macro_names: set[bytes] = set()
        self._with_macros_read: Files = 0
        self._with_dead_includes: Files = 0
        self._live_includers = cache(self._includers_that_see)
        self._cute: Files = 0
        self._with_word: dict[bytes, Files] = {}
        self._with_words_read: Files = 0
        self._in_order, self._has_word = cache(self._sorted), cache(self._any_has)
        lines = "".join(f"#define {name} {value}\n" for name, value in build.defines)
        self._command_line = Source(_COMMAND_LINE, lines.encode(), self)
        self._read_macros(self._command_line)
        self.implicit = self._headers(graph.implicit)
        self._reach: dict[str, Files] = {_COMMAND_LINE: 0}

    def source(self, path: str) -> Source:
        if path not in self._sources:
            source = self._sources[path] = Source(path, self.graph.index.read(path), self)
            source.is_model, source.is_cute = path == MODEL, self.graph.is_in_cutlass(path, ["cute"])
            source.is_cutlass = source.is_model or self.graph.is_in_cutlass(path)
            if source.is_cute:
                self._cute |= self.graph.bit(path)
        return self._sources[path]

    def _headers(self, paths: Iterable[str]) -> list[Source]:
        """Those of some files that can be read."""
        found = []
        for path in paths:
            with suppress(RefusedError):
                found.append(self.source(path))
        return found

    def includes(self, source: Source) -> list[Source]:
        if source.path not in self._includes:
            dead = self._dead_includes(source)
            self._includes[source.path] = self._headers(e for e in self.graph.direct(source.path) if e not in dead)
        return self._includes[source.path]

    def _targets_in(self, source: Source) -> dict[int, list[str]]:
        """By its offset, the files that each `#include`'s name leads to."""
        by_name: dict[str, list[str]] = {}
        for name, path in self.graph.resolved(source.path) if source is not self._command_line else ():
            by_name.setdefault(name, []).append(path)
        return {each.start(): by_name.get(os.fsdecode(each[2]), []) for each in INCLUDE.finditer(source.raw)}

    def _dead_includes_of(self, source: Source) -> set[str]:
        """The files that a file names only in text that no build has."""
        targets = {} if source.is_cutlass else self._targets(source)
        live = (paths for at, paths in targets.items() if paths and _is_live(source, at))
        return set[str]().union(*targets.values()).difference(*live)

    def included_at(self, source: Source, directive: int) -> Source | None:
        return next(iter(self._headers(self._targets(source).get(directive, ()))), None)

    def read_first(self, source: Source, directive: int) -> Source | None:
        """In a cycle, the macros would depend on which file was asked first. CUTLASS's headers settle nothing."""
        header = None if source.is_cutlass else self.included_at(source, directive)
        return header if header and not (header.is_cutlass or self.graph.leads_to(header.path, source.path)) else None

    def _folders_of(self, unit: Source) -> list[str]:
        """The include paths that would lead a compiler to the project's headers which a unit sees."""
        own = [each for each in self.visible(unit) if each.is_on_disk and not each.is_cutlass]
        found = [(each, name, path) for each in own for name, path in self.graph.resolved(each.path)]
        apart = [(name, path) for each, name, path in found if path != os.path.join(os.path.dirname(each.path), name)]
        return [path.removesuffix(os.sep + name) for name, path in apart if path.endswith(os.sep + name)]

    def visible(self, source: Source) -> list[Source]:
        if "visible" not in source.memo:
            order: dict[str, Source] = {}
            for root in (source, *self.implicit):
                self._add_by_depth(root, order)
            source.memo["visible"] = list(order.values())
        found: list[Source] = source.memo["visible"]
        return found

    def _add_by_depth(self, root: Source, order: dict[str, Source]) -> None:
        level = [root]
        for _ in range(limits.INCLUDE_DEPTH + 1):
            fresh = {each.path: each for each in level if each.path not in order}
            order |= fresh
            if not (level := [header for each in fresh.values() for header in self.includes(each)]):
                return
        if any(each.path not in order for each in level):
            raise RefusedError(f"nests includes more than {limits.INCLUDE_DEPTH} deep")

    def macros(self, source: Source, name: str) -> list[tuple[Source, Macro]]:
        reach = self._reachable(source)
        if name not in self._macros:
            return []
        if self._macros[name][0][0] is self._command_line:  # it is read first
            return self._macros[name][:1]
        defined = [entry for entry in self._macros[name] if self.graph.bit(entry[0].path) & reach]
        return sorted(defined, key=lambda entry: (entry[0].path, entry[1].start))

    def macros_among(self, source: Source, words: frozenset[bytes]) -> set[bytes]:
        self._reachable(source)
        return {word for word in words & self._macro_names if self.macros(source, word.decode())}

    def includers(self, source: Source) -> list[Source]:
        self.asked_for_includers.add(source.path)
        if "includers" not in source.memo:
            source.memo["includers"] = self._headers(self.graph.includers(source.path, direct=self._live_includers))
        found: list[Source] = source.memo["includers"]
        return found

    def home(self, source: Source) -> Source:
        self.asked_for_includers.add(source.path)
        return self.source(self.graph.home(source.path, self._live_includers))

    def _includers_that_see(self, path: str) -> list[str]:
        users = self._headers(self.graph.direct_includers(path))
        return [each.path for each in users if path not in self._dead_includes(each)]

    def having(self, word: bytes, source: Source) -> list[Source]:
        reach = self._reachable(source)
        if not source.is_cute:
            reach &= ~self._cute
        if fresh := reach & ~self._with_words_read:
            self._read_words(fresh)
        found = self._in_order(self._with_word.get(word, 0) & reach)
        others = [each for each in found if each.path != source.path]
        return [source, *others] if len(others) < len(found) else others

    def _read_words(self, files: Files) -> None:
        known = self._with_word
        for path in self.graph.among(files):
            bit = self.graph.bit(path)
            for word in self._sources[path].words:
                known[word] = known[word] | bit if word in known else bit
        self._with_words_read |= files

    def _sorted(self, files: Files) -> list[Source]:
        return [self._sources[path] for path in sorted(self.graph.among(files))]

    def cute_has(self, word: bytes, source: Source) -> bool:
        return self._has_word(self._reachable(source) & self._cute, word)

    def _any_has(self, files: Files, word: bytes) -> bool:
        """Small files first: CuTe has megabytes of MMA instructions, which are then seldom cut into words."""
        return any(each.has_word(word) for each in sorted(self._in_order(files), key=lambda each: len(each.raw)))

    def units_with(self, source: Source) -> list[tuple[Source, Command]]:
        """The translation units that a file is part of: by the database, or else the `.cu` files that include it."""
        build = self.build
        units = [(unit, command) for command in self.project.commands for unit in self._headers([command.file])]
        units = [(unit, command) for unit, command in units if self.sees(unit, source)]
        compiled = [each for each in (source, *self.includers(source)) if each.path.lower().endswith(".cu")] or [source]
        found = []
        for unit, command in units or [(each, NO_COMMAND._replace(file=each.path)) for each in compiled]:
            guessed = [] if units else self._folders_of(unit)
            folders = tuple(
                dict.fromkeys((*build.cutlass_paths, *command.include_paths, *build.include_paths, *guessed))
            )
            defines = tuple(dict((*build.defines, *command.defines)).items())
            found.append((unit, command._replace(include_paths=folders, defines=defines)))
        return found

    def sees(self, source: Source, header: Source) -> bool:
        return header is not self._command_line and bool(self._reachable(source) & self.graph.bit(header.path))

    def _reachable(self, source: Source) -> Files:
        """The visible files, whose macros are known from here on."""
        if source.path not in self._reach:
            reach = self.graph.reach(source.path)
            for path in self.graph.among(reach & ~self._with_macros_read):
                self._read_macros(self.source(path))
                self._with_macros_read |= self.graph.bit(path)
                if self._dead_includes(self.source(path)):
                    self._with_dead_includes |= self.graph.bit(path)
            self._reach[source.path] = self._live_reach(source) if reach & self._with_dead_includes else reach
        return self._reach[source.path]

    def _live_reach(self, source: Source) -> Files:
        """The graph's answer holds for each header that leads to no dead include."""
        reach, pending = 0, [source, *self.implicit]
        for each in pending:
            if not (whole := self.graph.reach(each.path)) & self._with_dead_includes:
                reach |= whole
            elif not reach & self.graph.bit(each.path):
                reach |= self.graph.bit(each.path)
                pending += self.includes(each)
        return reach

    def _read_macros(self, source: Source) -> None:
        for macro in macros_in(source.raw):
            if _is_live(source, macro.directive):
                self._macros.setdefault(macro.name, []).append((source, macro))
                self._macro_names.add(macro.name.encode())


def _is_live(source: Source, directive: int) -> bool:
    """CUTLASS's own headers are many, and get only a look at the line."""
    return not is_commented(source.raw, directive) if source.is_cutlass else directive in reading(source).live
