"""A fault, step by step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from cutlint.kernel.execution import wording
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.hardware import Visit
from cutlint.syntax.source import Span

_MOST_STEPS = 4  # of each part


def _by_site(visits: Iterable[Visit]) -> list[tuple[Span, list[Visit]]]:
    found: dict[Span, list[Visit]] = {}
    for each in visits:
        found.setdefault(each.event.action.site, []).append(each)
    return list(found.items())


def _doing(visits: list[Visit], verb: str, rest: str = "") -> str:
    subject, is_plural = wording.who(visits)
    return f"{subject} {verb if is_plural else verb.replace('y', 'ie') + 's'} {rest}".strip()


def _trip(visits: list[Visit]) -> str:
    event = visits[0].event
    their = "their" if wording.who(visits)[1] else "its"
    return f", on {their} {wording.ordinal(event.trip)} trip" if event.action.loops else ""


def story_of(fault: Fault) -> Iterator[tuple[Span, str]]:
    """The barrier's count, those who signal it, and then those who wait."""
    if init := fault.state.init:
        yield init.event.action.site, f"expects {fault.state.count}"
    waits = _by_site(sorted(fault.stuck, key=lambda each: each.event.action is not fault.at.event.action))[:_MOST_STEPS]
    last = {site for site, _ in waits} | {fault.at.event.action.site}
    kinds = ("signal", "arrive", "sync", *(["complete"] if fault.kind == "bytes" else []))
    others = _by_site(each for each in fault.users if each.event.operation in kinds)
    for site, visits in [each for each in others if each[0] not in last][:_MOST_STEPS]:
        yield site, _signal(visits, fault)
    if not any(site == fault.at.event.action.site for site, _ in waits):
        same = [each for each in fault.users if each.event is fault.at.event]
        verb = "wait" if fault.at.event.operation == "wait" else "arrive"
        yield (
            fault.at.event.action.site,
            _doing(same, verb, f"{'again' if fault.kind == 'twice' else 'here'}{_trip(same)}"),
        )
    for site, visits in waits:
        yield site, _doing(visits, "wait", f"here for ever{_trip(visits)}")


def _signal(visits: list[Visit], fault: Fault) -> str:
    event = visits[0].event
    size = f"{event.size:,} bytes" if event.size else "bytes"
    if event.operation == "complete":
        return _doing(visits, "copy", size)
    if fault.kind == "bytes" and event.size != 0:
        return _doing(visits, "expect", size)
    return _doing(visits, "wait" if event.operation == "sync" else "arrive", "here" * (event.operation == "sync"))
