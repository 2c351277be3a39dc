"""Core metadata, edited so that every line we do not touch stays as it was."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from packaging.requirements import InvalidRequirement, Requirement


@dataclass(frozen=True)
class Metadata:
    headers: tuple[tuple[str, str], ...]
    body: str = ""

    @classmethod
    def parse(cls, data: bytes) -> "Metadata":
        head, *body = re.split(r"\r?\n\r?\n", data.decode("utf-8-sig", "surrogateescape"), maxsplit=1)
        fields = (field.partition(":") for field in re.split(r"\r?\n(?![ \t])", head.rstrip("\r\n")))
        return cls(tuple((name, value.lstrip(" \t")) for name, colon, value in fields if colon), "".join(body))

    def to_bytes(self) -> bytes:
        head = "".join(f"{name}: {value}\n" for name, value in self.headers)
        return (f"{head}\n{self.body}" if self.body else head).encode("utf-8", "surrogateescape")

    def get_all(self, name: str) -> list[str]:
        return [value.strip() for key, value in self.headers if key.lower() == name.lower()]

    def get(self, name: str) -> str:
        return next(iter(self.get_all(name)), "")

    def with_field(self, name: str, values: Iterable[str]) -> "Metadata":
        """Replace every `name` line, in the place of the first."""
        keys = [key.lower() for key, _ in self.headers]
        at = keys.index(name.lower()) if name.lower() in keys else len(keys)
        later = (header for header in self.headers[at:] if header[0].lower() != name.lower())
        return replace(self, headers=(*self.headers[:at], *((name, value) for value in values), *later))

    def requirements(self) -> list[Requirement]:
        return [parsed for line in self.get_all("Requires-Dist") if (parsed := parse_requirement(line))]


def parse_requirement(line: str) -> Requirement | None:
    """None for the malformed lines that some old wheels have."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None
