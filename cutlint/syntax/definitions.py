"""Which of a macro's definitions can be in force at a place."""

from __future__ import annotations

import re

from cutlint.syntax import sequence
from cutlint.syntax.checks import is_check
from cutlint.syntax.conditions import holds_on
from cutlint.syntax.directives import INCLUDE, Macro, asked_for
from cutlint.syntax.sequence import Definition
from cutlint.syntax.source import Source, included_files, remembered, words_in

_CASE = re.compile(r"case\b")
_NUMERIC = re.compile(r"[-(\d]")


def in_force(source: Source, unit: Source, name: str, at: int) -> list[Macro]:
    """Several only if each is a value. `unit` is the file through which the compiler reads the source."""
    found = sequence.in_turn(source, unit, name, at)
    found = _by_place(source, unit, name, at) if found is None else found
    return _chosen([each for each in found if len(found) == 1 or not _is_only_for_the_host(*each)] or found)


def _by_place(source: Source, unit: Source, name: str, at: int) -> list[Definition]:
    """The file's own last definitions before an offset, or else all that it is given."""
    defined = _included_above(source, name, at) or _of_the_unit(source, unit, name)
    if len(defined) > 1 or any(home.path == source.path or b"#undef" in home.raw for home, _ in defined):
        defined = [(home, macro) for home, macro in defined if macro.directive in home.prepared.live_defines]
        defined = [each for each in defined if not _has_ended(*each, source, at)]
    earlier = [macro for home, macro in defined if home.path == source.path and macro.start < at]
    last = _last(source, [macro for macro in earlier if not source.exclusive(macro.start, at)], at)
    return [(source, macro) for macro in last] or [each for each in defined if each[0].path != source.path]


@remembered
def is_overridden(source: Source, unit: Source) -> bool:
    """Whether a unit has more definitions of a macro that a file uses, itself or through another macro."""
    macros = source.surroundings.macros
    return any(len(macros(unit, name)) > count for name, count in _used(source).items())


@remembered
def _used(source: Source) -> dict[str, int]:
    """Each with the number of its definitions. A check is read alike whoever defines it, and so is CUTLASS's own."""
    found: dict[str, int] = {}
    pending = [source.words]
    for words in pending:
        for name in map(bytes.decode, source.surroundings.macros_among(source, words)):
            defined = source.surroundings.macros(source, name)
            if name not in found and not all(home.is_cutlass for home, _ in defined) and not is_check(source, name):
                found[name] = len(defined)
                pending += [words_in(macro.raw_body) for _, macro in defined]
    return found


def _chosen(found: list[Definition]) -> list[Macro]:
    options = list({(macro.parameters, macro.body): macro for _, macro in found}.values())
    if len(options) < 2 or all(_is_value(macro, options[0]) for macro in options):
        return options
    around = [set(_tests_around(*each)) for each in found]
    shared = set.intersection(*around)  # these choose none of the definitions over another
    by_default = [macro for (_, macro), own in zip(found, around, strict=True) if _hold_by_default(own - shared)]
    # A case that a build adds to a switch changes no other, and without it a dispatch macro may launch nothing.
    adds_a_case = not any(macro.body for macro in by_default) and any(_CASE.match(macro.body) for macro in options)
    if len({macro.body for macro in by_default}) == 1 and not adds_a_case:
        return by_default[:1]
    # A build switches a macro off by emptying it, so the longest body has the code to check.
    return [max(options, key=lambda macro: len(macro.body))] if options[0].parameters is not None else []


def _of_the_unit(source: Source, unit: Source, name: str) -> list[Definition]:
    if unit is source:
        return []
    at = _first_include(unit, source)
    return _included_above(unit, name, len(unit.raw) if at is None else at)


def _included_above(user: Source, name: str, at: int) -> list[Definition]:
    """A macro's definitions, without those of a file that comes later, as the test driver at a kernel's end does."""
    defined = user.surroundings.macros(user, name)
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


def _tests_around(home: Source, macro: Macro) -> list[tuple[str, bool]]:
    return [test for each in home.prepared.branches if each.start <= macro.directive < each.end for test in each.tests]


def _is_only_for_the_host(home: Source, macro: Macro) -> bool:
    return any(holds_on(test, is_device=True) is (not outcome) for test, outcome in _tests_around(home, macro))


def _hold_by_default(tests: set[tuple[str, bool]]) -> bool:
    """Whether some branches are taken when the build defines nothing of its own."""
    asked = filter(None, (asked_for(*each) for each in tests))
    return all(is_missing for name, is_missing in asked if not name.startswith("_"))  # those are the compiler's


def _is_value(macro: Macro, first: Macro) -> bool:
    return macro.parameters == first.parameters and bool(_NUMERIC.match(macro.body)) and ";" not in macro.body
