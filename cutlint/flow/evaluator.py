"""The one evaluator. It runs a function forward, through both arms of each branch, and lists its effects."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from cutlint.cxx import types
from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import (
    addresses,
    call_sites,
    calls,
    deduction,
    expressions,
    layout,
    lookup,
    modes,
    objects,
    passing,
    places,
    statements,
    templates,
    tree,
)
from cutlint.flow.effects import CallSite, Effect, Frame
from cutlint.flow.lowering import lowered
from cutlint.flow.machine import NOTHING, Machine, Member, Overlay, Primitives
from cutlint.flow.modes import Mode
from cutlint.flow.scopes import PACK, ClassScope, Scope, Unit
from cutlint.flow.store import START, Ref, Value
from cutlint.flow.templates import Bindings
from cutlint.syntax.source import Span, remembered
from cutlint.values import terms
from cutlint.values.substitution import Binding
from cutlint.values.terms import Const, Symbol, Term

THIS = Symbol("member", "this", "this")
MOST_REPETITIONS = 32  # of a switch macro's body; after that, only so as to take each case once
Assumed = Mapping[tuple[int, int], Term]  # values for some expressions, in place of their own
Kind = TypeVar("Kind", bound=Effect)


@dataclass(eq=False)
class Trace:
    """What one run of a function did."""

    function: tree.Function
    bindings: Bindings  # the template arguments that it was given
    effects: list[Effect]
    parameters: list[Term]
    result: Value
    this: Term  # the object as a method leaves it
    constraints: list[Term]  # what the `static_assert`s that were run require, and those of the methods' classes
    checked: Term  # what the other checks guarantee once it has returned
    domains: list[Term]  # that a parameter is one of its enumerators, where those are sizes
    defaults: Bindings  # of the template parameters that by default derive from others
    attributes: dict[str, list[Term]]  # the arguments of `__launch_bounds__` and its kin
    seen: dict[tuple[int, int], Value]  # by the place of each expression, in the mode "record"
    final: dict[tree.Declaration, Value]  # the function's own variables, at its end
    fields: dict[Term, Term]
    overlays: dict[Term, Overlay]
    members: dict[Term, Member]
    entered: list[tree.Function]
    read_sizes: set[Term]
    integers: dict[Term, types.Integer]
    shared: dict[Term, layout.Sizes]  # of each static `__shared__` variable, by its address
    is_compiled: bool  # libclang gave its constants and callees
    modes: list[Mode]  # the others that would have entered the same calls, and so made the same run
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def bounds(self) -> Term | None:
        """The most threads that a block may have."""
        return next(iter(self.attributes.get("__launch_bounds__", [])), None)

    def of(self, kind: type[Kind]) -> list[Kind]:
        found: list[Kind] = _of_kind(self, kind)
        return found


@remembered
def _of_kind(trace: Trace, kind: type) -> list[Any]:
    return [each for each in trace.effects if isinstance(each, kind)]


class Evaluator(Machine):
    def __init__(self, unit: Unit, primitives: Primitives, frame: Frame, mode: Mode, assumed: Assumed) -> None:
        super().__init__(unit, primitives, frame, mode in get_args(modes.DeviceMode))
        self.notes_subscripts, self.notes_widths = mode == "subscripts", mode.endswith("widths")
        self.notes_addresses = mode == "addresses"
        self._mode, records = mode, mode == "record"
        self.root, self._assumed = frame.function, assumed
        self.seen: dict[tuple[int, int], Value] | None = {} if records else None
        self.domains: list[Term] = []
        self._alike = modes.alike(mode)
        self._is_watching = records or self.notes_addresses or frame.oracle is not None
        self._repetitions: Counter[tree.Node] = Counter()
        self._places: set[tree.Repeated] = set()
        self._last_run_at: dict[tree.Node, int] = {}

    def evaluate(self, node: tree.Node, scope: Scope) -> Value:
        handler = expressions.HANDLERS.get(type(node))
        value = handler(self, node, scope) if handler else self._other(node, scope)
        return self._watch(node, value, scope) if self._is_watching else value

    def _other(self, node: tree.Node, scope: Scope) -> Value:
        if isinstance(node, tree.Repeated):
            return self.evaluate(node.code, scope) if self._repeats(node) else call_sites.SKIPPED
        if isinstance(node, tree.Block) and node.statements:  # GNU's `({ })`, or what an undefined macro is given
            return statements.last_value(self, node, scope)
        self.execute(node, scope)
        return NOTHING

    def _repeats(self, node: tree.Repeated) -> bool:
        self._places.add(node)
        self._repetitions[node.code] += 1
        is_new = self._last_run_at.get(node.code) != len(self._places)
        self._last_run_at[node.code] = len(self._places)
        return is_new or self._repetitions[node.code] <= MOST_REPETITIONS

    def _watch(self, node: tree.Node, value: Value, scope: Scope) -> Value:
        if self.notes_addresses:
            addresses.note_value(self, node, value, scope)
        source, start, end = node.span
        oracle = self.frame.oracle
        if oracle and value.term.has_symbols and oracle.path == source.path and (start, end) in oracle.values:
            of = value.type if types.integer_of(value.type) else types.INT
            value = Value(Const(oracle.values[start, end]), of, origin=value.origin)
        if self.seen is not None and not self.is_typing and self._is_own(node.span):
            value = Value(self._assumed[start, end], types.LONG) if (start, end) in self._assumed else value
            self.seen[start, end] = value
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
        is_followed = modes.follows(self, self._mode, function, site)
        if self._alike:
            self._alike = [each for each in self._alike if modes.follows(self, each, function, site) == is_followed]
        return is_followed

    def scopes(self, bindings: Bindings) -> tuple[Scope, Scope]:
        """The scope around the function, and a new one inside it."""
        candidate = places.generic(self, self.root, bindings)
        outer = deduction.around(self, candidate)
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
        calls.expect_result(self, scope)
        if this and function.is_constructor:
            objects.member_initialisers(self, this, scope)
        self.execute(function.code[1], scope)
        self._call_the_rest()
        self.path = START
        of_classes = [each for owner in list(self.classes) for each in self._class_constraints(owner)]
        return Trace(
            function,
            bindings,
            self.effects,
            parameters,
            Value(self.read(self.result), self.result_type or types.UNKNOWN),
            self.read(this.place) if this and isinstance(this.place, Ref) else THIS,
            [*dict.fromkeys([*self.constraints, *of_classes])],
            Effect(*self.here(function.span)).checked,
            self.domains,
            self._defaults(scope),
            self.attributes(scope),
            self.seen or {},
            {each: Value(cell.term, cell.type) for each, cell in self.cells.items() if self._is_own(each.span)},
            self.fields,
            self.overlays,
            self.members,
            [function, *self.entered],
            self.read_sizes,
            self.integers,
            {address: layout.sizes_of(self, of) for address, of in self.shared.items()},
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
        if of.op == "enum" and not self.is_device:
            self.domains += _domain(self, symbol, of)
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
            items = self.unit.items_of(scope.definition) if scope.type.has_symbols else []
            checks = [(source, each) for source, each in items if source.code.startswith(b"static_assert", each.start)]
            found = [each for check in checks for each in lowered(*check, self.unit.source)]
            written = [each.condition for each in found if isinstance(each, tree.StaticAssert) and each.condition]
            with self.apart():
                scope.memo[Trace] = [terms.truth(self.evaluate(each, scope).term) for each in written]
        constraints: list[Term] = scope.memo[Trace]
        return constraints


def _domain(run: Machine, parameter: Symbol, enum: Term) -> list[Term]:
    """Modes count from 0 or from 1, and flags may be joined."""
    named = lookup.enumerators(run, enum.key.definition, templates.scope_around(run, enum.key)).values()
    are_sizes = named and all(isinstance(each.term, Const) and each.term.value > 1 for each in named)
    return [terms.any_of([terms.apply("==", parameter, each.term) for each in named])] if are_sizes else []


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
