"""What a project's code does so that a library is found, where no search path leads to it.

Only a step that is certain to come first mends a need. Whatever else may do so is named, for a note.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from orchestrator.audit.linkage.outside import may_ship_libraries
from orchestrator.audit.linkage.site import Node, Site
from orchestrator.audit.linkage.startup import Event, Startup
from orchestrator.audit.pycode.answer import NO, Answer, any_of
from orchestrator.audit.pycode.module import SourceModule
from orchestrator.audit.pycode.reader import code_of
from orchestrator.audit.pycode.steps import ADDS_DLL_FOLDER, Action, Step
from orchestrator.audit.pycode.text import FOLDER_LISTERS
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.links import OPENERS_IN_PYTHON, opens_libraries
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import module_name, top_names, top_of
from orchestrator.formats.wheels.paths import folder_of, is_test_path

_MAKES_GLOBAL = (*OPENERS_IN_PYTHON, "setdlopenflags")


class Arrangements:
    """Reads the wheels' Python code, so it is asked only about libraries that the loader's own rules do not find."""

    def __init__(self, site: Site, loaded_with: Callable[[Node], Mapping[str, Node]]) -> None:
        """`loaded_with` says what a binary brings into a process, by the names that a later need would match."""
        self._site = site
        self._builds = site.requirements.builds
        self._relied_on = site.requirements.relied_on
        self._loaded_with = cache(loaded_with)
        self.startup = Startup(site)
        self.possible_arranger = cache(self._possible_arranger)

    # What is certain to happen.

    def supplier_of(self, name: str, root: Node) -> Node | None:
        """Return the library that is certain to be loaded under this name, or findable, by the time that `root` is."""
        certain = (event for event in self.startup.before(root) if event.step.is_certain)
        return next(filter(None, (self._supplied_by(event, name) for event in certain)), None)

    def _supplied_by(self, event: Event, name: str) -> Node | None:
        if event.binary:
            return self._loaded_with(event.binary).get(self._site.key(name))
        if event.step.action is Action.ADD_DLL_FOLDER and self._site.platform.system == "windows":
            dlls = self._site.places_of(name).values()
            return next((dll for dll in dlls if _names_folder(event.step, folder_of(dll.file))), None)
        return None

    def is_opened(self, node: Node) -> bool:
        """Whether its project's Python code spells the binary's name, and opens libraries."""
        return _opens(self._builds[node.wheel], node).is_certain

    def makes_global(self, defines: Callable[[Node], bool], root: Node) -> Answer:
        """Whether a binary that `defines` a symbol is global by the time that `root` is loaded."""
        answers = [self._is_global(event, defines) for event in self.startup.before(root)]
        if any_of(answers).is_possible:
            return any_of(answers)
        modules = (
            module for wheel in self._relied_on[root.wheel] for module in code_of(wheel).candidates("RTLD_GLOBAL")
        )
        askers = [module for module in modules if module.uses("RTLD_GLOBAL").is_possible]
        if not any_of(code_of(wheel).uses(*_MAKES_GLOBAL) for wheel in self._relied_on[root.wheel]).is_possible:
            askers = []
        seen = {event.step.module for event in self.startup.around(root) if event.step.is_global.is_certain}
        unread = [module.path for module in askers if module.path not in seen]
        arranger = self._may_run_before(unread, root) or self._compiled_opener(self._definers(defines, root), root)
        return Answer("unknown", arranger) if arranger else NO

    def _is_global(self, event: Event, defines: Callable[[Node], bool]) -> Answer:
        step = event.step
        # On macOS a library is global unless it is opened with RTLD_LOCAL, as ctypes does by itself.
        is_module_on_macos = self._site.platform.system == "macos" and step.action is Action.IMPORT and event.binary
        is_global = Answer("yes", step.module) if is_module_on_macos else step.is_global
        if not is_global.is_possible:
            return NO
        if event.binary is None:
            return Answer("unknown", step.module)
        if not any(map(defines, [event.binary, *self._loaded_with(event.binary).values()])):
            return NO
        return is_global if step.is_certain else Answer("unknown", step.module)

    def _definers(self, defines: Callable[[Node], bool], root: Node) -> list[Node]:
        return [node for wheel in self._relied_on[root.wheel] for node in self._site.nodes_of[wheel] if defines(node)]

    # What may happen.

    def _possible_arranger(self, library: Node, root: Node) -> str | None:
        """Return the file that may make `library` findable for `root`, in a way that only running would show."""
        return (
            self._step_towards(library, self.startup.before(root))
            or self._unread_code_towards(library, root)
            or self._compiled_opener([library], root)
            or self._unfollowed_import(library, root)
            or self._other_way_in(library, root)
        )

    def module_loading(self, library: Node, root: Node) -> Node | None:
        """Return an extension module, other than `root`, whose import brings the library."""
        modules = (node for node in self._site.nodes if node.binary.extension and node is not root)
        return next((node for node in modules if library in self._loaded_with(node).values()), None)

    def _step_towards(self, library: Node, events: Iterable[Event]) -> str | None:
        names = {library.name, library.binary.soname or library.name}
        supplying = (event for event in events if any(self._supplied_by(event, name) for name in names))
        # An extension module that is a package is imported by nothing of the wheels'.
        return next((event.step.module or library.wheel.name for event in supplying), None)

    def _unread_code_towards(self, library: Node, root: Node) -> str | None:
        """Look for code that could do it in a function of another module, or with a name that it computes."""
        # Where a module was seen to do it, that was too late.
        too_late = {event.step.module for event in self.startup.around(root) if self._supplied_by(event, library.name)}
        adders = self._dll_folder_adders(library, root) if self._site.platform.system == "windows" else ()
        # Under musl it does not help to open a library first.
        openers = () if self._site.platform.musl else self._openers(library, root)
        arranger = self._may_run_before([path for path in (*adders, *openers) if path not in too_late], root)
        hidden = (_hidden_code(wheel, top_of(root.original_path)) for wheel in self._builds[root.wheel])
        return arranger or next(filter(None, hidden), None)

    def _may_run_before(self, paths: list[str], root: Node) -> str | None:
        if not paths or not self.startup.loads(root).is_certain:
            return next(iter(paths), None)
        events = list(self.startup.before(root))
        started = {event.source for event in events} | {event.step.module for event in events}
        has_computed_import = any(map(_is_computed_import, events))
        return next((path for path in paths if has_computed_import or path in started), None)

    def _openers(self, library: Node, root: Node) -> Iterator[str]:
        wheels = self._wheels_around(root)
        # Opening a library also loads what that one links.
        links = library.wheel.links
        users = [path for path in sorted(links.depending_on([library.file])) if not links.binaries[path].extension]
        for wheel in wheels:
            code = code_of(wheel)
            yield from (answer.module for path in users if path != root.file for answer in code.openers_of(path))
            # A loop may open whatever libraries it finds in the folder.
            folder = folder_of(library.original_path)
            for opener in filter(_lists_files, code.candidates(*OPENERS_IN_PYTHON)):
                is_near = opener.folder == folder or opener.spells(base_name(folder)).is_possible
                if is_near and opener.opens_libraries.is_possible:
                    yield opener.path

    def _dll_folder_adders(self, library: Node, root: Node) -> Iterator[str]:
        folder = folder_of(library.file)
        for wheel in self._wheels_around(root):
            code = code_of(wheel)
            for adder in code.candidates(*ADDS_DLL_FOLDER):
                # The folder may be listed, be the module's own, lie above it or at the top, or be named elsewhere.
                is_near = f"{adder.folder}/".startswith(f"{folder}/") or "/" not in folder
                may_be_it = is_near or _lists_files(adder) or code.names(base_name(folder)).is_possible
                if may_be_it and adder.uses(*ADDS_DLL_FOLDER).is_possible:
                    yield adder.path
        # PATH does not serve an extension module's needs, but it serves a DLL that other native code opens.
        if not root.binary.extension and (setter := self.path_setter(library, root)):
            yield setter

    def path_setter(self, library: Node, root: Node) -> str | None:
        """Return a module that may put the DLL's folder on PATH."""
        folder = folder_of(library.file)
        for module in (module for wheel in self._wheels_around(root) for module in code_of(wheel).candidates("PATH")):
            is_near = module.folder == folder or module.spells(base_name(folder)).is_possible
            if is_near and module.has_string("PATH").is_possible:
                return module.path
        return None

    def _compiled_opener(self, libraries: list[Node], root: Node) -> str | None:
        """Return an earlier extension module that may open one of the libraries, or import its package."""
        earlier = [
            event.binary for event in self.startup.before(root) if event.binary and event.binary.binary.extension
        ]
        for module in earlier:
            if any(self._may_load(module, library) for library in libraries):
                return module.file
        return None

    def _may_load(self, module: Node, library: Node) -> bool:
        # A compiled __init__ can do all that Python code does.
        if base_name(module.original_path).startswith(("__init__.", "_compiled_init.")):
            return True
        is_linked = any(base_name(need.name) == library.name for need in module.binary.needs)
        words = [library.name] if opens_libraries(module.binary) and not is_linked else []
        if library.wheel not in self._builds[module.wheel] and library.wheel in self._relied_on[module.wheel]:
            words += [f"\0{name}\0" for name in top_names(library.wheel)]
        return bool(words) and any(word.encode() in module.wheel.files[module.file].read() for word in words)

    def _unfollowed_import(self, library: Node, root: Node) -> str | None:
        """Return a module whose import we cannot follow, if some extension module would bring the library."""
        loader = self.module_loading(library, root)
        if loader is None:
            return None
        # Whatever opens a plug-in does so late, when the modules are in use.
        if not root.binary.extension and not self.startup.loads(root).is_certain:
            return loader.file
        involved = {path for wheel in (*self._builds[root.wheel], *self._builds[library.wheel]) for path in wheel.files}
        for event in self.startup.before(root):
            if _is_computed_import(event) and event.step.module in involved:
                return event.step.module
            if event.source in involved and self._is_unreadable(event.source):
                return event.source
        is_foreign = library.wheel not in self._builds[root.wheel]
        return next((step.module for step in self.outside_imports(root) if is_foreign), None)

    def _is_unreadable(self, path: str) -> bool:
        modules = (code_of(wheel).by_path.get(path) for wheel in self._site.wheels)
        return any(not module.is_readable for module in modules if module)

    def outside_imports(self, root: Node) -> Iterator[Step]:
        """Yield the imports, ahead of `root`, of packages that were not given and that may hold libraries."""
        own = {path for wheel in self._builds[root.wheel] for path in wheel.files}
        for step in (event.step for event in self.startup.before(root)):
            if step.module in own and self.startup.is_outside(step.imported) and may_ship_libraries(step.imported):
                yield step

    def _other_way_in(self, library: Node, root: Node) -> str | None:
        """Return a module that loads the library and then imports `root`, where its package does not import that."""
        if not root.binary.extension or self.startup.loads(root).is_possible:
            return None
        name = module_name(root.original_path).rpartition(".")[2]
        for module in (module for wheel in self._builds[root.wheel] for module in code_of(wheel).candidates(name)):
            if module.imports(name).is_possible and self._step_towards(library, self.startup.before(root, module)):
                return module.path
        return None

    def _wheels_around(self, root: Node) -> list[Wheel]:
        """Return the wheels whose code may run before `root` is opened."""
        # A wheel of mere libraries, such as Qt's, leaves the loading to the wheel that requires it.
        users = [] if root.binary.extension else self._site.requirements.users_of(root.wheel)
        return [*self._relied_on[root.wheel], *users]


def _names_folder(step: Step, folder: str) -> bool:
    parts = {part.lower() for text in step.argument.strings for part in text.replace("\\", "/").split("/")}
    # A path that is made of no string is that of the module's own folder.
    is_own = (
        not parts and folder_of(step.module) == folder and not step.argument.names.isdisjoint(("__file__", "__path__"))
    )
    return is_own or base_name(folder).lower() in parts


def _is_computed_import(event: Event) -> bool:
    return event.step.action is Action.IMPORT and not event.step.imported


def _opens(wheels: Iterable[Wheel], library: Node) -> Answer:
    return any_of(code_of(wheel).opens(library.file) for wheel in wheels)


def _lists_files(module: SourceModule) -> bool:
    return module.uses("glob(", *FOLDER_LISTERS).is_possible


def _hidden_code(wheel: Wheel, package: str) -> str | None:
    """Return a file of the package that is compiled Python with no source beside it."""
    for path in wheel.files:
        is_bytecode = path.endswith(".pyc") and "__pycache__" not in path and top_of(path) == package
        if is_bytecode and path.removesuffix("c") not in wheel.files:
            return path
    return None


# Code that may start a process with variables that change what its loader does.

_SEARCH_VARIABLES = {"linux": "LD_LIBRARY_PATH", "macos": "DYLD_LIBRARY_PATH", "windows": "PATH"}
_SCRIPTS = f"{DATA}scripts/"
_LARGEST_SCRIPT = 1 << 16


def possible_starter(site: Site, program: Node) -> str | None:
    """Return the file or distribution that may start the program with a search path in its environment."""
    # Users start what is under .data themselves, and a project starts its test programs with no variables.
    if program.file.startswith(DATA) or is_test_path(program.file):
        return None
    variable = _SEARCH_VARIABLES[site.platform.system]
    script = program.wheel.files.get(_SCRIPTS + program.name)
    if script and _script_names(script, variable):
        return script.path
    # A program in a folder that holds no Python code of its wheel is there for another distribution to start.
    is_for_others = script is not None or not _has_python_in(program.wheel, top_of(program.file))
    for owner in site.requirements.relied_on[program.wheel]:
        is_own = owner in site.requirements.builds[program.wheel]
        for module in code_of(owner).candidates(variable):
            may_start_it = _is_near(module, program) if is_own else is_for_others
            if may_start_it and module.has_string(variable).is_possible:
                return module.path
    absent = [name for name in site.requirements.absent[program.wheel] if may_ship_libraries(name)]
    return absent[0] if absent and is_for_others else None


def possible_preloader(site: Site, library: Node) -> str | None:
    """Return a file that may have new processes start with the library, through LD_PRELOAD."""
    for wheel in site.requirements.builds[library.wheel]:
        for path, file in wheel.files.items():
            if path.startswith(_SCRIPTS) and _script_names(file, "LD_PRELOAD", library.name):
                return path
        code = code_of(wheel)
        for module in code.candidates("LD_PRELOAD"):
            if module.has_string("LD_PRELOAD").is_possible and code.names(library.name).is_possible:
                return module.path
    return None


def _script_names(script: WheelFile, *words: str) -> bool:
    if script.size > _LARGEST_SCRIPT:
        return False
    code = b"\n".join(line.partition(b" #")[0] for line in script.read().splitlines() if not line.startswith(b"#"))
    return all(word.encode() in code for word in words)


def _is_near(module: SourceModule, program: Node) -> bool:
    """Whether the module lies in a folder above the program, or may name it."""
    return program.file.startswith(f"{module.folder}/") or module.spells(program.name.partition(".")[0]).is_possible


def _has_python_in(wheel: Wheel, top: str) -> bool:
    return any(folder_of(path) == top and path.endswith(".py") for path in wheel.files)
