"""What the evaluator computes with: values, the variables that hold them, and the path that control has taken."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from cutlint.cxx import types
from cutlint.flow import tree
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import FALSE, TRUE, Const, Term, negate, select

UNION_BYTES = "<union>"  # the member that stands for the bytes which a union's members share
_MOST_LATEST = 64  # conditions that a step has a set of its own for


class Named(NamedTuple):
    """A named constant that a value is counted from."""

    declaration: tree.Declaration
    value: int

    @property
    def is_enumerator(self) -> bool:
        return isinstance(self.declaration, tree.Enumerator)


class Passed(NamedTuple):
    """The outermost call at which a value was an argument, with at most a constant added to it since."""

    call: Span
    argument: Span
    term: Term


class Origin(NamedTuple):
    """Where an integer comes from. It lets a finding stand where the user wrote the number, and not in a wrapper."""

    names: tuple[Named, ...] = ()  # several after `?:`
    definitions: tuple[Span, ...] = ()
    passed: Passed | None = None


NO_ORIGIN = Origin()


@dataclass(slots=True, eq=False)
class Value:
    """What an expression gives. `place` is the variable or the address that it was read from."""

    term: Term
    type: Term = types.UNKNOWN
    place: Ref | Term | None = None
    origin: Origin = NO_ORIGIN
    items: list[Value] | None = None  # of a braced list or a pack; a function's template arguments
    variable: tree.Variable | None = None  # that a scope has it under
    load: int | None = None  # which of the run's effects has read it from memory

    @property
    def address(self) -> Term | None:
        """Its place, if that is in memory and in no local variable."""
        return self.place if isinstance(self.place, Term) and self.place.op != "within" else None


class ReferenceType(Value):
    """An alias for `T&`. Its term is `T`, since the evaluator's types have no references."""

    __slots__ = ()


@lru_cache(maxsize=16)
def _union(first: frozenset[Term], second: frozenset[Term]) -> frozenset[Term]:
    return first | second


class Step:
    """One condition on the way to a place. An "exit" step is the condition of not having left earlier."""

    __slots__ = ("_earlier", "_latest", "condition", "kind", "parent", "span")
    _earlier: frozenset[Term]  # shared with many other steps, or a long path would cost the square of its length
    _latest: frozenset[Term]

    def __init__(
        self, parent: Step | None, condition: Term, kind: Literal["branch", "loop", "exit"], span: Span | None
    ) -> None:
        self.parent, self.condition, self.kind, self.span = parent, condition, kind, span
        if parent is None:
            self._earlier = self._latest = frozenset()
        elif len(parent._latest) < _MOST_LATEST:
            self._earlier, self._latest = parent._earlier, parent._latest.union(terms.conjuncts(condition))
        else:
            self._earlier, self._latest = parent.known, frozenset(terms.conjuncts(condition))

    @property
    def known(self) -> frozenset[Term]:
        """The conditions that hold here."""
        return _union(self._earlier, self._latest) if self._earlier else self._latest

    def steps(self, since: Step | None = None) -> list[Step]:
        """The steps from the start, or from an earlier one, to here."""
        found, step = [], self
        while step.parent and step is not since:
            found.append(step)
            step = step.parent
        return found[::-1]

    def guard(self, since: Step | None = None) -> Term:
        return terms.all_of([step.condition for step in self.steps(since)])

    def decide(self, condition: Term, depth: int = 3) -> Term:
        """A condition as true or false if this path settles it, else as it is."""
        if isinstance(condition, Const):
            return condition
        if condition in self._latest or condition in self._earlier:
            return TRUE
        if (opposite := condition.negated or negate(condition)) in self._latest or opposite in self._earlier:
            return FALSE
        if depth and self.parent and condition.op in ("&&", "||"):
            left, right = condition.args
            return terms.rebuilt(condition, (self.decide(left, depth - 1), self.decide(right, depth - 1)))
        return condition

    def settled(self, term: Term) -> Term:
        while term.op == "select" and isinstance(test := self.decide(term.args[0]), Const):
            term = term.args[1 if test.value else 2]
        return term


START = Step(None, TRUE, "branch", None)


@dataclass(slots=True, eq=False)
class Cell:
    """A variable. A write that only some paths make leaves a `select` in it."""

    term: Term
    born: Step
    serial: int
    declaration: tree.Declaration | None = None
    type: Term = types.UNKNOWN
    is_local: bool = True  # False for what a reference parameter or `this` stands for when no caller is known
    origins: dict[tuple[str, ...], Origin] = field(default_factory=dict)


class Ref(NamedTuple):
    """A variable, or a member of it."""

    cell: Cell
    path: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        written = (each for each in self.path if each != UNION_BYTES)
        return ".".join([*([self.cell.declaration.name] if self.cell.declaration else []), *written]) or "a value"

    def part(self, name: str) -> Ref:
        return Ref(self.cell, (*self.path, name))

    def wholes(self) -> Iterator[Ref]:
        """Itself, and what it is a member of."""
        return (Ref(self.cell, self.path[:length]) for length in range(len(self.path) + 1))


def written(whole: Term, path: tuple[str, ...], conditions: list[Term], new: Term) -> Term:
    """An object after a write to one of its members that happens only if all the conditions hold."""
    if path:
        return terms.with_member(whole, path[0], written(terms.member(whole, path[0]), path[1:], conditions, new))
    if not conditions:
        return new
    test, rest = conditions[0], conditions[1:]
    if whole.op == "select" and whole.args[0] is test:
        return select(test, written(whole.args[1], (), rest, new), whole.args[2])
    if whole.op == "select" and whole.args[0] is negate(test):
        return select(whole.args[0], whole.args[1], written(whole.args[2], (), rest, new))
    return select(test, written(whole, (), rest, new), whole)


def either_origin(first: Origin, second: Origin) -> Origin:
    if first is NO_ORIGIN or second is NO_ORIGIN:
        return second if first is NO_ORIGIN else first
    names = tuple(dict.fromkeys(first.names + second.names))[:8]
    definitions = tuple(dict.fromkeys(first.definitions + second.definitions))[:8]
    return Origin(names, definitions, first.passed if first.passed == second.passed else None)
