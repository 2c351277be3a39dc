"""What an extension module's file name says, and findings about those that do not fit the wheel's Pythons."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from orchestrator.base.findings import Finding, Severity
from orchestrator.base.findings.contents import PYTHON_IN_NATIVE, WRONG_TAG
from orchestrator.base.findings.linkage import MISSING_SYMBOL
from orchestrator.formats.binaries.model import MODULE_ENTRY_POINTS, Binary, Import
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.binaries.python_api import API_PREFIXES, listed_pythons, pythons_with
from orchestrator.formats.wheels.model import GivenWheel, PythonTag, Wheel
from orchestrator.formats.wheels.packages import defines_module, module_name
from orchestrator.formats.wheels.paths import folder_of
from orchestrator.formats.wheels.platforms import Platform
from orchestrator.formats.wheels.sets import BuildWheels, WheelSet

# What an extension module's file name says, and which interpreters will import a file of that name.

STABLE_ABIS = ("abi3", "abi3t")
_FIRST_FREE_THREADED = 13
FIRST_WITH_NEW_NAMES = 15
"""Python 3.15 adds `.abi3t.so`, a platform in the stable suffixes, and the entry point `PyModExport_`."""

_CPYTHON = re.compile(r"(?:cpython-|cp)(3\d+[a-z]*)(?:-(.+))?")
_PYPY = re.compile(r"(pypy\d+-pp\d+)(?:-(.+))?")
_GRAALPY = re.compile(r"(graalpy\d+-\d+-native)(?:-(.+))?")


class Suffix(NamedTuple):
    """The middle of a name such as `_C.cpython-312-x86_64-linux-gnu.so`."""

    abi: str | None = None
    """As a wheel's tag spells it. None for a plain `.so` or `.pyd`, which any Python imports."""
    platform: str | None = None


def parse_suffix(file_name: str) -> Suffix | None:
    """Return None for a name that no Python imports, such as `libcore.so.1`."""
    _module, *middle, ending = file_name.split(".") if "." in file_name else (file_name, "")
    if ending not in ("so", "pyd") or len(middle) > 1:
        return None
    if not middle:
        return Suffix()
    abi, _, platform = middle[0].partition("-")
    if abi in STABLE_ABIS:
        return Suffix(abi, platform or None)
    found = _CPYTHON.fullmatch(middle[0])
    if found:
        return Suffix(f"cp{found[1]}", found[2])
    found = _PYPY.fullmatch(middle[0]) or _GRAALPY.fullmatch(middle[0])
    return Suffix(found[1].replace("-", "_"), found[2]) if found else None


def is_free_threaded(abi: str) -> bool:
    return re.fullmatch(r"cp3\d+td?|abi3t", abi) is not None


def has_free_threaded_build(tag: PythonTag) -> bool:
    return tag.python.startswith("cp") and tag.minor >= _FIRST_FREE_THREADED


def same_abi(one: str, other: str) -> bool:
    """Before Python 3.8 the tags end in "m", which file names on Windows leave out. A debug build imports both."""
    return one.rstrip("mud") == other.rstrip("mud")


def suffix_is_imported(tag: PythonTag, suffix: Suffix) -> bool:
    """Whether the usual interpreter that installs a wheel of this tag looks for this suffix."""
    if suffix.abi is None:
        return True
    if suffix.abi in STABLE_ABIS:
        if suffix.abi == "abi3" and is_free_threaded(tag.abi) and tag.minor >= FIRST_WITH_NEW_NAMES:
            return False
        is_new_name = suffix.abi == "abi3t" or suffix.platform is not None
        return tag.python.startswith(("cp", "py")) and (tag.minor >= FIRST_WITH_NEW_NAMES or not is_new_name)
    if tag.abi not in ("none", *STABLE_ABIS):
        return same_abi(tag.abi, suffix.abi)
    # Such a tag names only a version. For PyPy it is pp310, where the suffix has pypy310.
    return same_abi(tag.python, suffix.abi) or suffix.abi.startswith(f"pypy{tag.python.removeprefix('pp')}_")


def for_each_python(wheel: GivenWheel) -> list[GivenWheel]:
    """Return a merged wheel as each of its Pythons sees it: without the others' modules, and what only those need."""
    tags = sorted(wheel.interpreters)
    if wheel.manifest or len(tags) == 1 or not all(tag.has_own_abi for tag in tags):
        return [wheel]
    suffixes = {path: suffix for path in wheel.binaries if (suffix := parse_suffix(base_name(path)))}
    readers = {path: [tag for tag in tags if suffix_is_imported(tag, suffix)] for path, suffix in suffixes.items()}
    views = []
    for tag in tags:
        others = {path for path, importers in readers.items() if importers and tag not in importers}
        theirs = set(wheel.links.reachable(others))
        unused = theirs.difference(wheel.links.reachable(wheel.binaries.keys() - theirs))
        files = {path: file for path, file in wheel.files.items() if path not in unused}
        views.append(replace(wheel, tags=wheel.with_tags([tag], wheel.platform_tags).tags, files=files))
    return views


def environments_of(wheels: WheelSet[GivenWheel]) -> list[WheelSet[GivenWheel]]:
    """Return the subsets to judge, with a merged wheel in one for each of its Pythons."""
    return WheelSet(view for wheel in wheels for view in for_each_python(wheel)).environments


# Findings about extension modules that do not fit the Pythons which the wheel's tag admits.

_RETAG = "Tag the wheel for the interpreter that built it."
_PYTHON_DLL = re.compile(r"python(3\d*t?)(_d)?\.dll", re.I)
# A free-threaded build calls the first of these, mostly from Py_DECREF. Any other build calls the second.
_FREE_THREADED_CALLS = frozenset({"_Py_DecRefShared", "_Py_MergeZeroLocalRefcount", "PyUnstable_Module_SetGIL"})
_GIL_CALLS = frozenset({"_Py_Dealloc"})
_SUFFIX_ARCHS = {"i686": ("i386", "i686"), "armv7l": ("arm",), "ppc64le": ("powerpc64le",)}
_WINDOWS_PLATFORMS = {"x86_64": "win_amd64", "aarch64": "win_arm64", "i686": "win32"}


class _Module(NamedTuple):
    """One file of an extension module. A wheel for several Pythons has one for each."""

    path: str
    binary: Binary
    suffix: Suffix

    @property
    def name(self) -> str:
        return base_name(self.path).partition(".")[0]


def interpreter_findings(wheel: Wheel) -> Iterator[Finding]:
    if wheel.platform is None:
        return
    tags = sorted(wheel.interpreters)
    if wheel.role == "native" or all(tag.abi == "none" and tag.python.startswith("py") for tag in tags):
        yield from _python_in_native(wheel)
        return
    modules = list(_modules_of(wheel))
    by_name = defaultdict(list)
    for module in modules:
        by_name[module.name].append(module)
        yield from _platform_in_name(wheel, wheel.platform, module)
        yield from _entry_point(wheel, module)
    for view in for_each_python(wheel):
        for tag in sorted(view.interpreters):
            for builds in by_name.values():
                yield from _fit_to_tag(wheel, tag, builds)
            yield from _absent_api(view, tag)


def _python_in_native(wheel: Wheel) -> Iterator[Finding]:
    for path in sorted(wheel.links.python_dependent()):
        if not wheel.binaries[path].is_forwarder:
            message = f"{path} depends on Python, and the wheel is tagged for every Python."
            hint = "Move it to a wheel tagged for one interpreter."
            yield PYTHON_IN_NATIVE.finding(message, hint, wheel=wheel.label, file=path)


def _modules_of(wheel: Wheel) -> Iterator[_Module]:
    build = BuildWheels.around(wheel)
    for path, binary in wheel.binaries.items():
        # A relocated module's name no longer says which Python it is for.
        suffix = parse_suffix(base_name(build.original_path(path))) if binary.extension else None
        if suffix is not None:
            yield _Module(build.original_path(path), binary, suffix)


def _wrong(wheel: Wheel, module: _Module, fault: str, hint: str = _RETAG, severity: Severity = "error") -> Finding:
    return WRONG_TAG.finding(f"{module.path} {fault}.", hint, wheel=wheel.label, file=module.path, severity=severity)


def _fit_to_tag(wheel: Wheel, tag: PythonTag, builds: list[_Module]) -> Iterator[Finding]:
    """Judge all the files of one module's name: it is enough that one of them fits."""
    tagged = f"the wheel is tagged {tag.python}-{tag.abi}"
    found = [module for module in builds if suffix_is_imported(tag, module.suffix)]
    if not found:
        module = builds[0]
        # Python falls back on a source file of the same name.
        has_source = f"{folder_of(module.path)}/{module.name}.py" in wheel.files
        fault = f"is for {module.suffix.abi}, and {tagged}"
        if module.suffix.abi in STABLE_ABIS and tag.python.startswith("cp") and tag.minor < FIRST_WITH_NEW_NAMES:
            fault = f"has a suffix that Python looks for only since 3.{FIRST_WITH_NEW_NAMES}, and {tagged}"
        yield _wrong(wheel, module, fault, severity="warning" if has_source else "error")
        return
    verdicts = [_misfit(wheel, tag, module, builds) for module in found]
    if all(verdicts):
        yield from filter(None, verdicts)


def _misfit(wheel: Wheel, tag: PythonTag, module: _Module, builds: list[_Module]) -> Finding | None:
    """Return why a file that Python finds does not serve every interpreter that installs the wheel."""
    tagged = f"the wheel is tagged {tag.python}-{tag.abi}"
    abi = _abi_built_for(module)
    if tag.minor < FIRST_WITH_NEW_NAMES and _has_only_the_new_entry_point(module):
        fault = f"has an entry point that Python calls only since 3.{FIRST_WITH_NEW_NAMES}, and {tagged}"
        return _wrong(wheel, module, fault)
    if abi not in (None, *STABLE_ABIS):
        if not suffix_is_imported(tag, Suffix(abi)):
            return _wrong(wheel, module, f"is for {abi}, and {tagged}")
        if tag.abi in STABLE_ABIS and wheel.metadata.admits_python(f"3.{tag.minor + 1}"):
            hint = "Build it for the limited API, or tag the wheel for this one Python."
            severity: Severity = "error" if len(builds) == 1 else "warning"
            fault = f"is for {abi} alone, and {tagged}, which later Pythons install"
            return _wrong(wheel, module, fault, hint, severity)
    is_built_free_threaded = module.binary.imports_any(_FREE_THREADED_CALLS) or is_free_threaded(abi or "")
    if is_free_threaded(tag.abi):
        if abi == "abi3" and not is_built_free_threaded:
            severity = "error" if module.binary.imports_any(_GIL_CALLS) or module.suffix.abi is None else "warning"
            fault = f"is for the stable ABI, which free-threaded Python does not have, and {tagged}"
            return _wrong(wheel, module, fault, severity=severity)
        return None
    if is_built_free_threaded and has_free_threaded_build(tag) and abi != "abi3t":
        return _wrong(wheel, module, f"was built for free-threaded Python, and {tagged}")
    if tag.abi == "none" and has_free_threaded_build(tag):
        if any(is_free_threaded(other.suffix.abi or "") for other in builds):
            return None
        fault = f"is not for free-threaded Python, and {tagged}, which that installs too"
        return _wrong(wheel, module, fault, f"Tag the wheel {tag.python}-{tag.python}.", "warning")
    return None


def _has_only_the_new_entry_point(module: _Module) -> bool:
    has_new = module.binary.provides(Import(f"PyModExport_{module.name}"))
    return has_new and not module.binary.provides(Import(f"PyInit_{module.name}"))


def _abi_built_for(module: _Module) -> str | None:
    """On Windows the Python DLL that a module links says more than its name, which may be a plain `.pyd`."""
    for need in module.binary.needs:
        found = _PYTHON_DLL.fullmatch(need.name)
        if found and found[1] not in ("3", "3t"):
            return f"cp{found[1].lower()}"
        if found and module.suffix.abi is None:
            return f"abi{found[1].lower()}"
    return module.suffix.abi


def _platform_in_name(wheel: Wheel, platform: Platform, module: _Module) -> Iterator[Finding]:
    """Python looks only for the suffix of its own platform."""
    named = module.suffix.platform
    if named is None:
        return
    fault = f"is named for {named}, so Python on {platform} does not find it"
    hint = "Build it with a Python of that platform, or rename it."
    is_manylinux = any(tag.startswith("manylinux") for tag in wheel.platform_tags)
    if not _names_system_and_arch(named, platform) or (is_manylinux and "musl" in named):
        yield _wrong(wheel, module, fault, hint)
    elif platform.musl and "-gnu" in named and module.suffix.abi not in ("cp36m", "cp37m", "cp38", "cp39", "cp310"):
        # Before 3.11 Python said "gnu" under musl too, and a Python that is patched to do so still finds it.
        yield _wrong(wheel, module, fault, hint, "warning")


def _names_system_and_arch(named: str, platform: Platform) -> bool:
    arch = platform.archs[0]
    if platform.system == "windows":
        return named == _WINDOWS_PLATFORMS[arch]
    if platform.system == "macos":
        return named.endswith("darwin")
    processor, _, system = named.partition("-")
    return system.startswith("linux") and processor in (arch, *_SUFFIX_ARCHS.get(arch, ()))


def _entry_point(wheel: Wheel, module: _Module) -> Iterator[Finding]:
    """Python calls the function that is named after the file. A plain `.so` may be a library, and have another."""
    if module.suffix.abi is not None and not defines_module(module.path, module.binary):
        name = module_name(module.path).rpartition(".")[2].replace("-", "_")
        fault = f"does not define {MODULE_ENTRY_POINTS[0]}{name}, so it cannot be imported under its name"
        yield _wrong(wheel, module, fault, "Give the file the name of the module that it defines.", "warning")


def _absent_api(wheel: Wheel, tag: PythonTag) -> Iterator[Finding]:
    """Yield the functions of another Python's C API. The lists are for Linux."""
    python = tag.python if tag.abi in ("none", "abi3") else tag.abi
    if python not in listed_pythons():
        return
    for path, binary in wheel.binaries.items():
        suffix = parse_suffix(base_name(path)) or Suffix()
        if binary.format != "elf" or binary.executable or not suffix_is_imported(tag, suffix):
            continue
        for symbol in binary.imports:
            pythons = pythons_with(symbol.name) if symbol.name.startswith(API_PREFIXES) else []
            if not pythons or python in pythons or symbol.weak or _defines(wheel, symbol.name):
                continue
            # A stable-ABI wheel still works on the later Pythons that have it.
            severity: Severity = "error" if binary.extension and tag.abi != "abi3" else "warning"
            message = f"{path} needs {symbol.name}, which Python {python} does not have ({', '.join(pythons)} do)."
            yield MISSING_SYMBOL.finding(
                message, _RETAG, wheel=wheel.label, file=path, symbol=symbol.name, severity=severity
            )


def _defines(wheel: Wheel, name: str) -> bool:
    """A project may supply a newer Python's function itself."""
    return any(name in binary.exports for binary in wheel.binaries.values() if binary.uses_python)
