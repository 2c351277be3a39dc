"""One job, with the interpreter, the cores and the tree that it gets."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import msgspec
from filelock import Timeout

from orchestrator.building.plan import Job
from orchestrator.building.project import Project
from orchestrator.cache.folder import tree_lock
from orchestrator.recipe.variants import OURSELVES, Setting
from orchestrator.toolchain.interpreters import Interpreter
from orchestrator.toolchain.surroundings import Surroundings, Surveyor
from orchestrator.toolchain.trees import TreePaths


class Provenance(msgspec.Struct, frozen=True):
    """What a result depends on that its key cannot say, because only its build could tell."""

    surroundings: Surroundings
    checkout: str | None = None
    """Where it was built, if that was in a checkout that held more than the source."""


@dataclass(frozen=True)
class Task:
    project: Project
    job: Job
    interpreter: Interpreter
    cores: int
    purpose: str = ""
    """A prefix for the tree's name, for work that must not disturb the real build."""

    @property
    def name(self) -> str:
        phase = "native" if self.job.phase == "native" else f"python-{self.interpreter.tag}"
        return self.purpose + phase

    @property
    def paths(self) -> TreePaths:
        return TreePaths(self.project.folder / self.job.variant / self.name)

    @property
    def surveyor(self) -> Surveyor:
        return Surveyor(self.job.env, self.paths.beside(".system-hashes.json"))

    def for_purpose(self, purpose: str, variables: Mapping[str, str] | None = None) -> "Task":
        """Return this task with a tree of its own, and with variables that win over the recipe's."""
        settings = {name: Setting(value, OURSELVES) for name, value in (variables or {}).items()}
        return replace(self, purpose=purpose, job=replace(self.job, settings={**self.job.settings, **settings}))

    def title(self, step: str) -> str:
        details = []
        if self.project.recipe.variants:
            details.append(self.job.variant)
        if self.job.phase == "python":
            details.append(self.interpreter.tag)
        return f"{step} ({', '.join(details)})" if details else step

    def objections_to(self, provenance: Provenance) -> list[str]:
        """Return why an earlier result with the right key cannot be reused. Empty if it can."""
        if not self.project.workspace.can_use_result_from(provenance.checkout):
            return ["the cached wheel was built in place, among files that are not source"]
        return self.surveyor.changes_in(provenance.surroundings)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the locks of the task's tree. `cache prune` leaves it alone meanwhile."""
        with ExitStack() as held:
            for place in self.project.workspace.lock_places(self.paths):
                lock = tree_lock(place)
                try:
                    held.enter_context(lock.acquire(timeout=0))
                except Timeout:
                    self.project.progress.say(f"waiting for another build in {self.paths.tree}")
                    held.enter_context(lock.acquire())
            yield
