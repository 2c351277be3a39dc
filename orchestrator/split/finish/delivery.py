"""Putting wheels that have passed into their folders."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.base.errors import InputError
from orchestrator.base.files import new_folder, scratch_folder, write_whole
from orchestrator.base.findings import Finding
from orchestrator.base.findings.sets import WRONG_NATIVE_WHEEL
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.names import parse_wheel_name
from orchestrator.formats.wheels.native import is_for_another_build
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.formats.wheels.variants import variants_filename, variants_json
from orchestrator.split.finish.shipment import Built, Delivered, Outcome, Passed, Shipment, Written
from orchestrator.split.finish.transfer import Transfer, transfer_all


class _Parcel(NamedTuple):
    """One wheel for one folder."""

    delivered: Delivered
    transfer: Transfer
    build_id: str | None = None
    """Only of a part that a build made."""


def check_out_folder(out: Path, flag: str = "--out") -> None:
    """Raise InputError, before any work is done, if `out` cannot be made a folder."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"{flag} {out}: {existing} is not a folder.", "Give a folder.")


def deliver(passed: Sequence[Passed]) -> Outcome:
    """Deliver every shipment, or none. A native wheel that several of them share is delivered once."""
    # Of several GPU architectures, the first stands for all.
    outcome = Outcome(bytes_saved=bytes_saved([wheel for item in passed for wheel in item.written[0].wheels]))
    parcels: dict[Path, _Parcel] = {}
    for item in passed:
        outcome.add(item.outcome)
        for written in item.written:
            for parcel in _parcels(written):
                _check_same_division(parcels.setdefault(parcel.transfer.target, parcel), parcel)
    inputs = {path for item in passed for path in item.shipment.inputs}
    shipments = [written.shipment for item in passed for written in item.written]
    others = [Transfer(path, shipment.folder / path.name) for shipment in shipments for path in shipment.other_files]
    debug_files = {target: source for shipment in shipments for target, source in shipment.debug_files.items()}
    others += [Transfer(source, target) for target, source in debug_files.items()]
    replaced = [path for path, parcel in parcels.items() if _replaces_a_native(parcel)]
    with scratch_folder() as scratch:
        others += _variants_files(parcels, scratch)
        transfer_all([*(parcel.transfer for parcel in parcels.values()), *others], inputs)
    outcome.wheels = [parcel.delivered for parcel in parcels.values()]
    for native in replaced:
        outcome.findings += _stranded_thins(native, parcels)
    return outcome


def _replaces_a_native(parcel: _Parcel) -> bool:
    return parcel.delivered.role == "native" and parcel.transfer.target.is_file()


def _stranded_thins(native_path: Path, delivered: Collection[Path]) -> Iterator[Finding]:
    """Warn of each earlier thin wheel in the folder that was made for the native wheel which we have replaced."""
    version = native_path.name.split("-")[1]
    others = [path for path in sorted(native_path.parent.glob(f"*-{version}-*.whl")) if path not in delivered]
    # Opening a large wheel takes a while, and usually there is no other.
    if not others:
        return
    native = peek_wheel(native_path)
    for path in others:
        # Nobody asked about this file, so a damaged one is not our business.
        with suppress(InputError, OSError):
            thin = peek_wheel(path)
            if thin.installs_beside(native) and is_for_another_build(thin, native):
                message = f"{thin.label} was made for another build than the new {native.label}, and will not import."
                hint = "Make all the Pythons' wheels in one run, or remove that file."
                yield WRONG_NATIVE_WHEEL.finding(message, hint, wheel=thin.label, severity="warning")


def _check_same_division(first: _Parcel, other: _Parcel) -> None:
    """Each Python's shipment is divided by itself, and bindings that link other libraries could divide it otherwise."""
    if first.build_id != other.build_id:
        message = f"The Pythons' wheels need different libraries in {first.delivered.name}."
        raise InputError(message, "Build every Python with the same options, or leave out `split.optional`.")


def _variants_files(wheels: Collection[Path], scratch: Path) -> Iterator[Transfer]:
    """Describe the variants among `wheels`, with those that earlier runs put beside them for other platforms."""
    names = {path: parse_wheel_name(path.name) for path in wheels}
    versions = {(path.parent, named.name, named.version) for path, named in names.items() if named.variant}
    for folder, name, version in versions:
        filename = variants_filename(name, str(version))
        pattern = filename.replace("variants.json", "*.whl")
        paths = {*folder.glob(pattern), *(path for path in wheels if path.parent == folder and path.match(pattern))}
        source = new_folder(scratch) / filename
        source.write_bytes(variants_json(path.stem.rpartition("-")[2] for path in paths))
        yield Transfer(source, folder / filename)


def deliver_reports(texts: Mapping[str, str], out: Path, scratch: Path) -> None:
    """Write these files, by name, beside the wheels."""
    for name, text in texts.items():
        write_whole(scratch / name, text.encode())
    transfer_all([Transfer(scratch / name, out / name) for name in texts])


def bytes_saved(wheels: Sequence[StoredWheel]) -> int:
    """Compare the wheels of pairs with the whole ones that they were cut from. Return 0 if those were not measured."""
    halves = [wheel for wheel in {wheel.label: wheel for wheel in wheels}.values() if wheel.role and not wheel.variant]
    whole_sizes = [wheel.manifest.whole_size or 0 for wheel in halves if wheel.manifest and wheel.role == "thin"]
    return sum(whole_sizes) - sum(wheel.size for wheel in halves) if whole_sizes and all(whole_sizes) else 0


def _parcels(item: Written) -> Iterator[_Parcel]:
    for built in item.shipment.built:
        yield _built_parcel(built, item.shipment)
    for wheel in item.made:
        yield _written_parcel(wheel, item.shipment)


def _built_parcel(built: Built, shipment: Shipment) -> _Parcel:
    wheel = built.wheel
    delivered = Delivered(
        path=shipment.folder / wheel.path.name,
        role=wheel.role,
        name=wheel.name,
        version=wheel.version,
        size=wheel.size,
        sha256=built.sha256,
        variant=shipment.variant,
        origin=built.origin,
        seconds=built.seconds,
        gpu_arch=shipment.gpu_arch,
    )
    build_id = wheel.manifest.build_id if wheel.manifest and wheel.manifest.parts else None
    # A copy, never a link: the user may change their file, and the cache's must not follow.
    return _Parcel(delivered, Transfer(wheel.path, delivered.path), build_id)


def _written_parcel(wheel: StoredWheel, shipment: Shipment) -> _Parcel:
    target = shipment.folder / wheel.path.name
    delivered = Delivered(target, wheel.role, wheel.name, wheel.version, wheel.size, gpu_arch=shipment.gpu_arch)
    return _Parcel(delivered, Transfer(wheel.path, target, may_move=True))
