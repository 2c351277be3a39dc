"""Downloads a project's release as its maintainer would split it: the wheels for several Pythons."""

from common import download
from wheels.work import PINNED_BY

from orchestrator.formats.wheels.read import peek_wheel

LATER_PYTHONS = ("3.12",)


def release_of(project, downloads):
    """Return the wheel for Python 3.11, then those for the later Pythons. An abi3 wheel serves them all."""
    first = download(downloads, _requirement(project, downloads))
    wheel = peek_wheel(first)
    if not any(tag.is_for_one_python for tag in wheel.interpreters):
        return [first]
    later = [download(downloads, f"{project}=={wheel.version}", python=python) for python in LATER_PYTHONS]
    return list({path.name: path for path in [*later, first]}.values())[::-1]


def _requirement(project, downloads):
    if project not in PINNED_BY:
        return project
    (pin,) = peek_wheel(download(downloads, PINNED_BY[project])).requirements_on(project)
    return f"{project}{pin.specifier}"
