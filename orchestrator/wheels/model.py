"""A wheel in memory. Contents stay where they are until the wheel is written."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.tags import Tag, parse_tag
from packaging.utils import NormalizedName, canonicalize_name

from orchestrator.archive.format import Entry
from orchestrator.archive.reader import inflated_chunks
from orchestrator.archive.writer import Content
from orchestrator.binaries.model import Binary
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.metadata import Metadata
from orchestrator.wheels.platforms import SYSTEMS, Platform, parse_platform
from orchestrator.wheels.record import digest_of, encode_digest

DATA = ".data/"
"""Stands for `<name>-<version>.data/` in paths. Its purelib and platlib are folded into the root."""


class Member(NamedTuple):
    content: Content
    size: int
    digest: str
    mode: int = 0o644
    binary: Binary | None = None
    damage: str | None = None
    """Why a file that should be a binary cannot be read as one."""
    unpacked: Path | None = None
    """A copy on disk that reading left, which spares inflating it again."""

    @classmethod
    def of(cls, data: bytes | str, mode: int = 0o644) -> "Member":
        data = data.encode() if isinstance(data, str) else data
        return cls(data, len(data), digest_of(data), mode)

    @classmethod
    def of_file(cls, path: Path, mode: int, binary: Binary | None = None) -> "Member":
        with path.open("rb") as file:
            digest = encode_digest("sha256", hashlib.file_digest(file, "sha256").digest())
            return cls(path, file.tell(), digest, mode, binary)

    @property
    def packed_size(self) -> int:
        return self.content.packed_size if isinstance(self.content, Entry) else self.size

    def read(self) -> bytes:
        content = self.unpacked or self.content
        if isinstance(content, Entry):
            with content.archive.open("rb") as file:
                return b"".join(inflated_chunks(file, content))
        return content if isinstance(content, bytes) else content.read_bytes()

    def extract(self, target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        content = self.unpacked or self.content
        if isinstance(content, Entry):
            with content.archive.open("rb") as file, target.open("wb") as out:
                out.writelines(inflated_chunks(file, content))
        elif isinstance(content, bytes):
            target.write_bytes(content)
        else:
            shutil.copyfile(content, target)
        target.chmod(self.mode | 0o600)
        return target


class Fault(NamedTuple):
    """Something wrong with a wheel's packaging that does not prevent reading it."""

    code: str
    file: str | None
    message: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Wheel:
    metadata: Metadata
    tags: frozenset[Tag]
    tag_spelling: str | None = None
    """The tags as the file name had them, kept for as long as they are true."""
    build: str = ""
    files: Mapping[str, Member]
    """What gets installed, by path under site-packages or under `DATA`."""
    info: Mapping[str, Member] = field(default_factory=dict)
    """The .dist-info folder, without METADATA, WHEEL, RECORD and the manifest."""
    manifest: Manifest | None = None
    path: Path | None = None
    """The archive that holds exactly this wheel, if there is one."""
    purelib: bool = False
    faults: tuple[Fault, ...] = ()

    @property
    def name(self) -> str:
        return self.metadata.get("Name")

    @cached_property
    def key(self) -> NormalizedName:
        return canonicalize_name(self.name)

    @property
    def version(self) -> str:
        return self.metadata.get("Version")

    @property
    def stem(self) -> str:
        return f"{self.key.replace('-', '_')}-{self.version.replace('-', '_')}"

    @property
    def filename(self) -> str:
        parts = zip(*((tag.interpreter, tag.abi, tag.platform) for tag in self.tags), strict=True)
        tag = "-".join(".".join(sorted(set(values))) for values in parts)
        if self.tag_spelling and parse_tag(self.tag_spelling) == self.tags:
            tag = self.tag_spelling
        return "-".join(filter(None, [self.stem, self.build, tag])) + ".whl"

    @property
    def label(self) -> str:
        """The name by which the user knows it."""
        return self.path.name if self.path and self.path.suffix == ".whl" else self.filename

    @property
    def role(self) -> str | None:
        return self.manifest.role if self.manifest else None

    @property
    def platform_tags(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})

    @cached_property
    def platform(self) -> Platform | None:
        """From the tag; for a wheel that claims any platform, from its libraries."""
        platforms = [platform for tag in self.platform_tags if (platform := parse_platform(tag))]
        if platforms:
            archs = sorted({arch for platform in platforms for arch in platform.archs})
            return platforms[0]._replace(archs=tuple(archs))
        for member in self.files.values():
            if (binary := member.binary) and not binary.executable:
                musl = any(need.name == "libc.so" or "musl" in need.name for need in binary.needs)
                return Platform(SYSTEMS[binary.format], tuple(part.arch for part in binary.slices), musl)
        return None

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        """The binaries that can run on its platform. Those for other platforms are mere data."""
        platform = self.platform
        return {
            path: binary
            for path, member in self.files.items()
            if (binary := member.binary)
            and platform
            and SYSTEMS[binary.format] == platform.system
            and any(part.arch in platform.archs for part in binary.slices)
        }

    def with_files(self, files: Mapping[str, Member]) -> "Wheel":
        return replace(self, files=files, path=None)

    def with_tags(self, interpreters: Iterable[tuple[str, str]], platforms: Iterable[str]) -> "Wheel":
        names = list(platforms)
        tags = frozenset(Tag(python, abi, platform) for python, abi in interpreters for platform in names)
        return replace(self, tags=tags, path=None, purelib=False)

    @property
    def interpreters(self) -> set[tuple[str, str]]:
        return {(tag.interpreter, tag.abi) for tag in self.tags}
