"""Compares a launch's block with an extent that the kernel checks the thread's own index against."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cutlint.flow import geometry
from cutlint.flow.effects import Access, Unknown
from cutlint.kernel.effects import Launch
from cutlint.kernel.inputs import ORDERINGS
from cutlint.kernel.started import Started, assumed_of, callers_bear_out, of_callers, search
from cutlint.values import ranges, terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import substitute
from cutlint.values.terms import ZERO, Const, Symbol, Term, apply

from .index_checks import SENTINEL, Check, checks_of, in_whole_vectors
from .mismatches import Comparison, Mismatch, in_block
from .remainders import may_handle_the_rest

_CUTS = ("/", ">>", "&", "min", "select")
_ALL_IS_WANTED = "that the block is meant to cover it all"


def may_fall_short(launch: Launch) -> bool:
    """Whether the host rounds or caps the block, or admits an argument that only a larger block could cover."""
    across = terms.member(launch.block.term, "x")
    if not isinstance(across, Const):
        return _is_cut(launch.block.term)
    counts = [each.term for each in launch.arguments if each.value.type.op == "integer" and each.term.has_symbols]
    given = apply("&&", launch.guard, launch.checked) if counts else terms.TRUE
    return any(_is_admitted(each, across, given) for each in counts if not each.symbols.isdisjoint(given.symbols))


def _is_cut(size: Term) -> bool:
    return any(each.op in _CUTS and not witness.is_fixed(each) for each in terms.subterms(size))


def _is_admitted(extent: Term, size: Term, given: Term) -> bool:
    """A check for a larger number than any block has is there for another reason."""
    most = ranges.range_of(extent, given).high
    return isinstance(size, Const) and size.value < most <= geometry.MAX_THREADS and most < ranges.range_of(extent).high


def compare(started: Started) -> Iterator[Comparison]:
    for axis in "xyz":
        thread, size = geometry.THREAD[axis], started.extent(started.launch.block, axis)
        checks = checks_of(started, thread, size) if thread in started.kernel.read_sizes else ()
        for check in {each.checked: each for each in checks if each.position.symbols == {thread}}.values():
            is_sized_by_it = terms.unwrapped(check.checked) in set(terms.subterms(size))
            if (is_sized_by_it or _is_admitted(check.checked, size, started.given)) and _is_alone(started, check):
                yield _compare(started, check, thread, size, axis)


def _is_alone(started: Started, check: Check) -> bool:
    """Whether no other index is compared with the extent or made from it, as a loop's or `n - 1 - i` is."""
    inputs = frozenset(filter(witness.is_input, check.checked.symbols))
    own = check.test.left if check.is_index_first else check.test.right
    for test in (each for each in started.operations if each.op in ORDERINGS and own not in (each.left, each.right)):
        causes = dependencies(terms.tuple_of(test.left, test.right))
        if not inputs.isdisjoint(started.on_device(terms.tuple_of(*causes)).symbols) and _has_another_index(causes):
            return False
    handed = [value.term for each in started.kernel.of(Unknown) for value in each.handed]
    first_block: dict[Term, Term] = dict.fromkeys(geometry.BLOCK.values(), ZERO)
    places = [substitute(each.offset, first_block) for each in started.kernel.of(Access) if each.is_store]
    return all(inputs.isdisjoint(started.on_device(each).symbols) for each in (*handed, *places))


def _has_another_index(causes: Iterable[Symbol]) -> bool:
    return any(each.origin in ("thread", "iteration", "launch") or each.is_from_a_loop for each in causes)


def _compare(started: Started, check: Check, thread: Symbol, size: Term, axis: str) -> Comparison:
    site, covered = started.place(started.launch.block), in_block(check.position, thread, size)
    is_whole = in_whole_vectors(check.position, check.extent)
    grows = apply(">", in_block(check.position, thread, terms.ONE), in_block(check.position, thread, ZERO))
    is_steady = all(each.op not in ("%", "&", "min", "select") for each in terms.subterms(check.position))
    claim = terms.all_of([apply("<", covered, check.extent), grows, is_whole, apply(">", size, ZERO)])
    given = terms.all_of([started.given, started.on_device(check.test.checked)])
    found, doubt = search(claim, given) if is_steady else (None, "")
    if found is None:
        return Comparison(site, reason=doubt)
    if may_handle_the_rest(started, check.checked, axis) or callers_bear_out(started, claim, given) is False:
        return Comparison(site, reason="the block falls short, unless other code or its callers see to the rest")
    if any(each.op in ("min", "select") for each in terms.subterms(size)):
        return Comparison(site, reason="the block is capped and no loop takes the rest, which may be meant")
    assumptions = [assumed_of(found), of_callers(started, claim, given), SENTINEL * check.has_sentinel]
    assumptions += [] if size.has_symbols else [_ALL_IS_WANTED]
    assumed = " and ".join(filter(None, assumptions))
    numbers, host = (found.of(covered) or 0, found.of(check.extent) or 0), started.definition(started.launch.block)
    return Comparison(site, Mismatch("block", *numbers, found, host, check.test.span, site, assumed))
