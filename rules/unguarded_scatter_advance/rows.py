"""Which of a class's steps go from row to row, and in which modes they must not be taken."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from cutlint.cxx.pointers import classes_reading, index_arrays, words_stored_in
from cutlint.flow.effects import GUESSED, Invocation
from cutlint.flow.evaluator import THIS
from cutlint.kernel import methods
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source, remembered
from cutlint.values import terms
from cutlint.values.substitution import Binding
from cutlint.values.terms import Symbol, Term

from .amounts import Amount, factors_in
from .modes import Mode, lookups_in, members_in, modes_in, widest
from .steps import Step, steps_in

_STRIDE_NAME = re.compile(r"(?i)stride(?!d)|pitch|^ld")
_ACROSS_A_ROW = re.compile(r"(?i)col|contig")


class RowStep(NamedTuple):
    """A step from row to row, the indexed modes in which it is taken, and the pointer's other steps."""

    step: Step
    missing: list[Mode]
    siblings: list[Step]
    doubt: str  # why it may be right all the same


def row_steps(source: Source) -> Iterator[RowStep]:
    arrays = {each for each in index_arrays(source) if not _STRIDE_NAME.search(each)}
    for block in dict.fromkeys(each for array in sorted(arrays) for each in classes_reading(source, array)):
        yield from _Class(source, block, arrays).row_steps()


class _Class:
    def __init__(self, source: Source, block: Block, arrays: set[str]) -> None:
        self._source, self._block, self._arrays = source, block, arrays
        self.memo: dict[Hashable, Any] = {}
        self._traces = traces = methods.runs_of(source, block, "addresses")
        self._all_modes = [mode for trace in traces for mode in modes_in(trace, arrays)]
        self._steps: dict[Symbol, list[Step]] = {}
        for step in steps_in(traces) if self._all_modes else []:
            self._steps.setdefault(step.pointer, []).append(step)
        self._modes = {pointer: self._modes_of(pointer, steps) for pointer, steps in self._steps.items()}
        self._strides = frozenset(member for mode in self._all_modes for member in mode.strides)
        self._row_members = self._strides | self._guarded_amounts()

    def _modes_of(self, pointer: Symbol, steps: list[Step]) -> list[Mode]:
        """Where it is not seen what an index is added to, a step with the guard shows which pointer is meant."""
        if any(self._has_an_index(step) and not step.is_on_copy for step in steps):
            return []  # it seeks, as to the start of a sequence, and is stepped from there
        if any(mode.pointer for mode in self._all_modes):
            return [mode for mode in self._all_modes if mode.pointer is pointer]
        return [mode for mode in widest(self._all_modes) if any(step.avoids(mode) for step in steps)]

    def _guarded_amounts(self) -> set[Symbol]:
        found: set[Symbol] = set()
        for pointer, steps in self._steps.items():
            modes = widest(self._modes[pointer])
            amounts = [members_in(step.advance.amount) for step in steps if any(map(step.avoids, modes))]
            found.update(*(members for members in amounts if len(members) == 1))
        return found

    def row_steps(self) -> Iterator[RowStep]:
        for steps in self._steps.values():
            for step in steps:
                if (modes := self._modes_at(step)) and self._moves_by_rows(step):
                    missing = [each for each in modes if not (step.avoids(each) or self._keeps_its_row(step, each))]
                    siblings = [each for each in steps if each.span != step.span]
                    yield RowStep(step, missing, siblings, self._doubt(step, missing) if missing else "")

    @cached_property
    def _constructed(self) -> list[Term]:
        return [each.this for each in methods.runs_of(self._source, self._block, "addresses", constructors=True)]

    @remembered
    def _forms(self, step: Step) -> list[Amount]:
        """An amount as it is written, as the class's constructors compute it, and as its parameter objects' do."""
        amount, source = step.advance.amount, self._source
        holders = dict.fromkeys(each.base for each in terms.symbols_in(amount) if each.base and each.base.base is THIS)
        values: list[dict[Term, Term]] = [{}]
        values += [{THIS: each} for each in self._constructed]
        values += [{each: made} for each in holders for made in methods.as_constructed(source, step.trace, each)]
        bindings = map(Binding, values)
        return [Amount(bind(amount), frozenset(terms.symbols_in(*map(bind, self._strides)))) for bind in bindings]

    def _keeps_its_row(self, step: Step, mode: Mode) -> bool:
        condition = terms.apply("&&", step.guard, mode.condition)
        return any(each.loses_the_stride(condition) for each in self._forms(step))

    def _modes_at(self, step: Step) -> list[Mode]:
        """A copy matters only to the modes that add an index to it, or that another of its steps avoids."""
        modes = [each for each in self._modes[step.pointer] if each.is_known_in(step.trace)]
        if not step.is_on_copy:
            return widest(modes)
        alike = [each for each in self._steps[step.pointer] if each.advance.variable == step.advance.variable]
        avoided = [mode for mode in widest(modes) if any(each.avoids(mode) for each in alike)]
        return widest([*filter(step.feeds, modes), *avoided])

    def _doubt(self, step: Step, missing: list[Mode]) -> str:
        calls = (each for trace in self._traces for each in trace.of(Invocation) if not each.entered)
        if step.advance.is_guess or any(each.function is step.trace.function for c in calls for each, _ in c.reached):
            return GUESSED
        stored = [words_stored_in(self._source, each.step) for each in members_in(step.advance.amount)]
        if all(any(mode.names & words for words in stored) for mode in missing):
            return "the amount is computed from the flag"
        if all(map(step.may_be_taken_off, missing)):
            return "the indexed address subtracts a row, so the step may be meant for both modes"
        if all(self._may_pass_a_matrix(step, mode) for mode in missing):
            return "the index's subscript is not seen to move too, so this may be the step to another matrix"
        if not step.is_on_copy and all(self._may_be_relative(step, mode) for mode in missing):
            return "the other mode adds a row too, so the step may be meant for both"
        return ""

    def _may_pass_a_matrix(self, step: Step, mode: Mode) -> bool:
        """A row counts twice only if the subscript moves too. Failing that, the amount has to show that it is rows."""
        if step.is_on_copy or (step.advance.loops and any(each.trace is step.trace for each in self._all_modes)):
            return False
        counters = members_in(*(each.read.offset for each in self._all_modes))
        counts = Amount(step.advance.amount, self._strides).counts
        elsewhere = [each for each in self._steps[step.pointer] if each.trace is not step.trace]
        guarded = [each.advance.amount for each in elsewhere if each.avoids(mode)]
        if any(map(step.moves, counters)) or not counts.isdisjoint([*counters, *terms.symbols_in(*guarded)]):
            return False
        if not counters:  # the caller gives the subscript, and is taken to move it along with a tile
            return bool(factors_in(step.advance.amount))
        return not any(each.is_plain for each in self._forms(step))

    def _may_be_relative(self, step: Step, mode: Mode) -> bool:
        """Not if the index array moves on as well, or if another step has the guard."""
        is_alone = mode.replaces_a_row and mode.lookup not in self._steps
        return is_alone and not any(each.avoids(mode) for each in self._steps[step.pointer])

    def _has_an_index(self, step: Step) -> bool:
        """From this step, or from earlier in the method."""
        return bool(lookups_in(step.advance.after, self._arrays))

    def _moves_by_rows(self, step: Step) -> bool:
        members = () if self._has_an_index(step) else members_in(step.advance.amount)
        return any(map(self._is_for_rows, members))

    def _is_for_rows(self, member: Symbol) -> bool:
        if member in self._row_members:
            return True
        if _ACROSS_A_ROW.search(member.step) or not member.step.isidentifier():
            return False
        strides = {each.step.strip("_") for each in self._row_members}
        made_from = words_stored_in(self._source, member.step)
        if any(word.strip("_") in strides or _STRIDE_NAME.search(word) for word in made_from):
            return True
        is_beside = member.base is not THIS and any(member.base is other.base for other in self._row_members)
        return is_beside and made_from <= {member.step}
