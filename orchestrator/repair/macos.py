"""Editing Mach-O load commands. Every edit breaks the signature, so signing comes last."""

from pathlib import Path

from repairwheel.macos import machotools

from orchestrator.binaries.model import Binary
from orchestrator.errors import BuildError
from orchestrator.repair.edits import Edit


def edit(path: Path, binary: Binary, change: Edit) -> None:
    search = binary.search if change.search is None else change.search
    try:
        # What frees room in the header goes before what takes it.
        machotools._delete_rpaths(path, {*binary.search} - {*search}, ad_hoc_sign=False)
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
