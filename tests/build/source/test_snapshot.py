import pytest
from kit import run, write

from orchestrator.base.progress import Progress
from orchestrator.build.source.snapshot import Selection, SourceFile, list_declared, take_snapshot

pytestmark = pytest.mark.quick


def snapshot(source):
    listing = list_declared(source, Selection(lambda path: False), Progress())
    return take_snapshot(source, listing, source.with_name("hashes.json"))


@pytest.mark.parametrize("with_git", [False, True])
def test_what_the_users_own_builds_left_is_no_source(tmp_path, with_git):
    source = write(tmp_path / "source", {"setup.py": "", "build/rules.cmake": "", "tools/build/lib/helper.py": ""})
    if with_git:
        run("git", "init", "-q", source)
        run("git", "-C", source, "add", ".")
    left = ["build/lib/a.py", "build/temp.linux/a.o", "out/CMakeCache.txt", "out/a.o", "a.egg-info/SOURCES.txt"]
    write(source, dict.fromkeys([*left, "__pycache__/a.pyc", "new.c"], ""))
    assert list(snapshot(source)) == ["build/rules.cmake", "new.c", "setup.py", "tools/build/lib/helper.py"]


def test_links_stay_links_only_within_the_source(tmp_path):
    source = write(tmp_path / "source", {"a/file": "in"})
    write(tmp_path, {"outside/file": "out"})
    for name, target in {"inner": source / "a", "outer": "../outside", "dead": "nowhere", "up": ".."}.items():
        (source / name).symlink_to(target)
    found = snapshot(source)
    assert list(found) == ["a/file", "inner", "outer/file"]
    assert found["inner"] == SourceFile("link", "a") == SourceFile.from_fingerprint(found["inner"].fingerprint)


def test_setuptools_folders_are_known_under_any_build_base(tmp_path):
    left = ["bin/lib.linux-x86_64-cpython-312/a.py", "bin/temp.macosx-11.0-arm64-3.9/a.o", "x/y/lib.win32-3.9/a.pyd"]
    own = [
        "bin/lib/a.py",
        "bin/tool",
        "lib.linux-x86_64/a.a",
        "lib.macosx-11.0-arm64/a.a",
        "mylib.linux-3.9/a",
        "setup.py",
    ]
    assert list(snapshot(write(tmp_path / "source", dict.fromkeys([*left, *own], "")))) == own
