"""Remembering what a built wheel's binaries say, so that an edit of Python code does not inflate them all again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from orchestrator.binaries.model import Binary
from orchestrator.system import records
from orchestrator.system.files import write_whole
from orchestrator.system.version import VERSION
from orchestrator.wheels.model import StoredWheel, by_path
from orchestrator.wheels.read import read_wheel

_FORMAT = 1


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
        if wheel.faults or any(file.damage for file in wheel.files.values()):
            return wheel
        binaries = {path: replace(file.binary, elf_tables=None) for path, file in wheel.files.items() if file.binary}
        write_whole(memory, msgspec.msgpack.encode(_Remembered(key, binaries), enc_hook=_as_list))
        return wheel


def _key(wheel: StoredWheel) -> str:
    others = sorted((path, file.digest, file.mode) for path, file in wheel.files.items() if not path.endswith(".py"))
    return records.digest(others, VERSION, _FORMAT)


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
