"""The cache and the developer loop."""

import os
import shutil

import pytest
from cutting_kit import output, unpack
from kit import Build, Venv, append, cli, cli_json, contents, edit, modes, module_code, pair_in, run, write


@pytest.fixture
def warm(plain):
    plain("all")
    return plain


def unpacked(build):
    return [(wheel.name, contents(wheel), modes(wheel)) for wheel in pair_in(build.out)]


def from_nothing(build, **options):
    """At the same paths, so that even the binaries must be equal."""
    kept = build.cache.rename(build.cache.with_name("kept"))
    shutil.rmtree(build.out)
    build("native", **options)
    build("python", "--no-verify", **options)
    shutil.rmtree(build.cache)
    kept.rename(build.cache)
    return unpacked(build)


def test_a_python_edit_needs_no_build_and_equals_one(warm):
    edit(warm.source / "plain/words.py", "1", "2")
    log = next(warm.cache.glob("trees/*/default/logs/python-*.log"))
    log.unlink()
    assert warm.origins("python") == ["cached", "updated"]
    assert not log.exists()
    assert unpacked(warm) == from_nothing(warm)


def test_a_file_that_was_not_held_verbatim_is_built_without_a_clean(warm):
    append(warm.source / "plain/__init__.py", "# more\n")
    shown = warm("python", "-v").stderr
    assert "building because plain/__init__.py changed" in shown
    assert "clean (" not in shown
    assert "Building C" not in shown


@pytest.mark.parametrize(("listed", "origins"), [("/notes.txt", ["cached"] * 2), ("/other.txt", ["built"] * 2)])
def test_the_size_of_a_file_that_was_looked_at_counts_unless_it_is_verbatim(plain, listed, origins):
    edit(plain.recipe, "verbatim = [", f'verbatim = ["{listed}", ')
    append(plain.source / "make_wheel.py", "import os; os.path.isfile('notes.txt')\n")
    write(plain.source, {"notes.txt": "short"})
    plain("all", "--no-verify")
    write(plain.source, {"notes.txt": "much longer"})
    assert plain.origins("all", "--no-verify") == origins


def test_a_file_that_manifest_in_no_longer_lists_leaves_the_wheel(tiny):
    edit(tiny.source / "setup.py", "packages=[", "include_package_data=True, packages=[")
    edit(tiny.recipe, '"/bindings/"', '"/bindings/", "MANIFEST.in"')
    write(tiny.source, {"MANIFEST.in": "include tiny/a.dat\n", "tiny/a.dat": ""})
    tiny("all")
    assert "tiny/a.dat" in contents(pair_in(tiny.out)[1])
    write(tiny.source, {"MANIFEST.in": "\n"})
    tiny("python")
    assert "tiny/a.dat" not in contents(pair_in(tiny.out)[1])


def test_a_native_edit_is_named_then_built_incrementally(warm):
    edit(warm.source / "core/core.c", "VALUE", "7")
    assert "core/core.c changed.\nhint: Run `split-build all`" in warm("python", status=2).stderr
    shown = warm("all", "-v").stderr
    assert "core.c.o" in shown
    assert "other.c.o" not in shown
    assert "module.c.o" not in shown, "the bindings need only be linked again"
    append(warm.source / "core/other.c", "int longer;\n")
    shown = warm("native", "-v").stderr
    assert "other.c.o" in shown
    assert "clean tree" not in shown, "that Ninja looked at it, while compiling the other, is no reason"
    write(warm.source, {"core/new.c": "int new;\n", "include/new.h": "", "README.md": ""})
    shown = warm("native", "-v").stderr
    assert "starting from a clean tree, because" in shown
    assert "because of --force" in warm("native", "--force").stderr


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_listed_file_that_the_native_build_read_is_a_native_input(plain, generator):
    env = {"PLAIN_GENERATOR": generator}
    write(plain.source, {"bind/shared.h": "\n"})
    append(plain.source / "core/core.c", '#include "../bind/shared.h"\n')
    plain("native", env=env)
    append(plain.source / "bind/module.c", "\n")
    assert plain.origins("native", env=env) == ["cached"]
    append(plain.source / "bind/shared.h", "\n")
    assert "bind/shared.h changed" in plain("python", env=env, status=2).stderr
    assert "other.c.o" not in plain("native", "-v", env=env).stderr


@pytest.mark.parametrize("is_in_front", [True, False])
def test_without_a_trace_listed_sources_count_unless_every_compiler_call_is_on_record(plain, is_in_front):
    env = {"SPLIT_BUILD_NO_STRACE": "1"}
    if not is_in_front:
        edit(plain.source / "steps.py", "[]", f"['-DCMAKE_C_COMPILER={shutil.which('cc')}']")
    write(plain.source, {"bind/read.h": "\n"})
    append(plain.source / "core/core.c", '#include "../bind/read.h"\n')
    plain("native", env=env)
    append(plain.source / "bind/module.c", "\n")
    assert plain.origins("native", env=env) == ["cached" if is_in_front else "built"]
    append(plain.source / "bind/read.h", "\n")
    assert plain.origins("native", env=env) == ["built"]


def test_a_damaged_entry_is_rebuilt_and_the_output_is_the_users_own(warm):
    good = unpacked(warm)
    pair_in(warm.out)[1].write_bytes(b"scribble")
    blob = next(path for path in warm.cache.glob("store-v1/native/*/*") if path.name != "entry.json")
    blob.write_bytes(blob.read_bytes()[:-1] + b"!")
    assert warm.origins("all") == ["built", "cached"]
    assert unpacked(warm) == good


def test_a_native_wheel_from_elsewhere(warm, tmp_path, demo):
    native = pair_in(warm.out)[0]
    newcomer = Build(tmp_path / "newcomer", "tests/projects/plain")
    edit(newcomer.source / "bind/module.c", "+ 0", "+ 1")
    assert newcomer.origins("python", "--native-wheel", native, "--verify") == ["given", "built"]
    assert not list(newcomer.cache.glob("trees/*/*/native"))
    assert "not a native wheel" in newcomer("python", "--native-wheel", demo, status=2).stderr
    edit(newcomer.source / "include/value.h", "1", "2")
    assert "include/value.h differs" in newcomer("python", "--native-wheel", native, status=2).stderr


def test_install_leaves_an_unchanged_native_wheel_alone(warm, tmp_path):
    assert "no active environment" in warm("python", "--install", status=2).stderr
    venv = Venv(tmp_path / "venv")
    flags = ["--install", "--python", shutil.which("python3")]
    warm("python", *flags, env={"VIRTUAL_ENV": str(venv.path)})
    before = (venv.site / "plain_native/lib/libcore.so").stat()
    edit(warm.source / "plain/words.py", "1", "2")
    warm("python", *flags, env={"VIRTUAL_ENV": str(venv.path)})
    assert venv.output("import plain.words; print(plain.words.WORD)") == "2"
    assert (venv.site / "plain_native/lib/libcore.so").stat().st_ctime_ns == before.st_ctime_ns


def test_cache_lists_and_prunes(warm):
    def cache(*arguments):
        return cli_json("cache", *arguments, "--cache-dir", warm.cache)

    listed = cache()
    assert {entry["kind"] for entry in listed["entries"]} == {"native", "python", "reads", "verify", "tree", "objects"}
    assert cache("prune", "--max-age", "1d")["removed"] == []
    assert 0 < len(cache("prune", "--max-size", listed["size"] - 1)["removed"]) < len(listed["entries"])
    cache("prune", "--max-size", "0")
    assert cache()["entries"] == []
    cli("cache", "prune", status=2)
    assert warm.origins("all") == ["built", "built"]


def test_an_old_object_among_the_sources_never_hides_an_edit(tmp_path):
    """The user's own `make` left it there, and each build of ours overwrites its copy."""
    setup = """import subprocess, setuptools
subprocess.run(["make", "value.o"], check=True)
module = setuptools.Extension("_C", ["module.c"], extra_objects=["value.o"])
setuptools.setup(name="demo", version="1.0", ext_modules=[module], py_modules=[])"""
    files = {"setup.py": setup, "Makefile": "CFLAGS += -fPIC\n", "module.c": module_code("_C")}
    source = write(tmp_path / "source", files | {"value.c": "int answer(void) { return 1; }"})
    run("make", "value.o", cwd=source)
    os.utime(source / "value.o", (1e9, 1e9))
    edit(source / "value.c", "1", "2")
    for turn in ("first", "again"):
        cli("all", source, "--force", "--no-verify", "--cache-dir", tmp_path / "cache", "--out", tmp_path / turn)
        site = unpack(tmp_path / f"site-{turn}", *(tmp_path / turn).glob("*.whl"))
        assert output("import _C; print(_C.answer())", site) == "2"


def test_python_keeps_a_layout_that_is_named(tiny):
    append(tiny.recipe, '[build]\nmode = "whole"\n')
    tiny("all", "--relocate", "bindings", "--no-verify")
    before = sorted(tiny.out.iterdir())
    tiny("python", "--relocate", "bindings", "--no-verify")
    assert sorted(tiny.out.iterdir()) == before


@pytest.mark.quick
def test_folders_that_we_did_not_mark_are_neither_used_nor_pruned(plain):
    mine = [
        "scratch/run-1/a",
        "scratch/run-0123456789ab/a",
        "trees/oak-01234567/a/b.env/c",
        "objects-v1/a/b",
        "store-v1/a/b/c",
    ]
    write(plain.cache, dict.fromkeys(mine, "mine"))
    assert "was not made by split-build" in plain("native", status=2).stderr
    assert cli_json("cache", "prune", "--max-size=0", "--cache-dir", plain.cache)["removed"] == []
    assert sorted(str(path.relative_to(plain.cache)) for path in plain.cache.rglob("*") if path.is_file()) == sorted(
        mine
    )


def test_a_cache_folder_may_hold_other_files_and_keeps_copies_private(plain):
    write(plain.cache, {"notes/a": "mine"})
    plain("native")
    write(plain.cache, {"scratch/run-1/a": "mine"})
    plain("native")
    assert {path.stat().st_mode & 0o777 for path in plain.cache.glob("trees/*/")} == {0o700}
    cli("cache", "prune", "--max-size=0", "--cache-dir", plain.cache)
    assert (plain.cache / "notes/a").exists() and (plain.cache / "scratch/run-1/a").exists()
