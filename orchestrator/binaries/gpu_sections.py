"""Where an ELF file keeps code for GPUs."""

import struct

from orchestrator.binaries.model import GpuSection
from orchestrator.binaries.window import Window

LOADED_CUDA = ".nv_fatbin"
RELOCATABLE_CUDA = "__nv_relfatbin"
"""With separate compilation, the inputs from which the device linker made the loaded code."""
ROCM = ".hip_fatbin"

_NAMES = {name.encode() + b"\0": name for name in (LOADED_CUDA, RELOCATABLE_CUDA, ROCM)}
_WIDE_LITTLE_ENDIAN = b"\x7fELF\2\1"
_HEADER = struct.Struct("<40xQ10x3H")
_SECTION = struct.Struct("<2I16x2Q24x")
_TAKES_NO_SPACE = 8


def gpu_sections(window: Window) -> tuple[GpuSection, ...]:
    """Return the sections of GPU code, in the order of the file. CUDA has only 64-bit little-endian hosts."""
    if window.size < _HEADER.size or window.read(0, len(_WIDE_LITTLE_ENDIAN)) != _WIDE_LITTLE_ENDIAN:
        return ()
    table_at, header_size, count, names_index = _HEADER.unpack(window.read(0, _HEADER.size))
    # The system's loader reads no section header, so a library works with none, or with nonsense there.
    if header_size != _SECTION.size or names_index >= count or table_at + count * header_size > window.size:
        return ()
    headers = list(_SECTION.iter_unpack(window.read(table_at, count * header_size)))
    _, _, names_at, names_size = headers[names_index]
    if names_at + names_size > window.size:
        return ()
    names = window.read(names_at, names_size)
    if not any(spelling in names for spelling in _NAMES):
        return ()
    sections = []
    for name_at, kind, offset, size in headers:
        for spelling, name in _NAMES.items():
            if size and kind != _TAKES_NO_SPACE and names.startswith(spelling, name_at):
                sections.append(GpuSection(name, offset, size))
    return tuple(sorted(sections, key=lambda section: section.offset))
