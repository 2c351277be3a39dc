"""Asking git about a checkout, and lending its history to a mirror."""

import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.base import process
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import remove
from orchestrator.build.freshness.build_scripts import top_level_text

# git refuses a checkout that another user owns, as in most containers, because its settings can run programs.
# We are about to run its build scripts anyway.
TRUST_EVERY_CHECKOUT = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
# A hook's caller sets these, and they would turn every command on the caller's repository.
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_VERSION_FROM_GIT = re.compile(
    r"setuptools[-_](scm|git[-_]versioning)|use_scm_version|(hatch|flit)[-_](vcs|scm)|vcs[-_]versioning|versioneer"
    r"""|versioningit|dunamai|dynamic[-_]versioning|source\s*=\s*["'](scm|vcs)|pbr\s*=\s*True|pbr\.build"""
    r"|(git|GIT_EXECUTABLE)\W{1,6}describe"
)


def run_git(folder: Path, *arguments: str | Path, stdin: str = "") -> str:
    """Return what git prints. Raise SplitBuildError, with git's own message, if it fails or is absent."""
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
    command: list[str | Path] = ["git", "--no-optional-locks", "-c", "safe.directory=*", "-C", folder, *arguments]
    return process.capture(command, env=env, stdin=os.fsencode(stdin))


def git(folder: Path, *arguments: str | Path) -> str | None:
    """Return what git prints, or None for a question that has no answer here."""
    try:
        return run_git(folder, *arguments)
    except SplitBuildError:
        return None


def commit_time(source: Path) -> int | None:
    """Return the time of the checked-out commit, in seconds, or None if git tracks nothing of `source`."""
    if not is_in_checkout(source) or not git(source, "ls-tree", "--name-only", "HEAD"):
        return None
    return int(run_git(source, "log", "-1", "--no-show-signature", "--format=%ct"))


def is_in_checkout(folder: Path) -> bool:
    return any(os.path.lexists(place / ".git") for place in (folder, *folder.parents))


def asks_git_for_version(source: Path) -> bool:
    return _VERSION_FROM_GIT.search(top_level_text(source)) is not None


@dataclass(frozen=True)
class History:
    """All that setuptools-scm and its kin learn from a checkout."""

    top: Path
    subfolder: str
    """Where the source lies in the repository."""
    commit: str
    branch: str
    """A full name such as refs/heads/main, or HEAD when none is checked out."""
    description: str
    edited: tuple[str, ...]
    """Tracked files that differ from the commit."""

    @classmethod
    def of(cls, source: Path) -> "History | None":
        """Return None if git tracks nothing of `source`, as in an unpacked source package."""
        place = git(source, "rev-parse", "--show-toplevel", "--show-prefix", "HEAD", "--symbolic-full-name", "HEAD")
        if place is None or not run_git(source, "ls-tree", "--name-only", "HEAD"):
            return None
        top, subfolder, commit, branch = place.split("\n")[:4]
        nearest_tag = run_git(source, "describe", "--tags", "--long", "--always")
        # A tool may be set to pass over the nearest tag for another.
        tags = run_git(source, "tag", "--merged", "HEAD")
        status = run_git(Path(top), "status", "--porcelain", "-z", "--untracked-files=no", "--no-renames")
        edited = tuple(line[len("XY ") :] for line in status.split("\0") if line)
        return cls(Path(top), subfolder, commit, branch, nearest_tag + tags, edited)

    @property
    def version_inputs(self) -> tuple[str, ...]:
        # The version of an edited checkout ends with the date.
        date = datetime.now(UTC).date().isoformat() if self.edited else ""
        return self.commit, self.branch, self.description, date

    def lend_to(self, folder: Path) -> None:
        """Make `folder` a repository of its own that answers as the checkout does, and shares its objects.

        `git clone` will not do: it refuses a checkout that another user owns, whatever it is told.
        """
        own = folder / ".git"
        remove(own)
        hash_name = "sha256" if len(self.commit) == 64 else "sha1"
        run_git(folder, "init", "--quiet", "--template=", f"--object-format={hash_name}")
        (own / "objects/info/alternates").write_bytes(os.fsencode(self._git_path("objects")) + b"\n")
        if self._git_path("shallow").exists():
            (own / "shallow").write_bytes(self._git_path("shallow").read_bytes())
        refs = run_git(self.top, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
        (own / "packed-refs").write_bytes(os.fsencode(refs))
        head = self.commit if self.branch == "HEAD" else f"ref: {self.branch}"
        (own / "HEAD").write_bytes(os.fsencode(head) + b"\n")

        staged = run_git(self.top, "ls-files", "-z", "--stage")
        run_git(folder, "update-index", "-z", "--index-info", stdin=staged)
        # A mirror lacks some tracked files, such as the recipe. They must not make it look edited.
        tracked = {line.partition("\t")[2] for line in staged.split("\0") if line}
        unedited = "".join(f"{path}\0" for path in sorted(tracked.difference(self.edited)))
        run_git(folder, "update-index", "-z", "--assume-unchanged", "--stdin", stdin=unedited)

    def _git_path(self, name: str) -> Path:
        return self.top / run_git(self.top, "rev-parse", "--git-path", name).removesuffix("\n")
