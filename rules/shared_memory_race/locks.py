"""Accesses that a lock may keep apart."""

from __future__ import annotations

import re

from cutlint.api import Effect
from cutlint.flow.effects import Repetition, Unknown
from cutlint.kernel.effects import Foreign
from cutlint.kernel.order import signals
from cutlint.kernel.order.ways import Order
from cutlint.values import terms

_TAKES = re.compile(r"atomic(?:CAS|Exch)|(?:compare_)?exchange|test_and_set")
_LOCKS = re.compile(r"(?:try_)?(?:acquire|lock)(?:_for|_until)?")


def may_hold_one(order: Order, effect: Effect) -> bool:
    """Whether a thread has spun on an exchange, or called a lock that is not followed, since the last barrier."""
    since = max((each.order for each in order.within(signals.meets, -1, effect.order)), default=-1)
    return bool(order.within(_spins, since, effect.order) or order.within(_locks, since, effect.order))


def _locks(effect: Effect) -> bool:
    return isinstance(effect, Foreign | Unknown) and bool(_LOCKS.fullmatch(effect.name))


def _spins(effect: Effect) -> bool:
    tests = (effect.trips.test, effect.trips.leaves, effect.trips.goes_on) if isinstance(effect, Repetition) else ()
    return any(_TAKES.match(each.name) for each in terms.symbols_in(*tests))
