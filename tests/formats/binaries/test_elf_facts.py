"""What the ELF reader says of thread storage and of Python, held against real linkers."""

import sys
import sysconfig
from pathlib import Path

import pytest
from kit import library, require, run

from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.python_api import is_python_symbol

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("target", ["x86_64", "i686", "armv7", "aarch64", "powerpc64le", "riscv64"])
def test_initial_exec_storage_on_each_processor(tmp_path, target):
    require("clang", "ld.lld")

    def storage(model):
        code = "__thread char own[100]; extern __thread int other; int f(void) { return own[0] + other; }"
        flags = ["-target", f"{target}-linux-gnu", "-fuse-ld=lld", "-nostdlib", f"-ftls-model={model}"]
        return read_binary(library(tmp_path / "libx.so", code, *flags, compiler=["clang"]), "elf").thread_storage

    static, dynamic = storage("initial-exec"), storage("global-dynamic")
    assert (static.size, static.is_static, static.static_imports) == (100, True, ("other",))
    assert (dynamic.size, dynamic.is_static, dynamic.static_imports) == (100, False, ())


def test_every_function_of_this_python_is_known():
    shared = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    python = shared if sysconfig.get_config_var("Py_ENABLE_SHARED") else sys.executable
    names = [line.split()[-1] for line in run("nm", "-D", "--defined-only", python).stdout.splitlines()]
    api = [name for name in names if name.startswith(("Py", "_Py")) and not name.startswith("PyInit_")]
    assert len(api) > 1000
    assert [name for name in api if not is_python_symbol(name)] == []


@pytest.mark.parametrize("name", ["PyramidDown", "PyTorchFileReader", "PyBullet_step", "Py2Vec", "_Pyx_helper"])
def test_other_names_that_start_like_pythons(name):
    assert not is_python_symbol(name)
