from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect, Kernel, Outcome, Rule, Source, Span
from cutlint.kernel import inputs, sites
from cutlint.kernel.effects import MBarrier, Pipeline
from cutlint.kernel.execution.blame import Blame
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.model import model_of
from cutlint.kernel.topics import HANDSHAKES
from cutlint.values import terms, witness
from cutlint.values.terms import Term

from .. import hangs
from ..hangs import Account
from ..verdicts import Verdict, by_kernel


class MbarrierCountMismatch(Rule):
    """An mbarrier that expects other arrivals or bytes than it gets.

    A phase ends when as many threads have arrived as `init` says, and all the bytes that were expected have come. Each
    thread counts, not each warp. With too high a count or too many bytes the phase never ends. With too few it ends
    early, and the waiters lose track of it (PTX ISA, "mbarrier").

    ```cpp
    empty[s].init(kMathThreads);       // wrong
    empty[s].init(kMathThreads / 32);  // right
    if (lane == 0) empty[stage].arrive();
    ```

    **Proves** (`error`): in a run of a real instance, a phase gets another number of arrivals than `init` or a
    pipeline's `Params` state, the copies that signal a barrier bring other bytes than it expects, or nothing ever
    signals a barrier that is waited for. `docs/hangs.md` says how kernels are run.

    **Assumes** (`warning`): what the finding's notes name: sampled template arguments, a block that fills its launch
    bounds, one role getting ahead, a call that was not followed, or a size that ends in a partial tile, unless
    the callers that are seen pass none.

    **Reads names**: a size that comes from a function named with `round`, `align`, `pad`, `ceil` or `div`, which is not
    followed, is not taken to end in a partial tile.

    **Cannot see**: the size of a tensor copy, which is in its tensor map, so any such copy brings all of a phase's
    bytes; kernels that cannot be run (their barriers are undecided); clusters of more than two blocks.
    """

    id = "mbarrier-count-mismatch"
    yields_to = hangs.STATIC_RULES

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, HANDSHAKES, self._verdicts)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        """A file whose barriers are initialised elsewhere is judged by its arrivals."""
        has_counts = any(sites.site_of(each).source is source for each in kernel.effects if _sets_a_count(each))
        is_site = _arrives if kernel.is_kernel and not has_counts else _sets_a_count
        hang = outcome_of(kernel).hang
        is_spared = hang is not None and _gets_whole_tiles(hang, source)
        return hangs.verdicts(self, kernel, source, is_site, (lambda _: None) if is_spared else _account)


def _gets_whole_tiles(hang: Blame, source: Source) -> bool:
    """Whether a hang needs a partial tile, and the callers of the launching function pass none."""
    case = hang.sampler.case
    if not (case.host and hang.tile_ends):
        return False
    is_partial = terms.any_of([terms.truth(terms.apply("%", each, tile)) for each, tile in hang.tile_ends.items()])
    evidence = inputs.Evidence(model_of(source), _can_hold)
    return evidence.bears_out(case.host, case.on_host, is_partial, terms.TRUE) is False


def _can_hold(claim: Term, given: Term) -> bool | None:
    if witness.find_for_any_constants(claim, given):
        return True
    return False if all(witness.is_input(each) or witness.is_fixed(each) for each in claim.symbols) else None


def _arrives(effect: Effect) -> bool:
    return isinstance(effect, MBarrier) and effect.operation == "arrive"


def _sets_a_count(effect: Effect) -> bool:
    if isinstance(effect, Pipeline):
        return effect.operation == "construct" and effect.steps != []
    return isinstance(effect, MBarrier) and effect.operation == "init"


def _account(fault: Fault) -> Account | None:
    wait, init = fault.at.event.action, fault.state.init
    if fault.place.kind != "mbarrier" or init is None:
        return None
    name = hangs.name_of(wait)
    if fault.kind == "count":
        expected = f"{fault.state.count} arrival{'s' * (fault.state.count != 1)}"
        where = "the pipeline's `Params`" if init.event.action.call else "the count"
        return Account(
            f"{name} expects {expected} in a phase, and gets {fault.gets}",
            init.event.action,
            f"each thread that arrives counts once: change {where}, or who arrives",
        )
    if fault.kind == "bytes":
        return _of_bytes(fault, name)
    if fault.kind == "unsignalled" and not wait.call:
        return Account(f"nothing ever arrives on {name}", wait, "add the arrival that this wait is for")
    return None


def _of_bytes(fault: Fault, name: str) -> Account:
    expects = next(each.event.action for each in fault.signals if each.event.size != 0)
    expected, copied = fault.bytes_in_a_phase
    if not copied:
        return Account(f"{name} expects bytes, and no copy signals it", expects, "hand the copy this barrier")
    return Account(
        f"{name} expects {expected:,} bytes in a phase, and its copies bring {copied:,}"
        + " on average" * fault.has_unequal_phases,
        expects,
        "expect the sum of all the copies that signal it, in bytes",
    )
