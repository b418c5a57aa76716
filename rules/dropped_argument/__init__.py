from __future__ import annotations

from collections.abc import Iterator

from cutlint.api import Clean, Outcome, Rule, Source
from cutlint.cxx import reads
from cutlint.cxx.declarations import Declaration
from cutlint.cxx.frames import Expression
from cutlint.syntax import nodes

from . import dropped_values as dropped

_UNPARSED = "the function does not parse"


class DroppedArgument(Rule):
    """A value that never reaches the member or the address that it was meant for.

    Parameter objects copy long lists of arguments to members of the same name, and iterators pass an offset through
    several overloads. One slip in such a list compiles, and goes unnoticed while the tests use the default value.

    ```cpp
    Params(float alpha) : alpha(alpha), beta(beta) {}         // wrong: `beta` is the member itself
    void update(Arguments const& args) { ptr = ptr; }         // wrong: meant `args.ptr`
    Arguments(int rows, int stride) : rows(rows) {}           // wrong: the member `stride` is not set
    void store(Fragment f, int offset) { store_at(f, 0); }    // wrong: `offset` is ignored
    ```

    **Proves** (`error`): a member is initialised or assigned from itself, or a parameter that hides a member is
    assigned to itself. An initialiser counts even through casts, `std::move` and arithmetic.

    **Assumes** (`warning`): that a constructor's parameter which nothing reads was meant for the member of that name
    (`x`, `x_`, `_x` or `m_x`); and that a function with `load` or `store` in its name should use a parameter with
    `offset` in its name. To say that a parameter is unused on purpose, leave out its name, mark it `[[maybe_unused]]`
    or cast it to `void`. Left alone are a member that the constructor sets from somewhere else, a cast of a member
    that has just been set, stubs, and functions that only call a stub. So are the options that a class takes only to
    share an interface: an offset with a default value, and a constructor's parameter whose member nothing uses, if it
    has a default value or the member is inherited.

    **Reads names**: those of parameters and members, to pair them; and `load`, `store` and `offset`.

    **Cannot see**: a parameter that is read but put in the wrong place or only logged, a parameter that a local
    variable hides, `a.x = a.x` on another object, and members of base classes that are template parameters.
    """

    id = "dropped-argument"
    is_quick = True
    triggers = (b"struct", b"class", b"ffset", b"::", b"->")

    def check(self, source: Source) -> Iterator[Outcome]:
        for constructor in dropped.doubtful_constructors(source):
            yield from self._initialisers(constructor)
            yield from self._constructor_parameters(constructor)
        for access in dropped.doubtful_accesses(source):
            yield from self._offsets(access)
        for assignment in reads.repeating_assignments(source):
            yield self._assignment(assignment)

    def _initialisers(self, constructor: dropped.Function) -> Iterator[Outcome]:
        function, frame, doubtful = constructor
        for name, given in function.initializers().items():
            if name not in doubtful or not (member := dropped.member_named(name, frame)):
                continue
            span = function.source.span(given.parent or given)
            values = [value for argument in given.named_children for value in dropped.operands(argument, frame)]
            if not any(dropped.variable_named(value, frame) is member for value in values):
                yield Clean(span)
            elif function.node.has_error:
                yield self.undecided(span, _UNPARSED)
            else:
                yield self.finding(
                    span,
                    f"`{name}` is initialised from itself",
                    label="reads the member before it has a value",
                    related=[(member.span, "the member")],
                    help="initialise it from a parameter or a constant",
                )

    def _assignment(self, assignment: Expression) -> Outcome:
        node, frame = assignment
        left, right = nodes.field(node, "left"), nodes.field(node, "right")
        if not left or not right or not frame.function:
            return Clean(assignment.span)
        value = dropped.plain_value(right)
        target = dropped.variable_named(left, frame)
        if target is None or target is not dropped.variable_named(value, frame) or "volatile" in target.specifiers:
            return Clean(assignment.span)
        is_cast = value != nodes.unwrapped(right) and nodes.cast_parts(nodes.unwrapped(right))
        if is_cast and not target.indirection:
            return Clean(assignment.span)  # a cast to a narrower type changes the value
        if is_cast and any(each.end_byte < node.start_byte for each in dropped.given_to(target.name, frame.function)):
            return Clean(assignment.span)  # it has its new value already, and the cast is only redundant
        hides_member = target.kind == "parameter" and dropped.member_named(target.name, frame) is not None
        if not target.is_field and not hides_member:
            return Clean(assignment.span)  # `x = x` is an old way to silence a compiler
        if frame.function.node.has_error:
            return self.undecided(assignment.span, _UNPARSED)
        if nodes.enclosing(node, ["lambda_expression"]):
            return self.undecided(assignment.span, "a lambda's capture may hide the name")
        return self.finding(
            assignment.span,
            f"`{target.name}` is assigned to itself" + (", as the parameter hides the member" if hides_member else ""),
            label="the member keeps its old value",
            related=[
                (target.span, "both sides name this parameter" if hides_member else "both sides name this member")
            ],
            help=f"assign to `this->{target.name}`" if hides_member else "assign the new value",
        )

    def _constructor_parameters(self, constructor: dropped.Function) -> Iterator[Outcome]:
        function, frame, doubtful = constructor
        for parameter in function.parameters:
            member = dropped.member_for(parameter, frame) if parameter.name in doubtful else None
            if member and (dropped.is_idle(member, parameter, function) or dropped.is_set_on_purpose(member, function)):
                yield Clean(parameter.span)
            elif member:
                yield self._excuse(parameter, function) or self.finding(
                    parameter.span,
                    f"parameter `{parameter.name}` is never stored in the member `{member.name}`",
                    label="nothing reads this",
                    level="warning",
                    related=[(member.span, "assumed to be meant for this member")],
                    help=f"initialise `{member.name}` from it, or mark it `[[maybe_unused]]`",
                )

    def _offsets(self, access: dropped.Function) -> Iterator[Outcome]:
        function = access.declaration
        for parameter in function.parameters:
            if parameter.name in access.doubtful and not parameter.initializer:
                yield self._excuse(parameter, function) or self.finding(
                    parameter.span,
                    f"`{function.name}` ignores its parameter `{parameter.name}`",
                    label="assumed to be meant for the address",
                    level="warning",
                    help="add it to the address, or mark it `[[maybe_unused]]`",
                )

    def _excuse(self, parameter: Declaration, function: Declaration) -> Outcome | None:
        """The outcome for a parameter that is not to be reported."""
        if (
            reads.is_read(parameter, function)
            or dropped.is_marked_unused(parameter, function)
            or dropped.is_stub(function)
        ):
            return Clean(parameter.span)
        return self.undecided(parameter.span, _UNPARSED) if function.node.has_error else None
