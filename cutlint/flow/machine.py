"""The state of one run: the store, the path, the call stack and the effects so far."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from cutlint.cxx import types
from cutlint.flow import traits, tree
from cutlint.flow.carried import Carried
from cutlint.flow.effects import CallSite, Cause, Effect, Fact, Frame, Here, Trap, Trips, Unknown
from cutlint.flow.scopes import ClassScope, Closure, Scope, Unit
from cutlint.flow.store import NO_ORIGIN, START, Cell, Origin, Ref, ReferenceType, Step, Value, either_origin, written
from cutlint.syntax.source import Source, Span
from cutlint.values import terms
from cutlint.values.terms import FALSE, TRUE, Symbol, Term

NOTHING = Value(terms.UNSET, types.VOID)


class Primitives(Protocol):
    """What the layer above knows about CUDA."""

    def call(self, run: Machine, site: CallSite) -> Value | None:
        """The result of a call that the project does not define, if it is a primitive."""

    def is_inert(self, header: Source) -> bool:
        """Whether it is a header of CUTLASS's in which nothing synchronises."""

    def construct(self, run: Machine, of: Term, given: list[Value], span: Span) -> Term | None:
        """The object that the constructor of a library's type makes, if that is a primitive."""

    def is_handle(self, of: Term) -> bool:
        """Whether an object of a type stands for the same thing, whatever is called on it."""

    def is_in_registers(self, view: Term) -> bool:
        """Whether it is a local object whose contents are not followed, or a view of one."""

    def constructed(self, run: Machine, made: Value, span: Span) -> None:
        """An object of a library's type has been made."""

    def named(self, run: Machine, of: Term, span: Span) -> None:
        """A class has been given an alias."""

    def instructions(self, run: Machine, asm: tree.Asm, operands: list[Value]) -> dict[int, Term]:
        """The values that inline PTX gives its outputs, as far as they are known."""

    def launch(self, run: Machine, node: tree.Chevrons, scope: Scope) -> None: ...


class Mark(NamedTuple):
    """A moment that a run can go back to."""

    effects: int
    writes: int
    path: Step | None
    facts: Fact | None
    serial: int
    closures: int


def _highest(integer: types.Integer) -> float:
    return integer.values.high


class Overlay(NamedTuple):
    """A member of a union. An anonymous struct in one is one member, of which each field is a part."""

    union: tuple[Term | None, Hashable]  # the object that has it, and which of its unions it is
    member: Hashable
    is_at_the_start: bool = True


class Member(NamedTuple):
    """Where a member lies in a struct or a union in shared memory."""

    whole: Term  # that object's address
    size: Term  # and its size
    offset: int | None


class Machine:
    """See `Evaluator`, which adds the methods that are left open here."""

    def __init__(self, unit: Unit, primitives: Primitives, frame: Frame, is_device: bool) -> None:
        self.unit, self.primitives, self.frame, self.is_device = unit, primitives, frame, is_device
        self.path: Step | None = START  # None after a `return`, `break` or `continue`
        self.facts: Fact | None = None
        self.effects: list[Effect] = []
        self.writes: list[tuple[Ref | None, Cell, Term]] = []  # each with what its whole variable held before
        self.result: Ref | None = None
        self.result_type: Term | None = None
        self.returned: Value | None = None
        self.exits: list[tuple[str, Step]] = []  # of the current function
        self.loop: Trips | None = None  # the innermost
        self.steps = self.serial = self.nesting = 0
        self.is_constant = self.is_checking = False
        self.is_scouting = False  # only to learn which variables a loop changes
        self.notes_subscripts = self.notes_widths = self.notes_addresses = False
        self.is_typing = False  # only to learn the type of code that does not run
        self.cells: dict[tree.Declaration, Cell] = {}  # the latest of each variable
        self.alive: list[Value] = []  # the variables whose destructors have yet to run
        self.jumps: dict[tuple[Frame, str], Mark] = {}  # the first `goto` to each label
        self.memory: dict[Term, Cell] = {}  # what the host has stored through pointers
        self.starts: dict[Term, tuple[Term, ...]] = {}  # the pointers that each has come from
        self.carried: dict[tree.Loop, Carried] = {}
        self.constraints: list[Term] = []  # the `static_assert`s
        self.classes: dict[ClassScope, None] = {}  # those whose methods have run
        self.closures: list[tuple[Closure, Step | None]] = []
        self.fields: dict[Term, Term] = {}  # which data member a symbol was read from
        self.overlays: dict[Term, Overlay] = {}  # by their addresses in shared memory
        self.members: dict[Term, Member] = {}  # the same
        self.entered: dict[tree.Function, None] = {}
        self.length = frame.function.size  # in bytes, of the functions that have been run
        self.endless: set[tree.Function] = set()  # those whose recursion has met the limit on depth
        self.declaring: set[tree.Function] = set()  # those whose result's type is being worked out
        self.converting: set[Term] = set()  # the classes that a number is being converted to
        self.read_sizes: set[Term] = set()  # the components of `threadIdx`, `gridDim` and their kin that were read
        self.integers: dict[Term, types.Integer] = {}  # the narrowest type of a variable that has held a value
        self.shared: dict[Term, Term] = {}  # the type of each `__shared__` variable, by its address
        self.shared_by_instance: dict[tree.Variable, dict[tuple[Term, ...], tree.Variable]] = {}

    def evaluate(self, node: tree.Node, scope: Scope) -> Value:
        raise NotImplementedError

    def execute(self, node: tree.Node, scope: Scope) -> None:
        raise NotImplementedError

    def convert(self, value: Value, target: Term, span: Span) -> Value:
        raise NotImplementedError

    def follows(self, function: tree.Function, site: CallSite) -> bool:
        raise NotImplementedError

    def type_of(self, node: tree.Node | None, scope: Scope) -> Term:
        """The type that a node names."""
        return self.declared_type(node, scope)[0]

    def declared_type(self, node: tree.Node | None, scope: Scope) -> tuple[Term, bool]:
        """The same, and whether an alias makes it a reference."""
        found = self.evaluate(node, scope) if node else None
        is_type = found and (found.type is types.TYPE or found.type is types.UNKNOWN)
        return found.term if found and is_type else types.UNKNOWN, type(found) is ReferenceType

    def result_of(self, function: tree.Function, scope: Scope) -> tuple[Term | None, bool]:
        """A function's declared result, where None is `auto`. A `decltype` in it cannot mean the function itself."""
        if function.result is None or function in self.declaring:
            return types.UNKNOWN if function.result else None, False
        self.declaring.add(function)
        of, is_reference = self.declared_type(function.result, scope)
        self.declaring.remove(function)
        return traits.enabled(of), is_reference

    def here(self, span: Span) -> Here:
        return span, self.frame, self.path or START, self.facts, len(self.effects)

    def unknown(self, span: Span, reason: str, cause: Cause) -> None:
        if not self.is_constant:  # a constant expression has no effects
            self.effects.append(Unknown(*self.here(span), reason, cause))

    def unknown_call(self, site: CallSite, reason: str, cause: Cause = "call", is_dependent: bool = False) -> None:
        handed = [*site.arguments, *([site.receiver] if site.receiver else [])]
        if not self.is_constant:
            self.effects.append(Unknown(*self.here(site.span), reason, cause, site.name, is_dependent, handed))

    def opaque(self, key: object, name: str, *inputs: Term) -> Symbol:
        """A value that cannot be followed. Under `constexpr` it is at least known to be fixed at compile time."""
        is_fixed = self.is_constant and not any(each.varies for each in inputs)
        return Symbol("template" if is_fixed else "unknown", ("opaque", key), name, inputs=inputs)

    def fresh(self, name: str, *inputs: Term, varies: bool = False) -> Symbol:
        """A value that is like no other. With `varies`, it depends on the thread even if its inputs do not."""
        symbol = Symbol("unknown", terms.FRESH, name, inputs=inputs)
        symbol.varies |= varies
        return symbol

    def assume(self, condition: Term, check: Span | None = None) -> None:
        if self.path and condition is not TRUE:
            self.facts = Fact(self.facts, terms.apply("||", terms.negate(self.path.guard()), condition), check)

    def never_returns(self) -> None:
        self.effects.append(Trap(*self.here(self.frame.function.span)))
        self.assume(FALSE)
        self.leave("throw")

    def leave(self, kind: str) -> None:
        if self.path:
            self.exits.append((kind, self.path))
        self.path = None

    def cell(self, term: Term, declaration: tree.Declaration | None = None) -> Cell:
        self.serial += 1
        cell = Cell(term, self.path or START, self.serial, declaration)
        if declaration:
            self.cells[declaration] = cell
        return cell

    def read(self, ref: Ref) -> Term:
        path = self.path or START
        term = path.settled(ref.cell.term)
        for name in ref.path:
            term = path.settled(terms.member(term, name))
        return term

    def at(self, ref: Ref, of: Term) -> Value:
        return Value(self.read(ref), of, ref, ref.cell.origins.get(ref.path, NO_ORIGIN))

    def write(self, ref: Ref, term: Term, origin: Origin = NO_ORIGIN) -> None:
        cell, path = ref.cell, self.path
        if path is None:
            return
        conditions = [step.condition for step in path.steps(cell.born) if cell.born.decide(step.condition) is not TRUE]
        self.writes.append((ref, cell, cell.term))
        cell.term = written(cell.term, ref.path, conditions, term)
        if origin is not NO_ORIGIN or cell.origins:
            is_choice = conditions and self.read(ref) is not cell.term
            earlier = cell.origins.get(ref.path, NO_ORIGIN) if is_choice else NO_ORIGIN
            cell.origins[ref.path] = either_origin(earlier, origin)

    def restate(self, ref: Ref, term: Term) -> None:
        """A write by which a loop is summarised. It is none of the program's, so the loops around it do not see it."""
        if self.path:
            self.write(ref, term)
            self.writes[-1] = None, *self.writes[-1][1:]

    def changed_since(self, mark: Mark) -> list[Ref]:
        """The variables that were there at a moment, and have been written to since."""
        later = self.writes[mark.writes :]
        return list(dict.fromkeys(ref for ref, cell, _ in later if ref and cell.serial <= mark.serial))

    def forget(self, ref: Ref, *causes: Term) -> None:
        self.write(ref, self.fresh(ref.name, self.read(ref), *causes))

    def note_type(self, value: Value) -> None:
        """On the device only inputs count: what it computes may be what overflows."""
        is_wanted = isinstance(value.term, Symbol) or (value.term.has_symbols and not self.is_device)
        if is_wanted and value.type.op == "integer":
            self.integers[value.term] = min(value.type.key, self.integers.get(value.term, value.type.key), key=_highest)

    def in_memory(self, value: Value) -> Ref:
        """The variable that a value is in. A temporary gets one."""
        return value.place if isinstance(value.place, Ref) else Ref(self.cell(value.term))

    def mark(self) -> Mark:
        return Mark(len(self.effects), len(self.writes), self.path, self.facts, self.serial, len(self.closures))

    def go_back(self, mark: Mark) -> None:
        for _, cell, before in reversed(self.writes[mark.writes :]):
            cell.term = before
        del self.effects[mark.effects :], self.writes[mark.writes :], self.closures[mark.closures :]
        self.path, self.facts = mark.path, mark.facts

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Evaluate at class or namespace scope. The answer is kept, so nothing of this run may leak into it."""
        saved = vars(self).copy()
        Machine.__init__(self, self.unit, self.primitives, Frame(tree.Function(self.frame.function.span, "")), True)
        self.is_constant, self.nesting = True, saved["nesting"] + 1
        try:
            yield
        finally:
            vars(self).update(saved)
