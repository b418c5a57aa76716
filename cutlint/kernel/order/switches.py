"""A test that is not known is taken to pass on every trip. That is unsafe where the kernel sets what it tests."""

from __future__ import annotations

from itertools import dropwhile

from cutlint.kernel.order.beats import Beat
from cutlint.values import terms
from cutlint.values.terms import Term


def is_switched(beat: Beat, doubts: frozenset[Term]) -> bool:
    """Whether one of a beat's doubts tests shared memory in a loop. One that ends the loop has passed so far."""
    if not doubts:
        return False
    variables = beat.moment.world.variables
    ends = {symbol for loop, _ in beat.moment.loops() for symbol in terms.symbols_in(*loop.ends)}
    steps = dropwhile(lambda each: each.kind != "loop", beat.effect.path.steps())
    branches = (each.condition for each in steps if each.kind == "branch" or not each.condition.symbols <= ends)
    tests = [variables(test) for each in branches for test in doubts.intersection(terms.conjuncts(each))]
    behind = variables.behind(*variables.moving.intersection(terms.symbols_in(*tests)))
    return any(each.op in ("stored", "field") for each in terms.subterms(*tests, *behind))
