"""Runs each of a class's methods by itself, in the unit of its own file."""

from __future__ import annotations

from cutlint.flow import memory, objects, places, templates, tree
from cutlint.flow.effects import Frame
from cutlint.flow.evaluator import Evaluator, Trace
from cutlint.flow.modes import Mode
from cutlint.flow.scopes import unit_of
from cutlint.kernel import hosts, search
from cutlint.kernel.primitives import CUDA
from cutlint.syntax.outline import Block
from cutlint.syntax.source import Source
from cutlint.values.terms import Term


def runs_of(source: Source, block: Block, mode: Mode, constructors: bool = False) -> list[Trace]:
    """Of the methods that the file defines, in the class or after it, or else of its constructors."""
    owner = places.class_of(source, block, source)
    if owner is None:
        return []
    inside = [each for item in block.items if item.is_function for each in places.functions_of(source, item, source)]
    methods = [each for each in (*inside, *_defined_outside(source, owner)) if each.is_constructor == constructors]
    return [hosts.traced(source, each, mode, _class_arguments(each, owner)) for each in methods]


def as_constructed(source: Source, method: Trace, member: Term) -> list[Term]:
    """An object that a method reads from a member, as each constructor of that object's own class leaves it."""
    run = Evaluator(unit_of(source), CUDA, Frame(method.function), "device", {})
    of = memory.type_of_field(run, method.fields.get(member, member))
    if of.op != "class":
        return []
    scope = templates.class_scope(run, of)
    defined = [each.function for each in objects.constructors_of(run, scope) if each.function.extent]
    return [hosts.traced(source, each, "device", scope.class_arguments).this for each in defined]


def _defined_outside(source: Source, owner: tree.Class) -> list[tree.Function]:
    items = [each for each in search.items_naming(source, [owner.name.encode()]) if not each.block.is_class]
    names = dict.fromkeys(each.name for item in items for each in places.functions_of(source, item, source))
    found = (each for name in names for each in unit_of(source).defined_outside(owner, name))
    return [each for each in found if each.span.source is source and each.extent]


def _class_arguments(method: tree.Function, owner: tree.Class) -> dict[Term, Term]:
    """All methods get the same symbols for the class's template parameters, whatever they call them."""
    return {own.symbol: theirs.symbol for own, theirs in zip(method.owner_template, owner.template, strict=False)}
