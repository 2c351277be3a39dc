"""Opening an fsspec URL, for the shared cache and the index."""

from typing import Any

from orchestrator.errors import InputError


def is_url(place: str) -> bool:
    return "://" in place


def open_url(url: str) -> tuple[Any, str]:
    """The file system, and the URL's path in it."""
    protocol = url.partition("://")[0]
    options: dict[str, dict[str, object]] = {
        "file": {"auto_mkdir": True},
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
