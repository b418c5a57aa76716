"""Casts that leave no multiplication of a sum in 32 bits."""

from __future__ import annotations

from cutlint.api import Fix, Span
from cutlint.flow.widths import Product

from .lates import Late


def type_name(late: Late) -> str:
    widening = late.widening
    return widening.written.text if widening.written else "int64_t" if widening.target.signed else "size_t"


def leading_factors(late: Late) -> list[Span]:
    """`a` and `c` in `a * b * (c * d)`. A product that was put in a narrow variable first cannot be mended here."""
    whole = late.multiplied.product
    if whole.frame is not late.widening.frame or not late.widening.span.contains(whole.span):
        return []
    own = [each for each in late.multiplied.inner if whole.span.contains(each.span) and _is_written_out(each)]
    return [each.left for each in own if not any(e.span != each.span and each.span.contains(e.span) for e in own)]


def _is_written_out(product: Product) -> bool:
    """Not where a macro's body has it."""
    span, left = product.span, product.left
    return span.contains(left) and span._replace(start=left.end).compact.lstrip(")").startswith(("*", "<<"))


def widened(lates: list[Late]) -> Fix | None:
    if not leading_factors(lates[0]):
        return None
    source = lates[0].widening.span.source
    factors = {each: type_name(late) for late in lates for each in leading_factors(late) if each.source is source}
    openings = [(each._replace(end=each.start), f"static_cast<{name}>(") for each, name in factors.items()]
    closings = [(each._replace(start=each.end), ")") for each in factors]
    return Fix.of("widen before multiplying", *sorted([*openings, *closings], key=lambda edit: edit[0].start))
