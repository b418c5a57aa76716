"""Compares a launch's dynamic shared memory with the addresses that its kernel forms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

from cutlint.api import Span
from cutlint.flow import geometry, memory
from cutlint.flow.effects import GUESSED, Access, Effect
from cutlint.kernel.effects import BulkCopy, MBarrier
from cutlint.kernel.generalise import spread
from cutlint.kernel.inputs import is_about_the_build
from cutlint.kernel.primitives.names import name_of
from cutlint.kernel.started import Started, admits_multiples, assumed_of, callers_bear_out, holds_at_multiples, search
from cutlint.values import terms, witness
from cutlint.values.ranges import range_of
from cutlint.values.substitution import substitute
from cutlint.values.terms import ONE, ZERO, Symbol, Term, apply

from .mismatches import Comparison, Mismatch

_MOST_ACCESSES = 40
_MBARRIER = terms.Const(8)  # bytes
_ROUND_SIZES = (128, 64, 32, 16)
_ONLY_ODD = "it is seen to fall short for odd sizes, which callers may rule out, and not for a round one"


def compare(started: Started) -> Iterator[Comparison]:
    every = _dynamic_accesses(started)
    site = started.place(started.launch.shared_memory or started.launch.block)
    accesses = _with_ends([each for each in every if not each.is_guess])
    found = _compare_all(started, accesses, site) if accesses else Comparison(site)
    if any(each.is_guess for each in every) and not (found.mismatch or found.reason):
        yield Comparison(site, reason=f"{GUESSED}, and one of them uses shared memory")
    elif accesses:
        yield found


def _compare_all(started: Started, accesses: list[tuple[Access, Term]], site: Span) -> Comparison:
    launch = started.launch
    size = started.on_host(launch.shared_memory.term) if launch.shared_memory else ZERO
    if isinstance(size, Symbol) and witness.is_input(size):  # it may be a count of elements, if the kernel has it too
        own = [each for each in accesses if _goes_up_to(started, *each, size)]
        return _worst(started, own, size, site) if own else _unknown(site, size)
    if unknown := [each for each in terms.symbols_in(size) if each is size or not _is_known(each)]:
        is_same = started.on_device(accesses[0][1]) is size
        return Comparison(site) if is_same else _unknown(site, unknown[0])
    return _worst(started, accesses, size, site)


def _unknown(site: Span, size: Symbol) -> Comparison:
    return Comparison(site, reason=f"the size of shared memory depends on `{size.label}`")


def _goes_up_to(started: Started, access: Access, end: Term, size: Symbol) -> bool:
    return any(size in started.on_device(extreme).symbols for extreme, _ in _extremes(access, end))


def _worst(started: Started, accesses: list[tuple[Access, Term]], size: Term, site: Span) -> Comparison:
    results = []
    for result in (each for access, end in accesses for each in _compare_access(started, access, end, size, site)):
        results.append(result)
        if result.mismatch:
            break
    unrelated = Comparison(site, reason="no address in shared memory could be related to its size")
    worst = max(results, key=lambda each: (each.mismatch is not None, bool(each.reason)), default=unrelated)
    return worst if worst.mismatch or worst.reason or not _go_by_other_inputs(started, accesses, size) else unrelated


def _go_by_other_inputs(started: Started, accesses: list[tuple[Access, Term]], size: Term) -> bool:
    """Whether the size grows with some inputs, and the addresses only with others."""
    ends = terms.symbols_in(*(started.on_device(extreme) for each in accesses for extreme, _ in _extremes(*each)))
    provided, needed = ({*filter(witness.is_input, each)} for each in (size.symbols, ends))
    return bool(provided and needed) and provided.isdisjoint(needed)


def _compare_access(started: Started, access: Access, end: Term, size: Term, site: Span) -> Iterator[Comparison]:
    for extreme, reached in _extremes(access, end):
        needed, conditions = started.on_device(extreme), _in_any_build(started.on_device(reached))
        if not _is_comparable(needed, conditions, size, started):
            continue
        involved = needed.symbols | size.symbols
        binding = [part for part in terms.conjuncts(conditions) if not part.has_symbols or part.symbols & involved]
        claim, known = terms.all_of([apply(">", needed, size), *binding]), terms.all_of([started.given, conditions])
        found, doubt = search(claim, known)
        if found is None or not (_rounds_up(end) or _holds_at_round_sizes(claim, known, started.given)):
            yield Comparison(site, reason=_ONLY_ODD if found else doubt)
            continue
        if callers_bear_out(started, claim, known) is False:
            yield Comparison(site, reason="it falls short for some inputs, but none that its callers are seen to pass")
            continue
        numbers = found.of(size) or 0, found.of(needed) or 0
        shown = {each: value for each, value in found.inputs.items() if witness.is_input(each) and not each.inputs}
        spans = started.definition(started.launch.shared_memory or started.launch.block), access.span, site
        yield Comparison(site, Mismatch("memory", *numbers, found._replace(inputs=shown), *spans, assumed_of(found)))


def _is_known(symbol: Symbol) -> bool:
    return witness.is_input(symbol) or witness.is_compile_time(symbol)


def _dynamic_accesses(started: Started) -> list[Access]:
    sized = (each for each in map(_as_an_access, started.kernel.effects) if each and each.size)
    return [each for each in sized if memory.split(each.pointer)[0].key == "dynamic" and started.case.reaches(each)]


@lru_cache(maxsize=2 * _MOST_ACCESSES)
def _in_place_of(effect: Effect, address: Term, size: Term) -> Access:
    return Access(
        effect.span, effect.frame, effect.path, effect.facts, effect.order, True, address, ZERO, size, address
    )


def _as_an_access(effect: Effect) -> Access | None:
    """An mbarrier and the target of a bulk copy take room too, and no ordinary store need ever go there."""
    if isinstance(effect, MBarrier) and effect.operation == "init":
        return _in_place_of(effect, effect.address, _MBARRIER)
    if isinstance(effect, BulkCopy) and effect.shared and effect.size:
        return _in_place_of(effect, effect.shared, effect.size)
    return effect if isinstance(effect, Access) else None


def _with_ends(accesses: list[Access]) -> list[tuple[Access, Term]]:
    """Some of the accesses, each with the offset of the byte after it."""
    found: dict[tuple[Term, object], tuple[Access, Term]] = {}
    for each in accesses:
        end = apply("+", apply("+", memory.split(each.pointer)[1], each.offset), each.size or ZERO)
        found.setdefault((end, each.path), (each, end))
    return spread(
        [
            each
            for each in found.values()
            if not any(s.origin == "unknown" and not _is_known(s) for s in each[1].symbols)
        ]
        or list(found.values())[:1],
        _MOST_ACCESSES,
    )


def _rounds_up(term: Term) -> bool:
    """Whether the kernel pads something, and so expects sizes that are no multiples."""
    rounded = [part.args[0] for part in terms.subterms(term) if part.op in ("/", ">>", "&")]
    rounded = [each.args[0] if each.op == "unsigned" else each for each in rounded]
    return any(each.op in ("+", "-") and isinstance(each.args[1], terms.Const) for each in rounded)


def _holds_at_round_sizes(claim: Term, known: Term, checks: Term) -> bool:
    """At the roundest that the host's checks let through."""
    size = next((each for each in _ROUND_SIZES if admits_multiples(checks, claim, each)), _ROUND_SIZES[0])
    return holds_at_multiples(claim, known, size)


@lru_cache(maxsize=2 * _MOST_ACCESSES)  # each case of each launch asks again
def _extremes(access: Access, end: Term) -> list[tuple[Term, Term]]:
    """An access by the first thread in the first round of its loops, then by any thread in the first or last.

    Each is its end, with what holds there.
    """
    reached = terms.all_of([access.guard, access.checked])
    counters = [symbol for symbol in terms.symbols_in(reached, end) if symbol.origin in ("thread", "iteration")]
    lasts = {geometry.THREAD[axis]: apply("-", geometry.BLOCK_SIZE[axis], ONE) for axis in "xyz"}
    chosen: dict[Term, Term] = dict.fromkeys(geometry.BLOCK.values(), ZERO)
    for symbol in sorted(counters, key=lambda each: each.origin != "thread"):
        last = substitute(lasts.get(symbol) or (symbol.last if symbol.reaches_last else None) or ZERO, chosen)
        chosen[symbol] = terms.select(Symbol("unknown", ("choice", symbol), symbol.label, 0, 1), last, ZERO)
    has_threads = [apply(">", geometry.BLOCK_SIZE[axis], ZERO) for axis in "xyz"]
    found = []
    for choice in (dict.fromkeys(chosen, ZERO), chosen):
        is_counted = [apply(">=", choice[symbol], ZERO) for symbol in counters if symbol.origin == "iteration"]
        found.append((substitute(end, choice), terms.all_of([substitute(reached, choice), *is_counted, *has_threads])))
    return found


def _in_any_build(conditions: Term) -> Term:
    return terms.all_of([each for each in terms.conjuncts(conditions) if not is_about_the_build(each)])


def _is_comparable(needed: Term, conditions: Term, size: Term, started: Started) -> bool:
    """Whether both sides are made from the same things. Two unrelated inputs can always be chosen to disagree."""
    block = {symbol for axis in "xyz" for symbol in started.extent(started.launch.block, axis).symbols}
    device = {symbol for symbol in needed.symbols if not symbol.is_a("choice")}
    foreign = {each for each in device if not _is_size_of_parameter(each)} - size.symbols
    if not all(map(_is_known, device)) or (foreign and not _is_meant_to_fit(needed, conditions, foreign, size)):
        return False
    given = [
        *(each.term for each in started.launch.arguments),
        *(started.launch.kernel.bindings.values() if started.launch.kernel else ()),
    ]
    passed = {symbol for each in given for symbol in started.on_host(each).symbols}
    sized_by = {each for each in size.symbols - block if not _is_size_of_parameter(each)}
    switches = set(filter(_is_known, conditions.symbols - size.symbols - block))
    has_own_switch = any(part.has_symbols and part.symbols <= switches for part in terms.conjuncts(conditions))
    is_covered = all(
        each in device or each in conditions.symbols or each in passed or each.root in passed for each in sized_by
    )
    return is_covered and not (has_own_switch and size is ZERO)


def _is_meant_to_fit(needed: Term, conditions: Term, foreign: set[Symbol], size: Term) -> bool:
    """A fixed memory has to hold inputs that the kernel caps, as with `min(n, 128)`, and any that are just 1."""
    if size.has_symbols or not all(map(witness.is_input, foreign)):
        return False
    ones: dict[Term, Term] = dict.fromkeys(foreign, ONE)
    at_one = substitute(apply(">", needed, size), ones), substitute(conditions, ones)
    return range_of(needed).high < math.inf or (size is not ZERO and search(*at_one)[0] is not None)


def _is_size_of_parameter(symbol: Symbol) -> bool:
    """PyTorch's dispatch macros, which are seldom in sight, declare `scalar_t`."""
    return symbol.is_a("sizeof") and (symbol.origin == "template" or name_of(symbol.inputs[0]) == "scalar_t")
