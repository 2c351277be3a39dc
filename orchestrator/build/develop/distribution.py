"""One of an editable pair's two distributions: what it was made from, and putting a new build of it in place."""

import json
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from orchestrator.base import records
from orchestrator.base.errors import InputError
from orchestrator.base.files import remove, write_whole
from orchestrator.build.backend.observing import RawBuild
from orchestrator.build.develop.installed import Installed
from orchestrator.build.develop.modules import Modules
from orchestrator.build.freshness.freshness import Changes, Evidence
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.freshness.observation import is_compile_unit
from orchestrator.build.planning.task import Task
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import identifier, is_header
from orchestrator.formats.wheels.paths import folder_of, join
from orchestrator.host.interpreters import Interpreter
from orchestrator.split.repair.generated.template import generate
from orchestrator.split.repair.job import module_key

_SCHEMA = 2
"""Version 1 had links to the checkout in site-packages. The installer removes those when it replaces such a one."""
_PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "repack"\nbackend-path = ["."]\n'

Action = Literal["unchanged", "updated", "relinked", "built", "cached", "given"]


def new_build_id() -> str:
    return os.urandom(8).hex()


class EditableState(msgspec.Struct, kw_only=True):
    """Kept in the distribution's .dist-info folder. Without it, that is installed anew."""

    schema: int = _SCHEMA
    inputs: Inputs
    read: set[str] | None = None
    """The source files that the build did more with than pack."""
    evidence: Evidence | None = msgspec.field(name="provenance", default=None)
    build: str = msgspec.field(default_factory=new_build_id)
    """Ties it to one state of the build tree."""
    outline: str = ""
    """A hash of what the installer installed: the metadata, the scripts and the data."""
    paths: set[str] = set()
    """The files that we put in place ourselves."""
    modules: Modules = msgspec.field(default_factory=Modules)
    extensions: list[str] = []
    """The paths of its extension modules."""
    linked_with: str = ""
    """For the bindings, a hash of the native distribution that their tree has."""
    native_used: list[str] = []
    """For the bindings, the native programs and libraries that their build may have run."""
    has_programs: bool = False

    @property
    def inputs_of_binaries(self) -> set[str]:
        """The source files whose edits are known to call for a build. Where nothing is known, C and C++ files."""
        counted = set(filter(self.inputs.counts_contents_of, self.inputs.files))
        if self.evidence and self.evidence.reads.seen:
            return counted if not self.modules.sources else counted & (self.read or set())
        return {path for path in counted if path in (self.read or ()) or is_compile_unit(path) or is_header(path)}

    @property
    def compiled_modules(self) -> set[str]:
        """The checkout's modules that an extension module of their name hides. mypyc and Cython make such."""
        folders = self.modules.folders
        places = [f"{module_key(path)}.py" for path in self.extensions]
        beside = (join(folders[folder_of(place)], base_name(place)) for place in places if folder_of(place) in folders)
        return {*beside, *(self.modules.sources[place] for place in places if place in self.modules.sources)}

    @classmethod
    def of(cls, task: Task, inputs: Inputs, raw: RawBuild) -> "EditableState":
        """Return the state of a new full build. One that was disturbed gets no evidence, so it is never current."""
        return cls(
            inputs=task.judge.inputs_by(raw.evidence.reads, inputs),
            read=None if raw.read is None else raw.read & task.project.snapshot.keys(),
            evidence=None if raw.disturbance else raw.evidence,
        )


@dataclass
class Distribution:
    installed: Installed
    state: EditableState

    @classmethod
    def find(cls, task: Task) -> "Distribution | None":
        """Return what an earlier `develop` installed for the task, unless files of it are gone."""
        for path in site_of(task.interpreter).glob(f"*.dist-info/{_state_name(task)}"):
            state = records.load(path, EditableState)
            installed = Installed(path.parent)
            if (
                state
                and state.schema == _SCHEMA
                and installed.has_all(state.paths)
                and installed.private_folder.is_dir()
            ):
                return cls(installed, state)
        return None

    @classmethod
    def install(
        cls,
        task: Task,
        last: "Distribution | None",
        wheel: Wheel,
        contents: Sequence[WheelFile],
        state: EditableState,
    ) -> "Distribution":
        """Install `wheel`, with `contents` in place of its own files in site-packages."""
        project = task.project
        state.outline = _outline_of(wheel)
        state.has_programs = any(binary.executable for binary in wheel.binaries.values())
        if last and last.state.outline == state.outline:
            distribution = cls(last.installed, state)
            state.paths = last.state.paths
        else:
            python, site = Path(task.interpreter.executable), site_of(task.interpreter)
            log = task.log("install")
            distribution = cls(Installed.anew(wheel, python, site, log, project.scratch), state)
        distribution.change(task, contents, state.paths - {item.path for item in contents})
        return distribution

    @property
    def digest(self) -> str:
        """A hash of its files."""
        return records.digest({path: self.installed.rows[path].digest for path in self.state.paths})

    def change(self, task: Task, wanted: Iterable[WheelFile], unwanted: Collection[str] = ()) -> None:
        """Replace and remove files, and then save the state."""
        items = list(wanted)
        state_path = self.installed.info_path(_state_name(task))
        # If this is cut short, the next run must not trust what is there.
        remove(self.installed.site / state_path)
        self.state.paths = (self.state.paths - set(unwanted)) | {item.path for item in items}
        # The installer recorded the wheel that it was given, which lay in a scratch folder.
        items.append(WheelFile.of(self.installed.info_path("direct_url.json"), json.dumps(self._origin(task))))
        items.append(WheelFile.of(state_path, json.dumps(msgspec.to_builtins(self.state))))
        self.installed.change(items, unwanted)

    def settle_in(self, task: Task, environment: Path) -> None:
        """A build may have looked into the environment. The next run must not take what we put there for a change."""
        evidence = self.state.evidence
        if evidence and (system := evidence.system.as_now_in(environment)) != evidence.system:
            self.state.evidence = msgspec.structs.replace(evidence, system=system)
            self.change(task, [])

    def _origin(self, task: Task) -> object:
        """Return what `pip freeze` is to name. The checkout builds the project, and not its native half."""
        private = self.installed.private_folder
        private.mkdir(exist_ok=True)
        if task.spec.phase == "python":
            return {"url": task.project.source.as_uri(), "dir_info": {"editable": True}}
        info, filename = self.installed.folder.name, self.installed.without_files().filename
        write_whole(
            private / "repack.py",
            generate("repack.py", "repack", SITE="../site-packages", INFO=info, WHEEL=filename).read(),
        )
        write_whole(private / "pyproject.toml", _PYPROJECT.encode())
        return {"url": private.as_uri(), "dir_info": {}}


def changes_since(last: Distribution | None, task: Task, inputs: Inputs) -> Changes:
    """Ask the judge how the present differs from what is installed."""
    if last is None:
        return Changes(inputs, ["it is not installed"])
    if task.project.settings.force:
        return Changes(inputs, ["of --force"])
    return task.judge.changes_since(last.state.inputs, last.state.evidence, inputs)


def payload_of(wheel: Wheel) -> list[WheelFile]:
    return [file for file in wheel.files.values() if not file.path.startswith(DATA)]


def site_of(interpreter: Interpreter) -> Path:
    """On Windows, the environment's own folder is listed first."""
    for folder in map(Path, interpreter.site_folders):
        if folder.name == "site-packages":
            return folder
    raise InputError(f"{interpreter.executable} has no site-packages folder.", "Give a virtual environment's Python.")


def beside_trees(task: Task, suffix: str) -> Path:
    """Return a file in the cache that belongs to this project and the task's environment."""
    environment = records.digest(str(site_of(task.interpreter)))[:16]
    return task.project.folder / f"environment-{environment}{suffix}"


def _state_name(task: Task) -> str:
    return f"split-build-develop-{identifier(task.project.recipe.project.name)}-{task.spec.phase}.json"


def _outline_of(wheel: Wheel) -> str:
    data = [file for file in wheel.files.values() if file.path.startswith(DATA)]
    digests = {file.path: file.digest for file in (*data, *wheel.info.values())}
    return records.digest(wheel.metadata.to_bytes(), wheel.filename, wheel.manifest, digests)
