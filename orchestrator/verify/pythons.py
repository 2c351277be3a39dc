"""Which interpreters a wheel set is tried on."""

from collections.abc import Sequence

from packaging.tags import compatible_tags, cpython_tags, generic_tags

from orchestrator.errors import InputError
from orchestrator.toolchain.interpreters import Interpreter, default_python, find_interpreter
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.narrowing import is_shared_wheel

_OLDEST_MINOR = 8
"""uv makes no environment for an older Python."""
_NEWEST_MINOR = 30
_LATER_VERSIONS_TRIED = 5


def wheel_python(wheel: Wheel) -> str | None:
    """Return the one Python version that the wheel is for, such as 3.13t or pypy3.10, if there is only one."""
    if is_shared_wheel(wheel):
        return None  # its bindings decide
    for tag in sorted(wheel.interpreters):
        if tag.is_for_one_python and tag.python.startswith(("cp", "pp")):
            implementation = "pypy" if tag.python.startswith("pp") else ""
            threading = "t" if tag.abi.endswith("t") else ""
            return f"{implementation}{tag.python[2]}.{tag.python[3:]}{threading}"
    return None


def oldest_minor(wheels: Sequence[Wheel]) -> int:
    """Return N for the oldest Python 3.N that all of the wheels admit."""
    oldest = _OLDEST_MINOR
    for wheel in wheels:
        oldest = max(oldest, min(tag.minor for tag in wheel.interpreters))
    for minor in range(oldest, _NEWEST_MINOR):
        # `>=3.9.2` admits 3.9, in its later releases.
        if all(wheel.metadata.admits_python(f"3.{minor}.99") for wheel in wheels):
            return minor
    return oldest


def fits(interpreter: Interpreter, wheels: Sequence[Wheel]) -> bool:
    version = ".".join(map(str, interpreter.version))
    return all(_takes_tag(interpreter, wheel) and wheel.metadata.admits_python(version) for wheel in wheels)


def _takes_tag(interpreter: Interpreter, wheel: Wheel) -> bool:
    """Whether an installer for this interpreter takes the wheel, whatever its platform."""
    name, version = interpreter.tag.removesuffix(interpreter.abiflags), interpreter.version[:2]
    if interpreter.implementation == "cpython":
        # A debug build imports ordinary modules too.
        own = cpython_tags(version, [interpreter.tag, interpreter.tag.replace("d", "")], ["any"])
    else:
        # We do not know another implementation's ABI tag, so its version alone decides.
        own = generic_tags(name, [tag.abi for tag in wheel.tags], ["any"])
    taken = {(tag.interpreter, tag.abi) for tag in (*own, *compatible_tags(version, name, ["any"]))}
    return not taken.isdisjoint(wheel.interpreters)


def wanted_python(wheels: Sequence[Wheel]) -> str:
    """Return the version that the wheels are for, or else the oldest that they admit."""
    exact = next(filter(None, map(wheel_python, wheels)), None)
    return exact or f"3.{oldest_minor(wheels)}"


def find_fitting(wheels: Sequence[Wheel]) -> Interpreter | None:
    """Look for an interpreter of this machine that can install the wheels."""
    if any(map(wheel_python, wheels)):
        requests = [wanted_python(wheels)]
    else:
        oldest = oldest_minor(wheels)
        versions = [f"3.{minor}" for minor in range(oldest, oldest + _LATER_VERSIONS_TRIED)]
        requests = [default_python(False), *versions]
    for request in requests:
        interpreter = _find(request)
        if interpreter and fits(interpreter, wheels):
            return interpreter
    return None


def find_oldest(wheels: Sequence[Wheel], tried: Interpreter) -> Interpreter | None:
    """Return the oldest Python that abi3 wheels claim, if it is at hand and is not the one that was `tried`.

    Bindings that were compiled with a newer Python easily use a function that the oldest lacks.
    """
    is_abi3 = any(tag.abi == "abi3" for wheel in wheels for tag in wheel.interpreters)
    if not is_abi3 or tried.version[1] <= oldest_minor(wheels):
        return None
    interpreter = _find(wanted_python(wheels))
    return interpreter if interpreter and fits(interpreter, wheels) else None


def _find(request: str) -> Interpreter | None:
    try:
        return find_interpreter(request)
    except InputError:
        return None
