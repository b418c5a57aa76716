from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Finding, Outcome, Rule, Source, Span

from ..verdicts import Verdict, by_launch
from .comparisons import comparisons
from .mismatches import Comparison, Mismatch

# For each kind: the message, the labels of the host's side, the device's side and their link, and the advice.
_WORDING = {
    "count": (
        "the device drops work past the host's count of {provided}, but its own count is {needed}",
        ("the host counts {provided}", "the device counts {needed}", "work past the host's count is dropped here"),
        "compute both counts with one function",
    ),
    "grid": (
        "the grid covers {provided} of the {needed} that the kernel checks against{remark}",
        ("this grid covers {provided}", "the kernel expects to reach {needed}", "launched here"),
        "round the grid up, with the size that one block of the kernel covers",
    ),
    "block": (
        "the block covers {provided} of the {needed} that the kernel checks against",
        ("this block covers {provided}", "the kernel expects to reach {needed}", "launched here"),
        "let each thread loop in steps of `blockDim`, or give the block a thread for each",
    ),
    "surplus": (
        "the grid is rounded up from {provided} to {needed} elements, but the kernel never checks its index",
        ("this grid covers {needed}", "threads past the end get here too", "launched here"),
        "return from the kernel if the index is past the end",
    ),
    "memory": (
        "the launch provides {provided} byte{s} of shared memory, but the kernel uses at least {needed}",
        ("the host provides {provided} byte{s}", "this ends at byte {needed}", "launched here"),
        "compute the size with the kernel's own layout",
    ),
    "array": (
        "{who} element {needed:,} of {array}, which has {provided:,}",
        ("the block is sized here", "this is outside {array}", "launched here"),
        "size the array and the block with one constant, or check the index",
    ),
}


class HostDeviceBoundMismatch(Rule):
    """The host computes a bound that the device's own arithmetic can exceed.

    Two formulas for one quantity agree on round test shapes and part on others. The device then skips tiles or
    writes past its shared memory, and nothing reports it. The rule compares five pairs:

    - a count that the host stores and the device stops at, and the device's own count of the same work;
    - a launch grid or a kernel class's `get_grid_shape`, and the extent that the kernel checks its index against, or
      a grid that is rounded up, and a kernel that stores without a check;
    - a block that is rounded down or smaller than a check admits, and the extent that each thread checks its own index
      against, where no loop takes the rest. One that a `min` caps is undecided;
    - the dynamic shared memory of a launch, and the addresses that the kernel forms;
    - a function's `__shared__` array, and the indices that the launch's threads form. Where a check or a `min` caps the
      block or a loop, or a caller passes the block's size as a number, they are tried at that size.

    ```cpp
    scale<<<n / 256, 256>>>(x, n);          // wrong: the kernel checks `i < n`, but no thread gets the last n % 256
    scale<<<(n + 255) / 256, 256>>>(x, n);  // right
    ```

    **Proves** (`error`): for the inputs that the finding gives, the source's own expressions give the two numbers in
    it. The inputs pass the checks that the host function makes of them, and an enum whose values are all above 1 has
    one of those. If a function that provides too little has callers in its file or in those that include it, one of
    them can pass such inputs. If they are members, a constructor or a method of their class can store them. No work
    counts as dropped where tiles overlap and the last one reaches it, the other blocks take another role, other code
    takes the remainder, the indices that are missed store nothing, as at the tip of a triangle, or a guard is only too
    lax (`i > n`).

    **Assumes** (`warning`): the values named for template arguments that nothing binds, where the mismatch shows under
    each of four settings; that a size which comes from code that cannot be followed can be any; that a function which
    other files could call has other callers than those that are seen to pass good sizes; that the callers of one which
    is `extern "C"`, or which a header declares for other source files, can pass any size; that a buffer is not padded,
    unless its class, the function that launches or all its callers allocate it with a rounded size, with a pitch, with
    slack or with a constant, or that function compares a size with whole blocks; that a store which is made on purpose
    at `i == n` is needed for every `n`; that a block of a fixed size is meant to cover all that a check admits;
    that a value which is read outside an array is used; or that a host list and a device list hold the same problems.
    It always assumes that any other host function with no caller in sight can be given any small positive input, and
    that two accessors of one list agree.

    **Reads names**: CUTLASS's `get_grid_shape` and `get_block_shape`. A function that is not followed may reject its
    arguments if it is named with `check`, `valid`, `verify`, `require` or `ensure`, and may round if it is named with
    `round`, `align`, `pad`, `ceil`, `div`, `pow` or `exp2`. A container may be padded by a `resize` to a rounded size,
    or by `push_back`, `emplace_back` or `insert` under a test of a remainder. Of PyTorch: `numel()` is a multiple of
    each `size`, `view`, `reshape` and `unflatten` may reject the grid's divisor, and `scalar_t` is a template's type.
    It may end the program if it is named with `abort`, `die`, `error`, `exit`, `fail`, `fatal`, `panic`, `raise` or
    `throw`, or if it is defined elsewhere and is handed a string, unless that is one of C's printing functions. So may
    a method of a class with such a name, a map's `at`, and a `goto`. Each leaves a site undecided.

    **Cannot see**: mismatches that need an input of zero or a large one, because it only searches small inputs, and
    finding none is no proof; callers in other languages or files; kernels whose definition the launching file does not
    include (these launches are undecided); grids whose kernel strides by `gridDim`; the later trips of a loop over
    shared memory, if its bound is an input that nothing caps and that the memory's size does not depend on, unless 1 is
    already too much. In a static array: indices that come from data, a loop's trips between the first and the last, its
    last if it can be left early, and members that are arrays.
    """

    id = "host-device-bound-mismatch"

    def check(self, source: Source) -> Iterator[Outcome]:
        return by_launch(self, source, self._verdicts(source))

    def _verdicts(self, source: Source) -> Iterator[tuple[Span, Verdict]]:
        reported = set()
        for comparison in comparisons(source):
            site, mismatch, reason = comparison
            if mismatch is None:
                yield site, self.undecided(site, reason) if reason else None
            elif mismatch.cause not in reported:
                reported.add(mismatch.cause)
                yield site, self._report(comparison, mismatch)

    def _report(self, comparison: Comparison, mismatch: Mismatch) -> Finding:
        message, labels, advice = _WORDING[mismatch.kind]
        numbers = {"remark": "", "provided": mismatch.provided, "needed": mismatch.needed, **mismatch.words}
        numbers["s"] = "s" * (mismatch.provided != 1)
        places = [
            (span, label.format(**numbers))
            for span, label in zip((mismatch.host, mismatch.device, mismatch.link), labels, strict=True)
        ]
        main = places[mismatch.kind == "array"]
        main = main if main[0].source is comparison.site.source else (comparison.site, places[2][1])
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
