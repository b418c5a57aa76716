"""The limit on shared memory: 48 KiB, or what the host has opted in to for that instance."""

from __future__ import annotations

from collections.abc import Iterator

from cutlint.flow.effects import Invocation
from cutlint.kernel import inputs
from cutlint.kernel.effects import Launch, Operand, OptIn
from cutlint.kernel.magnitudes import Excess
from cutlint.values import ranges, terms, witness
from cutlint.values.terms import FALSE, TRUE, ZERO, Const, Term

from .breaches import Attempt, Breach, Doubt, Judgement

_USUAL_LIMIT = 48 * 1024
_FOLLOWED = ("cudaOccupancy", "cudaFuncGet", "cudaFuncSet", "cudaLaunch", "launch_kernel_on_cluster")
_OPT_IN = "call `cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)` before each launch"


def judge(attempt: Attempt) -> Iterator[Judgement]:
    given = attempt.launch.shared_memory
    if given is None or attempt.setting.bound(given.term) is ZERO:
        return
    earlier = attempt.launched.trace.effects[: attempt.launch.order]
    made = [each for each in earlier if isinstance(each, OptIn) and _condition(attempt, each) is not FALSE]
    own = [each for each in made if _may_be_the_same(attempt, each.kernel)]
    if not own:
        yield _with_no_opt_in(attempt, given, made)
    elif len(own) == 1 or _condition(attempt, own[-1]) is TRUE:
        yield _with_an_opt_in(attempt, given, own[-1])
    else:
        yield Doubt("it is not known which of several opt-ins holds")


def _with_an_opt_in(attempt: Attempt, given: Operand, opt_in: OptIn) -> Judgement:
    found = _below_the_opt_in(attempt, given, opt_in) or _past_the_opt_in(attempt, given, opt_in)
    is_sure = attempt.setting.bound(opt_in.kernel) is attempt.setting.bound(attempt.launch.named)
    is_needed = attempt.setting.range(given.term, trusted_bits=0).high > _USUAL_LIMIT
    is_open = isinstance(found, Breach) or (found is None and is_needed and opt_in.kernel.op != "function")
    return Doubt("the opt-in may be for another instance") if is_open and not is_sure else found


def _condition(attempt: Attempt, opt_in: OptIn) -> Term:
    """What has to hold at the launch for an opt-in to have been made."""
    path = attempt.launch.path
    tests = [path.decide(part) for step in opt_in.path.steps() for part in terms.conjuncts(step.condition)]
    return attempt.setting.bound(terms.all_of(tests))


def _may_be_the_same(attempt: Attempt, other: Term) -> bool:
    own = attempt.launch.named
    if own.op != "function" or other.op != "function":
        return other.op != "select" or any(_may_be_the_same(attempt, each) for each in other.args[1:])
    listed = [[*map(attempt.setting.bound, each.args[0].args)] if each.args else [] for each in (own, other)]
    differ = any(a is not b and not a.has_symbols and not b.has_symbols for a, b in zip(*listed, strict=False))
    return own.key.name == other.key.name and not differ


def _static(attempt: Attempt) -> int:
    """The least that the kernel's own variables take. nvcc leaves out those that nothing uses."""
    launched = attempt.launched._replace(numbers=[attempt.numbers])
    found = []
    for kernel in attempt.model.started_by([launched]):
        for case in kernel.cases[:1]:
            sizes = [case.bind(each) for each in kernel.shared_sizes(case)]
            found.append(sum(each.value for each in sizes if isinstance(each, Const)))
    return min(found, default=0)


def _with_no_opt_in(attempt: Attempt, given: Operand, others: list[OptIn]) -> Judgement:
    is_bounded = attempt.setting.range(given.term, trusted_bits=0).is_finite
    static = _static(attempt) if is_bounded else 0
    found = attempt.past(given.term, _USUAL_LIMIT - static, "the size of the shared memory")
    if isinstance(found, Doubt) and found.needs_callers and not others:
        return _unlike_its_siblings(attempt, given) or found
    if not isinstance(found, Excess):
        return found
    if _may_opt_in_unseen(attempt):
        return Doubt("the opt-in to more than 48 KiB may be made elsewhere")
    return Breach(
        given,
        f"{_asked(attempt, given, found, static)}, and this kernel has not opted in to more than 48 KiB",
        _OPT_IN,
        not found.values,
        [(each.span, "this opts in another kernel, or another instance") for each in others[:2]],
    )


def _unlike_its_siblings(attempt: Attempt, given: Operand) -> Breach | None:
    """The size is not known, but another function of the file opts in for the same kernel and the same size."""
    kernel, alone = attempt.launch.named, attempt.model.trace(attempt.launched.trace.function, "host")
    written = [each.shared_memory for each in alone.effects if isinstance(each, Launch) and each.shared_memory]
    sizes = [each.term for each in written if each.span == given.span and witness.is_fixed(each.term)]
    if kernel.op != "function" or not sizes:
        return None
    size = terms.spelled(sizes[0], 4)
    alike = [each for each in attempt.model.opt_ins if each.kernel.op == "function" and not _is_by_size(each)]
    alike = [
        each for each in alike if (each.kernel.key.name, terms.spelled(each.size.term, 4)) == (kernel.key.name, size)
    ]
    if not alike or _may_opt_in_unseen(attempt):
        return None
    message = f"this launch has no opt-in for `{size}` bytes of shared memory, as another of the same kernel has"
    return Breach(given, message, _OPT_IN, False, [(alike[0].span, "the other launch's opt-in")])


def _is_by_size(opt_in: OptIn) -> bool:
    return any(opt_in.size.term in each.args for each in opt_in.path.known)


def _asked(attempt: Attempt, given: Operand, found: Excess, static: int) -> str:
    beside = f", beside {static:,} of static" if static else ""
    size = found.of(attempt.setting.bound(given.term))
    return f"the launch asks for {size:,} bytes of shared memory{found.when}{beside}"


def _may_opt_in_unseen(attempt: Attempt) -> bool:
    launch = attempt.launch
    calls = [each for each in attempt.launched.trace.of(Invocation) if each.order < launch.order]
    unseen = [each.site for each in calls if not each.entered and not each.site.name.startswith(_FOLLOWED)]
    is_handed_on = any(each.term is launch.named for site in unseen for each in site.arguments)
    return launch.kernel is None or is_handed_on or attempt.model.may_opt_in_elsewhere(attempt.launched)


def _past_the_opt_in(attempt: Attempt, given: Operand, opt_in: OptIn) -> Judgement:
    asked, allowed = attempt.setting.bound(given.term), attempt.setting.bound(opt_in.size.term)
    related = [(opt_in.size.span, "the opt-in")]
    if isinstance(allowed, Const):
        found = attempt.past(asked, allowed.value, "the size of the shared memory")
        if not isinstance(found, Excess):
            return found
        message = f"{_asked(attempt, given, found, 0)}, and the kernel has opted in to {allowed.value:,}"
        return Breach(given, message, "opt in to the size that is launched", not found.values, related)
    if asked is allowed:
        return None
    claim = terms.apply("&&", terms.apply(">", asked, allowed), _condition(attempt, opt_in))
    is_known = all(map(witness.is_input, claim.symbols)) and allowed.symbols <= asked.symbols
    small = witness.find_for_any_constants(claim, terms.all_of(attempt.setting.given)) if is_known else None
    if small is None:
        return None if is_known else Doubt("the size of the opt-in is not known", witness.is_fixed(claim))
    asks = _asked(attempt, given, Excess(small.inputs, {}), 0)
    message = f"{asks}, and the kernel has opted in to {small.of(allowed):,}"
    return Breach(given, message, "opt in to the size that is launched", False, related)


def _below_the_opt_in(attempt: Attempt, given: Operand, opt_in: OptIn) -> Judgement:
    """An opt-in that is made only from some size on may forget the static variables."""
    asked = attempt.setting.bound(given.term)
    tests = [each for each in terms.conjuncts(_condition(attempt, opt_in)) if each.op in inputs.ORDERINGS]
    tests = [each for each in tests if asked in each.args and any(isinstance(side, Const) for side in each.args)]
    if not tests:
        return None
    if witness.is_fixed(asked):
        return Doubt("the size of the shared memory depends on a constant that is not known", needs_callers=True)
    static = _static(attempt)
    skipped = ranges.range_of(asked, terms.negate(tests[0]))
    if skipped.high + static <= _USUAL_LIMIT:
        return None
    found = attempt.setting.excess(asked, _USUAL_LIMIT - static)
    if found is None or found.of(tests[0]) != 0:
        return None if found else Doubt("no input was found that needs the opt-in and does not get it")
    message = f"{_asked(attempt, given, found, static)}: that is past 48 KiB, and the opt-in is skipped"
    related = [(opt_in.span, "not made for this size")]
    return Breach(given, message, "opt in whatever the size", False, related, found.notes)
