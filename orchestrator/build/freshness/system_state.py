"""What a build used from outside its source: the system's headers, libraries and programs."""

import glob
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from orchestrator.base import records
from orchestrator.build.freshness.hashing import hash_files
from orchestrator.formats.wheels.packages import is_header

_ABSENT = ""


class SystemState(msgspec.Struct, frozen=True):
    """Only a build can tell what it uses, so this is stored with its result and checked before that is reused."""

    files: dict[str, str] = {}
    """A hash by absolute path. A folder's is of its headers' names, and a path that was tried in vain has none."""
    programs: dict[str, str] = {}
    """A hash of the place and the contents of the program that each name finds on PATH."""
    variables: dict[str, str] = {}
    """Hashes of variables that are in no key, and that the project's scripts name."""
    sought: dict[str, bool] = {}
    """Where compilers looked, and whether something was there."""
    noticed: dict[str, int | None] = {}
    """Where other programs looked, and the size of what was there. A name with no folder was looked for on PATH."""
    listings: dict[str, str] = {}
    """A hash of the names in each folder that was listed."""
    possible_programs: dict[str, str] = {}
    """For a build that was not traced, the programs in the user's own folders on PATH."""
    git: dict[str, str] = {}
    """A hash of each fact that the build asked git for."""

    def __or__(self, later: "SystemState") -> "SystemState":
        return SystemState(*(mine | theirs for mine, theirs in zip(astuple(self), astuple(later), strict=True)))

    @property
    def paths(self) -> list[str]:
        return [*self.files, *self.sought, *self.noticed, *self.listings]

    def as_now_in(self, folder: Path) -> "SystemState":
        """Take the present names in `folder` for those that the build saw. No file's contents are taken anew."""

        def inside(paths: Iterable[str]) -> list[str]:
            return [path for path in paths if f"{path}/".startswith(f"{folder}/")]

        noticed = {path: _size_at(path) for path in inside(self.noticed)}
        listings = {path: records.digest(_names_in(path)) for path in inside(self.listings)}
        return replace(self, noticed=self.noticed | noticed, listings=self.listings | listings)


@dataclass(frozen=True)
class SystemProbe:
    """Looks at this machine, as a build with the variables `env` would find it."""

    env: Mapping[str, str]
    memory_path: Path
    git_fact: Callable[[str], str]

    def state_of(self, files: Collection[str], programs: Collection[str], variables: Collection[str]) -> SystemState:
        places = {name: shutil.which(name, path=self.env.get("PATH")) or _ABSENT for name in programs}
        hashes = self._hashes({*files, *places.values()})
        return SystemState(
            files={path: hashes[path] for path in files},
            # Two releases of a tool may have the same script, which runs what lies beside it.
            programs={
                name: place and records.digest(os.path.realpath(place), hashes[place]) for name, place in places.items()
            },
            variables={name: records.digest(self.env.get(name)) for name in variables},
        )

    def state_of_places(
        self, sought: Iterable[str], noticed: Iterable[str], listed: Iterable[str], names: Iterable[str] = ()
    ) -> SystemState:
        return SystemState(
            sought={path: os.path.exists(path) for path in sought},
            noticed={place: self._size_of(place) for place in (*noticed, *names)},
            listings={folder: records.digest(_names_in(folder)) for folder in listed},
        )

    def _size_of(self, place: str) -> int | None:
        if os.path.isabs(place):
            return _size_at(place)
        return 0 if any(os.path.exists(f"{folder}/{place}") for folder in os.get_exec_path(self.env)) else None

    def changes_in(self, then: SystemState) -> list[str]:
        """Return a phrase for each thing that is no longer as it was."""
        now = self.state_of(then.files, [*then.programs, *then.possible_programs], then.variables)
        now |= self.state_of_places(then.sought, then.noticed, then.listings)
        # Another shell has another PATH, and most of these programs have no part in the build.
        still_there = {name: was for name, was in then.possible_programs.items() if now.programs[name] != _ABSENT}
        changed = _differing(then.files, now.files) + _differing(then.variables, now.variables)
        changed += [f"the program {name}" for name in _differing(then.programs | still_there, now.programs)]
        changed += [f"the folder {folder}" for folder in _differing(then.listings, now.listings)]
        changed += [f"git's {fact}" for fact, was in then.git.items() if was != self.git_fact(fact)]
        places = [*_differing(then.sought, now.sought), *_differing(then.noticed, now.noticed)]
        return [*(f"{name} changed" for name in changed), *(f"{place} {_fate(place, then, now)}" for place in places)]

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


def _differing(then: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return [name for name, was in then.items() if was != now[name]]


def _fate(place: str, then: SystemState, now: SystemState) -> str:
    was_there, is_there = (state.sought.get(place) or state.noticed.get(place) is not None for state in (then, now))
    if was_there == is_there:
        return "changed"
    return "was added" if is_there else "was removed"


def _size_at(path: str) -> int | None:
    """Return None if nothing is there, and 0 for a folder."""
    if os.path.isfile(path):
        return os.path.getsize(path)
    return 0 if os.path.exists(path) else None


def _names_in(folder: str) -> list[str]:
    return sorted(set(os.listdir(folder)) - {"__pycache__"}) if os.access(f"{folder}/", os.R_OK) else []


def _header_names(folder: str) -> list[str]:
    """Return names such as zlib.h and openssl/ssl.h."""
    names = [*glob.glob("*", root_dir=folder), *glob.glob("*/*", root_dir=folder)]
    return sorted(filter(is_header, names))


def changed_since(paths: Iterable[str], time_ns: int) -> list[str]:
    """Return the files that were written at or after a time."""
    statuses = {path: os.stat(path) for path in paths if os.path.isfile(path)}
    return [path for path, status in statuses.items() if _written_ns(status) >= time_ns]


def _written_ns(status: os.stat_result) -> int:
    # Package managers set back all times but the change time. That also moves when uv links a file somewhere else.
    return status.st_ctime_ns if status.st_nlink == 1 else status.st_mtime_ns
