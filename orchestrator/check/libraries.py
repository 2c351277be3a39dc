"""Findings about libraries that do not resolve."""

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from orchestrator.binaries.model import PYTHON_LIBRARY
from orchestrator.binaries.names import base_name, is_hashed, library_stem
from orchestrator.findings import Finding, Severity
from orchestrator.linkage.graph import Graph, Link, Load
from orchestrator.linkage.site import Node, Site
from orchestrator.linkage.system import is_host_library, may_ship_libraries
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, is_test_path, is_vendored
from orchestrator.wheels.platforms import SYSTEMS


def title(wheel: Wheel) -> str:
    return f"{wheel.name} {wheel.version}"


def gravity(site: Site, load: Load) -> Severity:
    """A fault is an error unless it lies in a test program, or a plug-in that nothing is seen to open."""
    root = load.root
    if root.binary.executable:
        return "warning" if is_test_path(root.file) else "error"
    has_extensions = any(binary.extension for binary in root.wheel.binaries.values())
    if root.binary.uses_python or not has_extensions or site.sources[root.wheel].opening(root.file):
        return "error"
    return "warning"


def library_findings(graph: Graph) -> Iterator[Finding]:
    seen = set()
    for load in graph.loads:
        for node, links in load.links.items():
            for link in links:
                if link.how == "missing" and (node, link.need) not in seen:
                    seen.add((node, link.need))
                    yield _missing(graph.site, load, node, link)


def _missing(site: Site, load: Load, node: Node, link: Link) -> Finding:
    name = link.need.name
    code, severity, detail, hint = _cause(site, node, name)
    if severity == "error":
        severity = "warning" if link.need.optional else gravity(site, load)
    through = "" if load.root is node else f" (loaded by {load.root.file})"
    message = f"{node.file}{through} needs {name}, {detail}."
    return Finding(
        code=code, severity=severity, wheel=node.wheel.label, file=node.file, library=name, message=message, hint=hint
    )


def _cause(site: Site, node: Node, name: str) -> tuple[str, Severity, str, str]:
    related = (node.wheel, *site.required[node.wheel])
    suppliers = _possible_suppliers(site, node.wheel, name)
    explained = bool(suppliers) or is_host_library(name)
    present = sorted(site.named(name), key=lambda found: found.name != base_name(name))
    if other := next((found for found in present if found.wheel in related or not explained), None):
        place = f"{other.file} in {title(other.wheel)}"
        if site.key(other.name) != site.key(base_name(name)):
            return ("missing-library", "error", f"but the file is named {place}", "Name the file after its SONAME.")
        way = "Call os.add_dll_directory on" if node.binary.format == "pe" else "Add a relative search path to"
        hint = f"{way} {folder_of(other.path) or '.'}."
        if other.wheel not in related:
            hint = f"Require {other.wheel.name}, and import it first; `split-build repair --against` does."
        return "missing-library", "error", f"but no search path leads to {place}", hint
    for path, member in node.wheel.files.items():
        if (member.binary or member.damage) and site.key(base_name(path)) == site.key(base_name(name)):
            fault = f"for {SYSTEMS[member.binary.format]} {member.binary.arch}" if member.binary else "damaged"
            return "missing-library", "error", f"but {path} is {fault}", f"Pack a sound build for {site.platform}."
    if PYTHON_LIBRARY.search(name):
        hint = "Do not link an extension against libpython: many interpreters have none."
        return "missing-library", "error", "which only some builds of Python have", hint
    if is_host_library(name):
        return "host-library", "note", "which the user's machine must supply", "Say so in the project's docs."
    stem = library_stem(name)
    theirs = (other for other in site.nodes if other.wheel in related[1:])
    if sibling := next((other for other in theirs if _is_sibling(stem, other, node)), None):
        hint = f"{node.wheel.name} was built for another build of {sibling.wheel.name}"
        hint += ": one for CUDA, and this is a CPU build." if "cuda" in stem else "."
        return "missing-library", "error", f"which {title(sibling.wheel)} does not have", hint
    if suppliers:
        detail = f"which may come from a requirement that was not given ({', '.join(suppliers[:4])})"
        return "not-checked", "note", detail, "Give that wheel too."
    return ("missing-library", "error", "which no wheel and no system supplies", "Bundle it, or require its wheel.")


def _is_sibling(stem: str, other: Node, user: Node) -> bool:
    """Whether the missing library is another version of `other`, or of its family, as c10_cuda is of c10."""
    own = library_stem(other.name)
    linked = any(need.name.lower().endswith(other.name.lower()) for need in user.binary.needs)
    if linked:
        return stem.startswith((f"{own}_", f"{own}-"))
    return stem == own and not other.binary.extension and not is_vendored(other.file)


def _possible_suppliers(site: Site, wheel: Wheel, name: str) -> list[str]:
    absent = [item for item in site.absent_requirements(wheel) if may_ship_libraries(item)]
    manifest = wheel.manifest
    if manifest and canonicalize_name(manifest.native_name) in absent:
        return [manifest.native_name]
    if is_hashed(name):
        return []
    if manifest and manifest.role == "native" and len(site.wheels) == 1:
        return [*absent, manifest.project]  # its requirements are the thin wheel's
    return absent
