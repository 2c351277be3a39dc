"""Running one of cibuildwheel's commands, in its container, with our scripts in front of the compilers.

Its variables are as cibuildwheel and the project have made them, so `python` on PATH is the one being built for.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import time
from ast import literal_eval
from pathlib import Path

from .scripts import Scripts
from .settings import Settings, load, marks_of, save

PROJECT = "/project"
"""Where cibuildwheel puts the source."""
BUILD = "build"
"""The kind of command that makes a wheel. Any other, such as `before-all`, only has its objects cached."""
_PROBE = """import sys, sysconfig
settings = [sysconfig.get_config_var(name) or "" for name in ("CC", "CXX", "CFLAGS", "SOABI")]
print(ascii([*settings, sys.base_prefix, sys.version_info[1]]))"""


def routed(shared: str, kind: str) -> dict[str, str]:
    """Return the variables with which to run the command."""
    env = dict(os.environ)
    cc, cxx, flags, abi, prefix, minor = literal_eval(subprocess.check_output(["python", "-c", _PROBE], text=True))
    settings = Settings(**load(f"{shared}/settings"))
    settings.folder = f"{shared}/{kind}-{time.time_ns()}"
    os.makedirs(settings.folder)
    scripts = Scripts(env, [name for command in (cc, cxx) for name in command.split()[:1] if "/" not in name], False)
    place = scripts.install(Path("/tmp/split-build"))
    settings.scripts, settings.record, settings.base = str(place), f"{settings.folder}/calls", PROJECT
    settings.python_flags, settings.python_prefix, settings.python_marks = flags.split(), prefix, marks_of(minor)
    settings.way_in = shlex.split(env.pop("SPLIT_BUILD_WAY_IN"))
    if "CCACHE_DISABLE" in env:
        settings.ccache = ""
    if kind == BUILD:
        # Only the builds of one container have the same headers.
        settings.memo = "/tmp/split-build/preprocessed"
        os.makedirs(settings.memo, exist_ok=True)
        save(f"{settings.folder}/python", (abi, minor, bool(settings.ccache)))
    else:
        settings.links = ""
    scripts.save(settings)
    return {**scripts.routed(place), "SPLIT_BUILD_COMPILERS": settings.folder}


def run(shared: str, kind: str, *command: str) -> None:
    """`shared` is the folder that the host has mounted."""
    try:
        env = routed(shared, kind)
    except Exception as error:
        print(f"split-build: this runs as it would without us, because of {error!r}", file=sys.stderr)
        env = dict(os.environ)
    os.execvpe(command[0], command, env)


def give_back(*folders: str) -> None:
    """With Docker, what the container writes belongs to root. Give it to the owner of its mounted folder."""
    for folder in folders:
        owner = os.stat(folder)
        for parent, inner, files in os.walk(folder):
            for name in (*inner, *files):
                os.lchown(os.path.join(parent, name), owner.st_uid, owner.st_gid)
