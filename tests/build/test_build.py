"""Building from source: steps, trees, builders, and what goes wrong."""

import os
import pty
import re
import shutil
import subprocess
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from kit import COMMAND, Venv, append, cli, contents, edit, in_one_prefix_and_two, library, pair_in, run, write

ANSWER = "import tiny; print(tiny.answer())"


def with_code(wheel):
    """The paths of a wheel's large files. A forwarder or an alias has no code, and is smaller than any library."""
    return [path for path, data in contents(wheel).items() if len(data) > 4096]


def answer(build):
    return in_one_prefix_and_two(build.out.parent, *pair_in(build.out), ANSWER)


def test_each_step_runs_alone_and_the_python_phase_sees_nothing_of_the_native_tree(tiny):
    append(tiny.source / "setup.py", 'assert not (THIN and os.path.exists("build/core"))\n')
    append(tiny.source / "setup.py", 'assert not THIN or __import__("tiny_native").get_library_dir() == folder\n')
    assert "Run `split-build all`" in tiny("python", status=2).stderr
    tiny("native")
    assert [path.name.split("-")[0] for path in pair_in(tiny.out)] == ["tiny_native"]
    tiny("clean")
    tiny("python")
    assert list(tiny.cache.glob("trees/*/default/native/build/core/build.ninja"))
    assert answer(tiny) == "42"
    assert not any(str(tiny.cache).encode() in data for data in contents(pair_in(tiny.out)[1]).values())


def test_a_failed_clean_stops_the_run(plain):
    append(plain.recipe, '[clean]\ncommand = ["{python}", "-c", "raise SystemExit(\'error: no .gitignore\')"]\n')
    error = plain("all", status=1).stderr
    assert "The clean step failed:\n  error: no .gitignore" in error
    assert not plain.out.exists()


def test_a_command_builder_with_copied_libraries_and_a_clean_command(tiny):
    edit(tiny.source / "setup.py", 'os.environ["LIBTORCH_LIB_PATH"] if THIN else "tiny/lib"', '"tiny/lib"')
    command = 'command = ["{python}", "setup.py", "bdist_wheel"]\n'
    edit(tiny.recipe, "[native]\n", f"[native]\n{command}")
    append(tiny.recipe, f'{command}copy-libraries = "tiny/lib"\n[clean]\ncommand = ["rm", "-r", "tiny"]\n')
    tiny("all")
    assert answer(tiny) == "42"
    assert not any("libcore.so" in path for path in with_code(pair_in(tiny.out)[1]))


def test_the_native_phase_from_a_cmake_install(tiny):
    write(
        tiny.source,
        {"core.pc.in": "prefix=@CMAKE_INSTALL_PREFIX@\nName: core\nDescription: x\nVersion: 1\n"},
    )
    append(
        tiny.source / "CMakeLists.txt",
        "configure_file(core.pc.in core.pc @ONLY)\n"
        "install(FILES ${CMAKE_BINARY_DIR}/core.pc DESTINATION lib/pkgconfig)\n",
    )
    write(tiny.source, {"tiny/include/bindings.h": ""})
    ask = 'subprocess.getoutput("pkg-config --variable=prefix core") + "/lib"'
    edit(tiny.source / "setup.py", 'os.environ["LIBTORCH_LIB_PATH"]', ask)
    append(tiny.recipe, "[native.cmake]\n")
    tiny("all")
    assert answer(tiny) == "42"
    native = contents(pair_in(tiny.out)[0])
    assert native["tiny_native/lib/pkgconfig/core.pc"].startswith(b"prefix=${pcfiledir}/../..\n")
    assert "tiny_native/include/core.h" in native


def test_the_native_phase_from_any_commands_with_renamed_flags(tiny):
    edit(tiny.source / "setup.py", "BUILD_PYTHON_ONLY", "THIN")
    edit(tiny.source / "setup.py", "LIBTORCH_LIB_PATH", "CORE_DIR")
    install = '[["mkdir", "{prefix}/lib"], ["cc", "-shared", "-fPIC", "core/core.c", "-o", "{prefix}/lib/libcore.so"]]'
    edit(
        tiny.recipe,
        "[native]\n",
        f'[build]\npython-flag = "THIN"\nlibrary-variable = "CORE_DIR"\n[native]\ninstall = {install}\n',
    )
    tiny("all")
    assert answer(tiny) == "42"


@pytest.mark.slow
def test_ignored_flags_are_named_and_init_builds_whole_instead(tiny):
    edit(tiny.source / "setup.py", "BUILD_LIBTORCH_WHL", "UNUSED_A")
    edit(tiny.source / "setup.py", "BUILD_PYTHON_ONLY", "UNUSED_B")
    assert "ignores BUILD_LIBTORCH_WHL and BUILD_PYTHON_ONLY" in tiny("all", status=1).stderr
    assert "exists already" in cli("init", tiny.source, status=2).stderr
    tiny.recipe.unlink()
    cli("init", tiny.source)
    assert 'mode = "whole"' in tiny.recipe.read_text()
    tiny("all", "--relocate=libraries")
    assert answer(tiny) == "42"


def test_outside_libraries_are_bundled_once_for_the_pair(tiny, tmp_path):
    outside = tmp_path / "outside"
    library(outside / "libboth.so.3", "int both(void) { static int calls; return ++calls; }")
    library(
        outside / "libthin.so.1", "int both(void); int thin(void) { return both(); }", needs=[outside / "libboth.so.3"]
    )
    edit(tiny.source / "core/core.c", "return ANSWER", "int both(void); return both()")
    write(tiny.source, {"bindings/offset.h": "int both(void), thin(void);\n#define OFFSET (both() + thin())\n"})
    env = {"LDFLAGS": f"-Wl,--no-as-needed -L{outside} -l:libboth.so.3 -Wl,-rpath,{outside}"}
    edit(tiny.source / "setup.py", '["core"]', '["core", ":libthin.so.1"]')
    tiny("all", env=env)
    shutil.rmtree(outside)
    assert answer(tiny) == "6"
    native, thin = (
        [re.sub("-[0-9a-f]{8}", "", p) for p in with_code(w) if re.search("both|thin", p)] for w in pair_in(tiny.out)
    )
    assert {entry.compress_type for wheel in pair_in(tiny.out) for entry in ZipFile(wheel).infolist()} == {ZIP_DEFLATED}
    assert (native, thin) == (["tiny_native/lib/libboth.so.3"], ["tiny.libs/libthin.so.1"])


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (("setup.py", ".strip(),", '.strip() + ".1" * THIN,'), 1, "versions differ: native is 1.0, python is 1.0.1"),
        (("split-build.toml", "[native]\n", '[native]\ncommand = ["true"]\n'), 1, "The native phase made no wheel"),
        (("split-build.toml", "[native]\n", '[native]\ncommand = ["no-such"]\n'), 2, "Cannot run no-such"),
        (
            ("core/core.c", "ANSWER;", "nonsense;"),
            1,
            r"core\.c:3:\d+: error: .nonsense. undeclared(?s:.*)log: .*native\.log",
        ),
        (("core/core.c", "int answer", "#error caf\udce9\nint answer"), 1, "error: #error caf"),
        (
            ("tiny/words.py", "WORD", "raise OSError('boom')\nWORD"),
            1,
            "importing tiny fails in one prefix: OSError: boom",
        ),
        (
            ("split-build.toml", "[native]\n", '[verify]\ncommands = [["false"]]\n[native]\n'),
            1,
            "a verify command fails",
        ),
    ],
)
def test_a_failure_is_named_and_delivers_nothing(tiny, change, status, message):
    path = tiny.source / change[0]
    path.write_bytes(path.read_bytes().replace(*(os.fsencode(text) for text in change[1:])))
    assert re.search(message, tiny("all", status=status).stderr)
    assert not tiny.out.exists()


def test_missing_tools_are_reported_before_any_build(tiny):
    assert "compiler `no-such-cc` was not found" in tiny("all", env={"CC": "no-such-cc"}, status=2).stderr
    assert "interpreter 3.99 was not found" in tiny("all", "--python", "3.99", status=2).stderr
    assert not list(tiny.cache.glob("trees/*/*/native"))


def test_exceeding_plat_fails(tiny):
    append(tiny.source / "core/core.c", "#include <sys/random.h>\nint noise(char *x) { return getrandom(x, 1, 0); }\n")
    machine = os.uname().machine
    assert "needs GLIBC_2.25" in tiny("native", "--plat", f"manylinux2014_{machine}", status=1).stderr
    tiny("native")
    assert pair_in(tiny.out)[0].name.endswith(f"manylinux_2_26_{machine}.whl")


def test_a_terminal_gets_ninjas_counter(tiny):
    reader, terminal = pty.openpty()
    env = {**os.environ, "CI": "", "TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *tiny.arguments("native")], stderr=terminal, stdout=subprocess.DEVNULL, env=env):
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):
            while True:
                shown += os.read(reader, 4096)
    os.close(reader)
    assert re.search(rb"native .*([1-9])/\1", shown)


def test_spaces_accents_links_and_a_read_only_source(tmp_path, tiny):
    odd = tmp_path / "my café"
    odd.mkdir()
    (tiny.source / "core").rename(odd / "elsewhere")
    (tiny.source / "core").symlink_to(odd / "elsewhere")
    (tiny.source / os.fsdecode(b"caf\xe9.txt")).touch()
    (tiny.source / "tiny/alias.py").symlink_to(tiny.source / "tiny/words.py")
    tiny.recipe.write_bytes(b"\xef\xbb\xbf" + tiny.recipe.read_bytes().replace(b"\n", b"\r\n"))
    run("chmod", "-R", "a-w", tiny.source)
    (odd / "link").symlink_to(tiny.source)
    cli("all", odd / "link", "--out", odd / "o ut", "--cache-dir", odd / "ca ché")
    venv = Venv(odd / "v env").install(*pair_in(odd / "o ut"))
    assert venv.output("import tiny.alias; print(tiny.answer(), tiny.alias.WORD)") == "42 one"


def test_a_git_worktree_with_a_submodule_and_a_version_from_git(tmp_path, tiny):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always", "-C"]

    def commit(folder):
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"]):
            run(*git, folder, *command)

    commit((tiny.source / "core").rename(tmp_path / "core"))
    describe = 'subprocess.getoutput("git describe --tags"),  # as setuptools_scm does'
    edit(tiny.source / "setup.py", 'Path("version.txt").read_text().strip(),', describe)
    write(tiny.source, {".gitignore": "*.o\n"})
    commit(tiny.source)
    run(*git, tiny.source, "submodule", "add", tmp_path / "core", "core")
    commit(tiny.source)
    run(*git, tiny.source, "tag", "3.4")
    run(*git, tiny.source, "worktree", "add", tmp_path / "worktree")
    tiny.source = tmp_path / "worktree"
    run(*git, tiny.source, "submodule", "update", "--init")
    tiny("native")
    assert "-3.4-" in pair_in(tiny.out)[0].name
    write(tiny.source, {"ignored.o": ""})
    assert tiny.origins("native") == ["cached"]
    edit(tiny.source / "core/core.h", "42", "43")
    write(tiny.source, {"untracked.txt": ""})
    assert "core/core.h changed, untracked.txt was added" in tiny("native").stderr
