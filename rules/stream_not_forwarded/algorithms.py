"""The calls of cub's and Thrust's algorithms, whose headers are seldom in sight."""

from __future__ import annotations

import re

from cutlint.cxx import types
from cutlint.flow.effects import CallSite

_CUB = re.compile(
    r"Device(?:AdjacentDifference|Copy|For|Histogram|Memcpy|Merge|Partition|RunLengthEncode|Scan|Select|Transform"
    r"|(?:Segmented)?(?:Reduce|(?:Radix|Merge)?Sort))"
)
_POLICIES = ("thrust::device", "thrust::cuda::par")


def is_of_cub(site: CallSite) -> bool:
    """Each of these takes an optional stream last, or before a flag in old releases."""
    return not site.candidates and site.qualifier[-2:-1] == ("cub",) and bool(_CUB.fullmatch(site.qualifier[-1]))


def ends_with_data(site: CallSite) -> bool:
    """A number, or a pointer to numbers."""
    last = [types.element_of(each.type) or each.type for each in site.arguments[-1:]]
    return any(each.op in ("integer", "builtin") and each not in (types.BOOL, types.VOID) for each in last)


def has_the_default_policy(site: CallSite) -> bool:
    """Thrust then runs on the default stream, and waits for the result."""
    is_of_thrust = site.qualifier[-1:] == ("thrust",)
    return is_of_thrust and any(each.compact.removeprefix("::") in _POLICIES for each in site.spans[:1])
