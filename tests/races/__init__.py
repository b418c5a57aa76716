"""Small kernels that use shared memory, each with its launch. Half have one mutation, which may cause a race."""

from . import source
from .design import FAMILIES, design

COUNT = 8 * len(FAMILIES)


def designs():
    return [design(number) for number in range(COUNT)]


def path_of(d, folder):
    return folder / f"{d.name}.cu"


def write(chosen, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for d in chosen:
        path_of(d, folder).write_text(source.text(d))
