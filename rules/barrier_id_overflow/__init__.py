from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Finding, Kernel, Outcome, Rule, Source, Span
from cutlint.flow import tree
from cutlint.flow.effects import GUESSED
from cutlint.kernel import barriers
from cutlint.kernel.barriers import HARDWARE_BARRIERS, Reserved, Use
from cutlint.kernel.instances import Case
from cutlint.kernel.topics import NAMED_BARRIERS
from cutlint.values import terms, witness
from cutlint.values.provenance import dependencies
from cutlint.values.terms import Const

from ..verdicts import Verdict, by_kernel, worst
from .overflows import Overflow, is_in_range, overflow


class BarrierIdOverflow(Rule):
    """A named-barrier id that is past 15 once CUTLASS's reserved offset is added.

    A thread block has 16 hardware barriers. The integer overloads of `NamedBarrier` add the number that CUTLASS
    reserves (5 from 3.4, 6 from 3.5.1, 8 from 3.9), and the GPU takes the sum modulo 16 without an error. Unrelated
    warps then release each other early, or the kernel hangs.

    ```cpp
    cutlass::arch::NamedBarrier::sync(256, 10);  // wrong: 10 + 8 = 18, which is barrier 2
    cutlass::arch::NamedBarrier::sync(256, 2);   // right
    ```

    **Proves** (`error`): an id of 16 or more reaches `bar` or `barrier` in PTX, directly or through CUTLASS's classes
    or your own functions, classes, lambdas, macros and template arguments. The offset comes from the CUTLASS in use, so
    another `--cutlass` shows what an upgrade would break. An index counts only with values that the source proves: a
    loop's bounds, the kernel's launch, a role's own tests, or the smallest value that it can have. Launch bounds are
    only a maximum: they can clear a site, but not convict it.

    **Assumes** (`warning`): the offset 8, when no CUTLASS headers are found; that a template argument or `#if` picks
    the arm that overflows. It always assumes that the threads for which a branch was written exist, and that a branch
    which says nothing about the id can be taken.

    **Cannot see**: ids that come from memory, or from a template argument that nothing in the project binds (these
    sites are undecided); wrappers that are called through a pointer.
    """

    id = "barrier-id-overflow"

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_kernel(self, source, NAMED_BARRIERS, self._verdicts)

    def _verdicts(self, kernel: Kernel, source: Source) -> Iterator[tuple[Span, Verdict]]:
        for use in barriers.uses(kernel, source):
            if use.site.source is source and (kernel.is_kernel or not use.is_forwarded):
                yield use.site, self._judge(use, kernel)

    def _judge(self, use: Use, kernel: Kernel) -> Verdict:
        if isinstance(use.barrier, Const) and use.barrier.value in range(HARDWARE_BARRIERS):
            return None
        guard = terms.all_of([use.effect.guard, use.effect.checked])
        limits = [each.last for each in terms.symbols_in(use.barrier) if each.last]
        cases = kernel.cases_for(use.effect, [use.barrier, barriers.relevant(guard, use.barrier), *limits])
        verdict = worst(self._judge_case(use, case.bind(guard), case) for case in cases)
        if verdict is None and kernel.omission and not all(map(_is_numbers_and_threads, (use.barrier, *limits))):
            return self.undecided(use.argument, f"the id depends on template arguments, and {kernel.omission}")
        return verdict

    def _judge_case(self, use: Use, guard: terms.Term, case: Case) -> Verdict:
        barrier = case.bind(use.barrier)
        if is_in_range(barrier, guard, case):
            return None
        found = overflow(barrier, guard, case)
        if found and use.effect.is_guess:
            return self.undecided(use.argument, f"{GUESSED}, and one of them overflows")
        if found and (computed := _left_to_a_compiler(found)):
            return self.undecided(use.argument, f"the id depends on {barriers.depends_on(computed)}")
        if found:
            return self._report(use, found)
        if (
            case.block.source == "launch"
            and all(each.origin == "thread" for each in barrier.symbols)
            and barrier.varies
        ):
            return self.undecided(use.argument, "the id is out of range for some threads, which may not get here")
        reason = f"the id depends on {barriers.depends_on(barrier)}" if barrier.has_symbols else "the id is negative"
        return self.undecided(use.argument, reason)

    def _report(self, use: Use, found: Overflow) -> Finding:
        reserved, offset = barriers.reserved(use.site.source), use.offset
        own, wrapped = found.hardware - offset, found.hardware % HARDWARE_BARRIERS
        or_more = " or more" if found.is_least else ""
        subject = f"barrier id {own}{or_more} becomes" if offset else "this is"
        message = f"{subject} hardware barrier {found.hardware}{or_more}, but only 0-15 exist"
        is_reserved = 0 < offset == reserved.offset
        assumed = _assumptions(found)
        if reserved.is_assumed and (is_reserved or (use.written is None and _adds_the_offset(use))):
            assumed.append("CUTLASS reserves 8, as it does from 3.9 (no headers were found: pass --cutlass)")
        added = f"reserved by {reserved.release}" if is_reserved else "added on the way"
        return self.finding(
            use.argument,
            message + "".join(f", assuming that {each}" for each in assumed),
            label=f"{own} + {offset} {added} = {found.hardware}" if offset else "",
            level="warning" if assumed else "error",
            related=_related(use),
            notes=[*_choices(found), f"the GPU wraps {found.hardware} to {wrapped}, which {_user(wrapped, reserved)}"],
            help=f"use an id from 0 to {HARDWARE_BARRIERS - 1 - offset}" if offset < HARDWARE_BARRIERS else "",
            formerly=use.former_places,
            cause=_cause(use),
        )


def _cause(use: Use) -> Span | None:
    """The constant or the variable that the id is taken from. CUTLASS's offset is nobody's mistake."""
    named = [each.declaration.span for each in use.names]
    spans = [*named, *use.effect.barrier.value.origin.definitions]
    return next((each for each in spans if use.site.source.is_cutlass or not each.source.is_cutlass), None)


def _is_numbers_and_threads(term: terms.Term) -> bool:
    return all(each.origin != "template" for each in term.symbols)


def _adds_the_offset(use: Use) -> bool:
    return any(each.declaration.name == "FirstUserBarrier" for each in use.names)


def _left_to_a_compiler(found: Overflow) -> terms.Symbol | None:
    """A constant that picks the arm, and that is no switch of the user's: the source fixes it, but not for cutlint."""
    constants = (each for each in terms.symbols_in(*found.conditions) if each.origin == "template")
    return next((each for each in constants if not _has_a_parameter(each)), None)


def _has_a_parameter(constant: terms.Symbol) -> bool:
    return any(isinstance(each.key, tree.Parameter) for each in dependencies(constant))


def _assumptions(found: Overflow) -> list[str]:
    switches = [each for each in terms.symbols_in(*found.conditions) if witness.is_fixed(each)]
    return [f"`{symbol.label}` selects this id" for symbol in switches[:1]]


def _related(use: Use) -> list[tuple[Span, str]]:
    """Where the id is defined, the instruction that a project's own wrapper leads to, and the calls from the kernel."""
    effect = use.effect
    found = [(span, "the id comes from here") for span in effect.barrier.value.origin.definitions]
    if not use.site.contains(effect.span):
        found.append((effect.span, "the id reaches the hardware here"))
    outer = effect.calls[: effect.calls.index(use.site)] if use.site in effect.calls else []
    found += [(call, "called from here") for call in outer[-2:]]
    return [(span, label) for span, label in found if not span.source.is_cutlass and not use.argument.contains(span)]


def _choices(found: Overflow) -> list[str]:
    return [
        f"this happens in round {value + 1} of the loop over `{symbol.label}`"
        if symbol.origin == "iteration"
        else f"this happens when {symbol.label} is {value}"
        for symbol, value in found.choices.items()
    ]


def _user(hardware: int, reserved: Reserved) -> str:
    if hardware in reserved.names:
        return f"CUTLASS uses as {reserved.names[hardware]}"
    return "other code may use" if hardware else "`__syncthreads()` uses"
