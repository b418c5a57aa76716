from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Finding, Outcome, Rule, Source, Span
from cutlint.kernel import sites
from cutlint.kernel.hosts import Launched
from cutlint.kernel.model import Model, model_of

from ..verdicts import Verdict, by_launch
from . import shapes, shared_memory
from .breaches import Attempt, Breach, Doubt

_RULED_OUT = Doubt("this launch would fail, but the checks before it, or its callers, are not seen to let it happen")


class LaunchLimitExceeded(Rule):
    """A launch whose block, grid or shared memory is past a limit, so that the kernel does not run.

    Such a launch fails with an error that the next synchronisation does not repeat. Unless the code asks
    `cudaGetLastError()`, the kernel silently does nothing.

    ```cpp
    dim3 grid(batch, heads, ceil_div(tokens, 8));  // wrong from 524,281 tokens: only grid.x goes past 65,535
    kernel<<<grid, 256, 64 * 1024, stream>>>(x);    // wrong with no opt-in: the limit is 48 KiB
    ```

    **Proves** (`error`), for an instance whose sizes are constants, one of:

    - a block has more than 1,024 threads, more than 64 along z, or more than the kernel's `__launch_bounds__`;
    - static and dynamic shared memory are past 48 KiB with no opt-in for that instance, or the launch asks for more
      than the opt-in gave;
    - `grid.y` or `grid.z` is past 65,535, or the cluster does not divide the grid.

    **Assumes** (`warning`): that a caller passes the input which the finding gives. That is the smallest for which:

    - one of those limits is passed, although a check or a `min` has provided for the size, or a `max` starts it there;
    - nothing bounds the size, but a caller passes numbers, or leaves defaults, that take it past a limit;
    - an opt-in that is made only for large sizes is skipped, although the static variables need it;
    - `grid.y` or `grid.z`, an unchecked length over a tile of at most 8, or an area over 32, passes 65,535. The side
      of a square or of an image is taken to be shorter.

    It also warns of a constant size that it does not know, if the launch lacks the opt-in which another function of the
    file makes for that kernel and size. It assumes that an opt-in under a flag, such as one that is made once, has been
    made.

    **Reads names**: the whole words `batch`, `head`, `expert`, `channel` and `height`, their plurals, and `b`, `bs` and
    `h`, for counts that stay below 65,535. Two sizes whose names differ only in an `x` for a `y` or a `z` are sides of
    one image.

    **Cannot see**: launches through the driver API or from a JIT, and a device's own limit on shared memory. A block or
    a size of shared memory that nothing bounds, or that an unseen call is asked about first, is undecided, as is an
    opt-in that may be made in another function, a launch that a check or all its callers rule out, and without `--deep`
    a size that comes from CuTe's layouts.
    """

    id = "launch-limit-exceeded"

    def check(self, source: Source) -> Iterator[Outcome]:
        model = model_of(source)
        found = [*model.launched(partial(_needs_callers, model)), *model.implied_launches]
        verdicts = (each for launched in found for each in self._verdicts(model, launched, source))
        return by_launch(self, source, verdicts)

    def _verdicts(self, model: Model, launched: Launched, source: Source) -> Iterator[tuple[Span, Verdict]]:
        launch = launched.launch
        site = next((each for each in reversed([*launch.calls[:-1], launch.head]) if each.source is source), None)
        if site is None:
            return
        yield site, None
        for found in _judgements(model, launched):
            yield site, self.undecided(site, found.reason) if isinstance(found, Doubt) else self._report(site, found)

    def _report(self, site: Span, breach: Breach) -> Finding:
        macro = sites.macro_behind(site)
        return self.finding(
            site,
            breach.message,
            label="this launch fails",
            level="error" if breach.is_proved else "warning",
            related=[*breach.places, *([(macro, "the launch is written here")] if macro else [])],
            notes=breach.notes,
            help=breach.help,
        )


def _judgements(model: Model, launched: Launched) -> Iterator[Breach | Doubt]:
    for numbers in launched.numbers:
        attempt = Attempt(model, launched, numbers)
        if attempt.case.reaches(launched.launch):
            checks = (shapes.of_block, shapes.of_grid, shapes.of_cluster, shared_memory.judge)
            for found in (each for check in checks for each in check(attempt) if each):
                yield _RULED_OUT if isinstance(found, Breach) and attempt.is_ruled_out else found


def _needs_callers(model: Model, launched: Launched) -> bool:
    return any(isinstance(each, Breach) or each.needs_callers for each in _judgements(model, launched))
