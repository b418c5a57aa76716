"""Which of a macro's definitions can be in force at a place."""

from __future__ import annotations

import re
from collections.abc import Callable

from cutlint.syntax.directives import INCLUDE, Macro
from cutlint.syntax.source import Source, included_files, remembered

_DEFINED = re.compile(r"\s*(!?)\s*defined[\s(]+(?!_)(\w+)[\s)]*")
_FOR_AMD = re.compile(r"(?:defined\(?(?:__HIP\w+|USE_ROCM)\)?(?:\|\|)?)+")
_NUMERIC = re.compile(r"[-(\d]")

Definition = tuple[Source, Macro]


def in_force(source: Source, unit: Source, name: str, at: int) -> list[Macro]:
    """Several only if each is a value. `unit` is the file through which the compiler reads the source."""
    defined = _included_above(source, name, at) or _of_the_unit(source, unit, name)
    if len(defined) > 1 or any(home.path == source.path or b"#undef" in home.raw for home, _ in defined):
        defined = [each for each in defined if _is_live(*each, source, at)]
    earlier = [macro for home, macro in defined if home.path == source.path and macro.start < at]
    last = _last(source, [macro for macro in earlier if not source.exclusive(macro.start, at)], at)
    found = [(source, macro) for macro in last] or [each for each in defined if each[0].path != source.path]
    has_rivals = found and any(home.path != found[0][0].path for home, _ in unit.surroundings.macros(unit, name))
    if has_rivals and all(home is found[0][0] and _is_a_default(home, macro) for home, macro in found):
        given, is_sure = _given_before(*found[0], unit)
        found = given if is_sure else [*given, *found]
    return _chosen([each for each in found if len(found) == 1 or not _is_only_for_amd(*each)])


def may_override(unit: Source, source: Source, name: str) -> bool:
    """Whether a file sees only a default for a macro, and its unit sees more."""
    own = source.surroundings.macros(source, name)
    return len(own) < len(unit.surroundings.macros(unit, name)) and all(_is_a_default(*each) for each in own)


def _chosen(found: list[Definition]) -> list[Macro]:
    options = list({(macro.parameters, macro.body): macro for _, macro in found}.values())
    if len(options) < 2 or all(_is_value(macro, options[0]) for macro in options):
        return options
    by_default = [macro for home, macro in found if _is_in_default_build(home, macro)]
    if len({macro.body for macro in by_default}) == 1:
        return by_default[:1]
    # A build switches a macro off by emptying it, so the longest body has the code to check.
    return [max(options, key=lambda macro: len(macro.body))] if options[0].parameters is not None else []


def _of_the_unit(source: Source, unit: Source, name: str) -> list[Definition]:
    if unit is source:
        return []
    at = _first_include(unit, source)
    return _included_above(unit, name, len(unit.raw) if at is None else at)


def _given_before(source: Source, default: Macro, unit: Source) -> tuple[list[Definition], bool]:
    """What other files define before this one comes to its `#ifndef`, and whether one of them is sure to."""
    found, is_sure = [], False
    for user, at in (*_way(unit, source), (source, default.directive)):
        for home, macro in user.surroundings.macros(user, default.name):
            place = macro.directive if home.path == user.path else _first_include(user, home)
            is_earlier = home.path != source.path and (place is None or place < at)
            if is_earlier and _is_live(home, macro, user, at) and _may_see(user, home):
                found.append((home, macro))
                is_sure |= _has_only_guards(home, macro.directive) and _sees(user, home, _has_only_guards)
    return found, is_sure


def _way(unit: Source, header: Source) -> list[tuple[Source, int]]:
    """The first `#include`s that lead from a unit to a header, each after its file."""
    found: dict[Source, int] = {}
    user = unit
    while user not in found and (at := _first_include(user, header)) is not None:
        found[user] = at
        user = dict(included_files(user))[at]
    return [*found.items()]


def _is_live(home: Source, macro: Macro, user: Source, at: int) -> bool:
    return macro.directive in home.prepared.live_defines and not _has_ended(home, macro, user, at)


def _may_see(user: Source, header: Source) -> bool:
    return header.is_cutlass or not header.is_on_disk or _sees(user, header, _is_anywhere)


def _is_anywhere(source: Source, at: int) -> bool:
    return True


@remembered
def _sees(user: Source, header: Source, counts: Callable[[Source, int], bool]) -> bool:
    """Whether `#include`s that no `#if` rules out, and that pass a test, lead from a file to a header."""
    sees = user.surroundings.sees
    files = [*user.surroundings.implicit, user]
    for file in files:
        if file.path == header.path:
            return True
        own = [each for at, each in included_files(file) if sees(each, header) and counts(file, at)]
        files += [each for each in dict.fromkeys(own) if each not in files]
    return False


def _included_above(user: Source, name: str, at: int) -> list[Definition]:
    """A macro's definitions, without those of a file that comes later, as the test driver at a kernel's end does."""
    defined = user.surroundings.macros(user, name)
    defined = [each for each in defined if len(defined) == 1 or _may_see(user, each[0])]
    if not defined or at >= _last_include(user):
        return defined
    return [(home, macro) for home, macro in defined if home.is_cutlass or (_first_include(user, home) or 0) <= at]


@remembered
def _last_include(source: Source) -> int:
    return max((each.start() for each in INCLUDE.finditer(source.raw)), default=0)


@remembered
def _first_include(user: Source, header: Source) -> int | None:
    """Where a file first includes another, directly or not."""
    included = included_files(user) if header.path != user.path else []
    return next((at for at, file in included if user.surroundings.sees(file, header)), None)


def _has_ended(home: Source, macro: Macro, user: Source, at: int) -> bool:
    """Whether an `#undef` in its own file has ended a definition."""
    at = at if home.path == user.path else len(home.raw)
    ends = (end for end, name in home.prepared.undefined.items() if name == macro.name and macro.start < end < at)
    return any(home.is_built_with(end, macro.start) or home.is_built_with(end, at) for end in ends)


def _last(source: Source, earlier: list[Macro], at: int) -> list[Macro]:
    """Of a file's definitions, the last, with those from the other branches of its `#if` or from before that."""
    last = [macro for macro in earlier if macro is earlier[-1] or source.exclusive(macro.start, earlier[-1].start)]
    return earlier[-2:] if len(last) == 1 and not source.is_built_with(last[0].start, at) else last


def is_for_amd(condition: str) -> bool:
    """Whether an `#if` holds only under HIP. Its warps and barriers are not the ones that the rules know."""
    return bool(_FOR_AMD.fullmatch("".join(condition.split())))


def _tests_around(home: Source, at: int) -> list[tuple[str, bool]]:
    return [test for each in home.prepared.branches if each.start <= at < each.end for test in each.tests]


def _is_only_for_amd(home: Source, macro: Macro) -> bool:
    tests = [(test.strip(), outcome) for test, outcome in _tests_around(home, macro.directive)]
    return any(outcome != test.startswith("!") and is_for_amd(test.removeprefix("!")) for test, outcome in tests)


def _asked_for(home: Source, macro: Macro) -> list[tuple[str, bool]]:
    """The macros that are tested around a definition, each with whether it has to be missing."""
    tests = ((_DEFINED.fullmatch(test), outcome) for test, outcome in _tests_around(home, macro.directive))
    return [(match[2], outcome == bool(match[1])) for match, outcome in tests if match]


def _is_in_default_build(home: Source, macro: Macro) -> bool:
    """Whether a definition is in force when the build defines nothing of its own."""
    return all(is_missing for _, is_missing in _asked_for(home, macro))


def _is_a_default(home: Source, macro: Macro) -> bool:
    return (macro.name, True) in _asked_for(home, macro)


def _has_only_guards(source: Source, at: int) -> bool:
    """Whether each test around a place is that a macro is missing which the file goes on to define."""
    tests = [(_DEFINED.fullmatch(test), outcome) for test, outcome in _tests_around(source, at)]
    return all(match and outcome == bool(match[1]) and source.macros(match[2]) for match, outcome in tests)


def _is_value(macro: Macro, first: Macro) -> bool:
    return macro.parameters == first.parameters and bool(_NUMERIC.match(macro.body)) and ";" not in macro.body
