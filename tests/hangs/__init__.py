"""Small producer and consumer kernels, each with its launch. Every second one has one mistake that can make it hang."""

import shutil

from samples import FIXTURES

from . import source
from .design import design

COUNT = 240


def designs(count=COUNT):
    return [design(number) for number in range(count)]


def path_of(d, folder):
    return folder / f"{d.name}.cu"


def write(chosen, folder):
    """One program for each design, beside the headers that they include."""
    folder.mkdir(parents=True, exist_ok=True)
    for header in FIXTURES.glob("*.cuh"):
        shutil.copy(header, folder)
    for d in chosen:
        path_of(d, folder).write_text(source.text(d))
