"""What the rules about races share: where a verdict stands, and how a race is told."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from cutlint.api import Effect, Kernel, Outcome, Rule, Source, Span
from cutlint.flow.effects import Access
from cutlint.kernel import buffers, sites
from cutlint.kernel.effects import Fence
from cutlint.kernel.inputs import is_about_the_build
from cutlint.kernel.order import signals
from cutlint.kernel.order.hazards import Hazard, Kind
from cutlint.kernel.order.trials import Replayed, Witnessed
from cutlint.kernel.order.uses import uses_of
from cutlint.kernel.order.ways import Cover, Order, orders_of
from cutlint.kernel.search import Words
from cutlint.kernel.topics import BULK_LOADS, TENSOR_CORES
from cutlint.values.terms import Const, Symbol, Term, negate

from .verdicts import Verdict, by_kernel


class Race(NamedTuple):
    """What a rule reports. Each step says what happens at an effect, in order; the finding stands at `at`."""

    at: Effect
    message: str
    steps: Sequence[tuple[Effect, str]]
    help: str
    notes: Sequence[str] = ()
    is_proved: bool = False
    related: Sequence[tuple[Span, str]] = ()


class Doubt(NamedTuple):
    at: Effect
    reason: str


Judgement = Race | Doubt | Effect  # an effect by itself is clean
Judge = Callable[[Order], Iterable[Judgement]]


def outcomes(rule: Rule, source: Source, topic: Words, judge: Judge) -> Iterator[Outcome]:
    def verdicts(kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for order in orders_of(kernel):
            yield from (verdict for each in judge(order) for verdict in _verdict(rule, source, each))

    return by_kernel(rule, source, topic, verdicts)


def without_wrappers(source: Source, topic: Words) -> Words:
    """CuTe has thousands of functions that are one instruction. They are judged where they are called."""
    return topic - TENSOR_CORES - BULK_LOADS if source.is_cute else topic


def _verdict(rule: Rule, source: Source, judgement: Judgement) -> Iterator[tuple[Span, Verdict]]:
    if isinstance(judgement, Race):
        yield from _reported(rule, source, judgement)
        return
    effect = judgement.at if isinstance(judgement, Doubt) else judgement
    if site := _in_file(source, effect):
        yield site, rule.undecided(site, judgement.reason) if isinstance(judgement, Doubt) else None


def _in_file(source: Source, effect: Effect) -> Span | None:
    site = sites.site_of(effect)
    return site if site.source is source else sites.nearest_in(source, effect)


def _reported(rule: Rule, source: Source, race: Race) -> Iterator[tuple[Span, Verdict]]:
    """Each step is shown in the function where the steps part, since that is where a barrier or a wait belongs."""
    effects = [effect for effect, _ in race.steps]
    story = [(sites.beside(effect, effects), text) for effect, text in race.steps]
    cause = sites.beside(race.at, effects)
    if site := cause if cause.source is source else _in_file(source, race.at):
        label = next((text for span, text in reversed(story) if span == site), "it gets there from here")
        inner = [(sites.site_of(effect), text) for effect, text in race.steps]
        level = rule.level if race.is_proved else "warning"
        yield site, rule.finding(
            site, race.message, label=label, level=level, notes=race.notes, help=race.help, cause=cause, story=story,
            related=[*race.related, *(each for each in inner if each not in story)], formerly=race.at.calls,
        )  # fmt: skip


def unless_missing(cover: Cover, at: Effect, what: str) -> Judgement:
    """The judgement on a way whose cover is not missing."""
    if cover.kind != "unknown" or not cover.by:
        return at
    is_the_thing = signals.meets(cover.by) or isinstance(cover.by, Fence)
    return Doubt(at, signals.doubt(cover.by, "be skipped" if is_the_thing else what))


def skipping(cover: Cover, what: str) -> list[str]:
    """A note on a cover that is there, but not for all."""
    if not cover.by:
        return []
    return [f"the {what} at {sites.cited(sites.site_of(cover.by))} does not run {cover.how}".strip()]


def of_replay(
    replayed: Replayed, kinds: Sequence[Kind], own: Iterable[Effect], tell: Callable[[Witnessed], Race | Doubt]
) -> Iterator[Judgement]:
    """The hazards of some kinds, and then the rule's own sites: clean if they have been run."""
    told: list[Hazard] = []
    for each in (each for each in replayed.hazards if each.hazard.kind in kinds):
        hazard = each.hazard
        if hazard.doubt:
            yield Doubt(hazard.second, hazard.doubt)
        elif not any(_is_mended_with(hazard, other) for other in told):
            told.append(hazard)
            yield tell(each)
    passed = {each.span for each in replayed.seen}
    yield from (each if each.span in passed else Doubt(each, _why_not_run(replayed, each)) for each in own)


def _why_not_run(replayed: Replayed, effect: Effect) -> str:
    if replayed.obstacle:
        return replayed.obstacle.explanation
    others = {negate(each) for each in effect.path.known if is_about_the_build(each)}
    is_other_arm = any(not others.isdisjoint(each.path.known) for each in replayed.seen)
    return "only the other arm of an `#if` is run" if is_other_arm else "no run with small inputs comes here"


def _is_mended_with(hazard: Hazard, earlier: Hazard) -> bool:
    """Whether a barrier or a wait just before the earlier one's second access would do for this one too."""
    is_across = hazard.positions[0] < earlier.positions[1] <= hazard.positions[1]
    return is_across or hazard.first is earlier.first or hazard.second is earlier.second


def values(witnessed: Witnessed) -> list[str]:
    notes = [f"with {witnessed.values}"] if witnessed.values else []
    return notes + ["assumes data that passes the test on the way"] * witnessed.hazard.rests_on_data


def element(order: Order, effect: Effect, hazard: Hazard) -> str:
    """Such as "element 3 of `tile`". They are those of a static array's declaration, or else of the second access."""
    use = uses_of(order)[effect]
    declared = None if use.memory[0].path else order.trace.shared.get(use.memory[0].root)
    if use.member:
        return f"`{use.member.name}` in {_struct(use.memory[0], declared.element if declared else None, hazard)}"
    views = [use.tensor] if use.tensor else buffers.views(effect.address if isinstance(effect, Access) else use.address)
    name = " or ".join(sorted({f"`{each.buffer.name}`" for each in views}))
    is_scalar = isinstance(use.address, Symbol) and not hazard.offset and use.memory[0].root.key != "dynamic"
    is_whole = use.tensor or is_scalar or hazard.offset is None or (declared and declared.element is None)
    own = declared.element if declared else use.size if use.overlays and not use.queue else None
    size = own.value if isinstance(own, Const) else hazard.size
    return name if is_whole else f"element {(hazard.offset or 0) // size} of {name}"


def _struct(whole: buffers.Buffer, size: Term | None, hazard: Hazard) -> str:
    if hazard.offset is None or not isinstance(size, Const):
        return f"`{whole.name}`"
    return f"element {hazard.offset // size.value} of `{whole.name}`"
