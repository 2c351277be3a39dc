"""The index's HTML (PEP 503), with hashes and metadata links (PEP 658 and 714)."""

from collections.abc import Iterable
from html import escape
from urllib.parse import quote

from orchestrator.index.ledger import File


def root_page(projects: Iterable[str]) -> bytes:
    return _page("Index", (f'<a href="{quote(name)}/">{escape(name)}</a>' for name in sorted(projects)))


def project_page(project: str, files: Iterable[File]) -> bytes:
    return _page(f"Links for {project}", map(_link, sorted(files, key=lambda file: file.filename)))


def _link(file: File) -> str:
    attributes = {
        "href": f"{quote(file.filename)}#sha256={file.sha256}",
        "data-requires-python": file.requires_python,
        "data-core-metadata": f"sha256={file.metadata_sha256}",
        "data-dist-info-metadata": f"sha256={file.metadata_sha256}",
    }
    text = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {text}>{escape(file.filename)}</a>"


def _page(title: str, links: Iterable[str]) -> bytes:
    head = f'<meta charset="utf-8"><meta name="pypi:repository-version" content="1.0"><title>{escape(title)}</title>'
    body = "".join(f"{link}<br>\n" for link in links)
    return f"<!DOCTYPE html>\n<html><head>{head}</head><body>\n{body}</body></html>\n".encode()
