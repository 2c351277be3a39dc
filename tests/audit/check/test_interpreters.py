"""A module's file name, its ABI and the wheel's tag."""

import pytest
from check_kit import found, import_failure, paper_module, paper_wheel, verdicts
from kit import SUFFIX, extension, make_wheel

from orchestrator.audit.check.interpreters import Suffix, parse_suffix

pytestmark = pytest.mark.quick

LINUX = "x86_64-linux-gnu"
FITS, ERROR, WARNING = set(), {("error", "wrong-tag")}, {("warning", "wrong-tag")}


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("_C.so", Suffix()),
        ("_C.abi3.so", Suffix("abi3")),
        (f"_C.cpython-313t-{LINUX}.so", Suffix("cp313t", LINUX)),
        ("_C.cp39-win_amd64.pyd", Suffix("cp39", "win_amd64")),
        (f"_C.pypy310-pp73-{LINUX}.so", Suffix("pypy310_pp73", LINUX)),
        ("libcore.so.1", None),
        ("libcore.1a2b.so", None),
        ("tool", None),
    ],
)
def test_suffixes(name, suffix):
    assert parse_suffix(name) == suffix


@pytest.mark.parametrize(
    ("tag", "suffix", "imports", "expected"),
    [
        ("cp313-cp313", f"cpython-313-{LINUX}", [], FITS),
        ("cp313-cp313t", f"cpython-313t-{LINUX}", ["_Py_DecRefShared"], FITS),
        ("cp37-cp37m", f"cpython-37m-{LINUX}", [], FITS),
        ("pp310-pypy310_pp73", f"pypy310-pp73-{LINUX}", ["PyPyLong_FromLong"], FITS),
        ("cp312-cp312", "abi3", [], FITS),
        ("cp39-abi3", "abi3", [], FITS),
        ("cp311-none", f"cpython-311-{LINUX}", [], FITS),
        ("cp313-cp313t", "abi3", ["_Py_DecRefShared"], FITS),
        ("cp313-cp313t", f"cpython-313-{LINUX}", [], ERROR),
        ("cp313-cp313", f"cpython-313t-{LINUX}", [], ERROR),
        ("cp313-cp313t", "abi3", ["_Py_Dealloc"], ERROR),
        ("cp311-abi3", f"cpython-311-{LINUX}", [], ERROR),
        ("cp311.cp312-none", f"cpython-311-{LINUX}", [], ERROR),
        ("pp310-pypy310_pp73", "abi3", [], ERROR),
        ("cp311-cp311", "cpython-311-aarch64-linux-gnu", [], ERROR),
        ("cp311-cp311", "cpython-311-x86_64-linux-musl", [], ERROR),
        ("cp311-cp311", "cpython-311-darwin", [], ERROR),
        ("cp314-none", f"cpython-314-{LINUX}", [], WARNING),
        ("cp314-none", "abi3", [], WARNING),
    ],
)
def test_names_and_tags(tag, suffix, imports, expected):
    wheel = paper_wheel({f"demo/_C.{suffix}.so": paper_module(imports=imports)}, f"{tag}-manylinux_2_28_x86_64")
    assert verdicts(wheel) == expected


@pytest.mark.parametrize(
    ("tag", "dll", "expected"),
    [
        ("cp311-cp311", "python311.dll", FITS),
        ("cp39-abi3", "python3.dll", FITS),
        ("cp313-cp313t", "python313t.dll", FITS),
        ("cp311-abi3", "python311.dll", ERROR),
        ("cp313-cp313t", "python313.dll", ERROR),
        ("cp313-cp313t", "python3.dll", ERROR),
        ("cp313-cp313", "python313t.dll", ERROR),
    ],
)
def test_the_python_dll_and_the_tag(tag, dll, expected):
    assert verdicts(paper_wheel({"demo/_C.pyd": paper_module([dll], format="pe")}, f"{tag}-win_amd64")) == expected


def test_one_build_of_each_module_must_fit():
    files = {f"demo/_C.cpython-{version}-{LINUX}.so": paper_module() for version in (311, 312)}
    assert verdicts(paper_wheel(files)) == FITS
    files[f"demo/_D.cpython-312-{LINUX}.so"] = paper_module(name="_D")
    assert verdicts(paper_wheel(files)) == ERROR
    assert verdicts(paper_wheel({**files, "demo/_D.py": ""})) == WARNING


def test_a_stable_abi_tag_is_harmless_if_no_later_python_may_install_it():
    files = {f"demo/_C.cpython-311-{LINUX}.so": paper_module()}
    wheel = paper_wheel(files, "cp311-abi3-manylinux_2_28_x86_64", headers="Requires-Python: ==3.11.*")
    assert verdicts(wheel) == FITS


@pytest.mark.parametrize(
    ("tag", "symbol", "expected"),
    [
        ("cp313-cp313", "PyLong_AsInt", set()),
        ("cp311-cp311", "PyLong_AsInt", {("error", "missing-symbol")}),
        ("cp39-abi3", "PyLong_AsInt", {("warning", "missing-symbol")}),
        ("cp311-cp311", "PyTorchFileReader_open", {("error", "missing-symbol")}),
        ("cp39-abi3", "PyLong_FromNothing", {("error", "missing-symbol")}),
        ("cp399-cp399", "PyFuture_New", set()),
    ],
)
def test_functions_of_another_python(tag, symbol, expected):
    wheel = paper_wheel({"demo/_C.so": paper_module(imports=[symbol])}, f"{tag}-manylinux_2_28_x86_64")
    assert verdicts(wheel) == expected


@pytest.mark.parametrize("name", ["_C.cpython-38-x86_64-linux-gnu.so", SUFFIX.replace("gnu", "musl"), f"_D{SUFFIX}"])
def test_python_really_refuses_what_is_reported(tmp_path, name):
    name = f"_C{name}" if name.startswith(".") else name
    platform = "manylinux_2_36_" + SUFFIX.split("-")[2]
    python = "cp" + SUFFIX.split("-")[1]
    wheel = make_wheel(tmp_path, {f"demo/{name}": extension(tmp_path, "_C", "1")}, tag=f"{python}-{python}-{platform}")
    assert import_failure(tmp_path, f"demo.{name[:2]}", wheel)
    assert [(finding.code, finding.file) for finding in found(wheel)] == [("wrong-tag", f"demo/{name}")]
