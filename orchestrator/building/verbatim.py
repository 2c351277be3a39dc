"""Putting edited `.py` files into the last thin wheel, when that provably equals a full build."""

from collections import Counter
from collections.abc import Collection, Mapping

from orchestrator.building.project import SourceProject
from orchestrator.pycode.module import SourceModule
from orchestrator.source.snapshot import SourceFile
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel


def updated_wheel(
    project: SourceProject, last: Wheel, before: Mapping[str, str], edited: Collection[str]
) -> Wheel | None:
    """Return `last` with the edited files in it, or None if only a build can tell what they do.

    `before` has the fingerprints of the source that it was built from.
    """
    if not all(before.get(path, "").startswith(("file:", "exec:")) and path in project.snapshot for path in edited):
        return None
    patched = {patch.file for patch in project.recipe.patches}
    copies_in_source = Counter(before.values())
    copies_in_wheel = Counter(file.digest for file in last.files.values())
    replacements = []
    for path in edited:
        was, edit = SourceFile.from_fingerprint(before[path]), project.snapshot[path]
        old = _copy_in(last, path)
        if old is None or old.digest != was.wheel_digest or old.path in patched or edit.kind != was.kind:
            return None
        if copies_in_wheel[old.digest] > copies_in_source[before[path]]:
            return None  # the build put this file in several places
        new = old.rewritten((project.source / path).read_bytes())
        if new.digest != edit.wheel_digest:
            return None  # edited again since the snapshot
        if any(SourceModule(file).opens_libraries.is_possible for file in (old, new)):
            return None  # the repair looks at how Python code opens libraries
        replacements.append(new)
    return last.adding(replacements)


def _copy_in(wheel: Wheel, source_path: str) -> WheelFile | None:
    """A wheel lacks the folders above a package, such as src/."""
    parts = source_path.split("/")
    places = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((wheel.files[place] for place in places if place in wheel.files), None)
