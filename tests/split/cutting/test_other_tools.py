"""Freezers, `strip` and `objcopy` accept what we generate."""

import sys

import pytest
from cutting_kit import LAYOUTS, READS_DATA, cut, output, unpack
from kit import SUFFIX, compile_to, contents, extension, library, make_wheel, require, run, write
from parts_kit import SIZE_RULE, chain

ANSWER = "import demo; print(demo.answer())"


def frozen_output(folder, files, layout, command, program, rules=""):
    """What the frozen application prints once the wheels are gone."""
    site = unpack(folder / "site", *cut(make_wheel(folder, files), folder / "pair", layout, rules))
    write(folder, {"app.py": ANSWER})
    env = {"PYTHONPATH": str(site), "PYINSTALLER_CONFIG_DIR": str(folder / "cache")}
    run(sys.executable, "-m", *command, "app.py", env=env, cwd=folder)
    site.rename(folder / "gone")
    return run(folder / program).stdout


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_pyinstaller_freezes_the_pair_with_its_data(tmp_path, demo_files, layout):
    core = library(tmp_path / "libcore.so.1", READS_DATA.replace("WAY", "/../share/table.dat"))
    files = demo_files | {"demo/lib/libcore.so.1": core, "demo/share/table.dat": "42"}
    # With a RUNPATH, PyInstaller's link to the library would win, and hide its folder even from the whole wheel.
    files[f"demo/_C{SUFFIX}"] = extension(tmp_path, needs=[core], rpath="$ORIGIN/lib")
    # The whole wheel needs to be told about its data too.
    assert frozen_output(tmp_path, files, layout, ["PyInstaller", "--collect-data=demo"], "dist/app/app") == "42\n"


def chain_of_libraries(folder, kind):
    """Bindings that need a library that needs another, each by a search path of this kind."""
    base = library(folder / "libbase.so", "int base(void) { return 42; }")
    core = library(folder / "libcore.so.1", "int answer(void) { return base(); }", needs=[base], **{kind: "$ORIGIN"})
    return {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": extension(folder, needs=[core], **{kind: "$ORIGIN/lib"}),
        "demo/lib/libcore.so.1": core,
        "demo/lib/libbase.so": base,
    }


def hard_to_rename(folder):
    """A module that has the plain name already, and a library that depends on Python."""
    uses_python = "void *PyLong_FromLong(long); int base(void) { return PyLong_FromLong(1) ? 40 : 0; }"
    glue = library(folder / "libglue.so", uses_python)
    core = library(folder / "libcore.so", "int two(void) { return 2; }")
    return {
        "demo/__init__.py": "from demo import _A, _B\ndef answer(): return _A.answer() + _B.answer()",
        f"demo/_A{SUFFIX}": extension(folder, "_A", "base()", needs=[glue], runpath="$ORIGIN/lib"),
        "demo/_B.so": extension(folder, "_B", "two()", needs=[core], runpath="$ORIGIN/lib"),
        "demo/lib/libglue.so": glue,
        "demo/lib/libcore.so": core,
    }


FREEZERS = {
    "cx_Freeze": (["cx_Freeze", "--target-dir=frozen", "--script"], "frozen/app"),
    "Nuitka": (["nuitka", "--standalone"], "app.dist/app.bin"),
    "PyInstaller": (["PyInstaller"], "dist/app/app"),
}
SLOW_FREEZERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("Nuitka", "PyInstaller")]


@pytest.mark.parametrize("freezer", ["cx_Freeze", SLOW_FREEZERS[0]])
@pytest.mark.parametrize("kind", ["runpath", pytest.param("rpath", marks=pytest.mark.slow)])
def test_moved_libraries_freeze_with_no_option(tmp_path, kind, freezer):
    assert frozen_output(tmp_path, chain_of_libraries(tmp_path, kind), "libraries", *FREEZERS[freezer]) == "42\n"


@pytest.mark.parametrize("freezer", ["cx_Freeze", *SLOW_FREEZERS])
def test_parts_freeze_with_no_option(tmp_path, freezer):
    assert frozen_output(tmp_path, chain(tmp_path), "libraries", *FREEZERS[freezer], SIZE_RULE) == "42\n"


@pytest.mark.parametrize("freezer", ["cx_Freeze", *SLOW_FREEZERS])
def test_relocated_bindings_freeze_with_no_option(tmp_path, freezer):
    assert frozen_output(tmp_path, hard_to_rename(tmp_path), "bindings", *FREEZERS[freezer]) == "42\n"


def test_relocated_bindings_work_after_they_are_stripped(tmp_path):
    site = unpack(
        tmp_path / "site", *cut(make_wheel(tmp_path, hard_to_rename(tmp_path)), tmp_path / "pair", "bindings")
    )
    binaries = [path for path in site.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert run("strip", *binaries).stderr == ""
    assert output(ANSWER, site) == "42"


@pytest.mark.parametrize("kind", ["runpath", "rpath"])
def test_only_a_runpath_needs_files_for_nuitka(tmp_path, kind):
    _, thin = cut(make_wheel(tmp_path, chain_of_libraries(tmp_path, kind)), tmp_path / "pair", "libraries")
    assert any("for_nuitka" in path for path in contents(thin)) == (kind == "runpath")


@pytest.mark.parametrize("tool", ["strip", "strip --strip-unneeded", "objcopy --strip-debug", "llvm-strip-14"])
def test_stubs_work_after_they_are_stripped(tmp_path, tool):
    require(tool.split()[0])
    script = write(tmp_path, {"map": "CORE_1 { global: *; };"}) / "map"
    code = "int calls; __thread int local; int answer(void) { return ++calls + local; }"
    core = library(tmp_path / "libcore.so", code, f"-Wl,--version-script={script}")
    files = {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[core], runpath="$ORIGIN/lib"),
        "demo/lib/libcore.so": core,
    }
    native, thin = cut(make_wheel(tmp_path, files), tmp_path / "pair", "libraries")
    prefixes = [unpack(tmp_path / "thin", thin), unpack(tmp_path / "native", native)]
    site = unpack(tmp_path / "site", native, thin)
    for path in [path for prefix in (*prefixes, site) for path in prefix.rglob("*.so*")]:
        assert run(*tool.split(), path).stderr == ""
    opens = f"{ANSWER}; import ctypes; print(ctypes.CDLL(demo.__path__[0] + '/lib/libcore.so').answer())"
    assert output(opens, site) == output(opens, *prefixes) == "1\n2"
    main = "extern int calls; extern __thread int local; int main() { calls = 30; local = 11; return answer(); }"
    flags = ["-Wl,--fatal-warnings", "-fno-PIC", "-no-pie", f"-L{site}/demo/lib", "-lcore"]
    run(compile_to(tmp_path / "app", main, *flags, runpath=site / "demo/lib"), status=42)
