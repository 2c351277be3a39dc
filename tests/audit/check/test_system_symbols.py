"""What the system supplies: each C library and runtime has its own symbols, by the oldest version of the tag."""

import pytest
from check_kit import (
    MACOS_TAG,
    WINDOWS_TAG,
    error_codes,
    errors,
    paper_binary,
    paper_module,
    paper_wheel,
    verdicts,
    wheel_of_tree,
)
from kit import library

pytestmark = pytest.mark.quick

REPLACE_COLD = "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE15_M_replace_coldEPcmPKcmm"
BAD_ARRAY_LENGTH = "_ZSt28__throw_bad_array_new_lengthv"


def missing(symbol, platform="manylinux_2_28_x86_64", needs=(), **fields):
    module = paper_module(needs, [symbol], **fields)
    return [error.symbol for error in errors(paper_wheel({"demo/_C.so": module}, f"cp311-cp311-{platform}"))]


@pytest.mark.parametrize(
    "symbol", ["atexit", "strlcpy", "gnu_get_libc_version", "cbrt", "__absent", "inflate", "_Znwm"]
)
def test_unversioned_symbols_resolve_as_under_the_real_c_libraries(tmp_path, glibc, musl, symbol):
    code = f"int {symbol}(void); int PyInit__C(void) {{ return {symbol}(); }}"
    module = library(tmp_path / "demo/_C.so", code, "-nostdlib", "-fno-builtin")
    # Python has always loaded libm.
    assert bool(errors(wheel_of_tree(tmp_path, glibc.tag))) == bool(glibc.refusal(module) and symbol != "cbrt")
    assert bool(errors(wheel_of_tree(tmp_path, musl.tag))) == bool(musl.refusal(module))


@pytest.mark.parametrize(
    ("symbol", "needs", "too_old", "new_enough"),
    [
        ("getrandom", [], "manylinux2014_x86_64", "manylinux_2_28_x86_64"),
        ("getrandom", [], "manylinux2014_x86_64.manylinux_2_28_x86_64", "linux_x86_64"),
        ("qsort_r", [], "musllinux_1_1_x86_64", "musllinux_1_2_x86_64"),
        (BAD_ARRAY_LENGTH, ["libstdc++.so.6"], "manylinux_2_28_x86_64", "manylinux_2_34_x86_64"),
        (REPLACE_COLD, ["libstdc++.so.6"], "manylinux_2_36_x86_64", "manylinux_2_39_x86_64"),
        ("crc32_z", ["libz.so.1"], "manylinux2014_x86_64", "manylinux_2_28_x86_64"),
    ],
)
def test_the_oldest_system_of_the_tag_decides(symbol, needs, too_old, new_enough):
    assert missing(symbol, too_old, needs) == [symbol]
    assert missing(symbol, new_enough, needs) == []


def test_a_versioned_name_that_glibc_never_had(tmp_path, glibc):
    code = "int getpid(void); int PyInit__C(void) { return getpid(); }"
    module = library(tmp_path / "demo/_C.so", code)
    assert errors(wheel_of_tree(tmp_path)) == []
    module.write_bytes(module.read_bytes().replace(b"getpid", b"getpiq"))
    assert "getpiq" in glibc.refusal(module)
    assert [error.symbol for error in errors(wheel_of_tree(tmp_path))] == ["getpiq"]


def test_a_library_that_was_not_given_may_carry_newer_runtime_functions():
    module = paper_module(["libstdc++.so.6", "libbase.so"], [BAD_ARRAY_LENGTH])
    assert verdicts(paper_wheel({"demo/_C.so": module}, headers="Requires-Dist: base")) == {("note", "not-checked")}


def test_the_cxx_runtime_must_be_linked_and_is_not_on_musl():
    (error,) = errors(paper_wheel({"demo/_C.so": paper_module(imports=["_Znwm"])}))
    assert (error.library, error.symbol) == ("libstdc++.so.6", "_Znwm")
    assert missing("_Unwind_Resume", needs=["libstdc++.so.6"]) == []
    assert missing("_Znwj", "manylinux2014_i686", ["libstdc++.so.6"], arch="i686") == []
    on_musl = paper_wheel({"demo/_C.so": paper_module(["libstdc++.so.6"])}, "cp311-cp311-musllinux_1_2_x86_64")
    assert error_codes(on_musl) == {"missing-library"}


@pytest.mark.parametrize(
    ("needed", "its_own"),
    [
        ("libX11.so.6", "XOpenDisplay"),
        ("libcuda.so.1", "cuInit"),
        ("libGL.so.1", "glClear"),
        ("libxcb.so.1", "xcb_flush"),
    ],
)
def test_a_desktop_or_driver_library_excuses_only_its_own_symbols(needed, its_own):
    assert missing(its_own, needs=[needed]) == []
    assert missing("solve_everything", needs=[needed]) == ["solve_everything"]
    assert missing(its_own) == [its_own]


def test_a_bundled_relative_is_not_blamed_for_a_desktop_library():
    module = paper_module(["libxcb.so.1", "libxcb-shm.so.0"], ["xcb_connect"], search=("$ORIGIN",))
    relative = paper_binary(exports=["xcb_shm_attach"])
    assert error_codes(paper_wheel({"demo/_C.so": module, "demo/libxcb-shm.so.0": relative})) == set()


@pytest.mark.parametrize(
    ("needed", "verdict"),
    [
        ("libcom_err.so.2", ("warning", "missing-library")),
        ("libcuda.so.1", ("note", "host-library")),
        ("libssl.so.3", ("error", "missing-library")),
        ("libXau-154567c4.so.6.0.0", ("error", "missing-library")),
        ("libxml2.so.2", ("error", "missing-library")),
    ],
)
def test_libraries_that_no_tag_promises(needed, verdict):
    assert verdicts(paper_wheel({"demo/_C.so": paper_module([needed])})) == {verdict}


@pytest.mark.parametrize(
    ("dll", "expected"),
    [
        ("MSVFW32.dll", set()),
        ("winsatapi.dll", set()),
        ("ucrtbase.dll", set()),
        ("d3d12.dll", set()),
        ("api-ms-win-crt-heap-l1-1-0.dll", set()),
        ("MSVCP140.dll", {("note", "host-library")}),
        ("MSVCP140D.dll", {("error", "missing-library")}),
        ("ucrtbased.dll", {("error", "missing-library")}),
        ("zlib1.dll", {("error", "missing-library")}),
    ],
)
def test_windows_dlls(dll, expected):
    assert verdicts(paper_wheel({"demo/_C.pyd": paper_module([dll], format="pe")}, WINDOWS_TAG)) == expected


@pytest.mark.parametrize(("symbol", "resolves"), [("malloc", True), ("PyLong_FromLong", True), ("SSL_new", False)])
def test_flat_lookups_on_macos(symbol, resolves):
    module = paper_module(["/usr/lib/libSystem.B.dylib"], [symbol], format="macho", arch="aarch64")
    assert (errors(paper_wheel({"demo/_C.so": module}, MACOS_TAG)) == []) == resolves


@pytest.mark.parametrize(
    ("c_library", "platform", "fits"),
    [
        ("libc.so", "musllinux_1_2_x86_64", True),
        ("libc.so", "linux_x86_64", True),
        ("libc.musl-x86_64.so.1", "manylinux_2_28_x86_64", False),
        ("libc.so.6", "musllinux_1_2_x86_64", False),
        ("libc.so.6", "manylinux_2_28_x86_64.musllinux_1_2_x86_64", False),
    ],
)
def test_the_c_library_must_be_the_tags(c_library, platform, fits):
    module = paper_module([c_library], ["malloc" if c_library == "libc.so.6" else "atexit"])
    wheel = paper_wheel({"demo/_C.so": module}, f"cp311-cp311-{platform}")
    assert error_codes(wheel) == (set() if fits else {"wrong-tag"})
