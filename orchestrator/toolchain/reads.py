"""Which files a build really read, from the records that its tools leave."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import SplitBuildError
from orchestrator.toolchain.build_folders import ninja_folders
from orchestrator.toolchain.ninja import Ninja

# What compilers write for Make: .Po and .Plo are Automake's names.
DEPFILE_SUFFIXES = (".d", ".Po", ".Plo")
_DEPFILE_WORD = re.compile(r"(?:\\[ #]|[^\s])+")
_OBJECT_RULE = re.compile(r"[^\n]*:\s")


@dataclass(frozen=True)
class Reads:
    """Absolute paths, spelled as the tools spelled them."""

    is_complete: bool = False
    """Ninja ran the build, so it read no other file. Make's records name only what compilers read."""
    compiled: set[str] = field(default_factory=set)
    """Source files and headers. The build tool compiles again when one of them is newer than its object."""
    declared: set[str] = field(default_factory=set)
    """The inputs of other commands, such as generators and linkers."""
    configuring: set[str] = field(default_factory=set)

    @property
    def everything(self) -> set[str]:
        return self.compiled | self.declared | self.configuring


def ninja_reads(roots: list[Path], env: Mapping[str, str]) -> Reads | None:
    """Return None unless Ninja runs every build folder under `roots`, and can say what it read."""
    folders = ninja_folders(roots)
    if not folders:
        return None
    reads = Reads(is_complete=True)
    for folder in folders:
        ninja = Ninja(folder, env)
        try:
            reads.compiled.update(_under(folder, ninja.compiled_files()))
            reads.declared.update(_under(folder, ninja.declared_inputs()))
            reads.configuring.update(_under(folder, ninja.configure_inputs()))
        except SplitBuildError:
            return None
    return reads


def make_reads(depfiles: Iterable[Path]) -> Reads:
    reads = Reads()
    for depfile in depfiles:
        for name in names_in_depfile(depfile.read_text("utf-8", "surrogateescape")):
            # A relative name starts from wherever Make ran the compiler, which is at or above the depfile.
            places = (os.path.join(folder, name) for folder in depfile.parents)
            if place := next(filter(os.path.isfile, places), None):
                reads.compiled.add(place)
    return reads


def names_in_depfile(text: str) -> set[str]:
    """Return the prerequisites of rules such as `core.o: core.c core.h`."""
    if not _OBJECT_RULE.match(text):
        return set()
    names = set()
    for rule in text.replace("\\\n", " ").splitlines():
        prerequisites = rule.partition(": ")[2]
        for word in _DEPFILE_WORD.findall(prerequisites):
            names.add(word.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$"))
    return names


def paths_inside(tree: Path, paths: Iterable[str]) -> set[str]:
    """Return those of `paths` that lead into `tree`, relative to it: as spelled, and with links followed."""
    start = os.path.join(tree, "")
    near = [path for path in paths if os.path.normpath(path).startswith(start)]
    places = {*map(os.path.normpath, near), *map(os.path.realpath, near)}
    return {path.removeprefix(start).replace(os.sep, "/") for path in places if path.startswith(start)}


def _under(folder: Path, names: Iterable[str]) -> Iterator[str]:
    return (os.path.join(folder, name).replace("/", os.sep) for name in names)
