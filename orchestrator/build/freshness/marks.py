"""What a published native wheel says about its sources: enough to compare them, and not their names.

A build that was traced marks only the files that it read, the sizes of those that it looked at, and the
names in each folder where it looked.
Any other marks every input. Only the first kind has a mark for the top folder.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from orchestrator.base import records
from orchestrator.build.freshness.freshness import SourceReads
from orchestrator.build.freshness.key import ABSENT, Inputs
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.paths import folder_of, folders_of

_TOP = "/"
_SIZE = "'s size"


def mark_of(text: str) -> str:
    return records.digest(text)[:10]


def source_marks(inputs: Inputs, reads: SourceReads, size_of: Callable[[str], int]) -> dict[str, str]:
    """`inputs` has every file that is not python-only, and the listed ones that the build read."""
    if reads.seen is None:
        return _marks(inputs.files)
    seen = reads.seen
    folders = {_TOP, *(f"{folder}/" for folder in (*seen.folders, *map(folder_of, (*seen.sought, *seen.noticed))))}
    values = _all_values(inputs, size_of)
    wanted = {*seen.contents, *folders, *(path + _SIZE for path in seen.noticed)}
    return _marks({path: values[path] for path in sorted(values.keys() & wanted)})


def differences_from(marks: Mapping[str, str], inputs: Inputs, size_of: Callable[[str], int]) -> list[str]:
    """Return a phrase for each way in which these inputs are not those that `marks` were made from."""
    was_traced = mark_of(_TOP) in marks
    values = _all_values(inputs, size_of) if was_traced else inputs.files
    changes = []
    for path, value in values.items():
        theirs = marks.get(mark_of(path))
        if theirs is None and not was_traced:
            changes.append(f"{path} is new")
        elif theirs not in (None, mark_of(value)):
            changes.append(
                f"the folder .{_TOP}{path.strip('/')} has other files" if path.endswith("/") else f"{path} differs"
            )
    if removed := len(marks.keys() - set(map(mark_of, values))):
        changes.append(f"{removed} of its source files are not here")
    return changes


def _all_values(inputs: Inputs, size_of: Callable[[str], int]) -> dict[str, str]:
    present = [path for path, value in inputs.files.items() if inputs.counts_contents_of(path) and value != ABSENT]
    return inputs.files | _listings(inputs.files) | {path + _SIZE: str(size_of(path)) for path in present}


def _marks(values: Mapping[str, str]) -> dict[str, str]:
    return {mark_of(path): mark_of(value) for path, value in values.items()}


def _listings(paths: Collection[str]) -> dict[str, str]:
    names = defaultdict(list)
    for path in (*paths, *folders_of(paths)):
        names[f"{folder_of(path)}/"].append(base_name(path))
    return {folder: "/".join(sorted(inside)) for folder, inside in names.items()}
