"""The empty wheel that satisfies a pin on the platforms that were not split."""

from collections.abc import Sequence

from orchestrator.cutting.native import licence_files
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import ANY_PYTHON, Wheel
from orchestrator.wheels.pins import STAND_IN_NOTE

_NOTE = """\
This wheel is empty. On this platform the project's own wheel holds everything, but all the wheels of a version
must declare the same requirements, or lock files go wrong.
"""


def stand_in_for(real: Wheel, platform_tags: Sequence[str]) -> Wheel:
    """Make an empty wheel with the metadata of `real`, since an index may show or lock that of either."""
    info = [*licence_files(real), WheelFile.of(STAND_IN_NOTE, _NOTE)]
    empty = real.with_files([]).with_info(info).with_manifest(None).with_build_tag("")
    return empty.with_tags([ANY_PYTHON], platform_tags)
