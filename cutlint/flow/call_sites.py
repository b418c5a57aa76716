"""From the syntax of a call to what is called: a function, a method, a lambda, a constructor or a cast."""

from __future__ import annotations

from functools import partial

from cutlint.cxx import types
from cutlint.flow import (
    branches,
    calls,
    deduction,
    library,
    lookup,
    memory,
    objects,
    operators,
    places,
    templates,
    tree,
    views,
    widths,
)
from cutlint.flow.effects import CallSite, Operation
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import FIELD, NAMESPACE, TEMPLATE, Candidate, ClassScope, NamespaceScope, Scope
from cutlint.flow.store import Ref, Value
from cutlint.values import terms
from cutlint.values.terms import ZERO, Symbol, Term, apply

SKIPPED = Value(Term("skipped"))  # a switch macro's lambda, past the limit on its repetitions


def evaluate(run: Machine, node: tree.Call, scope: Scope) -> Value:
    callee = node.callee
    receiver = _receiver(run, callee, scope) if isinstance(callee, tree.Member) else None
    given = templates.spread(run, node.arguments, scope)
    site = CallSite(node.span, "", [value for value, _ in given], [each.span for _, each in given], scope)
    site.is_statement, site.callee = node.is_statement, callee.span
    if not isinstance(callee, tree.Name | tree.Member):
        return on_value(run, run.evaluate(callee, scope), site)
    part = callee.parts[-1] if isinstance(callee, tree.Name) else callee.part
    site.name, site.template_spans = part.name, [each.span for each in part.arguments or []]
    if part.arguments is not None:
        site.template = templates.arguments(run, part.arguments, scope)
    if isinstance(callee, tree.Name):
        return _by_name(run, callee, site)
    assert receiver
    if callee.owner:
        return on_type(run, run.type_of(callee.owner, scope), site.on(receiver, None))
    return on_object(run, receiver, site)


def _receiver(run: Machine, callee: tree.Member, scope: Scope) -> Value:
    found = run.evaluate(callee.receiver, scope)
    if not callee.is_arrow:
        return memory.only_named(run, found)
    return memory.element(run, operators.as_pointer(run, found, callee.span, scope), ZERO)


def _by_name(run: Machine, callee: tree.Name, site: CallSite) -> Value:
    scope = site.scope
    site.qualifier = tuple(part.name for part in callee.parts[:-1])
    if len(callee.parts) > 1 or callee.scope:
        owner = lookup.resolve(run, callee, scope, stops_early=True)
        if owner and owner.type is not NAMESPACE:
            return on_type(run, owner.term, site.on(_this(run, scope), None))
    found = _by_arguments(run, lookup.resolve(run, callee, scope), site)
    if found is None:
        return calls.call(run, places.from_oracle(run, site) or site)
    if found.type is FIELD:
        found = run.evaluate(callee, scope)
    elif found.term.op == "function" and any(isinstance(each.scope, ClassScope) for each in found.term.key.candidates):
        site.receiver = _this(run, scope)
        if site.receiver and _is_virtual(found):
            return on_object(run, site.receiver, site)
    elif found.place is not None:
        found = run.evaluate(callee, scope)
    return on_value(run, found, site)


def _this(run: Machine, scope: Scope) -> Value | None:
    this = scope.local("this")
    return memory.element(run, this, ZERO) if this else None


def _by_arguments(run: Machine, found: Value | None, site: CallSite) -> Value | None:
    """Argument-dependent lookup. What a project has beside an argument's class competes with what is found as usual."""
    if site.qualifier or (found and not _is_free_function(found)):
        return found
    homes = [run.unit.around(each.type.key.definition) for each in site.arguments if each.type.op == "class"]
    if found is None:
        named = (lookup.in_namespaces(run, (), site.name, each) for each in homes)
        return next((each for each in named if each and each.term.op == "function"), None)
    known = found.term.key.candidates
    others = [each for each in homes if not each.source.is_cutlass and each.path != known[0].scope.path]
    added = [candidate for each in others for candidate in _declared_in(run, each, site.name)]
    if not added:
        return found
    joined = found.term.key._replace(candidates=tuple(dict.fromkeys([*known, *added])))
    return Value(Term("function", found.term.args, joined), found.type)


def _is_free_function(found: Value) -> bool:
    return found.term.op == "function" and type(found.term.key.candidates[0].scope) is NamespaceScope


def _declared_in(run: Machine, namespace: NamespaceScope, name: str) -> list[Candidate]:
    found = lookup.in_namespaces(run, (), name, namespace)
    listed = found.term.key.candidates if found and found.term.op == "function" else ()
    return [each for each in listed if each.scope.namespace.path == namespace.path]


def on_value(run: Machine, callee: Value, site: CallSite) -> Value:
    """Call whatever a value is."""
    term = callee.term if callee.type.op != "closure" else callee.type
    if callee is SKIPPED:
        return NOTHING
    if term.op == "closure":
        return calls.call_closure(run, term.key, site)
    if term.op == "function":
        template = site.template or ([Value(each) for each in term.args[0].args] if term.args else site.template)
        site = site.on(site.receiver, site.owner, term.key.candidates)
        site.name, site.template = term.key.name, template
        return calls.call(run, places.from_oracle(run, site) or site)
    if term.op == "select" and term.args[1].op in ("function", "closure"):
        arms = [partial(on_value, run, Value(arm), site) for arm in term.args[1:]]
        return branches.fork(run, term.args[0], site.span, *arms)
    if callee.type is TEMPLATE:
        callee = deduction.of_class(run, callee, site.arguments)
    if callee.type is types.TYPE:
        if len(site.arguments) == 1 and callee.term.op not in ("class", "library", "select"):
            value = site.arguments[0]
            value = widths.converted(run, value, callee.term, site.span, site.callee) if run.notes_widths else value
            return memory.as_temporary(run.convert(value, callee.term, site.span))
        return objects.construct(run, callee.term, site.arguments, site.spans, site.span)
    site = site.on(None, None)
    site.name = "operator()"
    return on_object(run, callee, site)


def on_object(run: Machine, receiver: Value, site: CallSite) -> Value:
    if receiver.term.op == "closure" or receiver.type.op == "closure":
        return on_value(run, receiver, site)
    if run.is_device and (known := views.method(run, receiver, site)):
        return known
    if receiver.type.op != "class" and (known := _library_method(run, receiver, site)):
        return known
    receiver = _overriding(run, receiver, site.name)
    return on_type(run, receiver.type, site.on(receiver, None))


def _is_virtual(found: Value | None) -> bool:
    is_method = found is not None and found.term.op == "function"
    return bool(found and is_method and any(each.function.is_virtual for each in found.term.key.candidates))


def _overriding(run: Machine, receiver: Value, name: str) -> Value:
    """An object as its own class, if it is known to be of a derived one and the method is virtual."""
    own = receiver.place.cell.type if isinstance(receiver.place, Ref) and not receiver.place.path else receiver.type
    is_derived = own is not receiver.type and own.op == "class" and lookup.derives_from(run, own, receiver.type)
    is_dispatched = is_derived and _is_virtual(lookup.member(run, receiver.type, name))
    return Value(receiver.term, own, receiver.place) if is_dispatched else receiver


def on_type(run: Machine, owner: Term, site: CallSite) -> Value:
    """Call a member of a type."""
    if run.frame.oracle and (known := places.from_oracle(run, site.on(site.receiver, owner))):
        return calls.call(run, known)
    if owner.op == "select":
        arms = [partial(on_type, run, arm, site) for arm in owner.args[1:]]
        return branches.fork(run, owner.args[0], site.span, *arms)
    receiver = site.receiver
    if receiver and receiver.type.op == "select":
        receiver = Value(receiver.term, owner, receiver.place)
    is_own = receiver and (receiver.type is owner or lookup.derives_from(run, receiver.type, owner))
    site = site.on(receiver if is_own else None, owner)
    found = lookup.member(run, owner, site.name)
    if found is None:
        return calls.call(run, site)
    if found.type is FIELD and site.receiver:
        return on_value(run, memory.field_of(run, site.receiver, site.name), site.on(None, None))
    if found.term.op == "function":
        return calls.call(run, site.on(site.receiver, owner, found.term.key.candidates))
    return on_value(run, lookup.with_arguments(run, found, site.template), site.on(None, None))


def _library_method(run: Machine, receiver: Value, site: CallSite) -> Value | None:
    """`GemmCoord`'s accessors and `FastDivmod`'s divisions, on those types and on types that are not known."""
    name, given, of = site.name, site.arguments, receiver.type
    for kind, accessors in library.COORDINATES.items():
        if name in accessors and not given and (of.key == kind or isinstance(of, Symbol)):
            return memory.part_of(run, receiver, str(accessors.index(name)), types.INT)
    is_divider = of.key in library.DIVIDERS
    if not given or not (is_divider or (name in ("divide", "div", "divmod") and isinstance(of, Symbol))):
        return None
    dividend, divisor = given[-1].term, terms.member(receiver.term, "divisor")
    run.effects.append(
        Operation(*run.here(site.span), "/", dividend, divisor, (site.spans[-1], site.span), (None, None))
    )
    results = [Value(apply(op, dividend, divisor), types.INT) for op in "/%"]
    for target, result in zip(reversed(given[:-1]), reversed(results), strict=False):
        memory.store(run, target, result)
    return results[name in ("rem", "modulus")]
