from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from cutlint.api import Clean, Finding, Outcome, Rule, Source
from cutlint.values import terms
from cutlint.values.witness import Inputs, value_at

from .workspaces import SIZE, Layout, Placement, is_decidable, layouts, sizes_where


class WorkspaceLayoutMismatch(Rule):
    """Functions that divide one workspace in different ways.

    A class with several components adds up their sizes in `get_workspace_size`, clears each share in
    `initialize_workspace`, and gives each component its pointer in `to_underlying_arguments`. If one of them rounds
    or orders the shares differently, a kernel uses memory that nothing cleared, or that lies past the allocation.

    ```cpp
    second = base + first_size;                                        // wrong, if the other functions round
    second = base + round_nearest(first_size, MinWorkspaceAlignment);  // right
    ```

    **Proves** (`warning`): for the sizes in the message, a component is cleared at one offset and used at another, or
    its share ends past the total. Offsets are compared by value, not by spelling. A total may be too large.

    **Assumes**: that a component may need any multiple of 4 bytes, that it gives the same size to all three functions,
    and that an alignment which the source leaves open is 16.

    **Reads names**: CUTLASS's `get_workspace_size`, `initialize_workspace` and `to_underlying_arguments`.

    **Cannot see**: functions under other names, overloaded, inherited or defined outside the class; components that
    are visited in a loop or a lambda; offsets that depend on a condition; and an overlap on which all functions agree.
    """

    id = "workspace-layout-mismatch"
    level = "warning"
    is_quick = True
    triggers = (SIZE.encode(),)

    def check(self, source: Source) -> Iterator[Outcome]:
        for layout in layouts(source):
            if layout.problem:
                yield self.undecided(layout.span, layout.problem)
            elif layout.placements:
                yield self._judge(layout)

    def _judge(self, layout: Layout) -> Outcome:
        """The first fault only: the later shares all move with it."""
        is_decided = True
        for first, second in combinations(layout.placements, 2):
            if first.size != second.size or first.function == second.function or first.offset == second.offset:
                continue
            if not is_decidable(first.offset, second.offset):
                is_decided = False
            elif sizes := sizes_where(terms.apply("!=", first.offset, second.offset), first.size):
                # The function that the total agrees with is taken to be right.
                parts = set(terms.subterms(layout.total))
                is_first_odd = second.offset in parts and first.offset not in parts
                return self._moved(first, second, sizes) if is_first_odd else self._moved(second, first, sizes)
        for placed in layout.placements:
            end = terms.apply("+", placed.offset, placed.size)
            if not is_decidable(end, layout.total):
                is_decided = False
            elif sizes := sizes_where(terms.apply(">", end, layout.total), placed.size):
                return self.finding(
                    layout.total_steps[placed.size],
                    f"`{SIZE}` leaves too little room for the share of `{placed.size.label}`",
                    label=f"the total is {value_at(layout.total, sizes)} bytes",
                    related=[(placed.step, f"in `{placed.function}` the share ends at byte {value_at(end, sizes)}")],
                    notes=[_assumed(sizes)],
                    help="count every component, with the rounding that its offset gets",
                )
        if is_decided:
            return Clean(layout.span)
        return self.undecided(layout.span, "an offset or the total depends on more than the components' sizes")

    def _moved(self, odd: Placement, other: Placement, sizes: Inputs) -> Finding:
        return self.finding(
            odd.step,
            f"`{odd.function}` and `{other.function}` put the workspace of `{odd.size.label}` at different offsets",
            label=f"at byte {value_at(odd.offset, sizes)} here",
            related=[(other.step, f"at byte {value_at(other.offset, sizes)} here")],
            notes=[_assumed(sizes)],
            help="use the same order and rounding in both",
        )


def _assumed(sizes: Inputs) -> str:
    needs = [f"`{size.label}` needs {count} bytes" for size, count in sizes.items() if size.is_a("workspace size")]
    return f"assuming that {' and '.join(needs)}"
