"""Keeps what a release of split-build wrote as one text file, and puts it back.

    python tests/stored/snapshot.py PATH/TO/split-build nightly tests/stored/run-1.json
    python tests/stored/snapshot.py PATH/TO/split-build split tests/stored/pairs-2.json

The first runs that release's `nightly` on sample/, and records the cache, the index and the pair.
The second cuts one wheel of sample/ in both layouts, and records all three.
"""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zlib
from pathlib import Path

KEPT = ("cache", "index", "pair", "whole", "libraries", "bindings")
GLUE = "void *PyLong_FromLong(long); void *glue(void) { return PyLong_FromLong(7); }"


def restore(snapshot, folder):
    stored = json.loads(snapshot.read_text())
    for name, entry in stored["files"].items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if "text" in entry:
            path.write_bytes(entry["text"].encode())
        else:
            path.write_bytes(zlib.decompress(base64.b64decode(stored["blobs"][entry["blob"]])))
    return folder


def nightly(tool, work):
    places = ["--cache-dir", "cache", "--index", "index", "--out", "pair"]
    subprocess.check_call([tool, "nightly", "source", "--date", "2025-03-04", *places], cwd=work)


def split(tool, work):
    """The module links a library that depends on Python, and one that does not."""
    source, package = work / "source", work / "source/build/sample"
    package.mkdir(parents=True)
    (source / "glue.c").write_text(GLUE)
    compile_to = [
        "cc",
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-s",
        "-Wl,--no-as-needed,-rpath,$ORIGIN",
        f"-L{package}",
        "-o",
    ]
    for name in ("core", "glue"):
        subprocess.check_call(
            [*compile_to, package / f"lib{name}.so", f"{name}.c", f"-Wl,-soname,lib{name}.so"], cwd=source
        )
    env = os.environ | {"BUILD_PYTHON_ONLY": "1", "LIBTORCH_LIB_PATH": str(package)}
    subprocess.check_call([sys.executable, "build.py", work], cwd=source, env=env)
    module = [package / "_C.abi3.so", "module.c", f"-I{sysconfig.get_path('include')}", "-lcore", "-lglue"]
    subprocess.check_call([*compile_to, *module], cwd=source)
    (work / "whole").mkdir()
    subprocess.check_call([sys.executable, "-m", "wheel", "pack", source / "build", "--dest-dir", work / "whole"])
    for layout in ("libraries", "bindings"):
        subprocess.check_call([tool, "split", "whole", "--relocate", layout, "--out", layout], cwd=work)


def record(tool, make, snapshot):
    files, blobs = {}, {}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        shutil.copytree(Path(__file__).with_name("sample"), work / "source")
        make(tool, work)
        for path in sorted(work.rglob("*")):
            relative = path.relative_to(work)
            if relative.parts[0] not in KEPT or not path.is_file() or path.is_symlink():
                continue
            # A build environment's bin/ holds only uv's activation scripts.
            if path.parent.name == "bin":
                continue
            data = path.read_bytes()
            if b"\0" in data:
                digest = hashlib.sha256(data).hexdigest()[:16]
                blobs[digest] = base64.b64encode(zlib.compress(data, 9)).decode()
                files[relative.as_posix()] = {"blob": digest}
            else:
                files[relative.as_posix()] = {"text": _without_local_paths(data.decode(), work, tool)}
    snapshot.write_text(json.dumps({"files": files, "blobs": blobs}, indent=1) + "\n")


def _without_local_paths(text, work, tool):
    """Logs and build records name the folders of the machine that made them."""
    places = {work: "/sample", sys.prefix: "/venv", sys.base_prefix: "/python", tool.parents[2]: "/split-build"}
    for place, neutral in places.items():
        text = text.replace(str(place), neutral)
    return text


if __name__ == "__main__":
    record(Path(sys.argv[1]).absolute(), {"nightly": nightly, "split": split}[sys.argv[2]], Path(sys.argv[3]))
