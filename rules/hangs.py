"""What the rules about hangs share: which sites a kernel's runs have cleared, and how a hang's story is told."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cutlint.api import Effect, Finding, Kernel, Rule
from cutlint.kernel import sites
from cutlint.kernel.effects import Barrier, MBarrier
from cutlint.kernel.execution import wording
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.hardware import Visit
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.execution.program import Action
from cutlint.syntax.source import Source, Span

from .verdicts import Verdict

# These judge one barrier at a time, and say more exactly what is wrong with it.
STATIC_RULES = ("barrier-id-collision", "barrier-id-overflow", "barrier-thread-count", "divergent-syncthreads")
_MOST_STEPS = 4  # of each part of a story
Step = tuple[Span, str]


class Account(NamedTuple):
    """What a rule says of a fault. The finding stands at `action`."""

    message: str
    action: Action
    help: str
    label: str = ""


def verdicts(
    rule: Rule,
    kernel: Kernel,
    source: Source,
    is_site: Callable[[Effect], bool],
    tell: Callable[[Fault], Account | None],
) -> Iterator[tuple[Span, Verdict]]:
    """A site is clean if it was part of a run that ended. One that none of the kernel's cases reaches is left out."""
    outcome = outcome_of(kernel)
    own = [(sites.site_of(each), each) for each in kernel.effects if is_site(each)]
    yield from reported(rule, kernel, source, tell)
    if outcome.hang:
        reason = "the kernel is stuck before its end"
    else:
        reason = outcome.obstacle.explanation(source) if outcome.obstacle else "no run with small inputs comes here"
    passed = {site for site, effect in own if effect in outcome.passed}
    for site, effect in own:
        if site.source is source and any(case.reaches(effect) for case in kernel.cases):
            yield site, None if site in passed and not outcome.hang else rule.undecided(site, reason)


def reported(
    rule: Rule, kernel: Kernel, source: Source, tell: Callable[[Fault], Account | None]
) -> Iterator[tuple[Span, Finding]]:
    """The kernel's hang, if it is the rule's. A file that only leads to its cause reports it at its own call."""
    hang = outcome_of(kernel).hang
    if hang is None or (account := tell(hang.fault)) is None:
        return
    story, cause = list(_story(hang.fault)), account.action.site
    effects = [account.action.effect, *(each.event.action.effect for each in (*hang.fault.stuck, *hang.fault.users))]
    places = [cause, *(span for span, _ in story), *(call for each in effects for call in reversed(each.calls))]
    if site := next((each for each in places if each.source is source), None):
        label = account.label if site == cause and account.label else dict(story).get(site, "it gets there from here")
        finding = rule.finding(
            site,
            account.message,
            label=label,
            level="error" if hang.is_proved else "warning",
            notes=_notes(hang),
            help=account.help,
            cause=cause,
            story=story,
        )
        yield site, finding


def _notes(hang: Blame) -> Iterator[str]:
    if values := wording.inputs(hang.sampler, hang.run.sample, hang.assumed):
        yield f"with {values}"
    if not hang.run.in_any_order:
        yield "it takes one role getting ahead of another, so it may show only now and then"
    if hang.unknowns:
        yield f"assuming that `{hang.unknowns[0].name or 'code that does not parse'}`, which was not followed, does not synchronise"


def name_of(action: Action) -> str:
    """A barrier as a message calls it."""
    effect = action.effect
    if isinstance(effect, Barrier):
        names = effect.barrier.value.origin.names
        return (
            f"`{names[0].declaration.name}`"
            if len(names) == 1
            else f"barrier `{(effect.barrier.value.origin.passed or (None, effect.barrier.span))[1].text}`"
        )
    if not isinstance(effect, MBarrier):
        return "this barrier"
    name = sites.spelled_name(effect, effect.address)
    ring = sites.name_of(effect.address).partition("_")[0]
    is_ring = action.call is not None and action.call.operation not in ("wait", "arrive") and ring in ("full", "empty")
    return f"the {ring} barrier of `{name}`" if is_ring else f"`{name}`"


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


def _story(fault: Fault) -> Iterator[Step]:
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
