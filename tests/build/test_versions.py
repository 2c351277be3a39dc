"""Versions from git, restamping, abi3 wheels, and reusing an earlier native wheel."""

import os
import shutil
import sys

import pytest
from kit import Venv, append, cli_json, commit, contents, edit, git, pair_in, run, write

from orchestrator.host.interpreters import find_interpreter


def rebuilt(build, *flags):
    shutil.rmtree(build.out, ignore_errors=True)
    origins = build.origins("all", *flags)
    return origins, [(wheel.name, contents(wheel)) for wheel in pair_in(build.out)]


@pytest.mark.parametrize("subfolder", ["", "python"])
def test_setuptools_scm_gets_the_tags_version(tiny, tmp_path, subfolder):
    top = tiny.source
    if subfolder:
        (top := tmp_path / "repository").mkdir()
        tiny.source = tiny.source.rename(top / subfolder)
        write(top, {"README": ""})
        append(tiny.source / "split-build.toml", "[native.cmake]\n")
    root = ".." if subfolder else "."
    edit(
        tiny.source / "setup.py",
        'version=Path("version.txt").read_text().strip()',
        f"use_scm_version={{'root': '{root}'}}",
    )
    edit(tiny.source / "split-build.toml", 'version-file = "version.txt"', "")
    commit(top, "v3.4")
    if os.getuid() == 0:
        run("chown", "-R", "nobody", top)
    done = tiny("all")
    assert "warning" not in done.stderr
    assert [wheel.name.split("-")[1] for wheel in pair_in(tiny.out)] == ["3.4", "3.4"]
    if subfolder:
        append(top / "README", "edited")
        assert cli_json(*tiny.arguments("native"))["wheels"][0]["version"].startswith("3.5.dev0+g")


def test_a_stamp_that_the_build_cannot_see_needs_no_build(plain):
    plain("all")
    origins, restamped = rebuilt(plain, "--set-version", "2.0")
    assert origins == ["restamped", "restamped"]
    assert restamped == rebuilt(plain, "--set-version", "2.0", "--force")[1]


def test_a_new_version_restamps_the_native_wheel_and_builds_the_thin_one(tiny):
    edit(tiny.recipe, "[native]", "version-in-libraries = false\n[native]")
    write(tiny.source, {"version.txt": "7.31\n"})
    tiny("all")
    write(tiny.source, {"version.txt": "7.32\n"})
    origins, restamped = rebuilt(tiny)
    assert origins == ["restamped", "built"]
    shutil.rmtree(tiny.cache / "store-v1/python")
    assert rebuilt(tiny) == (["restamped", "built"], restamped)


@pytest.mark.parametrize(
    "code",
    [
        "open('plain/version.py', 'w').write(str(open('version.txt').read().split('.')))",
        "OPTIONS.append('-DOPTION=' + open('version.txt').read().split('.')[1].strip())",
    ],
)
def test_a_version_in_pieces_is_built_again(plain, code):
    edit(plain.recipe, "[build]", "version-in-libraries = false\n[build]")
    edit(plain.source / "steps.py", "pass", code)
    if "open('plain" in code:
        edit(
            plain.source / "CMakeLists.txt",
            "add_compile_definitions",
            'file(WRITE x "")\nif(NATIVE)\nadd_compile_definitions',
        )
        edit(plain.source / "CMakeLists.txt", "include_directories", "endif()\ninclude_directories")
    plain("all")
    write(plain.source, {"version.txt": "1.1\n"})
    assert plain.origins("all") == ["restamped", "built"]


def test_an_abi3_wheel_is_built_once_by_the_oldest_python(plain):
    edit(plain.source / "make_wheel.py", "{python}-{python}-", "{python}-abi3-")
    write(plain.source, {"pyproject.toml": "# abi3\n"})
    newer = find_interpreter(f"3.{sys.version_info.minor + 1}")
    done = plain("all", "--python", newer.executable, "--python", sys.executable)
    assert [wheel.name.split("-")[2:4] for wheel in pair_in(plain.out)[1:]] == [
        [f"cp3{sys.version_info.minor}", "abi3"]
    ]
    assert done.stderr.count("building because") == 2
    assert [done.stdout.count(f"with {tag}") for tag in (f"cp3{sys.version_info.minor}", newer.tag)] == [1, 1]


@pytest.mark.parametrize("mode", ["phases", "whole"])
def test_an_unchanged_native_wheel_of_an_earlier_release_is_pinned(tiny, tmp_path, mode):
    append(tiny.recipe, f'[build]\nmode = "{mode}"\n')
    tiny("all")
    earlier = pair_in(tiny.out)[0]
    reuse = ["--native-wheel", earlier, "--reuse-native"]
    write(tiny.source, {"version.txt": "1.1\n"})
    tiny.out = tmp_path / "next"
    tiny("all", *reuse)
    (thin,) = pair_in(tiny.out)
    assert b"tiny-native==1.0" in contents(thin)["tiny-1.1.dist-info/METADATA"].replace(b"_", b"-")
    assert Venv(tmp_path / "venv").install(earlier, thin).output("import tiny; print(tiny.answer())") == "42"
    if mode == "phases":
        edit(tiny.source / "core/core.c", "ANSWER", "7")
        assert "libcore.so.1 differs" in tiny("all", *reuse).stderr
        assert len(pair_in(tiny.out)) == 2


def test_relocated_bindings_need_a_whole_wheel(tiny):
    append(tiny.recipe, '[split]\nrelocate = "bindings"\n')
    assert 'Set `mode = "whole"`' in tiny("all", status=2).stderr
    append(tiny.recipe, '[build]\nmode = "whole"\n')
    tiny("all")
    assert [wheel.name.split("-")[0] for wheel in pair_in(tiny.out)] == ["tiny", "tiny_bindings"]


def versions(build, command, *flags):
    wheels = cli_json(*build.arguments(command, *flags))["wheels"]
    return [(wheel["origin"], wheel["version"]) for wheel in wheels]


def short_commit(folder):
    return git(folder, "rev-parse", "--short", "HEAD").strip()


def test_a_commit_alone_keeps_both_wheels_though_setuptools_scm_lists_the_files(tiny):
    commit(tiny.source)
    tiny("all", "--no-verify")
    commit(tiny.source)
    assert tiny.origins("all", "--no-verify") == ["cached", "cached"]


PROVIDER = """import os, subprocess
def version():
    declared = open("version.txt").read().strip()
    if os.environ.get("TINY_VERSION"):
        return os.environ["TINY_VERSION"]
    commit = subprocess.getoutput("git rev-parse --short HEAD") if os.path.exists(".git") else "unknown"
    return f"{declared}+git{commit.strip()}"
"""


@pytest.mark.parametrize(
    ("key", "origin"),
    [
        ('version-env = { TINY_VERSION = "{version}" }', "restamped"),
        ("commit-in-libraries = false", "restamped"),
        ("", "built"),
    ],
)
def test_a_version_that_a_helper_takes_from_git_follows_each_commit(tiny, key, origin):
    """As PyTorch's does. Without a word from the recipe, the library may hold what git said."""
    write(tiny.source, {"tools/version.py": PROVIDER})
    edit(
        tiny.source / "setup.py",
        'Path("version.txt").read_text().strip()',
        '__import__("runpy").run_path("tools/version.py")["version"]()',
    )
    edit(tiny.recipe, "[native]", f"{key}\n[native]")
    commit(tiny.source)
    assert versions(tiny, "all", "--no-verify") == [("built", f"1.0+git{short_commit(tiny.source)}")] * 2
    commit(tiny.source)
    version = f"1.0+git{short_commit(tiny.source)}"
    assert versions(tiny, "all", "--no-verify") == [(origin, version), ("built", version)]
