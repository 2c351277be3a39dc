"""The one judge of whether an earlier result is still what a build would give.

A result is current if two things hold. Its `Inputs`, which are known before a build, are the same. And its `Evidence`,
which only the build could tell, still describes this source and this machine.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import msgspec

from orchestrator.build.freshness.key import ABSENT, EXECUTABLE, NAME_ONLY, Inputs, summary_of
from orchestrator.build.freshness.observation import Observation, is_compile_unit
from orchestrator.build.freshness.system_state import SystemProbe, SystemState
from orchestrator.build.freshness.untraced import libraries_loaded_by
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_header
from orchestrator.formats.wheels.paths import folder_of, folders_of
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe


class SeenReads(msgspec.Struct, frozen=True):
    """The part of the source that a traced build depends on. Each list is sorted."""

    contents: list[str]
    sought: list[str]
    """The paths at which it counts whether something is there."""
    noticed: list[str]
    """The same, and its size, unless that is python-only or verbatim."""
    folders: list[str]
    """Those in which the names count, unless they are python-only."""


class SourceReads(msgspec.Struct, frozen=True):
    """What a build made of the source."""

    listed: list[str] = []
    """The files that the recipe lists as python-only, and that count as native inputs all the same."""
    header_names: list[str] = []
    """The names of the headers that it read, where we do not know where it sought them. A new file may hide one."""
    namesakes: list[str] = []
    """The files that had such names then, and were no inputs."""
    seen: SeenReads | None = None
    """None for a build that was not traced. Then every file counts that is not python-only."""


class Evidence(msgspec.Struct, frozen=True):
    """What one build turned out to use. It is stored with the result."""

    system: SystemState = msgspec.field(name="surroundings", default_factory=SystemState)
    checkout: str | None = None
    """Where it was built, if that was in a checkout that held more than the source."""
    reads: SourceReads = msgspec.field(default_factory=SourceReads)


@dataclass(frozen=True)
class Changes:
    """How the present differs from what a result was built from. False if the result is current."""

    inputs: Inputs
    """The present ones, by what the build read."""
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
    size_of: Callable[[str], int]
    system: SystemProbe
    checkout: str | None
    """The checkout, if this run builds in place."""

    def changes_since(self, then: Inputs, evidence: Evidence | None, now: Inputs) -> Changes:
        """Compare a result's inputs and evidence with the present. A result without evidence is never current."""
        if evidence is None:
            return Changes(now, ["nothing records what its last build used"])
        now = self.inputs_by(evidence.reads, now)
        objections = self.objections_to(evidence, now)
        reasons = [*objections, *now.changes_since(then)]
        if objections or now.facts != then.facts:
            return Changes(now, reasons)
        return Changes(now, reasons, {path for path, _ in now.files.items() ^ then.files.items()})

    def objections_to(self, evidence: Evidence, inputs: Inputs) -> list[str]:
        """Return why a result that was built from these very inputs is stale all the same."""
        if evidence.checkout not in (None, self.checkout):
            return ["the cached wheel was built in place, among files that are not source"]
        hiding = self._namesakes(inputs, evidence.reads.header_names).difference(evidence.reads.namesakes)
        return [*(f"{path} was added" for path in sorted(hiding)), *self.system.changes_in(evidence.system)]

    def inputs_by(self, reads: SourceReads, base: Inputs) -> Inputs:
        """Return the present inputs of a build that read `reads`. `base` has every file that is not python-only."""
        if reads.seen is None:
            return self.with_files(base, reads.listed)
        seen = reads.seen
        files = self._names(base.files, {*seen.noticed}, {*seen.folders}) | self._names(
            self.fingerprints, {*seen.sought}
        )
        is_verbatim = matcher(self.recipe.project.verbatim)
        for path in filter(base.counts_contents_of, seen.noticed):
            files[path] += "" if is_verbatim(path) else f" {self.size_of(path)}"
        for path in self.fingerprints.keys() & seen.contents:
            files[path] = base.files[path] if base.counts_contents_of(path) else self.fingerprints[path]
        return Inputs(base.facts, files)

    def _names(self, paths: Collection[str], wanted: set[str], listed: Collection[str] = ()) -> dict[str, str]:
        """Return marks for the files and folders that are wanted, or that lie in a listed folder."""
        all_folders = folders_of(paths)
        files, folders = wanted.intersection(paths), wanted & all_folders
        if listed:
            files.update(path for path in paths if folder_of(path) in listed)
            folders.update(path for path in all_folders if folder_of(path) in listed)
        marks = {path: EXECUTABLE if self.fingerprints[path].startswith("exec:") else NAME_ONLY for path in files}
        return marks | {f"{folder}/": NAME_ONLY for folder in folders}

    def with_files(self, inputs: Inputs, paths: Iterable[str]) -> Inputs:
        """Return `inputs` with the present contents of these source files among them."""
        return Inputs(inputs.facts, inputs.files | {path: self.fingerprints.get(path, ABSENT) for path in paths})

    def for_new_repair(self, evidence: Evidence, raw: Wheel) -> Evidence:
        """Return the evidence of a cached raw wheel, with what `repair.search` now leads to."""
        folders = self.recipe.repair.search
        found = [path for path in libraries_loaded_by(raw, self.system.env, folders) if path.startswith(folders)]
        if evidence.system.files.keys() >= set(found):
            return evidence
        files = evidence.system.files | self.system.state_of(found, (), ()).files
        return msgspec.structs.replace(evidence, system=msgspec.structs.replace(evidence.system, files=files))

    def seen_reads(self, base: Inputs, observation: Observation, ours: set[str], our_folders: set[str]) -> SourceReads:
        """Work out what a traced build depends on. We ourselves read the files `ours`, and list `our_folders`."""
        listed = {path for path in observation.used if not base.counts_contents_of(path)}
        packed = {path for path in observation.copies if base.counts_contents_of(path)}
        # A path may lead through any link.
        links = {path for path, value in self.fingerprints.items() if value.startswith("link:")}
        counted_links = {path for path in links if listed or base.counts_contents_of(path)}
        contents = observation.used | packed | counted_links | ours
        noticed = observation.noticed | (observation.copies.keys() - contents)
        folders = observation.listed | our_folders
        seen = SeenReads(sorted(contents), sorted(observation.sought), sorted(noticed), sorted(folders))
        reads = SourceReads(
            sorted(listed | {path for path in counted_links if not base.counts_contents_of(path)}), seen=seen
        )
        if not observation.through_ccache:
            return reads
        return self._with_header_names(reads, base, [*observation.used, *observation.system.files])

    def _with_header_names(self, reads: SourceReads, base: Inputs, files: Iterable[str]) -> SourceReads:
        names = {base_name(path) for path in files if is_header(path)}
        namesakes = self._namesakes(self.inputs_by(reads, base), names)
        return msgspec.structs.replace(reads, header_names=sorted(names), namesakes=sorted(namesakes))

    def listed_reads(self, inputs: Inputs, compiled: set[str], is_all: bool, system: SystemState) -> SourceReads:
        """Work out which listed files a native build depends on, if it was not traced.

        `compiled` has the files that its compilers are known to have read. `is_all` says that they read no other.
        """
        listed = self.listed_among(compiled)
        if not is_all:
            listed |= self.listed_among(path for path in self.fingerprints if is_header(path) or is_compile_unit(path))
        if listed:
            # The build may have come to those files through any of the links.
            listed |= self.listed_among(path for path, value in self.fingerprints.items() if value.startswith("link:"))
        return self._with_header_names(SourceReads(sorted(listed)), inputs, [*compiled, *system.files])

    def listed_among(self, paths: Iterable[str]) -> set[str]:
        """Return the source files that the recipe lists under `python-only` or `shared-sources`."""
        sources = self.fingerprints.keys() & paths
        project = self.recipe.project
        return {*filter(matcher(project.python_only), sources), *filter(matcher(project.shared_sources), sources)}

    def extended(self, evidence: Evidence, observation: Observation | None) -> Evidence | None:
        """Return a traced build's evidence, now that its tree has seen a partial rebuild too.

        Return None if that compiled other files. The tools' own files may differ: a reused object needs no assembler.
        """
        seen, system = evidence.reads.seen, evidence.system
        if seen is None or observation is None or observation.blind_spot:
            return None
        if not observation.used <= {*seen.contents} or not observation.sought <= {*seen.sought}:
            return None
        if any(map(is_header, observation.system.files.keys() - system.files.keys())):
            return None
        return msgspec.structs.replace(evidence, system=observation.system | system)

    def is_only_copied(self, path: str, read: Collection[str] | None) -> bool:
        """Whether the python phase does nothing with a module but pack it. `read` has the files that it used."""
        return path.endswith(".py") and matcher(self.recipe.project.verbatim)(path) and path not in (read or ())

    def _namesakes(self, inputs: Inputs, names: Collection[str]) -> set[str]:
        """Return the source files with one of these names that are no inputs."""
        if not names:
            return set()
        wanted = set(names)
        return {path for path in self.fingerprints.keys() - inputs.files.keys() if base_name(path) in wanted}
