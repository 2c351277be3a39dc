"""Where each platform's loader looks for a library.

`chain` is the binary that needs it, then the one that loaded that, and so on back to the first.
"""

from collections.abc import Callable, Iterator, Sequence

from orchestrator.binaries.model import Format
from orchestrator.linkage.site import Node
from orchestrator.wheels.paths import expand_origin, folder_of, join


def _elf(name: str, chain: Sequence[Node]) -> Iterator[str]:
    """ld.so(8): a RUNPATH serves its own file alone and hides every RPATH; RPATHs are inherited."""
    node = chain[0]
    if "/" in name:
        if (path := expand_origin(name, node.path)) is not None:
            yield path
        return
    owners = [owner for owner in chain if owner.binary.search_inherited] if node.binary.search_inherited else [node]
    for owner in owners:
        for folder in owner.folders:
            yield join(folder, name)


def _macho(name: str, chain: Sequence[Node]) -> Iterator[str]:
    """dyld(1): `@rpath` tries the LC_RPATHs of the whole chain."""
    if name.startswith("@rpath/"):
        for owner in chain:
            for folder in owner.folders:
                yield join(folder, name.removeprefix("@rpath/"))
        return
    owner = chain[-1] if name.startswith("@executable_path") else chain[0]
    if (path := expand_origin(name, owner.path, owner.binary.executable)) is not None:
        yield path


def _pe(name: str, chain: Sequence[Node]) -> Iterator[str]:
    """The first file's folder serves the whole chain. In Python, so do the folders that our loader adds."""
    first = chain[-1]
    yield join(folder_of(first.path), name)
    if first.wheel.manifest and not first.binary.executable:
        for folder in first.wheel.manifest.library_folders:
            yield join(folder, name)


CANDIDATES: dict[Format, Callable[[str, Sequence[Node]], Iterator[str]]] = {"elf": _elf, "macho": _macho, "pe": _pe}
