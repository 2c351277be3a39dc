"""All that can change a build's output, and what differs between two builds."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import msgspec

from orchestrator.base import records

# Published native wheels hold hashes of these two words, so they cannot change.
NAME_ONLY = "shared"
"""Stands for the fingerprint of a file whose contents do not count."""
ABSENT = "absent"
EXECUTABLE = "executable"
"""The same as NAME_ONLY, for a file with an execute bit. A size may follow either."""
_NAMED = 5


class Inputs(msgspec.Struct, frozen=True, dict=True):
    facts: dict[str, str]
    """Hashes of all but the source files, each under a name for the user: the recipe, CFLAGS, the compiler."""
    files: dict[str, str]
    """A fingerprint by path."""

    @cached_property
    def key(self) -> str:
        return records.digest(self.facts, self.files)

    def with_facts(self, facts: Mapping[str, str]) -> "Inputs":
        return Inputs({**self.facts, **facts}, self.files)

    def counts_contents_of(self, path: str) -> bool:
        return not self.files.get(path, NAME_ONLY).startswith((NAME_ONLY, EXECUTABLE))

    def changes_since(self, earlier: "Inputs") -> list[str]:
        return differences(earlier.facts, self.facts) + differences(earlier.files, self.files)


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    phrases = []
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        if name not in before:
            phrases.append(f"{name} was added")
        elif name not in after:
            phrases.append(f"{name} was removed")
        else:
            phrases.append(f"{name} changed")
    return phrases


def summary_of(changes: Sequence[str]) -> str:
    more = f", and {len(changes) - _NAMED} more" if len(changes) > _NAMED else ""
    return ", ".join(changes[:_NAMED]) + more
