"""What the steps of one repair hand to each other: the job, and each change as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import needed_names
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, join
from orchestrator.formats.wheels.platforms import Platform
from orchestrator.recipe.globs import any_of
from orchestrator.recipe.model import External, Recipe


@dataclass(frozen=True)
class RepairJob:
    recipe: Recipe
    scratch: Path

    def external(self, name: str) -> External | None:
        """Return the recipe's rule for a needed library that must not be bundled, if it has one."""
        rules = self.recipe.repair.external
        return next((rule for rule in rules if any_of(rule.libraries)(base_name(name))), None)

    def external_folders(self, names: list[str]) -> list[str]:
        """Return the folders under site-packages in which the recipe says that these libraries lie."""
        rules = [self.external(name) for name in names]
        return [rule.folder.strip("/") for rule in rules if rule and rule.folder]


# A change to one binary, as data.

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


# What a bundling tool is asked to do.


@dataclass(frozen=True, kw_only=True)
class Bundling:
    wheel: Wheel
    platform: Platform
    carrier: Path
    """A small wheel that holds only the binaries which need outside libraries."""
    out: Path
    folder: str
    """Where the libraries go, under site-packages."""
    exclude: Sequence[str]
    """Globs of the libraries that must not be bundled."""
    search: Sequence[str]
    """Further folders in which to look for them."""


# Where one file goes when the bindings are relocated.


class Placement(NamedTuple):
    path: str
    """In the bindings wheel."""
    stub: str | None = None
    """The .py file of the native wheel that loads it, if it is a module that Python does not find by itself."""
    has_forwarder: bool = False
    """Whether the native wheel has a forwarder at its old path."""
    is_found: bool = False
    """Whether the finder that its package starts serves it, so that it loads without its stub."""


def module_key(path: str) -> str:
    """Return a module's path without its suffix, which is the same for every Python."""
    return join(folder_of(path), base_name(path).partition(".")[0])
