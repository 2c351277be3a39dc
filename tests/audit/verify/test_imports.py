"""What `verify` imports, and whom it blames."""

import shutil
import sys
import sysconfig

import pytest
from kit import CP, PLATFORM, SUFFIX, cli, cli_json, extension, library, make_wheel, pair_in, split, write

from orchestrator.base.errors import InputError
from orchestrator.host.interpreters import find_interpreter


def at_load(statement):
    """Declarations for a module that runs `statement` as it is opened."""
    return f"#include <stdlib.h>\n__attribute__((constructor)) static void start(void) {{ {statement}; }}"


def refusing(folder, name, condition="True"):
    """A module whose own code raises, which is no failure of the loader."""
    declarations = f"""
    static PyObject *create(PyModuleDef *module) {{
        if (PyRun_SimpleString("import os; assert not ({condition})") == 0) return PyModule_Create(module);
        PyErr_SetString(PyExc_ImportError, "needs a GPU");
        return NULL;
    }}
    #undef PyModule_Create
    #define PyModule_Create create"""
    return extension(folder, name, "1", declarations)


def import_findings(report):
    return {f["file"]: f for f in report["findings"] if f["code"] == "import-failed"}


def python(version):
    try:
        return find_interpreter(version)
    except InputError:
        pytest.skip(f"needs Python {version}")


def test_each_module_is_tried_alone_and_only_the_loaders_failures_are_errors(tmp_path):
    hidden = library(tmp_path / "libhidden.so")
    files = {
        "demo/__init__.py": "",
        "demo/lib/libhidden.so": hidden,
        f"demo/_a{SUFFIX}": extension(tmp_path, "_a", needs=[hidden], runpath="$ORIGIN/lib"),
        # It would load after _a, which has opened the library.
        f"demo/_b{SUFFIX}": extension(tmp_path, "_b", needs=[hidden]),
        f"demo/_crash{SUFFIX}": extension(tmp_path, "_crash", "1", at_load("abort()")),
        f"demo/deep/_gpu{SUFFIX}": refusing(tmp_path, "_gpu"),
        f"demo/_z{SUFFIX}": extension(tmp_path, "_misnamed", "1"),
    }
    quiet = ["--accept=missing-library"]
    report = cli_json("verify", make_wheel(tmp_path, files), *quiet, status=1)
    assert {file: finding["severity"] for file, finding in import_findings(report).items()} == {
        f"demo/_b{SUFFIX}": "error",
        f"demo/_crash{SUFFIX}": "warning",
        f"demo/deep/_gpu{SUFFIX}": "warning",
        f"demo/_z{SUFFIX}": "error",
    }
    assert import_findings(report)[f"demo/_b{SUFFIX}"]["library"] == "libhidden.so"
    assert report["verified"] == []


def test_a_module_that_fails_unsplit_too_is_told_apart(tmp_path, demo_files):
    files = {**demo_files, f"demo/_gpu{SUFFIX}": refusing(tmp_path, "_gpu")}
    report = cli_json("split", make_wheel(tmp_path, files), "--verify", "--out", tmp_path / "out")
    (finding,) = import_findings(report).values()
    assert finding["severity"] == "warning" and "fails unsplit too" in finding["message"]
    assert report["verified"][0].endswith("except for demo._gpu; compared with the whole wheel")

    when_split = "any(name.startswith('demo_native') for name in os.listdir(__import__('site').getsitepackages()[0]))"
    files[f"demo/_broken{SUFFIX}"] = refusing(tmp_path, "_broken", when_split)
    report = cli_json("split", make_wheel(tmp_path, files), "--verify", "--out", tmp_path / "none", status=1)
    assert import_findings(report)[f"demo/_broken{SUFFIX}"]["severity"] == "error"
    assert not (tmp_path / "none").exists()


def test_odd_folders_and_a_home_that_cannot_be_written(tmp_path, demo):
    pair = split(demo, tmp_path / "build #12; x")
    nowhere = tmp_path / "file"
    nowhere.touch()
    (tmp_path / "tmp #1").mkdir()
    env = {"SPLIT_BUILD_CACHE_DIR": str(nowhere / "cache"), "TMPDIR": str(tmp_path / "tmp #1")}
    env |= {"HOME": str(nowhere), "XDG_CACHE_HOME": str(nowhere)}
    assert "in one prefix and in two" in cli("verify", *pair, env=env).stdout


def test_an_abi3_wheel_is_tried_on_its_oldest_python(tmp_path):
    python("3.9")
    # Python 3.9 lacks this function. A pointer to it is bound when the module is opened.
    newer = "static void *volatile kept = PyModule_AddObjectRef;"
    files = {"demo/__init__.py": "", "demo/_C.abi3.so": extension(tmp_path, "_C", "kept != 0", newer)}
    report = cli_json("verify", make_wheel(tmp_path, files, tag=f"cp39-abi3-{PLATFORM}"), status=1)
    (error,) = (finding for finding in report["findings"] if finding["severity"] == "error")
    assert "3.9" in error["message"] or "PyModule_AddObjectRef" in error["symbol"]


def test_an_abi3_wheel_is_run_once_on_each_python_that_is_named(tmp_path, demo_files):
    files = {path.replace(SUFFIX, ".abi3.so"): content for path, content in demo_files.items()}
    wheel = make_wheel(tmp_path, files, tag=f"cp311-abi3-{PLATFORM}")
    lines = cli_json("verify", wheel, "--python=3.12", "--python=3.13")["verified"]
    assert [line.rpartition("with ")[2] for line in lines] == ["cp312", "cp313", "cp311"]


def test_a_pair_for_a_newer_python_than_ours(tmp_path, demo_files):
    minor = sys.version_info.minor + 1
    python(f"3.{minor}")
    files = {path.replace(SUFFIX, ".abi3.so"): content for path, content in demo_files.items()}
    wheel = make_wheel(tmp_path, files, tag=f"cp3{minor}-abi3-{PLATFORM}", headers=f"Requires-Python: >=3.{minor}\n")
    assert f"in two, with cp3{minor}" in cli("split", wheel, "--verify", "--out", tmp_path / "out").stdout


def test_commands_run_the_sources_tests_against_the_installed_pair(tmp_path, demo_files):
    source = tmp_path / "my source"
    links = tmp_path / "links"
    for name in ("by_extra", "by_group"):
        make_wheel(links, {f"{name}.py": ""}, name=name, tag="py3-none-any")
    (source / "demo").mkdir(parents=True)
    (source / "demo/__init__.py").write_text("raise SystemExit('the source was imported')")
    (source / "helper.py").write_text("")
    (source / "test.py").write_text("import by_extra, by_group, helper, demo\nassert demo.answer() == 42")
    (source / "pyproject.toml").write_text('[dependency-groups]\ntest = ["by_group"]')
    (source / "split-build.toml").write_text(
        '[project]\nname = "demo"\n[verify]\ncommands = [["{python}", "{source}/test.py"]]\n'
        'extras = ["test"]\ndependency-groups = ["test"]'
    )
    before = sorted(source.rglob("*"))
    wheel = make_wheel(tmp_path, demo_files, requires=['by_extra; extra == "test"'], headers="Provides-Extra: test\n")
    env = {"UV_FIND_LINKS": str(links), "UV_OFFLINE": "1"}
    done = cli("split", wheel, "--verify", "--recipe", source, "--out", tmp_path / "out", env=env)
    assert f"in one prefix and in two, with {CP}; `verify.commands` passed; compared with the whole" in done.stdout
    assert "compared" not in cli("verify", tmp_path / "out").stdout
    assert sorted(source.rglob("*")) == before

    elsewhere = shutil.copytree(source, tmp_path / "elsewhere")
    (elsewhere / "test.py").write_text("raise ValueError('a test failed')")
    pair = pair_in(tmp_path / "out")
    done = cli("verify", *pair, "--recipe", source, "--source", elsewhere, env=env, status=1)
    assert "ValueError: a test failed" in done.stdout


def test_pytest_gets_the_installed_package_with_the_bindings_relocated(tmp_path, demo_files):
    test = "import demo\ndef test_it(): assert demo.answer() == 42 and '/source/' not in demo.__file__"
    inside = {"demo/tests/__init__.py": "", "demo/tests/test_inside.py": test}
    # Each of these makes pytest put a folder of the source first on the path.
    traps = {"conftest.py": "", "tests/__init__.py": "", "pytest.ini": "[pytest]\npythonpath = ."}
    ours = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r}); import pytest; sys.exit(pytest.main())"
    recipe = f'[project]\nname = "demo"\n[verify]\ncommands = [["{{python}}", "-c", "{ours}", "{{source}}"]]'
    files = {"demo/__init__.py": "raise SystemExit", "tests/test_outside.py": test, "split-build.toml": recipe}
    source = write(tmp_path / "source", files | inside | traps)
    before = sorted(source.rglob("*"))
    wheel = make_wheel(tmp_path, demo_files | inside)
    flags = ["--relocate", "bindings", "--recipe", source, "--out", tmp_path / "out"]
    done = cli("split", wheel, "--verify", "-v", *flags, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert "in one prefix and in two" in done.stdout and done.stderr.count("2 passed") == 2
    assert sorted(source.rglob("*")) == before
    assert "needs its bindings" in cli("verify", pair_in(tmp_path / "out")[0], status=2).stderr


def test_a_wheel_that_needs_no_pair(tmp_path):
    code = "import ctypes, os\nassert ctypes.CDLL(os.path.dirname(__file__) + '/libcore.so').answer() == 42"
    wheel = make_wheel(tmp_path, {"demo/__init__.py": code, "demo/libcore.so": library(tmp_path / "libcore.so")})
    (line,) = cli_json("split", wheel, "--relocate", "bindings", "--verify", "--out", tmp_path / "out")["verified"]
    assert f"-py3-none-{PLATFORM}.whl: installed and ran, with" in line
