"""Where an ELF file keeps code for GPUs."""

from collections.abc import Iterable

from orchestrator.binaries.elf_sections import Section, SectionKind
from orchestrator.binaries.model import GpuSection
from orchestrator.binaries.window import Window

LOADED_CUDA = ".nv_fatbin"
RELOCATABLE_CUDA = "__nv_relfatbin"
"""With separate compilation, the inputs from which the device linker made the loaded code."""
ROCM = ".hip_fatbin"

_NAMES = {name.encode(): name for name in (LOADED_CUDA, RELOCATABLE_CUDA, ROCM)}
_WIDE_LITTLE_ENDIAN = b"\x7fELF\2\1"
_HEADER_SIZE = 64


def can_host_gpu_code(window: Window) -> bool:
    """CUDA has only 64-bit little-endian hosts."""
    return window.size >= _HEADER_SIZE and window.read(0, len(_WIDE_LITTLE_ENDIAN)) == _WIDE_LITTLE_ENDIAN


def gpu_sections(sections: Iterable[Section]) -> tuple[GpuSection, ...]:
    """Return the sections of GPU code, in the order of the file."""
    found = [
        GpuSection(_NAMES[section.name], section.offset, section.size)
        for section in sections
        if section.name in _NAMES and section.size and section.kind != SectionKind.NOBITS
    ]
    return tuple(sorted(found, key=lambda section: section.offset))
