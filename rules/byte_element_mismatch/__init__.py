from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Outcome, Rule, Source

from .byte_offsets import addends


class ByteElementMismatch(Rule):
    """A count of elements added to a pointer that counts bytes.

    Iterators keep a `char*` so that they can step by precomputed byte amounts. An element count has to be multiplied by
    the element size first. Without that the pointer moves too little, and stays inside the tensor: tests pass while the
    count is zero or the elements are one byte wide.

    ```cpp
    pointer_ += Shape::kContiguous * tile.contiguous();                                    // wrong
    pointer_ += Shape::kContiguous * tile.contiguous() * sizeof_bits<Element>::value / 8;  // right
    ```

    **Proves** (`warning`): the member points to bytes, a method of its class uses the size of a type that the source
    leaves open, and a summand added to the member is made only of element counts and plain numbers. Local variables and
    constants are followed.

    **Assumes**: that elements are not always one byte wide, and CUTLASS's conventions. Extents such as
    `Shape::kContiguous`, a layout's result and the argument of `add_pointer_offset` count elements. The parts of a
    coordinate, and counters named for tiles, iterations or indices, are plain numbers.

    **Reads names**: `add_pointer_offset`, types with `Coord`, `Layout` or `Index`, CUTLASS's extents such as
    `kContiguous`, counters with `tile`, `iteration`, `idx` or `step`, and amounts with `byte` or `bits`.

    **Cannot see**: the unit of other members and parameters, such as a stored stride; local pointers; byte offsets kept
    in integers or passed to another method; classes that never use the element size; and byte counts added to a pointer
    to elements.
    """

    id = "byte-element-mismatch"
    level = "warning"
    is_quick = True
    triggers = (b"sizeof", b"OffsetBytes")

    def check(self, source: Source) -> Iterator[Outcome]:
        for addend in addends(source):
            if addend.unit == "elements":
                yield self.finding(
                    addend.span,
                    f"a count of elements is added to `{addend.pointer}`, which points to bytes",
                    label="not multiplied by the element size",
                    related=[(addend.scaling, "the class uses the element size here")],
                    notes=["this assumes that the elements are not always one byte wide"],
                    help="multiply the count by the element size, as the class does elsewhere",
                )
            elif addend.unit == "unknown":
                yield self.undecided(addend.span, "nothing says whether this amount counts bytes or elements")
            else:
                yield Clean(addend.span)
