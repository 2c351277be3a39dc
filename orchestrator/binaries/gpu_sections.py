"""Where an ELF file keeps code for GPUs."""

from orchestrator.binaries.elf_sections import SectionKind, read_sections
from orchestrator.binaries.model import GpuSection
from orchestrator.binaries.window import Window

LOADED_CUDA = ".nv_fatbin"
RELOCATABLE_CUDA = "__nv_relfatbin"
"""With separate compilation, the inputs from which the device linker made the loaded code."""
ROCM = ".hip_fatbin"

_NAMES = {name.encode(): name for name in (LOADED_CUDA, RELOCATABLE_CUDA, ROCM)}
_WIDE_LITTLE_ENDIAN = b"\x7fELF\2\1"
_HEADER_SIZE = 64


def gpu_sections(window: Window) -> tuple[GpuSection, ...]:
    """Return the sections of GPU code, in the order of the file. CUDA has only 64-bit little-endian hosts."""
    if window.size < _HEADER_SIZE or window.read(0, len(_WIDE_LITTLE_ENDIAN)) != _WIDE_LITTLE_ENDIAN:
        return ()
    found = [
        GpuSection(_NAMES[section.name], section.offset, section.size)
        for section in read_sections(window)
        if section.name in _NAMES and section.size and section.kind != SectionKind.NOBITS
    ]
    return tuple(sorted(found, key=lambda section: section.offset))
