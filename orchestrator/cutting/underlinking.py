"""Libraries that use a symbol of some binary without linking it. They load only together with that binary."""

from collections.abc import Collection

from orchestrator.binaries.model import Import
from orchestrator.linkage.system import is_c_runtime_symbol
from orchestrator.wheels.links import LinkGraph, breadth_first


def unlinked_supplier(links: LinkGraph, library: str, among: Collection[str] | None = None) -> str | None:
    """Return a binary that is loaded with `library`, and has a symbol which the library's own needs lack."""
    lacking = _unresolved(links, library)
    if not lacking:
        return None
    loaded_with_it = links.reachable(sorted(links.depending_on([library])))
    for other in loaded_with_it:
        if (among is None or other in among) and any(map(links.binaries[other].provides, lacking)):
            return other
    return None


def _unresolved(links: LinkGraph, library: str) -> list[Import]:
    # A symbol that names its library or its version is not looked up in whatever happens to be loaded.
    names = {symbol.name for symbol in links.binaries[library].imports if not symbol.library and not symbol.weak}
    lacking = [Import(name) for name in names if not is_c_runtime_symbol(name)]
    # Nearest first, because a direct need nearly always has the symbol.
    for path in breadth_first(links.edges[library].values(), lambda path: links.edges[path].values()):
        lacking = [symbol for symbol in lacking if not links.binaries[path].provides(symbol)]
        if not lacking:
            break
    return lacking
