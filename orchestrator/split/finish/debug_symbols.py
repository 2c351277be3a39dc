"""The transform for `--debug-symbols`: debug information leaves the wheels, for a folder that debuggers read."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from orchestrator.base.errors import BuildError
from orchestrator.base.files import cores, new_folder, remove
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import DEBUG_INFO_KEPT
from orchestrator.base.progress import Progress
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.debug_info import separate_debug_info, stripped_objects
from orchestrator.formats.binaries.model import Binary, DamagedBinaryError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.split.finish.shipment import Shipment, Transformed
from orchestrator.split.repair.generated.package import build_id


def debug_symbols_apart(shipment: Shipment, folder: Path, scratch: Path, progress: Progress) -> Transformed:
    debug_files: dict[Path, Path] = {}

    def stripped(file: WheelFile) -> WheelFile:
        if file.binary is None:
            new = _stripped_for_linkers(file, scratch)
            if new is not file:
                # Debuggers cannot join an object with its debug information, so it is kept whole.
                place = Path(folder, "unstripped", build_id([file]), base_name(file.path))
                debug_files[place] = file.extract(new_folder(scratch) / "whole")
            return new
        new, own_id, debug = _separated(file, scratch)
        if own_id:
            debug_files[Path(folder, ".build-id", own_id[:2], f"{own_id[2:]}.debug")] = debug
        return new

    replacements: dict[Wheel, list[Wheel]] = {}
    findings: list[Finding] = []
    with progress.step("debug symbols"), ThreadPoolExecutor(cores()) as pool:
        wheels = shipment.fully_read(scratch)
        for wheel in wheels:
            files = pool.map(stripped, filter(_may_be_stripped, wheel.files.values()))
            if changed := [file for file in files if file is not wheel.files[file.path]]:
                replacements[wheel] = [wheel.adding(changed)]
            findings += _left_alone(wheel)
    if replacements:
        # The whole wheels were measured with their debug information, so no saving can be claimed for the cut.
        for wheel in (wheel for wheel in wheels if wheel.role == "thin"):
            replacements[wheel] = [one.recording(whole_size=None) for one in replacements.get(wheel, [wheel])]
    if not debug_files and not findings:
        progress.say("no file has debug information; compile with -g")
    return Transformed([replace(shipment.with_replaced(replacements, scratch), debug_files=debug_files)], findings)


def _may_be_stripped(file: WheelFile) -> bool:
    if file.binary:
        return file.binary.debug_size > 0 and not file.binary.has_trailer
    return file.path.endswith((".a", ".o"))


def _left_alone(wheel: Wheel) -> Iterator[Finding]:
    if any(binary.format != "elf" for binary in wheel.binaries.values()):
        message = "--debug-symbols takes apart only ELF files, so this wheel's binaries are as they were."
        yield DEBUG_INFO_KEPT.finding(message, wheel=wheel.label)
    for path, binary in wheel.binaries.items():
        if binary.debug_size and binary.has_trailer:
            message = f"{path} keeps its debug information, because the data that is appended to it must not move."
            yield DEBUG_INFO_KEPT.finding(message, wheel=wheel.label, file=path)


def _stripped_for_linkers(file: WheelFile, scratch: Path) -> WheelFile:
    whole = file.read()
    try:
        stripped = stripped_objects(whole)
    except (DamagedBinaryError, KeyError):
        return file  # test suites ship broken objects on purpose
    if stripped is whole:
        return file
    copy = new_folder(scratch) / "stripped"
    copy.write_bytes(stripped)
    return WheelFile.from_disk(file.path, copy, file.mode)


def _separated(file: WheelFile, scratch: Path) -> tuple[WheelFile, str | None, Path]:
    """Return the stripped file, its build id and its debug file. Raise BuildError if it does not read back."""
    folder = new_folder(scratch)
    source = file.unpacked or file.extract(folder / "whole")
    stripped, debug = folder / f"stripped-{base_name(file.path)}", folder / "debug"
    own_id = separate_debug_info(source, stripped, debug)
    remove(folder / "whole")
    if own_id is None:
        return file, None, debug
    binary = read_binary(stripped, "elf")
    if binary is None or file.binary is None or _what_loaders_see(binary) != _what_loaders_see(file.binary):
        raise BuildError(
            f"{file.path} did not read back after its debug information was taken out.", "Leave out --debug-symbols."
        )
    return WheelFile.from_disk(file.path, stripped, file.mode, binary), own_id, debug


def _what_loaders_see(binary: Binary) -> object:
    return binary.soname, binary.needs, binary.search, binary.imports, binary.exports, binary.page_size
