"""What sources cost as they grow in one respect. Each has one bug, which shows that it was read."""

import os
import resource
import subprocess
import time

import pytest
from samples import COMMAND

from cutlint.findings import Result
from cutlint.run import checker, workers

BAD_WAIT = 'asm volatile("bar.sync 17, 32;" ::: "memory");'
WAIT = '__device__ void wait(int id) { asm volatile("bar.sync %0, 32;" :: "r"(id) : "memory"); }\n'


def checks(count):
    lines = [f'  assert(rows[{n}] < kMax && "rows[{n}] must be below kMax, or else");\n' for n in range(count)]
    return "void f(int* rows, int n) {\n" + "".join(lines) + '  assert(n >= kMax && "n must be below kMax");\n}\n'


def checking_functions(count):
    line = 'void f{0}(int i) {{ assert(i {1} kMax && "i must be below kMax"); }}\n'
    return "".join(line.format(n, "<") for n in range(count)) + line.format("", ">=")


def call_levels(count):
    """Each level calls the one below three times."""
    text = "__device__ void f0(float* s) { s[threadIdx.x] += 1; __syncthreads(); }\n"
    text += "".join(f"__device__ void f{n + 1}(float* s) {{ f{n}(s); f{n}(s); f{n}(s); }}\n" for n in range(count))
    kernel = f"__global__ void k() {{ __shared__ float s[32]; {BAD_WAIT} f{count}(s); }}\n"
    return text + kernel + "void start() { k<<<1, 32>>>(); }\n"


def loop_levels(count):
    """Each level has a loop that calls the one below, and whose body moves its counter too."""
    level = """__device__ void f{0}(int n, int& total) {{
  int own = 0;
  for (int i = 0; i < n; ++i) {{ f{1}(n, own); f0(n, total); if (n > 9) ++i; }}
}}
"""
    text = "__device__ void f0(int n, int& total) { ++total; }\n"
    text += "".join(level.format(n + 1, n) for n in range(count))
    return text + WAIT + f"__global__ void k(int n) {{ int total = 0; f{count}(n, total); wait(17); }}\n"


def carried_variables(count):
    """Each trip hands every variable on to the next, so the last depends on them all."""
    names = "".join(f"  int v{n} = 0;\n" for n in range(count + 1))
    steps = "".join(f"    v{n + 1} = v{n} * 2;\n" for n in reversed(range(count)))
    loop = f"  for (int i = 0; i < n; ++i) {{\n    if (v{count}) __syncthreads();\n{steps}    v0 = i;\n  }}\n"
    return f"__global__ void k(int n) {{\n{names}{loop}  {BAD_WAIT}\n}}\n"


def pointer_steps(count):
    body = "".join(f"  if (flags[{n}]) p += {n % 7 + 1};\n  *p = 0;\n" for n in range(count))
    return f"__global__ void k(int* p, const int* flags) {{\n{body}  {BAD_WAIT}\n}}\n"


def early_returns(count):
    body = "".join(f"  x[{n}] = 0;\n  if (flags[{n}]) return;\n" for n in range(count))
    return f"__global__ void k(int* x, const int* flags) {{\n  {BAD_WAIT}\n{body}}}\n"


def offset_from_flags(count):
    """The shared array makes the checks for races look at the offset."""
    body = "".join(f"  at += flags[{n}] ? {n % 7 + 1} : 0;\n" for n in range(count))
    head = f"__global__ void k(int* x, const int* flags) {{\n  __shared__ int s[32];\n  {BAD_WAIT}\n  int at = 0;\n"
    return head + body + "  x[at] = 0;\n}\nvoid start(int* x, int* flags) { k<<<2, 32>>>(x, flags); }\n"


def conditionals(count):
    body = "".join(f"#if OPTION_{n}\n  x += {n};\n  __syncthreads();\n#endif\n" for n in range(count))
    kernel = f"__global__ void k(int* out) {{\n  int x = 0;\n{body}  out[threadIdx.x] = x;\n  {BAD_WAIT}\n}}\n"
    return kernel + "void start(int* out) { k<<<1, 32>>>(out); }\n"


def kernels(count):
    kernel = """__global__ void k{0}(float* x, int n) {{
  __shared__ float s[32];
  s[threadIdx.x] = x[0];
  __syncthreads();
  if (blockIdx.x * 32 + threadIdx.x < n) x[blockIdx.x * 32 + threadIdx.x] = s[31 - threadIdx.x];
}}
void start{0}(float* x, int n) {{ k{0}<<<(n + 31) / 32, 32>>>(x, n); }}
"""
    return "".join(map(kernel.format, range(count))) + f"__global__ void last() {{ {BAD_WAIT} }}\n"


def warp_exchanges(count):
    body = "".join(f"  s[t] = v; __syncwarp(); v += s[t ^ {n % 31 + 1}]; __syncwarp();\n" for n in range(count))
    kernel = f"__global__ void k(float v) {{\n  __shared__ float s[256];\n  int t = threadIdx.x;\n{body}}}\n"
    return kernel + f"void start() {{ k<<<1, 256>>>(0); }}\n__global__ void last() {{ {BAD_WAIT} }}\n"


def overloads(count):
    tagged = "".join(f"struct T{n} {{}};\n__device__ int id(T{n}) {{ return {n + 17}; }}\n" for n in range(count))
    return tagged + WAIT + "__global__ void k() { wait(id(T0{})); }\n"


@pytest.fixture
def seconds(project):
    """The CPU time that a text takes, with a limit on address space."""

    def measure(text, megabytes=1500):
        project({"a.cu": text})
        process = subprocess.Popen(
            [*COMMAND, "--no-cache", "--format=concise"],
            stdout=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes * 10**6,) * 2),
        )
        with process.stdout as out:
            findings = out.readlines()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        assert (process.returncode, len(findings)) == (1, 1)
        return usage.ru_utime + usage.ru_stime

    return measure


@pytest.mark.parametrize("source", [checks, checking_functions])
def test_ten_thousand_checks(seconds, source):
    assert seconds(source(10_000)) < 20


@pytest.mark.parametrize(
    ("source", "size"),
    [
        (call_levels, 12),
        (conditionals, 1_000),
        (kernels, 3_000),
        (carried_variables, 4_000),
        (pointer_steps, 8_000),
        (warp_exchanges, 800),
        (overloads, 8_000),
    ],
)
def test_the_cost_is_in_proportion_to_the_length(seconds, source, size):
    """A quarter of the length may be a quarter of the cost. The other factor of two is for a noisy machine."""
    assert seconds(source(size)) < 2 * 4 * seconds(source(size // 4))


@pytest.mark.parametrize(("source", "size"), [(early_returns, 3_000), (offset_from_flags, 5_000)])
def test_the_links_of_a_long_chain_do_not_each_keep_all_that_went_before(seconds, source, size):
    assert seconds(source(size), megabytes=300) < 20


def test_calls_past_the_budget_are_not_called_clean(project, run):
    project({"a.cu": call_levels(12)})
    assert "undecided[shared-memory-race]" in run("--verbose").out


def test_a_wrapper_that_is_called_past_the_budget_is_undecided(project, run):
    project({"a.cu": WAIT + call_levels(12).replace(BAD_WAIT, "").replace("f12(s); }", "f12(s); wait(17); }")})
    (line,) = run("--verbose", "--format=concise", "--select=barrier-id-overflow").out.splitlines()
    assert line.endswith("undecided[barrier-id-overflow]: the call of `wait` is past the limit on depth or length")


def test_a_wrapper_that_a_header_calls_past_the_budget_is_undecided_where_the_file_enters_it(project, run):
    levels = call_levels(12).partition("__global__")[0]
    header = WAIT + levels + "__device__ void all(float* s, int id) { f12(s); wait(id); }\n"
    project({"a.cuh": header, "a.cu": '#include "a.cuh"\n__global__ void k(float* s) { all(s, 17); }\n'})
    (line,) = run("--verbose", "--format=concise", "--select=barrier-id-overflow", "a.cu").out.splitlines()
    assert line == "a.cu:2:31: undecided[barrier-id-overflow]: the call of `wait` is past the limit on depth or length"


def test_nested_loops_do_not_double_the_passes_at_each_level(project, run):
    project({"a.cu": loop_levels(20)})
    assert "hardware barrier 17" in run("--select=barrier-id-overflow").out


@pytest.mark.parametrize(("worth", "expected"), [(0, ["a", "b", "b"]), (2**40, ["a", "b"])], ids=["gains", "gains not"])
def test_a_worker_that_grows_too_large_hands_its_file_to_a_new_one_if_that_gains_room(
    monkeypatch, tmp_path, worth, expected
):
    def check(path, relay):
        with open(tmp_path / "started", "a") as started:
            started.write(f"{os.getpid()} {path}\n")
        end = time.process_time() + 0.3
        while time.process_time() < end:
            sum(range(10_000))
        return Result([path])

    monkeypatch.setattr(workers, "_HAND_OVER_AT_BYTES", 0)
    monkeypatch.setattr(workers, "_RETIRE_AT_BYTES", 2**40)
    monkeypatch.setattr(workers, "_WORTH_HANDING_OVER_BYTES", worth)
    assert [result.paths for _, result in workers.results(check, [["a", "b"]], 1, 10)] == [["a"], ["b"]]
    processes, paths = zip(*map(str.split, (tmp_path / "started").read_text().splitlines()), strict=True)
    assert list(paths) == expected
    assert processes[0] == processes[1] not in processes[2:]


@pytest.fixture
def short_of_memory(monkeypatch, tmp_path):
    """Each worker is too large once it has finished a rule. Lists the process and the id of each rule that ends."""
    log, run_rule = tmp_path / "ended", checker._run

    def slowly(rule, source, result):
        end = time.process_time() + 0.1
        while time.process_time() < end:
            sum(range(10_000))
        run_rule(rule, source, result)
        with open(log, "a") as ended:
            ended.write(f"{os.getpid()} {rule.id}\n")

    def start():
        monkeypatch.setattr(checker, "_run", slowly)
        monkeypatch.setattr(workers, "_HAND_OVER_AT_BYTES", 0)
        monkeypatch.setattr(workers, "_WORTH_HANDING_OVER_BYTES", 0)
        return lambda: [line.split() for line in log.read_text().splitlines()]

    return start


def test_a_file_that_goes_from_worker_to_worker_has_the_same_report(project, run, short_of_memory):
    hidden = f"__global__ void hidden() {{ {BAD_WAIT} }}  // cutlint: ignore[barrier-id-overflow]\n"
    unused = "int none;  // cutlint: ignore[inverted-assert]\n"
    project({"a.cu": checks(1) + f"__global__ void k() {{ {BAD_WAIT} }}\n" + hidden + unused})
    arguments = ("--select=all", "--no-cache", "--format=json")
    whole = run(*arguments).out
    ended = short_of_memory()
    assert run(*arguments).out == whole
    assert all(each in whole for each in ("hardware barrier 17", "inverted-assert", "unused-suppression"))
    assert len({process for process, _ in ended()}) == workers._MOST_TURNS


def test_a_later_worker_knows_that_an_earlier_one_has_read_the_includers(project, run, short_of_memory):
    user = 'constexpr int kId = {};\n#include "k.cuh"\n'
    header = '__global__ void k() { asm volatile("bar.sync %0, 32;" :: "n"(kId)); assert(kId > 0); }\n'
    project({"k.cuh": header, "a.cu": user.format(1)})
    ended = short_of_memory()
    rules = "--select=barrier-id-overflow,inverted-assert"
    assert run(rules, "k.cuh").status == 0
    assert len({process for process, _ in ended()}) > 1
    project({"a.cu": user.format(17)})
    assert "hardware barrier 17" in run(rules, "k.cuh").out
