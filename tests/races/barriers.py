"""Mutations of one barrier. The threads that meet at it still all come, or all stay away, so none causes a hang."""

import re

BARRIER = re.compile(r" +(__syncthreads|__syncwarp|group_sync)\(.*\);")
LOOP = re.compile(r" +for \(int (\w+) = ")


def mutants(code, mutation):
    lines = code.split("\n")
    places = [at for at, line in enumerate(lines) if BARRIER.fullmatch(line)]
    return ["\n".join(mutant) for at in places for mutant in MUTATIONS[mutation](lines, at)]


def _removed(lines, at):
    yield _replaced(lines, at)


def _weakened(lines, at):
    if "__syncwarp" not in lines[at]:
        yield _replaced(lines, at, "__syncwarp();")


def _made_a_fence(lines, at):
    yield _replaced(lines, at, "__threadfence_block();")


def _conditional(lines, at):
    """The conditions are uniform. Of those on `n`, one always holds and one never does."""
    outer = _openers(lines, at)
    conditions = ["blockIdx.x == 0", *["n > 1", "n > 8"] * outer[-1].startswith("__global__")]
    if loop := LOOP.match(outer[0]):
        conditions += [f"{loop[1]} % 2 == 0", f"{loop[1]} > 0"]
    for condition in conditions:
        yield _replaced(lines, at, f"if ({condition}) {lines[at].strip()}")


def _moved(lines, at):
    """Past the statement before or after it, or out of the loop that it ends."""
    rest = _replaced(lines, at)
    for to in (at - 1, at + 1):
        if _margin(lines[to]) == _margin(lines[at]) and lines[to].endswith(";") and "return" not in lines[to]:
            yield [*rest[:to], lines[at], *rest[to:]]
    if lines[at + 1].strip() == "}" and LOOP.match(_openers(lines, at)[0]):
        yield [*rest[: at + 1], lines[at][2:], *rest[at + 1 :]]


def _replaced(lines, at, *statements):
    return [*lines[:at], *(" " * _margin(lines[at]) + statement for statement in statements), *lines[at + 1 :]]


def _openers(lines, at):
    """The lines that open the braces around a line, from the innermost to the function's."""
    margins = range(_margin(lines[at]) - 2, -1, -2)
    return [next(line for line in reversed(lines[:at]) if _margin(line) == margin) for margin in margins]


def _margin(line):
    return len(line) - len(line.lstrip())


MUTATIONS = {
    "barrier_removed": _removed,
    "barrier_weakened": _weakened,
    "barrier_made_a_fence": _made_a_fence,
    "barrier_conditional": _conditional,
    "barrier_moved": _moved,
}
