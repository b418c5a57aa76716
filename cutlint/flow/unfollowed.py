"""What a call returns and changes if it is not entered, or if its target is not known."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from cutlint.cxx import namespaces, types
from cutlint.flow import aliases, fragments, geometry, library, memory, tree, widths
from cutlint.flow.deduction import Choice
from cutlint.flow.effects import CallSite, Trips
from cutlint.flow.machine import Machine
from cutlint.flow.scopes import LIST, Closure
from cutlint.flow.store import Ref, Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import UNSET, Symbol, Term
from cutlint.values.witness import is_fixed

# What the compiler, the C library and CuTe define. None of these waits for other threads.
_HARMLESS = re.compile(
    r"__\w+|atomic\w+|\w*printf|mem(?:cpy|set)|cuda[A-Z]\w+|curand\w*|make_\w+|warpgroup_\w+|prefetch\w*|print\w*|synclog\w+"
    r"|gemm|axpby|transform|for_each|swap|sincosf?|reset|clear|fill|get_(?:thread_)?slice|get_tma_tensor"
    r"|(?:block|cluster)_(?:rank|index)|num_(?:threads|blocks|clusters)"
)
# CUDA's and C's own functions have no references.
_BY_VALUE = re.compile(
    r"__\w+|atomic\w+|\w*printf|mem(?:cpy|set)|sincosf?|surf\w+write|fetch_(?:add|sub|and|or|xor|min|max)"
)
# What CUDA, libcu++ and cub answer differently to threads that ask alike.
_OWN_RESULT = re.compile(
    r"(?:__nv_)?atomic\w+|fetch_(?:add|sub|and|or|xor|min|max)|exchange|compare_exchange_\w+|clock(?:64)?"
    r"|__activemask|thread_index|LaneId|WarpId|LaneMask\w+|\w*sreg_(?:tid|lane|warpid|clock|globaltimer)\w*"
)
# The methods with which cub gives each thread its share of a tile or a scan, or the first thread a sum.
_OWN_SHARE = re.compile(r"Load|(?:In|Ex)clusive(?:Sum|Scan)|(?:(?:Head|Tail)Segmented)?(?:Sum|Reduce)")
_SYNCHRONISES = re.compile(r"(?i)sync|barrier|wait|arrive")
_ACCESSORS = frozenset(["operator()", "at", "front", "back"])
_ALGORITHMS = frozenset(["reduce", "for_each", "transform", "any_of", "all_of", "none_of"])
CallBack = Callable[[Machine, Closure, Span, Term | None, Sequence[Term]], Term]


def not_entered(run: Machine, site: CallSite, choice: Choice) -> Value:
    """The declaration still says what the call returns, and what it can change."""
    function = choice.candidate.function
    inputs = _inputs(run, site)
    if run.notes_widths:
        widths.note_call(run, site)
    reads_index = function.extent and function.span.source.find("threadIdx", *function.extent[1:])
    inputs += [geometry.THREAD["x"]] if reads_index else []
    for parameter, value in zip(function.parameters, site.arguments, strict=False):
        if parameter.is_reference:
            memory.handed_on(run, value)
        if (
            parameter.is_reference
            and not parameter.is_const
            and (isinstance(value.place, Ref) or aliases.is_within(value.place))
        ):
            forget(run, value, inputs if function.extent else inputs + _own_if_unfilled(run, value))
        else:
            forget_pointees(run, value, [])
    if site.receiver and not function.is_const and not function.is_static:
        forget(run, site.receiver, inputs)
    of = run.result_of(function, choice.scope)[0] or types.UNKNOWN
    return Value(run.fresh(f"{site.name}()", *inputs) if reads_index else result_of(run, site), of)


def _own_if_unfilled(run: Machine, value: Value) -> list[Term]:
    """An object that is left to unseen code to fill may be a tile, of which each thread gets its own part."""
    may_be = run.is_device and value.type.op == "class" and not value.term.varies
    parts = fragments.before_loops(value.term).symbols if may_be else ()
    return [geometry.THREAD["x"]] if any(map(fragments.is_blank, parts)) else []


def forget(run: Machine, value: Value, causes: list[Term]) -> None:
    """An object that was unknown stays the same unknown, which keeps the views of a buffer related to it."""
    is_filled = not value.term.varies and _is_no_view(value.term) and _own(causes)
    is_lasting = (isinstance(value.term, Symbol) and not is_filled) or run.primitives.is_handle(value.type)
    aliases.forget_referents(run, value.term, *causes)
    if value.place and (types.integer_of(value.type) or not is_lasting):
        if isinstance(value.place, Ref):
            run.forget(value.place, *causes)
        elif value.place.op == "within":
            aliases.forget(run, value.place, *causes)


def _is_no_view(held: Term) -> bool:
    """Whether an object was made here, and is a symbol only because a loop or a call has changed it."""
    first = fragments.before_loops(held)
    return first.op == "with" or (isinstance(first, Symbol) and first.is_a("changed"))


def forget_pointees(run: Machine, value: Value, causes: list[Term]) -> None:
    """A local array is handed over as a pointer."""
    declaration = value.place.cell.declaration if isinstance(value.place, Ref) else None
    if memory.is_local_array(value) and not getattr(declaration, "is_const", False):
        forget(run, value, causes)
    elif value.type.op == "pointer" or value.term.op == "address":
        aliases.forget(run, value.term, *causes)


def unresolved(run: Machine, site: CallSite, call_back: CallBack) -> Value:
    """A call whose target is not known. `call_back` runs a lambda that it is handed."""
    is_harmless = _HARMLESS.fullmatch(site.name) or _is_of_a_library(run, site)
    is_on_dependent_type = site.owner is not None and is_fixed(site.owner) and site.owner.has_symbols
    if not is_harmless and (site.is_statement or site.candidates or is_on_dependent_type):
        run.unknown_call(site, _why_not_found(site), "call", is_on_dependent_type)
    inputs, answers = _inputs(run, site), []
    if run.is_device and not _own(inputs) and (_answers_each_thread(site) or _reads_a_fragment(run, site)):
        inputs.append(geometry.THREAD["x"])
    for value in site.arguments:
        memory.handed_on(run, value)
        if site.is_statement and not _BY_VALUE.fullmatch(site.name):  # it may be taken by reference
            memory.only_named(run, value)
        if value.term.op == "closure":
            answers.append(call_back(run, value.term.key, site.span, _trips(site), _own(inputs)))
        elif value.term.op == "address" or types.element_of(value.type):
            forget_pointees(run, value, inputs)
        elif not is_harmless and site.name != "operator()" and _may_be_an_output(run, value, site):
            forget(run, value, inputs + _own_if_unfilled(run, value))
    if site.receiver and site.is_statement:
        forget(run, site.receiver, inputs)
    result = Value(run.fresh(f"{site.name}()", *inputs, *answers) if _own(answers) else result_of(run, site))
    if run.notes_widths:
        widths.note_call(run, site)
        return widths.returned(site, result)
    return result


def _own(values: Iterable[Term]) -> list[Term]:
    return [each for each in values if each.varies]


def _inputs(run: Machine, site: CallSite) -> list[Term]:
    return [*(each.term for each in site.arguments), *own_behind(run, site.arguments)]


def own_behind(run: Machine, given: Iterable[Value]) -> list[Term]:
    """A local's address is one term in all threads, whatever the local holds."""
    pointers = [each.term for each in given if each.type.op == "pointer" or each.term.op == "address"]
    return _own(term for each in pointers for term in aliases.contents(run, each))


def _is_of_a_library(run: Machine, site: CallSite) -> bool:
    """Whether it is a function of CuTe's or the standard library's, or a method of what one of those made."""
    if site.candidates:
        return False
    if site.qualifier[:1] in (("std",), ("cute",)) or (site.owner and site.owner.key in ("atomic", "atomic_ref")):
        return True
    if site.owner and (_is_library_type(run, site.owner) or _is_inert(run, site.owner)):
        return True
    made = site.receiver.term if site.receiver and site.owner is types.UNKNOWN else None
    return isinstance(made, Symbol) and made.root.is_a("opaque") and not _SYNCHRONISES.search(site.name)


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
        return False  # an index for an accessor
    if _is_a_counter(run.loop, value):
        return False
    declaration = value.variable or (value.place.cell.declaration if isinstance(value.place, Ref) else None)
    is_local = isinstance(declaration, tree.Variable) and declaration.extent is not None and not declaration.is_const
    return is_local and value.type.op != "builtin" and value.type is not LIST


def _is_a_counter(loop: Trips | None, value: Value) -> bool:
    return loop is not None and (value.place in loop.counters or _is_a_counter(loop.outer, value))


def result_of(run: Machine, site: CallSite) -> Term:
    """What a call returns that was not followed. The same call on the same values gives the same symbol."""
    result = _result(run, site)
    return fragments.own(result) if not result.varies and _reads_a_fragment(run, site) else result


def _reads_a_fragment(run: Machine, site: CallSite) -> bool:
    """A slice and CuTe's algebra only arrange its elements."""
    if site.receiver:
        reads = site.name in _ACCESSORS and not any(library.is_whole_mode(each.term) for each in site.arguments)
        return reads and fragments.is_one(run, site.receiver.term)
    is_given_one = any(fragments.is_one(run, each.term) for each in site.arguments)
    return is_given_one and (site.name in _ALGORITHMS or not run.unit.is_in_cute(site.name))


def _answers_each_thread(site: CallSite) -> bool:
    return bool(_OWN_RESULT.fullmatch(site.name) or (site.receiver and _OWN_SHARE.fullmatch(site.name)))


def _result(run: Machine, site: CallSite) -> Symbol:
    inputs = tuple(each.term for each in (*site.arguments, *(site.template or [])))
    if not run.is_constant and (_answers_each_thread(site) or own_behind(run, site.arguments)):
        return run.fresh(f"{site.name}()", *inputs, varies=run.is_device)
    if site.receiver and isinstance(site.receiver.term, Symbol) and site.receiver.term is not UNSET:
        return site.receiver.term.part("()" if site.name == "operator()" else f"{site.name}()", inputs)
    whole = [site.receiver.term] if site.receiver else []
    if not (inputs or whole or run.is_constant):
        return Symbol("unknown", ("opaque", object()), f"{site.name}()")
    return run.opaque((site.owner, site.qualifier), f"{site.name}()", *whole, *inputs)


def _why_not_found(site: CallSite) -> str:
    if site.candidates:
        return f"it is not known which overload of `{site.name}` is called"
    owner = site.owner
    if owner and owner is not types.UNKNOWN and owner.op != "class":
        name = owner.key if owner.op == "library" else terms.spelled(owner, 1)
        return f"`{site.name}` is a member of `{name}`, whose definition is not known"
    return f"the definition of `{site.name}` was not found"


def _trips(site: CallSite) -> Term | None:
    """CuTe's `for_each` over `make_int_sequence<N>` calls with 0 to N - 1."""
    sequence = site.arguments[0].type
    return sequence.args[0] if site.name == "for_each" and sequence.key in ("make_int_sequence", "make_seq") else None
