"""`merge` makes one wheel in which each Python runs just what its own wheel gave it."""

import pytest
from kit import (
    Venv,
    cli,
    cli_json,
    contents,
    library,
    make_wheel,
    module_code,
    pair_in,
    require,
    run,
    write,
)
from parts_kit import ballast
from release_kit import requirements_of

from orchestrator.host.interpreters import find_interpreter

MINORS = (11, 12, 13)
LINUX = "manylinux_2_34_x86_64"
ANSWER = "import demo; print(demo.answer())"
GLUE = (
    "#include <Python.h>\nint core(void);\nint answer(void) { return core() * Py_IsInitialized() + PY_MINOR_VERSION; }"
)
PICKS = "def find(folder, name): return [file for file in folder.glob(f'{name}[.-]*') "


def python_of(minor):
    return find_interpreter(f"3.{minor}").executable


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """For each Python: a module, a library of one name that depends on Python, and one that does not."""
    folder = tmp_path_factory.mktemp("built")
    core = library(folder / "libcore.so.1", ballast(100, "core") + "int core(void) { return 100; }")
    files = {}
    for minor in MINORS:
        include = run(python_of(minor), "-c", "import sysconfig; print(sysconfig.get_path('include'), end='')").stdout
        (folder / str(minor)).mkdir()
        glue = library(folder / f"{minor}/libglue.so", GLUE, f"-I{include}", needs=[core], runpath="$ORIGIN")
        module = library(
            folder / f"{minor}/_C.so", module_code("_C"), f"-I{include}", soname=False, needs=[glue], runpath="$ORIGIN"
        )
        files[minor] = {
            "demo/__init__.py": "from ._C import answer",
            "demo/libcore.so.1": core,
            "demo/libglue.so": glue,
            f"demo/_C.cpython-3{minor}-x86_64-linux-gnu.so": module,
        }
    return files


def release(folder, built, more=lambda minor: {}, platform=lambda minor: LINUX, requires=lambda minor: ()):
    for minor in MINORS:
        tag = f"cp3{minor}-cp3{minor}-{platform(minor)}"
        make_wheel(folder / "in", built[minor] | more(minor), tag=tag, requires=requires(minor))
    return ["merge", folder / "in", "--out", folder / "out"]


def answers(folder, code=ANSWER):
    results = []
    for minor, installer in zip(MINORS, ("pip", "uv", "uv"), strict=True):
        venv = Venv(folder / f"env{minor}", installer, python_of(minor))
        venv.pip("install", "--no-index", "--no-deps", "--find-links", folder / "out", "demo")
        results.append(venv.output(code))
    return results


def test_each_python_runs_its_own_code_beside_one_library(tmp_path, built):
    report = cli_json(
        *release(tmp_path, built, requires=lambda minor: ["pip"] * (minor == 11)), "--verify", "--for-pypi"
    )
    (wheel,) = pair_in(tmp_path / "out")
    assert wheel.name == f"demo-1.0-cp311.cp312.cp313-cp311.cp312.cp313-{LINUX}.whl"
    endings = [line.partition(", with ")[2] for line in report["verified"]]
    assert endings == [f"cp3{minor}; compared with the whole wheel" for minor in (11, 12, 13)]
    assert report["bytes_saved"] == sum(path.stat().st_size for path in pair_in(tmp_path / "in")) - wheel.stat().st_size
    assert (report["findings"], answers(tmp_path)) == ([], ["111", "112", "113"])
    assert contents(wheel)["demo/__init__.py"] == b"from ._C import answer"
    assert requirements_of(wheel) == ['pip; implementation_name == "cpython" and python_version == "3.11"']
    cli("release", wheel, "--for-pypi", "--out", tmp_path / "upload")
    cli("publish", tmp_path / "upload", "--index", tmp_path / "index")
    assert "Merge fewer" in cli(*release(tmp_path, built), "--max-size=50kB", status=2).stderr


def test_a_module_with_no_suffix_gets_its_pythons(tmp_path, built):
    plain = {
        minor: {path.split(".cpython")[0] + ".so" * ("_C" in path): file for path, file in files.items()}
        for minor, files in built.items()
    }
    cli(*release(tmp_path, plain))
    assert answers(tmp_path) == ["111", "112", "113"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"demo/include/glue.h": "int answer(void);"}, "other projects may link it"),
        ({"demo/raw.py": "import ctypes\nctypes.CDLL(__path__[0] + '/libglue.so')"}, "demo/raw.py may know its name"),
        ({"demo/raw.py": "import glob\n(path,) = glob.glob(__path__[0] + '/_C*.so')"}, "a pattern in demo/raw.py"),
        ({"demo/raw.py": PICKS + "if '.so' in file.suffixes]"}, "demo/raw.py may pick a module"),
        (
            {"demo/raw.py": PICKS + "]", "demo/hook.py": "from importlib.machinery import ExtensionFileLoader"},
            "may pick",
        ),
    ],
)
def test_a_name_that_others_may_know_is_kept(tmp_path, built, more, cause):
    said = cli(*release(tmp_path, built, lambda minor: more), "--shared-from=cp311", status=2).stderr
    assert cause in said and "split-build split" in said
    assert not (tmp_path / "out").exists()


def test_code_that_lists_a_folder_for_other_files_is_no_obstacle(tmp_path, built):
    cli(*release(tmp_path, built, lambda minor: {"demo/raw.py": PICKS + "if '.txt' in file.suffixes]"}))


@pytest.mark.parametrize(
    "more",
    [lambda minor: {"demo/table.py": f"X = {minor}"}, lambda minor: {"demo/table.py": "X = 12"} if minor == 12 else {}],
)
def test_a_file_that_differs_needs_a_supplier(tmp_path, built, more):
    assert "demo/table.py" in cli(*release(tmp_path, built, more), status=2).stderr
    cli(*release(tmp_path, built, more), "--shared-from=cp312")
    assert answers(tmp_path, "import demo.table; print(demo.table.X)") == ["12"] * 3


def test_a_module_that_only_one_python_had_is_not_given_to_another(tmp_path, built):
    def more(suffix):
        module = library(tmp_path / "_D.so", "void *PyInit__D(void) { return 0; }", soname=False)
        return lambda minor: {f"demo/_D{suffix}": module, "demo/_D.py": ""} if minor == 11 else {"demo/_D.py": ""}

    assert "would be imported" in cli(*release(tmp_path, built, more(".abi3.so")), status=2).stderr
    cli(*release(tmp_path, built, more(".cpython-311-x86_64-linux-gnu.so")))


def test_the_tags_admit_no_further_machine(tmp_path, built):
    arguments = release(tmp_path, built, platform=lambda minor: "manylinux_2_36_x86_64" if minor == 13 else LINUX)
    pure = {"demo/__init__.py": "answer = int"}
    passing = [make_wheel(tmp_path / "in", pure, tag=f"{tag}-{LINUX}") for tag in ("cp314-abi3", "pp311-pypy311_pp73")]
    threaded = {path.replace("-313-", "-313t-"): file for path, file in built[13].items()}
    make_wheel(tmp_path / "in", threaded, tag="cp313-cp313t-manylinux_2_36_x86_64")
    cli(*arguments, "--accept=wrong-tag")
    assert {path.name.removeprefix("demo-1.0-") for path in pair_in(tmp_path / "out")} == {
        f"cp311.cp312-cp311.cp312-{LINUX}.whl",
        "cp313-cp313.cp313t-manylinux_2_36_x86_64.whl",
        *(path.name.removeprefix("demo-1.0-") for path in passing),
    }


def test_a_name_stays_short_enough_for_pypi(tmp_path):
    for minor in range(10, 34):
        make_wheel(tmp_path / "in", {"demo.py": ""}, tag=f"cp3{minor}-cp3{minor}-{LINUX}")
    cli("merge", tmp_path / "in", "--out", tmp_path / "out", "--for-pypi")
    assert sorted(200 < len(path.name) <= 246 for path in pair_in(tmp_path / "out")) == [False, True]


def test_a_dry_run_compares_the_ways(tmp_path, built):
    release(tmp_path, built)
    whole, split, merged = cli_json("split", tmp_path / "in", "--dry-run", "--relocate=auto")["options"]
    assert merged["upload"] < split["upload"] < whole["upload"] and whole["download"] < merged["download"]
    assert (len(split["names"]), merged["names"]) == (2, ["demo"])
    assert "Largest download" in cli("split", tmp_path / "in", "--dry-run", "--relocate=auto").stdout


def test_a_build_extracts_and_then_merges(tmp_path, plain):
    require("ccache")
    setup = """from setuptools import Extension, setup
setup(name="demo", version="1.0", packages=["demo"], ext_modules=[Extension("demo._C", ["_C.c", "core.c"])])"""
    files = {
        "setup.py": setup,
        "_C.c": module_code("_C"),
        "core.c": ballast(100, "core") + "int answer(void) { return 42; }",
    }
    source = write(tmp_path / "project", files | {"demo/__init__.py": "from ._C import answer"})
    report = cli_json("all", source, "--merge", *(f"--python=3.{minor}" for minor in MINORS), "--out", tmp_path / "out")
    (wheel,) = report["wheels"]
    assert wheel["size"] < 150_000 < report["bytes_saved"] and len(report["verified"]) == 3
    assert answers(tmp_path) == ["42"] * 3
    assert 'mode = "whole"' in plain("all", "--merge", status=2).stderr
