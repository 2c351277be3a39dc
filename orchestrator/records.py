"""Small JSON files of our own state. One that cannot be read counts as absent, which costs only time."""

import hashlib
import json
from pathlib import Path
from typing import TypeVar

import msgspec

from orchestrator.files import write_whole

T = TypeVar("T")


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (FileNotFoundError, ValueError, msgspec.ValidationError):
        return None


def save(path: Path, record: object) -> None:
    write_whole(path, _encode(record))


def digest(*parts: object) -> str:
    return hashlib.sha256(_encode(parts)).hexdigest()


def _encode(value: object) -> bytes:
    # The standard encoder, because it can write a file name that is not UTF-8.
    return json.dumps(msgspec.to_builtins(value), sort_keys=True).encode()
