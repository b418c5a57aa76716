"""What runs of the kernel know about a count."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Outcome, Source, Span, Undecided
from cutlint.kernel import barriers
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.outcome import outcome_of

from .. import hangs


def settled(outcomes: list[Outcome], source: Source) -> Iterator[Outcome]:
    """An undecided site is clean if every use of it, in every kernel, was run with just the warps that it counts."""
    is_exact: dict[Span, bool] = {}
    for kernel in hangs.kernels_of(source) if any(isinstance(each, Undecided) for each in outcomes) else ():
        exact = outcome_of(kernel).exactly_counted
        for use in barriers.uses(kernel, source):
            if use.effect.operation != "declare":
                is_exact[use.site] = is_exact.get(use.site, True) and use.effect in exact
    cleared = {site.location(): site for site, holds in is_exact.items() if holds and site.source is source}
    for each in outcomes:
        yield Clean(cleared[each.location]) if isinstance(each, Undecided) and each.location in cleared else each


def account(fault: Fault) -> hangs.Account | None:
    event = fault.at.event
    if fault.place.kind != "named" or fault.kind != "count" or event.count is None:
        return None
    name = hangs.name_of(event.action)
    if fault.state.count != event.count:
        message = f"{name} is given the counts {fault.state.count} and {event.count} in one phase"
    else:
        message = f"{name} counts {event.count} threads, and {fault.gets} come in one phase"
    return hangs.Account(message, event.action, "count all the threads that arrive or wait, in whole warps")
