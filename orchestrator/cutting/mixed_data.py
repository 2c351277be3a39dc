"""With relocated libraries, one wheel supplies the files that go with them. Another Python's may differ."""

from collections.abc import Iterator

from orchestrator.cutting.harmless import differs_harmlessly
from orchestrator.cutting.relocation import Cut, Relocation, Rule
from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.findings.splitting import ONE_BUILD_TAKEN
from orchestrator.linkage.binary_strings import WheelStrings
from orchestrator.linkage.self_location import is_bundled
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_import_library, is_runtime_data

_LISTED = 12


def check_data_fits(cut: Cut, native: Wheel) -> list[Finding]:
    """Name the files of which `native` has another version than this cut would have given it.

    Raise InputError for data, and for a file that a library names. Python code and headers get a warning.
    """
    differing = list(_differing(cut, native))
    strings = WheelStrings(cut.source)
    if looked_for := [item for item in differing if _is_looked_for(item, cut, strings)]:
        lines = "".join(f"\n  {item.path}: {item.reason}" for item in looked_for[:_LISTED])
        message = f"{cut.source.label} has other data for its libraries than {native.label}:{lines}"
        raise InputError(message, "Make the builds agree, or list that library under `split.keep` in a recipe.")
    if not differing:
        return []
    lines = "".join(f"\n  {item.path}" for item in differing)
    message = f"the libraries could read these, and {native.label} does not have them as this wheel does:{lines}"
    return [ONE_BUILD_TAKEN.finding(message, "Run your tests with each Python.", wheel=cut.source.label)]


def _differing(cut: Cut, native: Wheel) -> Iterator[Relocation]:
    for path, new_path in cut.moved.items():
        own, shared = cut.source.files[path], native.files.get(new_path)
        # The repair points CMake files at the new place, so they are never as they were.
        if _is_compiled(own) or path.endswith(".cmake"):
            continue
        if shared is None or (own.digest != shared.digest and not differs_harmlessly(own, shared, cut.source)):
            yield cut.relocations[path]


def _is_compiled(file: WheelFile) -> bool:
    """Two builds of one library differ in bytes. The static checks compare their symbols."""
    return file.binary is not None or file.path.endswith(".a") or is_import_library(file.path)


def _is_looked_for(item: Relocation, cut: Cut, strings: WheelStrings) -> bool:
    if not item.is_copy:
        return item.reason.rule is Rule.LOOKED_FOR
    readers = [path for path in cut.moved_binaries if not is_bundled(cut.source, path)]
    return is_runtime_data(item.path) or any(strings.of(reader).leads_to(item.path) for reader in readers)
