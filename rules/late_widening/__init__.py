from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Fix, Outcome, Rule, Source

from .widening import Widening, widenings


class LateWidening(Rule):
    """A product of 32-bit extents that is widened to 64 bits only after it has overflowed.

    C++ multiplies two `int`s in 32 bits, whatever is done with the result. A cast around the product, a 64-bit variable
    or a trailing `* sizeof(T)` comes too late. Small tests pass; from 2^31 elements (2^32 if unsigned) a stride, an
    offset or a size is wrong, often with an address that is still inside the tensor.

    ```cpp
    int64_t batch_stride = int64_t(rows * columns);  // wrong
    int64_t batch_stride = int64_t(rows) * columns;  // right
    ```

    **Proves** (`warning`): every factor has at most 32 bits, at least two are run-time values, and neither their ranges
    nor the tests around them keep the product below 2^31. It is then widened by a cast, by `* sizeof(T)`, or by
    initialising a 64-bit stride, offset or byte count. Whether a caller passes so large a problem is not proved.

    **Assumes**: that an extent unpacked from a templated problem shape is an `int`, and the message then says so; and
    that names tell magnitudes. Counts of tiles, blocks, threads, scale factors and the like are small, as are the
    counters of host loops. Heads, batches and experts matter only beside a stride, beside two long extents, or among
    four factors. Left alone are shared-memory sizes, casts that are only compared, factors cast down to 32 bits, and
    initialisers in a function that swizzles with `^` or is named for scales.

    **Fix** (unsafe, as it changes an unsigned product that was meant to wrap): casts the first factor of the product,
    or of each group in it.

    **Reads names**: `LongIndex` and `index_t`; amounts with `stride`, `offset` or `bytes`; shapes with `shape` or
    `problem`; `smem` and `shared`; and the small counts above, such as `tile`, `scale`, `head` and `batch`.

    **Cannot see**: products that are never widened, or only by an assignment, an argument, a `return` or pointer
    arithmetic; one run-time factor times constants; most aliases of 64-bit types; limits that callers enforce.
    """

    id = "late-widening"
    on_by_default = False
    level = "warning"
    triggers = (b"int64_t", b"size_t", b"ptrdiff_t", b"long", b"LongIndex", b"index_t", b"sizeof", b"Stride")

    def check(self, source: Source) -> Iterator[Outcome]:
        for site in widenings(source):
            span, width = site.product.span, site.width
            if width == "wide" or not site.spans_a_tensor or site.is_deliberate or site.is_bounded:
                yield Clean(span)
            elif width == "unknown":
                yield self.undecided(span, "the type of a factor is not known")
            else:
                yield self._report(site)

    def _report(self, site: Widening) -> Finding:
        span = site.product.span
        assumed = ", assuming that the problem shape holds `int`s" if site.width == "assumed" else ""
        leading = [span.source.span(factor) for factor in site.leading_factors]
        cast = f"static_cast<{site.type_name}>("
        openings = [(factor._replace(end=factor.start), cast) for factor in leading]
        closings = [(factor._replace(start=factor.end), ")") for factor in leading]
        edits = sorted([*openings, *closings], key=lambda edit: edit[0].start)
        return self.finding(
            span,
            f"`{span.text}` is multiplied in 32 bits and widened afterwards{assumed}",
            label="overflows on a large problem",
            related=[(site.widener, "this widens only the result")],
            notes=[f"this matters where `{site.type_name}` has 64 bits"] if site.is_generic else [],
            help=f"widen a factor first: `{cast}{leading[0].text})`",
            fix=Fix.of("widen before multiplying", *edits),
        )
