"""Compares a count that the host stores, and the device cuts work off at, with the device's own count of that work."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cutlint.cuda import launches
from cutlint.cuda.launches import Launch
from cutlint.cuda.mismatches import Comparison, Mismatch, definition
from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import members
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import library, values
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.source import Source, Span
from cutlint.values import terms, witness
from cutlint.values.terms import Const, Symbol, Term, apply

from .host_objects import HostObject, host_objects

_CAST = rb"(?:(?:static_cast<[\w: ]+>|\w+_t|int|unsigned)?\(\s*(?:[\w ]+\)\s*)?)?"
_MEMBER = rb"(?:\w+(?:\.|->))*+(\w++)(?![(\[<.]|\s*::)"
_BOUND_ON_THE_RIGHT = re.compile(rb"(?:>=|<(?![<=]))\s*" + _CAST + _MEMBER + rb"\s*[;)&|?]")
_BOUND_ON_THE_LEFT = re.compile(rb"[.>](\w++)\s*(?:<=|>(?![>=]))\s*\w")
_BOUND_IN_AN_OBJECT = re.compile(rb"(?:>=|<)\s*+(?:/\*[^\n]{0,80}?\*/\s*+)?" + _CAST + rb"\w++(?:\.|->)" + _MEMBER)
_ORDERINGS = ("<", "<=", ">", ">=")
_ASSUMED_SAME = "the host's and the device's lists of problems hold the same extents"


class _CutOff(NamedTuple):
    test: Expression
    position: Node
    bound: Node


class _Count(NamedTuple):
    term: Term
    span: Span
    is_divisor: bool = False


def compare_members(source: Source) -> Iterator[Comparison]:
    """The cut-offs at a member of a parameter object."""
    for cut in _cut_offs_at_members(source):
        found = expressions.referred(nodes.uncast(cut.bound), cut.test.frame)
        if len(found) != 1 or not found[0].declaration.is_field:
            continue
        stored = [
            (terms.member(made.value, found[0].declaration.name), made) for made in host_objects(found[0], source)
        ]
        stored = [(bound, made) for bound, made in stored if _is_rounded(bound)]
        counts = _device_counts(cut, with_class=True) if stored else []
        results = [_compare(cut, counts, bound, made) for bound, made in stored]
        yield from sorted(filter(None, results), key=lambda each: (each.mismatch is None, not each.reason))[:1]


def compare_arguments(launch: Launch) -> Iterator[Comparison]:
    """The cut-offs at a count that a launch passes to its kernel."""
    kernel, body = launch.kernel, nodes.text(launch.body)
    if "blockIdx" not in body or not re.search(r"(?i)/|>>|%|div|ceil|round|(?:tile|block|chunk)s?\(", body):
        return  # the kernel counts nothing itself
    for node in nodes.descendants(launch.body, ["binary_expression"]):
        for cut in _cut_offs(Expression(node, kernel)) if kernel else []:
            named = nodes.uncast(cut.bound)
            found = expressions.referred(field(named, "argument") or named, cut.test.frame)
            argument = cut.test.frame.arguments.get(found[0].declaration) if found else None
            if argument and _is_rounded(bound := values.value(cut.bound, cut.test.frame)):
                passed = library.tuple_of(*(values.value(*each) for each in cut.test.frame.arguments.values()))
                made = HostObject(passed, frozenset(), launch.call.frame, definition(argument), launch.call.node)
                if result := _compare(cut, _device_counts(cut, with_class=False), bound, made):
                    yield result._replace(site=argument.span)


def _cut_offs_at_members(source: Source) -> Iterator[_CutOff]:
    seen = set()
    if (
        b"blockIdx" not in source.raw
        and not _BOUND_IN_AN_OBJECT.search(source.raw)
        and not _BOUND_ON_THE_LEFT.search(source.raw)
    ):
        return
    for match in (*_BOUND_ON_THE_RIGHT.finditer(source.code), *_BOUND_ON_THE_LEFT.finditer(source.code)):
        item = source.outline.item_at(match.start(1))
        is_member = source.code[match.start(1) - 1] in b".>" and match.start(1) > match.start() + (
            match.re is _BOUND_ON_THE_RIGHT
        )
        if item is None or item.inner or match.start() < item.brace or re.match(rb"\d|k[A-Z]|[xyz]$", match[1]):
            continue
        if not is_member and not (
            item.block.is_class and b"blockIdx" in source.words and match[1].decode() in item.block.by_name
        ):
            continue
        found = names.expression_at(source, *match.span(1)) if source.annotations(item.lead, item.brace) else None
        test = nodes.enclosing(found.node, ["binary_expression"]) if found else None
        if (
            found
            and test
            and test not in seen
            and found.frame.function
            and launches.runs_on_device(found.frame.function)
        ):
            seen.add(test)
            yield from (
                cut for cut in _cut_offs(Expression(test, found.frame)) if nodes.contains(cut.bound, found.node)
            )


def _cut_offs(test: Expression) -> Iterator[_CutOff]:
    """`index >= bound` or `index < bound`, either way round."""
    op, left, right = (
        nodes.operator(test.node, test.frame.source.raw),
        field(test.node, "left"),
        field(test.node, "right"),
    )
    if op in _ORDERINGS and left and right:
        yield _CutOff(test, left, right) if op in ("<", ">=") else _CutOff(test, right, left)


def _is_rounded(term: Term) -> bool:
    return any(part.op in ("/", ">>", "&") and part.symbols for part in terms.subterms(term))


def _device_counts(cut: _CutOff, with_class: bool) -> list[_Count]:
    """What the device compares the index with or divides it by, and the values that it assigns to those names."""
    frame = cut.test.frame
    index = values.value(cut.position, frame)
    owner = frame.enclosing_class if with_class else None
    functions = (
        [each for each in members(owner.source, owner.block) if each.kind == "function" and each.body] if owner else []
    )
    methods = [names.frame_of(each.source, each) for each in functions if launches.runs_on_device(each)]
    is_member = any(symbol.root == values.THIS for symbol in index.symbols)
    frames = [inside for start in (methods if is_member else [frame]) for inside in _reached(start, index, 2)]
    counts: list[_Count] = []
    decoders: set[str] = set()
    for inside in frames:
        for count, other in _decodings(inside, index, cut):
            counts.append(count)
            decoders.update(nodes.words(other))
    for inside in dict.fromkeys([*methods, *frames]) if decoders else []:
        counts += _assignments(inside, decoders)
    return [
        count
        for count in counts
        if _is_rounded(count.term) or (isinstance(count.term, Symbol) and count.term.step == "divisor")
    ]


def _reached(frame: Frame, index: Term, depth: int) -> Iterator[Frame]:
    """A function, and those that it hands the index to."""
    yield frame
    for call in nodes.descendants(frame.owner.body if frame.owner and depth else None, ["call_expression"]):
        if any(
            values.value(given, frame) == index
            for given in nodes.arguments(call)
            if given.type in ("identifier", "field_expression")
        ):
            for inside in expressions.callees(call, frame)[:1]:
                yield from _reached(inside, index, depth - 1)


def _is_index(term: Term, index: Term) -> bool:
    """Whether a term is the index, or what is left of it after the work of earlier problems."""
    while term != index and (
        term.op in ("-", "unsigned") or (isinstance(term, Symbol) and len(term.inputs) == 1 and not term.base)
    ):
        term = term.inputs[0] if isinstance(term, Symbol) else term.args[0]
    return term == index


def _decodings(frame: Frame, index: Term, cut: _CutOff) -> Iterator[tuple[_Count, Node]]:
    for call in nodes.descendants(frame.owner.body if frame.owner else None, ["call_expression"]):
        divider, given = field(call, "function"), nodes.arguments(call)
        if (
            divider
            and len(given) == 3
            and expressions.type_of(divider, frame).name.rpartition("::")[2].startswith("FastDivmod")
            and _is_index(values.value(given[2], frame), index)
        ):
            yield _Count(terms.member(values.value(divider, frame), "divisor"), frame.source.span(call), True), divider
    for node in nodes.descendants(frame.owner.body if frame.owner else None, ["binary_expression"]):
        op, sides = nodes.operator(node), node.named_children
        if node == cut.test.node or len(sides) != 2 or op not in (*_ORDERINGS, "/", "%"):
            continue
        for mine, other in (sides, sides[::-1]) if op in _ORDERINGS else (sides,):
            term = values.value(mine, frame)
            where = definition(Expression(other, frame))
            if _is_index(term, index) and nodes.compact(other) != nodes.compact(cut.bound):
                yield _Count(values.value(other, frame), where, op not in _ORDERINGS), other
                yield from (
                    (_Count(part, where), other) for part in _addends(values.value(other, frame)) if op in _ORDERINGS
                )
            elif term.op == "/" and op in _ORDERINGS and _is_index(term.args[0], index):
                yield _Count(apply("*", term.args[1], values.value(other, frame)), where), other


def _addends(term: Term) -> list[Term]:
    return [part for arg in term.args for part in _addends(arg)] if term.op in ("+", "sum") else [term]


def _factors(term: Term) -> list[Term]:
    return [part for arg in term.args for part in _factors(arg)] if term.op in ("*", "sum") else [term]


def _assignments(frame: Frame, wanted: set[str]) -> Iterator[_Count]:
    """The values that a function gives to members with these names."""
    function = frame.owner
    for node in nodes.descendants(function.body if function else None, ["assignment_expression"]):
        target = field(node, "left")
        if not target or nodes.operator(node) != "=" or nodes.last_name(target) not in wanted:
            continue
        if target.type == "field_expression" or any(
            each.declaration.is_field for each in expressions.referred(target, frame)
        ):
            yield _Count(values.value(field(node, "right"), frame), frame.source.span(node), True)
    for name, listed in function.initializers().items() if function else []:
        if name in wanted and listed.named_child_count == 1:
            yield _Count(values.value(listed.named_children[0], frame), frame.source.span(listed), True)


def _compare(cut: _CutOff, counts: list[_Count], bound: Term, made: HostObject) -> Comparison | None:
    """None if the device has no count of its own that is made from what the bound is made from."""
    site = cut.test.span
    active = made.link(values.guard(*cut.test))
    switches = [
        part
        for part in terms.conjuncts(active)
        if not part.symbols.isdisjoint(bound.symbols) and len(part.symbols) == 1
    ]
    bound = terms.assuming(bound, terms.all_of(switches))
    host_inputs = {symbol.root for symbol in bound.symbols | made.value.symbols}
    results = []
    for count in counts if bound.args else []:
        needed, is_assumed = _paired(made.link(count.term), bound)
        needed = _as_total(needed, bound) if count.is_divisor else needed
        is_linked = all(symbol.root in host_inputs or witness.is_compile_time(symbol) for symbol in needed.symbols)
        if not is_linked or not _counts_the_same(needed, bound):
            continue
        claim = terms.all_of([apply(">", needed, bound), apply(">=", bound, terms.ZERO)])
        # A narrow gap may be padding alone; a wide one loses real work.
        is_wide = terms.all_of(
            [apply(">=", apply("*", needed, Const(2)), apply("*", bound, Const(3))), apply(">", bound, terms.ZERO)]
        )
        found = witness.find_for_any_constants(claim, made.given, is_wide) if needed != bound else None
        if found:
            assumption = _ASSUMED_SAME if is_assumed else ""
            mismatch = Mismatch(
                "count",
                found.of(bound) or 0,
                found.of(needed) or 0,
                found,
                made.origin_of(bound),
                count.span,
                site,
                assumption,
            )
            results.append(Comparison(site, mismatch))
        else:
            unknown = [
                each
                for each in terms.symbols_in(needed, bound)
                if each.origin == "unknown" and not witness.is_compile_time(each)
            ]
            results.append(
                Comparison(
                    site, reason=f"the counts depend on `{unknown[0].label}`" if unknown and needed != bound else ""
                )
            )
    return min(
        results,
        key=lambda each: (each.mismatch is None, bool(each.mismatch and each.mismatch.assumption), not each.reason),
        default=None,
    )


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
    return terms.substitute(needed, pairs), is_assumed
