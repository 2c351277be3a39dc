"""Putting wheels that have passed into their folders."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.finish.outcome import Delivered, Outcome
from orchestrator.finish.shipment import Built, Passed, Shipment
from orchestrator.finish.transfer import Transfer, transfer_all
from orchestrator.system.files import sha256_of
from orchestrator.wheels.model import StoredWheel


class _Parcel(NamedTuple):
    """One wheel for one folder."""

    delivered: Delivered
    transfer: Transfer


def check_out_folder(out: Path) -> None:
    """Raise InputError, before any work is done, if `out` cannot be made a folder."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"--out {out}: {existing} is not a folder.", "Give a folder.")


def deliver(passed: Sequence[Passed]) -> Outcome:
    """Deliver every shipment, or none. A native wheel that several of them share is delivered once."""
    outcome = Outcome()
    parcels: dict[Path, _Parcel] = {}
    for item in passed:
        outcome.add(item.outcome)
        if item.shipment.cut_from and item.written:
            outcome.bytes_saved += _total_size(item.shipment.cut_from) - _total_size(item.written)
        for parcel in _parcels(item):
            if parcel.transfer.target in parcels:
                # Unsplit, each further Python's wheel would have held these libraries again.
                outcome.bytes_saved += parcel.delivered.size
            else:
                parcels[parcel.transfer.target] = parcel
    transfers = [parcel.transfer for parcel in parcels.values() if not _is_there(parcel.delivered)]
    _protect_inputs(transfers, passed)
    transfer_all(transfers)
    outcome.wheels = [parcel.delivered for parcel in parcels.values()]
    return outcome


def _total_size(wheels: Sequence[StoredWheel]) -> int:
    return sum(wheel.size for wheel in wheels)


def _parcels(item: Passed) -> Iterator[_Parcel]:
    for built in item.shipment.built:
        yield _built_parcel(built, item.shipment)
    for wheel in item.written:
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
    # A copy, never a link: the user may change their file, and the cache's must not follow.
    return _Parcel(delivered, Transfer(wheel.path, delivered.path))


def _written_parcel(wheel: StoredWheel, shipment: Shipment) -> _Parcel:
    target = shipment.folder / wheel.path.name
    delivered = Delivered(target, wheel.role, wheel.name, wheel.version, wheel.size, gpu_arch=shipment.gpu_arch)
    return _Parcel(delivered, Transfer(wheel.path, target, may_move=True))


def _is_there(wheel: Delivered) -> bool:
    if wheel.sha256 is None or not wheel.path.is_file():
        return False
    return wheel.path.stat().st_size == wheel.size and sha256_of(wheel.path) == wheel.sha256


def _protect_inputs(transfers: Sequence[Transfer], passed: Sequence[Passed]) -> None:
    """A thin wheel has the name of the wheel that it was made from."""
    inputs = {path for item in passed for path in item.shipment.inputs}
    for path in sorted(inputs):
        if any(transfer.replaces(path) for transfer in transfers):
            raise InputError(f"The output would replace the input {path}.", "Give another folder with --out.")
