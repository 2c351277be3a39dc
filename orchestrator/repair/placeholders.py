"""Keeping the folders that moving would leave empty."""

from collections.abc import Iterable

from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, folders_of, join


def placeholders(wheel: Wheel, vacated: Iterable[str], new_home: str) -> list[WheelFile]:
    """Return a file for each folder of the `vacated` paths that would be gone.

    `os.add_dll_directory` and `os.listdir` raise on such a folder, and installers make no empty ones.
    """
    folders = {folder_of(path) for path in vacated if not path.startswith(DATA)} - {""}
    kept = folders_of([*wheel.files, *folders])
    text = f"The files of this folder are now in {new_home}.\n"
    return [WheelFile.of(join(folder, "MOVED.txt"), text) for folder in sorted(folders - kept)]
