"""`--reuse-native`: keeping an earlier release's native wheel when nothing in it has changed."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.system.progress import Progress
from orchestrator.wheels.model import StoredWheel, Wheel

_NAMED = 8


@dataclass(frozen=True)
class EarlierNatives:
    """Native wheels that are published already, one for each platform and variant."""

    wheels: Sequence[StoredWheel] = ()

    def unchanged(self, native: Wheel, progress: Progress) -> StoredWheel | None:
        """Return the earlier wheel that can stand for the new `native`. If none can, say what differs."""
        rivals = [wheel for wheel in self.wheels if wheel.key == native.key and wheel.platform == native.platform]
        if not rivals:
            return None
        closest = min(rivals, key=lambda wheel: len(_differences(wheel, native)))
        differences = _differences(closest, native)
        if differences:
            progress.warn(f"{closest.label} cannot be reused; these differ: {', '.join(differences[:_NAMED])}.")
            return None
        progress.say(f"reusing {closest.label}")
        return closest


def _differences(earlier: Wheel, native: Wheel) -> list[str]:
    before, after = _contents(earlier), _contents(native)
    return [path for path in sorted(before.keys() | after.keys()) if before.get(path) != after.get(path)]


def _contents(wheel: Wheel) -> dict[str, tuple[str, int]]:
    """The identity is left out, because it holds the version."""
    return {path: (file.digest, file.mode) for path, file in wheel.files.items() if not path.endswith("/_identity.py")}
