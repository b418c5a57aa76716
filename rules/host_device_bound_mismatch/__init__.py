from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source
from cutlint.cuda.launches import launches
from cutlint.cuda.mismatches import Comparison, Mismatch

from . import grid_coverage, shared_memory, stored_bounds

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
    - a launch grid, and the extent that the kernel checks its index against;
    - the dynamic shared memory of a launch, and the addresses that the kernel forms.

    ```cpp
    scale<<<n / 256, 256>>>(x, n);          // wrong: the kernel checks `i < n`, but no thread gets the last n % 256
    scale<<<(n + 255) / 256, 256>>>(x, n);  // right
    ```

    **Proves** (`error`): for the inputs that the finding gives, the source's own expressions give the two numbers in
    it. The inputs pass the checks that the host function makes of them.

    **Assumes** (`warning`): the values named for template arguments that nothing binds, where the mismatch shows under
    each of four settings; that a size which comes from code that cannot be followed can be any; or that a host list and
    a device list hold the same problems. It always assumes that the host function can be called with any small positive
    input, and that two accessors of one list agree.

    **Cannot see**: mismatches that need an input of zero or a large one, because it only searches small inputs, and
    finding none is no proof; preconditions that callers check; kernels that are defined in another source file; grids
    whose kernel reads `gridDim`; checks and layouts in a function of another file; launches through
    `cutlass::kernel_launch`.
    """

    id = "host-device-bound-mismatch"
    triggers = (b"_DEVICE", b"__device__", b"__global__", b"<<<", b"cudaLaunch")

    def check(self, source: Source) -> Iterator[Outcome]:
        reported = set()
        for comparison in _comparisons(source):
            if comparison.mismatch is None:
                yield (
                    self.undecided(comparison.site, comparison.reason) if comparison.reason else Clean(comparison.site)
                )
            elif (key := (comparison.mismatch.kind, comparison.mismatch.link)) not in reported:
                reported.add(key)
                yield self._report(comparison, comparison.mismatch)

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
            message.format(**numbers) + (f", assuming {assumed}" if assumed else ""),
            label=main[1],
            level="warning" if assumed else "error",
            related=places,
            notes=[f"with {inputs}" if inputs else "with every input"],
            help=advice,
        )


def _comparisons(source: Source) -> Iterator[Comparison]:
    yield from stored_bounds.compare_members(source)
    for launch in launches(source):
        yield from stored_bounds.compare_arguments(launch)
        yield from grid_coverage.compare(launch)
        yield from shared_memory.compare(launch)
