"""The transform for `--debug-symbols`: debug information leaves the wheels, for a folder that debuggers read."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from orchestrator.base.errors import BuildError
from orchestrator.base.files import cores, new_folder, remove
from orchestrator.base.findings.splitting import DEBUG_INFO_KEPT
from orchestrator.base.progress import Progress
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.debug_info import separate_debug_info
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.split.finish.shipment import Shipment, Transformed


def debug_symbols_apart(shipment: Shipment, folder: Path, scratch: Path, progress: Progress) -> Transformed:
    debug_files: dict[Path, Path] = {}

    def stripped(file: WheelFile) -> WheelFile:
        new, build_id, debug = _separated(file, scratch)
        if build_id:
            debug_files[Path(folder, ".build-id", build_id[:2], f"{build_id[2:]}.debug")] = debug
        return new

    replacements: dict[Wheel, list[Wheel]] = {}
    findings = []
    with progress.step("debug symbols"), ThreadPoolExecutor(cores()) as pool:
        for wheel in shipment.fully_read(scratch):
            files = [file for file in wheel.files.values() if file.binary and file.binary.has_debug_info]
            if files:
                replacements[wheel] = [wheel.adding(pool.map(stripped, files))]
            if any(binary.format != "elf" for binary in wheel.binaries.values()):
                message = "--debug-symbols takes apart only ELF files, so this wheel's binaries are as they were."
                findings.append(DEBUG_INFO_KEPT.finding(message, wheel=wheel.label))
    if not debug_files and not findings:
        progress.say("no file has debug information; compile with -g")
    return Transformed([replace(shipment.with_replaced(replacements, scratch), debug_files=debug_files)], findings)


def _separated(file: WheelFile, scratch: Path) -> tuple[WheelFile, str | None, Path]:
    """Return the stripped file, its build id and its debug file. Raise BuildError if it does not read back."""
    folder = new_folder(scratch)
    source = file.unpacked or file.extract(folder / "whole")
    stripped, debug = folder / f"stripped-{base_name(file.path)}", folder / "debug"
    build_id = separate_debug_info(source, stripped, debug)
    remove(folder / "whole")
    if build_id is None:
        return file, None, debug
    binary = read_binary(stripped, "elf")
    if binary is None or file.binary is None or _what_loaders_see(binary) != _what_loaders_see(file.binary):
        raise BuildError(
            f"{file.path} did not read back after its debug information was taken out.", "Leave out --debug-symbols."
        )
    return WheelFile.from_disk(file.path, stripped, file.mode, binary), build_id, debug


def _what_loaders_see(binary: Binary) -> object:
    return binary.soname, binary.needs, binary.search, binary.imports, binary.exports, binary.page_size
