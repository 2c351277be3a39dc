"""`check` and `match` on ELF wheels, held against the real loader."""

import random
import struct
import sys

import pytest
from kit import (
    CP,
    PLATFORM,
    SUFFIX,
    Venv,
    cli,
    cli_json,
    codes,
    compile_to,
    extension,
    findings,
    library,
    make_wheel,
    run,
    simple_files,
    write,
)

import orchestrator


def random_graph(rng, folder):
    """Libraries in three folders, with random needs, search paths, SONAMEs and missing symbols."""
    folders = ["a", "b", "c"]
    paths = {}

    def options(names):
        way = ":".join(f"$ORIGIN/../{name}" for name in rng.sample(folders, rng.choice([1, 2, 3, 3, 3])))
        search = rng.choice([{"rpath": way}, {"rpath": way}, {"runpath": way}, {}])
        return {"needs": [paths[name] for name in names], **search}

    def uses(names):
        callees = [f"f{name}" for name in names] + [f"f{rng.randrange(5)}"] * (rng.random() < 0.15)
        weak = "__attribute__((weak))" * (rng.random() < 0.2)
        return "".join(f"{weak} int {name}(void);" for name in callees), " + ".join(
            ["0", *(f"{name}()" for name in callees)]
        )

    for number in range(rng.randint(1, 4)):
        needs = rng.sample(list(paths), rng.randint(0, len(paths)))
        declarations, calls = uses(needs)
        code = f"{declarations} int {'f' if rng.random() < 0.93 else 'g'}{number}(void) {{ return {calls}; }}"
        path = folder / "demo" / rng.choice(folders) / f"lib{number}.so"
        paths[number] = library(path, code, soname=rng.random() < 0.8, **options(needs))
    needs = sorted({*rng.sample(list(paths), rng.randint(1, len(paths))), max(paths)}, key=lambda _: rng.random())
    declarations, calls = uses(needs)
    code = f"{declarations} int PyInit__C(void) {{ return {calls}; }}"
    return library(folder / "demo/a/_C.so", code, soname=False, **options(needs))


def test_agrees_with_the_real_loader_on_random_graphs(tmp_path):
    verdicts = []
    for seed in range(80):
        folder = tmp_path / str(seed)
        root = random_graph(random.Random(seed), folder)
        loads = run(sys.executable, "-IS", "-c", f"import _ctypes; _ctypes.dlopen({str(root)!r})", status=None)
        wheel = make_wheel(folder, {str(path.relative_to(folder)): path for path in folder.rglob("*.so")})
        errors = [finding for finding in orchestrator.check_wheels([wheel]) if finding.severity == "error"]
        assert bool(errors) == bool(loads.returncode), (seed, errors, loads.stderr)
        verdicts.append(bool(errors))
    assert 15 < sum(verdicts) < 65


def base_wheel(folder, version, code, *flags, **options):
    core = library(folder / version / "libcore.so", code, *flags, **options)
    binding = extension(core.parent, "_C", "1", needs=[core], runpath="$ORIGIN/lib")
    return core, make_wheel(
        folder, {"base/__init__.py": "", "base/_C.so": binding, "base/lib/libcore.so": core}, "base", version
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
    assert codes(addon, new) == set()
    assert codes(addon) == set()
    assert "not-checked" in codes(addon, severity="note")
    (error,) = findings(addon, old, severity="error")
    assert list(error) == ["code", "severity", "wheel", "file", "library", "symbol", "message", "hint"]
    assert (error["code"], error["library"], error["symbol"]) == ("missing-symbol", "libcore.so", "_ZN2at5newerEb")
    assert (
        error["message"] == "addon/_C.so (addon 1.0) needs at::newer(bool), which libcore.so (base 1.0) does not have."
    )
    assert "Version skew" in error["hint"]
    cli("check", addon, old, "--accept", "missing-symbol:at::newer*")
    assert "missing-symbol" in cli("check", addon, "--accept", "missing-symbl", status=2).stderr
    assert "pin-conflict" in codes(addon, old, severity="warning")
    assert (
        "libcore.so => site-packages/base/lib/libcore.so (already loaded)" in cli("check", addon, new, "--tree").stdout
    )


def test_a_library_is_loaded_already_only_if_it_is_required(tmp_path):
    core, base = base_wheel(tmp_path, "1.0", "int answer(void) { return 1; }")
    assert codes(addon_wheel(tmp_path, core, requires=["numpy"]), base) == {"missing-library"}
    assert codes(addon_wheel(tmp_path, core, requires=["numpy"])) == {"missing-library"}
    assert "loose-pin" in codes(addon_wheel(tmp_path, core), base, severity="warning")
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
    assert codes(addon, versioned("1.0", "V1 { answer; };")[1]) == {"missing-version"}
    assert codes(addon, versioned("3.0", "V1 { answer; }; V2 { other; };")[1]) == {"missing-symbol"}
    assert codes(addon, base_wheel(tmp_path, "4.0", "int answer(void) { return 1; }", "-nostdlib")[1]) == {
        "missing-version"
    }
    assert codes(addon, base_wheel(tmp_path, "5.0", "int answer(void) { return getpid(); }")[1]) == set()


@pytest.mark.parametrize(("detour", "loads"), [("lib", True), ("absent", False)])
def test_a_search_path_through_an_absent_folder_leads_nowhere(tmp_path, demo_files, detour, loads):
    core = demo_files["demo/lib/libcore.so.1"]
    binding = extension(tmp_path, needs=[core], runpath=f"$ORIGIN/{detour}/../lib")
    wheel = make_wheel(tmp_path, {**demo_files, "demo/__init__.py": "", f"demo/{binding.name}": binding})
    Venv(tmp_path / "venv").install(wheel).output("import demo._C", status=int(not loads))
    assert codes(wheel) == (set() if loads else {"missing-library"})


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
    assert codes(make_wheel(tmp_path, files)) == {"missing-library"}
    preload = {"demo/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcore.so')"}
    assert codes(make_wheel(tmp_path, files | preload)) == set()


def test_a_symbol_of_a_desktop_library_is_not_blamed_on_a_bundled_relative(tmp_path):
    desktop = library(tmp_path / "libxcb.so.1", "int xcb_connect(void) { return 1; }")
    relative = library(tmp_path / "libxcb-shm.so.0", "int xcb_shm_attach;")
    binding = extension(
        tmp_path, "_C", "xcb_connect()", "int xcb_connect(void);", needs=[desktop, relative], rpath="$ORIGIN"
    )
    assert codes(make_wheel(tmp_path, {"demo/_C.so": binding, f"demo/{relative.name}": relative})) == set()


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
    assert codes(make_wheel(tmp_path, demo_files), make_wheel(tmp_path, {"demo/__init__.py": ""}, "rival")) == {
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
