"""Which copies use a tensor map that the kernel changes."""

from __future__ import annotations

from cutlint.flow.effects import next_value
from cutlint.kernel.effects import BulkCopy, MapUpdate
from cutlint.kernel.order.ways import Order
from cutlint.values.terms import Symbol, Term, unwrapped


def users(order: Order, update: MapUpdate) -> list[BulkCopy]:
    address = unwrapped(update.address)
    copies = [each for each in order.of(BulkCopy) if not each.excludes(update)]
    return [each for each in copies if any(address in _choices(operand) for operand in each.remote)]


def _choices(operand: Term, depth: int = 6) -> set[Term]:
    """What a pointer may be, on any trip of the loops that set it."""
    operand = unwrapped(operand)
    inner: tuple[Term | None, ...] = operand.args[1:] if operand.op == "select" else ()
    if isinstance(operand, Symbol) and operand.is_a("carried"):
        inner = (*operand.inputs, next_value(operand))
    return {operand}.union(*(_choices(each, depth - 1) for each in inner if each and depth))
