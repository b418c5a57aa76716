"""The one evaluator. It runs a function forward, through both arms of each branch, and lists its effects."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from cutlint.cxx import types
from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import (
    call_sites,
    calls,
    expressions,
    layout,
    objects,
    overloads,
    passing,
    places,
    statements,
    templates,
    tree,
)
from cutlint.flow.effects import CallSite, Effect, Frame, Invocation
from cutlint.flow.lowering import lowered
from cutlint.flow.machine import NOTHING, Machine, Primitives
from cutlint.flow.scopes import PACK, ClassScope, Scope, Unit
from cutlint.flow.store import START, Ref, Value
from cutlint.flow.templates import Bindings
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.substitution import Binding
from cutlint.values.terms import Const, Symbol, Term

THIS = Symbol("member", "this", "this")
MOST_REPETITIONS = 32  # of a switch macro's body; after that, only so as to take each case once
_TINY = 200
_MOST_HELPERS = 2  # one inside another, in a run of all of a file's host code
_SMALL = 2500  # bytes of a host function that is entered for its value alone


# Which calls a run enters, besides lambdas and `constexpr` functions:
# "device" and "whole host" all, and "own device" and "own host" none;
# "sync" those that can synchronise or give a number;
# "dispatch" those that are handed code, which is enough to learn template arguments, and "host" the small ones too.
# "record" is "device", and keeps the value of each of the function's own expressions.
# "subscripts" enters only small functions, and notes how far each subscript reaches.
# "indices" enters the device functions that give a number.
# "widths" is "device" with the marks of `widths`. "own widths" and "host widths" are "indices" with them.
DeviceMode = Literal["device", "own device", "subscripts", "sync", "record", "indices", "widths", "own widths"]
Mode = DeviceMode | Literal["host", "own host", "dispatch", "whole host", "host widths"]
# These differ in nothing but the calls that they enter.
_ALIKE: list[list[Mode]] = [["device", "sync", "indices", "own device"], ["host", "whole host", "dispatch", "own host"]]
Assumed = Mapping[tuple[int, int], Term]  # values for some expressions, in place of their own


class Seen(NamedTuple):
    """An expression's value, and the place in the run at which it had it."""

    value: Value
    at: Effect


@dataclass(eq=False)
class Trace:
    """What one run of a function did."""

    function: tree.Function
    effects: list[Effect]
    parameters: list[Term]
    result: Value
    this: Term  # the object as a method leaves it
    own_constraints: list[Term]  # what the `static_assert`s that were run require
    class_constraints: list[Term]  # and those of the classes whose methods were
    checked: Term  # what the other checks guarantee once it has returned
    dead: list[Span]
    defaults: Bindings  # of the template parameters that by default derive from others
    attributes: dict[str, list[Term]]  # the arguments of `__launch_bounds__` and its kin
    seen: dict[tuple[int, int], Seen]
    final: dict[tree.Declaration, Value]  # the function's own variables, at its end
    fields: dict[Term, Term]
    entered: list[tree.Function]
    read_sizes: set[Term]
    integers: dict[Term, types.Integer]
    shared: dict[Term, Term]  # the size of each static `__shared__` variable, by its address
    is_compiled: bool  # libclang gave its constants and callees
    modes: list[Mode]  # the others that would have entered the same calls, and so made the same run

    @property
    def bounds(self) -> Term | None:
        """The most threads that a block may have."""
        return next(iter(self.attributes.get("__launch_bounds__", [])), None)

    @cached_property
    def invocations(self) -> list[Invocation]:
        return [each for each in self.effects if isinstance(each, Invocation)]

    @property
    def constraints(self) -> list[Term]:
        return [*self.own_constraints, *self.class_constraints]


class Evaluator(Machine):
    def __init__(self, unit: Unit, primitives: Primitives, frame: Frame, mode: Mode, assumed: Assumed) -> None:
        super().__init__(unit, primitives, frame, mode in get_args(DeviceMode))
        self.notes_subscripts, self.notes_widths = mode == "subscripts", mode.endswith("widths")
        self._mode, records = mode, mode == "record"
        self.root, self._assumed = frame.function, assumed
        self.seen: dict[tuple[int, int], Seen] | None = {} if records else None
        self._alike: list[Mode] = [each for modes in _ALIKE if mode in modes for each in modes if each != mode]
        self._is_watching = records or frame.oracle is not None
        self._repetitions: Counter[tree.Node] = Counter()
        self._places: set[tree.Repeated] = set()
        self._last_run_at: dict[tree.Node, int] = {}

    def evaluate(self, node: tree.Node, scope: Scope) -> Value:
        handler = expressions.HANDLERS.get(type(node))
        value = handler(self, node, scope) if handler else self._other(node, scope)
        return self._watch(node, value) if self._is_watching else value

    def _other(self, node: tree.Node, scope: Scope) -> Value:
        if isinstance(node, tree.Repeated):
            return self.evaluate(node.code, scope) if self._repeats(node) else call_sites.SKIPPED
        self.execute(node, scope)  # the block that an undefined macro is given
        return NOTHING

    def _repeats(self, node: tree.Repeated) -> bool:
        self._places.add(node)
        self._repetitions[node.code] += 1
        is_new = self._last_run_at.get(node.code) != len(self._places)
        self._last_run_at[node.code] = len(self._places)
        return is_new or self._repetitions[node.code] <= MOST_REPETITIONS

    def _watch(self, node: tree.Node, value: Value) -> Value:
        source, start, end = node.span
        oracle = self.frame.oracle
        if oracle and value.term.has_symbols and oracle.path == source.path and (start, end) in oracle.values:
            of = value.type if types.integer_of(value.type) else types.INT
            value = Value(Const(oracle.values[start, end]), of, origin=value.origin)
        if self.seen is not None and not self.is_typing and self._is_own(node.span):
            value = Value(self._assumed[start, end], types.LONG) if (start, end) in self._assumed else value
            self.seen[start, end] = Seen(value, Effect(*self.here(node.span)))
        return value

    def _is_own(self, span: Span) -> bool:
        item = self.root.item
        return item is not None and span.source is self.root.span.source and item.start <= span.start < item.end

    def execute(self, node: tree.Node, scope: Scope) -> None:
        self.steps += 1
        if handler := statements.HANDLERS.get(type(node)):
            handler(self, node, scope)
        elif type(node) in expressions.HANDLERS or isinstance(node, tree.Repeated):
            self.evaluate(node, scope)

    def convert(self, value: Value, target: Term, span: Span) -> Value:
        return objects.convert(self, value, target, span)

    def follows(self, function: tree.Function, site: CallSite) -> bool:
        if self.is_typing:
            return function.result is None
        if function.item is None or function.is_constexpr or self.is_constant:
            return True
        is_followed = self._follows_in(self._mode, function, site)
        if self._alike:
            self._alike = [each for each in self._alike if self._follows_in(each, function, site) == is_followed]
        return is_followed

    def _follows_in(self, mode: Mode, function: tree.Function, site: CallSite) -> bool:
        """Device code is followed everywhere. Host code is, where it computes a value or is handed a kernel."""
        if mode in ("own host", "own device"):
            return False
        if mode == "subscripts":
            return function.size < _TINY
        if self.is_scouting:
            return _may_write(function, site)
        if mode in ("indices", "own widths"):
            return _gives_a_number(function, site)
        if mode == "sync" and not _gives_a_number(function, site):
            return self.primitives.may_synchronise(self, function, site)
        if self.is_device or mode == "whole host":
            return True
        is_handed_code = any(
            each.term.op in ("function", "closure") for each in (*site.arguments, *(site.template or []))
        )
        if mode == "host widths" and not is_handed_code:
            return self.frame.depth < _MOST_HELPERS and not site.is_statement and _gives_a_number(function, site)
        return is_handed_code or (mode != "dispatch" and function.size < _SMALL)

    def scopes(self, bindings: Bindings) -> tuple[Scope, Scope]:
        """The scope around the function, and a new one inside it."""
        candidate = places.generic(self, self.root, bindings)
        outer = overloads.around(self, candidate)
        return candidate.scope, Scope(
            templates.bound(self, self.root.template, {**bindings}, outer, with_defaults=False)
        )

    def run(self, bindings: Bindings) -> Trace:
        """Run the function with these template arguments. What they leave open, and its parameters, are symbols."""
        function = self.root
        around, scope = self.scopes(bindings)
        this = self._this(around, scope)
        parameters = [self._parameter(each, scope) for each in function.parameters]
        self.result = Ref(self.cell(terms.UNSET))
        self.result_type = self.type_of(function.result, scope) if function.result else None
        if this and function.is_constructor:
            objects.member_initialisers(self, this, scope)
        self.execute(function.code[1], scope)
        self._call_the_rest()
        self.path = START
        return Trace(
            function,
            self.effects,
            parameters,
            Value(self.read(self.result), self.result_type or types.UNKNOWN),
            self.read(this.place) if this and isinstance(this.place, Ref) else THIS,
            self.constraints,
            [each for owner in list(self.classes) for each in self._class_constraints(owner)],
            Effect(*self.here(function.span)).checked,
            self.dead,
            self._defaults(scope),
            self.attributes(scope),
            self.seen or {},
            {each: Value(cell.term, cell.type) for each, cell in self.cells.items() if self._is_own(each.span)},
            self.fields,
            [function, *self.entered],
            self.read_sizes,
            self.integers,
            {address: layout.size_of(self, of) for address, of in self.shared.items()},
            self.frame.oracle is not None,
            self._alike,
        )

    def _this(self, around: Scope, scope: Scope) -> Value | None:
        if not isinstance(around, ClassScope):
            return None
        self.classes[around] = None
        ref = Ref(self.cell(THIS))
        ref.cell.is_local = False
        scope.names["this"] = Value(Term("address", key=ref), types.pointer(around.type))
        return Value(THIS, around.type, ref)

    def _parameter(self, parameter: tree.Variable, scope: Scope) -> Term:
        of = self.type_of(parameter.type, scope)
        integer = types.integer_of(of)
        low = 0 if integer and not integer.signed else -math.inf
        symbol = Symbol("parameter", parameter, parameter.name, low, 1 if of is types.BOOL else math.inf)
        if parameter.is_pack:
            scope.names[parameter.name] = Value(symbol, PACK)
            return symbol
        scope.declare(parameter, value := passing.copied(self, Value(symbol, of), parameter))
        self.note_type(value)
        assert isinstance(value.place, Ref)
        value.place.cell.is_local = not parameter.is_reference and of.op != "array"
        return symbol

    def _call_the_rest(self) -> None:
        """The function's lambdas that it only stores or returns."""
        for closure, path in self.closures:
            if not closure.is_called and self._is_own(closure.function.span):
                self.path = path
                calls.call_back(self, closure, closure.function.span)

    def _defaults(self, scope: Scope) -> Bindings:
        found: Bindings = {}
        for parameter in self.root.template:
            if parameter.initializer and not parameter.is_type:
                default = Binding(found)(templates.arguments(self, [parameter.initializer], scope)[0].term)
                found |= {parameter.symbol: default} if default.has_symbols else {}
        return found

    def attributes(self, scope: Scope) -> dict[str, list[Term]]:
        written = self.root.attributes.items()
        found = {name: [each.term for each in templates.arguments(self, nodes(), scope)] for name, nodes in written}
        if self.frame.oracle and self.frame.oracle.max_threads:
            found.setdefault("__launch_bounds__", [])[:1] = [Const(self.frame.oracle.max_threads)]
        return found

    def _class_constraints(self, scope: ClassScope) -> list[Term]:
        if Trace not in scope.memo:
            source, item = scope.definition.span.source, scope.definition.item
            items = item.inner.items if item and item.inner and scope.type.has_symbols else []
            checks = [each for each in items if source.code.startswith(b"static_assert", each.start)]
            found = [each for check in checks for each in lowered(source, check, self.unit.source)]
            written = [each.condition for each in found if isinstance(each, tree.StaticAssert) and each.condition]
            with self.apart():
                scope.memo[Trace] = [terms.truth(self.evaluate(each, scope).term) for each in written]
        constraints: list[Term] = scope.memo[Trace]
        return constraints


def _holds_numbers(value: Value) -> bool:
    return value.type.op in ("integer", "enum", "class", "select", "closure") or value.term.op in (
        "address",
        "with",
        "const",
    )


def _may_write(function: tree.Function, site: CallSite) -> bool:
    """Whether a call can change a variable that the evaluator keeps track of."""
    if site.receiver and not function.is_const and not function.is_static:
        return True
    pairs = zip(function.parameters, site.arguments, strict=False)
    return (
        any(
            value.term.op in ("address", "closure")
            or (each.is_reference and not each.is_const and _holds_numbers(value))
            for each, value in pairs
        )
        or function.has_pack
    )


def _gives_a_number(function: tree.Function, site: CallSite) -> bool:
    """Whether a call may compute an index, a role or a count."""
    if function.size < _TINY or function.is_constructor:
        return True
    outputs = zip(function.parameters, site.arguments, strict=False)
    if any(each.is_reference and not each.is_const and types.integer_of(value.type) for each, value in outputs):
        return True
    is_integer = isinstance(function.result, tree.Literal) and function.result.term.op == "integer"
    return not site.is_statement and (is_integer or function.size < _SMALL // 3)


def trace(
    unit: Unit,
    primitives: Primitives,
    function: tree.Function,
    mode: Mode,
    bindings: Bindings | None = None,
    oracle: Instantiation | None = None,
    assumed: Assumed | None = None,
) -> Trace:
    return Evaluator(unit, primitives, Frame(function, oracle=oracle), mode, assumed or {}).run(bindings or {})
