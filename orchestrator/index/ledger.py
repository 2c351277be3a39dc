"""`index.json`: the record from which a variant's pages are written."""

import msgspec

from orchestrator.errors import InputError
from orchestrator.index.storage import Storage
from orchestrator.system.records import schema_of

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
    if data is None:
        if storage.read(f"{variant}/index.html") is not None:
            raise InputError(f"The index's {variant}/ was not made by split-build.", "Publish to an empty place.")
        return Ledger()
    try:
        if schema_of(data) > LEDGER_SCHEMA:
            raise InputError("A newer split-build wrote this index.", "Upgrade split-build.")
        return msgspec.json.decode(data, type=Ledger)
    except msgspec.DecodeError as error:
        message = f"The index's {variant}/index.json is damaged: {error}."
        raise InputError(message, "Restore it from a backup.") from error


def write_ledger(storage: Storage, variant: str, ledger: Ledger) -> None:
    ledger.files.sort(key=lambda file: file.path)
    storage.write(f"{variant}/index.json", msgspec.json.format(msgspec.json.encode(ledger), indent=1) + b"\n")
