"""Files as people save them, hostile input, and processes that die."""

import cProfile
import ctypes
import os
import pstats
import random
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from fuzz import targets
from samples import BUGGY, FIXTURES, MARKED

import cutlint
from cutlint import limits
from cutlint.run import engine, registry
from cutlint.run.selection import plan
from cutlint.run.settings import Settings

TOUR = (FIXTURES / "tour.cu").read_bytes()
COMMAND = [sys.executable, "-m", "cutlint", "--no-cache", "--format", "concise"]
WAIT = 'void f() {{ asm volatile("bar.sync %0, 32;" :: "r"({}) : "memory"); }}\n'


def flagged_text(findings):
    places = [(each.rule, each.location) for each in findings]
    return [(rule, place.line, place.source_line[place.column - 1 : place.end_column - 1]) for rule, place in places]


SAVED = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "CR": lambda text: text.replace(b"\n", b"\r"),
    "BOM": lambda text: b"\xef\xbb\xbf" + text,
    "tabs": lambda text: text.replace(b"\n  ", b"\n\t"),
    "non-ASCII": lambda text: text.replace(b"\n  ", "\n/* größer 漢 */".encode()),
    "Latin-1": lambda text: text.replace(b"\n  ", "\n/* größer */".encode("latin-1")),
    "no final newline": bytes.rstrip,
    "half-typed": lambda text: text + b'\nvoid later(int x {\n  if (x > "open\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_findings_at_the_right_columns(project, form):
    project({"clean.cu": TOUR, "my kernels/é.cu": SAVED[form](TOUR)})
    expected = flagged_text(cutlint.lint("clean.cu"))
    assert len(expected) == 4
    assert flagged_text(cutlint.lint("my kernels")) == expected


@pytest.mark.parametrize("in_git", [True, False])
def test_symlink_loops(project, run, in_git):
    root = project({"a.cu": '#include "self.h"\n' + BUGGY})
    (root / "loop").symlink_to(root)
    (root / "self.h").symlink_to("self.h")
    if not in_git:
        (root / ".git").rename(root.parent / "moved")
    assert "1 file, 1 finding" in run().out


HOSTILE = {
    "100 MB": (lambda: {"bad.cu": b"int x;\n" * 15_000_000}, "is larger than 16 MB"),
    "brackets": (lambda: {"bad.cu": WAIT.format("(" * 50_000 + "1" + ")" * 50_000)}, "nests brackets more than"),
    "sum": (lambda: {"bad.cu": WAIT.format("1+" * 200_000 + "1")}, "has an expression of more than"),
    "shorter sum": (lambda: {"bad.cu": WAIT.format("1+" * 20_000 + "1")}, "is nested too deeply"),
    "include depth": (
        lambda: (
            {"bad.cu": '#include "0.inc"\n' + WAIT.format("kId")}
            | {f"{n}.inc": f'#include "{n + 1}.inc"' for n in range(300)}
        ),
        "nests includes more than",
    ),
    "cyclic includes": (lambda: {"bad.cu": '#include "b.h"\n' + WAIT.format("kId"), "b.h": '#include "bad.cu"'}, ""),
    "cyclic constants": (lambda: {"bad.cu": "#define M M + a\nconstexpr int a = b, b = a;\n" + WAIT.format("M")}, ""),
    "endless loop": (
        lambda: {"bad.cu": "constexpr int g() { for (;;) {} }\nconstexpr int k = g();" + WAIT.format("k")},
        "",
    ),
    "endless recursion": (
        lambda: {
            "bad.cu": "constexpr int g(int n) { return g(n + 1) + g(n + 2); }\nconstexpr int k = g(0);"
            + WAIT.format("k")
        },
        "",
    ),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_input_ends_quickly_and_costs_no_other_file(project, kind):
    files, refusal = HOSTILE[kind]
    project({**files(), "good.cu": BUGGY})

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    done = subprocess.run([*COMMAND, "--verbose"], capture_output=True, text=True, timeout=10, preexec_fn=cap)
    assert "good.cu:1:26: error" in done.stdout
    assert done.returncode == (2 if refusal else 1), done.stderr
    assert f"bad.cu: {refusal}" in done.stderr if refusal else re.search(r"bad.cu:\S+ undecided", done.stdout)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda: ctypes.string_at(0), "crashed the analysis"),
        (lambda: ctypes.PyDLL(None).pause(), "took more than 3 seconds"),
        (lambda: sum(range(10**12)), "took more than 1 seconds of CPU time"),
    ],
    ids=["crash", "hang", "spin"],
)
def test_a_fault_in_native_code_costs_one_file(project, run, monkeypatch, fault, said):
    project(dict.fromkeys(["a.cu", "b.cu", "c.cu"], BUGGY))
    monkeypatch.setattr(limits, "SECONDS", 1)
    monkeypatch.setattr(limits, "WALL_PER_CPU", 3)

    def check(source):
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # or pytest's handler prints a traceback
        return [fault()] if source.path.endswith("b.cu") else []

    monkeypatch.setattr(registry.load("barrier-id-overflow"), "check", check)
    done = run("--jobs", "1", "--format", "concise")
    assert (done.status, [line[:4] for line in done.out.splitlines()]) == (2, ["a.cu", "c.cu"])
    assert f"b.cu: {said}" in done.err


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ctrl_c_leaves_no_worker_and_no_file(project):
    root = project({f"{n}.cu": TOUR for n in range(400)})
    process = subprocess.Popen(
        [*COMMAND, "--jobs=2", "--output=out.txt"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's `&` leaves it ignored
    )
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    deadline = time.monotonic() + 30
    while len(children.read_text().split()) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate(timeout=10)[1], process.returncode) == (b"", 130)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert list(root.glob("out.txt*")) == []


def test_a_closed_pipe_ends_quietly(project):
    project({"a.cu": BUGGY})
    process = subprocess.Popen(COMMAND, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait(timeout=10)) == (b"", 2)


def mangled(seed, count):
    generator = random.Random(seed)
    texts = [path.read_bytes() for path in MARKED]
    for _ in range(count):
        first, second = generator.choices(texts, k=2)
        cut = first[: generator.randrange(len(first))]
        yield cut + generator.choice([b"", second[generator.randrange(len(second)) :], first[len(cut) + 5 :]])


def test_the_prepass_keeps_length_and_lines_and_the_ptx_reader_its_bounds():
    for text in mangled(1, 300):
        targets.check_prepass(text)
        targets.check_ptx(text[-200:])


def test_truncated_and_spliced_fixtures_never_crash_a_rule(project, run):
    project({f"{n}/a.cu": text for n, text in enumerate(mangled(2, 150))})
    done = run("--select", ",".join(registry.installed()))
    assert (done.err, done.status) == ("", 1)


def test_ten_times_the_input_takes_at_most_twelve_times_the_calls(project):
    body = "".join(
        path.read_text() for path in MARKED if path.suffix == ".cu" and path.parent.name.startswith("barrier-")
    )
    body = re.sub(r"(?m)^#(?:.*\\\n)*.*", "", body) + TOUR.decode()
    project(
        {"one/a.cu": f"namespace n {{{body}}}", "long/a.cu": "".join(f"namespace n{n} {{{body}}}" for n in range(10))}
    )
    project({f"many/{n}.cu": f"namespace n {{{body}}}" for n in range(10)})

    def calls(folder):
        profile = cProfile.Profile()
        result = profile.runcall(
            engine.run, plan([folder], Settings()), [*map(registry.load, registry.selected(None, ()))]
        )
        assert result.findings and not result.trouble
        return pstats.Stats(profile).total_calls

    calls("one")  # loads libclang, and fills its caches
    assert max(calls("long"), calls("many")) <= 12 * calls("one")
