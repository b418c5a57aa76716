"""How a program uses its variables, which says what values are worth trying."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from cutlint.flow import geometry, traits
from cutlint.flow.effects import Trips
from cutlint.kernel.effects import Barrier
from cutlint.kernel.execution.program import Program
from cutlint.values import terms
from cutlint.values.terms import NEGATED, ONE, WRAPS, ZERO, Const, Symbol, Term
from cutlint.values.witness import is_fixed


def _bare(term: Term) -> Term:
    """An operand without its conversions. An element stands for its array."""
    return _bare(term.args[0]) if term.op in (*WRAPS, "load") else term


class Usage:
    def __init__(self, program: Program) -> None:
        self.program, self._kinds = program, program.variables.kinds
        restate, actions = program.variables, program.actions
        self._conditions = [*dict.fromkeys(each for action in actions for each in program.conditions(action))]
        operands = [restate(each) for action in actions for each in (*action.counts, *action.operands, *action.needs)]
        roots = [*self._conditions, *operands]
        moving = [each for each in terms.symbols_in(*roots) if each in restate.moving]
        self.parts = list(terms.subterms(*roots, *(each for symbol in moving for each in restate.behind(symbol))))
        self.variables = [each for each in self.parts if isinstance(each, Symbol) and each in self._kinds]

    @cached_property
    def controls(self) -> frozenset[Symbol]:
        """The variables that do more than place a barrier."""
        counts = [self.program.variables(each) for action in self.program.actions for each in action.counts]
        return self.program.sources([*self._conditions, *counts])

    @cached_property
    def overloads(self) -> list[Symbol]:
        """The guesses of an overload that decide whether something waits or signals."""
        uses = (each for each in self.program.actions if each.is_essential and not each.initialises)
        return self.program.deciding([each for each in self.variables if each.is_a("overload")], uses)

    @cached_property
    def flags(self) -> frozenset[Symbol]:
        """The variables that are only compared for equality."""
        computing = (each for each in self.parts if each.op not in ("==", "!=", "load", *WRAPS))
        numbers = {_bare(arg) for each in computing for arg in each.args}
        restate = self.program.variables
        numbers |= {_bare(start) for start in restate.behind(*restate.moving & numbers)}
        counts = {self.program.variables(each) for action in self.program.actions for each in action.counts}
        return frozenset(
            each for each in self.variables if each.high == 1 or (each not in numbers and each not in counts)
        )

    @cached_property
    def enumerators(self) -> dict[Symbol, int]:
        """A number of its own for each name that is only compared with, and whose definition was not found."""
        beside_numbers = {
            _bare(e) for test in self.parts if any(isinstance(a, Const) for a in test.args) for e in test.args
        }
        names = [each for each in self.variables if each in self.flags and self._kinds[each] == "constant"]
        numbers = beside_numbers.union(filter(traits.is_size_of_a_type, names))
        return {each: 1000 + at for at, each in enumerate(names) if each not in numbers}

    def provided_for(self, variable: Symbol) -> list[int]:
        """The values that the code's own branches tell apart."""
        found = [*self._named.get(variable, ())]
        is_boolean = variable.high == 1 or (variable in self.flags and found == [0])
        return [0, 1] if is_boolean else sorted(found)

    @cached_property
    def _named(self) -> dict[Term, dict[int, None]]:
        found: dict[Term, dict[int, None]] = {}
        for test in (each for each in self.parts if each.op in NEGATED):
            for one, other in (test.args, test.args[::-1]):
                number = other.value if isinstance(other, Const) else self.enumerators.get(other)  # type: ignore[call-overload]
                if number is not None and test.op in ("==", "!="):
                    found.setdefault(_bare(one), {})[number] = None
                elif other is ONE and one is test.args[0] and test.op in (">", "<="):
                    found.setdefault(_bare(one), {}).update({1: None, 2: None})
        return found

    @cached_property
    def tested_for_zero(self) -> list[Symbol]:
        """The run-time numbers for which a branch, and not just a loop, asks whether there is nothing to do."""
        steps = {
            step: None for each in self.program.actions for step in each.effect.path.steps() if step.kind != "loop"
        }
        tests = terms.subterms(*(self.program.variables(step.condition) for step in steps))
        amounts = [each.args[0] for each in tests if each.op in NEGATED and each.args[1] is ZERO]
        plain = [each for each in amounts if not any(part.op in ("%", "&") for part in terms.subterms(each))]
        found = {symbol for each in plain for symbol in outside_subscripts(each)}
        return [each for each in self.sizes if each in found and self._kinds[each] == "input"]

    @cached_property
    def stages(self) -> frozenset[Symbol]:
        """The variables that say how many barriers there are."""
        loops = [each for each in self.program.loops if each.initialises]
        return self.program.sources([test for each in loops for test in self.program.tests(each.trips)])

    @cached_property
    def sizes(self) -> list[Symbol]:
        """The run-time numbers that decide what is done."""
        found = self.controls - self.flags - self.stages - self.threads - set(geometry.GRID_SIZE.values())
        return [each for each in self.variables if each in found and self._kinds[each] in ("input", "guess")]

    @cached_property
    def extents(self) -> list[Symbol]:
        """The template arguments that are sizes of the problem, as a kernel that is compiled for one shape has them."""
        program = self.program
        divisors = program.sources([e.args[1] for e in self.parts if e.op in ("/", "%") and is_fixed(e.args[1])])
        counts = program.sources([program.variables(count) for each in program.actions for count in each.counts])
        tested = program.sources([test for each in self._loops for test in program.tests(each)])
        found = tested - divisors - counts - self.flags - self.stages
        return [each for each in self.variables if each in found and self._kinds[each] == "parameter"]

    @cached_property
    def _loops(self) -> list[Trips]:
        return [each.trips for each in self.program.loops if each.is_essential and not each.initialises]

    @cached_property
    def lengths(self) -> dict[Trips, frozenset[Symbol]]:
        """The loops that can be made longer, with the variables that may do it or that lead to the loop."""
        program, free = self.program, {*self.sizes, *self.extents}
        return {
            loop: program.sources([*program.tests(loop), program.variables(loop.path.guard())]) & free
            for loop in self._loops
            if program.sources(program.tests(loop)) & free
        }

    @cached_property
    def thread_counts(self) -> list[Term]:
        named = [each for each in self.program.actions if isinstance(each.effect, Barrier)]
        return [self.program.variables(count) for each in named for count in each.counts]

    @cached_property
    def threads(self) -> frozenset[Symbol]:
        return self.program.sources(self.thread_counts)

    @cached_property
    def offsets(self) -> frozenset[Symbol]:
        """The arrays of which one element is subtracted from another, or compared with it."""
        pairs = ([*map(self._loads, each.args)] for each in self.parts if each.op in ("-", "<", "<=", ">", ">="))
        found = {
            a.args[0] for left, right in pairs for a in left for b in right if a is not b and a.args[0] is b.args[0]
        }
        return frozenset(each for each in self.variables if each in found)

    def _loads(self, term: Term) -> list[Term]:
        """The elements that a sum has, where its loops start."""
        variables = self.program.variables
        if isinstance(term, Symbol):
            return self._loads(variables.first(term)) if term in variables.moving and term.root.inputs else []
        if term.op in ("+", *WRAPS):
            return [each for arg in term.args for each in self._loads(arg)]
        return [term] if term.op == "load" else []


def outside_subscripts(term: Term) -> Iterator[Symbol]:
    seen, pending = set(), [term]
    while pending:
        if (each := pending.pop()) not in seen:
            seen.add(each)
            pending += each.args[: 1 if each.op == "load" else None]
            if isinstance(each, Symbol):
                yield each
