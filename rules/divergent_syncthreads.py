from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Finding, Outcome, Rule, Source
from cutlint.cuda import block_syncs, participants
from cutlint.cuda.block_syncs import Split
from cutlint.cxx.frames import Expression
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node


class DivergentSyncthreads(Rule):
    """A `__syncthreads()` that only one role of the block reaches.

    The barrier waits for every warp that has not exited (PTX ISA, the instructions `barrier` and `exit`). In one role's
    branch it therefore waits until the other roles end, which is a hang if they are waiting for this one. If they come
    to a later `__syncthreads()` instead, the two pair up, and that one lets them through too early.

    ```cpp
    if (warp >= 4) {
      produce();
    } else {
      consume();
      __syncthreads();             // wrong
      NamedBarrier::sync(128, 0);  // right
    }
    ```

    **Proves** (`warning`): an `if` or `switch` on the thread, lane or warp index, or on an election, keeps some threads
    from the barrier, and they go on working with no block-wide barrier in their own branches. A role that runs a loop
    and then returns counts too, and so does a call of a function in the same file that always syncs. Block-uniform and
    compile-time conditions, and surplus threads that only leave the kernel, are not reported.

    **Assumes**: that the threads for which a branch was written exist, that a block has more than one warp unless its
    launch or its launch bounds say otherwise, and that the other roles have no barrier in a callee that is not visible
    or is more than two calls away.

    **Cannot see**: an index that arrives as a parameter or a member, conditions on loaded data, loops whose length
    differs between threads, and roles that each have barriers but not equally many.
    """

    id = "divergent-syncthreads"
    level = "warning"
    triggers = (b"__syncthreads",)

    def check(self, source: Source) -> Iterator[Outcome]:
        for barrier in block_syncs.barriers_in(source):
            outcomes = [self._judge(barrier, split) for split in block_syncs.splits(barrier)]
            doubts = [outcome for outcome in outcomes if not isinstance(outcome, Clean)]
            yield min(doubts, key=lambda each: not isinstance(each, Finding), default=Clean(barrier.span))

    def _judge(self, barrier: Expression, split: Split) -> Outcome:
        frame = barrier.frame
        block = participants.block_size(frame)
        passes = [each if each is None else bool(each) for each in participants.per_thread(split.condition, block)]
        if set(passes) in ({True}, {False}):
            return Clean(barrier.span)
        others = block_syncs.other_roles(barrier, split, block)
        if not others and not block_syncs.goes_on_after(split, frame):
            return Clean(barrier.span)
        if any(block_syncs.may_sync(role, frame) for role in others):
            return Clean(barrier.span)
        if len(set(passes)) == 1:
            is_divided = bool(others) and all(
                symbol.origin in ("thread", "template", "build") or symbol.is_a("undeclared")
                for symbol in split.condition.symbols
            )
        else:  # a bound that only high indices fail may be the block's own size
            is_divided = bool(others or block) or len(set(passes[: 2 * participants.WARP])) > 1 or passes[0] is False
        if not is_divided:
            return self.undecided(barrier.span, "every thread of the block may pass the test of the thread index")
        return self._report(barrier, split, others)

    def _report(self, barrier: Expression, split: Split, others: list[Node]) -> Finding:
        source = barrier.frame.source
        called = nodes.last_name(nodes.field(barrier.node, "function"))
        subject = f"`{called}()`" if called.startswith("__syncthreads") else f"the `__syncthreads()` in `{called}`"
        work = [next(nodes.descendants(role, ["expression_statement"]), role) for role in others[:1]]
        return self.finding(
            barrier.span,
            f"{subject} waits for the whole block, but only some of its threads get here",
            label="the other threads never arrive",
            related=[
                (source.span(nodes.unwrapped(split.test.node)), "this test depends on the thread"),
                *((source.span(node), "other threads work here, with no block-wide barrier") for node in work),
            ],
            notes=["assumes that the other threads exist, and that no hidden callee syncs for them"],
            help="move it to where every thread passes, or use a named barrier with this role's thread count",
        )
