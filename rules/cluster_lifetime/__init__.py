from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect, Outcome, Rule, Source
from cutlint.flow.effects import Access
from cutlint.kernel import buffers
from cutlint.kernel.effects import MBarrier, Sync, TensorMemory
from cutlint.kernel.order import signals
from cutlint.kernel.order.ways import Cover, Order, Test, Way
from cutlint.kernel.topics import CLUSTER_BARRIERS, PEERS, TENSOR_MEMORY

from .. import races
from ..races import Doubt, Judgement, Race
from . import peers

_TOPIC = PEERS | TENSOR_MEMORY


class ClusterLifetime(Rule):
    """A block's memory that is used before the block has started or after it has exited, or is never given back.

    The blocks of a cluster start and end at different times. A peer's shared memory is there only between two points
    that a cluster sync has to mark (CUDA Programming Guide, "Distributed Shared Memory").

    ```cpp
    cluster.sync();
    sum += *cluster.map_shared_rank(&partial, peer);
    cluster.sync();  // wrong if it is missing: the peer may have exited
    ```

    **Proves** (`warning`), following a kernel through all that it calls, one of:

    - a peer's shared memory is used with no cluster sync before it, or none after it;
    - a peer's barrier is used with no cluster sync since its `init`;
    - in a run of two blocks, a role's last signal goes to a peer that can exit without waiting for it;
    - tensor memory is allocated for two SMs before any cluster sync, or is never freed.

    The first two kinds fail on a GPU. Those about tensor memory have not been run.

    **Assumes**: that a kernel which names a peer has one, unless its launch is seen to have a cluster of one block.

    **Cannot see**: device code that no kernel is seen to reach, and a cluster sync under a test that may say whether
    there is a cluster (both undecided); what CUTLASS's pipelines send to their peers; and a free that comes too early.
    """

    id = "cluster-lifetime"
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        return races.outcomes(self, source, _TOPIC, _judge)


def _needs_peer(effect: Effect) -> bool:
    return (
        effect.is_for_a_pair and effect.operation == "allocate"
        if isinstance(effect, TensorMemory)
        else peers.is_remote(effect)
    )


def _syncs_the_cluster(effect: Effect) -> bool:
    return isinstance(effect, Sync) and effect.scope == "cluster"


def _may_sync(effect: Effect) -> bool:
    return signals.may_hide(effect, CLUSTER_BARRIERS)


def _may_keep_alive(effect: Effect) -> bool:
    """A peer can be held by a signal that it waits for."""
    return _may_sync(effect) or (signals.releases(effect) and peers.is_remote(effect))


def _judge(order: Order) -> Iterator[Judgement]:
    uses = order.where(_needs_peer)
    if not order.kernel.is_kernel:
        yield from (Doubt(each, "no kernel is seen to reach it") for each in (*uses, *order.of(TensorMemory)))
        return
    uses = [each for each in uses if peers.leaves_the_block(order.kernel, each)]
    yield from _first_of(_before_the_start(order, each) for each in uses)
    yield from _first_of(_after_the_exit(order, each) for each in reversed(uses) if isinstance(each, Access))
    yield from peers.unawaited(order, [each for each in uses if isinstance(each, MBarrier)])
    yield from (_never_freed(order, each) for each in order.of(TensorMemory) if each.operation == "allocate")


def _first_of(judgements: Iterator[Judgement]) -> Iterator[Judgement]:
    """One cluster sync mends them all."""
    for each in judgements:
        yield each
        if isinstance(each, Race):
            return


def _synced(order: Order, way: Way, may: Test) -> Cover:
    """A test that is the same for all threads may be the one that says whether there is a cluster at all."""
    cover = order.cover(way, _syncs_the_cluster, may)
    tests = cover.by.path.known - way.first.path.known if cover.kind == "skipped" and cover.by else ()
    return Cover("unknown", cover.by) if any(not each.varies for each in tests) else cover


def _before_the_start(order: Order, use: Effect) -> Judgement:
    """A peer's barrier has to be initialised before the sync, which the peer does where this block does."""
    inits = [each for each in order.of(MBarrier) if each.operation == "init" and each.order < use.order]
    own = [each for each in inits if buffers.buffers(each.address) & peers.barriers_of(use)][-1:]
    start = Effect(use.span, use.frame, use.path, None, own[0].order if own else -1)
    cover = _synced(order, Way(start, use), _may_sync)
    if not cover.is_missing:
        return races.unless_missing(cover, use, "sync the cluster")
    if isinstance(use, TensorMemory):
        message = "tensor memory is allocated for two SMs before any cluster sync, so the peer may not have started"
    elif own:
        message = "a peer's barrier is used with no cluster sync since its initialisation"
    else:
        message = "a peer's shared memory is used before any cluster sync, so that block may not have started"
    steps = [*((each, "the peer may not have come here") for each in own), (use, "this needs the peer")]
    return Race(use, message, steps, "call `cute::cluster_sync()` first", races.skipping(cover, "cluster sync"))


def _after_the_exit(order: Order, use: Effect) -> Judgement:
    cover = _synced(order, Way(use, order.end), _may_keep_alive)
    if not cover.is_missing:
        return races.unless_missing(cover, use, "keep the peer alive")
    return Race(
        use,
        "a peer's shared memory is used with no cluster sync afterwards, so that block may have exited",
        [(use, "this needs the peer")],
        "call `cute::cluster_sync()` before the kernel ends",
        races.skipping(cover, "cluster sync"),
    )


def _frees(effect: Effect) -> bool:
    return isinstance(effect, TensorMemory) and effect.operation == "free"


def _may_free(effect: Effect) -> bool:
    return signals.may_hide(effect, TENSOR_MEMORY)


def _never_freed(order: Order, allocation: Effect) -> Judgement:
    """Another warp may free it, so any free in the kernel will do."""
    if any(not each.excludes(allocation) for each in order.where(_frees)):
        return allocation
    if hidden := order.where(_may_free):
        return Doubt(allocation, signals.doubt(hidden[0], "free it"))
    return Race(
        allocation,
        "this tensor memory is never freed",
        [(allocation, "the SM keeps it after the block has exited")],
        "free it before the kernel ends",
    )
