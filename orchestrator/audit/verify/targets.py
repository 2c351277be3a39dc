"""Where a wheel set can be run: in a virtual environment here, or through a runner such as Wine or qemu."""

import os
import sys
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Protocol

from packaging.tags import compatible_tags, cpython_tags, generic_tags, platform_tags

from orchestrator.base.errors import InputError
from orchestrator.base.files import link_or_copy, new_folder
from orchestrator.base.process import Log, with_path
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.narrowing import is_shared_wheel
from orchestrator.formats.wheels.platforms import Platform, parse_platform
from orchestrator.host.environments import Environment, run_at_start
from orchestrator.host.interpreters import Interpreter, default_python, find_interpreter
from orchestrator.host.uv import run_uv

# Which interpreters a wheel set is tried on.

_OLDEST_MINOR = 8
"""uv makes no environment for an older Python."""
_NEWEST_MINOR = 30
_LATER_VERSIONS_TRIED = 5


def wheel_python(wheel: Wheel) -> str | None:
    """Return the one Python version that the wheel is for, such as 3.13t or pypy3.10, if there is only one."""
    if is_shared_wheel(wheel):
        return None  # its bindings decide
    for tag in sorted(wheel.interpreters):
        if tag.is_for_one_python and tag.python.startswith(("cp", "pp")):
            implementation = "pypy" if tag.python.startswith("pp") else ""
            threading = "t" if tag.abi.endswith("t") else ""
            return f"{implementation}{tag.python[2]}.{tag.python[3:]}{threading}"
    return None


def oldest_minor(wheels: Sequence[Wheel]) -> int:
    """Return N for the oldest Python 3.N that all of the wheels admit."""
    oldest = _OLDEST_MINOR
    for wheel in wheels:
        oldest = max(oldest, min(tag.minor for tag in wheel.interpreters))
    for minor in range(oldest, _NEWEST_MINOR):
        # `>=3.9.2` admits 3.9, in its later releases.
        if all(wheel.metadata.admits_python(f"3.{minor}.99") for wheel in wheels):
            return minor
    return oldest


def fits(interpreter: Interpreter, wheels: Sequence[Wheel]) -> bool:
    version = ".".join(map(str, interpreter.version))
    return all(_takes_tag(interpreter, wheel) and wheel.metadata.admits_python(version) for wheel in wheels)


def _takes_tag(interpreter: Interpreter, wheel: Wheel) -> bool:
    """Whether an installer for this interpreter takes the wheel, whatever its platform."""
    name, version = interpreter.tag.removesuffix(interpreter.abiflags), interpreter.version[:2]
    if interpreter.implementation == "cpython":
        # A debug build imports ordinary modules too.
        own = cpython_tags(version, [interpreter.tag, interpreter.tag.replace("d", "")], ["any"])
    else:
        # We do not know another implementation's ABI tag, so its version alone decides.
        own = generic_tags(name, [tag.abi for tag in wheel.tags], ["any"])
    taken = {(tag.interpreter, tag.abi) for tag in (*own, *compatible_tags(version, name, ["any"]))}
    return not taken.isdisjoint(wheel.interpreters)


def wanted_python(wheels: Sequence[Wheel]) -> str:
    """Return the version that the wheels are for, or else the oldest that they admit."""
    exact = next(filter(None, map(wheel_python, wheels)), None)
    return exact or f"3.{oldest_minor(wheels)}"


def find_fitting(wheels: Sequence[Wheel]) -> Interpreter | None:
    """Look for an interpreter of this machine that can install the wheels."""
    if any(map(wheel_python, wheels)):
        requests = [wanted_python(wheels)]
    else:
        oldest = oldest_minor(wheels)
        versions = [f"3.{minor}" for minor in range(oldest, oldest + _LATER_VERSIONS_TRIED)]
        requests = [default_python(False), *versions]
    for request in requests:
        interpreter = _find(request)
        if interpreter and fits(interpreter, wheels):
            return interpreter
    return None


def find_oldest(wheels: Sequence[Wheel], tried: Interpreter) -> Interpreter | None:
    """Return the oldest Python that abi3 wheels claim, if it is at hand and is not the one that was `tried`.

    Bindings that were compiled with a newer Python easily use a function that the oldest lacks.
    """
    is_abi3 = any(tag.abi == "abi3" for wheel in wheels for tag in wheel.interpreters)
    if not is_abi3 or tried.version[1] <= oldest_minor(wheels):
        return None
    interpreter = _find(wanted_python(wheels))
    return interpreter if interpreter and fits(interpreter, wheels) else None


def _find(request: str) -> Interpreter | None:
    try:
        return find_interpreter(request)
    except InputError:
        return None


# Where a wheel set can be run: in a virtual environment here, or through a runner such as Wine or qemu.

_LOADER_VARIABLES = ("LD_", "DYLD_", "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX")
_SECOND_PREFIX = "second-prefix"
_CACHE = "cache"
_UV_SYSTEMS = {"windows": "pc-windows-msvc", "macos": "apple-darwin", "linux": "manylinux_2_40"}


class InstallTarget(Protocol):
    """A fresh Python environment."""

    folder: Path
    """Holds the environment. Commands start here."""
    log: Log
    python: list[str]
    site: Path
    env: dict[str, str]
    is_local: bool
    """Whether this machine's own shell and loader serve its programs."""

    def installed(self, path: str) -> Path:
        """Return where a wheel's file lies in the first prefix."""

    def can_install(self, wheel: Wheel) -> bool: ...

    def install_requirements(self, requirements: Sequence[str]) -> None: ...

    def install_wheels(self, wheels: Sequence[StoredWheel]) -> None: ...

    def move_to_second_prefix(self, wheel: StoredWheel) -> Path:
        """Install `wheel` in another folder on the path instead, and return that folder."""

    def run_at_start(self, module: Path) -> None:
        """Copy `module` into `site`, and have Python import it whenever it starts."""


@cache
def host_platform() -> Platform:
    """Return the platform whose wheels our own Python takes."""
    platforms = list(filter(None, map(parse_platform, platform_tags()))) or [Platform("linux", ("unknown",))]
    # A plain linux_* tag may come first, and names no C library.
    return platforms[0]._replace(musl=any(platform.musl for platform in platforms))


def runner_for(wheel: Wheel, runners: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """Return the recipe's command for this wheel's platform, or no words."""
    for glob, command in runners.items():
        if any(fnmatchcase(tag, glob) for tag in wheel.platform_tags):
            return command
    return ()


class LocalTarget:
    """A virtual environment. uv fills the first prefix and pip the second, so both installers are tried."""

    is_local = True

    def __init__(self, folder: Path, interpreter: Interpreter, log: Log, source: Path | None) -> None:
        self.folder = folder
        self.log = log
        self._environment = Environment(folder / "environment", interpreter, log, source)
        self._environment.create()
        self.python = [str(self._environment.python)]
        self.site = self._environment.site_packages
        self.env = with_path(_clean_env(folder), self._environment.python.parent)

    def installed(self, path: str) -> Path:
        return _installed(path, self.site, self._environment.python.parent, self._environment.path)

    def can_install(self, wheel: Wheel) -> bool:
        return fits(self._environment.interpreter, [wheel])

    def install_requirements(self, requirements: Sequence[str]) -> None:
        self._environment.install(requirements)

    def install_wheels(self, wheels: Sequence[StoredWheel]) -> None:
        files = [_as_requirement(wheel, self.folder) for wheel in wheels]
        run_uv(self.log, "pip", "install", "--python", *self.python, "--no-deps", "--no-cache", *files)

    def move_to_second_prefix(self, wheel: StoredWheel) -> Path:
        run_uv(self.log, "pip", "uninstall", "--no-cache", "--python", *self.python, wheel.name)
        second = self.folder / _SECOND_PREFIX
        _pip_install(wheel, second, self.log)
        code = f"import sys\ndef start():\n    sys.path.append({str(second)!a})\n"
        run_at_start(self.site, "_split_build_second_prefix", code)
        return second

    def run_at_start(self, module: Path) -> None:
        run_at_start(self.site, "_split_build_start", module.read_text("utf-8"))


class ForeignTarget:
    """Folders on PYTHONPATH, named relative to the working folder so that an emulator reads them too."""

    is_local = False

    def __init__(self, folder: Path, runner: Sequence[str], platform: Platform, version: str | None, log: Log) -> None:
        self.folder = folder
        self.log = log
        self.python = list(runner)
        self.site = folder / "first-prefix"
        separator = ";" if platform.system == "windows" else ":"
        self.env = _clean_env(folder) | {"PYTHONPATH": separator.join([self.site.name, _SECOND_PREFIX])}
        if platform.system == "windows" and sys.platform != "win32":
            # Wine's drive Z: is the root of this machine.
            self.env["LOCALAPPDATA"] = f"Z:{folder / _CACHE}"
        system = "unknown-linux-musl" if platform.musl else _UV_SYSTEMS[platform.system]
        self._options = ["--python", sys.executable, "--python-platform", f"{platform.archs[0]}-{system}"]
        self._version = version or self._ask_version()
        self._options += ["--python-version", self._version]

    def installed(self, path: str) -> Path:
        return _installed(path, self.site, self.site / "bin", self.site)

    def _ask_version(self) -> str:
        code = "import sys; open('version', 'w').write('%d.%d' % sys.version_info[:2])"
        self.log.run([*self.python, "-c", code], self.folder, self.env)
        return (self.folder / "version").read_text("ascii")

    def can_install(self, wheel: Wheel) -> bool:
        return wheel_python(wheel) in (None, self._version)

    def install_requirements(self, requirements: Sequence[str]) -> None:
        if requirements:
            self._install(self.site, "--only-binary", ":all:", "--", *requirements)

    def install_wheels(self, wheels: Sequence[StoredWheel]) -> None:
        self._install(self.site, "--no-deps", "--no-cache", *(_as_requirement(wheel, self.folder) for wheel in wheels))

    def move_to_second_prefix(self, wheel: StoredWheel) -> Path:
        here = ["--python", sys.executable, "--target", str(self.site)]
        run_uv(self.log, "pip", "uninstall", "--no-cache", *here, wheel.name)
        second = self.folder / _SECOND_PREFIX
        self._install(second, "--no-deps", "--no-cache", _as_requirement(wheel, self.folder))
        return second

    def run_at_start(self, module: Path) -> None:
        # Python reads no .pth file in a folder of PYTHONPATH.
        (self.site / "sitecustomize.py").write_bytes(module.read_bytes() + b"\nstart()\n")

    def _install(self, site: Path, *arguments: str) -> None:
        run_uv(self.log, "pip", "install", "--target", site, *self._options, *arguments)


def _installed(path: str, site: Path, scripts: Path, prefix: Path) -> Path:
    if not path.startswith(DATA):
        return site / path
    scheme, _, rest = path.removeprefix(DATA).partition("/")
    return (scripts if scheme == "scripts" else prefix) / rest


def _clean_env(folder: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_LOADER_VARIABLES)}
    # A pair in two prefixes may write to the user's cache, where a trial must leave nothing.
    cache_variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    return env | {"PYTHONNOUSERSITE": "1", cache_variable: str(folder / _CACHE)}


def _as_requirement(wheel: StoredWheel, scratch: Path) -> str:
    """Name a wheel file by its URL. In a plain path, installers take `#` for a fragment and `;` for a marker."""
    path = wheel.path.absolute()
    plain_name = wheel.with_variant("").filename
    if path.name != plain_name:
        # They also read the tags from the file's name, to which a browser may have added " (1)". A variant's label
        # is left out too: this machine need not have its GPU.
        path = link_or_copy(path, new_folder(scratch) / plain_name)
    return f"{wheel.name} @ {path.as_uri()}"


def _pip_install(wheel: StoredWheel, target: Path, log: Log) -> None:
    """Install with the pip of our own Python, which is told to take the wheel whatever Python that is for."""
    tag = min(wheel.tags, key=str)
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir", "install"]
    options = ["--no-deps", "--no-index", "--no-compile", "--ignore-requires-python", "--target", str(target)]
    claimed = ["--implementation", tag.interpreter[:2], "--python-version", tag.interpreter[2:]]
    claimed += ["--abi", tag.abi, "--platform", tag.platform]
    log.run([*pip, *options, *claimed, _as_requirement(wheel, target.parent)], target.parent, os.environ)
