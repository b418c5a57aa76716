"""The one form of a run-time integer or condition. Ranges, guards and witnesses all work on it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any, Literal, Self
from weakref import ref

Origin = Literal["parameter", "member", "template", "thread", "launch", "iteration", "build", "shared", "unknown"]

_NO_SYMBOLS: frozenset[Symbol] = frozenset()
_MADE: dict[Hashable, ref[Any]] = {}  # a `WeakValueDictionary` would double the cost of making a term
_sweep_at = 2**16
FRESH = ("changed", None)  # the key of a symbol that is like no other, and so needs no place in that table
_MOST_SPELLED = 4  # members of one object
_MOST_KEPT = 512  # symbols of an operand that nobody asked about


def _made(identity: Hashable, kind: type[Any]) -> Any:
    """A new object in the table. Now and then the entries of those that nothing uses any more are swept out."""
    global _sweep_at
    if len(_MADE) > _sweep_at:
        newest_first = list(_MADE)
        while newest_first:  # a key holds the term's operands, which are older
            if _MADE[key := newest_first.pop()]() is None:
                del _MADE[key]
        _sweep_at = 2**16 + 2 * len(_MADE)
    made = object.__new__(kind)
    _MADE[identity] = ref(made)
    return made


def _symbols_of(args: tuple[Term, ...]) -> frozenset[Symbol]:
    """A term shares the set of an operand that has them all."""
    found = _NO_SYMBOLS
    for arg in args:
        if not (own := arg.symbols) <= found:
            found = own if found <= own else _shared(found | own)
    return found


def _gathered(term: Term) -> frozenset[Symbol]:
    """Leaves no set with the operands: those of a long chain would take the square of its length.

    Unlike `subterms`, it stops at an operand that has its set.
    """
    found: set[Symbol] = set()
    seen, pending = {term}, [term]
    while pending:
        if (each := pending.pop())._symbols is None and each.args:
            pending += set(each.args) - seen
            seen.update(each.args)
        else:
            found |= each.symbols
    return frozenset(found)


@lru_cache(maxsize=4096)
def _shared(symbols: frozenset[Symbol]) -> frozenset[Symbol]:
    """An equal set from before. Each case of a kernel makes the same ones again."""
    return symbols


class Term:
    """An immutable expression. Terms with the same structure are one object, so comparing them costs nothing.

    `varies` is the one test for "depends on the thread": the index is in the term, or went into one of its symbols.
    """

    __slots__ = ("__weakref__", "_symbols", "args", "has_symbols", "key", "negated", "op", "usual", "varies")
    op: str
    args: tuple[Term, ...]
    key: Any
    has_symbols: bool
    varies: bool
    negated: Term | None
    usual: Any  # kept by `ranges.usual`, and unset until then
    _symbols: frozenset[Symbol] | None

    def __new__(cls, op: str, args: tuple[Term, ...] = (), key: Hashable = None) -> Self:
        known = _MADE.get(identity := (op, args, key))
        term: Self = known and known()  # type: ignore[assignment]
        if term is None:
            term = _made(identity, cls)
            term.op, term.args, term.key, term.negated = op, args, key, None
            term.has_symbols, term.varies, term._symbols = False, False, _NO_SYMBOLS
            for arg in args:
                if arg.has_symbols:
                    term.has_symbols, term.varies, term._symbols = True, term.varies or arg.varies, None
        return term

    @property
    def symbols(self) -> frozenset[Symbol]:
        """Most terms are never asked, and these sets would take a third of a large kernel's memory."""
        if self._symbols is not None:
            return self._symbols
        pending = [self]
        while self._symbols is None:
            term = pending[-1]
            if missing := [each for each in term.args if each._symbols is None]:
                pending += missing
            elif pending.pop()._symbols is None:
                term._symbols = frozenset([term]) if isinstance(term, Symbol) else _symbols_of(term.args)
                if pending and len(term._symbols) > _MOST_KEPT:
                    self._symbols = _gathered(self)
        return self._symbols

    def __repr__(self) -> str:
        return spelled(self, 4).removeprefix("(").removesuffix(")") if self.op in BINARY else spelled(self, 4)


class Const(Term):
    __slots__ = ("value",)
    value: int

    def __new__(cls, value: int) -> Const:
        return _constant(value)


@cache
def _constant(value: int) -> Const:
    constant = Term.__new__(Const, "const", (), int(value))
    constant.value = int(value)
    return constant


class Symbol(Term):
    """A value that the source does not fix.

    `base` and `step` say which part of another symbol this is. `inputs` are the terms that an opaque value was made
    from. An iteration counts from 0 to `last`, if that is known.
    """

    __slots__ = ("base", "high", "inputs", "last", "low", "made_from", "name", "origin", "reaches_last", "step")
    origin: Origin
    name: str
    low: float
    high: float
    inputs: tuple[Term, ...]
    made_from: frozenset[Symbol] | None  # the symbols of its inputs and its base, once they are asked for
    base: Symbol | None
    step: str
    last: Term | None
    reaches_last: bool  # no `break` or `return` can end the loop early

    def __new__(
        cls,
        origin: Origin,
        key: Hashable,
        name: str,
        low: float = -math.inf,
        high: float = math.inf,
        inputs: tuple[Term, ...] = (),
    ) -> Symbol:
        identity = None if key is FRESH else (origin, key, name, low, high, inputs)
        known = _MADE.get(identity)
        symbol: Symbol = known and known()  # type: ignore[assignment]
        if symbol is None:
            symbol = _made(identity, cls) if identity else object.__new__(cls)
            symbol.op, symbol.args, symbol.key, symbol.negated = origin, (), key, None
            symbol.origin, symbol.name, symbol.low, symbol.high, symbol.inputs = origin, name, low, high, inputs
            symbol.base, symbol.step, symbol.last, symbol.reaches_last = None, "", None, False
            symbol.has_symbols, symbol._symbols, symbol.made_from, symbol.varies = True, None, None, origin == "thread"
            for each in inputs:
                symbol.varies |= each.varies
        return symbol

    @property
    def label(self) -> str:
        """How a message calls it."""
        return spelled(self, 3)

    @property
    def root(self) -> Symbol:
        symbol = self
        while symbol.base:
            symbol = symbol.base
        return symbol

    def wholes(self) -> Iterator[Symbol]:
        """Itself, and what it is a part of."""
        yield self
        yield from self.base.wholes() if self.base else ()

    def is_a(self, tag: str) -> bool:
        """Whether the key is a tuple that starts with this tag, such as "sizeof"."""
        return isinstance(self.key, tuple) and self.key[0] == tag

    @property
    def is_loaded(self) -> bool:
        """Whether it is an element in memory, or a part of one."""
        return any(each.step == "[]" for each in self.wholes())

    @property
    def is_from_a_loop(self) -> bool:
        """Whether it is a variable at the start of a trip, or after the last. See `Trips`."""
        return self.is_a("carried") or self.is_a("after")

    def part(self, step: str, inputs: tuple[Term, ...] = ()) -> Symbol:
        """A member, an element (the step "[]") or what a method returns (a step that ends in "()")."""
        is_loaded = step == "[]" and self.origin in ("shared", "thread")
        is_fixed = self.origin != "template" or all(
            each.origin == "template" for given in inputs for each in given.symbols
        )
        symbol = Symbol(self.origin if is_fixed and not is_loaded else "unknown", (self, step), step, inputs=inputs)
        symbol.base, symbol.step, symbol.varies = self, step, symbol.varies or self.varies
        return symbol


def spelled(term: Term, depth: int) -> str:
    """A term as C++, cut off below a depth."""
    if isinstance(term, Const):
        return str(term.value)
    if isinstance(term, Symbol):
        return _spelled_symbol(term, depth)
    if not depth:
        return "…"
    if term.op == "with":
        return f"{{{', '.join(_spelled_members(term, depth))}}}"
    args = [spelled(arg, depth - 1) for arg in term.args]
    if term.op == "select":
        return "({} ? {} : {})".format(*args)
    if term.op in (*WRAPS, MARKED):
        return args[0]
    if term.op in BINARY and not term.op.isalpha():
        return f"({args[0]} {term.op} {args[1]})"
    name = term.key if isinstance(term.key, str) else getattr(term.key, "name", term.op)
    return f"{name}({', '.join(args)})" if args else name


def _spelled_members(record: Term, depth: int) -> list[str]:
    """The last few that were given a value."""
    found: list[str] = []
    while record.op == "with" and len(found) < _MOST_SPELLED:
        record, value = record.args
        found.insert(0, spelled(value, depth - 1))
    return found if record is UNSET else ["…", *found]


def _spelled_symbol(symbol: Symbol, depth: int) -> str:
    if symbol.is_a("whole") and isinstance(symbol.inputs[0], Symbol):
        return _spelled_symbol(symbol.inputs[0], depth)
    own = _spelled_call(symbol, depth) if symbol.name.endswith("()") else symbol.name
    if symbol.base is None:
        return f"{_array_name(symbol.inputs[0], depth)}[…]" if own == "[]" else own
    whole = _spelled_symbol(symbol.base, depth)
    if symbol.step == "[]":  # its input counts bytes, and would be misread as an index
        return f"{whole}[{0 if symbol.inputs == (ZERO,) else '…'}]"
    if symbol.step.isdigit():
        return f"{whole}[{own}]"
    dot = "" if symbol.step == "()" else "::" if symbol.origin == "template" else "."
    return f"{whole}{dot}{own}".removeprefix("this.")


def _array_name(held: Term, depth: int) -> str:
    """A local array's elements are written over a symbol that has its name."""
    while held.op == "with":
        held = held.args[0]
    return spelled(held, depth - 1) if depth and held is not UNSET else "{…}"


def _spelled_call(symbol: Symbol, depth: int) -> str:
    given = [spelled(each, depth - 1) if depth else "…" for each in symbol.inputs]
    op = symbol.name.removeprefix("operator").removesuffix("()")
    is_infix = symbol.name.startswith("operator") and op in BINARY and len(given) == 2
    return f"({given[0]} {op} {given[1]})" if is_infix else f"{symbol.name[:-1]}{', '.join(given)})"


TRUE, FALSE = Const(1), Const(0)
ZERO, ONE = FALSE, TRUE
UNSET = Symbol("unknown", "unset", "an uninitialised value")
NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
WRAPS = ("unsigned", "signed")  # each keeps as many low bits of its first operand as the second says
MARKED = "marked"  # its first operand, with a note on how that was computed
_CONDITIONS = frozenset([*NEGATED, "&&", "||"])
HUGE = 2**128  # a result past this is not followed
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
    "min": min, "max": max, "gcd": math.gcd,
    "unsigned": lambda a, bits: a % (1 << bits), "signed": lambda a, bits: a % (1 << bits) - (a << 1 & 1 << bits),
}  # fmt: skip


def apply(op: str, left: Term, right: Term) -> Term:
    """A binary operation, folded as far as its constants allow."""
    if isinstance(left, Const) and isinstance(right, Const):
        value = BINARY[op](left.value, right.value)
        if value is not None and abs(value) < HUGE:
            return Const(value)
    if op in ("&&", "||"):
        for known, other in ((left, right), (right, left)):
            if isinstance(known, Const):
                return truth(other) if bool(known.value) == (op == "&&") else Const(op == "||")
        if left is right or left.negated is right:
            return truth(left) if left is right else Const(op == "||")
    if right is ZERO and op in ("==", "!=") and left.op in _CONDITIONS:
        return left if op == "!=" else negate(left)
    if (left is ZERO or right is ZERO) and op in ("*", "&"):
        return ZERO
    if (right is ZERO and op in ("+", "-", "|", "<<", ">>")) or (right is ONE and op in ("*", "/")):
        return left
    if (left is ZERO and op == "+") or (left is ONE and op == "*"):
        return right
    if left is right and (op == "-" or op in NEGATED):
        return Const(op in ("<=", ">=", "=="))
    if left.op == "gcd" and op in ("==", "!=") and any(_is_no_multiple(each, right) for each in left.args):
        return Const(op == "!=")
    if left.op == "select" and isinstance(right, Const) and op in NEGATED and is_choice_of_numbers(left):
        return select(left.args[0], apply(op, left.args[1], right), apply(op, left.args[2], right))
    return Term(op, (left, right))


def _is_no_multiple(term: Term, of: Term) -> bool:
    return isinstance(term, Const) and isinstance(of, Const) and bool(_remainder(term.value, of.value))


def is_choice_of_numbers(term: Term, depth: int = 6) -> bool:
    if term.op == "select" and depth:
        return all(is_choice_of_numbers(arm, depth - 1) for arm in term.args[1:])
    return isinstance(term, Const)


def truth(term: Term) -> Term:
    """A term as 0 or 1."""
    return term if term.op in _CONDITIONS else apply("!=", term, ZERO)


def negate(term: Term) -> Term:
    if term.negated is None:
        if term.op in NEGATED:
            term.negated = Term(NEGATED[term.op], term.args)
        elif term.op in ("&&", "||"):
            term.negated = Term("||" if term.op == "&&" else "&&", tuple(map(negate, term.args)))
        else:
            return apply("==", term, ZERO)
        term.negated.negated = term
    return term.negated


def all_of(conditions: list[Term]) -> Term:
    if FALSE in conditions:
        return FALSE
    if len(conditions) > 2:  # balanced, so that a long list makes no deep term
        conditions = [all_of(conditions[: len(conditions) // 2]), all_of(conditions[len(conditions) // 2 :])]
    return apply("&&", *[*conditions, TRUE, TRUE][:2])


def any_of(conditions: list[Term]) -> Term:
    return negate(all_of([negate(each) for each in conditions]))


def conjuncts(condition: Term) -> list[Term]:
    if condition.op == "&&":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition == TRUE else [truth(condition)]


def select(condition: Term, yes: Term, no: Term) -> Term:
    if isinstance(condition, Const):
        return yes if condition.value else no
    if yes == no or UNSET in (yes, no):
        return no if yes == UNSET else yes
    if {yes, no} == {TRUE, FALSE}:
        return truth(condition) if yes is TRUE else negate(condition)
    return Term("select", (truth(condition), yes, no))


def with_member(record: Term, name: str, value: Term) -> Term:
    name = _AXES.get(name, name)
    return Term("with", (record.args[0] if record.op == "with" and record.key == name else record, value), name)


def record(values: Mapping[str, Term]) -> Term:
    result: Term = UNSET
    for name, value in values.items():
        result = with_member(result, name, value)
    return result


def tuple_of(*parts: Term) -> Term:
    return record({str(position): part for position, part in enumerate(parts)})


def components(term: Term) -> list[Term] | None:
    """The parts of a tuple, if the term is one."""
    found: dict[str, Term] = {}
    while term.op == "with":
        found.setdefault(term.key, term.args[1])
        term = term.args[0]
    is_tuple = term is UNSET and found and all(str(position) in found for position in range(len(found)))
    return [found[str(position)] for position in range(len(found))] if is_tuple else None


def member(term: Term, name: str) -> Term:
    """A member of an object, or with a digit for a name, a component of a tuple."""
    stored = _AXES.get(name, name)
    while term.op == "with":
        if term.key == stored:
            return term.args[1]
        term = term.args[0]
    if term.op == "select":
        return _member_of_choice(term, name, {})
    return UNSET if term is UNSET else as_symbol(term).part(name)


def _member_of_choice(term: Term, name: str, done: dict[Term, Term]) -> Term:
    while term.op == "with" and term.key != _AXES.get(name, name):
        term = term.args[0]
    if term.op != "select":
        return member(term, name)
    if term not in done:
        done[term] = select(term.args[0], *(_member_of_choice(arm, name, done) for arm in term.args[1:]))
    return done[term]


def as_symbol(term: Term) -> Symbol:
    return term if isinstance(term, Symbol) else Symbol("unknown", ("whole", term), "()", inputs=(term,))


def rebuilt(term: Term, args: tuple[Term, ...]) -> Term:
    """A term with other operands, folded."""
    if args == term.args:
        return term
    if term.op in BINARY:
        return apply(term.op, *args)
    return select(*args) if term.op == "select" else Term(term.op, args, term.key)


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
    """The symbols, in an order that is the same in every run: that of `subterms`."""
    found: dict[Symbol, None] = {}
    missing = set().union(*(term.symbols for term in terms))
    pending = list(reversed(terms))
    while missing:
        if not missing.isdisjoint((term := pending.pop()).symbols):
            pending += reversed(term.args)
            if isinstance(term, Symbol):
                found[term] = None
                missing.remove(term)
    return list(found)


def unwrapped(term: Term) -> Term:
    """A term without its conversions."""
    return unwrapped(term.args[0]) if term.op in WRAPS else term


def addends(term: Term) -> list[Term]:
    return [part for arg in term.args for part in addends(arg)] if term.op == "+" else [term]
