"""The choice between building in mirrors and building in the checkout, made once for a run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from orchestrator.system.progress import Progress
from orchestrator.toolchain.checkout import Checkout
from orchestrator.toolchain.git import TRUST_EVERY_CHECKOUT, History
from orchestrator.toolchain.mirror import Mirror
from orchestrator.toolchain.sources import Snapshot
from orchestrator.toolchain.trees import Tree, TreePaths


class Workspace(Protocol):
    variables: ClassVar[dict[str, str]]
    """What a build there needs in its environment, with placeholders."""

    def tree(self, paths: TreePaths) -> Tree:
        """Open a tree. The caller holds its lock."""

    def lock_places(self, paths: TreePaths) -> list[Path]:
        """Return the paths whose locks guard a tree, in the order in which to take them."""

    def can_use_result_from(self, checkout: str | None) -> bool:
        """`checkout` is where a cached wheel was built, if that was among files that are not source."""


@dataclass(frozen=True)
class Mirrors(Workspace):
    # The cache may lie inside some repository, which is not the project's.
    variables: ClassVar[dict[str, str]] = {"GIT_CEILING_DIRECTORIES": "{trees}"}

    source: Path
    snapshot: Snapshot
    history: History | None

    def tree(self, paths: TreePaths) -> Mirror:
        return Mirror(paths, self.source, self.snapshot, self.history)

    def lock_places(self, paths: TreePaths) -> list[Path]:
        return [paths.tree]

    def can_use_result_from(self, checkout: str | None) -> bool:
        return checkout is None


@dataclass(frozen=True)
class InPlace(Workspace):
    variables: ClassVar[dict[str, str]] = TRUST_EVERY_CHECKOUT

    source: Path
    state_path: Path
    snapshot: Snapshot
    read_snapshot: Callable[[], Snapshot]
    progress: Progress

    def tree(self, paths: TreePaths) -> Checkout:
        return Checkout(paths, self.source, self.state_path, self.snapshot, self.read_snapshot, self.progress)

    def lock_places(self, paths: TreePaths) -> list[Path]:
        return [self.state_path, paths.tree]

    def can_use_result_from(self, checkout: str | None) -> bool:
        return checkout in (None, str(self.source))
