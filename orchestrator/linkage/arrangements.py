"""What a project's code does so that a library is found, where no search path leads to it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from orchestrator.binaries.names import base_name
from orchestrator.linkage.outside import may_ship_libraries
from orchestrator.linkage.site import Node, Site
from orchestrator.pycode.answer import Answer, any_of
from orchestrator.pycode.module import FOLDER_LISTERS, SourceModule
from orchestrator.pycode.reader import PythonCode, code_of
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import module_name, top_of
from orchestrator.wheels.paths import folder_of, is_test_path
from orchestrator.wheels.plugins import OPENERS_IN_PYTHON, opens_libraries

_ADDS_DLL_FOLDER = ("add_dll_directory", "AddDllDirectory", "SetDllDirectory")
_SEARCH_VARIABLES = {"linux": "LD_LIBRARY_PATH", "macos": "DYLD_LIBRARY_PATH", "windows": "PATH"}
_SCRIPTS = f"{DATA}scripts/"
_LARGEST_SCRIPT = 1 << 16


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
        return [node for node in self.modules if _is_package(node) or opens_libraries(node.binary)]


class Arrangements:
    """Reads the wheels' Python code, so it is asked only about libraries that the loader's own rules do not find."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._builds = site.requirements.builds
        self._relied_on = site.requirements.relied_on
        self._code_of_build = cache(self._gather_code)
        self._package_imports = cache(self._find_package_imports)
        self._has_hidden_code = cache(_has_hidden_code)
        self._has_python_in = cache(_has_python_in)

    # What the code is seen to do.

    def is_opened(self, node: Node) -> bool:
        """Whether its project's Python code opens the binary by its path."""
        return _opens(self._builds[node.wheel], node).is_certain

    def opened_for(self, wheel: Wheel) -> Iterator[Node]:
        """Yield the libraries that Python code opens, of this wheel and of those that it relies on."""
        owners = self._relied_on[wheel]
        for owner in owners:
            for node in self._site.nodes_of[owner]:
                if node.is_library and _opens(owners, node).is_certain:
                    yield node

    def imports_around(self, module: Node) -> PackageImports:
        """Return what the packages that hold an extension module import."""
        return self._package_imports(module.wheel, folder_of(module.original_path))

    def adds_dll_folder(self, library: Node, root: Node) -> Answer:
        """Whether Python code puts the DLL's folder among those that Windows searches."""
        adders = self._around(root, *_ADDS_DLL_FOLDER)
        added = any_of(adder.uses(*_ADDS_DLL_FOLDER) & self._names_folder(adder, library) for adder in adders)
        # PATH does not serve an extension module's needs, but it serves a DLL that other native code opens.
        return added if root.binary.extension else any_of([added, self.puts_on_path(library, root)])

    def puts_on_path(self, library: Node, root: Node) -> Answer:
        """Whether Python code puts the DLL's folder on PATH."""
        setters = (module for module in self._around(root, "PATH") if module.has_string("PATH").is_possible)
        return any_of(setter.has_string("PATH") & self._names_folder(setter, library) for setter in setters)

    def loads_globally(self, wheel: Wheel) -> Answer:
        """Whether Python code makes some library's symbols visible to binaries that do not link that library."""
        return any_of(code_of(owner).uses("RTLD_GLOBAL") for owner in self._relied_on[wheel])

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
            is_own = owner in self._builds[program.wheel]
            for module in code_of(owner).candidates(variable):
                may_start_it = _is_near(module, program) if is_own else is_for_others
                if may_start_it and module.has_string(variable).is_possible:
                    return module.path
        absent = [name for name in self._site.requirements.absent[program.wheel] if may_ship_libraries(name)]
        return absent[0] if absent and is_for_others else None

    def _possible_dll_folder_adder(self, library: Node, root: Node) -> str | None:
        added = self.adds_dll_folder(library, root)
        if added.is_possible:
            return added.module
        folder = folder_of(library.file)
        for wheel in self._wheels_around(root):
            code = code_of(wheel)
            for adder in code.candidates(*_ADDS_DLL_FOLDER):
                # The folder may be listed, lie above the module or at the top, or be named in another module.
                is_near = adder.folder.startswith(f"{folder}/") or "/" not in folder
                may_be_it = is_near or _lists_files(adder) or code.names(base_name(folder)).is_possible
                if may_be_it and adder.uses(*_ADDS_DLL_FOLDER).is_possible:
                    return adder.path
        return None

    def _possible_preloader(self, library: Node, root: Node) -> str | None:
        opened = _opens(self._relied_on[root.wheel], library)
        if opened.is_possible and not opened.is_certain:
            return opened.module
        folder = folder_of(library.file)
        for wheel in self._builds[root.wheel]:
            # A loop may open whatever libraries it finds in the folder.
            for opener in filter(_lists_files, code_of(wheel).candidates(*OPENERS_IN_PYTHON)):
                is_near = opener.folder == folder or opener.spells(base_name(folder)).is_possible
                if is_near and opener.opens_libraries.is_possible:
                    return opener.path
            hidden = self._has_hidden_code(wheel, top_of(root.file))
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
                extensions[module_name(node.original_path)].append(node)
        return extensions

    @cached_property
    def _library_folders(self) -> set[str]:
        return {folder_of(node.file) for node in self._site.nodes if not node.binary.extension}

    def _find_package_imports(self, wheel: Wheel, folder: str) -> PackageImports:
        names = self._code_of_build(wheel).import_order(folder.replace("/", "."))
        return PackageImports([node for name in names for node in self._extensions.get(name, ())])

    def _gather_code(self, wheel: Wheel) -> PythonCode:
        # The project's own wheel comes last, so that its packages win over the guards of the same names.
        owners = reversed(list(self._builds[wheel]))
        return PythonCode(module for owner in owners for module in code_of(owner).by_path.values())

    def _wheels_around(self, root: Node) -> list[Wheel]:
        """Return the wheels whose code may run before `root` is opened."""
        # A wheel of mere libraries, such as Qt's, leaves the loading to the wheel that requires it.
        users = [] if root.binary.extension else self._site.requirements.users_of(root.wheel)
        return [*self._relied_on[root.wheel], *users]

    def _around(self, root: Node, *names: str) -> list[SourceModule]:
        return [module for wheel in self._wheels_around(root) for module in code_of(wheel).candidates(*names)]

    def _names_folder(self, module: SourceModule, library: Node) -> Answer:
        folder = folder_of(library.file)
        # A module that names no other folder of libraries means its own.
        others = (module.spells(base_name(other)) for other in self._library_folders - {folder})
        if module.folder == folder and not any_of(others).is_possible:
            return Answer("yes", module.path)
        return module.spells(base_name(folder))


def _opens(wheels: Iterable[Wheel], library: Node) -> Answer:
    return any_of(code_of(wheel).opens(library.file) for wheel in wheels)


def _lists_files(module: SourceModule) -> bool:
    return module.uses("glob(", *FOLDER_LISTERS).is_possible


def _is_near(module: SourceModule, program: Node) -> bool:
    """Whether the module lies in a folder above the program, or may name it."""
    return program.file.startswith(f"{module.folder}/") or module.spells(program.name.partition(".")[0]).is_possible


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
