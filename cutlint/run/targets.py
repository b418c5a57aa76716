"""Joins the builds that make no difference to a file, so that their files share parsed headers and kernels."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import islice

from cutlint.errors import RefusedError
from cutlint.project.builds import Build
from cutlint.project.includes import Files, Graphs, Includes
from cutlint.syntax.source import words_in

_MOST_TRIED = 4  # builds for one file, the largest first


def joined(graphs: Graphs, groups: dict[Build, list[str]]) -> dict[Build, list[str]]:
    """CMake gives each target a macro or a folder of its own, which few of its files have a use for."""
    if len(groups) < 2:
        return groups
    needs = _Needs(graphs, groups)
    found: dict[Build, list[str]] = {}
    for own in sorted(groups, key=lambda each: -len(groups[each])):
        others = [*islice((each for each in found if _may_stand_in(each, own)), _MOST_TRIED)]
        for path in groups[own]:
            found.setdefault(next((each for each in others if needs.are_met(path, own, each)), own), []).append(path)
    return found


def _may_stand_in(other: Build, own: Build) -> bool:
    """`--deep` reads the system's headers too, which may test any macro."""
    return not own.is_deep and other._replace(include_paths=own.include_paths, defines=own.defines) == own


def _are_used_unseen(macros: set[bytes], build: Build) -> bool:
    """By another macro of the build, or by a CUTLASS that is not at hand."""
    values = words_in(" ".join(value for _, value in build.defines).encode())
    return not values.isdisjoint(macros) or (not build.cutlass and any(each.startswith(b"CUT") for each in macros))


class _Needs:
    """What a file takes from its build: where its includes lead, and the macros that the files it reads name."""

    def __init__(self, graphs: Graphs, builds: Iterable[Build]) -> None:
        self._graphs = graphs
        self._macros = frozenset().union(*(each.macros_unlike(Build(None)) for each in builds))
        self._named_in, self._named_among = cache(self._macros_in), cache(self._macros_among)

    def are_met(self, path: str, own: Build, other: Build) -> bool:
        ours, theirs, macros = self._graphs.of(own), self._graphs.of(other), own.macros_unlike(other)
        try:
            if macros and (
                _are_used_unseen(macros, own) or macros & self._named_among(ours, ours.read_for(path, True))
            ):
                return False
            return ours is theirs or ours.digest(path, True) == theirs.digest(path, True)
        except RefusedError:
            return False

    def _macros_among(self, graph: Includes, files: Files) -> frozenset[bytes]:
        return frozenset().union(*map(self._named_in, graph.among(files)))

    def _macros_in(self, path: str) -> frozenset[bytes]:
        return self._macros & words_in(self._graphs.index.glance(path))
