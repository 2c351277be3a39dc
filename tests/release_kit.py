"""Releases and indexes for the tests. The pairs here hold no binaries, so any platform's take a moment to make."""

import functools
import io
import json
import re
import socket
import subprocess
import sys
import tarfile
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from kit import contents, make_wheel

LINUX = "manylinux_2_17_x86_64"
MUSL = "musllinux_1_2_x86_64"
ARM = "manylinux_2_17_aarch64"
MAC = "macosx_11_0_arm64"
WINDOWS = "win_amd64"


def whole(folder, platform, version="1.0", python="cp311-cp311", requires=(), text=""):
    return make_wheel(folder, {"demo/__init__.py": text}, "demo", version, f"{python}-{platform}", requires)


def _half(folder, name, version, tag, requires, files, **manifest):
    fields = {"project": "demo", "native-name": "demo-native", "package": "demo_native", **manifest}
    files = {**files, f"{name}-{version}.dist-info/split-build.json": json.dumps(fields)}
    return make_wheel(folder, files, name, version, tag, requires)


def native(folder, platform, version="1.0", build="a", requires=(), gpu_archs=()):
    files = {"demo_native/core.txt": build}
    manifest = {"role": "native", "build-id": build, "gpu-archs": list(gpu_archs)}
    return _half(folder, "demo_native", version, f"py3-none-{platform}", requires, files, **manifest)


def thin(folder, platform, version="1.0", python="cp311-cp311", build="a", pins=None, requires=(), text=""):
    requires = [f"demo-native=={pins or version}", *requires]
    manifest = {"role": "thin", "build-id": build}
    return _half(folder, "demo", version, f"{python}-{platform}", requires, {"demo/__init__.py": text}, **manifest)


def pair(folder, platform=LINUX, version="1.0", **options):
    return [native(folder, platform, version), thin(folder, platform, version, **options)]


def relocated_pair(folder, platform=LINUX, version="1.0", pythons=("cp311-cp311",)):
    """The wheel with the project's name, then its bindings."""
    manifest = {"schema": 2, "layout": "bindings", "build-id": "a", "package": "demo_bindings"}
    manifest |= {"native-name": "demo", "thin-name": "demo-bindings"}
    pin, files = [f"demo-bindings=={version}"], {"demo_bindings/module.txt": ""}
    return [
        _half(folder, "demo", version, f"py3-none-{platform}", pin, {"demo/x.py": ""}, role="native", **manifest),
        *(
            _half(folder, "demo_bindings", version, f"{python}-{platform}", [], files, role="thin", **manifest)
            for python in pythons
        ),
    ]


def sdist(folder, version="1.0", name="demo", headers="", members=()):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{version}.tar.gz"
    text = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n{headers}".encode()
    with tarfile.open(path, "w:gz") as archive:
        for member, data in (("PKG-INFO", text), ("setup.py", b"raise SystemExit('built from source')\n")):
            entry = tarfile.TarInfo(f"{name}-{version}/{member}")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        for member in members:
            archive.addfile(tarfile.TarInfo(member))
    return path


def metadata_of(wheel):
    return next(data.decode() for name, data in contents(wheel).items() if name.endswith(".dist-info/METADATA"))


def requirements_of(wheel):
    return re.findall(r"^Requires-Dist: (.*)", metadata_of(wheel), re.M)


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def without_times(files):
    return {name: re.sub(rb"\d{4}-\d\d-\d\dT[\d:.]+Z", b"", data) for name, data in files.items()}


def assert_installable(variant):
    """Every link leads to a file, and what each listed wheel pins is listed too."""
    listed = []
    for page in variant.glob("*/index.html"):
        listed += [page.parent / name for name in re.findall(r">([^<>]+\.whl)<", page.read_text())]
    versions = {(path.parent.name, path.name.split("-")[1]) for path in listed}
    for path in listed:
        assert path.with_name(f"{path.name}.metadata").exists()
        for line in requirements_of(path):
            assert tuple(re.split("===?", line.replace("_", "-"))) in versions


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class StaticFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class JsonPages(StaticFiles):
    """Answers a folder with its JSON page, as a server does for a client that asks for that form."""

    def do_GET(self):
        if self.path.endswith("/"):
            self.path += "index.v1.json"
        super().do_GET()

    def guess_type(self, path):
        return "application/vnd.pypi.simple.v1+json" if path.endswith(".v1.json") else super().guess_type(path)


@contextmanager
def served(folder, handler=StaticFiles):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def index_server(folder):
    """Yield the URL of an index that takes uploads."""
    folder.mkdir()
    port = free_port()
    options = ["-i", "127.0.0.1", "-p", str(port), "-a", ".", "-P", ".", "--disable-fallback", folder]
    with subprocess.Popen([sys.executable, "-m", "pypiserver", "run", *options], stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/simple/", timeout=1):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.kill()
