"""Kernels, and the places that launch them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cutlint.cuda.mismatches import sizes_as_inputs
from cutlint.cxx import expressions, names
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression, Frame
from cutlint.semantics import library, values
from cutlint.syntax import nodes
from cutlint.syntax.nodes import Node, field
from cutlint.syntax.prepass import mask
from cutlint.syntax.source import Source, remembered
from cutlint.values import terms
from cutlint.values.terms import Const, Term

TRIGGERS = (b"<<<", b"cudaLaunchKernel", b"cudaLaunchCooperativeKernel")
_CHEVRONS = re.compile(rb"<<<")
_CONFIG_MEMBERS = ("gridDim", "blockDim", "dynamicSmemBytes", "stream")


@dataclass
class Launch:
    """One launch. `configuration` has the grid, the block, the shared memory and the stream, as far as given."""

    call: Expression
    named: Node | None
    configuration: list[Node]
    given: list[Node]
    has_config_object: bool = False

    @cached_property
    def kernel(self) -> Frame | None:
        """The kernel with this launch's arguments bound, if its definition is visible."""
        return _kernel(self.named, self.given, self.call.frame)

    @property
    def body(self) -> Node | None:
        return self.kernel.owner.body if self.kernel and self.kernel.owner else None

    @cached_property
    def _sizes(self) -> dict[Term, Term]:
        passed = [node for node in self.given if nodes.uncast(node).type == "identifier"]
        integers = [
            node for node in passed if expressions.type_of(node, self.call.frame).kind in ("integer", "unknown")
        ]
        return sizes_as_inputs(*(values.value(node, self.call.frame) for node in integers))

    def on_host(self, term: Term) -> Term:
        """A term with the kernel's integer arguments as inputs, where the host's source does not show their values."""
        is_opaque = any(symbol.origin == "unknown" for symbol in term.symbols)
        return terms.substitute(term, self._sizes) if is_opaque else term

    def setting(self, position: int) -> Term:
        """The value of one part of the configuration; 0 if it is left out."""
        return self.on_host(self._setting(position))

    def _setting(self, position: int) -> Term:
        if position >= len(self.configuration):
            return terms.ZERO
        node, frame = self.configuration[position], self.call.frame
        given = values.value(node, frame)
        if self.has_config_object:
            return terms.member(given, _CONFIG_MEMBERS[position])
        if isinstance(given, terms.Symbol) and expressions.type_of(node, frame).name == "dim3":
            return library.tuple_of(*(terms.member(given, axis) for axis in "xyz"))
        return given

    def extent(self, which: int, axis: str) -> Term:
        """The grid's (0) or the block's (1) size along an axis."""
        return terms.member(library.dim3(self.setting(which)), axis)

    def on_device(self, term: Term) -> Term:
        """A term of the kernel, with this launch's sizes for `gridDim` and `blockDim`."""
        sizes = enumerate((library.GRID_SIZE, library.BLOCK_SIZE))
        return terms.substitute(
            self.on_host(term), {size[axis]: self.extent(which, axis) for which, size in sizes for axis in "xyz"}
        )


def device_code(kernel: Frame, depth: int = 2, guard: Term = terms.TRUE) -> Iterator[tuple[Frame, Term]]:
    """A kernel and the project's own device functions that it calls, each with what holds at the call."""
    yield kernel, guard
    for call in nodes.descendants(kernel.owner.body if kernel.owner and depth else None, ["call_expression"]):
        name = nodes.last_name(field(call, "function"))
        if (
            len(nodes.arguments(call)) > 1
            and len(kernel.source.find(name)) > len(kernel.source.find(name, *call.byte_range))
            and call.parent
            and call.parent.type == "expression_statement"
        ):
            for inside in expressions.callees(call, kernel)[:1]:
                if inside.source is kernel.source and inside.owner and inside.owner.body and not inside.site:
                    yield from device_code(inside, depth - 1, terms.all_of([guard, values.guard(call, kernel)]))


def is_kernel(function: Declaration) -> bool:
    return bool(re.search(r"__global__|_GLOBAL\b", function.annotations))


def runs_on_device(function: Declaration) -> bool:
    return is_kernel(function) or bool(re.search(r"__device__|_DEVICE\b", function.annotations))


def runs_on_host(function: Declaration) -> bool:
    return not runs_on_device(function) or bool(re.search(r"__host__|_HOST", function.annotations))


@remembered
def launches(source: Source) -> list[Launch]:
    if not any(trigger in source.raw for trigger in TRIGGERS):
        return []
    return sorted([*_with_chevrons(source), *_through_the_runtime(source)], key=lambda each: each.call.node.start_byte)


def _with_chevrons(source: Source) -> Iterator[Launch]:
    for match in _CHEVRONS.finditer(source.raw):
        found = (
            names.expression_at(source, match.start(), match.start() + 1)
            if source.code[match.start()] == ord("(")
            else None
        )
        listing = found.node.parent if found else None
        configured = listing.parent if listing and listing.type == "argument_list" else None
        if found and configured and configured.parent and len(configuration := nodes.arguments(configured)) > 1:
            call = Expression(configured.parent, found.frame)
            yield Launch(call, field(configured, "function"), configuration, nodes.arguments(call.node))


def _through_the_runtime(source: Source) -> Iterator[Launch]:
    for name in ("cudaLaunchKernel", "cudaLaunchCooperativeKernel", "cudaLaunchKernelEx"):
        for word, frame in names.uses(source, name):
            call = nodes.whole_name(word).parent
            given = nodes.arguments(call)
            if call and name.endswith("Ex") and len(given) > 1:
                config = field(nodes.uncast(given[0]), "argument") or given[0]
                yield Launch(Expression(call, frame), given[1], [config] * 4, given[2:], has_config_object=True)
            elif call and len(given) > 3:
                yield Launch(Expression(call, frame), given[0], [*given[1:3], *given[4:]], _addressed(given[3], frame))


def _addressed(array: Node, frame: Frame) -> list[Node]:
    """The variables in `void* args[] = {&a, &b}`."""
    found = expressions.referred(nodes.uncast(array), frame)
    entries = nodes.children(found[0].declaration.initializer) if found else []
    return [field(nodes.uncast(entry), "argument") or entry for entry in entries]


def _kernel(named: Node | None, given: list[Node], frame: Frame) -> Frame | None:
    for _ in range(4):  # through `auto kernel = &name<...>`
        if named is None:
            return None
        named = nodes.uncast(named)
        named = field(named, "argument") or named if named.type == "pointer_expression" else named
        found = expressions.referred(named, frame)
        if len(found) != 1 or found[0].declaration.kind != "variable":
            entered = expressions.enter(found, nodes.name_parts(named)[-1][1], given, frame)
            return entered[0] if len(entered) == 1 and entered[0].owner and entered[0].owner.body else None
        variable, frame, _ = found[0]
        if variable.item or (
            frame.owner
            and re.search(
                rf"\b{variable.name}\s*=[^=]", nodes.text(frame.owner.node).replace(nodes.text(variable.node), "")
            )
        ):
            return None
        named = variable.initializer
    return None


def threads_along_x(frame: Frame) -> int | None:
    """How many values `threadIdx.x` takes in a kernel, by its launches in the same file or else its launch bounds."""
    kernel, source = frame.function, frame.source
    if kernel is None or kernel.item is None or not is_kernel(kernel):
        return None
    sizes = [each.extent(1, "x") for each in launches(source) if each.kernel and each.kernel.owner is kernel]
    if sizes and all(isinstance(size, Const) for size in sizes):
        return max(size.value for size in sizes if isinstance(size, Const))
    for span in source.annotations(kernel.item.lead, kernel.item.brace):
        written = mask(source.raw[span.start : span.end])
        if written.startswith(b"__launch_bounds__") and not re.search(
            r"threadIdx\s*\.\s*[yz]", nodes.text(kernel.body)
        ):
            opening = written.find(b"(") + 1
            bounds = [
                values.value(node, frame) for node in nodes.fragment(written[opening:-1], span.start + opening)[:1]
            ]
            return bounds[0].value if bounds and isinstance(bounds[0], Const) else None
    return None
