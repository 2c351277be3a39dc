"""Running a compiler, and telling one compiler from another."""

from __future__ import annotations

import os
from hashlib import sha256

from .settings import Settings, load, save

_CHUNK = 1 << 20


class UncacheableError(Exception):
    """Says why an object cannot be reused."""


def run(command: list[str], env: dict[str, str] | None = None, output: str = "", errors: str = "") -> int:
    """Return the exit status, as a shell gives it. `subprocess` takes longer to import than all else here."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    actions = [(os.POSIX_SPAWN_OPEN, stream, path, flags, 0o600) for stream, path in ((1, output), (2, errors)) if path]
    child = os.posix_spawnp(command[0], command, os.environ if env is None else env, file_actions=actions)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status


def digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def hash_of(path: str) -> str:
    result = sha256()
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            result.update(chunk)
    return result.hexdigest()


class Scratch:
    """Names for the files of one call, which go when it ends."""

    def __init__(self, settings: Settings) -> None:
        self._start = f"{settings.folder}/{os.urandom(6).hex()}"
        self._paths: set[str] = set()

    def path(self, suffix: str) -> str:
        self._paths.add(self._start + suffix)
        return self._start + suffix

    def answer_of(self, command: list[str]) -> tuple[bytes, str]:
        """Return what a command prints, and what it says besides. Raise UncacheableError if it fails."""
        if run(command, {**os.environ, "LC_ALL": "C"}, self.path(".out"), self.path(".errors")):
            raise UncacheableError("the compiler cannot preprocess it, or does not take GCC's flags")
        return read(self.path(".out")), os.fsdecode(read(self.path(".errors")))

    def clear(self) -> None:
        for path in filter(os.path.lexists, self._paths):
            os.unlink(path)


class Identity:
    """What a compiler would run for some flags. That shows what a script adds, and what -march=native stands for."""

    def __init__(self, commands: str, programs: str, is_script: bool) -> None:
        self.digest = digest(commands, programs)
        self.is_script = is_script
        self.is_clang = '"-cc1' in commands
        self.writes_debug_information = " -g" in commands or "-debug-info-kind" in commands


def identity_of(compiler: list[str], flags: list[str], language: str, settings: Settings, scratch: Scratch) -> Identity:
    """The compiler is asked once in a build for each set of flags."""
    path = f"{settings.folder}/identity-{digest(compiler, flags, language)}"
    known = load(path)
    if known is None:
        # The last flag fails on a compiler that is too old to keep paths out of objects.
        question = [
            *flags,
            "-###",
            "-pipe",
            "-c",
            "-x",
            language,
            os.devnull,
            "-o",
            os.devnull,
            "-fmacro-prefix-map=a=b",
        ]
        lines = scratch.answer_of([*compiler, *question])[1].splitlines()
        commands = [line for line in lines if line.startswith(" ") or " version " in line]
        programs = [line.split()[0].strip('"') for line in commands if line.startswith(" ")]
        text = "\n".join(commands).replace(os.getcwd(), ".").replace(settings.base or "\0", ".")
        with open(compiler[0], "rb") as file:
            known = text, program_hashes([*compiler, *programs], settings), file.read(2) == b"#!"
        save(path, known)
    return Identity(*known)


def program_hashes(programs: list[str], settings: Settings) -> str:
    hashes = []
    for program in programs:
        places = [program] if "/" in program else [f"{folder}/{program}" for folder in os.get_exec_path()]
        found = next(filter(os.path.isfile, places), None)
        # One of our own scripts says nothing of the compiler behind it.
        if found and not found.startswith(settings.scripts):
            path = f"{settings.folder}/program-{digest(found)}"
            if not os.path.exists(path):
                save(path, hash_of(found))
            hashes.append(load(path))
    return digest(hashes)
