"""cub's algorithms for a whole block, and other calls in which threads work together."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from cutlint.flow import geometry, memory, unfollowed
from cutlint.flow.effects import CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.store import Ref, Value
from cutlint.kernel import buffers
from cutlint.kernel.effects import Collective, Foreign
from cutlint.kernel.primitives.names import address_of, name_of
from cutlint.values.terms import FALSE, Const, Symbol, Term, apply, tuple_of

# Which template arguments are the block's x and y. Its z comes after y.
_CLASSES = {
    "BlockReduce": (1, 3), "BlockScan": (1, 3), "BlockRadixSort": (1, 8), "BlockRadixRank": (0, 6),
    "BlockMergeSort": (1, 4), "BlockExchange": (1, 4), "BlockLoad": (1, 4), "BlockStore": (1, 4),
    "BlockDiscontinuity": (1, 2), "BlockAdjacentDifference": (1, 2), "BlockShuffle": (1, 2),
}  # fmt: skip
_MOVERS = ("BlockLoad", "BlockStore")  # they use their storage only to transpose
_TRANSPOSES = re.compile(r"BLOCK_(?:LOAD|STORE)_(WARP_)?TRANSPOSE")
_TOGETHER = re.compile(
    r"reduce|scan|sync|shfl|shuffle|(?<!thread_)block(?!_?(?:id|index|rank|dim|size))|barrier|sort|sum", re.I
)
_HANDS_OVER = re.compile(r"atomic(?:_ref|_flag)?|(?:binary|counting)_semaphore|latch")


def construct(run: Machine, of: Term, given: list[Value]) -> Term | None:
    return _made(run, name_of(of), of.args, given) if name_of(of) in _CLASSES else None


def _temporary(run: Machine, site: CallSite) -> Value | None:
    """Without cub's headers, `BlockReduce<T, N>(storage)` looks like the call of a function."""
    template = [each.term for each in site.template or []]
    made = None if site.candidates or site.receiver else _made(run, site.name, template, site.arguments)
    return Value(made) if made else None


def _made(run: Machine, name: str, template: Sequence[Term], given: list[Value]) -> Term | None:
    for storage in given:
        memory.only_named(run, storage)
    transposes = _TRANSPOSES.fullmatch(name_of(template[3])) if name in _MOVERS and template[3:] else None
    if len(given) != 1 or (name in _MOVERS and not transposes):
        return None
    tile = tuple_of(*template[:3]) if transposes else None
    key = ("collective", _is_one_warp(name, template), bool(transposes and transposes[1]), tile)
    return Symbol("unknown", key, f"{name}()", inputs=(address_of(given[0]),))


def _is_one_warp(name: str, template: Sequence[Term]) -> Term:
    x, y = _CLASSES[name]
    if len(template) <= x:
        return FALSE
    return apply("==", reduce(partial(apply, "*"), template[y : y + 2], template[x]), Const(geometry.WARP))


def _method(run: Machine, site: CallSite) -> Value | None:
    made = site.receiver.term if site.receiver else None
    if not isinstance(made, Symbol) or not made.is_a("collective"):
        return None
    name = made.name.removesuffix("()")
    call = Collective(*run.here(site.span), name, made.inputs[0], *made.key[1:])
    call.is_by_warps |= "WarpStriped" in site.name
    run.effects.append(call)
    for output in site.arguments[1:2] if name in _MOVERS else site.arguments[1:]:
        if isinstance(output.place, Ref):
            run.forget(output.place, geometry.THREAD["x"])
    return Value(unfollowed.result_of(run, site))


def note_foreign(run: Machine, site: CallSite) -> None:
    """A call as a statement is an `Unknown` anyway."""
    is_named = not site.is_statement and _TOGETHER.search(site.name) and not run.unit.is_in_cute(site.name)
    if ((is_atomic := _may_hand_over(site)) or is_named) and not run.is_constant:
        run.effects.append(Foreign(*run.here(site.span), site.name, is_atomic))


def _may_hand_over(site: CallSite) -> bool:
    """Whether it is a method of libcu++'s with which threads of a block can wait for each other."""
    if not (site.receiver and site.owner and _HANDS_OVER.fullmatch(name_of(site.owner))):
        return False
    is_of_the_block = any("thread_scope_block" in name_of(each) for each in site.owner.args)
    is_near = is_of_the_block or buffers.is_in("shared", address_of(site.receiver))
    is_relaxed = any("relaxed" in name_of(each.term) for each in site.arguments)
    return not is_relaxed or (is_near and not site.is_statement)


FUNCTIONS: dict[str, Callable[[Machine, CallSite], Value | None]] = {
    r"Sum|Reduce|(?:In|Ex)clusive(?:Sum|Scan)|Sort\w*|RankKeys|\w+edTo\w+ed|ScatterTo\w+|Flag\w+|Subtract\w+"
    r"|Offset|Rotate|Up|Down|Load|Store": _method,
    "|".join(_CLASSES): _temporary,
}
