"""The limits on a block, a grid and a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

from cutlint.flow.geometry import MAX_THREADS, MOST_BLOCKS
from cutlint.kernel import inputs, launches
from cutlint.kernel.magnitudes import Excess, degree
from cutlint.values import terms, thresholds, witness
from cutlint.values.substitution import substitute
from cutlint.values.terms import Const, Term

from .breaches import Attempt, Breach, Doubt, Judgement

_MOST_ALONG_Z = 64
_SMALL_TILE, _SMALL_FOR_AN_AREA = 8, 32  # with 8, the limit is near half a million
_COUNTS = {"batch", "batches", "bs", "b", "head", "heads", "h", "expert", "experts", "channel", "channels", "height"}


class _Limit(NamedTuple):
    amount: Term
    most: int
    unit: str = "threads"
    source: str = "a block can have"


def of_block(attempt: Attempt) -> Iterator[Judgement]:
    block = attempt.launch.block
    sizes = [attempt.along(block.term, axis) for axis in "xyz"]
    threads = reduce(partial(terms.apply, "*"), sizes)
    for bound in _attribute(attempt, "__launch_bounds__")[:1]:
        if isinstance(bound, Const):
            yield _block_past(attempt, _Limit(threads, bound.value, source="the kernel's `__launch_bounds__` allow"))
        elif bound is not threads:
            yield Doubt("the kernel's `__launch_bounds__` are not known", needs_callers=True)
    yield _block_past(attempt, _Limit(threads, MAX_THREADS))
    yield _block_past(attempt, _Limit(sizes[2], _MOST_ALONG_Z, "threads along z"))


def _block_past(attempt: Attempt, limit: _Limit) -> Judgement:
    amount, most, unit, source = limit
    found, kernel = attempt.past(amount, most, "the block's size"), attempt.launch.kernel
    if not isinstance(found, Excess):
        return found
    message = f"this block has {found.of(amount):,} {unit}{found.when}, and {source} {most:,}"
    related = [(kernel.candidate.function.span, "the kernel")] if kernel else []
    return Breach(attempt.launch.block, message, f"launch at most {most:,} {unit}", not found.values, related)


def _attribute(attempt: Attempt, name: str) -> list[Term]:
    written = attempt.model.attributes(attempt.launched) if attempt.launch.kernel else {}
    return [*map(attempt.setting.bound, written.get(name, []))]


def of_grid(attempt: Attempt) -> Iterator[Judgement]:
    grid = attempt.launch.grid
    for axis in "yz":
        blocks, limit = attempt.along(grid.term, axis), MOST_BLOCKS[axis]
        is_capped = not blocks.has_symbols or _is_capped(blocks)
        found = attempt.past(blocks, limit, "the grid") if is_capped else _too_long(attempt, blocks, limit)
        if isinstance(found, Excess):
            message = f"`grid.{axis}` is {found.of(blocks):,}{found.when}, past the limit of {limit:,}"
            yield Breach(grid, message, "put it in `grid.x`, which takes 2^31 - 1, or check it", not found.values)
        else:
            yield found


def _is_capped(blocks: Term) -> bool:
    """A `min` with a number is there for the limit. A check of a size may be there for any reason."""
    return blocks.op == "min" and any(isinstance(each, Const) for each in blocks.args)


def _too_long(attempt: Attempt, blocks: Term, limit: int) -> Excess | Doubt | None:
    """Only a length over a small tile is expected to get there."""
    quotients = [each for each in terms.addends(blocks) if each.op in ("/", ">>")]
    if not quotients or attempt.setting.range(blocks, trusted_bits=16).high <= limit:
        return None
    length, tile = quotients[0].args
    if not isinstance(tile, Const):
        return Doubt("the grid's tile is not known", witness.is_fixed(tile))
    names = {word for each in terms.symbols_in(length) for word in inputs.words(each.name or each.label)}
    most = _SMALL_FOR_AN_AREA if degree(length) > 1 else _SMALL_TILE
    if (tile.value if quotients[0].op == "/" else 1 << tile.value) > most or names & _COUNTS:
        return None
    if _is_one_side(attempt, length):
        return None
    excess = attempt.setting.excess(blocks, limit)
    if excess is None or excess.assumed or not all(map(inputs.is_size, excess.values)):
        return Doubt("no input was found that makes the grid too long")
    given = terms.all_of(attempt.setting.given)
    is_compared = any(
        blocks in each.args and all(side.has_symbols for side in each.args) for each in attempt.setting.given
    )
    if is_compared or inputs.unknown_limit(given, excess.values) or attempt.setting.may_be_checked(blocks, limit):
        return Doubt("a check that is not followed may keep the grid in range")
    claim = terms.apply(">", substitute(blocks, excess.named), Const(limit))
    is_passed = _is_passed(attempt, claim, partial(_may_be_long, limit))
    return excess if is_passed else None if is_passed is False else Doubt("its callers may keep the grid in range")


def _is_one_side(attempt: Attempt, length: Term) -> bool:
    """Whether `grid.x` grows with the same size, or with the `x` beside this `y`. No square or image is that large."""
    across = attempt.along(attempt.launch.grid.term, "x").symbols
    sizes = [each for each in length.symbols if not witness.is_fixed(each)]
    return bool(sizes) and all(
        any(each is e or _differ_in_the_axis(e.label, each.label) for e in across) for each in sizes
    )


def _differ_in_the_axis(across: str, other: str) -> bool:
    """As `nx` and `ny` do."""
    changed = [(a, b) for a, b in zip(across.lower(), other.lower(), strict=False) if a != b]
    return len(across) == len(other) and changed in ([("x", "y")], [("x", "z")])


def _is_passed(attempt: Attempt, claim: Term, search: inputs.Search) -> bool | None:
    given = terms.all_of(attempt.setting.given)
    return attempt.is_borne_out(claim, given, search)


def _may_be_long(limit: int, claim: Term, given: Term) -> bool | None:
    if isinstance(claim, Const):
        return bool(claim.value)
    symbols = terms.symbols_in(claim)
    if not all(map(inputs.is_size, symbols)):
        return None
    return thresholds.first_past(claim.args[0], Const(limit), given, symbols, {}) is not None


def of_cluster(attempt: Attempt) -> Iterator[Judgement]:
    launch = attempt.launch
    asked = launch.cluster.term if launch.cluster else launch.asked_cluster
    written = _attribute(attempt, "__cluster_dims__")
    sizes = [attempt.along(asked, axis) for axis in "xyz"] if asked else written
    for axis, size in zip("xyz", sizes, strict=False) if not launches.is_implied(launch) else ():
        yield _divided(attempt, axis, attempt.along(launch.grid.term, axis), size)


def _divided(attempt: Attempt, axis: str, blocks: Term, size: Term) -> Judgement:
    if size is terms.ONE or blocks is size or (blocks.op == "*" and size in blocks.args):
        return None
    if not isinstance(size, Const) or any(map(witness.is_compile_time, blocks.symbols)):
        return Doubt("the grid or the cluster depends on a value that is not known", witness.is_fixed(size))
    claim, given = terms.truth(terms.apply("%", blocks, size)), terms.all_of(attempt.setting.given)
    if claim is terms.FALSE:
        return None
    if blocks.has_symbols and (not all(map(witness.is_input, blocks.symbols)) or blocks.op not in ("/", "*", "+")):
        return Doubt("the grid is given, and may be a multiple of the cluster")
    found = witness.find_for_any_constants(terms.apply("&&", claim, terms.truth(blocks)), given)
    is_passed = _is_passed(attempt, claim, _has_a_witness) if found else False
    if not (found and is_passed):
        return None if is_passed is False else Doubt("its callers may pass only multiples of the cluster")
    when = f" with {inputs.listed(found.inputs)}" if blocks.has_symbols else ""
    message = f"`grid.{axis}` is {found.of(blocks):,}{when}, which the cluster's {size.value} does not divide"
    return Breach(attempt.launch.grid, message, "round the grid up to whole clusters", not blocks.has_symbols)


def _has_a_witness(claim: Term, given: Term) -> bool | None:
    if not all(map(witness.is_input, claim.symbols)):
        return None
    return witness.find_for_any_constants(claim, given) is not None
