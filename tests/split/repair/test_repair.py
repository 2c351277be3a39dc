"""Repairing wheels that PyTorch's protocol made elsewhere."""

import pytest
from kit import (
    PLATFORM,
    SUFFIX,
    Venv,
    cli,
    codes,
    compile_to,
    contents,
    extension,
    in_one_prefix_and_two,
    library,
    make_wheel,
    pair_in,
    split,
    write,
)

ANSWER = "import demo; print(demo.answer())"


@pytest.fixture
def raw(tmp_path):
    """With each fault of PyTorch's own two wheels."""
    core = library(tmp_path / "libcore.so.2.6", runpath="/build/lib")
    deps = library(tmp_path / "libglobal_deps.so", "int marker(void) { return 5; }")
    glue = library(
        tmp_path / "libglue.so",
        "void *PyLong_FromLong(long); void *f(void) { return PyLong_FromLong(1); }",
        soname="libglue.so.2.6",
        needs=[core],
    )
    copies = {f"{folder}libcore.so{suffix}": core for suffix in ("", ".2.6", ".2.6.0") for folder in ("", "demo/lib/")}
    copies |= {name: core.read_bytes().replace(b"/build/lib", b"$ORIGIN\0\0\0") for name in copies if "/" in name}
    shared = {**copies, "demo/include/both.h": "", "demo/lib/libglobal_deps.so": deps}
    native = {**shared, "demo/__init__.py": "", "demo/include/native_only.h": "", "demo/generated.py": "X = 1"}
    opens = "import ctypes\ndeps = ctypes.CDLL(__path__[0] + '/lib/libglobal_deps.so')\nfrom demo._C import answer"
    binding = extension(tmp_path, needs=[glue], rpath="$ORIGIN/lib:/tmp/build-env/lib")
    thin = {**shared, "demo/__init__.py": opens, f"demo/_C{SUFFIX}": binding, "demo/lib/libglue.so": glue}
    return (
        make_wheel(tmp_path / "raw", native, "demo_no_python", tag="py3-none-any", requires=["six"]),
        make_wheel(tmp_path / "raw", thin, requires=["demo_no_python==1.0"]),
    )


def test_pytorchs_faults_are_mended(raw, tmp_path):
    assert {"path-owned-twice", "wrong-tag", "missing-library"} <= codes(*raw)
    cli("repair", *reversed(raw), "--out", tmp_path / "out", "--for-pypi")
    native, thin = pair_in(tmp_path / "out")
    assert codes(native, thin, severity=None) == set()
    copies = {path: data for wheel in (native, thin) for path, data in contents(wheel).items() if "/libcore.so" in path}
    assert [path for path, data in copies.items() if b"GCC" in data] == ["demo_native/lib/libcore.so.2.6"]
    forwarders = {path for path in copies if path.startswith("demo/lib/")}
    assert forwarders == {f"demo/lib/libcore.so{version}" for version in ("", ".2.6", ".2.6.0")}
    assert [b"Requires-Dist: six" in b"".join(contents(wheel).values()) for wheel in (native, thin)] == [False, True]
    assert {"demo/include/native_only.h", "demo/generated.py"} <= contents(thin).keys()
    assert in_one_prefix_and_two(tmp_path, native, thin, f"{ANSWER}; print(demo.deps.marker())") == "42\n5"
    site = next(tmp_path.glob("one/lib/*/site-packages"))
    linked = compile_to(
        tmp_path / "user.so", "", "-shared", "-Wl,--no-as-needed", f"-L{site}/demo/lib", "-lglue", "-lcore"
    )
    assert b"libglue.so\0libcore.so.2.6\0" in linked.read_bytes()


def test_repairing_again_changes_nothing(raw, tmp_path):
    cli("repair", *raw, "--out", tmp_path / "a")
    cli("repair", *pair_in(tmp_path / "a"), "--out", tmp_path / "b")
    assert [path.read_bytes() for path in pair_in(tmp_path / "a")] == [
        path.read_bytes() for path in pair_in(tmp_path / "b")
    ]


def test_builds_of_one_library_for_different_processors_are_both_kept(tmp_path):
    files = {
        f"demo/{name}/libk.so": library(tmp_path / name / "libk.so", f"int f(void) {{ return {len(name)}; }}")
        for name in ("sse", "avx2")
    }
    cli("repair", make_wheel(tmp_path, files, tag="py3-none-any"), "--out", tmp_path / "out")
    assert {"demo_native/sse/libk.so", "demo_native/avx2/libk.so"} <= contents(*pair_in(tmp_path / "out")).keys()


def test_a_native_phase_with_a_package_of_its_own_keeps_its_code_and_declarations(tmp_path, demo_files):
    scripts = "[console_scripts]\ntool = libdemo:hello\ntheirs = demo:answer\n"
    files = {
        "libdemo/__init__.py": "import helper\ndef hello(): print('hi')",
        "libdemo-1.0.dist-info/entry_points.txt": scripts,
    }
    files["libdemo/lib/libcore.so.1"] = demo_files["demo/lib/libcore.so.1"]
    raw = make_wheel(tmp_path, files, "libdemo", tag="py3-none-any", requires=["helper"])
    cli("repair", raw, make_wheel(tmp_path, demo_files), "--out", tmp_path / "out")
    native, thin = pair_in(tmp_path / "out")
    assert b"Requires-Dist: helper" in contents(native)["libdemo-1.0.dist-info/METADATA"]
    venv = Venv(tmp_path / "venv").install(native, thin)
    assert venv.output("import demo", status=1).endswith("No module named 'helper'")
    (venv.site / "helper.py").touch()
    assert venv.output(f"{ANSWER}; import libdemo; print(libdemo.get_library_dir())") == f"42\n{venv.site}/libdemo/lib"
    assert [name for name in ("tool", "theirs") if (venv.path / "bin" / name).exists()] == ["tool"]


def test_an_outside_library_brings_no_copy_of_the_native_wheels(demo, demo_files, tmp_path):
    native, _ = split(demo, tmp_path / "pair")
    core = demo_files["demo/lib/libcore.so.1"]
    extra = library(tmp_path / "outside/libextra.so", "int twice(void) { return 2 * answer(); }", needs=[core])
    binding = extension(tmp_path, "_C", "twice()", "int twice(void);", needs=[extra])
    addon = make_wheel(tmp_path, {"addon/__init__.py": "", "addon/_C.so": binding}, "addon")
    paths = ["--add-path", extra.parent, "--add-path", core.parent]
    cli("repair", addon, "--against", native, *paths, "--out", tmp_path / "out")
    (repaired,) = pair_in(tmp_path / "out")
    assert not [path for path in contents(repaired) if "libcore" in path]
    assert in_one_prefix_and_two(tmp_path, native, repaired, "import addon._C; print(addon._C.answer())") == "84"


def test_wrong_inputs_are_named(raw, tmp_path, demo_files):
    foreign, pure = (make_wheel(tmp_path, {}, "other", tag=f"py3-none-{name}") for name in ("win_amd64", "any"))
    flags = [make_wheel(tmp_path / "addon", demo_files), "--out", tmp_path / "out", "--against"]
    assert "cannot be installed beside" in cli("repair", *flags, foreign, status=2).stderr
    assert "links no library of other" in cli("repair", *flags, pure, status=None).stderr
    assert "none was given" in cli("repair", raw[1], status=2).stderr
    assert "versions differ" in cli("repair", raw[0], make_wheel(tmp_path, demo_files, version="2.0"), status=2).stderr


def test_an_external_library_gets_a_requirement_and_a_search_path(tmp_path):
    blas = library(tmp_path / "toolkit/libblas_like.so.12")
    core = library(tmp_path / "libcore.so", "int unused;", needs=[blas])
    native = make_wheel(tmp_path, {"demo/lib/libcore.so": core}, "demo_native", tag="py3-none-any")
    thin = make_wheel(
        tmp_path, {"demo/__init__.py": "from demo._C import answer", "demo/_C.so": extension(tmp_path, needs=[core])}
    )
    assert (
        "needs libblas_like.so.12, which was not found"
        in cli("repair", native, thin, "--out", tmp_path / "out", status=1).stderr
    )
    rule = 'libraries = ["libblas_*"]\nrequirement = "vendor>=1"\nfolder = "vendor/lib"'
    write(tmp_path, {"r.toml": f'[project]\nname = "demo"\n[[repair.external]]\n{rule}'})
    cli("repair", native, thin, "--out", tmp_path / "out", "--recipe", tmp_path / "r.toml")
    native, thin = pair_in(tmp_path / "out")
    assert b"Requires-Dist: vendor>=1" in contents(native)["demo_native-1.0.dist-info/METADATA"]
    vendor = make_wheel(tmp_path, {f"vendor/lib/{blas.name}": blas}, "vendor", tag=f"py3-none-{PLATFORM}")
    assert Venv(tmp_path / "one").install(native, thin, vendor).output(ANSWER) == "42"
    assert Venv(tmp_path / "two").install_apart(native, thin).install(vendor).output(ANSWER) == "42"
