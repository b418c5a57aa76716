import re
from collections.abc import Iterator

from cutlint.api import Clean, Effect, Fix, Kernel, Outcome, Rule, Source, Span, constant, kernels

_WARP = 32
_FULL_MASK = 0xFFFFFFFF
_FIRST_ARGUMENT = re.compile(rb"(__shfl\w*|__ballot_sync)\s*\(\s*((?:[^,()]|\([^()]*\))+?)\s*,")


class ShortWarpMask(Rule):
    """A shuffle or a ballot whose mask leaves out lanes that make the call.

    `0xfffffff` is one `f` short, and names 28 lanes. If the other four make the call too, its result is undefined.

    **Fix** (unsafe): names all 32 lanes, if all make the call.

    **Cannot see**: masks that are not constant, kernels with no launch, and calls inside a `#define`.
    """

    id = "short-warp-mask"
    level = "warning"
    triggers = (b"__shfl", b"__ballot")

    def check(self, source: Source) -> Iterator[Outcome]:
        for kernel in kernels(source, self.triggers):
            for effect in kernel.effects:
                if effect.kind != "warp" or effect.span.source.path != source.path:
                    continue
                if call := _FIRST_ARGUMENT.match(source.code, effect.span.start, effect.span.end):
                    yield self._judge(kernel, effect, call[1].decode(), Span(source, *call.span(2)))

    def _judge(self, kernel: Kernel, effect: Effect, name: str, mask: Span) -> Outcome:
        value, threads = constant(mask), kernel.threads(effect)
        if value is None:
            return self.undecided(mask, "the mask is not a constant")
        if value & _FULL_MASK == _FULL_MASK:
            return Clean(mask)
        if threads is None:
            return self.undecided(mask, f"the threads that come here in `{kernel.name}` are not known")
        lanes = {thread % _WARP for thread in threads}
        left_out = [lane for lane in lanes if not value >> lane & 1]
        if not left_out:
            return Clean(mask)
        return self.finding(
            mask,
            f"the mask of `{name}` leaves out {len(left_out)} of the {len(lanes)} lanes that call it",
            label=f"lane {min(left_out)} is not in this",
            related=[(call, "called here") for call in effect.calls[:-1]],
            help="name every lane that makes the call",
            fix=Fix.of("name all 32 lanes", (mask, "0xffffffff")) if len(lanes) == _WARP else None,
        )
