"""Putting wheels that have passed into their folders."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.finish.outcome import Delivered, Outcome
from orchestrator.finish.shipment import Built, Passed, Shipment
from orchestrator.system.files import copy_whole, move_whole, sha256_of
from orchestrator.wheels.model import StoredWheel


def check_out_folder(out: Path) -> None:
    """Raise InputError, before any work is done, if `out` cannot be made a folder."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"--out {out}: {existing} is not a folder.", "Give a folder.")


def deliver(passed: Sequence[Passed]) -> Outcome:
    """Deliver every shipment. A native wheel that several of them share is delivered once."""
    for item in passed:
        _protect_inputs(item)
    outcome = Outcome()
    delivered: dict[Path, Delivered] = {}
    for item in passed:
        outcome.add(item.outcome)
        shipment = item.shipment
        for built in shipment.built:
            target = shipment.folder / built.path.name
            if target in delivered:
                # Unsplit, each further Python's wheel would have held these libraries again.
                outcome.bytes_saved += built.wheel.size
            else:
                delivered[target] = _copy(built, shipment)
        moved = [_move(wheel, shipment) for wheel in item.written]
        delivered |= {wheel.path: wheel for wheel in moved}
        if shipment.cut_from:
            outcome.bytes_saved += sum(wheel.size for wheel in shipment.cut_from) - sum(wheel.size for wheel in moved)
    outcome.wheels = list(delivered.values())
    return outcome


def _protect_inputs(item: Passed) -> None:
    """A thin wheel has the name of the wheel that it was made from."""
    taken = {wheel.path.name.lower() for wheel in item.written}
    folder = item.shipment.folder.resolve()
    for path in item.shipment.inputs:
        if path.name.lower() in taken and folder in (path.parent.resolve(), path.resolve().parent):
            raise InputError(f"The output would replace the input {path}.", "Give another folder with --out.")


def _copy(built: Built, shipment: Shipment) -> Delivered:
    """A copy, never a link: the user may change their file, and the cache's must not follow."""
    wheel = built.wheel
    target = shipment.folder / wheel.path.name
    is_there = target.is_file() and target.stat().st_size == wheel.size and sha256_of(target) == built.sha256
    if not is_there:
        copy_whole(wheel.path, target)
    facts = (built.sha256, shipment.variant, built.origin, built.seconds)
    return Delivered(target, wheel.role, wheel.name, wheel.version, wheel.size, *facts)


def _move(wheel: StoredWheel, shipment: Shipment) -> Delivered:
    target = shipment.folder / wheel.path.name
    move_whole(wheel.path, target)
    return Delivered(target, wheel.role, wheel.name, wheel.version, target.stat().st_size)
