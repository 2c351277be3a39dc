"""What a whole build's copy has of the repository, and of git."""

import os

import pytest
from kit import commit, git, write

from orchestrator.base.errors import InputError
from orchestrator.build.source.git import COMMIT, STATUS, SUBMODULES, TRACKED_FILES, facts_asked
from orchestrator.build.source.mirror import Mirror, Original
from orchestrator.build.source.repository import list_repository
from orchestrator.build.source.snapshot import Selection, take_snapshot
from orchestrator.build.source.trees import Roles, Setup, TreePaths
from orchestrator.recipe.globs import matcher

pytestmark = pytest.mark.quick


def copy_of(source, top, exclude=(), include=()):
    listing = list_repository(source, top, Selection(matcher(exclude), include))
    snapshot = take_snapshot(source, listing, top.with_name("hashes.json"))
    mirror = Mirror(TreePaths(top.with_name("tree")), Original(source, top, snapshot, listing.empty_folders))
    mirror.clean()
    mirror.update(Setup(), Roles(matcher(()), matcher(())))
    return mirror.top


def files_in(folder):
    return {
        str(path.relative_to(folder)) for path in folder.rglob("*") if ".git" not in path.parts and not path.is_dir()
    }


def test_all_is_copied_but_environments_exclusions_and_the_sources_own_build_folders(tmp_path):
    tracked = ["python/setup.py", "python/build/lib/tracked.py", "core/Makefile"]
    top = write(tmp_path / "top", dict.fromkeys(tracked, ""))
    commit(top)
    kept = ["python/de.mo", "build/libcore.a", "python/out/wanted.a", "python/tools/build/lib/a.py"]
    left = ["python/out/CMakeCache.txt", "python/out/a.o", "python/build/lib/a.py", "python/a.egg-info/PKG-INFO"]
    left += [
        ".venv/pyvenv.cfg",
        ".venv/a",
        "data/a",
        "core/__pycache__/a.pyc",
        "build/CMakeCache.txt",
        "build/Makefile",
    ]
    write(top, dict.fromkeys([*kept, *left], ""))
    (top / "empty").mkdir()
    os.mkfifo(top / "pipe")
    copy = copy_of(top / "python", top, exclude=["/../data/"], include=["wanted.a"])
    assert files_in(copy) == {*tracked, *kept}
    assert (copy / "empty").is_dir()


def test_no_link_leads_from_the_copy_into_the_checkout(tmp_path):
    top = write(tmp_path / "top", {"a/file": "in"})
    write(tmp_path, {"outside/file": "out"})
    links = {
        "absolute": top / "a",
        "chain": "absolute",
        "around": "../top/a",
        "outer": "../outside",
        "later": "built",
        "up": "..",
    }
    for name, target in links.items():
        (top / name).symlink_to(target)
    copy = copy_of(top, top)
    targets = {path.name: os.readlink(path) for path in copy.iterdir() if path.is_symlink()}
    assert targets == {"absolute": "a", "chain": "absolute", "around": "a", "later": "built"}
    assert (copy / "outer/file").read_text() == "out"


def test_too_much_is_refused_with_the_largest_folders(tmp_path):
    top = write(tmp_path / "top", {"python/setup.py": "", "data/deep/set.bin": ""})
    os.truncate(top / "data/deep/set.bin", 6 * 10**9)
    with pytest.raises(InputError, match=r"/\.\./data/: 6,000 MB") as refusal:
        copy_of(top / "python", top)
    assert "project.exclude" in refusal.value.hint
    assert files_in(copy_of(top / "python", top, exclude=["/../data/"])) == {"python/setup.py"}


@pytest.mark.parametrize("is_worktree", [False, True])
def test_git_answers_in_the_copy_as_in_the_checkout_and_changes_nothing_there(tmp_path, is_worktree):
    commit(write(tmp_path / "library", {"a.c": ""}), "v7")
    top = write(tmp_path / "top", {"a": "1", "excluded": "", "deleted": ""})
    commit(top)
    git(top, "submodule", "add", tmp_path / "library", "vendor")
    commit(top, "v1.0")
    if is_worktree:
        git(top, "worktree", "add", tmp_path / "other")
        top = tmp_path / "other"
        git(top, "submodule", "update", "--init")
    questions = [
        "describe --tags --dirty",
        "diff-index --name-only HEAD",
        "submodule status",
        "-C vendor describe --tags",
    ]
    questions += ["ls-files", "branch --show-current", "status --porcelain"]
    for edits in ({}, {"a": "22", "staged": ""}):
        write(top, edits)
        if edits:
            git(top, "add", "staged")
            (top / "deleted").unlink()
        answers = [git(top, *question.split()) for question in questions]
        copy = copy_of(top, top, exclude=["excluded"])
        assert [git(copy, *question.split()) for question in questions] == answers
        commit(copy, f"made-by-the-build-{len(edits)}")
        assert [git(top, *question.split()) for question in questions] == answers


@pytest.mark.parametrize(
    ("commands", "facts"),
    [
        (["--version", "rev-parse --show-toplevel"], set()),
        (["rev-parse HEAD", "rev-parse --show-prefix", "ls-files"], {TRACKED_FILES}),
        (["rev-parse HEAD", "ls-files"], {COMMIT, TRACKED_FILES}),
        (["-c a.b=c describe --always"], {COMMIT}),
        (["describe --always --dirty"], {COMMIT, STATUS, SUBMODULES}),
        (["count-objects"], {COMMIT, STATUS}),
        (["-C inner log -1"], {SUBMODULES}),
        (["-C ../elsewhere log -1"], set()),
    ],
)
def test_what_a_build_asked_git(tmp_path, commands, facts):
    for folder in ("top/inner", "top", "elsewhere"):
        commit(write(tmp_path / folder, {"a": ""}))
    for command in commands:
        git(tmp_path / "top", *command.split(), env={"GIT_TRACE2_EVENT": str(tmp_path / "log")})
    assert facts_asked(tmp_path / "log", tmp_path / "top") == facts
