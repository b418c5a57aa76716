"""A long loop is cut short, so a buffer that its trips take in turn may be another at the cut than at the true end."""

from __future__ import annotations

from cutlint.flow.effects import Trips
from cutlint.kernel.execution.valuation import Moment
from cutlint.kernel.execution.variables import loop_of
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.touches import Touch


def may_misplace(first: Touch, second: Touch) -> bool:
    """Whether just one of two touches has its address from the end of such a loop, which the second comes after."""
    loops = (_cut_loops(first) ^ _cut_loops(second)) - _trips(second.beats[0]).keys()
    return any(_trips(first.beats[0]).get(each) != 0 for each in loops)


def _cut_loops(touch: Touch) -> set[Trips]:
    """Those that move its address. One whose length is an input could as well end where it is cut."""
    moment = touch.beats[0].moment
    variables = moment.world.variables
    loops = filter(None, map(loop_of, variables.sources(variables(touch.use.address))))
    return {
        each for each in loops if each in moment.world.cuts and _fixed_trips(each, moment) > moment.world.cuts[each]
    }


def _fixed_trips(loop: Trips, moment: Moment) -> int:
    """0 if they are not known, or depend on an input."""
    variables, last = moment.world.variables, loop.iteration.last
    is_fixed = last and all(variables.kinds.get(each) != "input" for each in variables(last).symbols)
    number = moment.of(last) if last and is_fixed else None
    return number + 1 if isinstance(number, int) else 0


def _trips(beat: Beat) -> dict[Trips, int]:
    """The loops around it, and which trip of each it is on."""
    moment, found = beat.moment, {}
    while moment.loop:
        found[moment.loop], moment = moment.number, moment.outer
    return found
