"""One native wheel for the wheels of several interpreters. Libraries of two builds are never mixed."""

from orchestrator.binaries.names import base_name, unhashed
from orchestrator.cutting.relocation import Cut
from orchestrator.errors import BuildError
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeWheel


def as_seen_by(cut: Cut, native: NativeWheel[Wheel]) -> NativeWheel[Wheel]:
    """Return `native` with a manifest that maps this cut's libraries to its own. Raise BuildError if they differ.

    Two builds of one release differ in bytes, and so in the hashes in bundled names. Here the names
    are compared; the static checks then compare the symbols.
    """
    if cut.moved_binaries.keys() == native.manifest.moved.keys():
        return native
    ours = {unhashed(old): new for old, new in native.manifest.moved.items()}
    theirs = {unhashed(old): old for old in cut.moved_binaries}
    if ours.keys() != theirs.keys():
        native_label, label = native.wheel.label, cut.source.label
        differences = [f"\n  only in {native_label}: {name}" for name in sorted(ours.keys() - theirs.keys())]
        differences += [f"\n  only in {label}: {name}" for name in sorted(theirs.keys() - ours.keys())]
        message = f"{label} has other native libraries than {native_label}:{''.join(differences)}"
        raise BuildError(message, "Build all wheels with the same options, or split this one by itself.")
    moved = {old: ours[name] for name, old in theirs.items()}
    renamed = {base_name(old): base_name(new) for old, new in moved.items() if base_name(old) != base_name(new)}
    return NativeWheel.of(native.wheel.with_manifest(native.manifest.updated(moved=moved, renamed=renamed)))
