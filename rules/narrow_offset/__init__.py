from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Finding, Outcome, Rule, Source, Span
from cutlint.flow.widths import Cut
from cutlint.kernel.magnitudes import Setting, is_a_total
from cutlint.kernel.marked_runs import Run, runs_of

from ..verdicts import Verdict, each_site, worst
from . import offsets
from .offsets import Narrow

_TRUSTED_BITS = 16  # a size that is kept in an `int` is what the audit is about


class NarrowOffset(Rule):
    """A 32-bit offset into global memory that grows with the problem, or a 64-bit size that is cut to 32 bits.

    This is the audit for code that has to go past 2^31 elements. Most of what it lists is right below that size, so it
    is off by default.

    ```cpp
    float const* row = input + blockIdx.x * columns;          // wraps on a large tensor
    float const* row = input + int64_t(blockIdx.x) * columns;  // right
    int count = tensor.numel();                                // cut
    ```

    **Proves** (`warning`): an offset is multiplied in 32 bits from a block's index or a loaded one, and some input that
    the checks and the launch allow makes it wrap. The finding gives the smallest, and there is one for each kernel and
    buffer. Or a total of 64 bits is converted to 32 with no check before: such an offset, or on the host `numel()`, a
    product of extents or a running sum of sizes. `docs/sizes.md` says how the input is found.

    Where `late-widening` reports the same line, this rule does not.

    **Assumes**: that a kernel's pointer is into global memory unless it comes from a `__shared__` variable; and that
    one extent, such as `size(0)`, fits in 32 bits.

    **Reads names**: `numel` and `nbytes`, and `shape` and `problem` for a shape.

    **Cannot see**: offsets that a CuTe layout computes. A factor whose type is not known, an inner term beside an outer
    one of 64 bits, and a helper that no kernel is seen to call are undecided.
    """

    id = "narrow-offset"
    on_by_default = False
    level = "warning"
    yields_to = ("late-widening",)

    def check(self, source: Source) -> Iterator[Outcome]:
        return each_site(each for run in runs_of(source) for each in self._verdicts(run, source))

    def _verdicts(self, run: Run, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for group in offsets.by_buffer(run, source):
            judged = []
            for narrow in group:
                judged.append((narrow.site, self._offset(run, narrow)))
                if isinstance(judged[-1][1], Finding):
                    del judged[:-1]
                    break
            yield from judged
        for cut in offsets.cuts(run, source):
            yield cut.span, worst(self._cut(cut, each) for each in run.settings(cut))

    def _offset(self, run: Run, narrow: Narrow) -> Verdict:
        term, limit = narrow.multiplied.total, narrow.multiplied.limit
        settings = [each for each in run.settings(narrow.offset) if each.range(term, _TRUSTED_BITS).high > limit]
        if settings and (doubt := narrow.doubt):
            return self.undecided(narrow.site, doubt)
        return worst(self._wraps(narrow, each) for each in settings)

    def _wraps(self, narrow: Narrow, setting: Setting) -> Verdict:
        term, limit = narrow.multiplied.total, narrow.multiplied.limit
        today = setting.excess(term, limit)
        excess = today or setting.excess(term, limit, _TRUSTED_BITS)
        if excess is None:
            return self.undecided(narrow.site, "no input was found that makes it wrap")
        if setting.may_be_checked(term, limit):
            return self.undecided(narrow.site, "a check that is not followed may keep it in range")
        product = narrow.multiplied.product
        return self.finding(
            narrow.site,
            f"the offset into `{narrow.offset.name}` is computed in 32 bits: it wraps {excess}",
            label="multiplied in 32 bits",
            related=[(product.span, "multiplied here"), (narrow.offset.span, "added to the pointer here")],
            notes=[*excess.notes, *([] if today else ["so large an input needs wider types for the sizes too"])],
            help="widen a factor before multiplying, or reject such sizes on the host",
        )

    def _cut(self, cut: Cut, setting: Setting) -> Verdict:
        limit = int(cut.target.values.high)
        if setting.range(cut.term).high <= limit:
            return None
        if setting.may_be_checked(cut.term, limit):
            return self.undecided(cut.span, "a check that is not followed may keep it in range")
        excess = setting.excess(cut.term, limit, _TRUSTED_BITS) if is_a_total(cut.term) else None
        if excess is None and not offsets.is_a_running_sum(cut.term):
            return self.undecided(cut.span, "no input was found that makes it wrap")
        return self.finding(
            cut.span,
            f"a 64-bit size is cut to `{cut.target.name}`: it is wrong {excess or f'from {limit + 1:,}'}",
            label="cut to 32 bits",
            notes=excess.notes if excess else (),
            help="keep it in 64 bits, or check it first",
        )
