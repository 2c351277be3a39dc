"""Virtual environments, made with uv."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from orchestrator.errors import BuildError
from orchestrator.system import records
from orchestrator.system.files import remove
from orchestrator.system.process import CommandError, Log
from orchestrator.toolchain.interpreters import Interpreter, python_in
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.record import parse_record


def uv(log: Log, cwd: Path, *arguments: str | Path) -> None:
    try:
        log.run([find_uv_bin(), "--no-progress", *arguments], cwd, os.environ)
    except CommandError as error:
        hint = "uv installs requirements; UV_INDEX_URL, UV_FIND_LINKS and UV_OFFLINE tell it from where."
        raise BuildError(f"Installing failed:\n{error.output.strip()}", hint, log.path) from error


def other_requirements(lines: Iterable[str], wheels: Sequence[Wheel], names: Iterable[str] = ()) -> list[str]:
    """Without those on `wheels`, which are installed by file: their names may be a stranger's on an index."""
    own = {*(wheel.key for wheel in wheels), *map(canonicalize_name, names)}
    own |= {
        canonicalize_name(wheel.manifest.phase_name) for wheel in wheels if wheel.manifest and wheel.manifest.phase_name
    }
    return [
        line
        for line in lines
        if (parsed := parse_requirement(line)) and canonicalize_name(parsed.name) not in own
        if "extra ==" not in str(parsed.marker)
    ]


def requirements_of(wheels: Sequence[Wheel]) -> list[str]:
    return other_requirements((line for wheel in wheels for line in wheel.metadata.get_all("Requires-Dist")), wheels)


@dataclass(frozen=True)
class Environment:
    path: Path
    interpreter: Interpreter
    log: Log

    @property
    def python(self) -> Path:
        return python_in(self.path)

    @property
    def site_packages(self) -> Path:
        return (
            self.path / "Lib/site-packages" if sys.platform == "win32" else next(self.path.glob("lib/*/site-packages"))
        )

    def create(self) -> None:
        remove(self.path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        uv(self.log, self.path.parent, "venv", "--no-project", "--python", self.interpreter.executable, self.path)

    def ensure(self, isolated: bool, requirements: list[str], afresh: bool) -> None:
        """Reuse the environment if it was finished with the same requirements."""
        stamp = self.path / "split-build.json"
        wanted = records.digest(self.interpreter.executable, self.interpreter.version, isolated, requirements)
        if records.load(stamp, str) == wanted and self.python.exists() and not afresh:
            return
        self.create()
        if not isolated:
            # Layered over the user's environment, so that installing the native wheel does not change theirs.
            lines = (f"import site; site.addsitedir({folder!a})\n" for folder in self.interpreter.site_folders)
            (self.site_packages / "split-build.pth").write_text("".join(lines), encoding="ascii")
        self.install(requirements)
        records.save(stamp, wanted)

    def install(self, requirements: Iterable[str]) -> None:
        if wanted := sorted(requirements):
            uv(self.log, self.path, "pip", "install", "--python", self.python, "--", *wanted)

    def install_files(self, wheels: Iterable[StoredWheel]) -> None:
        install_files(self.log, self.python, wheels)


def install_files(log: Log, python: Path, wheels: Iterable[StoredWheel]) -> None:
    # Without the cache: every build is a new file, and would stay in it for ever.
    paths = [wheel.path.absolute() for wheel in wheels]
    uv(log, python.parent, "pip", "install", "--python", python, "--no-deps", "--no-cache", "--reinstall", *paths)


def is_installed(wheel: Wheel, site_folders: Iterable[str | Path]) -> bool:
    """Whether exactly these files were installed, and are still there."""
    for folder in map(Path, site_folders):
        record = folder / f"{wheel.stem}.dist-info" / "RECORD"
        if record.is_file():
            listed = parse_record(record.read_bytes())
            return all(
                path in listed and listed[path].digest == member.digest and (folder / path).exists()
                for path, member in wheel.files.items()
            )
    return False
