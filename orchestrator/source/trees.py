"""Where a phase builds. A tree is a mirror of the source that is kept warm, or the checkout itself."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import msgspec

from orchestrator.inputs.observation import Observation
from orchestrator.inputs.reads import Reads
from orchestrator.source.refresh import Refresh, Roles
from orchestrator.wheels.model import Wheel


@dataclass(frozen=True)
class TreePaths:
    """A tree's place in the cache. The paths never change, because compilers, Ninja and ccache remember them."""

    tree: Path

    def beside(self, suffix: str) -> Path:
        """Return a path that belongs to the tree, and is pruned with it. `suffix` starts with a dot."""
        return self.tree.with_name(self.tree.name + suffix)

    @property
    def build(self) -> Path:
        return self.beside(".build")

    @property
    def prefix(self) -> Path:
        return self.beside(".prefix")

    @property
    def environment(self) -> Path:
        return self.beside(".env")


class Setup(msgspec.Struct, frozen=True):
    """Hashes of all that a build depends on besides the source's files, by what a change costs."""

    toolchain: str = ""
    """The recipe, the variables and the compilers. After a change, nothing that was built can be trusted."""
    settings: str = ""
    """What configuring may look at, such as the version."""
    libraries: str = ""
    """The native libraries that the bindings link."""
    is_watched: bool = False
    """What is seen of a tree's builds is whole only if all of them were watched."""

    def refresh_since(self, earlier: "Setup") -> Refresh:
        if (self.toolchain, self.is_watched) != (earlier.toolchain, earlier.is_watched):
            return Refresh.EVERYTHING
        if self.settings != earlier.settings:
            return Refresh.CONFIGURATION
        return Refresh.SOURCES if self.libraries == earlier.libraries else Refresh.LINKS


class Tree(Protocol):
    path: Path
    """Where commands run."""
    build_folder: Path
    """The folder for `{build}`, outside the tree."""

    @property
    def observation(self) -> Observation | None:
        """What its builds were seen to do since it was clean."""

    def is_built_with(self, setup: Setup) -> bool:
        """Whether anything that the last build left can serve a build with this setup."""

    def clean(self) -> None:
        """Remove what builds added."""

    def distrust(self) -> None:
        """Make the next build start from nothing."""

    def update(self, setup: Setup, roles: Roles, env: Mapping[str, str], at_least: Refresh = Refresh.SOURCES) -> None:
        """Make the tree match the source, with nothing stale in it that a build would reuse."""

    def note_observation(self, seen: Observation) -> None:
        """Take note of what a build was seen to do, before `building` ends."""

    @contextmanager
    def building(self) -> Iterator[None]:
        """Run a build's commands inside this."""
        yield

    def adopt(self, files: Iterable[Path]) -> None:
        """Take note of files that we ourselves have put into the tree for a build."""

    def overlooked_edits(self, env: Mapping[str, str]) -> set[str]:
        """Return the edited files that were left to the build tool, and for which the last build did not run it."""

    def note_results(self, wheel: Wheel, env: Mapping[str, str]) -> Reads:
        """Take note of a build that succeeded, before `building` ends. Return what it read."""

    def source_changed(self) -> bool:
        """Whether the build may have seen other files than those of the snapshot."""

    def holds_other_files(self) -> bool:
        """Whether the build could see files that are not source files, and that no build made."""
