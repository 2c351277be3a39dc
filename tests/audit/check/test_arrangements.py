"""Libraries that no search path finds, and that a package's own code makes loadable."""

import pytest
from check_kit import error_codes, import_failure, paper_binary, paper_module, paper_wheel, verdicts
from kit import extension, library, make_wheel

from orchestrator.formats.binaries.model import VersionNeed

pytestmark = pytest.mark.quick

ERROR, NOTE = {("error", "missing-library")}, {("note", "not-checked")}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """`_first` has a search path to the library, and `_C` has none."""
    folder = tmp_path_factory.mktemp("arranged")
    core = library(folder / "libcore.so")
    return {
        "demo/lib/libcore.so": core,
        "demo/_first.so": extension(folder, "_first", needs=[core], runpath="$ORIGIN/lib"),
        "demo/_C.so": extension(folder, needs=[core]),
        "demo/setup.py": "from . import _first",
        "demo/later.py": "def load():\n    from . import _first",
    }


@pytest.mark.parametrize(
    ("init", "expected"),
    [
        ("", ERROR),
        ("import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcore.so')", set()),
        ("import ctypes; name = '/lib/libcore.so'  # no longer for CDLL", ERROR),
        ("exec(\"import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcore.so')\")", NOTE),
        ("from . import _first", set()),
        ("from . import _first\nfrom . import _C", set()),
        ("from . import _C\nfrom . import _first", ERROR),
        ("import demo.setup\nfrom ._C import answer", set()),
        ("from . import later", ERROR),
        ("import ctypes, glob\nfor path in glob.glob(__path__[0] + '/lib/*'): ctypes.CDLL(path)", NOTE),
    ],
)
def test_what_runs_before_the_module(tmp_path, files, init, expected):
    wheel = make_wheel(tmp_path, {**files, "demo/__init__.py": init})
    assert bool(import_failure(tmp_path, "demo._C", wheel)) == (expected == ERROR)
    assert verdicts(wheel) == expected


@pytest.mark.parametrize(
    ("requires", "expected"), [([], {("warning", "undeclared-requirement")}), (["host==1.0"], set())]
)
def test_a_library_that_another_project_loads_needs_a_requirement(tmp_path, files, requires, expected):
    opening = "import ctypes; ctypes.CDLL(__path__[0] + '/libcore.so')"
    host = make_wheel(tmp_path, {"host/__init__.py": opening, "host/libcore.so": files["demo/lib/libcore.so"]}, "host")
    own = {"demo/__init__.py": "import host", "demo/_C.so": files["demo/_C.so"]}
    assert verdicts(make_wheel(tmp_path, own, requires=requires), host) == expected


def test_compiled_python_may_arrange_the_load():
    files = {"demo/_C.so": paper_module(["libcore.so"]), "demo/lib/libcore.so": paper_binary(soname="libcore.so")}
    assert verdicts(paper_wheel({**files, "demo/__init__.pyc": ""})) == NOTE
    assert verdicts(paper_wheel({**files, "demo/__init__.so": paper_module(name="demo")})) == NOTE
    assert verdicts(paper_wheel({**files, "demo/__pycache__/__init__.cpython-311.pyc": ""})) == ERROR


PROGRAM = paper_binary(["libcore.so"], executable=True)
LAUNCHER = "import os; os.environ['LD_LIBRARY_PATH'] = somewhere()"


def test_a_launcher_may_give_a_program_its_search_path():
    files = {"tools/convert": PROGRAM, "demo/libcore.so": paper_binary(), "tools/__init__.py": ""}
    assert verdicts(paper_wheel(files)) == ERROR
    assert verdicts(paper_wheel({**files, "tools/__init__.py": LAUNCHER})) == NOTE
    assert verdicts(paper_wheel({**files, "demo/unrelated.py": LAUNCHER})) == ERROR
    assert verdicts(paper_wheel({**files, ".data/scripts/convert": "LD_LIBRARY_PATH=$lib exec $tool"})) == NOTE
    assert verdicts(paper_wheel({**files, ".data/scripts/convert": "# no LD_LIBRARY_PATH\nexec $tool"})) == ERROR


def test_the_launcher_may_be_another_distribution():
    files = {"shared.prefix/bin/convert": PROGRAM, "shared.prefix/lib/libcore.so": paper_binary()}
    wheel = paper_wheel(files, headers="Requires-Dist: starter")
    assert verdicts(wheel) == NOTE
    assert verdicts(wheel, paper_wheel({"starter/run.py": LAUNCHER}, "py3-none-any", "starter")) == NOTE
    assert verdicts(wheel, paper_wheel({"starter/run.py": ""}, "py3-none-any", "starter")) == ERROR


@pytest.mark.parametrize(
    ("entry", "place", "loads"),
    [
        ("$ORIGIN/../lib/python3.11/site-packages/demo", "demo", True),
        ("$ORIGIN/../lib", ".data/data/lib", True),
        ("$ORIGIN/../../demo", "demo", False),
    ],
)
def test_a_program_under_scripts_is_started_from_bin(entry, place, loads):
    program = paper_binary(["libcore.so"], executable=True, search=(entry,))
    files = {".data/scripts/convert": program, f"{place}/libcore.so": paper_binary(), "demo/__init__.py": LAUNCHER}
    assert verdicts(paper_wheel(files)) == (set() if loads else ERROR)


def test_a_module_reaches_the_lib_folder_of_the_prefix():
    module = paper_module(["libcore.so"], search=("$ORIGIN/../../..",))
    assert verdicts(paper_wheel({"demo/_C.so": module, ".data/data/lib/libcore.so": paper_binary()})) == set()


def test_what_the_project_may_never_load_is_a_warning():
    module, broken = paper_module(), paper_binary(["libsolver.so"])
    assert error_codes(paper_wheel({"demo/_C.so": module, "demo/libsolver_link.so": broken})) == set()
    assert error_codes(paper_wheel({"frozen/_ssl.so": paper_module(["libssl.so.3"], name="_ssl")})) == set()
    assert error_codes(paper_wheel({"demo/libsolver_link.so": broken})) == {"missing-library"}
    opener = {"demo/_C.so": module, "demo/__init__.py": "ctypes.CDLL('libsolver_link.so')"}
    assert error_codes(paper_wheel({**opener, "demo/libsolver_link.so": broken})) == {"missing-library"}


@pytest.mark.parametrize(("core_calls", "is_error"), [(["dlopen"], False), ([], True)])
@pytest.mark.parametrize("folder", ["plugins", "drivers"])
def test_a_plug_in_is_known_by_what_could_open_it_and_not_by_its_name(folder, core_calls, is_error):
    driver = paper_binary(["libcore.so", "libpq.so.5"], search=("$ORIGIN/../lib",))
    files = {"demo/lib/libcore.so": paper_binary(imports=core_calls), f"demo/{folder}/libsql.so": driver}
    assert bool(error_codes(paper_wheel(files))) == is_error


@pytest.mark.parametrize(("code", "is_error"), [("run([here / 'tests/server'])", True), ("# tests/server", False)])
def test_a_program_among_the_tests_is_none_if_the_package_runs_it(code, is_error):
    assert bool(error_codes(paper_wheel({"demo/tests/server": PROGRAM, "demo/__init__.py": code}))) == is_error


def test_a_module_with_a_standard_name_is_no_spare_copy_inside_a_package():
    files = {"demo/_ssl.so": paper_module(["libssl.so.3"], name="_ssl"), "demo/__init__.py": ""}
    assert error_codes(paper_wheel(files)) == {"missing-library"}


@pytest.mark.parametrize(("needs", "severity"), [(["libz-0123abcd.so"], "error"), ([], "warning")])
def test_a_bundled_library_may_be_too_new_only_if_no_module_links_it(needs, severity):
    bundled = paper_binary(["libc.so.6"], versions_needed=(VersionNeed("libc.so.6", "GLIBC_2.34"),))
    files = {"demo/_C.so": paper_module(needs, search=("$ORIGIN/../demo.libs",)), "demo.libs/libz-0123abcd.so": bundled}
    assert verdicts(paper_wheel(files)) == {(severity, "wrong-tag")}


def test_a_module_that_links_nothing_may_count_on_a_requirement():
    files = {"demo/_C.so": paper_module(imports=["answer"])}
    assert verdicts(paper_wheel(files, headers="Requires-Dist: base")) == NOTE
    assert error_codes(paper_wheel(files, headers="Requires-Dist: numpy")) == {"missing-symbol"}


def test_a_spare_copy_of_a_linked_library_does_not_supply_what_that_lacks():
    files = {
        "demo/__init__.py": "sys.setdlopenflags(RTLD_GLOBAL)",
        "demo/_C.so": paper_module(["libcore.so.1"], ["answer"], search=("$ORIGIN",)),
        "demo/libcore.so.1": paper_binary(exports=["another"]),
        "demo/libcore.so": paper_binary(exports=["answer"]),
    }
    assert error_codes(paper_wheel(files)) == {"missing-symbol"}
