"""The example plugin, installed and run as its user would."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "plugin"
RELEASED = Path(__file__).with_name("released_plugin")  # the example as it was in 6b655d3; never edit it
RULE = "short-warp-mask"
BUG = (
    "__global__ void first(int* x) { *x = __shfl_sync(0xfffffff, *x, 0); }\n"
    "void start(int* x) { first<<<1, 64>>>(x); }\n"
)
MODULE = [sys.executable, "-m", "cutlint"]
SCRIPT = [Path(sysconfig.get_path("scripts"), "cutlint")]


def installed(plugin, folder):
    """A folder with a plugin installed in it."""
    copy = shutil.copytree(plugin, folder / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", copy], check=True)
    return folder / "site"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return installed(EXAMPLE, tmp_path_factory.mktemp("plugin"))


@pytest.fixture(scope="module")
def released_site(tmp_path_factory):
    return installed(RELEASED, tmp_path_factory.mktemp("released"))


@pytest.fixture(autouse=True)
def without_the_built_in_rule(project):
    project({"cutlint.toml": 'ignore = ["warp-mask-mismatch"]\n'})  # it reports the same bug


def call(*command, site=None):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONSAFEPATH")}
    if site:
        environment["PYTHONPATH"] = str(site)
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_installed_rule_runs_by_default(site, project):
    project({"a.cu": BUG})
    done = call(*MODULE, "--format", "concise", site=site)
    message = "the mask of `__shfl_sync` leaves out 4 of the 32 lanes that call it"
    assert done.stdout == f"a.cu:1:50: warning: {message} [{RULE}]\n"
    assert done.returncode == 1


def test_finding_in_a_header_comes_from_the_launch_in_its_includer(site, project):
    kernel, launch = BUG.splitlines(keepends=True)
    project({"first.cuh": kernel, "a.cu": f'#include "first.cuh"\n{launch}'})
    (line,) = call(*MODULE, "--format", "concise", site=site).stdout.splitlines()
    assert line.startswith("first.cuh:1:50: warning")


def test_example_imports_only_the_public_api():
    nodes = list(ast.walk(ast.parse((EXAMPLE / "cutlint_warp_mask.py").read_text())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert {each for each in modules if each.partition(".")[0] not in sys.stdlib_module_names} == {"cutlint.api"}


def test_released_example_still_finds_and_fixes(released_site, project):
    kernel = project({"a.cu": BUG}) / "a.cu"
    done = call(*MODULE, "--format", "concise", site=released_site)
    assert done.stdout == f"a.cu:1:50: warning: the mask of `__shfl_sync` leaves out lanes 28-31 [{RULE}]\n"
    assert call(*MODULE, "--fix", "--unsafe-fixes", site=released_site).returncode == 0
    assert kernel.read_text() == BUG.replace("0xfffffff", "0xffffffff")


def test_released_example_still_passes_its_fixture(released_site, project):
    project({"masks.cu": (RELEASED / "tests/masks.cu").read_bytes()})
    check = f"from cutlint.testing import check_fixture; check_fixture('masks.cu', '{RULE}')"
    done = call(sys.executable, "-c", check, site=released_site)
    assert done.returncode == 0, done.stderr


def test_rule_is_listed_and_explained(site):
    assert RULE in call(*MODULE, "--list-rules", site=site).stdout
    assert "names 28 lanes" in call(*MODULE, "--explain", RULE, site=site).stdout


def test_rule_can_be_suppressed(site, project):
    project({"a.cu": f"// cutlint: ignore[{RULE}]\n{BUG}"})
    assert call(*MODULE, site=site).returncode == 0


def test_fix_is_applied_only_when_unsafe_fixes_are(site, project):
    kernel = project({"a.cu": BUG}) / "a.cu"
    assert call(*MODULE, "--fix", site=site).returncode == 1
    assert kernel.read_text() == BUG
    assert call(*MODULE, "--fix", "--unsafe-fixes", site=site).returncode == 0
    assert kernel.read_text() == BUG.replace("0xfffffff", "0xffffffff")


def test_own_test_passes_and_notices_a_missing_marker(site, project):
    tests = shutil.copytree(EXAMPLE / "tests", project({}) / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    done = call(sys.executable, "-m", "pytest", tests, site=site)
    assert done.returncode == 0, done.stdout
    fixture = tests / "masks.cu"
    fixture.write_text(fixture.read_text() + BUG)
    done = call(sys.executable, "-m", "pytest", tests, site=site)
    assert done.returncode == 1
    assert "unexpected warning" in done.stdout


@pytest.mark.parametrize("command", [SCRIPT, MODULE], ids=["script", "module"])
def test_plugin_in_the_linted_repository_is_not_loaded(site, project, command):
    root = project({"a.cu": BUG})
    shutil.copytree(site, root, dirs_exist_ok=True)
    project({"cutlint_warp_mask.py": "open('imported', 'w').close()\n" + (site / "cutlint_warp_mask.py").read_text()})
    assert call(*command).returncode == 0
    assert f"unknown rule '{RULE}'" in call(*command, "--select", RULE).stderr
    assert not (root / "imported").exists()

    assert call(*command, site=root).returncode == 1  # the same files do load once the user puts them on the path
    assert (root / "imported").exists()
