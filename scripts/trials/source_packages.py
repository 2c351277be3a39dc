"""Real source packages, and the CPU time that building them takes."""

import resource
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from uv import find_uv_bin

from orchestrator.host.interpreters import find_interpreter
from orchestrator.host.uv import uv_variables


class CommandFailedError(Exception):
    pass


def unpacked(downloads, requirement, target):
    """Unpack a release's source package at `target`. The archive is kept in `downloads` for next time."""
    folder = Path(downloads, "source", requirement)
    if not list(folder.glob("*.tar.gz")):
        name = requirement.partition("==")[0]
        cpu_seconds(
            sys.executable, "-m", "pip", "download", "--no-deps", f"--no-binary={name}", "-d", folder, requirement
        )
    staging = target.with_name(f"{target.name}.unpacking")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(staging, filter="data")
    shutil.move(next(staging.iterdir()), target)
    return target


def cpu_seconds(*command, **options):
    """Return the user and system time of a command and all that it starts, and what it printed."""

    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        raise CommandFailedError(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return used() - before, done.stdout


def plain_build(source, python, out):
    """Return the CPU time of the project's own build, in a fresh copy and with no compiler cache."""
    copy = shutil.copytree(source, out / f"source-{Path(python).name}", symlinks=True)
    command = [find_uv_bin(), "build", "--wheel", "--python", find_interpreter(python).executable, "--out-dir", out]
    seconds, _ = cpu_seconds(*command, copy, env=uv_variables() | {"CCACHE_DISABLE": "1"})
    shutil.rmtree(copy)
    return seconds


def objects_text(report):
    """Return the objects that each Python compiled and reused, as in `cp312 7+0, cp313 1+6`."""
    return ", ".join(f"{count['python']} {count['compiled']}+{count['reused']}" for count in report["objects"])
