"""A wheel as a value. Every change gives a new wheel."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, parse_tag
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from orchestrator.base.findings import Kind
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.links import LinkGraph
from orchestrator.formats.wheels.manifest import Manifest, Role
from orchestrator.formats.wheels.metadata import Metadata, parse_requirement
from orchestrator.formats.wheels.platforms import SYSTEMS, Platform, parse_platform


class PythonTag(NamedTuple):
    """The first two parts of a wheel's tag, such as cp312 and abi3."""

    python: str
    abi: str

    @property
    def is_for_one_python(self) -> bool:
        return self.abi != "abi3" and not self.python.startswith("py")

    @property
    def has_own_abi(self) -> bool:
        return self.abi != "none" and not self.abi.startswith("abi3")

    @property
    def is_possible(self) -> bool:
        """A name such as cp311.cp312-cp311.cp312 also means cp311-cp312, which no Python is."""
        abi = re.match(r"(cp|pypy)3(\d+)", self.abi)
        return abi is None or self.python == f"{'cp' if abi[1] == 'cp' else 'pp'}3{abi[2]}"

    @property
    def minor(self) -> int:
        """12 for cp312, and 0 for py3."""
        found = re.fullmatch(r"[a-z]+3(\d+)", self.python)
        return int(found[1]) if found else 0


ANY_PYTHON = PythonTag("py3", "none")
_LICENCE_PREFIXES = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "AUTHORS", "COPYRIGHT")


def by_path(files: Iterable[WheelFile]) -> dict[str, WheelFile]:
    """Index files by path. Of two with one path, the later wins."""
    return {file.path: file for file in files}


@dataclass(frozen=True, eq=False, kw_only=True)
class Wheel:
    metadata: Metadata
    tags: frozenset[Tag]
    tag_spelling: str | None = None
    """The tags as the file name had them, kept for as long as they are true."""
    build: str = ""
    """The build tag of its file name."""
    variant: str = ""
    """The variant label of its file name, such as sm90."""
    files: Mapping[str, WheelFile]
    """What gets installed, by path."""
    info: Mapping[str, WheelFile] = field(default_factory=dict)
    """The .dist-info folder, without METADATA, WHEEL, RECORD and the manifest."""
    manifest: Manifest | None = None

    @property
    def name(self) -> str:
        return self.metadata.get("Name")

    @cached_property
    def key(self) -> NormalizedName:
        """Its name as installers compare names."""
        return canonicalize_name(self.name)

    @property
    def project(self) -> NormalizedName:
        """The project whose files it holds: `demo` for `demo-native`."""
        return canonicalize_name(self.manifest.project) if self.manifest else self.key

    @cached_property
    def version(self) -> str:
        """In the usual spelling, which a file's name must have: 1.0-1 is 1.0.post1."""
        return str(Version(self.metadata.get("Version")))

    @property
    def stem(self) -> str:
        """The start of its file name and of its .dist-info folder."""
        return f"{self.key.replace('-', '_')}-{self.version}"

    @property
    def filename(self) -> str:
        parts = [self.stem, self.build, self._tag_text, self.variant]
        return "-".join(part for part in parts if part) + ".whl"

    @property
    def _tag_text(self) -> str:
        if self.tag_spelling and parse_tag(self.tag_spelling) == self.tags:
            return self.tag_spelling
        pythons = sorted({tag.interpreter for tag in self.tags})
        abis = sorted({tag.abi for tag in self.tags})
        return "-".join(".".join(names) for names in (pythons, abis, self.platform_tags))

    @property
    def label(self) -> str:
        """The name by which the user knows it."""
        return self.filename

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def role(self) -> Role | None:
        """Which half of a pair it is. None for a wheel that split-build did not make."""
        return self.manifest.role if self.manifest else None

    @property
    def interpreters(self) -> set[PythonTag]:
        named = {PythonTag(tag.interpreter, tag.abi) for tag in self.tags}
        return {tag for tag in named if tag.is_possible} or named

    @property
    def platform_tags(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})

    @property
    def is_foreign(self) -> bool:
        """Whether it is for a system whose loader we do not model, such as Pyodide, Android or iOS."""
        return "any" not in self.platform_tags and self._tagged_platform() is None

    @cached_property
    def platform(self) -> Platform | None:
        """What its tags say. For a wheel that claims any platform, what its libraries say."""
        return None if self.is_foreign else self._tagged_platform() or self._platform_of_libraries()

    @property
    def damaged_files(self) -> list[WheelFile]:
        """Those that should be binaries and cannot be read. A foreign system may have a format of its own."""
        return [] if self.is_foreign else [file for file in self.files.values() if file.damage]

    def _tagged_platform(self) -> Platform | None:
        parsed = [parse_platform(tag) for tag in self.platform_tags]
        platforms = [platform for platform in parsed if platform]
        if not platforms:
            return None
        archs = {arch for platform in platforms for arch in platform.archs}
        return platforms[0]._replace(archs=tuple(sorted(archs)))

    def _platform_of_libraries(self) -> Platform | None:
        for file in self.files.values():
            binary = file.binary
            # Pure wheels carry small programs for other platforms, so a program says nothing.
            if binary and not binary.executable:
                archs = tuple(part.arch for part in binary.slices)
                musl = any(need.name == "libc.so" or "musl" in need.name for need in binary.needs)
                return Platform(SYSTEMS[binary.format], archs, musl)
        return None

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        """The binaries that can run on its platform. Those for other platforms are mere data."""
        platform = self.platform
        if platform is None:
            return {}
        return {path: file.binary for path, file in self.files.items() if file.binary and platform.runs(file.binary)}

    @cached_property
    def links(self) -> LinkGraph:
        """Which of its own binaries serve which."""
        return LinkGraph(self.binaries)

    @property
    def licence_files(self) -> list[WheelFile]:
        """Those of the .dist-info folder. Older tools put them beside licenses/, not in it."""
        declared = self.metadata.get_all("License-File")
        files = self.info.values()
        return [file for file in files if file.path in declared or file.path.upper().startswith(_LICENCE_PREFIXES)]

    @cached_property
    def requirement_lines(self) -> tuple[str, ...]:
        return tuple(self.metadata.get_all("Requires-Dist"))

    def requirements_on(self, name: str) -> list[Requirement]:
        """Return its requirements that name this distribution, whatever their markers."""
        return list(self._requirements_by_name.get(canonicalize_name(name), ()))

    @cached_property
    def _requirements_by_name(self) -> dict[str, list[Requirement]]:
        by_name: dict[str, list[Requirement]] = {}
        for requirement in self.metadata.requirements():
            by_name.setdefault(canonicalize_name(requirement.name), []).append(requirement)
        return by_name

    @cached_property
    def pinned_names(self) -> Sequence[NormalizedName]:
        """The other distributions of its build that it pins. A whole wheel has none, nor has one that is pinned."""
        return self.manifest.pinned_names if self.manifest else []

    def installs_beside(self, other: "Wheel") -> bool:
        """Whether one environment can hold both wheels, going by their tags."""
        if self.platform and other.platform and not self.platform.overlaps(other.platform):
            return False
        ours = {tag.python for tag in self.interpreters if tag.is_for_one_python}
        theirs = {tag.python for tag in other.interpreters if tag.is_for_one_python}
        return not ours or not theirs or not ours.isdisjoint(theirs)

    def with_files(self, files: Iterable[WheelFile]) -> "Wheel":
        """Return a wheel that installs exactly these files."""
        return self._changed(files=by_path(files))

    def adding(self, files: Iterable[WheelFile]) -> "Wheel":
        """Return a wheel that has these files too, in place of any with their paths."""
        return self._changed(files={**self.files, **by_path(files)})

    def without(self, paths: Collection[str]) -> "Wheel":
        return self._changed(files={path: file for path, file in self.files.items() if path not in paths})

    def with_info(self, files: Iterable[WheelFile]) -> "Wheel":
        """Return a wheel whose .dist-info folder has exactly these files, besides the generated ones."""
        return self._changed(info=by_path(files))

    def with_metadata(self, metadata: Metadata) -> "Wheel":
        return self._changed(metadata=metadata)

    def with_field(self, name: str, values: Iterable[str]) -> "Wheel":
        """Return a wheel in whose metadata these values replace every `name` line."""
        return self.with_metadata(self.metadata.with_field(name, values))

    def with_version(self, version: str) -> "Wheel":
        """Return it under another version. An extra may require the project itself, and must admit the new one."""

        def following(line: str) -> str:
            requirement = parse_requirement(line)
            if requirement is None or canonicalize_name(requirement.name) != self.key:
                return line
            admits = partial(requirement.specifier.contains, prereleases=True)
            if admits(version) or not admits(self.version):
                return line
            requirement.specifier = SpecifierSet(f"=={version}")
            return str(requirement)

        return self.with_field("Requires-Dist", map(following, self.requirement_lines)).with_field("Version", [version])

    def with_manifest(self, manifest: Manifest | None) -> "Wheel":
        return self._changed(manifest=manifest)

    def recording(self, **facts: object) -> "Wheel":
        """Return it with these fields in its manifest, if it is a thin wheel."""
        return self.with_manifest(self.manifest.updated(**facts)) if self.manifest and self.role == "thin" else self

    def with_build_tag(self, build: str) -> "Wheel":
        return self._changed(build=build)

    def with_variant(self, label: str) -> "Wheel":
        return self._changed(variant=label)

    def with_tags(self, interpreters: Collection[PythonTag], platforms: Iterable[str]) -> "Wheel":
        """Return a wheel with every combination of these, which is what its file name will mean."""
        pythons, abis = {tag.python for tag in interpreters}, {tag.abi for tag in interpreters}
        return self.with_tag_set(frozenset(Tag(*names) for names in product(pythons, abis, platforms)))

    def with_tag_set(self, tags: frozenset[Tag]) -> "Wheel":
        return self._changed(tags=tags)

    def stored_at(self, path: Path) -> "StoredWheel":
        """Record that the archive at `path` holds exactly this wheel."""
        return StoredWheel(**self._fields(), path=path, info_folder=f"{self.stem}.dist-info/")

    def _fields(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(Wheel)}

    def _changed(self, **changes: Any) -> "Wheel":
        # Never a StoredWheel: no archive holds the changed wheel yet.
        return Wheel(**(self._fields() | changes))


AnyWheel = TypeVar("AnyWheel", bound=Wheel, covariant=True)
GivenWheel = TypeVar("GivenWheel", bound=Wheel)


class Fault(NamedTuple):
    """Something wrong with a wheel's archive that does not prevent reading it."""

    kind: Kind
    file: str | None
    message: str


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredWheel(Wheel):
    """A wheel that an archive on disk holds, so that it can be installed or delivered."""

    path: Path
    info_folder: str = ""
    """Its .dist-info folder as the archive spells it, with a slash."""
    purelib: bool = False
    """Its WHEEL file says Root-Is-Purelib: true."""
    faults: tuple[Fault, ...] = ()

    @property
    def label(self) -> str:
        return self.path.name

    @property
    def size(self) -> int:
        return self.path.stat().st_size
