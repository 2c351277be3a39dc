"""Cutting finished wheels."""

import py_compile
import zipfile
from pathlib import Path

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
    contents,
    extension,
    in_one_prefix_and_two,
    library,
    make_wheel,
    modes,
    pair_in,
    run,
    simple_files,
    split,
    write,
)

import orchestrator

ANSWER = "import demo; print(demo.answer())"
RELOADS = """import importlib, sys
if not hasattr(sys, "again"):
    sys.again = True
    importlib.reload(sys.modules[__name__])
from . import _C"""
FINDS_ITSELF = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
int answer(void) {
  Dl_info me; char path[4096]; int value = 0;
  dladdr(answer, &me);
  sprintf(strrchr(strcpy(path, me.dli_fname), '/'), "/../share/table.dat");
  fscanf(fopen(path, "r"), "%d", &value);
  return value + ((int (*)(void))dlsym(dlopen("libplugin.so", RTLD_NOW), "answer"))();
}"""


def recipe(folder, text):
    return write(folder, {"recipe.toml": f'[project]\nname = "demo"\n{text}'}) / "recipe.toml"


def test_the_pair_works_and_the_library_is_copied_untouched(demo, tmp_path):
    native, thin = split(demo, tmp_path / "out", "--verify")
    assert (native.name, thin.name) == (f"demo_native-1.0-py3-none-{PLATFORM}.whl", demo.name)
    assert in_one_prefix_and_two(tmp_path, native, thin, ANSWER + "; print(demo.__doc__)") == "42\nDemo."
    before = zipfile.ZipFile(demo).getinfo("demo/lib/libcore.so.1")
    after = zipfile.ZipFile(native).getinfo("demo_native/lib/libcore.so.1")
    assert (after.CRC, after.compress_size, after.external_attr) == (
        before.CRC,
        before.compress_size,
        before.external_attr,
    )


def test_the_same_input_gives_the_same_bytes_through_the_python_api(demo, tmp_path):
    again = orchestrator.split_wheels([demo], tmp_path / "b")
    assert [path.read_bytes() for path in split(demo, tmp_path / "a")] == [path.read_bytes() for path in again]
    assert {finding.code for finding in orchestrator.check_wheels(again)} == {"pypi-platform"}


def test_dry_run_accounts_for_every_file_and_writes_nothing(demo, tmp_path):
    files = cli_json("split", demo, "--dry-run", "--out", tmp_path / "out")["files"]
    assert {file["file"]: file["side"] for file in files} == {
        "demo/__init__.py": "thin",
        f"demo/_C{SUFFIX}": "thin",
        "demo/lib/libcore.so.1": "native",
    }
    assert "depends on Python" in cli("split", demo, "--dry-run").stdout
    assert not (tmp_path / "out").exists()


def test_dry_run_says_what_stays_when_nothing_moves(demo_files, tmp_path):
    large = library(tmp_path / "liblarge.so", "char pad[99999] = {1};")
    files = {"demo/libsmall.so": demo_files["demo/lib/libcore.so.1"], "demo/liblarge.so": large}
    lines = cli("split", make_wheel(tmp_path, files), "--dry-run").stdout.splitlines()
    assert "demo/liblarge.so  nothing links it" in lines[1]
    assert "demo/libsmall.so" in lines[2]
    assert "warning: small-gain" in "\n".join(lines)


def test_a_folder_with_a_browsers_copy_is_split_and_the_gain_is_told(demo, tmp_path):
    demo.rename(demo.with_stem(f"{demo.stem} (1)"))
    shown = cli("split", demo.parent, "--out", tmp_path / "out").stdout
    assert pair_in(tmp_path / "out")[1].name == demo.name
    assert "Each further Python adds" in shown
    assert shown.splitlines()[-1].startswith("Next: split-build release")


def test_nothing_to_move_already_split_and_overwriting_are_refused(demo, tmp_path):
    assert "nothing to move" in cli("split", make_wheel(tmp_path, {"pure.py": ""}), status=2).stderr
    for wheel in split(demo, tmp_path / "out"):
        assert "already split" in cli("split", wheel, status=2).stderr
    assert "would replace the input" in cli("split", demo, "--out", demo.parent, status=2).stderr


@pytest.mark.parametrize(
    ("folder", "extra", "module"),
    [
        ("", {}, "_C"),
        ("space/inner/", {}, "space.inner._C"),
        (
            "old/pkg/",
            {
                "old/__init__.py": "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n",
                "old/pkg/__init__.py": "",
            },
            "old.pkg._C",
        ),
        ("second/", {"demo/__init__.py": "", "second/__init__.py": "#!x\n# coding: latin-1"}, "second._C"),
        (
            "demo-1.0.data/platlib/pkg/",
            {"demo-1.0.data/purelib/pkg/__init__.py": "", "demo-1.0.data/scripts/go": "#!python"},
            "pkg._C",
        ),
        (
            "loop/",
            {"loop/__init__.py": RELOADS},
            "loop._C",
        ),
    ],
    ids=["lone", "namespace", "pkgutil", "second-package", "data", "reloads"],
)
def test_package_shapes(tmp_path, folder, extra, module):
    core = library(tmp_path / "libcore-0123abcd.so.1")
    up = "/.." * module.count(".")
    binding = extension(tmp_path, needs=[core], rpath=f"$ORIGIN{up}/demo.libs")
    files = {f"{folder}_C.abi3.so": binding, f"demo.libs/{core.name}": core, **extra}
    native, thin = split(make_wheel(tmp_path, files, tag=f"cp39-abi3-{PLATFORM}"), tmp_path / "out", "--verify")
    assert (
        in_one_prefix_and_two(tmp_path, native, thin, f"import {module} as m; print(m.answer(), m.__name__)")
        == f"42 {module}"
    )
    assert b"loader" not in contents(thin).get("old/__init__.py", b"")


def test_a_compiled_init(tmp_path):
    core = library(tmp_path / "libcore.so")
    files = {
        f"demo/__init__{SUFFIX}": extension(tmp_path, "demo", needs=[core], rpath="$ORIGIN"),
        "demo/libcore.so": core,
    }
    pair = split(make_wheel(tmp_path, {**files, "demo/sub.py": ""}), tmp_path / "out")
    assert in_one_prefix_and_two(tmp_path, *pair, "import demo.sub; print(demo.answer())") == "42"


def test_hundreds_of_extensions(tmp_path, demo_files):
    files = {f"demo/m{number}/_C{SUFFIX}": demo_files[f"demo/_C{SUFFIX}"] for number in range(200)}
    pair = split(make_wheel(tmp_path, {**demo_files, **files}), tmp_path / "out")
    assert in_one_prefix_and_two(tmp_path, *pair, "import demo.m199._C as m; print(m.answer())") == "42"


def test_what_python_opens_or_runs_by_path_is_still_there(tmp_path, demo_files):
    opened = library(tmp_path / "libopened.so", "int seven(void) { return 7; }")
    helper = library(tmp_path / "libhelper.so")
    code = """import ctypes, os, subprocess
from demo._C import answer
here = os.path.dirname(__file__)
def seven(name="opened"): return ctypes.CDLL(f"{here}/lib/lib{name}.so").seven()
def on_windows(): ctypes.WinDLL("core.dll")
def tool(): return subprocess.call([os.path.join(here, "tool")])"""
    files = demo_files | {
        "demo/__init__.py": code,
        f"demo/_C{SUFFIX}": extension(
            tmp_path, needs=[demo_files["demo/lib/libcore.so.1"], opened], runpath="$ORIGIN/lib"
        ),
        "demo/lib/libopened.so": opened,
        "demo/lib/libunknown.so": library(tmp_path / "libunknown.so", "int unknown;"),
        "demo/lib/libhelper.so": helper,
        "demo/tool": compile_to(
            tmp_path / "tool",
            "int answer(void); int main() { return answer(); }",
            needs=[helper],
            runpath="$ORIGIN/lib",
        ),
    }
    native, thin = split(make_wheel(tmp_path, files), tmp_path / "out")
    moved = [path for path in contents(native) if ".so" in path and not path.endswith(".alias")]
    assert moved == ["demo_native/lib/libcore.so.1", "demo_native/lib/libopened.so"]
    assert in_one_prefix_and_two(tmp_path, native, thin, "import demo; print(demo.seven(), demo.tool())") == "7 42"
    assert modes(thin)["demo/tool"] == 0o755


@pytest.mark.parametrize("python_reads_it", [False, True])
def test_a_library_keeps_its_data_and_plugins(tmp_path, python_reads_it):
    other = library(tmp_path / "libother-0123abcd.so", "int other;")
    core = library(tmp_path / "libcore.so", FINDS_ITSELF, runpath="$ORIGIN/plugins")
    files = {
        "demo/__init__.py": "from demo._C import answer\n" + "open(__path__[0] + '/share/table.dat')" * python_reads_it,
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[core, other], runpath="$ORIGIN/lib:$ORIGIN/../demo.libs"),
        "demo/lib/libcore.so": core,
        "demo/lib/plugins/libplugin.so": library(tmp_path / "libplugin.so"),
        "demo/share/table.dat": "100",
        f"demo.libs/{other.name}": other,
    }
    native, thin = split(make_wheel(tmp_path, files), tmp_path / "out")
    assert {"demo_native/lib/libcore.so", "demo_native/lib/plugins/libplugin.so"} <= contents(native).keys()
    assert in_one_prefix_and_two(tmp_path, native, thin, ANSWER) == "142"


def test_search_paths_into_other_wheels_and_their_kind_survive(tmp_path):
    cuda = library(tmp_path / "libcuda_like.so")
    supplier = make_wheel(tmp_path, {"vendor/lib/libcuda_like.so": cuda}, "vendor", tag=f"py3-none-{PLATFORM}")
    core = library(tmp_path / "libcore.so", "int unused;", needs=[cuda], runpath="$ORIGIN/../../vendor/lib")
    files = {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[core], rpath="$ORIGIN/lib:/build/machine"),
        "demo/lib/libcore.so": core,
    }
    native, thin = split(make_wheel(tmp_path, files, requires=["vendor"]), tmp_path / "out")
    assert contents(native)["demo_native/lib/libcore.so"] == core.read_bytes()
    venv = Venv(tmp_path / "venv").install_apart(native, thin).install(supplier)
    assert venv.output(ANSWER) == "42"
    dynamic = run("readelf", "-d", venv.site / f"demo/_C{SUFFIX}").stdout
    assert "Library rpath: [$ORIGIN/../demo_native/lib:$ORIGIN/lib]" in dynamic


def test_libraries_that_become_neighbours_get_a_path_to_each_other(tmp_path):
    inner = library(tmp_path / "libinner-0123abcd.so", "int inner(void) { return 42; }")
    core = library(
        tmp_path / "libcore.so", "int answer(void) { return inner(); }", needs=[inner], rpath="$ORIGIN/../../demo.libs"
    )
    binding = extension(tmp_path, needs=[core], runpath="$ORIGIN/.libs")
    files = {"demo/__init__.py": "from demo._C import answer", "demo/_C.so": binding, "demo/.libs/libcore.so": core}
    wheel = make_wheel(tmp_path, {**files, f"demo.libs/{inner.name}": inner})
    for layout in ("flat", "nested"):
        pair = split(wheel, tmp_path / layout, "--recipe", recipe(tmp_path, f'[split]\nlayout = "{layout}"'))
        assert in_one_prefix_and_two(tmp_path / layout, *pair, ANSWER) == "42"


def test_the_loader_does_not_excuse_a_lost_search_path(demo, demo_files, tmp_path):
    native, thin = split(demo, tmp_path / "out")
    files = {path: data for path, data in contents(thin).items() if not path.endswith(("METADATA", "WHEEL", "RECORD"))}
    files[f"demo/_C{SUFFIX}"] = demo_files[f"demo/_C{SUFFIX}"]
    del files["demo/lib/libcore.so.1"]
    assert codes(native, make_wheel(tmp_path / "lost", files, requires=["demo-native==1.0"])) == {"missing-library"}


def test_a_library_without_a_soname_is_found_across_prefixes(tmp_path, demo_files):
    files = {**demo_files, "demo/lib/libcore.so.1": library(tmp_path / "libcore.so.1", soname=False)}
    assert in_one_prefix_and_two(tmp_path, *split(make_wheel(tmp_path, files), tmp_path / "out"), ANSWER) == "42"


def test_a_moved_library_may_need_one_that_the_recipe_keeps(tmp_path, demo_files):
    kept = library(tmp_path / "libkept.so")
    core = library(tmp_path / "libcore.so.1", "int unused;", needs=[kept], rpath="$ORIGIN")
    wheel = make_wheel(tmp_path, {**demo_files, "demo/lib/libcore.so.1": core, "demo/lib/libkept.so": kept})
    rules = recipe(tmp_path, '[split]\nmove = ["libcore*"]\nkeep = ["libkept*"]')
    assert in_one_prefix_and_two(tmp_path, *split(wheel, tmp_path / "out", "--recipe", rules), ANSWER) == "42"


def test_libraries_that_share_a_name_stay_where_the_loader_tells_them_apart(tmp_path, demo_files):
    files = dict(demo_files)
    for value in (1, 2):
        twin = library(tmp_path / f"{value}/libtwin.so", f"int answer(void) {{ return {value}; }}")
        files |= {
            f"p{value}/lib/libtwin.so": twin,
            f"p{value}/_C.so": extension(twin.parent, needs=[twin], runpath="$ORIGIN/lib"),
        }
    pair = split(make_wheel(tmp_path, files), tmp_path / "out")
    assert in_one_prefix_and_two(tmp_path, *pair, "import p2._C; print(p2._C.answer())") == "2"


def test_two_distributions_of_one_namespace_get_a_native_package_each(tmp_path, demo_files):
    for name in ("aa", "bb"):
        files = {path.replace("demo/", f"corp/{name}/"): content for path, content in demo_files.items()}
        split(make_wheel(tmp_path, {**files, f"corp/{name}/__init__.py": ""}, f"corp_{name}"), tmp_path / "out")
    venv = Venv(tmp_path / "venv").install(*pair_in(tmp_path / "out"))
    assert venv.output("import corp.aa._C, corp.bb._C, corp_aa_native; print(corp.bb._C.answer())") == "42"


def test_third_parties_still_link_from_the_old_folder(tmp_path):
    core = library(tmp_path / "libcore.so")
    files = {f"demo/_C{SUFFIX}": extension(tmp_path, needs=[core], rpath="$ORIGIN/lib"), "demo/lib/libcore.so": core}
    pair = split(make_wheel(tmp_path, {**files, "demo/include/core.h": ""}), tmp_path / "out")
    site = Venv(tmp_path / "venv").install(*pair).site
    program = compile_to(
        tmp_path / "app", "int answer(void); int main() { return answer(); }", f"-L{site}/demo/lib", "-lcore"
    )
    run(program, status=42, env={"LD_LIBRARY_PATH": f"{site}/demo_native/lib"})


def test_a_recipe_moves_keeps_drops_patches_and_places_the_loader(tmp_path, demo_files):
    files = {**demo_files, "demo/big.dat": "x", "demo/keep.dat": "y", "demo/junk.txt": "z", "demo/a.cfg": "a\r\nb\r\n"}
    wheel = make_wheel(tmp_path, files)
    rules = '[split]\nmove = ["*.dat", "*.so"]\nkeep = ["keep.*"]\ndrop = ["*.txt"]\n'
    rules += '[repair.loader]\nfile = "demo/__init__.py"\nbefore = "import answer"\n'
    rules += '[[patches]]\nname = "the config"\nfile = "demo/a.cfg"\nfind = "a\\nb"\nreplace = "{package}\\nb"\n'
    native, thin = map(contents, split(wheel, tmp_path / "out", "--recipe", recipe(tmp_path, rules)))
    assert "demo_native/big.dat" in native
    assert {"demo/keep.dat", f"demo/_C{SUFFIX}"} <= thin.keys()
    assert not any("junk" in path for path in (*native, *thin))
    assert thin["demo/a.cfg"] == b"demo_native\r\nb\r\n"
    stale = recipe(tmp_path, f"{rules}count = 2\n")
    error = cli("split", wheel, "--out", tmp_path / "none", "--recipe", stale, status=1).stderr
    assert "the config in demo/a.cfg: it matches 1 times, not 2" in error
    assert not (tmp_path / "none").exists()


def test_licences_go_to_both_and_the_rest_of_the_metadata_to_one(tmp_path, demo_files):
    info = {"licenses/LICENSE": "L", "entry_points.txt": "[console_scripts]\ngo = demo:answer\n", "sboms/a.json": "{}"}
    files = demo_files | {f"demo-1.0+cpu.dist-info/{name}": text for name, text in info.items()}
    headers = "License-File: LICENSE\nImport-Name: demo\n\nA long\r\n\r\ndescription é"
    native, thin = map(
        contents,
        split(make_wheel(tmp_path, files, version="1.0+cpu", requires=["six"], headers=headers), tmp_path / "out"),
    )
    assert native["demo_native-1.0+cpu.dist-info/licenses/LICENSE"] == b"L"
    assert not any(
        word in data for data in native.values() for word in (b"Import-Name", b"Requires-Dist", b"console_scripts")
    )
    metadata = thin["demo-1.0+cpu.dist-info/METADATA"].decode()
    assert metadata.endswith(f"Requires-Dist: demo-native==1.0+cpu\nRequires-Dist: six\n{headers}")
    assert "demo-1.0+cpu.dist-info/sboms/a.json" in thin


def sibling(folder, python, hashed, code="int answer(void) { return 42; }", expression="answer()"):
    core = library(folder / python / f"libcore-{hashed}.so", code)
    binding = extension(
        folder / python, "_C", expression, "int answer(void), newer(void);", needs=[core], rpath="$ORIGIN/../demo.libs"
    )
    files = {"demo/__init__.py": "from demo._C import answer", "demo/_C.so": binding, f"demo.libs/{core.name}": core}
    platform = PLATFORM if python == CP else PLATFORM.replace("linux", "manylinux2014")
    return make_wheel(folder, files, tag=f"{python}-{python}-{platform}")


def test_several_pythons_share_one_builds_libraries(tmp_path):
    first, ours = (
        sibling(tmp_path, "cp310", "aaaaaaaa"),
        sibling(tmp_path, CP, "bbbbbbbb"),
    )
    result = cli_json("split", ours, first, "--out", tmp_path / "out")
    native, _, thin = pair_in(tmp_path / "out")
    assert in_one_prefix_and_two(tmp_path, native, thin, ANSWER) == "42"
    assert result["bytes_saved"] == first.stat().st_size + ours.stat().st_size - sum(
        w["size"] for w in result["wheels"]
    )
    assert codes(*pair_in(tmp_path / "out")) == set()
    cli("split", ours, "--native-wheel", native, "--out", tmp_path / "later")
    assert [path.read_bytes() for path in pair_in(tmp_path / "later")] == [thin.read_bytes()]


def test_libraries_come_from_the_wheel_for_the_oldest_systems(tmp_path):
    newer, older = sibling(tmp_path, CP, "aaaaaaaa"), sibling(tmp_path, "cp39", "bbbbbbbb")
    cli("split", newer, older, "--out", tmp_path / "out")
    assert "manylinux2014" in pair_in(tmp_path / "out")[0].name
    native, _ = split(newer, tmp_path / "first")
    assert "oldest systems" in cli("split", older, "--native-wheel", native, "--out", tmp_path / "x", status=2).stderr


@pytest.mark.parametrize("forced", [False, True])
def test_a_library_that_calls_into_its_user_stays_or_binds_lazily(tmp_path, forced):
    core = library(tmp_path / "libcore.so", "int hook(void); int answer(void) { return hook(); }")
    spare = library(tmp_path / "libspare.so", "int spare;")
    code = "int answer(void); int hook(void) { return 42; }"
    binding = extension(tmp_path, "_C", "answer()", code, needs=[core, spare], runpath="$ORIGIN")
    files = {f"demo/{path.name}": path for path in (core, spare, binding)}
    wheel = make_wheel(tmp_path, {**files, "demo/__init__.py": "from demo._C import answer"})
    flags = ["--recipe", recipe(tmp_path, '[split]\nmove = ["libcore.so"]')] * forced
    native, thin = split(wheel, tmp_path / "out", *flags)
    assert ("demo_native/libcore.so" in contents(native)) == forced
    assert in_one_prefix_and_two(tmp_path, native, thin, ANSWER) == "42"


def test_unchecked_bytecode_does_not_hide_the_loader(tmp_path, demo_files):
    source = write(tmp_path, {"demo/__init__.py": demo_files["demo/__init__.py"]}) / "demo/__init__.py"
    compiled = Path(py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH))
    wheel = make_wheel(tmp_path, {**demo_files, f"demo/__pycache__/{compiled.name}": compiled})
    assert in_one_prefix_and_two(tmp_path, *split(wheel, tmp_path / "out"), ANSWER) == "42"


def test_a_python_that_does_not_fit_is_refused_with_the_difference(tmp_path):
    first = sibling(tmp_path, "cp310", "aaaaaaaa")
    needier = sibling(tmp_path, CP, "bbbbbbbb", "int newer(void) { return 1; }", "newer()")
    assert "libcore-aaaaaaaa.so" in cli("split", first, needier, "--out", tmp_path / "out", status=2).stderr
    chosen = ["--shared-from", "cp310", "--out", tmp_path / "out"]
    assert "needs newer" in cli("split", first, needier, *chosen, status=1).stderr
    different = make_wheel(tmp_path, simple_files(tmp_path))
    assert "libcore" in cli("split", first, different, *chosen, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_fault_that_the_input_had_is_reported_and_does_not_block(tmp_path, demo_files):
    files = {**demo_files, "demo/lib/libcore.so.1": library(tmp_path / "libcore.so.1", "int other;")}
    found = cli_json("split", make_wheel(tmp_path, files), "--out", tmp_path / "out")["findings"]
    assert [(f["severity"], f["symbol"]) for f in found if f["code"] == "missing-symbol"] == [("warning", "answer")]


def test_verify_sees_a_system_copy_that_hides_the_wheels(tmp_path, demo_files):
    stranger = library(tmp_path / "system/libcore.so.1")
    first = f"import ctypes; ctypes.CDLL(bytes.fromhex('{bytes(stranger).hex()}').decode())\nfrom demo._C import answer"
    wheel = make_wheel(tmp_path, {**demo_files, "demo/__init__.py": first})
    found = cli_json("split", wheel, "--verify", "--out", tmp_path / "out", status=1)["findings"]
    assert any(f["code"] == "wrong-library-loaded" and str(stranger) in f["message"] for f in found)
    assert cli_json("split", wheel, "--verify", "--out", tmp_path / "out", "--accept=wrong-library-loaded")["verified"]


def test_as_the_last_step_after_auditwheel(tmp_path):
    outside = library(tmp_path / "system/libcore.so.1")
    files = {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": extension(tmp_path, needs=[outside], rpath=outside.parent),
    }
    run("auditwheel", "repair", "-w", tmp_path / "audited", make_wheel(tmp_path, files))
    outside.unlink()
    cli("init", *pair_in(tmp_path / "audited"), cwd=tmp_path)
    native, thin = split(
        *pair_in(tmp_path / "audited"), tmp_path / "out", "--for-pypi", "--recipe", tmp_path / "split-build.toml"
    )
    assert in_one_prefix_and_two(tmp_path, native, thin, ANSWER) == "42"


def test_a_wheel_with_data_descriptors_comes_out_without(demo, tmp_path):
    class Pipe:
        def __init__(self, file):
            self.write, self.flush = file.write, file.flush

    with (tmp_path / demo.name).open("wb") as file, zipfile.ZipFile(Pipe(file), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("demo")
        for name, data in contents(demo).items():
            archive.writestr(name, data)
    assert "pypi-archive" in codes(tmp_path / demo.name, severity="warning")
    pair = split(tmp_path / demo.name, tmp_path / "out", "--verify")
    assert not any(entry.flag_bits & 8 for wheel in pair for entry in zipfile.ZipFile(wheel).infolist())
