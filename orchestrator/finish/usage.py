"""Whether bindings that were built from source use their native wheel at all.

Bindings that compiled the library in, or took the system's copy, import and run. The native wheel is then dead weight,
and a later fix to it would change nothing for its users.
"""

import re

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name, library_stem
from orchestrator.findings import Finding
from orchestrator.findings.running import UNUSED_NATIVE
from orchestrator.pycode.reader import code_of
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.pins import is_pinned
from orchestrator.wheels.plugins import opens_libraries


def unused_native(thin: Wheel, *natives: Wheel) -> list[Finding]:
    """Return a finding if `thin` has bindings, and nothing in it uses a library of the native wheels that it pins."""
    has_bindings = any(binary.extension for binary in thin.binaries.values())
    pinned = list(filter(is_pinned, natives))
    if not has_bindings or not pinned:
        return []
    binaries = {path: binary for native in pinned for path, binary in native.binaries.items()}
    libraries = {path: binary for native in pinned for path, binary in _project_libraries(native).items()}
    has_programs = any(binary.executable for binary in binaries.values())
    if has_programs and not libraries:
        return []
    if _takes_a_symbol(thin, binaries, libraries) or _opens_by_name(thin, libraries):
        return []
    names = ", ".join(sorted(map(base_name, libraries))[:5]) or "it has no shared library"
    message = f"the bindings use nothing of {pinned[0].name} ({names}). They compiled it in, or found another copy."
    hint = "Make the project's build link those libraries, and not compile them."
    return [UNUSED_NATIVE.finding(message, hint, wheel=thin.label)]


def _project_libraries(native: Wheel) -> dict[str, Binary]:
    """Return the libraries that the project built. Using one that was only bundled, such as libgomp, shows nothing."""
    bundled = set(native.manifest.renamed.values()) if native.manifest else set()
    return {
        path: binary
        for path, binary in native.binaries.items()
        if not binary.executable and not binary.is_forwarder and base_name(path) not in bundled
    }


def _takes_a_symbol(thin: Wheel, native_binaries: dict[str, Binary], libraries: dict[str, Binary]) -> bool:
    """Naming a library is not enough: many linkers record every `-l`, used or not."""
    own = {path: binary for path, binary in thin.binaries.items() if not binary.is_forwarder}
    graph = LinkGraph(native_binaries | own)
    linked = [libraries[path] for path in graph.reachable(own) if path in libraries]
    imports = (symbol for binary in own.values() for symbol in binary.imports)
    # A PE file may import by ordinal, and then only the library's name tells.
    names = {base_name(path).lower() for path in libraries}
    for symbol in imports:
        if base_name(symbol.library or "").lower() in names or any(library.provides(symbol) for library in linked):
            return True
    return False


def _opens_by_name(thin: Wheel, libraries: dict[str, Binary]) -> bool:
    """Whether some code that opens libraries while it runs spells the name of one of these."""
    if not libraries:
        return False
    stems = b"|".join(re.escape(library_stem(path).encode()) for path in libraries)
    spelling = re.compile(rb"lib(%s)\b|\b(%s)\.dll|[\"'](%s)[\"']" % (stems, stems, stems), re.I)
    openers = [path for path, binary in thin.binaries.items() if opens_libraries(binary)]
    if any(spelling.search(thin.files[path].read()) for path in openers):
        return True
    # The finding stops a build, so it takes a no.
    return any(code_of(thin).opens(path).is_possible for path in libraries)
