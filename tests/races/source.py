"""Writes a design as a file: its constants, its helpers, its kernel, and a host function that launches it."""

import hashlib
import re

from .design import FAMILIES, KERNEL

GROUPS_HEADER = "#include <cooperative_groups.h>"
BLOCK_BARRIER = "__device__ __forceinline__ void block_barrier() { __syncthreads(); }"
FUNCTION = re.compile(r"^(__(?:global|device)__ .*\{\n)((?: .*\n)+)", re.MULTILINE)
GROUPS = {
    "block": "cg::thread_block block = cg::this_thread_block();",
    "lanes": "auto lanes = cg::tiled_partition<32>(cg::this_thread_block());",
}
# For blocks of one and of two dimensions. Each comes after those that it uses.
LOCALS = {
    1: {"tid": "threadIdx.x", "gid": "blockIdx.x * blockDim.x + tid", "lane": "tid % 32", "warp": "tid / 32"},
    2: {
        "tx": "threadIdx.x",
        "ty": "threadIdx.y",
        "tid": "ty * blockDim.x + tx",
        "gid": "blockIdx.x * blockDim.x * blockDim.y + tid",
    },
}


def text(d):
    code = d.code.replace(KERNEL, _head(d) + _locals(d))
    code = code.replace("__syncthreads();", d.drawn["block_sync"]).replace("__syncwarp();", d.drawn["warp_sync"])
    code = FUNCTION.sub(_with_groups, code)
    constants = "\n".join(f"constexpr int {name} = {value};" for name, value in d.constants.items())
    parts = [
        *[GROUPS_HEADER, "namespace cg = cooperative_groups;"] * ("cg::" in code),
        *[constants] * (not d.drawn["templated"]),
        *[BLOCK_BARRIER] * ("block_barrier" in code),
        code.rstrip(),
        _launch(d),
    ]
    return "\n\n".join(parts) + "\n"


def digest(d):
    return hashlib.sha256(text(d).encode()).hexdigest()[:12]


def _head(d):
    template = f"template <{', '.join(f'int {name}' for name in d.constants)}>\n"
    return template * d.drawn["templated"] + KERNEL.replace("KERNEL", f"{d.family}_{d.number}")


def _block(d):
    return FAMILIES[d.family].get("block", ["kThreads"])


def _locals(d):
    body, declared = d.code.partition(KERNEL)[2], ""
    for name, value in reversed(LOCALS[len(_block(d))].items()):
        if _uses(declared + body, name):
            declared = f"  int const {name} = {value};\n{declared}"
    return declared


def _with_groups(function):
    head, body = function.groups()
    return head + "".join(f"  {line}\n" for name, line in GROUPS.items() if _uses(body, name)) + body


def _uses(code, name):
    return re.search(rf"\b{name}\b", code)


def _launch(d):
    block, dynamic = _block(d), FAMILIES[d.family].get("dynamic")
    threads = block[0] if len(block) == 1 else f"dim3({', '.join(block)})"
    sizes = f"<<<{', '.join(filter(None, [str(d.drawn['blocks']), threads, dynamic]))}>>>"
    if d.drawn["templated"]:
        sizes = re.sub(r"\bk[A-Z]\w*", lambda name: str(d.constants[name[0]]), f"<{', '.join(d.constants)}>{sizes}")
    call = f"{d.family}_{d.number}{sizes}(in, out, {d.drawn['n']});"
    return f"void launch_{d.number}(float const* in, float* out) {{\n  {call}\n}}"
