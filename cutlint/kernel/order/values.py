"""Whether two threads store the same value, so that it does not matter which of them is first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from cutlint.flow.effects import Access, next_value
from cutlint.kernel import buffers
from cutlint.kernel.execution import lanes
from cutlint.kernel.execution.lanes import Number
from cutlint.kernel.order.beats import Beat
from cutlint.kernel.order.touches import Touch
from cutlint.values.terms import Symbol, Term

Sameness = Literal["yes", "no", "perhaps"]
_MOST_PARTS = 300
_TOGETHER = re.compile(r"^(?!__shfl_(?:up|down)_sync).*(?:shfl|[_.]sync|[rR]educe|Sum)")


def sameness(first: Touch, second: Touch, cell: int, pair: tuple[int, int]) -> Sameness:
    """A thread that has written the common value itself may read it without a barrier."""
    if not second.use.is_store:
        follows = first.effect.path.known <= second.effect.path.known
        has_written = any(follows or each.threads >> pair[1] & 1 for each in first.at(cell, pair[1]))
        is_its_own = has_written and first.position < second.position
        return sameness(first, first, cell, pair) if is_its_own else "no"
    stored = [each.effect.stored if isinstance(each.effect, Access) else None for each in (first, second)]
    if _may_be_copied_twice(first, second) or _may_be_copied_twice(second, first):
        return "perhaps"
    if stored[0] is None or stored[1] is None:
        return "no"
    ones, others = [*first.at(cell, pair[0])], [*second.at(cell, pair[1])]
    if stored[0] is stored[1]:
        return _compared(stored[0], (ones[-1], pair[0]), (others[-1], pair[1]))
    numbers = _number(ones[-1], stored[0], pair[0]), _number(others[-1], stored[1], pair[1])
    return "yes" if numbers[0] is not None and numbers[0] == numbers[1] else "no"


def _may_be_copied_twice(member: Touch, whole: Touch) -> bool:
    """Whether a member is stored as it was loaded, and so may come from the very struct that is copied over it."""
    stored = member.effect.stored if isinstance(member.effect, Access) else None
    is_loaded = isinstance(stored, Symbol) and not stored.varies and stored.is_loaded
    return is_loaded and member.use.member is not None and whole.use.member is None and whole.use.is_store


def _number(beat: Beat, term: Term, thread: int) -> Number:
    value = beat.of(term)
    number = value[thread] if isinstance(value, tuple) else value
    return None if lanes.is_address(number) else number


def _compared(stored: Term, one: tuple[Beat, int], other: tuple[Beat, int]) -> Sameness:
    """By the numbers that a value is computed from, such as the indices of what was loaded for it."""
    found: Sameness = "yes"
    pending, seen = [stored], set()
    while pending:
        term = pending.pop()
        if term in seen or buffers.is_still(term):
            continue
        seen.add(term)
        if len(seen) > _MOST_PARTS or (isinstance(term, Symbol) and _may_be_agreed(term)):
            return "perhaps"
        is_loaded = any(each.step == "[]" for each in term.symbols)
        numbers = [None if is_loaded else _number(beat, term, thread) for beat, thread in (one, other)]
        if None in numbers:
            pending += _parts(term)
        elif numbers[0] != numbers[1]:
            found = "no"
    return found


def _may_be_agreed(symbol: Symbol) -> bool:
    """What comes from a shuffle, or from code that is not known, can be the same though its arguments differ."""
    return symbol.is_a("changed") or bool(_TOGETHER.search(symbol.name))


def _parts(term: Term) -> Iterator[Term]:
    yield from term.args
    if isinstance(term, Symbol):
        yield from (*term.inputs, *filter(None, [term.base]))
        if term.is_a("carried"):
            yield from filter(None, [next_value(term)])
