"""What a project's code does so that a library is found, where no search path leads to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from orchestrator.binaries.names import base_name
from orchestrator.linkage.import_order import ImportOrder, module_name
from orchestrator.linkage.outside import may_ship_libraries
from orchestrator.linkage.site import Node, Site
from orchestrator.linkage.sources import PythonSources
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.paths import folder_of, is_test_path

_ADDS_DLL_FOLDER = (b"add_dll_directory", b"AddDllDirectory", b"SetDllDirectory")
_LISTS_FILES = (b"glob(", b"listdir", b"scandir", b"iterdir", b"walk(")
_SEARCH_VARIABLES = {"linux": "LD_LIBRARY_PATH", "macos": "DYLD_LIBRARY_PATH", "windows": "PATH"}
_OPENING_FUNCTIONS = frozenset({"dlopen", "LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW"})
_SCRIPTS = f"{DATA}scripts/"
_LARGEST_SCRIPT = 1 << 16


class Module(NamedTuple):
    """A Python source file."""

    path: str
    sources: PythonSources

    @property
    def folder(self) -> str:
        return folder_of(self.path)

    def spells(self, word: str) -> bool:
        return self.sources.spells(self.path, word)

    @property
    def lists_files(self) -> bool:
        code = self.sources.code_of(self.path)
        return any(needle in code for needle in _LISTS_FILES)


class PackageImports:
    """The extension modules that importing one package imports, in order."""

    def __init__(self, modules: Sequence[Node]) -> None:
        self.modules = modules
        self._places = {module: place for place, module in enumerate(modules)}

    def comes_first(self, module: Node, other: Node) -> bool:
        """Whether `module` is imported before `other`. One that the package does not import comes after all."""
        return self._places[module] < self._places.get(other, len(self.modules))

    @cached_property
    def openers(self) -> list[Node]:
        """Those that can open libraries. A compiled __init__ can do all that Python code does."""
        return [node for node in self.modules if _is_package(node) or node.binary.imports_any(_OPENING_FUNCTIONS)]


class Arrangements:
    """Reads the wheels' Python code, so it is asked only about libraries that the loader's own rules do not find."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._halves = site.requirements.halves
        self._relied_on = site.requirements.relied_on
        self._containing = cache(self._modules_containing)
        self._import_order = cache(lambda wheel: ImportOrder(self._halves[wheel]))
        self._package_imports = cache(self._find_package_imports)
        self._listing_openers = cache(self._find_listing_openers)
        self._has_hidden_code = cache(_has_hidden_code)
        self._has_python_in = cache(_has_python_in)

    # What the code is seen to do.

    def is_opened(self, node: Node) -> bool:
        """Whether its project's Python code seems to open the binary by its path."""
        return any(self._site.sources[half].opening(node.file) for half in self._halves[node.wheel])

    def opened_for(self, wheel: Wheel) -> Iterator[Node]:
        """Yield the libraries that Python code opens, of this wheel and of those that it relies on."""
        owners = self._relied_on[wheel]
        readers = [self._site.sources[owner] for owner in owners]
        for owner in owners:
            for node in self._site.nodes_of[owner]:
                is_library = not node.binary.executable and not node.binary.extension
                if is_library and any(reader.opening(node.file) for reader in readers):
                    yield node

    def imports_around(self, module: Node) -> PackageImports:
        """Return what the packages that hold an extension module import."""
        return self._package_imports(module.wheel, folder_of(module.home))

    def in_added_dll_folder(self, library: Node, root: Node) -> bool:
        """Whether Python code puts the DLL's folder among those that Windows searches."""
        adders = self._around(root, _ADDS_DLL_FOLDER)
        # PATH does not serve an extension module's needs, but it serves a DLL that other native code opens.
        if not root.binary.extension:
            adders += self._path_setters(root)
        return any(self._names_folder(adder, folder_of(library.home)) for adder in adders)

    def is_on_path(self, library: Node, root: Node) -> bool:
        """Whether Python code puts the DLL's folder on PATH."""
        return any(self._names_folder(setter, folder_of(library.home)) for setter in self._path_setters(root))

    # What code that we cannot follow may do.

    def possible_arranger(self, library: Node, root: Node) -> str | None:
        """Return the file or distribution that may make `library` findable for `root`, in a way that we cannot read."""
        if root.binary.executable:
            return self.possible_launcher(root)
        if self._site.platform.system == "windows":
            arranger = self._possible_dll_folder_adder(library, root)
            if arranger:
                return arranger
        # Under musl it does not help to open a library first, so no code can arrange it.
        if self._site.platform.musl:
            return None
        return self._possible_preloader(library, root)

    def possible_launcher(self, program: Node) -> str | None:
        """Return the file or distribution that may start the program with a search path in its environment."""
        # Users start what is under .data themselves, and a project gives its test programs no launcher.
        if program.file.startswith(DATA) or is_test_path(program.file):
            return None
        variable = _SEARCH_VARIABLES[self._site.platform.system]
        script = program.wheel.files.get(_SCRIPTS + program.name)
        if script and script.size < _LARGEST_SCRIPT and variable.encode() in script.read():
            return script.path
        # A program in a folder that holds no Python code of its wheel is there for another distribution to start.
        is_for_others = script is not None or not self._has_python_in(program.wheel, top_of(program.file))
        for owner in self._relied_on[program.wheel]:
            is_own = owner in self._halves[program.wheel]
            for module in self._containing(owner, (variable.encode(),)):
                may_start_it = _is_near(module, program) if is_own else is_for_others
                if may_start_it and variable in module.sources.strings_of(module.path):
                    return module.path
        absent = [name for name in self._site.requirements.absent[program.wheel] if may_ship_libraries(name)]
        return absent[0] if absent and is_for_others else None

    def _possible_dll_folder_adder(self, library: Node, root: Node) -> str | None:
        folder = folder_of(library.home)
        for adder in self._around(root, _ADDS_DLL_FOLDER):
            is_computed = adder.lists_files or adder.folder.startswith(f"{folder}/") or "/" not in folder
            if is_computed or adder.sources.naming(base_name(folder)):
                return adder.path
        return None

    def _possible_preloader(self, library: Node, root: Node) -> str | None:
        folder = folder_of(library.home)
        for half in self._halves[root.wheel]:
            for opener in self._listing_openers(half):
                if opener.folder == folder or opener.spells(base_name(folder)):
                    return opener.path
            hidden = self._has_hidden_code(half, top_of(root.home))
            if hidden:
                return hidden
        if not root.binary.extension:
            return None
        imports = self.imports_around(root)
        earlier = (module for module in imports.openers if imports.comes_first(module, root))
        return next((module.file for module in earlier if _may_open(module, library)), None)

    # Looking things up.

    @cached_property
    def _extensions(self) -> dict[str, list[Node]]:
        extensions = defaultdict(list)
        for node in self._site.nodes:
            if node.binary.extension:
                extensions[module_name(node.home)].append(node)
        return extensions

    @cached_property
    def _library_folders(self) -> set[str]:
        return {folder_of(node.home) for node in self._site.nodes if not node.binary.extension}

    def _find_package_imports(self, wheel: Wheel, folder: str) -> PackageImports:
        names = self._import_order(wheel).of(folder.replace("/", "."))
        return PackageImports([node for name in names for node in self._extensions.get(name, ())])

    def _find_listing_openers(self, wheel: Wheel) -> list[Module]:
        """Return the modules that may open whatever libraries they find in a folder."""
        sources = self._site.sources[wheel]
        openers = [Module(path, sources) for path in sources.openers]
        return [opener for opener in openers if opener.lists_files]

    def _modules_containing(self, wheel: Wheel, needles: Sequence[bytes]) -> list[Module]:
        sources = self._site.sources[wheel]
        return [Module(path, sources) for path in sources.containing(*needles)]

    def _around(self, root: Node, needles: Sequence[bytes]) -> list[Module]:
        """Return the modules that hold one of `needles`, in the wheels whose code may run before `root` is opened."""
        wheels = list(self._relied_on[root.wheel])
        # A wheel of mere libraries, such as Qt's, leaves the loading to the wheel that requires it.
        if not root.binary.extension:
            wheels += self._site.requirements.users_of(root.wheel)
        return [module for wheel in wheels for module in self._containing(wheel, needles)]

    def _path_setters(self, root: Node) -> list[Module]:
        return self._around(root, (b"'PATH'", b'"PATH"'))

    def _names_folder(self, module: Module, folder: str) -> bool:
        if module.spells(base_name(folder)):
            return True
        if module.folder != folder:
            return False
        # A module that names no other folder of libraries means its own.
        return not any(module.spells(base_name(other)) for other in self._library_folders - {folder})


def _is_near(module: Module, program: Node) -> bool:
    """Whether the module lies in a folder above the program, or names it."""
    return program.file.startswith(f"{module.folder}/") or module.spells(program.name.partition(".")[0])


def _has_python_in(wheel: Wheel, top: str) -> bool:
    return any(folder_of(path) == top and path.endswith(".py") for path in wheel.files)


def _has_hidden_code(wheel: Wheel, package: str) -> str | None:
    """Return a file of the package that is compiled Python with no source beside it."""
    for path in wheel.files:
        is_bytecode = path.endswith(".pyc") and "__pycache__" not in path and top_of(path) == package
        if is_bytecode and path.removesuffix("c") not in wheel.files:
            return path
    return None


def _is_package(module: Node) -> bool:
    return module.name.startswith("__init__.")


def _may_open(module: Node, library: Node) -> bool:
    """Whether a module that can open libraries may open this one."""
    if _is_package(module):
        return True
    is_linked = any(base_name(need.name) == library.name for need in module.binary.needs)
    return not is_linked and library.name.encode() in module.wheel.files[module.file].read()
