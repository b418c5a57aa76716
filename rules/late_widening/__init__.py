from __future__ import annotations

import re
from collections.abc import Iterator

from cutlint.api import Finding, Outcome, Rule, Source, Span
from cutlint.flow.geometry import BLOCK
from cutlint.kernel import inputs
from cutlint.kernel.magnitudes import Excess, Setting, degree, is_a_total, plain
from cutlint.kernel.marked_runs import Run, runs_of
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import substitute
from cutlint.values.terms import Term

from ..verdicts import Verdict, each_site, worst
from . import fixes
from .lates import Sum, sums_of

_LONGEST_EXTENT = 2**26
_OF_THE_MACHINE = re.compile(r"(?:n|my)?(?:rank|peer|sm|gpu|dev)s?|world|nodes")


class LateWidening(Rule):
    """A product of 32-bit extents that is widened to 64 bits only after it has overflowed.

    C++ multiplies two `int`s in 32 bits, whatever is done with the result. A cast around the product, a 64-bit variable
    or a trailing `* sizeof(T)` comes too late. Small tests pass; from 2^31 elements (2^32 if unsigned) a stride, an
    offset or a size is wrong, often with an address that is still inside the tensor.

    ```cpp
    int64_t batch_stride = int64_t(rows * columns);  // wrong
    int64_t batch_stride = int64_t(rows) * columns;  // right
    ```

    **Proves** (`warning`): run-time extents or indices are multiplied in 32 bits, and some input that the checks and
    the launch allow makes the product wrap. The finding gives the smallest. The product is then cast to 64 bits, or is
    widened on its way to a global address, a stride, an allocation's size, a kernel's argument or a function's result.
    Whether a caller passes so large a problem is not proved. `docs/sizes.md` says how the input is found.

    It leaves alone a result that goes back into 32 bits, shared memory, one extent times constants, and a plain
    `pointer + a * b`, which is `narrow-offset`'s.

    **Assumes**: that the term of a sum with the most extents wraps first; and that an extent which is unpacked from a
    templated problem shape is an `int`, and the finding then says so.

    **Fix** (unsafe, as it changes an unsigned product that was meant to wrap): casts the first factor of each product
    in the sum.

    **Reads names**: the whole words `stride` for a stride, `shape` and `problem` for a shape, and `smem`, `shmem`,
    `tmem` and `shared` for memory on the chip; `rank`, `world`, `peer`, `sm`, `gpu`, `dev` and `nodes` for counts
    of the hardware; the allocations and copies of CUDA, C and PyTorch; and `numel`.

    **Cannot see**: whether an inner term wraps beside an outer one that has 64 bits, or a count of rows that is scaled
    after its widening, or a product with a count of the hardware or with a factor whose type is not known (all
    undecided); and limits that callers enforce.
    """

    id = "late-widening"
    on_by_default = False
    level = "warning"

    def check(self, source: Source) -> Iterator[Outcome]:
        return each_site(each for run in runs_of(source) for each in self._verdicts(run, source))

    def _verdicts(self, run: Run, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for total in sums_of(run):
            sites = {each: each.multiplied.site(each.widening, source) for each in total.lates if each.degree}
            own = {late: site for late, site in sites.items() if site}
            judged = [(site, self._judged(run, total._replace(lates=[late, *own]), site)) for late, site in own.items()]
            yield from [each for each in judged if isinstance(each[1], Finding)][:1] or judged

    def _judged(self, run: Run, total: Sum, site: Span) -> Verdict:
        """The verdict on the first of a sum's late products."""
        late = total.lates[0]
        term = late.multiplied.term
        grows_with_the_grid = not dependencies(term).isdisjoint(BLOCK.values())
        if total.sink.fate == "small" or (late.degree < 2 and not grows_with_the_grid):
            return None
        settings = run.settings(late.multiplied.product)
        settings = [each for each in settings if each.range(term).high > late.multiplied.limit]
        if settings and (doubt := _doubt(total)):
            return self.undecided(site, doubt)
        return worst(self._in(each, total, site) for each in settings)

    def _in(self, setting: Setting, total: Sum, site: Span) -> Verdict:
        late = total.lates[0]
        excess = setting.excess(late.multiplied.total, late.multiplied.limit)
        if excess is None or (late.degree < 2 and not _is_a_long_size(setting, excess)):
            return self.undecided(site, "no input was found that makes it wrap")
        if late.degree > 1 and next(iter(excess.values.values()), 0) > _LONGEST_EXTENT:
            return self.undecided(site, "its factors partly cancel, so it wraps only for an extent past 2^26")
        if setting.may_be_checked(late.multiplied.total, late.multiplied.limit):
            return self.undecided(site, "a check that is not followed may keep it in range")
        return self._report(total, site, excess)

    def _report(self, total: Sum, site: Span, excess: Excess) -> Finding:
        late, *_ = total.lates
        product, widening = late.multiplied.product, late.widening
        others = [each.multiplied.product.span for each in total.lates[1:]]
        leading = fixes.leading_factors(late)
        example = f": `static_cast<{fixes.type_name(late)}>({leading[0].text})`" if leading else ""
        return self.finding(
            site,
            f"`{product.span.text}` is multiplied in 32 bits and widened afterwards: it wraps {excess}",
            label="wraps before it is widened",
            related=[
                (product.span, "multiplied here"),
                (widening.written or widening.span, f"only here does it become {total.sink.name} of 64 bits"),
                *((each, "this is multiplied in 32 bits too") for each in others if each != product.span),
            ],
            notes=[*excess.notes, *["assuming that the problem shape holds `int`s"] * product.is_assumed],
            help=f"widen a factor before multiplying{example}",
            fix=fixes.widened(total.lates),
            formerly=others,
        )


def _doubt(total: Sum) -> str:
    late = total.lates[0]
    if late.multiplied.product.integer is None:
        return "the type of a factor is not known"
    if total.sink.fate == "unknown":
        return "it is not known what the widened value is used for"
    if _counts_the_machine(late.multiplied.term):
        return "a factor counts ranks or processors, so the product may stay small"
    if late.is_a_count_of_rows:
        return "it is scaled after it is widened, so it may be a count of rows that stays small"
    return "it may be an inner term, since the sum has a 64-bit one" if total.wide_degree >= max(late.degree, 2) else ""


def _counts_the_machine(product: Term) -> bool:
    """Whether fewer than two extents are left, once those that are named for the hardware are taken for 1."""
    named = [each for each in product.symbols if any(map(_OF_THE_MACHINE.fullmatch, inputs.words(each.name)))]
    return bool(named) and degree(substitute(plain(product), dict.fromkeys(named, terms.ONE))) < 2


def _is_a_long_size(setting: Setting, excess: Excess) -> bool:
    """A grid goes past 2^32 threads only for a size that the code keeps in 64 bits, or multiplies."""
    growing = next(iter(excess.values), None)
    if growing is None:
        return True
    integer = setting.integers.get(growing)
    return is_a_total(growing) or (integer is not None and integer.bits > 32)
