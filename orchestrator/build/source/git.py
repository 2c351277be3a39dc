"""Asking git about a checkout, lending its history to a mirror, and learning what a build asked it."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from orchestrator.base import process
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import remove

# git refuses a checkout that another user owns, as in most containers, because its settings can run programs.
# We are about to run its build scripts anyway.
TRUST_EVERY_CHECKOUT = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
"""A hook's caller sets these, and they would turn every command on the caller's repository."""

# The facts that a build can ask git for, by the names that the user is told.
TRACKED_FILES, COMMIT, STATUS, SUBMODULES = "list of files", "commit", "status", "list of submodules"

_SHARED_FILES = ("refs", "packed-refs", "reftable", "shallow", "info")
_WORKTREES_OWN_FILES = ("HEAD", "index", "sharedindex.*")
# A mirror's copies have their originals' times and sizes. So with these settings, the checkout's index fits them.
_LENT_SETTINGS = b"""
[core]
bare = false
worktree = ..
checkStat = minimal
trustctime = false
fsmonitor = false
untrackedCache = false
"""
_REPLACED_SETTING = re.compile(rb"^[ \t]*(bare|worktree) *=.*", re.M)
_ABOUT_NO_COMMIT = ("version", "config", "check-attr", "check-ignore", "var")
_ABOUT_THE_COMMIT = ("rev-parse", "rev-list", "log", "show", "branch", "tag", "symbolic-ref", "describe")
_ABOUT_PLACES = ("--show-", "--is-", "--git-", "--absolute-git-dir", "--path-format")


def run_git(folder: Path, *arguments: str | Path, stdin: str = "") -> str:
    """Return what git prints. Raise SplitBuildError, with git's own message, if it fails or is absent."""
    env = {name: value for name, value in os.environ.items() if name not in OTHER_REPOSITORY}
    command: list[str | Path] = ["git", "--no-optional-locks", "-c", "safe.directory=*", "-C", folder, *arguments]
    return process.capture(command, env=env, stdin=os.fsencode(stdin))


def git(folder: Path, *arguments: str | Path) -> str | None:
    """Return what git prints, or None for a question that has no answer here."""
    try:
        return run_git(folder, *arguments)
    except SplitBuildError:
        return None


def ls_files(folder: Path, *options: str) -> list[str]:
    return [name for name in run_git(folder, "ls-files", "-z", *options).split("\0") if name]


def is_in_checkout(folder: Path) -> bool:
    return any(os.path.lexists(place / ".git") for place in (folder, *folder.parents))


@dataclass(frozen=True)
class History:
    """The repository that tracks a source. git is asked only what is needed, because a run may build nothing."""

    top: Path

    @classmethod
    def of(cls, source: Path) -> "History | None":
        """Return None if git tracks nothing of `source`, as in an unpacked source package."""
        top = git(source, "rev-parse", "--show-toplevel") if is_in_checkout(source) else None
        if top is None:
            return None
        history = cls(Path(top.removesuffix("\n")))
        return history if history.top == source or git(source, "ls-files") else None

    @cached_property
    def commit(self) -> list[str | None]:
        """The commit, its branch, and its tags. A tool may be set to pass over the nearest tag for another."""
        place = git(self.top, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        return [place, git(self.top, "for-each-ref", "--merged", "HEAD", "refs/tags")]

    @cached_property
    def is_edited(self) -> bool:
        return bool(_edited_files(self.top))

    @property
    def status(self) -> str:
        """The version of an edited checkout ends with the date."""
        return datetime.now(UTC).date().isoformat() if self.is_edited else ""

    @property
    def commit_time(self) -> int | None:
        """In seconds."""
        seconds = git(self.top, "log", "-1", "--no-show-signature", "--format=%ct")
        return int(seconds) if seconds else None


def _edited_files(top: Path) -> set[str]:
    status = git(top, "status", "--porcelain", "-z", "--untracked-files=no", "--no-renames") or ""
    return {line[len("XY ") :] for line in status.split("\0") if line}


def lend_repository(checkout: Path, copy: Path) -> None:
    """Make `copy` a repository of its own that answers as the checkout does, and shares its objects.

    `git clone` will not do: it refuses a checkout that another user owns, and forgets what is staged.
    """
    places = git(checkout, "rev-parse", "--absolute-git-dir", "--git-common-dir")
    if places is None:
        return
    own, shared = (checkout / line for line in places.split("\n")[:2])
    lent = copy / ".git"
    remove(lent)
    (lent / "objects/info").mkdir(parents=True)
    (lent / "objects/info/alternates").write_bytes(os.fsencode(shared / "objects") + b"\n")
    for folder, patterns in ((shared, _SHARED_FILES), (own, _WORKTREES_OWN_FILES)):
        for original in (path for pattern in patterns for path in folder.glob(pattern)):
            (shutil.copytree if original.is_dir() else shutil.copy2)(original, lent / original.name)
    (lent / "config").write_bytes(_REPLACED_SETTING.sub(b"", (shared / "config").read_bytes()) + _LENT_SETTINGS)
    # A mirror may lack some tracked files. They must not make it look edited.
    if absent := set((git(copy, "ls-files", "-z", "--deleted") or "").split("\0")) - {""}:
        unedited = "".join(f"{path}\0" for path in sorted(absent - _edited_files(checkout)))
        run_git(copy, "update-index", "-z", "--assume-unchanged", "--stdin", stdin=unedited)


def facts_asked(log: Path, top: Path) -> set[str]:
    """Return what a build asked the repositories under `top`.

    `log` is the file that GIT_TRACE2_EVENT named. It is removed, because a command may hold a password.
    """
    # There, no script of ours keeps git's log on.
    facts = {COMMIT, STATUS, TRACKED_FILES} if sys.platform == "win32" else set()
    questions = list(_questions(log))
    remove(log)
    for (words, repository), (next_words, _) in zip(questions, [*questions[1:], ([], top)], strict=False):
        # Wherever setuptools-scm is installed, it asks these two in turn, only to learn whether there is a commit.
        is_a_probe = words == ["rev-parse", "HEAD"] and next_words == ["rev-parse", "--show-prefix"]
        if repository == top and not is_a_probe:
            facts.update(_facts_in(words))
        elif repository != top and repository.is_relative_to(top):
            facts.add(SUBMODULES)
    return facts


def _questions(log: Path) -> Iterator[tuple[list[str], Path]]:
    """Yield each command that found a repository, from its verb on, with that repository's top folder."""
    commands: dict[str, list[str]] = {}
    repositories: dict[str, str] = {}
    for line in log.read_text("utf-8", "surrogateescape").splitlines() if log.exists() else ():
        try:
            event = json.loads(line)
        except ValueError:
            continue  # a git that was killed
        if event["event"] == "start":
            commands[event["sid"]] = event["argv"]
        elif event["event"] == "def_repo":
            repositories.setdefault(event["sid"], event.get("worktree", ""))
        elif event["event"] == "cmd_name" and event["name"] in (words := commands.get(event["sid"], [])):
            commands[event["sid"]] = words[words.index(event["name"]) :]
    return ((words, Path(repositories[session])) for session, words in commands.items() if session in repositories)


def _facts_in(words: Sequence[str]) -> list[str]:
    verb, *arguments = words
    if verb in _ABOUT_NO_COMMIT or (verb == "rev-parse" and all(word.startswith(_ABOUT_PLACES) for word in arguments)):
        return []
    if verb == "ls-files" or (verb == "archive" and "--prefix" in arguments):
        return [TRACKED_FILES]
    if verb.startswith("submodule") or verb.endswith("git-submodule"):
        return [SUBMODULES]
    asks_for_edits = any(word.startswith(("--dirty", "--broken")) for word in arguments)
    return [COMMIT] if verb in _ABOUT_THE_COMMIT and not asks_for_edits else [COMMIT, STATUS]
