"""The command line on which libclang reads a unit as CUDA."""

from __future__ import annotations

import glob
import os
import re
import shutil
from pathlib import Path

from cutlint.project.compile_commands import Command

_HERE = Path(__file__).parent
_CUDA_MODE = ("-xcuda", "--cuda-device-only", "-nocudainc", "-nocudalib", "--cuda-gpu-arch=sm_90a")
_QUIET = ("-w", "-ferror-limit=0", "-fno-spell-checking", "-ftemplate-backtrace-limit=0")
# What nvcc lets pass, and clang does not.
_LENIENT = ("-Wno-c++11-narrowing", "-Wno-invalid-constexpr", "-Wno-enum-constexpr-conversion", "-Wno-register")
_DEFAULT_VERSION = 13000


def arguments_of(command: Command) -> list[str]:
    toolkit = _toolkit(command.compiler)
    return [
        *_CUDA_MODE,
        *_QUIET,
        *_LENIENT,
        f"-std=c++{command.standard or 17}",
        *("-include", str(_HERE / "prelude.h")),
        *_architecture(int(command.architecture or 90)),
        *_version(toolkit),
        *(f"-D{name}={value}" for name, value in command.defines),
        *(f"-I{folder}" for folder in command.include_paths),
        *_system_folders(toolkit),
        *(word for header in command.forced_includes for word in ("-include", header)),
    ]


def _toolkit(compiler: str) -> Path | None:
    """The toolkit's `include` folder. The nvcc on PATH may be a script that lies elsewhere."""
    nvcc = shutil.which(compiler if "nvcc" in compiler else "nvcc")
    beside_nvcc = os.path.dirname(os.path.dirname(os.path.realpath(nvcc))) if nvcc else ""
    homes = [beside_nvcc, os.environ.get("CUDA_HOME", ""), "/usr/local/cuda"]
    folders = [Path(home, "include") for home in homes if home]
    return next((folder for folder in folders if os.path.isfile(folder / "cuda_runtime.h")), None)


def _architecture(number: int) -> list[str]:
    """nvcc's macros for an architecture. They are set by hand because libclang 18 knows none after sm_90a."""
    flags = ["-U__CUDA_ARCH__", "-U__CUDA_ARCH_FEAT_SM90_ALL", f"-D__CUDA_ARCH__={number}0"]
    if number >= 90:
        flags += [f"-D__CUDA_ARCH_FEAT_SM{number}_ALL", f"-D__CUDA_ARCH_SPECIFIC__={number}0"]
        flags += [f"-D__CUDA_ARCH_FAMILY_SPECIFIC__={number}0"]
    return flags


def _version(toolkit: Path | None) -> list[str]:
    """Without a compiler version, CUTLASS compiles its barriers out."""
    try:
        header = (toolkit / "cuda_runtime_api.h").read_bytes() if toolkit else b""
    except OSError:
        header = b""
    stated = re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", header)
    major, rest = divmod(int(stated[1]) if stated else _DEFAULT_VERSION, 1000)
    return [f"-D__CUDACC_VER_MAJOR__={major}", f"-D__CUDACC_VER_MINOR__={rest // 10}"]


def _system_folders(toolkit: Path | None) -> list[str]:
    flags = []
    if toolkit is None:
        flags += ["-isystem", str(_HERE / "no_toolkit")]
    elif toolkit != Path("/usr/include"):  # naming that one would put it before the C++ library, which wraps it
        flags += ["-isystem", str(toolkit)]
    if toolkit is not None:
        flags += ["-isystem", str(toolkit / "cccl")]
    for folder in sorted(glob.glob("/usr/lib/gcc/*/*/include"))[-1:]:  # stddef.h belongs to the host compiler
        flags += ["-idirafter", folder]
    return flags
