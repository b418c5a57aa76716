"""Writes a design as a program. The producer stages rows of the input, and the consumer adds them up."""

from . import wrappers
from .families import BY_NAME, block
from .states import RING, state_of

TILE = 256


def includes(d):
    return ["cstdint", "numeric", *BY_NAME[d.family](d).includes]


def text(d):
    family = BY_NAME[d.family](d)
    kernel = "\n".join(_kernel(d, family))
    parts = [
        "\n".join(f"#include <{header}>" for header in includes(d)),
        '#include "gpu_watchdog.cuh"',
        "\n".join(_constants(d)),
        *wrappers.called_by(d, kernel),
        *[RING] * (d.state == "ring"),
        kernel,
        "\n".join(_main(d, family)),
    ]
    return "\n\n".join(parts) + "\n"


def _constants(d):
    return [
        *[f"constexpr int kStages = {d.stages};"] * (not d.templated),
        f"constexpr int kProducerWarps = {d.producer_warps}, kProducerThreads = 32 * kProducerWarps;",
        f"constexpr int kConsumerWarps = {d.consumer_warps}, kConsumerThreads = 32 * kConsumerWarps;",
        "constexpr int kThreads = kProducerThreads + kConsumerThreads;",
        f"constexpr int kTile = {TILE}, kBytes = kTile * sizeof(int);",
    ]


def _trip_arguments(d):
    """The kernel's parameters that say how many steps there are, and what the launch passes."""
    tiles = {} if d.tiling == "single" else {"int tiles": len(d.lengths)}
    return tiles | ({"int const* lengths": "lengths.data()"} if d.tiling == "loaded" else {"int k_tiles": d.k_tiles})


def _kernel(d, family):
    cluster = "__cluster_dims__(2, 1, 1) " * d.cluster
    head = f"__global__ void {cluster}sum_{d.number}(int const* in, int* total, {', '.join(_trip_arguments(d))})"
    roles = block("if (is_producer)", *_producer(d, family))[:-1] + block("} else", *_consumer(d, family))
    body = [
        "__shared__ __align__(128) int rows[kStages][kTile];",
        "int const warp = threadIdx.x / 32, lane = threadIdx.x % 32;",
        f"bool const is_producer = warp {'< kProducerWarps' if d.producer_first else '>= kConsumerWarps'};",
        f"int const thread = threadIdx.x - {_first_thread(d)};",
        *([f"uint32_t const rank = {family.rank};"] if d.cluster else []),
        *family.setup(),
        *roles,
        *["__syncwarp();", family.meet()] * (d.cluster and not d.tail),  # either keeps a block alive for its peer
    ]
    return ["template <int kStages>"] * d.templated + block(head, *body)


def _first_thread(d):
    return "(is_producer ? 0 : kProducerThreads)" if d.producer_first else "(is_producer ? kConsumerThreads : 0)"


def _producer(d, family):
    at = state_of(d, "producer")
    body = _loops(d, "producer", at, lambda row: _produce(d, family, at, row)) + family.tail(at) * d.tail
    return block(f"if ({family.one_lane})", *body) if d.solo else body


def _consumer(d, family):
    at = state_of(d, "consumer")
    primes = d.primed and d.mistake != "missing_priming"
    return [
        "int sum = 0;",
        *[f"for (int s = 0; s < kStages; ++s) {family.arrive('empty', at._replace(stage='s'))}"] * primes,
        *_loops(d, "consumer", at, lambda row: _consume(d, family, at)),
        "atomicAdd(total, sum);",
    ]


def _loops(d, role, at, exchange):
    def step(row):
        advance = [] if d.mistake == f"{role}_missing_advance" else at.advance
        return ["__nanosleep(100000);"] * (d.slow == role) + exchange(row) + advance

    first = int(d.mistake == f"{role}_one_short")
    below = "<=" if d.mistake == f"{role}_one_more" else "<"
    end = "steps" if d.has_empty_tiles else "k_tiles"
    tile = block(f"for (int k = {first}; k {below} {end}; ++k)", *step("(in + k * kTile)"))
    if d.tiling == "single":
        return at.declare + tile
    if d.has_empty_tiles:
        tile = _tile_length(d, role) + step("in") + tile
    if d.mistake == f"{role}_resets":
        return block(_tile_loop(d, role), *at.declare, *tile)
    return at.declare + block(_tile_loop(d, role), *tile)


def _tile_length(d, role):
    length = "lengths[tile]" if d.tiling == "loaded" else "min(tile, k_tiles)"
    skips = d.skips_empty or d.mistake == f"{role}_skips_empty"
    return [f"int const steps = {length};"] + ["if (steps == 0) continue;"] * skips


def _tile_loop(d, role):
    halved = " / 2" * d.cluster
    onward = "++tile" if d.mistake == f"{role}_ignores_grid" else f"tile += gridDim.x{halved}"
    return f"for (int tile = blockIdx.x{halved}; tile < tiles; {onward})"


def _produce(d, family, at, row):
    guard = "" if d.has_phases or d.primed else "if (step >= kStages) "
    acquire = [guard + family.wait("empty", at)] * (d.mistake != "missing_acquire")
    if d.copies:
        issue = family.expect(at) * (d.mistake != "missing_commit") + _copies(d, family, at, row)
        return acquire + (issue if d.solo else ["__syncwarp();", *block(f"if ({family.one_lane})", *issue)])
    to = f"rows[{at.stage}]"
    if d.cluster:
        to = f"cooperative_groups::this_cluster().map_shared_rank(&{to}[0], rank ^ 1)"
    fill = f"for (int i = thread; i < kTile; i += kProducerThreads) {to}[i] = {row}[i];"
    return [*acquire, fill, *_signal(d, family, "full", at) * (d.mistake != "missing_commit")]


def _copies(d, family, at, row):
    to, half = f"rows[{at.stage}]", " + rank * kTile / 2"
    if d.multicast:
        copies = [f"bulk_multicast({to}{half}, {row}{half}, kBytes / 2, {family.full_pointer(at)}, 0b11);"]
    elif d.copies == 2:
        copies = [family.copy(to + part, row + part, "kBytes / 2", at) for part in ("", " + kTile / 2")]
    else:
        copies = [family.copy(to, row, "kBytes", at)]
    return copies[:-1] if d.mistake == "missing_copy" else copies


def _consume(d, family, at):
    release = _signal(d, family, "empty", at)
    if not d.has_phases and not d.primed:
        release = block("if (step + kStages < k_tiles)", *release)
    return [
        *[family.wait("full", at)] * (d.mistake != "missing_wait"),
        f"sum += rows[{at.stage}][thread];",
        *release * (d.mistake != "missing_release"),
    ]


def _signal(d, family, which, at):
    """With one lane arriving for its warp, the others have to be past their wait, or they could miss a phase."""
    if not d.cluster or d.family == "pipeline" or d.mistake == "missing_remote_release":
        arrive = [family.arrive(which, at)]
    elif d.multicast:
        arrive = [f"for (uint32_t peer = 0; peer < 2; ++peer) {family.arrive_at(which, at, 'peer')}"]
    else:
        arrive = [family.arrive_at(which, at, "rank ^ 1")]
    return ["__syncwarp();", *block(f"if ({family.one_lane})", *arrive)] if d.elected else arrive


def _main(d, family):
    lengths = f"DeviceArray<int> lengths(std::vector<int>{{{', '.join(map(str, d.lengths))}}});"
    kernel = f"sum_{d.number}" + f"<{d.stages}>" * d.templated
    shape = f"{d.blocks * (1 + d.cluster)}, kThreads, {family.dynamic_bytes()}"
    arguments = ", ".join(map(str, _trip_arguments(d).values()))
    return block(
        "int main()",
        f"std::vector<int> values({d.k_tiles + 1} * kTile);",
        "std::iota(values.begin(), values.end(), 0);",
        "DeviceArray<int> in(values), total(1);",
        *[lengths] * (d.tiling == "loaded"),
        "Watchdog watchdog;",
        f"{kernel}<<<{shape}>>>(in.data(), total.data(), {arguments});",
        f"return watchdog.is_stuck() || report_differences(total.read(), {{{_total(d)}}});",
    )


def _total(d):
    rows = [row for index in range(d.blocks) for row in d.steps(index)]
    return (1 + d.cluster) * sum(row * TILE + thread for row in rows for thread in range(32 * d.consumer_warps))
