"""Ordinary set-ups: odd paths, a read-only home, git's troubles, index settings, and what `plan` promises."""

import json
import os
import sys

import pytest
from kit import append, cli_json, edit, make_wheel, pair_in, run, write

from orchestrator.host.interpreters import find_interpreter

DUMP = 'import json; print("ENV", json.dumps(dict(os.environ)))\n'


def test_hash_signs_semicolons_and_a_home_that_cannot_be_written(plain, tmp_path):
    plain.source = plain.source.rename(tmp_path / "my #1; source")
    plain.out = tmp_path / "out #2; x"
    (temporary := tmp_path / "tmp #3").mkdir()
    (home := tmp_path / "home").write_text("not even a folder")
    env = {"HOME": str(home), "TMPDIR": str(temporary), "XDG_CACHE_HOME": "", "UV_CACHE_DIR": ""}
    env["SPLIT_BUILD_CACHE_DIR"] = ""
    # CMake cannot work under such a path, so here the compiler is called directly.
    script = (plain.source / "make_wheel.py").read_text().splitlines(keepends=True)
    direct = """os.makedirs("plain/lib", exist_ok=True)
own = ["core/other.c", "-Dother=answer", "-o", "plain/lib/libcore.so"]
if not NATIVE:
    own = ["bind/module.c", "-Iinclude", "-L", os.environ["LIBTORCH_LIB_PATH"], "-lcore", "-o", "plain/_C.so"]
subprocess.run(["cc", "-shared", "-fPIC", *own], check=True)
"""
    lines = [
        direct if '"--install"' in line else line for line in script if '"--install"' in line or '["cmake"' not in line
    ]
    write(plain.source, {"make_wheel.py": "".join(lines)})
    made = cli_json("all", plain.source, "--out", plain.out, env=env)
    assert len(made["wheels"]) == 2
    assert list(temporary.glob("split-build-of-*/cache/trees"))


def test_a_failure_of_git_is_shown(plain):
    run("git", "init", "-q", plain.source)
    (plain.source / ".git/index").write_text("damaged" * 10)
    assert "index file corrupt" in plain("native").stderr


def test_ignored_files_can_be_included(plain):
    write(plain.source, {".gitignore": "/include/\n/values/\n"})
    run("git", "init", "-q", plain.source / "include")
    for command in (["init", "-q"], ["add", "."]):
        run("git", "-C", plain.source, *command)
    assert "`project.include`" in plain("native", status=1).stderr
    edit(plain.recipe, "[build]", 'include = ["/include/"]\n[build]')
    plain("native")
    assert not list(plain.cache.glob("trees/*/*/native/values"))


@pytest.mark.parametrize(
    ("files", "env"),
    [
        ({"source/uv.toml": 'no-index = true\nfind-links = ["../links"]\n'}, {}),
        ({"work/uv.toml": 'no-index = true\nfind-links = ["../links"]\n'}, {}),
        (
            {"work/pip.conf": "[install]\nno-index = yes\nfind-links =\n  ../links\n  absent\n"},
            {"PIP_CONFIG_FILE": "pip.conf"},
        ),
        ({}, {"PIP_INDEX_URL": "{index}"}),
        ({"work/uv.toml": 'required-version = "==0.1"\n'}, {"UV_FIND_LINKS": "../links", "PIP_NO_INDEX": "1"}),
    ],
)
def test_index_settings_reach_build_and_test_environments(plain, tmp_path, files, env):
    wheel = make_wheel(tmp_path / "links", {"only_here.py": ""}, name="only_here", tag="py3-none-any")
    write(
        tmp_path,
        {"work/empty": "", "index/only-here/index.html": f'<a href="{wheel.as_uri()}">{wheel.name}</a>', **files},
    )
    edit(plain.recipe, "[native]\n", '[verify]\nrequires = ["only-here"]\n[native]\nrequires = ["only-here"]\n')
    env = {name: value.format(index=(tmp_path / "index").as_uri()) for name, value in env.items()}
    plain("all", env={"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", **env}, cwd=tmp_path / "work")
    assert list(plain.cache.glob("trees/*/*/native.env/lib/*/site-packages/only_here.py"))


def test_plain_setuptools_finds_an_installed_library(tiny):
    edit(tiny.source / "bindings/module.c", '"../core/core.h"', "<core.h>")
    edit(
        tiny.source / "setup.py",
        "    library_dirs=[folder],\n    runtime_library_dirs=[os.path.abspath(folder)],\n",
        "",
    )
    commands = [
        ["mkdir", "{prefix}/lib", "{prefix}/include"],
        ["cp", "core/core.h", "{prefix}/include"],
        ["cc", "-shared", "-fPIC", "core/core.c", "-o", "{prefix}/lib/libcore.so"],
    ]
    edit(tiny.recipe, "[native]\n", f"[native]\ninstall = {json.dumps(commands)}\n")
    tiny("all")


def test_what_a_build_without_ninja_took_from_outside_is_traced(tiny, tmp_path):
    system = tmp_path / "system"
    script = system / "bin/make-core"
    compile_it = 'mkdir "$1/lib"; cc -shared -fPIC core/core.c -o "$1/lib/libcore.so"\n'
    write(system, {"include/extra.h": "#define EXTRA 1\n", "bin/make-core": f"#!/bin/sh\n{compile_it}"})
    script.chmod(0o755)
    edit(tiny.source / "core/core.c", "int answer", f'#include "{system}/include/extra.h"\nint answer')
    edit(tiny.recipe, "[native]\n", '[native]\ninstall = [["make-core", "{prefix}"]]\n')
    env = {"PATH": f"{script.parent}:{os.environ['PATH']}"}
    tiny("native", env=env)
    assert tiny.origins("native", env={**env, "TERM": "other", "MAKEFLAGS": "-j7"}) == ["cached"]
    append(system / "include/extra.h", "\n")
    assert f"because {system}/include/extra.h changed" in tiny("native", env=env).stderr
    append(script, "\n")
    assert "because the program make-core changed" in tiny("native", env=env).stderr


def test_the_plan_shows_every_variable_that_a_build_gets(plain):
    append(plain.source / "make_wheel.py", DUMP)
    env = {"PLAIN_EXTRA": "1", "CMAKE_PREFIX_PATH": "/opt/mine", "LC_ALL": "C.UTF-8"}
    shown = plain("all", "-v", env=env).stderr
    builds = [json.loads(line[4:]) for line in shown.splitlines() if line.startswith("ENV ")]
    jobs = cli_json(*plain.arguments("plan"), env=env)["jobs"]
    for job, real in zip(jobs, builds, strict=True):
        assert job["env"].keys() == real.keys()
        assert {name: real[name] for name, value in job["env"].items() if "{" not in value}.items() <= job[
            "env"
        ].items()
    assert jobs[1]["env"]["CMAKE_PREFIX_PATH"] == "{prefix}:/opt/mine"


def test_secrets_reach_the_build_and_nothing_else(plain):
    append(
        plain.source / "make_wheel.py",
        DUMP + 'print(os.environ["PLAIN_DEPLOY_KEY"]); print(os.environ.get("UNLISTED"))\n',
    )
    env = {
        "PLAIN_DEPLOY_KEY": "first-hunter2\nsecond-hunter2",
        "PLAIN_URL": "ftp://me:p@hunter2@example.invalid/",
        "UNLISTED": "x",
    }
    shown = (
        plain("native", "-v", env=env).stderr + plain("plan", env=env).stdout + plain("plan", "--json", env=env).stdout
    )
    assert "***\n***\nNone" in shown
    assert "hunter2" not in shown
    assert run("grep", "-r", "hunter2", plain.cache, status=1).stdout == ""
    (wheel,) = cli_json(*plain.arguments("native"), env={**env, "DB_PASSWORD": "native"})["wheels"]
    assert (wheel["role"], wheel["origin"], os.path.exists(wheel["path"])) == ("native", "cached", True)


def test_all_can_leave_verifying_out_and_says_so(plain):
    append(plain.recipe, '[verify]\ncommands = [["false"]]\n')
    verified = cli_json(*plain.arguments("all", "--no-verify"))["verified"]
    assert verified and all(line.endswith("not verified") for line in verified)
    assert len(pair_in(plain.out)) == 2
    assert "failed verification" in plain("all", status=1).stderr


def test_the_python_environment_is_made_during_the_native_phase(tiny):
    edit(tiny.recipe, "[python]\nisolated = false", "[python]")
    append(tiny.source / "setup.py", "assert THIN, 'the native phase stops here'\n")
    assert "the native phase stops here" in tiny("all", status=1).stderr
    assert list(tiny.cache.glob("trees/*/default/python-*.env/lib/*/site-packages/setuptools"))


def test_several_pythons_share_one_native_wheel(plain):
    newer = find_interpreter(f"3.{sys.version_info.minor + 1}")
    done = plain("all", "--python", newer.executable, "--python", sys.executable)
    assert done.stderr.count("building because") == 3
    assert len(pair_in(plain.out)) == 3
