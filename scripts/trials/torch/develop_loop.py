"""Times `develop` on the PyTorch tree in /src. Run by `torch-from-source ROOT develop`."""

import json
import statistics
import subprocess
import time
from pathlib import Path

PYTHON = "/develop/bin/python"
COMMAND = ["/tool/bin/split-build", "develop", "/src", "--python", PYTHON, "--cache-dir", "/cache", "--json", "-q"]


def timed(*command):
    started = time.monotonic()
    output = subprocess.run(command, cwd="/", stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.monotonic() - started, output


def develop(label):
    seconds, output = timed(*COMMAND)
    print(f"{label}: {seconds:.2f} s, {[part['action'] for part in json.loads(output)['parts']]}", flush=True)
    return seconds


timed("python3", "-m", "venv", "--system-site-packages", "/develop")
develop("first")
print(f"no change, median: {statistics.median(develop('no change') for _ in range(5)):.2f} s")

# PyTorch 2.6's conftest.py takes an argument that pytest 9 no longer gives.
timed(PYTHON, "-m", "pip", "install", "pytest<9", "expecttest", "hypothesis")
tests = [PYTHON, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "test/test_type_info.py"]
subprocess.run(tests, cwd="/src", check=True)

module, bindings = Path("/src/torch/nn/functional.py"), Path("/src/torch/csrc/Module.cpp")
originals = {path: path.read_text() for path in (module, bindings)}
try:
    module.write_text(originals[module] + "\nEDITED = True\n")
    timed(PYTHON, "-c", "import torch; assert torch.nn.functional.EDITED")
    bindings.write_text(originals[bindings] + f"\nlong edited = {time.time_ns()};\n")
    ours = develop("torch/csrc/Module.cpp")
finally:
    for path, text in originals.items():
        path.write_text(text)

# The baseline: Ninja alone after the same kind of edit, in the same tree.
tree = next(Path("/cache/trees").glob("torch-*/default/develop-python-cp???"))
(tree / "torch/csrc/Module.cpp").write_text(originals[bindings] + f"\nlong edited = {time.time_ns()};\n")
theirs, _ = timed("ninja", "-C", tree / "build")
print(f"Ninja alone: {theirs:.2f} s; develop takes {ours - theirs:.2f} s more")
