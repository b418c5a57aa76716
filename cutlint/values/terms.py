"""The one form of a run-time integer or condition. Ranges, guards and witnesses all work on it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Literal

from cutlint.syntax.source import Span

Origin = Literal["parameter", "member", "template", "thread", "launch", "iteration", "build", "unknown"]

_NO_SYMBOLS: frozenset[Symbol] = frozenset()


class Term:
    """An immutable expression. Terms with the same structure are equal."""

    __slots__ = ("_hash", "args", "key", "op", "symbols")

    def __init__(self, op: str, args: tuple[Term, ...] = (), key: Hashable = None) -> None:
        self.op, self.args, self.key = op, args, key
        self._hash = hash((op, args, key))
        self.symbols: frozenset[Symbol] = _NO_SYMBOLS
        for arg in args:
            if not arg.symbols <= self.symbols:
                self.symbols = self.symbols | arg.symbols if self.symbols else arg.symbols

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Term)
            and self._hash == other._hash
            and (self.op, self.key, self.args) == (other.op, other.key, other.args)
        )

    def __repr__(self) -> str:
        if len(self.args) == 2 and not self.op.isalpha():
            return f"({self.args[0]} {self.op} {self.args[1]})"
        return f"{self.op}{self.key or ''}({', '.join(map(repr, self.args))})"


class Const(Term):
    __slots__ = ("value",)

    def __init__(self, value: int) -> None:
        super().__init__("const", key=int(value))
        self.value = int(value)

    def __repr__(self) -> str:
        return str(self.value)


class Symbol(Term):
    """A value that the source does not fix.

    `base` and `step` say which part of another symbol this is. `inputs` are the terms that an opaque value was made
    from. An iteration counts from 0 to `last`, if that is known.
    """

    __slots__ = (
        "base",
        "high",
        "inputs",
        "is_carried",
        "label",
        "last",
        "low",
        "origin",
        "reaches_last",
        "span",
        "step",
    )

    def __init__(
        self,
        origin: Origin,
        key: Hashable,
        label: str,
        span: Span | None = None,
        low: float = -math.inf,
        high: float = math.inf,
        inputs: tuple[Term, ...] = (),
    ) -> None:
        super().__init__(origin, key=key)
        self.origin, self.label, self.span, self.low, self.high, self.inputs = origin, label, span, low, high, inputs
        self.base: Symbol | None = None
        self.step = ""
        self.last: Term | None = None
        self.is_carried = False  # changed in a loop that does not test it; in the first round it is `inputs[0]`
        self.reaches_last = False  # no `break` or `return` can end the loop early
        self.symbols = frozenset([self])

    def __repr__(self) -> str:
        return self.label

    @property
    def root(self) -> Symbol:
        return self.base.root if self.base else self

    def is_a(self, tag: str) -> bool:
        """Whether the key is a tuple that starts with this tag, such as "sizeof"."""
        return isinstance(self.key, tuple) and self.key[0] == tag

    def part(self, step: str, label: str, inputs: tuple[Term, ...] = ()) -> Symbol:
        symbol = Symbol(self.origin, (self, step, inputs), label, self.span, inputs=inputs)
        symbol.base, symbol.step = self, step
        return symbol


TRUE, FALSE = Const(1), Const(0)
ZERO, ONE = FALSE, TRUE
UNSET = Symbol("unknown", "unset", "an uninitialised value")
NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_AXES = {"x": "0", "y": "1", "z": "2"}


def _divide(a: int, b: int) -> int | None:
    return None if b == 0 else a // b if (a < 0) == (b < 0) else -(-a // b)


def _remainder(a: int, b: int) -> int | None:
    return None if b == 0 else a % abs(b) if a >= 0 else -(-a % abs(b))


# None stands for undefined behaviour.
BINARY: dict[str, Callable[[int, int], int | None]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": _divide, "%": _remainder,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "<<": lambda a, b: a << b if 0 <= b < 64 else None, ">>": lambda a, b: a >> b if 0 <= b < 64 else None,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b),
    "min": min, "max": max, "gcd": math.gcd, "unsigned": lambda a, bits: a % (1 << bits),
}  # fmt: skip


def apply(op: str, left: Term, right: Term) -> Term:
    """A binary operation, folded as far as its constants allow."""
    if isinstance(left, Const) and isinstance(right, Const):
        value = BINARY[op](left.value, right.value)
        if value is not None and abs(value) < 2**128:
            return Const(value)
    if op in ("&&", "||"):
        for known, other in ((left, right), (right, left)):
            if isinstance(known, Const):
                return truth(other) if bool(known.value) == (op == "&&") else Const(op == "||")
    if op in ("==", "!=") and right == ZERO and left.op in (*NEGATED, "&&", "||"):
        return left if op == "!=" else negate(left)
    if op in ("*", "&") and ZERO in (left, right):
        return ZERO
    if (right == ZERO and op in ("+", "-", "|", "<<", ">>")) or (right == ONE and op in ("*", "/")):
        return left
    if (left == ZERO and op == "+") or (left == ONE and op == "*"):
        return right
    if op in ("-", *NEGATED) and left == right:
        return Const(op in ("<=", ">=", "=="))
    return Term(op, (left, right))


def truth(term: Term) -> Term:
    """A term as 0 or 1."""
    return term if term.op in (*NEGATED, "&&", "||") else apply("!=", term, ZERO)


def negate(term: Term) -> Term:
    if term.op in NEGATED:
        return Term(NEGATED[term.op], term.args)
    if term.op in ("&&", "||"):
        return apply("||" if term.op == "&&" else "&&", *map(negate, term.args))
    return apply("==", term, ZERO)


def all_of(conditions: list[Term]) -> Term:
    if len(conditions) > 2:  # balanced, so that a long list makes no deep term
        conditions = [all_of(conditions[: len(conditions) // 2]), all_of(conditions[len(conditions) // 2 :])]
    return apply("&&", *[*conditions, TRUE, TRUE][:2])


def conjuncts(condition: Term) -> list[Term]:
    if condition.op == "&&":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition == TRUE else [truth(condition)]


def select(condition: Term, yes: Term, no: Term) -> Term:
    if isinstance(condition, Const):
        return yes if condition.value else no
    if yes == no or UNSET in (yes, no):
        return no if yes == UNSET else yes
    return Term("select", (truth(condition), yes, no))


def with_member(record: Term, name: str, value: Term) -> Term:
    return Term("with", (record, value), name)


def record(values: Mapping[str, Term]) -> Term:
    result: Term = UNSET
    for name, value in values.items():
        result = with_member(result, name, value)
    return result


def member(term: Term, name: str) -> Term:
    """A member of an object, or with a digit for a name, a component of a tuple."""
    while term.op == "with":
        if term.key in (name, _AXES.get(name, name)):
            return term.args[1]
        term = term.args[0]
    if term.op == "select":
        return select(term.args[0], member(term.args[1], name), member(term.args[2], name))
    if term == UNSET:
        return Symbol("unknown", object(), name)
    base = term if isinstance(term, Symbol) else Symbol("unknown", term, "(…)", inputs=(term,))
    return base.part(name, f"{base.label}[{name}]" if name.isdigit() else f"{base.label}.{name}".removeprefix("this."))


def substitute(term: Term, replacements: Mapping[Term, Term]) -> Term:
    """Replace subterms, and fold what that makes constant."""
    done = dict(replacements)
    touched = frozenset().union(*(replaced.symbols for replaced in replacements))

    def visit(current: Term) -> Term:
        if touched.isdisjoint(current.symbols):
            return current
        if current not in done:
            args = tuple(map(visit, current.args))
            if all(new is old for new, old in zip(args, current.args, strict=True)):
                done[current] = current
            elif current.op in BINARY:
                done[current] = apply(current.op, *args)
            else:
                done[current] = select(*args) if current.op == "select" else Term(current.op, args, current.key)
        return done[current]

    return visit(term)


def assuming(term: Term, condition: Term) -> Term:
    """A term with the choices made that a condition settles."""
    facts = conjuncts(condition)
    return substitute(term, {**{negate(fact): FALSE for fact in facts}, **dict.fromkeys(facts, TRUE)})


def subterms(*terms: Term) -> Iterator[Term]:
    """Each distinct subterm, parents first and left to right."""
    seen = set()
    pending = list(reversed(terms))
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            yield term
            pending += reversed(term.args)


def symbols_in(*terms: Term) -> list[Symbol]:
    """The symbols, in an order that is the same in every run."""
    return [term for term in subterms(*terms) if isinstance(term, Symbol)]


def dependencies(term: Term) -> set[Symbol]:
    """A term's symbols, and those that its opaque parts were made from."""
    found: set[Symbol] = set()
    pending = list(term.symbols)
    while pending:
        if (symbol := pending.pop()) not in found:
            found.add(symbol)
            pending += [inner for part in (*symbol.inputs, symbol.base) if part for inner in part.symbols]
    return found
