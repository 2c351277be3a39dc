"""Putting edited `.py` files into the last thin wheel, when that provably equals a full build."""

from collections import Counter
from collections.abc import Collection, Mapping

from orchestrator.building.project import Project
from orchestrator.linkage.sources import opens_libraries
from orchestrator.recipe.globs import matcher
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.record import encode_digest


def updated_wheel(project: Project, last: Wheel, before: Mapping[str, str], read: Collection[str]) -> Wheel | None:
    """`before` is the source that `last` was built from, and `read` the files that its build ran or parsed."""
    now, recipe = project.snapshot, project.recipe
    if before.keys() != now.keys():
        return None
    is_verbatim = matcher(recipe.project.verbatim)
    patched = {patch.file for patch in recipe.patches}
    files = dict(last.files)
    in_source = Counter(value for value in before.values())
    in_wheel = Counter(member.digest for member in last.files.values())
    for path in (path for path in now if now[path] != before[path]):
        kind, _, content = before[path].partition(":")
        if (
            not (path.endswith(".py") and is_verbatim(path) and path not in read and now[path].startswith(kind))
            or kind == "link"
        ):
            return None
        digest = encode_digest("sha256", bytes.fromhex(content))
        parts = path.split("/")
        places = ("/".join(parts[start:]) for start in range(len(parts)))
        place = next((place for place in places if place in last.files), None)
        # More copies in the wheel than in the source: the build put this file in several places.
        if (
            not place
            or place in patched
            or last.files[place].digest != digest
            or in_wheel[digest] > in_source[before[path]]
        ):
            return None
        old, new = last.files[place], last.files[place].rewritten((project.source / path).read_bytes())
        edited_again = new.digest != encode_digest("sha256", bytes.fromhex(now[path].partition(":")[2]))
        # The repair looks at how Python code opens libraries.
        if edited_again or opens_libraries(old.read()) or opens_libraries(new.read()):
            return None
        files[place] = new
    return last.with_files(files.values())
