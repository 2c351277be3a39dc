"""`--debug-symbols`: the wheels lose their debug information, and gdb finds it again."""

import re
import sys

import pytest
from cutting_kit import LAYOUTS, output, unpack
from kit import SUFFIX, cli, compile_to, contents, extension, library, make_wheel, pair_in, require, run

from orchestrator.formats.binaries.debug_info import separate_debug_info

CRASH = "int answer(void) {\n  volatile int *nowhere = 0;\n  return *nowhere;\n}\n"
PROGRAM = '#include <stdio.h>\nint main(void) {\n  puts("ran");\n}\n'


def debugged(folder, *command, steps=("run", "backtrace"), **options):
    require("gdb")
    steps = [f"-iex=set debug-file-directory {folder}", *(f"-ex={step}" for step in steps)]
    return run("gdb", "-batch", *steps, "--args", *command, status=None, **options).stdout


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_gdb_shows_the_line_of_a_crash_and_its_caller(tmp_path, layout, build_id):
    flags = ["-g", f"-Wl,--build-id={build_id}"]
    core = library(tmp_path / "libcore.so.1", CRASH, *flags)
    module = extension(tmp_path, "_C", "answer()", "", *flags, needs=[core], runpath="$ORIGIN/lib")
    files = {
        "demo/__init__.py": "from demo._C import answer",
        f"demo/_C{SUFFIX}": module,
        "demo/lib/libcore.so.1": core,
    }
    symbols, out = tmp_path / "symbols", tmp_path / "out"
    cli("split", make_wheel(tmp_path, files), "--relocate", layout, "--debug-symbols", symbols, "--out", out)
    assert not [path for wheel in pair_in(out) for path, data in contents(wheel).items() if b".debug_info" in data]
    command = [sys.executable, "-S", "-c", "import demo; demo.answer()"]
    env = {"PYTHONPATH": str(unpack(tmp_path / "site", *pair_in(out)))}
    said = debugged(symbols, *command, env=env)
    assert re.search(r"#0 .* answer \(\) at .*source\.c:3\n#1 .* call \(.*source\.c:3", said), said
    assert "source.c" not in debugged(tmp_path / "site", *command, env=env)


def loaded_facts(path):
    """All that readelf knows of the code and the dynamic symbols."""
    return run("readelf", "--wide", "--dyn-syms", "--relocs", "--version-info", "-x.text", "-x.rodata", path).stdout


def without_offsets(text):
    return re.sub(r"(?i)offset:? 0x\w+", "", text)


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(
    "compiler", ["cc", "cc -no-pie -gz", "clang -fuse-ld=lld", "cc -fuse-ld=gold", "aarch64-linux-gnu-gcc"]
)
def test_a_stripped_program_is_the_same_program(tmp_path, compiler, edited):
    is_arm = "aarch64" in compiler
    runner = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"] * is_arm
    require(compiler.split()[0], *runner[:1])
    whole = compile_to(tmp_path / "whole", PROGRAM, "-g3", compiler=compiler.split())
    if edited:
        run("patchelf", "--set-rpath", "/long" * 200, whole)
    stripped, debug = tmp_path / "stripped", tmp_path / "debug"
    build_id = separate_debug_info(whole, stripped, debug)
    stripped.chmod(0o755)
    assert run(*runner, stripped).stdout == "ran\n"
    assert without_offsets(loaded_facts(stripped)) == without_offsets(loaded_facts(whole))
    assert b".debug_info" not in stripped.read_bytes()
    for path in (stripped, debug):
        assert f"Build ID: {build_id}" in run("readelf", "--notes", path).stdout
    assert "source.c" in run("readelf", "--debug-dump=info", debug).stdout
    assert separate_debug_info(stripped, tmp_path / "again", tmp_path / "nothing") is None


def test_wheels_without_debug_information_are_left_as_they_are(tmp_path, demo):
    done = cli("split", demo, "--debug-symbols", tmp_path / "symbols", "--out", tmp_path / "out")
    assert "compile with -g" in done.stderr
    assert output("import demo; print(demo.answer())", unpack(tmp_path / "site", *pair_in(tmp_path / "out"))) == "42"


def test_a_build_from_source_delivers_them_again_from_the_cache(tiny, tmp_path):
    for folder in ("first", "second"):
        tiny("all", "--debug-symbols", tmp_path / folder, env={"CFLAGS": "-g"})
    first, second = ({path.name for path in (tmp_path / name).rglob("*.debug")} for name in ("first", "second"))
    assert first and first == second


@pytest.mark.parametrize("compiler", ["c++", "c++ -gz -ffunction-sections", "clang++"])
def test_static_libraries_and_objects_lose_theirs_and_still_link(tmp_path, demo_files, compiler):
    require(compiler.split()[0])
    code = (
        "template <int N> int part() { try { throw N; } catch (int n) { return n; } }\nint NAME() { return part<7>(); }"
    )
    names = ["first", "a_member_with_a_long_name", "loose"]
    objects = [
        compile_to(
            tmp_path / f"{name}.o", code.replace("NAME", name), "-c", "-g3", compiler=compiler.split(), language="cc"
        )
        for name in names
    ]
    run("ar", "rcs", tmp_path / "libextra.a", *objects[:2])
    files = {"demo/libextra.a": tmp_path / "libextra.a", "demo/loose.o": objects[2], "demo/broken.a": "!<arch>\nno"}
    cli(
        "split",
        make_wheel(tmp_path, demo_files | files),
        "--debug-symbols",
        tmp_path / "symbols",
        "--out",
        tmp_path / "out",
    )
    installed = [unpack(tmp_path / "site", *pair_in(tmp_path / "out")) / path for path in list(files)[:2]]
    assert not [path for path in installed if "DW_TAG" in run("readelf", "--debug-dump=info", path).stdout]
    calls = " + ".join(f"{name}()" for name in names)
    main = f"int {calls.replace(' +', ',')}; int main() {{ return {calls}; }}"
    for linker in ("bfd", "lld"):
        flags = ["-g", f"-fuse-ld={linker}", "-Wl,--fatal-warnings"]
        run(compile_to(tmp_path / "user", main, *installed, *flags, compiler=["c++"], language="cc"), status=21)
    (kept,) = (tmp_path / "symbols").rglob("libextra.a")
    assert kept.read_bytes() == (tmp_path / "libextra.a").read_bytes()
