from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source, Span
from cutlint.cuda import barrier_claims, barrier_ids, barrier_sharing
from cutlint.cuda.barrier_claims import Claim, Scope

_FIRST_USER = "FirstUserBarrier"


class BarrierIdCollision(Rule):
    """Two roles of one kernel on the same hardware barrier.

    A hardware barrier counts arrivals, whoever makes them. If two names stand for one id, a warp that arrives for one
    purpose releases a warp that waits for the other. That warp reads data too early, or the kernel hangs.
    `cutlint --barriers` shows which ids are taken.

    ```cpp
    enum Barriers { kStats = 0, kReduce = 2 };   // wrong: kStats + warp % 4 takes 0 to 3
    enum Barriers { kStats = 0, kReduce = 4 };   // right
    ```

    **Proves** (`warning`): within one class, or one function and what it calls in its file, two differently named
    constants reach the same hardware barrier, or one lies in the other's `base + index` range. A plain number counts
    as a second role only if the thread counts differ. It is silent on a name that is defined as the other, on a name
    for one member of a range (`kWG2` beside `kWG1 + index`), on uses that `__syncthreads()` or `cluster_sync()`
    separates or that no build has together, and on the same threads waiting under one name and then the other.
    Equal enumerators of one enum are also reported across two files of a folder, if a file there includes both, and
    so is a CUTLASS whose `FirstUserBarrier` is not past its reserved ids.

    **Assumes**: that the two uses are in one kernel and can overlap in time, though an mbarrier may keep them apart.
    An index takes each value in its bounds. One with no bounds starts at 0 and takes two values, or `n` in `base + k
    * n + index`, or one for each enumerator that continues the base's numbering. `Ids::kName`, where `Ids` is a
    template parameter, is the only enumerator of that name in the files of the same folder that include this one. A
    block has 16 barriers, which count the threads that arrive (PTX ISA, "bar, barrier").

    **Cannot see**: other roles that are in different files or classes; a barrier 0 that overlaps with
    `__syncthreads()`; ids that come from memory or from an unbound template argument (beside another id, these sites
    are undecided).
    """

    id = "barrier-id-collision"
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        yield from self._check_reservations(source)
        flagged: set[Claim] = set()
        accompanied: set[Claim] = set()  # an unknown id matters only if there is another for it to meet
        for scope in barrier_claims.scopes(source):
            if len({claim.name for claim in scope.claims}) > 1:
                accompanied.update(scope.claims)
            reported: set[frozenset[str]] = set()
            for claim, other in _collisions(scope):
                flagged |= {claim, other}
                if (pair := frozenset((claim.name, other.name))) not in reported:
                    reported.add(pair)
                    yield self._report(claim, other)
        for claim in barrier_claims.claims(source):
            if not claim.ids and claim in accompanied:
                yield self.undecided(claim.span, barrier_claims.why_unknown(claim))
            elif claim not in flagged:
                yield Clean(claim.span)

    def _check_reservations(self, source: Source) -> Iterator[Finding]:
        if b"enum class ReservedNamedBarriers" in source.raw and source.is_cutlass:
            reserved = barrier_ids.reserved(source)
            taken = [hardware for hardware in sorted(reserved.names) if hardware >= reserved.offset]
            for start in source.find(_FIRST_USER)[:1] if taken else []:
                user, name = taken[0] - reserved.offset, reserved.names[taken[0]]
                yield self.finding(
                    Span(source, start, start + len(_FIRST_USER)),
                    f"user id {user} and `{name}` are both hardware barrier {taken[0]}",
                    help="start the user ids after the last reserved one",
                )

    def _report(self, claim: Claim, other: Claim) -> Finding:
        hardware = barrier_sharing.shared_ids(claim, other)[0]
        unbounded = [each for each in (claim, other) if each.is_assumed]
        assumed = f", assuming that the index added to `{unbounded[0].name}` gets that far" if unbounded else ""
        definitions = [each.declaration for each in (claim, other) if each.declaration]
        return self.finding(
            claim.span,
            f"{_called(claim)} and {_called(other)} are both hardware barrier {hardware}{assumed}",
            label=_taken(claim),
            related=[
                (other.span, _taken(other)),
                *((each.span, "defined here") for each in definitions if not each.source.is_cutlass),
            ],
            notes=["an arrival for one of them can release the threads that wait for the other"],
            help="give each its own id; `cutlint --barriers` shows which are free",
        )


def _collisions(scope: Scope) -> Iterator[tuple[Claim, Claim]]:
    """Each pair, with the one to blame first: a fixed id before a range, else the later."""
    for position, later in enumerate(scope.claims):
        for earlier in scope.claims[:position]:
            if earlier.name != later.name and barrier_sharing.collides(earlier, later, scope):
                yield (earlier, later) if later.is_indexed and not earlier.is_indexed else (later, earlier)
        yield from ((later, rival) for rival in barrier_sharing.rivals_nearby(later, scope))


def _called(claim: Claim) -> str:
    is_moved = claim.declaration and claim.role and claim.role.step
    if claim.declaration and claim.is_indexed:
        return f"`{claim.name} + index`"
    return f"`{claim.span.text if is_moved else claim.name}`"


def _taken(claim: Claim) -> str:
    first, last = claim.ids[0], claim.ids[-1]
    return f"hardware barrier {first}" if first == last else f"hardware barriers {first} to {last}"
