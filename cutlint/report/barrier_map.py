"""`--barriers`: for each kernel, who uses each of the 16 hardware barriers, and its mbarriers."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from cutlint.findings import Location
from cutlint.kernel.barrier_maps import BarrierMap, User
from cutlint.kernel.barriers import HARDWARE_BARRIERS
from cutlint.kernel.execution.summary import Summary
from cutlint.kernel.threads import described
from cutlint.report.content import Report, dumped
from cutlint.report.text import counted, position, printable, shown


def as_text(maps: Sequence[BarrierMap], report: Report) -> str:
    blocks = ["".join(printable(line).rstrip() + "\n" for line in _lines(each)) for each in maps]
    return "\n".join([*blocks, f"{counted(report.result.files, 'file')}, {counted(len(maps), 'barrier map')}\n"])


def _lines(drawn: BarrierMap) -> Iterator[str]:
    yield f"{position(drawn.location)}: {drawn.name}, with {drawn.release}"
    width = max(map(len, drawn.reserved.values()))
    yield f"  id  {'reserved for':{width}}  used by"
    for hardware in range(HARDWARE_BARRIERS):
        users = [_described(user, drawn.location) for user in drawn.users_of(hardware)]
        first, *others = users or ["-" if hardware in drawn.reserved else "free"]
        yield f"  {hardware:2}  {drawn.reserved.get(hardware, ''):{width}}  {first}"
        yield from (f"      {'':{width}}  {other}" for other in others)
    for user in drawn.unplaced:
        yield f"  {user.ids[0] if user.ids else '?':>2}  {'':{width}}  {_described(user, drawn.location)}"
    is_exact = not drawn.unplaced and not any(user.is_assumed for user in drawn.users)
    yield f"  {'' if is_exact else 'at most '}{len(drawn.free)} free"
    yield from ["  mbarriers"] if drawn.mbarriers else []
    yield from (f"      {_described(user, drawn.location)}" for user in drawn.mbarriers)
    yield from (f"  {line}" for line in _run_lines(drawn.run, drawn.location))


def hovers(drawn: BarrierMap, path: str) -> Iterator[tuple[Location, str]]:
    """For each use of a barrier in a file, what an editor says about it."""
    for user in (*drawn.users, *drawn.mbarriers):
        for place in sorted(each for each in user.sites if each.path == path):
            yield place, "\n".join(map(printable, _about(user, drawn, place)))


def _about(user: User, drawn: BarrierMap, place: Location) -> Iterator[str]:
    hardware = user.ids[0] if user.ids else None
    if hardware is None:
        yield f"{'a barrier whose id is not known' if user.is_named else 'an mbarrier'} in {drawn.name}"
    elif hardware not in range(HARDWARE_BARRIERS):
        yield f"hardware barrier {hardware} in {drawn.name}, but only 0-{HARDWARE_BARRIERS - 1} exist"
    else:
        reserved = f", reserved for {drawn.reserved[hardware]}" if hardware in drawn.reserved else ""
        yield f"hardware barrier {hardware} in {drawn.name}{reserved}"
    yield _described(user, place)
    others = [each for each in drawn.users_of(hardware) if each is not user] if hardware is not None else []
    yield from (f"also used by {_described(each, place)}" for each in others)


def _run_lines(run: Summary, kernel: Location) -> Iterator[str]:
    if run.stuck:
        yield f"stuck{_with(run.stuck_with)}"
        yield from (f"    {_file(each.path, kernel)}{each.line}: {each.label}" for each in run.stuck)
    yield from (f"ran to its end{_with(each)}" for each in run.ended)
    if run.obstacle and not run.stuck:
        lead = "other instances or inputs could not be run" if run.ended else "could not be run"
        yield f"{lead}: {run.obstacle.label} (at {_file(run.obstacle.path, kernel)}{run.obstacle.line})"


def _with(values: str) -> str:
    return f" with {values}" if values else ""


def _described(user: User, kernel: Location) -> str:
    threads = "all" if user.threads is None else user.threads
    uses = "; ".join(_operation(what, user, kernel) for what in sorted(user.places))
    count = (
        f"{threads} threads" if user.is_named else f"count {threads}" if user.threads is not None else "count not known"
    )
    return f"{user.name}{' (range assumed)' if user.is_assumed else ''}, {count}: {uses}"


def _operation(what: str, user: User, kernel: Location) -> str:
    warps = user.warps.get(what)
    who = f" by {described(sorted(warps), 'warp')}" if warps else ""
    by_file = groupby(sorted(user.places[what]), key=lambda each: each.path)
    places = [_file(path, kernel) + ", ".join(str(each.line) for each in group) for path, group in by_file]
    return f"{what}{who} at {' and '.join(places)}"


def _file(path: str, kernel: Location) -> str:
    """A line of the kernel's own file goes by its number."""
    if path == kernel.path:
        return ""
    return f"{os.path.basename(path) if os.path.dirname(path) == os.path.dirname(kernel.path) else shown(path)}:"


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
            {
                "id": each,
                "reserved": drawn.reserved.get(each),
                "users": [_user_entry(user, drawn, report) for user in drawn.users_of(each)],
            }
            for each in range(HARDWARE_BARRIERS)
        ],
        "unplaced": [_user_entry(user, drawn, report) for user in drawn.unplaced],
        "free": drawn.free,
        "mbarriers": [_user_entry(user, drawn, report) for user in drawn.mbarriers],
        "run": _run_entry(drawn.run, report),
    }


def _run_entry(run: Summary, report: Report) -> dict[str, Any]:
    def entry(place: Location) -> dict[str, Any]:
        return {"path": report.relative(place.path), "line": place.line, "text": place.label}

    return {
        "state": "stuck" if run.stuck else "ended" if run.ended else "not run",
        "is_kernel": run.is_of_kernel,
        "inputs": [run.stuck_with] if run.stuck else run.ended,
        "stuck": [*map(entry, run.stuck)],
        "obstacle": run.obstacle and entry(run.obstacle),
    }


def _user_entry(user: User, drawn: BarrierMap, report: Report) -> dict[str, Any]:
    operations, home = sorted(user.places.items()), drawn.location.path
    return {
        "name": user.name,
        "threads": user.threads,
        "is_assumed": user.is_assumed,
        "lines": {what: sorted(line for path, line in places if path == home) for what, places in operations},
        "places": {
            what: [{"path": report.relative(path), "line": line} for path, line in sorted(places)]
            for what, places in operations
        },
        "warps": {what: sorted(warps) if (warps := user.warps.get(what)) else None for what, _ in operations},
    }
