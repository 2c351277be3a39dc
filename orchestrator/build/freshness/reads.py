"""Which files a build really read, from the records that its tools leave."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from orchestrator.base.errors import SplitBuildError
from orchestrator.build.freshness.build_folders import build_folders, ninja_folders
from orchestrator.build.freshness.ninja import Ninja

# What compilers write for Make: .Po and .Plo are Automake's names.
DEPFILE_SUFFIXES = (".d", ".Po", ".Plo")
_MARKS_OF_CONFIGURING = {"CMakeCache.txt", "config.status"}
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
    nested: set[str] = field(default_factory=set)
    """What was compiled by builds that the build tool runs as one step of its own, and so does not look into."""

    @property
    def everything(self) -> set[str]:
        return self.compiled | self.declared | self.configuring | self.nested


def ninja_reads(roots: list[Path], env: Mapping[str, str]) -> Reads | None:
    """Return None unless Ninja runs every build folder under `roots`, and can say what it read."""
    ninjas = [Ninja(folder, env) for folder in ninja_folders(roots)]
    if not ninjas:
        return None

    def answers(question: Callable[[Ninja], set[str]]) -> set[str]:
        return {path for ninja in ninjas for path in _under(ninja.folder, question(ninja))}

    try:
        compiled = answers(Ninja.compiled_files)
    except SplitBuildError:
        return None
    nested: set[str] = set()
    try:
        nested = nested_reads(roots, env)
        return Reads(True, compiled, answers(Ninja.declared_inputs), answers(Ninja.configure_inputs), nested)
    except SplitBuildError:
        # Before version 1.11, Ninja cannot list a target's inputs. Nor can any without its build.ninja.
        return Reads(False, compiled, nested=nested)


def nested_reads(roots: list[Path], env: Mapping[str, str]) -> set[str]:
    """Return what the builds inside the build folders have compiled. Raise SplitBuildError if a Ninja cannot say."""
    read: set[str] = set()
    for outer in (folder for root in roots for folder in build_folders(root)):
        for parent, _, names in os.walk(outer):
            folder = Path(parent)
            if folder == outer:
                continue
            if ".ninja_deps" in names:
                read.update(_under(folder, Ninja(folder, env).compiled_files()))
            elif not _MARKS_OF_CONFIGURING.isdisjoint(names):
                read |= make_reads(file for file in folder.rglob("*") if is_depfile(file)).compiled
    return read


def is_depfile(file: Path) -> bool:
    return file.suffix in DEPFILE_SUFFIXES and file.is_file()


def generates_outside(roots: list[Path], env: Mapping[str, str]) -> bool:
    """Whether Ninja has made a file outside its own folder, that it knows by an absolute path."""
    ninjas = [Ninja(folder, env) for folder in ninja_folders(roots)]
    outputs = [(Path(name), ninja.folder) for ninja in ninjas for name in ninja.outputs()]
    return any(path.is_absolute() and not path.is_relative_to(folder) for path, folder in outputs)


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
    # Thousands of headers lie in a few folders, and following links is slow.
    real_folder = cache(os.path.realpath)
    places = set(map(os.path.normpath, near))
    for path in near:
        folder, name = os.path.split(path)
        places.add(os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name))
    return {path.removeprefix(start).replace(os.sep, "/") for path in places if path.startswith(start)}


def _under(folder: Path, names: Iterable[str]) -> Iterator[str]:
    return (os.path.join(folder, name).replace("/", os.sep) for name in names)
