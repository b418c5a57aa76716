"""An `#include` inside a class, a namespace or a function."""

import re

import pytest

MEET = 'static __device__ void meet(int id) { asm volatile("bar.sync %0, 128;" :: "r"(id) : "memory"); }\n'


def kernel(body):
    return f"__global__ void k(float* out) {{\n{body}\n}}\nvoid go(float* out) {{ k<<<1, 128>>>(out); }}\n"


def meeting(barrier):
    return kernel(f'asm volatile("bar.sync %0, 128;" :: "r"({barrier}) : "memory");')


@pytest.fixture
def barriers(project, run):
    """The ids that are reported as too high, and "?" for each that is undecided."""

    def lint(files, *paths):
        project(files)
        out = run("--select", "barrier-id-overflow", "--format", "concise", "--verbose", *(paths or ["a.cu"])).out
        return [int(each) for each in re.findall(r"hardware barrier (\d+)", out)] + ["?"] * out.count("undecided[")

    return lint


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_class_has_the_methods_that_it_includes(barriers, newline):
    host = 'struct Team {\n#include "all.h"\n};\n' + kernel("Team::meet(17);")
    files = {"a.cu": host, "all.h": '#include "meet.h"\n', "meet.h": MEET}
    assert barriers({name: text.replace("\n", newline) for name, text in files.items()}) == [17]


def test_an_included_member_sees_the_arguments_of_its_class(barriers):
    host = 'template <int N> struct Team {\nstruct Ids {\n#include "ids.h"\n};\n};\n' + meeting("Team<9>::Ids::last")
    assert barriers({"a.cu": host, "ids.h": "static constexpr int last = 2 * N;\n"}) == [18]


def test_a_file_of_members_is_linted_in_its_class(barriers):
    host = 'struct Team {\nstatic constexpr int first = 16;\n#include "meet.h"\n};\n'
    assert barriers({"a.cu": host, "meet.h": MEET.replace("(id)", "(first + 3)")}, "meet.h") == [19]


def test_each_class_has_its_own_copy_of_a_file(barriers):
    classes = "".join(f'struct T{n} {{\nstatic constexpr int n = {n};\n#include "id.h"\n}};\n' for n in (1, 20))
    assert barriers({"a.cu": classes + meeting("T20::id + T1::id"), "id.h": "static constexpr int id = n;\n"}) == [21]


def test_an_included_member_hides_no_function_of_a_namespace(barriers):
    library = "namespace lib { __device__ void meet(int id) {} }\nusing namespace lib;\n"
    host = 'struct Team {\n#include "meet.h"\n};\n' + library + kernel("meet(17);")
    assert barriers({"a.cu": host, "meet.h": MEET}) == []


def test_included_fields_keep_their_order(barriers):
    host = 'struct Ids {\nint a;\n#include "b.h"\nint e;\n};\nconstexpr Ids ids{1, 2, 17, 4, 5};\n' + meeting("ids.c")
    assert barriers({"a.cu": host, "b.h": 'int b;\n#include "c.h"\nint d;\n', "c.h": "int c;\n"}) == [17]


@pytest.mark.parametrize(("name", "expected"), [("outer::inner::id", [18]), ("id", [])])
def test_a_namespace_has_what_it_includes(barriers, name, expected):
    host = 'constexpr int id = 1;\nnamespace outer {\nconstexpr int n = 9;\n#include "id.h"\n}\n' + meeting(name)
    assert barriers({"a.cu": host, "id.h": "namespace inner { constexpr int id = 2 * n; }\n"}) == expected


def test_a_file_in_two_namespaces_is_not_given_the_names_of_either(barriers):
    spaces = "".join(f'namespace s{n} {{\nconstexpr int n = {n};\n#include "id.h"\n}}\n' for n in (20, 1))
    assert barriers({"a.cu": spaces + meeting("s1::id"), "id.h": "constexpr int id = n;\n"}) == ["?"]


@pytest.mark.parametrize(
    "guarded",
    [
        "#pragma once\n%s",
        "#ifndef ID_H\n#define ID_H\n%s#endif\n",
        "#include <cstdint>\n#if !defined(ID_H)  // once\n#define ID_H 1\n%s#endif  // ID_H\n",
    ],
)
def test_a_file_with_a_guard_is_where_it_is_first_included(barriers, guarded):
    host = '#include "id.h"\nstruct Team {\n#include "id.h"\n};\nnamespace lib {\n#include "id.h"\n}\n'
    host += "namespace lib { constexpr int last = id + 1; }\n" + meeting("lib::last + id")
    assert barriers({"a.cu": host, "id.h": guarded % "constexpr int id = 8;\n"}) == [17]


def test_a_file_may_include_itself_in_a_namespace(barriers):
    header = 'constexpr int id = 17;\n#ifndef AGAIN\n#define AGAIN yes\nnamespace again {\n#include "id.h"\n}\n#endif\n'
    assert barriers({"a.cu": '#include "id.h"\n' + meeting("id"), "id.h": header}) == [17]


@pytest.mark.parametrize(
    "statements",
    [
        'int id = 17;\n#include "text.inc"\n',
        "int id = 17;\n#include TEXT\n",
        'int id = 17;\nif (id)\n#include "text.inc"\n',
        'int id = 17;\nswitch (2) {\n#include "text.inc"\n}',
        'int id = 17;\nswitch (2) {\ncase 1: break;\n#include "text.inc"\n}',
        'constexpr int ids[] = {\n#include "text.inc"\n17};\nint id = ids[0];',
    ],
)
def test_text_that_a_function_includes_may_change_anything(barriers, statements):
    assert barriers({"a.cu": MEET + kernel(statements + "\nmeet(id);"), "text.inc": ""}) == ["?"]


def test_text_that_a_table_includes_may_have_any_elements(barriers):
    table = 'constexpr int ids[] = {\n#include "ids.inc"\n17};\n'
    assert barriers({"a.cu": table + meeting("ids[0]"), "ids.inc": "1,\n"}) == ["?"]


def test_an_include_that_no_build_takes_changes_nothing(barriers):
    assert barriers({"a.cu": MEET + kernel('int id = 17;\n#if 0\n#include "text.inc"\n#endif\nmeet(id);')}) == [17]


def test_text_that_a_kernel_includes_may_have_a_barrier(project, run):
    lines = ["__shared__ float s[128];", "s[threadIdx.x] = 1;", '#include "sync.inc"', "*out = s[127 - threadIdx.x];"]
    project({"a.cu": kernel("\n".join(lines)), "sync.inc": "__syncthreads();\n"})
    assert "0 findings, 1 undecided site" in run("--select", "shared-memory-race", "a.cu").out


def test_a_file_of_members_has_the_macros_of_its_includer_whatever_their_names(barriers):
    host = '#define CHECK_TEAM static_assert(true, "");\nstruct Team {\n#include "meet.h"\n};\n'
    members = MEET.replace("{ asm", "{\n  CHECK_TEAM\n  asm").replace("(id)", "(19)")
    assert barriers({"a.cu": host, "meet.h": members}, "meet.h") == [19]


@pytest.mark.parametrize(("text", "expected"), [("constexpr int id = 1;", ["?"]), ("*out = 1;", [17])])
def test_text_that_a_function_includes_may_hide_a_name(barriers, text, expected):
    host = "constexpr int id = 17;\n" + MEET + kernel('#include "text.inc"\nmeet(id);')
    assert barriers({"a.cu": host, "text.inc": text}) == expected


@pytest.mark.parametrize(("text", "expected"), [('%s#include "driver.h"\n', [17]), ('#include "driver.h"\n%s', [19])])
def test_a_macro_holds_only_below_the_include_that_defines_it(barriers, text, expected):
    files = {"a.cu": '#include "ids.h"\n' + text % meeting("id"), "ids.h": "constexpr int id = 17;\n"}
    assert barriers({**files, "driver.h": "#define id 19\n"}) == expected
