"""Which files of a finished wheel move to the native wheel when the libraries are relocated.

1. The recipe's globs decide first, and what depends on Python stays: `_fixed_sides`.
2. Every other binary moves, unless it has a reason of its own to stay: `_Decider._reason_to_stay`.
3. What cannot be cut off from a file that stays, stays too: `_Decider._kept_by`.
4. A library that moves takes its resources, and a DLL its import library. All other files stay.
5. If a binary that moves can find its own folder, the files around it are copied: `_Decider._with_copies`.
   If they are too large for that, or differ between Pythons, it stays.

When in doubt, a file stays.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from orchestrator.audit.linkage.binary_strings import BinaryStrings, SelfLocation
from orchestrator.audit.linkage.system import is_c_runtime_symbol
from orchestrator.audit.pycode.reader import code_of
from orchestrator.formats.binaries.model import Import
from orchestrator.formats.binaries.names import base_name, is_library_name
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.links import LinkGraph, asks_for_its_path, breadth_first, openers_in, opens_libraries
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_import_library
from orchestrator.formats.wheels.paths import folder_of, is_test_path, is_vendored, search_folders
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Split
from orchestrator.split.cutting.known_paths import BuildFiles, reason_for_program_to_stay
from orchestrator.split.cutting.relocation import Reason, Rule, Side
from orchestrator.split.cutting.resources import (
    ResourceFinder,
    Resources,
    are_too_large,
    can_be_copied,
    clashes_when_flat,
    files_to_copy,
    must_keep_shape,
)

# Libraries that use a symbol of some binary without linking it. They load only together with that binary.


def unlinked_supplier(links: LinkGraph, library: str, among: Collection[str] | None = None) -> str | None:
    """Return a binary that is loaded with `library`, and has a symbol which the library's own needs lack."""
    lacking = _unresolved(links, library)
    if not lacking:
        return None
    loaded_with_it = links.reachable(sorted(links.depending_on([library])))
    for other in loaded_with_it:
        if (among is None or other in among) and any(map(links.binaries[other].provides, lacking)):
            return other
    return None


def _unresolved(links: LinkGraph, library: str) -> list[Import]:
    # A symbol that names its library or its version is not looked up in whatever happens to be loaded.
    names = {symbol.name for symbol in links.binaries[library].imports if not symbol.library and not symbol.weak}
    lacking = [Import(name) for name in names if not is_c_runtime_symbol(name)]
    # Nearest first, because a direct need nearly always has the symbol.
    for path in breadth_first(links.edges[library].values(), lambda path: links.edges[path].values()):
        lacking = [symbol for symbol in lacking if not links.binaries[path].provides(symbol)]
        if not lacking:
            break
    return lacking


# Which files of a finished wheel move to the native wheel when the libraries are relocated.


class Destination(NamedTuple):
    side: Side
    reason: Reason


class Decision(NamedTuple):
    by_path: dict[str, Destination]
    keeps_shape: bool
    """A library that moves reaches for far-away files, so no folder may be flattened."""


def decide(wheel: Wheel, rules: Split, can_forward: bool, differing: Collection[str] = ()) -> Decision:
    """Choose a side for every file.

    `can_forward` says whether a library that moves leaves a forwarder. `differing` are the files that another Python's
    wheel has otherwise.
    """
    return _Decider(wheel, rules, can_forward, differing).decision()


def _fixed_sides(wheel: Wheel, rules: Split, bindings: set[str]) -> dict[str, Destination]:
    drop, keep, move = matcher(rules.drop), matcher(rules.keep), matcher(rules.move)
    fixed = {}
    for path in wheel.files:
        if drop(path):
            fixed[path] = Destination("dropped", Reason(Rule.RECIPE_DROPS))
        elif path in bindings:
            fixed[path] = Destination("thin", Reason(Rule.DEPENDS_ON_PYTHON))
        elif keep(path):
            fixed[path] = Destination("thin", Reason(Rule.RECIPE_KEEPS))
        elif move(path) and not path.startswith(DATA):
            fixed[path] = Destination("native", Reason(Rule.RECIPE_MOVES))
    return fixed


class _Decider:
    def __init__(self, wheel: Wheel, rules: Split, can_forward: bool, differing: Collection[str]) -> None:
        self.wheel = wheel
        self.differing = differing
        self.links = wheel.links
        self.code = code_of(wheel)
        self.can_forward = can_forward
        self.bindings = self.links.python_dependent()
        self.shape = rules.layout
        self.fixed = _fixed_sides(wheel, rules, self.bindings)
        self.finder = ResourceFinder(wheel, self.bindings, self._is_used_in_place)
        self.plugins = set(self.finder.plugins)
        self.strings = self.finder.strings
        self.self_location = SelfLocation(wheel, self.strings)
        self.build_files = BuildFiles(wheel.without([path for path in self.fixed if self.fixed[path].side != "thin"]))
        self.resources = {path: self.finder.resources_of(path) for path in wheel.binaries if path not in self.fixed}
        """For each binary that is still to be decided, the data and plug-ins that it may look for."""
        self.readers: dict[Resources, list[str]] = defaultdict(list)
        """For each set of resources, the binaries that may look for them."""
        for path, resources in self.resources.items():
            self.readers[resources].append(path)
        self.tied_into: dict[str, list[Resources]] = defaultdict(list)
        """For each file, the sets of resources with which it must move or stay."""
        for resources in self.readers:
            for path in resources.tied:
                self.tied_into[path].append(resources)

    def decision(self) -> Decision:
        decision = self._decision_with(self._staying({}))
        sides = decision.by_path
        moving = [path for path in self.resources if sides[path].side == "native"]
        readers = list(filter(self.self_location.is_possible, moving))
        if not readers:
            return decision
        staying = [path for path in sides if sides[path].side == "thin" and can_be_copied(self.wheel, path)]
        copies = files_to_copy(staying, readers, self.strings)
        taken = [path for path in sides if sides[path].reason.rule in (Rule.COPIED, Rule.LOOKED_FOR)]
        if differing := [path for path in (*taken, *copies) if path in self.differing]:
            reason = Reason(Rule.LOOKS_FOR_WHAT_DIFFERS, differing[0])
        elif are_too_large(self.wheel, copies, readers):
            reason = Reason(Rule.LOOKS_FOR_TOO_MUCH, max(copies, key=lambda path: self.wheel.files[path].packed_size))
        else:
            return self._with_copies(decision, readers, copies)
        return self._decision_with(self._staying(dict.fromkeys(readers, reason)))

    def _decision_with(self, staying: Mapping[str, Reason]) -> Decision:
        """Each step here overrules those before it."""
        sides = dict.fromkeys(self.wheel.files, Destination("thin", Reason(Rule.NOT_A_LIBRARY)))
        sides |= dict.fromkeys(self.wheel.binaries, Destination("native", Reason(Rule.NEEDS_NO_PYTHON)))
        keeps_shape = False
        for resources, readers in self.readers.items():
            if mover := next((path for path in readers if path not in staying), None):
                tied = [path for path in resources.tied if path != mover]
                sides |= dict.fromkeys(resources.copied, Destination("native", Reason(Rule.COPIED, base_name(mover))))
                sides |= dict.fromkeys(tied, Destination("native", Reason(Rule.LOOKED_FOR, base_name(mover))))
                keeps_shape |= resources.is_far
        sides |= {path: Destination("thin", reason) for path, reason in staying.items() if path in self.wheel.binaries}
        for path, fixed in self.fixed.items():
            # A copy leaves the file in its place, which is all that `keep` asks for.
            if not (fixed.reason.rule is Rule.RECIPE_KEEPS and sides[path].reason.rule is Rule.COPIED):
                sides[path] = fixed
        return Decision(sides | self._import_libraries(sides), keeps_shape)

    def _with_copies(self, decision: Decision, readers: list[str], copies: list[str]) -> Decision:
        """Copy the files that stay, for the binaries that may read them. A recipe that moves one answers for it."""
        keeps_shape = decision.keeps_shape or must_keep_shape(self.wheel, readers, copies, self.strings)
        if self.shape == "flat" or (self.shape == "auto" and not keeps_shape):
            copies = [path for path in copies if not clashes_when_flat(path)]
        copied = Destination("native", Reason(Rule.COPIED, base_name(readers[0])))
        return Decision(decision.by_path | dict.fromkeys(copies, copied), keeps_shape)

    def _staying(self, known: Mapping[str, Reason]) -> dict[str, Reason]:
        """Return the files that stay for a reason of their own, and all that those keep in place."""
        staying = {path: reason for path in self.resources if (reason := known.get(path) or self._reason_to_stay(path))}
        for resources, readers in self.readers.items():
            if unmovable := next(filter(self._is_used_in_place, resources.tied), None):
                for path in readers:
                    # A plug-in is among the resources of its own folder, but does not look for itself.
                    staying.setdefault(path, Reason(Rule.UNLINKED if path == unmovable else Rule.LOOKS_FOR, unmovable))
        fixed = [path for path in self.wheel.binaries if path in self.fixed and self.fixed[path].side == "thin"]
        waiting = deque([*fixed, *staying])
        done: set[Resources] = set()

        def keep(reasons: Iterable[tuple[str, Reason]]) -> None:
            for path, reason in reasons:
                if path not in staying and path not in self.fixed:
                    staying[path] = reason
                    waiting.append(path)

        while waiting:
            keep(self._kept_by(waiting.popleft(), done))
            # This reads the binaries that still move, so it waits until the other rules have settled.
            if not waiting:
                keep(self._runners_of(list(filter(self._is_program_without_copy, [*fixed, *staying])), staying))
        return staying

    def _is_program_without_copy(self, path: str) -> bool:
        binary = self.wheel.binaries.get(path)
        return bool(binary and binary.executable) and not can_be_copied(self.wheel, path) and not is_test_path(path)

    def _reason_to_stay(self, path: str) -> Reason | None:
        """The first rule that applies decides."""
        # No relative path leads from there to site-packages.
        if path.startswith(DATA):
            return Reason(Rule.OUTSIDE_SITE_PACKAGES)
        if path in self.differing:
            return Reason(Rule.DIFFERS)
        # One with no way to other files needs no edit.
        binary = self.wheel.binaries[path]
        if binary.has_trailer and (self.links.edges[path] or search_folders(binary, path)):
            return Reason(Rule.HAS_TRAILER)
        if binary.executable:
            return reason_for_program_to_stay(self.wheel, path, self.bindings, self.strings)
        # Of two libraries with one file name, preloading one would hide the other.
        for other in self.links.named(path):
            if folder_of(other) != folder_of(path) and self.wheel.files[other].digest != self.wheel.files[path].digest:
                return Reason(Rule.HAS_NAMESAKE, other)
        if opener := self._python_opener(path) or self._binding_opener(path):
            return Reason(Rule.MAY_BE_OPENED, opener)
        if self._is_orphan(path):
            return Reason(Rule.UNLINKED)
        # Our loader opens each library alone.
        if supplier := unlinked_supplier(self.links, path):
            return Reason(Rule.UNDERLINKED, supplier)
        return self._named_for_builds(path)

    def _named_for_builds(self, path: str) -> Reason | None:
        """Only an ELF library leaves a forwarder, which a linker takes for the library."""
        binary = self.wheel.binaries[path]
        if binary.format == "elf" or binary.executable or is_vendored(path):
            return None
        build_file = self.build_files.naming(path)
        return Reason(Rule.NAMED_FOR_BUILDS, build_file) if build_file else None

    def _python_opener(self, library: str) -> str | None:
        """Return a module that may open the library at its old path, and that no forwarder would serve."""
        for opener in self.code.openers_of(library):
            module = self.code.by_path[opener.module]
            # Across prefixes, a forwarder works only if our loader sees it being opened. It sees ctypes, not cffi.
            is_seen = module.uses("ctypes").is_certain and not module.uses("cffi", "ffi.dlopen").is_possible
            # With no bindings the whole wheel suits every Python, so there is nothing to gain.
            if not (self.can_forward and self.bindings and is_seen):
                return opener.module
        # A pattern finds a forwarder as it did the library.
        return None if self.can_forward else self.code.computes(library).module

    @cached_property
    def _opening_bindings(self) -> dict[str, set[str]]:
        """The bindings that call dlopen or its like, each with the libraries that it may name and do no harm."""
        openers = [path for path in sorted(self.bindings) if opens_libraries(self.wheel.binaries[path])]
        if self.can_forward:
            # What a binding links is loaded before it runs, and is then found through the forwarder.
            return {path: set(self.links.reachable([path])) for path in openers}
        # A Mach-O file has the name of each library that it links among its strings, so that shows nothing.
        return {path: set(self.links.edges[path].values()) for path in openers}

    def _binding_opener(self, library: str) -> str | None:
        """Return a binding that may open the library by name. None knows the name that a bundling tool made up."""
        for binding, harmless in self._opening_bindings.items():
            if not is_vendored(library) and library not in harmless and self.strings.of(binding).names(library):
                return binding
        return None

    def _is_orphan(self, path: str) -> bool:
        """Whether nothing is seen to link or open the library, so that unknown code must know its path."""
        is_unlinked = path in self.plugins or (is_test_path(path) and not self.links.users[path])
        # A bundling tool put a vendored one there because something needed it.
        if not is_unlinked or is_vendored(path):
            return False
        readers = (reader for resources in self.tied_into.get(path, ()) for reader in self.readers[resources])
        return all(reader == path for reader in readers) and not self.code.opens(path).is_certain

    def _is_used_in_place(self, path: str) -> bool:
        """Whether a resource has to stay: by the recipe, or because Python code or a binding may name it."""
        if path in self.fixed:
            return self.fixed[path].side == "thin"
        file = PurePosixPath(path)
        words = [*file.parts[1:], file.stem]
        if file.suffix and not is_library_name(path):
            words.append(f"*{file.suffix}")
        if any(self.code.names(word).is_possible for word in words):
            return True
        if path in self.wheel.binaries:
            return folder_of(path) in self._plugin_folders_of_bindings
        return self._strings_of_bindings.leads_to(path)

    @cached_property
    def _plugin_folders_of_bindings(self) -> set[str]:
        """The folders of plug-ins alone that a binding names. Qt, for one, takes no forwarder for a plug-in."""
        others = {folder_of(path) for path in self.wheel.binaries if path not in self.plugins}
        folders = {folder_of(path) for path in self.plugins} - others
        return {
            folder for folder in folders if any(self.strings.of(path).names_folder(folder) for path in self.bindings)
        }

    @cached_property
    def _strings_of_bindings(self) -> BinaryStrings:
        """Of those that ask for their own path."""
        asking = [path for path in self.bindings if asks_for_its_path(self.wheel.binaries[path])]
        return BinaryStrings.union(map(self.strings.of, asking))

    def _kept_by(self, path: str, done: set[Resources]) -> Iterator[tuple[str, Reason]]:
        """Yield what must stay because `path` does. `done` has the sets of resources that stay already, and grows."""
        binary = self.wheel.binaries.get(path)
        # The native wheel has to load by itself.
        for user in self.links.users.get(path, ()):
            yield user, Reason(Rule.NEEDS_WHAT_STAYS, path)
        if binary and binary.has_trailer:
            yield from ((need, Reason(Rule.NEEDED_BY_UNEDITED, path)) for need in self.links.edges[path].values())
        if binary and binary.executable:
            yield from self._kept_by_program(path)
        # Another project's program takes the DLLs from the one folder that its build was told of.
        if binary and binary.format == "pe" and path in self.resources and self._named_for_builds(path):
            for library in self.links.reachable([path]):
                if folder_of(library) == folder_of(path):
                    yield library, Reason(Rule.GOES_WITH, path)
        # Our loader does not see C code open a plug-in.
        if path in self.plugins:
            for library in self.links.reachable([path]):
                # The last question reads all the Python code, so it is not asked about what the recipe has decided.
                if library != path and library not in self.fixed and library not in self._loaded_before_plugins:
                    yield library, Reason(Rule.NEEDED_BY_PLUGIN, path)
        # Tied resources and the libraries that look for them move together, or not at all.
        for resources in (*self.tied_into.get(path, ()), self.resources.get(path)):
            if resources and resources.tied and resources not in done:
                done.add(resources)
                for other in (*self.readers[resources], *resources.tied):
                    yield other, Reason(Rule.GOES_WITH, path)

    def _kept_by_program(self, program: str) -> Iterator[tuple[str, Reason]]:
        # A project's test gets a search path to the native wheel, but Windows has no search paths.
        if is_test_path(program) and self.wheel.binaries[program].format != "pe":
            return
        # Our loader does not run before a program.
        for library in self.links.reachable([program]):
            yield library, Reason(Rule.NEEDED_BY_PROGRAM, program)

    def _runners_of(self, programs: list[str], staying: Mapping[str, Reason]) -> Iterator[tuple[str, Reason]]:
        """Yield the binaries that would look for one of these programs from their own new place, and find no copy."""
        for path in self.resources:
            if programs and path not in staying and self.self_location.is_possible(path):
                for program in filter(self.strings.of(path).names_program, programs):
                    yield path, Reason(Rule.LOOKS_FOR, program)

    @cached_property
    def _loaded_before_plugins(self) -> set[str]:
        """The libraries that a plug-in is sure to get, whoever opens it."""
        everything = set(self.wheel.binaries)
        # Windows needs no preloading: it searches the folders that the loader has added, whoever asks.
        if self.wheel.platform and self.wheel.platform.system == "windows":
            return everything
        if self.code.uses("ffi.dlopen").is_possible:
            return set()
        # Any one of these modules may be the opener, so only what all of them link is sure.
        modules = [path for path in openers_in(self.links) if self.wheel.binaries[path].extension]
        return everything.intersection(*(self.links.reachable([module]) for module in modules))

    def _import_libraries(self, sides: Mapping[str, Destination]) -> dict[str, Destination]:
        dlls = [path for path, binary in self.wheel.binaries.items() if binary.format == "pe"]
        moving = {_dll_stem(path) for path in dlls if sides[path].side == "native"}
        return {
            path: Destination("native", Reason(Rule.IMPORT_LIBRARY))
            for path in filter(is_import_library, self.wheel.files)
            if _dll_stem(path) in moving and path not in self.fixed and not path.startswith(DATA)
        }


def _dll_stem(path: str) -> str:
    """core.dll, core.lib and libcore.dll.a all give `core`."""
    name = base_name(path).lower()
    return name.removesuffix(".lib").removesuffix(".a").removesuffix(".dll").removeprefix("lib")
