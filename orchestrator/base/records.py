"""Small JSON files of our own state. One that cannot be read counts as absent, which costs only time."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from orchestrator.base.files import write_whole

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    schema: int = 1


def schema_of(data: bytes) -> int:
    """Read only the version of a stored JSON file, whose other fields a newer release may have changed.

    Raise msgspec.DecodeError if `data` is not a JSON object.
    """
    return msgspec.json.decode(data, type=_Versioned).schema


def load(path: Path, form: type[T]) -> T | None:
    try:
        return decode(path.read_bytes(), form)
    except FileNotFoundError:
        return None


def save(path: Path, record: object) -> None:
    write_whole(path, encode(record))


def digest(*parts: object) -> str:
    return hashlib.sha256(encode(parts)).hexdigest()


# Both need the standard library's JSON, because msgspec's refuses a file name that is not UTF-8.


def encode(value: object) -> bytes:
    return json.dumps(msgspec.to_builtins(value), sort_keys=True).encode()


def decode(data: bytes | str, form: type[T]) -> T | None:
    try:
        with suppress(msgspec.DecodeError):
            # Four times as fast, which shows on the records of a large tree.
            return msgspec.json.decode(data, type=form)
        return msgspec.convert(json.loads(data), form)
    except (ValueError, msgspec.ValidationError):
        return None
