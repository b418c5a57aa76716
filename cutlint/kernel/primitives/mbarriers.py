"""The mbarrier's interfaces in CUTLASS, CuTe, libcu++ and CUDA's C API."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cutlint.cxx import types
from cutlint.flow import geometry
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.store import Step, Value
from cutlint.kernel.effects import Drain, MBarrier
from cutlint.kernel.primitives.names import address_of, name_of
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import FALSE, ONE, TRUE, ZERO, Const, Symbol, Term

_TAG = re.compile(r"(?:sem|scope|space|cta_group)_\w+")  # libcu++ spells an instruction's qualifiers as arguments
_CLASSES = ("ClusterBarrier", "ClusterTransactionBarrier")


def leader(address: Term) -> Term:
    """The same barrier in the even block of a pair."""
    return terms.apply("&", address, Const(0xFFFFFFFF ^ 1 << geometry.RANK_SHIFT))


def is_tag(argument: Value) -> bool:
    return bool(_TAG.fullmatch(name_of(argument.term)))


def answer(*skips: Term) -> Symbol:
    return Symbol("unknown", ("answer", object()), "whether the phase has ended", 0, 1, skips)


@dataclass
class Use:
    """What one call does to a barrier. Each method's parameters are those of a family of functions."""

    run: Machine
    span: Span
    address: Term
    effects: list[Any]

    def emit(self, operation: Any, count: Term | None, when: Term = TRUE, **details: Any) -> None:
        effect = MBarrier(*self.run.here(self.span), operation, self.address, count, **details)
        if (test := terms.truth(when)) is not TRUE:
            effect.path = Step(effect.path, test, "branch", self.span)
        if test is not FALSE:
            self.effects.append(effect)

    def at(self, rank: Term | None) -> Use:
        return Use(self.run, self.span, geometry.in_block(self.address, rank), self.effects) if rank else self

    def init(self, count: Term = ONE) -> None:
        self.emit("init", count)

    def wait(self, parity: Term | None) -> None:
        self.emit("wait", parity)

    def poll(self, parity: Term | None, *_: Term) -> Term:
        self.emit("wait", parity, answer=(ended := answer()))
        return ended

    def arrive(self, count: Term = ONE) -> None:
        self.emit("arrive", None, arrivals=count)

    def arrive_at(self, rank: Term | None = None, when: Term = TRUE) -> None:
        self.at(rank).emit("arrive", None, when, arrivals=ONE)

    def arrive_and_wait(self) -> None:
        self.arrive()
        self.wait(None)

    def arrive_and_expect(self, size: Term, rank: Term | None = None, when: Term = TRUE) -> None:
        self.at(rank).emit("expect", size, when, arrivals=ONE)

    def expect(self, size: Term) -> None:
        self.emit("expect", size)

    def complete(self, *given: Term) -> None:
        """Of three arguments, the first is a rank."""
        self.at(given[0] if len(given) == 3 else None).emit("complete", None)

    def commit(self, blocks: Term | None = None, when: Term = geometry.IS_ELECTED) -> None:
        """`tcgen05.commit`."""
        self.emit("arrive", None, when, arrivals=ONE, blocks=blocks, follows_mmas=True)


Form = tuple[Callable[..., Term | None], tuple[int, ...]]  # with the numbers of arguments after the barrier
_CUTLASS: dict[str, Form] = {
    "init": (Use.init, (1,)),
    "wait": (Use.wait, (1,)),
    "try_wait": (Use.poll, (1,)),
    "test_wait": (Use.poll, (1, 2)),
    "arrive": (Use.arrive_at, (0, 1, 2)),
    **dict.fromkeys(["arrive_and_expect_tx", "arrive_and_reset_bytes"], (Use.arrive_and_expect, (1, 2, 3))),
    **dict.fromkeys(["expect_transaction", "reset_bytes"], (Use.expect, (1,))),
    "complete_transaction": (Use.complete, (1, 2, 3)),
}
_LIBCUDA: dict[str, Form] = {
    "arrive": (Use.arrive, (0, 1)),
    "wait": (lambda use, token: use.wait(None), (1,)),
    "try_wait": (lambda use, token: use.poll(None), (1,)),
    "wait_parity": (Use.wait, (1,)),
    "try_wait_parity": (Use.poll, (1,)),
    "arrive_and_wait": (Use.arrive_and_wait, (0,)),
}
_FUNCTIONS: dict[str, Form] = {
    **dict.fromkeys(["init", "mbarrier_init", "__mbarrier_init"], (Use.init, (1,))),
    "initialize_barrier": (Use.init, (0, 1)),
    "wait_barrier": (Use.wait, (1,)),
    **dict.fromkeys(["arrive_barrier", "__mbarrier_arrive", "mbarrier_arrive"], (Use.arrive, (0, 1))),
    **dict.fromkeys(["cpasync_barrier_arrive_noinc", "cp_async_mbarrier_arrive_noinc"], (Use.arrive, (0,))),
    **dict.fromkeys(["set_barrier_transaction_bytes", "mbarrier_arrive_expect_tx"], (Use.arrive_and_expect, (1,))),
    "barrier_arrive_tx": (lambda use, count, size: use.emit("expect", size, arrivals=count), (2,)),
    **dict.fromkeys(["barrier_expect_tx", "mbarrier_expect_tx"], (Use.expect, (1,))),
    **{f"{lead}mbarrier_{verb}_wait_parity": (Use.poll, (1, 2)) for lead in ("", "__") for verb in ("try", "test")},
    **{
        f"{lead}mbarrier_{verb}_wait": (lambda use, *_: use.poll(None), (1, 2))
        for lead in ("", "__")
        for verb in ("try", "test")
    },
    **dict.fromkeys(["umma_arrive", "umma_arrive_2x1SM"], (Use.commit, (0,))),
    **dict.fromkeys(["umma_arrive_multicast", "umma_arrive_multicast_2x1SM"], (Use.commit, (1,))),
    **dict.fromkeys(
        ["umma_arrive_multicast_no_elect", "umma_arrive_multicast_2x1SM_no_elect", "tcgen05_commit_multicast"],
        (lambda use, blocks: use.commit(blocks, TRUE), (1,)),
    ),
    "tcgen05_commit": (lambda use: use.commit(None, TRUE), (0,)),
    "umma_arrive_2x1SM_sm0": (lambda use: Use(use.run, use.span, leader(use.address), use.effects).arrive(), (0,)),
    # These add an arrival and make it too.
    **dict.fromkeys(["cpasync_barrier_arrive", "cp_async_mbarrier_arrive"], (lambda use: None, (0,))),
    "barrier_native_handle": (lambda use: use.address, (0,)),
}
NAMES = frozenset([*_CUTLASS, *_LIBCUDA, *_FUNCTIONS])


def call(run: Machine, site: CallSite) -> Value | None:
    """A function that takes the barrier first, or a method. On a type that is not known it is taken for CUTLASS's."""
    given = [each for each in site.arguments if not is_tag(each)]
    given = [site.receiver, *given] if site.receiver else given
    owner = name_of(site.owner)
    is_function = site.receiver is None and site.name in _FUNCTIONS and (site.name != "init" or not site.owner)
    forms = _FUNCTIONS if is_function else _LIBCUDA if owner == "barrier" else _LIBCUDA | _CUTLASS
    act, counts = forms.get(site.name, (Use.init, ()))
    is_static = site.owner and given and given[0].type.op in ("pointer", "array")  # it takes the barrier's address
    is_own = owner in _CLASSES or (is_function and site.name != "init")
    if (
        not (is_function or site.receiver or is_static)
        or ((site.candidates or site.template) and not is_own)
        or len(given) - 1 not in counts
    ):
        return None
    if "async" in site.name:  # whoever waits for the barrier waits for the thread's copies
        run.effects.append(Drain(*run.here(site.span), "cp.async"))
    result = act(Use(run, site.span, address_of(given[0]), run.effects), *(each.term for each in given[1:]))
    is_a_guess = site.name in ("arrive", "wait") and owner not in (*_CLASSES, "barrier")
    if is_a_guess and site.owner is not types.UNKNOWN:
        return None
    if site.name == "barrier_native_handle":
        return Value(address_of(given[0]), types.pointer(types.SIZE))
    return Value(result, types.BOOL) if result else Value(run.fresh(f"{site.name}()"))


def note_other_use(run: Machine, site: CallSite) -> None:
    """A library's function that the table does not have may do anything to a barrier that it is handed."""
    is_about_one = "barrier" in site.name or "mbar" in site.name
    for value in (*site.arguments, *([site.receiver] if site.receiver else [])):
        is_one = name_of(types.element_of(value.type) or value.type) in (*_CLASSES, "barrier")
        if (is_one or (is_about_one and value.term.has_symbols)) and site.name != "invalidate":
            Use(run, site.span, address_of(value), run.effects).emit("use", None, arrivals=ZERO)
