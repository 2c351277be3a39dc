"""What a build used from outside its source: the system's headers, libraries and programs."""

import glob
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from orchestrator.inputs.hashing import hash_files
from orchestrator.system import records
from orchestrator.wheels.packages import is_header

_ABSENT = ""


class SystemState(msgspec.Struct, frozen=True):
    """Only a build can tell what it uses, so this is stored with its result and checked before that is reused."""

    files: dict[str, str] = {}
    """A hash by absolute path. A folder's is of its headers' names, and a path that was tried in vain has none."""
    programs: dict[str, str] = {}
    """A hash of the program that each name finds on PATH."""
    variables: dict[str, str] = {}
    """Hashes of variables that are in no key, and that the project's scripts name."""


@dataclass(frozen=True)
class SystemProbe:
    """Looks at this machine, as a build with the variables `env` would find it."""

    env: Mapping[str, str]
    memory_path: Path

    def state_of(self, files: Collection[str], programs: Collection[str], variables: Collection[str]) -> SystemState:
        places = {name: shutil.which(name, path=self.env.get("PATH")) or _ABSENT for name in programs}
        hashes = self._hashes({*files, *places.values()})
        return SystemState(
            files={path: hashes[path] for path in files},
            programs={name: hashes[place] for name, place in places.items()},
            variables={name: records.digest(self.env.get(name)) for name in variables},
        )

    def changes_in(self, then: SystemState) -> list[str]:
        """Return a phrase for each thing that is no longer as it was."""
        now = self.state_of(then.files, then.programs, then.variables)
        changed = [path for path in then.files if then.files[path] != now.files[path]]
        changed += [f"the program {name}" for name in then.programs if then.programs[name] != now.programs[name]]
        changed += [name for name in then.variables if then.variables[name] != now.variables[name]]
        return [f"{name} changed" for name in changed]

    def _hashes(self, paths: Iterable[str]) -> dict[str, str]:
        hashes = {}
        statuses = {}
        for path in paths:
            hashes[path] = _ABSENT
            if not os.access(path, os.R_OK):
                continue
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                hashes[path] = records.digest(_header_names(path))
            elif stat.S_ISREG(status.st_mode):
                statuses[path] = status
        return hashes | hash_files(Path(), statuses, self.memory_path)


def _header_names(folder: str) -> list[str]:
    """Return names such as zlib.h and openssl/ssl.h."""
    names = [*glob.glob("*", root_dir=folder), *glob.glob("*/*", root_dir=folder)]
    return sorted(filter(is_header, names))


def changed_since(paths: Iterable[str], time_ns: int) -> list[str]:
    """Return the files that were written at or after a time. Package managers set back all times but this one."""
    return [path for path in paths if os.path.isfile(path) and os.stat(path).st_ctime_ns >= time_ns]
