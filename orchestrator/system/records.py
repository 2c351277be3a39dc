"""Small JSON files of our own state. One that cannot be read counts as absent, which costs only time."""

import hashlib
import json
from pathlib import Path
from typing import TypeVar

import msgspec

from orchestrator.system.files import write_whole

T = TypeVar("T")


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (FileNotFoundError, ValueError, msgspec.ValidationError):
        return None


class _Versioned(msgspec.Struct):
    schema: int = 1


def schema_of(data: bytes) -> int:
    """Read only the version of a stored JSON file, whose other fields a newer release may have changed.

    Raise msgspec.DecodeError if `data` is not a JSON object.
    """
    return msgspec.json.decode(data, type=_Versioned).schema


def save(path: Path, record: object) -> None:
    write_whole(path, _encode(record))


def digest(*parts: object) -> str:
    return hashlib.sha256(_encode(parts)).hexdigest()


def _encode(value: object) -> bytes:
    # The standard encoder, because it can write a file name that is not UTF-8.
    return json.dumps(msgspec.to_builtins(value), sort_keys=True).encode()
