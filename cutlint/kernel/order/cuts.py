"""A long loop is cut short, so a buffer that its trips take in turn may be another at the cut than at the true end."""

from __future__ import annotations

from cutlint.flow.effects import Trips
from cutlint.kernel.execution.variables import Variables, loop_of
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.touches import Touch
from cutlint.values import terms


def may_misplace(first: Touch, second: Touch) -> bool:
    """Whether just one of two touches has its address from the end of such a loop, which the second comes after."""
    loops = (_cut_loops(first) ^ _cut_loops(second)) - _trips(second.beats[0]).keys()
    return not _run_side_by_side(first, second) and any(_trips(first.beats[0]).get(each) != 0 for each in loops)


def _run_side_by_side(first: Touch, second: Touch) -> bool:
    """Whether they are two roles', and each is still inside the cut loops that move it."""
    loops = [(_cut_loops(each), _trips(each.beats[0]).keys()) for each in (first, second)]
    return not first.threads & second.threads and all(cut and cut <= around for cut, around in loops)


def _cut_loops(touch: Touch) -> set[Trips]:
    """Those that move its address. One whose length is an input could as well end where it is cut."""
    moment = touch.beats[0].moment
    variables = moment.world.variables
    loops = filter(None, map(loop_of, variables.sources(variables(touch.use.address))))
    return {each for each in loops if not _ends_by_an_input(each, variables) and moment.has_cut(each)}


def _ends_by_an_input(loop: Trips, variables: Variables) -> bool:
    """A pointer that walks a fixed way is compared with its own start, which then stands on both sides."""
    parts = (each for end in loop.ends for each in terms.subterms(variables(end)) if each.op in terms.NEGATED)
    sides = ([variables.sources(side) for side in each.args] for each in parts)
    return any(variables.kinds.get(each) == "input" for left, right in sides for each in left ^ right)


def _trips(beat: Beat) -> dict[Trips, int]:
    """The loops around it, and which trip of each it is on."""
    return {loop: trip.number for loop, trip in beat.moment.loops()}
