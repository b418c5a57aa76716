"""Keeps each file's result for as long as nothing that it depended on has changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from operator import or_

from cutlint import store
from cutlint.errors import RefusedError
from cutlint.findings import Result
from cutlint.project.builds import Build
from cutlint.project.includes import Graphs, Includes
from cutlint.run import registry


class Cache:
    """The results of one project under one set of rules. `builds` has each file's.

    --deep reads system headers, which the keys do not cover. It keeps libclang's answers itself.
    """

    def __init__(self, graphs: Graphs, builds: Mapping[str, Build], rule_ids: Sequence[str]) -> None:
        stamp = cache(registry.code_stamp)
        of_build = cache(lambda build: _OfBuild(graphs.of(build), build, rule_ids, stamp()))
        self._of_file = {path: of_build(build) for path, build in builds.items() if not build.is_deep}
        self._index = graphs.index

    def known(self) -> dict[str, Result]:
        return {path: result for path, own in self._of_file.items() if (result := own.get(path))}

    def put(self, path: str, result: Result) -> None:
        if path in self._of_file:
            self._of_file[path].put(path, result)

    def save(self) -> None:
        has_changed = cache(self._index.has_changed)
        if news := {each for each in self._of_file.values() if each.fresh}:
            for each in news:
                each.write(has_changed)
            store.prune()


class _OfBuild:
    """The results under one build. They are stored in one file."""

    def __init__(self, includes: Includes, build: Build, rule_ids: Sequence[str], code_stamp: object) -> None:
        self._includes = includes
        settings = build._replace(assert_macros=frozenset()), sorted(build.assert_macros)
        self._slot = store.Slot([includes.project.root, settings, includes.cutlass_version, rule_ids], code_stamp)
        self._entries: dict[str, tuple[int, Result]] = self._slot.load() or {}
        self.fresh: dict[str, tuple[int, Result]] = {}

    def get(self, path: str) -> Result | None:
        """A file's stored result. Asking looks at the file and its includes, before any check reads them."""
        key, result = self._entries.get(path, (None, None))
        return result if self._key(path, result is not None and result.read_includers) == key else None

    def put(self, path: str, result: Result) -> None:
        if not result.trouble and (key := self._key(path, result.read_includers)):
            self.fresh[path] = key, result

    def write(self, has_changed: Callable[[str], bool]) -> None:
        """A result is not kept if it depends on a file that was edited during the run."""
        graph = self._includes
        read = {path: graph.read_for(path, result.read_includers) for path, (_, result) in self.fresh.items()}
        changed = sum(map(graph.bit, filter(has_changed, graph.among(reduce(or_, read.values())))))
        self._entries |= {path: entry for path, entry in self.fresh.items() if not changed & read[path]}
        self._slot.write({path: entry for path, entry in self._entries.items() if os.path.exists(path)})

    def _key(self, path: str, with_includers: bool) -> int | None:
        try:
            return self._includes.digest(path, with_includers)
        except RefusedError:
            return None
