"""`cibuildwheel` keeps the project's own set-up, compiles once in its containers, and cuts the result."""

import os
import sys

import pytest
from kit import COMMAND, Venv, cli, cli_json, module_code, pair_in, program, run, write
from parts_kit import ballast
from uv import find_uv_bin

from orchestrator.host.interpreters import find_interpreter

in_a_container = pytest.mark.skipif(
    "CIBW_MANYLINUX_X86_64_IMAGE" not in os.environ, reason="needs a container image; `scripts/test --all` makes one"
)
SETTINGS = """
[tool.cibuildwheel]
build = ["cp312-*", "cp313-*"]
before-all = "echo '#define BASE 40' > /usr/local/include/base.h"
test-command = "python -c 'import demo._C; assert demo._C.answer() == 42'"
environment = { CFLAGS = "-DMORE=2" }
"""
FILES = {
    "pyproject.toml": f'[project]\nname = "demo"\nversion = "1.0"\n{SETTINGS}',
    "setup.py": """from setuptools import Extension, setup
setup(packages=["demo"], ext_modules=[Extension("demo._C", ["_C.c", "core.c"])])""",
    "demo/__init__.py": "",
    "_C.c": module_code("_C"),
    "core.c": ballast(100, "core") + "#include <base.h>\nint answer(void) { return BASE + MORE; }",
}


def arguments(folder, files=()):
    source = write(folder / "it's a source", FILES | dict(files))
    return ["cibuildwheel", source, "--out", folder / "out", "--cache-dir", folder / "a $cache"]


def compiled(report):
    return [count["compiled"] for count in report["objects"]]


def answer(folder, minor=13):
    wheels = [path for path in pair_in(folder / "out") if "-py3-" in path.name or f"cp3{minor}" in path.name]
    venv = Venv(folder / f"env{minor}", python=find_interpreter(f"3.{minor}").executable).install(*wheels)
    return venv.output("import demo._C; print(demo._C.answer())")


def containers():
    return run(os.environ["CIBW_CONTAINER_ENGINE"], "ps", "--all", "--quiet").stdout


@in_a_container
def test_the_library_is_compiled_once_shared_and_never_stale(tmp_path):
    before = containers()
    report = cli_json(*arguments(tmp_path))
    assert compiled(report) == [2, 1]
    assert [wheel["role"] for wheel in report["wheels"] if wheel["size"] > 90_000] == ["native"]
    assert len(report["verified"]) == 2
    assert compiled(cli_json(*arguments(tmp_path, {"demo/more.py": ""}), "--no-verify")) == [0, 0]
    # The header lies in the container alone.
    settings = {"CIBW_BEFORE_ALL": "echo '#define BASE 50' > /usr/local/include/base.h", "CIBW_TEST_COMMAND": ""}
    assert compiled(cli_json(*arguments(tmp_path), "--no-verify", env=settings)) == [1, 0]
    assert answer(tmp_path) == "52"
    assert containers() == before


@in_a_container
def test_an_override_holds_and_its_python_keeps_its_own_code(tmp_path):
    override = '[[tool.cibuildwheel.overrides]]\nselect = "cp313-*"\nenvironment = { CFLAGS = "-DMORE=3" }\n'
    override += 'test-command = "true"'
    # The shell's own start-up file still runs.
    start = write(tmp_path, {"start": "export FROM_START=yes"}) / "start"
    engine = f"{os.environ['CIBW_CONTAINER_ENGINE']}; create_args: --volume={start}:/start --env=BASH_ENV=/start"
    settings = {"CIBW_CONTAINER_ENGINE": engine, "CIBW_BEFORE_BUILD": "test $FROM_START$BASH_ENV = yes/start"}
    cli(*arguments(tmp_path, {"pyproject.toml": FILES["pyproject.toml"] + override}), env=settings)
    assert (answer(tmp_path, 12), answer(tmp_path, 13)) == ("42", "43")


@in_a_container
def test_bindings_are_compiled_again_only_for_several_pythons(tmp_path):
    files = {
        "_C.c": FILES["_C.c"] + "__attribute__((weak)) int both; int *where(void) { return &both; }",
        "core.c": "int both = 1;\n" + FILES["core.c"],
    }
    settings = {"CIBW_ENVIRONMENT": "CFLAGS='-DMORE=2 -fvisibility=hidden' MAX_JOBS=2"}
    report = cli_json(*arguments(tmp_path, files), "--no-verify", env=settings | {"CIBW_BUILD": "cp312-*"})
    assert compiled(report) == [2]
    report = cli_json(*arguments(tmp_path, files), "--no-verify", env=settings)
    assert compiled(report) == [1, 2]
    # The second Python compiled both at once, so its link reused one.
    assert [count["reused"] for count in report["objects"]] == [2, 2]
    assert answer(tmp_path) == "42"


@in_a_container
def test_a_failed_test_is_shown_and_delivers_nothing(tmp_path):
    before = containers()
    failing = {"pyproject.toml": FILES["pyproject.toml"].replace("== 42", "== 0")}
    assert "AssertionError" in run(*COMMAND, *arguments(tmp_path, failing), status=1).stderr
    assert not (tmp_path / "out").exists()
    assert containers() == before


@in_a_container
def test_the_oldest_cibuildwheel_that_we_declare(tmp_path):
    oldest = tmp_path / "oldest"
    run(find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", oldest, "cibuildwheel==3.0.0")
    assert compiled(cli_json(*arguments(tmp_path), "--no-verify", env={"PYTHONPATH": str(oldest)})) == [2, 1]


@in_a_container
def test_a_container_that_we_cannot_reach_builds_as_ever(tmp_path):
    uname = program(tmp_path / "uname", "echo another-processor")
    engine = f"{os.environ['CIBW_CONTAINER_ENGINE']}; create_args: --volume={uname}:/usr/local/bin/uname"
    report = cli_json(*arguments(tmp_path), "--no-verify", env={"CIBW_CONTAINER_ENGINE": engine})
    assert {finding["code"] for finding in report["findings"]} >= {"built-as-ever", "left-whole"}
    assert answer(tmp_path) == "42"


def test_a_missing_engine_is_named(tmp_path):
    settings = {"PATH": os.path.dirname(sys.executable), "CIBW_CONTAINER_ENGINE": "podman"}
    assert "needs podman, which is not on PATH" in cli(*arguments(tmp_path), env=settings, status=2).stderr


def test_a_missing_cibuildwheel_is_named(tmp_path):
    hidden = write(tmp_path / "hidden", {"sitecustomize.py": "import sys; sys.modules['cibuildwheel'] = None"})
    settings = {"PATH": "/usr/bin", "PYTHONPATH": str(hidden)}
    assert "split-build[cibuildwheel]" in cli(*arguments(tmp_path), env=settings, status=2).stderr


def test_its_arguments_reach_cibuildwheel(tmp_path):
    assert "--out" in cli(*arguments(tmp_path), "--", "--output-dir=elsewhere", status=2).stderr
    assert "unrecognized arguments: --wrong" in cli(*arguments(tmp_path), "--", "--wrong", status=1).stderr
