"""RECORD: the list of a wheel's files with their hashes."""

import base64
import csv
import hashlib
import io
from collections.abc import Iterable


def encode_digest(algorithm: str, digest: bytes) -> str:
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def digest_of(data: bytes) -> str:
    return encode_digest("sha256", hashlib.sha256(data).digest())


def parse_record(data: bytes) -> dict[str, tuple[str, str]]:
    """Map each file to its hash and size, as written."""
    rows = csv.reader(line for line in io.StringIO(data.decode("utf-8-sig"), newline="") if line.strip())
    # Some tools on Windows write backslashes.
    return {path.replace("\\", "/"): (digest.rstrip("="), size) for path, digest, size in rows}


def format_record(rows: Iterable[tuple[str, str, int | str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
