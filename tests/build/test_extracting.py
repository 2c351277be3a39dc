"""`all` takes a static library out of its module, shares it, and proves the result against the module as built."""

import re
import sys

import pytest
from kit import SUFFIX, Venv, cli, cli_json, contents, extension, make_wheel, module_code, pair_in, require, run, write
from parts_kit import ballast

PYTHONS = [f"--python={sys.executable}", "--python=3.12" if sys.version_info[:2] != (3, 12) else "--python=3.13"]
CORE = ballast(100, "core") + "static int calls;\nint answer(void) {\n  return 41 + ++calls;\n}\n"
SETUP = """import sys, setuptools
macros = [("MINOR", sys.version_info[1])]
sources = {f"demo.{name}": [f"{name}.c", "core.c", "own.c"] for name in ("_C", "_D")}
modules = [setuptools.Extension(name, files, define_macros=macros) for name, files in sources.items()]
setuptools.setup(name="demo", version="1.0", packages=["demo"], ext_modules=modules)"""
FILES = {
    "demo/__init__.py": "",
    "core.c": CORE,
    "_C.c": module_code("_C"),
    "_D.c": module_code("_D"),
    "own.c": "int minor = MINOR;",
}
MESON = {
    "pyproject.toml": '[build-system]\nrequires = ["meson-python"]\nbuild-backend = "mesonpy"\n'
    '[project]\nname = "demo"\nversion = "1.0"',
    "meson.build": """project('demo', 'c')
python = import('python').find_installation(pure: false)
python.install_sources('demo/__init__.py', subdir: 'demo')
python.extension_module('_C', '_C.c', link_with: static_library('core', 'core.c'), install: true, subdir: 'demo')""",
}


def built(folder, files, *flags):
    """Return the notes, and an environment with this Python's wheels."""
    require("ccache")
    report = cli_json("all", write(folder / "source", FILES | files), *PYTHONS, "--out", folder / "out", *flags)
    ours = [
        path for path in pair_in(folder / "out") if "-py3-" in path.name or f"cp3{sys.version_info[1]}" in path.name
    ]
    return {item["code"]: item["message"] for item in report["findings"]}, Venv(folder / "env").install(*ours)


def is_shared(folder):
    return ["-py3-" in path.name for path in pair_in(folder / "out") if path.stat().st_size > 90_000] == [True]


def test_each_module_keeps_its_own_state_and_each_python_its_own_objects(tmp_path):
    notes, venv = built(tmp_path, {"setup.py": SETUP}, "--debug-symbols", tmp_path / "symbols")
    assert is_shared(tmp_path)
    assert "demo._D: 1 of its objects moved" in notes["extracted"]
    code = """import ctypes, pkgutil, demo._C as c, demo._D as d, demo
print(c.answer(), c.answer(), d.answer(), ctypes.c_int.in_dll(ctypes.CDLL(c.__file__), "minor").value)
print(*(module.name for module in pkgutil.iter_modules(demo.__path__)))"""
    assert venv.output(code) == f"42 43 42 {sys.version_info[1]}\n_C _D"
    # The whole wheels had their debug information, so they are no measure of what the cut saves.
    assert cli_json("release", tmp_path / "out", "--out", tmp_path / "upload")["bytes_saved"] == 0
    require("gdb")
    steps = [
        f"-iex=set debug-file-directory {tmp_path}/symbols",
        "-ex=set breakpoint pending on",
        "-ex=break core.c:4",
        "-ex=run",
        "-ex=backtrace",
    ]
    said = run(
        "gdb", "-batch", *steps, "--args", venv.python, "-c", "import demo._C as c; c.answer()", cwd=venv.path
    ).stdout
    assert re.search(r"#0 .*answer \(\) at \S*core\.c:4\n#1 .* at \S*_C\.c:3", said), said


def test_with_meson(tmp_path):
    _, venv = built(tmp_path, MESON)
    assert is_shared(tmp_path)
    assert venv.output("import demo._C as c; print(c.answer())") == "42"


def test_a_result_that_fails_the_projects_tests_gives_way_to_the_modules_as_built(tmp_path):
    fussy = """import demo._C; assert 'extracted' not in open('/proc/self/maps').read()"""
    recipe = '[project]\nname = "demo"\n[build]\nmode = "whole"\n[split]\nrelocate = "auto"\n'
    recipe += f'[verify]\ncommands = [["{{python}}", "-c", "{fussy}"]]'
    notes, _ = built(tmp_path, {"setup.py": SETUP, "split-build.toml": recipe})
    assert "the result was refused" in notes["not-extracted"]
    assert not [path for wheel in pair_in(tmp_path / "out") for path in contents(wheel) if "extracted" in path]


def test_a_python_that_is_added_later_reuses_the_library(tmp_path):
    require("ccache")
    # Interpreters such as pyenv's add a search path of their own to each link.
    setup = SETUP.replace("=macros)", "=macros, runtime_library_dirs=[f'{sys.base_prefix}/lib'])")
    command = ["all", write(tmp_path / "source", FILES | {"setup.py": setup, "own.c": ""}), "--no-verify", "--out"]
    named = [*command, tmp_path / "first", PYTHONS[0], "--relocate=libraries"]
    assert "add --extract" in cli(*named, status=2).stderr
    native, _ = (wheel["path"] for wheel in cli_json(*named, "--extract")["wheels"])
    later = [*command, tmp_path / "later", PYTHONS[1], "--native-wheel", native]
    assert "Add --reuse-native" in cli(*later, status=2).stderr
    assert [wheel["role"] for wheel in cli_json(*later, "--reuse-native")["wheels"]] == ["thin"]
    upload = cli_json("release", tmp_path / "later", "--published", tmp_path / "first", "--out", tmp_path / "upload")
    assert [file["role"] for file in upload["files"]] == ["thin"]


def test_it_can_be_turned_off(tmp_path):
    notes, _ = built(tmp_path, {"setup.py": SETUP}, "--no-extract", "--no-verify")
    assert notes.keys() == {"left-whole"}


@pytest.mark.parametrize(("kilobytes", "is_said"), [((300, 300), True), ((300, 400), False), ((50, 50), False)])
def test_split_says_where_a_build_could_share_more(tmp_path, kilobytes, is_said):
    wheels = []
    for python, size in zip(("cp310", "cp39"), kilobytes, strict=True):
        module = extension(tmp_path, "_C", "1", ballast(size, python))
        wheels.append(make_wheel(tmp_path, {f"demo/_C{SUFFIX[-3:]}": module}, tag=f"{python}-{python}-linux_x86_64"))
    assert ("could-extract" in cli("split", *wheels, "--relocate", "auto", "--out", tmp_path / "out").stdout) == is_said
