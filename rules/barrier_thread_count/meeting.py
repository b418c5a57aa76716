"""Whether the warps that come to a named barrier are as many as it counts."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from cutlint.api import Finding, Kernel, Rule, Span, Undecided
from cutlint.flow.effects import GUESSED, Unknown
from cutlint.flow.geometry import MAX_THREADS, WARP
from cutlint.kernel import barriers, relevance, sites, threads
from cutlint.kernel.barriers import Arrival, Comers, Use
from cutlint.kernel.effects import MBarrier, Pipeline, is_block_wide
from cutlint.kernel.instances import Case
from cutlint.kernel.topics import NAMED_BARRIERS
from cutlint.values import terms, witness
from cutlint.values.substitution import substitute
from cutlint.values.terms import Const, Term, apply

from ..verdicts import Verdict, worst


class _Party(NamedTuple):
    use: Use
    arrival: Arrival
    expects: Term


class Meeting:
    """One use of a barrier and its partners, with numbers for the template arguments."""

    def __init__(self, rule: Rule, use: Use, partners: list[Use], kernel: Kernel, case: Case) -> None:
        self.rule, self.use, self.kernel, self.case = rule, use, kernel, case
        self.partners = [each for each in partners if case.reaches(each.effect)]
        self.count = case.bind(use.count or terms.ZERO)

    @cached_property
    def _comers(self) -> dict[Use, Comers | None]:
        return {each: barriers.comers(each, self.case) for each in (self.use, *self.partners)}

    def verdict(self) -> Verdict:
        count = self.count
        if isinstance(count, Const) and (count.value % WARP or count.value > MAX_THREADS):
            return self._impossible(count.value)
        if self.use.effect.operation == "declare" or count is terms.ZERO:
            return None
        own = self._comers[self.use]
        if own is None or not isinstance(count, Const):
            unknown = (
                f"the thread count depends on {barriers.depends_on(count)}"
                if own
                else f"the id depends on {barriers.depends_on(self.case.bind(self.use.barrier))}"
            )
            same = [each for each in self.partners if each.barrier is self.use.barrier]
            return self._other_count(same) or self._undecided(unknown)
        return worst(self._at(hardware, mask, count.value) for hardware, mask in own.by_id.items())

    def _parties(self, hardware: int) -> list[_Party]:
        return [
            _Party(
                each,
                Arrival(threads.in_whole_warps(found.by_id[hardware]), each.effect.operation != "arrive"),
                self.case.bind(each.count or terms.ZERO),
            )
            for each in self.partners
            if (found := self._comers[each]) and hardware in found.by_id
        ]

    def _at(self, hardware: int, mask: int, count: int) -> Verdict:
        own = Arrival(threads.in_whole_warps(mask), self.use.effect.operation != "arrive")
        parties, is_placed = self._parties(hardware), self._is_placed([mask])
        if is_placed and _fits(own, self.count, parties):
            return None
        leaves_room = own.waits or own.warps.bit_count() < count
        if is_placed and leaves_room and barriers.can_complete(own, [each.arrival for each in parties], count):
            others = [each for each in parties if each.expects is not self.count]
            if not others or not all(_fits(each.arrival, each.expects, parties) for each in others):
                return None  # this count is right, and the partner's is reported
        return (
            self._too_large(own, parties, count)
            or self._other_count([each.use for each in parties], is_placed)
            or self._too_small(own, parties, count)
        )

    def _is_placed(self, masks: list[int]) -> bool:
        """Whether the masks are the roles' real threads, and not just all that a block might have."""
        block = self.case.block
        return barriers.is_bounded_role(masks, block) and (block.source == "launch" or not self.kernel.has_rows)

    def _too_large(self, own: Arrival, parties: list[_Party], count: int) -> Verdict:
        block = self.case.block
        if block.source and count >= block.size + WARP and not any(not each.arrival.waits for each in parties):
            return self._misfit(f"{count} threads, but the block has {block.size}", parties)
        waiting = arriving = 0
        for _, (warps, waits), _ in parties:
            waiting, arriving = waiting | warps * waits, arriving | warps * (not waits)
        coming = waiting.bit_count() + arriving.bit_count()
        if coming >= count or not self._is_placed([waiting, arriving]):
            return None
        if missing := self._missing_partner(waiting | arriving):
            return self._other_count([each.use for each in parties]) or self._undecided(missing)
        who = threads.described(threads.members(waiting | arriving), "thread")
        return self._misfit(f"{count} threads, but only {who} come to it", parties)

    def _missing_partner(self, known: int) -> str:
        if not self.kernel.is_kernel:
            return "no kernel is seen to call this, so the other threads on this barrier are not known"
        if unplaced := next((each for each in self.partners if self._comers[each] is None), None):
            return f"the id at {sites.cited(unplaced.site)} may be the same"
        for unknown in self.kernel.unknowns:
            if self._may_bring_others(unknown, known):
                return f"other threads may come to this barrier at {sites.cited(unknown.span)}, where {unknown.reason}"
        return ""

    def _may_bring_others(self, unknown: Unknown, known: int) -> bool:
        """What a kernel does before the whole block synchronises is its set-up, and no partner of what comes after."""
        use = self.use.effect
        between = filter(is_block_wide, self.kernel.effects[unknown.order : use.order])
        if any(not each.loops and all(map(witness.is_fixed, each.path.known - use.path.known)) for each in between):
            return False
        return bool(self.case.role(unknown).threads & ~known) and relevance.may_hide(unknown, NAMED_BARRIERS)

    def _other_count(self, partners: list[Use], blames_waits: bool = False) -> Finding | None:
        """An arrival whose count no wait has. If the threads bear the arrival out, the wait is wrong."""
        waits = self.use.effect.operation != "arrive"
        opposite = [each for each in partners if (each.effect.operation != "arrive") != waits]
        if not self.kernel.is_kernel:  # two methods mean one barrier only if they give it one name
            opposite = [
                each
                for each in opposite
                if each.effect.frame.root is self.use.effect.frame.root or (each.names and each.names == self.use.names)
            ]
        counts = [self.case.bind(each.count or terms.ZERO) for each in opposite]
        if not opposite or (waits and not blames_waits) or not all(_differ(self.count, each) for each in counts):
            return None
        mine, theirs = ("wait", "arrival") if waits else ("arrival", "wait")
        return self._warning(
            f"this {mine} counts {self.count} threads, but the {theirs} on the same barrier counts {counts[0]}",
            [(opposite[0].site, f"the {theirs}")],
            "give both the number of threads that arrive plus the number that wait",
            [each.site for each in opposite],
        )

    def _too_small(self, own: Arrival, parties: list[_Party], count: int) -> Verdict:
        if doubt := self._doubt(own, parties, count):
            return self._undecided(doubt)
        crowd = own.warps.bit_count()
        if crowd > count:
            return self._misfit(f"{count} threads, but {crowd} come here with one id", parties)
        sizes = " and ".join(str(each.warps.bit_count()) for each in dict.fromkeys(p.arrival for p in parties))
        return self._misfit(f"{count} threads, but groups of {sizes} come to it", parties)

    def _doubt(self, own: Arrival, parties: list[_Party], count: int) -> str:
        """Why fewer threads may come than seem to."""
        kernel, block = self.kernel, self.case.block
        if not any(each.arrival.waits for each in parties):
            return "nothing is seen to wait on this barrier"
        if not self._is_placed([each.arrival.warps for each in parties]):
            if not kernel.is_kernel:
                return "no kernel is seen to call this, so the threads that come here are not known"
            unknown = next((each for each in self.case.extents if each.has_symbols), None)
            return (
                f"the block's size depends on {barriers.depends_on(unknown)}"
                if unknown
                else "no launch or launch bounds give the block's size"
            )
        if block.source == "launch bounds" and any(each.arrival.warps >> block.size - 1 for each in parties):
            return "the launch bounds allow more threads than are counted, and no launch fixes the block's size"
        for party in parties if own.warps.bit_count() <= count else [_Party(self.use, own, self.count)]:
            if test := self._hidden_test(party.use):
                return f"who comes here depends on {barriers.depends_on(test)}"
        if own.warps.bit_count() < count and (missing := self._missing_partner(own.warps)):
            return missing
        if own.warps.bit_count() % count == 0 and self._takes_turns():
            return "groups of this size may take turns, since they wait for each other before"
        return GUESSED if self.use.effect.is_guess else ""

    def _hidden_test(self, use: Use) -> Term | None:
        """A test that may select among the threads in a way that is not known."""
        hidden = ("unknown",) if self.kernel.is_kernel else ("unknown", "parameter", "member")
        doubts = self.case.role(use.effect).doubts
        for step in use.effect.path.steps():
            for part in terms.conjuncts(self.case.bind(step.condition)):
                is_opaque = step.kind == "branch" and any(each.origin in hidden for each in part.symbols)
                if (
                    part in doubts and (step.kind != "loop" or any(e.origin == "thread" for e in part.symbols))
                ) or is_opaque:
                    return part
        return None

    def _takes_turns(self) -> bool:
        waits = (each for each in self.kernel.effects[: self.use.effect.order] if isinstance(each, MBarrier | Pipeline))
        return any(
            each.operation == "wait"
            and (isinstance(each, Pipeline) or each.address.varies or bool(each.count and each.count.varies))
            for each in waits
            if not each.excludes(self.use.effect, by_thread=True)
        )

    def _impossible(self, count: int) -> Finding:
        problem = f"is no multiple of the warp size, {WARP}" if count % WARP else "is more than a block can have"
        is_sampled = bool(self.use.count and not self.use.count.symbols.isdisjoint(self.case.sampled))
        return self.rule.finding(
            self.use.site,
            f"the barrier's thread count, {count}, {problem}",
            level="warning" if is_sampled else "error",
            notes=self._notes()[1:] if is_sampled else [],
            help=f"give {WARP} for each warp that takes part",
            formerly=self.use.former_places,
            cause=self._cause(),
        )

    def _misfit(self, problem: str, parties: list[_Party]) -> Finding:
        others = [
            (each.use.site, f"{threads.described(threads.warps(each.arrival.warps), 'warp')} come here")
            for each in parties
        ]
        advice = "count exactly the threads that arrive or wait on this id"
        return self._warning(f"the barrier counts {problem}", others[:4], advice, [each.use.site for each in parties])

    def _warning(self, message: str, related: list[tuple[Span, str]], advice: str, partners: list[Span]) -> Finding:
        former = [*self.use.former_places, *partners]
        return self.rule.finding(
            self.use.site,
            message,
            level="warning",
            related=related,
            notes=self._notes(),
            help=advice,
            formerly=former,
            cause=self._cause(),
        )

    def _cause(self) -> Span | None:
        """Where the count is defined, if it has a name."""
        count = self.use.effect.count
        return next(iter(count.value.origin.definitions), None) if count else None

    def _notes(self) -> list[str]:
        notes = ["assumes that the tests of the thread index decide who takes part"]
        if self.case.assumptions:
            written = f"the count is `{self.use.count}`; " if self.use.count and self.use.count.has_symbols else ""
            notes.append(f"{written}it is wrong for every sample, here with {self.case.assumptions}")
        if self.case.block.source == "launch bounds":
            notes.append(f"assumes a block of at most {self.case.block.size} threads, by the launch bounds")
        return notes

    def _undecided(self, reason: str) -> Undecided:
        return self.rule.undecided(self.use.site, reason)


def _fits(own: Arrival, count: Term, parties: list[_Party]) -> bool:
    """Whether the parties with one count are just that many, and some of them wait."""
    alike = [each.arrival for each in parties if each.expects is count]
    has_wait = any(each.waits for each in (own, *alike))
    return has_wait and isinstance(count, Const) and barriers.can_complete(own, alike, count.value)


def _differ(first: Term, second: Term) -> bool:
    """Whether two counts are unequal numbers, or unequal sums and multiples of the same unknown sizes."""
    is_plain = all(part.op in ("+", "*") or not part.args for part in terms.subterms(first, second))
    if first.symbols != second.symbols or not is_plain:
        return False
    difference = apply("-", first, second)
    trials = [substitute(difference, dict.fromkeys(first.symbols, Const(size))) for size in (1, 2, 4, 32, 128, 256)]
    return all(isinstance(trial, Const) and trial.value for trial in trials)
