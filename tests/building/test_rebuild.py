"""The cache and the developer loop."""

import os
import random
import shutil

import pytest
from kit import Build, Venv, append, cli, cli_json, contents, edit, modes, pair_in, write


@pytest.fixture
def warm(tiny):
    tiny("all")
    return tiny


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


def test_no_change_builds_nothing_wherever_the_output_goes(warm):
    for out in ("a", "b"):
        warm.out = warm.source / out
        assert warm.origins("all") == ["cached", "cached"]


def test_a_python_edit_needs_no_build_and_equals_one(warm):
    edit(warm.source / "tiny/words.py", "one", "two")
    log = next(warm.cache.glob("trees/*/default/logs/python-*.log"))
    log.unlink()
    assert warm.origins("python") == ["cached", "updated"]
    assert not log.exists()
    assert unpacked(warm) == from_nothing(warm)


def test_a_file_that_was_not_held_verbatim_is_built_without_a_clean(warm):
    append(warm.source / "tiny/__init__.py", "# more\n")
    shown = warm("python").stderr
    assert "building because tiny/__init__.py changed" in shown
    assert "clean" not in shown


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
    write(warm.source, {"core/other.c": "int other;\n"})
    warm("native")
    edit(warm.source / "core/core.c", "ANSWER", "7")
    assert "core/core.c changed.\nhint: Run `split-build all`" in warm("python", status=2).stderr
    shown = warm("all", "-v").stderr
    assert "core.c.o" in shown
    assert "other.c.o" not in shown
    assert "because of --force" in warm("all", "--force").stderr


def test_a_listed_file_that_ninja_read_is_a_native_input(tiny):
    edit(tiny.source / "core/core.c", "ANSWER;", "ANSWER + OFFSET;")
    edit(tiny.source / "core/core.c", "\n\n", '\n#include "../bindings/offset.h"\n')
    tiny("all")
    append(tiny.source / "bindings/module.c", "\n")
    assert tiny.origins("python") == ["cached", "built"]
    edit(tiny.source / "bindings/offset.h", "0", "1")
    assert "bindings/offset.h changed" in tiny("python", status=2).stderr


def test_shared_sources_all_count_without_ninja(tiny):
    edit(tiny.recipe, ', "/bindings/"]', ']\nshared-sources = ["/bindings/"]')
    edit(tiny.source / "setup.py", "Ninja", "Unix Makefiles")
    tiny("native")
    append(tiny.source / "bindings/module.c", "\n")
    assert tiny.origins("native") == ["built"]


def test_a_new_version_alone_restamps(tiny):
    edit(tiny.recipe, "[native]", "version-in-libraries = false\n[native]")
    tiny("all")
    write(tiny.source, {"version.txt": "1.1\n"})
    shutil.rmtree(tiny.out)
    assert tiny.origins("all") == ["restamped", "built"]
    assert unpacked(tiny) == from_nothing(tiny)


def test_a_damaged_entry_is_rebuilt_and_the_output_is_the_users_own(warm):
    good = unpacked(warm)
    pair_in(warm.out)[1].write_bytes(b"scribble")
    blob = next(path for path in warm.cache.glob("store-v1/native/*/*") if path.name != "entry.json")
    blob.write_bytes(blob.read_bytes()[:-1] + b"!")
    assert warm.origins("all") == ["built", "cached"]
    assert unpacked(warm) == good


def test_a_native_wheel_from_elsewhere(warm, tmp_path, demo):
    native = pair_in(warm.out)[0]
    newcomer = Build(tmp_path / "newcomer")
    edit(newcomer.source / "bindings/offset.h", "0", "1")
    assert newcomer.origins("python", "--native-wheel", native, "--verify") == ["given", "built"]
    assert not list(newcomer.cache.glob("trees/*/*/native"))
    assert "not a native wheel" in newcomer("python", "--native-wheel", demo, status=2).stderr
    edit(newcomer.source / "core/core.h", "42", "43")
    assert "core/core.h differs" in newcomer("python", "--native-wheel", native, status=2).stderr


def test_install_leaves_an_unchanged_native_wheel_alone(warm, tmp_path):
    assert "no active environment" in warm("python", "--install", status=2).stderr
    venv = Venv(tmp_path / "venv")
    flags = ["--install", "--python", shutil.which("python3")]
    warm("python", *flags, env={"VIRTUAL_ENV": str(venv.path)})
    before = (venv.site / "tiny_native/lib/libcore.so.1").stat()
    edit(warm.source / "tiny/words.py", "one", "two")
    warm("python", *flags, env={"VIRTUAL_ENV": str(venv.path)})
    assert venv.output("import tiny; print(tiny.WORD)") == "two"
    assert (venv.site / "tiny_native/lib/libcore.so.1").stat().st_ctime_ns == before.st_ctime_ns


def test_cache_lists_and_prunes(warm):
    def cache(*arguments):
        return cli_json("cache", *arguments, "--cache-dir", warm.cache)

    listed = cache()
    assert {entry["kind"] for entry in listed["entries"]} == {"native", "python", "reads", "verify", "tree"}
    assert cache("prune", "--max-age", "1d")["removed"] == []
    assert 0 < len(cache("prune", "--max-size", listed["size"] - 1)["removed"]) < len(listed["entries"])
    cache("prune", "--max-size", "0")
    assert cache()["entries"] == []
    cli("cache", "prune", status=2)
    assert warm.origins("all") == ["built", "built"]


def random_edits(rng, source, env):
    def extra():
        return rng.choice([path for path in sorted(source.rglob("extra*")) if path.is_file()])

    def add():
        number = rng.randrange(10**6)
        name = rng.choice(
            [f"core/extra{number}.c", f"core/extra{number}.h", f"tiny/extra{number}.py", f"tiny/extra{number}.txt"]
        )
        write(source, {name: f"int extra{number};\n" if name.endswith(".c") else f"# {number}\n"})

    def rename():
        path = extra()
        path.rename(path.with_stem(f"{path.stem}x"))

    def same_size_and_time():
        path = source / rng.choice(["core/core.h", "bindings/offset.h"])
        before = path.stat()
        text = path.read_text()
        at = next(index for index, char in enumerate(text) if char.isdigit())
        path.write_text(f"{text[:at]}{int(text[at]) % 7 + 1}{text[at + 1 :]}")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def compiler():
        wrapper = write(
            source.parent,
            {"compiler": f'#!/bin/sh\nexec cc "$@" -O{rng.randrange(1, 4)} -Wl,--defsym=mark={rng.randrange(99)}\n'},
        )
        (wrapper / "compiler").chmod(0o755)
        env["CC"] = str(wrapper / "compiler")

    edits = [
        add,
        rename,
        same_size_and_time,
        compiler,
        lambda: extra().unlink(),
        lambda: (source / "tiny/extra.txt").exists() and (source / "tiny/extra.txt").chmod(0o755),
        lambda: append(source / "tiny/words.py", "# edited\n"),
        lambda: env.update(CFLAGS=rng.choice(["-fstack-protector-all", "-fno-plt"])),
    ]
    rng.shuffle(edits)
    return edits


@pytest.mark.parametrize("seed", [1, 2])
def test_cached_results_equal_a_build_from_nothing(tiny, seed):
    write(
        tiny.source,
        {"core/extra.c": "int extra;\n", "core/extra.h": "\n", "tiny/extra.py": "\n", "tiny/extra.txt": "x\n"},
    )
    env = {}
    tiny("all")
    for change in random_edits(random.Random(seed), tiny.source, env):
        change()
        shutil.rmtree(tiny.out)
        tiny("native", env=env)
        tiny("python", "--no-verify", env=env)
        assert unpacked(tiny) == from_nothing(tiny, env=env), change
