"""The barrier ids and counts that the model gives the GPU suite's kernels are those that nvcc compiles them to."""

import re

import kernels
import pytest

from cutlint.kernel import barriers
from cutlint.kernel.model import model_of
from cutlint.kernel.topics import NAMED_BARRIERS
from cutlint.project.workspace import Workspace
from cutlint.run.selection import plan
from cutlint.run.settings import Settings
from cutlint.values.terms import Const

CASES = [case for case in kernels.cases() if case.rule.startswith("barrier-") and not case.header]
BARRIER = re.compile(r"\bbar(?:rier)?(?:\.cta)?\.(sync|arrive)(?:\.aligned)?\s+([%\w]+), ([%\w]+);")
SET = re.compile(r"(?m)^\s*(?:@\S+ )?(?!bar)([\w.]+)\s+(%r\d+), ([^;]+);")


def value_of(operand, writes):
    """A number, through moves and additions; else None."""
    if operand.isdecimal():
        return int(operand)
    (opcode, given), *others = writes.get(operand, [("", "")])
    parts = (
        [value_of(each, writes) for each in given.split(", ")]
        if opcode[:3] in ("mov", "add") and not others
        else [None]
    )
    return None if None in parts else sum(parts)


def compiled(case, ptx):
    """Each barrier instruction with a count. An operand that is not a constant is None."""
    command = [kernels.tool("nvcc"), "-std=c++17", "-O2", "-arch=sm_90a", "-ptx", "--expt-relaxed-constexpr"]
    done = kernels.execute(*command, f"-I{case.release}/include", case.path, "-o", ptx)
    assert not done.returncode, done.stderr
    found = set()
    for kernel in ptx.read_text().split(".entry")[1:]:
        writes = {}
        for opcode, register, value in SET.findall(kernel):
            writes.setdefault(register, []).append((opcode, value))
        for operation, *operands in BARRIER.findall(kernel):
            found.add((operation, *(value_of(each, writes) for each in operands)))
    return found


def modelled(case):
    (job,) = plan([str(case.path)], Settings(cutlass=str(case.release)))
    source = Workspace(job.graph, job.build).source(job.path)
    return {
        (
            use.effect.operation,
            *(each.value if isinstance(each, Const) else None for each in (barrier, launch.bind(use.count))),
        )
        for kernel in model_of(source).instances(NAMED_BARRIERS)
        for use in barriers.uses(kernel, source)
        for launch in kernel.cases
        if use.count and use.effect.operation != "declare" and launch.reaches(use.effect)
        for barrier, _ in barriers.alternatives(launch.bind(use.barrier), launch.bind(use.effect.guard))
    }


@pytest.mark.gpu
@pytest.mark.skipif(not kernels.tool("nvcc"), reason="no nvcc")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_ids_and_counts_are_those_in_the_ptx(case, tmp_path):
    theirs = compiled(case, tmp_path / "kernels.ptx")
    ours = modelled(case)
    assert ours
    assert {each for each in theirs if None not in each} <= ours
    # nvcc may merge instructions into one whose id is computed, and then only the count can be compared
    assert all(
        (operation, barrier, count) in theirs or (operation, None, count) in theirs
        for operation, barrier, count in ours
    )
