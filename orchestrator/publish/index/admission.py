"""Describing the files that are to be published, and refusing those that would break the index."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import ZipFile

from packaging.version import Version

from orchestrator.base.errors import BuildError
from orchestrator.base.files import sha256_of
from orchestrator.base.findings import Finding
from orchestrator.base.findings.releases import partly_split, sources_differ
from orchestrator.formats.wheels.machines import installs_wherever, share_a_machine
from orchestrator.formats.wheels.manifest import new_name
from orchestrator.formats.wheels.markers import applies_to
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.names import parse_wheel_name, superseded_names, supersedes
from orchestrator.formats.wheels.pins import (
    Pin,
    idle_pins,
    is_pinned,
    is_stand_in,
    own_pins,
    pin_in,
    stands_in_everywhere,
)
from orchestrator.formats.wheels.sdist import SourcePackage
from orchestrator.formats.wheels.variants import gpu_of, gpus_failed_by
from orchestrator.publish.index.ledger import File, Ledger, PinnedVersion

NEVER_REPLACED = (
    "A published file is never replaced. Publish under a new version, or a nightly under its next --serial."
)
_TOGETHER = "Publish the two together."
_WHOLE_SET = "Publish all the wheels that --gpu-variants wrote."


@dataclass(frozen=True)
class Upload:
    file: File
    path: Path
    metadata: bytes = b""


class Catalogue:
    """What an index holds or once held, by project and version, as files are added to it."""

    def __init__(self, ledger: Ledger) -> None:
        self.listed = _by_release(ledger.files)
        self._retired = _by_release([*ledger.retiring, *ledger.retired])
        self._pinned_names = {file.project for file in ledger.files if file.is_pinned}

    def admit(self, wheels: Sequence[StoredWheel], sdists: Sequence[SourcePackage], source: str | None) -> list[Upload]:
        """Describe each file, the pinned wheels first. Raise BuildError for one that must not be added."""
        uploads = []
        for wheel in sorted(wheels, key=lambda wheel: not is_pinned(wheel)):
            uploads.append(self._add(self._describe_wheel(wheel, source)))
        for wheel in wheels:
            self._check_variant(wheel)
            self._check_stand_in(wheel)
        self._check_rebuilds({upload.file.release.version for upload in uploads})
        uploads += [self._add(_describe_sdist(sdist)) for sdist in sdists]
        return list({upload.file.path: upload for upload in uploads}.values())

    def _add(self, upload: Upload) -> Upload:
        file = upload.file
        siblings = self.listed[file.release]
        for other in siblings:
            _refuse_other_layout(file, other)
        for other in self._retired[file.release]:
            if _is_same_file(file, other) and other.sha256 != file.sha256:
                raise BuildError(f"{file.filename} was once in the index with other contents.", NEVER_REPLACED)
        for other in siblings:
            if _is_same_file(file, other):
                if other.sha256 != file.sha256:
                    raise BuildError(f"{file.filename} is already in the index with other contents.", NEVER_REPLACED)
                return Upload(other, upload.path, upload.metadata)
        for other in siblings:
            _refuse_rivals(file, other)
        siblings.append(file)
        if file.is_pinned:
            self._pinned_names.add(file.project)
        return upload

    def _check_rebuilds(self, versions: Collection[Version]) -> None:
        """Every Python gets the native wheel with the highest build tag, and needs a thin wheel for that."""
        files = [file for release, files in self.listed.items() if release.version in versions for file in files]
        outdated = superseded_names([file.filename for file in files])
        taken = [file for file in files if file.filename not in outdated]
        for native in (file for file in files if file.role == "native" and file.filename in outdated):
            if any(file.role == "native" and file.build_id == native.build_id for file in taken):
                continue
            for thin in (file for file in taken if file.role == "thin" and file.build_id == native.build_id):
                message = f"{thin.filename} needs {native.filename}, and installers would take the rebuild of that."
                raise BuildError(message, "Publish the rebuilds for all Pythons together.")

    def disagreements(self, release: Pin) -> list[Finding]:
        """Return how a version's wheels contradict each other."""
        files = [file for file in self.listed[release] if file.is_wheel]
        built = [(file.filename, parse_wheel_name(file.filename).build, file.built_from) for file in files]
        findings = sources_differ(built)
        split = next((file for file in files if file.role and file.pinned_releases), None)
        if unlike := [file.filename for file in files if split and file.pinned_releases != split.pinned_releases]:
            findings.append(replace(partly_split(str(release), unlike), severity="error"))
        return findings

    def _describe_wheel(self, wheel: StoredWheel, source: str | None) -> Upload:
        metadata = _metadata_of(wheel.path)
        manifest = wheel.manifest
        if not own_pins(wheel):
            self._check_whole(wheel)
        natives = [self._require_pinned(wheel, pin) for pin in own_pins(wheel)]
        file = File(
            project=wheel.key,
            version=wheel.version,
            filename=wheel.path.name,
            sha256=sha256_of(wheel.path),
            metadata_sha256=hashlib.sha256(metadata).hexdigest(),
            requires_python=wheel.metadata.get("Requires-Python"),
            role="stand-in" if is_stand_in(wheel) else wheel.role,
            build_id=manifest.build_id if manifest else None,
            needs=next(iter(natives), None),
            source=source,
            gpu_archs=_gpu_archs(wheel),
            pins=self._pins_on_split_wheels(wheel),
            size=wheel.size,
        )
        return Upload(file.with_origin(manifest) if manifest else file, wheel.path, metadata)

    def _check_variant(self, wheel: StoredWheel) -> None:
        if not wheel.variant:
            return
        siblings = [file for file in self.listed[Pin.on(wheel)] if file.tags == wheel.tags]
        if gpu_of(wheel.variant) is None:
            raise BuildError(f"{wheel.label} is a wheel variant that split-build did not make.", "Leave it out.")
        if all(file.variant_label for file in siblings):
            raise BuildError(
                f"The index has no unpruned wheel beside {wheel.label}, so pip would get none.", _WHOLE_SET
            )
        if failed := gpus_failed_by(wheel, (file.variant_label for file in siblings)):
            message = f"{wheel.label} would be offered to sm_{failed[0]}, whose code is in a variant that is missing."
            raise BuildError(message, _WHOLE_SET)

    def _check_stand_in(self, wheel: StoredWheel) -> None:
        if not stands_in_everywhere(wheel):
            return
        files = (file for files in self.listed.values() for file in files if file.role == "native")
        for file in files:
            if Pin.on(wheel) in file.pinned_releases and file.is_wide:
                message = f"{file.filename} is listed for every Python, so {wheel.label} would pass for its bindings."
                raise BuildError(message, "Run `release` again, and give it the published files with --published.")

    def _pins_on_split_wheels(self, wheel: StoredWheel) -> tuple[PinnedVersion, ...]:
        # A release's whole wheels may be published before the wheels that they pin for other platforms.
        usual_names = (new_name(wheel.key, "libraries"), new_name(wheel.key, "bindings"))
        pins = filter(None, map(pin_in, wheel.metadata.requirements()))
        names = {*self._pinned_names, *usual_names, *idle_pins(wheel)}
        ours = {pin for pin in pins if pin.name in names}
        return tuple(PinnedVersion(pin.name, str(pin.version)) for pin in sorted(ours))

    def _require_pinned(self, wheel: StoredWheel, pin: Pin) -> str | None:
        """Raise BuildError if the index cannot satisfy the pin. If it is on a native wheel, return that file's name."""
        same_build = [file for file in self.listed[pin] if wheel.manifest and file.build_id == wheel.manifest.build_id]
        if wheel.role == "native":
            if not any(share_a_machine(file.platform_tags, wheel.platform_tags) for file in same_build):
                raise BuildError(f"The index has no bindings wheel for {wheel.label}.", _TOGETHER)
            return None
        for file in sorted(same_build, key=lambda file: file.variant_label):
            if installs_wherever(file.platform_tags, wheel.platform_tags):
                return file.filename
        message = f"The index does not have the native wheel {pin.name} for all the machines that {wheel.label} admits."
        raise BuildError(message, _TOGETHER)

    def _check_whole(self, wheel: StoredWheel) -> None:
        """`release` makes a whole wheel pin the native name too, which its stand-in then satisfies."""
        for requirement in wheel.metadata.requirements():
            pin = pin_in(requirement)
            if pin is None or pin.name not in self._pinned_names or not applies_to(requirement, wheel):
                continue
            if not any(share_a_machine(file.platform_tags, wheel.platform_tags) for file in self.listed[pin]):
                hint = "Publish all the files that `split-build release` wrote."
                raise BuildError(f"{wheel.label} needs {pin}, and the index has none for its platform.", hint)


def _by_release(files: Iterable[File]) -> defaultdict[Pin, list[File]]:
    grouped: defaultdict[Pin, list[File]] = defaultdict(list)
    for file in files:
        grouped[file.release].append(file)
    return grouped


def _is_same_file(file: File, other: File) -> bool:
    """Whether installers take two files of one release for the same, however their names are spelled."""
    if file.is_wheel and other.is_wheel:
        ours, theirs = (parse_wheel_name(one.filename)._replace(tag_spelling="") for one in (file, other))
        return ours == theirs
    return file.is_wheel == other.is_wheel


def _refuse_other_layout(file: File, other: File) -> None:
    if file.is_of_other_layout(other) and share_a_machine(file.platform_tags, other.platform_tags):
        message = f"{file.filename} and {other.filename} are the two layouts of one version, for the same machines."
        raise BuildError(message, "Publish one layout only. Split into an empty folder, so that the two do not mix.")


def _refuse_rivals(file: File, other: File) -> None:
    """Of two wheels that fit the same machine and Python, an installer takes the same one for every user."""
    both_native = file.role == other.role == "native" and share_a_machine(file.platform_tags, other.platform_tags)
    both_whole = file.role is None and other.role is None and file.tags == other.tags
    if not both_native and not both_whole:
        return
    if file.gpu_archs != other.gpu_archs and file.variant_label == other.variant_label:
        message = f"{file.filename} and {other.filename} hold code for different GPUs, and installers cannot choose."
        raise BuildError(message, "Publish each architecture's folder under a --variant of its own.")
    is_rebuild = supersedes(file.filename, other.filename) or supersedes(other.filename, file.filename)
    if file.build_id != other.build_id and not is_rebuild:
        message = f"{file.filename} and {other.filename} are different builds for the same machines."
        raise BuildError(message, "Split all of a platform's wheels against one native wheel, with --native-wheel.")


def _gpu_archs(wheel: StoredWheel) -> tuple[str, ...]:
    if wheel.manifest:
        return tuple(wheel.manifest.gpu_archs)
    # A wheel that was pruned whole has no manifest, and only its name tells, as in 1sm90.
    pruned_for = re.search(r"sm(\d+)$", wheel.variant or wheel.build)
    return (f"sm_{pruned_for[1]}",) if pruned_for else ()


def _metadata_of(wheel: Path) -> bytes:
    """Return METADATA byte for byte: installers compare the served copy with the wheel's own."""
    with ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.count("/") == 1]
        return archive.read(next(name for name in names if name.endswith(".dist-info/METADATA")))


def _describe_sdist(sdist: SourcePackage) -> Upload:
    file = File(
        project=sdist.key,
        version=str(sdist.version),
        filename=sdist.path.name,
        sha256=sha256_of(sdist.path),
        metadata_sha256="",
        requires_python=sdist.metadata.get("Requires-Python") if sdist.metadata else "",
        role=None,
        build_id=None,
        needs=None,
        source=None,
        size=sdist.path.stat().st_size,
    )
    return Upload(file, sdist.path)
