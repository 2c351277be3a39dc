"""Times the developer loop on the PyTorch tree in /src. Run by `torch-from-source ROOT loop`."""

import json
import os
import statistics
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

TOOL = ["/tool/bin/split-build"]
FLAGS = ["/src", "--python", "/usr/bin/python3", "--cache-dir", "/cache", "--out", "/dist-loop", "--json", "-q"]
TREES = next(Path("/cache/trees").glob("torch-*/default"))


def timed(label, *command, is_refused=False):
    started = time.monotonic()
    done = subprocess.run([*TOOL, *command, *FLAGS], stdout=subprocess.PIPE, check=False)
    seconds, result = time.monotonic() - started, json.loads(done.stdout)
    summary = result["error"]["message"] if "error" in result else {w["role"]: w["origin"] for w in result["wheels"]}
    print(f"{label}: {seconds:.2f} s, {summary}", flush=True)
    assert ("error" in result) == is_refused
    return seconds


@contextmanager
def edited(path, comment):
    original = Path(path).read_bytes()
    Path(path).write_bytes(original + f"{comment} {time.time()}\n".encode())
    try:
        yield
    finally:
        Path(path).write_bytes(original)


timed("warm-up", "all")
print(f"no change, median: {statistics.median(timed('no change', 'python') for _ in range(5)):.2f} s")
# `python` refuses a native wheel that is not current.
for unread in ("test/test_nn.py", "android/build.gradle"):
    with edited(f"/src/{unread}", "#"):
        timed(unread, "python", "--no-verify")
runs = []
for _ in range(5):
    with edited("/src/torch/nn/functional.py", "#"):
        runs.append(timed("one .py file, before verifying", "python", "--no-verify"))
ours = statistics.median(runs)
with edited("/src/torch/nn/functional.py", "#"):
    timed("one .py file, verified by import", "python")

with edited("/src/torch/csrc/Module.cpp", "//"):
    native_log = (TREES / "native/build/.ninja_log").read_bytes()
    timed("torch/csrc/Module.cpp", "python", "--no-verify")
    assert (TREES / "native/build/.ninja_log").read_bytes() == native_log, "something native was compiled"

# The baseline: PyTorch's own command in the same warm tree, after the same edit.
tree = next(path for path in TREES.glob("python-*/") if (path / "setup.py").exists())
python = tree.with_name(f"{tree.name}.env") / "bin/python"
env = os.environ | {"BUILD_LIBTORCH_WHL": "0", "BUILD_PYTHON_ONLY": "1", "BUILD_PYTHON": "1"}
for _ in range(2):
    with edited(tree / "torch/nn/functional.py", "#"):
        started = time.monotonic()
        subprocess.run(
            [python, "setup.py", "bdist_wheel", "-d", "/tmp/baseline"],
            cwd=tree,
            env=env,
            check=True,
            capture_output=True,
        )
        theirs = time.monotonic() - started
print(f"warm setup.py bdist_wheel: {theirs:.1f} s, {theirs / ours:.1f} times as long", flush=True)

with edited("/src/c10/core/Device.cpp", "//"):
    timed("c10/core/Device.cpp, python", "python", is_refused=True)
    timed("c10/core/Device.cpp, native", "native")
