"""What wheels have to pass before they are delivered, and remembering what has passed or been read already."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.audit.verify.depth import Depth
from orchestrator.audit.verify.running import InstallTest
from orchestrator.base import records
from orchestrator.base.files import sha256_of, write_whole
from orchestrator.base.version import VERSION
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.wheels.model import StoredWheel, by_path
from orchestrator.formats.wheels.read import read_wheel
from orchestrator.host.cache import Store
from orchestrator.split.finish.shipment import Built, Outcome, Shipment

# Remembering which wheels have passed, so that the same bytes are not judged twice.

# Verdicts of earlier formats were given by weaker checks.
_VERDICT_FORMAT = 3


@dataclass(frozen=True)
class Verdicts:
    store: Store
    project_tests: object = None
    """Identifies the project's own tests, where the recipe's commands run those."""
    judge_again: bool = False
    """Earlier verdicts are replaced, and not believed."""

    def recall(self, shipment: Shipment, test: InstallTest | None) -> Outcome | None:
        """Return what was found when these very wheels passed this test, or a deeper one."""
        if self.judge_again or shipment.made:
            return None
        depths: list[Depth] = ["full", test.depth] if test else ["none"]
        verdicts = (self.store.get("verify", self._key(shipment, test, depth), Outcome) for depth in depths)
        return next(filter(None, verdicts), None)

    def remember(self, shipment: Shipment, test: InstallTest | None, outcome: Outcome) -> None:
        # Wheels that were made just now have no hash yet.
        if not shipment.made:
            key = self._key(shipment, test, test.depth if test else "none")
            self.store.put("verify", key, shipment.built[-1].path.name, outcome)

    def _key(self, shipment: Shipment, test: InstallTest | None, depth: Depth) -> str:
        wheels = [_identity(built) for built in shipment.built] + [sha256_of(wheel.path) for wheel in shipment.beside]
        pythons = [(python.tag, python.version) for python in test.interpreters] if test else []
        recipe = shipment.recipe
        tests = self.project_tests if depth == "full" else None
        return records.digest(
            wheels,
            pythons,
            recipe.verify,
            recipe.accepted,
            recipe.split.max_size,
            depth,
            tests,
            VERSION,
            _VERDICT_FORMAT,
        )


def _identity(built: Built) -> str:
    """An edit that no build reads changes the hash of the source in a thin wheel, and nothing that could fail."""
    wheel, manifest = built.wheel, built.wheel.manifest
    if built.origin == "given" or manifest is None or manifest.built_from is None:
        return built.sha256
    files = sorted((file.path, file.digest, file.mode) for file in (*wheel.files.values(), *wheel.info.values()))
    return records.digest(wheel.filename, files, wheel.metadata.to_bytes(), manifest.updated(built_from=None))


# Remembering what a built wheel's binaries say, so that an edit of Python code does not inflate them all again.

_BINARIES_FORMAT = 2


class _Remembered(msgspec.Struct):
    key: str
    binaries: dict[str, Binary]


@dataclass(frozen=True)
class KnownBinaries:
    """Only for wheels that we wrote ourselves, whose RECORD is exact. It keeps the last reading of each project."""

    folder: Path

    def read(self, wheel: StoredWheel, scratch: Path) -> StoredWheel:
        """Return the wheel with its binaries. They serve the checks, and lack the tables that a repair needs."""
        memory, key = self.folder / wheel.key, _key(wheel)
        known = _loaded(memory)
        if known and known.key == key:
            files = (file._replace(binary=known.binaries.get(path)) for path, file in wheel.files.items())
            return replace(wheel, files=by_path(files))
        wheel = read_wheel(wheel.path, scratch)
        if wheel.faults or wheel.damaged_files:
            return wheel
        binaries = {path: replace(file.binary, elf_tables=None) for path, file in wheel.files.items() if file.binary}
        write_whole(memory, msgspec.msgpack.encode(_Remembered(key, binaries), enc_hook=_as_list))
        return wheel


def _key(wheel: StoredWheel) -> str:
    others = sorted((path, file.digest, file.mode) for path, file in wheel.files.items() if not path.endswith(".py"))
    return records.digest(others, VERSION, _BINARIES_FORMAT)


def _loaded(memory: Path) -> _Remembered | None:
    try:
        return msgspec.msgpack.decode(memory.read_bytes(), type=_Remembered, dec_hook=_from_list)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _as_list(value: range | Callable[[], list[str]]) -> list[int] | list[str]:
    """msgspec knows neither a range nor the function that lists a binary's exports."""
    return [value.start, value.stop] if isinstance(value, range) else list(value())


def _from_list(kind: type, items: list[Any]) -> object:
    return range(*items) if kind is range else lambda: items


# What wheels have to pass before they are delivered.


@dataclass(frozen=True)
class Standard:
    """How strictly wheels are judged. The static checks always run."""

    test: InstallTest | None = None
    """None for the static checks alone."""
    for_pypi: bool = False
    verdicts: Verdicts | None = None
    """Where passes are remembered, if anywhere."""
    known_binaries: KnownBinaries | None = None
    """Where readings of built wheels are remembered, if anywhere."""
