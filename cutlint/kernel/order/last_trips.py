"""Whether an effect can be on the last trip of a loop, and what the loop then still runs."""

from __future__ import annotations

from cutlint.flow.effects import Effect, Trips, next_value
from cutlint.kernel.inputs import is_about_the_build
from cutlint.values import guards, terms, witness
from cutlint.values.substitution import substitute
from cutlint.values.terms import Term


def comes_again(early: Effect, late: Effect, trips: Trips) -> bool | None:
    """Whether a thread that has run one effect has to come round to an earlier one. None if that is not known.

    A loop runs its test once more than its body. If it is left from its middle, it does so with the first part too.
    """
    again = _another_trip(trips) if _is_in_the_body(early, trips) else terms.negate(trips.leaves)
    follows = _is_apart_from(again, early, trips) and _leads_to(late, again, trips)
    return None if follows and not all(map(is_about_the_build, _tests_in(trips, early))) else follows


def may_be_on_the_last_alone(effect: Effect, trips: Trips) -> bool:
    """Whether an effect is under a test of the trip, and no input is found with which another trip follows that one."""
    tests = [each for each in effect.path.known if trips.iteration in each.symbols]
    if set(tests) <= set(terms.conjuncts(trips.test)):
        return False
    return not _can_hold(terms.all_of([*tests, _another_trip(trips)]), trips)


def _another_trip(trips: Trips) -> Term:
    """When a trip is not the last."""
    following: dict[Term, Term] = {each: next_value(each) or each for each in trips.variables_tested}
    following[trips.iteration] = terms.apply("+", trips.iteration, terms.ONE)
    return terms.all_of([terms.negate(trips.leaves), trips.goes_on, substitute(trips.test, following)])


def _is_in_the_body(effect: Effect, trips: Trips) -> bool:
    """Or else it is in the loop's test."""
    return any(each.kind == "loop" and each.condition is trips.test for each in effect.path.steps(trips.path)[:1])


def _tests_in(trips: Trips, effect: Effect) -> list[Term]:
    """Those on the way to an effect inside a loop, but for the loop's own."""
    steps = effect.path.steps(trips.path)[_is_in_the_body(effect, trips) :]
    return [each for step in steps for each in terms.conjuncts(step.condition) if each.has_symbols]


def _is_apart_from(again: Term, effect: Effect, trips: Trips) -> bool:
    """Whether no test on the way to an effect bears on the end of the loop, so that the last trip may run it too."""
    return again is not terms.FALSE and all(again.symbols.isdisjoint(each.symbols) for each in _tests_in(trips, effect))


def _leads_to(effect: Effect, again: Term, trips: Trips) -> bool | None:
    reached = effect.path.guard(trips.path)
    if again is terms.TRUE or guards.implies(reached, again):
        return True
    if _is_apart_from(again, effect, trips):
        return False
    return False if _can_hold(terms.all_of([reached, terms.negate(again)]), trips) else None


def _can_hold(claim: Term, trips: Trips) -> bool:
    either = (claim, substitute(claim, {trips.iteration: terms.ZERO}))  # a witness has no zeros
    return any(witness.find(each, terms.symbols_in(each)) is not None for each in either)
