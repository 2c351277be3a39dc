"""RECORD: the list of a wheel's files with their hashes."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable

from installer.records import parse_record_file


def encode_digest(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def digest_of(data: bytes) -> str:
    return encode_digest("sha256", hashlib.sha256(data).digest())


def parse_record(data: bytes) -> dict[str, tuple[str, str]]:
    """Map each file to its hash and size, as written."""
    lines = (line for line in io.StringIO(data.decode("utf-8-sig"), newline="") if line.strip())
    return {path: (digest.rstrip("="), size) for path, digest, size in parse_record_file(lines)}


def format_record(rows: Iterable[tuple[str, str, int | str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
