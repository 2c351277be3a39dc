"""Sparing a run's further Pythons the preprocessor.

The text is the same if the command is, each file that was read is, and no file has appeared that would be found first.
"""

from __future__ import annotations

import os
from hashlib import sha256

from .call import FOLDER_FLAGS, Call
from .places import Places
from .settings import Settings, load, save
from .tools import Identity, digest, hash_of, read

_FOLDER_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH", "OBJCPLUS_INCLUDE_PATH")
_PATH_FLAGS = (*FOLDER_FLAGS, "-include", "-include-pch", "-imacros")


class Text:
    """The preprocessed text of one source file."""

    def __init__(self, text_digest: str, reads: list[str], is_portable: bool) -> None:
        self.digest = text_digest
        self.reads = reads
        self.is_portable = is_portable
        """Whether it would be the same in another Python's folders."""


class Memo:
    def __init__(self, call: Call, places: Places, identity: Identity, settings: Settings) -> None:
        self._call, self._places, self._settings = call, places, settings
        options = [
            (option.flag, places.portable(option.value) if option.flag in _PATH_FLAGS else option.value)
            for option in call.preprocessor_options
        ]
        variables = [os.environ.get(name) for name in (*_FOLDER_VARIABLES, "SOURCE_DATE_EPOCH")]
        command = (identity.digest, options, places.portable(call.source), list(places.names.values()))
        self._path = f"{settings.memo}/{digest(command, variables, places.way_to_base)}"

    def recall(self) -> Text | None:
        noted = load(self._path)
        if noted is None:
            return None
        text_digest, files, names, state = noted
        reads = [self._places.local(*file) for file in files]
        try:
            return Text(text_digest, reads, is_portable=True) if self._state(reads, names) == state else None
        except OSError:
            return None

    def note(self, text: Text, asked_about: set[str]) -> None:
        names = {*asked_about, *(f"{os.path.basename(path)}.gch" for path in text.reads)}
        for path in text.reads:
            # Any ending of the path may be how an #include spelled it.
            parts = path.split("/")
            names.update("/".join(parts[start:]) for start in range(not parts[0], len(parts)))
        by_first_part: dict[str, list[str]] = {}
        for name in sorted(names):
            by_first_part.setdefault(name.partition("/")[0], []).append(name)
        files = [self._places.portable(path) for path in text.reads]
        save(self._path, (text.digest, files, by_first_part, self._state(text.reads, by_first_part)))

    def _state(self, reads: list[str], names: dict[str, list[str]]) -> str:
        """Hash the files that were read, and which of these names each folder that is searched has."""
        own = [path for path in reads if not path.startswith("/usr/")]
        folders = [*self._call.values_of(*FOLDER_FLAGS), *map(os.path.dirname, own), "", "/usr/local/include"]
        folders += [folder for name in _FOLDER_VARIABLES for folder in os.environ.get(name, "").split(":")]
        present = []
        for folder in dict.fromkeys(folder or "." for folder in folders):
            entries = [*os.listdir(folder), ".", ".."] if os.path.isdir(folder) else []
            candidates = [name for first in sorted(names.keys() & entries) for name in names[first]]
            present.append([name for name in candidates if os.path.isfile(f"{folder}/{name}")])
        return digest(list(map(self._stamp, reads)), present)

    def _stamp(self, path: str) -> str:
        """A generated header often holds its tree's path. That cannot matter to a portable text, which does not."""
        settings = self._settings
        if settings.is_nvcc or not settings.base or path.startswith("/usr/") or path.endswith((".gch", ".pch")):
            return stamp_of(path, settings)
        return sha256(read(path).replace(os.fsencode(settings.base), b"\0")).hexdigest()


def stamp_of(path: str, settings: Settings) -> str:
    """Return what changes if the file does, within one run."""
    if path.startswith("/usr/"):
        return _signature(path)
    # Two precompiled headers from the same text differ in their bytes.
    made_from = load(_note_on(path, settings)) if path.endswith((".gch", ".pch")) else None
    return str(made_from[1]) if made_from and made_from[0] == _signature(path) else hash_of(path)


def note_precompiled_header(path: str, key: str, settings: Settings) -> None:
    save(_note_on(path, settings), (_signature(path), key))


def _note_on(path: str, settings: Settings) -> str:
    return f"{settings.folder}/precompiled-{digest(os.path.realpath(path))}"


def _signature(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns}"
