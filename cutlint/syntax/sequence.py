"""Goes through the `#define`s and `#undef`s of a macro that several files change, in the order of one unit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.syntax.directives import Macro, asked_for
from cutlint.syntax.source import Source, included_files, reading, remembered

Definition = tuple[Source, Macro]
_Route = tuple[tuple[Source, int], ...]  # to a place: each `#include` on the way, and then the place itself


class _Change(NamedTuple):
    route: _Route
    macro: Macro | None  # None for an `#undef`


def in_turn(source: Source, unit: Source, name: str, at: int) -> list[Definition] | None:
    """The definitions that can be in force at a place. None if one file has them all, or the order is not known."""
    changes = _changes(unit, name)
    route = _route(unit, source) if changes and _is_read_once(unit, source) else None
    if route is None or any(_home(each).path == source.path and _home(each) is not source for each in changes):
        return None
    place = (*route, (source, at))
    earlier = [each for each in changes if _order(each.route) < _order(place) and not _exclusive(each.route, place)]
    return _followed(earlier, place) if earlier else None


def _followed(changes: list[_Change], place: _Route) -> list[Definition]:
    """A macro that is sure to be defined is defined again only where nothing is tested: the test may be for that."""
    found: list[Definition] = []
    is_sure = False
    for change in changes:
        tests = [*_tests(change, place)]
        if change.macro is None:
            found, is_sure = found if tests else [], False
        elif not tests:
            found, is_sure = [(_home(change), change.macro)], True
        elif not is_sure:
            found.append((_home(change), change.macro))
            is_sure = all(tests)
    return found


def _tests(change: _Change, place: _Route) -> Iterator[bool]:
    """For each `#if` on the way to a change, whether it is for a default. Those around the place too are left out."""
    for hop, (file, at) in enumerate(change.route):
        is_shared = change.route[:hop] == place[:hop] and hop < len(place)
        for start, end, tests in file.prepared.branches:
            for missing in (_missing(file, *each) for each in tests if start <= at < end):
                if missing and (missing is change.macro or missing.directive != reading(file).guard):
                    yield True
                elif not missing and not (is_shared and start <= place[hop][1] < end):
                    yield False


def _missing(file: Source, test: str, outcome: bool) -> Macro | None:
    """A file's own definition of the macro whose absence a test asks for."""
    name, is_missing = asked_for(test, outcome) or ("", False)
    defined = file.surroundings.macros(file, name) if is_missing else []
    return next((macro for home, macro in defined if home.path == file.path), None)


@remembered
def _changes(unit: Source, name: str) -> list[_Change]:
    defined = unit.surroundings.macros(unit, name)
    if all(home.is_cutlass or not home.is_on_disk for home, _ in defined):
        return []
    ending = [each for each in unit.surroundings.having(name.encode(), unit) if name in _undefined(each)]
    homes = {home for home, _ in defined}.union(ending)
    is_restored = any(b'pop_macro("%b")' % name.encode() in each.raw for each in ending)
    if len(homes) < 2 or is_restored or not all(_is_read_once(unit, each) for each in homes):
        return []
    places: list[tuple[Source, int, Macro | None]] = [
        *((home, macro.directive, macro) for home, macro in defined if macro.directive in home.prepared.live_defines),
        *((home, at, None) for home in ending for at, ended in home.prepared.undefined.items() if ended == name),
    ]
    routes = ((_route(unit, home), home, at, macro) for home, at, macro in places)
    found = [_Change((*route, (home, at)), macro) for route, home, at, macro in routes if route is not None]
    return sorted(found, key=lambda each: _order(each.route))


@remembered
def _undefined(file: Source) -> list[str]:
    """A look at the bytes, which spares most files the pre-pass."""
    return [each.decode() for each in re.findall(rb"#[ \t]*undef[ \t]+(\w+)", file.raw)]


@remembered
def _route(unit: Source, header: Source) -> _Route | None:
    """The first that no `#if` rules out. What every file is taken to see comes before the unit's own text."""
    seen = set()

    def onward(file: Source, includes: list[tuple[int, Source]]) -> _Route | None:
        if file.path == header.path:
            return ()
        seen.add(file)
        for at, inner in includes:
            leads_there = inner not in seen and unit.surroundings.sees(inner, header)
            if leads_there and (rest := onward(inner, included_files(inner))) is not None:
                return (file, at), *rest
        return None

    implicit = unit.surroundings.implicit
    return onward(unit, [*enumerate(implicit, -len(implicit)), *included_files(unit)])


@remembered
def _is_read_once(unit: Source, header: Source) -> bool:
    """Whether it has an include guard, or only one `#include` leads to it."""
    if header is unit or reading(header).is_guarded:
        return True
    users = (each for each in unit.surroundings.visible(unit) if header in unit.surroundings.includes(each))
    return sum(file is header for each in users for _, file in included_files(each)) < 2


def _home(change: _Change) -> Source:
    return change.route[-1][0]


def _order(route: _Route) -> list[int]:
    return [at for _, at in route]


def _exclusive(route: _Route, place: _Route) -> bool:
    """Whether they part in two branches of one `#if`."""
    (file, first), (_, second) = next((a, b) for a, b in zip(route, place, strict=False) if a != b)
    return file.exclusive(first, second)
