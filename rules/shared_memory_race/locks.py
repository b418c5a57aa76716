"""Accesses that a lock may keep apart."""

from __future__ import annotations

import re
from collections.abc import Callable

from cutlint.api import Effect
from cutlint.flow.effects import Access, Repetition, Unknown
from cutlint.kernel.effects import Foreign
from cutlint.kernel.order import signals
from cutlint.kernel.order.uses import flag_accesses, spin_of
from cutlint.kernel.order.ways import Order
from cutlint.values import terms
from cutlint.values.terms import Symbol

_TAKES = re.compile(r"atomic(?:CAS|Exch)|(?:compare_)?exchange|test_and_set")
_LOCKS = re.compile(r"(?:try_)?(?:acquire|lock)(?:_for|_until)?")


def may_hold_one(order: Order, effect: Effect) -> bool:
    """Whether a thread has spun on an exchange or for its turn, or called a lock that is not followed."""
    return _follows(order, effect, _spins) or _follows(order, effect, _locks) or _is_in_a_turn(order, effect)


def _is_in_a_turn(order: Order, effect: Effect) -> bool:
    """Whether it stands between a poll of a flag and a store to one, as under a ticket lock."""
    flags, since = flag_accesses(order), _last_barrier(order, effect)
    is_passed_on = any(isinstance(each, Access) and each.is_store and each.order > effect.order for each in flags)
    return is_passed_on and any(since < each.order < effect.order and spin_of(order, each) for each in flags)


def follows_a_hidden_poll(order: Order, effect: Effect) -> bool:
    """`while (!ready) {}` loads an `atomic_ref` through its conversion, which leaves no effect."""
    return _follows(order, effect, _tests_an_atomic_ref)


def _follows(order: Order, effect: Effect, is_one: Callable[[Effect], bool]) -> bool:
    return bool(order.within(is_one, _last_barrier(order, effect), effect.order))


def _last_barrier(order: Order, effect: Effect) -> int:
    return max((each.order for each in order.within(signals.meets, -1, effect.order)), default=-1)


def _locks(effect: Effect) -> bool:
    return isinstance(effect, Foreign | Unknown) and bool(_LOCKS.fullmatch(effect.name))


def _spins(effect: Effect) -> bool:
    return any(_TAKES.match(each.name) for each in _tested(effect))


def _tests_an_atomic_ref(effect: Effect) -> bool:
    return any(each.is_a("atomic_ref") for each in _tested(effect))


def _tested(effect: Effect) -> list[Symbol]:
    return terms.symbols_in(*effect.trips.ends) if isinstance(effect, Repetition) else []
