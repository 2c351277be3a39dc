"""One source tree with its recipe, cache and settings, for the length of a run."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.files import is_partial, local_folder
from orchestrator.base.progress import Progress
from orchestrator.build.source.checkout import ASIDE, Checkout, own_files
from orchestrator.build.source.git import COMMIT, STATUS, SUBMODULES, History, git
from orchestrator.build.source.mirror import Mirror, Original
from orchestrator.build.source.repository import list_repository, repository_top
from orchestrator.build.source.snapshot import Listing, Selection, Snapshot, list_declared, take_snapshot
from orchestrator.build.source.trees import Tree, TreePaths
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.names import is_variants_file
from orchestrator.formats.wheels.packages import identifier
from orchestrator.host.cache import OWN_FOLDERS, STORE_FOLDER, Remote, Store, project_folder, run_scratch
from orchestrator.payload.compiler.settings import CallRecord
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.loading import LoadedRecipe, pyproject_without_recipe
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.version import DeclaredVersion, version_file

# What runs write beside the wheels, perhaps in another --out than today's.
_OUR_REPORTS = ("nightly-manifest.json", "nightly-summary.md")
# A wheel is a zip file, whose dates start in 1980, in any time zone.
_FIRST_ZIP_DATE = 315_619_200


@dataclass(frozen=True)
class Settings:
    cache_dir: Path
    cache_url: str | None = None
    indexes: Sequence[Path] = ()
    """Folders that this run publishes to. They are never inputs."""
    in_place: bool = False
    force: bool = False
    out: Path | None = None


@dataclass(frozen=True)
class SourceProject:
    source: Path
    recipe: Recipe
    recipe_path: Path | None
    """None for a project without a recipe."""
    settings: Settings
    store: Store
    scratch: Path
    progress: Progress
    compiler_calls: dict[tuple[str, str], list[CallRecord]] = field(default_factory=dict)
    """Those of this run's whole builds, by variant and Python."""
    said_untraced: list[str] = field(default_factory=list)
    """Why this run's builds cannot be traced, once the user has been told."""

    @cached_property
    def folder(self) -> Path:
        """Holds its trees and logs."""
        return project_folder(self.settings.cache_dir, self.recipe.project.name, self.source)

    @cached_property
    def snapshot(self) -> Snapshot:
        return self._snapshot_of(self._listing)

    @property
    def is_whole(self) -> bool:
        return self.recipe.build.mode == "whole"

    @cached_property
    def top(self) -> Path:
        """The folder that a mirror stands for. A project may look above itself for its history, or for its library."""
        return repository_top(self.source, self.history)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """The snapshot, as keys hold it."""
        fingerprints = {path: file.fingerprint for path, file in self.snapshot.items()}
        holds_recipe = self.recipe_path and self.recipe_path.resolve() == self.source / "pyproject.toml"
        if holds_recipe and "pyproject.toml" in fingerprints:
            # The recipe counts table by table, so that an edit of how to cut compiles nothing.
            fingerprints["pyproject.toml"] = f"file:{records.digest(pyproject_without_recipe(self.source))}"
        return fingerprints

    @cached_property
    def source_date(self) -> int:
        """When the source was last changed, in seconds. For a checkout or a source package, all machines agree."""
        # setuptools-scm dates the version of an edited checkout by this too.
        committed = self.history.commit_time if self.history and not self.history.is_edited else None
        times = (status.st_mtime for status in self._listing.files.values())
        return max(committed or int(max(times, default=0)), _FIRST_ZIP_DATE)

    @cached_property
    def source_id(self) -> str:
        """A hash of the source that every clone of it has. What git ignores differs from machine to machine."""
        ignored = ""
        if self.is_whole and self.history:
            options = ["--others", "--ignored", "--exclude-standard", "--directory"]
            ignored = git(self.source, "ls-files", "-z", *options, "--", self.top) or ""
        skipped = tuple(f"{path.rstrip('/')}/" for path in ignored.split("\0") if path)
        files = [(path, file.content) for path, file in self.snapshot.items() if not f"{path}/".startswith(skipped)]
        return records.digest(files)[:16]

    def recipe_for(self, name: str) -> Recipe:
        """Return the recipe for a wheel that the project's own build made. Without one, only that knows the name."""
        if self.recipe_path:
            return self.recipe
        return msgspec.structs.replace(self.recipe, project=msgspec.structs.replace(self.recipe.project, name=name))

    @cached_property
    def declared_version(self) -> DeclaredVersion | None:
        return version_file(self.recipe, self.source)

    @cached_property
    def history(self) -> History | None:
        return History.of(self.source)

    def git_fact(self, fact: str, is_ignored: Callable[[str], bool]) -> str:
        """Return a hash of something that a build can ask git for. Ignored files may come and go unnoticed."""
        history = self.history
        if history is None:
            return ""
        if fact in (COMMIT, STATUS):
            return records.digest(history.commit if fact == COMMIT else history.status)
        if fact == SUBMODULES:
            return records.digest(git(history.top, "submodule", "status", "--recursive"))
        tracked = (git(self.source, "ls-files", "-z") or "").split("\0")
        return records.digest([path for path in tracked if not is_ignored(path)])

    def size_of(self, path: str) -> int:
        return self.snapshot[path].size

    def tree(self, paths: TreePaths) -> Tree:
        """Open the place where a phase builds. The caller holds its locks."""
        if not self.settings.in_place:
            return self.mirror(paths)
        state, snapshot = self._checkout_state, self.snapshot
        return Checkout(
            paths, self.source, self.top, state, snapshot, lambda: self._snapshot_of(self._list()), self.progress
        )

    def mirror(self, paths: TreePaths) -> Mirror:
        return Mirror(paths, Original(self.source, self.top, self.snapshot, self._listing.empty_folders))

    def lock_places(self, paths: TreePaths) -> list[Path]:
        """Return the paths whose locks guard a tree, in the order in which to take them."""
        return [self._checkout_state, paths.tree] if self.settings.in_place else [paths.tree]

    @property
    def _checkout_state(self) -> Path:
        return self.folder / "in-place.json"

    @cached_property
    def _listing(self) -> Listing:
        return self._list()

    def _snapshot_of(self, listing: Listing) -> Snapshot:
        return take_snapshot(self.source, listing, self.folder / "hashes.json")

    def _list(self) -> Listing:
        settings, project = self.settings, self.recipe.project
        # Not all of --cache-dir or --out, which may be folders that hold source files too.
        ours = [*(settings.cache_dir / name for name in OWN_FOLDERS), *settings.indexes, self.source / ASIDE]
        if debug_folder := self.recipe.split.debug_symbols:
            ours.append(Path(debug_folder, ".build-id"))
        if shared_cache := local_folder(settings.cache_url) if settings.cache_url else None:
            ours.append(shared_cache / STORE_FOLDER)
        if self.recipe_path and self.recipe_path.name != "pyproject.toml" and not self.is_whole:
            ours.append(self.recipe_path)
        others = [path.resolve() for path in ours if not self.source.is_relative_to(path.resolve())]
        near = [path for path in others if path.anchor == self.source.anchor]
        our_prefixes = tuple(f"{Path(os.path.relpath(path, self.source)).as_posix()}/" for path in near)
        built_in_place = own_files(self.source, self._checkout_state)
        is_listed = matcher(project.exclude)

        def is_excluded(path: str) -> bool:
            if path in built_in_place or f"{path}/".startswith(our_prefixes) or is_listed(path):
                return True
            return path.endswith(_OUR_REPORTS) or is_partial(path) or self._is_own_wheel(path)

        selection = Selection(is_excluded, project.include)
        if self.is_whole:
            return list_repository(self.source, self.top, selection)
        return list_declared(self.source, selection, self.progress)

    def _is_own_wheel(self, path: str) -> bool:
        if not path.endswith(".whl") and not is_variants_file(path):
            return False
        if not self.recipe_path and self._is_where_wheels_go(Path(os.path.normpath(self.source / path))):
            return True
        names = filter(None, (self.recipe.project.name, self.recipe.native.name, self.recipe.split.bindings_name))
        distribution = base_name(path).lower().partition("-")[0]
        return any(identifier(name) in distribution for name in names)

    def _is_where_wheels_go(self, wheel: Path) -> bool:
        """Without a recipe, the name of the project's own wheels may not be known yet."""
        out = self.settings.out.resolve() if self.settings.out else None
        return wheel.parent in (out, self.source / "dist")


@contextmanager
def open_project(source: Path, loaded: LoadedRecipe, settings: Settings, progress: Progress) -> Iterator[SourceProject]:
    remote = Remote(settings.cache_url, progress) if settings.cache_url else None
    with run_scratch(settings.cache_dir) as scratch:
        store = Store(settings.cache_dir, scratch, remote)
        recipe_path = None if loaded.is_default else loaded.path
        project = SourceProject(source.resolve(), loaded.recipe, recipe_path, settings, store, scratch, progress)
        # It gets copies of the source's private files, and of git's settings.
        project.folder.mkdir(exist_ok=True)
        project.folder.chmod(0o700)
        yield project
