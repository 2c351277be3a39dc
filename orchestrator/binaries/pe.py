"""Reading Windows DLLs and programs."""

from pathlib import Path
from typing import Any

import pefile

from orchestrator.binaries.model import MODULE_ENTRY_POINTS, Binary, DamagedBinaryError, Import, Need
from orchestrator.binaries.window import Window

# pefile's defaults silently drop most of torch's imports and cut long C++ names.
pefile.MAX_IMPORT_SYMBOLS = 1 << 22
pefile.MAX_SYMBOL_NAME_LENGTH = pefile.MAX_IMPORT_NAME_LENGTH = 1 << 14

_ARCHS = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64"}
_EXPORTS, _IMPORTS, _DELAY_IMPORTS = 0, 1, 13


def read(path: Path) -> Binary | None:
    with path.open("rb") as file:
        window = Window(file)
        try:
            with pefile.PE(str(path), fast_load=True, max_symbol_exports=1 << 22) as image:
                return _binary(image, window)
        except (pefile.PEFormatError, AttributeError, TypeError) as error:
            raise DamagedBinaryError("its headers are cut short or invalid") from error


def _binary(image: Any, window: Window) -> Binary | None:
    arch = _ARCHS.get(image.FILE_HEADER.Machine)
    if arch is None:
        return None
    if len(image.sections) < image.FILE_HEADER.NumberOfSections:
        raise DamagedBinaryError("it is cut short")
    for section in image.sections:
        window.require(section.PointerToRawData, section.SizeOfRawData)
    image.parse_data_directories(directories=[_IMPORTS, _DELAY_IMPORTS, _EXPORTS])
    needs: dict[str, Need] = {}
    imports = []
    for table, optional in (("DIRECTORY_ENTRY_IMPORT", False), ("DIRECTORY_ENTRY_DELAY_IMPORT", True)):
        for entry in getattr(image, table, ()):
            library = needs.setdefault(_text(entry.dll).lower(), Need(_text(entry.dll), optional)).name
            imports += [
                Import(f"#{symbol.ordinal}" if symbol.import_by_ordinal else _text(symbol.name), library)
                for symbol in entry.imports
            ]
    exports = []
    forwards = {}
    for symbol in image.DIRECTORY_ENTRY_EXPORT.symbols if hasattr(image, "DIRECTORY_ENTRY_EXPORT") else ():
        names = [f"#{symbol.ordinal}", *([_text(symbol.name)] if symbol.name else [])]
        exports += names
        if symbol.forwarder:
            library, _, target = _text(symbol.forwarder).rpartition(".")
            library += "" if library.lower().endswith((".dll", ".pyd")) else ".dll"
            forwards.update(dict.fromkeys(names, Import(target, library)))
    return Binary(
        format="pe",
        arch=arch,
        executable=not image.FILE_HEADER.IMAGE_FILE_DLL,
        extension=any(name.startswith(MODULE_ENTRY_POINTS) for name in exports),
        needs=tuple(needs.values()),
        imports=tuple(imports),
        read_exports=lambda: exports,
        forwards=forwards,
    )


def _text(name: bytes) -> str:
    return name.decode(errors="replace")
