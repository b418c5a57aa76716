"""Runs a loop once, for any one of its trips. A counter becomes a term; what else the loop changes, a symbol."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from cutlint.cxx import types
from cutlint.flow import arithmetic, branches, divergence, tree
from cutlint.flow.carried import Carried
from cutlint.flow.effects import Effect, Repetition, Trips
from cutlint.flow.machine import Machine, Mark
from cutlint.flow.scopes import Scope
from cutlint.flow.store import START, Ref, Step, Value
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import substitute
from cutlint.values.terms import ONE, TRUE, ZERO, Const, Symbol, Term, apply
from cutlint.values.witness import is_fixed

_MOST_UNROLLED = 1024
_MOST_PASSES = 6
_LONG = 1500  # bytes


class _Counter(NamedTuple):
    first: Term
    step: Term
    value: Term


def execute(run: Machine, loop: tree.Loop, scope: Scope) -> None:
    if loop.condition and isinstance(loop.condition, tree.Literal) and loop.condition.term is ZERO:
        _once(run, loop, scope)
    elif not (_may_unroll(run, loop) and _unrolled(run, loop, scope)):
        _summarised(run, loop, scope)


def _may_unroll(run: Machine, loop: tree.Loop) -> bool:
    """A run for widths meets all of a file's host code, whose loops may fill whole images."""
    if isinstance(loop.condition, tree.Ends):
        return False
    return run.frame.function.is_constexpr or (loop.is_arithmetic and not run.notes_widths)


def _body(run: Machine, loop: tree.Loop, scope: Scope, *ending: str) -> list[tuple[str, Step]]:
    """Run the body, and join the paths that end a trip. Returns the other ways out."""
    base, earlier = run.path, len(run.exits)
    run.execute(loop.body, scope)
    exits = run.exits[earlier:]
    others = [each for each in exits if each[0] not in ending]
    ends = [run.path, *(path for kind, path in exits if kind in ending)]
    run.path = branches.joined(base, ends, loop.span) if others else base
    run.exits[earlier:] = [each for each in others if each[0] != "break"]
    return others


def _once(run: Machine, loop: tree.Loop, scope: Scope) -> None:
    """`do { } while (0)`."""
    if not loop.tests_first:
        _body(run, loop, scope, "continue", "break")


def _unrolled(run: Machine, loop: tree.Loop, scope: Scope) -> bool:
    """Run a loop trip by trip, as a `constexpr` function needs. It is undone if a condition is not constant."""
    mark, exits = run.mark(), len(run.exits)
    for trip in range(_MOST_UNROLLED):
        test = _condition(run, loop, scope) if trip or loop.tests_first else TRUE
        if test is ZERO:
            return True
        left = _body(run, loop, scope, "continue") if test is TRUE else []
        if test is not TRUE or any(path is not mark.path for _, path in left):
            break
        if left:
            run.path = mark.path if left[0][0] == "break" else None
            return True
        for update in loop.update:
            run.evaluate(update, scope)
    run.go_back(mark)
    del run.exits[exits:]
    return False


def _condition(run: Machine, loop: tree.Loop, scope: Scope) -> Term:
    return branches.decided(run, run.evaluate(loop.condition, scope).term) if loop.condition else TRUE


def _summarised(run: Machine, loop: tree.Loop, scope: Scope) -> None:
    """Which variables a trip changes shows only by running it, so it is run again until no other turns up.

    A long loop is first run without the calls that can change nothing, which is far quicker.
    """
    was_scouting = run.is_scouting
    scouts = loop not in run.carried and not was_scouting and loop.span.end - loop.span.start > _LONG
    guess = _Guess(run, loop, scope)
    mark, exits = run.mark(), len(run.exits)
    for passes_left in reversed(range(_MOST_PASSES)):
        run.is_scouting = was_scouting or scouts
        trip = _Trip(run, loop, scope, guess)
        run.is_scouting = was_scouting
        fresh = guess.add(run.changed_since(mark))
        is_right = guess.check_counters(trip) and not fresh and not scouts
        if is_right and run.is_device and not was_scouting:
            is_right = guess.check_divergence(trip, run.effects[mark.effects :])
        if is_right or was_scouting or not passes_left:
            break
        scouts = False
        run.go_back(mark)
        del run.exits[exits:]
    trip.finish(mark)
    for ref in fresh if not passes_left else []:
        run.forget(ref)


class _Guess:
    """Which variables a trip changes, and which of those only count trips. It starts from the earlier visits."""

    def __init__(self, run: Machine, loop: tree.Loop, scope: Scope) -> None:
        self._scope, self._learnt = scope, run.carried.get(loop) or run.carried.setdefault(loop, Carried())
        named = [each.place for each in map(scope.local, loop.assigned) if each and isinstance(each.place, Ref)]
        self.changed = dict.fromkeys([*named, *self._learnt.expected(scope, run.cells)])
        self._counters = _counting(loop, scope)
        self._doubted = [ref for ref, (update, _) in self._counters.items() if update in self._learnt.miscounted]
        self._left_out = set(self._doubted)
        self.divergent: set[Ref] = set()

    @property
    def counting(self) -> dict[Ref, tuple[tree.Assign, Term]]:
        return {ref: each for ref, each in self._counters.items() if ref not in self._left_out}

    def add(self, written: list[Ref]) -> list[Ref]:
        """Returns those that are new."""
        fresh = [ref for ref in written if ref not in self.changed and self.changed.keys().isdisjoint(ref.wholes())]
        self.changed |= dict.fromkeys(fresh)
        self._learnt.learn(fresh, self._scope)
        return fresh

    def check_counters(self, trip: _Trip) -> bool:
        """Whether the trip had the right ones. A counter that another caller's body changed may be a true one here."""
        wrong = {*trip.miscounted, *filter(trip.keeps, self._doubted)}
        self._learnt.miscounted.update(self._counters[ref][0] for ref in trip.miscounted)
        self._left_out, self._doubted = self._left_out ^ wrong, []
        return not wrong

    def check_divergence(self, trip: _Trip, effects: list[Effect]) -> bool:
        """Whether no test took a variable for the same in all threads, though it is that only on the first trip."""
        tested = divergence.behind(trip.trips, divergence.uniform_tests(trip.trips, effects))
        wrong = {ref for ref, symbol in trip.carried.items() if symbol in tested and not symbol.varies}
        self.divergent |= wrong
        return not wrong


def _counting(loop: tree.Loop, scope: Scope) -> dict[Ref, tuple[tree.Assign, Term]]:
    found = {}
    for update in loop.update:
        if isinstance(update, tree.Assign) and update.op in ("+", "-") and isinstance(update.target, tree.Name):
            variable = scope.local(update.target.parts[-1].name)
            if variable and isinstance(variable.place, Ref) and variable.type.op not in ("class", "builtin"):
                found[variable.place] = update, variable.type
    return found


class _Trip:
    """Any one trip of a loop."""

    def __init__(self, run: Machine, loop: tree.Loop, scope: Scope, guess: _Guess) -> None:
        self.run, self.loop, counting = run, loop, guess.counting
        self.trips = trips = run.loop = Trips(run.path or START, run.loop, counters=counting)
        self.first = {ref: run.read(ref) for ref in guess.changed}
        self.carried = {
            ref: Symbol("unknown", ("carried", trips, ref), ref.name, inputs=(first,))
            for ref, first in self.first.items()
        }
        for ref, symbol in self.carried.items():
            symbol.varies |= ref in guess.divergent
            run.restate(ref, symbol)
        name = next((ref.name for ref in counting), "a loop's trip")
        self.iteration = trips.iteration = Symbol("iteration", trips, name, low=0)
        counters = {ref: found for ref, each in counting.items() if (found := self._counter(ref, *each, scope))}
        mark = run.mark()
        test = _condition(run, loop, scope) if loop.tests_first else TRUE
        self.stepped = run.changed_since(mark)  # by the condition, which runs once more than the body
        self._bound(test, list(counters.values()))
        self.test = trips.test = test
        trips.tested = {ref: run.read(ref) for ref in (*self.first, *self.stepped)}
        self.left: list[tuple[str, Step]] = []
        self.miscounted: list[Ref] = []
        if test is ZERO or (self.iteration.last and isinstance(self.iteration.last, Const) and self._never(test)):
            self.test = ZERO
        else:
            self._run(scope, counters)
        run.loop = trips.outer

    def keeps(self, ref: Ref) -> bool:
        """Whether the body leaves a variable as it is."""
        return self.test is ZERO or self.trips.left.get(ref) is self.carried.get(ref)

    def _never(self, test: Term) -> bool:
        return substitute(test, {self.iteration: ZERO}) is ZERO

    def _counter(self, ref: Ref, update: tree.Assign, of: Term, scope: Scope) -> _Counter | None:
        run = self.run
        mark = run.mark()
        step = run.evaluate(update.value, scope).term
        run.go_back(mark)
        if ref not in self.first or not dependencies(step).isdisjoint(self.carried.values()):
            return None
        moved = arithmetic.binary(
            run, update.op, Value(self.first[ref], of), Value(apply("*", step, self.iteration), types.INT)
        )
        run.restate(ref, moved.term)
        return _Counter(self.first[ref], step if update.op == "+" else apply("-", ZERO, step), moved.term)

    def _bound(self, test: Term, counters: list[_Counter]) -> None:
        """The last trip, if the condition compares a counter with a limit."""
        self.iteration.reaches_last = not self.loop.has_exit
        for first, step, value in counters if test.op in terms.NEGATED else []:
            for op, (mine, limit) in ((test.op, test.args), (terms.MIRRORED[test.op], test.args[::-1])):
                mine = mine.args[0] if mine.op == "unsigned" else mine
                falls = isinstance(step, Const) and step.value < 0
                is_bound = op in ((">", ">=") if falls else ("<", "<=")) or (op == "!=" and step in (ONE, Const(-1)))
                if mine is value and is_bound and self.iteration not in limit.symbols:
                    distance = apply("-", first, limit) if falls else apply("-", limit, first)
                    distance = apply("-", distance, Const(op not in ("<=", ">=")))
                    self.iteration.last = apply("/", distance, apply("-", ZERO, step) if falls else step)

    def _run(self, scope: Scope, counters: dict[Ref, _Counter]) -> None:
        run, loop, trips = self.run, self.loop, self.trips
        base = run.path
        inside = run.path = Step(base, self.test, "loop", loop.condition.span if loop.condition else loop.span)
        self.left = _body(run, loop, scope, "continue")
        trips.leaves = terms.negate(run.path.guard(inside)) if run.path else TRUE
        no_break = [terms.negate(path.guard(inside)) for kind, path in self.left if kind == "break"]
        trips.returns = terms.all_of([trips.leaves, *no_break])
        run.path = inside
        trips.left = {ref: run.read(ref) for ref in trips.tested}
        self.miscounted = [ref for ref, counter in counters.items() if run.read(ref) is not counter.value]
        for update in loop.update:
            run.evaluate(update, scope)
        if not loop.tests_first:
            trips.goes_on = _condition(run, loop, scope)
        trips.following = {ref: run.read(ref) for ref in trips.tested}
        run.path = base

    def finish(self, mark: Mark) -> None:
        run = self.run
        run.effects.append(Repetition(*run.here(self.loop.span), mark.effects, self.trips))
        for ref, first in self.first.items():
            run.restate(ref, first if self.test is ZERO else self._final(ref))
        for ref in self.stepped:
            run.write(ref, self._after(ref, ref.name, run.read(ref)))
        if returns := [path for kind, path in self.left if kind != "break"]:
            stays = self._after(None, "whether the loop returns", *(path.guard(mark.path) for path in returns))
            run.path = Step(run.path, terms.truth(stays), "exit", self.loop.span)

    def _final(self, ref: Ref) -> Term:
        first, carried, last = self.first[ref], self.carried[ref], self.trips.following[ref]
        if last is carried:
            return first
        added = _added(last, {carried: ZERO})
        is_alike = not self.test.varies and not self.left  # every thread makes the same trips
        if added and dependencies(added).isdisjoint(self.carried.values()) and is_alike and _is_data(added):
            return apply("+", first, Term("sum", (added,)))
        return self._after(ref, ref.name, first, last, self.test)

    def _after(self, ref: Ref | None, name: str, *inputs: Term) -> Symbol:
        symbol = Symbol("unknown", ("after", self.trips, ref), name, inputs=inputs)
        symbol.varies = symbol.varies or any(map(self._diverges, (*inputs, *self.trips.ends)))
        return symbol

    def _diverges(self, term: Term) -> bool:
        return self.run.is_device and (term.varies or not term.symbols.isdisjoint(self._divergent))

    @cached_property
    def _divergent(self) -> set[Symbol]:
        trips = self.trips
        values = (*trips.ends, *trips.tested.values(), *trips.following.values())
        return divergence.behind(trips, values)


def _is_data(term: Term) -> bool:
    """Whether no instance and no thread gives it a value. If one did, a sum of it would pass for its one round."""
    return any(each.origin in ("parameter", "member", "unknown") and not is_fixed(each) for each in term.symbols)


def _added(total: Term, done: dict[Term, Term | None]) -> Term | None:
    """What one trip adds to a variable, if adding is all that it does. `done` has 0 for its value before the trip."""
    if total not in done:  # both arms of each branch lead to the same earlier value
        if total.op == "select":
            yes, no = _added(total.args[1], done), _added(total.args[2], done)
            done[total] = terms.select(total.args[0], yes, no) if yes and no else None
        else:
            earlier = _added(total.args[0], done) if total.op == "+" else None
            done[total] = apply("+", earlier, total.args[1]) if earlier else None
    return done[total]
