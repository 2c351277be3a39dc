"""Putting wheels that have passed into their folders."""

import filecmp
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.finish.outcome import Delivered, Outcome
from orchestrator.finish.shipment import Built, Passed, Shipment
from orchestrator.finish.standard import Standard
from orchestrator.finish.transfer import Transfer, transfer_all
from orchestrator.system.files import scratch_folder
from orchestrator.system.progress import Progress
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
    with ExitStack() as stack:
        if any(map(_awaits_pruning, passed)):
            scratch = stack.enter_context(scratch_folder())
            passed = [_pruned(item, scratch) if _awaits_pruning(item) else item for item in passed]
        return _deliver(passed)


def _awaits_pruning(item: Passed) -> bool:
    """A build proves nothing where it is told not to, or where the cache has its verdict."""
    return item.shipment.is_to_be_pruned and not item.pruned and not item.written


def _pruned(item: Passed, scratch: Path) -> Passed:
    # Imported late, because start-up time counts in a rebuild that checks nothing.
    from orchestrator.finish.proof import prove

    checked = prove(item.shipment, Standard(), scratch, Progress())
    checked.outcome.add(item.outcome)
    return checked


def _deliver(passed: Sequence[Passed]) -> Outcome:
    outcome = Outcome(bytes_saved=_bytes_saved(passed))
    parcels: dict[Path, _Parcel] = {}
    for item in passed:
        outcome.add(item.outcome)
        for part in item.pruned or [item]:
            for parcel in _parcels(part):
                parcels.setdefault(parcel.transfer.target, parcel)
    transfers = [parcel.transfer for parcel in parcels.values() if not _is_there(parcel)]
    _protect_inputs(transfers, passed)
    transfer_all(transfers)
    outcome.wheels = [parcel.delivered for parcel in parcels.values()]
    return outcome


def _bytes_saved(passed: Sequence[Passed]) -> int:
    """Compare with one unsplit wheel for each Python. Of several GPU architectures, the first stands for all."""
    saved = 0
    seen: set[Path] = set()
    for item in passed:
        part = item.pruned[0] if item.pruned else item
        if part.shipment.cut_from and part.written:
            saved += _total_size(part.shipment.cut_from) - _total_size(part.written)
        for built in part.shipment.built:
            target = part.shipment.folder / built.path.name
            if target in seen:
                # Unsplit, each further Python's wheel would have held these libraries again.
                saved += built.wheel.size
            seen.add(target)
    return saved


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


def _is_there(parcel: _Parcel) -> bool:
    """Whether an earlier run has delivered this wheel of the cache. Comparing bytes is faster than hashing them."""
    source, target = parcel.transfer.source, parcel.transfer.target
    if parcel.delivered.sha256 is None or not target.is_file():
        return False
    return filecmp.cmp(source, target, shallow=False)


def _protect_inputs(transfers: Sequence[Transfer], passed: Sequence[Passed]) -> None:
    """A thin wheel has the name of the wheel that it was made from."""
    inputs = {path for item in passed for path in item.shipment.inputs}
    for path in sorted(inputs):
        if any(transfer.replaces(path) for transfer in transfers):
            raise InputError(f"The output would replace the input {path}.", "Give another folder with --out.")
