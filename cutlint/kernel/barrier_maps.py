"""Who uses each of a kernel's barriers, over all its instances. A map is plain data, which a worker can send."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cutlint.findings import Location
from cutlint.kernel import barriers, claims, threads
from cutlint.kernel.barriers import HARDWARE_BARRIERS
from cutlint.kernel.claims import Claim
from cutlint.kernel.effects import MBarrier
from cutlint.kernel.execution.summary import Summary
from cutlint.kernel.instances import Case, Instance
from cutlint.kernel.sites import name_of, site_of
from cutlint.syntax.source import Source, Span
from cutlint.values import terms
from cutlint.values.terms import Const, Term

_MOST_CASES = 8  # in which an mbarrier's threads are looked up


class Place(NamedTuple):
    path: str
    line: int


@dataclass
class User:
    """The uses that have one name and one count."""

    name: str
    threads: int | str | None  # as written if it is not one number; None is the whole block
    is_named: bool = True  # False for an mbarrier
    ids: tuple[int, ...] = ()
    is_assumed: bool = False
    places: dict[str, set[Place]] = field(default_factory=dict)  # by operation
    sites: set[Location] = field(default_factory=set)
    warps: dict[str, set[int] | None] = field(default_factory=dict)  # None where they are not known

    def add(self, operation: str, site: Span, mask: int | None) -> None:
        self.places.setdefault(operation, set()).add(Place(site.source.path, site.line))
        self.sites.add(site.location())
        self._add_warps(operation, None if mask is None else set(threads.warps(mask)))

    def merge(self, other: User) -> None:
        self.sites |= other.sites
        for operation, places in other.places.items():
            self.places.setdefault(operation, set()).update(places)
            self._add_warps(operation, other.warps[operation])

    def _add_warps(self, operation: str, warps: set[int] | None) -> None:
        known = self.warps.get(operation, set())
        self.warps[operation] = None if known is None or warps is None else known | warps


@dataclass
class BarrierMap:
    name: str
    location: Location
    release: str
    reserved: dict[int, str]
    run: Summary = field(default_factory=Summary)
    _named: dict[tuple[str, object, int | None], User] = field(default_factory=dict)
    _mbarriers: dict[str, User] = field(default_factory=dict)
    _counts: dict[str, dict[int | str, None]] = field(default_factory=dict)  # that each mbarrier is initialised with

    @property
    def users(self) -> list[User]:
        return list(self._named.values())

    @property
    def mbarriers(self) -> list[User]:
        """Only what is initialised or given bytes is certain to be one: other classes have `wait` and `arrive` too."""
        return [each for each in self._mbarriers.values() if not each.places.keys().isdisjoint(("init", "expect"))]

    def users_of(self, hardware: int) -> list[User]:
        return [user for user in self.users if hardware in user.ids]

    @property
    def unplaced(self) -> list[User]:
        return [user for user in self.users if not user.ids or user.ids[0] not in range(HARDWARE_BARRIERS)]

    @property
    def free(self) -> list[int]:
        return [each for each in range(HARDWARE_BARRIERS) if each not in self.reserved and not self.users_of(each)]

    def add(self, kernel: Instance, viewer: Source) -> None:
        found = [(case, claim) for case, listed in claims.by_case(kernel, viewer) for claim in listed]
        counts: dict[Term | None, set[Term | None]] = {}
        for _, claim in found:
            counts.setdefault(claim.use.count, set()).add(claim.count)
        for case, claim in found:
            self._add_claim(kernel, case, claim, _count_of(claim, counts[claim.use.count]))
        for effect in kernel.effects:
            if isinstance(effect, MBarrier) and effect.operation != "use":
                self._add_mbarrier(kernel, effect)

    def merge(self, other: BarrierMap) -> None:
        """Take in what another file has of the same kernel."""
        self.run.merge(other.run)
        for key, user in other._named.items():
            self._named.setdefault(key, user).merge(user)
        for name, user in other._mbarriers.items():
            self._mbarriers.setdefault(name, user).merge(user)
        for name, counts in other._counts.items():
            self._add_counts(name, counts)

    def _add_counts(self, name: str, counts: Iterable[int | str]) -> None:
        known = self._counts.setdefault(name, {})
        known.update(dict.fromkeys(counts))
        self._mbarriers[name].threads = _one_of(list(known))

    def _add_claim(self, kernel: Instance, case: Case, claim: Claim, count: int | str | None) -> None:
        comers = barriers.comers(claim.use, case)
        is_known = comers and kernel.is_kernel and barriers.is_bounded_role(comers.by_id.values(), case.block)
        for hardware in claim.ids or [None]:
            fresh = User(claim.label, count, ids=() if hardware is None else (hardware,), is_assumed=claim.is_assumed)
            user = self._named.setdefault((claim.label, count, hardware), fresh)
            user.add(claim.operation, claim.use.site, comers.by_id.get(hardware or 0) if comers and is_known else None)

    def _add_mbarrier(self, kernel: Instance, effect: MBarrier) -> None:
        name = name_of(effect.address)
        user = self._mbarriers.setdefault(name, User(name, None, is_named=False))
        cases = kernel.cases_for(effect, [effect.count or terms.ZERO])[:_MOST_CASES]
        if effect.operation == "init" and effect.count:
            counts = [each.bind(effect.count) for each in cases]
            self._add_counts(name, (each.value if isinstance(each, Const) else repr(each) for each in counts))
        for case in cases:
            mask = case.role(effect).threads
            is_known = kernel.is_kernel and barriers.is_bounded_role([mask], case.block)
            user.add(effect.operation, site_of(effect), mask if is_known else None)


def _one_of(counts: list[int | str]) -> int | str:
    numbers = sorted(each for each in counts if isinstance(each, int))
    others = [each for each in counts if isinstance(each, str)]
    return numbers[0] if len(counts) == len(numbers) == 1 else " or ".join([*map(str, numbers), *others])


def _count_of(claim: Claim, values: set[Term | None]) -> int | str | None:
    count = claim.use.effect.count
    if count is None or (len(values) == 1 and isinstance(claim.count, Const)):
        return claim.count.key if claim.count else None
    passed = count.value.origin.passed
    return (passed.argument if passed else count.span).text


def empty_map(kernel: Instance, viewer: Source) -> BarrierMap:
    cutlass = barriers.reserved(viewer)
    reserved = {each: cutlass.names.get(each, "unnamed") for each in range(min(cutlass.offset, HARDWARE_BARRIERS))}
    release = "CUTLASS 3.9 or later (assumed: no headers were found)" if cutlass.is_assumed else cutlass.release
    return BarrierMap(kernel.name, kernel.span.location(), release, {**reserved, 0: "__syncthreads"})
