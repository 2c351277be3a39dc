"""Interrupts, kills, full disks and two builds at once."""

import os
import resource
import signal
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from kit import COMMAND, append, cli, make_wheel, pair_in, run, write


def start(build, *flags, **options):
    return subprocess.Popen(
        [*COMMAND, *build.arguments("all", *flags)],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        **options,
    )


def assert_only_whole_wheels(out):
    for path in out.iterdir() if out.exists() else ():
        assert zipfile.ZipFile(path).testzip() is None


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("command", ["all", "nightly"])
@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_no_compiler_outlives_us(plain, tmp_path, command, how, status):
    slow = (
        write(
            tmp_path,
            {
                "slow": f'#!/bin/sh\ncase "$*" in *core.c*) echo $$ > {tmp_path}/pid; exec sleep 100;; esac\n'
                'exec cc "$@"\n'
            },
        )
        / "slow"
    )
    slow.chmod(0o755)
    with subprocess.Popen(
        [*COMMAND, *plain.arguments(command)], env={**os.environ, "CC": str(slow)}, stderr=subprocess.PIPE
    ) as job:
        wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        job.send_signal(how)
        assert b"Traceback" not in job.stderr.read()
    assert job.returncode == status
    wait_for(lambda: not is_running((tmp_path / "pid").read_text().strip()))


@pytest.mark.parametrize("how", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGKILL])
def test_stopped_at_every_step_the_next_run_succeeds(plain, how):
    cues = ["native: building", "Building C", "Installing: ", "native: done", "python (cp", "module.c.o", "repair (cp"]
    for cue in [*cues, "Installed 2 packages"]:
        # Whatever is stopped may have been about to finish, and the next cue must not be skipped as cached.
        append(plain.source / ("core/core.c" if cue in cues[:3] else "bind/module.c"), "\n")
        before = plain.listing()
        with start(plain, "-v") as job:
            assert any(cue in line for line in job.stderr), f"the run ended without showing {cue!r}"
            job.send_signal(how)
            assert "Traceback" not in job.stderr.read()
        assert_only_whole_wheels(plain.out)
        assert plain.listing() == before
    plain("all")
    cli("verify", *pair_in(plain.out))
    assert not list(plain.cache.glob("scratch/run-*/"))


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=16k", "none", disk, status=None).returncode:
        pytest.skip("mounting a small file system needs root")
    yield lambda kilobytes: (run("mount", "-o", f"remount,size={kilobytes}k", disk), disk)[1]
    run("umount", "-l", disk)


@pytest.mark.slow
def test_a_full_disk_at_every_step_poisons_nothing(plain, small_disk):
    size, failures = 16, 0
    while True:
        disk = small_disk(size)
        plain.cache, plain.out = disk / "cache", disk / "out"
        done = plain("all", status=None)
        if done.returncode == 0:
            break
        assert "The disk is full" in done.stderr, done.stderr
        assert_only_whole_wheels(plain.out)
        size, failures = size + max(80, size // 3), failures + 1
    assert failures > 3
    cli("verify", *pair_in(plain.out))


def test_split_onto_a_full_disk_leaves_nothing(tmp_path, demo_files):
    wheel = make_wheel(tmp_path, {**demo_files, "demo/noise": os.urandom(200_000)})

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "disk is full" in cli("split", wheel, "--out", tmp_path / "out", preexec_fn=limit, status=1).stderr
    assert not (tmp_path / "out").exists()


def test_two_builds_at_once_share_the_work(plain):
    jobs = [start(plain), start(plain)]
    shown = "".join(job.communicate()[1] for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0]
    assert shown.count("building because") == 2  # one native, one python
    cli("verify", *pair_in(plain.out))


@pytest.mark.parametrize(
    ("file", "text", "env", "hint"),
    [
        ("core/core.c", "#define VALUE 5\n", {"CFLAGS": "-Werror"}, "Put `#undef VALUE`"),
        ("CMakeLists.txt", "target_link_libraries(core absent)\n", {}, "A library was not found (absent)"),
        (
            "CMakeLists.txt",
            "find_library(C10_LIB c10)\ntarget_link_libraries(core ${C10_LIB})\n",
            {},
            "A library was not found",
        ),
        ("CMakeLists.txt", "target_link_libraries(core a::python)\n", {}, "The CMake target a::python is not built"),
        ("CMakeLists.txt", "enable_language(CXX)\nadd_executable(user user.cpp)\n", {}, "_GLIBCXX_USE_CXX11_ABI"),
        (
            "CMakeLists.txt",
            'target_compile_options(core PRIVATE "SHELL:-wrapper ${CMAKE_SOURCE_DIR}/die")\n',
            {},
            "lack of memory",
        ),
        (
            "CMakeLists.txt",
            "add_custom_target(fill ALL cp ${CMAKE_SOURCE_DIR}/die /dev/full)\n",
            {},
            "The disk is full",
        ),
    ],
)
def test_a_failed_build_explains_itself(plain, file, text, env, hint):
    write(
        plain.source,
        {
            "user.cpp": '#include <string>\nint f(std::string);\nint main() { return f(""); }',
            "die": "#!/bin/sh\nkill -9 $$\n",
        },
    )
    (plain.source / "die").chmod(0o755)
    append(plain.source / file, text)
    assert hint in plain("native", env=env, status=1).stderr
