"""Completing the wheels that are being published, so that no machine is worse off than with whole wheels.

They may come straight from `split`, and one version's files may arrive in several runs.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.base.errors import BuildError
from orchestrator.base.files import sha256_of
from orchestrator.base.findings import Finding
from orchestrator.base.findings.releases import WORSE_OFF
from orchestrator.formats.wheels.machines import share_a_machine
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.narrowing import is_shared_wheel, is_wide, narrowed
from orchestrator.formats.wheels.pins import Pin, is_pinned, own_pins, stand_in_for, stands_in_everywhere
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.formats.wheels.sdist import SourcePackage
from orchestrator.formats.wheels.write import stage
from orchestrator.publish.index.ledger import File
from orchestrator.publish.index.storage import Storage


class Holdings:
    """The files that one index lists. Those that are needed are fetched into `scratch`, each of them once."""

    def __init__(self, storage: Storage, variant: str, files: Sequence[File], scratch: Path) -> None:
        self._storage = storage
        self._variant = variant
        self._files = files
        self._scratch = scratch
        self.findings: list[Finding] = []

    def partners_of(self, given: Sequence[StoredWheel]) -> list[StoredWheel]:
        """Return the published wheels that belong to the builds of `given`, and that those do not work without.

        Raise BuildError if one of them is damaged.
        """
        names = {wheel.path.name for wheel in given}
        builds = {wheel.manifest.build_id for wheel in given if wheel.manifest}
        candidates = [file for file in self._files if file.build_id in builds and file.filename not in names]
        wanted = [file for file in candidates if any(_is_partner(file, wheel) for wheel in given)]
        return [self._fetch(file, given) for file in wanted]

    def completed(self, given: Sequence[StoredWheel], sdists: Sequence[SourcePackage]) -> list[StoredWheel]:
        """Return what to publish for `given`: shared wheels for just the Pythons that have bindings, and stand-ins."""
        listed = {file.filename for file in self._files}
        partners = self.partners_of(given)
        published = [*partners, *(wheel for wheel in given if wheel.path.name in listed)]
        wheels = [self._stored(wheel) for wheel in narrowed([*given, *partners], published)]
        return [*wheels, *map(self._stored, self._stand_ins(wheels, sdists))]

    def _stored(self, wheel: Wheel) -> StoredWheel:
        return wheel if isinstance(wheel, StoredWheel) else stage(wheel, self._scratch)

    def _stand_ins(self, wheels: Sequence[StoredWheel], sdists: Sequence[SourcePackage]) -> Iterator[Wheel]:
        """A lock file gives the wheels' pins to the machines that build the source package too."""
        new_sources = {Pin(sdist.key, sdist.version) for sdist in sdists}
        sources = new_sources | {file.release for file in self._files if not file.is_wheel}
        versions = sources & (new_sources | set(map(Pin.on, wheels)))
        if not versions:
            return
        siblings = [file for file in self._files if file.release in versions and file.role]
        pins = {pin for file in siblings for pin in file.pinned_releases}
        pins |= {pin for wheel in wheels if Pin.on(wheel) in versions for pin in own_pins(wheel)}
        pins -= {file.release for file in self._files if file.stands_in_everywhere}
        pins -= {Pin.on(wheel) for wheel in wheels if stands_in_everywhere(wheel)}
        for wide in (file for file in siblings if file.is_wide):
            message = f"{wide.filename} is published for every Python, and hides the source package from some."
            self.findings.append(WORSE_OFF.finding(message, "The next version will not.", severity="warning"))
            pins -= wide.pinned_releases
        for pin in sorted(pins):
            yield from map(stand_in_for, self._real_wheels(pin, wheels)[:1])

    def _real_wheels(self, pin: Pin, given: Sequence[StoredWheel]) -> list[StoredWheel]:
        at_hand = [wheel for wheel in given if wheel.role and Pin.on(wheel) == pin]
        published = [file for file in self._files if file.build_id and file.release == pin]
        return at_hand or [self._fetch(file, given) for file in published[:1]]

    def _fetch(self, file: File, given: Sequence[StoredWheel]) -> StoredWheel:
        path = self._storage.fetch(f"{self._variant}/{file.path}", self._scratch / file.sha256 / file.filename)
        if path and sha256_of(path) == file.sha256:
            return peek_wheel(path)
        # The user may have only the wide wheel from which an earlier run made it.
        for wheel in given:
            if is_wide(wheel) and Pin.on(wheel) == file.release and wheel.variant == file.variant_label:
                again = stage(wheel.with_tag_set(file.tags), self._scratch)
                if sha256_of(again.path) == file.sha256:
                    return again
        raise BuildError(f"{file.filename} is damaged or missing in the index.", "Publish that file again too.")


def _is_partner(file: File, wheel: Wheel) -> bool:
    manifest = wheel.manifest
    if manifest is None or file.build_id != manifest.build_id:
        return False
    if not share_a_machine(file.platform_tags, wheel.platform_tags):
        return False
    # A shared wheel's tags follow from all the bindings of its version, so those belong together both ways.
    if is_shared_wheel(wheel) or (wheel.role == "thin" and is_pinned(wheel)):
        return file.release.version == Pin.on(wheel).version
    return file.release in own_pins(wheel) and not file.variant_label
