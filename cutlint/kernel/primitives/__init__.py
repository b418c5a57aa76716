"""The one table of primitives: PTX, intrinsics, libcu++, cooperative groups and CUTLASS's classes, as effects.

A project's own wrappers are not listed. They are followed down to these.
"""

from __future__ import annotations

from cutlint.flow import call_sites, tree
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Value
from cutlint.kernel import launches, relevance
from cutlint.kernel.effects import Barrier
from cutlint.kernel.primitives import functions, instructions, mbarriers, pipelines
from cutlint.kernel.primitives.names import name_of
from cutlint.syntax.source import Source, Span
from cutlint.values.terms import Term

MANAGER = "NamedBarrierManager"
# The words by which a function can be seen to use a kind of primitive. PTX is matched as text.
NAMED_BARRIERS = frozenset(
    b"NamedBarrier NamedBarrierSync NamedBarrierManager __barrier_sync __barrier_sync_count "
    b"bar.sync bar.arrive bar.red barrier.sync barrier.arrive barrier.red bar.cta barrier.cta".split()
)
BLOCK_BARRIERS = frozenset(
    b"__syncthreads __syncthreads_and __syncthreads_or __syncthreads_count this_thread_block bar.sync barrier.sync "
    b"bar.cta barrier.cta".split()
)
MBARRIERS = frozenset(
    b"ClusterBarrier ClusterTransactionBarrier initialize_barrier arrive_and_expect_tx expect_transaction "
    b"mbarrier.init set_barrier_transaction_bytes mbarrier_init barrier_arrive_tx expect_tx".split()
)
# Whatever else waits on an mbarrier or signals one.
SIGNALS = frozenset(
    b"mbarrier producer_acquire producer_commit producer_get_barrier producer_tail consumer_wait consumer_release "
    b"OrderedSequenceBarrier cuda::barrier thread_scope_block wait_barrier arrive_barrier umma_arrive "
    b"cpasync_barrier_arrive".split()
)
REGISTERS = frozenset(b"setmaxnreg warpgroup_reg_alloc warpgroup_reg_dealloc".split())
# `wgmma` and `tcgen05`, whose operands can be dozens of registers, and what CuTe and CUTLASS issue them with.
WIDE_INSTRUCTIONS = frozenset(b"wgmma tcgen05 warpgroup_arrive GMMA gemm( TMEM tmem".split())
HANDSHAKES = NAMED_BARRIERS | MBARRIERS | SIGNALS
SYNCHRONISATION = HANDSHAKES | BLOCK_BARRIERS | REGISTERS
BULK_STORES = frozenset(
    b"bulk_group cp_async_bulk TMA_STORE TMA_REDUCE BULK_COPY_S2G tma_store _shared_to_global".split()
)


class Cuda:
    """The table, as the evaluator asks it."""

    def call(self, run: Machine, site: CallSite) -> Value | None:
        if launches.through_call(run, site):
            return Value(run.fresh(f"{site.name}()"))
        if site.owner and name_of(site.owner) == MANAGER:
            functions.managed(run, site.owner, site.span, "declare")
            run.unknown_call(site, f"which of its barriers a `{MANAGER}` uses is not followed")
            return NOTHING
        handler = functions.handler_of(site.name)
        found = handler(run, site) if handler else None
        if found is None and handler in (None, mbarriers.call) and not site.candidates and run.is_device:
            mbarriers.note_other_use(run, site)
        return found

    def may_synchronise(self, run: Machine, function: tree.Function, site: CallSite) -> bool:
        return relevance.may_synchronise(run.unit.source, function, site)

    def is_inert(self, header: Source) -> bool:
        return relevance.is_inert(header)

    def construct(self, run: Machine, of: Term, given: list[Value], span: Span) -> Term | None:
        return pipelines.construct(run, of, given, span)

    def is_handle(self, of: Term) -> bool:
        return pipelines.is_one(of)

    def constructed(self, run: Machine, made: Value, span: Span) -> None:
        if made.type.op == "class" and name_of(made.type) == "NamedBarrier":
            mark = run.mark()
            call_sites.on_object(run, made, CallSite(span, "sync", [], [], run.unit.around(made.type.key.definition)))
            used = [each for each in run.effects[mark.effects :] if isinstance(each, Barrier)]
            run.go_back(mark)
            run.effects += [Barrier(*run.here(span), "declare", each.barrier, each.count) for each in used[:1]]

    def named(self, run: Machine, of: Term, span: Span) -> None:
        if name_of(of) == MANAGER:
            functions.managed(run, of, span, "declare")

    def instructions(self, run: Machine, asm: tree.Asm, operands: list[Value]) -> dict[int, Term]:
        return instructions.run_asm(run, asm, operands)

    def launch(self, run: Machine, node: tree.Chevrons, scope: Scope) -> None:
        launches.with_chevrons(run, node, scope)


CUDA = Cuda()
