"""The links that a run has kept, with their objects. The trees in which they were made are gone by the end."""

from __future__ import annotations

import os
import shutil
import subprocess
from hashlib import sha256
from typing import NamedTuple

from ..settings import load, save
from ..tools import read
from . import LeftAloneError
from .elf import MAGIC, UNDEFINED, Elf
from .halves import Names, names_of

BITCODE = b"BC\xc0\xde"


class Link(NamedTuple):
    """How one module was linked."""

    module: str
    """A copy of it, from before the build stripped or renamed it."""
    compiler: list[str]
    variables: dict[str, str]
    way_in: list[str]
    """If it was linked in a container, the command that runs a program there."""
    obstacle: str = ""
    """Why nothing can be taken out of it, if the link alone shows that."""
    linker: str = ""
    flags: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()
    """The digest of each that the linker took, in its order."""
    with_default_visibility: tuple[tuple[str, str], ...] = ()
    """Objects of the bindings, each with the same one compiled so that it can use another file's data."""
    libraries: tuple[str, ...] = ()
    """The files of the shared libraries that it needs, in order, under the names by which it needs them."""

    def run(self, *words: str, program: str = "") -> str:
        """Run its compiler, or another program, and return the output."""
        command = [program, *words] if program else [*self.compiler, *words]
        env = {**self.variables, "LC_ALL": "C"}
        if self.way_in:
            command, env = [*self.way_in, "env", "-i", *map("=".join, env.items()), *command], dict(os.environ)
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, encoding="latin-1")
        if done.returncode:
            lines = [line for line in done.stderr.splitlines() if line and "warning" not in line]
            raise LeftAloneError(
                f"{os.path.basename(program or self.compiler[-1])} failed: {' '.join(lines[:1])[:300]}"
            )
        return done.stdout


def replaceable_in(module: Elf) -> set[str]:
    """Return its own symbols that it asks the loader for, and of which it may so get another library's."""
    symbols = (module.symbols[one.symbol] for one in module.relocations())
    return {symbol.name for symbol in symbols if symbol.section != UNDEFINED}


class KeptLinks:
    """A folder that the builds of all Pythons write to."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._names: dict[str, Names] = {}

    def new_folder(self) -> str:
        folder = f"{self._folder}/link-{os.urandom(6).hex()}"
        os.makedirs(folder)
        return folder

    def add(self, link: Link) -> None:
        save(f"{os.path.dirname(link.module)}/link", tuple(link))

    def links(self) -> list[Link]:
        folders = [name for name in sorted(os.listdir(self._folder)) if name.startswith("link-")]
        return [Link(*fields) for name in folders if (fields := load(f"{self._folder}/{name}/link"))]

    def path_of(self, digest: str) -> str:
        return f"{self._folder}/{digest}.o"

    def add_object(self, data: bytes) -> str:
        digest = sha256(data).hexdigest()
        if not os.path.exists(self.path_of(digest)):
            partial = f"{self._folder}/{os.urandom(6).hex()}"
            write(partial, data)
            os.replace(partial, self.path_of(digest))
        return digest

    def add_library(self, path: str) -> str:
        """Return a lasting copy of a shared library. Most links name the same few."""
        status = os.stat(path)
        state = os.path.realpath(path), status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        copy = f"{self._folder}/{sha256(ascii(state).encode()).hexdigest()}.so"
        if not os.path.exists(copy):
            os.replace(shutil.copyfile(path, f"{self._folder}/{os.urandom(6).hex()}"), copy)
        return copy

    def open(self, digest: str) -> Elf:
        return Elf(read(self.path_of(digest)))

    def is_gccs(self, digest: str) -> bool:
        """GCC wraps an LTO object in an ELF file, and Clang does not."""
        return read(self.path_of(digest)).startswith(MAGIC)

    def names(self, digest: str, link: Link) -> Names:
        """Each object is read once for all Pythons."""
        if digest not in self._names:
            path = f"{self._folder}/{digest}.names"
            if (known := load(path)) is None:
                known = tuple(self._read_names(digest, link))
                save(path, known)
            self._names[digest] = Names(*known)
        return self._names[digest]

    def _read_names(self, digest: str, link: Link) -> Names:
        path, data = self.path_of(digest), read(self.path_of(digest))
        if data.startswith(MAGIC):
            file = Elf(data)
            if not any(name.startswith(".gnu.lto_") for name in file.section_names):
                return names_of(file)
            program, options = "nm", ["--plugin", link.run("-print-file-name=liblto_plugin.so").strip()]
        else:
            program, options = "llvm-nm", []
        listing = link.run(*options, "-gP", path, program=link.run(f"-print-prog-name={program}").strip())
        # A guess at the size of its machine code. Whether it has paid is measured at the end.
        names = Names(set(), set(), set(), set(), len(data) // 2, is_lto=True)
        for name, letter, *_ in map(str.split, listing.splitlines()):
            (names.needed if letter in "Uwv" else names.repeated if letter in "WVuC" else names.strong).add(name)
        return names


def write(path: str, data: bytes) -> str:
    with open(path, "wb") as file:
        file.write(data)
    return path
