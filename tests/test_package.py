"""What a new user gets: the README's first screen, and the distributions."""

import re
import shutil
import subprocess
import sys
import tarfile

import pytest
from samples import ROOT

README = (ROOT / "README.md").read_text()
NOT_SOURCE = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "*.egg-info", "build", "dist")


@pytest.fixture
def checkout(tmp_path):
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=NOT_SOURCE)


def test_the_readmes_first_screen_has_the_hang_that_its_command_prints(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    finding = run(re.search(r"bin/cutlint (\S+)", README)[1]).out.partition("\n\n")[0]
    assert "waits here for ever" in finding
    assert finding in "\n".join(README.splitlines()[:30])


@pytest.mark.corpus
def test_the_readmes_first_command_works_in_a_fresh_checkout(checkout):
    command = next(line for line in README.splitlines() if line.startswith("python3 -m venv"))
    done = subprocess.run(command, shell=True, cwd=checkout, capture_output=True, text=True)
    assert (done.returncode, "waits here for ever" in done.stdout) == (1, True), done.stderr
    served = subprocess.run([checkout / ".venv/bin/cutlint", "--server"], input=b"", capture_output=True)
    assert served.stderr == b""


def test_the_source_distribution_has_its_licence_and_can_run_its_tests(checkout, tmp_path):
    wanted = {path.relative_to(checkout) for each in checkout.iterdir() for path in each.rglob("*") if path.is_file()}
    build = "from setuptools import build_meta; build_meta.build_sdist('../dist')"
    subprocess.run([sys.executable, "-c", build], cwd=checkout, check=True, capture_output=True)
    with tarfile.open(next((tmp_path / "dist").iterdir())) as archive:
        archive.extractall(tmp_path / "unpacked")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    assert "License-Expression: BSD-3-Clause" in (unpacked / "PKG-INFO").read_text()
    assert (unpacked / "LICENSE").exists()
    folders = ("benchmarks", "cutlint", "docs", "examples", "fixtures", "rules", "tests")
    assert [path for path in wanted if path.parts[0] in folders and not (unpacked / path).exists()] == []
    some = "rules_page or first_screen or no_script or what_github_requires or test_rules_are_listed"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", some], cwd=unpacked, capture_output=True, text=True
    )
    assert "5 passed" in done.stdout, done.stdout
