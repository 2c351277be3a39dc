"""Editing Mach-O load commands. Every edit breaks the signature, so signing comes last."""

from pathlib import Path

from macholib.mach_o import LC_RPATH
from macholib.MachO import MachO
from repairwheel.macos import machotools

from orchestrator.base.errors import BuildError
from orchestrator.formats.binaries.model import Binary
from orchestrator.split.repair.job import Edit


def edit(path: Path, binary: Binary, change: Edit) -> None:
    search = binary.search if change.search is None else change.search
    try:
        # What frees room in the header goes before what takes it.
        _remove_search_entries(path, set(binary.search) - set(search))
        for old, new in change.renames.items():
            machotools.set_install_name(path, old, new, ad_hoc_sign=False)
        if change.soname:
            machotools.set_install_id(path, change.soname, ad_hoc_sign=False)
        for entry in search:
            if entry not in binary.search:
                machotools.add_rpath(path, entry, ad_hoc_sign=False)
        machotools.replace_signature(path, "-")
    except ValueError as error:
        hint = "Link it with -Wl,-headerpad_max_install_names, or keep its libraries with `split.keep`."
        raise BuildError(f"{path.name} has too little room in its header for a new search path.", hint) from error


def _remove_search_entries(path: Path, entries: set[str]) -> None:
    """repairwheel can add an LC_RPATH command, and has no public way to take one out."""
    if not entries:
        return
    image = MachO(str(path), allow_unknown_load_commands=True)
    for header in image.headers:
        for command in list(header.commands):
            load, _, text = command
            if load.cmd == LC_RPATH and text.partition(b"\0")[0].decode() in entries:
                header.commands.remove(command)
                header.header.ncmds -= 1
                header.changedHeaderSizeBy(-load.cmdsize)
    with path.open("r+b") as file:
        image.write(file)
