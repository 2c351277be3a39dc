"""Virtual environments, made with uv."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.base import records
from orchestrator.base.files import remove
from orchestrator.base.process import Log
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.metadata import parse_record, parse_requirement
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.packages import start_files
from orchestrator.host.interpreters import Interpreter, python_in
from orchestrator.host.uv import run_uv

_SITE_PACKAGES = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"


def other_requirements(lines: Iterable[str], wheels: Sequence[Wheel], names: Iterable[str] = ()) -> list[str]:
    """Leave out extras, and `wheels` and `names`: those are installed by file, and may be a stranger's on an index."""
    own = {wheel.key for wheel in wheels} | {canonicalize_name(name) for name in names}
    for wheel in wheels:
        if wheel.manifest and wheel.manifest.phase_name:
            own.add(canonicalize_name(wheel.manifest.phase_name))

    def is_wanted(line: str) -> bool:
        requirement = parse_requirement(line)
        if requirement is None or canonicalize_name(requirement.name) in own:
            return False
        return "extra ==" not in str(requirement.marker)

    return list(filter(is_wanted, lines))


def requirements_of(wheels: Sequence[Wheel]) -> list[str]:
    lines = [line for wheel in wheels for line in wheel.metadata.get_all("Requires-Dist")]
    return other_requirements(lines, wheels)


@dataclass(frozen=True)
class Environment:
    path: Path
    interpreter: Interpreter
    log: Log
    source: Path | None = None
    """The project whose uv settings apply."""

    @property
    def python(self) -> Path:
        return python_in(self.path)

    @property
    def site_packages(self) -> Path:
        return next(self.path.glob(_SITE_PACKAGES))

    def create(self) -> None:
        remove(self.path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        run_uv(self.log, "venv", "--no-project", "--python", self.interpreter.executable, self.path.absolute())

    def ensure(self, requirements: list[str], settings: str, *, isolated: bool, afresh: bool) -> None:
        """Make the environment, unless it was finished before with the same requirements, and settings for them."""
        stamp = self.path / "split-build.json"
        wanted = records.digest(self.interpreter.executable, self.interpreter.version, isolated, requirements, settings)
        if records.load(stamp, str) == wanted and self.python.exists() and not afresh:
            return
        last = self.path.with_name(f"{self.path.name}-last")
        remove(last)
        if self.path.exists():
            self.path.rename(last)
        self.create()
        if not isolated:
            # Layered over the user's environment, so that installing the native wheel does not change theirs.
            calls = "".join(f"    site.addsitedir({folder!a})\n" for folder in self.interpreter.site_folders)
            run_at_start(self.site_packages, "_split_build_layers", f"def start():\n    import site\n{calls}")
        self.install(requirements)
        _take_bytecode(last, self.path)
        remove(last)
        records.save(stamp, wanted)

    def install(self, requirements: Iterable[str]) -> None:
        install_requirements(self.log, self.python, requirements, self.source)

    def install_files(self, wheels: Iterable[StoredWheel]) -> None:
        install_files(self.log, self.python, wheels)


def _take_bytecode(old: Path, new: Path) -> None:
    """Spare a backend compiling itself again. uv links a module from its cache, so the same file has the same text."""
    for bytecode in old.glob(f"{_SITE_PACKAGES}/**/__pycache__/*.pyc"):
        module = bytecode.parent.with_name(f"{bytecode.name.partition('.')[0]}.py").relative_to(old)
        with suppress(OSError):
            if (old / module).samefile(new / module):
                target = new / bytecode.relative_to(old)
                target.parent.mkdir(exist_ok=True)
                bytecode.rename(target)


def install_files(log: Log, python: Path, wheels: Iterable[StoredWheel]) -> None:
    # In a plain path, uv takes # for the start of a fragment and ; for the start of a marker.
    sources = [f"{wheel.name} @ {wheel.path.absolute().as_uri()}" for wheel in wheels]
    # Without the cache: every build is a new file, and would stay in it for ever.
    options = ["--no-deps", "--no-cache", "--reinstall"]
    run_uv(log, "pip", "install", "--python", python, *options, *sources)


def run_at_start(site: Path, module: str, code: str) -> None:
    """Put a module into `site`, whose `start()` Python then calls whenever it starts."""
    for file in (WheelFile.of(f"{module}.py", code), *start_files(module)):
        (site / file.path).write_bytes(file.read())


def install_requirements(log: Log, python: Path, requirements: Iterable[str], source: Path | None) -> None:
    """Install from the user's indexes. `source` is the project whose uv settings apply."""
    if wanted := sorted(set(requirements)):
        run_uv(log, "pip", "install", "--python", python, "--", *wanted, source=source)


def is_installed(wheel: Wheel, site_folders: Iterable[str | Path]) -> bool:
    """Whether exactly these files were installed, and are still there."""
    for folder in map(Path, site_folders):
        record = folder / f"{wheel.stem}.dist-info" / "RECORD"
        if record.is_file():
            listed = parse_record(record.read_bytes())
            return all(
                path in listed and listed[path].digest == file.digest and (folder / path).exists()
                for path, file in wheel.files.items()
            )
    return False
