"""Keeping a project's layout from one night to the next, where `auto` would choose afresh.

Another layout has other distribution names, and an upgrade would leave the old one's files installed.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from packaging.version import Version

from orchestrator.building.project import SourceProject
from orchestrator.building.task import Packaging
from orchestrator.index.ledger import File
from orchestrator.system import records


class _Layouts(msgspec.Struct):
    schema: int = 1
    by_variant: dict[str, Packaging] = {}


def kept_packaging(project: SourceProject, variant: str, published: Sequence[File]) -> Packaging | None:
    """Return what the variant last was: in the index, whose files are `published`, or else on this machine."""
    wheels = [file for file in published if file.is_wheel and file.role != "stand-in"]
    if not wheels:
        return _remembered(project).by_variant.get(variant)
    # The last release may sort above the nightlies that follow it, and have whole wheels for some platforms.
    last = max(wheels, key=lambda file: (file.source is not None, Version(file.version), file.role is not None))
    return last.layout if last.role else "whole"


def remember_packaging(project: SourceProject, variant: str, packaging: Packaging) -> None:
    layouts = _remembered(project)
    layouts.by_variant[variant] = packaging
    records.save(_path(project), layouts)


def _remembered(project: SourceProject) -> _Layouts:
    return records.load(_path(project), _Layouts) or _Layouts()


def _path(project: SourceProject) -> Path:
    return project.folder / "nightly-layouts.json"
