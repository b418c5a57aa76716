"""Named barriers: where the user names one, which hardware ids it can be, and who comes to it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from cutlint.flow import geometry, lookup, tree
from cutlint.flow.effects import Frame
from cutlint.flow.evaluator import Evaluator
from cutlint.flow.scopes import unit_of
from cutlint.flow.store import Named
from cutlint.kernel import threads
from cutlint.kernel.effects import Barrier
from cutlint.kernel.instances import Case, Instance
from cutlint.kernel.primitives import CUDA
from cutlint.kernel.threads import Block
from cutlint.syntax.source import Source, Span, remembered
from cutlint.values import ranges, terms
from cutlint.values.ranges import Range
from cutlint.values.substitution import assuming, substitute
from cutlint.values.terms import FALSE, Const, Symbol, Term
from cutlint.values.witness import is_compile_time, is_input

HARDWARE_BARRIERS = 16
_MOST_ALTERNATIVES = 64
_REASONS = {
    "parameter": "the parameter `{}`, which no caller is seen to bind",
    "member": "the member `{}`, which no constructor is seen to set",
    "template": "the template argument `{}`, which nothing is seen to bind",
    "thread": "`{}`, and the number of threads is not known",
    "launch": "`{}`, and no launch is seen to fix it",
    "iteration": "the loop counter `{}`, whose bound is not known",
}


class Reserved(NamedTuple):
    """What the CUTLASS in use keeps for itself."""

    offset: int
    names: dict[int, str]
    release: str  # "CUTLASS 4.2", or "CUTLASS" if the version is not known
    is_assumed: bool  # no headers were found


@remembered
def reserved(source: Source) -> Reserved:
    """The reservations in the `cutlass/arch/barrier.h` that a file sees."""
    unit = unit_of(source)
    run = Evaluator(unit, CUDA, Frame(tree.Function(Span(source, 0, 0), "")), "device", {})
    found = lookup.in_namespaces(run, ("cutlass", "arch"), "ReservedNamedBarriers", unit.namespace(source, ()))
    if found is None or found.term.op != "enum":
        return Reserved(0, {}, "CUTLASS", False)
    enum = found.term.key.definition
    values = {entry.name: lookup.member(run, found.term, entry.name) for entry in enum.entries}
    numbered = {name: value.term.key for name, value in values.items() if value and isinstance(value.term, Const)}
    offset = numbered.pop("FirstUserBarrier", 0)
    version = source.surroundings.cutlass_version if enum.span.source.is_cutlass else ""
    names = {value: name for name, value in numbered.items()}
    return Reserved(offset, names, f"CUTLASS {version}".strip(), enum.span.source.is_model)


@dataclass(eq=False)
class Use:
    """A barrier effect, where the user supplies its id. A project's use of CUTLASS stands in the project."""

    effect: Barrier
    site: Span
    argument: Span  # that has the id; the site itself if no single one does
    written: Term | None  # the argument's value, before wrappers add to it

    @property
    def barrier(self) -> Term:
        return self.effect.barrier.term

    @property
    def count(self) -> Term | None:
        return self.effect.count.term if self.effect.count else None

    @property
    def names(self) -> tuple[Named, ...]:
        return self.effect.barrier.value.origin.names

    @cached_property
    def offset(self) -> int:
        """What is added to the argument on its way to the hardware."""
        if self.written is None:
            return 0
        added = terms.apply("-", self.barrier, self.written)
        added = substitute(self.barrier, {self.written: terms.ZERO}) if self.written.has_symbols else added
        return added.value if isinstance(added, Const) and added.value > 0 else 0

    @property
    def is_forwarded(self) -> bool:
        """Whether a wrapper that was run by itself only hands its own argument on. Its callers are the sites."""
        rest = [each for each in terms.addends(self.barrier) if not isinstance(each, Const)]
        symbol = rest[0] if len(rest) == 1 and isinstance(rest[0], Symbol) else None
        is_own = symbol is not None and (
            symbol.base is None or (symbol.base.origin == "member" and not symbol.base.base)
        )
        added = sum(each.value for each in terms.addends(self.barrier) if isinstance(each, Const))
        is_plain = added in (0, reserved(self.site.source).offset)
        is_given = symbol is not None and (is_input(symbol) or isinstance(symbol.key, tree.Parameter))
        return is_own and is_plain and is_given

    @property
    def former_places(self) -> list[Span]:
        """Wherever else a finding about it may have stood."""
        effect = self.effect
        count = effect.count.value.origin.passed if effect.count else None
        places = [self.site, self.argument, *effect.calls, *effect.passed_at, *([count.call] if count else [])]
        return [*places, *effect.barrier.value.origin.definitions, *effect.spellings]


def uses(instance: Instance, viewer: Source) -> list[Use]:
    """A site that the project's own instances reach is judged by those alone."""
    found = [_use(each, viewer) for each in instance.effects if isinstance(each, Barrier)]
    real = [each for each in found if instance.reaches(each.effect)]
    reached = {each.site for each in real}
    return [each for each in found if each.site not in reached or each in real]


def _use(effect: Barrier, viewer: Source) -> Use:
    passed = effect.barrier.value.origin.passed
    counted = effect.count.value.origin.passed if effect.count else None
    is_bare_number = isinstance(effect.barrier.term, Const) and not effect.barrier.value.origin.names
    supplied = passed or (counted if is_bare_number else None)
    site = supplied.call if supplied else effect.span
    if site.source.is_cutlass and not viewer.is_cutlass:
        site = next((call for call in reversed(effect.calls) if not call.source.is_cutlass), site)
        return Use(effect, site, site, None)
    if passed:
        return Use(effect, site, passed.argument, passed.term)
    return Use(effect, site, effect.barrier.span if site.contains(effect.barrier.span) else site, None)


def relevant(guard: Term, *to: Term) -> Term:
    """The part of a guard that says something about the symbols of some terms."""
    symbols = frozenset().union(*(each.symbols for each in to))
    return terms.all_of([part for part in terms.conjuncts(guard) if part is FALSE or part.symbols & symbols])


def id_range(barrier: Term, guard: Term, block: Block) -> Range:
    """The hardware ids that a term can give. They travel in 32-bit unsigned registers."""
    known: dict[Term, Range] = {index: Range(0, size - 1) for index, size in block.extents.items()}
    guard = relevant(guard, barrier)
    found = ranges.range_of(barrier, guard, known)
    if found.is_empty or found.high < 2**32:
        return found
    return ranges.range_of(terms.apply("unsigned", barrier, Const(32)), guard, known) if found.low >= 2**31 else found


def alternatives(term: Term, guard: Term) -> Iterator[tuple[Term, Term]]:
    """A term for each way that its uniform choices can fall and each trip of its counted loops, with its guard."""
    choice = next((each for each in terms.subterms(term) if each.op == "select" and _is_free(each.args[0])), None)
    counter = next((each for each in terms.symbols_in(term) if each.last), None)
    if choice:
        options = [
            (assuming(term, test), terms.apply("&&", guard, test))
            for test in (choice.args[0], terms.negate(choice.args[0]))
        ]
        options = [
            (substitute(arm, {choice: own}), test) for (arm, test), own in zip(options, choice.args[1:], strict=True)
        ]
    elif counter:
        trips = ({counter: Const(trip)} for trip in range(HARDWARE_BARRIERS + 1))
        options = [(substitute(term, trip), substitute(guard, trip)) for trip in trips]  # type: ignore[arg-type]
        options = options if options[-1][1] is FALSE else []
    if not (choice or counter) or not options:
        yield term, guard
        return
    yield from (found for each in options if each[1] is not FALSE for found in alternatives(*each))


def _is_free(test: Term) -> bool:
    return any(each.origin not in ("thread", "iteration") for each in test.symbols)


class Comers(NamedTuple):
    """The threads that may come to each hardware id. `is_exact` if every test on the way was decided or is uniform."""

    by_id: dict[int, int]
    is_exact: bool


def comers(use: Use, case: Case) -> Comers | None:
    """None if the ids are not known."""
    return _comers(case.bind(use.barrier), case.guard(use.effect), case.block)


@lru_cache(maxsize=16384)
def _comers(whole: Term, reached: Term, block: Block) -> Comers | None:
    by_id: dict[int, int] = {}
    is_exact = True
    found = list(itertools.islice(alternatives(whole, reached), _MOST_ALTERNATIVES + 1))
    for barrier, guard in found:
        role = threads.role(guard, block)
        column = threads.per_thread(barrier, block) if barrier.has_symbols else None
        if len(found) > _MOST_ALTERNATIVES or (barrier.has_symbols and column is None):
            return None
        is_exact &= not role.doubts
        for hardware, mask in _by_value(column, role.threads) if column else [(barrier.key, role.threads)]:
            if hardware is None:
                return None
            if mask:
                by_id[hardware] = by_id.get(hardware, 0) | mask
    return Comers(by_id, is_exact)


def _by_value(column: ranges.Column, among: int) -> Iterator[tuple[int | None, int]]:
    for value in dict.fromkeys(column[thread] for thread in threads.members(among)):
        yield value, among & threads.mask_of([each == value for each in column])


class Ids(NamedTuple):
    """The hardware ids that a use takes. `is_assumed` if nothing bounds the index that is added to its name."""

    ids: tuple[int, ...]
    is_assumed: bool = False


def ids_of(use: Use, case: Case) -> Ids:
    """Empty if they are not known. That a block has at most 1,024 threads does not count as a bound."""
    barrier, found = case.bind(use.barrier), comers(use, case)
    is_bounded = found and (
        not barrier.varies or (found.is_exact and is_bounded_role(found.by_id.values(), case.block))
    )
    if found and is_bounded:
        return Ids(tuple(sorted(found.by_id)))
    unbounded = Symbol("thread", "unbounded", "threadIdx.x", 0)
    guard = case.guard(use.effect)
    free = [substitute(each, {geometry.THREAD["x"]: unbounded}) for each in (barrier, relevant(guard, barrier))]
    low, high = ranges.range_of(free[0], free[1])
    is_narrowed = any(part.symbols - free[0].symbols for part in terms.conjuncts(free[1]))
    if 0 <= low <= high < HARDWARE_BARRIERS and not is_narrowed:
        return Ids(tuple(range(int(low), int(high) + 1)))
    if len(use.names) != 1:
        return Ids(())
    first = max(use.names[0].value + use.offset, 0 if low == -math.inf else int(low))
    return Ids(tuple(range(first, min(first + 2, HARDWARE_BARRIERS))), is_assumed=True)


def is_bounded_role(masks: Iterable[int], block: Block) -> bool:
    """With no known block: a role that recurs, or that has no upper end, shows in the top half of the largest one."""
    return bool(block.source) or all(mask >> geometry.MAX_THREADS // 2 == 0 for mask in masks)


class Arrival(NamedTuple):
    """Whole warps that come to one barrier, and whether they wait there."""

    warps: int
    waits: bool


def can_complete(own: Arrival, others: Iterable[Arrival], count: int) -> bool:
    """Whether some of the arrivals, with this one, are exactly as many as the count.

    A warp can come twice in one phase only if it arrives first and waits after.
    """
    totals = {(own.warps * own.waits, own.warps * (not own.waits))}
    for warps, waits in list(dict.fromkeys(others))[:12]:
        totals |= {
            (waiting | warps * waits, arrived | warps * (not waits))
            for waiting, arrived in totals
            if not warps & (waiting if waits else arrived)
        }
    return any(waiting.bit_count() + arrived.bit_count() == count for waiting, arrived in totals)


def depends_on(term: Term) -> str:
    """The end of the sentence "it depends on ...", for a term that is no number."""
    symbols = terms.symbols_in(term)
    if not symbols:
        return "a value that is not defined"
    symbol = min(symbols, key=lambda each: each.origin in ("thread", "build"))
    if symbol.root.is_a("undeclared"):
        return f"`{symbol.label}`, whose definition was not found"
    if is_compile_time(symbol) and not isinstance(symbol.root.key, tree.Parameter):
        return f"the constant `{symbol.label}`, which only a compiler can compute (try --deep)"
    if symbol.varies and symbol.is_loaded:
        return f"`{symbol.label}`, which each thread loads for itself"
    return _REASONS.get(symbol.origin, "the run-time value `{}`").format(symbol.label)
