"""Builds minitorch whole, or in PyTorch's two phases.

Like PyTorch's, the phases' wheels are not usable as they come: the native one claims any platform,
holds each library three times and shares its paths with the other.
"""

import os
import subprocess
import sysconfig
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent.resolve()
BUILD = ROOT / "build" / "cmake"
NATIVE_ONLY = os.environ.get("BUILD_LIBTORCH_WHL") == "1"
PYTHON_ONLY = os.environ.get("BUILD_PYTHON_ONLY") == "1"
VERSION = os.environ.get("MINITORCH_BUILD_VERSION") or (ROOT / "version.txt").read_text().strip()

if NATIVE_ONLY and PYTHON_ONLY:
    raise SystemExit("error: BUILD_LIBTORCH_WHL and BUILD_PYTHON_ONLY cannot both be 1")


def configure():
    options = {name: value for name, value in os.environ.items() if name.startswith("USE_")}
    options |= {
        "CMAKE_BUILD_TYPE": "Release",
        "BUILD_NATIVE": not PYTHON_ONLY,
        "BUILD_PYTHON": not NATIVE_ONLY,
        "LIBTORCH_LIB_PATH": os.environ.get("LIBTORCH_LIB_PATH", ""),
    }
    if not NATIVE_ONLY:
        options["PYTHON_INCLUDE"] = sysconfig.get_path("include")
        options["PYTHON_SUFFIX"] = sysconfig.get_config_var("EXT_SUFFIX")
    defines = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *defines], check=True)


class Configure(Command):
    user_options = []  # noqa: RUF012

    def initialize_options(self):
        pass

    finalize_options = initialize_options

    def run(self):
        configure()


class BuildWithCMake(build_py):
    def run(self):
        super().run()
        configure()
        subprocess.run(["cmake", "--build", BUILD], check=True)
        subprocess.run(["cmake", "--install", BUILD, "--prefix", Path(self.build_lib, "minitorch")], check=True)


class Binaries(Distribution):
    def has_ext_modules(self):
        return not NATIVE_ONLY


setup(
    name="minitorch_no_python" if NATIVE_ONLY else "minitorch",
    version=VERSION,
    description="A very small tensor library with PyTorch's library graph",
    license="MIT",
    packages=["minitorch"],
    python_requires=">=3.9",
    install_requires=[f"minitorch_no_python=={VERSION}"] if PYTHON_ONLY else [],
    cmdclass={"build_py": BuildWithCMake, "configure": Configure},
    distclass=Binaries,
)
