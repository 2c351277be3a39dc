"""What a job works on: one row of the plan, with the interpreter, the cores and the tree that it gets."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from filelock import Timeout

from orchestrator.base.process import Log
from orchestrator.build.freshness.build_scripts import top_level_text
from orchestrator.build.freshness.freshness import FreshnessJudge
from orchestrator.build.freshness.system_state import SystemProbe
from orchestrator.build.planning.plan import GIT_LOG, JobSpec
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.source.git import COMMIT, STATUS
from orchestrator.build.source.trees import TreePaths
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.host.cache import tree_lock
from orchestrator.host.interpreters import Interpreter
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.variants import OURSELVES, Setting

Packaging = Layout | Literal["whole"]
"""What a release is made of: pairs in one layout, or whole wheels."""


@dataclass(frozen=True)
class Task:
    project: SourceProject
    spec: JobSpec
    interpreter: Interpreter
    cores: int
    purpose: str = ""
    """A prefix for the tree's name, for work that must not disturb the real build."""
    has_siblings: bool = False
    """Whether the run builds for other Pythons too."""
    builds_apart: bool = False
    """Whether a plain build has a tree of its own. Otherwise all Pythons take turns at one path."""

    @property
    def name(self) -> str:
        phase = "native" if self.spec.phase == "native" else f"python-{self.interpreter.tag}"
        return self.purpose + phase

    @property
    def is_plain(self) -> bool:
        """Whether it builds an ordinary wheel from a clean tree, of which nothing is kept but the objects."""
        return self.project.is_whole and not self.purpose

    @property
    def extracts(self) -> bool:
        """Whether its links are kept, so that static libraries can be taken out of its modules."""
        return self.project.recipe.split.extracts(self.has_siblings) and self.is_plain and sys.platform == "linux"

    @cached_property
    def paths(self) -> TreePaths:
        project = self.project
        if not self.is_plain:
            return TreePaths(project.folder / self.spec.variant / self.name)
        # Versioneer and setuptools-scm can take a version from the name of an unpacked archive.
        name = project.top.name if "parentdir" in top_level_text(project.source) and not project.history else "source"
        # In a folder of its own, so that a relative path from the build folder to the source names no Python.
        owner = self.name if self.builds_apart else "python"
        return TreePaths(project.folder / f"{self.spec.variant}.{owner}" / name)

    @property
    def logs(self) -> Path:
        return self.project.folder / self.spec.variant / "logs"

    @property
    def judge(self) -> FreshnessJudge:
        project = self.project
        system = SystemProbe(self.spec.env, self.paths.beside(".system-hashes.json"), self.git_fact)
        checkout = str(project.source) if project.settings.in_place else None
        return FreshnessJudge(project.recipe, project.fingerprints, project.size_of, system, checkout)

    def git_fact(self, fact: str) -> str:
        """Return a hash of something that a build can ask git for, as far as it counts for this phase."""
        project = self.project.recipe.project
        if self.spec.phase == "python":
            return self.project.git_fact(fact, matcher(()))
        if fact in (COMMIT, STATUS) and not (project.version_in_libraries and project.commit_in_libraries):
            return ""
        return self.project.git_fact(fact, matcher(project.python_only))

    def for_purpose(self, purpose: str, variables: Mapping[str, str] | None = None) -> "Task":
        """Return this task with a tree of its own, and with variables that win over the recipe's."""
        settings = {name: Setting(value, OURSELVES) for name, value in (variables or {}).items()}
        spec = replace(
            self.spec, settings={**self.spec.settings, **settings}, defaults={**self.spec.defaults, **GIT_LOG}
        )
        return replace(self, purpose=purpose, spec=spec)

    def title(self, step: str) -> str:
        details = []
        if self.project.recipe.variants:
            details.append(self.spec.variant)
        if self.spec.phase == "python":
            details.append(self.interpreter.tag)
        return f"{step} ({', '.join(details)})" if details else step

    def log(self, name: str) -> Log:
        return Log.start(self.logs / f"{name}.log", self.project.progress)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the locks of the task's tree. `cache prune` leaves it alone meanwhile."""
        with ExitStack() as held:
            for place in self.project.lock_places(self.paths):
                lock = tree_lock(place)
                try:
                    held.enter_context(lock.acquire(timeout=0))
                except Timeout:
                    self.project.progress.say(f"waiting for another build in {self.paths.tree}")
                    held.enter_context(lock.acquire())
            yield


@dataclass(frozen=True)
class VariantTasks:
    variant: str
    native: Task | None
    """None when the recipe builds whole wheels and cuts them."""
    pythons: list[Task]
    kept: Packaging | None = None
    """What its earlier nightlies were, if `auto` is not to choose."""

    @property
    def first(self) -> Task:
        """The task under which the native wheel is made. Where whole wheels are cut, it has none of its own."""
        return self.native or self.pythons[0]

    def native_only(self) -> "VariantTasks":
        """Cutting needs one whole wheel, even for the native wheel alone. `auto` needs them all, to choose."""
        if self.native:
            return replace(self, pythons=[])
        return self if self.first.project.recipe.split.relocate == "auto" else replace(self, pythons=self.pythons[:1])
