import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from cutlint.cli import main


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, and do not skip, with no GPU or no nvcc")
    parser.addoption("--sanitize", action="store_true", help="also print compute-sanitizer's verdict on each kernel")


@pytest.fixture(autouse=True)
def own_environment(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.delenv("CUTLASS_PATH", raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty git work tree as the current folder. Call it with a mapping to write files."""
    root = tmp_path / "project"
    subprocess.run(["git", "init", "-q", root], check=True)
    monkeypatch.chdir(root)

    def write(files):
        for name, content in files.items():
            path = Path(root, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write


@pytest.fixture
def run(capsys):
    def command(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return command
