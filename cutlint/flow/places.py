"""From a place in a file to the function that is there, as it is when no caller says more."""

from __future__ import annotations

from dataclasses import replace

from cutlint.cxx import types
from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import calls, library, lookup, templates, tree
from cutlint.flow.effects import CallSite
from cutlint.flow.lowering import lowered
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import Candidate, Scope
from cutlint.flow.store import Value
from cutlint.flow.templates import Bindings
from cutlint.syntax.outline import Block, Item
from cutlint.syntax.source import Source


def functions_of(source: Source, item: Item, unit: Source) -> list[tree.Function]:
    return [each for each in lowered(source, item, unit) if isinstance(each, tree.Function) and each.extent]


def declaring(declared: list[tree.Declaration]) -> tree.Function:
    """A function that does nothing but declare what an item declares, so that its expressions can be run."""
    first = declared[0]
    body = tree.Block(first.span, [*declared])
    return tree.Function(first.span, first.name, item=first.item, template=first.template, lower=lambda: ([], body))


def instantiated(oracle: Instantiation, unit: Source) -> tree.Function | None:
    """The function that libclang means. None for a lambda, and for a file that the unit does not include."""
    source = next((each for each in unit.surroundings.visible(unit) if each.path == oracle.path), None)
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
    scope = block_scope(run, source, function.item.block, bindings) if function.item else run.unit.around(function)
    if function.owner:  # it is defined outside its class
        inside = templates.bound(run, function.owner_template, {**bindings}, scope, with_defaults=False)
        owner = lookup.resolve(run, tree.Name(function.span, function.owner), inside)
        if owner and owner.type is types.TYPE and owner.term.op == "class":
            scope = templates.class_scope(run, owner.term)
        else:
            scope = inside
    return Candidate(function, scope, function)


def block_scope(run: Machine, source: Source, block: Block, bindings: Bindings) -> Scope:
    if not block.is_class or block.parent is None or block.item is None:
        return run.unit.namespace(source, block.namespace)
    around = block_scope(run, source, block.parent, bindings)
    definition = next(
        (each for each in lowered(source, block.item, run.unit.source) if isinstance(each, tree.Class)), None
    )
    if definition is None:
        return around
    with run.apart():
        return templates.class_scope(run, templates.generic_type(run, definition, around, bindings))
