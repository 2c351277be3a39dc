"""A change to one binary, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.binaries.model import Binary
from orchestrator.wheels.links import needed_names


@dataclass(frozen=True)
class Edit:
    search: tuple[str, ...] | None = None
    soname: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.search is not None or bool(self.soname or self.renames)

    def took_effect(self, before: Binary, after: Binary) -> bool:
        needs = {self.renames.get(name, name) for name in needed_names(before)}
        return (
            {*after.search} == {*(before.search if self.search is None else self.search)}
            and after.soname == (self.soname or before.soname)
            and {*needed_names(after)} == needs
            and (after.search_inherited == before.search_inherited or not after.search)
            and min(after.page_size or 0, 1 << 16) >= min(before.page_size or 0, 1 << 12)
        )
