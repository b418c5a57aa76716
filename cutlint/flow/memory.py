"""Members, elements and pointers: from an expression to the variable or the address that it stands for."""

from __future__ import annotations

from functools import lru_cache, reduce

from cutlint.cxx import arrays, types
from cutlint.flow import aliases, copies, fragments, geometry, layout, lookup, tree
from cutlint.flow.effects import Access
from cutlint.flow.machine import Machine, Member, Overlay
from cutlint.flow.scopes import FIELD
from cutlint.flow.store import START, Ref, Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.provenance import dependencies
from cutlint.values.terms import ZERO, Const, Symbol, Term, apply
from cutlint.values.witness import is_input

MOST_FOLLOWED = 8  # elements of a local array
_PAIR = {"first": "0", "second": "1"}


def split(address: Term) -> tuple[Term, Term]:
    """The object that an address is in, and the offset into it."""
    steps = []
    while address.op in ("+", "-"):
        steps.append(address)
        address = address.args[0]
    offset: Term = ZERO
    for step in reversed(steps):
        offset = apply(step.op, offset, step.args[1])
    return address, offset


def field_of(run: Machine, whole: Value, name: str) -> Value:
    found = lookup.member(run, whole.type, name) if whole.type.op in ("class", "select") else None
    if found and found.type is not FIELD and found.type is not types.UNKNOWN:
        return found
    if found:
        return member_of(run, whole, name, found.term)
    if name == "warpSize":  # of a `cudaDeviceProp`
        return Value(Const(geometry.WARP), types.INT)
    part = part_of(run, whole, _PAIR.get(name, name) if whole.type.key == "tuple" else name, _plain_type(whole.type))
    if part.term.op in ("thread", "launch"):
        run.read_sizes.add(part.term)
    return part


def member_of(run: Machine, whole: Value, name: str, field: Term) -> Value:
    part = part_of(run, whole, name, type_of_field(run, field))
    if part.term.op == "reference":
        return run.at(part.term.key, part.term.key.cell.type if part.type is types.UNKNOWN else part.type)
    if part.term.op == "referent":
        return Value(part.term.args[1], part.term.key, part.term.args[0])
    if field.op == "field" and field.key[0].is_in_union and isinstance(whole.place, Ref):
        part = aliases.of_union(run, whole.place, name, part.type)
    elif field.op == "field" and field.key[0].is_in_union and part.address and is_shared(part.address):
        run.overlays[part.address] = _overlay(whole, field.key[0])
    run.fields[part.term] = field
    run.note_type(part)
    return part


def referent(run: Machine, value: Value) -> Term | None:
    """What a reference member holds that is bound to shared memory."""
    if not (value.address and is_shared(value.address)):
        return None
    return Term("referent", (value.address, only_named(run, value).term), value.type)


def _overlay(whole: Value, field: tree.Variable) -> Overlay:
    if field.alternative:
        local, member = field.alternative
        return Overlay((whole.address, local), member, is_at_the_start=member is field)
    item = field.item
    while item and item.block.item and item.block.is_in_union and not item.block.is_union:
        item = item.block.item
    union = (whole.address, item and item.block)
    return Overlay(union, field) if item is field.item else Overlay(union, item, is_at_the_start=False)


def type_of_field(run: Machine, field: Term) -> Term:
    if field.op == "select":
        return terms.select(field.args[0], *(type_of_field(run, arm) for arm in field.args[1:]))
    return layout.field_type(run, layout.Field(*field.key)) if field.op == "field" else types.UNKNOWN


def _plain_type(whole: Term) -> Term:
    return types.UNSIGNED if whole is types.DIM3 else types.component_of(whole) or types.UNKNOWN


def part_of(run: Machine, whole: Value, name: str, of: Term) -> Value:
    if isinstance(whole.place, Ref):
        return run.at(whole.place.part(name), of)
    term = (run.path or START).settled(terms.member(whole.term, name))
    if whole.place is None:
        return Value(term, of)
    if whole.place.op == "within":
        return Value(term, of, aliases.part(whole.place, name))
    offset = layout.offsets_in_a_record(run, whole.type).get(name) if run.is_device else None
    address = terms.member(whole.place, name) if offset is None else apply("+", whole.place, Const(offset))
    if offset is None and whole.type.op == "class" and address not in run.members and is_shared(address):
        run.members[address] = Member(
            whole.place, layout.size_of(run, whole.type), layout.offset_of(run, whole.type, name)
        )
    return Value(address if of.op == "array" else term, of, address)


def element(run: Machine, pointer: Value, index: Term) -> Value:
    """`pointer[index]`, or with an index of 0, `*pointer`."""
    of = types.element_of(pointer.type) or types.UNKNOWN
    if pointer.term.op == "address" and index is ZERO:
        found = run.at(pointer.term.key, of)
        found.term = types.reinterpreted(found.term, of)
        return found
    if is_local_array(pointer) or (pointer.type.op == "array" and pointer.term.op == "with"):
        return _local_element(run, pointer, index, of)
    if pointer.type.op == "array" and aliases.is_within(pointer.place):
        return _local_element(run, pointer, index, of)
    address = apply("+", pointer.term, apply("*", index, layout.size_of(run, of)))
    if of.op == "array":
        return Value(address, of, address)
    if address in run.memory:
        return run.at(Ref(run.memory[address]), of)
    base, offset = split(address)
    if place := aliases.pointed_to(run, base, offset):
        return aliases.read(run, place, of, base, offset)
    loaded = terms.as_symbol(base).part("[]", (offset,))
    if not loaded.varies and fragments.is_one(run, base):
        loaded = fragments.own(loaded)
    if of.op == "class" and not run.is_device:  # the host fills structs in through pointers
        cell = run.memory[address] = run.cell(loaded)
        cell.born, cell.is_local = START, False
        if all(map(is_input, dependencies(address))):
            cell.serial = 0  # it was there before any loop, whose trips hand it on
        return run.at(Ref(cell), of)
    return Value(loaded, of, address)


def as_plain_array(run: Machine, value: Value) -> Value | None:
    """An object of an array class in shared memory, in the form in which two accesses to it can be compared."""
    address = value.address
    array = arrays.of_class(value.type) if address else None
    if not (array and address and is_shared(address)):
        return None
    only_named(run, value)
    return Value(address, array.plain, address)


def is_local_array(value: Value) -> bool:
    """One that came in as a member of an object, such as a kernel's parameters, is taken to be in memory."""
    if not (isinstance(value.place, Ref) and value.place.cell.is_local and value.type.op == "array"):
        return False
    if not (isinstance(value.term, Symbol) and value.term.base):
        return True
    is_row = all(map(str.isdigit, value.place.path)) and value.place.cell.type.op == "array"
    is_made_here = value.term.root.is_a("changed") or value.term.root.is_from_a_loop
    return is_row or (is_made_here and getattr(value.place.cell.declaration, "extent", None) is not None)


def _local_element(run: Machine, array: Value, index: Term, of: Term) -> Value:
    if isinstance(index, Const):
        return part_of(run, array, str(index.value), of)
    if positions := _positions(run, array):
        assert isinstance(array.place, Ref)
        tests, refs = [apply("==", index, each) for each in positions], [array.place.part(repr(e)) for e in positions]
        return aliases.read(run, aliases.one_of(tests, refs, _is_open(array)), of)
    parts = terms.components(array.term)
    chosen: Term = run.opaque("element", "[]", array.term, index) if not parts or len(parts) > 16 else parts[-1]
    for at, part in reversed(list(enumerate(parts[:-1]))) if parts and len(parts) <= 16 else []:
        chosen = terms.select(apply("==", index, Const(at)), part, chosen)
    return Value(chosen, of, inside(array, index))


def inside(whole: Value, index: Term) -> Term | None:
    """The place of an element of a local variable."""
    if isinstance(whole.place, Ref):
        return aliases.at(aliases.within(whole.place), index)
    return aliases.at(aliases.around(whole.place), index) if whole.place and whole.place.op == "within" else None


def _is_open(array: Value) -> bool:
    return not isinstance(array.type.args[1], Const)


def _positions(run: Machine, array: Value) -> list[Term]:
    """Those of a small array, as kernels keep a phase or a pointer for each stage in. Each is followed by itself."""
    of, *extent = array.type.args
    # An offset's width is judged by the buffer that its pointer names, which a choice of pointers would hide.
    is_followed = types.integer_of(of) or (of.op == "pointer" and not run.notes_widths)
    if not (run.is_device and extent and isinstance(array.place, Ref) and is_followed):
        return []
    count = extent[0].value if isinstance(extent[0], Const) else MOST_FOLLOWED
    return [Const(each) for each in range(count)] if count <= MOST_FOLLOWED else []


def address_of(value: Value) -> Value:
    if value.type.op == "kind":
        return value  # a function
    if isinstance(value.place, Ref):
        is_outside = not value.place.cell.is_local and value.type.op != "class" and isinstance(value.term, Symbol)
        return Value(value.term if is_outside else Term("address", key=value.place), types.pointer(value.type))
    return Value(value.place or value.term, types.pointer(value.type))


def is_shared(address: Term) -> bool:
    """Whether an address is in a `__shared__` variable: as it is, aligned, by each choice, or before a loop."""
    base = split(address)[0]
    if base.op == "select":
        return _is_always_shared(base)
    if base.op == "&" or base.op in terms.WRAPS:
        return is_shared(base.args[0])
    if not isinstance(base, Symbol):
        return False
    root = base.root
    if root.is_from_a_loop and root.inputs and root.inputs[0].op == "with":
        return is_shared(reduce(terms.member, reversed([e.step for e in base.wholes() if e.base]), root.inputs[0]))
    is_derived = root.is_a("whole") or root.is_from_a_loop
    return root.origin == "shared" or (is_derived and any(map(is_shared, root.inputs[:1])))


@lru_cache(maxsize=1024)  # both arms of each branch may lead to the same earlier value
def _is_always_shared(choice: Term) -> bool:
    return all(map(is_shared, choice.args[1:]))


def note_access(run: Machine, span: Span, pointer: Value | None, accessed: Value, is_store: bool) -> Access | None:
    """With no pointer, it is a variable in shared memory, a reference or a member of one."""
    address = accessed.place
    if not isinstance(address, Term) or address.op == "within" or not run.is_device or accessed.type.op == "array":
        return None
    start = pointer.term if pointer else address
    offset = address.args[1] if address is not start and address.op == "+" else ZERO
    if pointer and _was_in_shared_memory(pointer):
        address = run.opaque("pointee", "(…)", address)
    access = Access(*run.here(span), is_store, start, offset, layout.size_of(run, accessed.type), address)
    if pointer and pointer.type.op != "pointer" and isinstance(pointer.place, Ref):
        access.manner = "member"
    run.effects.append(access)
    return access


def with_a_mask(address: Term) -> Term:
    """An address in shared memory that is aligned by `/ 128 * 128` or by two shifts, as `& -128` gives it."""
    base, offset = split(address)
    inner = terms.unwrapped(base.args[0]) if base.op in ("*", "<<") else base
    if (inner.op, base.op) not in (("/", "*"), (">>", "<<")) or inner.args[1] is not base.args[1]:
        return address
    unit = base.args[1] if base.op == "*" else apply("<<", terms.ONE, base.args[1])
    is_aligned = isinstance(unit, Const) and unit.value.bit_count() == 1 and is_shared(inner.args[0])
    return apply("+", apply("&", inner.args[0], apply("-", ZERO, unit)), offset) if is_aligned else address


def points_into_shared_memory(pointer: Value) -> bool:
    is_pointer = types.element_of(pointer.type) is not None
    return is_pointer and is_shared(pointer.term) and not _was_in_shared_memory(pointer)


def _was_in_shared_memory(pointer: Value) -> bool:
    """Whether a pointer has itself been loaded from there. It can point anywhere."""
    base = split(pointer.term)[0]
    while isinstance(base, Symbol) and base.base and base.step.isidentifier():
        base = base.base
    return pointer.type.op == "pointer" and isinstance(base, Symbol) and base.step == "[]" and is_shared(base)


def loaded(run: Machine, span: Span, pointer: Value | None, found: Value) -> Value:
    """A value that is read from its address."""
    access = note_access(run, span, pointer, found, is_store=False)
    if access is None:
        return found
    if found.type is types.UNKNOWN and isinstance(found.place, Symbol) and found.place.step.isidentifier():
        access.manner = "named"  # the member may be an array
    if found.type.op == "class" and is_shared(access.address):
        access.may_be_partial = copies.may_be_read_in_part(run, found.type)
    return Value(found.term, found.type, found.place, found.origin, found.items, found.variable, access.order)


def either_record(run: Machine, span: Span, test: Term, chosen: Value, yes: Value, no: Value) -> Value:
    """`test ? a[i] : a[j]` is a place too, of which a reference may read only some members."""
    are_loaded = yes.load is not None and no.load is not None and yes.type is no.type
    if not (are_loaded and yes.address and no.address):
        return chosen
    if not (layout.offsets_in_a_record(run, yes.type) or (yes.type.op == "class" and is_shared(yes.address))):
        return chosen
    only_named(run, yes)
    only_named(run, no)
    return loaded(run, span, None, Value(chosen.term, chosen.type, terms.select(test, yes.address, no.address)))


def as_temporary(value: Value) -> Value:
    """A number that was loaded and then converted. A reference to it does not lead back to memory."""
    is_a_number = value.load is not None and value.address and value.type.op in ("integer", "enum", "builtin")
    return Value(value.term, value.type, origin=value.origin) if is_a_number else value


def only_named(run: Machine, value: Value) -> Value:
    """An expression turns out to stand for its place, so nothing has been loaded."""
    if (load := _load_of(run, value)) and not load.is_store:
        load.manner = "named"
    return value


def handed_on(run: Machine, value: Value) -> None:
    """An object goes to code that is not followed, which may take it by reference."""
    if value.type.op == "class" and (load := _load_of(run, value)):
        load.may_be_partial = True


def _load_of(run: Machine, value: Value) -> Access | None:
    """A run that has gone back no longer has it."""
    effect = run.effects[value.load] if value.load is not None and value.load < len(run.effects) else None
    return effect if isinstance(effect, Access) else None


def store(run: Machine, target: Value, value: Value) -> None:
    if isinstance(target.place, Ref):
        run.write(target.place, value.term, value.origin)
    elif target.place and target.place.op == "within":
        aliases.write(run, target.place, value.term)
    elif target.place:
        aliases.forget(run, target.place, value.term)


def definition(value: Value) -> Span | None:
    """The local variable that a value was read from, with its initialiser."""
    variable = value.place.cell.declaration if isinstance(value.place, Ref) and not value.place.path else None
    return getattr(value.variable or variable, "extent", None)
