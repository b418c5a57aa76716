"""Conversions, and objects as constructors and braced lists make them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from cutlint.cxx import types
from cutlint.flow import (
    aliases,
    branches,
    calls,
    conversions,
    fragments,
    layout,
    library,
    lookup,
    memory,
    passing,
    templates,
    tree,
    views,
    widths,
)
from cutlint.flow.effects import Assignment, CallSite
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import LIST, Candidate, ClassScope, Scope
from cutlint.flow.store import NO_ORIGIN, Origin, Ref, Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import UNSET, ZERO, Symbol, Term

_MOST_NESTING = 6  # of members that are constructed with their object
# The members of the structs that CUDA and CUTLASS describe a launch with, in order.
AGGREGATES = {
    "cudaLaunchConfig_t": ("gridDim", "blockDim", "dynamicSmemBytes", "stream", "attrs", "numAttrs"),
    "ClusterLaunchParams": ("grid_dims", "block_dims", "cluster_dims", "smem_size_in_bytes", "cuda_stream"),
}


def braced(items: list[Value], designators: list[str]) -> Value:
    return Value(Term("list", tuple(each.term for each in items), tuple(designators)), LIST, items=items)


def convert(run: Machine, value: Value, target: Term, span: Span) -> Value:
    if value.type is target:
        return value
    if value.type is LIST and value.items is not None:
        return construct(run, target, value.items, [span] * len(value.items), span, value.term.key)
    if value.type.op == "kind" or value.term.op == "closure":
        return value
    if value.type.op != "pointer" and (view := views.made(run, target, [value])):
        return view
    if value.load is not None and target.op in ("class", "pointer", "integer", "builtin"):
        memory.handed_on(run, value)  # to a constructor or to a base's conversion, or a base is cut from it
    if value.type.op == "class" and target.op in ("pointer", "integer"):
        value = conversions.to_type(run, value, target, span) or value
    if integer := types.integer_of(target):
        value = widths.converted(run, value, target, span) if run.notes_widths else value
        is_number = value.type.op not in ("builtin", "class") and value.term.op not in ("with", "address")
        term = value.term if is_number or value.term.op == "address" else run.opaque(target, "()", value.term)
        term = term if term is UNSET else types.converted(term, integer, types.integer_of(value.type))
        return Value(term, target, origin=value.origin)
    if target.op == "select" and all(arm.op == "integer" for arm in target.args[1:]):
        arms = (convert(run, value, arm, span).term for arm in target.args[1:])
        return Value(terms.select(target.args[0], *arms), target, origin=value.origin)
    is_scalar = value.type.op in ("integer", "enum") or value.type.key == "Int"
    if target is types.DIM3 or (is_scalar and (target.op == "class" or target.key in library.DIVIDERS)):
        return _converted_by_constructor(run, value, target, span)
    if target.op == "builtin" and target is not types.VOID:
        return Value(run.opaque(target, "()", value.term), target)
    if run.notes_widths and value.type.op == "integer" and isinstance(target, Symbol) and target is not types.UNKNOWN:
        return Value(value.term, target)  # it may be wider
    is_better_known = isinstance(target, Symbol) or value.type.op == "class" or value.type.key in ("Int", "tuple")
    is_sliced = target.op == "class" and lookup.derives_from(run, value.type, target)
    of = value.type if is_better_known and not is_sliced and value.type is not types.UNKNOWN else target
    if target.op == "pointer" and (start := aliases.decayed(value)):
        return Value(start, target)
    if target.op == "pointer" and value.type.op == "integer" and run.is_device:
        return Value(memory.with_a_mask(value.term), of, origin=value.origin)
    if value.term.op == "address" and value.term.key.cell.is_local and _points_to_a_pun(value.type, target):
        return Value(aliases.within(value.term.key), target)
    return Value(value.term, of, value.place if of.op == "class" else None, value.origin)


def _points_to_a_pun(own: Term, target: Term) -> bool:
    return own.op == target.op == "pointer" and types.is_pun(own.args[0], target.args[0])


def _converted_by_constructor(run: Machine, value: Value, target: Term, span: Span) -> Value:
    """A constructor that is tried for a conversion cannot have its own argument converted in the same way."""
    if target in run.converting:
        return Value(run.opaque(target, "()", value.term), target)
    run.converting.add(target)
    made = construct(run, target, [value], [span], span)
    run.converting.remove(target)
    return made


def construct(
    run: Machine, target: Term, given: list[Value], spans: list[Span], span: Span, designators: tuple[str, ...] = ()
) -> Value:
    """`T(given)` or `T{given}`."""
    if target.op == "select":
        arms = [partial(construct, run, arm, given, spans, span, designators) for arm in target.args[1:]]
        return Value(branches.fork(run, target.args[0], span, *arms).term, target)
    name = _name(target)
    if name in AGGREGATES and not (len(given) == 1 and given[0].type is target):
        return Value(aggregate(run, AGGREGATES[name], given, span, designators), target)
    if view := views.made(run, target, given):
        return view
    is_library = _is_library(target)
    if is_library and given and (primitive := run.primitives.construct(run, target, given, span)):
        return Value(primitive, target)
    made = _of_class(run, target, given, spans, span, designators) if target.op == "class" else None
    made = made or Value(_of_other_type(run, target, given, span, designators), target)
    if len(given) == 1 and types.integer_of(target):
        made.origin = given[0].origin
    if is_library:
        run.primitives.constructed(run, made, span)
    return made


def _is_library(of: Term) -> bool:
    return of.op != "class" or bool(of.key.definition.span.source.is_cutlass)


def _name(of: Term) -> str:
    return (
        of.key.name if of.op == "class" else of.key if of.op == "library" else getattr(of, "name", "").split("::")[-1]
    )


def aggregate(run: Machine, members: tuple[str, ...], given: list[Value], span: Span, named: tuple[str, ...]) -> Term:
    """One of the `AGGREGATES`, from the values in its braces."""
    values = dict(zip(named or members, given, strict=False))
    return terms.record({each: _as_member(run, each, values.get(each), span) for each in members})


def _as_member(run: Machine, name: str, value: Value | None, span: Span) -> Term:
    if value is None:
        return ZERO
    is_an_extent = value.type is LIST or (name.endswith(("Dim", "_dims")) and value.type.op == "integer")
    return convert(run, value, types.DIM3, span).term if is_an_extent else value.term


def _of_other_type(run: Machine, target: Term, given: list[Value], span: Span, designators: tuple[str, ...]) -> Term:
    listed = [each.term for each in given]
    if target is types.DIM3:
        return as_dim3(given[0]) if len(given) == 1 else library.dim3(*listed)
    if target.key in library.DIVIDERS and given:
        return listed[0] if given[0].type is target else terms.record({"divisor": listed[0]})
    if len(given) > 1 and (component := types.component_of(target)) and types.integer_of(component):
        parts = [convert(run, each, component, span).term for each in given]
        return _partly_known(run, target, parts, designators or "xyzw")
    if target.op in ("integer", "enum", "pointer", "builtin"):
        return (
            convert(run, given[0], target, span).term
            if len(given) == 1
            else run.opaque(target, "()", *listed)
            if given
            else ZERO
        )
    if target.op == "array" or target.key == "tuple" or target.key in library.COORDINATES:
        if len(given) == 1 and target.op != "array" and not types.integer_of(given[0].type):
            return listed[0]
        kinds = [target.args[0]] * len(given) if target.op == "array" else [*target.args, *[types.UNKNOWN] * len(given)]
        parts = [convert(run, value, of, span).term for value, of in zip(given, kinds, strict=False)]
        if target.op == "array" and set(parts) <= {ZERO} and types.integer_of(target.args[0]):
            parts = [ZERO] * max(len(given), memory.MOST_FOLLOWED)  # `{0}` clears all elements
            return _partly_known(run, target, parts, map(str, range(len(parts))))
        if given and target.op == "array" and target.args[1:] not in ((), (terms.Const(len(given)),)):
            return _partly_known(run, target, parts, map(str, range(len(parts))))
        return terms.tuple_of(*parts) if given else library.static_value(target) or run.fresh(_name(target) or "(…)")
    if not given:
        return library.static_value(target) or run.opaque(target, _name(target) or "(…)")
    if len(given) == 1 and not designators and given[0].type is not LIST:
        return listed[0]  # a cast, most likely
    return _partly_known(run, target, listed, designators or map(str, range(len(listed))))


def _partly_known(run: Machine, target: Term, parts: list[Term], names: Iterable[str]) -> Term:
    whole: Term = run.opaque(target, f"{_name(target)}()", *parts)
    for name, part in zip(names, parts, strict=False):
        whole = terms.with_member(whole, name, part)
    return whole


def as_dim3(value: Value) -> Term:
    """A launch's extent, from a number or from another extent."""
    term = value.term
    if value.type is LIST:
        return library.dim3(*term.args)
    if term.op == "select":
        return terms.select(term.args[0], *(as_dim3(Value(arm, value.type)) for arm in term.args[1:]))
    is_whole = isinstance(term, Symbol) and term.origin != "template" and not types.integer_of(value.type)
    return term if value.type is types.DIM3 or term.op == "with" or is_whole else library.dim3(term)


def _of_class(
    run: Machine, target: Term, given: list[Value], spans: list[Span], span: Span, designators: tuple[str, ...]
) -> Value:
    if len(given) == 1 and not designators and lookup.derives_from(run, given[0].type, target):
        return passing.copied(run, Value(given[0].term, target, given[0].place))
    made = Ref(run.cell(UNSET))
    initialise(run, Value(UNSET, target, made), given, spans, span, designators)
    return run.at(made, target)


def constructors_of(run: Machine, scope: ClassScope) -> tuple[Candidate, ...]:
    if constructors_of not in scope.memo:
        found = lookup.own_functions(run, scope, scope.definition.name)
        scope.memo[constructors_of] = tuple(each for each in found if each.function.extent or each.function.parameters)
    candidates: tuple[Candidate, ...] = scope.memo[constructors_of]
    return candidates


def initialise(
    run: Machine, this: Value, given: list[Value], spans: list[Span], span: Span, designators: tuple[str, ...] = ()
) -> None:
    """Construct an object of a class, or a base of one, in its variable."""
    assert isinstance(this.place, Ref)
    scope = templates.class_scope(run, this.type)
    constructors = tuple(each for each in constructors_of(run, scope) if each.function is not run.frame.function)
    if run.nesting > _MOST_NESTING + lookup.MOST_NESTING:
        return
    if not constructors and (base := _with_inherited_constructors(run, scope, given)):
        initialise(run, Value(UNSET, base, this.place), given, spans, span)
        for field in layout.own_fields(run, scope):
            _default_member(run, this, field, is_zeroed=False)
        return
    if not constructors or (not given and all(_needs_arguments(each) for each in constructors)):
        _aggregate(run, this, [*map(_written_at, given, spans)], span, designators)
        return
    site = CallSite(span, scope.definition.name, given, spans, scope, receiver=this, candidates=constructors)
    has_run: list[bool] = []

    def prologue(inside: Scope) -> None:
        has_run.append(True)
        member_initialisers(run, this, inside)

    calls.call(run, site, prologue)
    if not has_run:
        run.write(this.place, run.opaque(this.type, f"{scope.definition.name}()", *(each.term for each in given)))


def _with_inherited_constructors(run: Machine, scope: ClassScope, given: list[Value]) -> Term | None:
    """The base that takes the arguments of a class which has no constructor, and so is no aggregate of it."""
    bases = lookup.bases(run, scope) if given and given[0].type is not LIST else []
    is_own = len(bases) == 1 and bases[0].op == "class" and not lookup.derives_from(run, given[0].type, bases[0])
    return bases[0] if is_own and constructors_of(run, templates.class_scope(run, bases[0])) else None


def _written_at(value: Value, span: Span) -> Value:
    is_bare = isinstance(value.term, terms.Const) and value.origin is NO_ORIGIN
    return Value(value.term, value.type, value.place, Origin(definitions=(span,))) if is_bare else value


def _needs_arguments(constructor: Candidate) -> bool:
    return any(each.initializer is None for each in constructor.prototype.parameters)


def member_initialisers(run: Machine, this: Value, inside: Scope) -> None:
    scope = templates.class_scope(run, this.type)
    fields = layout.own_fields(run, scope)
    written = {name.parts[-1].name: (name, nodes) for name, nodes in run.frame.function.code[0]}
    others = [entry for name, entry in written.items() if all(name != each.variable.name for each in fields)]
    for name, nodes in others:  # a base, or another constructor
        found = templates.spread(run, nodes, inside)
        base = run.type_of(name, inside)
        if base.op == "class":
            _base(run, Value(UNSET, base, this.place), found, name.span)
        if base is this.type:
            return
    for base in lookup.bases(run, scope) if not others else []:
        _default_base(run, this, base, scope.definition.span)
    for field in fields:
        if entry := written.get(field.variable.name):
            found = templates.spread(run, entry[1], inside)
            spans = [node.span for _, node in found]
            made = _member(run, field, [value for value, _ in found], spans, entry[0].span)
            _set(run, this, field, made, entry[0].span)
        else:
            _default_member(run, this, field, is_zeroed=False)


def _base(run: Machine, this: Value, found: list[tuple[Value, tree.Node]], span: Span) -> None:
    assert isinstance(this.place, Ref)
    given = [value for value, _ in found]
    if _is_library(this.type) and (primitive := run.primitives.construct(run, this.type, given, span)):
        run.write(this.place, primitive)
    else:
        initialise(run, this, given, [node.span for _, node in found], span)


def _member(run: Machine, field: layout.Field, given: list[Value], spans: list[Span], span: Span) -> Value:
    of = layout.field_type(run, field)
    is_whole = len(given) == 1 and (of.op != "class" or given[0].type is types.UNKNOWN or field.variable.is_reference)
    if is_whole and field.variable.is_reference and (held := memory.referent(run, given[0])):
        return Value(held, of)
    may_change = not field.variable.is_const or types.integer_of(of)
    if is_whole and field.variable.is_reference and may_change and (held := aliases.reference(given[0])):
        return Value(held, of)
    if is_whole and field.variable.is_reference and not field.variable.is_const and types.integer_of(of):
        return Value(run.fresh(field.variable.name, given[0].term), of)  # it follows another variable
    return convert(run, given[0], of, span) if is_whole else construct(run, of, given, spans, span)


def _set(run: Machine, this: Value, field: layout.Field, value: Value, span: Span) -> None:
    assert isinstance(this.place, Ref)
    name = field.variable.name
    run.write(this.place.part(name), value.term, value.origin)
    if value.term.args and value.term.op not in ("reference", "referent") and not run.is_constant:
        run.effects.append(Assignment(*run.here(span), name, value.term, is_member=True))
    for path, origin in (
        value.place.cell.origins.items() if isinstance(value.place, Ref) and value.type.op == "class" else ()
    ):
        this.place.cell.origins[(*this.place.path, name, *path)] = origin


def _default_base(run: Machine, this: Value, base: Term, span: Span) -> None:
    if base.op == "class":
        run.nesting += 1
        initialise(run, Value(UNSET, base, this.place), [], [], span)
        run.nesting -= 1


def _default_member(run: Machine, this: Value, field: layout.Field, is_zeroed: bool) -> None:
    variable, of = field.variable, layout.field_type(run, field)
    if variable.initializer:
        inside = Scope(field.scope)
        inside.names["this"] = Value(Term("address", key=this.place), types.pointer(this.type))
        value = convert(run, run.evaluate(variable.initializer, inside), of, variable.span)
    elif is_zeroed and of.op in ("integer", "enum", "pointer"):
        value = Value(ZERO, of)
    elif of is types.DIM3 or (library.static_value(of) and not isinstance(of, Symbol)):
        value = construct(run, of, [], [], variable.span)
    else:
        value = Value((run.fresh if of.op == "pointer" else fragments.blank)(variable.name), of)
    _set(run, this, field, value, variable.span)


def _aggregate(run: Machine, this: Value, given: list[Value], span: Span, designators: tuple[str, ...]) -> None:
    assert isinstance(this.place, Ref)
    scope = templates.class_scope(run, this.type)
    bases, fields = lookup.bases(run, scope), layout.own_fields(run, scope)
    is_out_of_step = not designators and layout.has_anonymous_members(run, scope)
    is_unknown = any(base.op != "class" for base in bases) or (len(given) == 1 and given[0].type is types.UNKNOWN)
    if given and (is_unknown or is_out_of_step):
        made = run.opaque(this.type, f"{scope.definition.name}()", *(each.term for each in given))
        run.write(this.place, given[0].term if is_unknown and len(given) == 1 else made)
        return
    rest = list(given)
    for base in bases:
        if rest and not designators:
            _base_from(run, this, base, rest.pop(0), span)
        else:
            _default_base(run, this, base, span)
    if not designators:
        rest = _until_elided(run, rest, [layout.field_type(run, each) for each in fields])
    values = dict(zip(designators or (each.variable.name for each in fields), rest, strict=False))
    for field in fields:
        if value := values.get(field.variable.name):
            _set(
                run,
                this,
                field,
                _member(run, field, [value], [span], span)
                if value.type is not LIST
                else convert(run, value, layout.field_type(run, field), span),
                span,
            )
        else:
            _default_member(run, this, field, is_zeroed=bool(given) and not field.variable.is_in_union)


def _until_elided(run: Machine, given: list[Value], kinds: list[Term]) -> list[Value]:
    """A number that meets an array or an aggregate starts its elements. From there on the parts are left unknown."""
    for position, (value, of) in enumerate(zip(given, kinds, strict=False)):
        is_nested = of.op == "array" or (of.op == "class" and not constructors_of(run, templates.class_scope(run, of)))
        if is_nested and value.type.op in ("integer", "enum", "builtin") and given[position + 1 :]:
            inputs = [each.term for each in given[position:]]
            return [*given[:position], *(Value(run.fresh("(…)", *inputs), each) for each in kinds[position:])]
    return given


def _base_from(run: Machine, this: Value, base: Term, value: Value, span: Span) -> None:
    made = convert(run, value, base, span)
    for field in layout.own_fields(run, templates.class_scope(run, base)):
        _set(run, this, field, Value(terms.member(made.term, field.variable.name)), span)


def fields_of(run: Machine, of: Term) -> list[str]:
    return [each.variable.name for each in layout.own_fields(run, templates.class_scope(run, of))]
