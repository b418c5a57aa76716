"""Reads, builds and runs the cases in `fixtures/<rule-id>/gpu/cases.toml`. `docs/gpu-suite.md` describes the format."""

import hashlib
import os
import re
import shutil
import subprocess
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pytest
import wheels
from samples import FIXTURES

from cutlint.run import engine, fixes, registry
from cutlint.run.pipeline import Run
from cutlint.run.selection import Selection, plan
from cutlint.run.settings import Settings

RUN_SECONDS = 60
SUPPORT = sorted(FIXTURES.glob("*.cuh"))


@dataclass
class Case:
    rule: str
    name: str
    source: str = ""
    cutlass: str = ""
    header: str = ""
    corrections: list = field(default_factory=list)
    fix: bool = False
    runs: list = field(default_factory=list)
    from_finding: list = field(default_factory=list)
    findings: int = 0
    shows: str = ""
    evidence: str = "run"
    passes: str = ""
    sanitizer: str = "memcheck"

    @property
    def id(self):
        return f"{self.rule}/{self.name}"

    @property
    def path(self):
        return FIXTURES / self.rule / "gpu" / (self.source or f"{self.name}.cu")

    @property
    def release(self):
        return wheels.cutlass(self.cutlass) if self.cutlass else default_release()


def default_release():
    return Path(os.environ.get("CUTLASS_PATH") or wheels.cutlass("4.2.0"))


def cases():
    manifests = sorted(FIXTURES.glob("*/gpu/cases.toml"))
    return [
        Case(path.parts[-3], name, **keys)
        for path in manifests
        for name, keys in tomllib.loads(path.read_text()).items()
    ]


def tool(name):
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    return shutil.which(name) or shutil.which(name, path=os.pathsep.join(f"{home}/bin" for home in homes if home))


@cache
def gpu_architecture():
    """Such as "90a", or None with no GPU."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = re.match(r"(\d+)\.(\d)", subprocess.run(query, capture_output=True, text=True, timeout=RUN_SECONDS).stdout)
    return found and found[1] + found[2] + "a" * (int(found[1]) >= 9)


def _skip_unless(present, what, config):
    if not present:
        (pytest.fail if config.getoption("--require-gpu") else pytest.skip)(f"no {what}")


def need_nvcc(config):
    _skip_unless(tool("nvcc"), "nvcc on PATH or under CUDA_HOME", config)


def need_gpu(config):
    _skip_unless(gpu_architecture(), "GPU: nvidia-smi lists none", config)


def cutlass_for(case, scratch):
    """The case's CUTLASS: a release, or a copy of one with its header corrected."""
    if not case.corrections and not case.fix:
        return case.release
    copy = scratch / case.id
    shutil.copytree(case.release / "include", copy / "include")
    header = copy / "include" / case.header
    text = header.read_text()
    for pattern, replacement in case.corrections:
        text, count = re.subn(pattern, replacement, text)
        assert count, f"{case.id}: nothing matches {pattern}"
    header.write_text(text)
    if case.fix:
        fixes.fix(Run([str(header)], Selection(Settings(select=(case.rule,)))), allow_unsafe=True)
    return copy


def lint(case, cutlass):
    path = cutlass / "include" / case.header if case.header else case.path
    result = engine.run(plan([str(path)], Settings(cutlass=str(cutlass))), [registry.load(case.rule)])
    assert result.trouble == []
    return result.findings


def program_path(case, cutlass):
    """Where a case's program is cached. The name covers all that goes into it."""
    inputs = [case.path, *sorted(case.path.parent.glob("*.cuh"))]
    inputs += [cutlass / "include" / case.header] if case.header else []
    return cached_program(inputs, case.release)


def cached_program(inputs, release):
    contents = map(Path.read_bytes, [*inputs, *SUPPORT])
    digest = hashlib.sha256(repr([_nvcc_version(), _flags(), _stamp(release), *contents]).encode())
    return wheels.CACHE / "kernels" / digest.hexdigest()[:24]


def build(source, cutlass, program):
    """Compile unless the program is cached. Returns nvcc's complaint, if any."""
    if program.exists():
        return ""
    program.parent.mkdir(parents=True, exist_ok=True)
    draft = program.with_suffix(f".{os.getpid()}")
    command = [tool("nvcc"), *_flags(), f"-I{cutlass}/include", source, "-o", draft]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    if done.returncode:
        return done.stdout + done.stderr
    draft.rename(program)
    return ""


def argument_lists(case, findings):
    texts = [" ".join([finding.message, *finding.notes]) for finding in findings] if case.from_finding else []
    given = [[re.search(pattern, text)[1].replace(",", "") for pattern in case.from_finding] for text in texts]
    return [*case.runs, *given] or [[]]


def execute(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=RUN_SECONDS)


def _flags():
    target = gpu_architecture() or "90a"
    return [
        "-std=c++17",
        "-O2",
        "--expt-relaxed-constexpr",
        f"-gencode=arch=compute_{target},code=[sm_{target},compute_{target}]",
    ]


@cache
def _nvcc_version():
    return execute(tool("nvcc"), "--version").stdout


@cache
def _stamp(release):
    return str(release), max(path.stat().st_mtime_ns for path in (release / "include").rglob("*"))
