"""A build's inputs are what it was seen to read. `test_differential.py` shows that no result is stale."""

import os
import socket
import subprocess
import sys
import time

import pytest
from kit import Build, append, edit, require, run, write

UNTRACED = {"SPLIT_BUILD_NO_STRACE": "1"}
CANNOT_TRACE = "What the build reads cannot be traced"


@pytest.fixture(autouse=True)
def strace():
    require("strace")


def before_the_build(build, code):
    edit(build.source / "steps.py", "    pass", f"    {code}")


def test_only_what_a_build_read_is_its_input(plain, tmp_path):
    write(plain.source, {"docs/a.md": "", "docs/b.md": "", "bind/table.txt": "", "bind/copied.txt": ""})
    before_the_build(plain, "open('bind/table.txt').read(); __import__('shutil').copy('bind/copied.txt', 'plain')")
    assert CANNOT_TRACE not in plain("all", "--no-verify").stderr
    native = next(plain.out.glob("*native*")).rename(tmp_path / next(plain.out.glob("*native*")).name)
    write(plain.source, {"docs/a.md": "new", "docs/c.md": "", "values/three.h": "unread"})
    (plain.source / "docs/b.md").unlink()
    assert plain.origins("all", "--no-verify") == ["cached", "cached"]
    assert plain.origins("python", "--no-verify", "--native-wheel", native) == ["given", "cached"]
    write(plain.source, {"bind/copied.txt": "new", "plain/words.py": "", "plain/new.py": ""})
    assert plain.origins("native") == ["cached"]
    for path in ("bind/table.txt", "core/new.c", "local/value.h"):
        write(plain.source, {path: "/**/"})
        assert path.partition("/")[0] in plain("python", status=2).stderr
    assert "the folder ./core has other files" in plain("python", "--native-wheel", native, status=2).stderr


def test_a_copy_that_is_compiled_makes_its_original_an_input(plain):
    write(plain.source, {"bind/late.h": ""})
    before_the_build(plain, "__import__('shutil').copy('bind/late.h', 'include')")
    append(plain.source / "core/other.c", "#include <late.h>\n")
    plain("native")
    append(plain.source / "bind/late.h", "\n")
    assert "bind/late.h changed" in plain("python", status=2).stderr


def test_what_a_script_reads_and_seeks_outside_the_source(plain, tmp_path):
    outside = write(tmp_path / "outside", {"read.txt": "", "listed/a": "", "unread.txt": ""})
    code = f"import os; os.chdir('{outside}'); open('read.txt'); os.listdir('listed'); os.path.exists('sought')"
    before_the_build(plain, f"__import__('subprocess').check_call(['{sys.executable}', '-c', {code!r}])")
    plain("native")
    write(outside, {"unread.txt": "new", "other.txt": ""})
    assert plain.origins("native") == ["cached"]
    for name, said in (
        ("read.txt", "read.txt changed"),
        ("listed/b", "listed changed"),
        ("sought", "sought was added"),
    ):
        write(outside, {name: "new"})
        assert said in plain("python", status=2).stderr


def test_a_like_machine_takes_the_wheels_from_a_shared_folder(plain, tmp_path):
    def machine(name):
        folders = {variable: tmp_path / name / variable for variable in ("HOME", "TMPDIR")}
        for folder in folders.values():
            folder.mkdir(parents=True)
        return {**{name: str(folder) for name, folder in folders.items()}, "PATH": f"{os.environ['PATH']}:/{name}"}

    flags = ["--no-verify", "--cache-url", tmp_path / "shared"]
    before_the_build(plain, "import getpass, tempfile; getpass.getuser(); tempfile.mkstemp(); open('/proc/uptime')")
    plain("all", *flags, env=machine("one"))
    other = Build(tmp_path / "other", plain.source)
    write(other.source, {"values/three.h": "unread"})
    assert other.origins("all", *flags, env=machine("two")) == ["cached", "cached"]


def test_no_secret_of_a_trace_is_kept(plain):
    code = "import os, subprocess; key = os.environ['PLAIN_TOKEN']; subprocess.call(['true', key]); os.path.exists(key)"
    before_the_build(plain, code)
    assert CANNOT_TRACE in plain("native", env={"PLAIN_TOKEN": "hunter2hunter2"}).stderr
    assert not [path for path in plain.cache.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("obstacle", ["switch", "tracer", "server"])
def test_where_it_cannot_trace_it_says_so_once_and_takes_the_long_way(plain, obstacle):
    with socket.create_server(("127.0.0.1", 0)) as server:
        if obstacle == "server":
            before_the_build(plain, f"__import__('socket').create_connection({server.getsockname()})")
        command = [sys.executable, "-m", "orchestrator", *map(str, plain.arguments("all", "--no-verify"))]
        tracer = ["strace", "-f", "--seccomp-bpf", "-etrace=mount", "-o/dev/null"] * (obstacle == "tracer")
        env = os.environ | (UNTRACED if obstacle == "switch" else {})
        said = subprocess.run([*tracer, *command], env=env, capture_output=True, text=True, check=True).stderr
    assert said.count(CANNOT_TRACE) == 1
    write(plain.source, {"values/three.h": "unread"})
    assert "values/three.h changed" in plain("python", status=2).stderr


def test_a_server_that_the_build_starts_does_not_hold_it_up(plain):
    before_the_build(plain, "__import__('os').system('setsid sleep 600 >/dev/null 2>&1 &')")
    started = time.monotonic()
    plain("native")
    assert time.monotonic() - started < 500


def test_what_a_failed_build_read_still_counts(plain):
    code = '__asm__(".pushsection .rodata\\n.incbin \\"table.bin\\"\\n.popsection");\n'
    write(plain.source, {"core/a.c": code, "include/table.bin": "first", "core/z.c": "not C"})
    plain("native", env={"MAX_JOBS": "1"}, status=1)
    write(plain.source, {"core/z.c": ""})
    assert "a.c.o" not in plain("native", "-v").stderr
    write(plain.source, {"include/table.bin": "second"})
    assert "a.c.o" in plain("native", "-v").stderr


def test_a_server_in_a_pid_namespace_is_ended_and_no_other_process(plain):
    if run("unshare", "-rpf", "true", status=None).returncode:
        pytest.skip("needs PID namespaces")
    before_the_build(
        plain,
        "__import__('os').system('setsid unshare -rpf sh -c \"sleep 600 & wait\" >/dev/null 2>&1 & sleep 1')",
    )
    with subprocess.Popen(["sleep", "600"]) as bystander:
        said = plain("native").stderr
        assert bystander.poll() is None
        bystander.kill()
    assert "makes a container" in said


def test_a_build_that_runs_a_sanitizer_is_run_without_the_trace(plain):
    write(plain.source, {"probe.c": "int main(void) { return 0; }"})
    probe = "cc -fsanitize=address probe.c -o probe && ./probe"
    # As a check by `configure` does, this goes on without a feature if the program fails.
    before_the_build(
        plain,
        f"OPTIONS.append('-DOPTION=%d' % __import__('os').system({probe!r}))",
    )
    assert "runs a sanitizer" in plain("native").stderr
    assert "OPTION:STRING=0" in next(plain.cache.glob("trees/*/*/native/build/CMakeCache.txt")).read_text()
    append(plain.source / "core/other.c", "\n")
    assert "starting again" not in plain("native").stderr


def test_io_uring_is_no_proof(plain):
    setup = "__import__('ctypes').CDLL(None).syscall(425, 1, bytes(120))"
    if run(sys.executable, "-c", f"exit({setup} < 0)", status=None).returncode:
        pytest.skip("needs io_uring")
    before_the_build(plain, setup)
    assert "through io_uring" in plain("native").stderr


def test_a_file_that_was_only_looked_at_counts_by_its_size(plain):
    write(plain.source, {"docs/sized": "1", "bind/sized": "1"})
    before_the_build(plain, "__import__('os').stat('docs/sized'), __import__('os').stat('bind/sized')")
    plain("native")
    write(plain.source, {"docs/sized": "2", "bind/sized": "22"})
    assert plain.origins("native") == ["cached"]
    write(plain.source, {"docs/sized": "22"})
    assert "docs/sized changed" in plain("python", status=2).stderr
