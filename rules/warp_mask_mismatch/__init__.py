from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import groupby

from cutlint.api import Effect, Outcome, Rule, Source
from cutlint.flow.effects import Access
from cutlint.flow.geometry import WARP
from cutlint.kernel import sites, threads
from cutlint.kernel.effects import WarpOperation, is_block_wide
from cutlint.kernel.instances import Case
from cutlint.kernel.order import signals
from cutlint.kernel.order.ways import Order
from cutlint.kernel.ragged import Ragged, ragged
from cutlint.kernel.started import Started
from cutlint.kernel.topics import WARP_OPERATIONS
from cutlint.values.terms import Const, Term

from .. import races
from ..races import Doubt, Judgement, Race
from .lanes import ALL, Lanes, is_active_mask, is_full_mask


class WarpMaskMismatch(Rule):
    """A shuffle or a vote whose mask is not the lanes that run it.

    Each lane that runs a shuffle, a vote or `__syncwarp` has to be in its mask, and each lane of the mask has to come
    or to have exited (PTX ISA, the instruction `shfl.sync`).

    ```cpp
    int warp = __shfl_sync(0x1f, threadIdx.x / 32, 0);  // wrong: this names five lanes, not 32
    ```

    **Proves** (`error`), for the block of a real launch: a lane comes that the mask leaves out; or a lane of the mask
    skips the operation and waits at a barrier instead. A mask that is too narrow often gives the right value in a warp
    that has not diverged, but the result is undefined.

    **Assumes** (`warning`): with no launch in sight, that the first warp which comes is whole; that lanes which wait at
    another kind of warp operation do not come; and that a size which the index is tested against, as in `i < n`, can be
    any that the host's checks and its callers allow. One that is no multiple of 32 is tried only if the grid is rounded
    from it, or the host refuses the multiples. None is tried that comes from code which is not followed, or of a tensor
    whose other extents are checked.

    **Reads names**: a member or a method is a tensor's extent if it is named with `size`, `shape`, `numel`, `stride`,
    `extent`, `dims`, `width`, `height`, `cols` or `rows`.

    **Cannot see**: a mask that is not known, unless it is the ballot of the test of indices and sizes that guards its
    use; a test of data, or a loop's trips between the first and the last, that can differ within a warp, which the
    result of a vote or a broadcast cannot (these sites are undecided); a lane that reads from one which has exited.
    That value is undefined. An H100 gives 0, so the usual sum by `__shfl_down_sync` comes out right there.
    """

    id = "warp-mask-mismatch"

    def check(self, source: Source) -> Iterator[Outcome]:
        return races.outcomes(self, source, WARP_OPERATIONS, partial(_judge, source))


def _mask(operation: WarpOperation) -> Term:
    return operation.mask.term if operation.mask else Const(ALL)


def _is_plain(operation: WarpOperation) -> bool:
    return is_full_mask(_mask(operation)) and not operation.guard.varies


def _judge(source: Source, order: Order) -> Iterator[Judgement]:
    for operation in order.of(WarpOperation):
        yield from _left_behind(order, operation)
        if _is_plain(operation):
            yield operation
        else:
            cases = order.kernel.cases_for(operation, [_mask(operation), operation.guard])
            yield from (_judged(source, order, operation, case) for case in cases)


def _left_behind(order: Order, operation: WarpOperation) -> Iterator[Doubt]:
    """Some lanes may leave a loop after the operation, or jump, while the others come to it again."""
    if is_active_mask(_mask(operation)):
        return
    for step in order.later_exits(operation):
        if step.span and _may_part(order, operation, step.condition):
            loop = sites.cited(step.span)
            yield Doubt(operation, f"the loop at {loop} may run longer for some lanes than for others")
    for jump in order.jumps_around(operation):
        if _may_part(order, operation, jump.guard):
            yield Doubt(operation, f"only some lanes may take the `goto` at {sites.cited(jump.span)}")


def _may_part(order: Order, operation: WarpOperation, test: Term) -> bool:
    return not all(Lanes(operation, each).agree_on(test) for each in order.kernel.cases_for(operation, [test]))


def _judged(source: Source, order: Order, operation: WarpOperation, case: Case) -> Judgement:
    mask, lanes = case.bind(_mask(operation)), Lanes(operation, case)
    if lanes.are_named_by(mask):
        return operation
    column = threads.per_thread(mask, case.block)
    if column is None or None in column:
        return Doubt(operation, "its mask is not known")
    if lanes.parting:
        race = next(_at_ragged_sizes(source, order, operation, case), None) if is_full_mask(mask) else None
        return race or Doubt(operation, f"it is not known which lanes pass {lanes.cited(lanes.parting[0])}")
    if order.kernel.has_rows and case.block.source != "launch" and (mask.varies or case.guard(operation).varies):
        return Doubt(operation, "which lanes come depends on the block's shape, which is not known")
    masks = {thread: (column[thread] or 0) & ALL for thread in threads.members(lanes.role.threads)}
    if lanes.role.doubts and not _are_alike(masks):
        return Doubt(operation, f"it is not known which warps pass {lanes.cited(lanes.role.doubts[0])}")
    present = masks if case.block.source == "launch" else _of_the_first_warp(masks)
    if strays := _strays(present):
        return _stray(order, operation, case, strays, masks[strays[0]])
    if _strays(masks):
        return Doubt(operation, "its mask leaves out lanes of later warps, and the block's size is not known")
    named = _union(own << thread - thread % WARP for thread, own in present.items())
    absent = named & case.block.everyone & ~lanes.role.threads
    return _absent(order, operation, case, absent) if absent else operation


def _at_ragged_sizes(source: Source, order: Order, operation: WarpOperation, case: Case) -> Iterator[Race]:
    """Lanes that fail a test of a size are absent, which matters only if something holds them up."""
    held = order.within(_holds_lanes, _start(order, operation), order.end.order)
    started = Started.of(order.trace, case, source)
    if started is None or all(operation.path.known <= each.path.known for each in held):
        return
    for each in ragged(started, operation, "warp"):
        role = each.role(operation)
        absent = threads.in_whole_warps(role.threads) & each.block.everyone & ~role.threads
        if absent and not role.doubts and isinstance(race := _absent(order, operation, each, absent), Race):
            yield race._replace(message=race.message + each.remark, is_proved=race.is_proved and not each.remark)


def _start(order: Order, operation: WarpOperation) -> int:
    """The position after which lanes that pass it by can be held up. In a loop, they come round again."""
    loops = order.loops_around(operation)
    return loops[-1].start - 1 if loops else operation.order


def _strays(masks: dict[int, int]) -> list[int]:
    return [thread for thread, own in masks.items() if not own >> thread % WARP & 1]


def _of_the_first_warp(masks: dict[int, int]) -> dict[int, int]:
    """With no launch, only the first warp that comes is sure to exist."""
    first = min(masks, default=0) // WARP
    return {thread: own for thread, own in masks.items() if thread // WARP == first}


def _are_alike(masks: dict[int, int]) -> bool:
    """Whether all warps come with the same lanes and masks, so that it does not matter which of them does."""
    warps = groupby(masks.items(), key=lambda each: each[0] // WARP)
    return len({tuple((thread % WARP, mask) for thread, mask in own) for _, own in warps}) < 2


def _union(masks: Iterator[int]) -> int:
    found = 0
    for each in masks:
        found |= each
    return found


def _lanes(among: list[int]) -> str:
    return threads.described([each % WARP for each in among if each // WARP == among[0] // WARP], "lane")


def _stray(order: Order, operation: WarpOperation, case: Case, strays: list[int], mask: int) -> Judgement:
    if not (order.kernel.is_kernel or order.where(is_block_wide)):
        return Doubt(operation, "its callers may let only the lanes of its mask come")
    return Race(
        operation,
        f"the mask {mask:#x} of this `{operation.name}` leaves out {_lanes(strays)}, which run it too",
        [(operation, "undefined for a lane that is not in the mask")],
        "name every lane that comes here: `0xffffffff` for the whole warp",
        is_proved=case.block.source == "launch" and not case.role(operation).doubts,
    )


def _absent(order: Order, operation: WarpOperation, case: Case | Ragged, absent: int) -> Judgement:
    """A lane that has exited is not waited for, and one may come to the same operation in another branch."""
    start = _start(order, operation)
    others = [
        each for each in order.of(WarpOperation) if each.name == operation.name and each.excludes(operation, True)
    ]
    if any(case.role(each).threads & absent for each in others):
        return Doubt(operation, "the other lanes may come to the same operation in their own branch")
    passed = set(case.role(operation).doubts)
    rest = [each for each in order.within(_is_work, start, order.end.order) if not each.shares_no_block_with(operation)]
    for later in filter(_holds_lanes, rest):
        role = case.role(later)
        is_alike = isinstance(later, WarpOperation) and later.name == operation.name
        if role.threads & absent and set(role.doubts) <= passed and not is_alike:
            lanes = _lanes(threads.members(role.threads & absent))
            return Race(
                operation,
                f"the mask of this `{operation.name}` names {lanes}, which cannot come to it",
                [(operation, "waits for them"), (later, "they wait here instead")],
                "move it out of the branch, or name only the lanes that take the branch",
                is_proved=case.block.source == "launch" and signals.meets(later) and not passed,
            )
    goes_on = any(case.role(each).threads & absent for each in rest)
    return Doubt(operation, "its mask names lanes that pass it by and go on") if goes_on else operation


def _is_work(effect: Effect) -> bool:
    return isinstance(effect, Access) or _holds_lanes(effect)


def _holds_lanes(effect: Effect) -> bool:
    return signals.meets(effect) or isinstance(effect, WarpOperation)
