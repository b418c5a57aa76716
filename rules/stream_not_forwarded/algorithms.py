"""The calls of cub's and Thrust's algorithms, whose headers are seldom in sight."""

from __future__ import annotations

import re

from cutlint.cxx import types
from cutlint.flow.effects import CallSite, Invocation
from cutlint.values.terms import TRUE, ZERO, apply

_CUB = re.compile(
    r"Device(?:AdjacentDifference|Copy|For|Histogram|Memcpy|Merge|Partition|RunLengthEncode|Scan|Select|Transform"
    r"|(?:Segmented)?(?:Reduce|(?:Radix|Merge)?Sort))"
)
_POLICIES = ("thrust::device", "thrust::cuda::par")


def is_of_cub(site: CallSite) -> bool:
    """Each of these takes an optional stream last, or before a flag in old releases."""
    return not site.candidates and site.qualifier[-2:-1] == ("cub",) and bool(_CUB.fullmatch(site.qualifier[-1]))


def has_no_storage(call: Invocation) -> bool:
    """It then only says how much it needs."""
    return any(call.path.decide(apply("==", each.term, ZERO)) is TRUE for each in call.site.arguments[:1])


def is_made_again(call: Invocation, calls: list[Invocation]) -> bool:
    """Whether the same call follows with one more argument, so that this one may only have asked for a size."""
    written = [each.compact for each in call.site.spans[1:]]
    later = (each.site for each in calls if each.order > call.order and each.site.name == call.site.name)
    return any([each.compact for each in site.spans[1:-1]] == written for site in later)


def may_be_on_the_device(call: Invocation) -> bool:
    """Thrust runs in the calling thread there, as in a lambda that a kernel is handed."""
    return any(each.function.runs_on_device for each in call.frame.outward())


def ends_with_data(site: CallSite) -> bool:
    """A number, or a pointer to numbers."""
    last = [types.element_of(each.type) or each.type for each in site.arguments[-1:]]
    return any(each.op in ("integer", "builtin") and each not in (types.BOOL, types.VOID) for each in last)


def has_the_default_policy(site: CallSite) -> bool:
    """Thrust then runs on the default stream, and waits for the result."""
    is_of_thrust = site.qualifier[-1:] == ("thrust",)
    return is_of_thrust and any(each.compact.removeprefix("::") in _POLICIES for each in site.spans[:1])
