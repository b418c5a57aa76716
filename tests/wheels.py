"""Released CUTLASS, from pinned wheels. With no network, `CUTLINT_WHEELS` names a folder that has them."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cutlint-tests")
RELEASES = {
    "3.5.0": ("nvidia_cutlass", "3.5.0.0", "4ec3ab4820dd4ae3ebc2c5ddf23352b0dc90f779435284e7dce822006adc51f6"),
    "4.2.0": ("nvidia_cutlass", "4.2.0.0", "f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6"),
    "4.4.2": ("flashinfer_python", "0.6.8", "e96d09b810cedd5f26a6764fface84b0d39dc60cbcc6167dc61bde3e949b3ed0"),
}
_CUTLASS_IN = {"nvidia_cutlass": "cutlass_library/source", "flashinfer_python": "flashinfer/data/cutlass"}


def cutlass(release):
    """The folder that holds a release's `include`."""
    name, version, digest = RELEASES[release]
    unpacked = CACHE / f"{name}-{version}"
    if not unpacked.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        folder = Path(os.environ.get("CUTLINT_WHEELS") or CACHE)
        wheel = folder / f"{name}-{version}-py3-none-any.whl"
        if not wheel.exists():
            download = ["download", "-q", "--no-deps", "--only-binary=:all:", "-d", folder, f"{name}=={version}"]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        assert hashlib.sha256(wheel.read_bytes()).hexdigest() == digest, f"{wheel} is not the pinned file"
        with tempfile.TemporaryDirectory(dir=CACHE) as draft, zipfile.ZipFile(wheel) as archive:
            archive.extractall(Path(draft, "wheel"))
            Path(draft, "wheel").rename(unpacked)
    return unpacked / _CUTLASS_IN[name]
