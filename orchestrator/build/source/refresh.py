"""How much of an earlier build must go, so that the next one equals a build from nothing."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from orchestrator.build.freshness.observation import Observation, Use
from orchestrator.build.source.snapshot import SourceFile
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.packages import is_header
from orchestrator.formats.wheels.paths import folder_of, folders_above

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
    version_file: str | None = None


@dataclass(frozen=True)
class Knowledge:
    """What is known of how the tree's earlier builds used the source."""

    tracked: Collection[str] = ()
    """The files whose edits the build tool notices."""
    configuring: Collection[str] = ()
    nested: Collection[str] = ()
    seen: Observation | None = None
    """None unless every build was traced."""

    @cached_property
    def embedded_names(self) -> set[str]:
        """The names of the files that went into objects, though no dependency file says so, as with `.incbin`."""
        uses = self.seen.uses if self.seen else {}
        in_objects = (path for path, use in uses.items() if use & (Use.COMPILED | Use.ASSEMBLED))
        return {base_name(path) for path in in_objects if path not in self.tracked and path not in self.nested}

    def has_looked_at(self, path: str) -> bool:
        if self.seen is None or path in self.seen.uses:
            return True
        places = [path, *folders_above(path)]
        looked = [place in self.seen.sought or place in self.seen.noticed for place in places]
        return any(looked) or any(folder_of(place) in self.seen.listed for place in places)


def is_compile_unit(path: str) -> bool:
    return _COMPILE_UNIT.search(path) is not None


def refresh_for(edit: SourceEdit, roles: Roles, known: Knowledge) -> Refresh:
    """Decide for one edit."""
    path = edit.path
    if edit.touches_a_link:
        # Build tools compare the time of a link's target, which may be older than the objects.
        return Refresh.EVERYTHING
    if path in known.configuring:
        # What the old script generated would stay, and what the new one generates may hide a header.
        return Refresh.EVERYTHING if edit.is_of_a_script else Refresh.CONFIGURATION
    if known.seen:
        return _refresh_by_use(edit, known.seen.use_of(path), roles, known)
    is_exempt = roles.is_python_only(path) or roles.is_inert(path)
    if edit.is_of_contents and (path in known.tracked or roles.is_inert(path)) and path not in known.nested:
        return Refresh.SOURCES
    # A glob may find other files now, and a new header may hide an old one.
    is_for_compilers = path in known.nested or (not edit.is_of_contents and (is_compile_unit(path) or is_header(path)))
    if is_exempt or is_for_compilers or path == roles.version_file:
        return Refresh.CONFIGURATION
    # Anything at all may have read it.
    return Refresh.EVERYTHING


def _refresh_by_use(edit: SourceEdit, use: Use, roles: Roles, known: Knowledge) -> Refresh:
    path = edit.path
    is_tracked = path in known.tracked
    if not use and (edit.is_of_contents or not known.has_looked_at(path)):
        return Refresh.SOURCES
    if base_name(path) in known.embedded_names or (Use.ASSEMBLED in use and not is_compile_unit(path)):
        return Refresh.EVERYTHING
    if (
        edit.is_of_a_script
        and use & (Use.BY_SCRIPT | Use.BY_CONFIGURING)
        and not is_tracked
        and path != roles.version_file
    ):
        return Refresh.EVERYTHING
    # A command may keep its result where we cannot tell, as a nested build does.
    if Use.BY_COMMAND in use and not is_tracked and path != roles.version_file:
        return Refresh.EVERYTHING
    is_used_outside_the_tool = use & (Use.BY_SCRIPT | Use.BY_CONFIGURING | Use.COMPILED_APART) or path in known.nested
    if edit.is_of_contents and not is_used_outside_the_tool and (is_tracked or roles.is_inert(path)):
        # The tool knows that some step depends on the file. A command that reads it as well may not have said so.
        has_other_readers = Use.BY_COMMAND in use and use & (Use.COMPILED | Use.BY_SEVERAL_COMMANDS)
        return Refresh.LINKS if has_other_readers else Refresh.SOURCES
    return Refresh.CONFIGURATION
