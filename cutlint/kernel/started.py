"""A kernel in the terms of the host that launches it, and the search for inputs that the host lets through."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cutlint.cxx import types
from cutlint.flow import memory
from cutlint.flow.effects import Operation
from cutlint.flow.evaluator import Trace
from cutlint.kernel import inputs, tensors
from cutlint.kernel.effects import Launch, Operand
from cutlint.kernel.instances import Case
from cutlint.kernel.model import model_of
from cutlint.syntax.source import Source, Span
from cutlint.values import terms, witness
from cutlint.values.substitution import Binding, substitute
from cutlint.values.terms import Const, Symbol, Term, apply
from cutlint.values.witness import Witness


@dataclass
class Started:
    """A kernel as one launch starts it. Its methods give terms in the host's inputs."""

    launch: Launch
    host: Trace
    kernel: Trace
    case: Case
    viewer: Source

    @classmethod
    def of(cls, kernel: Trace, case: Case, viewer: Source | None = None) -> Started | None:
        """None if the case comes from no launch. With no viewer, it is seen from the file of the launch."""
        launch, host = case.launch, case.host
        return cls(launch, host, kernel, case, viewer or launch.span.source) if launch and host else None

    @cached_property
    def _sizes(self) -> dict[Term, Term]:
        passed = [
            each
            for each in self.launch.arguments
            if types.integer_of(each.value.type) or each.value.type is types.UNKNOWN
        ]
        return _sizes_as_inputs(*(self.case.on_host(each.term) for each in passed))

    def _with_inputs(self, term: Term) -> Term:
        """The kernel's integer arguments count as inputs where the host's source does not show their values."""
        may_have_one = self._sizes and any(each.origin == "unknown" for each in term.symbols)
        return substitute(term, self._sizes) if may_have_one else term

    @cached_property
    def _pinned(self) -> Binding:
        """What has one value at this launch: the subject of a switch, or the condition of an `#if`."""
        known: dict[Term, Term] = {}
        for test in terms.conjuncts(self._with_inputs(self.case.on_host(self.launch.guard))):
            if inputs.is_about_the_build(test):
                known |= {test: terms.TRUE, terms.negate(test): terms.FALSE}
            elif test.op == "==" and isinstance(test.args[0], Symbol) and isinstance(test.args[1], Const):
                known[test.args[0]] = test.args[1]
        return Binding(known)

    def on_host(self, term: Term) -> Term:
        return self._pinned(self._with_inputs(self.case.on_host(term)))

    def on_device(self, term: Term) -> Term:
        return self._pinned(self._with_inputs(self.case.bind(term)))

    def extent(self, setting: Operand, axis: str) -> Term:
        return self.on_host(terms.member(setting.term, axis))

    @cached_property
    def given(self) -> Term:
        """A call that is not followed may test its arguments, although its result is pinned."""
        known = self._with_inputs(self.case.on_host(inputs.established(self.launch, self.host)))
        calls = [each for each in terms.conjuncts(known) if each.op == "==" and _is_an_answer(each.args[0])]
        passed = [each.term for each in (self.launch.grid, self.launch.block, *self.launch.arguments)]
        views = map(self.on_host, tensors.of_views(self.launch, self.host, self.launch.grid.term))
        return terms.all_of([self._pinned(known), *calls, *tensors.of_totals(*map(self.on_host, passed)), *views])

    @cached_property
    def is_likely(self) -> bool:
        """False for a case of a switch that no small input selects, as in `gcd(8, n) == 16`."""
        tests = [each for each in terms.conjuncts(self.on_host(self.launch.guard)) if each.op == "=="]
        plain = [each for each in tests if all(map(witness.is_input, each.symbols))]
        return all(_has_a_witness(each) for each in plain)

    @cached_property
    def operations(self) -> list[Operation]:
        return [each for each in self.kernel.effects if isinstance(each, Operation) and self.case.reaches(each)]

    def place(self, setting: Operand) -> Span:
        """Where a setting is written in the linted file: in the launch, or in the call of a wrapper that launches."""
        passed = setting.value.origin.passed
        options = [setting.span, *([passed.argument] if passed else []), *reversed(self.launch.calls)]
        return next((each for each in options if each.source is self.viewer), self.launch.span)

    def definition(self, setting: Operand) -> Span:
        """Where a setting's variable gets its value; the setting itself if it is no variable."""
        return memory.definition(setting.value) or self.place(setting)


@lru_cache(maxsize=256)
def _has_a_witness(test: Term) -> bool:
    return witness.find(test, terms.symbols_in(test)) is not None


@lru_cache(maxsize=256)
def search(claim: Term, given: Term, prefer: Term = terms.TRUE) -> tuple[Witness | None, str]:
    """A witness for a claim. If only a test that cannot be evaluated is in the way of one, the reason says so."""
    opaque = {part: each for part in terms.conjuncts(given) for each in terms.symbols_in(part) if _is_opaque(each)}
    plain = terms.all_of([part for part in terms.conjuncts(given) if part not in opaque])
    found = witness.find_for_any_constants(claim, plain, prefer)
    if found is None or not opaque or (found := witness.find_for_any_constants(claim, given, prefer)):
        return found, ""
    test = next(iter(opaque.values()))
    cause = "a test that depends on a loop" if test.is_a("after") else f"the test of `{test.label}`"
    return None, f"the bounds differ for some inputs, unless {cause} rules them out"


def _is_an_answer(term: Term) -> bool:
    return isinstance(term, Symbol) and term.is_a("opaque") and _is_opaque(term) and inputs.is_size(term)


def _is_opaque(symbol: Symbol) -> bool:
    return not (witness.is_input(symbol) or witness.is_fixed(symbol) or symbol.is_a("choice"))


def _sizes_as_inputs(*host: Term) -> dict[Term, Term]:
    """Inputs to stand for the sizes that the host gets from code that cannot be followed, such as a tensor's shape.

    A value that may have been rounded on the way is left unknown.
    """
    found: dict[Term, Term] = {}
    for term in terms.subterms(*host):
        opaque = [
            each for each in terms.symbols_in(term) if each.origin == "unknown" and not witness.is_compile_time(each)
        ]
        if opaque and term.op in ("unknown", "select") and not any(map(inputs.may_round, terms.subterms(term))):
            label = term.label if isinstance(term, Symbol) else f"a size that depends on {opaque[0].label}"
            found[term] = _as_an_input(term, label)
    return found


def _as_an_input(size: Term, label: str) -> Symbol:
    return Symbol("parameter", ("size", size), label, low=0)


def assumed_of(found: Witness) -> str:
    sizes = [f"`{symbol.label}`" for symbol in found.inputs if symbol.is_a("size")]
    return f"that {' and '.join(sizes)} can be any size" if sizes else ""


def of_callers(started: Started, claim: Term, given: Term) -> str:
    """What a claim assumes, if the launching function has callers and none of them is seen to bear it out."""
    is_borne_out = callers_bear_out(started, claim, given)
    if is_borne_out is not False:
        return "" if is_borne_out else f"that a caller of `{started.host.function.name}` can pass such sizes"
    return f"that `{started.host.function.name}` is given other sizes than its callers here are seen to pass"


def callers_bear_out(started: Started, claim: Term, given: Term, unseen_too: bool = False) -> bool | None:
    evidence = inputs.Evidence(model_of(started.viewer), _can_hold, unseen_too)
    return evidence.bears_out(started.host, started.case.on_host, claim, given)


def _can_hold(claim: Term, given: Term) -> bool | None:
    """With a value that is not known, a claim is open only if some number in its place would do."""
    found, doubt = search(claim, given)
    if found or doubt:
        return True if found else None
    unknown = [each for each in claim.symbols if _is_opaque(each)]
    if not all(each.origin == "unknown" for each in unknown):
        return None
    free: dict[Term, Term] = {each: _as_an_input(each, each.label) for each in unknown}
    return None if free and search(substitute(claim, free), terms.TRUE)[0] else False


def may_be_a_multiple(started: Started, sizes: Collection[Symbol]) -> bool:
    """Whether some sizes come from code that is not followed, or the host tests what they may be tied to."""
    if any(each.is_a("size") for each in sizes):
        return True
    roots, tested = {each.root for each in sizes}, set(terms.subterms(started.given))
    others = {own for each in tested if each.op == "==" for own in each.symbols if tensors.is_an_extent(own)}
    return any(each.root in roots for each in others.difference(sizes))


def admits_multiples(checks: Term, claim: Term, size: int) -> bool:
    """Whether the checks of a claim's own inputs let multiples of a size through."""
    own = terms.all_of([each for each in terms.conjuncts(checks) if each.symbols <= claim.symbols])
    return search(_at_multiples(own, size), terms.TRUE)[0] is not None


def holds_at_multiples(claim: Term, given: Term, size: int) -> bool:
    return search(_at_multiples(claim, size), _at_multiples(given, size))[0] is not None


def _at_multiples(term: Term, size: int) -> Term:
    """A term whose inputs count in units of a size. Flags stay as they are."""
    sizes = [symbol for symbol in term.symbols if witness.is_input(symbol) and symbol.high > 1]
    return substitute(term, {symbol: apply("*", symbol, Const(size)) for symbol in sizes})
