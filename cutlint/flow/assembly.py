"""Runs an `asm` statement, and gives its outputs their values."""

from __future__ import annotations

import re
from functools import cache

from cutlint.flow import aliases, memory, tree, unfollowed
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Scope
from cutlint.flow.store import Ref, Value
from cutlint.syntax import ptx

_OWN_RESULT = re.compile(r"(?:atom|activemask|ldmatrix|tcgen05\.ld|wgmma\.mma_async)\.")
_OWN_REGISTER = re.compile(r"%+(?:tid|laneid|lanemask_|warpid|clock|globaltimer)")
_LOCAL_STORE = re.compile(r"(?:st|atom|red)\b(?!.*\.(?:shared|global))")


def evaluate(run: Machine, node: tree.Asm, scope: Scope) -> Value:
    operands = [run.evaluate(operand, scope) for _, operand in node.operands]
    known = run.primitives.instructions(run, node, operands)
    given = operands[node.outputs :]
    inputs = [*(each.term for each in given), *unfollowed.own_behind(run, given)]
    for each in given if _may_write_a_local(node.template) else ():
        unfollowed.forget_pointees(run, each, inputs)
    varies = _tells_threads_apart(node.template) or any(operands[each].term.varies for each in node.updated)
    for position, output in enumerate(operands[: node.outputs]):
        if isinstance(output.place, Ref) or aliases.is_within(output.place):
            name = output.place.name if isinstance(output.place, Ref) else "(…)"
            memory.store(run, output, Value(known.get(position) or run.fresh(name, *inputs, varies=varies)))
    return NOTHING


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
