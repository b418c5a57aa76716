"""Runs the shell steps of action.yml as a runner would. The steps that use other actions are stand-ins."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]
CLEAN = "void f() { cutlass::arch::NamedBarrier::sync(128, 1); }\n"
BUG = "void f() { cutlass::arch::NamedBarrier::sync(128, 20); }\n"
TRAP = "open({!r}, 'w').close()\n"


def holds(condition, context):
    terms = [re.fullmatch(r"(\S+) ([=!]=) '(.*)'", term).groups() for term in condition.split(" && ")]
    return all((context.get(name, "") == value) == (operator == "==") for name, operator, value in terms)


def expanded(values, context):
    return {
        name: re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context.get(match[1], ""), str(value))
        for name, value in values.items()
    }


@pytest.fixture
def job(tmp_path):
    """Runs the action in the current folder. Without `action_path`, the cutlint under test stands for the install."""

    def run(action_path=None, python=sys.executable, **inputs):
        temp = Path(tempfile.mkdtemp(prefix="runner temp ", dir=tmp_path))
        context = {f"inputs.{name}": inputs.get(name, each["default"]) for name, each in ACTION["inputs"].items()}
        context["steps.python.outputs.python-path"] = context["steps.install.outputs.python"] = python
        result = SimpleNamespace(status=0, log="", uploaded=None, step=None)
        for step in STEPS:
            result.step = step["id"]
            if "if" in step and not holds(step["if"], context):
                continue
            if step["id"] == "upload":
                log = json.loads(Path(expanded(step["with"], context)["sarif_file"]).read_text())
                places = [each["locations"][0]["physicalLocation"] for each in log["runs"][0]["results"]]
                result.uploaded = [place["artifactLocation"]["uri"] for place in places]
            if "uses" in step or (step["id"] == "install" and not action_path):
                continue
            output = temp / f"{step['id']}.output"
            output.touch()
            runner = {"RUNNER_TEMP": str(temp), "GITHUB_OUTPUT": str(output), "GITHUB_ACTION_PATH": str(action_path)}
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                env=os.environ | runner | expanded(step["env"], context),
                capture_output=True,
                text=True,
            )
            result.status, result.log = done.returncode, result.log + done.stdout + done.stderr
            if done.returncode:
                break
            for name, _, value in (line.partition("=") for line in output.read_text().splitlines()):
                context[f"steps.{step['id']}.outputs.{name}"] = value
        return result

    return run


@pytest.fixture
def imported(project, tmp_path, monkeypatch):
    """A file that appears if one of the repository's modules is imported."""
    marker = tmp_path / "imported"
    modules = ("cutlint", "venv", "pip", "setuptools", "sitecustomize", "argparse")
    monkeypatch.setenv("PYTHONPATH", str(project({f"{name}.py": TRAP.format(str(marker)) for name in modules})))
    return marker


def test_no_script_holds_an_expression():
    assert [step["id"] for step in STEPS if "${{" in step.get("run", "")] == []


def test_clean_run_uploads_and_passes(project, job):
    project({"a.cu": CLEAN})
    result = job()
    assert (result.status, result.uploaded) == (0, []), result.log


def test_findings_are_uploaded_and_then_fail(project, job):
    project({"src/a.cu": BUG})
    result = job()
    assert (result.status, result.step, result.uploaded) == (1, "verdict", ["src/a.cu"]), result.log


def test_findings_are_in_the_log(project, job):
    project({"src/a.cu": BUG})
    assert "--> src/a.cu:1:" in job(upload="false").log


def test_python_finds_its_library_wherever_it_is_installed(project, job, tmp_path):
    """setup-python's builds need LD_LIBRARY_PATH outside /opt/hostedtoolcache, and only it sets the job's."""
    python = tmp_path / "tool cache/bin/python"
    python.parent.mkdir(parents=True)
    check = f'[ "${{LD_LIBRARY_PATH%%:*}}" = "{python.parents[1]}/lib" ] || exit 127'
    python.write_text(f'#!/bin/sh\n{check}\n[ "$3" = venv ] && exit 42\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    project({"a.cu": BUG})
    assert job(python=str(python)).uploaded == ["a.cu"]
    assert job(python=str(python), action_path=ROOT).status == 42


def test_upload_can_be_turned_off(project, job):
    project({"a.cu": BUG})
    result = job(upload="false")
    assert (result.status, result.uploaded) == (1, None), result.log


def test_arguments_and_paths_are_one_to_a_line(project, job):
    project({"my kernels/a.cu": BUG, "-b.cu": BUG, "c.cu": BUG})
    result = job(paths="my kernels\n\n-b.cu\n", arguments="--exit-zero\n--select\nbarrier-id-overflow\n")
    assert (result.status, result.uploaded) == (0, ["-b.cu", "my%20kernels/a.cu"]), result.log


def test_wrong_argument_fails_without_an_upload(project, job):
    project({"a.cu": CLEAN})
    result = job(arguments="--select=no-such-rule")
    assert (result.status, result.uploaded) == (2, None)
    assert "unknown rule 'no-such-rule'" in result.log


def test_unreadable_file_fails_after_the_rest_is_uploaded(project, job):
    project({"a.cu": BUG, "b.cu": b"\0\1\2" * 100})
    result = job()
    assert (result.status, result.uploaded) == (2, ["a.cu"]), result.log


def test_crash_is_not_taken_for_findings(project, job):
    project({"a.cu": CLEAN})
    result = job(python=shutil.which("false"))
    assert (result.status, result.uploaded) == (2, None)


@pytest.mark.parametrize("name", ["$(touch ran)", "`touch ran`", "a; touch ran", '"; touch ran; "', "*"])
def test_shell_metacharacters_are_plain_text(project, job, name):
    root = project({f"{name}/a.cu": BUG, "other/b.cu": BUG})
    result = job(paths=name, arguments=f"-I\n{name}")
    assert (result.status, len(result.uploaded)) == (1, 1), result.log
    assert not (root / "ran").exists()


def test_lint_imports_nothing_from_the_repository(project, job, imported):
    project({"a.cu": BUG})
    assert job().uploaded == ["a.cu"]
    assert not imported.exists()


@pytest.mark.corpus
def test_install_works_and_imports_nothing_from_the_repository(project, job, imported, tmp_path):
    action = tmp_path / "action"
    for folder in ("cutlint", "rules"):
        shutil.copytree(ROOT / folder, action / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, action)
    project({"a.cu": BUG})
    result = job(action_path=action)
    assert (result.status, result.step, result.uploaded) == (1, "verdict", ["a.cu"]), result.log
    assert not imported.exists()
