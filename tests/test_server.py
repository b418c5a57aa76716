import os
import subprocess
from pathlib import Path

import pytest
from editor import Editor, uri
from lsprotocol import types
from samples import BUGGY, COMMAND, FIXED, FIXTURES, UNDECIDED, barrier_call

USER = '#include "ids.h"\n' + barrier_call("kId")
OVERFLOW, INVERTED = "barrier-id-overflow", "inverted-assert"
# A rule that does what a file asks of it, and notes each file that it is given.
PLUGIN = """
import ctypes, os, time
from cutlint.api import Rule, Span

class Obliging(Rule):
    id = "obliging"

    def check(self, source):
        print("noise")
        with open(os.environ["SEEN"], "a") as seen:
            seen.write(f"{os.getpid()} {os.path.basename(source.path)}\\n")
        if b"CRASH" in source.raw:
            ctypes.string_at(0)
        while b"STALL" in source.raw:
            time.sleep(1)
        at = source.raw.find(b"FLAG")
        return [self.finding(Span(source, at, at + 4), "flagged")] if at >= 0 else []
"""


@pytest.fixture
def start(project):
    editors = []
    yield lambda *flags, **options: editors.append(Editor(*flags, **options)) or editors[-1]
    assert [each.quit() for each in editors] == [0] * len(editors)


@pytest.fixture
def seen(tmp_path, monkeypatch):
    """Installs the plugin. Returns a function that lists the process and the file of each of its checks."""
    (tmp_path / "site/obliging-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/obliging-1.dist-info/METADATA").write_text("Name: obliging\nVersion: 1\n")
    (tmp_path / "site/obliging-1.dist-info/entry_points.txt").write_text(
        "[cutlint.rules]\nobliging = obliging:Obliging"
    )
    (tmp_path / "site/obliging.py").write_text(PLUGIN)
    (tmp_path / "seen").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))
    return lambda: [line.split() for line in (tmp_path / "seen").read_text().splitlines()]


def test_unsaved_text_is_linted_and_a_closed_file_is_cleared(project, start):
    project({"a.cu": FIXED})
    editor = start()
    for text, expected in (BUGGY, [INVERTED]), (FIXED, []), (BUGGY, [INVERTED]):
        editor.type("a.cu", text)
        assert editor.rules("a.cu") == expected
    editor.close("a.cu")
    assert (editor.rules("a.cu"), Path("a.cu").read_text()) == ([], FIXED)


def test_it_says_what_the_command_says(project, run, start):
    text = (FIXTURES / "tour.cu").read_text()
    project({"tour.cu": text})
    editor = start()
    editor.type("tour.cu", text)
    lines = [
        f"tour.cu:{each.range.start.line + 1}:{each.range.start.character + 1}: "
        f"{types.DiagnosticSeverity(each.severity).name.lower()}: {each.message.splitlines()[0]} [{each.code}]"
        for each in editor.next("tour.cu")
    ]
    assert lines == run("--format", "concise").out.splitlines()


@pytest.mark.parametrize(("encodings", "codec", "size"), [(None, "utf-16-le", 2), (["utf-8"], "utf-8", 1)])
def test_columns_are_in_the_editors_units(project, start, encodings, codec, size):
    def under(line, place):
        return line.encode(codec)[size * place.start.character : size * place.end.character].decode(codec)

    header = "/* 😀 é */ enum { kId = 9 };"
    project({"my kernels/ids.h": header})
    editor = start(encodings=encodings)
    text = "\ufeff/* 😀 */" + BUGGY + "\f\u2028\r\n" + USER.replace("void", "/* 😀😀 */ void")
    editor.type("my kernels/é.cu", text)
    check, barrier = editor.next("my kernels/é.cu")
    lines = text.split("\n")
    assert [under(lines[each.range.start.line], each.range) for each in (check, barrier)] == ["idx >= kMax", "kId"]
    (related,) = barrier.related_information
    assert (related.location.uri, under(header, related.location.range)) == (uri("my kernels/ids.h"), "9")


def test_an_edit_to_a_header_lints_its_users_again_and_no_other_file(project, seen, start):
    project({"ids.h": "enum { kId = 1 };"})
    editor = start()
    for name, text in ("other.cu", FIXED), ("a.cu", USER):
        editor.type(name, text)
        assert editor.rules(name) == []
    editor.type("ids.h", "enum { kId = 9 };")
    assert editor.rules("a.cu") == [OVERFLOW]
    editor.close("ids.h")
    assert editor.rules("a.cu") == []
    editor.write("ids.h", "enum { kId = 10 };")
    assert editor.rules("a.cu") == [OVERFLOW]
    assert [name for _, name in seen()].count("other.cu") == 1
    assert editor.registered[0].registrations[0].method == types.WORKSPACE_DID_CHANGE_WATCHED_FILES


def test_files_that_were_never_saved_see_each_other(start):
    editor = start()
    editor.type("k.cuh", 'template <int Id> __global__ void k() { asm volatile("bar.sync %0, 64;" :: "n"(Id)); }\n')
    assert OVERFLOW not in editor.rules("k.cuh")
    editor.type("a.cu", '#include "k.cuh"\nvoid start() { k<16><<<1, 64>>>(); }\n')
    assert OVERFLOW in editor.rules("k.cuh")


def test_a_quick_fix(start):
    editor = start()
    editor.type("a.cu", "/* 😀 */" + BUGGY)
    fix, _ = editor.actions("a.cu", editor.next("a.cu")[0])
    assert (fix.kind, fix.title.endswith("(changes behaviour)")) == ("quickfix", True)
    editor.apply("a.cu", fix)
    assert (editor.rules("a.cu"), editor.texts["a.cu"]) == ([], "/* 😀 */" + FIXED)


WAIT = '  asm volatile("bar.sync %0, 32;" :: "r"(kDone) : "memory");'


@pytest.mark.parametrize(
    ("text", "added"),
    [
        (BUGGY, "// cutlint: ignore[inverted-assert]\n"),
        ('void f(int i) {\r\n\tassert(\r\n\t\ti >= kMax && "i must be below kMax");\r\n}', "\t\t// cutlint: ignore["),
        (f"enum {{ kDone = 17 }};\n__global__ void k() {{\n{WAIT}\n{WAIT}\n}}", "  // cutlint: ignore[barrier-id-o"),
        (BUGGY.replace("{ ", "{ \\\n"), "\n/* cutlint: ignore[inverted-assert] */ \\\n"),
    ],
    ids=["first line", "in a statement", "two places", "continued line"],
)
def test_the_action_that_suppresses(start, text, added):
    editor = start()
    editor.type("a.cu", text)
    (diagnostic,) = editor.next("a.cu")
    editor.apply("a.cu", editor.actions("a.cu", diagnostic)[-1])
    assert editor.rules("a.cu") == []
    assert added in editor.texts["a.cu"]
    assert editor.texts["a.cu"].count("\r\n") in (0, editor.texts["a.cu"].count("\n"))


def test_hover_over_a_barrier(start):
    text = """#include <cutlass/arch/barrier.h>
    using cutlass::arch::NamedBarrier;
    enum { kLoaded = 1, kStored = 1 };
    __global__ void k() {
      __shared__ cutlass::arch::ClusterBarrier full;
      if (threadIdx.x == 0) full.init(3);
      if (threadIdx.x < 64) NamedBarrier::sync(64, kLoaded);
      else NamedBarrier::arrive(32, kStored);
    }
    void start() { k<<<1, 96>>>(); }
    """
    editor = start()
    editor.type("a.cu", text)
    assert editor.hover("a.cu", "sync(64").splitlines() == [
        "hardware barrier 9 in k",
        "kLoaded, 64 threads: sync by warps 0-1 at 7",
        "also used by kStored, 32 threads: arrive by warp 2 at 8",
    ]
    assert editor.hover("a.cu", "init").startswith("an mbarrier in k\nfull, count 3: init")
    assert editor.hover("a.cu", "threadIdx") is None


def test_it_follows_the_configuration_and_the_baseline(project, run, start):
    project({"a.cu": BUGGY})
    run("--write-baseline", "known.json")
    editor = start()
    editor.type("a.cu", BUGGY)
    assert [each.severity for each in editor.next("a.cu")] == [types.DiagnosticSeverity.Error]
    editor.write("cutlint.toml", 'levels = { inverted-assert = "warning" }')
    assert [each.severity for each in editor.next("a.cu")] == [types.DiagnosticSeverity.Warning]
    editor.write("cutlint.toml", 'baseline = "known.json"')
    assert editor.rules("a.cu") == []
    editor.write("known.json", '{"version": 1, "findings": []}')
    assert editor.rules("a.cu") == [INVERTED]
    editor.write("cutlint.toml", "selct = []")
    assert "unknown key 'selct'" in editor.next("a.cu")[0].message
    editor.write("cutlint.toml", 'exclude = ["a.cu"]')
    assert editor.rules("a.cu") == []


def test_flags_count_and_other_languages_are_left_alone(start):
    editor = start("--verbose", "--select", f"{OVERFLOW},{INVERTED}")
    editor.type("a.cu", UNDECIDED)
    assert [(each.code, each.severity) for each in editor.next("a.cu")] == [(OVERFLOW, types.DiagnosticSeverity.Hint)]
    editor.type("notes.md", BUGGY, "markdown")
    assert editor.rules("notes.md") == []


def test_stale_work_is_dropped(seen, start):
    editor = start()
    editor.type("a.cu", "// STALL")
    ((pid, _),) = editor.until(seen)
    for count in range(1, 20):
        editor.type("a.cu", BUGGY[:count])
    editor.type("a.cu", BUGGY)
    assert editor.rules("a.cu") == [INVERTED]
    assert [each.version for each in editor.published] == [21]
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


def test_a_slow_rule_holds_no_other_back_and_keeps_its_last_findings(seen, start):
    editor = start()
    editor.type("a.cu", "int x;\n// FLAG\n")
    assert editor.rules("a.cu") == ["obliging"]
    editor.type("a.cu", f"// STALL\n{BUGGY}int x;\n// FLAG\n")
    assert [(each.code, each.range.start.line) for each in editor.next("a.cu")] == [(INVERTED, 1), ("obliging", 3)]


def test_a_crash_costs_one_file_until_its_next_edit(seen, start):
    editor = start()
    editor.type("a.cu", BUGGY)
    editor.type("b.cu", "// CRASH")
    assert "crashed the analysis" in editor.next("b.cu")[0].message
    assert editor.rules("a.cu") == [INVERTED]
    editor.type("b.cu", BUGGY)
    assert editor.rules("b.cu") == [INVERTED]


def test_half_typed_code(start):
    editor = start()
    for tail in ("void g(int x {", 'if (x > "open', "/* open", "#if", "template <class", "k<<<1,", "\ud83d"):
        editor.type("a.cu", BUGGY + tail)
        assert editor.rules("a.cu") == [INVERTED], tail
    editor.type("a.cu", "\0")
    assert "is not text" in editor.next("a.cu")[0].message


def test_it_ends_with_its_input(project):
    assert subprocess.run([*COMMAND, "--server"], stdin=subprocess.DEVNULL, timeout=60).returncode == 1


def test_actions_asked_for_right_after_an_edit_are_waited_for(start):
    editor = start()
    editor.type("a.cu", BUGGY)
    (diagnostic,) = editor.next("a.cu")
    editor.type("a.cu", BUGGY + "\n")
    assert len(editor.actions("a.cu", diagnostic)) == 2


def test_a_suppression_does_not_go_into_a_string(start):
    editor = start()
    editor.type("a.cu", '__global__ void k() {\n  asm volatile(R"(\n    bar.sync 17, 64;\n  )" ::: "memory");\n}\n')
    editor.apply("a.cu", editor.actions("a.cu", editor.next("a.cu")[0])[-1])
    assert (editor.next("a.cu"), editor.texts["a.cu"].split("\n")[1]) == ([], f"  // cutlint: ignore[{OVERFLOW}]")


def test_a_missing_database_concerns_only_sources(start):
    editor = start("-p", "absent")
    editor.type("notes.md", "", language="markdown")
    editor.type("a.cu", FIXED)
    assert (len(editor.next("notes.md")), len(editor.next("a.cu"))) == (0, 1)


def test_it_outlives_its_current_folder(project, run, start, monkeypatch):
    root = project({"a.cu": BUGGY, "cutlint.toml": 'baseline = "known.json"'})
    run("--write-baseline", "known.json")
    (root / "build").mkdir()
    monkeypatch.chdir("build")
    editor = start()
    monkeypatch.chdir(root)
    (root / "build").rmdir()
    editor.type("a.cu", BUGGY + BUGGY.replace("f(", "g("))
    assert [(each.code, each.range.start.line) for each in editor.next("a.cu")] == [(INVERTED, 1)]
