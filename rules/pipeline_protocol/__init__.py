from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice

from cutlint.api import Effect, Kernel, Outcome, Rule, Source, Span
from cutlint.kernel import sites
from cutlint.kernel.effects import MBarrier, Pipeline
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.execution.program import has_partners
from cutlint.kernel.topics import HANDSHAKES

from .. import hangs
from ..hangs import Account
from ..verdicts import Verdict, by_kernel
from . import calls, starts, trips

_WAITS = ("producer_acquire", "producer_tail", "consumer_wait", "wait")
_ACCOUNTS = {
    "twice": (
        "the same threads can arrive on {} twice in one phase",
        "check that each trip waits before it signals, with the right phase, and that the roles make the same trips",
    ),
    "same parity": (
        "{} is always waited for with the same parity",
        "flip the phase each time round the stages, and keep it from one tile to the next",
    ),
    "first wait": (
        "the first wait on {} is for a phase that nothing can end yet",
        "a producer starts with parity 1, as `make_producer_start_state` gives it",
    ),
    "missed phase": (
        "{} can move past the phase that is waited for",
        "check that each trip has its acquire or wait, and advances its state once",
    ),
    "starved": (
        "{} is waited for more often than it is signalled",
        "check that the roles make the same trips, that each trip signals, and the phase that it starts with",
    ),
    "cycle": (
        "the roles wait for each other at {}",
        "check the starting phases, and that each trip signals before it waits again",
    ),
}


class PipelineProtocol(Rule):
    """Producers and consumers that do not keep to a pipeline's protocol.

    On each trip a producer acquires a stage, fills it and advances its state. A consumer waits, releases and advances.
    The producer starts with parity 1, the consumer with 0, and each flips it when it wraps round. Both make the same
    number of trips, and keep their state from tile to tile. Any slip ends in a wait that never passes, or one that
    passes too early.

    ```cpp
    PipelineState write;                                                 // wrong: the first acquire never returns
    PipelineState write = cutlass::make_producer_start_state<Pipeline>();  // right
    ```

    **Proves** (`error`): a run of a real instance, on small inputs and in every order that is tried, is stuck at an
    mbarrier whose count is right. That holds for CUTLASS's pipelines and for rings of plain mbarriers. `docs/hangs.md`
    says how kernels are run.

    **Assumes** (`warning`): what the finding's notes name. A wait for every phase that keeps one parity is reported
    even if no run is stuck, since it passes too early. Four checks need no run, and so work on one side of a pipeline
    whose class is not known. They report a loop that makes one of a pair of calls without the other, for as many trips
    as its input likes; a state that a loop does not advance; one that an outer loop resets; and a producer that starts
    from a default state. They assume that no other code makes up for it.

    **Reads names**: the methods of CUTLASS's pipelines, on any class; a type with `Pipeline` in its name; the role
    `Producer`.

    **Cannot see**: a missing wait that hangs nothing, which the rules about races judge; kernels that cannot be run
    (their waits are undecided); hangs that need larger inputs, or an order that is not tried.
    """

    id = "pipeline-protocol"
    yields_to = hangs.STATIC_RULES

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, HANDSHAKES, self._verdicts)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        yield from hangs.verdicts(self, kernel, source, _is_site, _account)
        if outcome_of(kernel).hang:
            return
        for slip in _slips(kernel):
            site = sites.site_of(slip.effect)
            if site.source is source:
                yield (
                    site,
                    self.finding(
                        site,
                        slip.message,
                        label=slip.label,
                        level="warning",
                        story=slip.story,
                        help=slip.help,
                        cause=site,
                    ),
                )


def _slips(kernel: Kernel) -> Iterator[calls.Slip]:
    """What shows without a run: at most one slip for each pipeline."""
    for trace in kernel.traces:
        for own in calls.by_pipeline(kernel, trace.effects):
            yield from islice(chain(starts.of_acquire(own), trips.slips(own, trace.effects)), 1)
        yield from starts.handed_on(kernel, trace.effects)


def _is_site(effect: Effect) -> bool:
    return isinstance(effect, MBarrier | Pipeline) and effect.operation in _WAITS and has_partners(effect)


def _account(fault: Fault) -> Account | None:
    wait = fault.at.event.action
    if fault.place.kind != "mbarrier":
        return None
    if fault.kind == "unsignalled" and wait.call:
        missing = {"consumer_wait": "commit, or no leader acquires", "wait": "arrive"}.get(
            wait.call.operation, "release"
        )
        return Account(f"nothing ever signals {hangs.name_of(wait)}", wait, f"the other role does not {missing}")
    message, help = _ACCOUNTS.get(fault.kind, ("", ""))
    return Account(message.format(hangs.name_of(wait)), wait, help) if message else None
