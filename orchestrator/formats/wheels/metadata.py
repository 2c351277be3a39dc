"""Core metadata, edited so that every line we do not touch stays as it was, and RECORD."""

import base64
import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet


@dataclass(frozen=True)
class Metadata:
    headers: tuple[tuple[str, str], ...]
    body: str = ""

    @classmethod
    def parse(cls, data: bytes) -> "Metadata":
        text = data.decode("utf-8-sig", "surrogateescape")
        # As in an email, a blank line ends the headers, and a line that starts with a space goes on with one.
        head, *body = re.split(r"\r?\n\r?\n", text, maxsplit=1)
        headers = []
        for field in re.split(r"\r?\n(?![ \t])", head.rstrip("\r\n")):
            name, colon, value = field.partition(":")
            if colon:
                headers.append((name, value.lstrip(" \t")))
        return cls(tuple(headers), "".join(body))

    def to_bytes(self) -> bytes:
        text = "".join(f"{name}: {value}\n" for name, value in self.headers)
        if self.body:
            text += f"\n{self.body}"
        return text.encode("utf-8", "surrogateescape")

    def get_all(self, name: str) -> list[str]:
        return [value.strip() for key, value in self.headers if key.lower() == name.lower()]

    def get(self, name: str) -> str:
        return next(iter(self.get_all(name)), "")

    def with_field(self, name: str, values: Iterable[str]) -> "Metadata":
        """Replace every `name` line, in the place of the first."""
        values = list(values)
        if values == self.get_all(name):
            return self
        keys = [key.lower() for key, _ in self.headers]
        at = keys.index(name.lower()) if name.lower() in keys else len(keys)
        new = [(name, value) for value in values]
        later = [(key, value) for key, value in self.headers[at:] if key.lower() != name.lower()]
        return replace(self, headers=(*self.headers[:at], *new, *later))

    def admits_python(self, version: str) -> bool:
        try:
            return SpecifierSet(self.get("Requires-Python")).contains(version)
        except InvalidSpecifier:
            # Installers pass over one that they cannot read.
            return True

    def requirements(self) -> list[Requirement]:
        parsed = map(parse_requirement, self.get_all("Requires-Dist"))
        return [requirement for requirement in parsed if requirement]


def parse_requirement(line: str) -> Requirement | None:
    """None for the malformed lines that some old wheels have."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


# RECORD: the list of a wheel's files with their hashes.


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
