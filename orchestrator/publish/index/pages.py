"""An index's pages, as HTML (PEP 503, 658, 714) and as JSON (PEP 691, 700)."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from html import escape
from urllib.parse import quote

import msgspec
from msgspec.structs import replace
from packaging.version import Version

from orchestrator.formats.wheels.variants import variants_filename, variants_json
from orchestrator.publish.index.ledger import File

HTML_PAGE = "index.html"
JSON_PAGE = "index.v1.json"
_API_VERSION = "1.1"


def root_pages(projects: Collection[str]) -> dict[str, bytes]:
    """Return the pages that list the projects, by file name."""
    names = sorted(projects)
    links = [f'<a href="{quote(name)}/">{escape(name)}</a>' for name in names]
    return {JSON_PAGE: _json(projects=[{"name": name} for name in names]), HTML_PAGE: _html("Index", links)}


def project_pages(project: str, files: Sequence[File]) -> dict[str, bytes]:
    """Return the pages that list one project's files, by file name, in the order in which to write them."""
    files = sorted(files, key=lambda file: file.filename)
    versions = sorted({file.version for file in files}, key=Version)
    variants_files = dict(_variants_files(files))
    files += variants_files
    # The variants files come first, because the pages link to them.
    return {
        **{file.filename: text for file, text in variants_files.items()},
        JSON_PAGE: _json(name=project, versions=versions, files=[_json_entry(file) for file in files]),
        HTML_PAGE: _html(f"Links for {project}", map(_link, files)),
    }


def _variants_files(files: Sequence[File]) -> Iterator[tuple[File, bytes]]:
    """Describe each version's wheel variants. That is a page like the others, and grows when a variant is added."""
    by_version: dict[str, list[File]] = defaultdict(list)
    for file in files:
        if file.gpu_archs and file.variant_label:
            by_version[file.version].append(file)
    for version, variants in by_version.items():
        text = variants_json(file.variant_label for file in variants)
        first = min(variants, key=lambda file: file.upload_time or "")
        name = variants_filename(first.project, version)
        yield replace(first, filename=name, sha256=hashlib.sha256(text).hexdigest(), size=len(text)), text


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
