"""What a tag promises of a machine: its C library, its processor, its installer and its Python."""

import sys

import pytest
from check_kit import found, paper_binary, paper_module, paper_wheel, verdicts
from kit import CP, TOOLS, compile_to, extension, library, make_wheel, require, run

OLD_GLIBC = TOOLS / "glibc2.28/x86_64-conda-linux-gnu/sysroot"
OPENER = """void *dlopen(const char *, int);
int main(int count, char **paths) { return !dlopen(paths[1], 2); }"""


@pytest.fixture(scope="module")
def opens_on_old_glibc(tmp_path_factory):
    """In a program that links what Python does."""
    require(OLD_GLIBC)
    parts = ["-Wl,--no-as-needed", "-lm", "-lpthread", "-ldl", "-lutil"]
    folders = [f"--sysroot={OLD_GLIBC}", f"-B{OLD_GLIBC}/usr/lib64", f"-L{OLD_GLIBC}/usr/lib64"]
    program = compile_to(tmp_path_factory.mktemp("old") / "open", OPENER, *folders, *parts)
    loader = [OLD_GLIBC / "lib64/ld-2.28.so", "--library-path", OLD_GLIBC / "lib64"]
    return lambda path: run(*loader, program, path, status=None).returncode == 0


@pytest.mark.parametrize(
    ("symbol", "part", "loads"),
    [
        ("shm_open", None, False),
        ("shm_open", "librt.so.1", True),
        ("shm_open", "libresolv.so.2", False),
        ("ns_initparse", None, False),
        ("ns_initparse", "libresolv.so.2", True),
        ("getaddrinfo_a", None, False),
        ("getaddrinfo_a", "libanl.so.1", True),
        ("clock_gettime", None, True),
        ("pthread_create", None, True),
        ("cos", None, True),
    ],
)
def test_glibc_is_several_libraries(tmp_path, opens_on_old_glibc, symbol, part, loads):
    needs = [library(tmp_path / part, "", "-nostdlib")] if part else []
    code = f"void {symbol}(void); void f(void) {{ {symbol}(); }}"
    core = library(tmp_path / "libcore.so", code, "-nostdlib", "-fno-builtin", needs=needs)
    assert opens_on_old_glibc(core) == loads
    old = make_wheel(tmp_path, {"demo/libcore.so": core}, tag="py3-none-manylinux_2_28_x86_64")
    assert [finding.symbol for finding in found(old)] == ([] if loads else [symbol])
    new = make_wheel(tmp_path, {"demo/libcore.so": core}, tag="py3-none-manylinux_2_34_x86_64")
    assert bool(found(new)) == (symbol == "ns_initparse" and not loads)


@pytest.mark.quick
def test_a_program_does_not_get_what_python_links():
    files = {"demo/tool": paper_binary(["libcore.so"], executable=True, search=("$ORIGIN",))}
    files["demo/libcore.so"] = paper_binary(imports=["cos"])
    assert [finding.library for finding in found(paper_wheel(files))] == ["libm.so.6"]


@pytest.mark.parametrize(
    ("level", "init", "severity"),
    [
        ("x86-64", "from . import _C", None),
        ("x86-64-v2", "from . import _C", "warning"),
        ("x86-64-v3", "from . import _C", "error"),
        ("x86-64-v3", "import os\nif os.getenv('AVX2') != '0':\n  from . import _C", "warning"),
    ],
)
def test_a_mark_for_a_newer_processor(tmp_path, level, init, severity):
    require("qemu-x86_64")
    core = library(tmp_path / "demo/libcore.so", "int answer(void) { return 1; }", f"-march={level}", "-mneeded")
    files = {"demo/libcore.so": core, "demo/__init__.py": init, "demo/_plain.so": extension(tmp_path, "_plain", "1")}
    files["demo/_C.so"] = extension(core.parent, needs=[core], runpath="$ORIGIN")
    done = run("qemu-x86_64", "-cpu", "core2duo", sys.executable, "-Sc", "import demo._C", cwd=tmp_path, status=None)
    assert ("ISA level" in done.stderr) == bool(severity), done.stderr
    wheel = make_wheel(tmp_path, files, tag=f"{CP}-{CP}-manylinux_2_36_x86_64")
    assert verdicts(wheel) == ({(severity, "wrong-tag")} if severity else set())
    assert not verdicts(make_wheel(tmp_path, files)), "a linux_* tag promises no processor"


@pytest.mark.parametrize(
    ("tag", "machine", "is_taken"),
    [
        ("py3-none-macosx_10_9_arm64", "macosx_14_0_arm64", False),
        ("py3-none-macosx_12_3_arm64", "macosx_14_0_arm64", False),
        ("py3-none-macosx_12_0_arm64", "macosx_14_0_arm64", True),
        ("py3-none-macosx_10_9_universal2", "macosx_14_0_arm64", True),
        ("py3-none-macosx_10_9_intel", "macosx_14_0_x86_64", True),
        ("py3-abi3-win_amd64", "win_amd64", False),
        ("py3-cp312-win_amd64", "win_amd64", False),
        ("cp312-cp311-win_amd64", "win_amd64", False),
        ("cp312-cp312m-win_amd64", "win_amd64", False),
        ("cp312-abi3-any", "win_amd64", False),
        ("cp38-abi3-win_amd64", "win_amd64", True),
        ("cp312-none-any", "win_amd64", True),
        ("py2.py3-none-any", "win_amd64", True),
        ("cp311.cp312-cp311.cp312-win_amd64", "win_amd64", True),
        ("py3-none-win_x86_64", "win_amd64", False),
        ("py3-none-manylinux_2_17_arm64", "manylinux_2_17_aarch64", False),
        ("py3-none-manylinux2014_aarch64", "manylinux2014_aarch64", True),
    ],
)
def test_tags_that_no_installer_takes(tmp_path, tag, machine, is_taken):
    wheel = make_wheel(tmp_path, {"demo.py": ""}, tag=tag)
    target = ["--no-deps", "--target", tmp_path / "site", "--platform", machine, "--python-version", "3.12"]
    done = run(sys.executable, "-m", "pip", "install", "--dry-run", "--no-index", *target, wheel, status=None)
    assert (done.returncode == 0) == is_taken
    assert (("error", "wrong-tag") not in verdicts(wheel)) == is_taken


@pytest.mark.parametrize(
    "suffix",
    [".abi3.so", ".abi3t.so", ".abi3-x86_64-linux-gnu.so", ".abi3t-x86_64-linux-gnu.so", ".abi3-aarch64-linux-gnu.so"],
)
@pytest.mark.parametrize("python", [sys.executable, TOOLS / "python3.15/bin/python"])
def test_stable_suffixes_fit_the_pythons_that_look_for_them(python, suffix):
    require(python)
    code = "import importlib.machinery as m, sys; print(sys.version_info.minor, *m.EXTENSION_SUFFIXES)"
    minor, *suffixes = run(python, "-c", code).stdout.split()
    wheel = paper_wheel({f"demo/_C{suffix}": paper_module()}, f"cp3{minor}-abi3-manylinux_2_28_x86_64")
    assert (not verdicts(wheel)) == (suffix in suffixes)


@pytest.mark.quick
@pytest.mark.parametrize(("python", "fits"), [("cp314", False), ("cp315", True)])
def test_the_new_entry_point_needs_python_3_15(python, fits):
    module = paper_binary(exports=["PyModExport__C"])
    assert (not verdicts(paper_wheel({"demo/_C.abi3.so": module}, f"{python}-abi3-manylinux_2_28_x86_64"))) == fits


STORAGE = '__thread char big[4096] __attribute__((tls_model("initial-exec"))); char *f(void) { return big; }'
PRELOADS = "def start(env): env['LD_PRELOAD'] = __path__[0] + '/libheap.so'\ndef other(path): ctypes.CDLL(path)\n"


@pytest.mark.parametrize(
    ("init", "verdict"),
    [
        (PRELOADS, ("note", "not-checked")),
        (PRELOADS + "ctypes.CDLL(__path__[0] + '/libheap.so')", ("error", "static-tls")),
        ("# LD_PRELOAD\ndef start(): ctypes.CDLL(__path__[0] + '/libheap.so')", ("error", "static-tls")),
    ],
)
def test_a_library_that_is_preloaded_has_no_fault_of_dlopen(tmp_path, glibc, init, verdict):
    heap = library(tmp_path / "libheap.so", STORAGE)
    assert "static TLS" in glibc.refusal(heap)
    assert not run("true", env={"LD_PRELOAD": str(heap)}).stderr
    files = {"demo/libheap.so": heap, "demo/_C.so": extension(tmp_path, "_C", "1"), "demo/__init__.py": init}
    assert verdicts(make_wheel(tmp_path, files)) == {verdict}
