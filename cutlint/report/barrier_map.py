"""`--barriers`: who uses each of the 16 hardware barriers, for each kernel or mainloop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cutlint.api import Outcome, Rule, Source
from cutlint.cuda import barrier_claims, barrier_ids, barrier_sources
from cutlint.cuda.barrier_claims import Claim, Scope
from cutlint.cuda.barrier_ids import HARDWARE_BARRIERS
from cutlint.findings import Location
from cutlint.report.content import Report, dumped
from cutlint.report.text import counted, position, printable


@dataclass
class User:
    """The sites that have one name and one thread count."""

    name: str
    threads: int | str | None  # as written if it is not a constant; None is the whole block
    ids: range
    is_assumed: bool
    lines: dict[str, set[int]] = field(default_factory=dict)  # by operation


@dataclass
class BarrierMap:
    name: str
    location: Location
    release: str
    reserved: dict[int, str]
    users: list[User]

    def users_of(self, hardware: int) -> list[User]:
        return [user for user in self.users if hardware in user.ids]

    @property
    def unplaced(self) -> list[User]:
        return [user for user in self.users if not user.ids or user.ids[0] not in range(HARDWARE_BARRIERS)]

    @property
    def free(self) -> list[int]:
        return [each for each in range(HARDWARE_BARRIERS) if each not in self.reserved and not self.users_of(each)]


class Mapper(Rule):
    """Collects the maps. As a rule it gets the engine's choice of files and its handling of trouble."""

    id = "barriers"

    def __init__(self) -> None:
        self._maps: dict[Location, BarrierMap] = {}

    @property
    def maps(self) -> list[BarrierMap]:
        return [self._maps[location] for location in sorted(self._maps)]

    def check(self, source: Source) -> list[Outcome]:
        for scope in barrier_claims.scopes(source):
            drawn = _map_of(scope, source)
            self._maps.setdefault(drawn.location, drawn)
        return []


def _map_of(scope: Scope, source: Source) -> BarrierMap:
    users: dict[object, User] = {}
    for claim in scope.claims:
        name, threads = _name(claim), barrier_sources.threads_as_written(claim.site, claim.uses[0])
        user = users.setdefault((name, threads, claim.ids), User(name, threads, claim.ids, claim.is_assumed))
        for operation in claim.operations:
            user.lines.setdefault(operation, set()).add(claim.site.place.span.line)
    cutlass = barrier_ids.reserved(source)
    reserved = {each: cutlass.names.get(each, "unnamed") for each in range(min(cutlass.offset, HARDWARE_BARRIERS))}
    is_model = any(header.is_model for header in source.surroundings.implicit)
    release = "CUTLASS 3.9 or later (assumed: no headers were found)" if is_model else cutlass.release
    location = scope.owner.span.location()
    return BarrierMap(scope.owner.name, location, release, {**reserved, 0: "__syncthreads"}, list(users.values()))


def _name(claim: Claim) -> str:
    if claim.declaration and claim.is_indexed:
        return f"{claim.name} + index"
    return f"{claim.name} {claim.role.step:+}" if claim.declaration and claim.role and claim.role.step else claim.name


def as_text(maps: Sequence[BarrierMap], report: Report) -> str:
    blocks = ["".join(printable(line).rstrip() + "\n" for line in _lines(each)) for each in maps]
    return "\n".join([*blocks, f"{counted(report.result.files, 'file')}, {counted(len(maps), 'barrier map')}\n"])


def _lines(drawn: BarrierMap) -> Iterator[str]:
    yield f"{position(drawn.location)}: {drawn.name}, with {drawn.release}"
    width = max(map(len, drawn.reserved.values()))
    yield f"  id  {'reserved for':{width}}  used by"
    for hardware in range(HARDWARE_BARRIERS):
        users = [_described(user) for user in drawn.users_of(hardware)]
        first, *others = users or ["-" if hardware in drawn.reserved else "free"]
        yield f"  {hardware:2}  {drawn.reserved.get(hardware, ''):{width}}  {first}"
        yield from (f"      {'':{width}}  {other}" for other in others)
    for user in drawn.unplaced:
        yield f"  {user.ids[0] if user.ids else '?':>2}  {'':{width}}  {_described(user)}"
    is_exact = not drawn.unplaced and not any(user.is_assumed for user in drawn.users)
    yield f"  {'' if is_exact else 'at most '}{len(drawn.free)} free"


def _described(user: User) -> str:
    threads = "all" if user.threads is None else user.threads
    lines = "; ".join(f"{what} at {', '.join(map(str, sorted(at)))}" for what, at in sorted(user.lines.items()))
    return f"{user.name}{' (range assumed)' if user.is_assumed else ''}, {threads} threads: {lines}"


def as_json(maps: Sequence[BarrierMap], report: Report) -> str:
    return dumped(
        {
            "version": 1,
            "files": report.result.files,
            "maps": [_map_entry(each, report) for each in maps],
            "trouble": [
                {"path": report.relative(each.path), "message": each.message} for each in report.result.trouble
            ],
        }
    )


def _map_entry(drawn: BarrierMap, report: Report) -> dict[str, Any]:
    return {
        "name": drawn.name,
        "path": report.relative(drawn.location.path),
        "line": drawn.location.line,
        "cutlass": drawn.release,
        "barriers": [
            {"id": each, "reserved": drawn.reserved.get(each), "users": [*map(_user_entry, drawn.users_of(each))]}
            for each in range(HARDWARE_BARRIERS)
        ],
        "unplaced": [_user_entry(user) for user in drawn.unplaced],
        "free": drawn.free,
    }


def _user_entry(user: User) -> dict[str, Any]:
    lines = {operation: sorted(at) for operation, at in sorted(user.lines.items())}
    return {"name": user.name, "threads": user.threads, "is_assumed": user.is_assumed, "lines": lines}
