"""Builds the bindings in /src against PyPI's torch 2.6.0, and uses them. Run by `torch-from-source ROOT release`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from zipfile import ZipFile

HOME = Path("/release")
TOOL = "/tool/bin/split-build"
FEATURES = Path(__file__).with_name("features.py")
ONNX_NAMESPACE = "onnx_torch"


def run(*command):
    return subprocess.run(list(map(str, command)), cwd=HOME, stdout=subprocess.PIPE, text=True, check=True).stdout


def timed(label, *arguments):
    started = time.monotonic()
    result = json.loads(run(TOOL, *arguments, "--json"))
    print(f"{label}: {time.monotonic() - started:.1f} s", flush=True)
    return result


def download_release():
    if not list(HOME.glob("torch-*.whl")):
        run(sys.executable, "-m", "pip", "download", "--no-deps", "torch==2.6.0")
    return next(HOME.glob("torch-*.whl"))


def generate_onnx_headers(release):
    """The release has its own ONNX inside libtorch_cpu, and no header of it. Make them as its build did."""
    folder = HOME / "include"
    if folder.exists():
        return folder
    # Only the generator and its input are used, so any Python's wheel will do.
    flags = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", "--target", "onnx"]
    run(sys.executable, "-m", "pip", "install", *flags, "onnx==1.17.0")
    run(sys.executable, "-P", "onnx/onnx/gen_proto.py", "--ml", "-p", ONNX_NAMESPACE, "-o", folder / "onnx")
    protoc = Path(ZipFile(release).extract("torch/bin/protoc", HOME))
    protoc.chmod(0o755)
    for proto in folder.glob("onnx/*.proto"):
        run(protoc, f"-I{folder}", f"--cpp_out=dllexport_decl=ONNX_API:{folder}", proto)
        header = proto.with_suffix(".pb.h")
        run("cmake", f"-DFILENAME={header}", f"-DNAMESPACES={ONNX_NAMESPACE}", "-P", "/src/cmake/ProtoBufPatch.cmake")
    return folder


def use_options_of(release):
    headers = f"-I{generate_onnx_headers(release)} -I{HOME}/protobuf/include"
    # Debian's libfmt has the new string ABI. Clang 18 and later name some templates otherwise than the release's GCC.
    os.environ["CXXFLAGS"] = f"{headers} -DFMT_HEADER_ONLY -fclang-abi-compat=17 {os.environ['CXXFLAGS']}"
    # The release has the old string ABI, and its headers choose their parallel functions by ATEN_THREADING.
    os.environ.update(_GLIBCXX_USE_CXX11_ABI="0", ATEN_THREADING="OMP", ONNX_NAMESPACE=ONNX_NAMESPACE)


def check_features(python, *features):
    subprocess.run([python, FEATURES, *features, "autograd", "training", "script", "sharing"], cwd=HOME, check=True)


release = download_release()
use_options_of(release)
native = timed("split", "split", release, "--out", "cut")["wheels"][0]["path"]
given = ["/src", "--native-wheel", native, "--cache-dir", "cache"]


def with_python():
    built = timed("python", "python", *given, "--python", "/usr/bin/python3", "--out", "dist")
    print(*built["verified"], sep="\n", flush=True)
    run("python3", "-m", "venv", "--clear", "installed")
    wheels = [wheel["path"] for wheel in built["wheels"]]
    run("/tool/bin/uv", "pip", "install", "--python", "installed", "numpy", *wheels)
    check_features(HOME / "installed/bin/python", "libraries")


def with_develop():
    run("python3", "-m", "venv", "--system-site-packages", "editable")
    for label in ("develop", "develop, no change"):
        timed(label, "develop", *given, "--python", "editable/bin/python")
    check_features(HOME / "editable/bin/python")


COMMANDS = {"python": with_python, "develop": with_develop}
for command in sys.argv[1:] or COMMANDS:
    COMMANDS[command]()
