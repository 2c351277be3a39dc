"""Where a wheel set can be run: in a virtual environment here, or through a runner such as Wine or qemu."""

import os
import platform as host
import sys
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from orchestrator.system.process import Log, with_path
from orchestrator.toolchain.environments import Environment, uv
from orchestrator.toolchain.interpreters import Interpreter
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.platforms import Platform

_LOADER_VARIABLES = ("LD_", "DYLD_", "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX")
SECOND_PREFIX = "second-prefix"


class Target(Protocol):
    python: list[str]
    site: Path
    env: dict[str, str]

    def install(self, wheels: Sequence[StoredWheel], requirements: list[str]) -> None: ...
    def add_second_prefix(self, native: StoredWheel) -> None: ...


def host_platform() -> Platform:
    machine = host.machine().lower()
    arch = {"amd64": "x86_64", "arm64": "aarch64", "x86": "i686"}.get(machine, machine)
    if sys.platform == "linux":
        return Platform("linux", (arch,), host.libc_ver()[0] != "glibc")
    return Platform("windows" if sys.platform == "win32" else "macos", (arch,))


def runner_for(wheel: Wheel, runners: Mapping[str, Sequence[str]]) -> list[str] | None:
    matching = (
        command for glob, command in runners.items() if any(fnmatchcase(tag, glob) for tag in wheel.platform_tags)
    )
    return list(next(matching, ())) or None


def wheel_python(wheel: Wheel) -> str | None:
    """The one Python version that the wheel is for, if there is only one."""
    for python, abi in sorted(wheel.interpreters):
        if python[:2] in ("cp", "pp") and abi != "abi3":
            return f"{'pypy' * (python[0] == 'p')}{python[2]}.{python[3:]}{'t' * abi.endswith('t')}"
    return None


def _clean_env() -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith(_LOADER_VARIABLES)}
    return env | {"PYTHONNOUSERSITE": "1"}


class LocalTarget:
    """uv fills the first prefix and pip the second, so both installers are tried."""

    def __init__(self, folder: Path, interpreter: Interpreter, log: Log) -> None:
        self._folder = folder
        self._environment = Environment(folder / "environment", interpreter, log)
        self._environment.create()
        self.python = [str(self._environment.python)]
        self.site = self._environment.site_packages
        self.env = with_path(_clean_env(), self._environment.python.parent)

    def install(self, wheels: Sequence[StoredWheel], requirements: list[str]) -> None:
        self._environment.install(requirements)
        self._environment.install_files(wheels)

    def add_second_prefix(self, native: StoredWheel) -> None:
        log, second = self._environment.log, self._folder / SECOND_PREFIX
        uv(log, self._folder, "pip", "uninstall", "--python", self._environment.python, native.name)
        pip: list[str | Path] = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "install"]
        log.run(
            [*pip, "--no-deps", "--no-index", "--no-compile", "--target", second, native.path.absolute()],
            self._folder,
            os.environ,
        )
        (self.site / "second-prefix.pth").write_text(
            f"import sys; sys.path.append({str(second)!a})\n", encoding="ascii"
        )


class ForeignTarget:
    """Folders on PYTHONPATH, named relative to the working folder so that an emulator reads them too."""

    def __init__(self, folder: Path, runner: list[str], model: Wheel, python_version: str | None, log: Log) -> None:
        platform = model.platform
        assert platform
        self._folder, self._log = folder, log
        self.python = runner
        self.site = folder / "first-prefix"
        separator = ";" if platform.system == "windows" else ":"
        self.env = _clean_env() | {"PYTHONPATH": separator.join([self.site.name, SECOND_PREFIX])}
        system = {"windows": "pc-windows-msvc", "macos": "apple-darwin", "linux": "manylinux_2_40"}[platform.system]
        triple = f"{platform.archs[0]}-{'unknown-linux-musl' if platform.musl else system}"
        self._options = ["--python", sys.executable, "--python-platform", triple]
        self._options += ["--python-version", python_version] if python_version else []

    def install(self, wheels: Sequence[StoredWheel], requirements: list[str]) -> None:
        if requirements:
            self._uv(self.site, "--only-binary", ":all:", "--", *requirements)
        self._uv(self.site, "--no-deps", "--no-cache", *(wheel.path.absolute() for wheel in wheels))

    def add_second_prefix(self, native: StoredWheel) -> None:
        assert native.manifest
        (self._folder / SECOND_PREFIX).mkdir(exist_ok=True)
        for name in (native.manifest.package, f"{native.stem}.dist-info"):
            (self.site / name).rename(self._folder / SECOND_PREFIX / name)

    def _uv(self, target: Path, *arguments: str | Path) -> None:
        uv(self._log, self._folder, "pip", "install", "--target", target, *self._options, *arguments)
