"""What the rules ask: a file's kernels with their effects, and its launches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from cutlint.flow import layout, objects, places, templates, tree
from cutlint.flow.effects import Frame
from cutlint.flow.evaluator import Evaluator, Trace
from cutlint.flow.lowering import lowered
from cutlint.flow.modes import Mode
from cutlint.flow.scopes import ClassScope, unit_of
from cutlint.kernel import deep, hosts, instantiate, launchers, launches, search, users
from cutlint.kernel.effects import Launch, OptIn
from cutlint.kernel.hosts import Callers, Launched
from cutlint.kernel.instances import Instance
from cutlint.kernel.primitives import CUDA
from cutlint.kernel.search import Place, Words
from cutlint.kernel.topics import SYNCHRONISATION
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered
from cutlint.values import terms
from cutlint.values.terms import Term


class Model:
    """One file's part in the kernels of its project."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._instances: dict[Words, list[Instance]] = {}

    @cached_property
    def _family(self) -> users.Family:
        return users.Family(self.source)

    @cached_property
    def _hosts(self) -> hosts.Hosts:
        return hosts.Hosts(self._family)

    def functions(self, items: Iterable[Item], source: Source | None = None) -> list[tree.Function]:
        file = source or self.source
        return [each for item in items for each in places.functions_of(file, item, users.home(self.source))]

    def trace(self, function: tree.Function, mode: Mode, bindings: dict[Term, Term] | None = None) -> Trace:
        """A function by itself, with symbols for all that its callers would give it, but for these bindings."""
        return hosts.traced(users.home(self.source), function, mode, bindings)

    def callers(self, function: tree.Function) -> Callers:
        """The calls of a host function in this file, in those that include it, and in those that it includes."""
        owner = self._owner(function) if function.owner or (function.item and function.item.block.is_class) else None
        body = owner.definition.item.inner if owner and owner.definition.item else None
        declared = body.by_name.get(function.name, []) if body else []
        return self._hosts.calls_of(function, bool(declared) and all(each.is_private for each in declared))

    def writers(self, user: tree.Function, parameter: tree.Variable | None, members: list[str]) -> list[Trace]:
        """The constructors and methods that may give one of some members a value, of `this` or of a parameter."""
        owner = self._keeper(user, parameter, members) if parameter else self._owner(user)
        files = dict.fromkeys([owner.definition.span.source, user.span.source]) if owner else {}
        named = [(file, item) for file in files for each in members for item in search.assigning(file, each.encode())]
        functions = [each for file, item in dict.fromkeys(named) for each in self.functions([item], file)]
        own = [each for each in functions if each.runs_on_host and self._owner(each) is owner]
        return [self.trace(each, "whole host") for each in own]

    def _keeper(self, function: tree.Function, parameter: tree.Variable, members: list[str]) -> ClassScope | None:
        """A parameter's class, unless other code can change one of some members too."""
        run = self.evaluator(function)
        of = run.type_of(parameter.type, run.scopes({})[1])
        owner = templates.class_scope(run, of) if of.op == "class" else None
        fields = [each.variable for each in layout.own_fields(run, owner)] if owner else []
        kept = {each.name for each in fields if each.is_const or (each.item and each.item.is_private)}
        return owner if kept.issuperset(members) else None

    def _owner(self, function: tree.Function) -> ClassScope | None:
        around = self.evaluator(function).scopes({})[0]
        return around if isinstance(around, ClassScope) else None

    def evaluator(self, function: tree.Function) -> Evaluator:
        return Evaluator(unit_of(users.home(self.source)), CUDA, Frame(function), "host", {})

    def result_type(self, function: tree.Function) -> Term:
        run = self.evaluator(function)
        return run.type_of(function.result, run.scopes({})[1])

    def default_of(self, function: tree.Function, parameter: tree.Variable) -> Term | None:
        run = self.evaluator(function)
        return run.evaluate(parameter.initializer, run.scopes({})[1]).term if parameter.initializer else None

    def fields(self, owner: ClassScope, function: tree.Function) -> frozenset[str]:
        return frozenset(objects.fields_of(self.evaluator(function), owner.type))

    def instances(self, topic: Words) -> list[Instance]:
        """The kernels that run this file's uses of some primitives, then the device code that none of them reaches."""
        if topic not in self._instances:
            items, is_costly = search.reaching(self.source, topic), not topic <= SYNCHRONISATION
            self._instances[topic] = self.running(items, "device", is_costly)
        return self._instances[topic]

    def running(self, items: list[Item], mode: Mode, is_costly: bool = True) -> list[Instance]:
        """The kernels that run some of the file's functions, then those of the functions that none of them reaches.

        Few kernels of other files are taken if judging them `is_costly`.
        """
        found = [*deep.instances(self.source, items, mode, instantiate.from_launches)] if items else []
        found += self._kernels(items, mode, is_costly) if items else []
        return [*found, *self._unreached([each for each in items if not self._launches_only(each)], found, mode)]

    def attributes(self, launched: Launched) -> dict[str, list[Term]]:
        """The arguments of a launched kernel's `__launch_bounds__` and its kin. The kernel is not run."""
        assert launched.launch.kernel
        kernel = launched.launch.kernel.candidate.function
        parameters = hosts.parameters_of(kernel, launched.unit)
        bindings = dict[Term, Term](zip(parameters, instantiate.arguments_of(launched.launch, parameters), strict=True))
        run = Evaluator(unit_of(launched.unit), CUDA, Frame(kernel, oracle=launched.launch.oracle), "device", {})
        return run.attributes(run.scopes(bindings)[1]) if kernel.attributes else {}

    @cached_property
    def opt_ins(self) -> list[OptIn]:
        """Those that the file's functions make, with their template arguments left open."""
        items = [each for each in search.reaching(self.source, launches.OPT_INS) if each.is_function]
        traces = [self.trace(each, "host") for each in self.functions(items)]
        return [each for trace in traces for each in trace.of(OptIn)]

    def may_opt_in_elsewhere(self, launched: Launched) -> bool:
        """Whether code that a launch's run has not entered can ask for more shared memory for its kernel.

        A function that launches a template itself is taken to opt in for its own instances.
        """
        assert launched.launch.kernel
        kernel, own = launched.launch.kernel.candidate.function, {each.item for each in launched.trace.entered}
        users, is_partial = self._family.users(kernel.name.encode(), with_included=True)
        callers = self._family.users(launched.trace.function.name.encode() or b"operator")[0]
        others = [each for each in users if each.item not in own and not search.is_kernel(*each)]
        others = [each for each in others if not (kernel.template and search.has_words(*each, launches.WORDS))]
        holders = [each for each in others if not search.has_words(*each, launches.WORDS)]  # a table, or a getter
        names = sorted({name for each in holders for name in search.declared_by(*each)})
        tables = [each for name in names for each in self._family.users(name)[0]]
        others += [each for each in tables if each.item not in own]
        launcher = launched.trace.function
        itself = {launcher.name.encode()} if kernel.template and self._opts_in_by_instance(launcher) else set()
        return (
            is_partial
            or any(each.item in search.reaching(each.source, launches.OPT_INS) for each in others)
            or any(
                search.reaches_apart_from(*each, launches.OPT_INS, itself) for each in callers if each.item not in own
            )
        )

    def _opts_in_by_instance(self, launcher: tree.Function) -> bool:
        """Whether the kernel's instance and the size decide an opt-in. Under a flag, one call can serve the others."""
        return all(
            test.symbols <= each.kernel.symbols | each.size.term.symbols
            for each in self.trace(launcher, "host").of(OptIn)
            for test in each.path.known
        )

    def may_launch_with(self, words: Words) -> bool:
        """Whether a function that names one of the file's kernels can launch with one of some spellings."""
        names = dict.fromkeys(each.function_name for each in search.kernels_in(self.source))
        users = (each for name in names for each in self._family.users(name)[0])
        return any(each.item in search.reaching(each.source, words) for each in users)

    def may_reach(self, function: tree.Function, topic: Words) -> bool:
        """Whether a function uses a topic's primitives, going by words alone."""
        return function.item in search.reaching(function.span.source, topic)

    def has(self, topic: Words) -> bool:
        return bool(search.mentions(self.source, topic))

    def compiled_kernels(self) -> list[Instance]:
        """Under `--deep`: all the kernels that the file instantiates as a unit, wherever they are written."""
        return [*deep.instances(self.source, None, "device", instantiate.from_launches)]

    def _kernels(self, items: list[Item], mode: Mode, is_costly: bool) -> list[Instance]:
        roots = self._family.roots(items, is_costly)
        launched = [
            each for place in roots.launchers for each in self._hosts.launches(place) if _is_wanted(each.launch, roots)
        ]
        found = instantiate.from_launches(
            [each._replace(is_partial=each.is_partial or roots.is_partial) for each in launched], mode
        )
        known = {each.traces[0].function.span for each in found}
        for place in roots.kernels:
            unit = self._family.unit(place.source)
            for function in places.functions_of(*place, unit):
                if function.span not in known and function.is_kernel:  # a macro before it may have written others
                    found.append(instantiate.unlaunched(unit_of(unit), function, hosts.traced(unit, function, mode)))
        if not found and launches.GRID_METHOD.encode() in self.source.words:
            found = [each for each in instantiate.from_launches(self.implied_launches, mode) if _runs(each, items)]
        return [each for each in found if any(entered.span.source is self.source for entered in each.traces[0].entered)]

    def _unreached(self, items: list[Item], found: list[Instance], mode: Mode) -> Iterator[Instance]:
        """Callers go first, so that a helper is run by itself only if nothing in the file calls it."""
        source = self.source
        entered = {function.item for instance in found for function in instance.traces[0].entered}
        pending = [item for item in items if item not in entered]
        named = {search.own_name(item): item for item in pending if item.is_function}
        called = {item for name, item in named.items() if len(search.items_naming(source, [name])) > 1}
        by_owner: dict[object, list[Trace]] = {}
        for item in sorted(pending, key=lambda each: (each in called, -each.start)):
            if item not in entered:
                traces = [self.trace(each, mode) for each in self.functions([item]) or self._aliases(item)]
                entered.update(function.item for trace in traces for function in trace.entered)
                is_method = item.block.is_class and not search.is_kernel(source, item)
                by_owner.setdefault(item.block if is_method else item, []).extend(traces)
        for traces in reversed([each for each in by_owner.values() if each]):
            traces.sort(key=lambda trace: trace.function.span.start)
            owner = self._class_of(traces[0].function) or traces[0].function
            yield instantiate.unlaunched(unit_of(users.home(source)), owner, *traces)

    def _launches_only(self, item: Item) -> bool:
        """Host code can share a name with a device wrapper. One that launches is run only for its device lambdas."""
        source = self.source
        is_host = item.is_function and not search.is_device_code(source, item)
        is_launcher = is_host and item in launchers.launching(source)
        return is_launcher and not source.annotations(item.brace, item.end)

    def _class_of(self, function: tree.Function) -> tree.Class | None:
        return places.class_of(self.source, function.item.block, users.home(self.source)) if function.item else None

    def _aliases(self, item: Item) -> list[tree.Function]:
        """An alias can name barriers too. It is run as a function that declares it."""
        declared = [
            each for each in lowered(self.source, item, users.home(self.source)) if isinstance(each, tree.Alias)
        ]
        return [places.declaring([each]) for each in declared]

    def launched(self, needs_callers: Callable[[Launched], bool]) -> list[Launched]:
        """The launches that the file's functions make.

        Running a template's callers is costly. It is left out if none of its launches `needs_callers`.
        """
        source = self.source
        items = launchers.launching(source)
        found = [*deep.launches(source, items)] if items else []
        covered = {each.trace.function.item for each in found}
        for item in (each for each in items if each not in covered):
            functions = self.functions([item])
            own = self._launches_alone(functions)
            is_template = any(hosts.parameters_of(each, users.home(source)) for each in functions)
            is_open = is_template and (not own or any(map(needs_callers, own)))
            found += self._hosts.launches(Place(source, item)) if is_open else own
        return found

    @cached_property
    def implied_launches(self) -> list[Launched]:
        """Those of the file's kernel classes that say themselves which grid they need. Their memory is left out."""
        name = launches.GRID_METHOD.encode()
        methods = self.functions(
            each for each in search.items_naming(self.source, [name]) if each.function_name == name
        )
        implied = [each for each in map(launches.implied_by, methods) if each]
        traces = [self.trace(each, "host", self._default_classes(each)) for each in implied]
        return self._launches_of(traces)

    def _default_classes(self, method: tree.Function) -> dict[Term, Term]:
        """The classes that its class's template parameters are by default, so that their members are known."""
        run, owner = self.evaluator(method), self._class_of(method)
        written = [each for each in (owner.template if owner else []) if each.is_type and each.initializer]
        found = {each.symbol: run.type_of(each.initializer, run.unit.around(method)) for each in written}
        return {symbol: of for symbol, of in found.items() if of.op == "class" and not of.has_symbols}

    def _launches_alone(self, functions: Iterable[tree.Function]) -> list[Launched]:
        """The launches of functions that are run without their callers."""
        return self._launches_of([self.trace(each, "host") for each in functions])

    def _launches_of(self, traces: list[Trace]) -> list[Launched]:
        return [each for trace in traces for each in hosts.launches_in(trace, users.home(self.source), [{}], False)]

    def started_by(self, launched: list[Launched]) -> list[Instance]:
        return instantiate.from_launches(launched, "device")


def _runs(kernel: Instance, items: list[Item]) -> bool:
    return any(each.item in items for each in kernel.traces[0].entered)


def _is_wanted(launch: Launch, roots: users.Roots) -> bool:
    if launch.kernel is None:
        return False
    function = launch.kernel.candidate.function
    given = [each for each in terms.subterms(*launch.kernel.bindings.values()) if each.op in ("class", "function")]
    return any(name.encode() in roots.names for name in (function.name, *(each.key.name for each in given)))


@remembered
def model_of(source: Source) -> Model:
    return Model(source)
