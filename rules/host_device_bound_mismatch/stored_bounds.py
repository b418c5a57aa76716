"""Compares a count that the host stores, and the device cuts work off at, with the device's own count of that work."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from cutlint.api import Source, Span
from cutlint.flow import geometry
from cutlint.flow.effects import Assignment, Operation
from cutlint.flow.evaluator import THIS, Trace
from cutlint.kernel import search
from cutlint.kernel.inputs import ORDERINGS
from cutlint.kernel.model import model_of
from cutlint.kernel.started import Started
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import assuming, substitute
from cutlint.values.terms import Const, Symbol, Term, apply

from .host_objects import HostObject, host_objects
from .mismatches import Comparison, Mismatch

_ASSUMED_SAME = "the host's and the device's lists of problems hold the same extents"


class _CutOff(NamedTuple):
    """`index >= bound` or `index < bound`, either way round."""

    test: Operation
    position: Term
    bound: Term


class _Count(NamedTuple):
    term: Term
    span: Span
    is_divisor: bool = False


def _cut_offs(trace: Trace) -> Iterator[_CutOff]:
    for each in trace.effects:
        if isinstance(each, Operation) and each.op in ORDERINGS:
            yield _CutOff(each, *((each.left, each.right) if each.op in ("<", ">=") else (each.right, each.left)))


def compare_members(source: Source) -> Iterator[Comparison]:
    """The cut-offs at a member of a parameter object."""
    model = model_of(source)
    for function in model.functions(search.comparing_members(source)):
        if any(stored for _, stored in _at_members(source, model.trace(function, "own device"))):
            trace = model.trace(function, "device")
            for cut, stored in _at_members(source, trace):
                counts = _device_counts(cut, [trace], _methods(source, trace)) if stored else []
                results = [_compare(cut, counts, bound, made) for bound, made in stored]
                yield from sorted(filter(None, results), key=_weight)[:1]


def _at_members(source: Source, trace: Trace) -> Iterator[tuple[_CutOff, list[tuple[Term, HostObject]]]]:
    """A function's own cut-offs at data members, each with the rounded counts that the host stores there."""
    for cut in _cut_offs(trace):
        field = trace.fields.get(cut.bound) if isinstance(cut.bound, Symbol) else None
        if field and field.op == "field" and cut.test.frame.parent is None:
            variable, owner = field.key
            names = model_of(source).fields(owner, trace.function)
            objects = host_objects(source, owner.definition, variable.name, names)
            hosts = [made for made in objects if made.maker.function not in trace.entered]
            stored = [(terms.member(made.value, variable.name), made) for made in hosts]
            yield cut, [each for each in stored if _is_rounded(each[0])]


def _methods(source: Source, trace: Trace) -> list[Trace]:
    item, model = trace.function.item, model_of(source)
    items = [each for each in item.block.items if each.is_function] if item and item.block.is_class else []
    return [model.trace(each, "device") for each in model.functions(items) if each.runs_on_device]


def compare_arguments(started: Started) -> Iterator[Comparison]:
    """The cut-offs at a count that a launch passes to its kernel."""
    launch, kernel = started.launch, started.kernel
    passed = dict(zip(kernel.parameters, launch.arguments, strict=False))
    for cut in _cut_offs(kernel):
        argument = passed.get(cut.bound.root) if isinstance(cut.bound, Symbol) else None
        if argument and _is_rounded(bound := started.case.bind(cut.bound)) and _is_a_work_index(cut, started):
            counts = [each._replace(term=started.case.bind(each.term)) for each in _device_counts(cut, [kernel], [])]
            given = terms.tuple_of(*(started.case.on_host(each.term) for each in launch.arguments))
            made = HostObject(given, frozenset(), started.host, started.definition(argument), started.given)
            if result := _compare(cut, counts, bound, made):
                yield result._replace(site=started.place(argument))


def _is_a_work_index(cut: _CutOff, started: Started) -> bool:
    """Whether the index comes from the block's, and the blocks past the bound do nothing instead."""
    if dependencies(cut.position).isdisjoint(geometry.BLOCK.values()):
        return False
    past = {apply(">=", cut.position, cut.bound), apply("<=", cut.bound, cut.position)}
    return not any(past & each.path.known for each in started.kernel.effects)


def _is_rounded(term: Term) -> bool:
    return any(part.op in ("/", ">>", "&") and part.has_symbols for part in terms.subterms(term))


def _device_counts(cut: _CutOff, own: list[Trace], methods: list[Trace]) -> list[_Count]:
    """What the device compares the index with or divides it by, and the values that it stores in those members."""
    is_member = any(symbol.root is THIS for symbol in cut.position.symbols)
    traces = methods if is_member and methods else own
    counts = [
        count
        for trace in traces
        for each in trace.effects
        if isinstance(each, Operation)
        for count in _decodings(each, cut)
    ]
    decoders = {symbol.step for count in counts for symbol in count.term.symbols}
    for trace in dict.fromkeys([*methods, *traces]):
        stores = [each for each in trace.of(Assignment) if each.is_member]
        counts += [_Count(each.term, each.span, True) for each in stores if each.name in decoders]
    return [each for each in counts if _is_rounded(each.term) or isinstance(each.term, Symbol)]


def _is_index(term: Term, index: Term) -> bool:
    """Whether a term is the index, or what is left of it after the work of earlier problems."""
    while term != index and (term.op in ("-", "unsigned") or (isinstance(term, Symbol) and term.is_a("carried"))):
        term = term.inputs[0] if isinstance(term, Symbol) else term.args[0]
    return term == index


def _decodings(operation: Operation, cut: _CutOff) -> Iterator[_Count]:
    is_test = operation.op in ORDERINGS
    if operation.span == cut.test.span or not (is_test or operation.op in "/%"):
        return
    sides = operation.left, operation.right
    for position in (1, 0) if is_test else (1,):
        mine, other = sides[1 - position], sides[position]
        where = operation.definitions[position] or operation.operands[position]
        if _is_index(mine, cut.position) and other is not cut.bound:
            yield _Count(other, where, not is_test)
            yield from (_Count(part, where) for part in _addends(other) if is_test)
        elif mine.op == "/" and is_test and _is_index(mine.args[0], cut.position):
            yield _Count(apply("*", mine.args[1], other), where)


def _addends(term: Term) -> list[Term]:
    return [part for arg in term.args for part in _addends(arg)] if term.op in ("+", "sum") else [term]


def _factors(term: Term) -> list[Term]:
    return [part for arg in term.args for part in _factors(arg)] if term.op in ("*", "sum") else [term]


def _compare(cut: _CutOff, counts: list[_Count], bound: Term, made: HostObject) -> Comparison | None:
    """None if the device has no count of its own that is made from what the bound is made from."""
    tests = terms.conjuncts(made.link(cut.test.guard))
    switches = [each for each in tests if len(each.symbols) == 1 and each.symbols <= bound.symbols]
    bound = assuming(bound, terms.all_of(switches))
    results = filter(None, (_compare_count(cut, each, bound, made) for each in counts)) if bound.args else ()
    return min(results, key=_weight, default=None)


def _weight(result: Comparison) -> tuple[bool, bool, bool]:
    """A proof comes first, then a mismatch that rests on an assumption, then a doubt."""
    return result.mismatch is None, bool(result.mismatch and result.mismatch.assumption), not result.reason


def _compare_count(cut: _CutOff, count: _Count, bound: Term, made: HostObject) -> Comparison | None:
    site, host_inputs = cut.test.span, {symbol.root for symbol in bound.symbols | made.value.symbols}
    needed, is_assumed = _paired(made.link(count.term), bound)
    needed = _as_total(needed, bound) if count.is_divisor else needed
    is_linked = all(symbol.root in host_inputs or witness.is_compile_time(symbol) for symbol in needed.symbols)
    if not is_linked or not _counts_the_same(needed, bound):
        return None
    if needed is bound:
        return Comparison(site)
    if found := _witness(needed, bound, made.given):
        numbers, places = (found.of(bound) or 0, found.of(needed) or 0), (made.origin_of(bound), count.span, site)
        assumption = _ASSUMED_SAME if is_assumed else ""
        return Comparison(site, Mismatch("count", *numbers, found, *places, assumption, made.span))
    symbols = terms.symbols_in(needed, bound)
    unknown = next((each for each in symbols if each.origin == "unknown" and not witness.is_compile_time(each)), None)
    return Comparison(site, reason=f"the counts depend on `{unknown.label}`" if unknown else "")


def _witness(needed: Term, bound: Term, given: Term) -> witness.Witness | None:
    """A narrow gap may be padding alone, so one is preferred that is wide enough to lose real work."""
    claim = terms.all_of([apply(">", needed, bound), apply(">=", bound, terms.ZERO)])
    is_wide = apply(">=", apply("*", needed, Const(2)), apply("*", bound, Const(3)))
    return witness.find_for_any_constants(claim, given, terms.all_of([is_wide, apply(">", bound, terms.ZERO)]))


def _extents(term: Term) -> set[Symbol]:
    """The symbols that a count grows with, as opposed to the tile sizes and switches that round it."""
    if isinstance(term, Symbol):
        return {term} if not witness.is_compile_time(term) else set()
    if term.op in ("/", ">>", "<<"):
        return _extents(term.args[0]) - _extents(term.args[1])
    grown = set().union(*map(_extents, term.args[1:] if term.op == "select" else term.args))
    divisors = [part.args[1] for part in terms.subterms(term) if part.op == "/"] if term.op == "*" else []
    return grown.difference(*map(_extents, divisors))


def _counts_the_same(needed: Term, bound: Term) -> bool:
    constants = [{symbol for symbol in side.symbols if symbol.origin == "template"} for side in (needed, bound)]
    return (
        bool(_extents(bound))
        and _extents(needed) == _extents(bound)
        and not (constants[0] - constants[1] and constants[1] - constants[0])
    )


def _as_total(divisor: Term, bound: Term) -> Term:
    """The bound with the device's count along one dimension in place of the host's."""
    own = _extents(divisor)
    if own == _extents(bound) or bound.op != "*":
        return divisor if own == _extents(bound) and len(_factors(divisor)) >= len(own) else terms.UNSET
    for position, factor in enumerate(bound.args):
        if own <= _extents(factor):
            return apply("*", _as_total(divisor, factor), bound.args[1 - position])
    return terms.UNSET


def _within_element(symbol: Symbol) -> tuple[Symbol, tuple[str, ...]] | None:
    """For `list[i].m` or `list.get(i).m`: the list, and the way from the element to the value."""
    steps: list[str] = []
    while symbol.base:
        if symbol.inputs:
            return symbol.base, tuple(steps)
        steps.insert(0, symbol.step)
        symbol = symbol.base
    return None


def _paired(needed: Term, bound: Term) -> tuple[Term, bool]:
    """Identify the device's problem with the host's. Also says whether they come from different lists."""
    host = [(symbol, way) for symbol in terms.symbols_in(bound) if (way := _within_element(symbol))]
    pairs: dict[Term, Term] = {}
    is_assumed = False
    for symbol in needed.symbols - bound.symbols:
        mine = _within_element(symbol)
        matches = [(other, way) for other, way in host if mine and way[1] == mine[1]]
        matches = [each for each in matches if mine and each[1][0] == mine[0]] or matches
        if mine and len(matches) == 1:
            pairs[symbol] = matches[0][0]
            is_assumed |= matches[0][1][0] != mine[0]
    return substitute(needed, pairs), is_assumed
