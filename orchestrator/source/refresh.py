"""How much of an earlier build must go, so that the next one equals a build from nothing."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum

from orchestrator.source.snapshot import SourceFile

_COMPILE_UNIT = re.compile(r"\.(c|cc|cpp|cxx|c\+\+|cu|hip|m|mm|s|f|f90)$", re.I)
_NEVER_INCLUDED = re.compile(r"\.(py|pyi|md|rst)$", re.I)
_SCRIPT = re.compile(
    r"(^|/)(CMakeLists\.txt|CMake\w*Presets\.json|meson\.(build|options)|meson_options\.txt|(GNU)?[Mm]akefile)$"
    r"|\.(cmake|py|sh|bash|pl|toml|cfg|mk|ac|am|m4|wrap)$"
)


class Refresh(IntEnum):
    """Each level does all that the one before it does."""

    SOURCES = 0
    """Copy the edits in. The build tool sees them, and does the rest."""
    LINKS = 1
    """Also run every command again that is not a compiler's."""
    CONFIGURATION = 2
    """Also configure afresh. Only objects, and the generated files that they were compiled from, stay."""
    EVERYTHING = 3


@dataclass(frozen=True)
class SourceEdit:
    path: str
    before: SourceFile | None
    after: SourceFile | None

    @property
    def touches_a_link(self) -> bool:
        return any(file and file.kind == "link" for file in (self.before, self.after))

    @property
    def is_of_contents(self) -> bool:
        """Whether the file was there, still is, and has kept its mode."""
        return self.before is not None and self.after is not None and self.before.kind == self.after.kind

    @property
    def is_of_a_script(self) -> bool:
        is_executable = any(file and file.kind == "exec" for file in (self.before, self.after))
        return is_executable or _SCRIPT.search(self.path) is not None

    @property
    def may_change_an_include(self) -> bool:
        """Whether an `#include` that nobody edited may now lead to another file."""
        return (self.before is None or self.after is None) and not _NEVER_INCLUDED.search(self.path)


@dataclass(frozen=True)
class Roles:
    """What the recipe says about the source's files, for one phase."""

    is_inert: Callable[[str], bool]
    """The phase only copies the file, or does not use it."""
    is_python_only: Callable[[str], bool]


def is_compile_unit(path: str) -> bool:
    return _COMPILE_UNIT.search(path) is not None


def refresh_for(edit: SourceEdit, roles: Roles, tracked: Collection[str], configuring: Collection[str]) -> Refresh:
    """Decide for one edit. The build tool watches the `tracked` files, and configuring reads the others."""
    if edit.touches_a_link:
        # Build tools compare the time of a link's target, which may be older than the objects.
        return Refresh.EVERYTHING
    if edit.path in configuring:
        # What the old script generated would stay, and what the new one generates may hide a header.
        return Refresh.EVERYTHING if edit.is_of_a_script else Refresh.CONFIGURATION
    if edit.is_of_contents and (edit.path in tracked or roles.is_inert(edit.path)):
        return Refresh.SOURCES
    if edit.is_of_a_script and not (roles.is_python_only(edit.path) or roles.is_inert(edit.path)):
        return Refresh.EVERYTHING
    # A glob may find other files now, or something that the build tool does not know of reads this one.
    return Refresh.CONFIGURATION
