from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Finding, Kernel, Outcome, Rule, Source, Span
from cutlint.kernel import barriers, claims, threads
from cutlint.kernel.claims import Claim
from cutlint.kernel.instances import Case
from cutlint.kernel.topics import NAMED_BARRIERS

from ..verdicts import Verdict, by_kernel
from .sharing import Sharing


class BarrierIdCollision(Rule):
    """Two roles of one kernel on the same hardware barrier.

    A hardware barrier counts arrivals, whoever makes them. If two names stand for one id, a warp that arrives for one
    purpose releases a warp that waits for the other. That warp reads data too early, or the kernel hangs.
    `cutlint --barriers` shows which ids are taken.

    ```cpp
    enum Barriers { kStats = 0, kReduce = 2 };   // wrong: kStats + warp % 4 takes 0 to 3
    enum Barriers { kStats = 0, kReduce = 4 };   // right
    ```

    **Proves** (`warning`): in one kernel, across its files, two differently named constants reach the same hardware
    barrier, or one lies in the other's `base + index` range. With one name or none, it takes two groups of threads with
    different counts, or with no warp in common that each wait for their own number. It is silent on a name that is
    defined as the other, on a name that supplies the missing partner of a range's member, on uses that no instance
    has together or that a barrier for both groups separates, on the same threads waiting under one name and then the
    other, and on groups that an `OrderedSequenceBarrier` gives turns. Where no kernel is seen, the methods of a class
    count as one.

    **Assumes**: that the two uses can overlap in time, though an mbarrier may keep them apart. An index that nothing
    bounds starts at 0 and takes two values. A block has 16 barriers, which count the threads that arrive (PTX ISA,
    "bar, barrier").

    **Cannot see**: barriers in a call that cannot be followed; a barrier 0 that overlaps with `__syncthreads()`; ids
    that come from memory or from an unbound template argument (beside another id, these sites are undecided).
    """

    id = "barrier-id-collision"
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, NAMED_BARRIERS, partial(self._verdicts, set()))

    def _verdicts(self, reported: set[object], kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for case, found in claims.by_case(kernel, source):
            own = [each for each in found if each.span.source is source]
            yield from ((each.span, self._unplaced(each, found, case)) for each in own)
            for claim, other in Sharing(kernel, case, found).collisions():
                mine, theirs = (claim, other) if claim.span.source is source else (other, claim)
                pair = kernel.span, frozenset((each.name, each.count) for each in (claim, other))
                if mine.span.source is source and pair not in reported:
                    reported.add(pair)
                    yield mine.span, self._report(mine, theirs)

    def _unplaced(self, claim: Claim, found: list[Claim], case: Case) -> Verdict:
        """An unknown id matters only if there is another for it to meet."""
        if claim.ids or all(each.use.barrier is claim.use.barrier for each in found):
            return None
        return self.undecided(claim.span, f"the id depends on {barriers.depends_on(case.bind(claim.use.barrier))}")

    def _report(self, claim: Claim, other: Claim) -> Finding:
        hardware = min(set(claim.ids) & set(other.ids))
        unbounded = [each for each in (claim, other) if each.is_assumed]
        assumed = f", assuming that the index added to `{unbounded[0].name}` gets that far" if unbounded else ""
        message = f"`{claim.label}` and `{other.label}` are both hardware barrier {hardware}{assumed}"
        if claim.label == other.label:
            message = (
                f"a group of {claim.count} threads and another of {other.count} both use hardware barrier {hardware}"
            )
        definitions = [each.declaration.span for each in (claim, other) if each.declaration]
        return self.finding(
            claim.span,
            message,
            label=_taken(claim),
            related=[
                (other.span, _taken(other)),
                *((each, "defined here") for each in definitions if not each.source.is_cutlass),
            ],
            notes=["an arrival for one of them can release the threads that wait for the other"],
            help="give each its own id; `cutlint --barriers` shows which are free",
            formerly=[*claim.use.former_places, *other.use.former_places],
        )


def _taken(claim: Claim) -> str:
    return threads.described(list(claim.ids), "hardware barrier")
