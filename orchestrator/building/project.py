"""One source tree with its recipe, cache and settings, for the length of a run."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import Timeout

from orchestrator.binaries.names import base_name
from orchestrator.cache.folder import project_folder, run_scratch, tree_lock
from orchestrator.cache.remote import Remote
from orchestrator.cache.store import Store
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.loading import LoadedRecipe
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.version import version_file
from orchestrator.system import records
from orchestrator.system.process import Log
from orchestrator.system.progress import Progress
from orchestrator.toolchain.sources import Snapshot, git, take_snapshot
from orchestrator.toolchain.trees import State
from orchestrator.wheels.packages import identifier

# What earlier runs wrote, perhaps to another --out.
_OUTPUT_SUFFIXES = (".partial", "nightly-manifest.json", "nightly-summary.md")
_ASKS_GIT = re.compile(r"setuptools[-_]scm|hatch-vcs|versioneer|versioningit|dunamai|dynamic-versioning")


@dataclass(frozen=True)
class Settings:
    cache_dir: Path
    cache_url: str | None = None
    outputs: Sequence[Path] = ()
    """Folders that this run writes to. They are never inputs."""
    in_place: bool = False
    force: bool = False


@dataclass(frozen=True)
class Project:
    source: Path
    recipe: Recipe
    recipe_path: Path
    settings: Settings
    store: Store
    scratch: Path
    progress: Progress

    @cached_property
    def folder(self) -> Path:
        return project_folder(self.settings.cache_dir, self.recipe.project.name, self.source)

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.read_snapshot()

    @cached_property
    def declared_version(self) -> tuple[str, str] | None:
        return version_file(self.recipe, self.source)

    @cached_property
    def git_description(self) -> str | None:
        """Only for projects whose build asks git for its version."""
        scripts = (self.source / name for name in ("pyproject.toml", "setup.py"))
        if any(path.is_file() and _ASKS_GIT.search(path.read_text("utf-8", "replace")) for path in scripts):
            return git(self.source, "describe", "--tags", "--long", "--always")
        return None

    @property
    def checkout_state(self) -> Path:
        return self.folder / "in-place.json"

    def read_snapshot(self) -> Snapshot:
        outside = [self.settings.cache_dir, *self.settings.outputs]
        outside += [] if self.recipe_path.name == "pyproject.toml" else [self.recipe_path]
        real = (path.resolve() for path in outside)
        names = [path.relative_to(self.source).as_posix() for path in real if path.is_relative_to(self.source)]
        names += (records.load(self.checkout_state, State) or State()).added
        prefixes = tuple(f"{name.rstrip('/')}/" for name in names)
        listed = matcher(self.recipe.project.exclude)

        ours = [identifier(name) for name in (self.recipe.project.name, self.recipe.native.name) if name]

        def excluded(path: str) -> bool:
            if path.endswith(".whl") and any(name in base_name(path).lower().partition("-")[0] for name in ours):
                return True
            return f"{path}/".startswith(prefixes) or path.endswith(_OUTPUT_SUFFIXES) or listed(path)

        return take_snapshot(self.source, excluded, self.folder / "hashes.json")

    def tree_path(self, variant: str, name: str) -> Path:
        return self.folder / variant / name

    def log(self, variant: str, step: str) -> Log:
        return Log.start(self.folder / variant / "logs" / f"{step}.log", self.progress)

    @contextmanager
    def locked(self, tree: Path) -> Iterator[None]:
        lock = tree_lock(self.checkout_state if self.settings.in_place else tree)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            self.progress.say(f"waiting for another build in {tree}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


@contextmanager
def open_project(source: Path, loaded: LoadedRecipe, settings: Settings, progress: Progress) -> Iterator[Project]:
    remote = Remote(settings.cache_url, progress) if settings.cache_url else None
    with run_scratch(settings.cache_dir) as scratch:
        store = Store(settings.cache_dir, scratch, remote)
        yield Project(source.resolve(), loaded.recipe, loaded.path, settings, store, scratch, progress)
