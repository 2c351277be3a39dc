"""`check` and `match` on compiled ELF wheels, and what the commands print."""

import struct

import pytest
from check_kit import error_codes, verdicts
from kit import (
    CP,
    PLATFORM,
    SUFFIX,
    cli,
    cli_json,
    compile_to,
    extension,
    findings,
    library,
    make_wheel,
    simple_files,
    write,
)

import orchestrator


def base_wheel(folder, version, code, *flags, **options):
    core = library(folder / version / "libcore.so", code, *flags, **options)
    binding = extension(core.parent, "_C", "1", needs=[core], runpath="$ORIGIN/lib")
    return core, make_wheel(
        folder,
        {"base/__init__.py": "from . import _C", "base/_C.so": binding, "base/lib/libcore.so": core},
        "base",
        version,
    )


def addon_wheel(
    folder, core, declarations="int answer(void);", expression="answer()", requires=("base",), needs=(), **options
):
    binding = extension(folder, "_C", expression, declarations, needs=[core, *needs], **options)
    return make_wheel(folder, {"addon/__init__.py": "import base", "addon/_C.so": binding}, "addon", requires=requires)


CXX = {"compiler": ["c++"], "language": "cpp"}


def test_a_missing_symbol_names_both_sides_even_when_the_pin_rejects(tmp_path):
    _, old = base_wheel(tmp_path, "1.0", "namespace at { int older() { return 1; } }", **CXX)
    core, new = base_wheel(tmp_path, "2.0", "namespace at { int newer(bool) { return 1; } }", **CXX)
    addon = addon_wheel(tmp_path, core, "namespace at { int newer(bool); }", "at::newer(1)", ["base==2.0"], **CXX)
    assert error_codes(addon, new) == set()
    assert error_codes(addon) == set()
    assert ("note", "not-checked") in verdicts(addon)
    (error,) = findings(addon, old, severity="error")
    assert list(error) == ["code", "severity", "wheel", "file", "library", "symbol", "message", "hint", "former_file"]
    assert (error["code"], error["library"], error["symbol"]) == ("missing-symbol", "libcore.so", "_ZN2at5newerEb")
    assert (
        error["message"] == "addon/_C.so (addon 1.0) needs at::newer(bool), which libcore.so (base 1.0) does not have."
    )
    assert "Version skew" in error["hint"]
    cli("check", addon, old, "--accept", "missing-symbol:at::newer*")
    assert "missing-symbol" in cli("check", addon, "--accept", "missing-symbl", status=2).stderr
    assert ("warning", "pin-conflict") in verdicts(addon, old)
    assert (
        "libcore.so => site-packages/base/lib/libcore.so (already loaded)" in cli("check", addon, new, "--tree").stdout
    )


def test_what_is_said_of_the_requirement_on_a_host(tmp_path):
    core, base = base_wheel(tmp_path, "1.0", "int answer(void) { return 1; }")
    assert verdicts(addon_wheel(tmp_path, core, requires=["numpy"]), base) == {("warning", "undeclared-requirement")}
    assert ("warning", "loose-pin") in verdicts(addon_wheel(tmp_path, core), base)
    cuda = addon_wheel(tmp_path, core, requires=["base", "unknown"], needs=[library(tmp_path / "libcore_cuda.so")])
    assert "CPU build" in findings(cuda, base, severity="error")[0]["hint"]


@pytest.mark.parametrize("theirs", [0, 1])
@pytest.mark.parametrize(
    ("signature", "use"), [("int size(const std::string&)", 'n::size("")'), ("std::string name()", "n::name().size()")]
)
def test_the_string_abi_is_named(tmp_path, theirs, signature, use):
    code = f"#include <string>\nnamespace n {{ {signature} {{ return {{}}; }} }}"
    core, base = base_wheel(tmp_path, "1.0", code, f"-D_GLIBCXX_USE_CXX11_ABI={theirs}", **CXX)
    compiler = ["c++", f"-D_GLIBCXX_USE_CXX11_ABI={1 - theirs}"]
    addon = addon_wheel(
        tmp_path, core, f"#include <string>\nnamespace n {{ {signature}; }}", use, compiler=compiler, language="cpp"
    )
    (error,) = findings(addon, base, severity="error")
    assert error["code"] == "abi-mismatch"
    assert f"-D_GLIBCXX_USE_CXX11_ABI={theirs}" in error["hint"]


def test_symbol_versions(tmp_path):
    def versioned(version, script):
        write(tmp_path, {"map": script})
        return base_wheel(
            tmp_path, version, "int answer(void) { return 1; } int other;", f"-Wl,--version-script={tmp_path}/map"
        )

    core, _ = versioned("2.0", "V1 { other; }; V2 { answer; };")
    addon = addon_wheel(tmp_path, core)
    assert error_codes(addon, versioned("1.0", "V1 { answer; };")[1]) == {"missing-version"}
    assert error_codes(addon, versioned("3.0", "V1 { answer; }; V2 { other; };")[1]) == {"missing-symbol"}
    assert error_codes(addon, base_wheel(tmp_path, "4.0", "int answer(void) { return 1; }", "-nostdlib")[1]) == {
        "missing-version"
    }
    assert error_codes(addon, base_wheel(tmp_path, "5.0", "int answer(void) { return getpid(); }")[1]) == set()


def test_verify_imports_a_binding_that_the_package_does_not(tmp_path, demo_files):
    broken = {f"demo/_C{SUFFIX}": extension(tmp_path, "_other", "1"), "demo/__init__.py": ""}
    assert "import-failed" in cli("verify", make_wheel(tmp_path, broken), status=1).stdout


def test_what_python_preloads_and_the_system_supplies_is_no_error(tmp_path):
    core = library(tmp_path / "libcore.so")
    declarations = "int answer(void); double cbrt(double); volatile double x;"
    binding = extension(
        tmp_path, "_C", "answer() + cbrt(x)", declarations, needs=[core, library(tmp_path / "libcuda.so.1", "")]
    )
    files = {"demo/_C.so": binding, "demo/lib/libcore.so": core}
    assert error_codes(make_wheel(tmp_path, files)) == {"missing-library"}
    preload = {"demo/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcore.so')"}
    assert error_codes(make_wheel(tmp_path, files | preload)) == set()


def test_packaging_faults(tmp_path, demo_files):
    core, program = demo_files["demo/lib/libcore.so.1"], compile_to(tmp_path / "tool", "int main() {}")
    misaligned = bytearray(core.read_bytes())
    struct.pack_into("<Q", misaligned, 64 + 48, 0x10)
    newer = library(tmp_path / "libnew.so", "#include <sys/random.h>\nint f(char *x) { return getrandom(x, 1, 0); }")
    cases = [
        ("python-in-native", {}, {"tag": f"py3-none-{PLATFORM}"}),
        ("wrong-tag", {}, {"tag": f"cp38-cp38-{PLATFORM}"}),
        ("wrong-tag", {}, {"tag": f"{CP}-{CP}-manylinux2014_s390x"}),
        ("wrong-tag", {"demo/libnew.so": newer}, {"tag": f"{CP}-{CP}-{PLATFORM.replace('linux', 'manylinux2014')}"}),
        ("not-executable", {"demo/bin/tool": program.read_bytes()}, {}),
        ("misaligned-segment", {"demo/lib/libcore.so.1": bytes(misaligned)}, {}),
        ("damaged-binary", {"demo/lib/libcore.so.1": core.read_bytes()[:5000]}, {}),
        ("damaged-binary", {"demo/lib/libcore.so.1": bytes(5000)}, {}),
        ("absolute-search-path", {"demo/libx.so": library(tmp_path / "libx.so", runpath="/build")}, {}),
        (
            "duplicate-library",
            {
                "demo/libgomp.so.1": library(tmp_path / "libgomp.so.1"),
                "demo/libiomp5.so": library(tmp_path / "libiomp5.so"),
            },
            {},
        ),
        ("pypi-local-version", {}, {"version": "1+cpu"}),
        ("pypi-license-file", {}, {"headers": "License-File: GONE\n"}),
    ]
    for code, files, options in cases:
        assert code in {
            found.code for found in orchestrator.check_wheels([make_wheel(tmp_path, demo_files | files, **options)])
        }
    assert error_codes(make_wheel(tmp_path, demo_files), make_wheel(tmp_path, {"demo/__init__.py": ""}, "rival")) == {
        "path-owned-twice"
    }


def test_pypi_faults_are_errors_on_request_and_can_be_accepted(demo, tmp_path):
    cli("check", demo)
    assert "error: pypi-platform" in cli("check", demo, "--for-pypi", status=1).stdout
    cli("check", demo, "--for-pypi", "--accept", "pypi-platform:other*", status=1)
    cli("check", demo, "--for-pypi", "--accept", "pypi-platform:demo*")
    write(tmp_path, {"r.toml": '[project]\nname = "demo"\n[check]\naccept = [{ code = "pypi-platform" }]'})
    cli("check", demo, "--for-pypi", "--recipe", tmp_path / "r.toml")


def test_long_lists_are_grouped_on_the_terminal_and_whole_in_json(tmp_path):
    names = [f"f{number}" for number in range(30)]
    binding = extension(
        tmp_path, "_C", "+".join(f"{name}()" for name in names), "".join(f"int {name}(void);" for name in names)
    )
    wheel = make_wheel(tmp_path, simple_files(tmp_path / "x") | {f"demo/_C{SUFFIX}": binding})
    assert "... and 20 more" in cli("check", wheel, status=1).stdout
    assert len(findings(wheel, severity="error")) == 30


def test_match_suggests_a_pin_and_warns_about_the_declared_range(tmp_path):
    has, lacks = "int answer(void) { return 1; }", "int other;"
    built = [base_wheel(tmp_path, version, code) for version, code in [("1.9", lacks), ("1.10", has), ("2.0", has)]]
    addon = addon_wheel(tmp_path, built[1][0], requires=["base>=1"])
    wheels = [wheel for _, wheel in built]
    result = cli_json("match", addon, *reversed(wheels))
    assert [(c["version"], c["resolves"]) for c in result["candidates"]] == [
        ("1.9", False),
        ("1.10", True),
        ("2.0", True),
    ]
    assert result["pin"] == "base>=1.10,<=2.0"
    assert "admits base 1.9" in result["findings"][0]["message"]
    assert "does not prove" in cli("match", addon, wheels[0], status=1).stdout
    cli("split", wheels[2], "--out", tmp_path / "out")
    assert cli_json("match", addon, *(tmp_path / "out").iterdir())["pin"] == "base==2.0"
