"""One native wheel for the wheels of several interpreters."""

from orchestrator.binaries.names import base_name, unhashed
from orchestrator.cutting.cut import Cut
from orchestrator.errors import BuildError
from orchestrator.wheels.model import Wheel


def adopt(native: Wheel, sibling: Cut) -> Wheel:
    """`native` as `sibling`'s thin wheel must see it: under the names that its own libraries had.

    Two builds of one release differ in bytes, and so in the hashes in bundled names. Here the names
    are compared; the static checks then compare the symbols.
    """
    assert native.manifest and sibling.native.manifest
    ours = {unhashed(old): new for old, new in native.manifest.moved.items()}
    theirs = {unhashed(old): old for old in sibling.native.manifest.moved}
    if ours.keys() != theirs.keys():
        differences = [f"\n  only in {native.label}: {name}" for name in sorted(ours.keys() - theirs.keys())]
        differences += [f"\n  only in {sibling.source.label}: {name}" for name in sorted(theirs.keys() - ours.keys())]
        message = f"{sibling.source.label} has other native libraries than {native.label}:{''.join(differences)}"
        raise BuildError(message, "Build all wheels with the same options, or split this one by itself.")
    moved = {old: ours[name] for name, old in theirs.items()}
    renamed = {base_name(old): base_name(new) for old, new in moved.items() if base_name(old) != base_name(new)}
    return native.with_manifest(native.manifest.updated(moved=moved, renamed=renamed))
