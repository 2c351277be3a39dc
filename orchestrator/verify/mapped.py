"""Whether a process took its libraries from the wheels. A copy from elsewhere would hide a broken search path."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name, is_library_name
from orchestrator.linkage.system import is_system_library
from orchestrator.wheels.model import Wheel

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
                if _must_be_ours(name, binary, wheel):
                    self._owners[name] = wheel
                    self._paths.add(f"{home}/{path}".lower())

    def foreign_copies(self, mapped: Sequence[str]) -> Iterator[ForeignCopy]:
        served = {base_name(path).lower() for path in mapped if path.lower() in self._paths or _VIEWS in path}
        for path in mapped:
            # Another installed package may have a library of the same name.
            if path.lower().startswith(self._prefixes) or _VIEWS in path:
                continue
            name = self._own_name(base_name(path).lower())
            if name in self._owners and name not in served:
                yield ForeignCopy(path, name, self._owners[name])

    def _own_name(self, name: str) -> str:
        # The system's file may have a longer version in its name than the SONAME that was asked for.
        while name not in self._owners and _ENDS_IN_VERSION.search(name):
            name = name.rpartition(".")[0]
        return name


def _must_be_ours(name: str, binary: Binary, wheel: Wheel) -> bool:
    # A forwarder has the real library's name and none of its code, so mapping it proves nothing.
    if binary.extension or binary.is_forwarder or not is_library_name(name):
        return False
    # Python, or another package, may rightly have loaded the system's zlib or C++ runtime first.
    if name.startswith(("vcruntime", "msvcp")):
        return False
    return not (wheel.platform and is_system_library(name, wheel.platform))
