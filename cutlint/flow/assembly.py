"""Runs an `asm` statement, and gives its outputs their values."""

from __future__ import annotations

import re
from functools import cache, lru_cache

from cutlint.cxx import types
from cutlint.flow import aliases, memory, tree, unfollowed
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Ref, Value
from cutlint.syntax import ptx

_MANY = 16  # outputs
_OWN_RESULT = re.compile(r"(?:atom|activemask|ldmatrix|tcgen05\.ld|wgmma\.mma_async)\.")
_OWN_REGISTER = re.compile(r"%+(?:tid|laneid|lanemask_|warpid|clock|globaltimer)")
_LOCAL_STORE = re.compile(r"(?:st|atom|red)\b(?!.*\.(?:shared|global))")


def evaluate(run: Machine, node: tree.Asm, scope: Scope) -> Value:
    match _first_opcode(node.template):
        case "trap":
            run.never_returns()
            return NOTHING
        case "exit":
            run.leave("exit")
            return NOTHING
    array = _array_of(run, node, scope)
    operands = [array] * node.outputs if array else []
    operands += [run.evaluate(operand, scope) for _, operand in node.operands[len(operands) :]]
    known = run.primitives.instructions(run, node, operands)
    given = operands[node.outputs :]
    inputs = [*(each.term for each in given), *unfollowed.own_behind(run, given)]
    for each in given if _may_write_a_local(node.template) else ():
        unfollowed.forget_pointees(run, each, inputs)
    varies = _tells_threads_apart(node.template) or any(operands[each].term.varies for each in node.updated)
    if array:
        known, inputs = {}, [array.term, *inputs]
    for position, output in enumerate([array] if array else operands[: node.outputs]):
        if isinstance(output.place, Ref) or aliases.is_within(output.place):
            name = output.place.name if isinstance(output.place, Ref) else "(…)"
            memory.store(run, output, Value(known.get(position) or run.fresh(name, *inputs, varies=varies)))
    return NOTHING


@cache
def _first_opcode(template: str) -> str:
    """Empty if a predicate may skip the first instruction."""
    first = next(iter(ptx.instructions(template)), None)
    return first.opcode if first and not first.predicate else ""


def _array_of(run: Machine, node: tree.Asm, scope: Scope) -> Value | None:
    """The array that many outputs are elements of. To follow an accumulator's one by one costs their square."""
    shared = _shared_array(node) if node.outputs >= _MANY else None
    found = run.evaluate(shared, scope) if shared else None
    is_array = found and (found.type.op == "array" or (found.type is types.UNKNOWN and aliases.is_within(found.place)))
    return found if is_array else None


@lru_cache(maxsize=256)
def _shared_array(node: tree.Asm) -> tree.Node | None:
    """The expression that the outputs have in common."""
    outputs = [_punned(operand) for _, operand in node.operands[: node.outputs]]
    paths = [*map(_steps, outputs)]
    length = next((at for at, steps in enumerate(zip(*paths, strict=False)) if len(set(steps)) > 1), 0)
    shared = outputs[0]
    while length and isinstance(shared, tree.Index | tree.Member) and len(_steps(shared)) > length:
        shared = shared.base if isinstance(shared, tree.Index) else shared.receiver
    return shared if length else None


def _punned(node: tree.Node) -> tree.Node:
    """The `x` of `*(T*)&x` or `(T&)x`, which is how pairs of halves get into a register."""
    match node:
        case tree.Unary(op="*", operand=tree.Cast(operand=tree.Unary(op="&", operand=place))):
            return place
        case tree.Cast(is_reference=True):
            return node.operand
    return node


def _steps(node: tree.Node) -> tuple[object, ...]:
    """A variable's name, and the members and constant indices that follow it. Anything else has none."""
    if isinstance(node, tree.Index) and isinstance(node.index, tree.Literal):
        return (*before, node.index.term) if (before := _steps(node.base)) else ()
    if isinstance(node, tree.Member) and not node.is_arrow:
        return (*before, node.part.name) if (before := _steps(node.receiver)) else ()
    return (node.plain,) if isinstance(node, tree.Name) and node.plain else ()


@cache
def _tells_threads_apart(template: str) -> bool:
    """Whether threads that give the same inputs can get different outputs."""
    return any(
        _OWN_RESULT.match(each.opcode) or any(map(_OWN_REGISTER.match, each.operands))
        for each in ptx.instructions(template)
    )


@cache
def _may_write_a_local(template: str) -> bool:
    return any(_LOCAL_STORE.match(each.opcode) for each in ptx.instructions(template))
