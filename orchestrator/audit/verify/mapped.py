"""Whether a process took its libraries from the wheels. A copy from elsewhere would hide a broken search path."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.audit.linkage.system import is_system_library
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name, is_library_name
from orchestrator.formats.wheels.model import Wheel

_VIEWS = "/split-build-views/"
"""Across prefixes, the loader of relocated bindings joins both wheels' files here, as links or as copies."""
_ENDS_IN_VERSION = re.compile(r"\.so\.(.*\.)?\d+$")


class ForeignCopy(NamedTuple):
    """A file that was mapped in place of one of the wheels' libraries."""

    path: str
    library: str
    owner: Wheel


class OwnLibraries:
    """The wheels' libraries, and where they were installed. Windows ignores case, so all is held in lower case."""

    def __init__(self, homes: Mapping[Wheel, str]) -> None:
        """`homes` has each wheel's site-packages, spelled as the probe spells paths."""
        self._prefixes = tuple(f"{home.lower()}/" for home in homes.values())
        self._owners: dict[str, Wheel] = {}
        self._paths: set[str] = set()
        for wheel, home in homes.items():
            for path, binary in wheel.binaries.items():
                name = base_name(path).lower()
                if _must_be_ours(name, binary):
                    self._owners[name] = wheel
                    self._paths.add(f"{home}/{path}".lower())

    def foreign_copies(self, mapped: Sequence[str]) -> Iterator[ForeignCopy]:
        served = {base_name(path).lower() for path in mapped if path.lower() in self._paths or _VIEWS in path}
        for path in mapped:
            # Another installed package may have a library of the same name.
            if path.lower().startswith(self._prefixes) or _VIEWS in path:
                continue
            names = list(_names_asked_for(base_name(path).lower()))
            name = next(filter(self._owners.__contains__, names), None)
            if name and name not in served and not _is_from_system(names, self._owners[name]):
                yield ForeignCopy(path, name, self._owners[name])


def _names_asked_for(file_name: str) -> Iterator[str]:
    """The system's file may have a longer version in its name than the SONAME that was asked for."""
    yield file_name
    while _ENDS_IN_VERSION.search(file_name):
        file_name = file_name.rpartition(".")[0]
        yield file_name


def _is_from_system(names: Sequence[str], wheel: Wheel) -> bool:
    # Python, or another package, may rightly have loaded the system's zlib or C++ runtime first.
    platform = wheel.platform
    return platform is not None and any(is_system_library(name, platform) for name in names)


def _must_be_ours(name: str, binary: Binary) -> bool:
    # A forwarder has the real library's name and none of its code, so mapping it proves nothing.
    if binary.extension or binary.is_forwarder or not is_library_name(name):
        return False
    # Another package may bring Microsoft's C++ runtime too.
    return not name.startswith(("vcruntime", "msvcp"))
