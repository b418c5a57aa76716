"""Whether a template's arguments satisfy its concepts and its `requires` clauses."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.flow import traits, tree
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import Scope, numbered
from cutlint.values import terms
from cutlint.values.terms import FALSE, TRUE, Const, Term


def takes_a_type(run: Machine, parameter: tree.Parameter, around: Scope) -> bool:
    """`Tile T` reads like a value, unless `Tile` is a concept."""
    named = parameter.type
    if parameter.is_type or not isinstance(named, tree.Name):
        return parameter.is_type
    if (takes_a_type, parameter) not in run.unit.memo:
        bare = tree.Name(named.span, [*named.parts[:-1], tree.Part(named.parts[-1].name)])
        found = run.evaluate(bare, around).term
        is_concept = found.op == "templates" and isinstance(found.key.declarations[0], tree.Concept)
        run.unit.memo[takes_a_type, parameter] = is_concept
    return bool(run.unit.memo[takes_a_type, parameter])


def may_refuse(run: Machine, declaration: tree.Declaration, given: dict[Term, Term], around: Scope) -> bool:
    """Whether it has a constraint at all. A concept that is not found shows by the type that it is given."""
    return (
        declaration.is_constrained
        or bool(declaration.requires)
        or any(
            takes_a_type(run, each, around) or traits.is_type(given.get(each.symbol, FALSE))
            for each in declaration.template
            if not each.is_type
        )
    )


def spelled(run: Machine, declaration: tree.Declaration, around: Scope) -> set[tuple[int | None, str]]:
    """Its clauses, and its concepts with the position of the parameter that each is for."""
    template = declaration.template
    named = [(at, each.type) for at, each in enumerate(template) if each.type and takes_a_type(run, each, around)]
    written = [*named, *((None, each) for each in declaration.requires)]
    return {(at, numbered([node], template)[0]) for at, node in written}


def satisfied(run: Machine, declaration: tree.Declaration, scope: Scope) -> bool | None:
    """None if it cannot be said. `scope` has the arguments."""
    given = {each: scope.names[each.name].term for each in declaration.template if each.name}
    with run.apart():
        tests = [_of_parameter(run, each, given.get(each), scope) for each in declaration.template if not each.is_type]
        tests += [terms.truth(run.evaluate(each, scope).term) for each in declaration.requires]
    if FALSE in tests:
        return False
    is_sure = not declaration.is_constrained and types.UNKNOWN not in given.values()
    return True if is_sure and all(each is TRUE for each in tests) else None


def _of_parameter(run: Machine, parameter: tree.Parameter, given: Term | None, scope: Scope) -> Term | None:
    named = parameter.type
    if not isinstance(named, tree.Name) or not takes_a_type(run, parameter, scope):
        return TRUE if given and not traits.is_type(given) and given.op != "pack" else None
    if given is None or isinstance(given, Const):
        return given and FALSE
    *qualifier, (name, rest) = named.parts
    listed = given.args if given.op == "pack" else () if parameter.is_pack else (given,)
    parts = [tree.Part(name, [tree.Literal(named.span, each, types.TYPE), *(rest or [])]) for each in listed]
    tests = [terms.truth(run.evaluate(tree.Name(named.span, [*qualifier, each]), scope).term) for each in parts]
    return terms.all_of(tests) if tests or given.op == "pack" else None
