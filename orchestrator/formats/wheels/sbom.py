"""auditwheel's SBOM (PEP 770): the system packages from which a wheel's bundled libraries came."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from orchestrator.formats.binaries.names import base_name, unhashed
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import is_vendored

SBOM = "sboms/auditwheel.cdx.json"
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64")
# What reading a document of another shape raises. Such a one is passed on as it is.
_NOT_AUDITWHEELS = (ValueError, KeyError, TypeError, AttributeError)


def with_own_name_in_sbom(wheel: Wheel) -> Wheel:
    """Make the SBOM name this wheel, and not the one that it was written for."""
    with suppress(*_NOT_AUDITWHEELS):
        document = json.loads(wheel.info[SBOM].read())
        subject = document["metadata"]["component"]
        url = f"pkg:pypi/{wheel.key}@{quote(wheel.version)}?file_name={quote(wheel.filename)}"
        if subject.get("purl") != url:
            _rename(document, dict(subject), {"name": wheel.name, "version": wheel.version, "purl": url})
            return _with_sbom(wheel, document)
    return wheel


def _rename(document: Any, old: dict[str, str], new: dict[str, str]) -> None:
    for component in (document["metadata"]["component"], *document.get("components", ())):
        if component == old:
            component.update(new, **{"bom-ref": new["purl"]})
    for dependency in document.get("dependencies", ()):
        if dependency["ref"] == old.get("bom-ref"):
            dependency["ref"] = new["purl"]


def with_share_of_sbom(part: Wheel, whole: Wheel, paths: Collection[str]) -> Wheel:
    """Give `part`, which holds the files that `whole` has at `paths`, the entries for its bundled libraries."""
    bundled = set(filter(is_vendored, whole.binaries))
    if SBOM not in whole.info or not bundled:
        return part
    others = [file for file in part.info.values() if file.path != SBOM]
    if bundled.isdisjoint(paths):
        return part.with_info(others)
    part = part.with_info([*others, whole.info[SBOM]])
    elsewhere = {mark for path in bundled.difference(paths) for mark in _possible_marks(path, whole)}
    with suppress(*_NOT_AUDITWHEELS):
        document = json.loads(whole.info[SBOM].read())
        # An entry that we cannot trace to a file stays in both wheels.
        gone = {entry["bom-ref"] for entry in document["components"] if entry["bom-ref"].endswith(tuple(elsewhere))}
        if gone:
            return _with_sbom(part, _without(document, gone))
    return part


def _possible_marks(path: str, wheel: Wheel) -> list[str]:
    """An entry names no file. Its `bom-ref` ends in the hash of the path that the library was copied from."""
    name = unhashed(base_name(path))
    debian_folders = [f"{folder}/{wheel.binaries[path].arch}-linux-gnu" for folder in ("/lib", "/usr/lib")]
    sources = [f"{folder}/{name}" for folder in (*_SYSTEM_FOLDERS, *debian_folders)]
    return [f"#{hashlib.sha256(source.encode()).hexdigest()}" for source in sources]


def _without(document: Any, gone: set[str]) -> Any:
    document["components"] = [entry for entry in document["components"] if entry["bom-ref"] not in gone]
    document["dependencies"] = [entry for entry in document["dependencies"] if entry["ref"] not in gone]
    for entry in document["dependencies"]:
        if "dependsOn" in entry:
            entry["dependsOn"] = [reference for reference in entry["dependsOn"] if reference not in gone]
    return document


def _with_sbom(wheel: Wheel, document: Any) -> Wheel:
    return wheel.with_info([*wheel.info.values(), wheel.info[SBOM].rewritten(json.dumps(document))])
