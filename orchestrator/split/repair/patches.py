"""The recipe's anchored text patches. One that no longer applies stops the run."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from orchestrator.base.errors import BuildError
from orchestrator.formats.wheels.model import Wheel
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Patch


class _Patched(NamedTuple):
    data: bytes
    matches: int


def apply_patches(wheel: Wheel, patches: Sequence[Patch], values: Mapping[str, str]) -> Wheel:
    """Apply those of `patches` that are for this release. Raise BuildError naming all that no longer fit."""
    files = dict(wheel.files)
    failures = []
    for patch in patches:
        if not _is_for(patch, wheel):
            continue
        label = f"{patch.name or repr(patch.find)} in {patch.file}"
        allowed = (patch.count,) if isinstance(patch.count, int) else patch.count
        if patch.file not in files:
            if 0 not in allowed:
                failures.append(f"{label}: the wheel has no such file")
            continue
        patched = _patched(files[patch.file].read(), patch, expand(patch.replace, values))
        if patched.matches not in allowed:
            failures.append(f"{label}: it matches {patched.matches} times, not {' or '.join(map(str, allowed))}")
        elif patched.matches:
            files[patch.file] = files[patch.file].rewritten(patched.data)
    if failures:
        lines = "".join(f"\n  {failure}" for failure in failures)
        hint = "Update [[patches]] in a copy of the recipe for this release, and give it with --recipe."
        raise BuildError(f"A patch no longer applies to {wheel.name} {wheel.version}:{lines}", hint)
    return wheel.with_files(files.values())


def _is_for(patch: Patch, wheel: Wheel) -> bool:
    if patch.platforms and wheel.platform and wheel.platform.system not in patch.platforms:
        return False
    # A nightly of 2.9 has the code of 2.9, although it sorts before it.
    return SpecifierSet(patch.versions).contains(Version(wheel.version).base_version)


def _patched(data: bytes, patch: Patch, replacement: str) -> _Patched:
    text = data.decode(errors="surrogateescape")
    # Windows wheels have CRLF; patches are written with LF.
    crlf = "\r\n" in text
    text = text.replace("\r\n", "\n")
    if patch.regex:
        text, count = re.subn(patch.find, replacement, text, flags=re.M)
    else:
        text, count = text.replace(patch.find, replacement), text.count(patch.find)
    if crlf:
        text = text.replace("\n", "\r\n")
    return _Patched(text.encode(errors="surrogateescape"), count)
