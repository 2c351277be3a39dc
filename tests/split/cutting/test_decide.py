"""The rules that decide what moves, on wheels that are only link graphs."""

import os

import pytest
from cutting_kit import binary, described_wheel, module

from orchestrator.recipe.model import Project, Recipe, Split
from orchestrator.split.cutting.advice import advice_on
from orchestrator.split.cutting.bindings import plan_bindings
from orchestrator.split.cutting.decide import decide
from orchestrator.split.cutting.libraries import plan_libraries
from orchestrator.split.cutting.relocation import Rule

pytestmark = pytest.mark.quick

CORE = "demo/lib/libcore.so"
BASE = {"demo/__init__.py": "", "demo/_C.so": module("libcore.so"), CORE: binary()}
CTYPES = "import ctypes; ctypes.CDLL(here + '/lib/libcore.so')"
LARGE = os.urandom(2 << 20)


def recipe(**rules):
    return Recipe(project=Project(name="demo"), split=Split(**rules))


def fate(files, path=CORE, **rules):
    item = plan_libraries(described_wheel(BASE | files), recipe(**rules)).relocations[path]
    return item.side, item.reason.rule


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ("native", Rule.NEEDS_NO_PYTHON)),
        ({CORE: binary(uses=["PyLong_FromLong"])}, ("thin", Rule.DEPENDS_ON_PYTHON)),
        ({CORE: binary(uses=["PyramidDown"])}, ("native", Rule.NEEDS_NO_PYTHON)),
        ({"demo/_C.so": module()}, ("thin", Rule.UNLINKED)),
        ({"demo/a.py": CTYPES}, ("native", Rule.NEEDS_NO_PYTHON)),
        ({"demo/a.py": "import cffi; ffi.dlopen('libcore.so')"}, ("thin", Rule.MAY_BE_OPENED)),
        ({"demo/a.py": "# import cffi; ffi.dlopen('libcore.so')"}, ("native", Rule.NEEDS_NO_PYTHON)),
        ({"demo/a.py": CTYPES, "demo/b.py": "ffi.dlopen('libcore.so')"}, ("thin", Rule.MAY_BE_OPENED)),
        ({"demo/a.py": f"print 'does not parse'\n{CTYPES}"}, ("thin", Rule.MAY_BE_OPENED)),
        ({"demo/_C.so": module(), "demo/a.py": CTYPES}, ("native", Rule.NEEDS_NO_PYTHON)),
        ({"demo/_C.so": module(), "demo/a.py": "import ctypes; name = 'core'  # CDLL"}, ("thin", Rule.UNLINKED)),
        ({"demo/other/libcore.so": binary()}, ("thin", Rule.HAS_NAMESAKE)),
        ({CORE: binary(uses=["hook"]), "demo/_C.so": module("libcore.so", has=["hook"])}, ("thin", Rule.UNDERLINKED)),
        (
            {"demo/tool": binary("libcore.so", executable=True), "demo/a.py": "run('tool')"},
            ("thin", Rule.NEEDED_BY_PROGRAM),
        ),
        ({"demo/tool": binary("libcore.so", executable=True)}, ("native", Rule.NEEDS_NO_PYTHON)),
        (
            {CORE: binary(uses=["dladdr"]), "demo/share/big.dat": LARGE * 3, "demo/a.py": "open('share')"},
            ("thin", Rule.LOOKS_FOR),
        ),
        (
            {CORE: binary(uses=["dladdr"]), "demo/share/big.dat": LARGE, "demo/a.py": "open('share')"},
            ("native", Rule.NEEDS_NO_PYTHON),
        ),
        ({CORE: binary(uses=["dladdr"]), "demo/share/big.dat": LARGE}, ("native", Rule.NEEDS_NO_PYTHON)),
    ],
)
def test_a_library_moves_unless_a_rule_keeps_it(files, expected):
    assert fate(files) == expected


@pytest.mark.parametrize("code", [CTYPES, "glob(here + '/lib/*.so')", "[n for n in listdir(d) if n.endswith('.so')]"])
def test_with_no_forwarder_what_python_may_find_stays(code):
    decision = decide(described_wheel(BASE | {"demo/a.py": code}), Split(), can_forward=False)
    assert decision.by_path[CORE].reason.rule is Rule.MAY_BE_OPENED


def test_staying_spreads_to_users_and_the_recipe_overrules():
    files = {CORE: binary("libbase.so"), "demo/lib/libbase.so": binary()}
    assert fate(files, keep=("libbase.so",)) == ("thin", Rule.NEEDS_WHAT_STAYS)
    assert fate(files, keep=("libbase.so",), move=("libcore.so",)) == ("native", Rule.RECIPE_MOVES)
    assert fate({}, "demo/_C.so", move=("*.so",)) == ("thin", Rule.DEPENDS_ON_PYTHON)


def test_a_plugin_that_stays_keeps_what_its_opener_does_not_load():
    files = {
        "demo/_C.so": module("libcore.so", uses=["dlopen"]),
        "demo/plugins/libplugin.so": binary("libcore.so", "libcodec-0123abcd.so"),
        "demo.libs/libcodec-0123abcd.so": binary(),
    }
    assert fate(files) == ("native", Rule.NEEDS_NO_PYTHON)
    assert fate(files, "demo.libs/libcodec-0123abcd.so") == ("thin", Rule.NEEDED_BY_PLUGIN)


def test_small_data_is_copied_and_large_data_moves():
    finder = {CORE: binary(uses=["dladdr"])}
    assert fate(finder | {"demo/share/a.dat": "1"}, "demo/share/a.dat") == ("native", Rule.COPIED)
    assert fate(finder | {"demo/share/a.dat": LARGE}, "demo/share/a.dat") == ("native", Rule.LOOKED_FOR)


def test_only_the_bindings_are_relocated():
    files = BASE | {
        CORE: binary(uses=["hook"]),
        "demo/_C.so": module("libcore.so", "libplain.so", has=["hook"]),
        "demo/lib/libplain.so": binary(),
        "demo/lib/libuser.so": binary("libcore.so"),
        "demo/junk.txt": "",
    }
    cut = plan_bindings(described_wheel(files), recipe(drop=("*.txt",), keep=("_C.so",), move=("*.py",)))
    assert list(cut.moved) == ["demo/_C.so"] and cut.moved["demo/_C.so"].startswith("demo/")
    assert set(cut.remainder.files) == {"demo/__init__.py", CORE, "demo/lib/libplain.so", "demo/lib/libuser.so"}


def test_advice():
    heavy = described_wheel(BASE | {"demo/weights.bin": LARGE})
    assert [item.code for item in advice_on(plan_libraries(heavy, recipe()))] == ["small-gain", "better-layout"]
    assert advice_on(plan_bindings(heavy, recipe())) == []
    assert advice_on(plan_libraries(described_wheel(BASE), recipe())) == []
