"""Threads, warps, blocks and clusters as terms."""

from __future__ import annotations

from cutlint.values import terms
from cutlint.values.substitution import substitute
from cutlint.values.terms import Const, Symbol, Term, apply

WARP, MAX_THREADS = 32, 1024
MOST_BLOCKS = {"x": 2**31 - 1, "y": 65535, "z": 65535}
THREAD = {axis: Symbol("thread", axis, f"threadIdx.{axis}", 0, MAX_THREADS - 1) for axis in "xyz"}
BLOCK = {axis: Symbol("launch", ("block", axis), f"blockIdx.{axis}", 0) for axis in "xyz"}
BLOCK_SIZE = {axis: Symbol("launch", ("size", axis), f"blockDim.{axis}", 1, MAX_THREADS) for axis in "xyz"}
GRID_SIZE = {axis: Symbol("launch", ("grid", axis), f"gridDim.{axis}", 1) for axis in "xyz"}
CLUSTER_INDEX = {axis: Symbol("launch", ("in cluster", axis), f"%cluster_ctaid.{axis}", 0) for axis in "xyz"}
CLUSTER_SIZE = {axis: Symbol("launch", ("cluster", axis), f"%cluster_nctaid.{axis}", 1) for axis in "xyz"}
RANK = Symbol("launch", ("in cluster", "rank"), "%cluster_ctarank", 0)
RANK_SHIFT = 24  # an address in shared memory has its block's rank above this bit
_ROW = apply("+", THREAD["y"], apply("*", THREAD["z"], BLOCK_SIZE["y"]))
THREAD_RANK = apply("+", THREAD["x"], apply("*", _ROW, BLOCK_SIZE["x"]))
BLOCK_THREADS = apply("*", apply("*", BLOCK_SIZE["x"], BLOCK_SIZE["y"]), BLOCK_SIZE["z"])
GRID_BLOCKS = apply("*", apply("*", GRID_SIZE["x"], GRID_SIZE["y"]), GRID_SIZE["z"])
_GRID_ROW = apply("+", BLOCK["y"], apply("*", BLOCK["z"], GRID_SIZE["y"]))
_IN_A_GRID_ROW = apply("+", apply("*", BLOCK["x"], BLOCK_THREADS), THREAD_RANK)
GRID_RANK = apply("+", _IN_A_GRID_ROW, apply("*", apply("*", _GRID_ROW, GRID_SIZE["x"]), BLOCK_THREADS))
LANE = apply("%", THREAD["x"], Const(WARP))
IS_ELECTED = apply("==", LANE, terms.ZERO)  # which lane an election picks makes no difference to a barrier
WARP_INDEX = apply("/", THREAD["x"], Const(WARP))


def in_block(address: Term, rank: Term) -> Term:
    """The same place in the shared memory of another block of the cluster."""
    return apply("+", apply("&", address, Const(2**RANK_SHIFT - 1)), apply("<<", rank, Const(RANK_SHIFT)))


def block_of(address: Term) -> Term | None:
    """The rank that `in_block` has given an address, to which offsets may have been added since."""
    for part in terms.addends(address):
        if part.op == "<<" and part.args[1] is Const(RANK_SHIFT):
            return part.args[0]
    base, *offsets = terms.addends(address)
    if base.op == "&" and base.args[1] is Const(2**RANK_SHIFT - 1):  # a constant rank has been folded
        return Const(sum(each.value for each in offsets if isinstance(each, Const)) >> RANK_SHIFT)
    whole = base.root.inputs[0] if isinstance(base, Symbol) and base.root.is_a("whole") else None
    return block_of(whole) if whole else None


def in_one_lane(value: Term, lane: Term) -> Term | None:
    """What a shuffle from one lane gives the whole warp."""
    if _is_same_in_a_warp(value):
        return value
    if isinstance(lane, Const) and all(each is THREAD["x"] or not each.varies for each in value.symbols):
        source = apply("+", apply("*", WARP_INDEX, Const(WARP)), Const(lane.value % WARP))
        return substitute(value, {THREAD["x"]: source})
    return None


def _is_same_in_a_warp(term: Term) -> bool:
    if not term.varies or term in (THREAD["y"], THREAD["z"]):
        return True
    if term.op in ("/", ">>") and term.args[0] is THREAD["x"] and isinstance(by := term.args[1], Const):
        return by.value % WARP == 0 if term.op == "/" else by.value >= 5
    return bool(term.args) and all(map(_is_same_in_a_warp, term.args))
