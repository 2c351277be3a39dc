"""RECORD: the list of a wheel's files with their hashes."""

import base64
import csv
import hashlib
import io
from collections.abc import Mapping
from typing import NamedTuple


class RecordRow(NamedTuple):
    """A file's hash and size, as RECORD spells them. Either may be empty."""

    digest: str
    size: str


def encode_digest(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def digest_of(data: bytes) -> str:
    return encode_digest("sha256", hashlib.sha256(data).digest())


def parse_record(data: bytes) -> dict[str, RecordRow]:
    """Map each file to its row. Raise csv.Error or ValueError if `data` is no RECORD."""
    text = io.StringIO(data.decode("utf-8-sig"), newline="")
    rows = csv.reader(filter(str.strip, text))
    # Some tools on Windows write backslashes, and some pad the hash.
    return {path.replace("\\", "/"): RecordRow(digest.rstrip("="), size) for path, digest, size in rows}


def format_record(rows: Mapping[str, RecordRow]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([path, *row] for path, row in rows.items())
    return text.getvalue().encode()
