"""The one walker of calls: it enters a function with its arguments, or says why it cannot."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cutlint.cxx import namespaces, types
from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import bounds, branches, library, memory, overloads, tree, widths
from cutlint.flow.effects import CallSite, Frame, Invocation, Repetition, Trips, Work
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.overloads import Choice
from cutlint.flow.scopes import LIST, PACK, Candidate, ClassScope, Closure, Scope
from cutlint.flow.store import START, Passed, Ref, Step, Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.ranges import range_of
from cutlint.values.terms import UNSET, Const, Symbol, Term
from cutlint.values.witness import is_fixed

MOST_DEPTH = 64
MOST_STEPS = 200_000  # statements in one run
# A callee is run again at each call, so calls that fan out level by level would cost far more than their text is long.
# Real kernels take less than one step for each byte of the functions that they enter.
_FREE_STEPS, _STEPS_PER_BYTE = 10_000, 4
_LARGEST_AMBIGUOUS = 800  # bytes of a body that is run although another overload may be the one
# What the compiler, the C library and CuTe define. None of these waits for other threads.
_HARMLESS = re.compile(
    r"__\w+|atomic\w+|\w*printf|mem(?:cpy|set)|cuda[A-Z]\w+|curand\w*|make_\w+|warpgroup_\w+|prefetch\w*|print\w*|synclog\w+"
    r"|gemm|axpby|transform|for_each|swap|sincosf?|reset|clear|fill|get_(?:thread_)?slice|get_tma_tensor"
    r"|(?:block|cluster)_(?:rank|index)|num_(?:threads|blocks|clusters)"
)
_NEVER_RETURN = frozenset(["__trap", "abort", "exit", "terminate", "__builtin_unreachable", "__builtin_trap"])
Prologue = Callable[[Scope], None]


def call(run: Machine, site: CallSite, prologue: Prologue | None = None) -> Value:
    """The result of a call. `prologue` is what a constructor does before its body."""
    invocation = None if run.is_device else Invocation(*run.here(site.span), site)
    if invocation:
        run.effects.append(invocation)
    if run.notes_subscripts:
        bounds.note_call(run, site)
    if site.is_library and prologue is None and (known := _library(run, site)):
        return known
    if not site.candidates:
        return unresolved(run, site)
    template = None if site.template is None else [each.term for each in site.template]
    choices = overloads.choose(run, site.candidates, template, site.arguments)
    if not choices and not site.is_library and prologue is None:  # it was an overload of CuTe's, or of the compiler's
        site = site.on(site.receiver, site.owner)
        if known := _library(run, site):
            return known
    if invocation:
        invocation.reached = [(each.candidate, _bindings(each)) for each in choices]
    if len(choices) > 1 and not all(0 < each.candidate.function.size < _LARGEST_AMBIGUOUS for each in choices[:5]):
        return unresolved(run, site)
    if not choices or len(choices) > 4:
        return unresolved(run, site)
    found = _each(run, site, choices, partial(_try, run, site, prologue, invocation))
    return _without_guess(site, found) if len(choices) > 1 else found


def _without_guess(site: CallSite, found: Value) -> Value:
    """Overloads that give different constants leave it open. A choice of those would pass for a branch in the code."""
    term = found.term
    others = [each for each in term.symbols if not each.is_a("overload")]
    is_number = terms.is_choice_of_numbers(term) or (types.integer_of(found.type) and all(map(is_fixed, others)))
    if not is_number or len(others) == len(term.symbols):
        return found
    return Value(Symbol("template", ("opaque", term), f"{site.name}()", *range_of(term)), found.type)


def _bindings(choice: Choice) -> dict[Term, Term]:
    classes = [each for each in choice.candidate.scope.outward() if isinstance(each, ClassScope)]
    return {symbol: term for each in classes for symbol, term in each.bindings.items()} | choice.bindings


def _library(run: Machine, site: CallSite) -> Value | None:
    if site.owner and (limit := library.limit_of(site.owner, site.name)):
        return limit
    if site.receiver is None and site.owner is None:
        if known := library.function(site.name, [each.term for each in site.template or []], site.arguments):
            if run.notes_widths and site.name == "make_stride":
                widths.note_call(run, site)
            return known
        if site.name in _NEVER_RETURN:
            run.never_returns()
            return NOTHING
    return run.primitives.call(run, site)


def _why_not_found(site: CallSite) -> str:
    if site.candidates:
        return f"it is not known which overload of `{site.name}` is called"
    owner = site.owner
    if owner and owner is not types.UNKNOWN and owner.op != "class":
        name = owner.key if owner.op == "library" else terms.spelled(owner, 1)
        return f"`{site.name}` is a member of `{name}`, whose definition is not known"
    return f"the definition of `{site.name}` was not found"


def _each(run: Machine, site: CallSite, choices: list[Choice], enter: Callable[[Choice], Value]) -> Value:
    if len(choices) == 1:
        return enter(choices[0])
    first, second = (each.candidate.function.span for each in choices[:2])
    if first.source is second.source and first.source.exclusive(first.start, second.start):
        which = Symbol("build", choices[0].candidate.function, site.name, 0, 1)
    else:
        label = f"which overload of {site.name} is called"
        which = Symbol("unknown", ("overload", site.span, len(choices)), label, 0, 1)
    return branches.fork(run, which, site.span, lambda: enter(choices[0]), lambda: _each(run, site, choices[1:], enter))


def _try(
    run: Machine, site: CallSite, prologue: Prologue | None, invocation: Invocation | None, choice: Choice
) -> Value:
    function = choice.candidate.function
    if run.notes_widths:
        site = replace(site, arguments=with_widths(run, choice, site.arguments, site.spans))
    earlier = next((frame for frame in run.frame.outward() if frame.function is function), None)
    is_too_long = run.steps > min(MOST_STEPS, _FREE_STEPS + _STEPS_PER_BYTE * run.length)
    if run.frame.depth >= MOST_DEPTH or is_too_long or (earlier and function in run.endless):
        run.endless.add(function)
        run.unknown_call(site, f"the call of `{site.name}` is past the limit on depth or length", "limit")
    elif earlier and not all(isinstance(term, Const) for term in _driving(site, choice, earlier)):
        run.unknown_call(site, f"`{site.name}` calls itself")
    elif function.extent is None:
        run.unknown_call(site, f"the definition of `{site.name}` was not found")
    elif run.follows(function, site):
        oracle = oracle_at(run, site.span) or site.oracle
        frame = Frame(function, site.span, run.frame, oracle, run.frame.depth + 1, site.spans)
        frame.instance = choice.candidate.scope, choice.bindings
        frame.spellings = run.unit.spellings.get(getattr(choice.candidate.scope, "type", UNSET), ())
        if invocation:
            invocation.entered.append(frame)
        return enter(run, choice, site, frame, prologue)
    elif run.is_device:
        run.effects.append(Work(*run.here(site.span)))
    return _not_entered(run, site, choice)


def with_widths(run: Machine, choice: Choice, arguments: list[Value], spans: list[Span]) -> list[Value]:
    """The arguments of a call or a launch, marked where they stand, and whether or not it is entered."""
    given = list(arguments)
    for position, parameter in enumerate(choice.candidate.function.parameters[: len(given)]):
        if parameter.type and given[position].term.has_symbols and (parameter.is_const or not parameter.is_reference):
            of = run.type_of(parameter.type, choice.scope)
            given[position] = widths.converted(run, given[position], of, spans[position])
    return given


def oracle_at(run: Machine, span: Span) -> Instantiation | None:
    oracle = run.frame.oracle
    return oracle.callees.get(span[1:]) if oracle and oracle.path == span.source.path else None


def _driving(site: CallSite, choice: Choice, earlier: Frame) -> list[Term]:
    """What drives a recursion, which is followed if these are constants: a new instance's values, or the arguments."""
    is_new = earlier.instance != (choice.candidate.scope, choice.bindings)
    kinds = {each.symbol for each in choice.candidate.function.template if each.is_type}
    numbers = [term for symbol, term in choice.bindings.items() if symbol not in kinds and not library.is_type(term)]
    return (numbers if is_new else []) or [each.term for each in site.arguments] or [UNSET]


def enter(run: Machine, choice: Choice, site: CallSite, frame: Frame, prologue: Prologue | None = None) -> Value:
    function, scope = choice.candidate.function, Scope(choice.scope)
    run.length += 0 if function in run.entered else function.size
    run.entered[function] = None
    if isinstance(choice.candidate.scope, ClassScope):
        run.classes[choice.candidate.scope] = None
    if site.receiver and not function.is_static:
        place = site.receiver.place or run.in_memory(site.receiver)
        scope.names["this"] = memory.address_of(Value(site.receiver.term, site.receiver.type, place))
    _pass_template_arguments(choice, site)
    _pass_arguments(run, choice.candidate, site, scope)
    saved = run.frame, run.path, run.exits, run.result, run.result_type, run.returned
    run.frame, run.exits, run.result, run.returned = frame, [], Ref(run.cell(UNSET)), None
    run.result_type = of = run.type_of(function.result, scope) if function.result else None
    for start, end in frame.oracle.broken if frame.oracle else ():
        run.unknown(Span(function.span.source, start, end), "libclang could not compile this", "syntax")
    if prologue:
        prologue(scope)
    run.execute(function.code[1], scope)
    result, returned, is_single = run.result, run.returned, len(run.exits) == 1
    run.frame, run.path, run.exits, run.result, run.result_type, run.returned = saved
    if returned is None:
        return NOTHING if of in (None, types.VOID) else Value(run.fresh(f"{site.name}()"), of or types.UNKNOWN)
    if is_single and (function.returns_reference or returned.type.op == "class"):
        return _referred_to(run, site, returned) if function.returns_reference else copied(run, returned)
    found = run.at(result, returned.type)
    is_inner = found.origin.passed and found.origin.passed.call == site.span  # this call computes; it uses nothing
    return Value(found.term, found.type, origin=found.origin._replace(passed=None) if is_inner else found.origin)


def _referred_to(run: Machine, site: CallSite, returned: Value) -> Value:
    """An accessor only names an element of shared memory. Its caller reads it."""
    is_element = returned.load is not None and isinstance(returned.place, Term) and memory.is_shared(returned.place)
    return memory.loaded(run, site.span, None, returned) if is_element else returned


def copied(run: Machine, value: Value, declaration: tree.Declaration | None = None) -> Value:
    """A value in a variable of its own."""
    cell = run.cell(value.term, declaration)
    cell.type = value.type
    if value.type.op == "class" and isinstance(value.place, Ref):
        prefix = value.place.path
        known = value.place.cell.origins.items()
        cell.origins = {path[len(prefix) :]: origin for path, origin in known if path[: len(prefix)] == prefix}
    elif any(value.origin):
        cell.origins[()] = value.origin
    return Value(value.term, value.type, Ref(cell), value.origin, value.items)


def _as_passed(value: Value, call: Span, argument: Span) -> Value:
    if value.origin.passed or value.type.op in ("class", "pointer", "builtin", "array"):
        return value
    origin = value.origin._replace(passed=Passed(call, argument, value.term))
    return Value(value.term, value.type, value.place, origin, value.items, load=value.load)


def _pass_template_arguments(choice: Choice, site: CallSite) -> None:
    written = site.template_spans
    for parameter, value, span in zip(choice.candidate.function.template, site.template or [], written, strict=False):
        if not parameter.is_type and not parameter.is_pack and parameter.name in choice.scope.names:
            choice.scope.names[parameter.name].origin = _as_passed(value, site.span, span).origin


def _pass_arguments(run: Machine, candidate: Candidate, site: CallSite, scope: Scope) -> None:
    given = [_as_passed(value, site.span, span) for value, span in zip(site.arguments, site.spans, strict=True)]
    for position, parameter in enumerate(candidate.function.parameters):
        if parameter.is_pack:
            is_open = any(each.type is PACK for each in given[position:])
            scope.names[parameter.name] = Value(UNSET, PACK, items=None if is_open else given[position:])
            return
        default = next((each.initializer for each in candidate.prototype.parameters[position : position + 1]), None)
        if position < len(given) and given[position].type is not PACK:
            value = given[position]
        elif default and not any(each.type is PACK for each in given):
            value = _as_passed(run.evaluate(default, scope), site.span, site.span)
        else:
            value = Value(run.fresh(parameter.name))
        scope.declare(parameter, bound(run, parameter, value, scope))


def bound(run: Machine, variable: tree.Variable, value: Value, scope: Scope) -> Value:
    """A parameter or a reference, given its value."""
    of = run.type_of(variable.type, scope) if variable.type else types.unpacked(value.type)
    is_same = of is value.type or (value.type.op == "class" and of.op != "integer") or isinstance(of, Symbol)
    if variable.is_reference and value.place and (is_same or not variable.is_const):
        if variable.is_const and value.type.op != "class" and value.type.op != "array":
            is_alias = is_same and isinstance(value.place, Ref)  # it shows later writes to the variable
            value = value if is_same else run.convert(value, of, variable.span)
            return Value(value.term, value.type, value.place if is_alias else None, value.origin)
        memory.only_named(run, value)
        return Value(value.term, of if value.type is types.UNKNOWN else value.type, value.place)
    value = run.convert(value, of, variable.span)
    if value.type.op == "array":
        return value
    if variable.is_const and value.type.op != "class":
        return Value(value.term, value.type, origin=value.origin, items=value.items)
    return copied(run, value, variable)


def _not_entered(run: Machine, site: CallSite, choice: Choice) -> Value:
    """The declaration still says what the call returns, and what it can change."""
    function = choice.candidate.function
    inputs = [each.term for each in site.arguments]
    if run.notes_widths:
        widths.note_call(run, site)
    reads_index = function.extent and function.span.source.find("threadIdx", *function.extent[1:])
    inputs += [library.THREAD["x"]] if reads_index else []
    for parameter, value in zip(function.parameters, site.arguments, strict=False):
        if parameter.is_reference and not parameter.is_const and isinstance(value.place, Ref):
            _forget(run, value, inputs)
        elif value.term.op == "address":
            memory.forget_pointees(run, value.term)
    if site.receiver and not function.is_const and not function.is_static:
        _forget(run, site.receiver, inputs)
    of = run.type_of(function.result, choice.scope) if function.result else types.UNKNOWN
    return Value(run.fresh(f"{site.name}()", *inputs) if reads_index else result_of(run, site), of)


def _forget(run: Machine, value: Value, causes: list[Term]) -> None:
    """An object that was unknown stays the same unknown, which keeps the views of a buffer related to it."""
    is_lasting = isinstance(value.term, Symbol) or run.primitives.is_handle(value.type)
    if isinstance(value.place, Ref) and (types.integer_of(value.type) or not is_lasting):
        run.forget(value.place, *causes)


def unresolved(run: Machine, site: CallSite) -> Value:
    """A call whose target is not known."""
    is_harmless = _HARMLESS.fullmatch(site.name) or _is_of_a_library(run, site)
    is_on_dependent_type = site.owner is not None and is_fixed(site.owner) and site.owner.has_symbols
    if not is_harmless and (site.is_statement or site.candidates or is_on_dependent_type):
        run.unknown_call(site, _why_not_found(site), "call", is_on_dependent_type)
    inputs = [each.term for each in site.arguments]
    for value in site.arguments:
        if site.is_statement:  # it may be taken by reference
            memory.only_named(run, value)
        if value.term.op == "closure":
            call_back(run, value.term.key, site.span, _trips(site))
        elif value.term.op == "address":
            memory.forget_pointees(run, value.term, *inputs)
        elif not is_harmless and site.name != "operator()" and _may_be_an_output(run, value, site):
            _forget(run, value, inputs)
    if site.receiver and site.is_statement:
        _forget(run, site.receiver, inputs)
    if run.notes_widths:
        widths.note_call(run, site)
        return widths.returned(site, Value(result_of(run, site)))
    return Value(result_of(run, site))


def _is_of_a_library(run: Machine, site: CallSite) -> bool:
    """Whether it is a function of CuTe's or the standard library's, or a method of what one of those made."""
    if site.candidates:
        return False
    if site.qualifier[:1] in (("std",), ("cute",)) or (site.owner and site.owner.key in ("atomic", "atomic_ref")):
        return True
    if site.owner and (_is_library_type(run, site.owner) or _is_inert(run, site.owner)):
        return True
    made = site.receiver.term if site.receiver and site.owner is types.UNKNOWN else None
    return isinstance(made, Symbol) and made.root.is_a("opaque")


def _is_inert(run: Machine, of: Term) -> bool:
    """Whether it is a template of CUTLASS's whose specialisation is not known, and none of them synchronises."""
    found = namespaces.candidates(run.unit.source, of.key, True) if of.op == "library" else []
    return bool(found) and all(run.primitives.is_inert(header) for header, _ in found)


def _is_library_type(run: Machine, of: Term) -> bool:
    if not isinstance(of, Symbol):
        return (
            of.op == "library"
            and not namespaces.candidates(run.unit.source, of.key, True)
            and run.unit.is_in_cute(of.key)
        )
    root = of.root
    if root.is_a("type"):  # `decltype` of what such a function returned, or a member of such a type
        return root.name == "decltype()" or _is_library_type(run, root.key[1])
    return root.is_a("undeclared") and (root.name.startswith(("cute::", "std::")) or run.unit.is_in_cute(root.name))


def _may_be_an_output(run: Machine, value: Value, site: CallSite) -> bool:
    if not (site.is_statement or site.owner or site.candidates) and run.unit.is_in_cute(site.name):
        return False  # CuTe's algebra computes, and changes nothing
    if not site.is_statement and any(each.origin == "iteration" for each in value.term.symbols):
        return False  # a loop's counter, as the index for an accessor
    declaration = value.variable or (value.place.cell.declaration if isinstance(value.place, Ref) else None)
    is_local = isinstance(declaration, tree.Variable) and declaration.extent is not None and not declaration.is_const
    return is_local and value.type.op not in ("pointer", "builtin", "array") and value.type is not LIST


def result_of(run: Machine, site: CallSite) -> Term:
    """What a call returns that was not followed. The same call on the same values gives the same symbol."""
    inputs = tuple(each.term for each in (*site.arguments, *(site.template or [])))
    if site.receiver and isinstance(site.receiver.term, Symbol) and site.receiver.term is not UNSET:
        return site.receiver.term.part("()" if site.name == "operator()" else f"{site.name}()", inputs)
    whole = [site.receiver.term] if site.receiver else []
    if site.name.startswith("atomic") or not (inputs or whole or run.is_constant):
        return Symbol("unknown", ("opaque", object()), f"{site.name}()", inputs=inputs)
    return run.opaque((site.owner, site.qualifier), f"{site.name}()", *whole, *inputs)


def call_closure(run: Machine, closure: Closure, site: CallSite) -> Value:
    closure.is_called = True
    function = closure.function
    named = site.name if site.name != "operator()" else closure.name
    candidates = (Candidate(function, closure.scope, function),)
    return call(run, replace(site, name=named, receiver=None, candidates=candidates, oracle=closure.oracle), _nothing)


def _nothing(scope: Scope) -> None:
    """As a prologue, it keeps a lambda's name from being taken for a primitive's."""


def _trips(site: CallSite) -> Term | None:
    """CuTe's `for_each` over `make_int_sequence<N>` calls with 0 to N - 1."""
    sequence = site.arguments[0].type
    return sequence.args[0] if site.name == "for_each" and sequence.key in ("make_int_sequence", "make_seq") else None


def call_back(run: Machine, closure: Closure, span: Span, count: Term | None = None) -> None:
    """Code that is not known may call a lambda any number of times, with anything."""
    given = [Value(run.fresh(each.name)) for each in closure.function.parameters]
    base, mark = run.path, run.mark()
    trips = Trips(base or START, run.loop, terms.truth(run.fresh(f"whether {closure.name} is called")))
    name = closure.function.parameters[0].name if given else closure.name
    index = trips.iteration = Symbol("iteration", trips, name, low=0)
    if count and len(given) == 1:
        index.last, index.reaches_last = terms.apply("-", count, terms.ONE), True
        given, trips.test = [Value(index, library.constant_type(index))], terms.apply("<", index, count)
    run.path, run.loop = Step(base, trips.test, "loop", span), trips
    call_closure(run, closure, CallSite(span, closure.name, given, [span] * len(given), closure.scope))
    run.path, run.loop = base, trips.outer
    for ref in run.changed_since(mark):
        run.forget(ref)
        trips.goes_on = run.fresh(f"{ref.name}, which {closure.name} changes")  # later trips would see its first value
    run.effects.append(Repetition(*run.here(span), mark.effects, trips))
