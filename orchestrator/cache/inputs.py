"""All that can change a build's output, and what differs between two builds."""

from collections.abc import Mapping

import msgspec

from orchestrator.system import records

_NAMED = 5


class Inputs(msgspec.Struct, frozen=True):
    facts: dict[str, str]
    """Hashes of all but the source files, each under a name for the user: the recipe, CFLAGS, the compiler."""
    files: dict[str, str]

    @property
    def key(self) -> str:
        return records.digest(self.facts, self.files)

    def changes_since(self, earlier: "Inputs") -> list[str]:
        return differences(earlier.facts, self.facts) + differences(earlier.files, self.files)


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return [
        f"{name} {'was added' if name not in before else 'was removed' if name not in after else 'changed'}"
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]


def summary_of(changes: list[str]) -> str:
    more = f", and {len(changes) - _NAMED} more" if len(changes) > _NAMED else ""
    return ", ".join(changes[:_NAMED]) + more


def source_marks(files: Mapping[str, str]) -> dict[str, str]:
    """What a published native wheel says about its sources: enough to compare, and not their names."""
    return {mark_of(path): mark_of(value) for path, value in files.items()}


def mark_of(text: str) -> str:
    return records.digest(text)[:10]
