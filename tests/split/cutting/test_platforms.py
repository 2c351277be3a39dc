"""Windows wheels run under Wine, Arm wheels under qemu. macOS wheels are only read back, by LLVM's tools."""

import re
import shlex
import shutil
import struct
import zipfile
from pathlib import Path

import pip
import pytest
from cutting_kit import unpack
from kit import (
    TOOLS,
    cli,
    cli_json,
    codes,
    compile_to,
    contents,
    findings,
    library,
    make_wheel,
    module_code,
    pair_in,
    require,
    run,
    split,
    write,
)
from parts_kit import LIMIT, ballast

MINGW = ["x86_64-w64-mingw32-gcc"]
WINDOWS, ARM = TOOLS / "windows", TOOLS / "arm"
INIT = {"demo/__init__.py": "from demo._C import answer\n"}


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    require("wine", *MINGW, WINDOWS / "python.exe")
    env = {
        "WINEPREFIX": str(tmp_path_factory.mktemp("wine")),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=",
    }
    run("wine", "winecfg", "-v", "win10", env=env)
    yield env
    run("wineserver", "-k", env=env, status=None)


def dll(path, code, *flags, needs=()):
    return compile_to(path, code, "-shared", *map(str, needs), *flags, compiler=MINGW)


def pyd(folder, *needs, **options):
    flags = ["-DMS_WIN64", f"-I{WINDOWS}/include", f"-L{WINDOWS}/libs", "-lpython311"]
    return dll(folder / "_C.cp311-win_amd64.pyd", module_code("_C", **options), *flags, needs=needs)


def windows_wheel(folder, files, **options):
    return make_wheel(folder, files, **{"tag": "cp311-cp311-win_amd64", **options})


def test_a_windows_pair_is_repaired_installed_with_pip_and_run(wine, tmp_path):
    outside = dll(tmp_path / "outside/counter.dll", "int next(void) { static int calls; return ++calls; }")
    core = dll(
        tmp_path / "core.dll",
        "int next(void); int answer(void) { return next(); }",
        f"-Wl,--out-implib,{tmp_path}/core.lib",
        needs=[outside],
    )
    binding = pyd(tmp_path, core, outside, expression="answer() + next()", declarations="int answer(void), next(void);")
    libraries = {"demo/lib/core.dll": core, "demo/lib/core.lib": tmp_path / "core.lib"}
    raw = [
        make_wheel(tmp_path, libraries, "demo_native", tag="py3-none-any"),
        windows_wheel(tmp_path, {**INIT, f"demo/{binding.name}": binding}),
    ]
    runner = shlex.join(["wine", str(WINDOWS / "python.exe")])
    done = cli("repair", *raw, "--add-path", outside.parent, "--out", tmp_path / "out", "--runner", runner, env=wine)
    assert "ran in one prefix and in two, through wine" in done.stdout
    native, thin = pair_in(tmp_path / "out")
    dlls = [
        re.sub("-[0-9a-f]{32}", "-HASH", path) for wheel in (native, thin) for path in contents(wheel) if ".dll" in path
    ]
    assert dlls == ["demo_native/lib/core.dll", "demo_native/lib/counter-HASH.dll"]
    python = ["wine", WINDOWS / "python.exe"]
    for folder, wheels in {"one": [native, thin], "a": [native], "b": [thin]}.items():
        run(
            *python,
            Path(pip.__file__).parent,
            "--isolated",
            "install",
            "--no-index",
            "--no-deps",
            "--target",
            folder,
            *wheels,
            env=wine,
            cwd=tmp_path,
        )
    for path in ("one", "b;a"):
        code = "import demo; print(demo.answer())"
        assert run(*python, "-c", code, env={**wine, "PYTHONPATH": path}, cwd=tmp_path).stdout.strip() == "3"
    assert pyd(tmp_path / "third", tmp_path / "one/demo_native/lib/core.lib").exists()


def test_a_finished_windows_wheel_is_split(wine, tmp_path):
    core = dll(tmp_path / "Core.dll", "int answer(void) { return 42; }", f"-Wl,--out-implib,{tmp_path}/core.lib")
    files = {
        "demo/__init__.py": "import os; os.add_dll_directory(__path__[0] + '/lib')\nfrom demo._C import answer",
        "demo/_C.pyd": pyd(tmp_path, core),
        "demo/lib/CORE.DLL": core,
        "demo/lib/core.lib": tmp_path / "core.lib",
    }
    wheel = windows_wheel(tmp_path, files)
    assert codes(wheel) == set()
    assert "only static checks ran" in cli("split", wheel, "--verify", "--out", tmp_path / "static").stdout
    rules = f'[project]\nname = "demo"\n[verify]\nrunners = {{ "win_*" = ["wine", "{WINDOWS}/python.exe"] }}\n'
    write(tmp_path, {"r.toml": rules + 'commands = [["{python}", "-c", "import demo; assert demo.answer() == 42"]]'})
    done = cli("split", wheel, "--verify", "--recipe", tmp_path / "r.toml", "--out", tmp_path / "out", env=wine)
    assert "through wine" in done.stdout
    assert "demo_native/lib/core.lib" in contents(pair_in(tmp_path / "out")[0])
    assert codes(windows_wheel(tmp_path, {**files, **INIT})) == {"missing-library"}


def test_windows_parts_find_each_other(wine, tmp_path):
    base = dll(tmp_path / "base.dll", ballast(100, "base") + "int base(void) { return 42; }", "-s")
    core = dll(tmp_path / "core.dll", ballast(100, "core") + "int answer(void) { return base(); }", "-s", needs=[base])
    files = {**INIT, "demo/_C.pyd": pyd(tmp_path, core), "demo/core.dll": core, "demo/base.dll": base}
    runner = shlex.join(["wine", str(WINDOWS / "python.exe")])
    flags = ["--max-size", LIMIT, "--debug-symbols", tmp_path / "symbols", "--out", tmp_path / "out"]
    result = cli_json("split", windows_wheel(tmp_path, files), *flags, "--runner", runner, env=wine)
    assert len(result["wheels"]) == 3
    assert "in one prefix and in two, through wine" in result["verified"][0]
    assert {finding["code"] for finding in result["findings"]} == {"parts-made", "debug-info-kept"}


def test_relocated_windows_bindings_find_their_dlls(wine, tmp_path):
    near = dll(tmp_path / "near.dll", "int near_by(void) { return 40; }")
    uses_python = "void *PyLong_FromLong(long); int answer(void) { return PyLong_FromLong(1) ? near_by() + 2 : 0; }"
    glue = dll(tmp_path / "glue.dll", uses_python, f"-L{WINDOWS}/libs", "-lpython311", needs=[near])
    files = {
        "demo/__init__.py": "import os; os.add_dll_directory(__path__[0] + '/lib')\nfrom demo._C import answer",
        "demo/_C.pyd": pyd(tmp_path, glue),
        "demo/lib/glue.dll": glue,
        "demo/near.dll": near,
    }
    runner = shlex.join(["wine", str(WINDOWS / "python.exe")])
    flags = ["--relocate", "bindings", "--runner", runner, "--out", tmp_path / "out"]
    assert (
        "in one prefix and in two, through wine"
        in cli("split", windows_wheel(tmp_path, files), *flags, env=wine).stdout
    )


def test_a_relocated_windows_module_stays_beside_its_dll_and_its_data(wine, tmp_path):
    reads = """#include <windows.h>
    int near_by(void);
    int answer(void) {
      HMODULE me; char path[MAX_PATH];
      GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (LPCSTR)answer, &me);
      strcpy(strrchr((GetModuleFileNameA(me, path, MAX_PATH), path), '\\\\'), "\\\\share\\\\a.dat");
      return fopen(path, "r") ? near_by() : -1;
    }"""
    near = dll(tmp_path / "near.dll", "int near_by(void) { return 42; }")
    module = pyd(tmp_path, near, declarations=reads)
    files = {**INIT, f"demo/{module.name}": module, "demo/near.dll": near, "demo/share/a.dat": ""}
    native, thin = split(windows_wheel(tmp_path, files), tmp_path / "out", "--relocate", "bindings")
    assert module.read_bytes() in contents(thin).values()
    for folder, wheels in {"one": (native, thin), "native": (native,), "thin": (thin,)}.items():
        unpack(tmp_path / folder, *wheels)
    code = "import demo, os; print(demo.answer(), os.path.splitext(demo._C.__file__)[1])"
    for path in ("one", "native;thin", "thin;native"):
        done = run("wine", WINDOWS / "python.exe", "-c", code, env=wine | {"PYTHONPATH": path}, cwd=tmp_path)
        assert done.stdout.split() == ["42", ".pyd"]


def test_pe_ordinals_forwarders_and_delay_loads(tmp_path):
    require(*MINGW, WINDOWS / "python.exe", "clang")

    def core(folder, exports):
        definition = write(tmp_path / folder, {"core.def": f"LIBRARY core.dll\nEXPORTS\n{exports}"}) / "core.def"
        return dll(
            tmp_path / folder / "core.dll",
            "int answer(void) { return 1; }",
            definition,
            f"-Wl,--out-implib,{tmp_path}/{folder}/core.lib",
        )

    def check(binding, **dlls):
        files = {"demo/_C.pyd": binding, **{f"demo/{name}.dll": path for name, path in dlls.items()}}
        return [(f["code"], f["severity"], f["symbol"]) for f in findings(windows_wheel(tmp_path, files))]

    seventh, named = core("seven", "answer @7 NONAME"), core("named", "answer @1")
    by_ordinal, by_name = pyd(tmp_path / "a", seventh.with_suffix(".lib")), pyd(tmp_path / "b", named)
    assert check(by_ordinal, core=seventh) == []
    assert check(by_ordinal, core=named) == [("missing-symbol", "error", "#7")]
    forwarder = core("forward", "answer = real.there")
    assert check(by_name, core=forwarder, real=dll(tmp_path / "real.dll", "int there(void) { return 1; }")) == []
    assert check(by_name, core=forwarder, real=named) == [("missing-symbol", "error", "answer")]
    assert check(by_name, core=forwarder) == [("missing-symbol", "error", "answer")]
    assert check(by_name, core=core("system", "answer = kernel32.GetTickCount")) == []
    files = {"demo/_C.pyd": by_name, "demo/core.dll": named}
    assert codes(windows_wheel(tmp_path, files, tag="cp312-cp312-win_amd64")) == {"wrong-tag"}
    assert codes(windows_wheel(tmp_path, {**files, "A.py": "", "a.py": ""}), severity="warning") == {"path-owned-twice"}
    assert check(by_name, core=named.read_bytes()[:2000])[0][0] == "damaged-binary"
    code = "int answer(void); void __delayLoadHelper2(void) {} int PyInit__C(void) { return answer(); }"
    lld = [
        "clang",
        "-target",
        "x86_64-w64-mingw32",
        "-fuse-ld=lld",
        "-nostdlib",
        "-Wl,--entry=PyInit__C,--delayload=core.dll",
    ]
    delayed = compile_to(tmp_path / "delayed.pyd", code, "-shared", named, compiler=lld)
    assert check(delayed) == [("missing-library", "warning", None)]


def test_an_arm_wheel_is_split_and_run_under_qemu(tmp_path):
    require("qemu-aarch64", "aarch64-linux-gnu-gcc", ARM / "bin/python3.11")
    gcc = ["aarch64-linux-gnu-gcc"]
    core = library(tmp_path / "libcore.so", compiler=gcc)
    binding = library(
        tmp_path / "_C.so",
        module_code("_C"),
        f"-I{ARM}/include/python3.11",
        soname=False,
        needs=[core],
        rpath="$ORIGIN",
        compiler=gcc,
    )
    wheel = make_wheel(
        tmp_path, {**INIT, "demo/_C.so": binding, "demo/libcore.so": core}, tag="cp311-cp311-manylinux_2_28_aarch64"
    )
    runner = shlex.join(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", str(ARM / "bin/python3.11")])
    result = cli_json("split", wheel, "--runner", runner, "--out", tmp_path / "out")
    assert result["findings"] == []
    assert "in two, through qemu-aarch64" in result["verified"][0]
    edited = zipfile.ZipFile(pair_in(tmp_path / "out")[1]).extract("demo/_C.so", tmp_path)
    assert set(re.findall(r"LOAD.* (0x\w+)$", run("readelf", "-lW", edited).stdout, re.M)) == {"0x10000"}


def macho(path, code, *flags, arch="arm64", room=True):
    require("clang")
    clang = ["clang", "-target", f"{arch}-apple-macos11", "-fuse-ld=lld", "-nostdlib", "-Wl,-undefined,dynamic_lookup"]
    padding = "-Wl,-headerpad_max_install_names" if room else "-Wl,-headerpad,0"
    return compile_to(path, code, padding, *flags, compiler=clang)


def dylib(path, name, code="int answer(void) { return 42; }", *flags, **options):
    return macho(path, code, "-dynamiclib", f"-Wl,-install_name,{name}", *flags, **options)


def bundle(path, *flags, **options):
    return macho(path, "int answer(void); int PyInit__C(void) { return answer(); }", "-bundle", *flags, **options)


def mac_wheel(folder, files, platform="macosx_11_0_arm64"):
    return make_wheel(folder, {**INIT, **files}, tag=f"cp311-cp311-{platform}")


def universal(*slices):
    header, body = struct.pack(">2I", 0xCAFEBABE, len(slices)), b""
    for data in (path.read_bytes() for path in slices):
        header += struct.pack(">5I", *struct.unpack_from("<2I", data, 4), (1 << 14) + len(body), len(data), 14)
        body += data + bytes(-len(data) % (1 << 14))
    return header.ljust(1 << 14, b"\0") + body


def test_macos_parts_check_clean(tmp_path):
    base = dylib(tmp_path / "libbase.dylib", "@rpath/libbase.dylib", ballast(100, "base") + "int base(void) {}")
    code = ballast(100, "core") + "int base(void); int answer(void) { return base(); }"
    core = dylib(tmp_path / "libcore.dylib", "@rpath/libcore.dylib", code, base, "-Wl,-rpath,@loader_path")
    module = bundle(tmp_path / "_C.so", core, "-Wl,-rpath,@loader_path/lib")
    files = {"demo/_C.so": module, "demo/lib/libcore.dylib": core, "demo/lib/libbase.dylib": base}
    wheels = split(mac_wheel(tmp_path, files), tmp_path / "out", "--max-size", LIMIT)
    assert len(wheels) == 3
    assert findings(*wheels) == []


def test_on_macos_a_module_asks_for_a_relocated_library_by_its_new_name(tmp_path):
    code = "void *PyLong_FromLong(long); int answer(void) { return PyLong_FromLong(1) != 0; }"
    glue = macho(tmp_path / "libglue.dylib", code, "-dynamiclib", "-Wl,-install_name,@rpath/libglue.dylib")
    module = bundle(tmp_path / "_C.so", glue, "-Wl,-rpath,@loader_path/lib")
    targets = {"demo/lib/cmake/demoTargets.cmake": 'set(location "${_IMPORT_PREFIX}/lib/libglue.dylib")'}
    whole = mac_wheel(tmp_path, {"demo/_C.cpython-311-darwin.so": module, "demo/lib/libglue.dylib": glue} | targets)
    native, thin = split(whole, tmp_path / "out", "--relocate", "bindings")
    assert findings(native, thin) == []
    (renamed,) = [path.removeprefix("demo/lib/") for path in contents(thin) if path.startswith("demo/lib/")]
    (moved,) = [data for path, data in contents(thin).items() if path.startswith("demo/_C.")]
    assert f"@rpath/{renamed}".encode() in moved
    assert f'/lib/{renamed}"'.encode() in contents(native)["demo/lib/cmake/demoTargets.cmake"]


def test_a_delocated_universal_wheel_is_edited_and_signed(tmp_path):
    cores = [
        dylib(tmp_path / arch / "libcore.dylib", "@loader_path/.dylibs/libcore.dylib", arch=arch)
        for arch in ("x86_64", "arm64")
    ]
    bindings = [
        bundle(core.with_name("_C.so"), core, "-Wl,-rpath,/Users/runner/lib", arch=core.parent.name) for core in cores
    ]
    files = {"demo/_C.so": universal(*bindings), "demo/.dylibs/libcore.dylib": universal(*cores)}
    native, thin = split(mac_wheel(tmp_path, files, "macosx_11_0_universal2"), tmp_path / "out")
    assert findings(native, thin) == []
    objdump = shutil.which("llvm-objdump") or run("clang", "-print-prog-name=llvm-objdump").stdout.strip()
    require(objdump)

    def commands(wheel, path):
        text = run(
            objdump, "--macho", "--arch=all", "--private-headers", zipfile.ZipFile(wheel).extract(path, tmp_path)
        ).stdout
        return re.findall(r"(?:name|path) (\S+) \(offset", text), text.count("LC_CODE_SIGNATURE")

    assert commands(thin, "demo/_C.so") == (["@rpath/libcore.dylib", "@loader_path/../demo_native/lib"] * 2, 2)
    assert commands(native, "demo_native/lib/libcore.dylib") == (["@rpath/libcore.dylib"] * 2, 2)
    assert b"OPENED = ['demo_native/lib/libcore.dylib']" in contents(thin)["_demo_split_preload.py"]
    native, thin = split(tmp_path / thin.name, tmp_path / "bindings", "--relocate", "bindings")
    assert [finding["code"] for finding in findings(native, thin)] == ["absolute-search-path"]
    assert files["demo/_C.so"] in contents(thin).values()
    # On an Arm Mac, a native wheel for Arm alone would be a rival of the universal one.
    arm = {"demo/_C.so": bindings[1], "demo/.dylibs/libcore.dylib": cores[1]}
    arm_wheel = make_wheel(tmp_path, INIT | arm, tag="cp312-cp312-macosx_11_0_arm64")
    for_both = tmp_path / "demo-1.0-cp311-cp311-macosx_11_0_universal2.whl"
    both = split(arm_wheel, tmp_path / "both", for_both, "--shared-from", "cp311")
    assert [path.name for path in both if "py3" in path.name] == ["demo_native-1.0-py3-none-macosx_11_0_universal2.whl"]


def test_too_little_header_room_is_a_clear_error(tmp_path):
    core = dylib(tmp_path / "libcore.dylib", "@rpath/libcore.dylib")
    files = {
        "demo/_C.so": bundle(tmp_path / "_C.so", core, "-Wl,-rpath,@loader_path", room=False),
        "demo/libcore.dylib": core,
    }
    error = cli("split", mac_wheel(tmp_path, files), "--out", tmp_path / "out", status=1).stderr
    assert "_C.so has too little room" in error
    assert "-headerpad_max_install_names" in error


def test_two_level_names_reexports_and_stale_signatures(tmp_path):
    core = dylib(tmp_path / "libcore.dylib", "@rpath/libcore.dylib")
    real = dylib(tmp_path / "libreal.dylib", "@rpath/libreal.dylib")
    files = {
        "demo/_C.so": bundle(tmp_path / "_C.so", core, real, "-Wl,-rpath,@loader_path"),
        "demo/libreal.dylib": real,
    }

    def with_core(content):
        return codes(mac_wheel(tmp_path, {**files, "demo/libcore.dylib": content}))

    assert with_core(core) == set()
    assert with_core(dylib(tmp_path / "empty.dylib", "@rpath/libcore.dylib", "int x;")) == {"missing-symbol"}
    assert (
        with_core(dylib(tmp_path / "umbrella.dylib", "@rpath/libcore.dylib", "int x;", f"-Wl,-reexport_library,{real}"))
        == set()
    )
    assert with_core(core.read_bytes().replace(b"@rpath/libcore", b"@rpath/libCore")) == {"stale-signature"}
    assert with_core(dylib(tmp_path / "a.dylib", core.name, "int answer;", "-Wl,-no_adhoc_codesign")) == {
        "stale-signature"
    }
    for version, expected in {"11": set(), "14": {"wrong-tag"}}.items():
        built = dylib(tmp_path / "b.dylib", core.name, "int answer;", "-target", f"arm64-apple-macos{version}")
        assert codes(mac_wheel(tmp_path, {**files, "demo/libcore.dylib": built}), severity="warning") == expected
    intel = mac_wheel(tmp_path, {**files, "demo/libcore.dylib": dylib(tmp_path / "c.dylib", core.name, arch="x86_64")})
    assert "demo/libcore.dylib is for macos x86_64" in findings(intel)[0]["message"]
    assert "damaged-binary" in with_core(core.read_bytes()[:3000])
