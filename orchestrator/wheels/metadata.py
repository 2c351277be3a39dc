"""Core metadata, edited so that every line we do not touch stays as it was."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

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
