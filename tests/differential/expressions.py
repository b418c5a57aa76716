"""Random integer expressions with no undefined behaviour under `-fwrapv`, and no more parentheses than they need."""

from typing import NamedTuple

TYPES = [
    *["int", "unsigned"] * 4,
    *["bool", "signed char", "unsigned char", "short", "unsigned short", "unsigned int", "long", "long long"],
    *["unsigned long", "int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"],
    "size_t",
]
_EDGES = ["127", "128", "255", "256", "1000", "32767", "40000", "65535", "65536", "2147483647", "2147483648"]
_ODD = ["0x7fffffff", "0x80000000", "0xFFFFFFFF", "0xffffffffffffffff", "0b101", "017", "1'024", "'a'", "true", "false"]
_LEVELS = [["||"], ["&&"], ["|"], ["^"], ["&"], ["==", "!="], ["<", "<=", ">", ">="], ["<<", ">>"], ["+", "-"], "*/%"]
_RANK = {op: rank for rank, ops in enumerate(_LEVELS, 1) for op in ops}
_OPERATORS = [*_RANK, *"++--*/%"]
UNARY, PRIMARY = 11, 12


class Text(NamedTuple):
    code: str
    rank: int = PRIMARY

    def at(self, rank):
        return self.code if self.rank >= rank else f"({self.code})"


class Expressions:
    """`leaves` are functions that each give an operand, from these very expressions if they need some."""

    def __init__(self, random, leaves):
        self.random, self.leaves = random, leaves

    def __call__(self, depth=2):
        return self.text(depth).code

    def plus(self, *names):
        return Expressions(self.random, [*self.leaves, *[lambda _, name=name: name for name in names] * 3])

    def literal(self):
        roll, choice = self.random.random(), self.random.choice
        if roll < 0.08:
            return choice(_ODD)
        digits = choice(_EDGES) if roll < 0.2 else str(self.random.randint(0, 40))
        return digits + choice(["", "", "", "", "", "u", "u", "L", "ull"])

    def text(self, depth):
        roll = self.random.random()
        if depth <= 0 or roll < 0.1:
            return self._leaf(depth)
        if roll < 0.7:
            return self._binary(self.random.choice(_OPERATORS), depth - 1)
        if roll < 0.77:
            return Text(f"{self.random.choice('-~!+')} {self.text(depth - 1).at(UNARY)}", UNARY)
        if roll < 0.84:
            return Text(f"{self.text(depth - 1).at(1)} ? {self(depth - 1)} : {self(depth - 1)}", 0)
        return Text(f"({self(depth - 1)})") if roll < 0.88 else self._cast(self.text(depth - 1))

    def _leaf(self, depth):
        if not self.leaves or depth < -1 or self.random.random() < 0.3:
            return Text(self.literal())
        return Text(self.random.choice(self.leaves)(lambda: self(depth - 1)))

    def _cast(self, operand):
        to, roll = self.random.choice(TYPES), self.random.random()
        if roll < 0.4:
            return Text(f"({to}){operand.at(UNARY)}", UNARY)
        return Text(f"{to}({operand.code})" if roll < 0.6 and " " not in to else f"static_cast<{to}>({operand.code})")

    def right_of(self, op, depth):
        """A right operand that is safe for an operator."""
        is_plain = self.random.random() < 0.7
        if op in ("<<", ">>"):
            return Text(str(self.random.randint(0, 12)) if is_plain else f"(({self(depth)}) & 7)")
        if op in ("/", "%"):
            plain = self.random.choice(["2", "3", "4u", "7", "32", "32u", "128", "5L", "(-3)"])
            return Text(plain if is_plain else f"((({self(depth)}) & 15) + 1)")
        return self.text(depth)

    def _binary(self, op, depth):
        rank = _RANK[op]
        return Text(f"{self.text(depth).at(rank)} {op} {self.right_of(op, depth).at(rank + 1)}", rank)
