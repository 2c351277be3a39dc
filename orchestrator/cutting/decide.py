"""Which files of a finished wheel move to the native wheel when the libraries are relocated.

The recipe and the dependence on Python decide first. Every other binary moves unless a rule keeps it. Then whatever
a staying binary would be cut off from stays too. When in doubt, a file stays.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from orchestrator.binaries.names import base_name, is_library_name
from orchestrator.cutting.companions import Companions, Surroundings
from orchestrator.cutting.mentions import PythonMentions
from orchestrator.cutting.relocation import Reason, Rule, Side
from orchestrator.cutting.underlinking import unlinked_supplier
from orchestrator.linkage.sources import PythonSources
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Split
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_import_library
from orchestrator.wheels.paths import folder_of, is_test_path, is_vendored
from orchestrator.wheels.plugins import openers_in, opens_libraries


class Choice(NamedTuple):
    side: Side
    reason: Reason


@dataclass(frozen=True)
class Choices:
    by_path: dict[str, Choice]
    keeps_shape: bool
    """A library that moves reaches for far-away files, so no folder may be flattened."""


def decide(wheel: Wheel, rules: Split, can_forward: bool) -> Choices:
    """Choose a side for every file. `can_forward` says whether a library that moves leaves a forwarder."""
    return _Decider(wheel, rules, can_forward).choices()


class _Decider:
    def __init__(self, wheel: Wheel, rules: Split, can_forward: bool) -> None:
        self.wheel = wheel
        self.links = wheel.links
        self.can_forward = can_forward
        self.opening_calls = PythonSources(wheel)
        self.python_names = PythonMentions(wheel)
        self.bindings = self.links.python_dependent()
        self.surroundings = Surroundings(wheel, self.bindings)
        self.settled = self._settled_by(rules)
        self.undecided = [path for path in wheel.binaries if path not in self.settled]
        # A library's "companions" are the data and plug-ins that it may look for. It is their "seeker".
        self.companions = {path: self.surroundings.companions(path) for path in self.undecided}
        self.seekers: dict[Companions, list[str]] = defaultdict(list)
        """For each set of companions, the libraries that may look for them."""
        for path, companions in self.companions.items():
            self.seekers[companions].append(path)
        self.tied_into: dict[str, list[Companions]] = defaultdict(list)
        """For each file, the sets of companions with which it must move or stay."""
        for companions in self.seekers:
            for path in companions.tied:
                self.tied_into[path].append(companions)

    def choices(self) -> Choices:
        staying = self._staying()
        travelling = self._travelling_companions(staying)
        taken_along = self._taken_along(travelling)
        chosen = {path: self._choice(path, staying, taken_along.get(path)) for path in self.wheel.files}
        chosen |= self._import_libraries(chosen)
        return Choices(chosen, keeps_shape=any(companions.is_far for companions in travelling))

    def _choice(self, path: str, staying: dict[str, Reason], taken_along: Reason | None) -> Choice:
        """The first rule that applies decides."""
        if path in self.settled:
            settled = self.settled[path]
            is_copied = taken_along is not None and taken_along.rule is Rule.COPIED
            # A copy leaves the file in its place, which is all that `keep` asks for.
            if not (is_copied and settled.reason.rule is Rule.RECIPE_KEEPS):
                return settled
        is_binary = path in self.wheel.binaries
        if is_binary and path in staying:
            return Choice("thin", staying[path])
        if taken_along:
            return Choice("native", taken_along)
        if is_binary:
            return Choice("native", Reason(Rule.NEEDS_NO_PYTHON))
        return Choice("thin", Reason(Rule.NOT_A_LIBRARY))

    def _travelling_companions(self, staying: dict[str, Reason]) -> dict[Companions, str]:
        """Return each set of companions that a moving library seeks, with the first such library."""
        travelling = {}
        for companions, seekers in self.seekers.items():
            movers = [path for path in seekers if path not in staying]
            if movers:
                travelling[companions] = movers[0]
        return travelling

    def _taken_along(self, travelling: dict[Companions, str]) -> dict[str, Reason]:
        """Return the files that go to the native wheel only because a library there looks for them."""
        reasons: dict[str, Reason] = {}
        for companions, mover in travelling.items():
            tied = [path for path in companions.tied if path != mover]
            reasons |= dict.fromkeys(companions.copied, Reason(Rule.COPIED, base_name(mover)))
            reasons |= dict.fromkeys(tied, Reason(Rule.LOOKED_FOR, base_name(mover)))
        return reasons

    def _settled_by(self, rules: Split) -> dict[str, Choice]:
        drop, keep, move = matcher(rules.drop), matcher(rules.keep), matcher(rules.move)
        settled = {}
        for path in self.wheel.files:
            if drop(path):
                settled[path] = Choice("dropped", Reason(Rule.RECIPE_DROPS))
            elif path in self.bindings:
                settled[path] = Choice("thin", Reason(Rule.DEPENDS_ON_PYTHON))
            elif keep(path):
                settled[path] = Choice("thin", Reason(Rule.RECIPE_KEEPS))
            elif move(path) and not path.startswith(DATA):
                settled[path] = Choice("native", Reason(Rule.RECIPE_MOVES))
        return settled

    def _staying(self) -> dict[str, Reason]:
        """Return the files that stay for a reason of their own, and those that they hold back."""
        staying = {}
        for path in self.undecided:
            reason = self._reason_to_stay(path)
            if reason:
                staying[path] = reason
        for path, reason in self._seekers_of_what_stays():
            staying.setdefault(path, reason)
        return self._with_all_held_back(staying)

    def _seekers_of_what_stays(self) -> Iterator[tuple[str, Reason]]:
        """Yield the libraries that look for a file which cannot leave its place."""
        for companions, seekers in self.seekers.items():
            used_in_place = next(filter(self._is_used_in_place, companions.tied), None)
            if used_in_place:
                for path in seekers:
                    # A plug-in is among the companions of its own folder, but does not look for itself.
                    rule = Rule.UNLINKED if path == used_in_place else Rule.LOOKS_FOR
                    yield path, Reason(rule, used_in_place)

    def _with_all_held_back(self, first: dict[str, Reason]) -> dict[str, Reason]:
        """A file that stays holds others back, and those hold back more. Follow that to its end."""
        staying = dict(first)
        kept = [path for path, choice in self.settled.items() if choice.side == "thin" and path in self.wheel.binaries]
        waiting = deque([*kept, *staying])
        done: set[Companions] = set()
        while waiting:
            path = waiting.popleft()
            groups = [companions for companions in self._groups_with(path) if companions not in done]
            done.update(groups)
            for other, reason in self._held_back_by(path, groups):
                if other not in staying and other not in self.settled:
                    staying[other] = reason
                    waiting.append(other)
        return staying

    def _reason_to_stay(self, path: str) -> Reason | None:
        if path.startswith(DATA):
            return Reason(Rule.OUTSIDE_SITE_PACKAGES)
        if self.wheel.binaries[path].executable:
            return self._program_reason(path)
        namesake = self._namesake(path)
        if namesake:
            return Reason(Rule.HAS_NAMESAKE, namesake)
        opener = self.opening_calls.opening(path)
        if opener and not self._is_served_by_forwarder(opener):
            return Reason(Rule.MAY_BE_OPENED, opener)
        other_opener = self._binding_that_opens(path) or self._pattern_that_needs(path)
        if other_opener:
            return Reason(Rule.MAY_BE_OPENED, other_opener)
        if not opener and self._is_orphan(path):
            return Reason(Rule.UNLINKED)
        supplier = unlinked_supplier(self.links, path)
        return Reason(Rule.UNDERLINKED, supplier) if supplier else None

    def _program_reason(self, path: str) -> Reason | None:
        """Nothing can stand in a program's old place, so it moves only if Python code does not know it."""
        runner = self.python_names.naming(base_name(path).removesuffix(".exe"))
        if runner:
            return Reason(Rule.MAY_BE_RUN, runner)
        return None if self.links.edges[path] else Reason(Rule.STANDALONE_PROGRAM)

    def _namesake(self, path: str) -> str | None:
        """Return another library with the same file name. Preloading one would hide the other."""
        files = self.wheel.files
        for other in self.links.named(path):
            if folder_of(other) != folder_of(path) and files[other].digest != files[path].digest:
                return other
        return None

    def _is_served_by_forwarder(self, opener: str) -> bool:
        """Across prefixes, a forwarder works only if our loader sees it being opened. It sees ctypes, not cffi."""
        # With no bindings the whole wheel suits every Python. There is nothing to gain, so the library stays.
        return self.can_forward and bool(self.bindings) and self.python_names.uses_only_ctypes(opener)

    def _pattern_that_needs(self, path: str) -> str | None:
        """Return a module that may find the library by a pattern, if no forwarder would be there for it."""
        return None if self.can_forward else self.python_names.matching(path)

    @cached_property
    def _opening_bindings(self) -> dict[str, set[str]]:
        """The bindings that call dlopen or its like, each with all that it links."""
        openers = [path for path in sorted(self.bindings) if opens_libraries(self.wheel.binaries[path])]
        return {path: set(self.links.reachable([path])) for path in openers}

    def _binding_that_opens(self, path: str) -> str | None:
        if is_vendored(path):
            return None
        for binding in self._opening_bindings:
            if not self._may_name_harmlessly(binding, path) and self.surroundings.mentions(binding).names(path):
                return binding
        return None

    def _may_name_harmlessly(self, binding: str, library: str) -> bool:
        if self.can_forward:
            # What a binding links is loaded before it runs, and is then found through the forwarder.
            return library in self._opening_bindings[binding]
        # A Mach-O file has the name of each library that it links among its strings, so that shows nothing.
        return library in self.links.edges[binding].values()

    @cached_property
    def _plugins(self) -> set[str]:
        """The libraries that nothing links."""
        return set(self.surroundings.plugins)

    def _is_orphan(self, path: str) -> bool:
        """Whether nothing is seen to link or open the library, so that unknown code must know its path."""
        is_unlinked = path in self._plugins or (is_test_path(path) and not self.links.users[path])
        seekers = (seeker for companions in self.tied_into.get(path, ()) for seeker in self.seekers[companions])
        has_seeker = any(seeker != path for seeker in seekers)
        # A bundling tool put it there because something needed it.
        return is_unlinked and not has_seeker and not is_vendored(path)

    def _is_used_in_place(self, path: str) -> bool:
        """Whether a companion has to stay: by the recipe, or because Python code may name it or its folder."""
        if path in self.settled:
            return self.settled[path].side == "thin"
        file = PurePosixPath(path)
        words = [*file.parts[1:], file.stem]
        if file.suffix and not is_library_name(path):
            words.append(f"*{file.suffix}")
        return any(self.python_names.naming(word) for word in words)

    def _groups_with(self, path: str) -> list[Companions]:
        """Return the sets of tied companions that the file is in, or seeks."""
        groups = list(self.tied_into.get(path, ()))
        if path in self.companions and self.companions[path].tied:
            groups.append(self.companions[path])
        return groups

    def _held_back_by(self, path: str, groups: list[Companions]) -> Iterator[tuple[str, Reason]]:
        """Yield what must stay because `path` does."""
        if path in self.wheel.binaries:
            # The native wheel has to load by itself.
            for user in self.links.users[path]:
                yield user, Reason(Rule.NEEDS_WHAT_STAYS, path)
            yield from self._needed_in_place(path)
        for companions in groups:
            for other in (*self.seekers[companions], *companions.tied):
                yield other, Reason(Rule.GOES_WITH, path)

    def _needed_in_place(self, path: str) -> Iterator[tuple[str, Reason]]:
        """Yield the libraries that our loader could not preload for `path`, because it does not see that start."""
        if self.wheel.binaries[path].executable and not is_test_path(path):
            for library in self.links.reachable([path]):
                yield library, Reason(Rule.NEEDED_BY_PROGRAM, path)
        elif path in self._plugins:
            # These questions read all the Python code, so they are not asked about what the recipe has settled.
            for library in self.links.reachable([path]):
                if library in self.settled or library == path:
                    continue
                if self._opens_plugins_unseen and library not in self._loaded_before_plugins:
                    yield library, Reason(Rule.NEEDED_BY_PLUGIN, path)

    @cached_property
    def _modules_that_open_plugins(self) -> list[str]:
        return [path for path in openers_in(self.links) if self.wheel.binaries[path].extension]

    @cached_property
    def _opens_plugins_unseen(self) -> bool:
        """Whether C code may open a plug-in, which gives our loader no chance to preload what that needs."""
        # Windows needs no preloading: it searches the folders that the loader has added, whoever asks.
        if self.wheel.platform and self.wheel.platform.system == "windows":
            return False
        return self.python_names.uses_cffi_dlopen or bool(self._modules_that_open_plugins)

    @cached_property
    def _loaded_before_plugins(self) -> set[str]:
        """The libraries that are surely loaded when C code opens a plug-in."""
        if self.python_names.uses_cffi_dlopen:
            return set()
        # Any one of the modules may be the opener, so only what all of them link is sure.
        linked = [set(self.links.reachable([module])) for module in self._modules_that_open_plugins]
        return set.intersection(*linked)

    def _import_libraries(self, chosen: dict[str, Choice]) -> dict[str, Choice]:
        dlls = [path for path, binary in self.wheel.binaries.items() if binary.format == "pe"]
        moving = {_dll_stem(path) for path in dlls if chosen[path].side == "native"}
        return {
            path: Choice("native", Reason(Rule.IMPORT_LIBRARY))
            for path in filter(is_import_library, self.wheel.files)
            if _dll_stem(path) in moving and path not in self.settled and not path.startswith(DATA)
        }


def _dll_stem(path: str) -> str:
    """core.dll, core.lib and libcore.dll.a all give `core`."""
    name = base_name(path).lower()
    return name.removesuffix(".lib").removesuffix(".a").removesuffix(".dll").removeprefix("lib")
