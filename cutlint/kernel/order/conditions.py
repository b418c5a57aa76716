"""Whether a thread can pass some conditions and yet fail all of some others."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from cutlint.flow import tree
from cutlint.flow.geometry import WARP
from cutlint.kernel import threads
from cutlint.kernel.instances import Case, Instance
from cutlint.values import guards, terms, witness
from cutlint.values.substitution import substitute
from cutlint.values.terms import FALSE, NEGATED, ZERO, Const, Symbol, Term

_MOST_FLAGS = 4
_MOST_CASES = 8


class Escape(NamedTuple):
    """`how` says for which threads or values, as in "when kMulticast = 1"."""

    answer: Literal["no", "yes", "perhaps"]
    how: str = ""


def escape(kernel: Instance, given: Sequence[Term], covers: Sequence[Term]) -> Escape:
    either = terms.any_of([*covers])
    if either is not FALSE and guards.implies(terms.all_of([*given]), either):
        return Escape("no")
    distinct = {(case.block, case.test(either), tuple(map(case.test, given))): case for case in kernel.cases}
    found = [
        each
        for (_, cover, bound), case in itertools.islice(distinct.items(), _MOST_CASES)
        if FALSE not in bound
        for each in _in_case(kernel, case, terms.all_of([*bound]), cover)
    ]
    return min(found, key=lambda each: ("yes", "perhaps", "no").index(each.answer), default=Escape("no"))


def _in_case(kernel: Instance, case: Case, given: Term, cover: Term) -> Iterator[Escape]:
    flags = _flags(cover)
    asserted = [case.bind(each) for trace in kernel.traces for each in trace.constraints] if flags else []
    given = terms.all_of([given, *(each for each in asserted if not each.symbols.isdisjoint(flags))])
    for row in itertools.product(*flags.values()):
        values: dict[Term, Term] = {flag: Const(value) for flag, value in zip(flags, row, strict=True)}
        named = " and ".join(f"{flag.label} = {value}" for flag, value in zip(flags, row, strict=True))
        yield _by_threads(case.block, substitute(given, values), substitute(cover, values), named and f"when {named}")


def _by_threads(block: threads.Block, given: Term, cover: Term, when: str) -> Escape:
    role, (sure, may) = threads.role(given, block), threads.passing(cover, block)
    if not role.threads & ~sure:
        return Escape("no")
    if not role.threads & may:
        return Escape("yes", when)
    left = role.threads & ~may
    if block.source != "launch":  # only the first warp that comes is sure to exist
        left &= (2**WARP - 1) << WARP * threads.warps(role.threads)[0]
    if left and not role.doubts:
        return Escape("yes", f"in thread {threads.members(left)[0]} {when}".strip())
    return Escape("perhaps")


def _flags(cover: Term) -> dict[Symbol, list[int]]:
    """The template parameters and the kernel's switches that a condition tests, with the values it tells apart."""
    found: dict[Symbol, set[int]] = {}
    for test in (each for each in terms.subterms(cover) if each.op in NEGATED):
        flag, number = test.args
        flag = flag.args[0] if flag.op in terms.WRAPS else flag
        if isinstance(flag, Symbol) and isinstance(number, Const) and _is_free(flag):
            is_switch = flag.high == 1 or (number is ZERO and test.op in ("==", "!="))
            found.setdefault(flag, set()).update((0, 1) if is_switch else (max(1, number.value), number.value + 1))
    return {flag: sorted(values) for flag, values in itertools.islice(found.items(), _MOST_FLAGS)}


def _is_free(symbol: Symbol) -> bool:
    """A constant of another class may be tied to anything, and so may a number that is passed at run time."""
    is_parameter = isinstance(symbol.key, tree.Parameter) and not symbol.key.is_type
    return is_parameter or (witness.is_input(symbol) and symbol.high == 1)
