"""From a file's device code up to the kernels and the launches that use it, through the files that include it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from cutlint.kernel import launchers, search
from cutlint.kernel.generalise import covering, spread
from cutlint.kernel.search import Place, Words
from cutlint.syntax.definitions import is_overridden
from cutlint.syntax.outline import Item
from cutlint.syntax.source import Source, remembered

MOST_FILES = 24  # that are read for the users of one name
MOST_ROOTS = 12  # kernels and launching functions in other files
MOST_COSTLY = 2  # kernels in other files, where all their calls are entered
_MOST_LEVELS = 5


@remembered
def home(source: Source) -> Source:
    """The unit in which a file is read: its first includer's, since headers rely on their includers for names.

    If that one overrides a default of the file's, another that keeps them all is taken.
    """
    if _stands_alone(source):
        return source
    first = source.surroundings.home(source)
    if not is_overridden(source, first):
        return first
    others = map(source.surroundings.home, source.surroundings.includers(source)[:MOST_FILES])
    return next((each for each in others if not is_overridden(source, each)), first)


def _stands_alone(source: Source) -> bool:
    """CUTLASS's own headers get their instances from `CollectiveBuilder`, which only `--deep` can follow."""
    return source.is_cutlass or bool(source.variant)


@dataclass
class Roots:
    kernels: dict[Place, None] = field(default_factory=dict)
    launchers: dict[Place, None] = field(default_factory=dict)
    names: set[bytes] = field(default_factory=set)  # all that lies on the way up
    is_partial: bool = False
    room: float = math.inf  # for more kernels of other files

    def admits(self, kernel: Place) -> bool:
        self.room -= kernel not in self.kernels
        self.is_partial |= self.room < 0
        return self.room >= 0 or kernel in self.kernels


class Family:
    """The files that can use a file's code: itself, its includers, and what its unit includes beside it."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._includers = [] if _stands_alone(source) else source.surroundings.includers(source)
        unit = home(source)
        beside = source.surroundings.visible(unit) if unit is not source else []
        own = [each for each in beside if not each.is_cutlass and not source.surroundings.sees(source, each)]
        self._files = list(dict.fromkeys([source, *self._includers, *own]))
        self._headers = [] if source.is_cutlass else search.own_headers(source)  # a macro there can name its code

    def unit(self, file: Source) -> Source:
        return home(file if file in self._includers else self.source)

    def users(self, name: bytes, with_included: bool = False) -> tuple[list[Place], bool]:
        """The declarations that have a name in them or in their macros, and whether some files were left out.

        An included file can be a user too, as a test driver that each kernel's file ends with is.
        """
        included = [each for each in self.source.surroundings.includes(self.source) if with_included]
        known = dict.fromkeys([*self._files, *(each for each in included if not each.is_cutlass)])
        names = search.with_macros([*known, *self._headers], frozenset([name]))
        files = [each for each in known if any(map(each.has_word, names))]
        near = MOST_FILES // 4
        chosen = [*files[:near], *covering(files[near:], _name_parts, MOST_FILES - near)]
        found = [Place(each, item) for each in chosen for item in search.items_naming(each, names)]
        return found, len(chosen) < len(files)

    def roots(self, items: Iterable[Item], is_costly: bool) -> Roots:
        """A kernel that is costly to run is left to its own file, unless this one's code would go without any."""
        found = Roots()
        level = [Place(self.source, item) for item in items]
        if is_costly:
            found.room = 0 if any(each.item.is_function and search.is_kernel(*each) for each in level) else MOST_COSTLY
        seen, methods = set(level), frozenset(item.function_name for _, item in level if _is_method(item))
        kernel_names: set[bytes] = set()
        for _ in range(_MOST_LEVELS):
            names = [name for place in level for name in self._leads_on(place, found, kernel_names)]
            level = []
            for name in dict.fromkeys(names):
                if name and name not in found.names:
                    found.names.add(name)
                    users, is_partial = self.users(name)
                    found.is_partial |= is_partial
                    level += [each for each in users if each not in seen or name in kernel_names]
                    seen.update(users)
                    found.launchers |= {
                        each: None
                        for each in filter(_is_host_function, users)
                        if name in kernel_names or launchers.hands_to_a_launcher(*each, name)
                    }
        return self._capped(found, methods)

    def _leads_on(self, place: Place, found: Roots, kernel_names: set[bytes]) -> list[bytes]:
        """The names under which other code uses a declaration."""
        source, item = place
        owner = item.outermost_class
        if item.is_function and search.is_kernel(source, item):
            if source is not self.source and not found.admits(place):
                return []
            found.kernels[place] = None
            kernel_names.add(item.function_name)
            return [item.function_name]
        if _is_host_function(place):
            if item in launchers.launching(source):
                found.launchers[place] = None
            return []
        if owner:
            return [owner.name.encode()]
        return [item.function_name] if item.is_function else sorted(item.names())

    def _capped(self, found: Roots, methods: Words) -> Roots:
        """Most users of a large class call few of its methods, so those whose files name one come first."""
        for places in (found.kernels, found.launchers):
            elsewhere = [each for each in places if each.source is not self.source]
            calling = [each for each in elsewhere if methods & each.source.words]
            kept = covering(calling, lambda each: methods & each.source.words, MOST_ROOTS)
            kept += spread([each for each in elsewhere if each not in calling], MOST_ROOTS - len(kept))
            found.is_partial |= len(kept) < len(elsewhere)
            for place in set(elsewhere) - set(kept):
                del places[place]
        return found


def _name_parts(source: Source) -> list[str]:
    """Files of explicit instantiations are named for their arguments, so unlike names mean unlike instances."""
    return os.path.basename(source.path).replace(".", "_").split("_")


def _is_method(item: Item) -> bool:
    return item.is_function and item.block.is_class


def _is_host_function(place: Place) -> bool:
    return place.item.is_function and not search.is_device_code(*place)
