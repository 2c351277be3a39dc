"""A change to one binary, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.binaries.model import Binary
from orchestrator.wheels.links import needed_names

_SMALLEST_PAGE = 4096


@dataclass(frozen=True)
class Edit:
    search: tuple[str, ...] | None = None
    """The whole new search path. None leaves it as it is."""
    soname: str | None = None
    renames: Mapping[str, str] = field(default_factory=dict)
    """Needed names, and what to ask for instead."""

    def __bool__(self) -> bool:
        return self.search is not None or bool(self.soname or self.renames)

    def took_effect(self, before: Binary, after: Binary) -> bool:
        """Whether the edited file says what it should, and nothing else that a loader minds has changed."""
        wanted_search = before.search if self.search is None else self.search
        wanted_needs = {self.renames.get(name, name) for name in needed_names(before)}
        kept_its_kind_of_search = after.search_inherited == before.search_inherited or not after.search
        # patchelf can add a segment that no page size fits.
        can_be_mapped = (after.page_size or 0) >= min(before.page_size or 0, _SMALLEST_PAGE)
        return (
            set(after.search) == set(wanted_search)
            and after.soname == (self.soname or before.soname)
            and set(needed_names(after)) == wanted_needs
            and kept_its_kind_of_search
            and can_be_mapped
        )
