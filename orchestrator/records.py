"""Small JSON files of our own state. One that cannot be read counts as absent, which costs only time."""

import hashlib
from pathlib import Path
from typing import TypeVar

import msgspec

from orchestrator.files import write_whole

T = TypeVar("T")


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def save(path: Path, record: object) -> None:
    write_whole(path, msgspec.json.encode(record))


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()
