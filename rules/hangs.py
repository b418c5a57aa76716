"""What the rules about hangs share: which sites a kernel's runs have cleared, and how a hang's story is told."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from cutlint.api import Effect, Finding, Kernel, Outcome, Rule, kernels
from cutlint.kernel import sites
from cutlint.kernel.effects import Barrier, MBarrier
from cutlint.kernel.execution import wording
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.execution.program import Action
from cutlint.kernel.execution.story import story_of
from cutlint.kernel.topics import HANDSHAKES
from cutlint.syntax.source import Source, Span
from cutlint.values.terms import Term

from .verdicts import Verdict

# These judge one barrier at a time, and say more exactly what is wrong with it.
STATIC_RULES = ("barrier-id-collision", "barrier-id-overflow", "barrier-thread-count", "divergent-syncthreads")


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
        reason = outcome.obstacle.explanation if outcome.obstacle else "no run with small inputs comes here"
    passed = {site for site, effect in own if effect in outcome.passed}
    for site, effect in own:
        if site.source is source and kernel.reaches(effect):
            yield site, None if site in passed and not outcome.hang else rule.undecided(site, reason)


def reported(
    rule: Rule, kernel: Kernel, source: Source, tell: Callable[[Fault], Account | None]
) -> Iterator[tuple[Span, Finding]]:
    """The kernel's hang, if it is the rule's. A file that only leads to its cause reports it at its own call."""
    hang = outcome_of(kernel).hang
    if hang is None or (account := tell(hang.fault)) is None:
        return
    story, cause = list(story_of(hang.fault)), account.action.site
    effects = [account.action.effect, *(each.event.action.effect for each in (*hang.fault.stuck, *hang.fault.users))]
    places = [cause, *(span for span, _ in story), *(call for each in effects for call in reversed(each.calls))]
    if site := next((each for each in places if each.source is source), None):
        label = account.label if site == cause and account.label else dict(story).get(site, "it gets there from here")
        finding = rule.finding(
            site,
            account.message,
            label=label,
            level=rule.level if hang.is_proved else "warning",
            notes=_notes(hang),
            help=account.help,
            cause=cause,
            story=story,
        )
        yield site, finding


def added_to(
    outcomes: Iterable[Outcome], rule: Rule, source: Source, tell: Callable[[Fault], Account | None]
) -> list[Outcome]:
    """The outcomes of a rule that judges one barrier at a time, and then the hangs of its kind that it has not seen."""
    found = list(outcomes)
    seen = [each for each in found if isinstance(each, Finding)]
    for kernel in kernels_of(source):
        found += [each for _, each in reported(rule, kernel, source, tell) if not any(map(each.is_seen_by, seen))]
    return found


def kernels_of(source: Source) -> list[Kernel]:
    return kernels(source, HANDSHAKES)


def _notes(hang: Blame) -> Iterator[str]:
    if values := wording.inputs(hang.sampler, hang.run.sample, hang.assumed):
        yield f"with {values}"
    if hang.needs_odd_sizes:
        yield "a longer run with round sizes ends, so it may be that no caller passes these"
    if not hang.run.in_any_order:
        yield "it takes one role getting ahead of another, so it may show only now and then"
    if hang.unknowns:
        code = f"`{hang.unknowns[0].name}`" if hang.unknowns[0].name else "some text"
        yield f"assuming that {code}, which was not followed, does not synchronise"


def name_of(action: Action) -> str:
    """A barrier as a message calls it."""
    effect = action.effect
    if isinstance(effect, Barrier):
        names, _, passed = effect.barrier.value.origin
        written = passed.argument if passed else effect.barrier.span
        return (
            f"`{names[0].declaration.name}`" if len(names) == 1 else f"barrier `{_short(written, effect.barrier.term)}`"
        )
    if not isinstance(effect, MBarrier):
        return "this barrier"
    name = sites.spelled_name(effect, effect.address)
    ring = sites.name_of(effect.address).partition("_")[0]
    is_ring = action.call is not None and action.call.operation not in ("wait", "arrive") and ring in ("full", "empty")
    return f"the {ring} barrier of `{name}`" if is_ring else f"`{name}`"


def _short(written: Span, term: Term) -> str:
    """An operand in PTX has the whole statement for its span."""
    return repr(term) if '"' in written.text else written.text
