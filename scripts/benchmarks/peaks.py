"""Runs split-build, and writes to a file its own peak memory and that of the largest program that it started, in MB.

Usage: peaks.py FILE ARGUMENT...
"""

import re
import resource
import sys
from pathlib import Path

from orchestrator.cli import main

status = main(sys.argv[2:])
# getrusage would count the memory of the process that started this one too.
own_kib = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
tools_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
Path(sys.argv[1]).write_text(f"{own_kib * 1024 / 1e6:.0f} {tools_kib * 1024 / 1e6:.0f}")
sys.exit(status)
