from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source
from cutlint.cuda import barrier_ids, barrier_sources, barriers
from cutlint.cuda.barrier_ids import HARDWARE_BARRIERS, Overflow
from cutlint.cuda.barriers import Site, Use
from cutlint.semantics import terms, witness


class BarrierIdOverflow(Rule):
    """A named-barrier id that is past 15 once CUTLASS's reserved offset is added.

    A thread block has 16 hardware barriers. The integer overloads of `NamedBarrier` add the number that CUTLASS
    reserves (5 from 3.4, 6 from 3.5.1, 8 from 3.9), and the GPU takes the sum modulo 16 without an error. Unrelated
    warps then release each other early, or the kernel hangs.

    ```cpp
    cutlass::arch::NamedBarrier::sync(256, 10);  // wrong: 10 + 8 = 18, which is barrier 2
    cutlass::arch::NamedBarrier::sync(256, 2);   // right
    ```

    **Proves** (`error`): an id of 16 or more reaches `bar` or `barrier` in PTX, directly or through CUTLASS's classes or
    your own functions, classes, lambdas and macros. The offset comes from the CUTLASS in use, so another `--cutlass`
    shows what an upgrade would break. An index counts only with values that the source proves: a loop's bounds, the
    kernel's launch or launch bounds, or the smallest value that it can have.

    **Assumes** (`warning`): the offset 8, when no CUTLASS headers are found; that a template argument or `#if` picks the
    arm that overflows. It always assumes that a branch which says nothing about the id can be taken.

    **Cannot see**: ids that come from memory or from a template argument that nothing in the file binds (these sites are
    undecided); wrappers that are called through a template parameter's type or a pointer.
    """

    id = "barrier-id-overflow"

    def check(self, source: Source) -> Iterator[Outcome]:
        for site in barriers.sites(source):
            if not site.is_delegated:
                yield self._judge(site)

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
        reserved = barrier_ids.reserved(site.place.frame.source)
        argument = barrier_sources.argument(site, use)
        offset = barrier_sources.added_to(argument, use)
        own, wrapped = found.hardware - offset, found.hardware % HARDWARE_BARRIERS
        or_more = " or more" if found.is_least else ""
        message = (
            f"barrier id {own}{or_more} becomes hardware barrier {found.hardware}{or_more}"
            if offset
            else f"this is hardware barrier {own}{or_more}"
        )
        message += ", but only 0-15 exist"
        is_cutlass_offset = offset == reserved.offset and offset > 0
        assumed = []
        if is_cutlass_offset and any(header.is_model for header in site.place.frame.source.surroundings.implicit):
            assumed.append(
                f"that CUTLASS reserves {offset}, as it does from 3.9 (no headers were found; pass --cutlass)"
            )
        switches = [
            symbol
            for symbol in terms.symbols_in(*found.conditions)
            if symbol.origin == "build" or witness.is_compile_time(symbol)
        ]
        if switches:
            assumed.append(f"that `{switches[0].label}` selects this id")
        owner = (
            "`__syncthreads()` uses"
            if wrapped == 0
            else f"CUTLASS uses as {reserved.names[wrapped]}"
            if wrapped in reserved.names
            else "other code may use"
        )
        return self.finding(
            argument.span,
            message + "".join(f", assuming {each}" for each in assumed),
            label=f"{own} + {offset} {f'reserved by {reserved.release}' if is_cutlass_offset else 'added on the way'} = {found.hardware}"
            if offset
            else "",
            level="warning" if assumed else "error",
            related=[
                *((span, "the id comes from here") for span in barrier_sources.definitions(argument)),
                *barrier_sources.route_end(site, use),
            ],
            notes=[*barrier_sources.choices(found), f"the GPU wraps {found.hardware} to {wrapped}, which {owner}"],
            help=f"use an id from 0 to {HARDWARE_BARRIERS - 1 - offset}"
            if offset < HARDWARE_BARRIERS
            else "use a lower id",
        )
