"""What a build requires, and the settings by which uv and pip would install that."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from orchestrator.base import records
from orchestrator.base.errors import InputError
from orchestrator.base.files import is_url, sha256_of
from orchestrator.base.secrets import without_url_credentials
from orchestrator.build.planning.commands import tool_requirements
from orchestrator.build.planning.task import Task
from orchestrator.build.source.snapshot import walk_files
from orchestrator.formats.toml import toml_value
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.host.environments import other_requirements, requirements_of
from orchestrator.host.uv import pip_settings, uv_settings, workspace_members, workspace_root
from orchestrator.recipe.globs import any_of
from orchestrator.recipe.loading import pyproject_table

_CHOOSES_VERSIONS = (
    *("UV_*INDEX*", "UV_FIND_LINKS", "UV_EXCLUDE_NEWER", "UV_PRERELEASE", "UV_RESOLUTION", "UV_NO_SOURCES"),
    *("UV_NO_BINARY*", "UV_OVERRIDE"),
)
_IS_LOGIN = ("*_USERNAME", "*_PASSWORD")
_INCLUDED_FILE = re.compile(r"^(?:-[cr]|--constraint|--requirement)[ =]*(\S+)", re.M)


def build_requirements(task: Task, native: NativeWheel[StoredWheel] | None) -> list[str]:
    """Return what the task's environment needs, besides what the backend asks for when it runs."""
    project, recipe, phase = task.project, task.project.recipe, task.spec.phase
    builder = recipe.builder(phase)
    natives = [native.wheel] if native else []
    wanted = [*builder.requires, *tool_requirements(recipe, phase)]
    if builder.isolated and not task.spec.installs_to_prefix:
        wanted += [*declared_requirements(project.source), *_added_for_uv(project.source), *requirements_of(natives)]
        # A backend asks for it where it needs it. A recipe's command cannot.
        if builder.command and (project.source / "setup.py").exists():
            wanted.append("wheel")
    native_name = recipe.native.name_for(recipe.project.name)
    return sorted(other_requirements(wanted, natives, [native_name]))


def declared_requirements(source: Path) -> list[str]:
    """Return what the project says that building needs: setuptools, if it says nothing."""
    if not any((source / name).exists() for name in ("pyproject.toml", "setup.py")):
        return []
    requires = pyproject_table(source, "build-system").get("requires", ["setuptools >= 40.8.0"])
    if not isinstance(requires, list) or not all(isinstance(line, str) for line in requires):
        raise InputError(f"{source}: `build-system.requires` is not a list of strings.", "Correct its pyproject.toml.")
    return requires


def _added_for_uv(source: Path) -> list[str]:
    """Return the project's own `extra-build-dependencies`. Each is a line, or a table that holds one."""
    name = canonicalize_name(pyproject_table(source, "project").get("name", ""))
    by_project = uv_settings(source, os.environ).get("extra-build-dependencies", {})
    entries = [entry for key, entries in by_project.items() if canonicalize_name(key) == name for entry in entries]
    return [entry["requirement"] if isinstance(entry, dict) else entry for entry in entries]


@dataclass(frozen=True)
class RequirementSettings:
    """The constraints and sources that `uv build` and `pip wheel` honour, and that `uv pip install` must be told."""

    source: Path

    def arguments(self, requirements: Iterable[str], tree: Path, folder: Path) -> list[str]:
        """Return those for `uv pip install`. They name files that this writes into `folder`."""
        constraints = folder / "constraints.txt"
        constraints.write_text("\n".join(self._uv.get("build-constraint-dependencies", ())), "utf-8")
        # uv follows `sources` only for the requirements of a project.
        project = {"name": "build-requirements", "version": "0", "dependencies": sorted(requirements)}
        sources = {name: [self._in_tree(way, tree) for way in ways] for name, ways in self._sources.items()}
        text = (
            f"project = {toml_value(project)}\ntool.uv = {toml_value({'sources': sources, 'index': self._indexes})}\n"
        )
        (folder / "pyproject.toml").write_text(text, "utf-8")
        files = [*self._constraint_files, constraints]
        return [*(f"--constraints={file}" for file in files), f"--requirements={folder / 'pyproject.toml'}"]

    @property
    def config_settings(self) -> dict[str, str | list[str]]:
        """What the user has told uv to pass to every backend."""
        return dict(self._uv.get("config-settings", {}))

    def digest(self, requirements: Iterable[str]) -> str:
        """Hash all that chooses the packages, but for what an index has on offer."""
        variables = {name: value for name, value in os.environ.items() if _chooses_versions(name)}
        links = [*self._pip.get("find-links", "").split(), *variables.get("UV_FIND_LINKS", "").split(",")]
        links += [str(self._root / link) for link in self._uv.get("find-links", ())]
        offered = [sorted(os.listdir(link)) for link in links if link and os.path.isdir(link)]
        constraints = [text for file in self._constraint_files for text in _texts_from(file)]
        names = {canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in requirements}
        paths = [Path(way["path"]) for name in sorted(names) for way in self._sources.get(name, ()) if "path" in way]
        pip = {key: value for key, value in self._pip.items() if "index" in key}
        settings = without_url_credentials(records.encode([variables, pip, str(self._uv)]).decode())
        return records.digest(settings, offered, constraints, list(map(_contents_at, paths)))

    @cached_property
    def _uv(self) -> dict[str, Any]:
        return uv_settings(self.source, os.environ)

    @cached_property
    def _pip(self) -> dict[str, str]:
        return pip_settings(os.environ)

    @cached_property
    def _root(self) -> Path:
        return workspace_root(self.source)

    @property
    def _constraint_files(self) -> list[str]:
        """A flag takes the place of UV_CONSTRAINT, so its files are among them."""
        values = [os.environ.get(name, "") for name in ("UV_BUILD_CONSTRAINT", "UV_CONSTRAINT")]
        values += [self._pip.get(key, "") for key in ("constraint", "build-constraint")]
        return [os.path.expanduser(file) for value in values for file in value.split() if file != os.devnull]

    @cached_property
    def _sources(self) -> dict[str, list[dict[str, Any]]]:
        """With absolute paths. A workspace's member has those of the root, unless it names its own."""
        sources: dict[str, list[dict[str, Any]]] = {}
        for folder in () if self._uv.get("no-sources") else (self._root, self.source):
            for name, value in pyproject_table(folder, "tool", "uv", "sources").items():
                ways = value if isinstance(value, list) else [value]
                # One for an extra or a group says nothing of building.
                own = [way for way in ways if isinstance(way, dict) and way.keys().isdisjoint(("extra", "group"))]
                sources[canonicalize_name(name)] = [self._absolute(way, name, folder) for way in own]
        return {name: ways for name, ways in sources.items() if ways}

    def _absolute(self, way: dict[str, Any], name: str, folder: Path) -> dict[str, Any]:
        way = {key: value for key, value in way.items() if key != "editable"}
        if way.pop("workspace", False):
            members = (self._root, *workspace_members(self._root))
            by_name = {canonicalize_name(pyproject_table(path, "project").get("name", "")): path for path in members}
            way["path"] = str(by_name.get(canonicalize_name(name), name))
        return way | {"path": os.path.normpath(folder / way["path"])} if "path" in way else way

    def _in_tree(self, way: dict[str, Any], tree: Path) -> dict[str, Any]:
        """uv builds a folder where it lies, and the checkout must not change."""
        copy = os.path.normpath(tree / os.path.relpath(way["path"], self.source)) if "path" in way else ""
        return way | {"path": copy} if os.path.exists(copy) else way

    @property
    def _indexes(self) -> list[Mapping[str, Any]]:
        """Those that `sources` name."""
        named = {way.get("index") for ways in self._sources.values() for way in ways} - {None}
        indexes = {}
        for folder in (self._root, self.source):
            for index in pyproject_table(folder, "tool", "uv").get("index", ()):
                if index.get("name") in named:
                    url = index["url"] if is_url(index["url"]) else str(folder / index["url"])
                    indexes[index["name"]] = index | {"url": url}
        return list(indexes.values())


def _chooses_versions(variable: str) -> bool:
    return bool(any_of(_CHOOSES_VERSIONS)(variable)) and not any_of(_IS_LOGIN)(variable)


def _texts_from(file: str, depth: int = 8) -> Iterator[str]:
    """Yield the text of a constraints file, and of those that it includes."""
    text = Path(file).read_text("utf-8", "replace") if os.path.isfile(file) else file
    yield text
    for name in _INCLUDED_FILE.findall(text) if depth else ():
        yield from _texts_from(os.path.join(os.path.dirname(file), name), depth - 1)


def _contents_at(path: Path) -> list[str]:
    files = [path / name for name in sorted(walk_files(path))] if path.is_dir() else [path]
    return [sha256_of(file) for file in files if file.is_file()]
