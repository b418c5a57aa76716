from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Kernel, Outcome, Rule, Source, Span
from cutlint.kernel import search, sites
from cutlint.kernel.model import model_of

from ..verdicts import Verdict, each_site, worst
from . import guards, overruns
from .guards import Early


class UseBeforeGuard(Rule):
    """Memory that is read at an index which the code compares with its bound only afterwards.

    The test shows that the index can be out of range, so the read before it goes past the end. That mostly returns
    some other allocation's bytes, and faults only when the buffer ends at a page.

    ```cpp
    int const row = blockIdx.x * blockDim.x + threadIdx.x;
    int const start = offsets[row];  // wrong: the last block reads past the end
    if (row >= rows) return;
    ```

    **Proves** (`warning`): global or shared memory is read at an offset that grows with an index, through copies and
    constructors too, with no test of that index before. Afterwards the index is compared with a size that the host
    gives, or a loaded index with 0, and the thread leaves if it fails, or another access to the same element has the
    test, or the test follows the read directly. If a launch is seen, the finding gives the smallest input at which some
    thread fails the test, and a grid that is exact is left alone.

    **Assumes**: that the buffer is not padded, unless the function that launches allocates it with a rounded size.

    **Reads names**: a function with no definition whose name ends in `load` or `store` accesses the address that it is
    handed first.

    **Cannot see**: reads of a CuTe tensor, and bounds that are constants or are loaded. It is undecided whether another
    test of the index will do, whether a launch that is not sized by the bound goes past the buffer, whether a
    `__device__` array has room, and whether a test is a bound at all if the threads that fail it use the value, or go
    on to write as far into that buffer.
    """

    id = "use-before-guard"
    level = "warning"
    triggers = (b"threadIdx", b"blockIdx")

    def check(self, source: Source) -> Iterator[Outcome]:
        model = model_of(source)
        traces = [model.trace(each, "indices") for each in model.functions(search.guarding_indices(source))]
        suspects = [each.function.item for each in traces if each.function.item and any(guards.early_loads(each))]
        kernels = model.running(suspects, "indices")
        return each_site(each for kernel in kernels for each in self._verdicts(kernel, source))

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for trace in kernel.traces:
            for early in guards.early_loads(trace):
                load = early.load.effect
                site = sites.beside(load, [early.guard.at])
                if site.source is source:
                    cases = [each for each in kernel.cases if each.reaches(load)]
                    yield site, worst(self._judged(early, site, overruns.of(early, trace, each)) for each in cases[:8])

    def _judged(self, early: Early, site: Span, found: overruns.Overrun) -> Verdict:
        if found.doubt or not found.happens:
            return self.undecided(site, found.doubt) if found.doubt else None
        name = sites.name_of(early.load.buffer)
        places = [
            (early.load.effect.span, "read here"),
            *([(early.guard.span, "the index is tested only here")] if early.guard.span else []),
            *([(early.guarded.effect.span, "this access has the test")] if early.guarded else []),
        ]
        return self.finding(
            site,
            f"`{name}` is read before its index is compared with {early.guard.limit}{found.when}",
            label="may be out of range",
            related=places,
            help="move the read below the test",
        )
