"""The example plugin, installed and run as its user would."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "plugin"
RULE = "short-warp-mask"
BUG = "__device__ int first(int x) { return __shfl_sync(0xfffffffu, x, 0); }\n"
MODULE = [sys.executable, "-m", "cutlint"]
SCRIPT = [Path(sysconfig.get_path("scripts"), "cutlint")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder with the plugin installed in it."""
    folder = tmp_path_factory.mktemp("plugin")
    copy = shutil.copytree(EXAMPLE, folder / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", copy], check=True)
    return folder / "site"


def call(*command, site=None):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONSAFEPATH")}
    if site:
        environment["PYTHONPATH"] = str(site)
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_installed_rule_runs_by_default(site, project):
    project({"a.cu": BUG})
    done = call(*MODULE, "--format", "concise", site=site)
    assert done.stdout == f"a.cu:1:50: warning: the mask of `__shfl_sync` leaves out lanes 28-31 [{RULE}]\n"
    assert done.returncode == 1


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
    assert kernel.read_text() == BUG.replace("0xfffffffu", "0xffffffffu")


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
