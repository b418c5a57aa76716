import re
from collections.abc import Iterator

from cutlint.api import Clean, Fix, Outcome, Rule, Source, Span

_CALLS = ("__shfl_sync", "__shfl_up_sync", "__shfl_down_sync", "__shfl_xor_sync", "__ballot_sync")
_HEX_MASK = re.compile(rb"\s*\(\s*(0x[0-9a-f]+)[ul]*\s*,", re.IGNORECASE)


class ShortWarpMask(Rule):
    """A full-warp mask that is one `f` short.

    `0xfffffff` names 28 lanes. If the other four make the call too, its result is undefined.

    **Assumes**: that the whole warp makes the call.

    **Fix** (unsafe): adds the missing digit.

    **Cannot see**: masks that are not hexadecimal literals, and calls inside a `#define`.
    """

    id = "short-warp-mask"
    level = "warning"
    triggers = (b"__shfl", b"__ballot")

    def check(self, source: Source) -> Iterator[Outcome]:
        for call in _CALLS:
            for start in source.find(call):
                yield self._judge(Span(source, start, start + len(call)))

    def _judge(self, call: Span) -> Outcome:
        literal = _HEX_MASK.match(call.source.code, call.end)
        if not literal:
            return self.undecided(call, "the mask is not a hexadecimal literal")
        mask = Span(call.source, *literal.span(1))
        if mask.text.lower() != "0xfffffff":
            return Clean(mask)
        return self.finding(
            mask,
            f"the mask of `{call.text}` leaves out lanes 28-31",
            label="seven digits",
            help="write 0xffffffff, or 0x0fffffff if 28 lanes are meant",
            fix=Fix.of("name all 32 lanes", (mask, "0xffffffff")),
        )
