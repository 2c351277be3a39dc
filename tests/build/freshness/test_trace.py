"""Reading what the real strace writes."""

import os
import random
import subprocess
import sys

import pytest
from kit import require

from orchestrator.build.freshness.strace import tracing
from orchestrator.build.freshness.trace import Trace, TraceReader

READS_IN_THREADS = """import os, sys, threading
def read(name): open(name).close()
for folder, name in zip(sys.argv[1::2], sys.argv[2::2]):
    if os.fork() == 0:
        os.chdir(folder)
        os.access(name + "-absent", os.F_OK)
        thread = threading.Thread(target=read, args=[name]); thread.start(); thread.join()
        os._exit(0)
"""


@pytest.mark.parametrize("seed", range(3))
def test_any_name_from_any_process(tmp_path, seed):
    require("strace")
    generator = random.Random(seed)
    pieces = [*'a"\\<>(), =\n\t', "é", os.fsdecode(b"\xff"), ") = 3", " <unfinished ...>", "O_CREAT"]
    paths = [[f"{number}" + "".join(generator.choices(pieces, k=5)) for _ in "ab"] for number in range(20)]
    for folder, name in paths:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).touch()
    trace = Trace()
    with tracing(trace, tmp_path, os.environ) as tracer:
        words = [word for path in paths for word in path]
        subprocess.run([*tracer, sys.executable, "-IS", "-c", READS_IN_THREADS, *words], cwd=tmp_path, check=True)
    files = {str(tmp_path / folder / name) for folder, name in paths}
    assert {read.path for read in trace.reads if read.path.startswith(str(tmp_path))} == files
    assert {f"{file}-absent" for file in files} <= trace.looked_at
    assert not trace.blind_spot


@pytest.mark.quick
def test_a_line_that_cannot_be_read_is_no_proof():
    trace = Trace()
    TraceReader(trace, "/").read(b"strace: out of memory\n")
    assert trace.blind_spot
