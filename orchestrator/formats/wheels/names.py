"""Wheel files as people give them: by folder or pattern, and under the names that browsers choose."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.tags import Tag
from packaging.utils import NormalizedName, parse_wheel_filename
from packaging.version import Version

from orchestrator.base.errors import InputError

SDIST_SUFFIX = ".tar.gz"
# What browsers and file managers add to the name of a second copy.
_COPY_MARK = re.compile(r"( ?\(\d+\)|( -)? [Cc]opy( \d+)?)+(?=\.whl$)")
# A wheel that is pruned for a GPU has a tag such as 1sm90.
_BUILD_TAG = re.compile(r"^(?P<number>\d+).*?(?P<gpu>sm\d+)?$")
_VARIANTS_SUFFIX = "-variants.json"
# After the version comes the Python tag or the build tag, and only a build tag starts with a digit.
_VARIANT_NAME = re.compile(r"(?P<plain>[^-]+-[^-]+(-\d[^-]*)?-\D[^-]*-[^-]+-[^-]+)-(?P<label>[0-9a-z._]{1,16})\.whl")


class WheelName(NamedTuple):
    name: NormalizedName
    version: Version
    build: str
    tags: frozenset[Tag]
    variant: str
    tag_spelling: str


def parse_wheel_name(filename: str) -> WheelName:
    """Raise InvalidWheelFilename or InvalidVersion. `packaging` alone knows no variant labels."""
    variant = _VARIANT_NAME.fullmatch(filename)
    plain = variant["plain"] if variant else filename.removesuffix(".whl")
    name, version, build, tags = parse_wheel_filename(f"{plain}.whl" if variant else filename)
    label = variant["label"] if variant else ""
    return WheelName(name, version, "".join(map(str, build)), tags, label, "-".join(plain.split("-")[-3:]))


def supersedes(one: str, other: str) -> bool:
    """Whether the first of two files is a rebuild of the second, so that installers never take that."""
    if not one.endswith(".whl") or not other.endswith(".whl"):
        return False
    ours, theirs = parse_wheel_name(one), parse_wheel_name(other)
    is_alike = ours._replace(build=theirs.build, tag_spelling=theirs.tag_spelling) == theirs
    are_for_one_gpu = _BUILD_TAG.sub(r"\g<gpu>", ours.build) == _BUILD_TAG.sub(r"\g<gpu>", theirs.build)
    return is_alike and are_for_one_gpu and _rank(ours.build) > _rank(theirs.build)


def superseded_names(filenames: Collection[str]) -> set[str]:
    """Return those that have a rebuild among the others."""
    rebuilds = [name for name in filenames if name.endswith(".whl") and parse_wheel_name(name).build]
    return {name for name in filenames if any(supersedes(rebuild, name) for rebuild in rebuilds)}


def _rank(build: str) -> tuple[int, str]:
    parts = _BUILD_TAG.fullmatch(build)
    return (int(parts["number"]), build.removeprefix(parts["number"])) if parts else (-1, "")


def is_variants_file(path: str) -> bool:
    return path.endswith(_VARIANTS_SUFFIX)


def proper_name(path: Path) -> str:
    """Return the name that the wheel was published under. curl leaves a local version's + as %2B."""
    return _COPY_MARK.sub("", unquote(path.name))


def expand_patterns(arguments: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Shells on Windows expand neither patterns nor `~`, and no shell does inside quotes."""
    for argument in arguments:
        path = Path(os.path.expanduser(argument))
        matches = [] if path.exists() else sorted(map(Path, glob.glob(str(path))))
        # With no match the path stays, and reading it says that there is no such file.
        yield from matches or [path]


def files_in(folder: Path, sdists: bool = True) -> list[Path]:
    """Return the wheels and source packages that lie directly in `folder`."""
    found = [*folder.glob("*.whl"), *(folder.glob(f"*{SDIST_SUFFIX}") if sdists else ())]
    # Names with a leading dot are what macOS adds beside each file on a foreign disk.
    return sorted(path for path in found if not path.name.startswith("."))


def wheel_paths(arguments: Iterable[str | os.PathLike[str]], sdists: bool = False) -> list[Path]:
    """Turn files, folders and patterns into files. Raise InputError for a folder that has none."""
    paths: list[Path] = []
    for path in expand_patterns(arguments):
        if is_variants_file(path.name):
            continue  # it says nothing that the names of the wheels beside it do not
        found = files_in(path, sdists) if path.is_dir() else [path]
        if not found:
            what = "wheel or source package" if sdists else "wheel"
            raise InputError(f"The folder {path} holds no {what}.", "Give .whl files, or a folder that has some.")
        paths += found
    if not paths:
        raise InputError("A variants file alone is no input.", "Give the wheels beside it, or their folder.")
    return list(dict.fromkeys(paths))
