"""What running a function leaves behind, in program order. `cutlint.kernel` adds the effects of CUDA's primitives."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from cutlint.cxx.deep.oracle import Instantiation
from cutlint.flow import exclusion, tree
from cutlint.flow.scopes import Candidate, Scope
from cutlint.flow.store import Ref, Step, Value
from cutlint.syntax.source import Span
from cutlint.values import terms
from cutlint.values.terms import FALSE, TRUE, Symbol, Term

GUESSED = "it is not known which overload is called"  # why an effect that `is_guess` decides nothing


@dataclass(slots=True, eq=False)
class Frame:
    """One call that was entered. The outermost has no `call`."""

    function: tree.Function
    call: Span | None = None
    parent: Frame | None = None
    oracle: Instantiation | None = None
    depth: int = 0
    arguments: Sequence[Span] = ()
    spellings: Collection[Span] = ()  # where the function's class is given its template arguments
    instance: tuple[Scope, Mapping[Term, Term]] | None = None  # the scope around it, and its template arguments
    returns_reference: bool = False

    @property
    def root(self) -> Frame:
        return self.parent.root if self.parent else self

    def outward(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent


class Fact(NamedTuple):
    """What a check guarantees to the code after it."""

    earlier: Fact | None
    holds: Term
    span: Span | None = None


@dataclass(slots=True, eq=False)
class Effect:
    """Something that a run does. `span` is the instruction or the call that does it."""

    kind: ClassVar[str] = ""
    span: Span
    frame: Frame
    path: Step
    facts: Fact | None
    order: int

    @property
    def guard(self) -> Term:
        """What holds whenever it happens."""
        return self.path.guard()

    @property
    def checked(self) -> Term:
        """What the checks before it guarantee."""
        return terms.all_of([holds for _, holds in self.checks])

    @property
    def checks(self) -> list[tuple[Span | None, Term]]:
        """Each check before it, with what that guarantees here."""
        found, fact = [], self.facts
        while fact:
            found.append((fact.span, self.path.decide(fact.holds, 8)))
            fact = fact.earlier
        return found[::-1]

    @property
    def calls(self) -> list[Span]:
        """The calls that lead to it, outermost first, and then its own place."""
        return [*reversed([frame.call for frame in self.frame.outward() if frame.call]), self.span]

    @property
    def passed_at(self) -> list[Span]:
        """The arguments of the calls that lead to it."""
        return [argument for frame in self.frame.outward() for argument in frame.arguments]

    @property
    def spellings(self) -> list[Span]:
        """Where the classes on the way to it are given their template arguments."""
        return [span for frame in self.frame.outward() for span in frame.spellings]

    def excludes(self, other: Effect, by_thread: bool = False) -> bool:
        """Whether no run has both: by a template argument or an `#if`, and with `by_thread` by any test."""
        return exclusion.are_exclusive(self.path, other.path, by_thread)

    def shares_no_block_with(self, other: Effect) -> bool:
        """Whether no block runs both, as in two modes of a kernel, or where the block's index picks its role."""
        root = self.frame.root
        in_a_kernel = root is other.frame.root and root.function.is_kernel
        return self.excludes(other) or exclusion.share_no_block(self.path, other.path, in_a_kernel)

    def is_off(self, path: Step) -> bool:
        """Whether some test keeps it from a thread that has come along a path."""
        return exclusion.are_exclusive(self.path, path, True)

    def is_in_another_role(self, other: Effect) -> bool:
        """Whether a test of the thread keeps them apart."""
        return any(each.varies and other.path.decide(each) is FALSE for each in self.path.known - other.path.known)

    @property
    def is_guess(self) -> bool:
        """Whether it is in one of several overloads, any of which may be the one that is called."""
        return any(each.is_a("overload") for condition in self.path.known for each in condition.symbols)

    @property
    def loops(self) -> list[Step]:
        return [step for step in self.path.steps() if step.kind == "loop"]


Cause = Literal["call", "syntax", "limit"]
Here = tuple[Span, Frame, Step, Fact | None, int]


@dataclass(slots=True, eq=False)
class Unknown(Effect):
    """Code that was not followed. It may have any effect."""

    kind = "unknown"
    reason: str
    cause: Cause = "call"
    name: str = ""  # of what is called
    is_dependent: bool = False  # the kernel's template arguments would say what is called
    handed: Sequence[Value] = ()  # the arguments, and the object


@dataclass(slots=True, eq=False)
class Jump(Unknown):
    """A `goto`."""


@dataclass(slots=True, eq=False)
class Trap(Effect):
    """The program ends here with an error."""


@dataclass(slots=True, eq=False)
class Trips:
    """How a loop goes from one trip to the next. Its terms are in the symbols of any one trip.

    A symbol with the key ("carried", trips, variable) is a variable at the start of a trip. One with ("after", trips,
    variable) is that variable after the loop, and with no variable, whether the loop has ended without a `return`.
    """

    path: Step
    outer: Trips | None
    iteration: Symbol = field(init=False)
    test: Term = TRUE  # before a trip
    leaves: Term = FALSE  # by `break` or `return`
    returns: Term = FALSE
    goes_on: Term = TRUE  # the test of `do ... while`
    counters: Collection[Ref] = ()  # the variables that the head of a `for` steps
    tested: dict[Ref, Term] = field(default_factory=dict)  # each variable after the test
    left: dict[Ref, Term] = field(default_factory=dict)  # after the body
    following: dict[Ref, Term] = field(default_factory=dict)  # and at the start of the next trip

    @property
    def ends(self) -> tuple[Term, ...]:
        """The conditions that decide how many trips a thread makes."""
        return self.test, self.leaves, self.goes_on

    @property
    def variables_tested(self) -> list[Symbol]:
        """Those in its test that a trip changes, and that do not just count."""
        return [each for each in self.test.symbols if each.is_a("carried") and each.key[1] is self]


def next_value(variable: Symbol) -> Term | None:
    """A loop's variable at the start of the next trip. None while the loop is being run."""
    trips: Trips = variable.key[1]
    return trips.following.get(variable.key[2])


@dataclass(slots=True, eq=False)
class Repetition(Effect):
    """The end of a loop, whose effects are those from the one at `start` to here."""

    start: int
    trips: Trips


# A "named" place is bound to a reference, or has its address taken. A "matrix" is moved by a whole warp.
# A "member" is an element of what may be an array inside an object, such as a kernel's parameters.
Manner = Literal["plain", "named", "member", "atomic", "matrix", "cp.async"]


@dataclass(slots=True, eq=False)
class Access(Effect):
    """A load or a store of `size` bytes, in the element at `pointer + offset`. Only a CuTe view has no size."""

    kind = "access"
    is_store: bool
    pointer: Term
    offset: Term
    size: Term | None
    address: Term  # of the very bytes, which may be a member of the element
    stored: Term | None = None  # unless it is computed from what was there
    manner: Manner = "plain"
    is_managed: bool = False  # an asynchronous copy that a pipeline, a barrier or a group completes
    may_be_partial: bool = False  # a load of an object for code that is not followed, which may read only some members


@dataclass(slots=True, eq=False)
class Subscript(Effect):
    """The last element, or byte, that a subscript or a copy reaches in an array, and how many the array has."""

    position: Term
    extent: Term


@dataclass(slots=True, eq=False)
class Operation(Effect):
    """A comparison, a division or another step of integer arithmetic, on values that are not both constant."""

    op: str
    left: Term
    right: Term
    operands: tuple[Span, Span]
    definitions: tuple[Span | None, Span | None]


@dataclass(slots=True, eq=False)
class Assignment(Effect):
    """An integer that is stored in a member or, on the host, in any variable."""

    name: str
    term: Term
    is_member: bool
    written: Span | None = None  # the right-hand side


@dataclass(slots=True, eq=False)
class CallSite:
    """A call, with its arguments evaluated. It has no candidates if the name was not found."""

    span: Span
    name: str
    arguments: list[Value]
    spans: list[Span]
    scope: Scope
    qualifier: tuple[str, ...] = ()
    template: list[Value] | None = None
    receiver: Value | None = None
    owner: Term | None = None  # the type whose member is called
    candidates: tuple[Candidate, ...] = ()
    is_statement: bool = False
    callee: Span | None = None
    template_spans: list[Span] = field(default_factory=list)
    oracle: Instantiation | None = None  # of the lambda that is called

    def on(self, receiver: Value | None, owner: Term | None, candidates: tuple[Candidate, ...] = ()) -> CallSite:
        """The same call, of something else."""
        return CallSite(
            self.span, self.name, self.arguments, self.spans, self.scope, self.qualifier, self.template,
            receiver, owner, candidates, self.is_statement, self.callee, self.template_spans,
        )  # fmt: skip

    @property
    def is_library(self) -> bool:
        """Whether the project itself does not define what is called."""
        return all(each.function.span.source.is_cutlass for each in self.candidates)


@dataclass(slots=True, eq=False)
class Invocation(Effect):
    """A call on the host, or in a run for addresses.

    `reached` has the overloads that it may enter, each with its template arguments.
    """

    site: CallSite
    reached: list[tuple[Candidate, dict[Term, Term]]] = field(default_factory=list)
    entered: list[Frame] = field(default_factory=list)
    defaults: Sequence[Term] = ()  # of the parameters that it gives no argument for

    @property
    def passed(self) -> list[Term]:
        return [*(each.term for each in self.site.arguments), *self.defaults]
