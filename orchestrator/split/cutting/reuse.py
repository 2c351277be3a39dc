"""`--reuse-native`: keeping an earlier release's native wheel when nothing in it has changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.base.errors import InputError
from orchestrator.base.progress import Progress
from orchestrator.formats.binaries.model import ALIAS_SUFFIX
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.machines import installs_wherever, share_a_machine
from orchestrator.formats.wheels.manifest import IDENTITY_FILE
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.pins import is_stand_in
from orchestrator.formats.wheels.read import read_sound_wheel

_MOST_NAMED = 20
# The fields that change what gets installed, or on which terms. A new link or author is not worth an upload.
_BINDING_FIELDS = ("Requires-Dist", "Requires-Python", "Provides-Extra", "License", "License-Expression")
_NOT_FOR_BINDINGS = "With relocated bindings, the native wheel holds the Python code and has the release's version."


@dataclass(frozen=True)
class EarlierNatives:
    """Native wheels that are published already, one for each platform and variant."""

    wheels: Sequence[StoredWheel] = ()

    @classmethod
    def read(cls, paths: Sequence[Path], scratch: Path) -> "EarlierNatives":
        """Read the files of `--native-wheel`. Raise InputError if there is none, or one is no native wheel."""
        if not paths:
            hint = "Give the earlier release's native wheel with --native-wheel."
            raise InputError("--reuse-native has no native wheel to reuse.", hint)
        wheels = [read_sound_wheel(path, scratch) for path in dict.fromkeys(paths)]
        # A pattern such as `*_native-*.whl` also matches a release's empty stand-in.
        natives = [NativeWheel.of(wheel) for wheel in wheels if not is_stand_in(wheel)]
        for native in natives:
            if native.manifest.layout == "bindings":
                raise InputError(f"--reuse-native does not apply to {native.wheel.label}.", _NOT_FOR_BINDINGS)
        return cls([NativeWheel.given(native.wheel).wheel for native in natives])

    def check_projects(self, projects: Iterable[str]) -> None:
        """Raise InputError if a wheel belongs to none of the projects that are being made."""
        names = sorted({canonicalize_name(name) for name in projects})
        for wheel in self.wheels:
            owner = NativeWheel.of(wheel).manifest.project
            if canonicalize_name(owner) not in names:
                hint = "Give the native wheel of this project's last release."
                raise InputError(f"{wheel.label} belongs to {owner}, not to {' or '.join(names)}.", hint)

    def unchanged(self, native: Wheel, progress: Progress) -> StoredWheel | None:
        """Return the earlier wheel that can stand for the new, repaired `native`. If none can, say what differs.

        Raise InputError if the wheel for its platform is of a later version.
        """
        if not self.wheels:
            return None
        rivals = [wheel for wheel in self.wheels if _is_rival(wheel, native)]
        if not rivals:
            progress.warn(f"No --native-wheel has the name and platform of {native.filename}, so a new one is made.")
            return None
        for rival in rivals:
            _check_is_earlier(rival, native)
        differences = {rival: differences_between(rival, native) for rival in rivals}

        def distance(rival: StoredWheel) -> tuple[bool, bool, int]:
            # Variants differ in their local labels. The changes that matter are those within one variant.
            is_other_variant = Version(rival.version).local != Version(native.version).local
            return bool(differences[rival]), is_other_variant, len(differences[rival])

        closest = min(rivals, key=distance)
        if differences[closest]:
            progress.warn(_why_not(closest, native, differences[closest]))
            return None
        progress.say(f"reusing {closest.label}")
        return closest


def differences_between(earlier: Wheel, native: Wheel) -> list[str]:
    """Return each reason why `earlier` cannot stand for `native`."""
    found = _file_differences(_payload(earlier), _payload(native))
    found += _file_differences(_declarations(earlier), _declarations(native))
    for field in _BINDING_FIELDS:
        if sorted(earlier.metadata.get_all(field)) != sorted(native.metadata.get_all(field)):
            found.append(f"its {field} differs")
    if not installs_wherever(earlier.platform_tags, native.platform_tags):
        found.append(f"it does not install on every machine that {'.'.join(native.platform_tags)} admits")
    before, now = Version(earlier.version), Version(native.version)
    if before.is_prerelease and not now.is_prerelease:
        found.append("it is a pre-release, which installers avoid as the dependency of a final release")
    if before.local and not now.local and not now.is_devrelease:
        found.append("its version has a local label, so it cannot be on PyPI with this release")
    return found


def _is_rival(earlier: Wheel, native: Wheel) -> bool:
    return earlier.key == native.key and share_a_machine(earlier.platform_tags, native.platform_tags)


def is_later(version: Version, than: Version) -> bool:
    """Whether `version` was made after `than`. A nightly sorts below the release that it is named after."""
    if than.is_devrelease and not version.is_devrelease:
        return Version(version.base_version) > Version(than.base_version)
    return Version(version.public) > Version(than.public)


def _check_is_earlier(given: Wheel, native: Wheel) -> None:
    if is_later(Version(given.version), than=Version(native.version)):
        hint = "Give the native wheel of an earlier release, or leave out --reuse-native."
        raise InputError(f"{given.label} is of a later version than {native.version}.", hint)


def _why_not(earlier: Wheel, native: Wheel, differences: Sequence[str]) -> str:
    lines = [f"{earlier.label} cannot be reused, so a new native wheel is made:", *differences[:_MOST_NAMED]]
    if len(differences) > _MOST_NAMED:
        lines.append(f"and {len(differences) - _MOST_NAMED} more")
    if Version(earlier.version) == Version(native.version):
        lines.append("The new one has the same version. If the earlier one is published, raise the version.")
    return "\n  ".join(lines)


def _payload(wheel: Wheel) -> dict[str, WheelFile]:
    """Return the files to install, without the generated ones that hold the version or lead to a library."""
    identity = f"{NativeWheel.of(wheel).manifest.package}/{IDENTITY_FILE}"
    return {path: file for path, file in wheel.files.items() if path != identity and not path.endswith(ALIAS_SUFFIX)}


def as_reused(earlier: Wheel, native: Wheel) -> Wheel:
    """Return what thin wheels are repaired against: the published files, with this release's old paths."""
    return earlier.with_manifest(NativeWheel.of(native).manifest.updated(build_id=NativeWheel.of(earlier).ref.build_id))


def _declarations(wheel: Wheel) -> dict[str, WheelFile]:
    """Return the licence files and entry points. An SBOM names the version, so it always differs."""
    return {f".dist-info/{path}": file for path, file in wheel.info.items() if not path.startswith("sboms/")}


def _file_differences(before: Mapping[str, WheelFile], after: Mapping[str, WheelFile]) -> list[str]:
    found = []
    for path in sorted(before.keys() | after.keys()):
        if path not in before:
            found.append(f"{path} is new")
        elif path not in after:
            found.append(f"{path} is gone")
        elif before[path].digest != after[path].digest:
            found.append(f"{path} differs")
        elif _is_executable(before[path]) != _is_executable(after[path]):
            found.append(f"{path} differs in its execute bit")
    return found


def _is_executable(file: WheelFile) -> bool:
    # Installers keep nothing else of a mode.
    return bool(file.mode & 0o111)
