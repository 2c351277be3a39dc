"""Running a module when Python starts."""

from orchestrator.wheels.file import WheelFile


def start_files(module: str) -> list[WheelFile]:
    """Return the files that make Python call the module's `start()` as it starts.

    Python 3.15 reads the .start file and ignores its namesake's import line, which 3.18 will never run (PEP 829).
    """
    return [
        WheelFile.of(f"{module}.pth", f"import {module}; {module}.start()\n"),
        WheelFile.of(f"{module}.start", f"{module}:start\n"),
    ]
