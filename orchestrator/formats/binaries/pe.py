"""Reading Windows DLLs and programs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pefile

from orchestrator.formats.binaries.model import MODULE_ENTRY_POINTS, Binary, DamagedBinaryError, Import, Need
from orchestrator.formats.binaries.names import is_hashed, unhashed
from orchestrator.formats.binaries.window import Window

# pefile's defaults silently drop most of torch's imports and cut long C++ names.
_MOST_SYMBOLS = 1 << 22
pefile.MAX_IMPORT_SYMBOLS = _MOST_SYMBOLS
pefile.MAX_SYMBOL_NAME_LENGTH = pefile.MAX_IMPORT_NAME_LENGTH = 1 << 14

_ARCHS = {0x14C: "i686", 0x8664: "x86_64", 0xAA64: "aarch64"}
_EXPORTS, _IMPORTS, _SIGNATURE, _DEBUG, _DELAY_IMPORTS = 0, 1, 4, 6, 13
_EXTENDED_CHARACTERISTICS = 20
"""The one kind of debug record that the loader reads."""


class _Export(NamedTuple):
    name: str
    forward: Import | None


def read(path: Path, holes: Sequence[range] = ()) -> Binary | None:
    with path.open("rb") as file:
        window = Window(file, holes=holes)
        try:
            with pefile.PE(str(path), fast_load=True, max_symbol_exports=_MOST_SYMBOLS) as image:
                return _binary(image, window)
        except (pefile.PEFormatError, AttributeError, TypeError) as error:
            raise DamagedBinaryError("its headers are cut short or invalid") from error


def acting_parts(path: Path, window: Window) -> Iterator[bytes]:
    """Yield what `contents.code_digest` hashes."""
    try:
        with pefile.PE(str(path), fast_load=True, max_symbol_exports=_MOST_SYMBOLS) as image:
            image.parse_data_directories(directories=[_IMPORTS, _DELAY_IMPORTS, _DEBUG], import_dllnames_only=True)
            idle = sorted(_idle_spans(image), key=lambda span: span.start)
            names = [unhashed(_text(entry.dll)) for entry in _import_entries(image)]
    except (pefile.PEFormatError, AttributeError, TypeError) as error:
        raise DamagedBinaryError("its headers are cut short or invalid") from error
    yield repr(names).encode()
    position = 0
    for span in [*filter(None, idle), range(window.size, window.size)]:
        yield from window.pieces(position, span.start - position)
        position = max(position, span.stop)


def _idle_spans(image: Any) -> Iterator[range]:
    """Yield where the time stamps, the checksum, the signature, the debug records and bundled DLLs' names are."""

    def span(start: int, size: int = 4) -> range:
        return range(start, start + size)

    folders = image.OPTIONAL_HEADER.DATA_DIRECTORY
    yield span(image.FILE_HEADER.get_field_absolute_offset("TimeDateStamp"))
    yield span(image.OPTIONAL_HEADER.get_field_absolute_offset("CheckSum"))
    yield span(folders[_SIGNATURE].get_file_offset(), 8)
    # This one address is an offset in the file.
    yield span(folders[_SIGNATURE].VirtualAddress, folders[_SIGNATURE].Size)
    if folders[_EXPORTS].Size:
        yield span(image.get_offset_from_rva(folders[_EXPORTS].VirtualAddress) + 4)
    for record in (entry.struct for entry in getattr(image, "DIRECTORY_ENTRY_DEBUG", ())):
        yield span(record.get_field_absolute_offset("TimeDateStamp"))
        if record.Type != _EXTENDED_CHARACTERISTICS:
            yield span(record.PointerToRawData, record.SizeOfData)
    for entry in _import_entries(image):
        if is_hashed(_text(entry.dll)):
            name = entry.struct.Name if hasattr(entry.struct, "Name") else entry.struct.szName
            yield span(image.get_offset_from_rva(name), len(entry.dll))


def _import_entries(image: Any) -> list[Any]:
    return [*getattr(image, "DIRECTORY_ENTRY_IMPORT", ()), *getattr(image, "DIRECTORY_ENTRY_DELAY_IMPORT", ())]


def _binary(image: Any, window: Window) -> Binary | None:
    arch = _ARCHS.get(image.FILE_HEADER.Machine)
    if arch is None:
        return None
    if len(image.sections) < image.FILE_HEADER.NumberOfSections:
        raise DamagedBinaryError("it is cut short")
    for section in image.sections:
        window.require(section.PointerToRawData, section.SizeOfRawData)
    image.parse_data_directories(directories=[_IMPORTS, _DELAY_IMPORTS, _EXPORTS])
    needs, imports = _needs_and_imports(image)
    exports = list(_exports(image))
    names = [export.name for export in exports]
    return Binary(
        format="pe",
        arch=arch,
        executable=not image.FILE_HEADER.IMAGE_FILE_DLL,
        extension=any(name.startswith(MODULE_ENTRY_POINTS) for name in names),
        needs=tuple(needs),
        imports=tuple(imports),
        read_exports=lambda: names,
        forwards={export.name: export.forward for export in exports if export.forward},
    )


def _needs_and_imports(image: Any) -> tuple[list[Need], list[Import]]:
    needs: dict[str, Need] = {}
    imports = []
    for table, is_delayed in (("DIRECTORY_ENTRY_IMPORT", False), ("DIRECTORY_ENTRY_DELAY_IMPORT", True)):
        for entry in getattr(image, table, ()):
            # One DLL may have several entries, in any letter case.
            name = _text(entry.dll)
            need = needs.setdefault(name.lower(), Need(name, optional=is_delayed))
            imports += [Import(_imported_name(symbol), need.name) for symbol in entry.imports]
    return list(needs.values()), imports


def _imported_name(symbol: Any) -> str:
    return f"#{symbol.ordinal}" if symbol.import_by_ordinal else _text(symbol.name)


def _exports(image: Any) -> Iterator[_Export]:
    """A symbol can be imported by its number, and by its name if it has one."""
    if not hasattr(image, "DIRECTORY_ENTRY_EXPORT"):
        return
    for symbol in image.DIRECTORY_ENTRY_EXPORT.symbols:
        forward = _forward(_text(symbol.forwarder)) if symbol.forwarder else None
        yield _Export(f"#{symbol.ordinal}", forward)
        if symbol.name:
            yield _Export(_text(symbol.name), forward)


def _forward(text: str) -> Import:
    """A forwarded export is written `library.symbol`, usually without the library's suffix."""
    library, _, symbol = text.rpartition(".")
    if not library.lower().endswith((".dll", ".pyd")):
        library += ".dll"
    return Import(symbol, library)


def _text(name: bytes) -> str:
    return name.decode(errors="replace")
