"""The one judge of whether an earlier result is still what a build would give.

A result is current if two things hold. Its `Inputs`, which are known before a build, are the same. And its `Evidence`,
which only the build could tell, still describes this source and this machine.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import msgspec

from orchestrator.binaries.names import base_name
from orchestrator.inputs.key import ABSENT, Inputs, summary_of
from orchestrator.inputs.system_state import SystemProbe, SystemState
from orchestrator.inputs.system_use import libraries_to_bundle
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_header


class ListedReads(msgspec.Struct, frozen=True):
    """What a native build made of the files that the recipe lists as python-only."""

    listed: list[str] = []
    """Those that count as native inputs all the same."""
    header_names: set[str] = set()
    """The names of all headers that it read. A new listed file with such a name may hide one."""
    namesakes: set[str] = set()
    """The listed files that had such names then."""


class Evidence(msgspec.Struct, frozen=True):
    """What one build turned out to use. It is stored with the result."""

    system: SystemState = msgspec.field(name="surroundings", default_factory=SystemState)
    checkout: str | None = None
    """Where it was built, if that was in a checkout that held more than the source."""
    reads: ListedReads = msgspec.field(default_factory=ListedReads)


@dataclass(frozen=True)
class Changes:
    """How the present differs from what a result was built from. False if the result is current."""

    inputs: Inputs
    """The present ones, with the listed files that the build read."""
    reasons: list[str]
    edited: set[str] | None = None
    """The source files that differ, if nothing else does. Only then may a caller do less than a full build."""

    def __bool__(self) -> bool:
        return bool(self.reasons)

    def __str__(self) -> str:
        return summary_of(self.reasons)


@dataclass(frozen=True)
class FreshnessJudge:
    """Answers for one phase, on this machine and for the source as it is now."""

    recipe: Recipe
    fingerprints: Mapping[str, str]
    """Of every source file, by path."""
    system: SystemProbe
    checkout: str | None
    """The checkout, if this run builds in place."""

    def changes_since(self, then: Inputs, evidence: Evidence | None, now: Inputs) -> Changes:
        """Compare a result's inputs and evidence with the present. A result without evidence is never current."""
        if evidence is None:
            return Changes(now, ["nothing records what its last build used"])
        now = self.with_files(now, evidence.reads.listed)
        objections = self.objections_to(evidence, now)
        reasons = [*objections, *now.changes_since(then)]
        if objections or now.facts != then.facts:
            return Changes(now, reasons)
        return Changes(now, reasons, {path for path, _ in now.files.items() ^ then.files.items()})

    def objections_to(self, evidence: Evidence, inputs: Inputs) -> list[str]:
        """Return why a result that was built from these very inputs is stale all the same."""
        if evidence.checkout not in (None, self.checkout):
            return ["the cached wheel was built in place, among files that are not source"]
        hiding = self._namesakes(inputs, evidence.reads.header_names) - evidence.reads.namesakes
        return [*(f"{path} was added" for path in sorted(hiding)), *self.system.changes_in(evidence.system)]

    def with_files(self, inputs: Inputs, paths: Iterable[str]) -> Inputs:
        """Return `inputs` with the present contents of these source files among them."""
        return Inputs(inputs.facts, inputs.files | {path: self.fingerprints.get(path, ABSENT) for path in paths})

    def for_new_repair(self, evidence: Evidence, raw: Wheel) -> Evidence:
        """Return the evidence of a cached raw wheel, with what `repair.search` now leads to."""
        folders = self.recipe.repair.search
        found = [path for path in libraries_to_bundle(raw, self.system.env, folders) if path.startswith(folders)]
        if evidence.system.files.keys() >= set(found):
            return evidence
        files = evidence.system.files | self.system.state_of(found, (), ()).files
        return msgspec.structs.replace(evidence, system=msgspec.structs.replace(evidence.system, files=files))

    def listed_reads(
        self, inputs: Inputs, read: Collection[str] | None, compiled: Collection[str], system: SystemState
    ) -> ListedReads:
        """Work out which listed files a native build depends on.

        `read` has all the files of its tree that it read, or is None if no tool recorded that.
        """
        listed = self.listed_among([*(read or ()), *compiled])
        if read is None:
            listed.update(filter(matcher(self.recipe.project.shared_sources), self.fingerprints))
        if listed:
            # The build may have come to those files through any of the links.
            listed |= self.listed_among(path for path, value in self.fingerprints.items() if value.startswith("link:"))
        header_names = {base_name(path) for path in (*compiled, *system.files) if is_header(path)}
        return ListedReads(sorted(listed), header_names, self._namesakes(inputs, header_names))

    def listed_among(self, paths: Iterable[str]) -> set[str]:
        """Return the source files that the recipe lists as python-only, outright or subject to Ninja's record."""
        sources = self.fingerprints.keys() & paths
        project = self.recipe.project
        return {*filter(matcher(project.python_only), sources), *filter(matcher(project.shared_sources), sources)}

    def is_covered(self, evidence: Evidence, read: Collection[str], sources: set[str], system_files: set[str]) -> bool:
        """Whether a partial rebuild that used these files used none that the last full build did not.

        Only then does that build's evidence still hold. `read` has the source files that it read.
        """
        return (sources & self.fingerprints.keys()).issubset(read) and system_files <= evidence.system.files.keys()

    def is_only_copied(self, path: str, read: Collection[str] | None) -> bool:
        """Whether the python phase does nothing with a module but pack it. `read` has the files that Ninja read."""
        return path.endswith(".py") and matcher(self.recipe.project.verbatim)(path) and path not in (read or ())

    def _namesakes(self, inputs: Inputs, names: Collection[str]) -> set[str]:
        """Return the source files with one of these names that are no inputs."""
        if not names:
            return set()
        return {path for path in self.fingerprints.keys() - inputs.files.keys() if base_name(path) in names}
