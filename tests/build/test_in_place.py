"""`--in-place`, `--out` inside the source, and the user's own build output: nothing is lost, and nothing is stale."""

import pytest
from kit import append, contents, edit, pair_in, write


@pytest.mark.parametrize("build_base", ["build", "bin"])
def test_only_what_builds_added_is_cleaned(tiny, build_base):
    write(tiny.source, {".gitignore": "*.log\nbuild/\n", "notes.log": "mine", "dist/old.whl": "mine"})
    write(tiny.source, {"setup.cfg": f"[build]\nbuild_base = {build_base}\n"})
    before = tiny.listing()
    tiny("all", "--in-place")
    assert (tiny.source / build_base).is_dir()
    tiny("clean", "--in-place")
    assert tiny.listing() == before


def test_files_saved_during_the_build_stay_and_are_named(plain):
    saved = ["notes/idea.md", "build/todo.md", "scratch.o", "draft.partial"]
    # To split-build, this is an editor that saves while the native phase runs.
    saving = "    os.makedirs(os.path.dirname(name) or '.', exist_ok=True); open(name, 'w').write('mine')\n"
    append(plain.source / "make_wheel.py", f"for name in {saved} if NATIVE else []:\n{saving}")
    shown = plain("all", "--in-place").stderr
    (plain.source / "plain/_C.so").write_text("changed since")
    plain("clean", "--in-place")
    for name in saved:
        assert name in shown
        assert (plain.source / name).read_text() == "mine"
    assert (plain.source / "plain/_C.so").exists()
    assert not (plain.source / "build/build.ninja").exists()


def test_the_users_own_build_is_neither_used_nor_touched(tiny):
    old = {
        "build/lib/tiny/ghost.txt": "",
        "build/core/CMakeCache.txt": "CMAKE_C_FLAGS:STRING=-Dint=nonsense\n",
        "tiny.egg-info/SOURCES.txt": "",
    }
    write(tiny.source, old)
    before = tiny.listing()
    for flags in (["--in-place"], ["--force"]):
        tiny("native", *flags)
        assert not any("ghost" in path for path in contents(pair_in(tiny.out)[0]))
        tiny("clean", "--in-place")
        assert tiny.listing() == before


def test_a_mirror_does_not_reuse_what_was_built_among_other_files(plain):
    edit(plain.recipe, "[build]", 'exclude = ["*.log"]\n[build]')
    write(plain.source, {"plain/private.log": "mine"})
    plain("native", "--in-place")
    assert plain.origins("native", "--in-place") == ["cached"]
    assert plain.origins("native") == ["built"]
    assert not any("private" in path for path in contents(pair_in(plain.out)[0]))


def test_out_inside_the_source_hides_no_source_file(plain):
    write(plain.source, {"plain/header.partial": "<h1>"})
    plain.out = plain.source / "core"
    plain("all")
    assert "plain/header.partial" in contents(pair_in(plain.out)[1])
    for out in (plain.source, plain.source / "dist"):
        plain.out = out
        assert plain.origins("all") == ["cached", "cached"]
