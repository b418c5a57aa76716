"""A value that the model cannot compute must still be known to depend on the thread, or a barrier is called clean."""

import json

import pytest

KERNEL = """struct Pair {{ int a, b; __device__ void set(int value) {{ a = value; }} }};
__device__ void mark(int* flags, int at) {{ flags[at] = 1; }}
__device__ void fill(int* to, int count, int value) {{ while (count--) *to++ = value; }}
struct Wide {{ struct {{ int at[2]; }} inner; }};
struct Packed {{
  int4 words[2];
  __device__ int& operator[](int at) {{ return ((int*)words)[at]; }}
  __device__ void load(int* from) {{ for (int i = 0; i < 2; ++i) words[i] = ((int4*)from)[i]; }}
}};
struct Cursor {{ int at; __device__ int operator*() const; }};
struct Rest {{
  int first;
  __device__ Cursor begin() const {{ return {{first}}; }}
  __device__ Cursor end() const {{ return {{64}}; }}
}};
struct Four {{ int at[4]; __device__ int* begin() {{ return at; }} __device__ int* end() {{ return at + 4; }} }};
__device__ void load_tile(Four& tile, const int* from);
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
    "the start of a range": "Rest rest{t}; for (int each : rest) x = 1;",
    "a store in PTX": 'asm("st.u32 [%0], %1;" :: "l"(&x), "r"(t) : "memory");',
    "a load in PTX": 'int own = t; asm("ld.u32 %0, [%1];" : "=r"(x) : "l"(&own));',
    "one of many outputs of PTX": 'int all[16]; asm("mov.u32 %0, %16;" : '
    + ", ".join(f'"=r"(all[{at}])' for at in range(16))
    + ' : "r"(t)); x = all[0];',
    "a jump back": "int left = t; again: __syncthreads(); if (--left > 0) goto again;",
    "a jump past it": "if (t > n) goto past; __syncthreads(); past: data[0] = 1;",
    "a copy of bytes": "int own = t; memcpy(&x, &own, 4);",
    "an array that is handed on": "int all[4] = {0, t}; x = sum_of(all + 1);",
    "a callback's argument": "for_all(data + t, [&](int each) { x = each; });",
    "a callback's result": "x = first_of([&] { return t; });",
    "a statement expression": "x = ({ int own = t; own * 2; });",
    "a member array that a loop fills": "Packed own; own.load(data + t); x = own[0];",
    "a method that is not found": "Queue own; own.push(t); x = own.top();",
    "a second such call": "Pair p{1, 2}; adjust(p, n); adjust(p, t); x = p.a;",
    "such a call in a loop": "Pair p{1, 2}; for (int i = 0; i < n; ++i) adjust(p, t); x = p.a;",
}
TENSOR = "auto r = cute::make_tensor<int>(cute::Shape<cute::_4, cute::_2>{}); r(0) = t; "
# What is stored in these is not followed, and cub deals its results out by thread.
OWN = {
    "a tensor in registers": TENSOR + "x = r(0);",
    "its subscript": TENSOR + "x = r[0];",
    "its slice": TENSOR + "auto row = r(cute::_, 0); x = row(0);",
    "its data": TENSOR + "x = *(r.data() + 1);",
    "another view of it": TENSOR + "x = cute::make_tensor(r.data(), 8)(0);",
    "a function of it": TENSOR + "x = largest(r);",
    "an output of such a function": TENSOR + "find_largest(r, &x);",
    "a callback on its elements": TENSOR + "cute::for_each(r, [&](int each) { x |= each; });",
    "an accumulator": "auto sum = partition_fragment_C(Mma{}, Tile{}); gemm(Mma{}, a, b, sum); x = sum(0) > 0;",
    "a fragment of an unknown class": "Fragment f; f[0] = t; x = f[0];",
    "a function that fills one": "Header own; read_header(own, data + t); x = own.length;",
    "a tile that a declared function fills": "Four tile; load_tile(tile, data); x = tile.at[0];",
    "a tile that an unknown one fills": "Four tile; warp::load(tile, data); x = tile.at[0];",
    "its accessor": "Fragment f; f[0] = t; x = f.at(0);",
    "its member": "wmma::fragment<wmma::accumulator> f; wmma::load_matrix_sync(f, data, 16); x = f.x[0];",
    "a member of an unknown class": "struct Rows { Fragment top; } rows; rows.top(0) = t; x = rows.top(0);",
    "an unnamed struct": "Wide w[2]; for (int i = 0; i < 2; ++i) w[i].inner.at[0] = t; x = w[0].inner.at[0];",
    "a row of those": "Wide w[2][2]; w[n][1].inner.at[0] = t; x = w[n][1].inner.at[0];",
    "a sum in the first thread": "__shared__ int room[64]; x = cub::BlockReduce<int, 64>(room).Sum(n);",
    "a share of a tile": "int own[2]; cub::BlockLoad<int, 64, 2>().Load(data, own); x = own[0];",
}
ALIKE = {
    "the size of a tensor in registers": TENSOR + "x = cute::size(r) > n;",
    "the size of its slice": TENSOR + "x = cute::size(r(cute::_, 0)) > n;",
    "a tensor in memory": "auto g = make_tensor(make_gmem_ptr(data), 64); g(t) = t; __syncthreads(); x = g(0);",
    "the length of a container": "Four four{{t, t, t, t}}; for (int each : four) __syncthreads();",
    "a variable whose address PTX only takes": 'x = n; asm("prefetch.L1 [%0];" :: "l"(&x), "r"(t));',
    "an array that a loop fills": "int all[64]; for (int i = 0; i < n; ++i) { x += *(all + n); all[i] = n; }",
    "a counter that is handed on": "for (int i = 0; i < n; ++i) { visit(i, t); __syncthreads(); }",
}


@pytest.fixture
def sites(project, run):
    def of(code, index="threadIdx.x"):
        project({"a.cu": KERNEL.format(index=index, code=code)})
        report = json.loads(run("--format", "json", "--select", "divergent-syncthreads").out)
        assert not report["trouble"]
        return len(report["findings"] + report["undecided"])

    return of


@pytest.mark.parametrize("code", ROUTES.values(), ids=ROUTES)
def test_a_barrier_is_clean_only_if_all_threads_get_the_same(sites, code):
    assert (sites(code), sites(code, "blockIdx.x")) == (1, 0)


@pytest.mark.parametrize("code", OWN.values(), ids=OWN)
def test_what_each_thread_holds_for_itself_may_differ(sites, code):
    assert sites(code) == 1


@pytest.mark.parametrize("kind", ["Fragment", "Four"])
@pytest.mark.parametrize("fill", ["warp::load(tile, data)", "tile.fill(t)"])
def test_so_may_a_tile_that_each_trip_fills_again(sites, kind, fill):
    assert sites(f"{kind} tile; for (int i = 0; i < n; ++i) {{ {fill}; if (tile.at[0]) __syncthreads(); }}") == 1


@pytest.mark.parametrize("code", ALIKE.values(), ids=ALIKE)
def test_what_only_lies_beside_it_does_not(sites, code):
    assert sites(code) == 0
