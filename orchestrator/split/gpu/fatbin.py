"""CUDA fat binaries: reading the containers in an ELF library, and copying the library without some images.

Each compiled `.cu` file gives one container, which holds an image of its kernels for each target.
NVIDIA does not document the format. The tests hold this reader against `cuobjdump`.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from orchestrator.formats.binaries.elf_file import (
    LOADED_CUDA,
    RELOCATABLE_CUDA,
    can_host_gpu_code,
    gpu_sections,
    read_sections,
)
from orchestrator.formats.binaries.gpu_targets import GpuTarget, Suffix, chosen_for_any
from orchestrator.formats.binaries.model import DamagedBinaryError, GpuSection
from orchestrator.formats.binaries.window import Window

_CONTAINER = struct.Struct("<I2HQ")
"""Magic number, version, size of this header, size of the images."""
_IMAGE = struct.Struct("<2HIQ12xI8xQ")
"""Kind, version, size of the header, size of the code, architecture, flags. The header goes on."""
_MAGIC = 0xBA55ED50
_CONTAINER_VERSION = 1
_IMAGE_VERSION = 0x101
_PTX = 1
_MACHINE_CODE = 2
_ZSTD_FLAG = 1 << 15
_SUFFIX_FLAGS = 0b11 << 20
_SUFFIXES: dict[int, Suffix] = {0: "", 1 << 20: "a", 1 << 21: "f"}
_ARCHITECTURES = range(10, 1000)
_ALIGNMENT = 8
_LARGEST_BLANK = 8192
_STEP = 1 << 20
_ZERO_STEPS = (1 << 16, 1 << 11, 1 << 6)


class Image(NamedTuple):
    """The kernels of one container for one target. `offset` and `size` include the image's header."""

    target: GpuTarget
    offset: int
    size: int
    is_zstd: bool = False
    """Its code is compressed so well that compressing it again gains nothing."""
    is_blank: bool = False
    """It is seen to hold no kernel and no variable."""


@dataclass(frozen=True)
class Container:
    offset: int
    size: int
    """With its header."""
    is_loaded: bool
    """False for relocatable code, which the driver needs only to link the loaded code anew."""
    images: Sequence[Image] = ()
    oddity: str | None = None
    """What we do not understand in it. Such a container lists no images, and is never changed."""

    @property
    def targets(self) -> frozenset[GpuTarget]:
        return frozenset(image.target for image in self.images)

    @property
    def matters(self) -> bool:
        """Whether a GPU needs an image from it. Linking with nvcc adds a container of blank images, which none does."""
        return self.is_loaded and not all(image.is_blank for image in self.images)

    def kept_for(self, *gpus: int) -> list[Image]:
        """Return the images that stay when the library is pruned for these GPUs."""
        chosen = chosen_for_any(gpus, self.targets)
        if chosen or not self.matters:
            return [image for image in self.images if image.target in chosen]
        # An empty container would pass for a blank one. With one image left, a later check still sees what it lacks.
        return [min(self.images, key=lambda image: image.size)]


class _NotUnderstoodError(Exception):
    """A container may well be sound, and is not of the form that we know."""


def read_containers(path: Path) -> list[Container]:
    """Return an ELF file's containers, in order. Raise DamagedBinaryError if their sizes do not add up."""
    containers: list[Container] = []
    with path.open("rb") as file:
        window = Window(file)
        if not can_host_gpu_code(window):
            return []
        end = 0
        for section in gpu_sections(read_sections(window)):
            if section.name not in (LOADED_CUDA, RELOCATABLE_CUDA):
                continue
            if section.offset < end or section.offset + section.size > window.size:
                raise DamagedBinaryError(f"its section {section.name} lies in an impossible place")
            end = section.offset + section.size
            containers += _containers_in(window, section)
    return containers


def _containers_in(window: Window, section: GpuSection) -> Iterator[Container]:
    end = section.offset + section.size
    at = _after_zeros(window, section.offset, end)
    while at < end:
        container = _container_at(window, at, end, is_loaded=section.name == LOADED_CUDA)
        yield container
        at = _after_zeros(window, at + container.size, end)


def _after_zeros(window: Window, at: int, end: int) -> int:
    """Linkers leave a few zeros between containers, and pruning leaves many."""
    if at == end or window.read(at, 1) != b"\0":
        return at
    # Comparing is a hundred times faster than stripping, so only the last few bytes are stripped.
    for step in _ZERO_STEPS:
        zeros = bytes(step)
        while at + step <= end and window.read(at, step) == zeros:
            at += step
    rest = window.read(at, min(_ZERO_STEPS[-1], end - at))
    return at + len(rest) - len(rest.lstrip(b"\0"))


def _container_at(window: Window, at: int, section_end: int, is_loaded: bool) -> Container:
    if at + _CONTAINER.size > section_end:
        raise DamagedBinaryError(f"the CUDA container at byte {at} is cut short")
    magic, version, header_size, images_size = _CONTAINER.unpack(window.read(at, _CONTAINER.size))
    if magic != _MAGIC:
        raise DamagedBinaryError(f"there is no CUDA container at byte {at}, where one should start")
    size = header_size + images_size
    if header_size < _CONTAINER.size or at + size > section_end:
        raise DamagedBinaryError(f"the CUDA container at byte {at} has an impossible size")
    if version != _CONTAINER_VERSION or header_size != _CONTAINER.size:
        return Container(at, size, is_loaded, oddity=f"version {version} with a header of {header_size} bytes")
    try:
        return Container(at, size, is_loaded, images=list(_images(window, at + header_size, at + size)))
    except _NotUnderstoodError as error:
        return Container(at, size, is_loaded, oddity=str(error))


def _images(window: Window, at: int, end: int) -> Iterator[Image]:
    while at < end:
        if at + _IMAGE.size > end:
            raise DamagedBinaryError(f"the CUDA image at byte {at} is cut short")
        kind, version, header_size, code_size, number, flags = _IMAGE.unpack(window.read(at, _IMAGE.size))
        size = header_size + code_size
        if header_size < _IMAGE.size or at + size > end:
            raise DamagedBinaryError(f"the CUDA image at byte {at} has an impossible size")
        if kind not in (_PTX, _MACHINE_CODE) or version != _IMAGE_VERSION:
            raise _NotUnderstoodError(f"an image of kind {kind}, version {version:#x}")
        suffix = _SUFFIXES.get(flags & _SUFFIX_FLAGS)
        if suffix is None or number not in _ARCHITECTURES:
            raise _NotUnderstoodError(f"an image for architecture {number} with the flags {flags:#x}")
        if size % _ALIGNMENT and at + size < end:
            # Moving the images that follow it would change their alignment.
            raise _NotUnderstoodError("an image of an odd size")
        target = GpuTarget(number, suffix, is_ptx=kind == _PTX)
        is_blank = code_size <= _LARGEST_BLANK and _is_blank(window.read(at + header_size, code_size))
        yield Image(target, at, size, is_zstd=bool(flags & _ZSTD_FLAG), is_blank=is_blank)
        at += size


def _is_blank(code: bytes) -> bool:
    """Machine code is an ELF file, with a section for each kernel. Of a compressed image we cannot tell."""
    is_plain = code.startswith(b"\x7fELF") and b".nv.info\0" in code
    return is_plain and not any(section in code for section in (b".text.", b".nv.global", b".nv.constant"))


def write_pruned(source: Path, containers: Sequence[Container], gpus: Sequence[int], target: Path) -> None:
    """Copy a library with only the images that `gpus` need.

    Code elsewhere in the library points at each container's start, so nothing may move but the images inside one.
    The kept ones go to its front and the rest becomes zeros, which compress to almost nothing.
    """
    with source.open("rb") as original, target.open("wb") as out:
        copy = _copier(original, out)
        for container in containers:
            kept = container.kept_for(*gpus)
            if len(kept) == len(container.images):
                continue
            copy(out.tell(), container.offset - out.tell())
            out.write(_CONTAINER.pack(_MAGIC, _CONTAINER_VERSION, _CONTAINER.size, sum(image.size for image in kept)))
            for image in kept:
                copy(image.offset, image.size)
            # What a seek passes over reads as zeros, and takes no room on most disks.
            out.seek(container.offset + container.size)
        size = source.stat().st_size
        copy(out.tell(), size - out.tell())
        out.truncate(size)


def _copier(original: BinaryIO, out: BinaryIO) -> Callable[[int, int], None]:
    def copy(offset: int, size: int) -> None:
        original.seek(offset)
        for done in range(0, size, _STEP):
            out.write(original.read(min(_STEP, size - done)))

    return copy
