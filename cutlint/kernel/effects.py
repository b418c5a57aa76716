"""The effects of CUDA's primitives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow.deduction import Choice
from cutlint.flow.effects import Effect, Trips
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Value
from cutlint.syntax.source import Span
from cutlint.values.terms import ZERO, Const, Symbol, Term

ANY_BLOCK = Const(-1)  # as the `blocks` of a multicast whose mask is not known
Extent = Literal["warp", "block", "cluster"]


class Operand(NamedTuple):
    value: Value
    span: Span

    @property
    def term(self) -> Term:
        return self.value.term


@dataclass(slots=True, eq=False)
class Barrier(Effect):
    """One of the 16 hardware barriers, by its id. With no count it waits for the whole block.

    "declare" is an object or a type that names the barrier, whether or not it is used.
    """

    kind = "barrier"
    operation: Literal["sync", "arrive", "red", "declare"]
    barrier: Operand
    count: Operand | None


@dataclass(slots=True, eq=False)
class Sync(Effect):
    """`__syncthreads()` and its relatives."""

    kind = "sync"
    scope: Extent
    name: str


@dataclass(slots=True, eq=False)
class WarpOperation(Effect):
    """A shuffle, a vote or `__syncwarp`."""

    kind = "warp"
    name: str
    mask: Operand | None


@dataclass(slots=True, eq=False)
class Convergence(Effect):
    """An election, or a tile's shuffle, vote, scan or reduction: no lane gets past it before all have come."""


@dataclass(slots=True, eq=False)
class ClusterArrival(Effect):
    """The first half of a cluster's barrier. The second is a `Sync`."""


@dataclass(slots=True, eq=False)
class MBarrier(Effect):
    """`count` is what it is initialised with, the bytes that it expects or completes, or the parity that is waited for.

    A wait with no parity is for the phase of the thread's last arrival. "use" is by code that is not understood.
    """

    kind = "mbarrier"
    operation: Literal["init", "arrive", "expect", "complete", "wait", "use"]
    address: Term
    count: Term | None
    arrivals: Term = ZERO  # of each thread
    blocks: Term | None = None  # a bit for each rank that it goes to; None is the one that the address is in
    answer: Symbol | None = None  # of a wait that gives up, and says whether the phase has ended
    follows_mmas: bool = False  # of an arrival that `tcgen05.commit` makes


@dataclass(slots=True, eq=False)
class Pipeline(Effect):
    """The constructor or a method of one of CUTLASS's pipelines, or of an `OrderedSequenceBarrier`, on whatever type.

    `steps` is what it does to its mbarriers, if its class is known.
    """

    kind = "pipeline"
    operation: str
    pipeline: Term
    state: Operand | None = None
    steps: list[MBarrier] | None = None
    trips: Trips | None = None  # of a loop around the steps
    token: Symbol | None = None  # the answer of a method that only tries, which is `WaitDone` or 0


@dataclass(slots=True, eq=False)
class Fence(Effect):
    kind = "fence"
    orders: Literal["async proxy", "mbarrier init", "map release", "map acquire"]


@dataclass(slots=True, eq=False)
class BulkCopy(Effect):
    """A TMA or bulk copy. CuTe's `tma.with(barrier)` is one too, of which only the barrier and the map are known."""

    kind = "copy"
    is_store: bool
    shared: Term | None  # what it reads or writes there
    remote: Sequence[Term] = ()  # the operands that may be its tensor map, or its address in global memory
    barriers: Sequence[Term] = ()  # the operands of a load that may be its mbarrier
    size: Term | None = None  # in bytes
    blocks: Term | None = None  # as an `MBarrier`'s


# The kinds of asynchronous work that a thread waits for by itself. Each finishes in order, but for TMA's loads.
Queue = Literal["cp.async", "bulk", "load", "wgmma", "tcgen05.ld", "tcgen05.st"]


@dataclass(slots=True, eq=False)
class Issue(Effect):
    """Work for the tensor cores or on tensor memory. `operands` may be what it reads from shared memory."""

    queue: Queue
    operands: Sequence[Term] = ()


@dataclass(slots=True, eq=False)
class Commit(Effect):
    """Closes a group of the thread's asynchronous work."""

    queue: Queue


@dataclass(slots=True, eq=False)
class Drain(Effect):
    """Waits for all but the latest `pending` groups. With None it waits for all work, committed or not."""

    queue: Queue
    pending: Term | None = None


@dataclass(slots=True, eq=False)
class TensorMemory(Effect):
    operation: Literal["allocate", "free"]
    is_for_a_pair: bool


@dataclass(slots=True, eq=False)
class MapUpdate(Effect):
    """A change to a tensor map in global memory. One that is copied there from shared memory is released with it."""

    address: Term
    is_released: bool


@dataclass(slots=True, eq=False)
class GridWait(Effect):
    """`griddepcontrol.wait`. CUTLASS's wrapper is empty unless the build defines a macro."""

    is_cutlass: bool = False


@dataclass(slots=True, eq=False)
class Collective(Effect):
    """One of cub's algorithms for a whole block. It uses its `TempStorage` before and after its own barriers."""

    name: str
    storage: Term
    is_one_warp: Term
    is_by_warps: bool  # each warp keeps to its own part of the storage
    tile: Term | None  # of a load or a store: its type, threads and items


@dataclass(slots=True, eq=False)
class Foreign(Effect):
    """A call whose definition was not found, and whose name or class says that threads work together in it."""

    name: str
    is_atomic: bool = False  # a method of libcu++'s atomics or semaphores


@dataclass(slots=True, eq=False)
class Registers(Effect):
    """`setmaxnreg`."""

    kind = "registers"
    is_increase: bool
    count: Term


@dataclass(slots=True, eq=False)
class Launch(Effect):
    """A launch, however it is spelled. `kernel` is None if its definition is not known.

    A setting that is left out is None. `head` is the launch without the kernel's arguments, and `settings` has what is
    written there, in order, unless a configuration object holds it.
    """

    kind = "launch"
    kernel: Choice | None
    name: str
    named: Term  # the kernel as the code has it
    grid: Operand
    block: Operand
    cluster: Operand | None
    shared_memory: Operand | None
    stream: Operand | None
    attributes: Operand | None
    asked_cluster: Term | None  # the size that an attribute gives
    overlaps: Term  # whether it may start before the stream's previous kernel ends
    arguments: list[Operand]
    head: Span
    settings: list[Span]
    scope: Scope
    oracle: Instantiation | None


@dataclass(slots=True, eq=False)
class OptIn(Effect):
    """The host allows a kernel so many bytes of dynamic shared memory."""

    kernel: Term
    size: Operand


def is_block_wide(effect: Effect) -> bool:
    if isinstance(effect, Sync):
        return effect.scope != "warp"
    return isinstance(effect, Barrier) and effect.count is None and effect.operation in ("sync", "red")
