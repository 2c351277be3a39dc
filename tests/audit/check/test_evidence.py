"""Only code that is certain to run first excuses a fault. Each verdict is held against a real import."""

import pytest
from check_kit import found, import_failure, verdicts
from kit import cli_json, extension, library, make_wheel

pytestmark = pytest.mark.quick

SOUND, NOTE = set(), {("note", "not-checked")}
NO_LIBRARY, NO_SYMBOL = {("error", "missing-library")}, {("error", "missing-symbol")}
START = "import ctypes, os, sys\nCORE = os.path.join(__path__[0], 'lib', 'libcore.so')\n"
OPEN, IMPORT = "ctypes.CDLL(CORE)", "\nfrom . import _C\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    core = library(folder / "libcore.so")
    return {
        "core": core,
        "other": library(folder / "libother.so", "int other;"),
        "linked": extension(folder / "linked", needs=[core]),
        "unlinked": extension(folder / "unlinked"),
        "finding": extension(folder, "_first", needs=[core], runpath="$ORIGIN/lib"),
    }


def demo(folder, built, kind, init, **more):
    files = {"demo/lib/libcore.so": built["core"], "demo/lib/libother.so": built["other"], "demo/_C.so": built[kind]}
    sources = {f"demo/{name}.py": code for name, code in {"__init__": START + init, **more}.items()}
    return make_wheel(folder, {**files, "demo/_first.so": built["finding"], **sources})


@pytest.mark.parametrize(
    ("init", "loads", "expected"),
    [
        (OPEN + IMPORT, True, SOUND),
        (IMPORT + OPEN, False, NO_LIBRARY),
        (f"def load(): {OPEN}\nload()" + IMPORT, True, SOUND),
        (f"def load(): {OPEN}" + IMPORT + "load()", False, NO_LIBRARY),
        (f"def load(): {OPEN}" + IMPORT, False, NOTE),
        ("def load(name): ctypes.CDLL(f'{__path__[0]}/lib/lib{name}.so')\nload('core')" + IMPORT, True, SOUND),
        (f"if sys.platform == 'linux': {OPEN}" + IMPORT, True, SOUND),
        (f"if sys.platform != 'linux': {OPEN}" + IMPORT, False, NOTE),
        (f"if os.environ.get('PRELOAD'): {OPEN}" + IMPORT, False, NOTE),
        (f"def load():\n  if not os.getenv('X'): return\n  {OPEN}\nload()" + IMPORT, False, NOTE),
        (f"os.getenv('X') and {OPEN}" + IMPORT, False, NOTE),
        (f"try: pass\nexcept OSError: {OPEN}" + IMPORT, False, NOTE),
        ("try: ctypes.CDLL('libcore.so')\nexcept OSError: pass" + IMPORT, False, NOTE),
        ("ctypes.CDLL(__path__[0] + '/lib/libother.so')" + IMPORT, False, NOTE),
        (f'"""Call {OPEN} first."""' + IMPORT, False, NO_LIBRARY),
        ("import typing\nif typing.TYPE_CHECKING: from . import _first" + IMPORT, False, NO_LIBRARY),
        ("if __name__ == '__main__': from . import _first" + IMPORT, False, NO_LIBRARY),
        ("def later(): from . import _first" + IMPORT, False, NO_LIBRARY),
        ("import importlib; importlib.import_module('._first', 'demo')" + IMPORT, True, SOUND),
        ("import importlib; importlib.import_module('._' + 'first', 'demo')" + IMPORT, True, NOTE),
    ],
)
def test_a_library_with_no_search_path(tmp_path, built, init, loads, expected):
    wheel = demo(tmp_path, built, "linked", init)
    assert (import_failure(tmp_path, "demo", wheel) is None) == loads
    assert verdicts(wheel) == expected


@pytest.mark.parametrize(
    ("init", "loads", "expected"), [("from .helper import load\nload()", True, NOTE), ("", False, NO_LIBRARY)]
)
def test_another_module_counts_only_if_it_has_run(tmp_path, built, init, loads, expected):
    helper = "import ctypes, os\ndef load(): ctypes.CDLL(os.path.dirname(__file__) + '/lib/libcore.so')"
    wheel = demo(tmp_path, built, "linked", init + IMPORT, helper=helper)
    assert (import_failure(tmp_path, "demo", wheel) is None) == loads
    assert verdicts(wheel) == expected
    assert ("demo/helper.py" in found(wheel)[0].message) == loads


GLOBAL = "ctypes.CDLL(CORE, mode=ctypes.RTLD_GLOBAL)"


@pytest.mark.parametrize(
    ("init", "loads", "expected"),
    [
        (GLOBAL + IMPORT, True, SOUND),
        (IMPORT + GLOBAL, False, NO_SYMBOL),
        (OPEN + IMPORT, False, NO_SYMBOL),
        ("ctypes.CDLL(CORE, os.RTLD_LOCAL)" + IMPORT, False, NO_SYMBOL),
        ("ctypes.CDLL(CORE, 256)" + IMPORT, True, NOTE),
        ("ctypes.CDLL(__path__[0] + '/lib/libother.so', os.RTLD_GLOBAL)" + IMPORT, False, NO_SYMBOL),
        ("sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)\nfrom . import _first" + IMPORT, True, SOUND),
        ("sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)" + IMPORT, False, NO_SYMBOL),
        ("# RTLD_GLOBAL" + IMPORT, False, NO_SYMBOL),
        ("RTLD_GLOBAL = 'We need no RTLD_GLOBAL.'" + IMPORT, False, NO_SYMBOL),
        (f"def unused(): {GLOBAL}" + IMPORT, False, NOTE),
    ],
)
def test_a_symbol_of_a_library_that_is_not_linked(tmp_path, built, init, loads, expected):
    wheel = demo(tmp_path, built, "unlinked", init)
    assert (import_failure(tmp_path, "demo", wheel) is None) == loads
    assert verdicts(wheel) == expected


LOOP = "import ctypes, glob\nfor path in glob.glob(__path__[0] + '/lib/*.so'): ctypes.CDLL(path)"
UNDECLARED = {("warning", "undeclared-requirement")}
PINNED, BY_EXTRA = ["host==1.0"], ['host==1.0; extra == "fast"']


def host_and_addon(folder, built, host_init, init, requires):
    host_files = {
        "host/lib/libcore.so": built["core"],
        "host/_first.so": built["finding"],
        "host/__init__.py": host_init,
    }
    files = {"addon/_C.so": built["linked"], "addon/__init__.py": init}
    return make_wheel(folder, files, "addon", requires=requires), make_wheel(folder, host_files, "host")


@pytest.mark.parametrize(
    ("host_init", "init", "requires", "loads", "expected"),
    [
        ("from . import _first", "import host" + IMPORT, PINNED, True, SOUND),
        ("from . import _first", "import host" + IMPORT, BY_EXTRA, True, SOUND),
        ("from . import _first", "import host" + IMPORT, [], True, UNDECLARED),
        ("from . import _first", IMPORT + "import host", PINNED, False, NO_LIBRARY),
        ("from . import _first", "# import host" + IMPORT, [], False, NO_LIBRARY),
        ("from . import _first", IMPORT, PINNED, False, NO_LIBRARY),
        ("", "import host" + IMPORT, PINNED, False, NO_LIBRARY),
        (LOOP, "import host" + IMPORT, PINNED, True, NOTE),
        (LOOP, IMPORT + "import host", PINNED, False, NO_LIBRARY),
    ],
)
def test_load_order_across_wheels(tmp_path, built, host_init, init, requires, loads, expected):
    wheels = host_and_addon(tmp_path, built, host_init, init, requires)
    assert (import_failure(tmp_path, "addon", *wheels) is None) == loads
    assert verdicts(*wheels) == expected


@pytest.mark.parametrize(
    ("host_init", "init", "resolves"),
    [
        (LOOP, "import host" + IMPORT, True),
        ("from . import _first", IMPORT, True),
        ("from . import _first", IMPORT + "import host", False),
    ],
)
def test_match_judges_by_the_same_order(tmp_path, built, host_init, init, resolves):
    (row,) = cli_json("match", *host_and_addon(tmp_path, built, host_init, init, []), status=None)["candidates"]
    assert row["resolves"] == resolves


@pytest.mark.parametrize(("imported", "expected"), [("host", NOTE), ("yaml", NO_LIBRARY), ("json", NO_LIBRARY)])
def test_a_host_that_was_not_given(tmp_path, built, imported, expected):
    addon, _ = host_and_addon(tmp_path, built, "", f"import {imported}" + IMPORT, [])
    assert verdicts(addon) == expected
