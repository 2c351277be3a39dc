"""The empty wheel that satisfies a pin on the machines that get no split wheel."""

from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import ANY_PYTHON, Wheel
from orchestrator.wheels.pins import STAND_IN_NOTE, is_stand_in

_NOTE = """\
This wheel is empty. On this platform the project's own wheel holds everything, but all the wheels of a version
must declare the same requirements, or lock files go wrong.
"""


def stand_in_for(real: Wheel) -> Wheel:
    """Make an empty wheel for every machine. It has the metadata of `real`, since an index may show or lock either's.

    Installers rank `py3-none-any` below every other tag, so a machine that has a real wheel never gets this one.
    """
    info = [*real.licence_files, WheelFile.of(STAND_IN_NOTE, _NOTE)]
    empty = real.with_files([]).with_info(info).with_manifest(None).with_build_tag("").with_variant("")
    if real.role == "thin":
        # That of a bindings wheel may admit only its own Python.
        empty = empty.with_field("Requires-Python", [])
    return empty.with_tags([ANY_PYTHON], ["any"])


def stands_in_everywhere(wheel: Wheel) -> bool:
    """Earlier releases of split-build also made stand-ins for one platform."""
    return is_stand_in(wheel) and wheel.platform_tags == ["any"]
