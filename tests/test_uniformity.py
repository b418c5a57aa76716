"""A value that the model cannot compute must still be known to depend on the thread, or a barrier is called clean."""

import json

import pytest

KERNEL = """struct Pair {{ int a, b; __device__ void set(int value) {{ a = value; }} }};
__device__ void mark(int* flags, int at) {{ flags[at] = 1; }}
__device__ void fill(int* to, int count, int value) {{ while (count--) *to++ = value; }}
__global__ void k(int* data, int n) {{
  int t = {index}, x = 0;
  {code}
  if (x) __syncthreads();
  data[threadIdx.x] = 0;
}}
"""
# Each makes `x` from `t`.
ROUTES = {
    "the index of a store": "int seen[64] = {}; seen[t % 64] = 1; x = seen[0];",
    "the index of a store into a row": "int seen[8][8] = {}; seen[1][t % 8] = 1; x = seen[1][0];",
    "a value in a row": "float sums[4][4]; sums[1][2] = t; x = sums[1][2];",
    "the index of an object": "Pair pairs[4] = {}; pairs[t % 4].a = 1; x = pairs[0].a;",
    "the index of a receiver": "Pair pairs[4] = {}; pairs[t % 4].set(1); x = pairs[0].a;",
    "the index of a byte": "reinterpret_cast<char*>(&x)[t % 4] = 1;",
    "an index in a callee": "int seen[64] = {}; mark(seen, t % 64); x = seen[0];",
    "a reference to an element": "int seen[64] = {}; int& own = seen[t % 64]; own = 1; x = seen[0];",
    "a store through an element's address": "int seen[64] = {}; int* own = &seen[t % 64]; *own = 1; x = seen[0];",
    "a load through an element's address": "int seen[64] = {1}; int* own = &seen[t % 64]; x = *own;",
    "a pointer's offset": "int seen[64] = {}; int* own = seen + t % 64; *own = 1; x = seen[0];",
    "a choice of variables": "int other = 0; int* own = t ? &x : &other; *own = 1;",
    "a choice of objects": "Pair p{}, q{}; Pair* own = t ? &p : &q; own->set(1); x = p.a;",
    "a chosen variable's value": "int a = t, b = 1; int* some = n ? &a : &b; x = *some;",
    "a pointer that a loop moves": "int all[64] = {}; fill(all, n, t); x = all[0];",
    "an element of a range": "int all[2] = {t, t}; for (int each : all) x += each;",
    "the length of a range": "for (int each : rows_of(t)) x = 1;",
    "a copy of bytes": "int own = t; memcpy(&x, &own, 4);",
    "an array that is handed on": "int all[4] = {0, t}; x = sum_of(all + 1);",
    "a callback's argument": "for_all(data + t, [&](int each) { x = each; });",
    "a callback's result": "x = first_of([&] { return t; });",
    "a statement expression": "x = ({ int own = t; own * 2; });",
}


@pytest.mark.parametrize("code", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize(("index", "sites"), [("threadIdx.x", 1), ("blockIdx.x", 0)])
def test_a_barrier_is_clean_only_if_all_threads_get_the_same(project, run, code, index, sites):
    project({"a.cu": KERNEL.format(index=index, code=code)})
    report = json.loads(run("--format", "json", "--select", "divergent-syncthreads").out)
    assert not report["trouble"]
    assert len(report["findings"] + report["undecided"]) == sites
