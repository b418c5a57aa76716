"""Seeded property tests: ranges and guards against brute force, and findings under edits that keep the meaning."""

import itertools
import random
import re

import pytest
from samples import MARKED

from cutlint.syntax.prepass import mask
from cutlint.testing import check_fixture
from cutlint.values import guards, ranges, terms, witness
from cutlint.values.terms import Const, Symbol

NUMBERS = [Symbol("parameter", name, name, low, high) for name, low, high in (("a", 0, 6), ("b", -3, 4))]
FLAGS = [Symbol("template", name, name, 0, 1) for name in "pqr"]


def number(generator, depth):
    if depth == 0 or generator.random() < 0.2:
        return generator.choice([*NUMBERS, Const(generator.randint(-2, 9))])
    if generator.random() < 0.1:
        return terms.select(condition(generator, 0), number(generator, depth - 1), number(generator, depth - 1))
    op = generator.choice(["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>", "min", "max"])
    return terms.apply(op, number(generator, depth - 1), number(generator, depth - 1))


def condition(generator, depth, leaf=None):
    if depth == 0:
        return (
            leaf()
            if leaf
            else terms.apply(generator.choice(list(terms.NEGATED)), number(generator, 1), number(generator, 1))
        )
    both = terms.apply(generator.choice(["&&", "||"]), *(condition(generator, depth - 1, leaf) for _ in "lr"))
    return terms.negate(both) if generator.random() < 0.3 else both


def points(symbols):
    for row in itertools.product(*(range(symbol.low, symbol.high + 1) for symbol in symbols)):
        yield dict(zip(symbols, row, strict=True))


@pytest.mark.parametrize("most_points", [8192, 0], ids=["enumerated", "intervals"])
def test_a_range_holds_every_value_that_the_guard_allows(monkeypatch, most_points):
    monkeypatch.setattr(ranges, "_MOST_POINTS", most_points)
    generator, checked = random.Random(1), 0
    for _ in range(600):
        term, guard = number(generator, 3), condition(generator, generator.randint(0, 1))
        found = ranges.range_of(term, guard)
        for point in points(NUMBERS):
            value = witness.value_at(term, point)
            is_defined = all(witness.value_at(part, point) is not None for part in terms.subterms(term, guard))
            if is_defined and witness.value_at(guard, point):
                assert found.low <= value <= found.high, (term, guard, point)
                checked += 1
    assert checked > 5000


def test_many_points_at_once_have_the_values_of_each_by_itself():
    """One symbol varies, one has a single value for all points, and one has none."""
    generator, (varying, fixed) = random.Random(3), NUMBERS
    for _ in range(600):
        test = terms.apply(generator.choice(["&&", "||"]), condition(generator, 2), generator.choice(FLAGS))
        term = generator.choice([test, terms.select(test, number(generator, 2), number(generator, 2))])
        tried, value = generator.choices(range(7), k=generator.randint(0, 4)), generator.randint(-3, 4)
        expected = [witness.value_at(term, {varying: each, fixed: value}) for each in tried]
        assert list(ranges.evaluate(term, {varying: tried, fixed: [value]}, len(tried))) == expected, term


def test_implication_agrees_with_the_truth_table():
    generator = random.Random(2)

    def flag():
        return terms.apply(generator.choice(["==", "!="]), generator.choice(FLAGS), Const(generator.randint(0, 1)))

    for _ in range(500):
        given, wanted = condition(generator, 2, flag), condition(generator, 1, flag)
        holding = [point for point in points(FLAGS) if witness.value_at(given, point)]
        if holding:
            assert guards.implies(given, wanted) == all(witness.value_at(wanted, point) for point in holding)


def in_code(text, pattern, replacement):
    """Replace outside comments, strings and directives."""
    data = text.encode()  # the mask's offsets are in bytes
    code = re.sub(rb"(?m)^#(?:.*\\\n)*.*", lambda line: b" " * len(line[0]), mask(data))
    for match in reversed(list(re.finditer(pattern.encode(), code))):
        data = data[: match.start()] + match.expand(replacement.encode()) + data[match.end() :]
    return data.decode()


def reordered(text):
    """Reverse each run of one-line functions."""
    runs = re.compile(r"(?m)(?:^void \w+\(.*\}(?: *//.*)?\n){2,}")
    return runs.sub(lambda run: "".join(reversed(run[0].splitlines(keepends=True))), text)


EDITS = {
    "spaced": lambda text: in_code(text, r"([(,;])", r"\1 /* note */ "),
    "squeezed": lambda text: in_code(text, r" (\+|\*|/|=|\+=|>=|<=|&&|\|\|) (?![*&/+])", r"\1"),
    "reordered": reordered,
    "in a namespace": lambda text: f"namespace outer::inner {{\n{text}\n}}\n",
    "in an #if": lambda text: f"#if defined(SOMETHING)\n{text}\n#else\nint other;\n#endif\n",
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("path", MARKED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_findings_survive_an_edit_that_keeps_the_meaning(project, path, edit):
    others = [*(other for other in MARKED if other.parent == path.parent), *path.parents[1].glob("*.cuh")]
    files = {other.relative_to(path.parents[1]): other.read_text() for other in others}
    own = path.relative_to(path.parents[1])
    check_fixture(project({**files, own: EDITS[edit](path.read_text())}) / own, path.parent.name, strict=True)
