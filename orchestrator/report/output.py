"""Writing to the two standard streams. Secrets are masked on the way out."""

import io
import json
import sys
from pathlib import Path

import msgspec

from orchestrator.errors import SplitBuildError
from orchestrator.system.secrets import masker

JSON_SCHEMA = 1


def prepare_streams() -> None:
    """A file name or a compiler's message must not crash a console that cannot show it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(text: str) -> None:
    if text:
        print(masker()(text), flush=True)


def tell(text: str) -> None:
    sys.stderr.write(masker()(text) + "\n")
    sys.stderr.flush()


def to_json(**fields: object) -> str:
    return json.dumps(msgspec.to_builtins({"schema": JSON_SCHEMA, **fields}, enc_hook=_plain), indent=2)


def fields_of(record: object) -> dict[str, object]:
    return dict(msgspec.to_builtins(record, enc_hook=_plain))


def _plain(value: object) -> str:
    if isinstance(value, Path):
        return str(value)
    raise NotImplementedError(type(value))


def error_text(error: SplitBuildError) -> str:
    lines = [
        f"error: {error.message}",
        error.hint and f"hint: {error.hint}",
        f"log: {error.log}" if error.log else None,
    ]
    return "\n".join(filter(None, lines))


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if abs(size) < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.2f} GB"


def table(rows: list[list[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
