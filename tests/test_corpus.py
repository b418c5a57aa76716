"""The founding bugs and their fixed forms, in released CUTLASS."""

import pytest
import wheels
from samples import barrier_call

from cutlint.run import engine, registry
from cutlint.run.selection import plan
from cutlint.run.settings import Settings

pytestmark = pytest.mark.corpus
ITERATOR = "include/cutlass/epilogue/threadblock/predicated_tile_iterator.h"
SCHEDULER = "include/cutlass/gemm/kernel/sm90_tile_scheduler_group.hpp"


def findings(path, rule, **settings):
    result = engine.run(plan([str(path)], Settings(**settings)), [registry.load(rule)])
    assert result.trouble == []
    return result.findings


def test_the_inverted_assert_and_its_fix():
    (finding,) = findings(wheels.cutlass("3.5.0") / "include", "inverted-assert")
    assert finding.location.path.endswith("cutlass/barrier.h")
    assert (finding.location.line, finding.level) == (280, "warning")  # its message names neither operand
    assert findings(wheels.cutlass("4.2.0") / "include", "inverted-assert") == []


@pytest.mark.parametrize(("release", "last"), [("3.5.0", 10), ("4.2.0", 7), ("4.4.2", 7)])
def test_the_barrier_offset_comes_from_the_release(project, release, last):
    root = project({"fits.cu": barrier_call(last), "spills.cu": barrier_call(last + 1)})
    (finding,) = findings(root, "barrier-id-overflow", cutlass=str(wheels.cutlass(release)))
    assert finding.location.path.endswith("spills.cu")
    assert finding.level == "error"
    assert f"{last + 1} + {15 - last} reserved by CUTLASS {release[0]}." in finding.location.label


def test_the_scatter_steps_and_their_guarded_forms(project):
    header = wheels.cutlass("4.2.0") / ITERATOR
    found = findings(header, "unguarded-scatter-advance")
    assert len(found) == 10
    lines = header.read_text().split("\n")
    for finding in found:
        guard = "!ScatterD && !PermuteD" if "store" in finding.message else "!ScatterD"
        lines[finding.location.line - 1] = f"if ({guard}) {lines[finding.location.line - 1]}"
    assert findings(project({"iterator.h": "\n".join(lines)}), "unguarded-scatter-advance") == []


def test_the_scheduler_bound_is_flagged_only_where_tiles_are_lost():
    (finding,) = findings(wheels.cutlass("4.4.2") / "include", "host-device-bound-mismatch")
    assert finding.location.path.endswith(SCHEDULER)
    assert (finding.level, len(finding.related)) == ("error", 2)
    assert "count of 9, but its own count is 16" in finding.message
    assert findings(wheels.cutlass("4.2.0") / "include", "host-device-bound-mismatch") == []
