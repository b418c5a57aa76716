"""Which paths rule each other out: in a build, in a block or in a thread."""

from __future__ import annotations

from functools import lru_cache

from cutlint.flow.store import Step
from cutlint.values import guards, ranges, terms
from cutlint.values.provenance import dependencies
from cutlint.values.terms import FALSE, Symbol, Term
from cutlint.values.witness import is_fixed, is_input


@lru_cache(maxsize=1024)  # neighbouring effects share their path
def are_exclusive(one: Step, other: Step, by_thread: bool) -> bool:
    return any(
        theirs.decide(each) is FALSE and (by_thread or is_fixed(each))
        for own, theirs in ((one, other), (other, one))
        for each in own.known - theirs.known
    ) or _are_other_cases(one, other, by_thread)


def _are_other_cases(one: Step, other: Step, by_thread: bool) -> bool:
    """Whether two paths part at the labels of one `switch`."""
    first, second = _fork(one, other)
    is_switch = first is not second and first.span == second.span and first.condition.op in ("==", "||")
    may_count = is_switch and (by_thread or is_fixed(first.condition))
    return may_count and guards.implies(first.condition, terms.negate(second.condition))


def _fork(one: Step, other: Step) -> tuple[Step, Step]:
    """The first steps that differ. They are one if a path only goes on from the other."""
    return next(((a, b) for a, b in zip(one.steps(), other.steps(), strict=False) if a is not b), (one, one))


@lru_cache(maxsize=1024)
def share_no_block(one: Step, other: Step, in_a_kernel: bool) -> bool:
    """Only a kernel's own arguments are sure to be the same in all threads."""
    mine, theirs = (_settled_tests(each, in_a_kernel) for each in (one, other))
    return _contradict(mine - theirs, theirs - mine) or (in_a_kernel and _part_by_a_flag(one, other))


@lru_cache(maxsize=1024)
def _settled_tests(path: Step, in_a_kernel: bool) -> frozenset[Term]:
    """Those that have one answer for a block's whole life."""
    alike = (each for each in path.known if not each.varies)
    return frozenset(e for e in alike if all(_is_settled(symbol, in_a_kernel) for symbol in dependencies(e)))


def _is_settled(symbol: Symbol, in_a_kernel: bool) -> bool:
    return symbol.origin == "launch" or is_fixed(symbol) or (in_a_kernel and is_input(symbol))


def _contradict(mine: frozenset[Term], theirs: frozenset[Term]) -> bool:
    pairs = ((one, other) for one in mine for other in theirs if not one.symbols.isdisjoint(other.symbols))
    return any(_are_opposed(*each) for each in pairs)


@lru_cache(maxsize=4096)
def _are_opposed(one: Term, other: Term) -> bool:
    subjects = (each for each in one.args if each.has_symbols and each in other.args and one.op in terms.MIRRORED)
    both = terms.apply("&&", one, other)
    return guards.implies(one, terms.negate(other)) or any(ranges.range_of(each, both).is_empty for each in subjects)


def _part_by_a_flag(one: Step, other: Step) -> bool:
    """A flag in shared memory can change, so it counts only for the arms of a test that is made once."""
    first, second = _fork(one, other)
    if first is second or first.condition.varies or any(each.kind == "loop" for each in first.steps()):
        return False
    is_flag = all(each.root.origin == "shared" or _is_settled(each, True) for each in dependencies(first.condition))
    return is_flag and first.span == second.span and _are_opposed(first.condition, second.condition)
