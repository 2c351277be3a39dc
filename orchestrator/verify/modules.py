"""Which modules a wheel offers for import, going by its files."""

import re
from collections.abc import Iterable

from orchestrator.wheels.build import BuildWheels
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import declares_namespace, defines_module, lineage, main_package, module_name

_PYTHON_ONLY_SUFFIX = re.compile(r"\.(cpython-[^/]*|pypy[^/]*|abi3\.so|pyd)$")


def extension_modules(wheel: Wheel) -> dict[str, str]:
    """Map the import name of each extension module to its path in the wheel."""
    build = BuildWheels.around(wheel)
    modules = {}
    for path, binary in sorted(wheel.binaries.items()):
        if binary.extension and not binary.executable and not path.startswith(DATA):
            original = build.original_path(path)
            name = module_name(original)
            # A plain library may hold another module's entry point.
            is_module = _PYTHON_ONLY_SUFFIX.search(original) or defines_module(original, binary)
            # Importing a `__main__` would start the project's program.
            if is_module and _is_importable(name) and not name.endswith(".__main__"):
                modules[name] = path
    return modules


def _is_importable(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def main_imports(wheel: Wheel, extensions: Iterable[str]) -> list[str]:
    """Return what a user of `wheel` imports: its main package, and the outermost packages around `extensions`."""
    packages = []
    main = main_package(wheel, wheel.name)
    if f"{main}/__init__.py" in wheel.files and _is_importable(main):
        packages.append(main)
    loose = []
    for module in extensions:
        package = _outermost_package(wheel, module)
        if package:
            packages.append(package)
        else:
            loose.append(module)
    return list(dict.fromkeys(packages)) or loose[:1]


def _outermost_package(wheel: Wheel, module: str) -> str | None:
    for package in lineage(module)[:-1]:
        init = wheel.files.get(f"{package.replace('.', '/')}/__init__.py")
        if init and not declares_namespace(init):
            return package
    return None


def all_modules(wheel: Wheel) -> set[str]:
    """Return the packages and modules that the wheel has a file for."""
    modules = {module_name(path) for path in wheel.files if path.endswith(".py")}
    return set(filter(_is_importable, modules | extension_modules(wheel).keys()))


def own_names(wheel: Wheel) -> set[str]:
    """Return the outermost packages and modules that are this wheel's alone. Namespaces are shared."""
    modules = {module_name(path) for path in wheel.files if path.endswith(".py") and "site-packages/" not in path}
    modules |= extension_modules(wheel).keys()
    names = set()
    for module in filter(_is_importable, modules):
        names.add(_outermost_package(wheel, f"{module}.__init__") or module)
    return names
