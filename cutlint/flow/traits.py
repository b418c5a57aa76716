"""What is asked of types: whether two are the same, their size, and `enable_if`."""

from __future__ import annotations

from cutlint.cxx import types
from cutlint.values import terms
from cutlint.values.substitution import Binding
from cutlint.values.terms import FALSE, ONE, TRUE, Const, Symbol, Term, apply, select

_ENABLE_IF = "enable_if<>"


def same(first: Term, second: Term) -> Term | None:
    """The condition under which two template arguments are the same; None if it cannot be said."""
    if first is second:
        return TRUE
    for one, other in ((first, second), (second, first)):
        if one.op == "select" and is_type(one):
            yes, no = same(one.args[1], other), same(one.args[2], other)
            return select(one.args[0], yes, no) if yes and no else None
    if not is_type(first) and not is_type(second):
        is_open_type = any(getattr(each.key, "is_type", False) for each in (first, second))
        return None if is_open_type else _equal(first, second)
    if not is_type(first) or not is_type(second):
        return None
    if (first.op, first.key, len(first.args)) != (second.op, second.key, len(second.args)):
        return None if may_be_an_alias(first) or may_be_an_alias(second) else FALSE
    parts = [same(*pair) for pair in zip(first.args, second.args, strict=True)]
    return FALSE if FALSE in parts else None if None in parts else terms.all_of([part for part in parts if part])


def _equal(first: Term, second: Term) -> Term:
    """Arithmetic on a choice between numbers is done for each, so that it fits no pattern of another number."""
    chosen = _as_choice(second) if isinstance(first, Const) and second.op in terms.BINARY else None
    return apply("==", chosen, first) if chosen else apply("==", first, second)


def _as_choice(term: Term, depth: int = 4) -> Term | None:
    if terms.is_choice_of_numbers(term):
        return term
    if not depth or term.op not in terms.BINARY:
        return None
    left, right = (_as_choice(each, depth - 1) for each in term.args)
    return _each_pair(term.op, left, right) if left and right and Const in (type(left), type(right)) else None


def _each_pair(op: str, left: Term, right: Term) -> Term:
    if left.op == "select":
        return select(left.args[0], *(_each_pair(op, each, right) for each in left.args[1:]))
    if right.op == "select":
        return select(right.args[0], *(_each_pair(op, left, each) for each in right.args[1:]))
    return apply(op, left, right)


def may_be_an_alias(of: Term) -> bool:
    """Whether a type is known by its name alone, as `common_type_t<…>` is, and so can be any other."""
    return of.op == "library" and of.key not in ("Int", "tuple")


def is_type(term: Term) -> bool:
    return term.op in types.OPS or (term.op == "select" and any(map(is_type, term.args[1:])))


def is_same(first: Term, second: Term) -> Term:
    are_comparable = types.UNKNOWN not in first.symbols if first is second else is_type(first) or is_type(second)
    found = same(first, second) if are_comparable else None
    return found or Symbol("template", "same", "is_same()", 0, 1, (first, second))


def is_same_qualified(first: Term, second: Term) -> Term:
    """One of them is spelled with `const` or `&`, which types here lack."""
    are_apart = is_same(first, second) is FALSE
    return FALSE if are_apart else Symbol("template", "same qualified", "is_same()", 0, 1, (first, second))


def bits_of(of: Term) -> Term:
    """CUTLASS's `sizeof_bits`, for which a `bool` is one bit."""
    if of is types.BOOL:
        return ONE
    integer = types.integer_of(of)
    size = integer.bits // 8 if integer else types.BUILTIN_SIZES.get(of.key) if of.op == "builtin" else None
    return Const(8 * size) if size else Symbol("template", "bits", "sizeof_bits()", 1, inputs=(of,))


def is_size_of_a_type(symbol: Symbol) -> bool:
    """In bytes or in bits."""
    return symbol.key == "bits" or symbol.is_a("sizeof")


class TypeBinding(Binding):
    """A binding that also answers `sizeof` and the traits of the types that it binds."""

    def of_symbol(self, symbol: Symbol) -> Term:
        if symbol.key == "same":
            return is_same(*map(self, symbol.inputs))
        if is_size_of_a_type(symbol):
            of = self(symbol.inputs[0])
            if isinstance(bits := bits_of(of), Const):
                return bits if symbol.key == "bits" else Const(-(-bits.value // 8))
            return Symbol(
                symbol.origin, "bits" if symbol.key == "bits" else ("sizeof", of), symbol.name, 1, inputs=(of,)
            )
        return super().of_symbol(symbol)


def enable_if(condition: Term, of: Term = types.VOID) -> Term:
    """The type itself where the condition is seen to hold. Elsewhere it keeps the condition, for `enabling`."""
    return of if terms.truth(condition) is TRUE else Term("library", (terms.truth(condition), of), _ENABLE_IF)


def enabling(*found: Term) -> Term:
    """What the `enable_if`s in some types ask."""
    return terms.all_of([each.args[0] for each in terms.subterms(*found) if each.key == _ENABLE_IF])


def enabled(of: Term) -> Term:
    """A type in code that compiles, where its `enable_if` holds."""
    return of.args[1] if of.key == _ENABLE_IF else of
