"""`--reuse-native` for a build from source."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.building.project import Project
from orchestrator.cutting.reuse import EarlierNatives
from orchestrator.errors import InputError
from orchestrator.finish.shipment import Built
from orchestrator.repair.package import with_version
from orchestrator.system.files import sha256_of
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.write import stage


@dataclass(frozen=True, kw_only=True)
class Reused(Built):
    """A native wheel that is published already, and so is not delivered. `wheel` has its version and contents."""

    earlier: StoredWheel
    """The published wheel, with which thin wheels are verified."""


def read_earlier(paths: list[Path], project: Project) -> EarlierNatives:
    """Read the files of --native-wheel. Raise InputError if they, or the recipe, do not allow reuse."""
    split = project.recipe.split
    if split.gpu_arch or split.relocate == "bindings":
        message = '--reuse-native goes neither with --gpu-arch nor with `relocate = "bindings"`.'
        raise InputError(message, "Leave one of them out.")
    earlier = EarlierNatives.read(paths, project.scratch)
    earlier.check_projects([project.recipe.project.name])
    return earlier


def earlier_or_new(native: Built, earlier: EarlierNatives, project: Project) -> Built:
    """Return what thin wheels are to pin: a `Reused` if an earlier wheel has the contents of `native`."""
    unchanged = earlier.unchanged(native.wheel, project.progress)
    if unchanged is None:
        return native
    # Repair goes by the manifest, and the earlier one's may describe another source.
    stamped = stage(with_version(native.wheel, unchanged.version), project.scratch)
    sha256 = sha256_of(unchanged.path)
    return Reused(stamped, sha256, "given", native.seconds, native.built_as, earlier=unchanged)
