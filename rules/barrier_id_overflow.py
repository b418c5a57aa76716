from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source, Undecided
from cutlint.cuda import barrier_ids, barrier_sources, barriers
from cutlint.cuda.barrier_ids import HARDWARE_BARRIERS, Overflow
from cutlint.cuda.barriers import Site, Use
from cutlint.cxx import whole_unit
from cutlint.values import terms, witness


class BarrierIdOverflow(Rule):
    """A named-barrier id that is past 15 once CUTLASS's reserved offset is added.

    A thread block has 16 hardware barriers. The integer overloads of `NamedBarrier` add the number that CUTLASS
    reserves (5 from 3.4, 6 from 3.5.1, 8 from 3.9), and the GPU takes the sum modulo 16 without an error. Unrelated
    warps then release each other early, or the kernel hangs.

    ```cpp
    cutlass::arch::NamedBarrier::sync(256, 10);  // wrong: 10 + 8 = 18, which is barrier 2
    cutlass::arch::NamedBarrier::sync(256, 2);   // right
    ```

    **Proves** (`error`): an id of 16 or more reaches `bar` or `barrier` in PTX, directly or through CUTLASS's classes
    or your own functions, classes, lambdas and macros. The offset comes from the CUTLASS in use, so another `--cutlass`
    shows what an upgrade would break. An index counts only with values that the source proves: a loop's bounds, the
    kernel's launch or launch bounds, or the smallest value that it can have.

    **Assumes** (`warning`): the offset 8, when no CUTLASS headers are found; that a template argument or `#if` picks
    the arm that overflows. It always assumes that a branch which says nothing about the id can be taken.

    **Cannot see**: ids that come from memory or from a template argument that nothing in the file binds (these sites
    are undecided); wrappers that are called through a template parameter's type or a pointer.
    """

    id = "barrier-id-overflow"

    def check(self, source: Source) -> Iterator[Outcome]:
        for site in barriers.sites(source):
            if not site.is_delegated:
                outcome = self._judge(site)
                if isinstance(outcome, Undecided) and source.surroundings.is_deep:
                    outcome = self._judge_instances(site, outcome)
                yield outcome

    def _judge_instances(self, site: Site, undecided: Undecided) -> Outcome:
        frames, obstacle = whole_unit.instantiated(site.place)
        if obstacle:
            return dataclasses.replace(undecided, reason=f"{undecided.reason}; with --deep, {obstacle}")
        outcomes = [self._judge(barriers.in_instance(site, frame)) for frame in frames]
        return min(outcomes, key=lambda each: (not isinstance(each, Finding), isinstance(each, Clean)))

    def _judge(self, site: Site) -> Outcome:
        threads = site.block_threads
        doubtful = [use for use in site.uses if not barrier_ids.is_in_range(use.barrier, use.guard, threads)]
        for use in doubtful:
            if found := barrier_ids.overflow(use.barrier, use.guard, threads):
                return self._report(site, use, found)
        if doubtful:
            return self.undecided(
                barrier_sources.argument(site, doubtful[0]).span, barrier_sources.why_unknown(doubtful[0])
            )
        return Clean(site.place.span)

    def _report(self, site: Site, use: Use, found: Overflow) -> Finding:
        source = site.place.frame.source
        reserved = barrier_ids.reserved(source)
        argument = barrier_sources.argument(site, use)
        offset = barrier_sources.added_to(argument, use)
        own, wrapped = found.hardware - offset, found.hardware % HARDWARE_BARRIERS
        or_more = " or more" if found.is_least else ""
        subject = f"barrier id {own}{or_more} becomes" if offset else "this is"
        message = f"{subject} hardware barrier {found.hardware}{or_more}, but only 0-15 exist"
        is_reserved = 0 < offset == reserved.offset
        assumed = [f"`{symbol.label}` selects this id" for symbol in _open_switches(found)[:1]]
        if is_reserved and any(header.is_model for header in source.surroundings.implicit):
            assumed.append(f"CUTLASS reserves {offset}, as it does from 3.9 (no headers were found: pass --cutlass)")
        added = f"reserved by {reserved.release}" if is_reserved else "added on the way"
        origins = [(span, "the id comes from here") for span in barrier_sources.definitions(argument)]
        return self.finding(
            argument.span,
            message + "".join(f", assuming that {each}" for each in assumed),
            label=f"{own} + {offset} {added} = {found.hardware}" if offset else "",
            level="warning" if assumed else "error",
            related=[*origins, *barrier_sources.route_end(use)],
            notes=[
                *barrier_sources.choices(found),
                f"the GPU wraps {found.hardware} to {wrapped}, which {_user(wrapped, reserved)}",
            ],
            help=f"use an id from 0 to {HARDWARE_BARRIERS - 1 - offset}" if offset < HARDWARE_BARRIERS else "",
        )


def _open_switches(found: Overflow) -> list[terms.Symbol]:
    return [
        each for each in terms.symbols_in(*found.conditions) if each.origin == "build" or witness.is_compile_time(each)
    ]


def _user(hardware: int, reserved: barrier_ids.Reserved) -> str:
    if hardware in reserved.names:
        return f"CUTLASS uses as {reserved.names[hardware]}"
    return "other code may use" if hardware else "`__syncthreads()` uses"
