from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Finding, Kernel, Outcome, Rule, Source, Span
from cutlint.kernel import relevance, sites, threads
from cutlint.kernel.effects import Registers
from cutlint.kernel.instances import Case
from cutlint.kernel.topics import REGISTERS, WIDE_INSTRUCTIONS

from ..verdicts import Verdict, by_kernel, worst
from . import pool
from .pool import Pool


class RegisterBudget(Rule):
    """`setmaxnreg` requests that the block's registers cannot meet.

    Each thread starts with 65,536 registers divided by the threads that the launch bounds put on an SM, rounded down to
    8, or with the largest request if that is less. Those are all that the block has: 3 x 168 = 504 for three
    warpgroups, and not 512. A request for more waits until others have given enough back, which is for ever if the sum
    is too high. The compiler says nothing, and warps that exit give nothing back.

    ```cpp
    warpgroup_reg_dealloc<32>();  // wrong beside two warpgroups with 240: 512
    warpgroup_reg_dealloc<24>();  // right: 504
    ```

    **Proves** (`error`): with a launch's block, the counts that the warps end with add up to more than they started
    with. A warp that makes no request keeps what it has.

    **Assumes** (`warning`): that the block fills its launch bounds, where no launch is seen. Template arguments that
    nothing binds get values which pass the `static_assert`s, and a choice of counts is reported if it fits no block
    that its branch allows. It also reports requests that ptxas drops, unless a flag gives it the starting count. Those
    are in a kernel with no `__maxnreg__` and no `__launch_bounds__`, or with bounds that lack their second argument and
    no `wgmma` or `tcgen05`. With either of those, ptxas 13.0 keeps the requests if one instruction needs so many
    registers that an SM holds only one block. There a sum that is too high is a warning, and one that fits is
    undecided.

    **Cannot see**: counts and roles that come from an unbound template argument (these sites are undecided); requests
    that fit in the end, but not at some moment before; builds with `-G` or `-rdc=true`, which drop the requests too.
    """

    id = "register-budget"

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, REGISTERS, self._verdicts)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        requests = [each for each in kernel.effects if isinstance(each, Registers)]
        requests = [each for each in requests if kernel.reaches(each)]
        own = [site for each in requests if (site := _site_in(each, source))]
        verdict = self._verdict(kernel, requests, source, own[0]) if own else None
        for site in own:
            if isinstance(verdict, Finding):
                yield site, verdict if site.location().place == verdict.location.place else None
            else:
                yield site, verdict and self.undecided(site, verdict.reason)

    def _verdict(self, kernel: Kernel, requests: list[Registers], source: Source, site: Span) -> Verdict:
        if not kernel.is_kernel:
            return self.undecided(site, "no kernel is seen to reach it")
        if pool.lacks_block_count(kernel) and not _may_fill_an_sm(kernel):
            return self._dropped(kernel, site)
        relevant = pool.relevant(kernel, requests)
        cases = {(case.block, *case.extents, *map(case.bind, relevant)): case for case in kernel.cases}
        verdict = worst(self._of_case(kernel, case, requests, source, site) for case in cases.values())
        if verdict is None and pool.lacks_block_count(kernel):
            return self.undecided(
                site, "ptxas keeps it only if the kernel's widest instruction rules out a second block"
            )
        return verdict

    def _of_case(self, kernel: Kernel, case: Case, requests: list[Registers], source: Source, site: Span) -> Verdict:
        """Each choice of counts that the code's branches make has to fit with some block that is allowed."""
        found = pool.samples(kernel, case, pool.relevant(kernel, requests))
        pools = [Pool(kernel, each, requests) for each in found or ()]
        if pools and all(each.asked == {} for each in pools):
            return None
        known = [each for each in pools if each.is_plausible and each.entry]
        if not known or any(case.bind(each.count).op == "template" for each in requests):
            return self.undecided(site, "its counts, its roles or its launch bounds are not known")
        by_counts: dict[object, list[Pool]] = {}
        for each in known:
            by_counts.setdefault(tuple((r, count) for r, (count, _) in (each.asked or {}).items()), []).append(each)
        for group in by_counts.values():
            if all(each.excess > 0 for each in group):
                return self._exceeded(min(group, key=lambda each: each.excess), source)
        if over := next((each for each in known if each.excess > 0), None):
            return self.undecided(site, f"they fit for some template arguments, but not for {over.case.assumptions}")
        return None

    def _dropped(self, kernel: Kernel, site: Span) -> Verdict:
        if "BOUNDS" in kernel.traces[0].function.annotations.upper().replace("__LAUNCH_BOUNDS__", ""):
            return self.undecided(site, "a macro gives the kernel its launch bounds")
        return self.finding(
            site,
            f"ptxas drops this `setmaxnreg`, because `{kernel.name}` does not say how many blocks share an SM",
            label="does nothing",
            level="warning",
            related=[(kernel.traces[0].function.span, "the kernel")],
            notes=["unless the build passes `-maxrregcount` to a kernel with no launch bounds, or `--minnctapersm`"],
            help="give `__launch_bounds__` its second argument",
        )

    def _exceeded(self, over: Pool, source: Source) -> Verdict:
        asked, case = over.asked or {}, over.case
        own = [each for each in asked if _site_in(each, source)]
        largest = max(own or asked, key=lambda each: (each.is_increase, asked[each][0]))
        groups = [sum(over.by_warp[at : at + 4]) / 4 for at in range(0, len(over.by_warp), 4)]
        story = [
            (
                _site_in(each, source) or sites.site_of(each),
                f"{threads.described(threads.warps(mask), 'warp')} ask for {count}",
            )
            for each, (count, mask) in asked.items()
        ]
        site = _site_in(largest, source)
        assumed = ([] if case.block.source == "launch" else [f"a block of {case.block.size}"]) + [case.assumptions]
        assumed += ["ptxas keeping the requests"] if pool.lacks_block_count(over.kernel) else []
        return site and self.finding(
            site,
            f"the warpgroups ask for {' + '.join(f'{each:g}' for each in groups)} = {sum(groups):g} registers, "
            f"and the block has {(over.entry or 0) * len(over.by_warp) / 4:g}",
            label=f"{dict(story)[site]}, and may wait for ever",
            level="warning" if any(assumed) or any(each.origin != "build" for each in case.sampled) else "error",
            notes=[f"each starts with {over.entry}", *(f"with {each}" for each in assumed if each)],
            help="lower a count: a request for more waits until others have given as much back",
            cause=sites.site_of(largest),
            story=story,
        )


def _may_fill_an_sm(kernel: Kernel) -> bool:
    """From a block's size and its widest instruction, ptxas can work out by itself that an SM holds only one."""
    trace = kernel.traces[0]
    return "__launch_bounds__" in trace.attributes and (
        bool(kernel.unknowns) or relevance.may_reach(trace.function, WIDE_INSTRUCTIONS)
    )


def _site_in(request: Registers, source: Source) -> Span | None:
    site = sites.site_of(request)
    return site if site.source is source else None
