"""A build that takes a fraction of a second: CMake with no probes, and no setuptools."""

import base64
import hashlib
import os
import subprocess
import sys
import zipfile

import steps

NATIVE = os.environ["BUILD_LIBTORCH_WHL"] == "1"
KNOWN_COMPILER = "ID_RUN=1 FORCED=1 ID=GNU VERSION=9 WORKS=1".split()

steps.generate()
options = [f"-DCMAKE_C_COMPILER_{fact}" for fact in KNOWN_COMPILER]
options += ["-DCMAKE_C_STANDARD_COMPUTED_DEFAULT=11", "-DCMAKE_C_EXTENSIONS_COMPUTED_DEFAULT=ON", f"-DNATIVE={NATIVE}"]
options += [f"-DNUMBERS={os.environ.get('PLAIN_KEY', 0)}+{len(os.environ.get('TZ', ''))}", *steps.OPTIONS]
subprocess.run(["cmake", "-B", "build", "-G", os.environ.get("PLAIN_GENERATOR", "Ninja"), *options], check=True)
subprocess.run(["cmake", "--build", "build"], check=True)
subprocess.run(["cmake", "--install", "build", "--prefix", "plain"], check=True)

with open("version.txt") as file:
    version = file.read().strip()
python = "cp{}{}".format(*sys.version_info)
tag = f"{python}-{python}-linux_{os.uname().machine}"
info = f"plain-{version}.dist-info"
with zipfile.ZipFile(f"{sys.argv[1]}/plain-{version}-{tag}.whl", "w") as wheel:
    for folder, _, names in os.walk("plain"):
        for name in names:
            wheel.write(f"{folder}/{name}")
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.4\nName: plain\nVersion: {version}\n")
    wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
    hashes = {name: base64.urlsafe_b64encode(hashlib.sha256(wheel.read(name)).digest()) for name in wheel.namelist()}
    rows = [f"{name},sha256={digest.decode().rstrip('=')},\n" for name, digest in hashes.items()]
    wheel.writestr(f"{info}/RECORD", "".join(rows) + f"{info}/RECORD,,\n")
