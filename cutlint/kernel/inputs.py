"""What is known of a launch's inputs: the host's checks, and what its callers pass."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from cutlint.flow.effects import CallSite, Effect, Invocation, Jump
from cutlint.flow.evaluator import THIS, Trace
from cutlint.flow.geometry import WARP
from cutlint.kernel.model import Model
from cutlint.kernel.primitives.names import name_of
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.substitution import Binding, is_contradiction, without_settled_choices
from cutlint.values.terms import Const, Symbol, Term
from cutlint.values.witness import Inputs

Search = Callable[[Term, Term], bool | None]  # whether a claim has a witness under some conditions
ORDERINGS = ("<", "<=", ">", ">=")
_MOST_LEVELS = 3  # of callers
_LONGEST_CALL = 80
_CHECKS = re.compile(r"(?i)check|valid|verify|require|ensure")
_FAILURES = re.compile(r"abort|die|error|exit|fail(?:ed|ure)?|fatal|panic|raise|throw")
_ROUNDS = re.compile(r"(?i)round|align|pad|ceil|div|pow|exp2")
_GROWS = ("resize", "push_back", "emplace_back", "insert")
_PRINTS = re.compile(r"\w*printf|f?puts|perror|fwrite|warnx?|syslog|nvtx\w+")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_RUNTIME = re.compile(r"cu(?:da)?[A-Z]\w+\(\)")


@lru_cache(maxsize=16)  # each set of template arguments asks again
def established(at: Effect, host: Trace) -> Term:
    """What holds at a place on the host: by tests, by checks, and by calls that look like checks or failures."""
    earlier = [each for each in host.of(Invocation) if each.order < at.order]
    unseen = [each for each in earlier if (not each.entered and each.site.is_statement) or _may_throw(each.site)]
    checks = [found for each in unseen if not each.site.name.isupper() and (found := _if_it_returns(each, at))]
    checks += [found for each in host.of(Jump) if each.order < at.order and (found := _unless_left(each, "goto", at))]
    tests = terms.conjuncts(terms.all_of([at.guard, at.checked, *host.domains]))
    return terms.all_of([*(each for each in tests if not is_about_the_build(each) and not _is_a_status(each)), *checks])


def _if_it_returns(call: Invocation, at: Effect) -> Term | None:
    """What a call that is not followed may guarantee to a later place."""
    site, name = call.site, f"{call.site.name}()"
    if _CHECKS.search(name) or _looks_up(site):
        return Symbol("unknown", site, name, inputs=tuple(each.term for each in site.arguments))
    if site.name in _GROWS and site.receiver and isinstance(site.receiver.term, Symbol) and _may_pad(call):
        return Symbol("unknown", site, name, inputs=(site.receiver.term.part("size()"),))
    may_fail = _is_a_failure(name) or _may_throw(site) or _is_given_a_message(site)
    return _unless_left(call, name, at) if may_fail and not _RUNTIME.match(name) else None


def _may_pad(call: Invocation) -> bool:
    """A container's `size()` is the same symbol before and after it grows."""
    site = call.site
    is_rounded = any(map(may_round, terms.subterms(*(each.term for each in site.arguments[:1]))))
    by_remainder = any(each.op in ("%", "&") for each in terms.subterms(call.guard))
    return by_remainder or (site.name == "resize" and is_rounded)


def _is_a_failure(name: str) -> bool:
    return any(map(_FAILURES.fullmatch, words(name)))


def _may_throw(site: CallSite) -> bool:
    """A logger's class may give up in its destructor, and a map's `at` rejects a key."""
    return bool(site.owner and site.receiver and (_is_a_failure(name_of(site.owner)) or _looks_up(site)))


def _looks_up(site: CallSite) -> bool:
    return site.name == "at" and "map" in name_of(site.owner)


def _unless_left(exit: Effect, name: str, at: Effect) -> Term | None:
    """The tests that lead to what may be a way out have failed, or it was none."""
    tests = [each for each in terms.conjuncts(exit.guard) if at.path.decide(each) is not terms.TRUE]
    is_of_the_inputs = any(map(is_size, terms.symbols_in(*tests))) and not any(map(_is_a_status, tests))
    returns = terms.truth(Symbol("unknown", exit, name))
    return terms.any_of([terms.negate(terms.all_of(tests)), returns]) if is_of_the_inputs else None


def _is_given_a_message(site: CallSite) -> bool:
    """Whether a function that is defined elsewhere gets a string. It may log that and return, or end the program."""
    is_seen = any(each.function.extent for each in site.candidates) or _PRINTS.fullmatch(site.name)
    return not is_seen and any(b'"' in source.code[start:end] for source, start, end in site.spans)


def is_about_the_build(test: Term) -> bool:
    return test.has_symbols and all(each.origin == "build" for each in test.symbols)


def _is_a_status(test: Term) -> bool:
    """A call of CUDA's runtime that has succeeded says nothing about the inputs."""
    return any(_RUNTIME.match(each.name) for each in test.symbols)


def is_size(symbol: Symbol) -> bool:
    """Whether the caller chooses a value: it is an input, or comes from one through code that is not followed."""
    if symbol.origin != "unknown" or witness.is_compile_time(symbol):
        return witness.is_input(symbol)
    return any(map(witness.is_input, dependencies(symbol)))


def may_round(term: Term) -> bool:
    """Whether an operation, or a call that is not followed, may give only multiples of some number."""
    if isinstance(term, Symbol):
        has_factor = any(isinstance(each, Const) and each.value > 4 for each in terms.subterms(*term.inputs))
        steps = terms.subterms(*term.inputs) if term.is_from_a_loop else ()  # as in `while (n < least) n *= 2`
        has_factor |= any(each.args and may_round(each) for each in steps)
        return has_factor or bool(_ROUNDS.search(term.name)) or (term.base is not None and may_round(term.base))
    return term.op in ("/", ">>", "&", "<<") or (term.op == "*" and any(isinstance(each, Const) for each in term.args))


def unknown_limit(given: Term, symbols: Iterable[Symbol]) -> Symbol | None:
    """A value that is not known, by which a condition may bound some symbols."""
    own = set(symbols)
    roots = {each.root for each in own}
    for test in terms.conjuncts(given):
        for other in (each for each in terms.symbols_in(test) if each not in own and _may_be_a_limit(each)):
            is_check = not roots.union(own).isdisjoint(dependencies(other)) and len(test.symbols) == 1
            is_compared = any(
                e.op in ORDERINGS and other in e.symbols and e.symbols & own for e in terms.subterms(test)
            )
            if is_compared or (is_check and _CHECKS.search(other.name)):
                return other
    return None


def _may_be_a_limit(symbol: Symbol) -> bool:
    """The caller does not choose what a `cudaDeviceProp` holds."""
    return not witness.is_input(symbol) or any(each.step == "maxGridSize" for each in symbol.wholes())


def may_be_padded(buffer: Term, size: Term) -> bool:
    """By rounding, or with slack. An allocation is not followed, so its address is made from its size."""
    given = [given for each in dependencies(buffer) for given in each.inputs]
    return _is_rounded(size, given) or _has_a_capacity(buffer, given, size)


def _has_a_capacity(buffer: Term, given: list[Term], size: Term) -> bool:
    """Whether a buffer is allocated with a number that is the same for all sizes."""
    is_large = any(isinstance(each, Const) and each.value > WARP for each in given)
    return is_large and size.has_symbols and not any(map(is_size, dependencies(buffer)))


def _is_rounded(size: Term, among: Iterable[Term]) -> bool:
    parts = (each for each in terms.subterms(*among) if not each.symbols.isdisjoint(size.symbols))
    return any(
        each.op in ("/", "%", ">>", "&") or (each.op == "+" and any(map(_is_slack, each.args))) for each in parts
    )


def _is_slack(term: Term) -> bool:
    """Room for the rest of a block, unlike the one more that a list of offsets has."""
    return term.value >= WARP - 1 if isinstance(term, Const) else witness.is_fixed(term)


def words(name: str) -> set[str]:
    """`rows` and `planes` for `rows_planes` or `rowsPlanes`."""
    return {each.lower() for each in _WORD.findall(name)}


def listed(values: Inputs, names: Mapping[Term, str] | None = None) -> str:
    """Inputs as a message gives them."""
    return ", ".join(f"`{(names or {}).get(symbol) or _label(symbol)}` = {value:,}" for symbol, value in values.items())


def _label(symbol: Symbol) -> str:
    """A load's operand is an offset in bytes, which the user never wrote. A long call loses its arguments."""
    if symbol.base is None:
        return symbol.label if len(symbol.label) <= _LONGEST_CALL else re.sub(r"(?<=.)\((?!\)).*", "(…)", symbol.label)
    if len(symbol.label) <= _LONGEST_CALL and not symbol.is_loaded:
        return symbol.label
    return _label(symbol.base) + ("[…]" if symbol.step == "[]" else f".{symbol.name}")


class Evidence(NamedTuple):
    """What a project shows of the inputs that its host functions get."""

    model: Model
    search: Search
    has_other_callers: bool = False  # a function that other files could call is taken to be given anything

    def bears_out(
        self, host: Trace, numbers: Binding, claim: Term, given: Term, levels: int = _MOST_LEVELS
    ) -> bool | None:
        """Whether a claim has a witness in a function that leads to `host` and has no caller in sight.

        Only the calls of the instance that has these `numbers` count. None if some caller is out of sight, or what it
        passes cannot be followed.
        """
        if not (found := self.search(claim, given)):
            return found
        if not self._is_stored(host, claim, given):
            return False
        if not (host.function.name and levels and claim.has_symbols):
            return True
        callers = self.model.callers(host.function)
        if self.has_other_callers and not callers.is_complete:
            return True
        answers: set[bool | None] = {None} if callers.is_exported and not callers.calls else set()
        for call, caller, theirs in callers.of_instance(host, numbers):
            bind = _as_called(host, call, theirs)
            known = without_settled_choices(terms.all_of([bind(given), theirs(call.guard), theirs(call.checked)]))
            answers.add(self.bears_out(caller, theirs, bind(claim), known, levels - 1))
        return True if True in answers or not answers else None if None in answers else False

    def _is_stored(self, host: Trace, claim: Term, given: Term) -> bool:
        """False if a claim needs values in members that none of their class's functions gives them."""
        return all(
            {self.search(bind(claim), terms.all_of([bind(given), _when_stored(bind, writer)])) for bind, writer in own}
            != {False}
            for own in _as_stored(self.model, host, claim)
        )


def _as_called(callee: Trace, call: Invocation, numbers: Binding) -> Binding:
    return Binding(dict(zip(callee.parameters, map(numbers, call.passed), strict=False)))


def _when_stored(bind: Binding, writer: Trace) -> Term:
    """A function that returns early leaves a member as it was."""

    def is_new(value: Term) -> Term:
        if value.op == "select":
            test, yes, no = value.args
            return terms.any_of([terms.all_of([test, is_new(yes)]), terms.all_of([terms.negate(test), is_new(no)])])
        return terms.FALSE if isinstance(value, Symbol) and value.base is THIS else terms.TRUE

    return terms.all_of([writer.checked, terms.any_of([is_new(each) for each in bind.values.values()])])


def _as_stored(model: Model, host: Trace, term: Term) -> Iterator[list[tuple[Binding, Trace]]]:
    """For each object with members in a term: what each function of its class leaves in them."""
    parts = {each for symbol in term.symbols for each in symbol.wholes()}
    for whole, parameter in [(THIS, None), *zip(host.parameters, host.function.parameters, strict=True)]:
        members, found = {each for each in parts if each.base is whole and each.step.isidentifier()}, []
        for writer in model.writers(host.function, parameter, sorted(e.step for e in members)) if members else ():
            left = {each: terms.member(writer.this, each.step) for each in members}
            kept = {terms.UNSET, *(THIS.part(each.step) for each in members)}
            if stored := {each: value for each, value in left.items() if value not in kept}:
                found.append((Binding(dict[Term, Term](stored.items())), writer))
        yield found


def passed_numbers(
    model: Model, host: Trace, numbers: Binding, sizes: Sequence[Term], given: Term, levels: int = _MOST_LEVELS
) -> Iterator[list[int]]:
    """Some terms of a function's parameters, at each call that makes them constant and passes the tests on them."""
    symbols = terms.symbols_in(*sizes)
    if not (host.function.name and levels and all(each.root in host.parameters for each in symbols)):
        return
    own = terms.all_of([each for each in terms.conjuncts(given) if not each.symbols.isdisjoint(symbols)])
    for call, caller, theirs in model.callers(host.function).of_instance(host, numbers):
        bind = _as_called(host, call, theirs)
        passed, known = [*map(bind, sizes)], terms.all_of([bind(given), theirs(call.guard), theirs(call.checked)])
        if not all(isinstance(each, Const) for each in passed):
            yield from passed_numbers(model, caller, theirs, passed, known, levels - 1)
        elif bind(own) is terms.TRUE and known is not terms.FALSE and not is_contradiction(known):
            yield [each.key for each in passed]


def may_be_padded_by_its_callers(model: Model, host: Trace, buffer: Term, size: Term) -> bool:
    calls = model.callers(host.function).calls if host.function.name else []
    binds = [_as_called(host, call, Binding({})) for call, _ in calls]
    return bool(binds) and all(may_be_padded(bind(buffer), bind(size)) for bind in binds)


def may_be_padded_by_its_class(model: Model, host: Trace, buffer: Term, size: Term) -> bool:
    """Whether the function that stores a size allocates a buffer with a rounded one. `&member` is the member's term."""
    for bind, writer in chain.from_iterable(_as_stored(model, host, terms.tuple_of(buffer, size))):
        calls = ([each.term for each in call.site.arguments] for call in writer.of(Invocation))
        beside = (each for given in calls if bind(buffer) in given for each in given)
        if may_be_padded(bind(buffer), bind(size)) or _is_rounded(bind(size), beside):
            return True
    return False
