"""The one walker of calls: it enters a function with its arguments, or says why it cannot."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

from cutlint.cxx import types
from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import (
    addresses,
    arithmetic,
    bounds,
    branches,
    library,
    memory,
    overloads,
    passing,
    traits,
    unfollowed,
    utilities,
    views,
    widths,
)
from cutlint.flow.deduction import Choice
from cutlint.flow.effects import CallSite, Frame, Invocation, Repetition, Trips
from cutlint.flow.machine import NOTHING, Machine
from cutlint.flow.scopes import Candidate, ClassScope, Closure, Scope
from cutlint.flow.store import START, Ref, Step, Value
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
_NEVER_RETURN = frozenset([
    "__trap", "__builtin_trap", "__builtin_unreachable", "unreachable", "__assert_fail", "abort", "exit", "quick_exit",
    "_exit", "_Exit", "errx", "longjmp", "terminate", "rethrow_exception", "throw_with_nested",
])  # fmt: skip
_GIVES_UP = re.compile(r"(?:[A-Z\d]+_)*(?:THROW|FATAL|ABORT|PANIC|UNREACHABLE)(?:_ERROR|_EXCEPTION)?|AT_ERROR")
_TESTS_FIRST = re.compile(r"CHECK|ASSERT|EXPECT|REQUIRE|(?:\b|_)(?:NO|OR|IF)_")
Prologue = Callable[[Scope], None]


def call(run: Machine, site: CallSite, prologue: Prologue | None = None) -> Value:
    """The result of a call. `prologue` is what a constructor does before its body."""
    invocation = None if run.is_device and not run.notes_addresses else Invocation(*run.here(site.span), site)
    if invocation:
        run.effects.append(invocation)
    if run.notes_subscripts:
        bounds.note_call(run, site)
    if site.is_library and prologue is None and (known := _library(run, site)):
        return known
    if not site.candidates:
        return unfollowed.unresolved(run, site, call_back)
    template = None if site.template is None else [each.term for each in site.template]
    choices = overloads.choose(run, site.candidates, template, site.arguments)
    if not choices and not site.is_library and prologue is None:  # it was an overload of CuTe's, or of the compiler's
        site = site.on(site.receiver, site.owner)
        if known := _library(run, site):
            return known
    elif (
        prologue is None and _is_for_the_intrinsic(run, site, choices) and (known := _library(run, site.on(None, None)))
    ):
        return known
    if invocation:
        invocation.reached = [
            (each.candidate, each.candidate.scope.class_arguments | each.bindings) for each in choices
        ]
        invocation.defaults = passing.defaults(run, choices[0], site) if len(choices) == 1 else ()
    is_guess = len(choices) > 1 and not all(each.when for each in choices)
    if not choices or len(choices) > 4 or (is_guess and not _are_worth_trying(choices)):
        return unfollowed.unresolved(run, site, call_back)
    found = _each(run, site, choices, partial(_try, run, site, prologue, invocation))
    return _without_guess(site, found) if is_guess else found


def _is_for_the_intrinsic(run: Machine, site: CallSite, choices: list[Choice]) -> bool:
    """A project overloads CUDA's intrinsics for its own types, and those of the compiler are not declared here."""
    if site.receiver or site.owner or site.is_library:
        return False
    if site.name in ("min", "max") and len(choices) > 1:
        return all(types.integer_of(each.type) for each in site.arguments)
    is_named = site.name.startswith(("__", "atomic"))
    return is_named and all(overloads.needs_a_conversion(run, each, site.arguments) for each in choices)


def _are_worth_trying(choices: list[Choice]) -> bool:
    are_small = all(0 < each.candidate.function.size < _LARGEST_AMBIGUOUS for each in choices)
    return are_small or _are_for_other_builds(choices)


def _are_for_other_builds(choices: list[Choice]) -> bool:
    """Whether each stands in its own branch of an `#if`."""
    pairs = combinations((each.candidate.function.span for each in choices), 2)
    return all(
        first.source is second.source and first.source.exclusive(first.start, second.start) for first, second in pairs
    )


def _without_guess(site: CallSite, found: Value) -> Value:
    """Overloads that give different constants leave it open. A choice of those would pass for a branch in the code."""
    term = found.term
    others = [each for each in term.symbols if not each.is_a("overload")]
    is_number = terms.is_choice_of_numbers(term) or (types.integer_of(found.type) and all(map(is_fixed, others)))
    if not is_number or len(others) == len(term.symbols):
        return found
    return Value(Symbol("template", ("opaque", term), f"{site.name}()", *range_of(term)), found.type)


def _library(run: Machine, site: CallSite) -> Value | None:
    if site.owner and (limit := library.limit_of(site.owner, site.name)):
        return limit
    if site.receiver is None and site.owner is None:
        if known := utilities.call(run, site) or views.temporary(run, site):
            return known
        if known := library.function(site.name, [each.term for each in site.template or []], site.arguments):
            if run.notes_widths and site.name == "make_stride":
                widths.note_call(run, site)
            for value in site.arguments:
                memory.handed_on(run, value)
            return known
        if site.name in _NEVER_RETURN or _gives_up(run, site):
            run.never_returns()
            return NOTHING
        if site.name == "advance" and site.qualifier[-1:] == ("std",) and len(site.arguments) == 2:
            return _advance(run, site.span, *site.arguments)
    return run.primitives.call(run, site)


def _gives_up(run: Machine, site: CallSite) -> bool:
    """A macro that is not found, such as `LIB_THROW` or `LOG(FATAL)`. Outside a branch it can only test a status."""
    if not site.name.isupper() or run.path is None or run.path is START or run.path.kind != "branch":
        return False
    first = site.spans[0].text if site.spans else ""
    is_named = _GIVES_UP.fullmatch(site.name) and not _TESTS_FIRST.search(site.name)
    return first == "FATAL" if site.name.endswith("LOG") else bool(is_named) and not re.match(r"\w+\(", first)


def _advance(run: Machine, span: Span, iterator: Value, count: Value) -> Value:
    moved = arithmetic.binary(run, "+", iterator, count)
    if run.notes_addresses:
        addresses.note_store(run, span, iterator, moved.term)
    memory.store(run, iterator, moved)
    return NOTHING


def _each(run: Machine, site: CallSite, choices: list[Choice], enter: Callable[[Choice], Value]) -> Value:
    if len(choices) == 1:
        return enter(choices[0])
    if choices[0].when and all(each.when for each in choices[1:]):
        which = choices[0].when
    elif _are_for_other_builds(choices[:2]):
        which = Symbol("build", choices[0].candidate.function, site.name, 0, 1)
    else:
        label = f"which overload of {site.name} is called"
        which = Symbol("unknown", ("overload", site.span, len(choices)), label, 0, 1)
    return branches.fork(run, which, site.span, lambda: enter(choices[0]), lambda: _each(run, site, choices[1:], enter))


def _try(
    run: Machine, site: CallSite, prologue: Prologue | None, invocation: Invocation | None, choice: Choice
) -> Value:
    function = choice.candidate.function
    if function.is_noreturn and not (run.is_device and function.extent):  # that may be a role's endless loop
        run.never_returns()
        return NOTHING
    if run.notes_widths:
        site = replace(site, arguments=passing.with_widths(run, choice, site.arguments, site.spans))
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
    return unfollowed.not_entered(run, site, choice)


def oracle_at(run: Machine, span: Span) -> Instantiation | None:
    oracle = run.frame.oracle
    return oracle.callees.get(span[1:]) if oracle and oracle.path == span.source.path else None


def _driving(site: CallSite, choice: Choice, earlier: Frame) -> list[Term]:
    """What drives a recursion, which is followed if these are constants: a new instance's values, or the arguments."""
    is_new = earlier.instance != (choice.candidate.scope, choice.bindings)
    kinds = {each.symbol for each in choice.candidate.function.template if each.is_type}
    numbers = [term for symbol, term in choice.bindings.items() if symbol not in kinds and not traits.is_type(term)]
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
    passing.template_arguments(choice, site)
    passing.arguments(run, choice.candidate, site, scope)
    saved = run.frame, run.path, run.exits, run.result, run.result_type, run.returned
    run.frame, run.exits, run.result, run.returned = frame, [], Ref(run.cell(UNSET)), None
    of = expect_result(run, scope)
    for start, end in frame.oracle.broken if frame.oracle else ():
        run.unknown(Span(function.span.source, start, end), "libclang could not compile this", "syntax")
    if prologue:
        prologue(scope)
    run.execute(function.code[1], scope)
    result, returned, exits, last = run.result, run.returned, run.exits, run.path
    run.frame, run.path, run.exits, run.result, run.result_type, run.returned = saved
    if exits:
        _pass_on_exits(run, exits, last, site.span)
    if returned is None:
        return NOTHING if of in (None, types.VOID) else Value(run.fresh(f"{site.name}()"), of or types.UNKNOWN)
    if len(exits) == 1 and (frame.returns_reference or returned.type.op == "class"):
        return _referred_to(run, site, returned) if frame.returns_reference else passing.copied(run, returned)
    found = run.at(result, returned.type)
    is_inner = found.origin.passed and found.origin.passed.call == site.span  # this call computes; it uses nothing
    return Value(found.term, found.type, origin=found.origin._replace(passed=None) if is_inner else found.origin)


def _pass_on_exits(run: Machine, exits: list[tuple[str, Step]], last: Step | None, span: Span) -> None:
    """PTX's `exit` leaves the callers too. `last` is the path at the end of the callee's body."""
    if ended := [each for each in exits if each[0] == "exit"]:
        run.exits += ended
        run.path = branches.joined(run.path, [last, *(path for kind, path in exits if kind != "exit")], span)


def expect_result(run: Machine, scope: Scope) -> Term | None:
    """Note what the current function is declared to return. None is `auto`."""
    function = run.frame.function
    run.result_type, is_reference = run.result_of(function, scope)
    run.frame.returns_reference = is_reference or function.returns_reference
    return run.result_type


def _referred_to(run: Machine, site: CallSite, returned: Value) -> Value:
    """An accessor only names an element of shared memory. Its caller reads it."""
    is_element = returned.load is not None and isinstance(returned.place, Term) and memory.is_shared(returned.place)
    return memory.loaded(run, site.span, None, returned) if is_element and not site.is_statement else returned


def call_closure(run: Machine, closure: Closure, site: CallSite) -> Value:
    closure.is_called = True
    function = closure.function
    named = site.name if site.name != "operator()" else closure.name
    candidates = (Candidate(function, closure.scope, function),)
    return call(run, replace(site, name=named, receiver=None, candidates=candidates, oracle=closure.oracle), _nothing)


def _nothing(scope: Scope) -> None:
    """As a prologue, it keeps a lambda's name from being taken for a primitive's."""


def call_back(
    run: Machine, closure: Closure, span: Span, count: Term | None = None, inputs: Sequence[Term] = ()
) -> Term:
    """Code that is not known may call a lambda any number of times, with anything that it makes of some inputs."""
    given = [Value(run.fresh(each.name, *inputs)) for each in closure.function.parameters]
    base, mark = run.path, run.mark()
    trips = Trips(base or START, run.loop, terms.truth(run.fresh(f"whether {closure.name} is called")))
    name = closure.function.parameters[0].name if given else closure.name
    index = trips.iteration = Symbol("iteration", trips, name, low=0)
    if count and len(given) == 1:
        index.last, index.reaches_last = terms.apply("-", count, terms.ONE), True
        given, trips.test = [Value(index, library.constant_type(index))], terms.apply("<", index, count)
    run.path, run.loop = Step(base, trips.test, "loop", span), trips
    answer = call_closure(run, closure, CallSite(span, closure.name, given, [span] * len(given), closure.scope))
    run.path, run.loop = base, trips.outer
    for ref in run.changed_since(mark):
        run.forget(ref)
        trips.goes_on = run.fresh(f"{ref.name}, which {closure.name} changes")  # later trips would see its first value
    run.effects.append(Repetition(*run.here(span), mark.effects, trips))
    return answer.term
