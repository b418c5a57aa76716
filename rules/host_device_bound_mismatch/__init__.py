from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from cutlint.api import Finding, Outcome, Rule, Source, Span
from cutlint.flow import library
from cutlint.flow.effects import Operation, Unknown
from cutlint.flow.evaluator import Trace
from cutlint.kernel import launches
from cutlint.kernel.effects import Launch
from cutlint.kernel.generalise import spread
from cutlint.kernel.hosts import Launched
from cutlint.kernel.model import Model, model_of
from cutlint.values import terms, witness
from cutlint.values.terms import Symbol, Term

from ..verdicts import Verdict, by_site
from . import grid_coverage, shared_memory, stored_bounds, surplus_threads
from .mismatches import ORDERINGS, Comparison, Mismatch, Started

_MOST_CASES = 6  # of one launch, with different numbers
# For each kind: the message, the labels of the host's side, the device's side and their link, and the advice.
_WORDING = {
    "count": (
        "the device drops work past the host's count of {provided}, but its own count is {needed}",
        ("the host counts {provided}", "the device counts {needed}", "work past the host's count is dropped here"),
        "compute both counts with one function",
    ),
    "grid": (
        "the grid covers {provided} of the {needed} that the kernel checks against",
        ("this grid covers {provided}", "the kernel expects to reach {needed}", "launched here"),
        "round the grid up, with the size that one block of the kernel covers",
    ),
    "surplus": (
        "the grid is rounded up from {provided} to {needed}, but the kernel never checks its index",
        ("this grid covers {needed}", "the threads past {provided} get here too", "launched here"),
        "return from the kernel if the index is past the end",
    ),
    "memory": (
        "the launch provides {provided} bytes of shared memory, but the kernel uses at least {needed}",
        ("the host provides {provided} bytes", "this ends at byte {needed}", "launched here"),
        "compute the size with the kernel's own layout",
    ),
}


class HostDeviceBoundMismatch(Rule):
    """The host computes a bound that the device's own arithmetic can exceed.

    Two formulas for one quantity agree on round test shapes and part on others. The device then skips tiles or
    writes past its shared memory, and nothing reports it. The rule compares three pairs:

    - a count that the host stores and the device stops at, and the device's own count of the same work;
    - a launch grid or a kernel class's `get_grid_shape`, and the extent that the kernel checks its index against, or
      a grid that is rounded up, and a kernel that stores without a check;
    - the dynamic shared memory of a launch, and the addresses that the kernel forms.

    ```cpp
    scale<<<n / 256, 256>>>(x, n);          // wrong: the kernel checks `i < n`, but no thread gets the last n % 256
    scale<<<(n + 255) / 256, 256>>>(x, n);  // right
    ```

    **Proves** (`error`): for the inputs that the finding gives, the source's own expressions give the two numbers in
    it. The inputs pass the checks that the host function makes of them. If a function that launches too small a grid
    has callers in its file or in those that include it, one of them can pass such inputs. No work counts as dropped
    where the other blocks take another role, other code takes the remainder, or a guard is only too lax (`i > n`).

    **Assumes** (`warning`): the values named for template arguments that nothing binds, where the mismatch shows under
    each of four settings; that a size which comes from code that cannot be followed can be any; that a function has
    other callers than those that are seen to pass good sizes; that the callers of one which is `extern "C"`, or which a
    header declares for other source files, can pass any size; that a buffer is not padded; or that a host list and a
    device list hold the same problems. It always assumes that any other host function with no caller in sight can be
    given any small positive input, and that two accessors of one list agree.

    **Reads names**: CUTLASS's `get_grid_shape` and `get_block_shape`. A function that is not followed may reject its
    arguments if it is named with `check`, `valid`, `verify`, `require` or `ensure`, and may round if it is named with
    `round`, `align`, `pad`, `ceil` or `div`. Both leave a site undecided.

    **Cannot see**: mismatches that need an input of zero or a large one, because it only searches small inputs, and
    finding none is no proof; callers in other languages or files; kernels whose definition the launching file does not
    include (these launches are undecided); grids whose kernel strides by `gridDim`.
    """

    id = "host-device-bound-mismatch"

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_site(self, source, launches.WORDS, self._verdicts(source))

    def _verdicts(self, source: Source) -> Iterator[tuple[Span, Verdict]]:
        reported = set()
        for comparison in _comparisons(source):
            site, mismatch, reason = comparison
            if mismatch is None:
                yield site, self.undecided(site, reason) if reason else None
            elif (
                cause := (mismatch.kind, mismatch.link if mismatch.kind == "count" else mismatch.host)
            ) not in reported:
                reported.add(cause)
                yield site, self._report(comparison, mismatch)

    def _report(self, comparison: Comparison, mismatch: Mismatch) -> Finding:
        message, labels, advice = _WORDING[mismatch.kind]
        numbers = {"provided": mismatch.provided, "needed": mismatch.needed}
        places = [
            (span, label.format(**numbers))
            for span, label in zip((mismatch.host, mismatch.device, mismatch.link), labels, strict=True)
        ]
        main = places[0] if mismatch.host.source is comparison.site.source else (comparison.site, places[2][1])
        constants = ", ".join(
            f"{symbol.label} = {value}"
            for symbol, value in mismatch.witness.assumed.items()
            if symbol.origin == "template" or "::value" not in symbol.label
        )
        assumed = " and ".join(filter(None, [constants, mismatch.assumption]))
        inputs = ", ".join(f"{symbol.label} = {value}" for symbol, value in mismatch.witness.inputs.items())
        return self.finding(
            main[0],
            "for some inputs, " * bool(inputs) + message.format(**numbers) + f", assuming {assumed}" * bool(assumed),
            label=main[1],
            level="warning" if assumed else "error",
            related=places,
            notes=[f"for example with {inputs}" if inputs else "with every input"],
            help=advice,
            formerly=[comparison.site, mismatch.host, mismatch.link, mismatch.maker or mismatch.host],
        )


def _comparisons(source: Source) -> Iterator[Comparison]:
    yield from stored_bounds.compare_members(source)
    model, wanted = model_of(source), []
    every = model.launched(partial(_needs_callers, model))
    bound = {each.launch.span for each in every if each.launch.kernel}  # a wrapper's, by its callers
    for launched in every:
        launch = launched.launch
        if launch.kernel is None and launch.span.source is source and launch.span not in bound:
            yield Comparison(_site(launch, source), reason=f"the definition of the kernel `{launch.name}` is not known")
        elif launch.kernel and _has_a_bound(launch):
            wanted.append(launched)
        elif launch.kernel:
            yield _by_the_host_alone(launch, _site(launch, source))
    for site, starts in _by_site(wanted, source).items():
        distinct = {_numbers(each): each for each in starts if each.is_likely} or {None: starts[0]}
        for started in spread(list(distinct.values()), _MOST_CASES):
            yield from _of_launch(started, site)
    implied = [each for each in model.implied_launches if each.launch.kernel and _is_rounded(each.launch)]
    for starts in _by_site(implied, source).values():
        yield from grid_coverage.compare(starts[0])


def _by_site(launched: list[Launched], source: Source) -> dict[Span, list[Started]]:
    hosts = {each.launch: each.trace for each in launched}
    found: dict[Span, list[Started]] = {}
    for kernel in model_of(source).started_by(launched):
        for case in kernel.cases:
            if launch := case.launch:
                started = Started(launch, hosts[launch], kernel.traces[0], case, source)
                found.setdefault(_site(launch, source), []).append(started)
    return found


def _site(launch: Launch, source: Source) -> Span:
    return next((each for each in (launch.grid.span, *reversed(launch.calls)) if each.source is source), launch.span)


def _has_a_bound(launch: Launch) -> bool:
    """Whether the host rounds something, or sizes shared memory. If not, the kernel need not be run."""
    has_memory = launch.kernel is not None and b"extern" in launch.kernel.candidate.function.span.source.raw
    return (has_memory and not _unknown_size(launch)) or _is_rounded(launch)


def _needs_callers(model: Model, launched: Launched) -> bool:
    """Whether the template arguments of the function that launches can change a bound, or a verdict on one."""
    launch = launched.launch
    sizes = [each.term for each in (launch.grid, launch.block, launch.shared_memory) if each]
    origins = {each.origin for each in terms.symbols_in(*sizes, *_counts(launch))}
    has_open_call = any(isinstance(each, Unknown) and each.is_dependent for each in launched.trace.effects)
    if (
        launch.kernel is None
        or _unknown_size(launch)
        or "template" in origins
        or (has_open_call and "unknown" in origins)
    ):
        return True
    kernels = model.started_by([launched]) if _has_a_bound(launch) else []
    if any(_hides_its_bound(each.traces[0]) for each in kernels):
        return True
    return bool(kernels) and _is_in_doubt(launched, model.source)


def _is_in_doubt(launched: Launched, source: Source) -> bool:
    """Whether a launch is undecided as it stands. The cause may lie in a branch that an instance leaves out."""
    return any(
        each.reason for site, starts in _by_site([launched], source).items() for each in _of_launch(starts[0], site)
    )


def _hides_its_bound(kernel: Trace) -> bool:
    """Whether a kernel leaves the test of its index, or its use of dynamic shared memory, to its template arguments."""
    tests = [each for each in kernel.effects if isinstance(each, Operation) and each.op in ORDERINGS]
    sides = [terms.tuple_of(each.left, each.right) for each in tests]
    by_block = [each for each in sides if not terms.dependencies(each).isdisjoint(library.BLOCK.values())]
    is_dependent = any(each.origin == "template" for value in by_block for each in terms.dependencies(value))
    return not by_block or is_dependent or b"extern" in kernel.function.span.source.raw


def _counts(launch: Launch) -> list[Term]:
    return [launch.grid.term, *(each.term for each in launch.arguments if each.value.type.op == "integer")]


def _is_rounded(launch: Launch) -> bool:
    return any(part.op in ("/", ">>") and part.symbols for part in terms.subterms(*_counts(launch)))


def _unknown_size(launch: Launch) -> Symbol | None:
    size = launch.shared_memory.term if launch.shared_memory else terms.ZERO
    is_opaque = isinstance(size, Symbol) and not witness.is_input(size) and not size.is_a("sizeof")
    is_class = isinstance(size, Symbol) and size.is_a("sizeof") and size.origin != "template"
    return size if isinstance(size, Symbol) and (is_opaque or is_class) else None


def _by_the_host_alone(launch: Launch, site: Span) -> Comparison:
    size = _unknown_size(launch)
    return Comparison(site, reason=f"the size of shared memory depends on `{size.label}`" if size else "")


def _numbers(started: Started) -> object:
    launch = started.launch
    settings = [each.term for each in (launch.grid, launch.block, launch.shared_memory) if each]
    return started.kernel, *map(started.case.on_host, settings)


def _of_launch(started: Started, site: Span) -> list[Comparison]:
    found = [
        *stored_bounds.compare_arguments(started),
        *grid_coverage.compare(started),
        *surplus_threads.compare(started),
        *shared_memory.compare(started),
    ]
    return found or [Comparison(site)]
