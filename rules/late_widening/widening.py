"""Products that are computed first and widened to 64 bits afterwards."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cutlint.cxx import expressions, names
from cutlint.cxx.frames import Expression, Found, Frame, Type
from cutlint.flow import library
from cutlint.kernel import constants
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.source import Source, Span
from cutlint.values import ranges

Width = Literal["narrow", "assumed", "wide", "unknown"]  # "assumed" is narrow in CUTLASS's default problem shapes

_WIDE_NAMES = (b"int64_t", b"size_t", b"ptrdiff_t", b"long", b"long int", b"LongIndex", b"index_t")
_WIDE = rb"(?:(?:std::)?[us]?(?:" + b"|".join(_WIDE_NAMES) + rb"))"
_GROUP = rb"\((?:[^();]|\([^();]{0,80}\)){0,120}\)"
_PRODUCT = rb"(?:[^();]|" + _GROUP + rb"){1,120}?\*"
# One pattern for each name: a literal prefix is found many times faster than an alternation.
_CASTS = [re.compile(name + rb"[)>]? ?(\()" + _PRODUCT) for name in (*_WIDE_NAMES, rb"static_cast<[A-Z]\w{0,40}")]
_INITIALISERS = [re.compile(name + rb"(?: const)? +(\w{1,80})\s{0,40}[={]" + _PRODUCT) for name in _WIDE_NAMES]
_SIZEOF = re.compile(rb"\*[^;,*]{1,120}\*\s{0,40}(sizeof)\b")
_WIDENED = re.compile(_WIDE + rb"[)>]?\s{0,40}" + _GROUP + rb"\s{0,40}\*")
_SCALED = re.compile(rb"\*\s{0,40}(?!\d|k[A-Z]|sizeof|[A-Z]\w{0,40}::|(?:static_cast<)?" + _WIDE + rb")[\w(]")
_CONSTANT_NAME = re.compile(r"k[A-Z]\w*|[A-Z][A-Z0-9_]{2,}")
_AMOUNT = re.compile(r"stride|offset|bytes", re.IGNORECASE)
# These count pieces of hardware or of the work, or scale factors, which are far fewer than elements.
_COARSE = re.compile(
    r"tile|block|grid|cta|warp|thread|lane|cluster|wave|stage|split|rank|smem|shmem|shared|filter"
    r"|scale|(?<![a-z])(?:sms?|sf)(?![a-z])",
    re.IGNORECASE,
)
# These are in the hundreds, so it takes several of them to stand for one long extent.
_MODEST = re.compile(r"head|batch|expert|top_?k|(?<![a-z])[bhd](?![a-z])", re.IGNORECASE)
_ON_CHIP = re.compile(r"smem|shmem|shared", re.IGNORECASE)
_STATEMENTS = ("declaration", "expression_statement", "return_statement")
_SHAPE = re.compile(r"shape|problem", re.IGNORECASE)
_KEEPS_WIDTH = frozenset(["round_up", "ceil_div", "min", "max"])
_SMALL = 1 << 16
_MOST_STEPS = 8


class Widening(NamedTuple):
    """A product, and what takes it to 64 bits."""

    product: Expression
    widener: Span
    type_name: str
    is_generic: bool = False  # the type is a template parameter

    @property
    def factors(self) -> list[Node]:
        return _operands(self.product.node, ("*",))

    @property
    def leading_factors(self) -> list[Node]:
        """The factors to widen so that no multiplication stays narrow: `a` and `c` in `a * b * (c * d)`."""
        found, pending = [], [self.product.node]
        while pending:
            operands = [nodes.unwrapped(operand) for operand in pending.pop().named_children]
            inner = [operand for operand in operands if _is_binary(operand, ("*",))]
            pending += reversed(inner)
            found += [] if inner else operands[:1]
        return found

    @property
    def width(self) -> Width:
        return _widest([_width(factor, self.product.frame) for factor in self.factors])

    @property
    def spans_a_tensor(self) -> bool:
        """Whether the factors together can be expected to reach the size of a whole tensor."""
        frame = self.product.frame
        extents = [nodes.text(factor) for factor in self.factors if _may_be_large(factor, frame)]
        long = [extent for extent in extents if not _MODEST.search(extent)]
        has_stride = any("stride" in extent.lower() for extent in long)
        return len(long) > 1 or (has_stride and len(extents) > 1) or len(extents) > 3

    @property
    def is_deliberate(self) -> bool:
        """Whether a factor is cast down to 32 bits, which says that the author knows the product to fit."""
        casts = [cast for factor in self.factors if (cast := nodes.cast_parts(factor))]
        return any(_width(operand, self.product.frame) != "narrow" for _, operand in casts)

    @property
    def is_bounded(self) -> bool:
        """Whether the product is known to fit in 31 bits."""
        source, node = self.product.frame.source, self.product.node
        bounds = ranges.range_of(constants.value(source, node), constants.guard(source, node))
        return bounds.high < 1 << 31


def widenings(source: Source) -> Iterator[Widening]:
    """Each product of two or more run-time values under a widening cast, initialiser or `sizeof`."""
    seen: set[tuple[int, int]] = set()
    for patterns, read in ((_CASTS, _by_cast), (_INITIALISERS, _by_initialiser), ([_SIZEOF], _by_sizeof)):
        for match in (each for pattern in patterns for each in pattern.finditer(source.raw)):
            start, end = match.span(1)
            if patterns is _INITIALISERS and not _names_amount(match[1].decode()):
                continue
            if not _looks_late(source.raw, match):
                continue
            if source.code[start:end] != match[1] or not (at := names.expression_at(source, start, end)):
                continue
            for found in read(*at):
                product = found.product.node
                is_run_time = sum(not _looks_constant(factor) for factor in found.factors) > 1
                if is_run_time and not product.has_error and product.byte_range not in seen:
                    seen.add(product.byte_range)
                    yield found


def _looks_late(raw: bytes, match: re.Match[bytes]) -> bool:
    """A test on the bytes alone that spares most files the pre-pass: a factor is neither constant nor widened."""
    if match.re is _SIZEOF:
        before = raw[max(0, match.start() - 80) : match.start() + 1].rpartition(b";")[2]
        return bool(_SCALED.search(match[0])) and not _WIDENED.search(before)
    statement = raw[match.end(1) : match.end() + 200].partition(b";")[0]
    return bool(_SCALED.search(statement)) and not _WIDENED.search(match[0], match.end(1) - match.start())


def _names_amount(name: str) -> bool:
    return bool(_AMOUNT.search(name)) and not _COARSE.search(name)


def _by_cast(parenthesis: Node, frame: Frame) -> Iterator[Widening]:
    cast = parenthesis.parent.parent if parenthesis.parent else None
    if cast is None or _is_compared(cast):
        return
    parts = nodes.cast_parts(cast)
    callee, given = field(cast, "function"), nodes.arguments(cast)
    if parts is None and callee and len(given) == 1:
        parts = nodes.unwrapped(callee), given[0]
    if parts is None or not (products := _products(parts[1])):
        return
    target = names.type_named(parts[0], frame)
    is_generic = _is_stride_parameter(target, frame)
    if is_generic or _width_of_type(target) == "wide":
        written = frame.source.span(parts[0])
        for product in products:
            yield Widening(Expression(product, frame), written, written.text, is_generic)


def _is_compared(node: Node) -> bool:
    """A cast beside a comparison is there to match the other side's type, and addresses nothing."""
    user = next((outer for outer in nodes.ancestors(node) if outer.type != "parenthesized_expression"), None)
    return user is not None and _is_binary(user, ("<", "<=", ">", ">=", "==", "!="))


def _is_stride_parameter(target: Type, frame: Frame) -> bool:
    """Whether a type is the template parameter by which a caller picks the width of the strides that it gets back."""
    if target.kind != "unknown" or target.declaration is None or frame.function is None:
        return False
    returned = nodes.words(frame.function.type)
    return target.declaration.name in returned and "Stride" in returned


def _by_initialiser(name: Node, frame: Frame) -> Iterator[Widening]:
    if frame.function and "^" in nodes.text(frame.function.body):
        return  # a swizzled offset, which is one into shared memory
    if frame.function and "scale" in frame.function.name.lower():
        return  # an offset into scale factors
    for found in names.resolve(name, frame)[:1]:
        declared = found.declaration
        if declared.type and declared.initializer and _width_of_type(expressions.type_of_declared(found)) == "wide":
            written = frame.source.span(declared.type)
            is_braced = declared.initializer.type == "initializer_list"
            for value in declared.initializer.named_children if is_braced else [declared.initializer]:
                for product in _products(value):
                    yield Widening(Expression(product, frame), written, written.text)


def _by_sizeof(keyword: Node, frame: Frame) -> Iterator[Widening]:
    if _ON_CHIP.search(nodes.text(nodes.enclosing(keyword, _STATEMENTS))):
        return
    size = keyword.parent
    scaled = size.parent if size else None
    if size and scaled and nodes.operator(scaled) == "*" and (count := field(scaled, "left")) and count != size:
        for product in _products(count):
            yield Widening(Expression(product, frame), frame.source.span(size), "size_t")


def _products(node: Node) -> list[Node]:
    """The products that an expression adds up."""
    return [term for term in _operands(node, ("+", "-")) if _is_binary(term, ("*",))]


def _is_binary(node: Node, operators: tuple[str, ...]) -> bool:
    return node.type == "binary_expression" and nodes.operator(node) in operators


def _operands(node: Node, operators: tuple[str, ...]) -> list[Node]:
    found, pending = [], [node]
    while pending:
        current = nodes.unwrapped(pending.pop())
        if _is_binary(current, operators):
            pending += reversed(current.named_children)
        else:
            found.append(current)
    return found


def _looks_constant(node: Node) -> bool:
    if node.type in ("number_literal", "sizeof_expression", "qualified_identifier", "compound_literal_expression"):
        return True
    return node.type == "identifier" and bool(_CONSTANT_NAME.fullmatch(nodes.text(node)))


def _may_be_large(factor: Node, frame: Frame) -> bool:
    if _looks_constant(factor) or _COARSE.search(nodes.text(factor)):
        return False
    term = constants.value(frame.source, factor)
    is_on_host = frame.function is not None and not re.search("global|device", frame.function.annotations, re.I)
    if is_on_host and term.symbols and all(symbol.origin == "iteration" for symbol in term.symbols):
        return False  # a serial walk, as in a reference implementation
    is_fixed = all(symbol.origin in ("template", "thread", "launch", "build") for symbol in term.symbols)
    if is_fixed and library.BLOCK["x"] not in term.symbols:  # only the grid's first axis can be long
        return False
    return ranges.range_of(term).high >= _SMALL


def _widest(widths: list[Width]) -> Width:
    order: tuple[Width, ...] = ("wide", "unknown", "assumed", "narrow")
    return next((width for width in order if width in widths), "unknown")


def _width_of_type(of: Type) -> Width:
    integer = expressions.integer_type(of)
    return "unknown" if integer is None else "wide" if integer.bits > 32 else "narrow"


def _width(node: Node, frame: Frame, steps: int = 0) -> Width:
    """An expression's width. Where its type is not known, this looks through CuTe's shapes and CUTLASS's `Coord`."""
    node = nodes.unwrapped(node)
    known = _width_of_type(expressions.type_of(node, frame))
    if known != "unknown" or steps > _MOST_STEPS:
        return known
    if node.type == "binary_expression":
        return _widest([_width(operand, frame, steps + 1) for operand in node.named_children])
    if node.type == "subscript_expression":
        indexed = expressions.type_of(field(node, "argument"), frame)
        return _widest([_width_of_type(expressions.type_of_declared(each)) for each in names.members_of(indexed, "at")])
    if node.type == "call_expression" and (given := nodes.arguments(node)):
        function = nodes.last_name(field(node, "function"))
        if function in _KEEPS_WIDTH:
            return _widest([_width(each, frame, steps + 1) for each in given if not _looks_constant(each)])
        return _width_of_extent(given[0], frame) if function in ("get", "size") else "unknown"
    return _widest([_width_of_auto(each, steps) for each in expressions.referred(node, frame)])


def _width_of_auto(found: Found, steps: int) -> Width:
    declared = found.declaration
    if nodes.text(declared.type) != "auto" or declared.initializer is None:
        return "unknown"
    if declared.position is not None:
        return _width_of_extent(declared.initializer, found.frame)
    return _width(declared.initializer, found.frame, steps + 1)


def _width_of_extent(shape: Node, frame: Frame) -> Width:
    """The width of an element of a tuple."""
    for found in expressions.referred(shape, frame)[:1]:
        written = found.declaration.type
        if written and (elements := nodes.name_parts(written)[-1][1]):
            widths = {_width_of_type(names.type_named(element, found.frame)) for element in elements}
            if widths != {"unknown"}:
                return widths.pop() if len(widths) == 1 else "unknown"
    return "assumed" if _SHAPE.search(nodes.text(shape)) else "unknown"
