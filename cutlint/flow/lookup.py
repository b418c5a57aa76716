"""What a name stands for: a variable's value, a type, a set of overloads, a template or a namespace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cutlint.cxx import namespaces, types
from cutlint.cxx.inclusions import Path
from cutlint.flow import library, templates, traits, tree
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import (
    FIELD,
    FUNCTION,
    NAMESPACE,
    TEMPLATE,
    Candidate,
    ClassScope,
    Declared,
    NamespaceScope,
    Overloads,
    Scope,
)
from cutlint.flow.store import Named, Origin, ReferenceType, Value, either_origin
from cutlint.values import terms
from cutlint.values.ranges import usual
from cutlint.values.terms import FALSE, ONE, TRUE, UNSET, ZERO, Const, Symbol, Term, select

MOST_NESTING = 48  # of constants and types that are defined through others
_LIBRARIES = ("std", "cute", "cutlass", "cuda", "platform", "thrust", "cub")


class Template(NamedTuple):
    """A class, alias or variable template, with its specialisations."""

    name: str
    declarations: tuple[tree.Declaration, ...]
    around: Scope


def resolve(run: Machine, node: tree.Name, scope: Scope, stops_early: bool = False) -> Value | None:
    """None if nothing declares the name. With `stops_early`: the class or the namespace that it is in."""
    if (name := node.plain) and not stops_early:  # nearly all are, and need none of the below
        return _in_scopes(run, name, scope) or _in_used_namespaces(run, (), name, scope) or library.named(name, [])
    found = owner = run.evaluate(node.scope, scope) if node.scope else None
    for position, (name, listed) in enumerate(node.parts[: -1 if stops_early else None]):
        given = None if listed is None else templates.arguments(run, listed, scope)
        is_scope = position + 1 < len(node.parts)
        qualifier = owner.term.key if owner and owner.type is NAMESPACE else () if owner is None else None
        if owner and qualifier is None:
            found = member(run, owner.term, name) or _dependent(owner.term, name, given)
        else:
            found = _in_scopes(run, name, scope) if owner is None else None
            found = found or _outside(run, qualifier or (), name, given, scope, is_scope)
        owner = found = with_arguments(run, found, given) if found else _in_library(name, given, is_scope)
        if found is None:
            return None
        if listed and found.term.op == "class" and not node.span.source.is_cutlass:
            run.unit.spellings.setdefault(found.term, {}).update(dict.fromkeys([node.span, *(e.span for e in listed)]))
    return found


def _outside(
    run: Machine, qualifier: Path, name: str, given: list[Value] | None, scope: Scope, is_scope: bool
) -> Value | None:
    if is_scope and given is None and (name in _LIBRARIES or namespaces.is_namespace(run.unit.source, name)):
        own = None if name in _LIBRARIES else in_namespaces(run, qualifier, name, scope.namespace)
        is_type = own and own.type is not FUNCTION and traits.is_type(own.term)
        return own if is_type else Value(Term("namespace", key=(*qualifier, name)), NAMESPACE)
    return _in_used_namespaces(run, qualifier, name, scope)


def _in_used_namespaces(run: Machine, qualifier: Path, name: str, scope: Scope) -> Value | None:
    user = scope.namespace
    for used in scope.directives:
        if found := in_namespaces(run, used + qualifier, name, user):
            return found
    return in_namespaces(run, qualifier, name, user)


def _in_library(name: str, given: list[Value] | None, is_scope: bool) -> Value | None:
    listed = [each.term for each in given or []]
    if known := library.named(name, listed):
        return known
    return Value(Term("library", tuple(listed), name), types.TYPE) if is_scope else None


def undeclared(run: Machine, node: tree.Name, scope: Scope) -> Value:
    name, listed = node.parts[-1]
    if listed is not None:
        given = tuple(each.term for each in templates.arguments(run, listed, scope))
        if name.endswith("_v"):
            return Value(Symbol("template", ("undeclared", name), f"{name}()", inputs=given))
        return Value(Term("library", given, name), types.TYPE)
    spelled = "::".join(part.name for part in node.parts)
    return Value(Symbol("unknown", ("undeclared", spelled), spelled))


def _dependent(owner: Term, name: str, given: list[Value] | None) -> Value:
    spelled = getattr(owner.key, "name", None) or str(owner.key or "a type")
    whole = owner if isinstance(owner, Symbol) else Symbol("template", ("type", owner), spelled)
    return Value(whole.part(f"{name}()", tuple(each.term for each in given)) if given else whole.part(name))


def _in_scopes(run: Machine, name: str, scope: Scope | None) -> Value | None:
    while scope:
        if name in scope.names:
            return scope.names[name]
        if type(scope) is ClassScope and (found := _in_own_class(run, scope, name)):
            return found
        scope = scope.parent
    return None


def _in_own_class(run: Machine, scope: ClassScope, name: str) -> Value | None:
    return Value(scope.type, types.TYPE) if name == scope.definition.name else _in_class(run, scope, name)


def in_namespaces(run: Machine, qualifier: Path, name: str, user: NamespaceScope) -> Value | None:
    if (qualifier, name) not in user.found:
        user.found[qualifier, name] = None  # what a name that is defined through itself gets
        is_foreign = qualifier[:1] in (("std",), ("cute",))
        found = [] if is_foreign else run.unit.in_namespaces(qualifier, name, user, name not in library.NAMES)
        user.found[qualifier, name] = _meaning(run, found, None)
    return user.found[qualifier, name]


def member(run: Machine, owner: Term, name: str) -> Value | None:
    """`owner::name`."""
    if owner.op == "select" and _is_empty(owner.args[2]):  # a primary template that only its specialisations fill
        return member(run, owner.args[1], name)
    if owner.op == "select":
        yes, no = (member(run, arm, name) or _dependent(arm, name, None) for arm in owner.args[1:])
        kind = yes.type if yes.type is no.type else select(owner.args[0], yes.type, no.type)
        if types.UNKNOWN in (yes.type, no.type):
            kind = types.UNKNOWN
        return Value(select(owner.args[0], yes.term, no.term), kind, origin=either_origin(yes.origin, no.origin))
    if owner.op == "class":
        return _in_class(run, templates.class_scope(run, owner), name)
    if owner.op == "enum":
        return enumerators(run, owner.key.definition, templates.scope_around(run, owner.key)).get(name)
    return library.member_of(owner, name) if owner.op == "library" else None


def _is_empty(of: Term) -> bool:
    """No code that compiles names a member of such a class."""
    definition = of.key.definition if of.op == "class" else None
    body = definition.item.inner if definition and definition.item and not definition.bases else None
    return bool(definition and body and not definition.span.source.raw[body.start : body.end].strip())


def _in_class(run: Machine, scope: ClassScope, name: str) -> Value | None:
    if name not in scope.members:
        scope.members[name] = None
        own = [each for each in run.unit.in_class(scope.definition, name) if each.name != scope.definition.name]
        inherited = (member(run, base, name) for base in ([] if own else bases(run, scope)))
        run.nesting += not own  # a class that derives from its own template may do so without end
        scope.members[name] = _meaning(run, own, scope) or next(filter(None, inherited), None)
        run.nesting -= not own
    return scope.members[name]


def bases(run: Machine, scope: ClassScope) -> list[Term]:
    if scope.bases is None:
        scope.bases = []
        if run.nesting < MOST_NESTING:
            with run.apart():
                head = Scope(scope.parent)  # the members come later, and `using Base::Base` would hide the base
                head.names = scope.names
                named = [run.type_of(node, head) for node in scope.definition.bases]
                scope.bases = [base for base in named if not derives_from(run, base, scope.type)]
    return scope.bases


def lineage(run: Machine, of: Term) -> Iterator[Term]:
    """A type, and then its bases."""
    yield of
    for base in bases(run, templates.class_scope(run, of)) if of.op == "class" else ():
        yield from lineage(run, base)


def derives_from(run: Machine, derived: Term, base: Term) -> bool:
    return base in lineage(run, derived)


def _meaning(run: Machine, found: Sequence[tree.Declaration], owner: ClassScope | None) -> Value | None:
    if not found or run.nesting > MOST_NESTING:
        return None
    if any(isinstance(each, tree.Function) for each in found):
        return overloads(run, found, owner)
    first = found[0]
    if first.template or first.pattern is not None:
        around = owner or run.unit.around(first)
        return Value(Term("templates", key=Template(first.name, tuple(found), around)), TEMPLATE)
    if owner and isinstance(first, tree.Variable) and not first.is_static:
        return _variable(run, first, owner)
    with run.apart():
        values = [declared(run, each, owner or run.unit.around(each)) for each in found]
    return _either([value for value in values if value], first)


def _either(values: list[Value], first: tree.Declaration) -> Value | None:
    """The value of a name that has a definition in each branch of an `#if`."""
    distinct = list({value.term: value for value in values}.values())
    chosen = distinct[0] if distinct else None
    for number, other in enumerate(distinct[1:]):
        if chosen and chosen.type is not FIELD:
            build = Symbol("build", (first, number), first.name, 0, 1)
            chosen = Value(select(build, chosen.term, other.term), chosen.type, origin=chosen.origin)
    return chosen


def own_functions(run: Machine, scope: ClassScope, name: str) -> tuple[Candidate, ...]:
    """Those that a class declares itself, and does not inherit."""
    own = [each for each in run.unit.in_class(scope.definition, name) if isinstance(each, tree.Function)]
    return overloads(run, own, scope).term.key.candidates if own else ()


def overloads(run: Machine, found: Sequence[tree.Declaration], owner: Scope | None) -> Value:
    functions = [each for each in found if isinstance(each, tree.Function)]
    defined = [each for each in functions if each.extent]
    if isinstance(owner, ClassScope) and len(defined) < len(functions):
        defined += run.unit.defined_outside(owner.definition, functions[0].name)
    prototypes = {each: _definition(each, defined) for each in functions if not each.extent}
    defaults = {definition: prototype for prototype, definition in prototypes.items()}
    chosen = [*defined, *(prototype for prototype, definition in prototypes.items() if definition is None)]
    candidates = [Candidate(each, owner or run.unit.around(each), defaults.get(each, each)) for each in chosen]
    if isinstance(owner, ClassScope):
        for special in sorted(run.unit.specialised_methods(functions[0].name), key=lambda each: bool(each.extent)):
            candidates = _with_specialisation(run, candidates, special, owner)
    for alias in (each for each in found if isinstance(each, tree.Alias)):
        with run.apart():
            inherited = declared(run, alias, owner or run.unit.around(alias))
        candidates += inherited.term.key.candidates if inherited and inherited.term.op == "function" else ()
    return Value(Term("function", key=Overloads(functions[0].name, tuple(dict.fromkeys(candidates)))), FUNCTION)


def _with_specialisation(
    run: Machine, candidates: list[Candidate], special: tree.Function, owner: ClassScope
) -> list[Candidate]:
    """A method for one instance stands in place of the general one, or beside it if this may be that instance."""
    with run.apart():
        named = resolve(run, tree.Name(special.span, special.owner), run.unit.around(special))
    is_meant = traits.same(named.term, owner.type) if named else FALSE
    if is_meant is FALSE or any(each.function is special for each in candidates):
        return candidates
    general = _general(special, candidates)
    own = Candidate(special, owner, general.prototype if general else special)
    return [*(each for each in candidates if each is not general or is_meant is not TRUE), own]


def _general(special: tree.Function, candidates: list[Candidate]) -> Candidate | None:
    """The overload that a specialisation for one instance of its class replaces."""
    alike = [each for each in candidates if _form(each.function) == _form(special)]
    found = [each for each in alike if _parameter_types(each.function) == _parameter_types(special)] or alike
    return found[0] if len(found) == 1 else None


def _form(function: tree.Function) -> object:
    pattern = [each.span.text for each in function.pattern or []]
    return len(function.parameters), len(function.template), function.is_const, pattern


def _parameter_types(function: tree.Function) -> list[str]:
    return [each.type.span.text if each.type else "" for each in function.parameters]


def _definition(prototype: tree.Function, defined: list[tree.Function]) -> tree.Function | None:
    alike = [each for each in defined if len(each.parameters) == len(prototype.parameters) and each.pattern is None]
    same = [each for each in alike if _parameter_types(each) == _parameter_types(prototype)]
    return next(iter(same or [each for each in alike if each.owner]), None)


def declared(run: Machine, declaration: tree.Declaration, around: Scope) -> Value | None:
    """What a declaration that is no template makes its name stand for."""
    if isinstance(declaration, tree.Alias):
        target = declaration.target
        if declaration.is_using and isinstance(target, tree.Name):
            return resolve(run, target, around)
        of, is_reference = run.declared_type(target, around)
        return (ReferenceType if is_reference or declaration.is_reference else Value)(of, types.TYPE)
    if isinstance(declaration, tree.Class):
        return class_of(run, declaration, around)
    if isinstance(declaration, tree.Enum):
        return Value(_enum_type(run, declaration, around), types.TYPE)
    if isinstance(declaration, tree.Enumerator) and declaration.enum:
        return enumerators(run, declaration.enum, around).get(declaration.name)
    return _variable(run, declaration, around) if isinstance(declaration, tree.Variable) else None


def class_of(run: Machine, definition: tree.Class, around: Scope) -> Value:
    return Value(Term("class", (), Declared(definition, templates.outer_of(around))), types.TYPE)


def _variable(run: Machine, variable: tree.Variable, around: Scope) -> Value:
    if isinstance(around, ClassScope) and not variable.is_static:
        return Value(Term("field", key=(variable, around)), FIELD)
    of = run.type_of(variable.type, around) if variable.type else None
    if variable.is_shared:
        return in_shared_memory(variable, of or types.UNKNOWN)
    start = variable.initializer or (
        tree.Braces(variable.span, None, variable.arguments, []) if variable.arguments else None
    )
    if not variable.is_const or start is None:
        return Value(Symbol("unknown", variable, variable.name), of or types.UNKNOWN)
    value = run.evaluate(start, around)
    return named_constant(variable, run.convert(value, of, variable.span) if of else value)


def in_shared_memory(variable: tree.Variable, of: Term) -> Value:
    """Every `extern __shared__` array starts at the same byte."""
    address = Symbol("shared", "dynamic" if variable.is_extern else variable, variable.name)
    return Value(address if of.op == "array" else address.part("[]", (ZERO,)), of, address)


def named_constant(variable: tree.Variable, value: Value) -> Value:
    """A variable's first value. A name for another name, or a local made from an enumerator, is no name of its own."""
    if not isinstance(value.term, Const) and value.term.op != "select" and not value.origin.names:
        return Value(value.term, value.type, origin=value.origin, items=value.items)
    names, definitions, passed = value.origin
    is_alias = names and isinstance(value.term, Const) and [each.value for each in names] == [value.term.value]
    is_derived = variable.item is None and any(each.is_enumerator for each in names)
    if variable.is_const and isinstance(value.term, Const) and not (is_alias or is_derived or passed):
        names = (Named(variable, value.term.value),)
    written = variable.initializer.span if variable.initializer else variable.span
    return Value(value.term, value.type, origin=Origin(names, (written, *definitions[:2]), passed))


def _enum_type(run: Machine, enum: tree.Enum, around: Scope) -> Term:
    """With no base, a plain enum is as wide as its enumerators need."""
    is_open = enum.base is None and not enum.is_scoped and enum.entries
    last = enumerators(run, enum, around).get(enum.entries[-1].name) if is_open else None
    return last.type if last else _with_base(enum, run.type_of(enum.base, around), around)


def _with_base(enum: tree.Enum, base: Term, around: Scope) -> Term:
    return Term("enum", (base if base.op == "integer" else types.INT,), Declared(enum, templates.outer_of(around)))


def enumerators(run: Machine, enum: tree.Enum, around: Scope) -> dict[str, Value]:
    key = (enumerators, enum, around if around.parent else None)
    if key not in run.unit.memo:
        inside = Scope(around)
        run.unit.memo[key] = inside.names
        with run.apart():
            _number(run, enum, _with_base(enum, run.type_of(enum.base, around), around), inside)
        values = list(inside.names.values()) if enum.base is None else []
        base = types.holding([usual(each.term) for each in values])
        for value in values:
            value.type = _with_base(enum, base, around)
    found: dict[str, Value] = run.unit.memo[key]
    return found


def _number(run: Machine, enum: tree.Enum, of: Term, inside: Scope) -> None:
    term: Term = Const(-1)
    for entry in enum.entries:
        given = run.evaluate(entry.value, inside) if entry.value else None
        term = given.term if given else terms.apply("+", term, ONE)
        names: tuple[Named, ...] = (Named(entry, term.value),) if isinstance(term, Const) else ()
        if given and names and [each.value for each in given.origin.names] == [names[0].value]:
            names = given.origin.names
        origin = Origin(names, (entry.value.span if entry.value else entry.span,))
        inside.names[entry.name] = Value(term, of, origin=origin)


def with_arguments(run: Machine, found: Value, given: list[Value] | None) -> Value:
    """A template-id."""
    if given is None:
        return found
    listed = [each.term for each in given]
    term = found.term
    if term.op == "function":
        return Value(Term("function", (Term("pack", tuple(listed)),), term.key), FUNCTION, items=given)
    if term.op == "class" and found.type is types.TYPE and term.key.definition.item:  # a class's own name, inside it
        around = templates.scope_around(run, term.key)
        name = term.key.name
        again = _in_scopes(run, name, around) or in_namespaces(run, (), name, around.namespace)
        term = again.term if again else term
    if found.type.op in ("integer", "enum"):  # the parser took `a < b > c` for a template-id
        return Value(run.fresh("a comparison that does not parse"))
    if term.op != "templates":
        return found
    key = (with_arguments, term, *listed)
    if key not in run.unit.memo:
        run.unit.memo[key] = Value(Term("library", tuple(listed), term.key.name), types.TYPE)
        if run.nesting < MOST_NESTING:
            with run.apart():
                run.unit.memo[key] = _instance(run, term.key, listed)
    instance: Value = run.unit.memo[key]
    return instance


def _instance(run: Machine, template: Template, given: list[Term]) -> Value:
    name, declarations, around = template
    if isinstance(declarations[0], tree.Class):
        return Value(templates.class_type(run, declarations, given, around), types.TYPE)
    full, found = templates.choices(run, declarations, given, around)
    if isinstance(declarations[0], tree.Concept) and len(declarations) > 1:  # one for each branch of an `#if`
        found = []
    chosen = Value(UNSET if found else Symbol("template", template, f"{name}()", inputs=full))
    for condition, declaration in reversed(found):
        bindings = templates.matching(run, declaration, full, around)[1]
        inside = templates.bound(run, declaration.template, bindings, around, with_defaults=False)
        if value := declared(run, declaration, inside):
            chosen = Value(select(condition, value.term, chosen.term), value.type, origin=value.origin)
    return chosen
