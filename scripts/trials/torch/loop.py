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


def after_edit(path, comment, *command):
    with edited(f"/src/{path}", comment):
        return timed(f"{path}, {' '.join(command)}", *command)


def baseline(phase, path, comment):
    """Time PyTorch's own command in that phase's warm tree, after the same edit."""
    tree = next(tree for tree in TREES.glob(f"{phase}*/") if (tree / "setup.py").exists())
    python = tree.with_name(f"{tree.name}.env") / "bin/python"
    is_native = phase == "native"
    flags = {"BUILD_LIBTORCH_WHL": is_native, "BUILD_PYTHON_ONLY": not is_native, "BUILD_PYTHON": not is_native}
    env = os.environ | {name: str(int(is_on)) for name, is_on in flags.items()}
    command = [python, "setup.py", "bdist_wheel", "-d", "/tmp/baseline"]
    subprocess.run(command, cwd=tree, env=env, check=True, capture_output=True)
    with edited(tree / path, comment):
        started = time.monotonic()
        subprocess.run(command, cwd=tree, env=env, check=True, capture_output=True)
        return time.monotonic() - started


def compare(title, ours, theirs):
    print(f"{title}: {ours:.2f} s; warm setup.py bdist_wheel: {theirs:.1f} s; ratio {theirs / ours:.2f}", flush=True)


MODULE, BINDING, LIBRARY = "torch/nn/functional.py", "torch/csrc/Module.cpp", "c10/core/Device.cpp"
unverified = statistics.median(after_edit(MODULE, "#", "python", "--no-verify") for _ in range(5))
verified = statistics.median(after_edit(MODULE, "#", "python") for _ in range(3))

native_log = (TREES / "native/build/.ninja_log").read_bytes()
binding = after_edit(BINDING, "//", "python", "--no-verify")
assert (TREES / "native/build/.ninja_log").read_bytes() == native_log, "something native was compiled"

with edited(f"/src/{LIBRARY}", "//"):
    timed(f"{LIBRARY}, python", "python", is_refused=True)
    library = timed(f"{LIBRARY}, native", "native")

# The baselines come last, because they disturb our trees.
after_module = baseline("python", MODULE, "#")
compare("a .py file, before verifying", unverified, after_module)
compare("a .py file, verified", verified, after_module)
compare(BINDING, binding, baseline("python", BINDING, "//"))
compare(LIBRARY, library, baseline("native", LIBRARY, "//"))
