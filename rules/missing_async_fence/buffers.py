"""Which buffer in shared memory an effect is about."""

from __future__ import annotations

from cutlint.api import Effect
from cutlint.flow import memory
from cutlint.flow.effects import Access
from cutlint.kernel.effects import BulkCopy, MBarrier
from cutlint.values import terms, witness
from cutlint.values.terms import Symbol, Term

_VIEWS_ITS_ARGUMENT = ("partition_S", "partition_D", "retile")


def buffers_of(effect: Effect) -> set[object]:
    return {buffer for each in _operands(effect) for buffer in _viewed(each, 24)}


def _operands(effect: Effect) -> list[Term]:
    if isinstance(effect, BulkCopy):
        return effect.operands
    if isinstance(effect, MBarrier):
        return [effect.address]
    return [effect.pointer] if isinstance(effect, Access) else []


def _viewed(term: Term, depth: int) -> set[object]:
    """The variable or member that a pointer, an element or a CuTe tensor is a view of."""
    base, offset = memory.split(term)
    if not depth or not base.symbols:
        return set()
    if base.op == "select":
        return _viewed(base.args[1], depth - 1) | _viewed(base.args[2], depth - 1)
    if not isinstance(base, Symbol) or base.is_a("carried") or base.is_a("whole"):
        inner = base.inputs if isinstance(base, Symbol) else base.args
        return (
            {(each, _fixed_part(offset)) if base.op == "&" else each for each in _viewed(inner[0], depth - 1)}
            if inner
            else set()
        )
    if base.key == "dynamic":  # two buffers from one pool are still two buffers
        return {(base.key, _fixed_part(offset))}
    if base.base and base.step.isdigit() and base.base.name == "tma_partition()":
        return {each for view in base.base.inputs[-2:] for each in _viewed(view, depth - 1)}
    if base.base and base.step.isidentifier():
        return {(each, base.step) for each in _viewed(base.base, depth - 1)}
    if base.base and not (base.step.startswith(_VIEWS_ITS_ARGUMENT) and base.inputs):
        is_pooled = base.base.key == "dynamic" and base.step == "[]"
        return _viewed(terms.apply("+", base.base, base.inputs[0]) if is_pooled else base.base, depth - 1)
    return _viewed(base.inputs[0], depth - 1) if base.inputs and base.name.endswith("()") else {base}


def _fixed_part(offset: Term) -> frozenset[Term]:
    return frozenset(each for each in terms.addends(offset) if witness.is_fixed(each) and each is not terms.ZERO)
