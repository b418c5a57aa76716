"""`python -m hangs FOLDER [COUNT]`, in `tests/`, writes the programs. The name of a broken one ends in its mistake."""

import sys
from pathlib import Path

from . import COUNT, designs, write


def main(folder, count=COUNT):
    write(designs(int(count)), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
