"""What `release` and `publish` say."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from orchestrator.audit.check.pypi import FILE_LIMIT, PROJECT_LIMIT
from orchestrator.base.findings.releases import WORSE_OFF
from orchestrator.cli.report.output import fields_of, findings_text, size_text, table
from orchestrator.publish.index.index import Published
from orchestrator.publish.release.assembly import Assembled, ReleasedFile

_UPLOADERS = {"twine": ["twine", "upload"], "uv": ["uv", "publish"]}


def upload_commands(release: Assembled) -> dict[str, list[list[str]]]:
    """Return each tool's commands in order. There is one for each step, because neither tool keeps the order given."""
    steps: dict[int, list[str]] = defaultdict(list)
    for file in release.files:
        path = str(file.path)
        steps[file.step].append(f"./{path}" if path.startswith("-") else path)
    commands = {}
    for tool, start in _UPLOADERS.items():
        commands[tool] = [[*start, *paths] for paths in steps.values()]
    return commands


def release_fields(release: Assembled) -> dict[str, object]:
    limits = {"file": FILE_LIMIT, "project": PROJECT_LIMIT}
    return fields_of(release) | {"commands": upload_commands(release), "limits": limits}


def release_text(release: Assembled, whole: bool) -> str:
    lines = [findings_text(release.findings, whole)] if release.findings else []
    lines.append(f"{release.project} {release.version}, in the order of upload:")
    lines.append(table([_row(file) for file in release.files], "  "))
    lines += [f"Published already, and not uploaded again: {name}" for name in release.reused]
    lines.append(f"PyPI's default limits are {FILE_LIMIT >> 20} MiB a file and {PROJECT_LIMIT >> 30} GiB a project:")
    lines.append(table(_project_rows(release), "  "))
    if release.bytes_saved > 0:
        lines.append(f"Saved {size_text(release.bytes_saved)} against the unsplit wheels.")
    if not any(finding.code == WORSE_OFF.code for finding in release.findings):
        lines.append(
            f"On {release.machines} pairings of Python and system, an installer gets what it would get unsplit."
        )
    release_key = canonicalize_name(release.project)
    new_names = sorted({file.name for file in release.files if canonicalize_name(file.name) != release_key})
    for name in new_names:
        lines.append(f"Make sure that the name {name} is yours on the index: its owner's code runs for your users.")
    for tool, commands in upload_commands(release).items():
        lines += ["", f"To upload with {tool}:", *(f"  {shlex.join(command)}" for command in commands)]
    return "\n".join(lines)


def _row(file: ReleasedFile) -> list[str]:
    share = "over PyPI's limit" if file.is_over_limit else f"{file.size / FILE_LIMIT:.0%} of PyPI's limit"
    return [file.role, size_text(file.size).rjust(9), share, file.path.name]


def _project_rows(release: Assembled) -> list[list[str]]:
    sizes: Counter[str] = Counter()
    for file in release.files:
        sizes[file.name] += file.size
    rows = []
    for name, size in sizes.items():
        rows.append([name, size_text(size).rjust(9), f"room for {PROJECT_LIMIT // size:,} such releases"])
    return rows


def published_text(result: Published, urls: Sequence[str], whole: bool) -> str:
    lines = [findings_text(result.findings, whole)] if result.findings else []
    lines += [f"published {name}" for name in result.published] or ["Everything was published already."]
    lines += [f"Installers find it with --index-url {shlex.quote(url)}" for url in urls]
    if urls:
        lines.append("That replaces PyPI. Publish your requirements there too, or use --extra-index-url.")
    return "\n".join(lines)
