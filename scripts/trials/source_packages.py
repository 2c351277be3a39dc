"""Real source packages, and the CPU time that building them takes."""

import os
import resource
import shutil
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from orchestrator.host.interpreters import find_interpreter
from orchestrator.host.uv import uv_variables
from orchestrator.payload.compiler.settings import read_records


class CommandFailedError(Exception):
    pass


def unpacked(downloads, requirement, target):
    """Unpack a release's source package at `target`. The archive is kept in `downloads` for next time."""
    folder = Path(downloads, "source", requirement)
    if not list(folder.glob("*.tar.gz")):
        name = requirement.partition("==")[0]
        timed(sys.executable, "-m", "pip", "download", "--no-deps", f"--no-binary={name}", "-d", folder, requirement)
    staging = target.with_name(f"{target.name}.unpacking")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(staging, filter="data")
    shutil.move(next(staging.iterdir()), target)
    return target


class Cost(NamedTuple):
    cpu: float
    """The user and system time of a command and all that it starts."""
    clock: float

    @classmethod
    def of_all(cls, costs):
        return cls(*map(sum, zip(*costs, strict=True)))

    def against(self, other):
        return f"{self.cpu / other.cpu:.2f} (by the clock {self.clock / other.clock:.2f}) times"

    def __str__(self):
        return f"{self.cpu:.1f} CPU s in {self.clock:.1f} s"


def _cpu_used():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(*command, **options):
    """Return what a command cost, and what it printed."""
    before, started = _cpu_used(), time.monotonic()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        raise CommandFailedError(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return Cost(_cpu_used() - before, time.monotonic() - started), done.stdout


def plain_build(source, python, out, subfolder="."):
    """Return the cost of the project's own build, in a fresh copy and with no compiler cache."""
    copy = shutil.copytree(source, out / f"source-{Path(python).name}" / source.name, symlinks=True)
    command = [find_uv_bin(), "build", "--wheel", "--python", find_interpreter(python).executable, "--out-dir", out]
    cost, _ = timed(*command, cwd=copy / subfolder, env=uv_variables() | {"CCACHE_DISABLE": "1"})
    shutil.rmtree(copy)
    return cost


def reused_compile_time(cache, python):
    """Compile what one Python's last build reused, which is the library, and return the CPU time."""
    (record,) = [*cache.glob(f"trees/*/*.python-{python}/*.cc/calls")] or cache.glob("trees/*/*.python/*.cc/calls")
    calls = [call for call in read_records(str(record)) if call.is_reused and Path(call.folder).exists()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        before = _cpu_used()
        list(pool.map(lambda call: subprocess.run(call.words, cwd=call.folder, capture_output=True), calls))
    return _cpu_used() - before


def objects_text(report):
    """Return the objects that each Python compiled and reused, as in `cp312 7+0, cp313 1+6`."""
    return ", ".join(f"{count['python']} {count['compiled']}+{count['reused']}" for count in report["objects"])


class Package(NamedTuple):
    requirement: str
    built_with: str
    tests: str = ""
    """Arguments for pytest. The first lies in the folder that has the tests."""
    test_requirements: str = ""

    @property
    def name(self):
        return self.requirement.partition("==")[0]


def own_tests(package, source, report, folder):
    """Run the package's tests on Python 3.13, whose objects others compiled, away from its source.

    Return pytest's last line, and the outcome of each test.
    """
    python, uv = folder / "venv/bin/python", find_uv_bin()
    timed(uv, "venv", "--no-project", "--python", find_interpreter("3.13").executable, folder / "venv")
    wheels = [wheel["path"] for wheel in report["wheels"]]
    fitting = [path for path in wheels if any(tag in path for tag in ("-cp313-", "-abi3-", "-py3-none-"))]
    timed(uv, "pip", "install", "--python", python, *fitting, "pytest", *package.test_requirements.split())
    tests = package.tests.split()
    (folder / "testing").mkdir()
    if not tests[0].startswith("-"):
        # Data for the tests may lie in a `tests` folder of its own.
        for top in {Path(tests[0]).parts[0], *(path.name for path in source.glob("tests/"))}:
            shutil.copytree(source / top, folder / "testing" / top)
    command = [python, "-m", "pytest", "-q", "-rA", "--tb=no", *tests]
    lines = subprocess.run(command, cwd=folder / "testing", capture_output=True, text=True).stdout.splitlines()
    outcomes = {line.partition(" - ")[0] for line in lines if line.startswith(("PASSED", "FAILED", "ERROR"))}
    if not any(outcome.startswith("PASSED") for outcome in outcomes):
        raise CommandFailedError("\n".join(["No test passed:", *lines[-20:]]))
    return lines[-1], outcomes
