"""The unrepaired native wheel: moved files, under a name and metadata of its own."""

import re
from collections.abc import Mapping
from dataclasses import replace

from packaging.utils import canonicalize_name

from orchestrator.recipe.model import Recipe
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.metadata import Metadata
from orchestrator.wheels.model import Wheel

_SHARED_FIELDS = {"home-page", "project-url", "author", "author-email", "maintainer", "maintainer-email"}
_LICENCE_PREFIXES = ("LICENSE", "LICENCE", "COPYING", "NOTICE", "AUTHORS", "COPYRIGHT")


def native_name(recipe: Recipe, source: Wheel) -> str:
    project = recipe.project.name
    return recipe.native.name or (source.name if source.key != canonicalize_name(project) else f"{project}-native")


def native_from(source: Wheel, placed: Mapping[str, str], manifest: Manifest) -> Wheel:
    """Requirements, entry points, import names and the description are the thin wheel's alone."""
    headers = [
        ("Metadata-Version", max(source.metadata.get("Metadata-Version"), "2.1")),
        ("Name", manifest.native_name),
        ("Version", source.version),
        ("Summary", f"The native libraries of {manifest.project}"),
    ]
    headers += [
        (name, value)
        for name, value in source.metadata.headers
        if name.lower() in _SHARED_FIELDS or name.lower().startswith("license") or value.startswith("License ::")
    ]
    files = [source.files[old].moved_to(new) for old, new in placed.items()]
    return replace(
        source.with_files(files), metadata=Metadata(tuple(headers)), info=_licences(source), manifest=manifest
    )


def with_declarations(native: Wheel, source: Wheel) -> Wheel:
    """A native package with code of its own keeps that code's requirements and entry points."""
    assert native.manifest
    metadata = native.metadata
    for field in ("Requires-Python", "Requires-Dist", "Provides-Extra"):
        metadata = metadata.with_field(field, source.metadata.get_all(field))
    info = dict(native.info)
    if member := source.info.get("entry_points.txt"):
        foreign = re.compile(rf"^[^\[=\n]*=\s*+(?!{native.manifest.package}\b).*\n?", re.M)
        info["entry_points.txt"] = member.rewritten(foreign.sub("", member.read().decode()))
    return replace(native, metadata=metadata, info=info)


def _licences(wheel: Wheel) -> dict[str, WheelFile]:
    declared = wheel.metadata.get_all("License-File")
    return {
        name: member
        for name, member in wheel.info.items()
        if name in declared or name.upper().startswith(_LICENCE_PREFIXES)
    }
