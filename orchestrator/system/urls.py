"""Opening an fsspec URL, for the shared cache and the index."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.errors import InputError


def is_url(place: str) -> bool:
    return "://" in place


def local_folder(place: str) -> Path | None:
    """Return the folder that a plain path or a file:// URL names, or None for another URL."""
    if place.startswith("file://"):
        # Imported late, because it brings all of Python's HTTP code.
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(place).path))
    return None if is_url(place) else Path(place).expanduser().absolute()


def open_url(url: str) -> tuple[Any, str]:
    """The file system, and the URL's path in it."""
    protocol = url.partition("://")[0]
    options: dict[str, dict[str, object]] = {
        # The defaults retry a dead server for minutes.
        "s3": {"config_kwargs": {"connect_timeout": 10, "retries": {"max_attempts": 1}}},
    }
    try:
        import fsspec

        files, root = fsspec.url_to_fs(url, **options.get(protocol, {}))
    except (ImportError, ValueError) as error:
        hint = (
            "Install split-build's `s3` extra for S3; otherwise its `remote` extra and the protocol's fsspec backend."
        )
        raise InputError(f"Cannot open {protocol}:// URLs: {error}.", hint) from error
    return files, root.rstrip("/")
