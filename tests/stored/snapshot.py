"""Keeps what a release of split-build wrote as one text file, and puts it back.

    python tests/stored/snapshot.py PATH/TO/split-build tests/stored/run-1.json

runs that release's `nightly` on sample/, and records the cache, the index and the pair.
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

KEPT = ("cache", "index", "pair")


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


def record(tool, snapshot):
    files, blobs = {}, {}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        shutil.copytree(Path(__file__).with_name("sample"), work / "source")
        places = ["--cache-dir", "cache", "--index", "index", "--out", "pair"]
        subprocess.check_call([tool, "nightly", "source", "--date", "2025-03-04", *places], cwd=work)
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
    record(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
