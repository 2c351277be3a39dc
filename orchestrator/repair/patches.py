"""The recipe's anchored text patches. One that no longer applies stops the run."""

import re
from collections.abc import Mapping, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from orchestrator.errors import BuildError
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Patch
from orchestrator.wheels.model import Wheel


def apply_patches(wheel: Wheel, patches: Sequence[Patch], values: Mapping[str, str]) -> Wheel:
    files = dict(wheel.files)
    release = Version(wheel.version).base_version
    failures = []
    for patch in patches:
        elsewhere = patch.platforms and wheel.platform and wheel.platform.system not in patch.platforms
        if elsewhere or not SpecifierSet(patch.versions).contains(release):
            continue
        label = f"{patch.name or repr(patch.find)} in {patch.file}"
        allowed = (patch.count,) if isinstance(patch.count, int) else patch.count
        if patch.file not in files:
            failures += [] if 0 in allowed else [f"{label}: the wheel has no such file"]
            continue
        member = files[patch.file]
        data, count = _patched(member.read(), patch, expand(patch.replace, values))
        if count not in allowed:
            failures.append(f"{label}: it matches {count} times, not {' or '.join(map(str, allowed))}")
        elif count:
            files[patch.file] = member.rewritten(data)
    if failures:
        lines = "".join(f"\n  {failure}" for failure in failures)
        hint = "Update [[patches]] in a copy of the recipe for this release, and give it with --recipe."
        raise BuildError(f"A patch no longer applies to {wheel.name} {wheel.version}:{lines}", hint)
    return wheel.with_files(files.values())


def _patched(data: bytes, patch: Patch, replacement: str) -> tuple[bytes, int]:
    text = data.decode(errors="surrogateescape")
    # Windows wheels have CRLF; patches are written with LF.
    crlf = "\r\n" in text
    text = text.replace("\r\n", "\n")
    if patch.regex:
        text, count = re.subn(patch.find, replacement, text, flags=re.M)
    else:
        text, count = text.replace(patch.find, replacement), text.count(patch.find)
    return (text.replace("\n", "\r\n") if crlf else text).encode(errors="surrogateescape"), count
