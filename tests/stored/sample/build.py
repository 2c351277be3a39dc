"""Builds either phase's wheel. Its binaries are tiny, hold only this folder's code, and suit every Python."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

COMPILE = ["cc", "-shared", "-fPIC", "-nostdlib", "-s"]
root = Path("build")
info = root / "sample-1.0.dist-info"
shutil.copytree("sample", root / "sample", dirs_exist_ok=True)
if os.environ["BUILD_PYTHON_ONLY"] == "1":
    flags = [f"-I{sysconfig.get_path('include')}", f"-L{os.environ['LIBTORCH_LIB_PATH']}", "-lcore"]
    subprocess.check_call([*COMPILE, "module.c", *flags, "-o", root / "sample/_C.abi3.so"])
else:
    subprocess.check_call([*COMPILE, "core.c", "-Wl,-soname,libcore.so", "-o", root / "sample/libcore.so"])
info.mkdir(exist_ok=True)
(info / "METADATA").write_text("Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n")
(info / "WHEEL").write_text("Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp311-abi3-linux_x86_64\n")
subprocess.check_call([sys.executable, "-m", "wheel", "pack", root, "--dest-dir", sys.argv[1]])
