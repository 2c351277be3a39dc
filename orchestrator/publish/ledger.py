"""`index.json`: the record from which a variant's pages are written."""

import msgspec

from orchestrator.errors import InputError
from orchestrator.publish.storage import Storage

LEDGER_SCHEMA = 1


class File(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    project: str
    version: str
    filename: str
    sha256: str
    metadata_sha256: str
    requires_python: str = ""
    role: str | None = None
    build_id: str | None = None
    needs: str | None = None
    """For a thin wheel, the file name of its native wheel."""
    source: str | None = None
    """What a nightly was built from."""

    @property
    def path(self) -> str:
        return f"{self.project}/{self.filename}"


class Ledger(msgspec.Struct, kw_only=True):
    schema: int = LEDGER_SCHEMA
    files: list[File] = []
    retiring: list[File] = []
    """No longer listed, and not yet known to be deleted."""


def read_ledger(storage: Storage, variant: str) -> Ledger:
    data = storage.read(f"{variant}/index.json")
    try:
        ledger = msgspec.json.decode(data, type=Ledger) if data is not None else Ledger()
    except msgspec.DecodeError as error:
        raise InputError(
            f"The index's {variant}/index.json is damaged: {error}.", "Restore it from a backup."
        ) from error
    if ledger.schema > LEDGER_SCHEMA:
        raise InputError("A newer split-build wrote this index.", "Upgrade split-build.")
    if data is None and storage.read(f"{variant}/index.html") is not None:
        raise InputError(f"The index's {variant}/ was not made by split-build.", "Publish to an empty place.")
    return ledger


def write_ledger(storage: Storage, variant: str, ledger: Ledger) -> None:
    ledger.files.sort(key=lambda file: file.path)
    storage.write(f"{variant}/index.json", msgspec.json.format(msgspec.json.encode(ledger), indent=1) + b"\n")
