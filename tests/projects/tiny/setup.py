import os
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_py import build_py

NATIVE = os.environ.get("BUILD_LIBTORCH_WHL") == "1"
THIN = os.environ.get("BUILD_PYTHON_ONLY") == "1"


class Build(build_py):
    def run(self):
        if not THIN:
            subprocess.run(["cmake", "-B", "build/core", "-G", "Ninja"], check=True)
            subprocess.run(["cmake", "--build", "build/core"], check=True)
            subprocess.run(["cmake", "--install", "build/core", "--prefix", "tiny"], check=True)
        super().run()


folder = os.environ["LIBTORCH_LIB_PATH"] if THIN else "tiny/lib"
bindings = Extension(
    "tiny._C",
    ["bindings/module.c"],
    libraries=["core"],
    library_dirs=[folder],
    runtime_library_dirs=[os.path.abspath(folder)],
    extra_compile_args=["-g0"],
)
setup(
    name="tiny",
    version=Path("version.txt").read_text().strip(),
    packages=["tiny"],
    package_data={"tiny": ["lib/*", "include/*", "*.txt"]},
    ext_modules=[] if NATIVE else [bindings],
    cmdclass={"build_py": Build},
)
