"""Whether a launch has a thread that makes an early load and then fails the test."""

from __future__ import annotations

from typing import NamedTuple

from cutlint.flow import tree
from cutlint.flow.evaluator import Trace
from cutlint.kernel import inputs
from cutlint.kernel.instances import Case
from cutlint.kernel.magnitudes import Setting
from cutlint.values import terms, witness

from .guards import Early


class Overrun(NamedTuple):
    happens: bool
    when: str = ""
    doubt: str = ""


def of(early: Early, trace: Trace, case: Case) -> Overrun:
    """With no launch, or an index that comes from data, the test itself is the evidence."""
    guard = early.guard
    if early.other_test:
        return Overrun(False, doubt="another test of the index comes first, and may keep it in range")
    if early.is_written_anyway:
        return Overrun(False, doubt="all threads write that far into the buffer, so the test may only pick some")
    if early.is_used_anyway:
        return Overrun(False, doubt="the threads that fail the test use the value, so it may only choose their work")
    if guard.bound is None:
        return Overrun(True)
    setting = Setting(early.load.effect, trace, case)
    last, bound = setting.in_the_last_thread(guard.value), setting.bound(guard.bound)
    if not all(witness.is_input(each) or witness.is_fixed(each) for each in last.symbols) or _is_data(last):
        return Overrun(True)
    sizes = {each for each in last.symbols if witness.is_input(each)}
    if sizes and sizes.isdisjoint(bound.symbols):
        return Overrun(False, doubt="the grid is sized by something else than the bound, and so may the buffer be")
    if not sizes and not early.guarded:
        return Overrun(False, doubt="the launch is not sized by the bound, which may only be that of the output")
    if inputs.may_be_padded(setting.bound(early.load.buffer), bound):
        return Overrun(False, doubt="the host rounds the size of the buffer, which may be padded")
    if _is_a_global_array(early):
        return Overrun(False, doubt="the array is declared with a size of its own, which may hold whole blocks")
    claim = terms.apply(">=" if guard.is_strict else ">", last, bound)
    found = witness.find_for_any_constants(claim, terms.all_of(setting.on_the_inputs))
    when = f": it is out of range with {inputs.listed(found.inputs)}" if found and found.inputs else ""
    return Overrun(found is not None, when)


def _is_a_global_array(early: Early) -> bool:
    declaration = getattr(early.load.buffer, "key", None)
    return isinstance(declaration, tree.Variable) and declaration.item is not None and not declaration.is_shared


def _is_data(term: terms.Term) -> bool:
    return any(each.is_loaded for each in term.symbols)
