"""The decisions of `verify` that need no environment."""

import pytest
from cutting_kit import binary, described_wheel
from kit import PLATFORM, make_wheel

from orchestrator.audit.verify.commands import extra_requirements, group_requirements
from orchestrator.audit.verify.imports import Attempt, main_imports, own_names
from orchestrator.audit.verify.install import Judge
from orchestrator.audit.verify.mapped import OwnLibraries
from orchestrator.audit.verify.targets import fits, host_platform, wanted_python
from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.packages import module_name
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.host.interpreters import Interpreter
from orchestrator.recipe.model import Project, Recipe, Verify

pytestmark = pytest.mark.quick


def lacking(library, module="demo._x"):
    message = f"{library}: cannot open shared object file: No such file or directory"
    return Attempt(module, f"ImportError: {message}", message)


RAISES = Attempt("demo._x", "RuntimeError: no GPU")
WORKS = Attempt("demo._x")


def judge(imports=()):
    recipe = Recipe(project=Project(name="demo"), verify=Verify(imports=imports))
    return Judge(recipe, host_platform(), imports or ["demo"], {"libcore.so.1"})


@pytest.mark.parametrize(
    "split, unsplit, severity",
    [
        (RAISES, WORKS, "error"),
        (RAISES, RAISES, "warning"),
        (lacking("libcore.so.1"), RAISES, "error"),
        (lacking("libcore.so.1"), lacking("libcuda.so.1"), "error"),
        (lacking("libcuda.so.1"), lacking("libcuda.so.1"), "warning"),
    ],
)
def test_blame_with_an_unsplit_wheel(split, unsplit, severity):
    assert judge().against_unsplit(split, unsplit).severity == severity
    assert judge(("demo._x",)).against_unsplit(split, unsplit).severity == "error"


@pytest.mark.parametrize(
    "failure, severity",
    [
        (RAISES, "warning"),
        (Attempt("demo", "SyntaxError"), "error"),
        (lacking("libcore.so.1"), "error"),
        (lacking("libunknown.so"), "error"),
        (lacking("libcuda.so.1"), "warning"),
    ],
)
def test_blame_with_nothing_to_compare(failure, severity):
    assert judge().alone(failure).severity == severity
    assert judge(("demo._x",)).alone(failure).severity == "error"


def test_names_of_modules(tmp_path):
    assert module_name("a/b/_c.cpython-311-x86_64-linux-gnu.so") == "a.b._c"
    assert module_name("a.prefix/lib/python3.11/site-packages/b/__init__.so") == "b"
    files = dict.fromkeys(["space/demo/__init__.py", "space/demo/sub/x.py", "space/loose.py", "top.py"], "")
    wheel = peek_wheel(make_wheel(tmp_path, files))
    assert own_names(wheel) == {"space.demo", "space.loose", "top"}
    assert main_imports(wheel, ["space.demo.sub._c", "_top"]) == ["space.demo"]


@pytest.mark.parametrize(
    "tag, requires, wanted",
    [
        ("cp313-cp313t", "", "3.13t"),
        ("cp39-abi3", "", "3.9"),
        ("cp39-abi3", ">=3.10.2", "3.10"),
        ("py3-none", "", "3.8"),
    ],
)
def test_the_python_that_a_wheel_wants(tmp_path, tag, requires, wanted):
    path = make_wheel(tmp_path, {}, tag=f"{tag}-{PLATFORM}", headers=f"Requires-Python: {requires}\n")
    assert wanted_python([peek_wheel(path)]) == wanted


def test_extras_keep_their_other_markers_and_may_name_each_other(tmp_path):
    requires = ["always", "a; extra == 'Unit_Test' and os_name == 'nt'", "demo[unit-test,all]; extra == 'all'"]
    headers = "Provides-Extra: unit-test\nProvides-Extra: all\n"
    wheel = peek_wheel(make_wheel(tmp_path, {}, requires=requires, headers=headers))
    assert extra_requirements(wheel, ["all"]) == ['a; python_version >= "0" and os_name == "nt"']
    with pytest.raises(InputError, match="no extra 'tests'"):
        extra_requirements(wheel, ["tests"])


def test_groups_include_groups(tmp_path):
    pyproject = tmp_path / "pyproject.toml"
    pyproject.write_text('[dependency-groups]\nTest = ["a", {include-group = "base"}]\nbase = ["b"]\nbad = ["-e ."]')
    assert group_requirements(pyproject, ["test"]) == ["a", "b"]
    for name in ("absent", "bad"):
        with pytest.raises(InputError, match=name):
            group_requirements(pyproject, [name])


@pytest.mark.parametrize(
    "implementation, abiflags, taken",
    [
        ("cpython", "", {"cp313-cp313", "cp313-none", "cp39-abi3", "py3-none"}),
        ("cpython", "d", {"cp313-cp313", "cp313-none", "cp39-abi3", "py3-none"}),
        ("cpython", "t", {"cp313-cp313t", "cp313-none", "py3-none"}),
        ("pypy", "", {"pp313-pypy313_pp73", "py3-none"}),
    ],
)
def test_the_tags_that_an_interpreter_takes(tmp_path, implementation, abiflags, taken):
    interpreter = Interpreter("python", implementation, (3, 13, 0), abiflags, "linux", (), ())
    tags = "cp313-cp313 cp313-cp313t cp313-none cp312-cp312 cp39-abi3 cp314-abi3 py3-none pp313-pypy313_pp73".split()
    wheels = {tag: peek_wheel(make_wheel(tmp_path, {}, tag=f"{tag}-{PLATFORM}")) for tag in tags}
    assert {tag for tag, wheel in wheels.items() if fits(interpreter, [wheel])} == taken


@pytest.mark.parametrize(
    ("library", "mapped", "is_foreign"), [("libz.so", "libz.so.1.3", False), ("libq.so", "libq.so.1.3", True)]
)
def test_the_systems_zlib_hides_no_library_of_the_wheel(library, mapped, is_foreign):
    own = OwnLibraries({described_wheel({f"demo/{library}": binary()}): "/site"})
    assert bool(list(own.foreign_copies([f"/usr/lib/{mapped}"]))) == is_foreign
