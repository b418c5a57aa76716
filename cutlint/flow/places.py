"""From a place in a file to the function that is there, as it is when no caller says more."""

from __future__ import annotations

from dataclasses import replace

from cutlint.cxx import inclusions, types
from cutlint.cxx.deep.oracle import ClassType, Instantiation
from cutlint.flow import calls, library, lookup, templates, tree
from cutlint.flow.effects import CallSite
from cutlint.flow.lowering import lowered
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import Candidate, Declared, Scope
from cutlint.flow.store import Value
from cutlint.flow.templates import Bindings
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source
from cutlint.values.terms import Const, Symbol, Term


def functions_of(source: Source, item: Item, unit: Source) -> list[tree.Function]:
    return [each for each in lowered(source, item, unit) if isinstance(each, tree.Function) and each.extent]


def class_of(source: Source, block: Block, unit: Source) -> tree.Class | None:
    declared = lowered(source, block.item, unit) if block.is_class and block.item else []
    return next((each for each in declared if isinstance(each, tree.Class)), None)


def declaring(declared: list[tree.Declaration]) -> tree.Function:
    """A function that does nothing but declare what an item declares, so that its expressions can be run."""
    first = declared[0]
    body = tree.Block(first.span, [*declared])
    return tree.Function(first.span, first.name, item=first.item, template=first.template, lower=lambda: ([], body))


def _file(path: str, unit: Source) -> Source | None:
    return next((each for each in unit.surroundings.visible(unit) if each.path == path), None)


def class_from_oracle(run: Machine, variable: tree.Variable) -> Term | None:
    """Under `--deep`: a local variable's class."""
    oracle = run.frame.oracle
    found = oracle.classes.get(variable.span.start) if oracle and oracle.path == variable.span.source.path else None
    of = _described(run, found) if found else None
    return of if of and of.op == "class" else None


def _described(run: Machine, described: ClassType) -> Term:
    if described not in run.unit.memo:
        run.unit.memo[described] = _class(run, described) or Symbol("template", ("type", described), described.name)
    found: Term = run.unit.memo[described]
    return found


def _class(run: Machine, described: ClassType) -> Term | None:
    given = [
        _described(run, each) if isinstance(each, ClassType) else Const(each) if each is not None else types.UNKNOWN
        for each in described.arguments
    ]
    if not described.path:
        return named.term if (named := library.named(described.name, given)) else None
    source = _file(described.path, run.unit.source)
    item = source.outline.item_at(described.offset) if source else None
    declared = lowered(source, item, run.unit.source) if source and item else []
    definition = next((each for each in declared if isinstance(each, tree.Class) and each.name == described.name), None)
    outer = _described(run, described.outer) if described.outer else None
    if definition is None or (item and item.block.is_class) != bool(outer and outer.op == "class"):
        return None
    return Term("class", tuple(given), Declared(definition, outer))


def instantiated(oracle: Instantiation, unit: Source) -> tree.Function | None:
    """The function that libclang means. None for a lambda, and for a file that the unit does not include."""
    source = _file(oracle.path, unit)
    item = source.outline.item_at(oracle.body) if source else None
    found = functions_of(source, item, unit) if source and item else []
    return next((each for each in found if each.extent and each.extent.start == oracle.body), None)


def from_oracle(run: Machine, site: CallSite) -> CallSite | None:
    """Under `--deep`: a call with the overload that the compiler chose, where lookup has not found just that one."""
    oracle = calls.oracle_at(run, site.span)
    function = instantiated(oracle, run.unit.source) if oracle and site.name not in library.NAMES else None
    if function is None or function.is_constructor:
        return None
    known = lookup.member(run, site.owner, site.name) if site.owner and site.owner.op == "class" else None
    found = known.term.key.candidates if known and known.term.op == "function" else site.candidates
    chosen = next((each for each in found if each.function is function), None) or generic(run, function, {})
    receiver = site.receiver
    if receiver and receiver.type.op != "class" and hasattr(chosen.scope, "type"):
        receiver = Value(receiver.term, chosen.scope.type, receiver.place)
    return replace(site, candidates=(chosen,), receiver=receiver)


def generic(run: Machine, function: tree.Function, bindings: Bindings) -> Candidate:
    """A function in its class, with the template arguments that are given and symbols for the others."""
    source = function.span.source
    scope = _block_scope(run, source, function.item.block, bindings) if function.item else run.unit.around(function)
    if function.owner:  # it is defined outside its class
        inside = templates.bound(run, function.owner_template, {**bindings}, scope, with_defaults=False)
        owner = lookup.resolve(run, tree.Name(function.span, function.owner), inside)
        if owner and owner.type is types.TYPE and owner.term.op == "class":
            scope = templates.class_scope(run, owner.term)
        else:
            scope = inside
    return Candidate(function, scope, function)


def _block_scope(run: Machine, source: Source, block: Block, bindings: Bindings) -> Scope:
    classes = list(inclusions.classes_around(run.unit.source, source, block))
    home = classes[-1][0] if classes else source
    scope: Scope = run.unit.namespace(home, inclusions.path_of(run.unit.source, source, block))
    for each in reversed(classes):
        if definition := class_of(*each, run.unit.source):
            with run.apart():
                scope = templates.class_scope(run, templates.generic_type(run, definition, scope, bindings))
    return scope
