"""What a generated kernel is like, and which mistakes can make a kernel like that hang."""

import random
from collections.abc import Callable
from dataclasses import dataclass

NAMED = ("named_ptx", "named_cutlass")
PHASELESS = (*NAMED, "cuda_token")  # a waiter arrives too, and keeps no phase of its own
FAMILIES = {
    "named_ptx": 2,
    "named_cutlass": 2,
    "cuda_token": 1,
    "cuda_parity": 2,
    "ptx": 5,
    "cutlass": 3,
    "pipeline": 5,
}


@dataclass(frozen=True)
class Design:
    number: int
    mistake: str  # empty for an unbroken kernel
    family: str
    stages: int
    templated: bool  # the number of stages is a template argument
    producer_warps: int
    consumer_warps: int
    producer_first: bool
    elected: bool  # one lane of each warp arrives, and not every thread
    copies: int  # the bulk copies that fill a stage; with none, the producer's threads do
    solo: bool  # one thread runs the whole producer
    cluster: bool  # two blocks fill each other's stages
    spin_in_asm: bool
    state: str  # how a role keeps its stage and phase
    tail: bool  # the producer ends by waiting for every stage
    primed: bool  # the consumer starts by freeing every stage
    tiling: str
    skips_empty: bool  # both roles skip a tile with no steps
    blocks: int  # or clusters
    k_tiles: int
    lengths: tuple[int, ...]  # the steps of each tile
    slow: str  # the role that sleeps before each step, if any

    @property
    def name(self):
        return "_".join(filter(None, [f"k{self.number:03}", self.family, self.mistake]))

    @property
    def has_phases(self):
        return self.family not in PHASELESS

    @property
    def multicast(self):
        return self.cluster and self.copies > 0

    @property
    def has_empty_tiles(self):
        """Such tiles also begin with a step of their own, as attention does to load its queries."""
        return self.tiling in ("causal", "loaded")

    def steps(self, block):
        """The rows of the input that pass through a block when nothing is wrong."""
        lengths = self.lengths[block :: self.blocks]
        first = [[0] * (self.has_empty_tiles and (length > 0 or not self.skips_empty)) for length in lengths]
        return [row for rows, length in zip(first, lengths, strict=True) for row in [*rows, *range(length)]]


@dataclass(frozen=True)
class Mistake:
    fits: Callable[[Design], object] = lambda d: True
    slow: str = ""  # for one that hangs only in some orders: the role that has to fall behind


def _can_count_too_few(d, warps):
    """A round has to end an even number of phases, so that a late waiter sees none."""
    return d.has_phases and not (d.cluster and d.family == "pipeline") and (not d.elected or warps % 2 == 0)


def _can_reset(d):
    """The second tile has to begin on an odd phase of the first stage."""
    rounds = -(-d.k_tiles // d.stages)
    return d.has_phases and d.tiling == "persistent" and not d.tail and d.k_tiles >= d.stages and rounds % 2


def _flips_in_place(d):
    return d.has_phases and d.state in ("wrap", "counter", "bits")


MISTAKES = {
    "full_count_high": Mistake(),
    "empty_count_high": Mistake(),
    "full_count_low": Mistake(lambda d: not d.copies and _can_count_too_few(d, d.producer_warps), "consumer"),
    "empty_count_low": Mistake(lambda d: _can_count_too_few(d, d.consumer_warps), "producer"),
    "bytes_high": Mistake(lambda d: d.copies),
    "bytes_low": Mistake(lambda d: d.copies),
    "missing_copy": Mistake(lambda d: d.copies),
    "missing_leader": Mistake(lambda d: d.copies and d.family == "pipeline"),
    "missing_remote_release": Mistake(lambda d: d.multicast and d.family != "pipeline"),
    "missing_priming": Mistake(lambda d: d.primed),
    "missing_acquire": Mistake(slow="consumer"),
    "missing_commit": Mistake(lambda d: not (d.copies and d.family == "pipeline")),
    "missing_wait": Mistake(slow="producer"),
    "missing_release": Mistake(),
    "producer_missing_advance": Mistake(lambda d: d.has_phases or d.stages > 1, "producer"),
    "consumer_missing_advance": Mistake(lambda d: d.has_phases or d.stages > 1, "consumer"),
    "producer_wrong_phase": Mistake(lambda d: d.has_phases),
    "consumer_wrong_phase": Mistake(lambda d: d.has_phases, "producer"),
    "producer_never_flips": Mistake(_flips_in_place, "producer"),
    "consumer_never_flips": Mistake(_flips_in_place, "consumer"),
    "producer_resets": Mistake(_can_reset, "producer"),
    "consumer_resets": Mistake(_can_reset, "consumer"),
    "producer_one_short": Mistake(),
    "consumer_one_short": Mistake(lambda d: d.tail),
    "producer_one_more": Mistake(lambda d: d.tail),
    "consumer_one_more": Mistake(),
    "consumer_ignores_grid": Mistake(lambda d: d.tiling == "persistent" and d.blocks > 1),
    "producer_skips_empty": Mistake(lambda d: d.has_empty_tiles and not d.skips_empty),
    "consumer_skips_empty": Mistake(lambda d: d.has_empty_tiles and not d.skips_empty and d.tail),
}


def design(number):
    """The same for a number every time. Odd numbers take the mistakes in turn."""
    rng = random.Random(number)
    mistake = list(MISTAKES)[number // 2 % len(MISTAKES)] if number % 2 else ""
    while True:
        drawn = _draw(rng, number, mistake)
        if not mistake or (MISTAKES[mistake].fits(drawn) and len(drawn.steps(0)) > 2 * drawn.stages):
            return drawn


def _draw(rng, number, mistake):
    family = rng.choices(list(FAMILIES), list(FAMILIES.values()))[0]
    phased = family not in PHASELESS
    copies = rng.choice([0, 0, 1, 2]) if phased else 0
    cluster = (family == "ptx" or (copies > 0 and family in ("cutlass", "pipeline"))) and rng.random() < 0.25
    whole_warpgroups = cluster and family == "pipeline"  # it picks the threads that arrive from these
    stages, tiling = rng.randint(1, 4), rng.choice(["single", "single", "persistent", "persistent", "causal", "loaded"])
    blocks, k_tiles, state = rng.randint(1, 2), rng.randint(2, 3 * stages + 1), rng.choice(_states(family))
    primed = not phased and (tiling, state) != ("single", "counter")
    return Design(
        number=number,
        mistake=mistake,
        family=family,
        stages=stages,
        templated=rng.random() < 0.3,
        producer_warps=1 if copies else rng.choice([1, 2, 4]),
        consumer_warps=rng.choice([4, 8] if whole_warpgroups else [1, 2, 4, 8]),
        producer_first=rng.random() < 0.6,
        elected=phased and not whole_warpgroups and rng.random() < 0.5,
        copies=min(copies, 1) if cluster else copies,
        solo=copies > 0 and rng.random() < 0.6,
        cluster=cluster,
        spin_in_asm=rng.random() < 0.5,
        state=state,
        tail=primed if family in NAMED else (phased or primed) and rng.random() < 0.5,
        primed=primed,
        tiling=tiling,
        skips_empty=rng.random() < 0.5,
        blocks=blocks,
        k_tiles=k_tiles,
        lengths=_lengths(rng, tiling, blocks, k_tiles),
        slow=MISTAKES.get(mistake, Mistake()).slow or rng.choice(["", "", "producer", "consumer"]),
    )


def _states(family):
    if family in PHASELESS:
        return ["wrap", "counter"]
    if family == "pipeline":
        return ["cutlass"]
    return ["wrap", "counter", "bits", "ring"] + ["cutlass"] * (family == "cutlass")


def _lengths(rng, tiling, blocks, k_tiles):
    tiles = blocks if tiling == "single" else 2 * blocks + rng.randint(0, 2)
    if tiling == "causal":
        return tuple(min(tile, k_tiles) for tile in range(tiles))
    if tiling == "loaded":
        return tuple(rng.sample([0, *(rng.randint(1, k_tiles) for _ in range(tiles - 1))], tiles))
    return (k_tiles,) * tiles
