"""Former names of what `pycode` now answers."""

from collections.abc import Collection

from orchestrator.pycode.module import SourceModule
from orchestrator.pycode.reader import code_of
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel


def calls_a_library_opener(code: bytes) -> bool:
    return SourceModule(WheelFile.of("module.py", code)).opens_libraries.is_possible


class PythonSources:
    def __init__(self, wheel: Wheel, skip: Collection[str] = ()) -> None:
        self._code = code_of(wheel).without(skip)

    def naming(self, word: str) -> bool:
        return self._code.names(word).is_possible

    def opening(self, library: str) -> bool:
        return self._code.opens(library).is_possible
