from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Effect, Kernel, Outcome, Rule, Source, Span
from cutlint.kernel.effects import Barrier
from cutlint.kernel.execution.faults import Fault
from cutlint.kernel.execution.outcome import outcome_of
from cutlint.kernel.execution.program import has_partners
from cutlint.kernel.topics import HANDSHAKES

from .. import hangs
from ..hangs import Account
from ..verdicts import Verdict, by_kernel
from . import owners


class UnmatchedBarrier(Rule):
    """A named barrier whose waits and arrivals do not pair up.

    A named barrier opens when its count of threads has come. If one side is missing, or skips it on some path, the
    other waits for ever. If a warp arrives twice before the other side comes, it can fill the phase alone, and the
    other side then waits for one that never ends (PTX ISA, the instruction `barrier`).

    ```cpp
    if (rows == 0) continue;             // wrong: the consumers still wait for this tile
    NamedBarrier::arrive(256, kStaged);
    ```

    **Proves** (`error`): a run of a real instance, on small inputs and in every order that is tried, is stuck at a
    named barrier, or has one warp arrive twice in a phase. `docs/hangs.md` says how kernels are run.

    **Assumes** (`warning`): what the finding's notes name: sampled template arguments, a block that fills its launch
    bounds, one role getting ahead, or a call that was not followed. With no run, it reports a `NamedBarrier` object
    that its function only waits for, in fewer threads than the count, and hands to no other code.

    **Cannot see**: kernels that cannot be run, such as those that hand their next tile round in shared memory (their
    barriers are undecided); hangs that need larger inputs, or an order that is not tried.
    """

    id = "unmatched-barrier"
    yields_to = hangs.STATIC_RULES

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, HANDSHAKES, self._verdicts)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        yield from hangs.verdicts(self, kernel, source, _is_site, _account)
        for lone in () if outcome_of(kernel).hang else owners.never_signalled(kernel, source):
            yield (
                lone.wait,
                self.finding(
                    lone.wait,
                    f"`{lone.name}` is waited for by fewer threads than it expects, and nothing arrives on it",
                    label="waits for ever",
                    level="warning",
                    related=[(lone.made, "this function owns it, and hands it to no other")],
                    notes=["assuming that no code which was not followed uses its id"],
                    help="add the other side, or lower the count",
                ),
            )


def _is_site(effect: Effect) -> bool:
    return isinstance(effect, Barrier) and has_partners(effect)


def _account(fault: Fault) -> Account | None:
    event = fault.at.event
    if fault.place.kind != "named" or event.count is None or fault.kind == "count":
        return None
    name, come = hangs.name_of(event.action), f"{fault.gets} of its {event.count} threads"
    if fault.kind == "twice":
        return Account(
            f"the same warps can arrive at {name} twice in one phase",
            event.action,
            "between two arrivals, wait for something that the other side does after its own wait",
        )
    if fault.kind == "unsignalled":
        return Account(
            f"{name} gets {come}, and nobody else arrives",
            event.action,
            "add the other side, on every path, or lower the count",
        )
    why = "the others have finished or skipped it" if fault.kind == "starved" else "the others are waiting elsewhere"
    return Account(
        f"{name} gets {come}: {why}", event.action, "both sides have to come on every path, and in the same order"
    )
