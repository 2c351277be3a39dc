"""An index's pages, as HTML (PEP 503, 658, 714) and as JSON (PEP 691, 700)."""

from collections.abc import Collection, Iterable, Sequence
from html import escape
from urllib.parse import quote

import msgspec
from packaging.version import Version

from orchestrator.index.ledger import File

HTML_PAGE = "index.html"
JSON_PAGE = "index.v1.json"
_API_VERSION = "1.1"


def root_pages(projects: Collection[str]) -> dict[str, bytes]:
    """Return the pages that list the projects, by file name."""
    names = sorted(projects)
    links = [f'<a href="{quote(name)}/">{escape(name)}</a>' for name in names]
    return {JSON_PAGE: _json(projects=[{"name": name} for name in names]), HTML_PAGE: _html("Index", links)}


def project_pages(project: str, files: Sequence[File]) -> dict[str, bytes]:
    """Return the pages that list one project's files, by file name."""
    files = sorted(files, key=lambda file: file.filename)
    versions = sorted({file.version for file in files}, key=Version)
    return {
        JSON_PAGE: _json(name=project, versions=versions, files=[_json_entry(file) for file in files]),
        HTML_PAGE: _html(f"Links for {project}", map(_link, files)),
    }


def _link(file: File) -> str:
    metadata = f"sha256={file.metadata_sha256}" if file.is_wheel else None
    attributes = {
        "href": f"{quote(file.filename)}#sha256={file.sha256}",
        "data-requires-python": file.requires_python,
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,
        # No standard has this in HTML, but uv reads it, so `--exclude-newer` works where a server cannot offer JSON.
        "data-upload-time": file.upload_time,
    }
    text = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {text}>{escape(file.filename)}</a>"


def _json_entry(file: File) -> dict[str, object]:
    entry = {
        "filename": file.filename,
        "url": quote(file.filename),
        "hashes": {"sha256": file.sha256},
        "requires-python": file.requires_python,
        "core-metadata": {"sha256": file.metadata_sha256} if file.is_wheel else None,
        "size": file.size,
        "upload-time": file.upload_time,
    }
    return {name: value for name, value in entry.items() if value}


def _json(**fields: object) -> bytes:
    return msgspec.json.encode({"meta": {"api-version": _API_VERSION}, **fields}) + b"\n"


def _html(title: str, links: Iterable[str]) -> bytes:
    version = f'<meta name="pypi:repository-version" content="{_API_VERSION}">'
    head = f'<meta charset="utf-8">{version}<title>{escape(title)}</title>'
    body = "".join(f"{link}<br>\n" for link in links)
    return f"<!DOCTYPE html>\n<html><head>{head}</head><body>\n{body}</body></html>\n".encode()
