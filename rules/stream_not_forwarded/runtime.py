"""Where the functions of CUDA's runtime and driver take their stream."""

from __future__ import annotations

from cutlint.flow.effects import CallSite

# A memset without `Async` has no such parameter, but a twin that does.
_BY_POSITION = {
    0: "cudaLaunchHostFunc cuLaunchHostFunc",
    1: "cudaEventRecord cudaEventRecordWithFlags cudaFreeAsync cudaGraphLaunch cudaMemcpy3DAsync cuEventRecord "
    "cuEventRecordWithFlags cuGraphLaunch cuMemFreeAsync cuMemcpy2DAsync cuMemcpy3DAsync",
    2: "cudaMallocAsync cuMemAllocAsync",
    3: "cudaMallocFromPoolAsync cudaMemset cudaMemsetAsync cudaMemset3D cudaMemset3DAsync cuMemAllocFromPoolAsync "
    "cuMemcpyAsync cuMemcpyDtoDAsync cuMemcpyDtoHAsync cuMemcpyHtoDAsync "
    "cuMemsetD8 cuMemsetD8Async cuMemsetD16 cuMemsetD16Async cuMemsetD32 cuMemsetD32Async",
    4: "cudaMemcpyAsync",
    5: "cudaMemcpyFromSymbolAsync cudaMemcpyPeerAsync cudaMemcpyToSymbolAsync cudaMemset2D cudaMemset2DAsync "
    "cuMemcpyPeerAsync cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async",
    7: "cudaMemcpy2DAsync",
    8: "cuLaunchCooperativeKernel cuLaunchKernel",
}
POSITIONS = {name: position for position, names in _BY_POSITION.items() for name in names.split()}


def stream_position(site: CallSite) -> int:
    is_from_pool = site.name == "cudaMallocAsync" and len(site.arguments) == 4  # an overload for C++
    return POSITIONS[site.name] + is_from_pool


def is_blocking_memset(site: CallSite) -> bool:
    return site.name in POSITIONS and "Memset" in site.name and not site.name.endswith("Async")
