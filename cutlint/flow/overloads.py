"""Which overload a call selects, and with which template arguments. Where that is not certain, all that may be."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from cutlint.cxx import types
from cutlint.flow import constraints, deduction, lookup, templates, traits, tree
from cutlint.flow.deduction import Choice
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import LIST, PACK, Candidate, Scope, numbered
from cutlint.flow.store import Value
from cutlint.values import guards, terms
from cutlint.values.terms import FALSE, TRUE, Symbol, Term

_EXACT, _DEDUCED, _PACKED, _PROMOTED, _CONVERTED, _CONSTRUCTED = range(6)
_CONST = re.compile("const_?", re.IGNORECASE)  # in names too, as in `const_reference` and `ConstView`


def choose(
    run: Machine, candidates: tuple[Candidate, ...], template: list[Term] | None, given: list[Value]
) -> list[Choice]:
    named = template or []
    general = tuple(each for each in candidates if each.function.pattern is None)
    special = [each for each in candidates if each.function.pattern is not None]
    choices = _viable(run, general, named, given) if len(general) < 2 else _among(run, general, named, given)
    return [found for choice in choices for found in _specialised(run, choice, special)] if special else choices


def needs_a_conversion(run: Machine, choice: Choice, given: list[Value]) -> bool:
    """Whether an overload is seen to be for other types: a class or a pointer, where the call has none such."""
    ranks = _ranks(run, choice, given)
    pairs = zip(ranks or (), given, strict=False)
    return ranks is None or any(
        rank == _CONSTRUCTED or (rank == _CONVERTED and types.element_of(each.type)) for rank, each in pairs
    )


def _among(run: Machine, candidates: tuple[Candidate, ...], named: list[Term], given: list[Value]) -> list[Choice]:
    """Which overloads are left depends only on the arguments' types, so they are weighed once for those."""
    key = (_among, candidates, *named, *((each.type, _argument_type(each), each.term is FALSE) for each in given))
    if key in run.unit.memo:
        choices = [deduction.of_function(run, each, named, given) for each in run.unit.memo[key]]
    else:
        choices = _best(run, _enabled(run, _viable(run, candidates, named, given), len(named)), given)
        run.unit.memo[key] = [each.candidate for each in choices]
    return _by_tag(run, choices, given) or choices if len(choices) > 1 else choices


def _viable(run: Machine, candidates: tuple[Candidate, ...], named: list[Term], given: list[Value]) -> list[Choice]:
    is_open = PACK in [each.type for each in given]
    fitting = (each for each in candidates if _takes(each, len(named), len(given), is_open))
    return [deduction.of_function(run, each, named, given) for each in fitting if _takes_template(run, each, named)]


def _enabled(run: Machine, choices: list[Choice], named: int) -> list[Choice]:
    """The code is taken to compile, so an overload that is the only one is not questioned."""
    if len(choices) < 2:
        return choices
    deduced = [each for each in choices if _can_deduce(each.candidate, named)] or choices
    return [
        each
        for each in deduced
        if _is_satisfied(run, each) is not False and traits.enabling(*_probed(run, each)) is not FALSE
    ]


def _takes(candidate: Candidate, named: int, given: int, is_open: bool) -> bool:
    """Whether it takes so many arguments. `is_open` if one of them is a pack of unknown length."""
    function, _, prototype = candidate
    if given - is_open > len(prototype.parameters):
        return function.is_variadic or prototype.has_pack
    if is_open or given == len(prototype.parameters):
        return True
    return given >= prototype.required and not _lacks_a_type(candidate, named, given)


def _takes_template(run: Machine, candidate: Candidate, named: list[Term]) -> bool:
    function = candidate.function
    if len(named) > len(function.template) and not any(each.is_pack for each in function.template):
        return False
    return not named or not any(
        traits.is_type(term) != constraints.takes_a_type(run, each, candidate.scope)
        for each, term in zip(function.template, named, strict=False)
        if term.op == "class" or (not term.has_symbols and term.op in (*types.OPS, "const"))
    )


def _lacks_a_type(candidate: Candidate, named: int, given: int) -> bool:
    """Whether a template parameter is only the type of an argument that is left out. A default deduces nothing."""
    function = candidate.function
    omitted = {each.type.span.text for each in function.parameters[given:] if each.type and not each.is_pack}
    spelled = " ".join(each.type.span.text for each in function.parameters[:given] if each.type) if omitted else ""
    pairs = list(zip(function.template, candidate.prototype.template, strict=False))[named:]
    return any(
        own.name in omitted and own.name not in spelled and not (own.initializer or written.initializer)
        for own, written in pairs
    )


def _can_deduce(candidate: Candidate, named: int) -> bool:
    """Whether each template parameter that the call leaves out has a default, or is in the type of an argument."""
    function, _, prototype = candidate
    pairs = list(zip(function.template, prototype.template, strict=False))[named:]
    left = [own.name for own, written in pairs if not (own.is_pack or own.initializer or written.initializer)]
    return function.names_in_signature.issuperset(filter(None, left))


def _best(run: Machine, choices: list[Choice], given: list[Value]) -> list[Choice]:
    """Those that no overload beats which is sure to be viable. An argument whose type is not known favours none."""
    if len(choices) < 2:
        return choices
    ranked = [(ranks, choice) for choice in choices if (ranks := _ranks(run, choice, given)) is not None]
    viable = {tuple(ranks) for ranks, each in ranked if len(ranked) > 1 and not _may_be_disabled(run, each)}
    kept = [choice for ranks, choice in ranked if not any(_beats(other, ranks) for other in viable)]
    twin = _twin(*(each.candidate.function for each in kept)) if len(kept) == 2 else None
    return [each for each in kept if each.candidate.function is twin] if twin else _most_constrained(run, kept)


def _most_constrained(run: Machine, choices: list[Choice]) -> list[Choice]:
    """Of overloads with the same parameters, one wins that has all the others' constraints and more, and meets them."""
    if len(choices) < 2 or len({_shape(each.candidate.function) for each in choices}) > 1:
        return choices
    asked = [constraints.spelled(run, each.candidate.function, each.candidate.scope) for each in choices]
    most = max(asked, key=len)
    winner = choices[asked.index(most)]
    is_ahead = sum(each < most for each in asked) == len(asked) - 1
    return [winner] if is_ahead and not _may_be_disabled(run, winner) else choices


def _shape(function: tree.Function) -> object:
    written = numbered([each.type for each in function.parameters if each.type], function.template)
    return *written, *(_spelling(each)[1:] for each in function.parameters), function.is_const, len(function.template)


def _by_tag(run: Machine, choices: list[Choice], given: list[Value]) -> list[Choice] | None:
    """Of overloads that differ in one parameter alone, as in `true_type` and `false_type`, if one is sure to match."""
    signatures = [each.candidate.function.parameters for each in choices]
    if any(len(each) != len(given) for each in signatures):
        return None
    columns = enumerate(zip(*signatures, strict=True))
    differing = [at for at, column in columns if len({_spelling(each) for each in column}) > 1]
    if len(differing) != 1 or not given[at := differing[0]].type.args:
        return None
    if any(_may_be_disabled(run, each) for each in choices):
        return None
    wanted = [run.type_of(own[at].type, each.scope) for own, each in zip(signatures, choices, strict=True)]
    tests = [test for each in wanted if not each.has_symbols and (test := traits.same(given[at].type, each))]
    if len({*wanted}) < len(choices) or len(tests) < len(choices):
        return None
    if not guards.implies(terms.all_of([terms.negate(each) for each in tests[1:]]), tests[0]):
        return None
    return [each._replace(when=test) for each, test in zip(choices, tests, strict=True) if test is not FALSE]


def _spelling(parameter: tree.Variable) -> tuple[str, bool, bool]:
    return parameter.type.span.compact if parameter.type else "", parameter.is_const, parameter.is_reference


@lru_cache(maxsize=256)
def _twin(first: tree.Function, second: tree.Function) -> tree.Function | None:
    """Of a method and its `const` overload, the one that does for both. Values do not say whether they are `const`."""
    if first.is_const == second.is_const or not (first.extent and second.extent):
        return None
    if _CONST.sub("", first.extent.compact) == _CONST.sub("", second.extent.compact):
        return first
    return next((own for own, other in ((first, second), (second, first)) if _only_casts(other)), None)


def _only_casts(method: tree.Function) -> bool:
    """Whether it just returns what its other overload does, with `const` cast away."""
    body = method.extent.compact if method.extent else ""
    is_call = method.name in body or method.name.startswith("operator")
    return is_call and body.startswith("{return") and "const_cast<" in body


def _is_satisfied(run: Machine, choice: Choice) -> bool | None:
    function, outer, _ = choice.candidate
    if not constraints.may_refuse(run, function, choice.bindings, outer):
        return True
    return constraints.satisfied(run, function, choice.scope)


def _may_be_disabled(run: Machine, choice: Choice) -> bool:
    """A probe that comes out with no symbol has found all that it names."""
    return not _is_satisfied(run, choice) or any(each.has_symbols for each in _probed(run, choice))


def _probed(run: Machine, choice: Choice) -> list[Term]:
    """A result counts too if an alias hides an `enable_if` in it, or if it is a member that a class lacks."""
    function, begun = choice.candidate.function, run.unit.probing
    result = function.result if function.template and isinstance(function.result, tree.Name) else None
    result = result if result and any(each.arguments for each in result.parts) else None
    if not (function.probes or result) or function in begun:  # a probe can call its own function
        return [types.UNKNOWN] * len(function.probes)
    begun.add(function)
    with run.apart():
        found = [run.evaluate(each, choice.scope).term for each in function.probes]
        of = run.type_of(result, choice.scope)
    begun.remove(function)
    return [*found, of] if traits.enabled(of) is not of or _is_missing_member(of) else found


def _is_missing_member(of: Term) -> bool:
    owner = of.root.key[1] if isinstance(of, Symbol) and of.root.is_a("type") else None
    return owner is not None and owner.op == "class" and not owner.has_symbols


def _beats(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    known = [(a, b) for a, b in zip(first, second, strict=True) if a is not None and b is not None]
    return all(a <= b for a, b in known) and any(a < b for a, b in known)


def _ranks(run: Machine, choice: Choice, given: list[Value]) -> list[int | None] | None:
    function = choice.candidate.function
    own = {each.name for each in function.template}
    ranks: list[int | None] = []
    for position, value in enumerate(given):
        parameter = function.parameters[min(position, len(function.parameters) - 1)] if function.parameters else None
        if parameter and parameter.is_pack:
            ranks.append(None if value.type is types.UNKNOWN else _PACKED)
            continue
        if parameter is None or position >= len(function.parameters):
            ranks.append(_CONSTRUCTED)
            continue
        named = parameter.type
        if named is None or (isinstance(named, tree.Name) and len(named.parts) == 1 and named.parts[0].name in own):
            ranks.append(None if value.type is types.UNKNOWN else _DEDUCED)
            continue
        rank = _rank(run, _argument_type(value), run.type_of(named, choice.scope), value)
        if rank is False:
            return None
        ranks.append(rank)
    return ranks


def _argument_type(value: Value) -> Term:
    """Arithmetic on operands of unknown type cannot give an enum."""
    return types.INT if value.type is types.UNKNOWN and value.term.op in terms.BINARY else types.unpacked(value.type)


def _rank(run: Machine, actual: Term, wanted: Term, value: Value) -> int | bool | None:
    """How good a conversion is; False if there is none, and None if that is not known."""
    if actual is wanted and not isinstance(actual, Symbol):
        return _EXACT
    if actual is LIST:
        return _CONSTRUCTED
    if not {actual.op, wanted.op} <= types.OPS:
        return None
    if "library" in (actual.op, wanted.op):
        is_number = actual.key == "Int" and wanted.op == "integer"
        is_scalar = {actual.op, wanted.op} & {"integer", "enum", "pointer", "builtin"}
        return _CONVERTED if is_number else _CONSTRUCTED if is_scalar else None
    if wanted.op == "class":
        return _CONVERTED if lookup.derives_from(run, actual, wanted) else _CONSTRUCTED
    if actual.op == "class":
        return _CONSTRUCTED
    if wanted.op == "enum" or (actual.op == "enum" and actual.key.definition.is_scoped):
        return False
    if types.element_of(wanted):
        is_same = types.element_of(actual) is wanted.args[0]
        if (types.element_of(actual) or actual).op == "class" and wanted.args[0].op == "integer":
            return False
        return _EXACT if is_same else _CONVERTED if types.element_of(actual) or value.term is FALSE else False
    if types.element_of(actual):
        return _CONVERTED if wanted is types.BOOL else False
    if "integer" in (actual.op, wanted.op) and (types.component_of(wanted) or types.component_of(actual)):
        return False
    integer = types.integer_of(actual)
    return _PROMOTED if integer and types.promoted(integer) is wanted else _CONVERTED


def _specialised(run: Machine, choice: Choice, special: list[Candidate]) -> list[Choice]:
    """An explicit specialisation in place of the template, or beside it if the arguments do not say which."""
    given = [choice.bindings[each.symbol] for each in choice.candidate.function.template]
    found = []
    for candidate in special:
        condition = templates.matching(run, candidate.function, given, candidate.scope)[0]
        if condition is TRUE:
            return [Choice(candidate._replace(prototype=choice.candidate.prototype), {}, Scope(candidate.scope))]
        if condition is not FALSE:
            found.append(Choice(candidate, {}, Scope(candidate.scope)))
    return [*found, choice]
