"""Writing a wheel file."""

from dataclasses import replace
from pathlib import Path

from orchestrator.archive.writer import Item, write_archive
from orchestrator.wheels.manifest import MANIFEST_NAME
from orchestrator.wheels.metadata import Metadata
from orchestrator.wheels.model import DATA, Member, Wheel
from orchestrator.wheels.record import format_record


def write_wheel(wheel: Wheel, path: Path) -> Wheel:
    """Write `wheel` to `path` with an exact RECORD, and return it as written."""
    info = {**wheel.info, "METADATA": Member.of(wheel.metadata.to_bytes()), "WHEEL": _settings(wheel)}
    if wheel.manifest:
        info[MANIFEST_NAME] = Member.of(wheel.manifest.to_bytes())
    stem = wheel.stem
    members = [(stem + name if name.startswith(DATA) else name, wheel.files[name]) for name in sorted(wheel.files)]
    members += [(f"{stem}.dist-info/{name}", info[name]) for name in sorted(info)]
    record_name = f"{stem}.dist-info/RECORD"
    record = format_record([*((name, m.digest, m.size) for name, m in members), (record_name, "", "")])
    items = [Item(name, member.mode, member.content) for name, member in members]
    write_archive(path, [*items, Item(record_name, 0o644, record)])
    return replace(wheel, path=path, faults=(), purelib=False)


def _settings(wheel: Wheel) -> Member:
    headers = [("Wheel-Version", "1.0"), ("Generator", "split-build"), ("Root-Is-Purelib", "false")]
    headers += [("Build", wheel.build)] if wheel.build else []
    headers += [("Tag", tag) for tag in sorted(map(str, wheel.tags))]
    return Member.of(Metadata(tuple(headers)).to_bytes())
