"""Runs split-build, and writes to a file how long it waited for the build's own commands.

Usage: overhead.py FILE ARGUMENT...
"""

import sys
import time
from pathlib import Path

from orchestrator.base.process import Log
from orchestrator.cli import main

waits = []
untimed = Log.run


def timed(log, command, *arguments):
    started = time.perf_counter()
    untimed(log, command, *arguments)
    # What uv installs for a build is our work, not the project's.
    if Path(command[0]).stem != "uv":
        waits.append(time.perf_counter() - started)


Log.run = timed
status = main(sys.argv[2:])
Path(sys.argv[1]).write_text(str(sum(waits)))
sys.exit(status)
