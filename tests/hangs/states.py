"""The ways in which a role keeps its stage and its phase."""

from typing import NamedTuple

RING = """\
template <int Stages>
struct Ring {
  int stage;
  uint32_t phase;
  __device__ void advance() {
    stage = stage + 1 == Stages ? 0 : stage + 1;
    phase ^= stage == 0;
  }
};"""


class State(NamedTuple):
    declare: list[str]
    stage: str
    parity: str
    advance: list[str]


def state_of(d, role):
    first_parity = int((role == "producer") != (d.mistake == f"{role}_wrong_phase"))
    flips = d.mistake != f"{role}_never_flips"
    return _FORMS[d.state](d, first_parity, flips)


def _wrap(d, first_parity, flips):
    declare = ["int stage = 0;"] + ["uint32_t phase = 0;"] * d.has_phases
    wrap = ["  stage = 0;"] + ["  phase ^= 1;"] * (d.has_phases and flips)
    return State(declare, "stage", "phase ^ 1" if first_parity else "phase", ["if (++stage == kStages) {", *wrap, "}"])


def _counter(d, first_parity, flips):
    parity = "(step / kStages + 1) % 2" if first_parity else "(step / kStages) & 1"
    return State(["int step = 0;"], "step % kStages", parity if flips else str(first_parity), ["++step;"])


def _bits(d, first_parity, flips):
    declare = ["int stage = 0;", f"uint32_t phases = {'~0u' if first_parity else '0'};"]
    advance = ["phases ^= 1u << stage;"] * flips + ["stage = (stage + 1) % kStages;"]
    return State(declare, "stage", "(phases >> stage) & 1", advance)


def _ring(d, first_parity, flips):
    return State([f"Ring<kStages> ring{{0, {first_parity}}};"], "ring.stage", "ring.phase", ["ring.advance();"])


def _cutlass(d, first_parity, flips):
    start = " = cutlass::make_producer_start_state<Pipeline>()" if d.family == "pipeline" else "(0, 1, 0)"
    declare = f"cutlass::PipelineState<kStages> state{start * first_parity};"
    return State([declare], "state.index()", "state.phase()", ["++state;"])


_FORMS = {"wrap": _wrap, "counter": _counter, "bits": _bits, "ring": _ring, "cutlass": _cutlass}
