"""Random mbarrier protocols, and a search of all their schedules. Run it as `python -m protocols FIRST COUNT`."""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from cutlint.run import engine, registry
from cutlint.run.selection import plan
from cutlint.run.settings import Settings

HEADER = Path(__file__).parents[1] / "fixtures" / "bulk_copies.cuh"
RULES = ["shared-memory-race", "missing-async-wait"]


class Step(NamedTuple):
    """What one warp does. A "load" also arrives, with the bytes that it expects."""

    operation: str
    barrier: int = 0
    row: int = 0
    parity: int = 0


class Protocol(NamedTuple):
    counts: list[int]  # of warps, for each barrier
    warps: list[list[Step]]


def generate(seed):
    """A producer and one or two consumers on a ring, which may start anew after `__syncthreads()`; then some slips."""
    chance = random.Random(seed)
    stages, readers = chance.randint(1, 3), chance.randint(1, 2)
    trips, has_tma, take_turns = chance.randint(2, 7), chance.random() < 0.5, chance.random() < 0.2
    pause = chance.randrange(trips) if chance.random() < 0.3 else 0
    producer, consumers = [], [[] for _ in range(readers)]
    for trip in range(trips):
        stage, parity = trip % stages, trip // stages % 2
        for warp in (producer, *consumers) if trip == pause and pause else ():
            warp.append(Step("sync"))
        if not pause or not pause <= trip < pause + stages:
            producer.append(Step("wait", stages + stage, parity=parity ^ 1))
        producer += [Step("load", stage, stage)] if has_tma else [Step("write", row=stage), Step("arrive", stage)]
        for warp in [consumers[trip % readers]] if take_turns else consumers:
            warp += [Step("wait", stage, parity=parity), Step("read", row=stage), Step("arrive", stages + stage)]
    warps = [producer, *consumers]
    for _ in range(chance.choice([0, 1, 1, 2])):
        slip(chance, chance.choice(warps), stages)
    chance.shuffle(warps)
    return Protocol([1] * stages + [1 if take_turns else readers] * stages, warps)


def slip(chance, warp, stages):
    at = chance.randrange(len(warp))
    step, kind = warp[at], chance.choice(["drop", "swap", "swap", "parity", "row", "barrier"])
    if "sync" in (each.operation for each in warp[at : at + 2]):
        return
    if kind == "drop" and len(warp) > 1:
        del warp[at]
    elif kind == "swap":
        warp[at : at + 2] = reversed(warp[at : at + 2])
    elif kind == "barrier":
        warp[at] = step._replace(barrier=step.barrier // stages * stages + chance.randrange(stages))
    else:
        warp[at] = step._replace(parity=step.parity ^ 1, row=chance.randrange(stages))


class State(NamedTuple):
    places: tuple[int, ...]
    arrived: tuple[int, ...]
    parities: tuple[int, ...]
    loads: tuple[Step, ...] = ()


def search(protocol):
    """Whether some schedule has a race, and whether some is stuck or overruns a barrier."""
    zeros = (0,) * len(protocol.counts)
    seen = {start := State((0,) * len(protocol.warps), zeros, zeros)}
    pending, has_race, is_broken = [start], False, False
    while pending:
        state = pending.pop()
        steps = [warp[at] if at < len(warp) else None for warp, at in zip(protocol.warps, state.places, strict=True)]
        following = {*moves(protocol, state, steps)}
        has_race |= races(state, [*filter(None, steps)])
        is_broken |= (any(steps) and not following) or None in following
        pending += following - seen - {None}
        seen |= following
    return has_race, is_broken


def races(state, steps):
    """cutlint does not compare two loads."""
    reads = {each.row for each in steps if each.operation == "read"}
    return any(each.row in reads for each in (*state.loads, *steps) if each.operation in ("write", "load"))


def moves(protocol, state, steps):
    for at, load in enumerate(state.loads):
        yield settled(protocol, state._replace(loads=state.loads[:at] + state.loads[at + 1 :]), load.barrier)
    if all(each and each.operation == "sync" for each in steps):
        yield state._replace(places=tuple(each + 1 for each in state.places))
    for warp, step in enumerate(steps):
        if step and step.operation != "sync":
            moved = state._replace(places=changed(state.places, warp, state.places[warp] + 1))
            if step.operation in ("arrive", "load"):
                yield arrival(protocol, moved, step)
            elif step.operation != "wait" or state.parities[step.barrier] != step.parity:
                yield moved


def arrival(protocol, state, step):
    if state.arrived[step.barrier] == protocol.counts[step.barrier]:
        return None
    loads = tuple(sorted((*state.loads, step))) if step.operation == "load" else state.loads
    arrived = changed(state.arrived, step.barrier, state.arrived[step.barrier] + 1)
    return settled(protocol, state._replace(arrived=arrived, loads=loads), step.barrier)


def settled(protocol, state, barrier):
    if state.arrived[barrier] < protocol.counts[barrier] or any(each.barrier == barrier for each in state.loads):
        return state
    parities = changed(state.parities, barrier, state.parities[barrier] ^ 1)
    return state._replace(arrived=changed(state.arrived, barrier, 0), parities=parities)


def changed(values, at, value):
    return (*values[:at], value, *values[at + 1 :])


STATEMENTS = {
    "sync": "__syncthreads();",
    "wait": "wait_for(&barriers[{barrier}], {parity}); __syncwarp();",
    "arrive": "__syncwarp(); if (lane == 0) arrive(&barriers[{barrier}]);",
    "load": "if (lane == 0) load_row(rows[{row}], in, &barriers[{barrier}]);",
    "write": "rows[{row}][lane] = in[lane];",
    "read": "out[threadIdx.x] += rows[{row}][31 - lane];",
}


def source(protocol):
    lines = [
        f'#include "{HEADER.name}"',
        "__global__ void ring(float const* in, float* out) {",
        "__shared__ alignas(16) float rows[3][64];",
        f"__shared__ uint64_t barriers[{len(protocol.counts)}];",
        "int lane = threadIdx.x % 32;",
        *(f"set_up(&barriers[{at}], {count});" for at, count in enumerate(protocol.counts)),
    ]
    bodies = ["\n".join(STATEMENTS[each.operation].format(**each._asdict()) for each in own) for own in protocol.warps]
    for stretch in zip(*(each.split(STATEMENTS["sync"]) for each in bodies), strict=True):
        lines += [f"if (threadIdx.x / 32 == {number}) {{\n{body}\n}}" for number, body in enumerate(stretch)]
        lines.append(STATEMENTS["sync"])
    launch = f"void launch(float* in, float* out) {{ ring<<<1, {32 * len(protocol.warps)}>>>(in, out); }}"
    return "\n".join([*lines, "}", launch, ""])


def compare(seeds, folder):
    """For each seed, what the search finds and what cutlint says."""
    (folder / HEADER.name).write_text(HEADER.read_text())
    protocols = {seed: generate(seed) for seed in seeds}
    for seed, protocol in protocols.items():
        (folder / f"{seed}.cu").write_text(source(protocol))
    jobs = plan([str(folder / f"{seed}.cu") for seed in seeds], Settings(isolated=True))
    result = engine.run(jobs, [*map(registry.load, RULES)])
    assert not result.trouble
    said = {Path(each.location.path).stem: "undecided" for each in result.undecided}
    said |= {Path(each.location.path).stem: "reported" for each in result.findings}
    for seed, protocol in protocols.items():
        has_race, is_broken = search(protocol)
        yield seed, "race" if has_race else "broken" if is_broken else "right", said.get(str(seed), "clean")


WRONG = {("race", "clean"), ("right", "reported")}

if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as made:
        rows = [*compare(range(first, first + count), Path(made))]
    for (truth, verdict), number in sorted(Counter(row[1:] for row in rows).items()):
        print(f"{truth:7}{verdict:10}{number}")
    wrong = [row for row in rows if row[1:] in WRONG]
    print(f"{len(wrong)} wrong", *wrong[:20])
    sys.exit(bool(wrong))
